"""Excel workbooks (.xlsx)."""

import warnings
import zipfile
import zlib
from itertools import chain
from typing import Any, BinaryIO

import pandas as pd

from markovgames.errors import InvalidInput, TooLarge
from markovgames.formats.tables.labels import cleaned
from markovgames.formats.tables.numerals import INFINITY
from markovgames.formats.tables.table import TITLE_ROWS, Header, Table
from markovgames.runtime.extras import require_extra
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_576, 16_384, 32_767
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, SyntaxError, OSError)
_ADVICE = "save the table as CSV"


def read_workbook(file: BinaryIO, header: Header) -> Table:
    """The table of the one visible sheet that has a `header`. Formulas stand for their saved results."""
    sheets = [sheet for sheet in _open(file, results=False).worksheets if sheet.sheet_state == "visible"]
    found = [(sheet, *place) for sheet in sheets if (place := _find_header(sheet, header))]
    if not found:
        raise header.missing()
    if len(found) > 1:
        raise InvalidInput(
            f"the sheets {', '.join(repr(sheet.title) for sheet, *_ in found)} each hold such a table; "
            "hide the others, or pass pandas.read_excel(path, sheet_name=...) instead of the path"
        )
    sheet, header_row, names = found[0]
    require_memory(400 * sheet.max_row * len(names), f"a sheet of {sheet.max_row:,} rows", _ADVICE)
    body = {"min_row": header_row + 1, "max_col": len(names)}
    formulas = {
        cell.coordinate: str(cell.value)
        for row in sheet.iter_rows(**body)
        for cell in row
        if cell.data_type == "f" and names[cell.column - 1]
    }
    if formulas:
        sheet = _open(file, results=True)[sheet.title]
    for place, formula in formulas.items():
        if INFINITY.fullmatch(formula[1:]):  # Excel makes a formula of a typed -inf, and shows #NAME?
            sheet[place] = formula[1:]
        elif sheet[place].value is None and sheet[place].data_type == "n":
            raise InvalidInput(f"the formula in cell {place} has no result yet; open the file in Excel and save it")
    rows = range(header_row + 1, sheet.max_row + 1)
    cells: Any = pd.DataFrame(sheet.iter_rows(**body, values_only=True), rows, range(len(names)), dtype=object)
    for merged in sheet.merged_cells.ranges:  # a label that spans several rows belongs to each
        if merged.min_row > header_row and merged.min_col <= len(names):
            cells.loc[merged.min_row : merged.max_row, merged.min_col - 1] = cells.at[
                merged.min_row, merged.min_col - 1
            ]
    return Table.from_cells(names, cells, unit="row")


def write_workbook(frame: pd.DataFrame, file: BinaryIO) -> None:
    openpyxl = require_extra("openpyxl", "excel")
    if len(frame) >= _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        raise TooLarge(
            f"a sheet holds {_MOST_ROWS:,} rows by {_MOST_COLUMNS:,} columns, "
            f"and this table is {len(frame) + 1:,} by {frame.shape[1]:,}; {_ADVICE}"
        )
    texts = chain(frame.columns, *(column.tolist() for _, column in frame.select_dtypes(exclude="number").items()))
    if (longest := max(map(len, texts))) > _LONGEST_CELL:
        raise TooLarge(f"a sheet's cell holds {_LONGEST_CELL:,} characters, and one here has {longest:,}; {_ADVICE}")
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("table")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        # Left to itself, openpyxl takes =A1 for a formula and rounds numbers to 16 digits.
        if pd.isna(value) or value == "":
            return None
        made = openpyxl.cell.WriteOnlyCell(sheet, str(value))
        made.data_type = "s" if isinstance(value, str) else "n"
        return made

    sheet.append(list(map(cell, frame.columns)))
    for done, row in enumerate(frame.itertuples(index=False, name=None)):
        report_progress("writing the workbook", done, len(frame))
        sheet.append(list(map(cell, row)))
    workbook.save(file)


def _open(file: BinaryIO, results: bool) -> Any:
    """The workbook, with formulas' results or with the formulas themselves."""
    openpyxl = require_extra("openpyxl", "excel")
    try:
        with zipfile.ZipFile(file) as archive:
            require_memory(15 * sum(entry.file_size for entry in archive.infolist()), "this workbook", _ADVICE)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles that it cannot keep
            return openpyxl.load_workbook(file, data_only=results, keep_links=False)
    except TooLarge:
        raise
    except _DAMAGE as cause:
        raise InvalidInput(f"it is truncated, damaged or locked, or is not an .xlsx workbook ({cause})") from None


def _find_header(sheet: Any, header: Header) -> tuple[int, list[str]] | None:
    for number, row in enumerate(sheet.iter_rows(max_row=min(TITLE_ROWS, sheet.max_row), values_only=True), 1):
        names = cleaned("" if cell is None else str(cell) for cell in row)
        if header.accepts(names):
            return number, names[: max(column for column, name in enumerate(names) if name) + 1]
    return None
