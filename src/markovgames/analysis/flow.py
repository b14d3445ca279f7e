"""How probability flows through a game, step by step."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames.certificate.chains import row_weights
from markovgames.certificate.evaluation import Entries
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy


class Moment(NamedTuple):
    """One step of play."""

    states: np.ndarray  # (states,) the chance of being in each
    rows: np.ndarray  # the rows that the policy plays
    masses: np.ndarray  # the chance of each of them


def moments(game: Game, policy: Policy, start: np.ndarray, opening: Entries | None = None) -> Iterator[Moment]:
    """Steps 0, 1, … from the distribution `start`. An `opening` replaces the policy's play at step 0."""
    distribution = start
    for step in count():
        if step <= max(policy.num_steps - 1, 1) or game.is_time_varying:
            weights = row_weights(game.spaces, *(opening if opening and step == 0 else policy.entries(step)))
            chain = weights @ game.layer(step).transitions
        yield Moment(distribution, weights.indices, spread_over_rows(distribution, weights))
        distribution = distribution @ chain


def spread_over_rows(by_state: np.ndarray, weights: sparse.csr_array) -> np.ndarray:
    """Share each state's mass among the rows `weights.indices`."""
    return np.repeat(by_state, np.diff(weights.indptr)) * weights.data
