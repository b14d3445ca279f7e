"""The one loop that runs the stationary methods: each proposes candidates, and the first that is proved wins."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from markovgames.errors import NotConverged
from markovgames.model.policy.policy import Policy
from markovgames.runtime.progress import report_progress
from markovgames.solvers.nash.linear import OutOfTime, check_deadline
from markovgames.solvers.nash.problem import Problem
from markovgames.solvers.solution import Request, Solution, make_solution, not_converged

# Rows and transitions. Past this, the exact gap is left until it is asked for, so that a time limit holds.
_QUICK_TO_CERTIFY = 200_000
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
    def __init__(self, request: Request, twins: np.ndarray | None = None) -> None:
        self.request = request
        self.problem = Problem(request.game, request.deadline, twins)
        self.counts: Counter[str] = Counter()
        self.best: Candidate | None = None
        self._best_score, self._certified = np.inf, False
        self._rng: np.random.Generator | None = None

    @property
    def rng(self) -> np.random.Generator:
        self._rng = self._rng or np.random.default_rng(self.request.seed)
        return self._rng

    def candidate(self, method: str, strategy: np.ndarray, values: np.ndarray, worths: np.ndarray) -> Candidate:
        return Candidate(method, strategy, values, self.problem.sums(strategy * worths), self.problem.maxima(worths))

    def attempt(self, methods: Iterable[Iterable[Candidate]]) -> Solution | None:
        """The first candidate that is proved to be within eps, if one is before the methods or the time run out."""
        with suppress(OutOfTime):
            for method in methods:
                for candidate in method:
                    values, bounds = self.problem.prove(*candidate[2:])
                    if (score := (bounds / self.request.eps).max()) <= 1:
                        return self._solution(candidate.method, candidate.strategy, (values, bounds))
                    if score < self._best_score:
                        self.best, self._best_score, self._certified = candidate, score, False
                    check_deadline(self.request.deadline)
                    report_progress(f"solving ({candidate.method})", self.counts.total())
                if solution := self._certify_best():
                    return solution
        return None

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
        bound = f"; the best policy found has gap at most {self.problem.prove(*best[2:])[1].max():.3g}" if best else ""
        return NotConverged(f"{reason}{bound}. {advice}", solution)

    def _certify_best(self) -> Solution | None:
        """The residual's bound can be too large by a factor of the duration, which the certificate is not."""
        if (
            self.best is None
            or self._certified
            or self._best_score > self.request.game.objective.effective_horizon.max()
        ):
            return None
        self._certified = True
        solution = self._solution(self.best.method, self.best.strategy, None)
        return solution if solution.is_within_eps else None

    def _solution(self, method: str, strategy: np.ndarray, proved: tuple[np.ndarray, np.ndarray] | None) -> Solution:
        return make_solution(
            self.request, Policy.from_marginals(self.request.game, strategy), method, proved, **self.counts
        )
