"""Choice probabilities from the counts alone, in a panel that misses some states and actions.

A reduced form is fitted: for each player and action, an index that is linear in the numbers of the state's label, plus
the features. Each cell's frequencies then get as many more observations from it as best predict the counts, under a
Dirichlet-multinomial model. Where every action of every state visited was seen, the frequencies stand as they are.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from markovgames.estimation.likelihood import Fit, Likelihood
from markovgames.model.game import Game

_STRENGTHS = np.geomspace(1, 1e4, 9)
_MOST_WORK = 2e9  # entries times the square of the regressors, past which only the features serve
_RULED_OUT = -700.0  # an index whose probability is all but 0


class FirstStage(NamedTuple):
    """Arrays by entry."""

    strategy: np.ndarray
    observations: np.ndarray  # in its cell, the real ones and the added
    reduced_form: Fit | None

    def influence(self, likelihood: Likelihood, effects: np.ndarray) -> np.ndarray:
        """(entries, k) how one more choice of each moves `effects` (entries, k) times the strategy."""
        influence = likelihood.centred(effects, self.strategy) / self.observations[:, None]
        if fit := self.reduced_form:
            leaning = (1 - likelihood.visits / self.observations) * fit.choices.strategy
            information = likelihood.expected_products(fit.choices, fit.scores, fit.scores)
            influence += fit.scores @ np.linalg.lstsq(information, (fit.scores.T * leaning) @ effects, 1e-10)[0]
        return influence


def first_stage(
    likelihood: Likelihood, labels: np.ndarray, features: np.ndarray, is_possible: np.ndarray
) -> FirstStage:
    """`labels` is (states, numbers), and `features` (entries, parameters). Actions that were seen count as possible."""
    problem, counts, visits = likelihood.problem, likelihood.counts, likelihood.visits
    is_missing = (counts == 0) & is_possible
    if not is_missing.any():
        return FirstStage(counts / visits, visits, None)
    unit, is_possible = min(1.0, counts[counts > 0].min()), is_possible | (counts > 0)  # weights may be shares
    offsets = np.where(is_possible, 0, _RULED_OUT)
    regressors = _orthonormal(likelihood, _regressors(likelihood, labels, features), is_possible)
    # One observation for each player, spread over all its actions, keeps the coefficients finite.
    padding = is_possible * max(unit * problem.game.num_players, 1e-6 * counts.sum()) / is_possible.sum()
    padded = Likelihood(problem, likelihood.law, counts + padding, None)
    fit = padded.maximise_linear(np.zeros(regressors.shape[1]), offsets, regressors)
    prior, added = fit.choices.strategy, unit * (visits == 0)
    if (is_missing & (visits > 0)).any():
        seen, totals = counts > 0, visits[problem.firsts] / unit
        shapes = _STRENGTHS[:, None] * prior[seen]
        evidence = (gammaln(counts[seen] / unit + shapes) - gammaln(shapes)).sum(axis=1)
        evidence -= (gammaln(totals + _STRENGTHS[:, None]) - gammaln(_STRENGTHS[:, None])).sum(axis=1)
        added = unit * _STRENGTHS[evidence.argmax()]
    return FirstStage((counts + added * prior) / (visits + added), visits + added, fit)


def label_numbers(game: Game) -> np.ndarray:
    """(states, numbers) those in each state's label; none unless all the labels are numbers or like tuples of them."""
    try:
        numbers = np.array(game.states, float).reshape(game.num_states, -1)
    except (TypeError, ValueError):
        return np.empty((game.num_states, 0))
    return numbers[:, np.isfinite(numbers).all(axis=0)]


def _regressors(likelihood: Likelihood, labels: np.ndarray, features: np.ndarray) -> np.ndarray:
    problem, players = likelihood.problem, likelihood.problem.game.num_players
    actions = np.arange(problem.size) - problem.firsts[problem.cells]
    terms = np.column_stack([np.ones(len(labels)), labels - labels.mean(axis=0)])
    if problem.size * (players * actions.max() * terms.shape[1]) ** 2 > _MOST_WORK:
        return features
    table = np.zeros((problem.size, actions.max() + 1, players, terms.shape[1]))
    table[np.arange(problem.size), actions, problem.players] = terms[problem.cells // players]
    return np.hstack([table[:, 1:].reshape(problem.size, -1), features])


def _orthonormal(likelihood: Likelihood, regressors: np.ndarray, is_possible: np.ndarray) -> np.ndarray:
    """Combinations that tell possible actions apart, without those that repeat others."""
    effects = is_possible[:, None] * likelihood.centred(regressors, is_possible * 1.0)
    effects /= np.maximum(abs(regressors[is_possible]).max(axis=0), 1e-300)
    strengths, directions = np.linalg.eigh(effects.T @ effects)
    return effects @ directions[:, strengths > 1e-9 * max(strengths[-1], 1)]
