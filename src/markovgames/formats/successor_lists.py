"""Cells such as `A: 0.4, B: 0.6`. A kernel cuts them into entries, since a large table has millions."""

import csv
import io
import re
from typing import Any

import numpy as np
import pandas as pd

from markovgames.errors import InvalidInput
from markovgames.formats.cell_labels import guarded
from markovgames.formats.table import read_in_blocks
from markovgames.runtime.compilation import kernel, subroutine

_FIELD, _RECORD = 0x1F, 0x1E  # ASCII's own separators
_SPACE, _COLON, _COMMA, _SEMICOLON, _OPEN, _CLOSE, _QUOTE, _APOSTROPHE, _ZERO, _ONE, _NINE = b" :,;{}\"'019"
_NEEDS_QUOTES = re.compile(r"^[{'\"]|:")


def quoted(label: str) -> str:
    """A label as a list holds it."""
    if _NEEDS_QUOTES.search(label) or guarded(label) != label or label.startswith(("+", "-")):
        return "'" + label.replace("'", "''") + "'"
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
