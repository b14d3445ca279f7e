"""Agents who each hold one seat: a compiled learner as an agent, and a team of agents in place of a learner."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from markovgames.errors import InvalidInput, InvalidPolicy
from markovgames.learning.agent import Agent, Seat
from markovgames.learning.engine.environment import Environment
from markovgames.learning.engine.learner import Learner, batch_size
from markovgames.learning.engine.setting import Setting
from markovgames.model.policy.mixtures import Mixtures
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import ranges, starts_of
from markovgames.model.spaces import Spaces
from markovgames.simulation.callback import RESET
from markovgames.simulation.history import HistoryPolicy

_SOLO_BATCH = 256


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


class AgentTeam:
    """What `learn` needs of a `Learner`, from Python agents."""

    def __init__(self, makers: Sequence[Callable[[Seat], Agent]], setting: Setting) -> None:
        self._setting = setting
        self._agents = [make(setting.seat(player)) for player, make in enumerate(makers)]
        for agent in self._agents:
            if not isinstance(agent, Agent):
                raise InvalidInput(f"a method must make an mg.Agent from a Seat, not a {type(agent).__name__}")
        self.plans_by_budget = any(agent.plans_by_budget for agent in self._agents)
        self.least_episodes = max(agent.least_episodes for agent in self._agents)
        self.cuts_episodes = False

    def play(self, environment: Environment, done: int, most: int) -> int:
        horizon = self._setting.horizon
        most = min(most, batch_size(self._setting, is_compiled=False))
        for episode in range(most):
            lengths = [agent.begin_episode() for agent in self._agents]
            if len(set(lengths)) > 1 or lengths[0] not in range(horizon + 1):
                raise InvalidInput(
                    f"episode {done + episode}: all agents must ask for the same number of steps, "
                    f"from 0 to {horizon}, not {lengths}"
                )
            if not lengths[0]:
                return episode
            self.cuts_episodes |= lengths[0] < horizon
            self._play_episode(environment, lengths[0])
        return most

    def _play_episode(self, environment: Environment, steps: int) -> None:
        spaces, state = self._setting.spaces, environment.advance(RESET, 0)
        for step in range(steps):
            actions = [agent.act(step, state) for agent in self._agents]
            for player, (action, count) in enumerate(zip(actions, spaces.actions[state].tolist(), strict=True)):
                if not isinstance(action, Integral) or not 0 <= action < count:
                    raise InvalidInput(
                        f"step {step}, {spaces.describe_state(state)}: the agent of {spaces.describe_player(player)} "
                        f"played {action!r}, but its actions are 0 to {count - 1}"
                    )
            environment.arrays.actions[:] = actions
            successor = environment.advance(step, state)
            ended = successor == spaces.num_states
            for agent, action, reward in zip(self._agents, actions, environment.arrays.rewards.tolist(), strict=True):
                agent.observe(step, state, action, reward, None if ended else successor)
            if ended:
                return
            state = successor

    def policy(self, done: int) -> Policy | HistoryPolicy:
        return join_policies(self._setting.spaces, [agent.policy() for agent in self._agents])

    def details(self) -> dict[str, Any]:
        return {"agents": self._agents}

    def get_state(self) -> dict[str, np.ndarray]:
        states = enumerate(agent.get_state() for agent in self._agents)
        arrays = {f"{player}.{name}": np.asarray(array) for player, state in states for name, array in state.items()}
        return {**arrays, "cuts_episodes": np.array(self.cuts_episodes)}

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.cuts_episodes = bool(state["cuts_episodes"])
        for player, agent in enumerate(self._agents):
            agent.set_state(within(state, f"{player}."))


def within(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def join_policies(spaces: Spaces, parts: Sequence[Any]) -> Policy | HistoryPolicy:
    """The players' own parts as one policy. Those that are mixtures draw their component together."""
    for player, part in enumerate(parts):
        if not isinstance(part, Policy | HistoryPolicy) or not np.array_equal(
            part.spaces.actions, spaces.actions[:, [player]]
        ):
            raise InvalidPolicy(
                f"the agent of {spaces.describe_player(player)} must return a Policy on its seat.spaces, not {part!r}"
            )
    if any(isinstance(part, HistoryPolicy) for part in parts):
        if not all(isinstance(part, HistoryPolicy) and np.array_equal(part.cells, parts[0].cells) for part in parts):
            raise InvalidPolicy("a history-dependent policy needs every agent to return one, from the same episodes")
        strategies = _interleave(
            spaces.actions[parts[0].cells % spaces.num_states], [part.strategies for part in parts]
        )
        return HistoryPolicy(spaces, parts[0].num_steps, parts[0].cells, strategies)

    steps = max(part.num_steps for part in parts)
    mixtures = {player: part.play.arrays for player, part in enumerate(parts) if _is_mixture(part)}
    cells = steps * spaces.num_states
    starts, weights = next(iter(mixtures.values()))[:2] if mixtures else (np.arange(cells + 1), np.ones(cells))
    if len(starts) != cells + 1 or not all(
        np.array_equal(own.starts, starts) and np.allclose(own.weights, weights, 0, 1e-12) for own in mixtures.values()
    ):
        raise InvalidPolicy("agents that return mixtures must agree on their steps, components and weights")
    owners = np.repeat(np.arange(cells), np.diff(starts))
    counts = spaces.actions[owners % spaces.num_states]

    def strategies_of(player: int, part: Policy) -> np.ndarray:
        if player in mixtures:
            return mixtures[player].strategies
        places = starts_of(np.tile(part.spaces.actions, (steps, 1)))[owners]
        return np.concatenate([part.marginals(step) for step in range(steps)])[ranges(places, counts[:, player])]

    strategies = _interleave(counts, [strategies_of(player, part) for player, part in enumerate(parts)])
    return Policy(Mixtures.checked(spaces, np.diff(starts).reshape(steps, -1), weights.copy(), strategies))


def _is_mixture(part: Policy) -> bool:
    return isinstance(part.play, Mixtures) and len(part.play.arrays.weights) >= len(part.play.arrays.starts)


def _interleave(counts: np.ndarray, strategies: Sequence[np.ndarray]) -> np.ndarray:
    """Each player's flat strategies, laid out by component and player. `counts` is (components, players)."""
    places = starts_of(counts)
    joined = np.empty(places[-1], strategies[0].dtype)
    for player, own in enumerate(strategies):
        joined[ranges(places[player : -1 : len(strategies)], counts[:, player])] = own
    return joined
