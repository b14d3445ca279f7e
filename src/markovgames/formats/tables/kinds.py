"""The kinds of file that hold a table, and how each is read and written."""

from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import pandas as pd

from markovgames.formats.tables.dataframes import is_stata_name, read_stata, write_stata
from markovgames.formats.tables.delimited import read_delimited, write_delimited
from markovgames.formats.tables.labels import guarded, literal
from markovgames.formats.tables.spreadsheet import read_workbook, write_workbook
from markovgames.formats.tables.table import Header, Table
from markovgames.model.labels import label_array, label_text


class TableKind(NamedTuple):
    name: str
    read: Callable[[BinaryIO, Header], Table]
    write: Callable[[pd.DataFrame, BinaryIO], None]
    spell: Callable[[str], str] = literal  # from a label's text to its cell
    is_column_name: Callable[[str], bool] = lambda name: "\n" not in name

    def spell_all(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The frame with text for all that is not a number, in which what looks like a formula stays text."""
        cells = frame.copy(deep=False)
        for name, column in frame.select_dtypes(exclude="number").items():
            codes, labels = pd.factorize(column)
            texts: Any = label_array([*(self.spell(label_text(label)) for label in labels), ""])  # missing cells: -1
            cells[name] = texts[codes]
        return cells.rename(columns=lambda name: self.spell(str(name)))


CSV = TableKind("a CSV file", read_delimited, partial(write_delimited, separator=","), guarded)
DATAFRAME = CSV._replace(name="a table", spell=literal)
BY_SUFFIX = {
    ".csv": CSV,
    ".tsv": CSV._replace(name="a TSV file", write=partial(write_delimited, separator="\t")),
    ".xlsx": TableKind("a workbook", read_workbook, write_workbook),
    ".dta": TableKind("a Stata file", read_stata, write_stata, is_column_name=is_stata_name),
}
