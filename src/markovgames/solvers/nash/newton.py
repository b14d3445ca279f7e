"""The Josephy–Newton method: linearise the worths in the strategy, and move to an equilibrium of that linear game.

The values are eliminated, so an action's worth responds to play in every state. Only contested actions enter the
linear game: those of cells that mix or regret their choice, and any that its answer would make worth playing.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from markovgames.model.runs import starts_of
from markovgames.solvers.nash.linear import Solver, check_deadline, factorise
from markovgames.solvers.nash.polymatrix import (
    BACKWARD,
    FORWARD,
    SOLVED,
    TRACING,
    Polymatrix,
    advance,
    begin,
    most_pivots,
    new_polymatrix,
)
from markovgames.solvers.nash.problem import Problem

_MOST_CONTESTED = 2000
_MOST_PATH_WORK = 1 << 29  # multiply-adds, past which another start is the better bet
_WORK_PER_CALL = 1 << 27
_SOLVES_PER_CALL = 32
_TIE = 1e-13  # of the range of rewards
# The linear game charges this, times the largest regret, for moving a probability. That keeps its equilibrium
# near and its path short while the guess is poor, and fades fast enough to leave convergence quadratic.
_INERTIA = 0.2


class Chains:
    """Each player's discounted Markov chain, factorised, when it plays `own` and the others cause `moves`."""

    def __init__(self, problem: Problem, own: np.ndarray, moves: sparse.csr_array, alike: bool = False) -> None:
        """If `alike`, all play one strategy, so that players with the same discount have the same chain."""
        chains, players = problem.average_matrix(own) @ moves, problem.game.num_players
        kinds = problem.discount.tolist() if alike else list(range(players))
        solvers = {
            kind: factorise(chains[player::players, player::players], problem.deadline)
            for kind, player in dict(zip(kinds, range(players), strict=True)).items()
        }
        self.solvers: list[Solver] = [solvers[kind] for kind in kinds]

    def accumulate(self, flows: np.ndarray) -> np.ndarray:
        """(cells,) the discounted sums of receiving `flows` (cells,) at each visit."""
        by_player = flows.reshape(-1, len(self.solvers)).T
        return np.column_stack([solve(flow) for solve, flow in zip(self.solvers, by_player, strict=True)]).ravel()


class Evaluated:
    """A strategy with its exact values, and what is needed to linearise there."""

    def __init__(self, problem: Problem, strategy: np.ndarray, values: np.ndarray) -> None:
        """`values` is a guess."""
        self.problem, self.strategy = problem, strategy
        self.moves = problem.move_matrix(problem.moves(strategy))
        self.chains = Chains(problem, strategy, self.moves, alike=True)
        worths = problem.worths(strategy, values)
        correction = self.chains.accumulate(problem.sums(strategy * worths) - values.ravel())
        self.values = values + correction.reshape(values.shape)
        self.worths = worths + self.moves @ correction
        self.units = problem.units[problem.players]
        self.shortfalls = (problem.maxima(self.worths)[problem.cells] - self.worths) / self.units
        self.regrets = problem.sums(strategy * self.shortfalls)
        self.total_regret = float(self.regrets.sum())

    @cached_property
    def slopes(self) -> sparse.csr_array:
        """(entries, entries) how the worths change with the strategy while the values stand still."""
        return self.problem.slope_matrix(self.problem.slopes(self.strategy, self.values, self.worths))

    @cached_property
    def spillovers(self) -> sparse.csr_array:
        """(cells, entries) how each player's earnings in a state change with the others' play there."""
        return self.problem.average_matrix(self.strategy) @ self.slopes


class _LinearGame:
    def __init__(self, point: Evaluated, rng: np.random.Generator, counts: Counter[str]) -> None:
        self._point, self._problem, self._rng, self._counts = point, point.problem, rng, counts
        problem = point.problem
        # Worths count from the likeliest action of their cell, which therefore needs no row.
        self._leaders = np.lexsort((-point.strategy, problem.cells))[problem.firsts][problem.cells]
        self._twins = problem.mirror(np.arange(problem.size))
        self._rows: dict[int, np.ndarray] = {}

    def solve(self) -> np.ndarray | None:
        """The strategy at an equilibrium, or None if there is too much to contest or rounding breaks the path."""
        point, problem = self._point, self._problem
        contested = (point.strategy > 0) | (point.shortfalls <= _TIE)
        while True:
            own = contested & (problem.sums(contested) > 1)[problem.cells] & (self._twins == np.arange(problem.size))
            entries = np.flatnonzero(own)
            if not 0 < len(entries) <= _MOST_CONTESTED or (strategy := self._solve_among(entries)) is None:
                return None
            change = strategy - point.strategy
            worths = (
                point.worths + point.slopes @ change + point.moves @ point.chains.accumulate(point.spillovers @ change)
            )
            gains = problem.mirror((worths - problem.sums(strategy * worths)[problem.cells]) / point.units)
            if not (gains[~contested] > _TIE).any():
                return strategy
            contested |= gains > _TIE

    def _solve_among(self, entries: np.ndarray) -> np.ndarray | None:
        point, problem, size = self._point, self._problem, len(entries)
        sizes = np.unique(problem.cells[entries], return_counts=True)[1]
        game = new_polymatrix(len(sizes), size)
        game.firsts[:] = starts_of(sizes)
        game.prior[:] = point.strategy[entries]
        game.payoffs[:] = -point.shortfalls[entries]
        game.bonus[:] = 1e-7 * self._rng.random(size)
        members = np.flatnonzero(np.isin(self._twins, entries))
        columns = np.searchsorted(entries, self._twins[members])
        spread = sparse.csr_array((np.ones(len(members)), (members, columns)), (problem.size, size))
        self._fill_slopes(entries, spread, game.slopes)
        if not any(self._follow(game, route) for route in (FORWARD, BACKWARD, TRACING)):
            return None
        strategy = point.strategy.copy()
        strategy[members] = game.answer[columns]
        return strategy

    def _follow(self, game: Polymatrix, route: int) -> bool:
        size = len(game.prior)
        variable, pivots = begin(game, route), max(1, _WORK_PER_CALL // size**2)
        left = min(most_pivots(size, route), _MOST_PATH_WORK // size**2)
        while variable >= 0 and left > 0:
            check_deadline(self._problem.deadline)
            variable, left = advance(game, variable, min(pivots, left)), left - pivots
        return variable == SOLVED

    def _fill_slopes(self, entries: np.ndarray, spread: sparse.csr_array, slopes: np.ndarray) -> None:
        """How each entry's lead over its leader changes with each of `entries`, and with the twins that follow it."""
        point, problem, players = self._point, self._problem, self._problem.game.num_players
        leaders = self._leaders[entries]
        slopes[:] = ((point.slopes[entries] - point.slopes[leaders]) @ spread).toarray()
        spillovers = point.spillovers @ spread
        for player, solve in enumerate(point.chains.solvers):
            rows = np.flatnonzero((problem.players[entries] == player) & (entries != leaders))
            felt = spillovers[player::players].T
            for first in range(0, len(rows), _SOLVES_PER_CALL):
                check_deadline(problem.deadline)
                batch = rows[first : first + _SOLVES_PER_CALL]
                if new := [entry for entry in entries[batch].tolist() if entry not in self._rows]:
                    diverted = (point.moves[new] - point.moves[self._leaders[new]])[:, player::players]
                    self._rows.update(zip(new, solve(diverted.toarray().T, True).T, strict=True))
                    self._counts["solves"] += len(new)
                slopes[batch] += (felt @ np.column_stack([self._rows[entry] for entry in entries[batch]])).T
        slopes /= point.units[entries, None]
        slopes.flat[:: len(entries) + 1] -= _INERTIA * point.regrets.max()


def newton_steps(
    problem: Problem,
    strategy: np.ndarray,
    values: np.ndarray,
    patience: int,
    rng: np.random.Generator,
    counts: Counter[str],
) -> Iterator[Evaluated]:
    """The start and each later iterate, until more than `patience` in a row set no record for total regret."""
    point = Evaluated(problem, strategy, values)
    record, idle, share = np.inf, 0, 1.0
    while True:
        yield point
        record, idle = (point.total_regret, 0) if point.total_regret < 0.7 * record else (record, idle + 1)
        if idle > patience or (target := _LinearGame(point, rng, counts).solve()) is None:
            return
        counts["newton_steps"] += 1
        previous, point = point, Evaluated(problem, (1 - share) * point.strategy + share * target, point.values)
        share = share / 2 if point.total_regret > previous.total_regret else min(1.0, 2 * share)
