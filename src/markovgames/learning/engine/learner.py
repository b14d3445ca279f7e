"""The Python side of a compiled learner."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.learning.engine.environment import Environment
from markovgames.learning.engine.loop import Loop
from markovgames.learning.engine.setting import Setting
from markovgames.model.policy.policy import Policy
from markovgames.runtime.memory import require_memory
from markovgames.simulation.history import HistoryPolicy

# Player-steps in a batch, between which progress shows and Ctrl-C is heard.
_COMPILED_BATCH = 1 << 17
_PYTHON_BATCH = 1 << 11


def batch_size(setting: Setting, is_compiled: bool) -> int:
    """The most episodes to play at a time."""
    return 1 + (_COMPILED_BATCH if is_compiled else _PYTHON_BATCH) // (setting.horizon * setting.num_players)


class Learner(ABC):
    """All that changes lies in the arrays of `memory`, which kernels get, and of `records`, which they do not."""

    plans_by_budget: ClassVar[bool] = False
    cuts_episodes: ClassVar[bool] = False
    learns_mixtures: ClassVar[bool] = False
    is_centralised: ClassVar[bool] = False  # if so it sees every seat, and cannot hold one alone
    loop: ClassVar[Loop]
    memory: Any
    least_episodes = 1

    def __init__(self, setting: Setting, bytes_per_cell: float, bytes_per_slot: float) -> None:
        spaces = setting.spaces
        require_memory(
            setting.horizon * (spaces.num_states * bytes_per_cell + int(spaces.action_starts[-1]) * bytes_per_slot),
            f"learning over {setting.horizon:,} steps and {spaces.num_states:,} states",
            "shorten the horizon",
        )
        self.setting = setting
        self.records: dict[str, np.ndarray] = {}

    def require_budget(self, least: int, method: str) -> None:
        setting, self.least_episodes = self.setting, least
        if setting.episodes < least:
            raise InvalidInput(
                f"{method} needs at least {least:,} episodes at horizon {setting.horizon:,}, not {setting.episodes:,}"
            )

    @abstractmethod
    def plan(self, done: int, most: int) -> tuple[int, int]:
        """After `done` episodes, get ready for up to `most` more. Returns how many, 0 to stop, and their length.

        What is learned must not depend on `most`.
        """

    def play(self, environment: Environment, done: int, most: int) -> int:
        """After `done` episodes, play a batch of up to `most` more. Returns how many; 0 if the learner has stopped."""
        episodes, steps = self.plan(done, min(most, batch_size(self.setting, environment.is_compiled)))
        if not self.loop.play_episodes(self.memory, environment.arrays, episodes, steps):
            environment.raise_fault()
        return episodes

    @abstractmethod
    def policy(self, done: int) -> Policy | HistoryPolicy: ...

    def details(self) -> dict[str, Any]:
        return {}

    def get_state(self) -> dict[str, np.ndarray]:
        return {**_arrays_of(self.memory, "memory"), **self.records}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.memory = _with_arrays(self.memory, "memory", state)
        self.records = {name: np.array(state[name]) for name in self.records}


def _arrays_of(tree: Any, path: str) -> dict[str, np.ndarray]:
    if not isinstance(tree, tuple):
        return {path: tree} if isinstance(tree, np.ndarray) else {}
    branches = (_arrays_of(branch, f"{path}.{name}") for name, branch in tree._asdict().items())  # type: ignore[attr-defined]
    return {name: array for arrays in branches for name, array in arrays.items()}


def _with_arrays(tree: Any, path: str, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(tree, np.ndarray):
        return np.array(arrays[path], tree.dtype)
    if not isinstance(tree, tuple):
        return tree
    return type(tree)(*(_with_arrays(branch, f"{path}.{name}", arrays) for name, branch in tree._asdict().items()))  # type: ignore[attr-defined]


def as_option(value: Any, name: str, low: float = 0, high: float = math.inf) -> float:
    if not isinstance(value, Real) or not low <= float(value) <= high or not math.isfinite(value):
        raise InvalidInput(f"{name} must be a finite number in [{low:g}, {high:g}], not {value!r}")
    return float(value)
