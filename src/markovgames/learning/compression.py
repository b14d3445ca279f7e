"""Making a learned policy smaller."""

import numpy as np

from markovgames.errors import InvalidPolicy
from markovgames.model.policy.mixtures import Mixtures
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import ranges, starts_of
from markovgames.model.validation import as_whole_number
from markovgames.simulation.history import HistoryPolicy


def compress(policy: Policy | HistoryPolicy, components: int) -> Policy:
    """At most `components` products for each step and state. Certify the result: its gap may be larger.

    Neighbouring components, between which a learner changed little, merge into their weighted average, in groups of
    about equal weight. That keeps every marginal exactly, and loses only the correlation within a group.

    Parameters
    ----------
    policy : Policy
        A mixture of products, such as probing's or SPoCMAR's.
    components : int
        The most to keep for each step and state.

    Returns
    -------
    Policy
    """
    components = as_whole_number(components, "components", 1)
    if not isinstance(policy, Policy) or not isinstance(policy.play, Mixtures):
        raise InvalidPolicy("only a mixture of products can be compressed, such as probing's or SPoCMAR's policy")
    spaces, (starts, weights, _, strategies) = policy.spaces, policy.play.arrays
    sizes = np.diff(starts)
    cells = np.repeat(np.arange(len(sizes)), sizes)
    middles = np.cumsum(weights) - weights / 2 - cells  # each cell's weights sum to 1
    ranks = np.where(sizes[cells] > components, np.clip(middles * components, 0, components - 1), np.arange(len(cells)))
    leads = (np.diff(ranks.astype(np.int64), prepend=-1) != 0) | (np.diff(cells, prepend=-1) != 0)
    groups = np.cumsum(leads) - 1
    widths = spaces.actions.sum(axis=1)[cells % spaces.num_states]
    shares = np.maximum(weights, 1e-300)
    merged = np.bincount(groups, shares)
    places = ranges(starts_of(widths[leads])[groups], widths)
    averaged = np.bincount(places, strategies * np.repeat(shares / merged[groups], widths))
    counts = np.bincount(cells[leads]).reshape(-1, spaces.num_states)
    return Policy(Mixtures.checked(spaces, counts, merged, averaged), policy.valid_for)
