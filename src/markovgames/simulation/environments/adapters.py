"""One way to play Gymnasium's environments and both kinds of PettingZoo's."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from markovgames.errors import InvalidGame

if TYPE_CHECKING:
    from gymnasium import Env
    from pettingzoo import AECEnv, ParallelEnv

Environment: TypeAlias = "Env[Any, Any] | ParallelEnv | AECEnv"

# Gymnasium's wrappers that only draw frames.
RENDERING_WRAPPERS = ("RecordVideo", "RenderCollection", "HumanRendering")
# The one action of a player who is not to move.
IDLE = "idle"


class Adapter(ABC):
    """After each reset or step, `seen` holds (observation, info) for each player who is to move."""

    seen: dict[int, tuple[Any, Any]]
    takes_turns = False
    time_limit: int | None = None  # as Gymnasium's wrappers state it, in the agent's steps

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

    def lift_time_limit(self) -> None:
        """Let episodes run past `time_limit`, unless the agent observes that clock."""
        return None

    def resume(self, menus: Sequence[Sequence[Any]]) -> None:
        """Get ready to step from a state that was set from outside, in which the players have these actions."""
        return None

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


class _Gymnasium(Adapter):
    def __init__(self, env: Any) -> None:
        super().__init__(env, [0], [env.observation_space], [env.action_space])
        self._clocks, self._lifted = [], list[Any]()
        for wrapper in reversed(layers(env)):
            name = type(wrapper).__name__
            if "_max_episode_steps" in vars(wrapper) and wrapper is not env.unwrapped:
                self._clocks.append(wrapper)
                self.time_limit = min(wrapper._max_episode_steps, self.time_limit or sys.maxsize)
            elif name == "RepeatAction" and self.time_limit is not None:
                self.time_limit = -(-self.time_limit // wrapper.num_repeats)
            elif name == "TimeAwareObservation":
                self._clocks.clear()

    def lift_time_limit(self) -> None:
        self._lifted = [(clock, clock._max_episode_steps) for clock in self._clocks]

    def reset(self, seed: int | None) -> None:
        self._see(self.env.reset(seed=seed)[0])

    def step(self, actions: Mapping[int, int]) -> tuple[list[float], bool, bool]:
        # To ignore the truncation would not do, since wrappers such as Autoreset act on it.
        try:
            for clock, _ in self._lifted:
                clock._max_episode_steps = sys.maxsize
            observation, reward, terminated, truncated, _ = self.env.step(actions[0])
        finally:
            for clock, limit in self._lifted:
                clock._max_episode_steps = limit
        self._see(observation)
        return [float(reward)], terminated, truncated

    def _see(self, observation: Any) -> None:
        # A mask in Gymnasium's info, such as Taxi's, is advice: the other actions can be played, and have effects.
        self.seen = {0: (observation, None)}


class _PettingZoo(Adapter):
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

    def resume(self, menus: Sequence[Sequence[Any]]) -> None:
        env, agent = self.env, self.env.agent_selection
        mover = self._numbers[agent]
        if menus[mover][0] == IDLE:
            raise InvalidGame(f"it is the turn of {agent!r} after set_state, which must also restore whose turn it is")
        # TerminateIllegalWrapper judges a move by the mask that was last observed, or by the one in the info.
        if "action_mask" in env.infos[agent]:
            env.infos[agent]["action_mask"] = np.isin(self.actions[mover], menus[mover]).astype(np.int8)
        env.observe(agent)

    def _is_done(self, agent: Hashable) -> bool:
        return bool(self.env.terminations[agent] or self.env.truncations[agent])

    def _see(self) -> None:
        agent = self.env.agent_selection
        self.seen = {self._numbers[agent]: (self.env.observe(agent), self.env.infos[agent])}


def _adapter_class(env: object) -> Any:
    """An environment's library is imported already, so none needs importing to recognise it."""
    for library, base, adapter in (
        ("gymnasium", "Env", _Gymnasium),
        ("pettingzoo", "ParallelEnv", _Parallel),
        ("pettingzoo", "AECEnv", _TurnTaking),
    ):
        if library in sys.modules and isinstance(env, getattr(sys.modules[library], base)):
            return adapter
    return None


def is_foreign(env: object) -> bool:
    return _adapter_class(env) is not None


def make_adapter(env: Environment) -> Adapter:
    adapter = _adapter_class(env)
    if adapter is None:
        raise InvalidGame(f"expected a Gymnasium or PettingZoo environment, not {type(env).__name__}")
    if adapter is _TurnTaking and env.metadata.get("is_parallelizable"):  # its turns collect simultaneous moves
        from pettingzoo.utils.conversions import aec_to_parallel

        return _Parallel(aec_to_parallel(env))
    return adapter(env)


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    inner = vars(env).get("env", vars(env).get("aec_env"))
    return [env] if inner is None or env is env.unwrapped else [env, *layers(inner)]


@contextmanager
def borrowed(env: Environment) -> Iterator[Any]:
    """The environment, to be played without drawing or recording. Afterwards its attributes are put back."""
    saved = [(layer, dict(vars(layer))) for layer in layers(env)]
    try:
        inner = None
        for layer, attributes in reversed(saved):
            if inner is None:
                if attributes.get("render_mode") == "human":
                    layer.render_mode = None
            elif type(layer).__name__ in RENDERING_WRAPPERS:
                continue
            else:
                vars(layer).update({name: kept.copy() for name, kept in attributes.items() if isinstance(kept, deque)})
                vars(layer)["env" if "env" in attributes else "aec_env"] = inner
            inner = layer
        yield inner
    finally:
        for layer, attributes in saved:
            vars(layer).clear()
            vars(layer).update(attributes)
