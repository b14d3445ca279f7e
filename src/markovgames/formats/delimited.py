"""Reading CSV and its relatives into a `Table`."""

import csv
import io
import os
import re
from collections.abc import Callable
from itertools import islice
from typing import BinaryIO

import charset_normalizer
import pandas as pd

from markovgames.errors import InvalidGame
from markovgames.formats.table import Table
from markovgames.runtime.memory import require_memory

_SEPARATORS = ",;\t|"
_TITLE_LINES = 100
_NUMERIC = ("u_", "phi_")


def read_delimited(file: BinaryIO, is_header: Callable[[list[str]], bool]) -> Table:
    """The table under the first line that `is_header` accepts with any of the usual separators."""
    require_memory(
        10 * os.fstat(file.fileno()).st_size,
        "reading this table",
        "build the game with Game.from_rows and save it",
    )
    decoded = charset_normalizer.from_bytes(
        file.read(), cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=10
    ).best()
    if decoded is None:
        raise InvalidGame("it is neither a saved game nor text in UTF-8, UTF-16 or Windows-1252")
    text = str(decoded)
    lines = list(islice(io.StringIO(text[: 1 << 24], newline=""), 2 * _TITLE_LINES))
    header_line, separator, names = _find_header(lines, is_header)
    width = max(len(_split(line, separator)) for line in lines[header_line - 1 :])
    try:
        cells = pd.read_csv(
            io.BytesIO(text[sum(map(len, lines[:header_line])) :].encode()),
            sep=separator,
            names=range(width),
            dtype={
                column: object
                for column in range(width)
                if not (names[column:] or [""])[0].lower().startswith(_NUMERIC)
            },
            keep_default_na=False,
            na_values={column: [""] for column, name in enumerate(names) if name.lower().startswith(_NUMERIC)},
            skip_blank_lines=False,
            skipinitialspace=True,
            float_precision="round_trip",
            low_memory=False,
        )
    except pd.errors.ParserError as cause:
        found = re.search(r"in line (\d+)|starting at row (\d+)", str(cause))
        if not found:
            raise InvalidGame(f"it cannot be read as a table ({cause})") from None
        if found[1]:
            raise _too_wide(header_line + int(found[1]), separator) from None
        raise InvalidGame(
            f"line {header_line + int(found[2]) + 1}: a quote is never closed; is the file truncated?"
        ) from None
    cells.index += header_line + 1
    table = Table(names + [""] * (width - len(names)), cells, decimal_comma=separator == ";")
    _check_widths(table, text, separator)
    return table


def _split(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _find_header(lines: list[str], is_header: Callable[[list[str]], bool]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        for separator in _SEPARATORS:
            if is_header(names := _split(line, separator)):
                return number, separator, names
    raise InvalidGame(
        f"no header in the first {_TITLE_LINES} lines; a table has the columns state, a_<player>, u_<player> and to_state"
    )


def _too_wide(line: int, separator: str) -> InvalidGame:
    return InvalidGame(
        f"line {line} has more cells than the header; put quotes around any cell that holds {separator!r}"
    )


def _check_widths(table: Table, text: str, separator: str) -> None:
    """An unquoted list of successors spills to the right, and a file cut short would seem to end the game."""
    named = max(column for column, name in enumerate(table.names) if name) + 1
    for column in range(named, len(table.names)):
        if not (blank := table.is_blank(column)).all():
            raise _too_wide(table.cells.index[blank.argmin()], separator)
    if len(table.cells) > 1 and not text.endswith(("\n", "\r")):
        last = _split(text[max(text.rfind("\n"), text.rfind("\r")) + 1 :], separator)
        if (
            len(last) > 1
            and any(last)
            and not any(last[named - 1 :])
            and table.is_blank(named - 1)[:-1].sum() <= 1
            and last[0].lower() != "delta"
        ):
            raise InvalidGame(
                f"{table.place(-1)} stops short, so the file may be truncated; if it is whole, end it with a line break"
            )
