"""`follow`: one equilibrium as a parameter moves. With shocks it moves smoothly, and is traced by arc length."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.shocks import ShockCertificate
from markovgames.equilibria.finding import distance, solve_from
from markovgames.equilibria.requests import Task, make_task, strategy_of
from markovgames.equilibria.shocks import ShockSolver, solve_with_shocks
from markovgames.equilibria.smoothing import Part
from markovgames.equilibria.symmetry import Swap
from markovgames.errors import InvalidInput, NotConverged
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.shocks import ShocksLike
from markovgames.runtime.deadline import Deadline, OutOfTime
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress
from markovgames.solvers.restriction import Restriction
from markovgames.solvers.solution import Solution
from markovgames.solvers.stationary.homotopy.tracker import find_crossing, find_fold, follow_tangents
from markovgames.solvers.stationary.methods import most_steps
from markovgames.solvers.stationary.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

Parameter = TypeVar("Parameter")

_NUDGE = 1e-6  # of the parameter's range, by which it moves for a derivative
_RESOLUTION, _CAUTION = 0.02, 2
_FAR = 1e6  # times what is at stake, beyond which a state or an action is no part of the curve
_SAME = 1e-4  # probabilities this close belong to one equilibrium


class Fold(NamedTuple):
    """Where a branch turns back, so that two equilibria meet and vanish."""

    parameter: float
    equilibrium: ShockCertificate


class Branch(list[Solution | ShockCertificate]):
    """A list with an equilibrium for each parameter, and what lies between them.

    Attributes
    ----------
    parameters : list
        Those that the equilibria belong to.
    folds : list of Fold
        With shocks, where the branch turns back, in the order met. Each has a `parameter` and an `equilibrium`.
    jumps : list
        With shocks, the parameters that the branch did not reach, at which another was taken up.
    """

    def __init__(self) -> None:
        super().__init__()
        self.parameters: list[Any] = []
        self.folds: list[Fold] = []
        self.jumps: list[Any] = []
        self._curves: list[_Curve] = []

    def at(self, parameter: float) -> list[Solution | ShockCertificate]:
        """Every equilibrium on the branch at this value, certified, in the order met.

        With shocks, it may be any value from the first parameter to the last. Without, it must be one of them.
        """
        if not self._curves:
            if parameter not in self.parameters:
                raise InvalidInput(f"this branch is known only at the parameters given, and {parameter!r} is not one")
            return [each for value, each in zip(self.parameters, self, strict=True) if value == parameter]
        low, high = sorted([self._curves[0].first, self._curves[0].last])
        if not (isinstance(parameter, Real) and low <= parameter <= high):
            raise InvalidInput(f"the branch was followed between {low:g} and {high:g}, so not at {parameter!r}")
        found: list[Solution | ShockCertificate] = []
        for each in (each for curve in self._curves for each in curve.equilibria_at(parameter)):
            if all(abs(each.policy.marginals() - known.policy.marginals()).max() > 1e-6 for known in found):
                found.append(each)
        return found

    def pieces(self) -> list[tuple[list[Any], np.ndarray]]:
        """For each unbroken piece, its parameters, and probabilities (points, entries) laid out like `marginals()`."""
        if not self._curves:
            return [(self.parameters, np.array([each.policy.marginals() for each in self]))]
        return [
            ([curve.parameter(point[-1]) for point in curve.points], np.array(list(map(curve.strategy, curve.points))))
            for curve in self._curves
        ]

    def to_frame(self) -> pd.DataFrame:
        """The points of the branch, with columns piece, point, parameter, state, player, action and probability."""
        import pandas as pd

        pieces = self.pieces()
        policy = Policy.from_marginals(self[0].game, np.vstack([probabilities for _, probabilities in pieces]))
        frame = policy.marginal_frame().rename(columns={"step": "point"})
        places = [(piece, value) for piece, (parameters, _) in enumerate(pieces) for value in parameters]
        table = pd.DataFrame(places, columns=["piece", "parameter"])
        return frame.join(table, on="point")[["piece", "point", "parameter", *frame.columns[1:]]]


def follow(
    make_game: Callable[[Parameter], Game],
    parameters: Iterable[Parameter],
    *,
    start: Policy | None = None,
    shocks: ShocksLike | None = None,
    symmetric: bool | Swap = False,
    eps: ArrayLike | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> Branch:
    """An equilibrium of `make_game(parameter)` for each parameter, each reached from the one before.

    Where a branch of equilibria ends, the answer jumps to another, which shows in `stats["distance"]`.

    Parameters
    ----------
    make_game : callable
        Its games must have the same numbers of states and actions.
    parameters : iterable
        With `shocks` they must be numbers that rise or fall, and `make_game` gets numbers between them too. The branch
        is then traced through its folds, and each equilibrium listed is the first that it meets at that parameter.
    start : Policy, optional
        Where to look for the first equilibrium.
    shocks, symmetric, eps, seed
        As for `search`.
    time_limit : float, optional
        Seconds for each parameter, by default 60.

    Returns
    -------
    Branch
        A list, of `Solution` or with shocks of `ShockCertificate`.

    Raises
    ------
    NotConverged
        If an equilibrium could not be proved. This and any other error has what was found until then as `branch`.
    """
    branch, values = Branch(), list[Any](parameters)
    if shocks is not None:
        _require_monotone(values)

    def task_at(parameter: Any) -> Task:
        task = make_task(make_game(parameter), shocks, symmetric, eps, time_limit, seed)
        if branch and not np.array_equal(task.request.game.actions, branch[0].game.actions):
            raise InvalidInput(f"the game at {parameter!r} has other states or actions than at {values[0]!r}")
        return task

    try:
        while len(branch) < len(values):
            task = task_at(values[len(branch)])
            # Labels may change with the parameter, as those of a grid of prices do.
            first = None if start is None or branch else strategy_of(task.request.game, start)
            found = solve_from(task, branch[-1].policy.marginals() if branch else first)
            _add(branch, found, values)
            if isinstance(found, ShockCertificate) and (len(branch) < len(values) or branch._curves):
                branch.jumps += branch.parameters[-1:] * bool(branch._curves)
                branch._curves.append(_Curve(make_game, task_at, task, found, branch.parameters[-1], values[-1]))
                _trace(branch, branch._curves[-1], values)
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, NotConverged):
            error.args = (f"at the parameter {values[len(branch)]!r}, {error}",)
        vars(error).update(branch=branch)
        raise
    return branch


def _require_monotone(values: list[Any]) -> None:
    is_numeric = all(isinstance(value, Real) and np.isfinite(float(value)) for value in values)
    if not is_numeric or abs(np.sign(np.diff(values)).sum()) < len(values) - 1:
        raise InvalidInput(f"with shocks, the parameters must be numbers that only rise or only fall, not {values}")


def _add(branch: Branch, found: Solution | ShockCertificate, values: list[Any]) -> None:
    branch.parameters.append(values[len(branch)])
    branch.append(found)
    report_progress("following the parameter", len(branch), len(values))


def _trace(branch: Branch, curve: _Curve, values: list[Any]) -> None:
    """Add the equilibria that the curve leads to, until it reaches the last parameter or turns back past its first."""
    try:
        for before, point, is_fold in curve.segments() if len(branch) < len(values) else ():
            while len(branch) < len(values) and curve.position(value := values[len(branch)]) <= point[-1]:
                _add(branch, curve.equilibrium(value, before, point, branch[-1].policy), values)
                curve.restart_clock()
            if is_fold:
                value = curve.parameter(point[-1])
                branch.folds.append(Fold(value, curve.equilibrium(value, point, point)))
        if len(branch) == len(values) or (curve.points[-1][-1] <= 0 and len(curve.points) > 1):
            return
        cause = "the branch was lost, perhaps where the game does not change smoothly,"
    except OutOfTime:
        cause = f"the time limit of {curve.deadline.seconds:g} s passed"
    raise NotConverged(f"{cause} at {curve.parameter(curve.points[-1][-1]):.6g} on the way there", branch[-1])


class _Curve:
    """A connected piece of a branch. A point is (indices, scaled values, position), with positions from 0 to 1.

    It leaves out states and actions with huge rewards that play avoids, which would swamp the arc length.
    """

    def __init__(
        self,
        make_game: Callable[[Any], Game],
        task_at: Callable[[float], Task],
        task: Task,
        start: ShockCertificate,
        first: float,
        last: float,
    ) -> None:
        self._make_game, self._task_at, self._request, self._start = make_game, task_at, task.request, start
        self.first, self.last, self.deadline = first, last, task.request.deadline
        self._entries = _within_reach(start)
        problem, self._offset = self._problem_of(start.game)
        self._path = (solver := ShockSolver(problem, start.shocks)).path
        point = solver.newton(solver.point_of(problem.normalise(start.policy.marginals()[self._entries])))[0]
        self.points = [np.append(point[:-1], 0.0)]
        self.restart_clock()

    def restart_clock(self) -> None:
        self.deadline = Deadline(self.deadline.seconds)

    def parameter(self, position: float) -> float:
        return float(np.interp(position, (0, 1), (self.first, self.last)))

    def position(self, parameter: float) -> float:
        return (parameter - self.first) / (self.last - self.first or 1)

    def strategy(self, point: np.ndarray) -> np.ndarray:
        strategy = self._start.policy.marginals().copy()
        strategy[self._entries] = self._path.strategy(point)
        return strategy

    def segments(self) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
        """Extend `points`. Yields each new one after the one before, and whether it is a fold."""
        steps = follow_tangents(
            self._linearise, self.points[0], 1.0, most_steps(len(self._entries)), _CAUTION, _RESOLUTION
        )
        for (before, heading), (point, tangent) in pairwise(steps):
            require_memory(2 * len(self.points) * point.nbytes, "the branch", "follow a shorter range")
            if heading[-1] * tangent[-1] < 0 and 0 < (fold := find_fold(self._linearise, before, point))[-1] < 1:
                self.points.append(fold)
                yield before, fold, True
                before = fold
            self.points.append(find_crossing(self._linearise, before, point, 0.0) if point[-1] < 0 else point)
            yield before, self.points[-1], False

    def equilibria_at(self, parameter: float) -> Iterator[ShockCertificate]:
        position = self.position(parameter)
        if position == 0:
            yield self._start
        for before, point in pairwise(self.points):
            if position != before[-1] and (before[-1] - position) * (point[-1] - position) <= 0:
                self.restart_clock()
                try:
                    yield self.equilibrium(parameter, before, point)
                except OutOfTime:
                    raise NotConverged(f"the time limit of {self.deadline.seconds:g} s passed", self._start) from None

    def equilibrium(
        self, parameter: float, before: np.ndarray, after: np.ndarray, previous: Policy | None = None
    ) -> ShockCertificate:
        """The one at `parameter` between two neighbouring points."""
        point = before if before is after else find_crossing(self._linearise, before, after, self.position(parameter))
        request, shocks, strategy = self._task_at(parameter).request, self._start.shocks, self.strategy(point)

        def propose(part: Part) -> Iterator[np.ndarray]:
            yield strategy[part.entries]
            yield from ShockSolver.of_part(part, shocks).proposals(part.request.start)

        found = solve_with_shocks(request._replace(start=strategy), shocks, propose)
        if abs(found.policy.marginals() - strategy)[self._entries].max() > _SAME:
            raise NotConverged("the equilibrium that could be proved is not the one on the branch", found)
        if previous:
            found.stats["distance"] = distance(found.policy, previous.marginals())
        return found

    def _game_at(self, parameter: float) -> Game:
        try:
            return self._make_game(parameter)
        except InvalidInput as cause:
            between = f"with shocks, there must be a game at every number between {self.first:g} and {self.last:g}"
            raise InvalidInput(f"{between}, but at {parameter!r}: {cause}") from cause

    def _problem_of(self, game: Game) -> tuple[Problem, np.ndarray]:
        """The part of a game that is traced, and what its values lack."""
        request, offset = self._request._replace(game=game, start=None), np.zeros(game.num_players)
        if not np.array_equal(game.actions, self._start.game.actions):
            raise InvalidInput(f"the game has other states or actions between {self.first!r} and {self.last!r}")
        if not self._entries.all():
            rest, offset = Restriction(game, self._entries), game.objective.offset
            request = rest.request(request, rest.game(np.zeros(game.actions.shape), offset + np.inf, False), None)
        problem = Problem(request.game, self.deadline, request.orbits)
        return problem, offset + problem.value_offset

    def _linearise(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Beyond the ends, where `make_game` may not be defined, the game goes on as it changes there."""
        position = float(np.clip(point[-1], 0, 1))
        here, nearby = self.parameter(position), self.parameter(position + np.copysign(_NUDGE, 0.5 - position))
        strategy, values = self._path.strategy(point), self._path.values(point)

        def q_values_in(problem: Problem, offset: np.ndarray) -> np.ndarray:
            shift = offset - self._offset
            return problem.q_values(strategy, values - shift) + shift[problem.players]

        problem, offset = self._problem_of(self._game_at(here))
        drift = q_values_in(*self._problem_of(self._game_at(nearby))) - q_values_in(problem, offset)
        solver = ShockSolver(problem, self._start.shocks)
        local = solver.path.point(point[: problem.size], values - (offset - self._offset), solver.stop)
        correction, direction = (
            self._path.point(step[: problem.size], solver.path.values(np.append(step, 0)), 0)[:-1]
            for step in solver.path.linearise(local, drift * (self.last - self.first) / (nearby - here))
        )
        return correction + (point[-1] - position) * direction, direction


def _within_reach(start: ShockCertificate) -> np.ndarray:
    """(entries,) all but those whose state's stake, or whose shortfall, is huge beside the rest."""
    counts, firsts = start.game.actions.ravel(), start.game.spaces.action_starts[:-1]
    states = (start.sizes <= _FAR * start.sizes.min(axis=0)).all(axis=1)
    states |= not states.any()
    shortfalls = np.maximum.reduceat(start.centred_choice_values, firsts).repeat(counts) - start.centred_choice_values
    return states.repeat(start.game.actions.sum(axis=1)) & (shortfalls <= _FAR * start.sizes.ravel().repeat(counts))
