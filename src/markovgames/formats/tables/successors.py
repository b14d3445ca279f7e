"""The transitions of a game table: `phi_<state>` columns, or `to_state` cells such as `A: 0.4, B: 0.6`."""

import csv
import io
import re
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from markovgames.errors import InvalidGame, InvalidInput
from markovgames.formats.tables.labels import cleaned, guarded, look_up, match_labels, unguarded
from markovgames.formats.tables.table import Table, column_named, columns_with_prefix, read_in_blocks
from markovgames.model.runs import ranges, starts_of
from markovgames.model.validation import Faults
from markovgames.runtime.compilation import kernel, subroutine

_FIELD, _RECORD = 0x1F, 0x1E  # ASCII's own separators
_SPACE, _COLON, _COMMA, _SEMICOLON, _OPEN, _CLOSE, _QUOTE, _APOSTROPHE, _ZERO, _ONE, _NINE = b" :,;{}\"'019"
_NEEDS_QUOTES = re.compile(r"^[{'\"]|:")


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


def quoted(label: str) -> str:
    """A label as a list holds it. sgamesolver takes off double quotes, and no others."""
    if _NEEDS_QUOTES.search(label) or guarded(label) != label or label.startswith(("+", "-")):
        return '"' + label.replace('"', '""') + '"'
    return label


def unquoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1].replace(2 * text[0], text[0])
    return text


def split_lists(cells: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """The number of entries in each cell, and all the entries' labels and probabilities."""
    joined = chr(_RECORD).join([*cells, ""]).encode(errors="replace")
    text = np.frombuffer(joined, np.uint8)
    stops = np.flatnonzero(text == _RECORD)
    if len(stops) != len(cells) or _FIELD in joined:
        raise InvalidInput("the to_state column holds control characters")
    sizes, records = np.empty(len(cells), np.int64), np.empty(len(text) + 3 * len(cells), np.uint8)
    used = _write_records(text, stops, sizes, records)
    options: dict[str, Any] = {"sep": chr(_FIELD), "lineterminator": chr(_RECORD), "quoting": csv.QUOTE_NONE}
    return sizes, read_in_blocks(
        io.BytesIO(records[:used].data), names=[0, 1], dtype={0: object}, na_filter=False, **options
    )


@subroutine
def _after_quotes(text: np.ndarray, first: int, stop: int) -> int:
    """Where a quoted label at `first` ends, or `first` if there is none. A doubled quote is part of the label."""
    if text[first] == _QUOTE or text[first] == _APOSTROPHE:
        at = first + 1
        while at < stop:
            if text[at] == text[first]:
                if text[at + 1] != text[first]:
                    return at + 1
                at += 1
            at += 1
    return first


@subroutine
def _is_decimal_comma(text: np.ndarray, comma: int, stop: int) -> bool:
    """True in `A: 0,4, B: 0,6`, where digits follow, but not in `1: 0.4,2: 0.6`, where they are the next label."""
    if not _ZERO <= text[comma + 1] <= _NINE:
        return False
    at = comma + 1
    while at < stop and text[at] != _COLON and text[at] != _COMMA and text[at] != _SEMICOLON:
        at += 1
    return text[at] != _COLON


@subroutine
def _find_entry(text: np.ndarray, first: int, stop: int) -> tuple[int, int]:
    """The colon (or -1) and the end of the entry at `first`. Commas before a colon belong to the label."""
    colon = -1
    for at in range(_after_quotes(text, first, stop), stop):
        if text[at] == _COLON:
            colon = at
        elif colon >= 0 and (text[at] == _SEMICOLON or (text[at] == _COMMA and not _is_decimal_comma(text, at, stop))):
            return colon, at
    return colon, stop


@kernel
def _write_records(text: np.ndarray, stops: np.ndarray, sizes: np.ndarray, records: np.ndarray) -> int:
    """Write a record of two fields for each entry of the cells that end at `stops`. Returns the bytes written."""
    used = 0
    for cell in range(len(stops)):
        at, stop = stops[cell - 1] + 1 if cell else 0, stops[cell]
        if text[at] == _OPEN and text[stop - 1] == _CLOSE:
            at, stop = at + 1, stop - 1
        sizes[cell] = 0
        while at < stop:
            if text[at] <= _SPACE:
                at += 1
                continue
            colon, end = _find_entry(text, at, stop)
            for source in range(at, end):
                records[used] = _FIELD if source == colon else text[source]
                used += 1
            if colon < 0:
                records[used] = _FIELD
                used += 1
                if sizes[cell] == 0:  # a label on its own is certain
                    records[used] = _ONE
                    used += 1
            records[used] = _RECORD
            used += 1
            sizes[cell] += 1
            at = end + 1
    return used
