"""A table as users keep it: its header and columns, and the reading of its cells as labels and numbers."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd

from markovgames.errors import InvalidInput
from markovgames.formats.tables.labels import cell_text, cleaned, unguarded
from markovgames.formats.tables.numerals import explain_number, number_parser
from markovgames.model.validation import Faults

TITLE_ROWS = 100  # how far down a header may be
_OURS = re.compile(r"(to_)?state|(end_|initial_)?probability|horizon|player|action|step|num_steps|valid_for")
_SAMPLE = 10_000
# Before 3.1, pandas drops a number's last digits unless it is asked not to.
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if pd.__version__.startswith(("2.", "3.0.")) else {}


def read_in_blocks(file: BinaryIO, **options: Any) -> pd.DataFrame:
    """`pandas.read_csv`, which is fastest when it types each block of rows alone. `Table` takes the mixed columns."""
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(file, **_EXACT, **options)


class Coded(NamedTuple):
    """A column that is not all numbers. Python looks at each distinct cell, never at each row."""

    codes: np.ndarray  # (rows,) into the next two
    texts: list[str]  # cleaned; "" is an empty cell
    numbers: np.ndarray  # NaN unless the cell is a number already


def _coded(cells: np.ndarray) -> Coded:
    sample = cells[:: max(1, len(cells) // _SAMPLE)]
    # Where lists of successors do not repeat, hashing them would take as long as parsing did, and save nothing.
    is_lists = len(cells) > _SAMPLE and ":" in str(sample[-1]) and len(set(sample)) == len(sample)
    if is_lists and pd.api.types.infer_dtype(cells, skipna=False) == "string":
        codes, distinct = np.arange(len(cells)), cells
    else:
        codes, distinct = pd.factorize(cells)
    values = distinct.tolist()
    if pd.api.types.infer_dtype(distinct) == "string":
        numbers = np.full(len(values), np.nan)
    else:
        numbers = np.array([cell if isinstance(cell, Real) and type(cell) is not bool else np.nan for cell in values])
        values = list(map(cell_text, values))
    # Missing cells have the code -1.
    return Coded(codes, cleaned([*values, ""]), np.append(numbers.astype(float), np.nan))


@dataclass(frozen=True)
class Table:
    names: list[str]  # the header, cleaned
    columns: list[np.ndarray | Coded]
    lines: np.ndarray  # what messages call each row
    unit: str = "line"
    decimal_comma: bool = False  # whether the file's kind suggests that 1,234 is a little over 1

    @classmethod
    def from_cells(cls, names: Sequence[str], cells: pd.DataFrame, **options: Any) -> "Table":
        """The index of `cells` gives the lines."""
        arrays = (np.asarray(column) for _, column in cells.items())
        columns = [array if array.dtype.kind in "fiu" else _coded(array) for array in arrays]
        return cls(cleaned(names), columns, cells.index.to_numpy(), **options)

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int, column: int | None = None) -> str:
        return f"{self.unit} {self.lines[row]}" + ("" if column is None else f", column {self.names[column]}")

    def take(self, rows: np.ndarray) -> "Table":
        columns = [
            column._replace(codes=column.codes[rows]) if isinstance(column, Coded) else column[rows]
            for column in self.columns
        ]
        return replace(self, columns=columns, lines=self.lines[rows])

    def coded(self, column: int) -> Coded:
        cells = self.columns[column]
        return cells if isinstance(cells, Coded) else _coded(cells)

    def text(self, row: int, column: int) -> str:
        codes, texts, _ = self.take(np.array([row])).coded(column)
        return texts[codes[0]]

    def labels(self, column: int) -> tuple[np.ndarray, list[str]]:
        """Each row's code, and the distinct labels in order of first appearance."""
        codes, texts, _ = self.coded(column)
        codes, used = pd.factorize(codes)
        merged, labels = pd.factorize(np.array([unguarded(texts[code]) for code in used.tolist()], dtype=object))
        return merged[codes], labels.tolist()

    def is_blank(self, column: int) -> np.ndarray:
        cells = self.columns[column]
        if isinstance(cells, Coded):
            return ~np.fromiter(map(bool, cells.texts), bool, len(cells.texts))[cells.codes]
        return np.isnan(cells)

    def parse(self, columns: list[int]) -> np.ndarray:
        """(rows, columns), with NaN for each cell that is not a number."""
        coded = [cells for column in columns if isinstance(cells := self.columns[column], Coded)]
        typed = (cells.texts[code] for cells in coded for code in np.flatnonzero(np.isnan(cells.numbers)))
        parse = number_parser(typed, self.decimal_comma)
        numbers = np.empty((len(self), len(columns)))
        for index, column in enumerate(columns):
            cells = self.columns[column]
            numbers[:, index] = _parsed(cells, parse) if isinstance(cells, Coded) else cells
        return numbers

    def numbers(self, columns: list[int], faults: Faults, blank: float | None = None) -> np.ndarray:
        """(rows, columns), all finite. An empty cell is `blank`, or a fault if that is None."""
        numbers = self.parse(columns)
        for index, column in enumerate(columns):
            if not np.isfinite(numbers[:, index]).all():
                if blank is not None:
                    numbers[self.is_blank(column), index] = blank
                faults.add_where(~np.isfinite(numbers[:, index]), self.bad_number(column))
        return numbers

    def probabilities(self, column: int, faults: Faults, blank: float | None = None) -> np.ndarray:
        numbers = self.numbers([column], faults, blank)[:, 0]
        # Other programs leave entries like -1e-17, which mean 0.
        faults.add_where(
            numbers < -1e-12, lambda row: f"{self.place(row, column)}: {numbers[row]:g} is not a probability"
        )
        return np.maximum(numbers, 0)

    def whole_numbers(self, column: int, least: int) -> np.ndarray:
        faults = Faults(InvalidInput)
        numbers = self.numbers([column], faults)[:, 0]
        faults.raise_any()
        faults.add_where(
            (numbers < least) | (numbers > 2**53) | (numbers != np.floor(numbers)),
            lambda row: f"{self.place(row, column)}: {numbers[row]:g} is not a whole number from {least} up",
        )
        faults.raise_any()
        return numbers.astype(np.int64)

    def setting(self, name: str) -> int | None:
        """The count that a column states for the whole table, on any of its rows or repeated on several."""
        if (column := column_named(self.names, name)) is None or (blank := self.is_blank(column)).all():
            return None
        filled = self.take(np.flatnonzero(~blank))
        counts = filled.whole_numbers(column, least=1)
        if other := int((counts != counts[0]).argmax()):
            raise InvalidInput(
                f"{filled.place(other, column)}: {counts[other]} differs from {counts[0]} on {filled.place(0)}, "
                f"and a table has one {name}"
            )
        return int(counts[0])

    def without_empty_rows(self, columns: list[int]) -> "Table":
        """Without the rows that are empty in all of `columns`, nor notes at the end that an empty row sets off."""
        filled = np.zeros(len(self), np.int32)
        for column in columns:
            filled += ~self.is_blank(column)
        if filled.all():
            return self
        last_of_body = np.flatnonzero(filled > 1).max(initial=-1)
        if last_of_body >= 0 and len(gaps := np.flatnonzero(filled[last_of_body:] == 0)):
            filled[last_of_body + gaps[0] :] = 0
        return self.take(np.flatnonzero(filled))

    def bad_number(self, column: int) -> Callable[[int], str]:
        return lambda row: f"{self.place(row, column)}: {explain_number(self.text(row, column))}"


def _parsed(cells: Coded, parse: Callable[[str], float]) -> np.ndarray:
    numbers = cells.numbers.copy()
    typed = np.flatnonzero(np.isnan(numbers))
    numbers[typed] = [parse(cells.texts[code]) for code in typed.tolist()]
    return numbers[cells.codes]


class Header(NamedTuple):
    """What tells the header of one kind of table from the titles above it."""

    accepts: Callable[[list[str]], bool]
    expected: str

    def missing(self) -> InvalidInput:
        return InvalidInput(f"found no header; {self.expected}")


def plain_name(name: str) -> str:
    return re.sub(r"[\s-]", "_", name.lower())


def is_our_column(name: str) -> bool:
    """Whether a game table or a policy table gives this column a meaning."""
    return bool(_OURS.fullmatch(plain_name(name))) or name.lower().startswith(("a_", "u_", "phi_"))


def has_prefix(names: list[str], prefix: str) -> bool:
    return any(name.lower().startswith(prefix) for name in names)


def columns_with_prefix(names: list[str], prefix: str) -> dict[str, int]:
    """{what follows the prefix: column}"""
    found: dict[str, int] = {}
    for column, name in enumerate(names):
        if name.lower().startswith(prefix) and found.setdefault(name[len(prefix) :].strip(), column) != column:
            raise InvalidInput(f"the header has the column {name!r} twice")
    return found


def column_named(names: list[str], wanted: str) -> int | None:
    columns = [column for column, name in enumerate(names) if plain_name(name) == wanted]
    if len(columns) > 1:
        raise InvalidInput(f"the header has the column {wanted!r} twice")
    return columns[0] if columns else None
