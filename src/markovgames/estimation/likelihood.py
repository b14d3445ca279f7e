"""The likelihood of counted choices, its maximum, and which parameters it can tell apart.

Choice probabilities follow from indices by the shocks' law. Slopes, (entries, parameters), are their derivatives.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from markovgames.errors import InvalidInput
from markovgames.solvers.stationary.homotopy.laws import Choices, Law
from markovgames.solvers.stationary.problem import Problem

# From parameters to the indices and their slopes there, or None if they cannot be computed.
IndexModel = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray] | None]

_NO_EFFECT = 1e-9  # of a parameter's effect on Q-values, what rounding may leave in their differences
_NO_INFORMATION = 1e-9  # about the variance of the choices that tell of a parameter
_SHORT_STEP = 0.3  # a move of the indices that needs no trust region
_SETTLED = 1e-8
_MOST_STEPS, _MOST_PLAIN_STEPS = 200, 6


class NoEstimate(Exception):
    """A method did not converge. The message says why."""


class Fit(NamedTuple):
    params: np.ndarray
    choices: Choices
    scores: np.ndarray  # (entries, parameters) the derivatives of the log-probabilities
    log_likelihood: float


class Likelihood:
    """`counts` is (entries,). `names` are the parameters', or None if it does not matter whether they are known."""

    def __init__(self, problem: Problem, law: Law, counts: np.ndarray, names: list[str] | None) -> None:
        self.problem, self.law, self.counts, self._names = problem, law, counts, names
        self.visits = problem.sums(counts)[problem.cells]
        self._is_choice = (self.visits > 0) & (problem.counts > 1)[problem.cells]
        self._total = counts @ self._is_choice

    def centred(self, changes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`changes` (entries, k) less their weighted mean in each cell."""
        problem = self.problem
        means = problem.sums(weights[:, None] * changes) / problem.sums(weights)[:, None]
        return changes - means[problem.cells]

    def scores(self, choices: Choices, slopes: np.ndarray) -> np.ndarray:
        return choices.hazards[:, None] * self.centred(slopes, choices.rates)

    def at(self, params: np.ndarray, indices: np.ndarray, slopes: np.ndarray) -> Fit:
        choices = self.law.choose(self.problem, indices)
        return Fit(params, choices, self.scores(choices, slopes), float(self.counts @ choices.log_strategy))

    def expected_products(self, choices: Choices, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The expected sum over the panel of two (entries, k) arrays' outer products; of scores, the information."""
        return (left.T * (self.visits * choices.strategy)) @ right

    def require_identified(self, slopes: np.ndarray, sizes: np.ndarray) -> None:
        """Refuse parameters that can change without moving any choice seen. `sizes` are their effects on Q-values."""
        effects = self.centred(slopes, np.ones(len(slopes)))[self._is_choice] / np.where(sizes > 0, sizes, 1)
        padded = np.vstack([effects / np.sqrt(max(len(effects), 1)), np.zeros((len(sizes), len(sizes)))])
        _, strengths, directions = np.linalg.svd(padded, full_matrices=False)
        if len(idle := directions[strengths <= _NO_EFFECT]):
            names = self._involved(idle)
            raise InvalidInput(
                f"the data cannot identify {', '.join(names)}: other values give the same choice probabilities in all "
                f"the states that the panel visits; leave out {f'{len(idle)} of these' if names[1:] else 'this one'}"
            )

    def _involved(self, directions: np.ndarray) -> list[str]:
        shares = np.linalg.norm(directions, axis=0)
        return [
            repr(name) for name, share in zip(self._names or [], shares, strict=True) if share > 1e-3 * shares.max()
        ]

    def maximise_linear(self, params: np.ndarray, indices: np.ndarray, slopes: np.ndarray) -> Fit:
        """For indices that are these at `params`, and linear: a conditional logit or a probit."""
        return self.maximise(lambda trial: (indices + slopes @ (trial - params), slopes), params, slopes, 10.0)

    def maximise(self, model: IndexModel, start: np.ndarray, slopes: np.ndarray, longest_step: float = 0.0) -> Fit:
        """Fisher scoring, in a trust region while its steps are long. `slopes` are typical ones.

        It works in coordinates in which a step of 1 moves the indices of the choices seen by about 1. Up to
        `longest_step`, a step that raises the likelihood is taken as it is.
        """
        if not len(start) and (found := model(start)):
            return self.at(start, *found)
        effects = self.centred(slopes, np.ones(len(slopes)))
        spread = (effects.T * self.visits) @ effects / self._total
        lengths = np.sqrt(spread.diagonal())
        strengths, directions = np.linalg.eigh(spread / np.outer(lengths, lengths))
        basis = directions / np.sqrt(np.maximum(strengths, 1e-16)) / lengths[:, None]
        memory: dict[bytes, tuple[Fit | None, float, np.ndarray, np.ndarray]] = {}

        def evaluate(place: np.ndarray) -> tuple[Fit | None, float, np.ndarray, np.ndarray]:
            """The fit, and for the mean of minus its log-likelihood, the value, gradient and expected Hessian."""
            if (key := place.tobytes()) not in memory:
                self.problem.deadline.check()
                memory.clear()
                memory[key] = None, np.inf, np.ones(len(place)), np.eye(len(place))
                found = model(params := start + basis @ place)
                if found and np.isfinite((fit := self.at(params, *found)).scores.sum() + fit.log_likelihood):
                    scores = fit.scores @ basis
                    hessian = self.expected_products(fit.choices, scores, scores) / self._total
                    memory[key] = fit, -fit.log_likelihood / self._total, -self.counts @ scores / self._total, hessian
            return memory[key]

        place = np.zeros(len(start))
        for _ in range(_MOST_PLAIN_STEPS):  # which spare most fits the trust region's overhead
            _, loss, gradient, hessian = evaluate(place)
            step = np.linalg.solve(hessian + 1e-14 * np.eye(len(place)), gradient)
            if not _SHORT_STEP < np.linalg.norm(step) <= longest_step or not evaluate(place - step)[1] < loss:
                break
            place = place - step
        if np.linalg.norm(step) > _SHORT_STEP:
            place = optimize.minimize(
                lambda trial: evaluate(trial)[1:3],
                place,
                method="trust-exact",
                jac=True,
                hess=lambda trial: evaluate(trial)[3],
                options={"gtol": 1e-5, "maxiter": _MOST_STEPS, "max_trust_radius": 1e6},
            ).x
        # The last digits are below what differences of the likelihood can show, so the gradient alone must find them.
        share, previous = 1.0, np.inf
        for _ in range(_MOST_STEPS):
            fit, _, gradient, hessian = evaluate(place)
            if fit is None:
                break
            information, directions = linalg.eigh(hessian)
            if information[0] <= _NO_INFORMATION:
                if self._names is None:
                    return fit
                names = self._involved((basis @ directions[:, information <= 100 * _NO_INFORMATION]).T * lengths)
                raise InvalidInput(
                    f"the data cannot identify {', '.join(names)}: the likelihood rises without end, as when an action "
                    "that has a parameter to itself is never taken, or always is; leave out or fix such a parameter"
                )
            step = directions @ (gradient @ directions / information)
            if (length := float(np.linalg.norm(step))) <= _SETTLED:
                return fit
            share = share / 2 if length > 1.1 * previous else share
            place, previous = place - share * step, length
        raise NoEstimate("the likelihood's maximum was not found")
