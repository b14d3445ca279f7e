"""The kinds of file that hold a table, and how each is read and written."""

from collections.abc import Callable
from functools import partial
from typing import BinaryIO, NamedTuple

import pandas as pd

from markovgames.formats.cell_labels import guarded, literal
from markovgames.formats.dataframes import is_stata_name, read_stata, write_stata
from markovgames.formats.delimited import read_delimited, write_delimited
from markovgames.formats.header import Header
from markovgames.formats.spreadsheet import read_workbook, write_workbook
from markovgames.formats.table import Table


class TableKind(NamedTuple):
    name: str
    read: Callable[[BinaryIO, Header], Table]
    write: Callable[[pd.DataFrame, BinaryIO], None]
    spell: Callable[[str], str] = literal  # from a label's text to its cell
    is_column_name: Callable[[str], bool] = lambda name: "\n" not in name


CSV = TableKind("a CSV file", read_delimited, partial(write_delimited, separator=","), guarded)
DATAFRAME = CSV._replace(name="a table", spell=literal)
BY_SUFFIX = {
    ".csv": CSV,
    ".tsv": CSV._replace(name="a TSV file", write=partial(write_delimited, separator="\t")),
    ".xlsx": TableKind("a workbook", read_workbook, write_workbook),
    ".dta": TableKind("a Stata file", read_stata, write_stata, is_column_name=is_stata_name),
}
