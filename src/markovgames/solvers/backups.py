"""The kernels of backward induction: form each state's stage game, solve it, and record the play and its value."""

from typing import Any, NamedTuple

import numpy as np

from markovgames.model.layer import LayerArrays
from markovgames.runtime.compilation import inlined, int64, kernel, uint32, uint64
from markovgames.runtime.threads import Tickets, finish_ticket, prefetch, take_ticket
from markovgames.runtime.vectors import dot
from markovgames.stage.gini import GiniRule, solve_gini
from markovgames.stage.linear import LinearRule, find_pure, solve_linear
from markovgames.stage.matrix_game import Stage, check_answer, is_within_tolerance, set_shape, solve_if_unique

# The fields of a thread's cursor, which lets it leave `sweep` for the fallback solver and come back.
_SWEEP, _PIECE, _POSITION, _USED, SUPPLIED = range(5)


class Induction(NamedTuple):
    discount: np.ndarray  # (players,)
    centre: np.ndarray  # (players,) taken off every reward
    order: np.ndarray  # the states in the order to visit them; empty for their own order
    values: np.ndarray  # (copies, states, players); after n backups, copy n mod copies. One copy means in place.
    choices: np.ndarray  # (steps, states), filled from the last step; those below `first_mixed` are joint actions
    first_mixed: int


class Mixed(NamedTuple):
    """The mixed answers of one call. Each ticket writes its own from the place of its first row."""

    joints: np.ndarray  # (sweeps × rows,)
    probabilities: np.ndarray
    ends: np.ndarray  # (sweeps × states,) written by `collect`


@inlined
def _state_at(induction: Induction, position: int) -> int:
    return induction.order[uint32(position)] if len(induction.order) else uint32(position)


@inlined
def _arrays_of(induction: Induction, backup: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values that a backup reads, and the values and choices that it writes."""
    values, choices = induction.values, induction.choices
    return (
        values[backup % len(values)],
        values[(backup + 1) % len(values)],
        choices[len(choices) - 1 - backup],
    )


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


@kernel
def sweep_one_player(layer: LayerArrays, induction: Induction, done: int, tickets: Tickets) -> None:
    """Value iteration. Each sweep of `tickets` is one backup, after the first `done`."""
    discount, centre, rewards = induction.discount[0], induction.centre[0], layer.rewards.reshape(-1)
    sweep = -1
    while True:
        previous, (sweep, piece) = sweep, take_ticket(tickets)
        if sweep < 0:
            return
        later_column, now_column, choices = _arrays_of(induction, done + sweep)
        later, now = later_column.reshape(-1), now_column.reshape(-1)
        if sweep != previous:
            prefetch(tickets, later)
        for position in range(tickets.edges[piece], tickets.edges[piece + 1]):
            state = _state_at(induction, position)
            first_row = uint64(layer.row_starts[state])
            best, best_row = -np.inf, first_row
            for row in range(first_row, uint64(layer.row_starts[state + 1])):
                payoff = (rewards[row] - centre) + discount * expected_value(layer, row, later)
                best_row = row if payoff > best else best_row
                best = payoff if payoff > best else best
            now[state], choices[state] = best, best_row - first_row
        finish_ticket(tickets)


@inlined
def form_stage(
    layer: LayerArrays, discount: np.ndarray, centre: np.ndarray, later: np.ndarray, state: int, stage: Stage
) -> None:
    """Make `stage` the state's game of reward plus discounted `later` (states, players)."""
    set_shape(stage, layer.actions[state])
    first_row, players = uint64(layer.row_starts[state]), len(discount)
    # Two players share each pass over the transitions, which is what the time goes on.
    for one in range(0, players, 2):
        other = min(one + 1, players - 1)
        payoffs, other_payoffs = stage.payoffs[one], stage.payoffs[other]
        for row in range(first_row, uint64(layer.row_starts[state + 1])):
            expected = other_expected = 0.0
            for entry in range(layer.starts[row], layer.starts[row + uint64(1)]):
                probability, successor = layer.probabilities[entry], layer.successors[entry]
                expected += probability * later[successor, uint64(one)]
                other_expected += probability * later[successor, uint64(other)]
            payoffs[row - first_row] = (layer.rewards[row, one] - centre[one]) + discount[one] * expected
            other_payoffs[row - first_row] = (layer.rewards[row, other] - centre[other]) + discount[
                other
            ] * other_expected


@kernel
def sweep(
    layer: LayerArrays,
    induction: Induction,
    stage: Stage,
    linear: LinearRule | None,
    gini: GiniRule | None,
    hints: np.ndarray,
    mixed: Mixed,
    worst_regrets: np.ndarray,
    cursor: np.ndarray,
    done: int,
    tickets: Tickets,
) -> bool:
    """Each sweep of `tickets` is one backup. Exactly one rule is given, and only its solver is compiled.

    Returns False at a stage whose answer fails its check. The caller then writes its own answer into `stage` and the
    size into `cursor[SUPPLIED]`, and calls again. A mixed answer's choice is left as `first_mixed` + its size.
    """
    sweep, piece, position, used, size = cursor[0], cursor[1], cursor[2], cursor[3], cursor[4]
    while True:
        if size == 0:
            previous, (sweep, piece) = sweep, take_ticket(tickets)
            if sweep < 0:
                return True
            if sweep != previous:
                prefetch(tickets, _arrays_of(induction, done + sweep)[0])
            position, used = tickets.edges[piece], sweep * tickets.row_edges[-1] + tickets.row_edges[piece]
        later, now, choices = _arrays_of(induction, done + sweep)
        while position < tickets.edges[piece + 1]:
            state, supplied, joint, hinted = _state_at(induction, position), size > 0, -1, False
            if not supplied:
                form_stage(layer, induction.discount, induction.centre, later, state, stage)
                if linear is not None:
                    joint = find_pure(stage, linear)
                size = 1 if joint >= 0 else solve_if_unique(stage)
                if linear is not None and size == 0:
                    hinted = hints[state, 0, 1] > 0
                    size = solve_linear(stage, linear, hints[state])
                if gini is not None and size == 0:
                    size = solve_gini(stage, gini)
            if joint < 0:
                size = check_answer(stage, size)
                if not supplied and (size == 0 or not is_within_tolerance(stage)):
                    if hinted:  # try once more, from scratch
                        hints[state, 0, 1] = size = 0
                        continue
                    cursor[_SWEEP], cursor[_PIECE], cursor[_POSITION], cursor[_USED] = (
                        sweep,
                        piece,
                        position,
                        used,
                    )
                    return False
                joint = stage.joints[0]
            for player in range(len(worst_regrets)):
                if stage.regrets[player] > worst_regrets[player]:
                    worst_regrets[player] = stage.regrets[player]
                now[state, player] = stage.payoffs[player, joint]
            choices[state] = joint if size == 1 else induction.first_mixed + size
            if size > 1:
                _record_mixed(stage, size, mixed, used, now[state])
                used += size
            position, size = position + 1, 0
        finish_ticket(tickets)


@inlined
def _record_mixed(stage: Stage, size: int, mixed: Mixed, used: int, values: np.ndarray) -> None:
    for player in range(len(values)):
        value = 0.0
        for entry in range(size):
            value += stage.probabilities[entry] * stage.payoffs[player, stage.joints[entry]]
        values[player] = value
    for entry in range(size):
        mixed.joints[uint64(used + entry)] = stage.joints[entry]
        mixed.probabilities[uint64(used + entry)] = stage.probabilities[entry]


@kernel
def collect(
    induction: Induction, mixed: Mixed, done: int, tickets: Tickets, first_number: int, first_entry: int
) -> int:
    """Close the gaps between the tickets' mixed answers, and number them in order. Returns how many there are."""
    count = kept = 0
    for sweep in range(tickets.sweeps):
        choices = _arrays_of(induction, done + sweep)[2]
        for piece in range(len(tickets.edges) - 1):
            source = sweep * tickets.row_edges[-1] + tickets.row_edges[piece]
            shift = source - kept
            for position in range(tickets.edges[piece], tickets.edges[piece + 1]):
                state = _state_at(induction, position)
                size = max(0, int64(choices[state]) - induction.first_mixed)
                choices[state] = first_number + count if size > 0 else choices[state]
                kept += size
                mixed.ends[count] = first_entry + kept
                count += size > 0
            for entry in range(uint64(source), uint64(kept + shift)):
                mixed.joints[entry - uint64(shift)] = mixed.joints[entry]
                mixed.probabilities[entry - uint64(shift)] = mixed.probabilities[entry]
    return count
