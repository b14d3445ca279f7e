"""A table as users keep it, and the reading of its cells as labels and numbers."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from markovgames.errors import InvalidGame
from markovgames.model.faults import Faults

_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")  # 1,234 and 1.234 each have two readings


@dataclass(frozen=True)
class Table:
    names: list[str]  # the header, stripped
    cells: pd.DataFrame  # columns are numbered; the index is the line in the file
    decimal_comma: bool = False  # whether the file's kind suggests that 1,234 is a little over 1

    def place(self, row: int) -> str:
        return f"line {self.cells.index[row]}"

    def take(self, rows: np.ndarray) -> "Table":
        return Table(self.names, self.cells[rows], self.decimal_comma)

    def labels(self, column: int) -> tuple[np.ndarray, list[str]]:
        """Each row's code, and the distinct texts, stripped, in order of first appearance."""
        codes, raw = pd.factorize(self.cells[column], use_na_sentinel=False)
        texts = ["" if cell != cell else str(cell).strip() for cell in raw.tolist()]
        merged, distinct = pd.factorize(np.array(texts, dtype=object))
        return merged[codes], distinct.tolist()

    def is_blank(self, column: int) -> np.ndarray:
        if pd.api.types.is_float_dtype(self.cells[column]):
            return self.cells[column].isna().to_numpy()
        codes, texts = self.labels(column)
        return codes == (texts.index("") if "" in texts else -1)

    def numbers(self, columns: list[int], faults: Faults, blank: float | None = None) -> np.ndarray:
        """(rows, columns). An empty cell is `blank`, or a fault if that is None."""
        numbers = np.empty((len(self.cells), len(columns)))
        typed = {column: self.labels(column) for column in columns if self.cells[column].dtype.kind not in "fiu"}
        parse = number_parser([text for _, texts in typed.values() for text in texts], self.decimal_comma)
        for index, column in enumerate(columns):
            if column in typed:
                codes, texts = typed[column]
                numbers[:, index] = np.array([parse(text) for text in texts])[codes]
            else:
                numbers[:, index] = self.cells[column]
            if not np.isfinite(numbers[:, index]).all():
                if blank is not None:
                    numbers[self.is_blank(column), index] = blank
                faults.add_where(~np.isfinite(numbers[:, index]), self._bad_number(column))
        return numbers

    def _bad_number(self, column: int) -> Callable[[int], str]:
        def describe(row: int) -> str:
            cell = self.cells[column].iloc[row]
            return f"{self.place(row)}, column {self.names[column]}: {explain_number('' if cell != cell else str(cell).strip())}"

        return describe


def number_parser(texts: list[str], decimal_comma: bool) -> Callable[[str], float]:
    """A reader of numbers, fractions and percentages that gives NaN for all else, and for what `texts` leave ambiguous."""
    commas = [text for text in texts if "," in text and _DECIMAL_COMMA.fullmatch(text)]
    uses_commas = bool(commas) and (decimal_comma or not all(map(_GROUPED.fullmatch, commas)))

    def parse(text: str) -> float:
        text = text.replace("−", "-")
        if _GROUPED.fullmatch(text) and ("," in text) != uses_commas:
            return np.nan
        text = text.replace(",", ".") if uses_commas else text
        top, slash, bottom = text.removesuffix("%").partition("/")
        try:
            return (
                np.nan
                if "_" in text
                else float(top) / (float(bottom) if slash else 1) / (100 if text.endswith("%") else 1)
            )
        except (ValueError, ZeroDivisionError):
            return np.nan

    return parse


def explain_number(text: str) -> str:
    if _GROUPED.fullmatch(text):
        return f"{text!r} is ambiguous; write it without a thousands separator, or with the table's one decimal mark"
    return f"{text!r} is not a finite number" if text else "the cell is empty"


def match_label(text: str, numbers: dict[str, int]) -> int:
    """The number of the label that a header names, in its own or else the only other letter case; -1 if none."""
    if text in numbers:
        return numbers[text]
    matches = [number for label, number in numbers.items() if label.casefold() == text.casefold()]
    return matches[0] if len(matches) == 1 else -1


def columns_with_prefix(names: list[str], prefix: str) -> dict[str, int]:
    """{what follows the prefix: column}"""
    found: dict[str, int] = {}
    for column, name in enumerate(names):
        if name.lower().startswith(prefix) and found.setdefault(name[len(prefix) :].strip(), column) != column:
            raise InvalidGame(f"the header has the column {name!r} twice")
    return found


def column_named(names: list[str], wanted: str) -> int | None:
    columns = [column for column, name in enumerate(names) if re.sub(r"[ -]", "_", name.lower()) == wanted]
    if len(columns) > 1:
        raise InvalidGame(f"the header has the column {wanted!r} twice")
    return columns[0] if columns else None
