"""A revised dual simplex method whose caller supplies constraints as they become violated.

It minimises cost·x over x ≥ 0 with one row that sums to 1 and any number of rows g·x ≤ 0. The cheapest column
alone is dual feasible, so there is no first phase. Only tight rows are kept: the basis is as large as the
support of x, however many constraints there are.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from markovgames.runtime.compilation import inlined
from markovgames.runtime.vectors import add_multiple, dot, fill, first_smallest, set_multiple

# A stage whose tight rows would hold more numbers than this goes to the fallback solver.
_MOST_ENTRIES = 1 << 26


class Simplex(NamedTuple):
    rows: np.ndarray  # (capacity, columns) the sum row, then the tight rows
    tags: np.ndarray  # (capacity, 2) the caller's name for each row
    inverse: np.ndarray  # (position, row) of the basis; column 0 is x, as only row 0 has a right-hand side
    basic: np.ndarray  # (capacity,) the column at each position
    costs: np.ndarray  # (columns,) reduced costs, infinite for basic columns
    multipliers: np.ndarray  # (capacity,) reduced costs of the rows' slacks
    rates: np.ndarray  # (columns,) scratch: how fast each column raises the leaving variable
    entering: np.ndarray  # (capacity,) scratch
    jitter: np.ndarray  # (columns,) rising irregularly within [0, 1], to break ties toward early columns


def row_capacity(constraints: int, columns: int) -> int:
    return min(constraints, columns, max(8, _MOST_ENTRIES // columns)) + 3


@lru_cache(maxsize=8)
def _jitter(columns: int) -> np.ndarray:
    return np.cumsum(np.random.default_rng(0).uniform(0.1, 1, columns)) / columns


def new_simplex(constraints: int, columns: int) -> Simplex:
    capacity = row_capacity(constraints, columns)
    return Simplex(
        np.empty((capacity, columns)),
        np.empty((capacity, 2), np.int32),
        np.empty((capacity, capacity)),
        np.empty(capacity, np.uint32),
        np.empty(columns),
        np.empty(capacity),
        np.empty(columns),
        np.empty(capacity),
        _jitter(columns),
    )


@inlined
def invert_basis(simplex: Simplex, size: int) -> bool:
    """Invert the basis given by `rows` and `basic` by Gauss–Jordan elimination. False if it is nearly singular."""
    inverse, basic = simplex.inverse, simplex.basic
    for row in range(size):
        for position in range(size):
            inverse[row, position] = simplex.rows[row, basic[position]]
    for row in range(size):
        largest = row
        for position in range(row, size):
            largest = position if abs(inverse[row, position]) > abs(inverse[row, largest]) else largest
        divisor = inverse[row, largest]
        if abs(divisor) < 1e-6:
            return False
        if largest != row:
            basic[row], basic[largest] = basic[largest], basic[row]
            for other in range(size):
                inverse[other, row], inverse[other, largest] = inverse[other, largest], inverse[other, row]
        inverse[row, row] = 1.0
        set_multiple(inverse[row], 1 / divisor, inverse[row], size)
        for other in range(size):
            if other != row:
                factor, inverse[other, row] = inverse[other, row], 0.0
                add_multiple(inverse[other], -factor, inverse[row], size)
    return True


@inlined
def reduce_costs(simplex: Simplex, size: int, columns: int) -> None:
    """Turn `costs` into the reduced costs of an inverted basis."""
    fill(simplex.multipliers, 0.0, size)
    for position in range(size):
        add_multiple(simplex.multipliers, -simplex.costs[simplex.basic[position]], simplex.inverse[position], size)
    for row in range(size):
        add_multiple(simplex.costs, simplex.multipliers[row], simplex.rows[row], columns)
    for position in range(size):
        simplex.costs[simplex.basic[position]] = np.inf
    simplex.multipliers[0] = 0.0  # the sum row has no slack


@inlined
def bound_attractive(simplex: Simplex, size: int, columns: int, slack: float) -> bool:
    """If some reduced costs are negative, write `rows[size]` as a bound on the sum of those variables.

    Pivoting the most negative in on that row restores dual feasibility. The bound is too loose for any feasible x
    to reach, as no variable or slack exceeds 3, so the row drops out again.
    """
    row, attractive = simplex.rows[size], 0
    for column in range(columns):
        row[column] = simplex.costs[column] < -slack
        attractive += simplex.costs[column] < -slack
    for other in range(1, size):
        if simplex.multipliers[other] < -slack:
            add_multiple(row, -1.0, simplex.rows[other], columns)
            attractive += 1
    if attractive > 0:
        add_multiple(row, -4.0 * attractive, simplex.rows[0], columns)
    return attractive > 0


@inlined
def add_row(simplex: Simplex, size: int) -> None:
    """Extend a basis of `size` by `rows[size]`, with that row's slack basic at position `size`."""
    inverse = simplex.inverse
    fill(inverse[size], 0.0, size)
    for position in range(size):
        add_multiple(inverse[size], -simplex.rows[size, simplex.basic[position]], inverse[position], size)
        inverse[position, size] = 0.0
    inverse[size, size] = 1.0
    simplex.multipliers[size] = 0.0
    simplex.basic[size] = len(simplex.costs)


@inlined
def _ratio_test(
    rates: np.ndarray, costs: np.ndarray, length: int, best: float, smallest: float, slack: float
) -> tuple[int, float]:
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
        simplex.tags[row, 0], simplex.tags[row, 1] = simplex.tags[last, 0], simplex.tags[last, 1]


@inlined
def pivot(simplex: Simplex, size: int, columns: int, position: int, slack: float, bounding: bool) -> int:
    """Drive the variable at `position` out of the basis. Returns the new size, or 0 on failure.

    That variable is negative, or if `bounding`, the slack of the row from `bound_attractive`.
    """
    inverse, costs, rates, entering = simplex.inverse, simplex.costs, simplex.rates, simplex.entering
    leaving, multipliers = inverse[position], simplex.multipliers
    set_multiple(entering, -1.0, leaving, size)
    set_multiple(rates, entering[0], simplex.rows[0], columns)
    for row in range(1, size):
        add_multiple(rates, entering[row], simplex.rows[row], columns)

    smallest, entering[0] = min(1e-9, 1e-2 * entering[0]), 0.0
    if bounding:
        column, loosened = first_smallest(costs, columns), first_smallest(multipliers, size)
        loosened = loosened if multipliers[loosened] < costs[column] else -1
    else:
        column, best = _ratio_test(rates, costs, columns, 1e-300, smallest, 2 * slack)
        loosened, _ = _ratio_test(entering, multipliers, size, best, smallest, 2 * slack)
    if loosened < 0 and column < 0:
        return 0

    step = max(0.0, costs[column] / rates[column] if loosened < 0 else multipliers[loosened] / entering[loosened])
    for index in range(columns):
        costs[index] = max(costs[index] - step * rates[index], 0.0)
    for row in range(size):
        multipliers[row] = max(multipliers[row] - step * entering[row], 0.0)
    if simplex.basic[position] < columns:
        costs[simplex.basic[position]] = step

    for row in range(size):
        entering[row] = simplex.rows[row, column] if loosened < 0 else row == loosened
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
