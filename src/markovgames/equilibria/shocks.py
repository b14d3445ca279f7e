"""Markov perfect equilibria of games in which each player privately sees a shock to the reward of each action."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.shocks import ShockCertificate, certify_shocks
from markovgames.equilibria.requests import nash_request, strategy_of
from markovgames.equilibria.smoothing import Checked, Part, candidates, warn_if_unresolved
from markovgames.errors import AccuracyWarning, InvalidInput, NotConverged
from markovgames.model.game import Game
from markovgames.model.objective import DIGITS
from markovgames.model.policy.policy import Policy
from markovgames.model.shocks import Shocks, check_shocks
from markovgames.runtime.deadline import OutOfTime
from markovgames.runtime.progress import report_progress
from markovgames.solvers.solution import Request
from markovgames.solvers.stationary.homotopy.paths import Logit
from markovgames.solvers.stationary.homotopy.tracker import CAUTIONS, follow_curve, settle
from markovgames.solvers.stationary.methods import most_steps
from markovgames.solvers.stationary.newton import Chains
from markovgames.solvers.stationary.problem import Problem

Proposer = Callable[[Part], Iterable[np.ndarray]]

_PATIENCE = 25  # sweeps in which the change must halve
_NEWTON_PATIENCE = 8  # steps, likewise
_LONGEST_STEP = 0.3  # the most that one of Newton's steps moves a probability
_SETTLED, _NEARLY_SETTLED = 1e-9, 1e-5  # moves of a probability; the second counts where rounding allows no better


class ShockSolver:
    """Ways to an equilibrium. They meet on `path`, whose choices sharpen from uniform until τ is `stop`."""

    def __init__(self, problem: Problem, shocks: Shocks) -> None:
        self.problem, self.stop = problem, max(1.0, float((problem.units / shocks.scale).max()))
        self.path = Logit(problem, 1 / (self.stop * shocks.scale), shocks)
        self.scales = shocks.scale[problem.players]

    @classmethod
    def of_part(cls, part: Part, shocks: Shocks) -> "ShockSolver":
        problem = Problem(part.request.game, part.request.deadline, part.request.orbits)
        return cls(problem, Shocks(shocks.law, part.scale, shocks.mean_zero))

    def point_of(self, strategy: np.ndarray) -> np.ndarray:
        """These probabilities with their own values."""
        problem, path = self.problem, self.path
        choices = path.law.choose(problem, path.law.invert(problem.mirror(strategy)))
        value_jacobian = problem.value_jacobian_matrix(problem.value_jacobian(choices.strategy))
        flows = path.earnings(choices, problem.q_values(choices.strategy, problem.zero_values()))
        values = Chains(problem, choices.strategy, value_jacobian, alike=True).accumulate(flows)
        return path.point(choices.indices, values, self.stop)

    def newton(self, point: np.ndarray) -> tuple[np.ndarray, bool]:
        """Where damped Newton steps lead, and whether they settled."""
        strategy, record, idle = self.path.strategy(point), np.inf, 0
        while idle < _NEWTON_PATIENCE:
            step = np.append(self.path.linearise(point)[0], 0)
            if not np.isfinite(step).all():
                break
            change = moved = abs((following := self.path.strategy(point + step)) - strategy).max()
            while moved > _LONGEST_STEP:
                step /= 2
                moved = abs((following := self.path.strategy(point + step)) - strategy).max()
            point, strategy = point + step, following
            if change <= _SETTLED or record / 2 <= change <= _NEARLY_SETTLED:
                return point, True
            record, idle = (change, 0) if change < record / 2 else (record, idle + 1)
        return point, False

    def iterate(self, strategy: np.ndarray) -> tuple[np.ndarray, bool]:
        """Where damped best responses lead, and whether they settled."""
        problem, values = self.problem, self.problem.zero_values()
        record, idle = np.inf, 0
        while idle < _PATIENCE and record > _SETTLED / 10:
            problem.deadline.check()
            q_values = problem.mirror(problem.q_values(strategy, values))
            response = self.path.law.choose(problem, q_values / self.scales)
            values = self.path.earnings(response, q_values).reshape(values.shape)
            change, strategy = abs(response.strategy - strategy).max(), (strategy + response.strategy) / 2
            record, idle = (change, 0) if 0 < change < record / 2 else (record, idle + 1)
        return (response.strategy, True) if change <= _SETTLED else (strategy, False)

    def proposals(self, start: np.ndarray | None) -> Iterator[np.ndarray]:
        """Newton's method from the start, then from damped iteration, and last the path from uniform play."""
        problem, path = self.problem, self.path
        if start is not None:
            yield path.strategy(self.newton(self.point_of(start))[0])
        strategy, is_settled = self.iterate(problem.uniform() if start is None else start)
        if is_settled:
            yield strategy
        yield path.strategy(self.newton(self.point_of(strategy))[0])
        for caution in CAUTIONS:
            for point in follow_curve(path.linearise, path.start(), self.stop, most_steps(problem.size), caution):
                report_progress("following the logit path", point[-1], self.stop)
            yield path.strategy(settle(path.linearise, point))


def solve_with_shocks(request: Request, shocks: Shocks, propose: Proposer | None = None) -> ShockCertificate:
    """The first proposal that the certificate accepts. By default they are the solver's, from `request.start`."""
    game, asked, deadline = request.game, request.target.asked, request.deadline

    def check(strategy: np.ndarray) -> tuple[Checked[ShockCertificate], np.ndarray]:
        found = certify_shocks(game, Policy.from_marginals(game, strategy), shocks)
        return Checked(found, found.residuals), ~(found.bounds <= (found.tolerances if asked is None else asked))

    def own_proposals(part: Part) -> Iterator[np.ndarray]:
        return ShockSolver.of_part(part, shocks).proposals(part.request.start)

    best: ShockCertificate | None = None
    with suppress(OutOfTime), np.errstate(all="ignore"):
        for checked, passes in candidates(request, shocks.scale, propose or own_proposals, check):
            found = checked.certificate
            if passes:
                warn_if_unresolved(checked)
                if asked is None and (share := (found.bounds / found.sizes).max()) > DIGITS:
                    digits = f"floating point proves only {-np.log10(share):.0f} digits of the values"
                    warnings.warn(digits, AccuracyWarning, stacklevel=3)
                return found
            best = min(best or found, found, key=lambda each: each.perfect_gap)
    best = best or certify_shocks(game, Policy.uniform(game), shocks)
    reason, advice = "no equilibrium could be proved", "Raise eps or the scale, or give another start."
    if deadline.passed:
        reason, advice = f"the time limit of {deadline.seconds:g} s passed", "Raise time_limit."
    raise NotConverged(
        f"{reason}; the best policy found has gap {best.perfect_gap:.3g} in the game with shocks. {advice}", best
    )


def with_shocks(
    game: Game,
    scale: ArrayLike | Shocks = 1.0,
    *,
    law: str = "logit",
    mean_zero: bool = False,
    start: Policy | None = None,
    eps: ArrayLike | None = None,
    time_limit: float | None = None,
) -> ShockCertificate:
    """A Markov perfect equilibrium of the game with private shocks.

    Parameters
    ----------
    game : Game
    scale, law, mean_zero
        As for `Shocks`. A `Shocks` in place of `scale` gives all three.
    start : Policy, optional
        If there are several equilibria, one near this is preferred.
    eps : float or array_like, optional
        The largest gap in the game with shocks. By default, in each state, a millionth of the rewards and shocks that
        play meets from there.
    time_limit : float, optional
        Seconds, by default 60.

    Returns
    -------
    ShockCertificate

    Raises
    ------
    NotConverged
        If no equilibrium was proved. Its `solution` is the `ShockCertificate` of the best policy found.
    """
    request = nash_request(game, eps, time_limit)
    request = request._replace(start=None if start is None else strategy_of(game, start))
    return solve_with_shocks(request, _shocks_of(game, scale, law, mean_zero))


def certify_with_shocks(
    game: Game, policy: Policy, scale: ArrayLike | Shocks = 1.0, *, law: str = "logit", mean_zero: bool = False
) -> ShockCertificate:
    """The values and gaps of any choice probabilities in the game with shocks, such as estimated ones.

    Parameters
    ----------
    game : Game
    policy : Policy
        Stationary, and without correlation.
    scale, law, mean_zero
        As for `Shocks`. A `Shocks` in place of `scale` gives all three.

    Returns
    -------
    ShockCertificate
    """
    return certify_shocks(nash_request(game, None, None).game, policy, _shocks_of(game, scale, law, mean_zero))


def _shocks_of(game: Game, scale: ArrayLike | Shocks, law: str, mean_zero: bool) -> Shocks:
    if isinstance(scale, Shocks) and (law not in ("logit", scale.law) or mean_zero > scale.mean_zero):
        raise InvalidInput("give the law and mean_zero in the Shocks, and not beside it")
    return check_shocks(scale if isinstance(scale, Shocks) else Shocks(law, scale, mean_zero), game.spaces)
