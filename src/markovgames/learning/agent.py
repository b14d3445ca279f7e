"""The protocol of a decentralised learner: what one player is told, and what it must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.model.policy.policy import Policy
from markovgames.model.spaces import Spaces
from markovgames.simulation.play import COMMON, FIRST_PLAYER, seed_sequence

if TYPE_CHECKING:
    from markovgames.simulation.history import HistoryPolicy


@dataclass(frozen=True, eq=False)
class Seat:
    """All that an agent knows before it plays."""

    player: int
    num_players: int
    spaces: Spaces  # the states and this player's actions, as if it were alone
    horizon: int  # the most steps in an episode
    discount: float
    patience: float  # the largest discount of any player, on which all can base a common schedule
    reward_range: tuple[float, float]
    terminating: bool  # whether an episode can end early
    episodes: int  # the budget
    seed: int  # the same for all players

    @property
    def actions(self) -> np.ndarray:
        """(states,) this player's numbers of actions."""
        return self.spaces.actions[:, 0]

    def own_rng(self) -> np.random.Generator:
        """A new generator, independent of the other players' and of the game's."""
        return np.random.default_rng(seed_sequence(self.seed, FIRST_PLAYER + self.player))

    def common_rng(self) -> np.random.Generator:
        """A new generator that gives every player the same numbers."""
        return np.random.default_rng(seed_sequence(self.seed, COMMON))


class Agent(ABC):
    """One player's learner. Pass a subclass to `learn`, which makes one from each player's `Seat`."""

    # If true, a curve takes a separate run for each budget, rather than asking for policies on the way.
    plans_by_budget = False
    least_episodes = 1  # below which a curve places no point of its own

    def __init__(self, seat: Seat) -> None:
        self.seat = seat

    def begin_episode(self) -> int:
        """The most steps to play in the coming episode, or 0 to end the run. All agents must agree."""
        return self.seat.horizon

    @abstractmethod
    def act(self, step: int, state: int) -> int:
        """The index of this player's action."""

    @abstractmethod
    def observe(self, step: int, state: int, action: int, reward: float, next_state: int | None) -> None:
        """Follows each `act`. `next_state` is None if the game ended."""

    @abstractmethod
    def policy(self) -> Policy | HistoryPolicy:
        """This player's part of the output: a policy on `seat.spaces`.

        Agents that return mixtures draw their component together, so their weights must be equal.
        """

    def get_state(self) -> Mapping[str, np.ndarray]:
        """Everything that learning has changed, for a checkpoint. Optional."""
        raise InvalidInput(f"a checkpoint needs {type(self).__name__} to define get_state and set_state")

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        """Resume from what `get_state` returned. Optional."""
        raise InvalidInput(f"resuming needs {type(self).__name__} to define set_state")
