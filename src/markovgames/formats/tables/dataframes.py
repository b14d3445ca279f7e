"""DataFrames, and the Stata files that pandas reads and writes."""

import io
import os
import re
import struct
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from markovgames.errors import InvalidInput
from markovgames.formats.tables.labels import cleaned
from markovgames.formats.tables.successors import quoted
from markovgames.formats.tables.table import Header, Table, is_our_column
from markovgames.model.labels import label_text
from markovgames.runtime.memory import require_memory

_STATA_NAME = re.compile(r"(?:[A-Za-z0-9_]|(?![\x00-\xbf])\w){1,32}")
_DAMAGE = (ValueError, struct.error, LookupError, TypeError, OverflowError, EOFError, StopIteration, OSError)


def read_frame(frame: pd.DataFrame, header: Header) -> Table:
    """Messages name a row by its index. A named index counts among the columns."""
    if not isinstance(frame, pd.DataFrame):
        raise InvalidInput(f"expected a file's path or a pandas DataFrame, not a {type(frame).__name__}")
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    if not header.accepts(names := cleaned(map(str, frame.columns))):
        raise header.missing()
    cells = frame.copy(deep=False)
    for number, (_, column) in enumerate(frame.items()):
        kinds = set(map(type, column.to_numpy())) if column.dtype == object else ()
        if any(issubclass(kind, Mapping | list | np.ndarray) for kind in kinds):
            cells.isetitem(number, column.map(_hashable).to_numpy())
    return Table.from_cells(names, cells, unit="row")


def _hashable(cell: Any) -> Any:
    """A dictionary of successors becomes the list that a file would hold."""
    if isinstance(cell, Mapping):
        return ", ".join(f"{quoted(label_text(state))}: {probability}" for state, probability in cell.items())
    return label_text(tuple(cell)) if isinstance(cell, list | np.ndarray) else cell


def read_stata(file: BinaryIO, header: Header) -> Table:
    """Value labels stand for their codes, and rows count from 1 as in Stata."""
    require_memory(10 * os.fstat(file.fileno()).st_size, "reading this file", "use arrays, and save them as .zip")
    try:
        frame = _stata_frame(io.BytesIO(file.read()))
    except _DAMAGE as cause:
        if repeated := re.search(r"Value labels for column (\S+) are not unique", str(cause)):
            raise InvalidInput(
                f"two codes of the column {repeated[1]} share a value label; give each its own"
            ) from None
        raise InvalidInput(f"it is truncated or damaged, or is not a Stata file ({cause})") from None
    for name in frame.select_dtypes(np.float32):  # Stata's default type, in which 0.95 is 0.949999988
        frame[name] = frame[name].to_numpy().astype(str).astype(float)
    return read_frame(frame.set_axis(range(1, len(frame) + 1)), header)


def _stata_frame(file: BinaryIO) -> pd.DataFrame:
    """Only our own columns get their value labels, since pandas refuses those that repeat, as notes may."""
    with pd.read_stata(file, iterator=True) as reader:
        names = list(reader.variable_labels())
    parts = []
    for is_ours in (True, False):
        if columns := [name for name in names if is_our_column(name) == is_ours]:
            file.seek(0)
            parts.append(pd.read_stata(file, columns=columns, convert_dates=False, convert_categoricals=is_ours))
    return pd.concat(parts, axis=1)


def is_stata_name(name: str) -> bool:
    return bool(_STATA_NAME.fullmatch(name))


def write_stata(frame: pd.DataFrame, file: BinaryIO) -> None:
    try:
        frame.to_stata(file, write_index=False, version=None)
    except ValueError as cause:
        raise InvalidInput(f"a Stata file cannot hold this table ({cause})") from None
