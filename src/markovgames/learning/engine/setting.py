"""The episodic setting: what learners may know of a game without playing it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from markovgames.learning.agent import Seat
from markovgames.model.game import Game
from markovgames.model.labels import ActionLabels
from markovgames.model.objective import annuity
from markovgames.model.spaces import Spaces
from markovgames.simulation.simulator import RewardRange, Simulator, check_reward_range, episode_length


@dataclass(frozen=True, eq=False)
class Setting:
    """What is known to the holder of some seats: all of them in the compiled loop, or one as an `Agent`."""

    players: tuple[int, ...]  # who sits in each seat
    num_players: int
    spaces: Spaces  # with a column for each seat
    horizon: int
    discount: np.ndarray  # (seats,)
    patience: float  # the largest discount of any player
    reward_range: np.ndarray  # (2, seats)
    terminating: bool
    episodes: int
    seed: int

    @classmethod
    def of_source(
        cls, source: Game | Simulator, horizon: int | None, reward_range: RewardRange | None, episodes: int, seed: int
    ) -> Setting:
        players = source.spaces.num_players
        if reward_range is not None:
            reward_range = check_reward_range(reward_range, players)
        else:
            reward_range = source.possible_rewards() if isinstance(source, Game) else source.reward_range
        terminating = source.can_terminate if isinstance(source, Game) else source.terminating
        length = episode_length(source, horizon)
        return cls(
            tuple(range(players)),
            players,
            source.spaces,
            length,
            source.discount,
            float(source.discount.max()),
            reward_range,
            terminating,
            episodes,
            seed,
        )

    @classmethod
    def of_seat(cls, seat: Seat) -> Setting:
        discount, reward_range = np.array([seat.discount], float), np.array(seat.reward_range, float)[:, None]
        return cls(
            (seat.player,),
            seat.num_players,
            seat.spaces,
            seat.horizon,
            discount,
            seat.patience,
            reward_range,
            seat.terminating,
            seat.episodes,
            seat.seed,
        )

    def seat(self, player: int) -> Seat:
        spaces, (low, high) = self.spaces, self.reward_range[:, player].tolist()
        menus, menu_of = spaces.action_labels
        own = Spaces(
            spaces.actions[:, [player]],
            states=spaces.states,
            players=[spaces.players[player]],
            action_labels=ActionLabels(menus, menu_of[:, [player]]),
        )
        discount = float(self.discount[player])
        return Seat(
            player,
            self.num_players,
            own,
            self.horizon,
            discount,
            self.patience,
            (low, high),
            self.terminating,
            self.episodes,
            self.seed,
        )

    @property
    def bounds(self) -> np.ndarray:
        """(2, seats) the range of rewards, with the 0 that follows an early end."""
        low, high = self.reward_range
        return np.array([np.minimum(low, 0), np.maximum(high, 0)] if self.terminating else [low, high])

    @property
    def spread(self) -> np.ndarray:
        """(seats,) the unit of reward in which learners work."""
        low, high = self.bounds
        return np.where(high > low, high - low, 1.0)

    @property
    def ceilings(self) -> np.ndarray:
        """(horizon + 1, seats) Rmax: the most that can be earned from each step on, with rewards scaled to [0, 1]."""
        remaining = np.arange(self.horizon, 0, -1)[:, None]
        return np.vstack([annuity(self.discount, remaining), np.zeros(len(self.players))])

    def new_values(self, level: float = 1.0) -> np.ndarray:
        """(horizon + 1, states + 1, seats) scaled values, at `level` × Rmax. The extra state is the game's end."""
        values = np.repeat(level * self.ceilings[:, None], self.spaces.num_states + 1, axis=1)
        values[:, -1] = self.ceilings * -self.bounds[0] / self.spread
        return values
