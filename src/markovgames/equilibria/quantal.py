"""Logit quantal-response equilibria: an action's probability is proportional to exp(precision · Q-value)."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from markovgames.certificate.certificate import Certificate, certify
from markovgames.equilibria.requests import nash_request
from markovgames.errors import InvalidInput, NotConverged
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.runtime.deadline import OutOfTime
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress
from markovgames.solvers.solution import make_solution
from markovgames.solvers.stationary.homotopy.paths import Logit
from markovgames.solvers.stationary.homotopy.tracker import CAUTIONS, follow_curve, settle
from markovgames.solvers.stationary.methods import most_steps
from markovgames.solvers.stationary.newton import Evaluated
from markovgames.solvers.stationary.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

_LARGEST_RESIDUAL = 1e-6
_RESOLUTION = 0.05  # fine enough that straight lines between the points draw the path


@dataclass(frozen=True, eq=False, repr=False)
class LogitEquilibrium:
    game: Game
    precision: float
    policy: Policy
    values: np.ndarray  # (states, players) the policy's true values
    residual: float  # the most that a probability differs from the logit response to the policy's exact q_values

    @property
    def value(self) -> np.ndarray:
        """(players,) from the initial distribution."""
        return self.game.initial @ self.values

    @cached_property
    def certificate(self) -> Certificate:
        """How far the policy is from a Nash equilibrium."""
        return certify(self.game, self.policy, "nash")

    def __repr__(self) -> str:
        value = np.array2string(self.value, precision=6, separator=", ")
        return (
            f"LogitEquilibrium(precision={self.precision:g}; "
            f"{self.policy.describe()}; value={value}, residual={self.residual:.2g})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class LogitPath:
    """Points along the branch that starts at uniform play. Where it folds back, the precision falls for a while."""

    precisions: np.ndarray  # (points,)
    probabilities: np.ndarray  # (points, entries) each row laid out like `Policy.marginals()`
    values: np.ndarray  # (points, states, players)
    end: LogitEquilibrium  # the last point, checked

    @property
    def game(self) -> Game:
        return self.end.game

    def policy(self, point: int) -> Policy:
        return Policy.from_marginals(self.game, self.probabilities[point])

    def to_frame(self) -> pd.DataFrame:
        """Columns point, precision, state, player, action and probability."""
        frame = Policy.from_marginals(self.game, self.probabilities).marginal_frame().rename(columns={"step": "point"})
        frame.insert(1, "precision", self.precisions[frame["point"]])
        return frame

    def __repr__(self) -> str:
        return f"LogitPath({len(self.precisions):,} points, to precision {self.end.precision:g})"


def logit(game: Game, precision: float, *, time_limit: float | None = None) -> LogitEquilibrium:
    """The first equilibrium with this precision on the branch that starts at uniform play.

    A Q-value is the reward plus the discounted value of going on in the same way, in plain units.
    """
    return _trace(game, precision, time_limit, np.inf).end


def logit_path(game: Game, precision: float, *, time_limit: float | None = None) -> LogitPath:
    """The branch of logit equilibria from uniform play, at precision 0, until it first reaches `precision`."""
    return _trace(game, precision, time_limit, _RESOLUTION)


def _trace(game: Game, precision: float, time_limit: float | None, resolution: float) -> LogitPath:
    request = nash_request(game, None, time_limit)
    if not 0 <= precision < np.inf:
        raise InvalidInput(
            f'precision must be finite and at least 0, not {precision}; for the limit, solve with method="logit"'
        )
    problem = Problem(game, request.deadline)
    unit = float(problem.units.max())
    path = Logit(problem, np.full(game.num_players, 1 / unit))
    points: list[np.ndarray] = []
    with suppress(OutOfTime):
        for caution in CAUTIONS:
            points = []
            for point in follow_curve(
                path.linearise, path.start(), precision * unit, most_steps(problem.size), caution, resolution
            ):
                points.append(point)
                require_memory(2 * len(points) * point.nbytes, "the logit path", "lower the precision")
                report_progress("following the logit path", point[-1] / unit, precision)
            if points[-1][-1] < precision * unit:
                continue
            points[-1] = settle(path.linearise, points[-1])
            end = _check(problem, precision, path.strategy(points[-1]), path.values(points[-1]))
            if end.residual <= _LARGEST_RESIDUAL:
                return LogitPath(
                    np.array([point[-1] / unit for point in points[:-1]] + [precision]),
                    np.array([path.strategy(point) for point in points]),
                    np.array([path.values(point) for point in points]) + problem.value_offset,
                    end,
                )
    strategy, reached = (path.strategy(points[-1]), points[-1][-1] / unit) if points else (problem.uniform(), 0)
    cause, advice = "rounding or a sharp bend hid the logit path", "lower the precision"
    if request.deadline.passed:
        cause, advice = f"the time limit of {request.deadline.seconds:g} s passed", "raise time_limit"
    last = make_solution(request, Policy.from_marginals(game, strategy), "logit")
    raise NotConverged(f"{cause} at precision {reached:.6g} of {precision:g}; {advice}", last)


def _check(problem: Problem, precision: float, strategy: np.ndarray, values: np.ndarray) -> LogitEquilibrium:
    exact = Evaluated(problem, strategy, values)
    residual = float(abs(problem.softmax(precision * exact.q_values)[0] - strategy).max())
    policy = Policy.from_marginals(problem.game, strategy)
    return LogitEquilibrium(problem.game, float(precision), policy, exact.values + problem.value_offset, residual)
