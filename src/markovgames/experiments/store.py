"""A sweep's folder: a file for each finished run, named by all that it depends on, and the table of results."""

import json
from os import PathLike
from pathlib import Path

import pandas as pd

from markovgames.errors import InvalidInput
from markovgames.experiments.trial import Outcome
from markovgames.formats.atomic import replacing
from markovgames.formats.files import save_results

TABLE = "results.csv"


class Store:
    def __init__(self, folder: str | PathLike[str]) -> None:
        self._table, self._runs = Path(folder).expanduser() / TABLE, Path(folder).expanduser() / "runs"
        if self._table.exists() and not self._runs.is_dir():
            raise InvalidInput(f"{self._table} is not from a sweep, and would be overwritten; choose another folder")
        self._runs.mkdir(parents=True, exist_ok=True)

    def read(self, key: str) -> Outcome | None:
        """A damaged file counts as missing, so its run is done again."""
        try:
            record = json.loads((self._runs / f"{key}.json").read_bytes())
            return Outcome(dict(record["measures"]), record["game"])
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return None

    def write(self, key: str, parameters: dict[str, object], outcome: Outcome) -> None:
        with replacing(self._runs / f"{key}.json") as file:
            file.write(json.dumps({"parameters": parameters, **outcome._asdict()}).encode())

    def write_table(self, table: pd.DataFrame) -> None:
        save_results(table, self._table)
