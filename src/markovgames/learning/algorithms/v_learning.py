"""V-learning (Jin, Liu, Wang and Yu 2021): incremental optimistic values, and a weighted bandit in each cell."""

import math
from typing import NamedTuple

import numpy as np

from markovgames.learning.engine.learner import Learner, as_option
from markovgames.learning.engine.loop import (
    Cue,
    Frame,
    Move,
    Visit,
    actions_before,
    compile_loop,
    new_frame,
    own_draw,
    own_slots,
)
from markovgames.learning.engine.records import Ledger, new_ledger, open_entry, uniform_strategies, widest_state
from markovgames.learning.engine.setting import Setting
from markovgames.model.sampler import draw_action
from markovgames.runtime.compilation import inlined, uint64
from markovgames.runtime.memory import require_memory
from markovgames.simulation.history import HistoryPolicy


class Memory(NamedTuple):
    frame: Frame
    horizon: int
    rate: float
    bonus: float
    ceilings: np.ndarray  # (steps + 1, seats)
    counts: np.ndarray  # (cells,)
    ledger: Ledger  # every visit; the weights are unused
    strategies: np.ndarray  # (slots,)
    losses: np.ndarray  # (slots,) weighted averages
    values: np.ndarray  # (steps + 1, states + 1, seats) before the cap at Rmax


@inlined
def _arrive(memory: Memory, visit: Visit) -> Cue:
    place = memory.ledger.used[1]
    open_entry(memory.ledger, visit.cell, actions_before(memory.frame, visit, memory.frame.seats))
    memory.counts[uint64(visit.cell)] += 1
    return place, memory.counts[uint64(visit.cell)]


@inlined
def _choose(memory: Memory, visit: Visit, cue: Cue, seat: int) -> int:
    (first, count), place = own_slots(memory.frame, visit, seat), cue[0] + actions_before(memory.frame, visit, seat)
    for action in range(count):
        memory.ledger.strategies[uint64(place + action)] = memory.strategies[uint64(first + action)]
    return draw_action(memory.strategies, first, count, own_draw(memory.frame, seat))


@inlined
def _depart(memory: Memory, visit: Visit, cue: Cue, successor: int) -> int:
    return cue[1]


@inlined
def _record(memory: Memory, visit: Visit, visits: int, move: Move) -> None:
    step, state, seat = uint64(visit.step), uint64(visit.state), uint64(move.seat)
    (first, count), ceiling = own_slots(memory.frame, visit, move.seat), memory.ceilings[step, seat]
    later = memory.values[uint64(visit.step + 1), uint64(move.successor), seat]
    target = move.reward + memory.frame.discount[seat] * min(later, memory.ceilings[uint64(visit.step + 1), seat])
    weight = (memory.horizon + 1) / (memory.horizon + visits)
    bonus = memory.bonus * ceiling * math.sqrt(memory.horizon * count / visits)
    memory.values[step, state, seat] += weight * (target + bonus - memory.values[step, state, seat])

    strategies, losses, own = memory.strategies, memory.losses, range(uint64(first), uint64(first + count))
    rate, played = math.sqrt(memory.horizon * math.log(count) / (count * visits)), uint64(first + move.action)
    least, total = np.inf, 0.0
    for slot in own:
        losses[slot] *= 1 - weight
    losses[played] += weight * (ceiling - target) / ceiling / (strategies[played] + rate / 2)
    for slot in own:
        least = min(least, losses[slot])
    for slot in own:
        strategies[slot] = math.exp(max(memory.rate * rate / weight * (least - losses[slot]), -50.0))
        total += strategies[slot]
    for slot in own:
        strategies[slot] /= total


class VLearning(Learner):
    loop = compile_loop(_arrive, _choose, _depart, _record)

    def __init__(self, setting: Setting, *, rate: float = 4.0, bonus: float = 0.01) -> None:
        spaces, horizon = setting.spaces, setting.horizon
        super().__init__(setting, 8 + 8 * spaces.num_players, 16)
        self._width = widest_state(spaces)
        if not setting.terminating:
            what = f"V-learning's record of {setting.episodes:,} episodes"
            require_memory(2 * setting.episodes * horizon * (4 * self._width + 24), what, "play fewer")
        strategies = uniform_strategies(spaces, horizon).ravel()
        self.memory = Memory(
            new_frame(setting),
            horizon,
            as_option(rate, "rate"),
            as_option(bonus, "bonus"),
            setting.ceilings,
            np.zeros(horizon * spaces.num_states, np.int64),
            new_ledger(),
            strategies,
            np.zeros(len(strategies)),
            setting.new_values(),
        )

    def plan(self, done: int, most: int) -> tuple[int, int]:
        horizon = self.setting.horizon
        self.memory = self.memory._replace(ledger=self.memory.ledger.with_room(most * horizon, self._width))
        return most, horizon

    def policy(self, done: int) -> HistoryPolicy:
        ledger = self.memory.ledger
        cells, strategies = ledger.entries[: ledger.used[0], 0].copy(), ledger.strategies[: ledger.used[1]]
        return HistoryPolicy(self.setting.spaces, self.setting.horizon, cells, strategies)
