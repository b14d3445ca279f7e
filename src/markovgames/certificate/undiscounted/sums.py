"""What a Markov chain earns in all and in the long run, with the size of the terms and an allowance for error.

Each result is a (states, 3) table with the columns VALUE, SIZE and ERROR. States are eliminated without subtraction,
so the error is a small multiple of the size however many steps play takes. Only the core of a large component goes to
a library, and its error is then the expected sum of the residuals.
"""

import numpy as np
from scipy import sparse

from markovgames.model.graph import Components
from markovgames.model.objective import ROUNDOFF
from markovgames.model.process import STOP, Process, ProcessArrays
from markovgames.runtime.compilation import int64, kernel
from markovgames.runtime.linear import LibrarySolver
from markovgames.runtime.vectors import add_multiple

VALUE, SIZE, ERROR = range(3)
# Components up to the first size are dense. Cores up to the second are too, if the library leaves too few digits.
_DENSE, _DENSE_AT_NEED, _ENOUGH = 400, 3000, 1e-9
_STATES_IN_A_CALL = 200_000


def exact_terms(rewards: np.ndarray) -> np.ndarray:
    return np.stack([rewards, abs(rewards), np.zeros(len(rewards))], axis=1)


@kernel
def _eliminate_dense(moves: np.ndarray, exits: np.ndarray, sums: np.ndarray, count: int) -> None:
    """Turn the terms `sums` into totals. `moves` is a flat (count, count) matrix, whose diagonal is not read."""
    for state in range(count):
        row = moves[state * count :]
        for earlier in range(state):
            mass = row[earlier]
            if mass > 0:
                add_multiple(row[earlier + 1 :], mass, moves[earlier * count + earlier + 1 :], count - earlier - 1)
                exits[state] += mass * exits[earlier]
                for column in range(3):
                    sums[state, column] += mass * sums[earlier, column]
        moving = exits[state]
        for later in range(state + 1, count):
            moving += row[later]
        for later in range(state + 1, count):
            row[later] /= moving
        exits[state] /= moving
        for column in range(3):
            sums[state, column] /= moving
    for state in range(count - 1, -1, -1):
        for later in range(state + 1, count):
            mass = moves[state * count + later]
            if mass > 0:
                for column in range(3):
                    sums[state, column] += mass * sums[later, column]
    for state in range(count):
        sums[state, ERROR] += ROUNDOFF * count * sums[state, SIZE]


@kernel
def _sum_small_components(
    chain: ProcessArrays,
    components: Components,
    places: np.ndarray,
    begin: int,
    moves: np.ndarray,
    exits: np.ndarray,
    terms: np.ndarray,
    sums: np.ndarray,
) -> int:
    """Turn `sums` from terms into totals, from the component `begin` on. Returns the first that it left."""
    order, bounds = components
    for component in range(begin, len(bounds) - 1):
        first, count = int64(bounds[component]), int64(bounds[component + 1]) - int64(bounds[component])
        if count > _DENSE or first > int64(bounds[begin]) + _STATES_IN_A_CALL:
            return component
        for cell in range(count * count):
            moves[cell] = 0.0
        for member in range(count):
            state = order[first + member]
            exits[member] = chain.ends[state]
            for column in range(3):
                terms[member, column] = sums[state, column]
            for entry in range(chain.starts[state], chain.starts[state + 1]):
                successor, probability = chain.successors[entry], chain.probabilities[entry]
                if places[successor] >= first:
                    moves[member * count + places[successor] - first] += probability
                else:
                    exits[member] += probability
                    for column in range(3):
                        terms[member, column] += probability * sums[successor, column]
        _eliminate_dense(moves, exits, terms, count)
        for member in range(count):
            for column in range(3):
                sums[order[first + member], column] = terms[member, column]
    return len(bounds) - 1


def totals(chain: Process, terms: np.ndarray | None = None) -> np.ndarray:
    """The expected sums of `terms`, by default the rewards, in a chain that is sure to end."""
    sums, components = exact_terms(chain.rewards) if terms is None else terms.copy(), chain.components
    order, bounds = components
    places, room, done = np.empty(chain.size, np.int64), min(chain.size, _DENSE), 0
    places[order] = np.arange(chain.size)
    buffers = np.empty(room * room), np.empty(room), np.empty((room, 3))
    while (done := _sum_small_components(chain.arrays, components, places, done, *buffers, sums)) < components.number:
        members = order[bounds[done] : bounds[done + 1]]
        if len(members) > _DENSE:
            rows = chain.transitions[members].tocoo()
            columns = places[rows.col] - int(bounds[done])
            inside, outside = columns >= 0, columns < 0
            moves = sparse.csr_array((rows.data[inside], (rows.row[inside], columns[inside])), (len(members),) * 2)
            out = sparse.csr_array((rows.data[outside], (rows.row[outside], rows.col[outside])), rows.shape)
            with np.errstate(all="ignore"):
                sums[members] = _sum_large(moves, chain.ends[members] + out.sum(axis=1), sums[members] + out @ sums)
            done += 1
    sums[~np.isfinite(sums).all(axis=1)] = 0, 0, np.inf  # past the range of floating point
    return sums


def _sum_large(moves: sparse.csr_array, exits: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Eliminate at once many states that have few neighbours and are not each other's, for as long as there are any."""
    count, edges = len(exits), moves.tocoo()
    if count <= _DENSE:
        return _sum_dense(moves, exits, terms)
    sources, targets, chances = (array[edges.row != edges.col] for array in (edges.row, edges.col, edges.data))
    moving = exits + np.bincount(sources, chances, count)
    moves = sparse.csr_array((chances / moving[sources], (sources, targets)), moves.shape)
    exits, terms = exits / moving, terms / moving[:, None]
    outward, inward = np.bincount(sources, minlength=count), np.bincount(targets, minlength=count)
    is_cheap = outward * inward < 2 * (outward + inward)
    ranks = np.where(is_cheap, np.random.default_rng(0).permutation(count), count)
    is_cheap[np.where(ranks[sources] > ranks[targets], sources, targets)] = False
    if is_cheap.sum() < count / 30:
        sums = _sum_by_library(moves, terms)
        is_rough = not (sums[:, ERROR] <= _ENOUGH * sums[:, SIZE]).all()
        return _sum_dense(moves, exits, terms) if is_rough and count <= _DENSE_AT_NEED else sums
    gone, kept, sums = np.flatnonzero(is_cheap), np.flatnonzero(~is_cheap), np.empty_like(terms)
    staying, onward = moves[kept], moves[gone][:, kept]
    through = staying[:, gone]
    sums[kept] = _sum_large(
        staying[:, kept] + through @ onward, exits[kept] + through @ exits[gone], terms[kept] + through @ terms[gone]
    )
    sums[gone] = terms[gone] + onward @ sums[kept]
    sums[:, ERROR] += 2 * ROUNDOFF * sums[:, SIZE]
    return sums


def _sum_dense(moves: sparse.csr_array, exits: np.ndarray, terms: np.ndarray) -> np.ndarray:
    _eliminate_dense(moves.toarray().ravel(), exits.copy(), sums := terms.copy(), len(exits))
    return sums


def _sum_by_library(moves: sparse.csr_array, terms: np.ndarray) -> np.ndarray:
    library, zeros = LibrarySolver(), np.zeros(len(terms))
    library.set_moves(moves)
    values = library.solve(terms[:, VALUE], zeros)
    is_one_signed = any((terms[:, SIZE] == sign * terms[:, VALUE]).all() for sign in (1, -1))
    sizes = abs(values if is_one_signed else library.solve(terms[:, SIZE], zeros))
    slips = terms[:, ERROR] + abs(terms[:, VALUE] + moves @ values - values) + 2 * ROUNDOFF * sizes
    errors = 2 * library.solve(slips, zeros)
    is_sound = (errors >= 0).all() and (slips + moves @ errors <= errors + 1e-300).all()
    return np.stack([values, sizes, errors if is_sound else zeros + np.inf], axis=1)


class LongRun:
    """A chain's `gains`, and its `relative_values`: the bias, less that of one state in each closed class.

    Between two visits to that state, a class earns its gain times the expected number of steps.
    """

    def __init__(self, chain: Process) -> None:
        self._chain, self._anchors = chain, chain.anchors()
        self._stopped = chain.chain(np.where(self._anchors, STOP, np.arange(chain.size)))
        self._inner = chain.closed_classes()[0] & ~self._anchors
        self._steps = self._excursions(np.ones(chain.size))
        self.gains = self._means(chain.rewards)

    def _excursions(self, rewards: np.ndarray) -> np.ndarray:
        """(anchors, 3) what is earned from each anchor until the return to it."""
        later = totals(self._stopped, exact_terms(rewards * self._inner))
        return exact_terms(rewards[self._anchors]) + (self._chain.transitions @ later)[self._anchors]

    def _means(self, rewards: np.ndarray) -> np.ndarray:
        means, terms = self._excursions(rewards) / self._steps[:, [VALUE]], np.zeros((len(rewards), 3))
        means[:, ERROR] += means[:, SIZE] * self._steps[:, ERROR] / self._steps[:, VALUE]
        terms[self._anchors] = means
        return totals(self._stopped, terms)

    def relative_values(self) -> np.ndarray:
        terms = exact_terms(self._chain.rewards) + self.gains * (-1, 1, 1)
        terms[self._anchors] = 0
        return totals(self._stopped, terms)

    def bias(self) -> np.ndarray:
        """(states,) the expected sum of reward less gain, averaged over the number of steps if it oscillates."""
        relative = self.relative_values()[:, VALUE]
        return relative - self._means(relative)[:, VALUE]
