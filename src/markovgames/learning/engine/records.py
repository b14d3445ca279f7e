"""Statistics that grow with what is seen. Python makes room before each batch, so kernels need not look."""

from typing import NamedTuple

import numpy as np

from markovgames.model.policy.mixtures import Mixtures
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import ranges, starts_of
from markovgames.model.spaces import Spaces
from markovgames.runtime.compilation import inlined, uint64
from markovgames.runtime.memory import require_memory

# The columns of `Edges.links`.
ORIGIN, SUCCESSOR, SIBLING, PLACE, _COLLISION = range(5)


def with_room(array: np.ndarray, length: int) -> np.ndarray:
    """`array`, or a longer copy that ends in zeros."""
    if length <= len(array):
        return array
    shape = (max(length, 2 * len(array)), *array.shape[1:])
    require_memory(array.itemsize * np.prod(shape, dtype=float), "the learner's records", "play fewer episodes")
    grown = np.zeros(shape, array.dtype)
    grown[: len(array)] = array
    return grown


def widest_state(spaces: Spaces) -> int:
    return int(np.diff(spaces.action_starts[:: spaces.num_players]).max())


class Edges(NamedTuple):
    """The (origin, successor) pairs seen, in a hash table, each with some sums. Edge 0 stands for none."""

    used: np.ndarray  # (2,) edges and sums
    buckets: np.ndarray
    latest: np.ndarray  # (origins,) an origin's newest edge, from which siblings lead to the rest
    links: np.ndarray  # (edges, 5)
    sums: np.ndarray

    def with_room(self, edges: int, width: int) -> "Edges":
        return self._replace(
            links=with_room(self.links, self.used[0] + edges), sums=with_room(self.sums, self.used[1] + edges * width)
        )


def new_edges(origins: int, successors: int) -> Edges:
    buckets = np.zeros(1 << min(22, (2 * origins * min(successors, 64)).bit_length()), np.uint32)
    return Edges(np.array([1, 0]), buckets, np.zeros(origins, np.uint32), np.zeros((1, 5), np.int64), np.zeros(0))


@inlined
def find_edge(edges: Edges, origin: int, successor: int, width: int) -> int:
    """The place of an edge's `width` sums, which are 0 if it is new."""
    code = (uint64(origin) * uint64(0x9E3779B97F4A7C15) + uint64(successor)) * uint64(0xBF58476D1CE4E5B9)
    bucket, links = (code >> uint64(40)) & uint64(len(edges.buckets) - 1), edges.links
    edge = uint64(edges.buckets[bucket])
    while edge:
        if links[edge, ORIGIN] == origin and links[edge, SUCCESSOR] == successor:
            return links[edge, PLACE]
        edge = uint64(links[edge, _COLLISION])
    edge = uint64(edges.used[0])
    links[edge, ORIGIN], links[edge, SUCCESSOR], links[edge, PLACE] = origin, successor, edges.used[1]
    links[edge, SIBLING], links[edge, _COLLISION] = edges.latest[origin], edges.buckets[bucket]
    edges.latest[origin] = edges.buckets[bucket] = edge
    edges.used[0] += 1
    edges.used[1] += width
    return links[edge, PLACE]


class Ledger(NamedTuple):
    """Products of strategies in the order of play, each with its cell and a weight."""

    used: np.ndarray  # (2,) entries and probabilities
    entries: np.ndarray  # (entries, 2) the cell, and the place in `strategies`
    weights: np.ndarray  # (entries,)
    strategies: np.ndarray  # flat float32: by entry, seat and action

    def with_room(self, entries: int, width: int) -> "Ledger":
        length = self.used[0] + entries
        strategies = with_room(self.strategies, self.used[1] + entries * width)
        return Ledger(self.used, with_room(self.entries, length), with_room(self.weights, length), strategies)

    def mixture(self, spaces: Spaces, defaults: np.ndarray, first: int = 0, stop: int | None = None) -> Policy:
        """Each cell's entries among those from `first` to `stop`. A cell with none plays `defaults` (steps, slots)."""
        chosen = slice(first, self.used[0] if stop is None else stop)
        cells, places = self.entries[chosen].T
        state_places = spaces.action_starts[:: spaces.num_players]
        widths = np.tile(np.diff(state_places), len(defaults))
        counts = np.bincount(cells, minlength=len(widths))
        components = np.maximum(counts, 1)
        require_memory(48 * float(components @ widths), "the learned policy", "play fewer episodes or steps")
        order = np.argsort(cells, kind="stable")
        cells, listed = cells[order], np.repeat(counts > 0, components)
        weights = np.ones(len(listed))
        weights[listed] = self.weights[chosen][order]
        weights /= np.repeat(np.add.reduceat(weights, starts_of(components)[:-1]), components)
        listed = np.repeat(counts > 0, components * widths)
        strategies = np.empty(len(listed))
        strategies[listed] = self.strategies[ranges(places[order], widths[cells])]
        strategies[~listed] = defaults.ravel()[np.repeat(counts == 0, widths)]
        return Policy(Mixtures.checked(spaces, components.reshape(len(defaults), -1), weights, strategies))


def new_ledger() -> Ledger:
    return Ledger(np.zeros(2, np.int64), np.zeros((0, 2), np.int64), np.zeros(0), np.zeros(0, np.float32))


@inlined
def open_entry(ledger: Ledger, cell: int, width: int) -> int:
    entry = ledger.used[0]
    ledger.entries[uint64(entry), 0], ledger.entries[uint64(entry), 1] = cell, ledger.used[1]
    ledger.used[0] += 1
    ledger.used[1] += width
    return entry


def uniform_strategies(spaces: Spaces, steps: int) -> np.ndarray:
    """(steps, slots)"""
    counts = spaces.actions.ravel()
    return np.tile(np.repeat(1 / counts, counts), (steps, 1))
