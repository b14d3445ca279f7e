"""Logit quantal-response equilibria: an action's probability is proportional to exp(precision · Q-value)."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.certificate.certificate import Certificate, certify
from markovgames.certificate.shocks import each_players_decisions
from markovgames.equilibria.requests import nash_request
from markovgames.equilibria.smoothing import Checked, Part, candidates, warn_if_unresolved
from markovgames.errors import InvalidInput, NotConverged
from markovgames.model.game import Game
from markovgames.model.objective import DIGITS
from markovgames.model.policy.play import first_step, play_summary
from markovgames.model.policy.policy import Policy
from markovgames.model.summary import Facts, Summarized, Summary
from markovgames.runtime.deadline import OutOfTime
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress
from markovgames.solvers.solution import make_solution
from markovgames.solvers.stationary.homotopy.paths import Logit
from markovgames.solvers.stationary.homotopy.tracker import CAUTIONS, follow_curve, settle
from markovgames.solvers.stationary.methods import most_steps
from markovgames.solvers.stationary.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

_RESOLUTION = 0.05  # fine enough that straight lines between the points draw the path


@dataclass(frozen=True, eq=False, repr=False)
class LogitEquilibrium(Summarized):
    """A policy that is the logit response to its own Q-values.

    Attributes
    ----------
    precision : float
    certificate : Certificate
        The policy's true values, and how far it is from a Nash equilibrium.
    residuals : ndarray, shape (states, players)
        The most that a probability differs from the logit response to the policy's exact Q-values.
    """

    precision: float
    certificate: Certificate
    residuals: np.ndarray

    @property
    def game(self) -> Game:
        return self.certificate.game

    @property
    def policy(self) -> Policy:
        return self.certificate.policy

    @property
    def values(self) -> np.ndarray:
        """(states, players) the policy's true values."""
        return self.certificate.values

    @property
    def value(self) -> np.ndarray:
        """(players,) from the initial distribution."""
        return self.certificate.value

    @property
    def residual(self) -> float:
        """The largest of `residuals`."""
        return float(self.residuals.max())

    def facts(self) -> Facts:
        """The certificate's facts, the precision and the residual."""
        logit = f"precision {self.precision:g}; probabilities within {self.residual:.2g} of their logit response"
        return [*self.certificate.facts(), ("Logit", logit)]

    def summary(self, show: int = 10) -> Summary:
        """The facts, above the values and play of the first `show` states."""
        return play_summary(self.facts(), self.policy, self.values, show)

    def to_dict(self) -> dict[str, Any]:
        """The precision, the certificate and the play, as `markovgames equilibria --precision --json` prints them."""
        fields = {"precision": self.precision, "residual": self.residual, **self.certificate.to_dict()}
        return {**fields, "policy": first_step(self.policy)}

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

    Parameters
    ----------
    game : Game
    precision : float
        It multiplies Q-values, which are the reward plus the discounted value of going on in the same way.
    time_limit : float, optional
        Seconds, by default 60.

    Returns
    -------
    LogitEquilibrium
    """
    return _trace(game, precision, time_limit, np.inf).end


def logit_path(game: Game, precision: float, *, time_limit: float | None = None) -> LogitPath:
    """The branch of logit equilibria from uniform play, at precision 0, until it first reaches `precision`.

    Parameters
    ----------
    game, precision, time_limit
        As for `logit`.

    Returns
    -------
    LogitPath
    """
    return _trace(game, precision, time_limit, _RESOLUTION)


class _Tracer:
    """Follows the path in each part of a game that it is given, and keeps the last."""

    def __init__(self, resolution: float) -> None:
        self._resolution = resolution
        self.points: list[np.ndarray] = []

    def propose(self, part: Part) -> Iterator[np.ndarray]:
        problem = Problem(part.request.game, part.request.deadline)
        stop = float((problem.units / part.scale).max())
        sharpness = 1 / (part.scale * stop) if stop else 1 / problem.units
        path, rate = Logit(problem, sharpness), float(sharpness.max())
        for caution in CAUTIONS:
            self.part, self.path, self.rate, self.points = part, path, rate, []
            for point in follow_curve(
                path.linearise, path.start(), stop, most_steps(problem.size), caution, self._resolution
            ):
                self.points.append(point)
                require_memory(2 * len(self.points) * point.nbytes, "the logit path", "lower the precision")
                report_progress("following the logit path", point[-1] * rate, stop * rate)
            if point[-1] >= stop:
                self.points[-1] = settle(path.linearise, point)
                yield path.strategy(self.points[-1])

    def path_to(self, end: LogitEquilibrium) -> LogitPath:
        """States outside the part have so much at stake that they play as at the end from the least precision on."""
        entries, path, points, game = self.part.entries, self.path, self.points, end.game
        states = np.logical_or.reduceat(entries, game.spaces.action_starts[: -1 : game.num_players])
        probabilities, values = (np.stack([table] * len(points)) for table in (end.policy.marginals(), end.values))
        for index, point in enumerate(points[:-1]):
            probabilities[index, entries] = path.strategy(point)
            values[index, states] = path.values(point) + path.problem.value_offset + self.part.offset
        precisions = np.array([point[-1] * self.rate for point in points[:-1]] + [end.precision])
        return LogitPath(precisions, probabilities, values, end)


def _trace(game: Game, precision: float, time_limit: float | None, resolution: float) -> LogitPath:
    request, tracer = nash_request(game, None, time_limit), _Tracer(resolution)
    if not (isinstance(precision, Real) and 0 <= precision < np.inf):
        raise InvalidInput(
            f'precision must be finite and at least 0, not {precision!r}; for the limit, solve with method="logit"'
        )
    strategy, reached = Policy.uniform(game).marginals(), 0.0
    with suppress(OutOfTime), np.errstate(all="ignore"):
        scale = 1 / np.full(game.num_players, float(precision))
        for checked, passes in candidates(request, scale, tracer.propose, lambda each: _check(game, precision, each)):
            if passes:
                warn_if_unresolved(checked)
                return tracer.path_to(LogitEquilibrium(float(precision), checked.certificate, checked.residuals))
            strategy = checked.certificate.policy.marginals()
    if tracer.points:
        strategy = strategy * ~_cells_of(game, tracer.part.entries)
        strategy[tracer.part.entries], reached = tracer.path.strategy(tracer.points[-1]), tracer.points[-1][-1]
        reached *= tracer.rate
    cause, advice = "rounding or a sharp bend hid the logit path", "lower the precision"
    if request.deadline.passed:
        cause, advice = f"the time limit of {request.deadline.seconds:g} s passed", "raise time_limit"
    last = make_solution(request, Policy.from_marginals(game, strategy), "logit")
    raise NotConverged(f"{cause} at precision {reached:.6g} of {precision:g}; {advice}", last)


def _cells_of(game: Game, entries: np.ndarray) -> np.ndarray:
    """(entries,) marks all the actions of the cells that have any of `entries`."""
    return np.logical_or.reduceat(entries, game.spaces.action_starts[:-1]).repeat(game.actions.ravel())


def _check(game: Game, precision: float, strategy: np.ndarray) -> tuple[Checked[Certificate], np.ndarray]:
    """Where rounding hides the logit response, the policy must at least be a best response."""
    certificate = certify(game, Policy.from_marginals(game, strategy), "nash")
    residuals, regrets = np.empty((2, *game.actions.shape))
    for player, decisions in enumerate(each_players_decisions(game, strategy)):
        q_values = decisions.choice_values(certificate.centred_values[:, player])
        residuals[:, player] = decisions.residuals(decisions.best_probabilities("logit", q_values, precision))
        earned = decisions.by_state(decisions.probabilities * q_values)
        regrets[:, player] = np.maximum.reduceat(q_values, decisions.firsts) - earned
    return Checked(certificate, residuals), (residuals > DIGITS) & (regrets > DIGITS * certificate.sizes)
