"""Playing a `Game` step by step, and a one-player game as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from markovgames.certificate.certificate import require_game
from markovgames.errors import InvalidInput
from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.model.validation import as_whole_number
from markovgames.simulation.simulator import episode_length


class Episodes:
    """The rules of play that the Gymnasium and PettingZoo environments share."""

    def __init__(self, game: Game, max_steps: int | None, observe_step: bool, render_mode: str | None) -> None:
        require_game(game)
        if render_mode not in (None, "ansi"):
            raise InvalidInput(f'render_mode must be None or "ansi", not {render_mode!r}')
        self.game, self.observe_step = game, observe_step
        self.max_steps = episode_length(game, None) if max_steps is None else as_whole_number(max_steps, "max_steps", 1)
        self._is_cut_short = max_steps is not None
        self.state, self.step, self.running = 0, 0, False
        self._first_states = game.initial.cumsum()

    def played_game(self, discount: Any, horizon: int | None) -> Game:
        """The game that a learner with its own discount or horizon faces, since no episode outlasts `max_steps`."""
        game = self.game if discount is None else self.game.replace(discount=discount, horizon=self.max_steps)
        ends_by_discount = game.discount.max() < 1 and game.layers[0].largest_sum == 1
        if horizon is None and ends_by_discount and not self._is_cut_short:
            return game
        limits = (self.max_steps, self.game.horizon, horizon)
        return game.replace(horizon=min(limit for limit in limits if limit is not None))

    def observation_space(self) -> spaces.Space[Any]:
        if self.observe_step:
            return spaces.MultiDiscrete([self.game.num_states, self.max_steps + 1])
        return spaces.Discrete(self.game.num_states)

    def action_space(self, player: int) -> spaces.Discrete:
        return spaces.Discrete(self.game.spaces.most_actions[player])

    def start(self, rng: np.random.Generator, options: dict[str, Any] | None) -> None:
        if options and "state" in options:
            self.state = self.game.spaces.check_state(options["state"])
        else:
            self.state = int(self._first_states.searchsorted(rng.random() * self._first_states[-1], side="right"))
        self.step, self.running = 0, True

    def advance(self, actions: Sequence[Any], rng: np.random.Generator) -> tuple[list[float], bool, bool]:
        """(rewards, terminated, truncated). Where the game ends, the state stays as it was."""
        self.require_running()
        played = [self._legal(action, player) for player, action in enumerate(actions)]
        rewards, successor = self.game.sample(self.state, played, rng, self.step)
        self.state = self.state if successor is None else successor
        self.step += 1
        terminated = successor is None or self.step == self.game.horizon
        truncated = not terminated and self.step == self.max_steps
        self.running = not (terminated or truncated)
        return rewards.tolist(), terminated, truncated

    def require_running(self) -> None:
        if not self.running:
            raise InvalidInput("no episode is running: call reset() first")

    def observation(self) -> Any:
        return np.array([self.state, self.step]) if self.observe_step else self.state

    def info(self, player: int) -> dict[str, Any]:
        spaces, choice = self.game.spaces, self.state * self.game.num_players + player
        mask, count = np.zeros(spaces.most_actions[player], np.int8), spaces.actions[self.state, player]
        mask[:count] = 1
        if spaces.available is not None and self.step < len(spaces.available):
            mask[:count] = spaces.available[self.step, spaces.action_starts[choice] :][:count]
        return {"action_mask": mask, "step": self.step}

    def render(self) -> str:
        return f"step {self.step}: {label_text(self.game.states[self.state])}"

    def _legal(self, action: Any, player: int) -> int:
        """Both libraries expect the whole action space to be playable, so a masked action counts as the first."""
        number, most = np.asarray(action), self.game.spaces.most_actions[player]
        if number.shape or number.dtype.kind not in "iu" or not 0 <= int(number) < most:
            who = self.game.spaces.describe_player(player)
            raise InvalidInput(f"{who} has the actions 0 to {most - 1}, not {action!r}")
        return int(number) if int(number) < self.game.actions[self.state, player] else 0


class GameEnv(gymnasium.Env[Any, Any]):
    """Made by `to_gymnasium`, which describes it."""

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self, game: Game, max_steps: int | None = None, observe_step: bool = False, render_mode: str | None = None
    ) -> None:
        self.episodes = Episodes(game, max_steps, observe_step, render_mode)
        if game.num_players != 1:
            raise InvalidInput(f"Gymnasium is for one player, and this game has {game.num_players}; use to_pettingzoo")
        self.game, self.max_steps, self.render_mode = game, self.episodes.max_steps, render_mode
        self.observation_space = self.episodes.observation_space()
        self.action_space = self.episodes.action_space(0)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.episodes.start(self.np_random, options)
        return self.episodes.observation(), self.episodes.info(0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        (reward,), terminated, truncated = self.episodes.advance([action], self.np_random)
        return self.episodes.observation(), reward, terminated, truncated, self.episodes.info(0)

    def render(self) -> Any:
        return self.episodes.render() if self.render_mode else None
