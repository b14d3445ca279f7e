"""CSV and its relatives."""

import csv
import io
import re
from collections.abc import Collection
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from markovgames.errors import InvalidInput
from markovgames.formats.tables.table import TITLE_ROWS, Coded, Header, Table, plain_name, read_in_blocks
from markovgames.formats.text import read_text

_SEPARATORS = ",;\t|"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_NUMERIC = re.compile(r"u_|phi_|(end_|initial_)?probability$")


def read_delimited(file: BinaryIO, header: Header) -> Table:
    """The table under the first line that is a `header` with any of the usual separators."""
    text = read_text(file)
    lines = [line[0] for line in islice(_LINE.finditer(text), 2 * TITLE_ROWS)]
    header_line, separator, names = _find_header(lines, header)
    first_rows = [_split(line, separator) for line in lines[header_line - 1 :]]
    # A spare column catches a line that is too long, which pandas may cut short if it opens a block.
    width = max(map(len, first_rows)) + 1
    names += [""] * (width - len(names))
    data, start = text.encode(), len("".join(lines[:header_line]).encode())

    def parse(numeric: Collection[int]) -> Table:
        cells = _read_cells(data, start, separator, width, numeric, header_line)
        return Table.from_cells(names, cells, decimal_comma=separator == ";")

    numeric = [column for column, name in enumerate(names) if _NUMERIC.match(plain_name(name))]
    table = parse(numeric)
    typed = [cells for column in numeric if isinstance(cells := table.columns[column], Coded)]
    if any("," in cell for cells in typed for cell in cells.texts) and _has_parsed_numbers(table, numeric):
        table = parse(())  # beside decimal commas, a cell that seems to hold 1.2 may hold 1.200
    _check_widths(table, text, separator, first_rows)
    return table


def write_delimited(frame: pd.DataFrame, file: BinaryIO, separator: str) -> None:
    """In UTF-8. Excel reads accents rightly only after a byte-order mark, which plain ASCII can do without."""
    texts = chain(frame.columns, *(column.tolist() for _, column in frame.select_dtypes(exclude="number").items()))
    encoding = "utf-8" if all(map(str.isascii, texts)) else "utf-8-sig"
    frame.to_csv(file, sep=separator, index=False, encoding=encoding, lineterminator="\n")


def _has_parsed_numbers(table: Table, numeric: Collection[int]) -> bool:
    columns = (table.columns[column] for column in numeric)
    return any(not isinstance(cells, Coded) or not np.isnan(cells.numbers).all() for cells in columns)


def _split(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _find_header(lines: list[str], header: Header) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:TITLE_ROWS], 1):
        for separator in _SEPARATORS:
            if header.accepts(names := _split(line, separator)):
                return number, separator, names
    raise header.missing() if lines else InvalidInput("the file is empty")


def _read_cells(
    data: bytes, start: int, separator: str, width: int, numeric: Collection[int], header_line: int
) -> pd.DataFrame:
    """The cells from the byte `start` on, indexed by line. Only the columns `numeric` may become numbers."""
    texts: dict[Any, Any] = dict.fromkeys(set(range(width)).difference(numeric), object)
    blanks: dict[Any, list[str]] = {column: [""] for column in numeric}
    (body := io.BytesIO(data)).seek(start)
    try:
        cells = read_in_blocks(
            body,
            sep=separator,
            names=range(width),
            dtype=texts,
            keep_default_na=False,
            na_values=blanks,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as cause:
        if found := re.search(r"in line (\d+)", str(cause)):
            raise _too_wide(header_line + int(found[1]), separator) from None
        if found := re.search(r"starting at row (\d+)", str(cause)):
            line = header_line + int(found[1]) + 1
            raise InvalidInput(f"line {line}: a quote is never closed; is the file truncated?") from None
        raise InvalidInput(f"it cannot be read as a table ({cause})") from None
    breaks = np.zeros(len(cells), np.int64)
    if data.find(b'"', start) >= 0 and data.count(b"\n", start) > len(cells):  # some cells hold line breaks
        for _, column in cells.select_dtypes(exclude="number").items():
            breaks += column.fillna("").astype(str).str.count("\n").to_numpy()
    return cells.set_axis(header_line + 1 + np.arange(len(cells)) + breaks.cumsum() - breaks)


def _too_wide(line: int, separator: str) -> InvalidInput:
    return InvalidInput(
        f"line {line} has more cells than the header; put quotes around any cell that holds {separator!r}"
    )


def _check_widths(table: Table, text: str, separator: str, first_rows: list[list[str]]) -> None:
    """An unquoted list of successors spills to the right, and a line cut short would seem to end the game."""
    named = max(column for column, name in enumerate(table.names) if name) + 1
    for column in range(named, len(table.names)):
        if not (blank := table.is_blank(column)).all():
            raise _too_wide(table.lines[blank.argmin()], separator)

    def is_short(row: list[str]) -> bool:
        return 1 < len(row) < named and any(row) and "delta" not in map(str.lower, row)

    unfinished = _split(text[max(text.rfind("\n"), text.rfind("\r")) + 1 :], separator)
    is_habit = any(map(is_short, first_rows[:-1]))
    if is_short(unfinished) and table.is_blank(named - 1)[-1] and not is_habit:
        raise InvalidInput(
            f"{table.place(-1)} stops short, so the file may be truncated; if it is whole, end it with a line break"
        )
