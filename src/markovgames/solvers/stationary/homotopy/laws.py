"""How choice probabilities follow from indices, which are Q-values over the shocks' scale, up to a constant by cell."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovgames.solvers.stationary.problem import Problem

_LEAST_PROBABILITY = 1e-300
_LEAST_RATE = 1e-100  # keeps a cell's equations solvable where the normal density underflows


class Choices(NamedTuple):
    """Arrays by entry. Derivatives are along changes of the indices that keep each cell's total probability at 1."""

    strategy: np.ndarray
    indices: np.ndarray  # with the constant that the law prefers
    log_strategy: np.ndarray
    rates: np.ndarray  # ∂probability/∂index
    hazards: np.ndarray  # ∂log(probability)/∂index
    shocks: np.ndarray  # the probability times the mean shock when chosen, at scale 1 and mean 0


class Law(NamedTuple):
    choose: Callable[[Problem, np.ndarray], Choices]
    invert: Callable[[np.ndarray], np.ndarray]  # from probabilities to indices


def _choose_logit(problem: Problem, indices: np.ndarray) -> Choices:
    strategy, log_totals = problem.softmax(indices)
    logs = indices - log_totals[problem.cells]
    return Choices(strategy, logs, logs, strategy, np.ones(len(logs)), -strategy * logs)


def _choose_normal(problem: Problem, indices: np.ndarray) -> Choices:
    """Two indices are ±d/2, and the probabilities Φ(±d)."""
    from scipy.special import erfcx, log_ndtr

    has_rival = (problem.counts > 1)[problem.cells]
    leads = has_rival * (2 * indices - problem.sums(indices)[problem.cells])
    logs, densities = has_rival * log_ndtr(leads), np.exp(-leads * leads / 2) / np.sqrt(2 * np.pi)
    hazards = np.sqrt(8 / np.pi) / erfcx(-leads / np.sqrt(2))
    rates = np.maximum(2 * densities, _LEAST_RATE)
    return Choices(np.exp(logs), leads / 2, logs, rates, hazards, has_rival * densities / 2)


def _invert_normal(strategy: np.ndarray) -> np.ndarray:
    from scipy.special import ndtri

    return ndtri(strategy.clip(_LEAST_PROBABILITY, 1 - 2.0**-53)) / 2


LOGIT = Law(_choose_logit, lambda strategy: np.log(np.maximum(strategy, _LEAST_PROBABILITY)))
LAWS = {"logit": LOGIT, "normal": Law(_choose_normal, _invert_normal)}
