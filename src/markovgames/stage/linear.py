"""Stage equilibria that linear programs select: best weighted welfare, egalitarian, and minimax."""

from typing import NamedTuple

import numpy as np

from markovgames.runtime.compilation import inlined
from markovgames.runtime.vectors import add_multiple, extremes, fill, first_largest, set_multiple
from markovgames.stage.matrix_game import (
    Stage,
    count_joints,
    is_pure_equilibrium,
    measure_scales,
)
from markovgames.stage.program import Program, optimise
from markovgames.stage.simplex import Simplex, new_simplex

# Shares of the objective's spread: the perturbation against ties, and welfare as the egalitarian tie-break.
_NOISE = 1e-9
_WELFARE_SHARE = 1e-8


class LinearRule(NamedTuple):
    egalitarian: bool
    weights: np.ndarray  # (players,) in the welfare
    offsets: np.ndarray  # (players,) what the caller took off each player's payoffs
    objective: np.ndarray  # (joint actions,) scratch
    shortfalls: np.ndarray  # flat (columns, floors): the lead floor less each floor
    levels: np.ndarray  # (floors,) scratch
    simplex: Simplex


def new_linear_rule(
    most_actions: int, most_joints: int, constraints: int, weights: np.ndarray, egalitarian: bool
) -> LinearRule:
    players = len(weights)
    return LinearRule(
        egalitarian,
        weights,
        np.zeros(players),
        np.empty(most_joints),
        np.empty((most_joints + 1) * (players if egalitarian else 2)),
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
def _pose_egalitarian(stage: Stage, rule: LinearRule) -> None:
    """The floors are the players' payoffs. `costs` holds the scaled welfare, which stays as a tie-break."""
    players, joints = len(stage.counts), count_joints(stage)
    spread = 1e-300
    for player in range(players):
        low, high = extremes(stage.payoffs[player], joints)
        rule.levels[player] = -high - rule.offsets[player]
        spread = max(spread, high - low)
    lead = first_largest(rule.levels, players)
    for joint in range(joints):
        payoff = stage.payoffs[lead, joint]
        cost = (stage.payoffs[lead, 0] - payoff) / spread
        rule.simplex.costs[joint] = cost + _WELFARE_SHARE * rule.simplex.costs[joint]
        for player in range(players):
            shortfall = payoff - stage.payoffs[player, joint] + (rule.offsets[lead] - rule.offsets[player])
            rule.shortfalls[joint * players + player] = max(shortfall / spread, -1.5)
    fill(rule.shortfalls[joints * players :], -1.0, players)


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
    low, high = extremes(payoffs, joints)
    good_enough = high - min(stage.tolerances[mover] / 2, 1e-14 * max(-low, high))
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
def find_pure(stage: Stage, rule: LinearRule) -> int:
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


@inlined
def solve_linear(stage: Stage, rule: LinearRule, hint: np.ndarray) -> int:
    """After `find_pure` found none: write an unchecked answer into `stage`, and return its size or 0.

    `hint` is one state's entry of `new_hints`, and is updated.
    """
    leeway = measure_scales(stage)
    summed, floors, lead = count_joints(stage), 0, -1
    if _is_constant_sum(stage):
        summed, floors, lead = stage.counts[0], stage.counts[1], _pose_minimax(stage, rule)
    else:
        low, high = extremes(rule.objective, summed)
        scale = 1 / (high - low) if high - low > 1e-300 else 0.0
        for joint in range(summed):
            rule.simplex.costs[joint] = (high - rule.objective[joint]) * scale
        if rule.egalitarian:
            floors = len(stage.counts)
            _pose_egalitarian(stage, rule)
    # Minimax reads the second player's strategy off the costs, so there the noise must not exceed the leeway.
    program = Program(summed, floors, lead < 0, leeway, _NOISE if lead < 0 else leeway, rule.shortfalls, rule.levels)
    support, size = optimise(stage, rule.simplex, program, hint)
    return _multiply_by_reply(stage, rule, support, size, lead) if lead >= 0 and size > 0 else support
