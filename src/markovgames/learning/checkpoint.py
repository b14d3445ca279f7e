"""A file from which an interrupted run resumes to the same result."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import isfunction
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidInput
from markovgames.formats.archive.container import read_archive, write_archive
from markovgames.learning.agent import Agent
from markovgames.learning.engine.environment import Environment
from markovgames.learning.engine.setting import Setting
from markovgames.model.game import Game
from markovgames.runtime.digests import examine, function_parts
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
                # A digest is None where code cannot be examined, and version 1 files have none.
                if value is not None and header["job"].get(name) not in (None, value):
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
    """A digest of the numbers that define what is played. Saved files hold it, so it cannot change."""
    parameters = source.parameters if isinstance(source, CompiledSimulator) else np.empty(0)
    played = *environment.arrays.table, environment.arrays.initial, parameters
    known = setting.spaces.actions, setting.discount, setting.reward_range, setting.terminating
    return _digest_arrays([*played, *known], type(source).__qualname__)


def code_digests(source: Game | Simulator, method: object, options: Mapping[str, object]) -> dict[str, str | None]:
    """A digest of each part of a run that neither JSON nor `fingerprint` shows, by its name in a refusal."""
    plain = Real | str | np.ndarray | None
    parts = {f"value of the option {name}": value for name, value in options.items() if not isinstance(value, plain)}
    if not isinstance(method, str):
        makers = method if isinstance(method, Sequence) else [method] * source.spaces.num_players
        parts |= {f"agent for player {player}": maker for player, maker in enumerate(makers)}
    if isinstance(source, CompiledSimulator):
        parts["transition function"] = source.transition, source.num_draws
    elif isinstance(source, Simulator):
        parts["simulator"] = type(source)
    digests = {name: examine(part, _describe) for name, part in parts.items()}
    if isinstance(source, Simulator) and source.game is not None:
        tables = (array for layer in source.game.layers for array in layer.arrays)
        digests["table of the game"] = _digest_arrays([*tables, source.game.initial])
    return digests


def _describe(thing: object) -> list[Any] | None:
    """Agents and simulators count by their own methods' code alone, since what they read may change as they play."""
    if not (isinstance(thing, type) and issubclass(thing, Agent | Simulator)):
        return None
    bases = [base for base in thing.__mro__ if not base.__module__.startswith("markovgames.")]
    methods = [item for base in bases for item in vars(base).items() if isfunction(item[1])]
    return [(name, function_parts(method)[0]) for name, method in methods]


def _digest_arrays(arrays: Iterable[ArrayLike], title: str = "") -> str:
    digest = hashlib.sha256(title.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:12]
