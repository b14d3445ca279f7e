"""The Python side of a compiled learner, and how it sits alone as an `Agent`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.learning.agent import Agent, Seat
from markovgames.learning.engine.loop import Loop
from markovgames.learning.engine.setting import Setting
from markovgames.model.policy.policy import Policy
from markovgames.runtime.memory import require_memory

if TYPE_CHECKING:
    from markovgames.simulation.history import HistoryPolicy

_SOLO_BATCH = 256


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


class SoloAgent(Agent):
    """A decentralised learner that holds one seat, and runs the same compiled functions step by step."""

    def __init__(self, seat: Seat, kind: Callable[..., Learner], **options: Any) -> None:
        super().__init__(seat)
        self._learner = kind(Setting.of_seat(seat), **options)
        self.plans_by_budget, self.least_episodes = self._learner.plans_by_budget, self._learner.least_episodes
        self._take_turn = self._learner.loop.take_turn
        self._turn = np.zeros(6, np.int64)
        self._done = self._planned = self._steps = 0

    def begin_episode(self) -> int:
        if self._done == self._planned:
            episodes, self._steps = self._learner.plan(self._done, min(_SOLO_BATCH, self.seat.episodes - self._done))
            if not episodes:
                return 0
            self._planned += episodes
        self._done += 1
        self._next_step = 0
        return self._steps

    def act(self, step: int, state: int) -> int:
        # Kernels check no index, and have room only for the steps that were planned.
        if not self._done or not self._next_step <= step < self._steps:
            raise InvalidInput(
                f"step {step} is out of turn: call begin_episode, then play the steps that it allows in order"
            )
        self._turn[:3] = step, self.seat.spaces.check_state(state), -1
        self._next_step = step + 1
        self._take_turn(self._learner.memory, self._turn, 0.0)
        return int(self._turn[3])

    def observe(self, step: int, state: int, action: int, reward: float, next_state: int | None) -> None:
        if self._turn[:4].tolist() != [step, state, -1, action]:
            raise InvalidInput("observe must follow act, with the same step, state and action")
        spaces = self.seat.spaces
        self._turn[2] = spaces.num_states if next_state is None else spaces.check_state(next_state)
        self._take_turn(self._learner.memory, self._turn, float(reward))

    def policy(self) -> Policy | HistoryPolicy:
        return self._learner.policy(self._done)

    def get_state(self) -> dict[str, np.ndarray]:
        return {**self._learner.get_state(), "done": np.array(self._done)}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        self._learner.set_state(state)
        self._done = self._planned = int(state["done"])
