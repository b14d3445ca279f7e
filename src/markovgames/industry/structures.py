"""Market structures: the multisets of the firms' levels, in which 0 is an empty slot.

A multiset is listed from its highest level down, and multisets are ranked in the lexicographic order of those lists.
So the rank of (l₁ ≥ … ≥ lₙ) is Σ C(lₖ + n − k, n − k + 1).
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidGame, InvalidInput, TooLarge
from markovgames.model.runs import frozen, ranges, starts_of
from markovgames.model.validation import Faults, as_numbers, as_whole_number
from markovgames.model.words import counted
from markovgames.runtime.memory import require_memory

# A number for each firm in each state: see `Structures.tabulate`.
ByFirm: TypeAlias = ArrayLike | Callable[[np.ndarray, np.ndarray], ArrayLike]

SMALLER = "use fewer firms or levels"
_MOST_ENTRIES, _MOST_FIRMS = 2**31 - 1, 1000
_BYTES_TO_BUILD = 80  # for each firm in each state
_ROWS_PER_CALL = 1 << 17
_SYMMETRY = 1e-6  # the relative difference up to which two numbers for one situation count as the same


class Structures(NamedTuple):
    """A firm's *situation* is its own level and the multiset of its rivals' levels."""

    states: np.ndarray  # (states, firms) levels
    rivals: np.ndarray  # (states, firms) the rank of the multiset without that slot
    insertions: np.ndarray  # (multisets, levels + 1) the rank with one more firm at that level
    offsets: np.ndarray  # (firms + 1,) the first row of `insertions` for the multisets of each size
    lowered: np.ndarray  # (states,) the state after a common shock, in which every firm keeps its slot

    @property
    def firms(self) -> int:
        return self.states.shape[1]

    @property
    def levels(self) -> int:
        return self.insertions.shape[1] - 1

    @property
    def situations(self) -> tuple[int, int]:
        """The shape of a table by the rank of the rivals, and the firm's own level."""
        return int(self.offsets[-1] - self.offsets[-2]), self.levels + 1

    @property
    def is_first(self) -> np.ndarray:
        """(states, firms) marks the first slot at each level, and so each situation once."""
        return np.diff(self.states, axis=1, prepend=-1) != 0

    def by_situation(self, table: np.ndarray) -> np.ndarray:
        """A (states, firms) table in the shape `situations`. Indexing that by [rivals, states] turns it back."""
        turned = np.empty(self.situations)
        turned[self.rivals, self.states] = table
        return turned

    def rank(self, levels: np.ndarray) -> np.ndarray:
        """The ranks of multisets (..., size), whose levels may come in any order."""
        ranks = np.zeros(levels.shape[:-1], np.int64)
        for size in range(levels.shape[-1]):
            ranks = self.insertions[self.offsets[size] + ranks, levels[..., size]]
        return ranks

    def split(self, states: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The own levels (n,) and rivals' levels (n, firms − 1) of these slots."""
        levels, others = self.states[states].astype(np.int64), np.arange(self.firms) != slots[:, None]
        return levels[~others], levels[others].reshape(len(states), self.firms - 1)

    def locate(self, levels: ArrayLike, name: str = "a state") -> tuple[int, np.ndarray]:
        """The state with these levels, in any order, and the slot of each. Slots that are left out are empty."""
        given = np.atleast_1d(as_numbers(levels, name, InvalidInput))
        if given.ndim > 1 or len(given) > self.firms or not np.isin(given, np.arange(self.levels + 1)).all():
            raise InvalidInput(
                f"{name} must be the levels of up to {counted(self.firms, 'firm')}, each a whole number from 1 to "
                f"{self.levels} or 0 for an empty slot, not {levels!r}"
            )
        state = int(self.rank(np.pad(given.astype(int), (0, self.firms - len(given)))))
        return state, np.searchsorted(-self.states[state], -given)

    def describe_state(self, state: int) -> str:
        return f"({', '.join(map(str, self.states[state].tolist()))})"

    def describe(self, entry: int) -> str:
        """A flat index into (states, firms), in words."""
        state, slot = divmod(int(entry), self.firms)
        level = self.states[state, slot]
        return f"{f'the firm at level {level}' if level else 'an entrant'} in state {self.describe_state(state)}"

    def tabulate(
        self,
        given: ByFirm,
        name: str,
        error: type[InvalidInput],
        *,
        entrants: bool = False,
        each: Sequence[int] = (),
    ) -> np.ndarray:
        """(states, firms, *each) finite numbers, the same for firms at the same level.

        `given` is a constant, an array of that shape, an array indexed by the firm's level and then by each rival's,
        or a vectorised function of (level, rivals). Unless `entrants`, empty slots get 0 whatever it says of them.
        """
        is_wanted = (self.states > 0) | entrants
        shape, ordered = (*self.states.shape, *each), (*(self.levels + 1,) * self.firms, *each)
        array = None if callable(given) else as_numbers(given, name, error, copy=False)
        if array is not None and array.shape not in (tuple(each), shape, ordered):
            raise error(
                f"{name} must be a function of (level, rivals), a constant, or an array of shape {shape} by state and "
                f"slot or {ordered} by own and rivals' levels, not shape {array.shape}"
            )
        by_situation = np.zeros((*self.situations, *each))
        all_states, all_slots = np.nonzero(self.is_first & is_wanted)
        for first in range(0, len(all_states), _ROWS_PER_CALL):
            states, slots = all_states[first : first + _ROWS_PER_CALL], all_slots[first : first + _ROWS_PER_CALL]
            if callable(given):
                found = _call(given, *self.split(states, slots), (len(states), *each), name, error)
            elif (array := np.asarray(array)).shape == shape:
                found = array[states, slots]
            elif array.shape == ordered:
                found = _read_ordered(array, *self.split(states, slots), name, error)
            else:
                found = array
            by_situation[self.rivals[states, slots], self.states[states, slots]] = found
        table, faults = by_situation[self.rivals, self.states], Faults(error)
        by_entry = table.reshape(self.states.size, -1)
        faults.add_where(
            ~np.isfinite(by_entry).all(axis=1) & self.is_first.ravel(),
            lambda entry: f"{name} is {by_entry[entry].squeeze()} for {self.describe(entry)}, and must be finite",
        )
        faults.raise_any()
        if array is not None and array.shape == shape:
            faults.add_where(
                _differ(array, table).reshape(by_entry.shape).any(axis=1) & is_wanted.ravel(),
                lambda entry: f"{name} differs between {self.describe(entry)} and another at the same level",
            )
            faults.raise_any()
        return table


def _call(
    function: Callable[[np.ndarray, np.ndarray], ArrayLike],
    own: np.ndarray,
    rivals: np.ndarray,
    shape: tuple[int, ...],
    name: str,
    error: type[InvalidInput],
) -> np.ndarray:
    arguments = f"levels of shape {own.shape} and rivals of shape {rivals.shape}"
    try:
        results = function(own, rivals)
    except (TypeError, ValueError) as cause:  # as from a function that was written for one firm at a time
        raise error(f"{name} must be vectorised, and failed on {arguments}: {cause}") from cause
    if (found := as_numbers(results, f"the results of {name}", error)).shape != shape:
        raise error(f"{name} must return shape {shape} for {arguments}, not shape {found.shape}")
    return found


def _differ(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return ~np.isclose(left, right, _SYMMETRY, _SYMMETRY, equal_nan=True)


def _read_ordered(
    array: np.ndarray, own: np.ndarray, rivals: np.ndarray, name: str, error: type[InvalidInput]
) -> np.ndarray:
    """Reads the rivals from the highest down. Other orders must agree, or be left unfilled as NaN."""
    found = array[(own, *rivals.T)]
    for shift in range(1, rivals.shape[1]):
        for order in (np.roll(rivals, shift, axis=1), np.roll(rivals[:, ::-1], shift - 1, axis=1)):
            other = array[(own, *order.T)]
            if len(rows := np.nonzero(_differ(other, found) & ~np.isnan(other))[0]):
                places = [[int(own[rows[0]]), *levels[rows[0]].tolist()] for levels in (rivals, order)]
                raise error(f"{name}{places[0]} differs from {name}{places[1]}, but the rivals' order cannot matter")
    return found


def check_size(firms: int, levels: int) -> tuple[int, int]:
    """Refuse an industry whose tables would not fit."""
    firms, levels = as_whole_number(firms, "firms", 1, InvalidGame), as_whole_number(levels, "levels", 1, InvalidGame)
    what = f"an industry of {counted(firms, 'firm')} and {counted(levels, 'level')}"
    if firms > _MOST_FIRMS or levels > _MOST_ENTRIES or math.comb(firms + levels, firms) * firms > _MOST_ENTRIES:
        raise TooLarge(f"{what} is past the limits of {_MOST_FIRMS:,} firms and 2³¹ states × firms; {SMALLER}")
    states = math.comb(firms + levels, firms)
    require_memory(_BYTES_TO_BUILD * states * firms, f"{what}, which has {states:,} states,", SMALLER)
    return firms, levels


@lru_cache(maxsize=1)  # a parameter is usually followed through industries of one size
def make_structures(firms: int, levels: int) -> Structures:
    counts = np.ones(levels + 1, np.int64)  # of the multisets of the present size, with no level above each
    members, rivals, tables = np.zeros((1, 0), np.int32), np.zeros((1, 0), np.int32), []
    below = np.zeros(levels + 1, np.int64)  # of those whose highest level is below each
    for _ in range(firms):
        # A larger multiset is a highest level, followed by a smaller multiset with no level above it.
        tops, rests = np.arange(levels + 1).repeat(counts), ranges(np.zeros_like(counts), counts)
        table = np.empty((len(members), levels + 1), np.uint32)
        members = np.column_stack([tops, members[rests]]).astype(np.int32)
        rivals = np.column_stack([rests, below[tops, None] + rivals[rests]]).astype(np.int32)
        table[rivals, members] = np.arange(len(members))[:, None]
        tables.append(table)
        below, counts = counts.cumsum() - counts, counts.cumsum()
    offsets = starts_of(np.array([len(table) for table in tables]))
    structures = Structures(members, rivals.view(np.uint32), np.concatenate(tables), offsets, np.empty(0))
    return Structures(*map(frozen, (*structures[:-1], structures.rank(members - (members > 1)))))
