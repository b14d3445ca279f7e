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
    new_buffer,
)
from markovgames.simulation.play import (
    GAME,
    OutcomeTable,
    empty_outcome_table,
    make_outcome_table,
    new_streams,
    play_row,
    seed_sequence,
    uniform,
)
from markovgames.simulation.simulator import CompiledSimulator, Simulator

FAULT = -1  # in place of a state; the buffer shows what went wrong


class EnvironmentArrays(NamedTuple):
    num_states: int  # also stands for the game's end
    address: int  # of the simulator, or 0 to play `table`
    table: OutcomeTable
    initial: np.ndarray  # (states,) thresholds; empty if the simulator draws the first state
    allowed: np.ndarray  # (2, players) the range of rewards
    buffer: np.ndarray
    actions: np.ndarray  # these three are views of the buffer
    rewards: np.ndarray
    draws: np.ndarray
    streams: np.ndarray  # (1,)
    steps: np.ndarray  # (1,) played so far
    visits: np.ndarray  # (horizon, rows) of a lone player, to measure its regret; else empty
    row_starts: np.ndarray


@inlined
def _ask_simulator(env: EnvironmentArrays, step: int) -> int:
    env.buffer[STEP], env.buffer[SUCCESSOR] = step, UNANSWERED
    for draw in range(len(env.draws)):
        env.draws[draw] = uniform(env.streams, 0)
    for player in range(len(env.rewards)):
        env.rewards[player] = 0.0
    call_simulator(env.address, env.buffer)
    return env.buffer[SUCCESSOR]


@inlined
def first_state(env: EnvironmentArrays) -> int:
    if len(env.initial):
        return draw_by_thresholds(env.initial, 0, len(env.initial), uniform(env.streams, 0))
    state = _ask_simulator(env, RESET)
    return state if 0 <= state < env.num_states else FAULT


@inlined
def next_state(env: EnvironmentArrays, step: int, state: int) -> int:
    """Play `env.actions`, and fill `env.rewards`."""
    if len(env.visits):
        env.visits[uint64(step), uint64(env.row_starts[uint64(state)] + env.actions[0])] += 1
    env.steps[0] += 1
    env.buffer[STATE] = state
    if env.address:
        successor = _ask_simulator(env, step)
    else:
        successor = play_row(env.table, env.streams, step, state, env.actions, env.rewards)
    legal = -1 <= successor < env.num_states
    for player in range(len(env.rewards)):
        legal &= (env.allowed[0, player] <= env.rewards[player]) & (env.rewards[player] <= env.allowed[1, player])
    if not legal:
        env.buffer[STEP], env.buffer[SUCCESSOR] = step, successor
        return FAULT
    return successor if successor >= 0 else env.num_states


@kernel
def _advance(env: EnvironmentArrays, step: int, state: int) -> int:
    return first_state(env) if step == RESET else next_state(env, step, state)


class Environment:
    """The `arrays` that kernels play on, and what keeps them alive. `trusted` means the game's own range of rewards."""

    def __init__(self, source: Game | Simulator, setting: Setting, trusted: bool, key: int = GAME) -> None:
        self._spaces = spaces = setting.spaces
        self._rng = np.random.default_rng(seed_sequence(setting.seed, key))
        self._callback: Any = None
        compiled = source if isinstance(source, CompiledSimulator) else None
        needs = (compiled.num_draws, compiled.parameters) if compiled else (0, np.empty(0))
        buffer = new_buffer(spaces.num_players, *needs)
        if compiled:
            self._callback = compile_transition(compiled.transition)
        elif isinstance(source, Simulator):
            self._callback = PythonCallback(source, self._rng, buffer)
        self.is_compiled = not isinstance(self._callback, PythonCallback)
        low, high = setting.reward_range
        unbounded = trusted and isinstance(source, Game) and source.has_unbounded_rewards
        slack = np.inf if unbounded else 1e-9 * setting.spread
        counted = spaces.num_players == 1 and known_game(source) is not None
        self.arrays = EnvironmentArrays(
            spaces.num_states,
            self._callback.address if self._callback else 0,
            make_outcome_table(source) if isinstance(source, Game) else empty_outcome_table(),
            np.cumsum(source.initial) if isinstance(source, Game | CompiledSimulator) else np.empty(0),
            np.array([low - slack, high + slack]),
            *buffer,
            new_streams(setting.seed, [key]),
            np.zeros(1, np.int64),
            np.zeros((setting.horizon, spaces.num_rows) if counted else (0, 0), np.int64),
            spaces.row_starts.copy() if counted else np.empty(0, np.int64),
        )
        self._reward_range = setting.reward_range

    def advance(self, step: int, state: int) -> int:
        """One move from Python: the first state if `step` is RESET, or else the successor."""
        if (successor := _advance(self.arrays, step, state)) == FAULT:
            self.raise_fault()
        return successor

    def raise_fault(self) -> NoReturn:
        if failure := getattr(self._callback, "failure", None):
            raise failure
        env, spaces = self.arrays, self._spaces
        step, state, successor = env.buffer[[STEP, STATE, SUCCESSOR]].tolist()
        place = (
            "the first state"
            if step == RESET
            else f"step {step}, {spaces.describe_state(state)}, actions {tuple(env.actions.tolist())}"
        )
        if successor == UNANSWERED:
            raise InvalidGame(f"{place}: the simulator's transition raised an exception")
        if not -1 <= successor < spaces.num_states:
            raise InvalidGame(f"{place}: the simulator gave state {successor}, but the last is {spaces.num_states - 1}")
        player = int(np.argmin((env.allowed[0] <= env.rewards) & (env.rewards <= env.allowed[1])))
        low, high = self._reward_range[:, player]
        raise InvalidGame(
            f"{place}: {spaces.describe_player(player)} got the reward {env.rewards[player]:g}, "
            f"outside the stated reward_range [{low:g}, {high:g}]"
        )

    def get_state(self) -> dict[str, np.ndarray]:
        generator = self._rng.bit_generator.state
        words = [*divmod(generator["state"]["state"], 2**64), generator["has_uint32"], generator["uinteger"]]
        env = self.arrays
        return {
            "streams": env.streams,
            "steps": env.steps,
            "visits": env.visits,
            "rng": np.array(words, np.uint64),
        }

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        for name in ("streams", "steps", "visits"):
            getattr(self.arrays, name)[...] = state[name]
        generator = dict(self._rng.bit_generator.state)
        high, low, generator["has_uint32"], generator["uinteger"] = state["rng"].tolist()
        generator["state"]["state"] = high << 64 | low
        self._rng.bit_generator.state = generator


def known_game(source: Game | Simulator) -> Game | None:
    """The table against which a policy can be certified, if there is one."""
    return source if isinstance(source, Game) else source.game
