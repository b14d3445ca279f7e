"""Damped Gauss–Seidel sweeps, as in Pakes and McGuire's algorithm. They come close to an equilibrium cheaply."""

import numpy as np

from markovgames.runtime.compilation import inlined, kernel
from markovgames.solvers.nash.expectations import Arena, cell_worths
from markovgames.solvers.nash.linear import check_deadline
from markovgames.solvers.nash.problem import Problem
from markovgames.stage.matrix_game import Stage


@inlined
def _project(points: np.ndarray, first: int, stop: int) -> None:
    """Replace `points[first:stop]` by the nearest distribution (Michelot's method)."""
    level, count = -np.inf, 0
    while True:
        total, above = 0.0, 0
        for entry in range(first, stop):
            if points[entry] > level:
                total, above = total + points[entry], above + 1
        if above == 0 or 0 < count <= above:
            break
        level, count = (total - 1) / above, above
    for entry in range(first, stop):
        points[entry] = (1.0 if count == 1 else points[entry] - level) if points[entry] > level else 0.0


@kernel
def _sweep(
    arena: Arena,
    stage: Stage,
    rates: np.ndarray,
    strategy: np.ndarray,
    values: np.ndarray,
    worths: np.ndarray,
    backwards: bool,
) -> None:
    """Move each cell's strategy along its worths at its player's rate, and set its value to what that earns."""
    states, players = values.shape
    for position in range(states):
        state = states - 1 - position if backwards else position
        for player in range(players):
            first, stop = (
                arena.action_starts[state * players + player],
                arena.action_starts[state * players + player + 1],
            )
            cell_worths(arena, stage, strategy, values, state, player, worths)
            best = -np.inf
            for entry in range(first, stop):
                best = max(best, worths[entry])
            for entry in range(first, stop):
                strategy[entry] += rates[player] * (worths[entry] - best)
            _project(strategy, first, stop)
            earned = 0.0
            for entry in range(first, stop):
                earned += strategy[entry] * worths[entry]
            values[state, player] = earned


def relax(problem: Problem, strategy: np.ndarray, values: np.ndarray, rates: np.ndarray) -> None:
    """One sweep in place for each of `rates`: the probability that moves for a gain of one range of rewards."""
    worths = np.empty(problem.size)
    for sweep, rate in enumerate(rates):
        check_deadline(problem.deadline)
        _sweep(problem.arena, problem.stage, rate / problem.units, strategy, values, worths, sweep % 2 == 1)
        if problem.twins is not None:
            strategy[:] = strategy[problem.twins]
            values[:] = problem.mirror_cells(values.ravel()).reshape(values.shape)
