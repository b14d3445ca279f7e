"""The long-run shares of time in a Markov chain, which may be reducible or periodic, or may end."""

import numpy as np
from scipy import sparse

from markovgames.certificate.chains import discounted_sums
from markovgames.errors import InvalidInput
from markovgames.model.process import Process
from markovgames.runtime.compilation import kernel
from markovgames.runtime.vectors import add_multiple

# Chains whose band fits these limits are solved by elimination, and others by iteration.
_MOST_OPERATIONS, _MOST_BAND_ENTRIES = 4e9, 3e7


def time_shares(moves: sparse.csr_array, ending: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The limit of the average distribution over the first n steps. `ending` is each state's chance of ending.

    Play settles in closed classes. Within one, time is shared as are the visits between two returns to any one state.
    """
    if not moves.data.all():  # a stored 0 is no edge
        moves = sparse.csr_array(moves.multiply(moves > 0))
    chain, reached = Process(np.arange(len(start) + 1), moves, np.zeros(len(start)), ending), reachable(moves, start)
    closed, classes = chain.closed_classes()
    if not (settled := closed & reached).any():
        return np.zeros(len(start))
    if np.ptp(classes[settled]) == 0 and not chain.ends[reached].any():
        arrivals: np.ndarray = np.ones(len(start))
    else:
        arrivals = np.bincount(classes, visits_until_settled(chain, start))
    anchors = chain.anchors() & settled
    visits = anchors + _visits(moves, chain.ends, anchors @ moves, settled & ~anchors)
    totals = np.bincount(classes, visits)
    return np.divide(visits * arrivals[classes], totals[classes], out=np.zeros(len(visits)), where=settled)


def visits_until_settled(chain: Process, start: np.ndarray) -> np.ndarray:
    """(states,) the expected visits, up to and including the first to a closed class."""
    closed = chain.closed_classes()[0]
    visits = _visits(chain.transitions, chain.ends, start, reachable(chain.transitions, start) & ~closed)
    return np.where(closed, start + visits @ chain.transitions, visits)


def reachable(moves: sparse.csr_array, start: np.ndarray) -> np.ndarray:
    """(states,) whether play can get there from the distribution `start`."""
    from scipy.sparse import csgraph

    return np.isfinite(csgraph.dijkstra(moves, indices=np.flatnonzero(start), unweighted=True, min_only=True))


def _visits(chain: sparse.csr_array, ending: np.ndarray, start: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(states,) the expected visits to states `inside`, from `start` until play first leaves them."""
    from scipy.sparse import csgraph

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
