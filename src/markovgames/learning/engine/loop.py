"""The loop in which compiled learners play. A learner is a NamedTuple of arrays, its memory, and four functions:

- `arrive(memory, visit) -> cue` and `depart(memory, visit, cue, successor) -> note` get only what every player sees,
  and may draw common randomness. Players who sit apart each compute them, with the same result.
- `choose(memory, visit, cue, seat) -> action` and `record(memory, visit, note, move)` serve one seat, and get only
  that seat's action and reward.

A cue is a pair of integers. `memory.frame` is the learner's `Frame`.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from markovgames.learning.engine.environment import FAULT, EnvironmentArrays, first_state, next_state
from markovgames.learning.engine.setting import Setting
from markovgames.runtime.compilation import inlined, kernel, uint64
from markovgames.simulation.play import COMMON, FIRST_PLAYER, new_streams, uniform

Cue = tuple[int, int]
Hook = Callable[..., Any]


class Frame(NamedTuple):
    """A cell is step × states + state. A slot is a cell's place in an array over steps, states, seats and actions."""

    seats: int
    states: int
    width: int  # slots in a step
    places: np.ndarray  # (states × seats + 1,) of each seat's actions within a step
    discount: np.ndarray  # (seats,)
    units: np.ndarray  # (2, seats) the least reward and 1 / spread, which scale rewards to [0, 1]
    streams: np.ndarray  # the common one, and then each seat's


class Visit(NamedTuple):
    step: int
    state: int
    cell: int


class Move(NamedTuple):
    seat: int
    action: int
    reward: float  # scaled
    successor: int  # the number of states if the game ended


def new_frame(setting: Setting) -> Frame:
    spaces = setting.spaces
    return Frame(
        spaces.num_players,
        spaces.num_states,
        int(spaces.action_starts[-1]),
        spaces.action_starts.copy(),
        setting.discount.copy(),
        np.array([setting.bounds[0], 1 / setting.spread]),
        new_streams(setting.seed, [COMMON, *(FIRST_PLAYER + player for player in setting.players)]),
    )


@inlined
def common_draw(frame: Frame) -> float:
    return uniform(frame.streams, 0)


@inlined
def own_draw(frame: Frame, seat: int) -> float:
    return uniform(frame.streams, 1 + seat)


@inlined
def own_slots(frame: Frame, visit: Visit, seat: int) -> tuple[int, int]:
    """The slot of a seat's first action, and its number of actions."""
    place = frame.places[uint64(visit.state * frame.seats + seat)]
    return visit.step * frame.width + place, frame.places[uint64(visit.state * frame.seats + seat + 1)] - place


@inlined
def actions_before(frame: Frame, visit: Visit, seat: int) -> int:
    """How many actions the earlier seats have in this state. With `frame.seats`, how many all have."""
    return frame.places[uint64(visit.state * frame.seats + seat)] - frame.places[uint64(visit.state * frame.seats)]


@inlined
def _move(frame: Frame, seat: int, action: int, reward: float, successor: int) -> Move:
    return Move(seat, action, (reward - frame.units[0, seat]) * frame.units[1, seat], successor)


# `compile_loop` puts a learner's functions in place of these.
_arrive: Any = None
_choose: Any = None
_depart: Any = None
_record: Any = None


def _play_episodes(memory: Any, env: EnvironmentArrays, episodes: int, steps: int) -> bool:
    """False if the environment reports a fault."""
    frame = memory.frame
    for _ in range(episodes):
        state = first_state(env)
        if state == FAULT:
            return False
        for step in range(steps):
            visit = Visit(step, state, step * frame.states + state)
            cue = _arrive(memory, visit)
            for seat in range(frame.seats):
                env.actions[seat] = _choose(memory, visit, cue, seat)
            state = next_state(env, step, state)
            if state == FAULT:
                return False
            note = _depart(memory, visit, cue, state)
            for seat in range(frame.seats):
                _record(memory, visit, note, _move(frame, seat, env.actions[seat], env.rewards[seat], state))
            if state == frame.states:
                break
    return True


def _take_turn(memory: Any, turn: np.ndarray, reward: float) -> None:
    """Half a step of a lone seat. `turn` is (step, state, successor, action, cue, cue), with successor -1 to act."""
    visit = Visit(turn[0], turn[1], turn[0] * memory.frame.states + turn[1])
    if turn[2] < 0:
        turn[4], turn[5] = _arrive(memory, visit)
        turn[3] = _choose(memory, visit, (turn[4], turn[5]), 0)
    else:
        note = _depart(memory, visit, (turn[4], turn[5]), turn[2])
        _record(memory, visit, note, _move(memory.frame, 0, turn[3], reward, turn[2]))


class Loop(NamedTuple):
    play_episodes: Callable[[Any, EnvironmentArrays, int, int], bool]
    take_turn: Callable[[Any, np.ndarray, float], None]


def compile_loop(arrive: Hook, choose: Hook, depart: Hook, record: Hook) -> Loop:
    """The two loops as kernels that inline these functions.

    Numba could not cache a kernel that had them as arguments or in a closure, so each kernel gets its own globals.
    """
    names = globals() | {"_arrive": arrive, "_choose": choose, "_depart": depart, "_record": record}

    def specialise(template: Any) -> Any:
        function = FunctionType(template.__code__, names)
        function.__module__, function.__qualname__ = record.__module__, record.__module__ + template.__name__
        return kernel(function)

    return Loop(specialise(_play_episodes), specialise(_take_turn))
