"""The linear program of a stage game: its rows, its starting basis, and the loop that solves it.

Besides incentive constraints it may have "floors": payoffs whose least is to be maximised. One floor, the lead,
is then the objective, less one extra column: the amount by which the least floor falls short of the lead.
"""

from typing import NamedTuple

import numpy as np

from markovgames.runtime.compilation import inlined, int64, uint32
from markovgames.runtime.vectors import add_multiple, fill, first_largest, first_smallest
from markovgames.stage.lp.simplex import Simplex, add_row, bound_attractive, invert_basis, pivot, reduce_costs
from markovgames.stage.matrix_game import Stage, assess, write_constraint

# The first part of a row's tag: signal × players + player for an incentive constraint, or one of these.
_FLOOR, _BOUND = -1, -2


class Program(NamedTuple):
    summed: int  # the columns that are probabilities
    floors: int
    incentives: bool  # whether the columns are joint actions, subject to incentive constraints
    leeway: float  # how far a row or a probability may be violated
    noise: float  # how far costs are perturbed, since ties stall the method
    shortfalls: np.ndarray  # flat (columns, floors): the lead floor less each floor
    levels: np.ndarray  # (floors,) scratch


def new_bases(states: int, width: int) -> np.ndarray:
    """Room for a basis of up to `width` rows for each state, from which its next, similar, stage game starts.

    Entry k is (column, tag) of position and row k. The sum row needs no tag, so holds (size, summed) instead.
    """
    return np.zeros((states, width, 3), np.int32)


@inlined
def _write_row(stage: Stage, simplex: Simplex, program: Program, index: int) -> None:
    row, who, which = simplex.rows[index], simplex.tags[index, 0], simplex.tags[index, 1]
    if who == _FLOOR:
        for column in range(program.summed + 1):
            row[column] = program.shortfalls[column * program.floors + which]
    else:
        signal, player = divmod(uint32(who), uint32(len(stage.counts)))
        write_constraint(stage, int64(player), int64(signal), int64(which), row)
        row[program.summed] = 0.0


@inlined
def _start(stage: Stage, simplex: Simplex, program: Program, basis: np.ndarray) -> int:
    """Set up the remembered basis, or else that of the cheapest column. Returns its size."""
    summed = program.summed
    add_multiple(simplex.costs, program.noise, simplex.jitter, summed)
    fill(simplex.rows[0], 1.0, summed)
    simplex.costs[summed], simplex.rows[0, summed] = 1.0, 0.0
    size = int64(basis[0, 1]) if basis[0, 2] == summed else 0
    for index in range(size):
        simplex.basic[index], simplex.tags[index, 0], simplex.tags[index, 1] = (
            basis[index, 0],
            basis[index, 1],
            basis[index, 2],
        )
        if index > 0:
            _write_row(stage, simplex, program, index)
    if size == 0 or not invert_basis(simplex, size):
        size, simplex.basic[0], simplex.inverse[0, 0] = 1, first_smallest(simplex.costs, summed), 1.0
    reduce_costs(simplex, size, summed + (program.floors > 0))
    return size


@inlined
def _remember(simplex: Simplex, size: int, summed: int, basis: np.ndarray) -> bool:
    """Remember the basis, if it fits. False if a bound is still among its rows."""
    for index in range(1, size):
        if simplex.tags[index, 0] == _BOUND:
            return False
    if size <= len(basis):
        for index in range(size):
            basis[index, 0], basis[index, 1], basis[index, 2] = (
                simplex.basic[index],
                simplex.tags[index, 0],
                simplex.tags[index, 1],
            )
        basis[0, 1], basis[0, 2] = size, summed
    return True


@inlined
def _worst_floor(simplex: Simplex, program: Program, size: int) -> int:
    fill(program.levels, 0.0, program.floors)
    for position in range(size):
        shortfalls = program.shortfalls[simplex.basic[position] * program.floors :]
        add_multiple(program.levels, simplex.inverse[position, 0], shortfalls, program.floors)
    return first_largest(program.levels, program.floors)


@inlined
def _find_violation(stage: Stage, simplex: Simplex, program: Program, size: int) -> tuple[int, int]:
    """Copy x into `stage`, and return its size and the position to leave: -1 if none, `size` for a new, tagged row."""
    support, position, violation = 0, -1, program.leeway
    for index in range(size):
        mass = simplex.inverse[index, 0]
        if -mass > violation:
            position, violation = index, -mass
        if simplex.basic[index] < program.summed:
            stage.joints[support], stage.probabilities[support] = simplex.basic[index], mass
            support += 1
    if program.floors > 0:
        floor = _worst_floor(simplex, program, size)
        if program.levels[floor] > violation:
            position, violation = size, program.levels[floor]
            simplex.tags[size, 0], simplex.tags[size, 1] = _FLOOR, floor
    if program.incentives:
        gain, player, signal, action = assess(stage, support)
        if gain > violation or (gain > 0 and position < 0):
            position = size
            simplex.tags[size, 0], simplex.tags[size, 1] = signal * len(stage.counts) + player, action
    return support, position


@inlined
def optimise(stage: Stage, simplex: Simplex, program: Program, basis: np.ndarray) -> tuple[int, int]:
    """Minimise `simplex.costs`. Returns the sizes of the answer in `stage` and of the basis; both 0 on failure."""
    columns, slack = program.summed + (program.floors > 0), 1e-3 * program.noise
    size = _start(stage, simplex, program, basis)
    bounding = size > 1 and bound_attractive(simplex, size, columns, slack)
    basis[0, 1] = 0
    for _ in range(200 + 50 * len(simplex.basic)):
        if size == 0 or size == len(simplex.basic):
            break
        if bounding:
            position, simplex.tags[size, 0] = size, _BOUND
        else:
            support, position = _find_violation(stage, simplex, program, size)
            if position < 0:
                return (support, size) if _remember(simplex, size, program.summed, basis) else (0, 0)
            if position == size:
                _write_row(stage, simplex, program, size)
        if position == size:
            add_row(simplex, size)
            size += 1
        size, bounding = pivot(simplex, size, columns, position, slack, bounding), False
    return 0, 0
