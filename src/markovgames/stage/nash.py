"""Nash equilibria of a stage game, and what actions are worth against independent strategies.

A pure equilibrium is found by search. A mixed one is found by solving the game's linearisation again and again
(Josephy–Newton), which for two players is exact at once.
"""

from typing import NamedTuple

import numpy as np

from markovgames.runtime.compilation import inlined, subroutine, uint32
from markovgames.runtime.vectors import fill, set_multiple
from markovgames.stage.lcp import SOLVED, TRACING, Polymatrix, advance, begin, most_pivots, new_polymatrix
from markovgames.stage.matrix_game import Stage, count_joints, is_pure_equilibrium, measure_scales, take_marginals

_NEWTON_STEPS = 10
_STARTS = 30
# Multiply-adds that one linear game may take, so that a time limit is never kept waiting.
_MOST_WORK = 1 << 27
# Irregular numbers in [0, 1), for bonuses and fresh starts.
_NOISE = np.random.default_rng(0).random(1009)


class NashRule(NamedTuple):
    """Picks the pure equilibrium of best welfare, or else a mixed one. The first four are shared by all threads."""

    weights: np.ndarray  # (players,) in the welfare
    sticky: np.ndarray  # (1,) whether to stay near a state's last equilibrium, even if there is a better pure one
    strategy: np.ndarray  # every state's last equilibrium, by state, player and action
    action_starts: np.ndarray  # into `strategy`
    linear: Polymatrix  # its prior is the present guess
    noise: np.ndarray


def new_nash_rule(
    weights: np.ndarray, sticky: np.ndarray, strategy: np.ndarray, action_starts: np.ndarray, most_entries: int
) -> NashRule:
    linear = new_polymatrix(len(weights), most_entries)
    linear.bonus[:] = 1e-4 * _NOISE[np.arange(most_entries) % len(_NOISE)]
    return NashRule(weights, sticky, strategy, action_starts, linear, _NOISE)


@subroutine
def list_others(stage: Stage, firsts: np.ndarray, strategy: np.ndarray, one: int, other: int) -> int:
    """List in `stage` what all but two players may do, as joint actions in which those two play 0. Returns the count.

    Player p's probabilities are `strategy[firsts[p]:firsts[p + 1]]`. Also sets the strides.
    """
    joints, chances = stage.joints, stage.probabilities
    joints[0], chances[0] = 0, 1.0
    size = stride = 1
    for player in range(len(stage.strides) - 1, -1, -1):
        stage.strides[player] = stride
        first, count = firsts[player], firsts[player + 1] - firsts[player]
        if count > 1 and player != one and player != other:
            support = 0
            for action in range(count):
                support += strategy[first + action] != 0
            block = support
            for action in range(count - 1, -1, -1):  # the first block is overwritten last
                chance = strategy[first + action]
                if chance != 0:
                    block -= 1
                    for index in range(size):
                        joints[uint32(block * size + index)] = joints[index] + action * stride
                        chances[uint32(block * size + index)] = chances[index] * chance
            size *= support
        stride *= count
    return size


@inlined
def _mean_payoff(stage: Stage, player: int, size: int, offset: int) -> float:
    total = 0.0
    for index in range(size):
        total += stage.probabilities[index] * stage.payoffs[player, uint32(stage.joints[index] + offset)]
    return total


@subroutine
def stage_q_values(stage: Stage, firsts: np.ndarray, strategy: np.ndarray, q_values: np.ndarray) -> None:
    """Each action's payoff in the stage game, laid out like `strategy`."""
    for player in range(len(stage.counts)):
        size = list_others(stage, firsts, strategy, player, player)
        for action in range(stage.counts[player]):
            q_values[firsts[player] + action] = _mean_payoff(stage, player, size, action * stage.strides[player])


@subroutine
def stage_jacobian(
    stage: Stage, firsts: np.ndarray, strategy: np.ndarray, q_values: np.ndarray, jacobian: np.ndarray
) -> None:
    """jacobian[k, l]: what action k gains if another player switches to its action l, numbering within the state."""
    base, strides = firsts[0], stage.strides
    for row in range(firsts[-1] - base):
        fill(jacobian[row], 0.0, firsts[-1] - base)
    for one in range(len(strides)):
        for other in range(one):
            if stage.counts[one] * stage.counts[other] == 1:
                continue
            size = list_others(stage, firsts, strategy, one, other)
            for mine in range(firsts[one], firsts[one + 1]):
                for theirs in range(firsts[other], firsts[other + 1]):
                    offset = (mine - firsts[one]) * strides[one] + (theirs - firsts[other]) * strides[other]
                    jacobian[mine - base, theirs - base] = _mean_payoff(stage, one, size, offset) - q_values[mine]
                    jacobian[theirs - base, mine - base] = _mean_payoff(stage, other, size, offset) - q_values[theirs]


@subroutine
def _check_guess(stage: Stage, rule: NashRule) -> bool:
    """Find the guess's payoffs, values and regrets. Returns whether the regrets are within tolerance."""
    game, within = rule.linear, True
    stage_q_values(stage, game.firsts, game.prior, game.payoffs)
    for player in range(len(stage.counts)):
        value, best = 0.0, -np.inf
        for action in range(game.firsts[player], game.firsts[player + 1]):
            value += game.prior[action] * game.payoffs[action]
            best = max(best, game.payoffs[action])
        stage.values[player], stage.regrets[player] = value, best - value
        within &= best - value <= stage.tolerances[player] + 1e-15 * abs(best)
    return within


@subroutine
def _guess_pure(stage: Stage, rule: NashRule) -> bool:
    """Guess the pure equilibrium with the best welfare, if there is any."""
    game, chosen, most = rule.linear, -1, -np.inf
    for joint in range(count_joints(stage)):
        welfare = 0.0
        for player in range(len(stage.counts)):
            welfare += rule.weights[player] * stage.payoffs[player, joint]
        if welfare > most and is_pure_equilibrium(stage, joint):
            chosen, most = joint, welfare
    if chosen < 0:
        return False
    fill(game.prior, 0.0, game.firsts[-1])
    for player in range(len(stage.counts)):
        game.prior[game.firsts[player] + stage.own[player, chosen]] = 1.0
    return True


@inlined
def _guess_afresh(rule: NashRule, start: int) -> None:
    game = rule.linear
    for player in range(len(rule.weights)):
        total = 0.0
        for action in range(game.firsts[player], game.firsts[player + 1]):
            game.prior[action] = rule.noise[(start * game.firsts[-1] + action) % len(rule.noise)] ** 3
            total += game.prior[action]
        for action in range(game.firsts[player], game.firsts[player + 1]):
            game.prior[action] /= total


@subroutine
def _improve_guess(stage: Stage, rule: NashRule) -> bool:
    """Returns whether Newton's steps lead from the guess to an equilibrium."""
    game, size = rule.linear, rule.linear.firsts[-1]
    for _ in range(_NEWTON_STEPS):
        if _check_guess(stage, rule):
            return True
        measure_scales(stage)
        stage_jacobian(stage, game.firsts, game.prior, game.payoffs, game.jacobian)
        for player in range(len(stage.counts)):
            for action in range(game.firsts[player], game.firsts[player + 1]):
                game.payoffs[action] = (game.payoffs[action] - stage.values[player]) * stage.scales[player]
                set_multiple(game.jacobian[action], stage.scales[player], game.jacobian[action], size)
        for route in range(TRACING + 1):
            if advance(game, begin(game, route), min(most_pivots(size, route), _MOST_WORK // size**2)) == SOLVED:
                break
        else:
            return False
        set_multiple(game.prior, 1.0, game.answer, size)
    return False


@inlined
def _find_equilibrium(stage: Stage, rule: NashRule) -> bool:
    size = rule.linear.firsts[-1]
    has_one_mover = count_joints(stage) == size - len(stage.counts) + 1
    if rule.sticky[0] and (_check_guess(stage, rule) if has_one_mover else _improve_guess(stage, rule)):
        return True
    _guess_pure(stage, rule)
    for start in range(min(_STARTS, 1 + _MOST_WORK // (size * size * (20 * size + count_joints(stage))))):
        if _improve_guess(stage, rule):
            return True
        _guess_afresh(rule, start)
    return False


def propose_nash(stage: Stage, rule: NashRule, state: int, warm: bool, size: int) -> int:
    game, players = rule.linear, len(stage.counts)
    base = rule.action_starts[state * players]
    for player in range(players + 1):
        game.firsts[player] = rule.action_starts[state * players + player] - base
    if size > 0:
        take_marginals(stage, size, game.prior)
        _check_guess(stage, rule)
    else:
        set_multiple(game.prior, 1.0, rule.strategy[base:], game.firsts[-1])
        if not _find_equilibrium(stage, rule):
            return 0
    set_multiple(rule.strategy[base:], 1.0, game.prior, game.firsts[-1])
    return list_others(stage, game.firsts, game.prior, -1, -1)
