"""The game's side of an episode, the same for tables and simulators. It checks all that it hands to learners."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from markovgames.errors import InvalidGame
from markovgames.learning.engine.setting import Setting
from markovgames.model.game import Game
from markovgames.model.sampler import draw_by_thresholds
from markovgames.runtime.compilation import inlined, kernel, uint64
from markovgames.simulation.callback import (
    RESET,
    STATE,
    STEP,
    SUCCESSOR,
    UNANSWERED,
    PythonCallback,
    call_simulator,
    compile_transition,
    new_port,
)
from markovgames.simulation.outcomes import Table, make_table, no_table, play_row
from markovgames.simulation.simulator import CompiledSimulator, Simulator
from markovgames.simulation.streams import GAME, new_streams, seed_sequence, uniform

FAULT = -1  # in place of a state; the port shows what went wrong


class World(NamedTuple):
    num_states: int  # also stands for the game's end
    address: int  # of the simulator, or 0 to play `table`
    table: Table
    initial: np.ndarray  # (states,) thresholds; empty if the simulator draws the first state
    allowed: np.ndarray  # (2, players) the range of rewards
    port: np.ndarray
    actions: np.ndarray  # these three are views of the port
    rewards: np.ndarray
    draws: np.ndarray
    streams: np.ndarray  # (1,)
    steps: np.ndarray  # (1,) played so far
    visits: np.ndarray  # (horizon, rows) of a lone player, to measure its regret; else empty
    row_starts: np.ndarray


@inlined
def _ask_simulator(world: World, step: int) -> int:
    world.port[STEP], world.port[SUCCESSOR] = step, UNANSWERED
    for draw in range(len(world.draws)):
        world.draws[draw] = uniform(world.streams, 0)
    for player in range(len(world.rewards)):
        world.rewards[player] = 0.0
    call_simulator(world.address, world.port)
    return world.port[SUCCESSOR]


@inlined
def first_state(world: World) -> int:
    if len(world.initial):
        return draw_by_thresholds(world.initial, 0, len(world.initial), uniform(world.streams, 0))
    state = _ask_simulator(world, RESET)
    return state if 0 <= state < world.num_states else FAULT


@inlined
def next_state(world: World, step: int, state: int) -> int:
    """Play `world.actions`, and fill `world.rewards`."""
    if len(world.visits):
        world.visits[uint64(step), uint64(world.row_starts[uint64(state)] + world.actions[0])] += 1
    world.steps[0] += 1
    world.port[STATE] = state
    if world.address:
        successor = _ask_simulator(world, step)
    else:
        successor = play_row(world.table, world.streams, step, state, world.actions, world.rewards)
    legal = -1 <= successor < world.num_states
    for player in range(len(world.rewards)):
        legal &= (world.allowed[0, player] <= world.rewards[player]) & (
            world.rewards[player] <= world.allowed[1, player]
        )
    if not legal:
        world.port[STEP], world.port[SUCCESSOR] = step, successor
        return FAULT
    return successor if successor >= 0 else world.num_states


@kernel
def _advance(world: World, step: int, state: int) -> int:
    return first_state(world) if step == RESET else next_state(world, step, state)


class Environment:
    """A `World`, and what Python must keep for it. `trusted` means that the range of rewards is the game's own."""

    def __init__(self, source: Game | Simulator, setting: Setting, trusted: bool, key: int = GAME) -> None:
        self._spaces = spaces = setting.spaces
        self._rng = np.random.default_rng(seed_sequence(setting.seed, key))
        self._callback: Any = None
        compiled = source if isinstance(source, CompiledSimulator) else None
        port, actions, rewards, draws = new_port(
            spaces.num_players, *((compiled.num_draws, compiled.parameters) if compiled else (0, np.empty(0)))
        )
        if compiled:
            self._callback = compile_transition(compiled.transition)
        elif isinstance(source, Simulator):
            self._callback = PythonCallback(source, self._rng, port, actions, rewards)
        self.is_compiled = not isinstance(self._callback, PythonCallback)
        low, high = setting.reward_range
        unbounded = trusted and isinstance(source, Game) and source.has_unbounded_rewards
        slack = np.inf if unbounded else 1e-9 * setting.spread
        counted = spaces.num_players == 1 and table_of(source) is not None
        self.world = World(
            spaces.num_states,
            self._callback.address if self._callback else 0,
            make_table(source) if isinstance(source, Game) else no_table(),
            np.cumsum(source.initial) if isinstance(source, Game | CompiledSimulator) else np.empty(0),
            np.array([low - slack, high + slack]),
            port,
            actions,
            rewards,
            draws,
            new_streams(setting.seed, [key]),
            np.zeros(1, np.int64),
            np.zeros((setting.horizon, spaces.num_rows) if counted else (0, 0), np.int64),
            spaces.row_starts.copy() if counted else np.empty(0, np.int64),
        )
        self._reward_range = setting.reward_range

    def advance(self, step: int, state: int) -> int:
        """One move from Python: the first state if `step` is RESET, or else the successor."""
        if (successor := _advance(self.world, step, state)) == FAULT:
            self.raise_fault()
        return successor

    def raise_fault(self) -> NoReturn:
        if failure := getattr(self._callback, "failure", None):
            raise failure
        world, spaces = self.world, self._spaces
        step, state, successor = world.port[[STEP, STATE, SUCCESSOR]].tolist()
        place = (
            "the first state"
            if step == RESET
            else f"step {step}, {spaces.describe_state(state)}, actions {tuple(world.actions.tolist())}"
        )
        if successor == UNANSWERED:
            raise InvalidGame(f"{place}: the simulator's transition raised an exception")
        if not -1 <= successor < spaces.num_states:
            raise InvalidGame(f"{place}: the simulator gave state {successor}, but the last is {spaces.num_states - 1}")
        player = int(np.argmin((world.allowed[0] <= world.rewards) & (world.rewards <= world.allowed[1])))
        low, high = self._reward_range[:, player]
        raise InvalidGame(
            f"{place}: {spaces.describe_player(player)} got the reward {world.rewards[player]:g}, "
            f"outside the stated reward_range [{low:g}, {high:g}]"
        )

    def get_state(self) -> dict[str, np.ndarray]:
        generator = self._rng.bit_generator.state
        words = [*divmod(generator["state"]["state"], 2**64), generator["has_uint32"], generator["uinteger"]]
        world = self.world
        return {
            "streams": world.streams,
            "steps": world.steps,
            "visits": world.visits,
            "rng": np.array(words, np.uint64),
        }

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        for name in ("streams", "steps", "visits"):
            getattr(self.world, name)[...] = state[name]
        generator = dict(self._rng.bit_generator.state)
        high, low, generator["has_uint32"], generator["uinteger"] = state["rng"].tolist()
        generator["state"]["state"] = high << 64 | low
        self._rng.bit_generator.state = generator


def table_of(source: Game | Simulator) -> Game | None:
    """The table against which a referee can certify, if there is one."""
    return source if isinstance(source, Game) else source.game
