"""Where play goes under a policy: how probability flows through the game, step by step."""

from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames.certificate.chains import discounted_sums, row_weights
from markovgames.certificate.evaluation import Entries
from markovgames.certificate.limits import time_shares, visits_until_settled
from markovgames.model.game import Game
from markovgames.model.graph import absorbing_states
from markovgames.model.objective import Undiscounted
from markovgames.model.policy.policy import Policy
from markovgames.model.process import Process


class Moment(NamedTuple):
    """One step of play."""

    states: np.ndarray  # (states,) the mass in each
    weights: sparse.csr_array  # (states, rows) the chance of playing each row
    chain: sparse.csr_array  # (states, states) the chance of each next state

    @property
    def rows(self) -> np.ndarray:
        """The rows that the policy plays."""
        return self.weights.indices

    @property
    def masses(self) -> np.ndarray:
        """The mass in each of `rows`."""
        return np.repeat(self.states, np.diff(self.weights.indptr)) * self.weights.data


def moments(
    game: Game, policy: Policy, start: np.ndarray, first_step: int = 0, opening: Entries | None = None
) -> Iterator[Moment]:
    """Each step from `first_step`, at which `start` is the distribution and an `opening` replaces the policy's play."""
    distribution = start.copy()
    for step in count(first_step):
        if step <= max(policy.num_steps - 1, first_step + bool(opening)) or game.is_time_varying:
            weights = row_weights(game.spaces, *(opening if opening and step == first_step else policy.entries(step)))
            chain = weights @ game.layer(step).transitions
        yield Moment(distribution, weights, chain)
        distribution = distribution @ chain


def moment_at(game: Game, policy: Policy, start: np.ndarray, first_step: int, step: int) -> Moment:
    return next(islice(moments(game, policy, start, first_step), step - first_step, None))


def followed(whole: Process, entries: Entries) -> Process:
    """The chain of one step's play, from the process of all a game's rows."""
    starts, joints, probabilities = entries
    rows = joints + whole.row_starts[:-1].repeat(np.diff(starts))
    arrays = probabilities, rows.astype(np.int32), starts.astype(np.int32)
    return whole.mixed(sparse.csr_array(arrays, (whole.size, len(whole.ends))), np.arange(whole.size + 1))


def repeated_chain(game: Game, policy: Policy) -> Process:
    """The chain of the policy's last step, in a game without a horizon."""
    return followed(Process.of_player(game.layers[0], 0), policy.entries(policy.num_steps - 1))


def long_run_shares(game: Game, policy: Policy, start: np.ndarray, first_step: int = 0) -> np.ndarray:
    """(states,) each one's share of time in the long run. What is missing from 1 is the chance that play ends."""
    states = moment_at(game, policy, start, first_step, max(first_step, policy.num_steps - 1)).states
    chain = repeated_chain(game, policy)
    return time_shares(chain.transitions, chain.ends, states) if states.any() else states


def discounted_moments(
    game: Game, policy: Policy, start: np.ndarray, first_step: int, discount: float
) -> Iterator[Moment]:
    """`moments` with discounted masses. Without a horizon, the last sums all steps at which the policy repeats."""
    # Undiscounted, a state that absorbs would be visited without end, so play counts as over after one visit.
    endless = game.horizon is None and discount * game.layers[0].largest_sum == 1
    moving = ~absorbing_states(game.layers[0]) if endless else np.ones(game.num_states, bool)
    flow, steps = moments(game, policy, start, first_step), max(0, (game.horizon or policy.num_steps - 1) - first_step)
    for elapsed, moment in enumerate(islice(flow, steps)):
        yield moment._replace(states=discount**elapsed * moment.states * moving)
    if endless and isinstance(game.objective, Undiscounted):  # any closed class counts as absorbing
        moment = next(flow)
        yield moment._replace(states=visits_until_settled(repeated_chain(game, policy), moment.states))
    elif game.horizon is None:
        moment = next(flow)
        source, chain = discount**steps * moment.states, sparse.csr_array(moment.chain.multiply(moving[:, None]).T)
        yield moment._replace(states=np.maximum(discounted_sums(chain, discount, source, source), 0))


def visited_states(game: Game, policy: Policy) -> np.ndarray:
    """(states,) whether moves that the policy makes, at any of its steps, lead there from the initial distribution."""
    from scipy.sparse.csgraph import dijkstra

    steps = islice(moments(game, policy, game.initial), max(policy.num_steps, len(game.layers)))
    graph = sparse.csr_array(sum(moment.chain for moment in steps))
    return np.isfinite(dijkstra(graph, indices=np.flatnonzero(game.initial), unweighted=True, min_only=True))
