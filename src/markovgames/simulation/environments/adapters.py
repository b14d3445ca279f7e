"""One way to play Gymnasium's environments and both kinds of PettingZoo's."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from markovgames.errors import InvalidGame

# The one action of a player who is not to move.
IDLE = "idle"


class Driver(ABC):
    """After each reset or step, `seen` holds (observation, info) for each player who is to move."""

    seen: dict[int, tuple[Any, Any]]
    takes_turns = False
    time_limit: int | None = None

    def __init__(
        self, env: Any, players: Sequence[Hashable], observation_spaces: list[Any], action_spaces: list[Any]
    ) -> None:
        from gymnasium.spaces import Discrete

        for player, space in zip(players, action_spaces, strict=True):
            if not isinstance(space, Discrete):
                raise InvalidGame(f"the actions of player {player!r} must be Discrete, not {space}")
        self.env, self.players, self.observation_spaces = env, players, observation_spaces
        self.actions = [range(int(space.start), int(space.start + space.n)) for space in action_spaces]

    @abstractmethod
    def reset(self, seed: int | None) -> None: ...

    @abstractmethod
    def step(self, actions: Mapping[int, int]) -> tuple[list[float], bool, bool]:
        """Play an action for each player who is to move: (rewards, terminated, truncated)."""

    def mask(self, player: int) -> Any:
        """The player's binding action mask, or None."""
        for part in self.seen[player]:
            if isinstance(part, Mapping) and "action_mask" in part:
                return part["action_mask"]
        return None

    def legal_actions(self, player: int) -> Sequence[int]:
        if (mask := self.mask(player)) is None:
            return self.actions[player]
        if not len(legal := np.flatnonzero(mask)):
            raise InvalidGame(f"player {self.players[player]!r} is to move, but its mask allows no action")
        return (legal + self.actions[player].start).tolist()


class _Gymnasium(Driver):
    def __init__(self, env: Any) -> None:
        super().__init__(env, [0], [env.observation_space], [env.action_space])
        self.time_limit = gymnasium_time_limit(env)

    def reset(self, seed: int | None) -> None:
        self._see(self.env.reset(seed=seed)[0])

    def step(self, actions: Mapping[int, int]) -> tuple[list[float], bool, bool]:
        observation, reward, terminated, truncated, _ = self.env.step(actions[0])
        self._see(observation)
        return [float(reward)], terminated, truncated

    def _see(self, observation: Any) -> None:
        # A mask in Gymnasium's info, such as Taxi's, is advice: the other actions can be played, and have effects.
        self.seen = {0: (observation, None)}


class _PettingZoo(Driver):
    def __init__(self, env: Any) -> None:
        agents = list(env.possible_agents)
        super().__init__(env, agents, [*map(env.observation_space, agents)], [*map(env.action_space, agents)])
        self._numbers = {agent: number for number, agent in enumerate(agents)}

    def _paid(self, rewards: Mapping[Hashable, float]) -> list[float]:
        return [float(rewards.get(agent, 0.0)) for agent in self.players]


class _Parallel(_PettingZoo):
    def reset(self, seed: int | None) -> None:
        observations, infos = self.env.reset(seed=seed)
        self._see(observations, infos, self.env.agents)

    def step(self, actions: Mapping[int, int]) -> tuple[list[float], bool, bool]:
        observations, rewards, terminations, truncations, infos = self.env.step(
            {self.players[player]: action for player, action in actions.items()}
        )
        over = not self.env.agents
        truncated = over and any(cut and not terminations[agent] for agent, cut in truncations.items())
        self._see(observations, infos, self.env.agents or [*truncations.keys() & observations.keys()])
        return self._paid(rewards), over and not truncated, truncated

    def _see(self, observations: Any, infos: Any, agents: Sequence[Hashable]) -> None:
        self.seen = {self._numbers[agent]: (observations[agent], infos.get(agent)) for agent in agents}


class _TurnTaking(_PettingZoo):
    takes_turns = True

    def reset(self, seed: int | None) -> None:
        self.env.reset(seed=seed)
        self._see()

    def step(self, actions: Mapping[int, int]) -> tuple[list[float], bool, bool]:
        env = self.env
        env.step(actions[self._numbers[env.agent_selection]])
        rewards = self._paid(env.rewards)
        if all(map(self._is_done, env.agents)):
            terminated = all(env.terminations[agent] for agent in env.agents)
            return rewards, terminated, not terminated
        while self._is_done(env.agent_selection):
            env.step(None)
        self._see()
        return rewards, False, False

    def _is_done(self, agent: Hashable) -> bool:
        return bool(self.env.terminations[agent] or self.env.truncations[agent])

    def _see(self) -> None:
        agent = self.env.agent_selection
        self.seen = {self._numbers[agent]: (self.env.observe(agent), self.env.infos[agent])}


def _driver_class(env: object) -> Any:
    """An environment's library is imported already, so none needs importing to recognise it."""
    for library, base, driver in (
        ("gymnasium", "Env", _Gymnasium),
        ("pettingzoo", "ParallelEnv", _Parallel),
        ("pettingzoo", "AECEnv", _TurnTaking),
    ):
        if library in sys.modules and isinstance(env, getattr(sys.modules[library], base)):
            return driver
    return None


def is_foreign(env: object) -> bool:
    return _driver_class(env) is not None


def drive(env: Any) -> Driver:
    driver = _driver_class(env)
    if driver is None:
        raise InvalidGame(f"expected a Gymnasium or PettingZoo environment, not {type(env).__name__}")
    if driver is _TurnTaking and env.metadata.get("is_parallelizable"):  # its turns only collect simultaneous moves
        from pettingzoo.utils.conversions import aec_to_parallel

        return _Parallel(aec_to_parallel(env))
    return driver(env)


def gymnasium_wrappers(env: Any) -> Iterator[Any]:
    while env is not env.unwrapped:
        yield env
        env = env.env


def gymnasium_time_limit(env: Any) -> int | None:
    """The spec does not know of a `TimeLimit` round an environment that was made by hand."""
    from gymnasium.wrappers import TimeLimit

    limits = [wrapper._max_episode_steps for wrapper in gymnasium_wrappers(env) if isinstance(wrapper, TimeLimit)]
    return min(limits, default=None)
