"""Stage equilibria that linear programs select: best weighted welfare, egalitarian, and minimax."""

from typing import NamedTuple

import numpy as np

from markovgames.runtime.compilation import inlined, subroutine
from markovgames.runtime.vectors import add_multiple, extremes, fill, first_largest, set_multiple
from markovgames.stage.lp.program import Program, optimise
from markovgames.stage.lp.simplex import Simplex, new_simplex
from markovgames.stage.matrix_game import (
    Stage,
    check_answer,
    count_joints,
    drop_noise,
    is_pure_equilibrium,
    measure_scales,
    solve_if_unique,
    take_marginals,
)

# Shares of the objective's spread: the perturbation against ties, and welfare as the egalitarian tie-break.
_NOISE = 1e-9
_WELFARE_SHARE = 1e-8
# The selection takes no notice of how far a payoff is beyond this multiple of those at the best welfare.
_OUTLYING = 1e3


class LinearRule(NamedTuple):
    egalitarian: bool
    independent: bool  # whether two players must play the product of their marginals
    weights: np.ndarray  # (players,) in the welfare
    offsets: np.ndarray  # (players,) what the caller took off each player's payoffs
    bases: np.ndarray  # as from `new_bases`, shared by all threads
    objective: np.ndarray  # (joint actions,) scratch
    shortfalls: np.ndarray  # flat (columns, floors): the lead floor less each floor
    levels: np.ndarray  # (floors,) scratch
    simplex: Simplex


def new_linear_rule(
    most_actions: int,
    most_joints: int,
    constraints: int,
    weights: np.ndarray,
    offsets: np.ndarray | None,
    bases: np.ndarray,
    independent: bool = False,
) -> LinearRule:
    """With `offsets`, the rule is egalitarian."""
    players = len(weights)
    return LinearRule(
        offsets is not None,
        independent,
        weights,
        np.zeros(players) if offsets is None else offsets,
        bases,
        np.empty(most_joints),
        np.empty((most_joints + 1) * (2 if offsets is None else players)),
        np.empty(max(most_actions, players)),
        new_simplex(constraints + players, most_joints + 1),
    )


@inlined
def _pose_minimax(stage: Stage, rule: LinearRule) -> int:
    """The first player's floors are its payoffs against each reply. Returns the lead floor."""
    actions, replies = stage.counts[0], stage.counts[1]
    payoffs, scale = stage.payoffs[0], stage.scales[0]
    fill(rule.levels, -np.finfo(np.float64).max, replies)
    for action in range(actions):
        for reply in range(replies):
            rule.levels[reply] = max(rule.levels[reply], payoffs[action * replies + reply])
    set_multiple(rule.levels, -1.0, rule.levels, replies)
    lead = first_largest(rule.levels, replies)
    for action in range(actions):
        against_lead = payoffs[action * replies + lead]
        rule.objective[action] = (against_lead + rule.levels[lead]) * scale
        for reply in range(replies):
            rule.shortfalls[action * replies + reply] = (against_lead - payoffs[action * replies + reply]) * scale
    fill(rule.shortfalls[actions * replies :], -1.0, replies)
    set_multiple(rule.simplex.costs, -1.0, rule.objective, actions)
    return lead


@inlined
def _multiply_by_reply(stage: Stage, rule: LinearRule, support: int, size: int, lead: int) -> int:
    """Turn the first player's strategy into its product with the second's, which is the dual solution."""
    simplex, strategy = rule.simplex, rule.levels
    actions, replies = stage.counts[0], stage.counts[1]
    fill(strategy, 0.0, replies)
    strategy[lead] = 1.0
    for row in range(1, size):
        multiplier = 0.0
        for position in range(size):
            column = simplex.basic[position]
            multiplier += (rule.objective[column] if column < actions else -1.0) * simplex.inverse[position, row]
        strategy[simplex.tags[row, 1]] += multiplier
        strategy[lead] -= multiplier
    played = 0
    for reply in range(replies):
        played += strategy[reply] > 1e-15
    entry = support * played
    for index in range(support - 1, -1, -1):  # backward, so that no entry is overwritten before it is read
        action, mass = stage.joints[index], stage.probabilities[index]
        for reply in range(replies - 1, -1, -1):
            if strategy[reply] > 1e-15:
                entry -= 1
                stage.joints[entry] = action * replies + reply
                stage.probabilities[entry] = mass * strategy[reply] if mass > 1e-15 else 0.0
    return support * played


@inlined
def _pose_egalitarian(stage: Stage, rule: LinearRule, reach: float) -> None:
    """The floors are the players' payoffs, within ±`reach`. `costs` holds the welfare, which stays as a tie-break."""
    players, joints = len(stage.counts), count_joints(stage)
    spread = 1e-300
    for player in range(players):
        low, high = extremes(stage.payoffs[player], joints)
        rule.levels[player] = -_within(high, reach) - rule.offsets[player]
        spread = max(spread, _within(high, reach) - _within(low, reach))
    lead = first_largest(rule.levels, players)
    for joint in range(joints):
        payoff = _within(stage.payoffs[lead, joint], reach)
        cost = (-rule.levels[lead] - rule.offsets[lead] - payoff) / spread
        rule.simplex.costs[joint] = cost + _WELFARE_SHARE * rule.simplex.costs[joint]
        for player in range(players):
            shortfall = payoff - _within(stage.payoffs[player, joint], reach)
            shortfall += rule.offsets[lead] - rule.offsets[player]
            rule.shortfalls[joint * players + player] = max(shortfall / spread, -1.5)
    fill(rule.shortfalls[joints * players :], -1.0, players)


@inlined
def _within(payoff: float, reach: float) -> float:
    return max(-reach, min(payoff, reach))


@inlined
def _is_constant_sum(stage: Stage) -> bool:
    """Whether two players' payoffs add up to a constant, so nearly that minimax is within tolerance."""
    if len(stage.counts) != 2:
        return False
    first, second = stage.payoffs[0], stage.payoffs[1]
    allowed = min(stage.leeway[0], stage.leeway[1])
    allowed = max(allowed, min(1e-14 * abs(first[0]), stage.tolerances[0] / 4, stage.tolerances[1] / 4))
    for joint in range(count_joints(stage)):
        if abs(first[joint] + second[joint] - (first[0] + second[0])) > allowed:
            return False
    return True


@inlined
def _choose_for_mover(stage: Stage, rule: LinearRule, mover: int) -> int:
    """The only mover's best action; among those that rounding cannot tell apart, the best for the objective."""
    payoffs, joints = stage.payoffs[mover], count_joints(stage)
    high = extremes(payoffs, joints)[1]
    good_enough = high - min(stage.tolerances[mover] / 2, 1e-14 * abs(high))
    chosen, best = 0, -np.inf
    for joint in range(joints):
        if payoffs[joint] >= good_enough:
            score = rule.objective[joint]
            if rule.egalitarian:
                score = np.inf
                for player in range(len(stage.counts)):
                    score = min(score, stage.payoffs[player, joint] + rule.offsets[player])
            if score > best or (score == best and rule.objective[joint] > rule.objective[chosen]):
                chosen, best = joint, score
    return chosen


@inlined
def _find_pure(stage: Stage, rule: LinearRule) -> int:
    """The selected equilibrium if it is plainly one joint action, else -1. Sets the welfare and the regrets."""
    joints, mover = count_joints(stage), -1
    set_multiple(rule.objective, rule.weights[0], stage.payoffs[0], joints)
    for player in range(len(stage.counts)):
        stage.regrets[player] = 0.0
        if player > 0:
            add_multiple(rule.objective, rule.weights[player], stage.payoffs[player], joints)
        if stage.counts[player] == joints:
            mover = player
    if mover >= 0:
        joint = _choose_for_mover(stage, rule, mover)
        stage.regrets[mover] = extremes(stage.payoffs[mover], joints)[1] - stage.payoffs[mover, joint]
        return joint
    joint = first_largest(rule.objective, joints)
    return joint if not rule.egalitarian and is_pure_equilibrium(stage, joint) else -1


@subroutine
def _reach(stage: Stage, rule: LinearRule) -> float:
    """The size past which a payoff is outlying."""
    best, size = first_largest(rule.objective, count_joints(stage)), 0.0
    for player in range(len(stage.counts)):
        size += abs(stage.payoffs[player, best]) + stage.accuracy.floor[player]
    return _OUTLYING * size


@inlined
def solve_linear(stage: Stage, rule: LinearRule, state: int, warm: bool, minimax: bool) -> int:
    """Write an unchecked answer into `stage`, and return its size or 0. Unless `minimax`, the welfare must be set."""
    leeway = measure_scales(stage)
    summed, floors, lead, noise = count_joints(stage), 0, -1, _NOISE
    if minimax or _is_constant_sum(stage):
        # The second player's strategy is read off the costs, so the noise must not exceed the leeway.
        summed, floors, lead, noise = stage.counts[0], stage.counts[1], _pose_minimax(stage, rule), leeway
    else:
        low, high = extremes(rule.objective, summed)
        scale = 1 / (high - low) if high - low > 1e-300 else 0.0
        for joint in range(summed):
            rule.simplex.costs[joint] = (high - rule.objective[joint]) * scale
        if rule.egalitarian:
            floors = len(stage.counts)
            _pose_egalitarian(stage, rule, _reach(stage, rule))
        elif high - low > _OUTLYING * abs(high):
            noise *= min(1.0, _reach(stage, rule) * scale)
    program = Program(summed, floors, lead < 0, leeway, noise, rule.shortfalls, rule.levels)
    rule.bases[state, 0, 1] *= warm
    support, size = optimise(stage, rule.simplex, program, rule.bases[state])
    support = _multiply_by_reply(stage, rule, support, size, lead) if lead >= 0 and size > 0 else support
    drop_noise(stage, support)
    return support


@subroutine
def _play_marginals(stage: Stage, rule: LinearRule, size: int) -> int:
    """Make the answer the product of its two marginals, and return its size."""
    actions, replies, strategies, entry = stage.counts[0], stage.counts[1], rule.shortfalls, 0
    take_marginals(stage, size, strategies)
    for action in range(actions):
        for reply in range(replies if strategies[action] > 0 else 0):
            stage.joints[entry] = action * replies + reply
            stage.probabilities[entry] = strategies[action] * strategies[actions + reply]
            entry += stage.probabilities[entry] > 0
    return entry


def propose_linear(stage: Stage, rule: LinearRule, state: int, warm: bool, size: int) -> int:
    if size == 0:
        joint = _find_pure(stage, rule)
        if joint >= 0:
            stage.joints[0], stage.probabilities[0] = joint, 1.0
            for player in range(len(stage.counts)):
                stage.values[player] = stage.payoffs[player, joint]
            return 1
        size = solve_if_unique(stage)
        size = size if size else solve_linear(stage, rule, state, warm, False)
    return check_answer(stage, _play_marginals(stage, rule, size) if rule.independent else size)
