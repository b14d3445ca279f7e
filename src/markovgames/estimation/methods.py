"""The four estimators. Each makes the indices linear in the parameters in its own way, and fits those to the counts."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from markovgames.errors import InvalidInput
from markovgames.estimation.first_stage import FirstStage
from markovgames.estimation.likelihood import Fit, Likelihood, NoEstimate
from markovgames.estimation.model import Linear, Model
from markovgames.runtime.progress import report_progress
from markovgames.solvers.stationary.homotopy.laws import Choices

_SETTLED = 1e-7  # the most that a log-probability moves in the last iteration
_NEGLIGIBLE = 1e-9  # a probability whose logarithm does not count in that
_MOST_EPL_ITERATIONS, _MOST_NPL_ITERATIONS = 200, 2000
_NEAR, _NEARER = 0.3, 0.05  # moves below which Anderson's method starts, and a factorisation may be kept
_MEMORY = 5
_MARGIN = 1.96  # standard errors within which the truth is taken to lie
_AMPLIFIED = 5.0  # the factor on the information, from the players' reactions to each other, that prompts a probe
_BENT = _MARGIN / 4  # standard errors by which the equilibrium leaves its tangent at the margin, if it folds there


class Start(NamedTuple):
    """The two-step estimate, from which the others set out."""

    first: FirstStage
    linear: Linear
    fit: Fit
    sizes: np.ndarray  # (parameters,) their largest effects on an index


class Fitted(NamedTuple):
    fit: Fit
    influence: np.ndarray  # (entries, parameters) how much one more choice of each would move the estimate
    iterations: int
    is_near_fork: bool = False


def set_out(model: Model, likelihood: Likelihood, first: FirstStage) -> Start:
    linear = model.best_response(model.params, first.strategy)
    likelihood.require_identified(linear.slopes, sizes := abs(linear.slopes).max(axis=0))
    fit = likelihood.maximise_linear(*linear[:3])
    return Start(first, linear.at(fit.params), fit, sizes)


def two_step(model: Model, likelihood: Likelihood, start: Start) -> Fitted:
    """Each choice also moves the estimate through the first stage, to which the other players respond."""
    fit, rates = start.fit, start.fit.choices.rates
    sensitivity = rates[:, None] * likelihood.centred(likelihood.visits[:, None] * fit.scores, rates)
    effects = model.feedback(fit.params, start.first.strategy, start.linear.values).rmatmat(sensitivity)
    return Fitted(
        fit, _influence(likelihood, fit, fit.scores - start.first.influence(likelihood, effects), fit.scores), 1
    )


def npl(model: Model, likelihood: Likelihood, start: Start) -> Fitted:
    """Aguirregabiria and Mira's nested pseudo-likelihood repeats the two-step fit with the fitted probabilities."""
    if model.problem.game.num_players > 1:
        _require_stable(model, likelihood, start)
    fit = start.fit
    for iteration in range(1, _MOST_NPL_ITERATIONS + 1):
        linear = model.best_response(fit.params, fit.choices.strategy)
        before, fit = fit, _refit(likelihood, linear)
        report_progress("estimating", iteration)
        if abs(_changes(before.choices, fit.choices)).max() <= _SETTLED / 10:
            slopes = model.newton_step(linear.at(fit.params)).slopes
            likelihood.require_identified(slopes, start.sizes)
            influence = _influence(likelihood, fit, fit.scores, likelihood.scores(fit.choices, slopes))
            return Fitted(fit, influence, iteration)
    raise NoEstimate(f'it did not settle in {_MOST_NPL_ITERATIONS:,} iterations; use method="epl"')


def _require_stable(model: Model, likelihood: Likelihood, start: Start) -> None:
    """The samples in which an unstable fixed point looks stable are biased, so the radius must be clearly below 1."""
    efficient, linear, _ = _iterate_epl(model, likelihood, start)
    if (radius := _npl_radius(model, likelihood, linear)) >= 1:
        raise NoEstimate(
            f"NPL's fixed point is unstable here, with a spectral radius of {radius:.3g}, so its iterations lead away "
            'from the consistent estimate; use method="epl"'
        )
    if (likelihood.counts % 1).any():  # shares of a population have no sampling error
        return
    information = likelihood.expected_products(efficient.choices, efficient.scores, efficient.scores)
    axes = np.linalg.inv(np.linalg.cholesky(information))  # each is one standard error long
    nudge = min(0.1, 0.01 / abs(efficient.scores @ axes.T).max())
    changes = [_npl_radius(model, likelihood, linear.at(linear.params + nudge * axis)) - radius for axis in axes]
    if radius + _MARGIN * (error := np.linalg.norm(changes) / nudge) >= 1:
        raise NoEstimate(
            f"NPL's fixed point may be unstable here: its spectral radius of {radius:.3g} has a standard error of "
            f'{error:.2g}, and NPL is biased unless it is below 1; use method="epl"'
        )


def _npl_radius(model: Model, likelihood: Likelihood, linear: Linear) -> float:
    """The spectral radius of one NPL iteration at this equilibrium."""
    from scipy.sparse.linalg import LinearOperator, eigs

    choices = model.law.choose(model.problem, linear.indices)
    slopes = model.best_response(linear.params, choices.strategy).slopes
    feedback, scores = (
        model.feedback(linear.params, choices.strategy, linear.values),
        likelihood.scores(choices, slopes),
    )
    refit = np.linalg.solve(likelihood.expected_products(choices, scores, scores), slopes.T).T

    def iterate(change: np.ndarray) -> np.ndarray:
        moved = feedback.matmat(choices.rates[:, None] * likelihood.centred(change.reshape(-1, 1), choices.rates))
        return moved - refit @ likelihood.expected_products(choices, scores, likelihood.scores(choices, moved))

    guess = np.random.default_rng(0).normal(size=len(slopes))
    if abs(iterate(iterate(guess))).max() < 1e-9:  # ARPACK fails if the players do not affect each other
        return 0.0
    operator = LinearOperator(feedback.shape, iterate, dtype=float)
    return float(abs(eigs(operator, 1, v0=guess, tol=1e-6, return_eigenvectors=False)[0]))


def epl(model: Model, likelihood: Likelihood, start: Start) -> Fitted:
    """Dearing and Blevins's efficient pseudo-likelihood fits each Newton step toward an equilibrium."""
    fit, linear, iterations = _iterate_epl(model, likelihood, start)
    return _at_maximum(model, likelihood, start, fit, linear, iterations)


def _at_maximum(
    model: Model, likelihood: Likelihood, start: Start, fit: Fit, linear: Linear, iterations: int
) -> Fitted:
    """Near a fold or fork the information is huge and misleads. The two-step method's errors do not depend on it."""
    likelihood.require_identified(linear.slopes, start.sizes)
    if model.problem.game.num_players > 1 and _is_near_fork(model, likelihood, start, fit, linear):
        return Fitted(fit, two_step(model, likelihood, start).influence, iterations, True)
    return Fitted(fit, _influence(likelihood, fit, fit.scores, fit.scores), iterations)


def _is_near_fork(model: Model, likelihood: Likelihood, start: Start, fit: Fit, linear: Linear) -> bool:
    """Whether the equilibrium bends within the margin, along the axis that the players' reactions amplify most."""
    direct = likelihood.scores(fit.choices, start.linear.slopes)
    shares, axes = eigh(*(likelihood.expected_products(fit.choices, each, each) for each in (direct, fit.scores)))
    if shares[0] * _AMPLIFIED > 1:
        return False
    tangents = [linear.at(linear.params + side * _MARGIN * axes[:, 0]) for side in (1, -1)]
    bends = likelihood.scores(fit.choices, np.column_stack([model.correction(each) for each in tangents]))
    return not (likelihood.expected_products(fit.choices, bends, bends).diagonal() <= _BENT**2).all()


def _iterate_epl(model: Model, likelihood: Likelihood, start: Start) -> tuple[Fit, Linear, int]:
    """Near the end, Anderson's method combines the last few iterates so that their changes cancel."""
    guess, share, previous = start.linear, 1.0, np.inf
    history: deque[tuple[Linear, np.ndarray]] = deque(maxlen=_MEMORY)
    for iteration in range(1, _MOST_EPL_ITERATIONS + 1):
        linear = model.newton_step(guess, previous <= _NEARER)
        fit = _refit(likelihood, linear)
        changes = _changes(model.law.choose(model.problem, guess.indices), fit.choices)
        linear, change = linear.at(fit.params), abs(changes).max()
        report_progress("estimating", iteration)
        if change <= _SETTLED:
            return fit, linear, iteration
        if change > min(_NEAR, 2 * previous):
            history.clear()
            share = max(share / 2, 0.1) if change > previous else min(1.0, 1.5 * share)
            guess = _combine([guess, linear], np.array([1 - share, share]))
        else:
            history.append((linear, changes))
            earlier = np.array([changes - each for _, each in history][:-1]).reshape(-1, len(changes))
            weights = np.linalg.lstsq(earlier.T, changes, 1e-8)[0]
            guess = _combine([each for each, _ in history], np.append(weights, 1 - weights.sum()))
        previous = change
    raise NoEstimate(f'it did not settle in {_MOST_EPL_ITERATIONS} iterations; try method="nfxp"')


def _refit(likelihood: Likelihood, linear: Linear) -> Fit:
    """The two-step fit had a maximum, so a later one that has none is the iteration's fault and not the data's."""
    try:
        return likelihood.maximise_linear(*linear[:3])
    except InvalidInput:
        raise NoEstimate('its iterations diverged; try method="nfxp"') from None


def _combine(linears: list[Linear], weights: np.ndarray) -> Linear:
    return Linear(*(np.tensordot(weights, arrays, 1) for arrays in zip(*linears, strict=True)))


def nfxp(model: Model, likelihood: Likelihood, start: Start) -> Fitted:
    """Rust's nested fixed point solves the game at each trial, here from the equilibrium of the trial before.

    The two-step estimate may lie past the end of the branch of equilibria that the data come from, so with several
    players it also sets out from the EPL estimate.
    """
    starts, last, fits, trials = [start.linear], start.linear, [], 0
    if model.problem.game.num_players > 1:
        with suppress(NoEstimate):
            starts.append(_iterate_epl(model, likelihood, start)[1])

    def solve(params: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        nonlocal last, trials
        report_progress("estimating", trials := trials + 1)
        if found := model.equilibrium(last.at(params)):
            last = found
        return (found.indices, found.slopes) if found else None

    for last in starts:
        # The two-step fit has shown that the parameters are finite, so a flat likelihood means a wrong branch.
        with suppress(NoEstimate, InvalidInput):
            if solve(last.params):
                fits.append((likelihood.maximise(solve, last.params, start.linear.slopes), last))
    if not fits:
        raise NoEstimate("no equilibrium near the data led to a maximum of the likelihood")
    fit, linear = fits[-1] if fits[-1][0].log_likelihood > fits[0][0].log_likelihood + 1e-6 else fits[0]
    return _at_maximum(model, likelihood, start, fit, model.newton_step(linear), trials)


def _changes(before: Choices, after: Choices) -> np.ndarray:
    counts = np.maximum(before.strategy, after.strategy) > _NEGLIGIBLE
    return counts * (after.log_strategy - before.log_strategy)


def _influence(likelihood: Likelihood, fit: Fit, scores: np.ndarray, true_scores: np.ndarray) -> np.ndarray:
    """The estimate sets the sum of `fit.scores` to 0. A choice adds `scores` to it, and `true_scores` move it."""
    return np.linalg.solve(likelihood.expected_products(fit.choices, fit.scores, true_scores), scores.T).T


METHODS: dict[str, Callable[[Model, Likelihood, Start], Fitted]] = {
    "two-step": two_step,
    "npl": npl,
    "epl": epl,
    "nfxp": nfxp,
}
