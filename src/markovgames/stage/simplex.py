"""A revised dual simplex method whose caller supplies constraints as they become violated.

It minimises cost·x over x ≥ 0 with one row that sums to 1 and any number of rows g·x ≤ 0. The cheapest column
alone is dual feasible, so there is no first phase. Only tight rows are kept: the basis is as large as the
support of x, however many constraints there are.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from markovgames.runtime.compilation import inlined
from markovgames.stage.vectors import add_multiple, dot, fill, set_multiple

# A stage whose tight rows would hold more numbers than this goes to the fallback solver.
_MOST_ENTRIES = 1 << 26


class Simplex(NamedTuple):
    rows: np.ndarray  # (capacity, columns) the sum row, then the tight rows
    tags: np.ndarray  # (capacity,) the caller's name for each row
    inverse: np.ndarray  # (position, row) of the basis; column 0 is x, as only row 0 has a right-hand side
    basic: np.ndarray  # (capacity,) the column at each position
    costs: np.ndarray  # (columns,) reduced costs, infinite for basic columns
    multipliers: np.ndarray  # (capacity,) reduced costs of the rows' slacks
    pivot_row: np.ndarray  # (columns,) scratch
    entering: np.ndarray  # (capacity,) scratch
    jitter: np.ndarray  # (columns,) rising irregularly within [0, 1], to break ties toward early columns


def row_capacity(constraints: int, columns: int) -> int:
    return min(constraints, columns, max(8, _MOST_ENTRIES // columns)) + 2


@lru_cache(maxsize=8)
def _jitter(columns: int) -> np.ndarray:
    return np.cumsum(np.random.default_rng(0).uniform(0.1, 1, columns)) / columns


def new_simplex(constraints: int, columns: int) -> Simplex:
    capacity = row_capacity(constraints, columns)
    return Simplex(
        np.empty((capacity, columns)),
        np.empty(capacity, np.int64),
        np.empty((capacity, capacity)),
        np.empty(capacity, np.uint32),
        np.empty(columns),
        np.empty(capacity),
        np.empty(columns),
        np.empty(capacity),
        _jitter(columns),
    )


@inlined
def begin(simplex: Simplex, summed: int, noise: float) -> None:
    """Start at the cheapest of the first `summed` columns, which sum to 1. `costs` holds their costs.

    Tied costs stall the method, so they are perturbed by up to `noise`.
    """
    costs = simplex.costs
    add_multiple(costs, noise, simplex.jitter, summed)
    cheapest, lowest = 0, costs[0]
    for column in range(summed):
        if costs[column] < lowest:
            cheapest, lowest = column, costs[column]
    for column in range(summed):
        costs[column] -= lowest
    costs[cheapest] = np.inf
    fill(simplex.rows[0], 1.0, summed)
    simplex.basic[0] = cheapest
    simplex.inverse[0, 0] = 1.0


@inlined
def add_row(simplex: Simplex, size: int) -> None:
    """Extend a basis of `size` by `rows[size]`, with that row's slack basic at position `size`."""
    inverse = simplex.inverse
    fill(inverse[size], 0.0, size)
    for position in range(size):
        coefficient = simplex.rows[size, simplex.basic[position]]
        if coefficient != 0:
            add_multiple(inverse[size], -coefficient, inverse[position], size)
        inverse[position, size] = 0.0
    inverse[size, size] = 1.0
    simplex.multipliers[size] = 0.0
    simplex.basic[size] = len(simplex.costs)


@inlined
def _ratio_test(rates: np.ndarray, costs: np.ndarray, length: int, best: float, smallest: float, slack: float) -> tuple[int, float]:
    """The index whose rate / (cost + slack) most exceeds `best`, or -1. Among ties, `slack` favours large pivots."""
    chosen = -1
    for index in range(length):
        if rates[index] > best * (costs[index] + slack) + smallest:
            chosen, best = index, rates[index] / (costs[index] + slack)
    return chosen, best


@inlined
def _drop_row(simplex: Simplex, size: int, columns: int, position: int, row: int) -> None:
    """Forget `row`, whose slack is basic at `position`, by moving the last row and position into the gaps."""
    last, inverse = size - 1, simplex.inverse
    if position != last:
        set_multiple(inverse[position], 1.0, inverse[last], size)
        simplex.basic[position] = simplex.basic[last]
    if row != last:
        for other in range(last):
            inverse[other, row] = inverse[other, last]
        set_multiple(simplex.rows[row], 1.0, simplex.rows[last], columns)
        simplex.multipliers[row] = simplex.multipliers[last]
        simplex.tags[row] = simplex.tags[last]


@inlined
def pivot(simplex: Simplex, size: int, columns: int, position: int, slack: float) -> int:
    """Drive the negative variable at `position` out of the basis. Returns the new size, or 0 on failure."""
    inverse, costs, rates, entering = simplex.inverse, simplex.costs, simplex.pivot_row, simplex.entering
    leaving = inverse[position]
    set_multiple(entering, -1.0, leaving, size)
    set_multiple(rates, entering[0], simplex.rows[0], columns)
    for row in range(1, size):
        if entering[row] != 0:
            add_multiple(rates, entering[row], simplex.rows[row], columns)

    smallest = min(1e-9, 1e-2 * entering[0])
    column, best = _ratio_test(rates, costs, columns, 1e-300, smallest, slack)
    entering[0] = 0.0  # the sum row has no slack
    simplex.multipliers[0] = 0.0
    loosened, _ = _ratio_test(entering, simplex.multipliers, size, best, smallest, slack)
    if loosened < 0 and column < 0:
        return 0

    step = costs[column] / rates[column] if loosened < 0 else simplex.multipliers[loosened] / entering[loosened]
    for index in range(columns):
        costs[index] = max(costs[index] - step * rates[index], 0.0)
    for row in range(size):
        simplex.multipliers[row] = max(simplex.multipliers[row] - step * entering[row], 0.0)
    if simplex.basic[position] < columns:
        costs[simplex.basic[position]] = step

    if loosened >= 0:
        fill(entering, 0.0, size)
        entering[loosened] = 1.0
    else:
        for row in range(size):
            entering[row] = simplex.rows[row, column]
    set_multiple(leaving, 1 / dot(leaving, entering, size), leaving, size)
    for other in range(size):
        if other != position:
            add_multiple(inverse[other], -dot(inverse[other], entering, size), leaving, size)

    if loosened >= 0:
        _drop_row(simplex, size, columns, position, loosened)
        return size - 1
    simplex.basic[position] = column
    costs[column] = np.inf
    return size
