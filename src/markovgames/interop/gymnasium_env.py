"""A one-player `Game` as a Gymnasium environment."""

from typing import Any

import gymnasium

from markovgames.errors import InvalidInput
from markovgames.interop.episodes import Episodes
from markovgames.model.game import Game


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
