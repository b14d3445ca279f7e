"""The transitions of a game table: `phi_<state>` columns, or one `to_state` column."""

from itertools import compress

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidGame
from markovgames.formats.cell_labels import cleaned, look_up, match_labels, unguarded
from markovgames.formats.header import column_named, columns_with_prefix
from markovgames.formats.table import Table
from markovgames.model.runs import ranges, starts_of
from markovgames.model.validation import Faults


def transition_columns(names: list[str]) -> list[int]:
    to_state, phis = column_named(names, "to_state"), columns_with_prefix(names, "phi_")
    if (to_state is None) == (not phis):
        raise InvalidGame("the header needs either a to_state column or phi_<state> columns, and not both")
    return list(phis.values()) if to_state is None else [to_state]


def read_transitions(table: Table, states: list[str], faults: Faults) -> sparse.csr_array:
    """(table rows, states), with repeated successors not yet added up."""
    numbers = dict(zip(states, range(len(states)), strict=True))
    if (to_state := column_named(table.names, "to_state")) is not None:
        return _read_to_state(table, to_state, numbers, faults)
    phis = columns_with_prefix(table.names, "phi_")
    targets = match_labels(list(phis), numbers, any_case=True)
    faults.add_where(targets < 0, lambda index: f"column phi_{list(phis)[index]}: no rows have that state")
    chances = table.numbers(list(phis.values()), faults, blank=0.0)
    listed = chances != 0
    successors = np.broadcast_to(np.maximum(targets, 0).astype(np.int32), listed.shape)[listed]
    return sparse.csr_array((chances[listed], successors, starts_of(listed.sum(axis=1))), (len(table), len(states)))


def _read_to_state(table: Table, column: int, states: dict[str, int], faults: Faults) -> sparse.csr_array:
    """Each distinct cell is read once: as a state's label if it is one, and otherwise as a list."""
    codes, texts, _ = table.coded(column)
    lines = np.zeros(len(texts), table.lines.dtype)
    lines[codes[::-1]] = table.lines[::-1]  # where each cell first occurs
    is_used = np.zeros(len(texts), bool)
    is_used[codes] = True
    lengths, whole = np.fromiter(map(len, texts), np.int64, len(texts)), np.full(len(texts), -1)
    short = lengths <= max(map(len, states)) + 1
    candidates = list(compress(texts, short.tolist()))
    whole[short] = look_up(list(map(unguarded, candidates)), states)
    is_list = is_used & (whole < 0) & (lengths > 0)

    # The entries of the lists come first, and then one for each cell that is a label.
    sizes = (whole >= 0).astype(np.int64)
    firsts = sizes.cumsum() - 1
    targets, probabilities = whole[whole >= 0], np.ones(sizes.sum())
    if is_list.any():
        from markovgames.formats.successor_lists import split_lists

        sizes[is_list], cells = split_lists(list(compress(texts, is_list.tolist())))
        cells = cells.set_axis(np.repeat(lines[is_list], sizes[is_list]))
        entries = Table.from_cells(2 * [table.names[column]], cells, unit=table.unit, decimal_comma=table.decimal_comma)
        firsts += len(entries)
        firsts[is_list] = starts_of(sizes[is_list])[:-1]
        targets = np.concatenate([_read_targets(entries, states, faults), targets])
        probabilities = np.concatenate([entries.numbers([1], faults)[:, 0], probabilities])
    taken = ranges(firsts[codes], sizes[codes])
    return sparse.csr_array((probabilities[taken], targets[taken], starts_of(sizes[codes])), (len(table), len(states)))


def _read_targets(entries: Table, states: dict[str, int], faults: Faults) -> np.ndarray:
    from markovgames.formats.successor_lists import unquoted

    codes, texts, _ = entries.coded(0)
    labels = cleaned(map(unquoted, texts))
    found = look_up(labels, states)
    # The last text stands for missing cells, of which there are none.
    if len(unknown := np.flatnonzero(found[:-1] < 0)):
        found[unknown] = match_labels([unguarded(texts[code]) for code in unknown], states)
    targets = found[codes]
    faults.add_where(
        targets < 0,
        lambda entry: f"{entries.place(entry, 0)}: unknown state {labels[codes[entry]]!r}, which has no rows",
    )
    return np.maximum(targets, 0)
