"""Backups in which every state plays a Nash equilibrium of its stage game."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from markovgames.model.game import Game
from markovgames.solvers.nash.driver import Candidate, Driver
from markovgames.solvers.nash.expectations import Arena
from markovgames.solvers.nash.linear import check_deadline
from markovgames.solvers.nash.stages import new_stage_solver, solve_stages

_STAGE_SHARE = 0.1  # of eps

_PRIORS = 20
_FORGETFULNESS = 0.15
_RARE = 0.04  # of the likeliest action's probability


class StageSweeper:
    """`strategy` holds the last backup's play. In each state it is the pure equilibrium of best welfare, if any."""

    def __init__(self, driver: Driver) -> None:
        self._driver, problem, request = driver, driver.problem, driver.request
        self._solver = new_stage_solver(problem.most_entries, request.weights)
        problem.stage.tolerances[:] = _STAGE_SHARE * request.eps / request.game.objective.effective_horizon
        self.strategy = problem.uniform()

    def make_sticky(self) -> None:
        """From now on, stay with each state's equilibrium for as long as it lasts."""
        if not self._solver.sticky:
            self._solver = self._solver._replace(sticky=True)

    def sweep(self, arena: Arena, later: np.ndarray, now: np.ndarray) -> np.ndarray:
        """Back `later` up into `now`, which may be the same array. Returns (players,) the worst regrets."""
        problem, regrets = self._driver.problem, np.zeros(now.shape[1])
        self._driver.counts["sweeps"] += 1
        for first, stop in problem.pieces:
            while first < stop:
                check_deadline(problem.deadline)
                first = solve_stages(
                    arena, problem.stage, self._solver, later, now, self.strategy, regrets, first, stop
                )
                if first < stop:
                    np.maximum(regrets, self._trace_stage(int(arena.order[first]), now), out=regrets)
                    first += 1
        return regrets

    def _trace_stage(self, state: int, now: np.ndarray) -> np.ndarray:
        """Solve by path following the stage game that the kernel gave up on. Returns the regrets."""
        from markovgames.solvers.nash.methods import tracing

        problem, stage, counts = (
            self._driver.problem,
            self._driver.problem.stage,
            self._driver.request.game.actions[state],
        )
        self._driver.counts["fallbacks"] += 1
        payoffs = stage.payoffs[:, : counts.prod()].T
        game = Game.from_rows([counts], payoffs, sparse.csr_array(np.ones((len(payoffs), 1))), horizon=1)
        eps = np.maximum(stage.tolerances, game.objective.least_eps)
        inner = Driver(self._driver.request._replace(game=game, concept="nash", eps=eps))
        paths = (tracing(inner, inner.problem.random_strategy(inner.rng)) for _ in range(_PRIORS))
        solution = inner.attempt(paths) or inner.failure("tracing").solution
        first = problem.firsts[state * len(counts)]
        self.strategy[first : first + counts.sum()], now[state] = solution.policy.marginals(), solution.values[0]
        return solution.bounds


class StageIteration:
    """Value iteration on stage equilibria, which can be resumed with more damping."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._sweeper, self.values = driver, StageSweeper(driver), driver.problem.zero_values()
        self._means = self.strategy, self.values  # over the latest sweeps
        self.is_calm = False  # whether the last sweep left every support as it was

    @property
    def strategy(self) -> np.ndarray:
        return self._sweeper.strategy

    def centre(self) -> tuple[np.ndarray, np.ndarray]:
        """The strategy and values round which the sweeps circle, which is where an equilibrium is likeliest."""
        problem, (strategy, values) = self._driver.problem, self._means
        return problem.normalise(strategy * (strategy > _RARE * problem.maxima(strategy)[problem.cells])), values

    def run(self, share: float, patience: float) -> Iterator[Candidate]:
        """Move the values by `share` of each backup, while the residual halves within `patience` sweeps.

        A cycle therefore ends it. With a share below 1, some states whose support changes forget their play, since
        another of their equilibria may not be so fragile.
        """
        problem, record, idle = self._driver.problem, np.inf, 0
        self._means = self.strategy.copy(), self.values.copy()
        while idle < patience:
            before, now = self.strategy > 0, np.empty_like(self.values)
            regrets = self._sweeper.sweep(problem.arena, self.values, now)
            self._sweeper.make_sticky()
            yield Candidate("iteration", self.strategy.copy(), self.values, now, now + regrets)
            change = now - self.values
            drift = 0 if problem.layer.can_terminate else change.mean(axis=0)
            residual = (abs(change - drift) / problem.units).sum()
            record, idle = (residual, 0) if residual < record / 2 else (record, idle + 1)
            self.values = self.values + share * change
            for mean, latest in zip(self._means, (self.strategy, self.values), strict=True):
                mean += (latest - mean) * 3 / (idle + 3)
            switched = before != (self.strategy > 0)
            self.is_calm = not switched.any()
            if share < 1 and idle < patience and not self.is_calm:
                self._forget(np.logical_or.reduceat(switched, problem.firsts[:: now.shape[1]]))

    def _forget(self, states: np.ndarray) -> None:
        problem, rng = self._driver.problem, self._driver.rng
        if (entries := (states & (rng.random(len(states)) < _FORGETFULNESS)).repeat(problem.widths)).any():
            self.strategy[entries] = problem.random_strategy(rng, 0.3)[entries]
