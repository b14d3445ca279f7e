"""Q-learning over one's own actions with ε-greedy play, as if the other players were part of the game."""

from typing import NamedTuple

import numpy as np

from markovgames.learning.engine.learner import Learner, as_option
from markovgames.learning.engine.loop import Cue, Frame, Move, Visit, compile_loop, new_frame, own_draw, own_slots
from markovgames.learning.engine.setting import Setting
from markovgames.model.policy.policy import Policy
from markovgames.runtime.compilation import inlined, int64, uint64


class Memory(NamedTuple):
    frame: Frame
    epsilon: float
    counts: np.ndarray  # (slots,)
    q_values: np.ndarray  # (slots,)
    values: np.ndarray  # (steps + 1, states + 1, seats)


@inlined
def step_size(visits: float) -> float:
    """Q-learning's step: visits^(−3/4), which forgets early targets faster than an average does."""
    root = visits**0.5
    return 1 / (root * root**0.5)


@inlined
def _arrive(memory: Memory, visit: Visit) -> Cue:
    return 0, 0


@inlined
def _choose(memory: Memory, visit: Visit, cue: Cue, seat: int) -> int:
    (first, count), draw = own_slots(memory.frame, visit, seat), own_draw(memory.frame, seat)
    if draw < memory.epsilon:
        return min(int64(draw / memory.epsilon * count), count - 1)
    best, chosen, ties = memory.values[uint64(visit.step), uint64(visit.state), seat], 0, 0
    for action in range(count):
        if memory.q_values[uint64(first + action)] == best:
            ties += 1
            if ties == 1 or own_draw(memory.frame, seat) * ties < 1:
                chosen = action
    return chosen


@inlined
def _depart(memory: Memory, visit: Visit, cue: Cue, successor: int) -> int:
    return 0


@inlined
def _record(memory: Memory, visit: Visit, note: int, move: Move) -> None:
    (first, count), seat = own_slots(memory.frame, visit, move.seat), uint64(move.seat)
    slot, later = uint64(first + move.action), memory.values[uint64(visit.step + 1), uint64(move.successor), seat]
    memory.counts[slot] += 1
    error = move.reward + memory.frame.discount[seat] * later - memory.q_values[slot]
    memory.q_values[slot] += step_size(memory.counts[slot]) * error
    best = -np.inf
    for slot in range(uint64(first), uint64(first + count)):
        best = max(best, memory.q_values[slot])
    memory.values[uint64(visit.step), uint64(visit.state), seat] = best


class IndependentQ(Learner):
    loop = compile_loop(_arrive, _choose, _depart, _record)

    def __init__(self, setting: Setting, *, epsilon: float = 0.1) -> None:
        super().__init__(setting, 8 * setting.spaces.num_players, 16)
        slots = setting.horizon * setting.spaces.action_starts[-1]
        epsilon = as_option(epsilon, "epsilon", 0, 1)
        self.memory = Memory(new_frame(setting), epsilon, np.zeros(slots), np.zeros(slots), setting.new_values(0))

    def plan(self, done: int, most: int) -> tuple[int, int]:
        return most, self.setting.horizon

    def policy(self, done: int) -> Policy:
        """Greedy play, with ties shared equally."""
        spaces, horizon = self.setting.spaces, self.setting.horizon
        counts, best = spaces.actions.ravel(), self.memory.values[:-1, :-1].reshape(horizon, -1)
        greedy = self.memory.q_values.reshape(horizon, -1) == best.repeat(counts, axis=1)
        ties = np.add.reduceat(greedy, spaces.action_starts[:-1], axis=1, dtype=float)
        return Policy.from_marginals(spaces, greedy / ties.repeat(counts, axis=1))
