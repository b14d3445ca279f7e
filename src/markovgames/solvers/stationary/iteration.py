"""Backups in which every state plays a Nash equilibrium of its stage game."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from markovgames.bellman.operator import BellmanOperator
from markovgames.model.game import Game
from markovgames.model.spaces import Spaces
from markovgames.runtime.memory import require_memory
from markovgames.solvers.accuracy import STAGE_SHARE, Target
from markovgames.solvers.solution import Request
from markovgames.solvers.stationary.driver import Candidate, Driver
from markovgames.stage.matrix_game import Accuracy, Stage, absolute_accuracy
from markovgames.stage.nash import NashRule, new_nash_rule
from markovgames.stage.solve import Rule, StageSolver

_PRIORS = 20
_ROWS_FOR_THREADS = 2000  # in a smaller game, a slow sweep is one hard stage, which threads cannot share
_FORGETFULNESS = 0.15
_RARE = 0.04  # of the likeliest action's probability


class NashStages(StageSolver):
    """`strategy` holds the last backup's play. Once `sticky`, each state keeps its equilibrium while that lasts."""

    def __init__(self, request: Request, accuracy: Accuracy) -> None:
        super().__init__(spaces := request.game.spaces, accuracy)
        self._request, self._most_entries = request, int(spaces.actions.sum(axis=1).max())
        self.strategy, self.sticky = np.repeat(1 / spaces.actions.ravel(), spaces.actions.ravel()), np.zeros(1, bool)
        self._action_starts = spaces.action_starts.copy()

    def new_rule(self) -> NashRule:
        entries = self._most_entries
        require_memory(16 * entries**2, f"a stage game of {entries:,} actions", "use fewer actions")
        return new_nash_rule(self._request.weights, self.sticky, self.strategy, self._action_starts, entries)

    def change_actions(self, spaces: Spaces) -> None:
        self._action_starts[:] = spaces.action_starts

    @property
    def worst_seconds(self) -> float:
        return 2e-8 * len(self.strategy) * min(self._most_entries, self.spaces.most_joints) ** 2

    def fall_back(self, stage: Stage, rule: Rule) -> int:
        """Follow tracing paths of the stage game. Its payoffs are capped as they were in the last attempt."""
        from markovgames.solvers.stationary.methods import tracing

        counts, joints = stage.counts, stage.counts.prod()
        payoffs = stage.payoffs[: len(counts), :joints].T.clip(-stage.caps, stage.caps)
        game = Game.from_rows([counts], payoffs, np.ones((joints, 1)), horizon=1)
        target = Target(game, stage.tolerances.copy())
        driver = Driver(self._request._replace(game=game, concept="nash", target=target, start=None, orbits=None))
        paths = (tracing(driver, driver.problem.random_strategy(driver.rng)) for _ in range(_PRIORS))
        policy = (driver.attempt(paths) or driver.failure("tracing").solution).policy
        stage.joints[:joints] = np.arange(joints)
        stage.probabilities[:joints] = reduce(np.kron, (policy.marginal(0, player) for player in range(len(counts))))
        return int(joints)


class StageIteration:
    """Value iteration on stage equilibria, which can be resumed with more damping."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self.values = driver, driver.problem.zero_values()
        self._stages = NashStages(
            driver.request, absolute_accuracy(driver.request.game.num_players, floor=driver.request.target.stakes)
        )
        self._means = self.strategy, self.values  # over the latest sweeps
        self._eps: np.ndarray | None = None  # for which the stages' accuracy is set
        self.is_calm = False  # whether the last sweep left every support as it was

    @property
    def strategy(self) -> np.ndarray:
        return self._stages.strategy

    def centre(self) -> tuple[np.ndarray, np.ndarray]:
        """The strategy and values round which the sweeps circle, which is where an equilibrium is likeliest."""
        problem, (strategy, values) = self._driver.problem, self._means
        return problem.normalise(strategy * (strategy > _RARE * problem.maxima(strategy)[problem.cells])), values

    def run(self, share: float, patience: float) -> Iterator[Candidate]:
        """Move the values by `share` of each backup, while the residual halves within `patience` sweeps.

        A cycle therefore ends it. With a share below 1, some states whose support changes forget their play, since
        another of their equilibria may not be so fragile.
        """
        problem, request, record, idle = self._driver.problem, self._driver.request, np.inf, 0
        self._means = self.strategy.copy(), self.values.copy()
        game = request.game
        request.deadline.check()
        threads = request.threads if game.num_rows > _ROWS_FOR_THREADS else 1
        with BellmanOperator(game, self._stages, game.num_players, threads, request.deadline) as operator:
            while idle < patience:
                before = self.strategy > 0
                now = self._sweep(operator)
                yield Candidate("iteration", self.strategy.copy(), self.values, now, now + operator.worst_regrets)
                change = now - self.values
                drift = 0 if game.objective.can_terminate else change.sum(axis=0) / len(change)
                residual = (abs(change - drift) / problem.units).sum()
                record, idle = (residual, 0) if residual < record / 2 else (record, idle + 1)
                self.values = self.values + share * change
                for mean, latest in zip(self._means, (self.strategy, self.values), strict=True):
                    mean += (latest - mean) * 3 / (idle + 3)
                switched = before != (self.strategy > 0)
                self.is_calm = not switched.any()
                if share < 1 and idle < patience and not self.is_calm:
                    self._forget(np.logical_or.reduceat(switched, problem.firsts[:: now.shape[1]]))

    def _sweep(self, operator: BellmanOperator) -> np.ndarray:
        driver, request = self._driver, self._driver.request
        if self._eps is not request.target.eps:
            self._eps = request.target.eps
            self._stages.accuracy.absolute[:] = STAGE_SHARE * self._eps / request.game.objective.effective_horizon
        operator.values[:] = self.values
        operator.forget_regrets()
        operator.apply(driver.problem.backup)
        self._stages.sticky[0] = True
        driver.counts["sweeps"] += 1
        if operator.fallbacks:
            driver.counts["fallbacks"] += len(operator.fallbacks)
            operator.fallbacks.clear()
        return operator.values.copy()

    def _forget(self, states: np.ndarray) -> None:
        problem, rng = self._driver.problem, self._driver.rng
        if (entries := (states & (rng.random(len(states)) < _FORGETFULNESS)).repeat(problem.widths)).any():
            self.strategy[entries] = problem.random_strategy(rng, 0.3)[entries]
