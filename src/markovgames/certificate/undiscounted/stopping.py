"""The best response in a process where play must end, and may stop in some states for a given payoff.

Policy iteration finds it. Without a discount, that it finds no better row proves nothing: a gain too small to see may
be had very often. So a second problem of the same kind bounds the most that all such gains can add up to.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames.certificate.undiscounted.sums import ERROR, SIZE, VALUE, totals
from markovgames.model.graph import strong_components
from markovgames.model.objective import ROUNDOFF, SMALLEST_VALUE
from markovgames.model.process import STOP, TIE, Process, ProcessArrays
from markovgames.model.runs import frozen, starts_of
from markovgames.runtime.compilation import kernel, uint64
from markovgames.runtime.progress import report_progress

_MOST_ROUNDS, _SWEEPS = 1000, 8
# Shares of a state's size: the doubt that needs no second look, and the loss past which a row is surely not tied.
_FINE, _LOOSE = 2e-7, 1e-4
# Values within these shares are merged, in turn. A coarser one leaves less room to go round, but gives more away.
_LEVELS = (1e-12, 1e-10, 1e-8)


class Response(NamedTuple):
    choices: np.ndarray
    sums: np.ndarray  # (states, 3) what they earn
    doubt: np.ndarray  # (states,) the best total is within this of their VALUE


@kernel
def _sweep(
    process: ProcessArrays,
    order: np.ndarray,
    payoffs: np.ndarray,
    margins: np.ndarray,
    values: np.ndarray,
    choices: np.ndarray,
) -> bool:
    """Back up `values` in place, and change each choice that is beaten by its margin. Returns whether any was."""
    has_changed = False
    for state in order:
        held, best, choice = payoffs[state], payoffs[state], STOP
        for row in range(process.row_starts[state], process.row_starts[state + 1]):
            total, moving = process.rewards[row], process.ends[row]
            for entry in range(process.starts[row], process.starts[row + 1]):
                if process.successors[entry] != state:
                    total += process.probabilities[entry] * values[uint64(process.successors[entry])]
                    moving += process.probabilities[entry]
            if row == choices[state]:
                held = total / moving
            if moving > 0 and total / moving > best:
                best, choice = total / moving, row
        if best > held + margins[state] + TIE * abs(held):
            choices[state], held, has_changed = choice, best, True
        values[state] = held
    return has_changed


def iterate_policies(
    process: Process, payoffs: np.ndarray, choices: np.ndarray, margins: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A choice that no row beats by its state's margin, which by default is rounding, and what it earns."""
    sums, order = totals(process.chain(choices, payoffs)), process.components.order
    orders = order, frozen(order[::-1].copy())  # within a component, gains travel both ways
    for rounds in range(_MOST_ROUNDS):
        values, proposed = sums[:, VALUE].copy(), choices.copy()
        least = TIE * (sums[:, SIZE] - abs(values)).clip(SMALLEST_VALUE) if margins is None else margins
        for sweep in range(_SWEEPS):
            if not _sweep(process.arrays, orders[sweep % 4 == 2], payoffs, least, values, proposed):
                break
        if (proposed == choices).all() or ((proposed := process.ending_choice(proposed, choices)) == choices).all():
            break
        found = totals(process.chain(proposed, payoffs))
        if not (found[:, VALUE] - found[:, ERROR] > sums[:, VALUE] + least).any():
            break
        choices, sums = proposed, found
        report_progress("finding best responses", rounds)
    return choices, sums


def best_stopping(process: Process, payoffs: np.ndarray, start: np.ndarray, least_size: float) -> Response:
    """`payoffs` is -inf where play cannot stop. The choice `start` must be sure to end play."""
    choices, sums = iterate_policies(process, payoffs, start)
    for _ in range(_MOST_ROUNDS):
        if (bolder := _repeating_rare_gains(process, payoffs, choices, sums)) is None:
            break
        choices, sums = iterate_policies(process, payoffs, bolder)
    sizes = np.maximum(sums[:, SIZE], least_size)
    with np.errstate(invalid="ignore", over="ignore"):
        return Response(choices, sums, sums[:, ERROR] + _hidden_gains(process, payoffs, choices, sums, sizes))


def _repeating_rare_gains(
    process: Process, payoffs: np.ndarray, choices: np.ndarray, sums: np.ndarray
) -> np.ndarray | None:
    """A better choice, if one comes of returning again and again to rows whose gain is lost in the values' rounding."""
    drifts, noise = process.drifts(sums[:, VALUE], TIE * sums[:, SIZE])
    gains, noise = process.rewards + drifts, noise + TIE * abs(process.rewards)
    gains[choices[choices != STOP]] = 0
    if not (sources := process.having(gains > noise)).any():
        return None
    heading = np.where(sources, process.best_rows(gains - noise), process.attractor(sources, gains >= -noise)[1])
    proposed = process.ending_choice(np.where(heading == STOP, choices, heading), choices)
    found = totals(process.chain(proposed, payoffs))
    is_better = (found - sums)[:, VALUE] > 1e3 * TIE * sums[:, SIZE] + (found + sums)[:, ERROR]
    return process.ending_choice(np.where(is_better, proposed, choices), choices) if is_better.any() else None


def row_gains(process: Process, values: np.ndarray) -> np.ndarray:
    """(rows,) at least reward + E[next value] − value. Between equal values there is no rounding to allow for."""
    changes, lost = values[process.transitions.indices] - values[process.sources], process.ends * values[process.owners]
    terms = abs(process.rewards) + process.expected(abs(changes)) + abs(lost)
    rounding = ROUNDOFF * (1 + np.diff(process.transitions.indptr) / 4) * terms
    return process.rewards + process.expected(changes) - lost + rounding


def row_errors(process: Process, errors: np.ndarray) -> np.ndarray:
    """(rows,) how far `row_gains` can move if each value moves by its `errors`."""
    targets, sources = process.transitions.indices, process.sources
    own = np.where(process.ends > 0, process.ends * errors[process.owners], 0)
    return own + process.expected(np.where(targets != sources, errors[targets] + errors[sources], 0))


def _hidden_gains(
    process: Process, payoffs: np.ndarray, choices: np.ndarray, sums: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """(states,) at least what the best policy earns beyond the choice: the expected sum of its rows' gains.

    Against the choice's exact values its own rows gain nothing, however long they play. That bound fails where tied
    rows can go round for ever, or nearly so. Tied states that lead to each other are then merged, which can only help
    the deviator, and leaves it nothing to go round in.
    """
    values, errors = sums[:, VALUE], sums[:, ERROR]
    plain = row_gains(process, values)
    gains = plain + row_errors(process, errors)
    gains[choices[choices != STOP]] = 0
    stopping = np.where(choices == STOP, 0, payoffs - values + errors).clip(0)
    if (gains <= 0).all() and not stopping.any():
        return stopping
    is_tied, most = (process.rewards <= 0) & (plain > -_LOOSE * sizes[process.owners]), np.full(process.size, np.inf)
    for level in _LEVELS:
        groups = _tied_groups(process, values, level * sizes, is_tied)
        merged, scale = _merged(process, groups), _group_maxima(groups, sizes)
        is_free, labels = merged.end_components((merged.rewards <= 0) & (merged.rewards >= -TIE * scale[merged.owners]))
        if is_free.any():  # merging makes new end components, in which all states are worth the same
            labels = np.where(merged.having(is_free), labels, merged.size + np.arange(merged.size))
            groups = np.unique(labels, return_inverse=True)[1].astype(np.int32)[groups]
            merged = _merged(process, groups)
        highest, payoff, scale = (_group_maxima(groups, array) for array in (values, payoffs, sizes))
        merged = merged.paying(row_gains(merged, highest))
        upper = highest + _most_gain(merged, (payoff - highest).clip(0), scale, 4 * ROUNDOFF)
        if ((most := np.minimum(most, upper[groups] - values)) <= _FINE * sizes).all():
            return most
    return np.minimum(most, _most_gain(process.paying(gains), stopping, sizes, 0.0))


def _most_gain(process: Process, payoffs: np.ndarray, sizes: np.ndarray, bonus: float) -> np.ndarray:
    """At least the best total of small rewards; inf where that is not proved. Each move is paid `bonus` × its size."""
    moving = process.ends + process.expected(process.transitions.indices != process.sources)
    scales = sizes[process.owners] * moving
    is_known = np.isfinite(process.rewards)
    near = process.paying(process.rewards + bonus * scales).keeping(is_known & (process.rewards >= -_LOOSE * scales))
    most = iterate_policies(near, payoffs.clip(0, 1e300), np.full(process.size, STOP), bonus / 2 * sizes)[1][
        :, VALUE
    ].copy()
    failing = process.having(~(row_gains(process, most) <= (4 * TIE * most[process.owners] + SMALLEST_VALUE) * moving))
    if failing.any():
        most[process.attractor(failing)[0]] = np.inf
    return most


def _tied_groups(process: Process, values: np.ndarray, margins: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(states,) the components of the graph of those moves of a mask of rows that keep the value, to its margin."""
    sources, targets = process.sources, process.transitions.indices
    is_level = abs(values[targets] - values[sources]) <= margins[sources]
    is_level &= rows.repeat(np.diff(process.transitions.indptr))
    return strong_components(
        starts_of(np.bincount(sources[is_level], minlength=process.size)), targets[is_level]
    ).labels()


def _group_maxima(groups: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    maxima = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(maxima, groups, numbers)
    return maxima


def _merged(process: Process, groups: np.ndarray) -> Process:
    rows, counts = np.argsort(groups[process.owners], kind="stable"), np.bincount(groups[process.owners])
    moves, size = process.transitions[rows], int(groups.max()) + 1
    transitions = sparse.csr_array((moves.data, groups[moves.indices], moves.indptr), (len(rows), size))
    return Process(starts_of(counts), transitions, process.rewards[rows], process.ends[rows])
