"""The graph of which state can lead to which."""

import numpy as np

from markovgames.model.layer import Layer
from markovgames.model.runs import frozen
from markovgames.runtime.compilation import kernel


@kernel
def _search(
    starts: np.ndarray, successors: np.ndarray, cursors: np.ndarray, stack: np.ndarray, order: np.ndarray
) -> None:
    """Depth-first search without recursion. `cursors` starts at -1, and holds each state's next edge."""
    finished = 0
    for root in range(len(order) - 1, -1, -1):
        if cursors[root] >= 0:
            continue
        depth, stack[0], cursors[root] = 0, root, starts[root]
        while depth >= 0:
            state = stack[depth]
            if cursors[state] == starts[state + 1]:
                order[finished] = state
                finished += 1
                depth -= 1
                continue
            successor = successors[cursors[state]]
            cursors[state] += 1
            if cursors[successor] < 0:
                depth += 1
                stack[depth], cursors[successor] = successor, starts[successor]


def successors_first(starts: np.ndarray, successors: np.ndarray) -> np.ndarray:
    """The states of a CSR graph, each after all its successors except where that closes a cycle."""
    count = len(starts) - 1
    order = np.empty(count, np.uint32)
    edges = frozen(starts.astype(np.int64)), frozen(successors.astype(np.int32, copy=False).view(np.uint32))
    _search(*edges, np.full(count, -1), np.empty(count, np.int64), order)
    return frozen(order)


def state_edges(layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """The CSR graph of states, with an edge for each transition entry."""
    return layer.transitions.indptr[layer.spaces.row_starts], layer.transitions.indices


def absorbing_states(layer: Layer) -> np.ndarray:
    """(states,) whether a state pays nothing and leads nowhere else, so that play has in effect ended."""
    starts, successors = state_edges(layer)
    sources = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
    absorbing = ~np.logical_or.reduceat(layer.rewards.any(axis=1), layer.spaces.row_starts[:-1])
    absorbing[sources[sources != successors]] = False
    return absorbing


def revisited_state(layer: Layer, order: np.ndarray) -> int | None:
    """A state that play can return to, absorbing states aside. `order` is from `successors_first`."""
    starts, successors = state_edges(layer)
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    closes_cycle = (rank[successors] >= np.repeat(rank, np.diff(starts))) & ~absorbing_states(layer)[successors]
    return int(successors[closes_cycle.argmax()]) if closes_cycle.any() else None


@kernel
def _depths(starts: np.ndarray, successors: np.ndarray, order: np.ndarray, depths: np.ndarray) -> None:
    for state in order:
        deepest = 0
        for edge in range(starts[state], starts[state + 1]):
            deepest = max(deepest, depths[successors[edge]])
        depths[state] = deepest + 1


def longest_play(layer: Layer, order: np.ndarray, origins: np.ndarray | bool = True) -> int:
    """The most states on a path from `origins` (a mask) in a graph whose only cycles are loops."""
    depths = np.zeros(len(order), np.int64)
    _depths(frozen(layer.arrays.starts[layer.spaces.row_starts]), layer.arrays.successors, order, depths)
    return int(depths.max(where=origins, initial=1))
