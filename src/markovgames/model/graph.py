"""The graph of which state can lead to which."""

from typing import NamedTuple

import numpy as np

from markovgames.model.layer import Layer, LayerArrays
from markovgames.model.runs import frozen
from markovgames.runtime.compilation import int64, kernel, uint64

_PLACED = 2**32 - 1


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


class Search(NamedTuple):
    """The buffers of `find_components`, whose result is in the last two."""

    marks: np.ndarray
    frames: np.ndarray
    pending: np.ndarray
    order: np.ndarray
    bounds: np.ndarray


def new_search(count: int) -> Search:
    return Search(*(np.empty(shape, np.uint32) for shape in (count, (count, 4), count, count, count + 1)))


@kernel
def find_components(firsts: np.ndarray, stops: np.ndarray, successors: np.ndarray, count: int, search: Search) -> int:
    """Tarjan's search of the states below `count`, whose edges run from `firsts` to `stops`. Returns how many it found.

    A mark is 0 before the visit, the state's number during it, and then the least number that it reaches.
    """
    marks, frames, pending, order, bounds = search
    for index in range(count):
        marks[index] = 0
    one = uint64(1)
    visited = waiting = placed = found = depth = uint64(0)
    bounds[0] = 0
    for root in range(count - 1, -1, -1):
        state = uint64(root)
        if marks[state]:
            continue
        visited += one
        marks[state], edge, low, base = visited, uint64(firsts[state]), visited, waiting
        while True:
            if edge < stops[state]:
                successor = uint64(successors[edge])
                if marks[successor]:
                    low, edge = min(low, uint64(marks[successor])), edge + one
                    continue
                frames[depth, 0], frames[depth, 1], frames[depth, 2], frames[depth, 3] = state, edge, low, base
                depth, visited, state = depth + one, visited + one, successor
                marks[state], edge, low, base = visited, uint64(firsts[state]), visited, waiting
                continue
            pending[waiting] = state
            waiting += one
            if low == marks[state]:
                for place in range(base, waiting):
                    order[placed], marks[pending[place]] = pending[place], _PLACED
                    placed += one
                waiting, found = base, found + one
                bounds[found] = placed
            else:
                marks[state] = low
            if depth == 0:
                break
            depth -= one
            state, edge = uint64(frames[depth, 0]), uint64(frames[depth, 1])
            low, base = uint64(frames[depth, 2]), uint64(frames[depth, 3])
    return int64(found)


class Components(NamedTuple):
    """Strongly connected components, each after all that it leads to. The k-th is `order[bounds[k]:bounds[k + 1]]`."""

    order: np.ndarray
    bounds: np.ndarray

    @property
    def number(self) -> int:
        return len(self.bounds) - 1

    def labels(self) -> np.ndarray:
        """(states,) each one's component."""
        labels = np.empty(len(self.order), np.int32)
        labels[self.order] = np.arange(self.number, dtype=np.int32).repeat(np.diff(self.bounds))
        return labels


def strong_components(starts: np.ndarray, successors: np.ndarray) -> Components:
    """Of a CSR graph. Within a component, states are in the order of `successors_first`."""
    starts, search = starts.astype(np.uint32), new_search(len(starts) - 1)
    successors = frozen(successors.astype(np.int32, copy=False).view(np.uint32))
    found = find_components(starts[:-1], starts[1:], successors, len(starts) - 1, search)
    return Components(frozen(search.order), frozen(search.bounds[: found + 1]))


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


@kernel
def _has_live_loop(layer: LayerArrays) -> bool:
    for state in range(len(layer.actions)):
        first, stop = uint64(layer.row_starts[state]), uint64(layer.row_starts[state + 1])
        loops = 0
        for edge in range(layer.starts[first], layer.starts[stop]):
            loops += layer.successors[edge] == state
        if 0 < loops < layer.starts[stop] - layer.starts[first]:
            return True
        for row in range(first, stop if loops else first):
            for reward in layer.rewards[row]:
                if reward != 0:
                    return True
    return False


def is_acyclic(layer: Layer, components: Components) -> bool:
    """Whether play can return to no state, absorbing states aside."""
    return components.number == layer.spaces.num_states and not _has_live_loop(layer.arrays)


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
