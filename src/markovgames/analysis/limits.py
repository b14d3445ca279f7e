"""The long-run shares of time in a Markov chain, which may be reducible or periodic, or may end."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from markovgames.certificate.chains import discounted_sums
from markovgames.errors import InvalidInput
from markovgames.runtime.compilation import kernel
from markovgames.runtime.vectors import add_multiple

# Chains whose band fits these limits are solved by elimination, and others by iteration.
_MOST_OPERATIONS, _MOST_BAND_ENTRIES = 4e9, 3e7
_LOOK_AHEAD = 50


def time_shares(chain: sparse.csr_array, ending: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The limit of the average distribution over the first n steps. `ending` is each state's chance of ending.

    Play settles in closed classes. Within one, time is shared as are the visits between two returns to any one state.
    """
    reached = _reachable(chain, start)
    shares = np.zeros(len(start))
    chain, ending, start = chain[reached][:, reached], ending[reached], start[reached]
    count, classes = csgraph.connected_components(chain, connection="strong")
    sources, targets = chain.nonzero()
    leaks = np.zeros(count, bool)
    leaks[classes[sources[classes[sources] != classes[targets]]]] = leaks[classes[ending > 0]] = True
    settled = ~leaks[classes]
    if not settled.any():
        return shares
    if (~leaks).sum() == 1 and not ending.any():
        arrivals = 1.0 * ~leaks
    else:
        arrivals = np.bincount(classes, start + _visits(chain, ending, start, ~settled) @ chain, count)
    anchors = _busiest(chain, classes) & settled
    visits = anchors + _visits(chain, ending, anchors @ chain, settled & ~anchors)
    totals = np.bincount(classes, visits, count)
    shares[reached] = np.divide(visits * arrivals[classes], totals[classes], out=np.zeros(len(visits)), where=settled)
    return shares


def _reachable(chain: sparse.csr_array, start: np.ndarray) -> np.ndarray:
    distances = csgraph.dijkstra(chain, indices=np.flatnonzero(start), unweighted=True, min_only=True)
    return np.flatnonzero(np.isfinite(distances))


def _busiest(chain: sparse.csr_array, classes: np.ndarray) -> np.ndarray:
    """(states,) marks a much visited state of each class, so that the visits between returns to it stay few."""
    mass = np.ones(len(classes))
    for _ in range(_LOOK_AHEAD):
        mass = (mass + mass @ chain) / 2
    order = np.argsort(-mass, kind="stable")
    marks = np.zeros(len(classes), bool)
    marks[order[np.unique(classes[order], return_index=True)[1]]] = True
    return marks


def _visits(chain: sparse.csr_array, ending: np.ndarray, start: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(states,) the expected visits to states `inside`, from `start` until play first leaves them."""
    visits, states = np.zeros(len(start)), np.flatnonzero(inside)
    if not len(states):
        return visits
    states = states[csgraph.reverse_cuthill_mckee(chain[states][:, states])]
    within, found = chain[states][:, states].tocoo(), start[states]
    reach = int(abs(within.row - within.col).max(initial=0))
    if len(states) * reach**2 <= _MOST_OPERATIONS and len(states) * 2 * reach <= _MOST_BAND_ENTRIES:
        band = np.zeros((len(states), 2 * reach + 1))
        band[within.row, reach + within.col - within.row] = within.data
        _eliminate(band, (ending + chain @ ~inside)[states], found)
    else:
        found = np.maximum(discounted_sums(within.T.tocsr(), 1.0, found, found), 0)
    if not np.isfinite(found.sum()):
        raise InvalidInput("play passes between some states too rarely for floating point to find the long run")
    visits[states] = found
    return visits


@kernel
def _eliminate(band: np.ndarray, exits: np.ndarray, visits: np.ndarray) -> None:
    """Turn the starting masses `visits` into expected visits. `band[s, reach + k]` is the chance of going to s + k.

    This is Grassmann, Taksar and Heyman's elimination. A state's chance of moving on is found as a sum and not as 1
    less the chance of staying, so nothing cancels, however rare a move is.
    """
    states, reach = len(visits), band.shape[1] // 2
    for state in range(states):
        later, onward = min(reach, states - 1 - state), band[state, reach + 1 :]
        moving = exits[state]
        for offset in range(later):
            moving += onward[offset]
        band[state, reach] = moving
        add_multiple(visits[state + 1 :], visits[state] / moving, onward, later)
        for offset in range(1, later + 1):
            through = band[state + offset, reach - offset] / moving
            if through > 0:
                add_multiple(band[state + offset, reach - offset + 1 :], through, onward, later)
                exits[state + offset] += through * exits[state]
    for state in range(states - 1, -1, -1):
        for offset in range(1, min(reach, states - 1 - state) + 1):
            visits[state] += visits[state + offset] * band[state + offset, reach - offset]
        visits[state] /= band[state, reach]
