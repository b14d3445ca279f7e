"""A sweep's folder: a file for each finished run, named by all that it depends on, and the table of results."""

import json
from contextlib import suppress
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from markovgames.errors import InvalidInput
from markovgames.experiments.grid import Parameters, as_entries, has_code, split
from markovgames.experiments.inputs import Stamps
from markovgames.experiments.sources import GameSource, digest
from markovgames.experiments.trial import RunResult
from markovgames.formats.atomic import replacing
from markovgames.formats.files import save_results
from markovgames.model.game import Game
from markovgames.runtime.digests import PACKAGE_FOLDER

TABLE = "results.csv"
_VERSION1_DIGEST = "cafae4807b22b6449bd02546525e11e3"
_LARGEST_REWARD_OVER_VALUE = 1e3


class Store:
    """Keeps `runs`, each of which is known by its place in the list."""

    def __init__(self, folder: str | PathLike[str], source: GameSource, task: str, runs: list[Parameters]) -> None:
        self._table, self._folder = Path(folder).expanduser() / TABLE, Path(folder).expanduser() / "runs"
        if self._table.exists() and not self._folder.is_dir():
            raise InvalidInput(f"{self._table} is not from a sweep, and would be overwritten; choose another folder")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._source, self._task, self._runs, self._stamps = source, task, runs, Stamps()
        self._keys = [digest([_library_digest(), source.identity, task, sorted(run.items())]) for run in runs]
        self._stored = {file.stem for file in self._folder.glob("*.json")}

    def read(self, index: int) -> RunResult | None:
        """The run, if it is stored, did not fail, and all that it depends on is as it was."""
        source, key = self._source, self._keys[index]
        own, options = split(self._runs[index])
        if is_old := bool(self._stored) and key not in self._stored:
            key = _version1_key(source, self._task, self._runs[index])
        if key not in self._stored:
            return None
        with suppress(Exception):  # the file is damaged, or the game fails to build, which its run will report
            record = json.loads((self._folder / f"{key}.json").read_bytes())
            result = RunResult(dict(record["measures"]), record["game"])
            # A user's function may read anything, so only building its game again shows whether that changed.
            if (
                result.game == (source.identity or source.build(own)[1])
                and all(self._stamps[name] == stamp for name, stamp in record.get("inputs", {}).items())
                and (not is_old or _still_holds(result.measures, source.build(own)[0], source, options))
            ):
                return result
        return None

    def write(self, index: int, result: RunResult) -> None:
        record = {"parameters": as_entries(self._runs[index]), **result._asdict()}
        record["inputs"] = {name: self._stamps[name] for name in result.inputs}
        with replacing(self._folder / f"{self._keys[index]}.json") as file:
            file.write(json.dumps(record).encode())

    def write_table(self, table: pd.DataFrame) -> None:
        save_results(table, self._table)


@cache
def _library_digest() -> str:
    return digest([file.read_bytes() for file in sorted(PACKAGE_FOLDER.rglob("*.py"))])


def _version1_key(source: GameSource, task: str, parameters: Parameters) -> str:
    return digest([_VERSION1_DIGEST, source.identity, task, sorted(parameters.items())])


def _still_holds(measures: dict[str, Any], game: object, source: GameSource, options: Parameters) -> bool:
    """Whether a row that version 0.1.0 stored is free of that version's faults.

    It misread some tables, missed some changes in users' code, ignored `select` in searches, could leave the logit
    branch, and set its accuracy by the largest reward, even one that is never collected.
    """
    searches = options.get("stationary") or options.get("concept") == "nash" or "method" in options
    if source.is_parsed or not isinstance(game, Game) or has_code(options):
        return False
    if options.get("method") == "logit" or ("select" in options and searches):
        return False
    sizes = np.abs([value for name, value in measures.items() if name.startswith("value_")])
    largest = np.max([np.abs(layer.rewards).max(axis=0) for layer in game.layers], axis=0)
    if sizes.shape != largest.shape or (largest > _LARGEST_REWARD_OVER_VALUE * sizes).any():
        return False
    return options.get("eps") is not None or measures.get("perfect_gap", 0) <= 1e-6 * sizes.min()
