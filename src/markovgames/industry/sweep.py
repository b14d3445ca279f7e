"""One Gauss–Seidel sweep of the solver, in which each firm responds to its rivals' play and to the values.

A *row* is a multiset of rivals, with a lane for each level of the firm itself. The rivals' chances differ from lane to
lane, but where their moves lead does not. So a row lists its outcomes once, and works on all its lanes together.

Rows go in blocks, from low levels to high, so that where depreciation leads is already up to date. Threads share out a
block, which reads only what earlier blocks published. So the result does not depend on the number of threads.
"""

import math
from typing import NamedTuple

import numpy as np

from markovgames.industry.model import Industry, Rules
from markovgames.industry.structures import SMALLER, Structures
from markovgames.model.runs import starts_of
from markovgames.runtime.compilation import inlined, int64, kernel, uint64
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.lanes import LANES, add_product, aligned_zeros, set_product
from markovgames.runtime.memory import require_memory
from markovgames.runtime.threads import Sweeper, WorkQueue, finish_piece, take_piece

# The layers of an iterate, (2 + choices, rows, levels + 1). The choices are the investment, or the actions' chances.
VALUE, STAY, CHOICE = 0, 1, 2
_BLOCKS, _PARTS = 256, 64
_SECONDS_PER_CALL = 10.0  # by the pessimistic guess
_LINE = 16  # spare entries, so that two threads' small arrays share no cache line


class _Shared(NamedTuple):
    rivals: np.ndarray  # (rows, firms − 1) levels
    profits: np.ndarray  # (rows, levels + 1)
    lowered: np.ndarray  # (rows,) where the common shock leads
    raised_starts: np.ndarray  # (rows + 1,) into the next
    raised: np.ndarray  # the rows that the common shock takes to each
    blocks: np.ndarray  # (blocks + 1,) the first row of each
    lanes: int  # levels + 1, rounded up to whole vectors
    shifts: np.ndarray  # the changes of level that a firm can make
    weights: np.ndarray  # flat (actions, shifts, lanes) the chance of each, times the discount
    is_stale: np.ndarray  # (rows,) to be set for those whose play is changed between sweeps
    # What the blocks publish:
    ahead: np.ndarray  # flat (1 + rows + 1, lanes) values before the common shock; in lane 0, a new firm's
    moves: np.ndarray  # (states, firms, 1 + width) the chance that a slot is next empty, and of each target


class _Scratch(NamedTuple):
    chances: np.ndarray  # flat (1 + width, lanes) of one rival's moves
    ranks: np.ndarray  # (outcomes,) distributions over multisets, one after another
    masses: np.ndarray  # flat (outcomes, lanes)
    places: np.ndarray  # (rows,) where in `ranks` a multiset was last listed
    expected: np.ndarray  # flat (shifts, lanes) the firm's value after each change of its level
    after: np.ndarray  # flat (actions, lanes) its discounted value after each action
    q_values: np.ndarray  # (actions,)


class GaussSeidel:
    def __init__(self, industry: Industry, threads: int, deadline: Deadline) -> None:
        self._industry, self._deadline = industry, deadline
        structures, rules = industry.structures, industry.rules
        rows, size = structures.situations
        lanes, width = -(-size // LANES) * LANES, rules.targets.shape[1]
        self._outcomes = 1 + sum(industry.outcomes)
        lists = (8 * lanes + 4) * self._outcomes * min(threads, _PARTS)
        require_memory(lists + 8 * (1 + width) * industry.states.size, "listing the ways that rivals move", SMALLER)
        rivals = structures.states[-rows:, 1:]  # of a firm at the top, which may have any
        lowered = structures.rank(rivals - (rivals > 1))
        level, action, target = np.nonzero(rules.chances)
        shifts, shift = np.unique(np.where(level > 0, rules.targets[level, target] - level, 0), return_inverse=True)
        weights = np.zeros((rules.costs.shape[1], len(shifts), lanes))
        np.add.at(weights, (action, shift, level), rules.discount * rules.chances[level, action, target])
        blocks = min(rows, max(_BLOCKS, math.ceil(industry.worst_seconds / _SECONDS_PER_CALL)))
        self._shared = _Shared(
            np.array(rivals),
            structures.by_situation(industry.profits),
            lowered,
            starts_of(np.bincount(lowered, minlength=rows)),
            np.argsort(lowered, kind="stable"),
            np.arange(blocks + 1) * rows // blocks,
            lanes,
            shifts,
            weights.ravel(),
            np.ones(rows, bool),
            aligned_zeros((rows + 2) * lanes),
            np.zeros((*industry.states.shape, 1 + width)),
        )
        self.profits, self.is_stale = self._shared.profits, self._shared.is_stale
        self._scratch: dict[int, _Scratch] = {}
        self._phases_per_call = 2 * max(1, int(_SECONDS_PER_CALL * blocks / industry.worst_seconds))
        self.sweeper = Sweeper(np.arange(_PARTS + 1), industry.worst_seconds / blocks / 16, threads)

    def _new_scratch(self) -> _Scratch:
        shared, rules = self._shared, self._industry.rules
        scratch = _Scratch(
            aligned_zeros(shared.lanes * shared.moves.shape[2]),
            np.zeros(self._outcomes + _LINE, np.uint32),
            aligned_zeros(self._outcomes * shared.lanes),
            np.zeros(len(shared.rivals) + _LINE, np.uint32),
            aligned_zeros(len(shared.shifts) * shared.lanes),
            aligned_zeros(rules.costs.shape[1] * shared.lanes),
            aligned_zeros(rules.costs.shape[1]),
        )
        scratch.masses[: shared.lanes] = 1  # the first outcome is the empty multiset
        return scratch

    def sweep(self, iterate: np.ndarray, step: float) -> None:
        """Update `iterate` in place, by the share `step` of the way to each response. A deadline may cut it short."""
        structures, rules, phases = self._industry.structures, self._industry.rules, 2 * len(self._shared.blocks) - 1

        def work(worker: int, queue: WorkQueue) -> None:
            if worker not in self._scratch:
                self._scratch[worker] = self._new_scratch()
            _sweep(structures, rules, self._shared, self._scratch[worker], iterate, step, first, queue)

        for first in range(0, phases, self._phases_per_call + 1):
            self.sweeper.run(work, min(self._phases_per_call + 1, phases - first))
            self._deadline.check()


@kernel
def _sweep(
    structures: Structures,
    rules: Rules,
    shared: _Shared,
    scratch: _Scratch,
    iterate: np.ndarray,
    step: float,
    first_phase: int,
    queue: WorkQueue,
) -> None:
    """Phase 0 publishes all rows. After it, a phase that updates a block is followed by one that publishes it."""
    while True:
        phase, piece = take_piece(queue)
        if phase < 0:
            return
        phase += first_phase
        low, high = 0, len(shared.rivals)
        if phase:
            low, high = shared.blocks[(phase - 1) // 2], shared.blocks[(phase + 1) // 2]
        first = low + (high - low) * queue.edges[piece] // _PARTS
        for row in range(first, low + (high - low) * queue.edges[piece + 1] // _PARTS):
            if phase % 2:
                _update(structures, rules, shared, scratch, iterate, step, row)
                continue
            _publish_values(rules, shared, iterate[VALUE], row)
            if phase and rules.common_shock > 0:
                for entry in range(shared.raised_starts[row], shared.raised_starts[row + 1]):
                    _publish_values(rules, shared, iterate[VALUE], shared.raised[entry])
            if phase or shared.is_stale[row]:
                shared.is_stale[row] = False
                _publish_moves(structures, rules, shared, iterate, row)
        finish_piece(queue)


@inlined
def _publish_values(rules: Rules, shared: _Shared, values: np.ndarray, row: int) -> None:
    """Two threads may publish a row at once. They then write the same numbers."""
    shock, kept, hit = rules.common_shock, values[row], values[shared.lowered[row]]
    ahead = shared.ahead[(row + 1) * shared.lanes :]
    ahead[1] = (1 - shock) * kept[1] + shock * hit[1]
    for level in range(uint64(2), uint64(len(kept))):
        ahead[level] = (1 - shock) * kept[level] + shock * hit[level - uint64(1)]
    entering = 0.0
    for target in range(rules.widths[0]):
        entering += rules.chances[0, 0, target] * ahead[rules.targets[0, target]]
    ahead[0] = entering


@inlined
def _publish_moves(structures: Structures, rules: Rules, shared: _Shared, iterate: np.ndarray, index: int) -> None:
    """Each firm's chances go to the first slot at its level."""
    row, states = uint64(index), structures.insertions[structures.offsets[len(structures.offsets) - 2] + index]
    for level in range(uint64(len(states))):
        slot, state, stay = uint64(0), states[level], iterate[STAY, row, level]
        for rival in range(uint64(shared.rivals.shape[1])):
            slot += uint64(shared.rivals[row, rival] > int64(level))
        shared.moves[state, slot, 0] = 1 - stay
        odds = rules.efficiency * iterate[CHOICE, row, level]
        failure = stay / (1 + odds)
        for target in range(uint64(rules.targets.shape[1])):
            if rules.efficiency > 0:
                chance = failure * (rules.chances[level, 0, target] + odds * rules.chances[level, 1, target])
            else:
                chance = 0.0
                for action in range(rules.costs.shape[1]):
                    chance += stay * iterate[CHOICE + action, row, level] * rules.chances[level, action, target]
            shared.moves[state, slot, target + uint64(1)] = chance


@inlined  # as a subroutine, it takes twice as long
def _update(
    structures: Structures, rules: Rules, shared: _Shared, scratch: _Scratch, iterate: np.ndarray, step: float, row: int
) -> None:
    lanes, rivals = shared.lanes, shared.rivals[row]
    states = structures.insertions[structures.offsets[len(rivals)] + row]
    first, stop = 0, 1
    for rival in range(len(rivals)):
        if rival == 0 or rivals[rival] != rivals[rival - 1]:
            _gather_moves(shared, scratch, states, rival, rivals[rival])
        first, stop = stop, _add_rival(structures, rules, scratch, lanes, first, stop, rival, rivals[rival])
    for shift in range(len(shared.shifts)):
        for lane in range(0, lanes, LANES):
            at, origin = shift * lanes + lane, lanes + lane + shared.shifts[shift]
            source = origin + lanes * int64(scratch.ranks[first])
            set_product(scratch.expected, at, scratch.masses, first * lanes + lane, shared.ahead, source)
            for outcome in range(first + 1, stop):
                source = origin + lanes * int64(scratch.ranks[uint64(outcome)])
                add_product(scratch.expected, at, scratch.masses, outcome * lanes + lane, shared.ahead, source)
    for action in range(rules.costs.shape[1]):
        for lane in range(0, lanes, LANES):
            at, origin = action * lanes + lane, action * len(shared.shifts) * lanes + lane
            set_product(scratch.after, at, shared.weights, origin, scratch.expected, lane)
            for offset in range(lanes, len(shared.shifts) * lanes, lanes):
                add_product(scratch.after, at, shared.weights, origin + offset, scratch.expected, lane + offset)
    for level in range(uint64(not rules.can_enter), uint64(len(states))):
        _respond(rules, shared, scratch, iterate, uint64(row), level, step)


@inlined
def _gather_moves(shared: _Shared, scratch: _Scratch, states: np.ndarray, rival: int, rival_level: int) -> None:
    """Fill `chances` (1 + width, lanes). The rival is one slot further along where the firm is above it."""
    for level in range(uint64(len(states))):
        moves = shared.moves[states[level], uint64(rival + (int64(level) > rival_level))]
        for move in range(uint64(len(moves))):
            scratch.chances[move * uint64(shared.lanes) + level] = moves[move]


@inlined
def _add_rival(
    structures: Structures, rules: Rules, scratch: _Scratch, lanes: int, first: int, stop: int, rival: int, level: int
) -> int:
    """After the outcomes from `first` to `stop`, list those with one more rival's move, once each. Returns the end."""
    offset, end = uint64(structures.offsets[rival]), stop
    for move in range(1 + rules.widths[level]):
        lane = 0
        while lane < lanes and scratch.chances[uint64(move * lanes + lane)] == 0:
            lane += 1
        if lane == lanes:
            continue
        target = uint64(rules.targets[level, move - 1] if move else 0)
        for outcome in range(first, stop):
            rank = structures.insertions[offset + scratch.ranks[uint64(outcome)], target]
            place = int64(scratch.places[rank])
            if stop <= place < end and scratch.ranks[uint64(place)] == rank:
                for lane in range(0, lanes, LANES):
                    at, source = place * lanes + lane, outcome * lanes + lane
                    add_product(scratch.masses, at, scratch.masses, source, scratch.chances, move * lanes + lane)
                continue
            scratch.places[rank], scratch.ranks[uint64(end)] = end, rank
            for lane in range(0, lanes, LANES):
                at, source = end * lanes + lane, outcome * lanes + lane
                set_product(scratch.masses, at, scratch.masses, source, scratch.chances, move * lanes + lane)
            end += 1
    return end


@inlined
def _respond(
    rules: Rules, shared: _Shared, scratch: _Scratch, iterate: np.ndarray, row: int, level: int, step: float
) -> None:
    profit, lanes = shared.profits[row, level], uint64(shared.lanes)
    first = scratch.after[level]
    if level == 0:
        # Entering is like staying, for a firm whose scrap value is the cost that it saves.
        staying, (low, high), certain = first, rules.setup, 0.0
    else:
        if rules.efficiency > 0:
            gain = scratch.after[lanes + level] - first
            root = np.sqrt(max(rules.efficiency * gain, 1.0))
            wanted = (root - 1) * (1 / rules.efficiency)
            staying, old = first + (root - 1) * wanted, iterate[CHOICE, row, level]
            is_spent = wanted == 0 and old * rules.efficiency < 1e-3
            iterate[CHOICE, row, level] = 0.0 if is_spent else (1 - step) * old + step * wanted
        else:
            for action in range(uint64(rules.costs.shape[1])):
                scratch.q_values[action] = scratch.after[action * lanes + level]
            staying = _choose(rules, scratch.q_values, iterate, row, level, step)
        if not rules.can_exit:
            iterate[VALUE, row, level] = profit + staying
            return
        low, high = rules.scrap
        certain = profit + (low + high) / 2
    # The option to stay is worth E max(staying − draw, 0).
    spread, surplus = high - low, staying - low
    if surplus >= spread:
        value = (profit + staying) if level else staying - (low + high) / 2
    else:
        value = certain + (surplus * (surplus / spread) / 2 if surplus > 0 else 0.0)
    iterate[VALUE, row, level] = value
    # A proximal step, which damps even where the draw is certain and the best response jumps.
    if surplus >= spread and iterate[STAY, row, level] == 1:
        return
    stake = abs(staying) + abs(profit) + abs(shared.ahead[(int64(row) + 1) * shared.lanes + int64(level)])
    inertia = (1 / step - 1) * max(spread, stake / 8)
    wanted = surplus + inertia * iterate[STAY, row, level]
    iterate[STAY, row, level] = 1.0 if wanted >= spread + inertia else max(wanted, 0.0) and wanted / (spread + inertia)


@inlined
def _choose(rules: Rules, q_values: np.ndarray, iterate: np.ndarray, row: int, level: int, step: float) -> float:
    """Move the actions' probabilities toward the best, and return its value. `q_values` do not yet count the costs.

    A damped move is a projected gradient step, whose fixed points include mixed equilibria.
    """
    actions, best, least, most = rules.costs.shape[1], 0, np.inf, -np.inf
    for action in range(actions):
        if q_values[action] - rules.costs[level, action] > q_values[best] - rules.costs[level, best]:
            best = action
        least, most = min(least, q_values[action]), max(most, q_values[action])
    value, inertia = q_values[best] - rules.costs[level, best], (1 / step - 1) * (most - least) / 4
    if inertia == 0:
        for action in range(actions):
            iterate[CHOICE + action, row, level] = action == best
        return value
    for action in range(actions):
        loss = value - (q_values[action] - rules.costs[level, action])
        q_values[action] = iterate[CHOICE + action, row, level] - loss / inertia
    cut = -1.0
    for _ in range(actions):  # Michelot's projection onto the simplex
        total, support = -1.0, 0
        for action in range(actions):
            if q_values[action] > cut:
                total, support = total + q_values[action], support + 1
        if total / support <= cut:
            break
        cut = total / support
    for action in range(actions):
        iterate[CHOICE + action, row, level] = max(q_values[action] - cut, 0.0)
    return value
