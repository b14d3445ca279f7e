"""A file from which an interrupted run resumes to the same result."""

import hashlib
import json
import time
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.formats.archive.container import read_archive, write_archive
from markovgames.learning.engine.environment import Environment
from markovgames.learning.engine.setting import Setting
from markovgames.model.game import Game
from markovgames.simulation.simulator import CompiledSimulator, Simulator

_KIND = "learning checkpoint"


class Saved(NamedTuple):
    points: list[dict[str, Any]]  # the curve so far, without the budget in progress
    done: int
    arrays: dict[str, np.ndarray]


class Checkpoint:
    """`job` holds, as JSON, all that the result depends on. A file for another job is refused, not overwritten."""

    def __init__(self, path: str | PathLike[str], seconds: float, setting: Setting, job: Mapping[str, Any]) -> None:
        self._path, self._seconds, self._spaces = Path(path).expanduser(), seconds, setting.spaces
        self._job = json.loads(
            json.dumps(
                job,
                default=lambda value: (
                    np.asarray(value).tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__
                ),
            )
        )
        self._due = time.monotonic() + seconds

    def load(self) -> Saved | None:
        if not self._path.exists():
            return None
        with read_archive(self._path, (_KIND,), InvalidInput) as archive:
            header = archive.header
            for name, value in self._job.items():
                if header["job"][name] != value:
                    raise InvalidInput(
                        f"it is from a run with another {name} ({header['job'][name]}, not {value}); "
                        "delete it or choose another file"
                    )
            arrays = {
                name: archive.array(f"state{number}", np.dtype(dtype).type, None)
                for number, (name, dtype) in enumerate(header["arrays"].items())
            }
            return Saved(header["points"], header["done"], arrays)

    def save(self, snapshot: Callable[[], Saved], now: bool = False) -> None:
        if not now and time.monotonic() < self._due:
            return
        points, done, arrays = snapshot()
        if unfit := [name for name, array in arrays.items() if array.dtype.kind not in "biuf"]:
            raise InvalidInput(f"a checkpoint holds arrays of numbers only, unlike {', '.join(unfit)}")
        dtypes = {name: array.dtype.name for name, array in arrays.items()}
        header = {"job": self._job, "points": points, "done": done, "arrays": dtypes}
        numbered = {f"state{number}": array for number, array in enumerate(arrays.values())}
        write_archive(self._path, _KIND, self._spaces, header, numbered)
        self._due = time.monotonic() + self._seconds


def fingerprint(source: Game | Simulator, setting: Setting, environment: Environment) -> str:
    """A digest of all that can be seen of the game. A Python simulator's rules cannot."""
    digest = hashlib.sha256(type(source).__qualname__.encode())
    parameters: Any = source.parameters if isinstance(source, CompiledSimulator) else []
    env = environment.arrays
    for array in (
        *env.table,
        env.initial,
        parameters,
        setting.spaces.actions,
        setting.discount,
        setting.reward_range,
        setting.terminating,
    ):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:12]
