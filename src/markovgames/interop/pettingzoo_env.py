"""A `Game` as a PettingZoo parallel environment."""

from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from markovgames.errors import InvalidInput
from markovgames.interop.exports import agent_names
from markovgames.interop.gymnasium_env import Episodes
from markovgames.model.game import Game

ByAgent = dict[str, Any]


class ParallelGameEnv(ParallelEnv):
    """Made by `to_pettingzoo`, which describes it."""

    metadata = {"name": "markovgames_v0", "render_modes": ["ansi"], "is_parallelizable": True}  # noqa: RUF012

    def __init__(
        self, game: Game, max_steps: int | None = None, observe_step: bool = False, render_mode: str | None = None
    ) -> None:
        self.episodes = Episodes(game, max_steps, observe_step, render_mode)
        self.game, self.max_steps, self.render_mode = game, self.episodes.max_steps, render_mode
        self.possible_agents = agent_names(game)
        self.agents: list[str] = []
        self.observation_spaces = {agent: self.episodes.observation_space() for agent in self.possible_agents}
        self.action_spaces = {agent: self.episodes.action_space(i) for i, agent in enumerate(self.possible_agents)}
        self.state_space = self.episodes.observation_space()
        self.np_random = np.random.default_rng()

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        self.episodes.start(self.np_random, options)
        self.agents = list(self.possible_agents)
        return self._observations(), self._infos()

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        self.episodes.require_running()
        agents = self.possible_agents
        if actions.keys() != set(agents):
            raise InvalidInput(f"step needs an action for each of {agents}, but got actions for {list(actions)}")
        rewards, terminated, truncated = self.episodes.advance([actions[agent] for agent in agents], self.np_random)
        if terminated or truncated:
            self.agents = []
        return (
            self._observations(),
            dict(zip(agents, rewards, strict=True)),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, truncated),
            self._infos(),
        )

    def state(self) -> np.ndarray:
        return np.asarray(self.episodes.observation())

    def render(self) -> str | None:
        return self.episodes.render() if self.render_mode else None

    def _observations(self) -> ByAgent:
        # PettingZoo's tests ask each observation for its dtype.
        return {agent: np.int64(self.episodes.observation()) for agent in self.possible_agents}

    def _infos(self) -> ByAgent:
        return {agent: self.episodes.info(player) for player, agent in enumerate(self.possible_agents)}
