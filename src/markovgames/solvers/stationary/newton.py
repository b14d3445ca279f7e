"""The Josephy–Newton method: linearise the q_values in the strategy, and move to an equilibrium of that linear game.

The values are eliminated, so an action's Q-value responds to play in every state. Only active actions enter the
linear game: those of cells that mix or regret their choice, and any that its answer would make Q-value playing.
"""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from markovgames.bellman.linear import Solver, factorise
from markovgames.model.runs import starts_of
from markovgames.solvers.stationary.problem import Problem
from markovgames.stage.lcp import (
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

_MOST_CONTESTED = 2000
_MOST_PATH_WORK = 1 << 29  # multiply-adds, past which another start is the better bet
_WORK_PER_CALL = 1 << 27
_SOLVES_PER_CALL = 32
_TIE = 1e-13  # of the range of rewards
# The linear game charges this, times the largest regret, for moving a probability. That keeps its equilibrium
# near and its path short while the guess is poor, and fades fast enough to leave convergence quadratic.
_INERTIA = 0.2


class Chains:
    """Each player's discounted Markov chain, factorised, when it plays `own` and the others cause `value_jacobian`."""

    def __init__(
        self, problem: Problem, own: np.ndarray, value_jacobian: sparse.csr_array, alike: bool = False
    ) -> None:
        """If `alike`, all play one strategy, so that players with the same discount have the same chain."""
        chains, players = problem.average_matrix(own) @ value_jacobian, problem.game.num_players
        kinds = problem.discount.tolist() if alike else list(range(players))
        solvers = {
            kind: factorise(chains[player::players, player::players], problem.deadline)
            for kind, player in dict(zip(kinds, range(players), strict=True)).items()
        }
        self.solvers: list[Solver] = [solvers[kind] for kind in kinds]

    def accumulate(self, flows: np.ndarray, transposed: bool = False) -> np.ndarray:
        """The discounted sums of receiving `flows`, (cells,) or (cells, k), at each visit."""
        sums, players = np.empty(flows.shape), len(self.solvers)
        for player, solve in enumerate(self.solvers):
            sums[player::players] = solve(flows[player::players], transposed)
        return sums


class Evaluated:
    """A strategy with its exact values, and what is needed to linearise there."""

    def __init__(self, problem: Problem, strategy: np.ndarray, values: np.ndarray) -> None:
        """`values` is a guess."""
        self.problem, self.strategy = problem, strategy
        self.value_jacobian = problem.value_jacobian_matrix(problem.value_jacobian(strategy))
        self.chains = Chains(problem, strategy, self.value_jacobian, alike=True)
        q_values = problem.q_values(strategy, values)
        correction = self.chains.accumulate(problem.sums(strategy * q_values) - values.ravel())
        self.values = values + correction.reshape(values.shape)
        self.q_values = q_values + self.value_jacobian @ correction
        self.units = problem.units[problem.players]
        self.shortfalls = (problem.maxima(self.q_values)[problem.cells] - self.q_values) / self.units
        self.regrets = problem.sums(strategy * self.shortfalls)
        self.total_regret = float(self.regrets.sum())

    @cached_property
    def policy_jacobian(self) -> sparse.csr_array:
        """(entries, entries) how the q_values change with the strategy while the values stand still."""
        return self.problem.policy_jacobian_matrix(
            self.problem.policy_jacobian(self.strategy, self.values, self.q_values)
        )

    @cached_property
    def spillovers(self) -> sparse.csr_array:
        """(cells, entries) how each player's earnings in a state change with the others' play there."""
        return self.problem.average_matrix(self.strategy) @ self.policy_jacobian


class _LinearGame:
    def __init__(self, point: Evaluated, rng: np.random.Generator, counts: Counter[str]) -> None:
        self._point, self._problem, self._rng, self._counts = point, point.problem, rng, counts
        problem = point.problem
        # Worths count from the likeliest action of their cell, which therefore needs no row.
        self._leaders = np.lexsort((-point.strategy, problem.cells))[problem.firsts][problem.cells]
        self._orbits = problem.mirror(np.arange(problem.size))
        self._rows: dict[int, np.ndarray] = {}

    def solve(self) -> np.ndarray | None:
        """The strategy at an equilibrium, or None if there is too much to contest or rounding breaks the path."""
        point, problem = self._point, self._problem
        active = (point.strategy > 0) | (point.shortfalls <= _TIE)
        while True:
            own = active & (problem.sums(active) > 1)[problem.cells] & (self._orbits == np.arange(problem.size))
            entries = np.flatnonzero(own)
            if not 0 < len(entries) <= _MOST_CONTESTED or (strategy := self._solve_among(entries)) is None:
                return None
            change = strategy - point.strategy
            q_values = (
                point.q_values
                + point.policy_jacobian @ change
                + point.value_jacobian @ point.chains.accumulate(point.spillovers @ change)
            )
            gains = problem.mirror((q_values - problem.sums(strategy * q_values)[problem.cells]) / point.units)
            if not (gains[~active] > _TIE).any():
                return strategy
            active |= gains > _TIE

    def _solve_among(self, entries: np.ndarray) -> np.ndarray | None:
        point, problem, size = self._point, self._problem, len(entries)
        sizes = np.unique(problem.cells[entries], return_counts=True)[1]
        game = new_polymatrix(len(sizes), size)
        game.firsts[:] = starts_of(sizes)
        game.prior[:] = point.strategy[entries]
        game.payoffs[:] = -point.shortfalls[entries]
        game.bonus[:] = 1e-7 * self._rng.random(size)
        members = np.flatnonzero(np.isin(self._orbits, entries))
        columns = np.searchsorted(entries, self._orbits[members])
        spread = sparse.csr_array((np.ones(len(members)), (members, columns)), (problem.size, size))
        self._fill_policy_jacobian(entries, spread, game.jacobian)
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
            self._problem.deadline.check()
            variable, left = advance(game, variable, min(pivots, left)), left - pivots
        return variable == SOLVED

    def _fill_policy_jacobian(self, entries: np.ndarray, spread: sparse.csr_array, policy_jacobian: np.ndarray) -> None:
        """How each entry's lead over its leader changes with each of `entries`, and with the orbits that follow it."""
        point, problem, players = self._point, self._problem, self._problem.game.num_players
        leaders = self._leaders[entries]
        policy_jacobian[:] = ((point.policy_jacobian[entries] - point.policy_jacobian[leaders]) @ spread).toarray()
        spillovers = point.spillovers @ spread
        for player, solve in enumerate(point.chains.solvers):
            rows = np.flatnonzero((problem.players[entries] == player) & (entries != leaders))
            felt = spillovers[player::players].T
            for first in range(0, len(rows), _SOLVES_PER_CALL):
                problem.deadline.check()
                batch = rows[first : first + _SOLVES_PER_CALL]
                if new := [entry for entry in entries[batch].tolist() if entry not in self._rows]:
                    diverted = (point.value_jacobian[new] - point.value_jacobian[self._leaders[new]])[
                        :, player::players
                    ]
                    self._rows.update(zip(new, solve(diverted.toarray().T, True).T, strict=True))
                    self._counts["solves"] += len(new)
                policy_jacobian[batch] += (felt @ np.column_stack([self._rows[entry] for entry in entries[batch]])).T
        policy_jacobian /= point.units[entries, None]
        policy_jacobian.flat[:: len(entries) + 1] -= _INERTIA * point.regrets.max()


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
