"""The kernels that solve x = source + discount · chain · x for the chain of a stationary policy."""

from typing import NamedTuple

import numpy as np

from markovgames.bellman.backup import expected_value
from markovgames.runtime.compilation import inlined, kernel, subroutine, uint32, uint64
from markovgames.runtime.vectors import add_multiple, dot, extremes_or_nan, fill, set_multiple

# Gauss–Seidel goes on alone while each sweep leaves at most this share of the change.
_FAST = 0.75


class Chain(NamedTuple):
    """Run 2s holds the moves from state s. Run 2s + 1 is spare room, so that one state can be rewritten alone."""

    discount: float
    starts: np.ndarray  # (2 × states + 1,)
    successors: np.ndarray
    probabilities: np.ndarray
    dwell: np.ndarray  # (states,) the discounted length of a stay: 1 / (1 − discount × chance of staying)


def new_chain(discount: float, starts: np.ndarray, entries: int) -> Chain:
    return Chain(discount, starts, np.empty(entries, np.uint32), np.empty(entries), np.empty(len(starts) // 2))


@kernel
def least_and_most(vector: np.ndarray) -> tuple[float, float]:
    return extremes_or_nan(vector, len(vector))


@kernel
def squared_length(vector: np.ndarray) -> float:
    """Unlike BLAS, this wakes no threads, and rounds the same way however many there are."""
    return dot(vector, vector, len(vector))


@inlined
def expected_next(chain: Chain, state: int, values: np.ndarray) -> float:
    return expected_value(chain, uint64(2 * state), values)


@inlined
def _relax(chain: Chain, state: int, source: float, sums: np.ndarray) -> float:
    """Make one state's equation hold, and return the change."""
    change = (source - sums[state] + chain.discount * expected_next(chain, state, sums)) * chain.dwell[state]
    sums[state] += change
    return change


@kernel
def relax(chain: Chain, source: np.ndarray, sums: np.ndarray, echo: np.ndarray, wanted: float, most: int) -> int:
    """From 0, do up to `most` Gauss–Seidel sweeps, until their change's square is `wanted`. Returns how many.

    Where play mixes fast, only the level that all states share converges slowly. So after each sweep, shift that
    level to where the sweep's changes would have summed to 0. The count is negative if even that is slow.
    """
    states = len(sums)
    fill(sums, 0.0, states)
    fill(echo, 1.0, states)  # becomes what a sweep leaves of a constant
    total = squares = absorbed = 0.0
    for state in range(uint32(states)):
        absorbed -= _relax(chain, state, 0.0, echo)
        total += _relax(chain, state, source[state], sums)
    for sweep in range(2, most + 1):
        add_multiple(sums, total / absorbed, echo, states)
        previous, total, squares = squares, 0.0, 0.0
        for state in range(uint32(states)):
            change = _relax(chain, state, source[state], sums)
            total += change
            squares += change * change
        if squares <= wanted:
            add_multiple(sums, total / absorbed, echo, states)
            return sweep
        if sweep > 2 and not squares < _FAST**2 * previous:
            return -sweep
    return -most


@subroutine
def _sweep(chain: Chain, order: np.ndarray, source: np.ndarray, weight: float, sums: np.ndarray) -> None:
    for state in order:
        _relax(chain, state, weight * source[state], sums)


@kernel
def sweep_in_order(chain: Chain, order: np.ndarray, source: np.ndarray, sums: np.ndarray, sweeps: int) -> None:
    for _ in range(sweeps):
        _sweep(chain, order, source, 1.0, sums)


@subroutine
def _apply(chain: Chain, order: np.ndarray, vector: np.ndarray, image: np.ndarray) -> None:
    """The system as Gauss–Seidel preconditions it: a vector less what a sweep leaves of it."""
    set_multiple(image, 1.0, vector, len(vector))
    _sweep(chain, order, vector, 0.0, image)
    for state in range(len(vector)):
        image[state] = vector[state] - image[state]


@kernel
def bicgstab(chain: Chain, order: np.ndarray, sums: np.ndarray, work: np.ndarray, wanted: float, most: int) -> int:
    """Do up to `most` steps, until the residual's square is within `wanted`. Returns how many.

    `work` holds the residual, the direction and the shadow residual from call to call, and two scratch vectors.
    """
    residual, direction, shadow, along, across, states = work[0], work[1], work[2], work[3], work[4], len(sums)
    rho = dot(shadow, residual, states)
    for step in range(1, most + 1):
        _apply(chain, order, direction, along)
        alpha = rho / dot(shadow, along, states)
        add_multiple(sums, alpha, direction, states)
        add_multiple(residual, -alpha, along, states)
        if not dot(residual, residual, states) > wanted:
            return step
        _apply(chain, order, residual, across)
        overlap, length = dot(across, residual, states), dot(across, across, states)
        # Sleijpen and van der Vorst's floor on omega keeps the recurrence accurate on chains that go round.
        omega = (
            np.copysign(max(abs(overlap), 0.7 * np.sqrt(length * dot(residual, residual, states))), overlap) / length
        )
        add_multiple(sums, omega, residual, states)
        add_multiple(residual, -omega, across, states)
        if not dot(residual, residual, states) > wanted:
            return step
        previous, rho = rho, dot(shadow, residual, states)
        beta = rho / previous * alpha / omega
        for state in range(states):
            direction[state] = residual[state] + beta * (direction[state] - omega * along[state])
    return most


@kernel
def find_likeliest(chain: Chain, likeliest: np.ndarray) -> None:
    """Each state's likeliest move to another, or itself."""
    for state in range(len(likeliest)):
        chosen, best = state, 0.0
        for entry in range(chain.starts[2 * state], chain.starts[2 * state + 1]):
            chance = chain.probabilities[entry] if chain.successors[entry] != state else 0.0
            chosen = chain.successors[entry] if chance > best else chosen
            best = max(best, chance)
        likeliest[state] = chosen
