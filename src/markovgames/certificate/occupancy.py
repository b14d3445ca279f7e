"""Where play goes under a policy."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from scipy import sparse

from markovgames.certificate.chains import discounted_sums, row_weights
from markovgames.model.game import Game
from markovgames.model.graph import absorbing_states
from markovgames.model.policy.policy import Policy


def chain_at(game: Game, policy: Policy, step: int) -> sparse.csr_array:
    """(states, states) the chance of each next state."""
    return row_weights(game.spaces, *policy.entries(step)) @ game.layer(step).transitions


def state_distributions(game: Game, policy: Policy, start: int) -> Iterator[np.ndarray]:
    """The chance of being in each state at steps `start`, `start` + 1, ..., from the initial distribution."""
    distribution, chain = game.initial.copy(), None
    for step in count(start):
        yield distribution
        if chain is None or step < policy.num_steps or game.is_time_varying:
            chain = chain_at(game, policy, step)
        distribution = distribution @ chain


def discounted_visits(game: Game, policy: Policy, start: int, discount: float) -> np.ndarray:
    visits, weight = np.zeros(game.num_states), 1.0
    tail = game.horizon or max(start, policy.num_steps - 1)
    # Undiscounted, a state that absorbs would be visited without end, so play counts as over on arrival.
    endless = game.horizon is None and discount * game.layers[0].largest_sum == 1
    moving = ~absorbing_states(game.layers[0]) if endless else np.ones(game.num_states, bool)
    distributions = state_distributions(game, policy, start)
    for _ in range(start, tail):
        visits += weight * next(distributions) * moving
        weight *= discount
    if game.horizon is None:
        chain = sparse.csr_array(chain_at(game, policy, tail).multiply(moving[:, None]).T)
        source = weight * next(distributions)
        visits += np.maximum(discounted_sums(chain, discount, source, source), 0)
    return visits
