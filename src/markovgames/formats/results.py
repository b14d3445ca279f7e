"""Writing tables of results, such as panels and sweeps, which are read by people and not by `load`."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from markovgames.errors import InvalidInput
from markovgames.formats.atomic import replacing
from markovgames.formats.files import check_destination
from markovgames.formats.table_kinds import BY_SUFFIX, TableKind
from markovgames.model.labels import label_array, label_text


def results_kind(path: str | PathLike[str]) -> TableKind:
    if Path(path).suffix.lower() not in BY_SUFFIX:
        raise InvalidInput(f"{path}: a table's name must end in one of {', '.join(BY_SUFFIX)}")
    return BY_SUFFIX[check_destination(path)]


def save_results(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Labels that look like formulas stay text."""
    kind, cells = results_kind(path), frame.copy(deep=False)
    for name, column in frame.select_dtypes(exclude="number").items():
        codes, labels = pd.factorize(column)
        texts: Any = label_array([*(kind.spell(label_text(label)) for label in labels), ""])  # missing cells have -1
        cells[name] = texts[codes]
    with replacing(path) as file:
        kind.write(cells.rename(columns=lambda name: kind.spell(str(name))), file)
