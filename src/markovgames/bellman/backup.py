"""The Bellman backup: a state's stage game pays Q = reward + discount · E[later value], and is worth its solution."""

from typing import Any, NamedTuple

import numpy as np

from markovgames.model.layer import LayerArrays
from markovgames.runtime.compilation import inlined, int64, kernel, uint32, uint64
from markovgames.runtime.threads import WorkQueue, finish_piece, prefetch, take_piece
from markovgames.runtime.vectors import dot
from markovgames.stage.matrix_game import Stage, set_shape
from markovgames.stage.solve import Rule, begin_stages, solve_stage

# Why `back_up` returns: no work is left, a piece of work is complete, or a stage game needs the fallback.
FINISHED, PAUSED, FAILED = range(3)
# The fields of a thread's cursor, which lets it leave `back_up` and come back.
_SWEEP, _PIECE, _POSITION, _USED, SUPPLIED = range(5)


class Backup(NamedTuple):
    layer: LayerArrays
    discount: np.ndarray  # (players,)
    centre: np.ndarray  # (players,) taken off every reward
    order: np.ndarray  # the states in the order to visit them; empty for their own order


class Record(NamedTuple):
    """Where backups write their play. Each piece writes its mixed answers from the place of its first row."""

    choices: np.ndarray  # (steps, states), filled from the last step; those below `first_mixed` are joint actions
    first_mixed: int
    joints: np.ndarray  # (sweeps × rows,)
    probabilities: np.ndarray
    ends: np.ndarray  # (sweeps × states,) written by `collect`


@inlined
def expected_value(layer: Any, row: int, values: np.ndarray) -> float:
    """The mean of `values` (states,) over a row's successors, in a layer or in a chain with the same fields."""
    one = uint64(1)
    entry, stop = uint64(layer.starts[row]), uint64(layer.starts[row + one])
    if stop - entry == uint64(len(values)):
        return dot(layer.probabilities[entry:], values, len(values))
    even = odd = 0.0  # two sums do not wait for each other
    while entry + one < stop:
        even += layer.probabilities[entry] * values[layer.successors[entry]]
        odd += layer.probabilities[entry + one] * values[layer.successors[entry + one]]
        entry += one + one
    if entry < stop:
        even += layer.probabilities[entry] * values[layer.successors[entry]]
    return even + odd


@inlined
def first_q_value(layer: LayerArrays, discount: float, centre: float, row: int, values: np.ndarray) -> float:
    """The first player's Q-value of a row, where only its `values` (states,) are kept."""
    return (layer.rewards[row, uint64(0)] - centre) + discount * expected_value(layer, row, values)


@inlined
def q_value_pair(backup: Backup, row: int, values: np.ndarray, one: int, other: int) -> tuple[float, float]:
    """Two players' Q-values of a row, from `values` (states, players). Reading the transitions is what takes time."""
    layer, one, other = backup.layer, uint64(one), uint64(other)
    expected = other_expected = 0.0
    for entry in range(layer.starts[row], layer.starts[row + uint64(1)]):
        probability, successor = layer.probabilities[entry], layer.successors[entry]
        expected += probability * values[successor, one]
        other_expected += probability * values[successor, other]
    return (
        (layer.rewards[row, one] - backup.centre[one]) + backup.discount[one] * expected,
        (layer.rewards[row, other] - backup.centre[other]) + backup.discount[other] * other_expected,
    )


@inlined
def form_stage(backup: Backup, later: np.ndarray, state: int, stage: Stage) -> None:
    """Make `stage` the state's game under `later` (states, players). In a zero-sum game, one column may do for both."""
    layer, players = backup.layer, len(stage.counts)
    set_shape(stage, layer.actions[state])
    first_row, stop = uint64(layer.row_starts[state]), uint64(layer.row_starts[state + 1])
    if later.shape[1] < players:
        discount, centre, column = backup.discount[0], backup.centre[0], later.reshape(-1)
        for row in range(first_row, stop):
            payoff = first_q_value(layer, discount, centre, row, column) if discount else layer.rewards[row, 0] - centre
            stage.payoffs[0, row - first_row], stage.payoffs[1, row - first_row] = payoff, -payoff
        return
    for one in range(0, players, 2):
        other = min(one + 1, players - 1)
        payoffs, other_payoffs = stage.payoffs[one], stage.payoffs[other]
        for row in range(first_row, stop):
            payoffs[row - first_row], other_payoffs[row - first_row] = q_value_pair(backup, row, later, one, other)


@inlined
def _state_at(backup: Backup, position: int) -> int:
    return backup.order[uint32(position)] if len(backup.order) else uint32(position)


@inlined
def _record_answer(stage: Stage, size: int, record: Record, done: int, state: int, used: int) -> int:
    """A mixed answer's choice is left as `first_mixed` + its size. Returns how many entries that takes."""
    choices = record.choices[len(record.choices) - 1 - done]
    if size == 1:
        choices[state] = stage.joints[0]
        return 0
    choices[state] = record.first_mixed + size
    for entry in range(size):
        record.joints[uint64(used + entry)] = stage.joints[entry]
        record.probabilities[uint64(used + entry)] = stage.probabilities[entry]
    return size


@kernel
def back_up(
    backup: Backup,
    values: np.ndarray,
    stage: Stage,
    rule: Rule,
    record: Record | None,
    worst_regrets: np.ndarray,
    cursor: np.ndarray,
    pauses: bool,
    done: int,
    queue: WorkQueue,
) -> int:
    """Back up the ranges of states that `queue` hands out. Each of its sweeps is one backup, after the first `done`.

    `values` is (copies, states, players), and holds the result of n backups in copy n mod copies, so one copy means in
    place. After FAILED, the caller writes an answer into `stage` and its size into `cursor[SUPPLIED]`, and calls again.
    """
    sweep, piece, position, used, supplied = cursor[0], cursor[1], cursor[2], cursor[3], cursor[4]
    cursor[SUPPLIED] = 0
    begin_stages(stage)
    while True:
        if supplied == 0:
            previous, (sweep, piece) = sweep, take_piece(queue)
            if sweep < 0:
                return FINISHED
            if sweep != previous:
                prefetch(queue, values[(done + sweep) % len(values)])
            position, used = queue.edges[piece], sweep * queue.row_edges[-1] + queue.row_edges[piece]
        later, now = values[(done + sweep) % len(values)], values[(done + sweep + 1) % len(values)]
        cursor[_SWEEP], cursor[_PIECE] = sweep, piece
        while position < queue.edges[piece + 1]:
            state = _state_at(backup, position)
            if supplied == 0:
                form_stage(backup, later, state, stage)
            size = solve_stage(stage, rule, int64(state), supplied)
            if size == 0:
                cursor[_POSITION], cursor[_USED] = position, used
                return FAILED
            for player in range(len(worst_regrets)):
                if stage.regrets[player] > worst_regrets[player]:
                    worst_regrets[player] = stage.regrets[player]
                if player < now.shape[1]:
                    now[state, player] = stage.values[player]
            if record is not None:
                used += _record_answer(stage, size, record, done + sweep, state, used)
            position, supplied = position + 1, 0
        finish_piece(queue)
        if pauses:
            return PAUSED


@kernel
def back_up_one_player(backup: Backup, values: np.ndarray, choices: np.ndarray, done: int, queue: WorkQueue) -> None:
    """`back_up` for an MDP, whose stage games are maxima. The suite `kernels` shows what this copy gains."""
    layer, discount, centre, sweep = backup.layer, backup.discount[0], backup.centre[0], -1
    while True:
        previous, (sweep, piece) = sweep, take_piece(queue)
        if sweep < 0:
            return
        later = values[(done + sweep) % len(values)].reshape(-1)
        now, chosen = values[(done + sweep + 1) % len(values)].reshape(-1), choices[len(choices) - 1 - done - sweep]
        if sweep != previous:
            prefetch(queue, later)
        for position in range(queue.edges[piece], queue.edges[piece + 1]):
            state = _state_at(backup, position)
            first_row = uint64(layer.row_starts[state])
            best, best_row = -np.inf, first_row
            for row in range(first_row, uint64(layer.row_starts[state + 1])):
                payoff = first_q_value(layer, discount, centre, row, later)
                best_row = row if payoff > best else best_row
                best = payoff if payoff > best else best
            now[state], chosen[state] = best, best_row - first_row
        finish_piece(queue)


@kernel
def collect(backup: Backup, record: Record, done: int, queue: WorkQueue, first_number: int, first_entry: int) -> int:
    """Close the gaps between the pieces' mixed answers, and number them in order. Returns how many there are."""
    count = kept = 0
    for sweep in range(queue.sweeps):
        choices = record.choices[len(record.choices) - 1 - done - sweep]
        for piece in range(len(queue.edges) - 1):
            source = sweep * queue.row_edges[-1] + queue.row_edges[piece]
            shift = source - kept
            for position in range(queue.edges[piece], queue.edges[piece + 1]):
                state = _state_at(backup, position)
                size = max(0, int64(choices[state]) - record.first_mixed)
                choices[state] = first_number + count if size > 0 else choices[state]
                kept += size
                record.ends[count] = first_entry + kept
                count += size > 0
            for entry in range(uint64(source), uint64(kept + shift)):
                record.joints[entry - uint64(shift)] = record.joints[entry]
                record.probabilities[entry - uint64(shift)] = record.probabilities[entry]
    return count


@kernel
def measure_residual(values: np.ndarray, followed: np.ndarray, best: np.ndarray, residual: np.ndarray) -> None:
    """Write the arguments of `Objective.residual_bound` into `residual` (3, players). A NaN is kept.

    The others are flat (states, players): some values, and their backups under a policy and under the best deviation.
    """
    players = residual.shape[1]
    for player in range(players):
        low, high, regret = np.inf, -np.inf, 0.0
        for cell in range(player, len(values), players):
            low = np.minimum(low, followed[cell] - values[cell])
            high = np.maximum(high, best[cell] - values[cell])
            regret = np.maximum(regret, best[cell] - followed[cell])
        residual[0, player], residual[1, player], residual[2, player] = low, high, regret
