"""The one loop that runs the stationary methods: each proposes candidates, and the first that is proved wins."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from markovgames.bellman.backup import measure_residual
from markovgames.errors import NotConverged
from markovgames.model.policy.policy import Policy
from markovgames.runtime.deadline import OutOfTime
from markovgames.runtime.progress import report_progress
from markovgames.solvers.solution import Request, Solution, make_solution, not_converged
from markovgames.solvers.stationary.problem import Problem

# Rows and transitions. Past this, the exact gap is left until it is asked for, so that a time limit holds.
_QUICK_TO_CERTIFY = 200_000
# Where rounding leaves no room for eps, these methods can be expected to come within this multiple of it.
_NOISE = 16
_NONSTATIONARY = (
    'A nonstationary equilibrium is always within reach: use concept="cce" or "ce" without stationary=True, or '
    'method="backward-induction".'
)


class Candidate(NamedTuple):
    """A strategy, any values, and one backup of them under the strategy and under the best reply."""

    method: str
    strategy: np.ndarray
    values: np.ndarray
    followed: np.ndarray
    best: np.ndarray


class Driver:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.problem = Problem(request.game, request.deadline, request.orbits)
        self.counts: Counter[str] = Counter()
        self.best: Candidate | None = None
        self._best_score, self._certified = np.inf, False
        self._rng: np.random.Generator | None = None

    @property
    def rng(self) -> np.random.Generator:
        self._rng = self._rng or np.random.default_rng(self.request.seed)
        return self._rng

    def candidate(self, method: str, strategy: np.ndarray, values: np.ndarray, q_values: np.ndarray) -> Candidate:
        return Candidate(
            method, strategy, values, self.problem.sums(strategy * q_values), self.problem.maxima(q_values)
        )

    def attempt(self, methods: Iterable[Iterable[Candidate]]) -> Solution | None:
        """The first candidate that is proved to be within eps, if one is before the methods or the time run out."""
        with suppress(OutOfTime):
            for method in methods:
                for candidate in method:
                    if solution := self._consider(candidate):
                        return solution
                    self.request.deadline.check()
                    report_progress(f"solving ({candidate.method})", self.counts.total())
                if solution := self._certify_best():
                    return solution
        return None

    def _consider(self, candidate: Candidate) -> Solution | None:
        target, (shift, error) = self.request.target, self._prove(candidate)
        if all((error <= target.allowed(candidate.values, _NOISE)).tolist()):
            values = candidate.followed.reshape(candidate.values.shape) + (shift + self.problem.value_offset)
            solution = self._solution(candidate.method, candidate.strategy, (values, error + target.rounding))
            if target.review(solution):
                return solution
        if (score := (error / self.problem.units).max()) < self._best_score:
            self.best, self._best_score, self._certified = candidate, score, False
        return None

    def _prove(self, candidate: Candidate) -> tuple[np.ndarray, np.ndarray]:
        """As `Objective.residual_bound`."""
        low, high, regret = residual = np.empty((3, self.request.game.num_players))
        measure_residual(candidate.values.ravel(), candidate.followed.ravel(), candidate.best.ravel(), residual)
        return self.request.game.objective.residual_bound(low, high, regret)

    def failure(self, method: str) -> NotConverged:
        """The error to raise once `attempt` has found nothing."""
        deadline, best = self.request.deadline, self.best
        solution = self._solution(*(best[:2] if best else (method, self.problem.uniform())), None)
        if not deadline.passed:
            reason = f"the {method} method found no stationary equilibrium"
            return not_converged(reason, solution, f"Raise eps, or try another method or seed. {_NONSTATIONARY}")
        reason = f"no stationary equilibrium was found within the time limit of {deadline.seconds:g} s"
        advice = f"Raise time_limit or eps, or try another seed. {_NONSTATIONARY}"
        if self.request.game.largest_layer <= _QUICK_TO_CERTIFY:
            return not_converged(reason, solution, advice)
        bound = f"; the best policy found has gap at most {self._prove(best)[1].max():.3g}" if best else ""
        return NotConverged(f"{reason}{bound}. {advice}", solution)

    def _certify_best(self) -> Solution | None:
        """The residual's bound can be too large by a factor of the effective horizon, which the certificate is not."""
        target, steps = self.request.target, self.request.game.objective.effective_horizon.max()
        if self.best is None or self._certified or (self._prove(self.best)[1] > steps * target.eps).any():
            return None
        self._certified = True
        solution = self._solution(self.best.method, self.best.strategy, None)
        return solution if target.review(solution) else None

    def _solution(self, method: str, strategy: np.ndarray, proved: tuple[np.ndarray, np.ndarray] | None) -> Solution:
        return make_solution(
            self.request, Policy.from_marginals(self.request.game, strategy), method, proved, **self.counts
        )
