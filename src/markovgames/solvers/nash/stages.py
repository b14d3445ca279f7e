"""Nash equilibria of the states' stage games.

A pure equilibrium is found by search. A mixed one is found by solving the game's linearisation again and again
(Josephy–Newton), which for two players is exact at once.
"""

from typing import NamedTuple

import numpy as np

from markovgames.runtime.compilation import inlined, kernel, subroutine
from markovgames.runtime.vectors import fill, set_multiple
from markovgames.solvers.backups import form_stage
from markovgames.solvers.nash.expectations import Arena, stage_slopes, stage_worths
from markovgames.solvers.nash.polymatrix import SOLVED, TRACING, Polymatrix, advance, begin, most_pivots, new_polymatrix
from markovgames.stage.matrix_game import Stage, count_joints, is_pure_equilibrium, measure_scales

_NEWTON_STEPS = 10
_STARTS = 30
# Multiply-adds that one linear game may take, so that a time limit is never kept waiting.
_MOST_WORK = 1 << 27
# Irregular numbers in [0, 1), for bonuses and fresh starts.
_NOISE = np.random.default_rng(0).random(1009)


class StageSolver(NamedTuple):
    linear: Polymatrix  # its prior is the present guess
    weights: np.ndarray  # (players,) in the welfare that ranks pure equilibria
    sticky: bool  # whether to stay near the strategies given, even if there is a better pure equilibrium
    values: np.ndarray  # (players,) of the guess
    noise: np.ndarray


def new_stage_solver(most_entries: int, weights: np.ndarray) -> StageSolver:
    linear = new_polymatrix(len(weights), most_entries)
    linear.bonus[:] = 1e-4 * _NOISE[np.arange(most_entries) % len(_NOISE)]
    return StageSolver(linear, np.array(weights), False, np.empty(len(weights)), _NOISE)


@subroutine
def _check_guess(stage: Stage, solver: StageSolver) -> bool:
    """Find the guess's payoffs, values and regrets. Returns whether the regrets are within tolerance."""
    game, within = solver.linear, True
    stage_worths(stage, game.firsts, game.prior, game.payoffs)
    for player in range(len(stage.counts)):
        value, best = 0.0, -np.inf
        for action in range(game.firsts[player], game.firsts[player + 1]):
            value += game.prior[action] * game.payoffs[action]
            best = max(best, game.payoffs[action])
        solver.values[player], stage.regrets[player] = value, best - value
        within &= best - value <= stage.tolerances[player] + 1e-15 * abs(best)
    return within


@subroutine
def _guess_pure(stage: Stage, solver: StageSolver) -> bool:
    """Guess the pure equilibrium with the best welfare, if there is any."""
    game, chosen, most = solver.linear, -1, -np.inf
    for joint in range(count_joints(stage)):
        welfare = 0.0
        for player in range(len(stage.counts)):
            welfare += solver.weights[player] * stage.payoffs[player, joint]
        if welfare > most and is_pure_equilibrium(stage, joint):
            chosen, most = joint, welfare
    if chosen < 0:
        return False
    fill(game.prior, 0.0, game.firsts[-1])
    for player in range(len(stage.counts)):
        game.prior[game.firsts[player] + stage.own[player, chosen]] = 1.0
    return True


@inlined
def _guess_afresh(solver: StageSolver, start: int) -> None:
    game = solver.linear
    for player in range(len(solver.weights)):
        total = 0.0
        for action in range(game.firsts[player], game.firsts[player + 1]):
            game.prior[action] = solver.noise[(start * game.firsts[-1] + action) % len(solver.noise)] ** 3
            total += game.prior[action]
        for action in range(game.firsts[player], game.firsts[player + 1]):
            game.prior[action] /= total


@subroutine
def _improve_guess(stage: Stage, solver: StageSolver) -> bool:
    """Returns whether Newton's steps lead from the guess to an equilibrium."""
    game, size = solver.linear, solver.linear.firsts[-1]
    for _ in range(_NEWTON_STEPS):
        if _check_guess(stage, solver):
            return True
        measure_scales(stage)
        stage_slopes(stage, game.firsts, game.prior, game.payoffs, game.slopes)
        for player in range(len(stage.counts)):
            for action in range(game.firsts[player], game.firsts[player + 1]):
                game.payoffs[action] = (game.payoffs[action] - solver.values[player]) * stage.scales[player]
                set_multiple(game.slopes[action], stage.scales[player], game.slopes[action], size)
        for route in range(TRACING + 1):
            if advance(game, begin(game, route), min(most_pivots(size, route), _MOST_WORK // size**2)) == SOLVED:
                break
        else:
            return False
        set_multiple(game.prior, 1.0, game.answer, size)
    return False


@inlined
def _solve_stage(stage: Stage, solver: StageSolver) -> bool:
    size = solver.linear.firsts[-1]
    has_one_mover = count_joints(stage) == size - len(stage.counts) + 1
    if solver.sticky and (_check_guess(stage, solver) if has_one_mover else _improve_guess(stage, solver)):
        return True
    _guess_pure(stage, solver)
    for start in range(min(_STARTS, 1 + _MOST_WORK // (size * size * (20 * size + count_joints(stage))))):
        if _improve_guess(stage, solver):
            return True
        _guess_afresh(solver, start)
    return False


@kernel
def solve_stages(
    arena: Arena,
    stage: Stage,
    solver: StageSolver,
    later: np.ndarray,
    now: np.ndarray,
    strategy: np.ndarray,
    worst_regrets: np.ndarray,
    first: int,
    stop: int,
) -> int:
    """Replace `strategy` by an equilibrium of each stage game under the values `later`, and put its values in `now`.

    Works through these positions in the order of states. Returns the first whose game it cannot solve, which is then
    in `stage`, or else `stop`.
    """
    game, players = solver.linear, len(arena.discount)
    for position in range(first, stop):
        state = arena.order[position]
        base = arena.action_starts[state * players]
        for player in range(players + 1):
            game.firsts[player] = arena.action_starts[state * players + player] - base
        set_multiple(game.prior, 1.0, strategy[base:], game.firsts[-1])
        form_stage(arena.layer, arena.discount, arena.centre, later, state, stage)
        if not _solve_stage(stage, solver):
            return position
        set_multiple(strategy[base:], 1.0, game.prior, game.firsts[-1])
        for player in range(players):
            now[state, player] = solver.values[player]
            worst_regrets[player] = max(worst_regrets[player], stage.regrets[player])
    return stop
