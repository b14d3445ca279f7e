"""The probing learner: smooth fictitious play at every step and state, frozen from the last step backward.

It has no proof. docs/learning-methods.md gives the algorithm.
"""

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
    common_draw,
    compile_loop,
    new_frame,
    own_draw,
    own_slots,
)
from markovgames.learning.engine.records import (
    ORIGIN,
    PLACE,
    SIBLING,
    SUCCESSOR,
    Edges,
    Ledger,
    find_edge,
    new_edges,
    new_ledger,
    open_entry,
    uniform_strategies,
    widest_state,
)
from markovgames.learning.engine.setting import Setting
from markovgames.model.policy.policy import Policy
from markovgames.model.sampler import draw_action
from markovgames.runtime.compilation import inlined, int64, uint64

# Found by search on random and cycling games; docs/learning-methods.md says what each does.
_BLOCK = 0.1
_FREE_SUCCESSORS = 64  # longer blocks cost episodes, so only cells with more get them
_LONGEST_BLOCK = 0.25
_AIM = 0.7
_CARRIED_VISITS = 80
_WARM_UP = 0.1
_EARLY_PROBES = 2.5
_EARLY_RATE = 0.28

_NOBODY = -1
# The columns of `Memory.cells`: visits without a probe, those left in the block, a visit's weight, its factor since the
# restart, the sum of weights, the block's entry in the ledger or -1, and the number of successors seen.
_COUNT, _LEFT, _WEIGHT, _BOOST, _TOTAL, _ENTRY, _SUCCESSORS = range(7)
# The rows of `Memory.slots`: two strategies, importance-weighted sums of 1, reward and its square, and the latest Q.
_PLAY, _PROBE, _MASS, _REWARD, _SQUARE, _SCORE = range(6)


class Memory(NamedTuple):
    frame: Frame
    num_players: int
    rate: float
    players: np.ndarray  # (seats,)
    first_kept: np.ndarray  # (1,) the first step whose play goes into the output
    probe_rates: np.ndarray  # (steps,)
    ceilings: np.ndarray  # (steps + 1, seats)
    cells: np.ndarray  # (cells, 7)
    edges: Edges  # from cells. The sums are the weight without a probe, and then that of each seat's actions.
    ledger: Ledger
    slots: np.ndarray  # (6, slots)
    earned: np.ndarray  # (cells, seats) weighted rewards without a probe
    values: np.ndarray  # (steps + 1, states + 1, seats)


class Note(NamedTuple):
    prober: int
    weight: float
    place: int  # of the edge's sums
    opened: int  # the place in the ledger for the strategies of a block that has just begun, or -1
    closed: bool  # whether a block has just ended


@inlined
def _arrive(memory: Memory, visit: Visit) -> Cue:
    draw, rate = common_draw(memory.frame), memory.probe_rates[uint64(visit.step)]
    return (int64(draw / rate * memory.num_players) if draw < rate else _NOBODY), 0


@inlined
def _choose(memory: Memory, visit: Visit, cue: Cue, seat: int) -> int:
    first, count = own_slots(memory.frame, visit, seat)
    strategies = memory.slots[uint64(cue[0] == memory.players[seat])]
    return draw_action(strategies, first, count, own_draw(memory.frame, seat))


@inlined
def _depart(memory: Memory, visit: Visit, cue: Cue, successor: int) -> Note:
    cell, width = memory.cells[uint64(visit.cell)], actions_before(memory.frame, visit, memory.frame.seats)
    known = memory.edges.used[0]
    place, weight = find_edge(memory.edges, visit.cell, successor, 1 + width), cell[_WEIGHT]
    cell[_SUCCESSORS] += memory.edges.used[0] - known
    if cue[0] != _NOBODY:
        return Note(cue[0], weight, place, -1, False)
    memory.edges.sums[uint64(place)] += weight
    cell[_TOTAL] += weight
    cell[_COUNT] += 1
    cell[_LEFT] -= 1
    opened, closed = -1, cell[_LEFT] <= 0
    if visit.step >= memory.first_kept[0]:
        if cell[_ENTRY] < 0:
            opened = memory.ledger.used[1]
            cell[_ENTRY] = open_entry(memory.ledger, visit.cell, width)
        memory.ledger.weights[uint64(int64(cell[_ENTRY]))] += weight
    if closed:
        # Closing a block reads every successor, so a block that is as long keeps the time per visit constant.
        paid_for = min(cell[_SUCCESSORS] - _FREE_SUCCESSORS, _LONGEST_BLOCK * cell[_COUNT])
        cell[_LEFT] = math.floor(max(_BLOCK * math.sqrt(cell[_COUNT]), paid_for))
        cell[_WEIGHT], cell[_ENTRY] = cell[_BOOST] * (cell[_COUNT] + 1), -1
    return Note(_NOBODY, weight, place, opened, closed)


@inlined
def _record(memory: Memory, visit: Visit, note: Note, move: Move) -> None:
    if note.prober != _NOBODY and note.prober != memory.players[move.seat]:
        return
    (first, count), before = own_slots(memory.frame, visit, move.seat), actions_before(memory.frame, visit, move.seat)
    slots, slot, rate = memory.slots, uint64(first + move.action), memory.probe_rates[uint64(visit.step)]
    mass = note.weight / ((1 - rate) * slots[_PLAY, slot] + rate / memory.num_players * slots[_PROBE, slot])
    slots[_MASS, slot] += mass
    slots[_REWARD, slot] += mass * move.reward
    slots[_SQUARE, slot] += mass * move.reward * move.reward
    memory.edges.sums[uint64(note.place + 1 + before + move.action)] += mass
    if note.prober == _NOBODY:
        memory.earned[uint64(visit.cell), move.seat] += note.weight * move.reward
    if note.opened >= 0:
        for action in range(count):
            memory.ledger.strategies[uint64(note.opened + before + action)] = slots[_PLAY, uint64(first + action)]
    if note.closed:
        _respond(memory, visit, move.seat, first, count, _evaluate(memory, visit, move.seat, first, count))


@inlined
def _evaluate(memory: Memory, visit: Visit, seat: int, first: int, count: int) -> float:
    """Set the cell's value and each action's score from the current later values.

    Returns the variance of the target over equally likely actions, or NaN if one is untried.
    """
    edges, slots, discount = memory.edges, memory.slots, memory.frame.discount[seat]
    own, cell = 1 + actions_before(memory.frame, visit, seat), memory.cells[uint64(visit.cell)]
    later = later_square = reward = reward_square = 0.0
    for slot in range(uint64(first), uint64(first + count)):
        slots[_SCORE, slot] = slots[_REWARD, slot] / slots[_MASS, slot]
        reward += slots[_SCORE, slot] / count
        reward_square += slots[_SQUARE, slot] / slots[_MASS, slot] / count
    earned, edge = memory.earned[uint64(visit.cell), seat], uint64(edges.latest[uint64(visit.cell)])
    while edge:
        place = edges.links[edge, PLACE]
        value = discount * memory.values[uint64(visit.step + 1), uint64(edges.links[edge, SUCCESSOR]), seat]
        earned += edges.sums[uint64(place)] * value
        for action in range(count):
            part = edges.sums[uint64(place + own + action)] / slots[_MASS, uint64(first + action)] * value
            slots[_SCORE, uint64(first + action)] += part
            later += part
            later_square += part * value
        edge = uint64(edges.links[edge, SIBLING])
    optimistic = cell[_COUNT] * earned / cell[_TOTAL] + memory.ceilings[uint64(visit.step), seat]
    memory.values[uint64(visit.step), uint64(visit.state), seat] = optimistic / (cell[_COUNT] + 1)
    return (reward_square - reward * reward) + (later_square - later * later / count) / count


@inlined
def _respond(memory: Memory, visit: Visit, seat: int, first: int, count: int, variance: float) -> None:
    if math.isnan(variance):
        return
    slots, own = memory.slots, range(uint64(first), uint64(first + count))
    sharpness = memory.rate * math.sqrt(memory.cells[uint64(visit.cell), _COUNT] / max(variance, 1e-12))
    best, total = -np.inf, 0.0
    for slot in own:
        best = max(best, slots[_SCORE, slot])
    for slot in own:
        slots[_PLAY, slot] = math.exp(max(sharpness * (slots[_SCORE, slot] - best), -50.0))
        total += slots[_PLAY, slot]
    for slot in own:
        slots[_PLAY, slot] /= total
        slots[_PROBE, slot] = (1 - _AIM * slots[_PLAY, slot]) / (count - _AIM)


class Probing(Learner):
    """`rate` sharpens responses, and `probe_rate` is the chance of a probe at the step about to be frozen."""

    plans_by_budget = cuts_episodes = learns_mixtures = True
    loop = compile_loop(_arrive, _choose, _depart, _record)

    def __init__(self, setting: Setting, *, rate: float = 1.1, probe_rate: float = 0.65) -> None:
        spaces, horizon = setting.spaces, setting.horizon
        super().__init__(setting, 84 + 16 * spaces.num_players, 56)
        self.require_budget(2 * horizon, "probing")
        self._probe_rate, self._width = as_option(probe_rate, "probe_rate", 0.001, 0.999), widest_state(spaces)
        cells = np.zeros((horizon * spaces.num_states, 7))
        cells[:, [_WEIGHT, _BOOST, _ENTRY]] = 1, 1, -1
        slots = np.zeros((6, horizon * spaces.action_starts[-1]))
        slots[[_PLAY, _PROBE]] = uniform_strategies(spaces, horizon).ravel()
        self.memory = Memory(
            new_frame(setting),
            setting.num_players,
            as_option(rate, "rate"),
            np.array(setting.players),
            np.array([horizon]),
            np.empty(horizon),
            setting.ceilings,
            cells,
            new_edges(len(cells), spaces.num_states + 1),
            new_ledger(),
            slots,
            np.zeros((len(cells), spaces.num_players)),
            setting.new_values(),
        )
        # A discounted step matters less, and the first step is seldom spread over many states.
        shares = setting.patience ** (np.arange(horizon) / 2)
        shares[0] /= 2
        ends = _WARM_UP + (1 - _WARM_UP) * np.cumsum([0, *shares[::-1]]) / shares.sum()
        self._phase_ends = np.round((setting.episodes - horizon) * ends).astype(np.int64) + np.arange(horizon + 1)

    def plan(self, done: int, most: int) -> tuple[int, int]:
        """Phase 0 is the warm-up. Each later phase ends episodes a step sooner, which freezes the steps beyond."""
        memory, horizon = self.memory, self.setting.horizon
        phase = min(horizon, int(np.searchsorted(self._phase_ends, done, side="right")))
        steps = min(horizon, horizon + 1 - phase)
        memory.probe_rates[:] = min(_EARLY_PROBES / steps, _EARLY_RATE)
        if phase:
            memory.probe_rates[steps - 1] = self._probe_rate
            while memory.first_kept[0] > max(0, steps - 1 - (horizon + 1) // 3):
                memory.first_kept[0] -= 1
                self._restart(memory.first_kept[0])
        episodes = min(most, int(self._phase_ends[phase]) - done)
        self.memory = memory._replace(
            edges=memory.edges.with_room(episodes * steps, 1 + self._width),
            ledger=memory.ledger.with_room(episodes * steps, self._width),
        )
        return episodes, steps

    def _restart(self, step: int) -> None:
        """Forget a step's values, and let its actions' sums count for a few visits, by making later weights larger."""
        memory, states = self.memory, self.memory.frame.states
        here = slice(step * states, (step + 1) * states)
        cells, links = memory.cells[here], memory.edges.links[1 : memory.edges.used[0]]
        carried = np.minimum(cells[:, _COUNT], _CARRIED_VISITS)
        cells[:, _BOOST] = ((cells[:, _COUNT] + 1) / (carried + 1)) ** 2
        cells[:, _COUNT], cells[:, _WEIGHT] = carried, cells[:, _BOOST] * (carried + 1)
        cells[:, _LEFT] = cells[:, _TOTAL] = memory.earned[here] = 0
        memory.edges.sums[links[links[:, ORIGIN] // states == step, PLACE]] = 0

    def policy(self, done: int) -> Policy:
        latest = self.memory.slots[_PLAY].reshape(self.setting.horizon, -1)
        return self.memory.ledger.mixture(self.setting.spaces, latest)
