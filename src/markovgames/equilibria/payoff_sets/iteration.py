"""Abreu, Pearce and Stacchetti's iteration on polygons: what its pure and correlated forms share.

Each state has an outer polygon that holds all its equilibrium payoffs. An update finds the payoffs that can be enforced
by promises from the successors' outer polygons. Their thinned hull is the inner polygon, each of whose vertices knows
its play. Widened by what thinning and rounding lost, that is the next outer polygon. If no old outer polygon overhangs
its new inner one by more than r, the vertices keep their promises to within r at each step.

Payoffs here are centred, and divided by a power of 2.
"""

from typing import NamedTuple

import numpy as np

from markovgames.equilibria.payoff_sets.polygons import (
    Pair,
    add_polygons,
    find_extremes,
    overhang,
    put,
    thin_hull,
    write_box,
)
from markovgames.model.layer import LayerArrays
from markovgames.model.objective import ROUNDOFF
from markovgames.runtime.compilation import inlined, int64, kernel, subroutine, uint64

# Why a kernel returns. The first three say what is short of room, and `advance` returns the others.
VERTICES, POINTS, ADVICE, PAUSED, SETTLED = range(5)
UPDATED = -1
# The places in `Sets.progress`.
STATE, SWEEPS, WORK, RESIDUAL, THINNING, LARGEST, FAILURES = range(7)
# The rows of `Sets.accuracy`: a residual's aim is a share of the set's size, which counts as at least the least.
SHARE, LEAST_SIZE, LARGEST_AIM = range(3)

ROUNDING = 8 * ROUNDOFF  # of one update, as a share of the numbers that it adds up
FINEST_AIM = 16  # times the rounding
# Thinning may lose this share of the last sweep's residual, but only a trifle of the aim while polygons are small:
# a repeated game often settles in a few sweeps, and what thinning loses takes many to regain.
_THINNING_SHARE, _TRIFLE, _FEW_VERTICES = 0.15, 0.01, 48
_WORK_PER_CALL = 3e6  # in points handled


class Sets(NamedTuple):
    layer: LayerArrays
    discount: float
    playable: np.ndarray  # (rows,) whether no penalty forbids either action
    live: np.ndarray  # (rows,) whether an equilibrium may still play it
    accuracy: np.ndarray  # (3, players)
    progress: np.ndarray
    # For each state:
    threats: np.ndarray  # (states, players) at most the least equilibrium payoff; infinite if there is none
    extents: np.ndarray  # (states, players) the largest size of a payoff in the outer polygon
    aims: np.ndarray  # (states, players) the residual to reach
    margins: np.ndarray  # (states, players) from the inner polygon to the outer
    inner_sizes: np.ndarray
    outer_sizes: np.ndarray
    inner: np.ndarray  # (states, vertices, 3)
    outer: np.ndarray  # (states, vertices + 4, 3)
    tags: np.ndarray  # (states, vertices) in pure actions, the joint action of each inner vertex
    advice: np.ndarray  # (states, vertices, advice, 4) if correlated: joint actions, probabilities and both payoffs
    # Scratch:
    punished: np.ndarray  # (joint actions, players) the least that each pays, given the threats
    roundings: np.ndarray  # (joint actions, players)
    points: np.ndarray  # (points, 3)
    sums: np.ndarray  # (2, successors × vertices, 3)
    ends: np.ndarray  # (successors,)
    hull: np.ndarray  # (vertices, 3)
    hull_tags: np.ndarray
    stack: np.ndarray  # (vertices, 5)
    box: np.ndarray  # (5, 3)


@subroutine
def sum_row(sets: Sets, polygons: np.ndarray, row: int) -> int:
    """Write a row's reward plus the discounted mean of its successors' `polygons` into `sums[0]`. Returns its size.

    They are added in pairs, to and fro between the two halves of `sums`.
    """
    layer, reward, ends = sets.layer, sets.box, sets.ends
    put(reward, 0, (layer.rewards[row, 0], layer.rewards[row, 1], np.inf))
    stop, parts, used = int64(layer.starts[row + 1]), 0, 0
    source, target, pairs = sets.sums[0], sets.sums[1], (stop - int64(layer.starts[row])) // 2
    while pairs:
        source, target, pairs = target, source, pairs // 2
    for entry in range(int64(layer.starts[row]), stop + 1, 2):
        one, weight, other, other_weight = reward, 0.0, reward, 1.0
        if entry < stop:
            one, weight = polygons[layer.successors[entry]], sets.discount * layer.probabilities[entry]
        if entry + 1 < stop:
            other, other_weight = polygons[layer.successors[entry + 1]], sets.discount * layer.probabilities[entry + 1]
        ends[parts] = used
        used += add_polygons(one, weight, other, other_weight, source[used:])
        parts += 1
    while parts > 1:
        used = 0
        for part in range(0, parts, 2):
            other, other_weight = (source[ends[part + 1] :], 1.0) if part + 1 < parts else (reward, 0.0)
            one, ends[part // 2] = source[ends[part] :], used
            used += add_polygons(one, 1.0, other, other_weight, target[used:])
        source, target, parts = target, source, (parts + 1) // 2
    sets.progress[WORK] += used + 10
    return used


@subroutine
def measure_rows(sets: Sets, state: int) -> bool:
    """Set `punished` and `roundings`. Returns whether every successor may have an equilibrium."""
    layer, first = sets.layer, sets.layer.row_starts[state]
    for joint in range(layer.row_starts[state + 1] - first):
        row = uint64(first + joint)
        for player in range(2):
            threat = extent = 0.0
            for entry in range(layer.starts[row], layer.starts[row + uint64(1)]):
                threat += layer.probabilities[entry] * sets.threats[layer.successors[entry], player]
                extent += layer.probabilities[entry] * sets.extents[layer.successors[entry], player]
            if threat == np.inf:
                return False
            reward = layer.rewards[row, player]
            sets.roundings[joint, player] = rounding = ROUNDING * (abs(reward) + sets.discount * extent)
            sets.punished[joint, player] = reward + sets.discount * threat - rounding
    return True


@inlined
def set_aim(sets: Sets, state: int, rounding: Pair) -> Pair:
    for player in range(2):
        size = max(sets.extents[state, player], sets.accuracy[LEAST_SIZE, player])
        aim = min(sets.accuracy[SHARE, player] * size, sets.accuracy[LARGEST_AIM, player])
        sets.aims[state, player] = max(aim, FINEST_AIM * rounding[player])
    return sets.aims[state, 0], sets.aims[state, 1]


@inlined
def thinning(sets: Sets, aim: Pair, rounding: Pair) -> float:
    """What an update may lose, as a multiple of its aim."""
    level, is_small = sets.progress[THINNING], sets.progress[LARGEST] <= _FEW_VERTICES + len(sets.punished) // 4
    level = min(level, _TRIFLE) if is_small or level == np.inf else level
    return max(level, 2 * rounding[0] / aim[0], 2 * rounding[1] / aim[1])


@subroutine
def commit(sets: Sets, state: int, count: int, tolerance: float, lost: float, rounding: Pair) -> int:
    """Make the hull of `count` points the state's inner polygon, given that they may fall `lost` aims short."""
    aim, progress = (sets.aims[state, 0], sets.aims[state, 1]), sets.progress
    size, error = thin_hull(sets.points, count, aim, tolerance, sets.hull, sets.hull_tags, sets.stack)
    if size == 0:
        return VERTICES
    inner, outer, error = sets.inner[state], sets.outer[state], error + lost
    residual = overhang(outer[: sets.outer_sizes[state]], sets.hull, size, aim)
    progress[RESIDUAL], progress[LARGEST] = max(progress[RESIDUAL], residual, error), max(progress[LARGEST], size)
    for index in range(size):
        put(inner, index, (sets.hull[index, 0], sets.hull[index, 1], sets.hull[index, 2]))
        sets.tags[state, index] = sets.hull_tags[index]
    margin = error * aim[0] + rounding[0], error * aim[1] + rounding[1]
    sets.margins[state, 0], sets.margins[state, 1] = margin
    write_box(sets.box, margin)
    sets.inner_sizes[state], sets.outer_sizes[state] = size, add_polygons(inner, 1.0, sets.box, 1.0, outer)
    bottom, right, top, left = find_extremes(outer, sets.outer_sizes[state])
    sets.threats[state, 0], sets.threats[state, 1] = outer[left, 0], outer[bottom, 1]
    sets.extents[state, 0] = max(-outer[left, 0], outer[right, 0])
    sets.extents[state, 1] = max(-outer[bottom, 1], outer[top, 1])
    return UPDATED


@inlined
def advance(sets: Sets) -> int:
    """Move on to the next state. Thinning only ever gets finer, so that its own noise cannot keep it coarse."""
    progress = sets.progress
    progress[STATE] += 1
    if progress[STATE] == len(sets.aims):
        residual, progress[RESIDUAL] = progress[RESIDUAL], 0.0
        progress[STATE], progress[SWEEPS] = 0, progress[SWEEPS] + 1
        if residual <= 1:
            return SETTLED
        progress[THINNING] = min(progress[THINNING] * (0.9 + 0.1 * sets.discount), _THINNING_SHARE * residual)
    if progress[WORK] > _WORK_PER_CALL:
        progress[WORK] = 0
        return PAUSED
    return UPDATED


@kernel
def begin(sets: Sets, count: int) -> int:
    """Make the first state's polygons the hull of `count` points, whose sizes are its `extents`."""
    rounding = ROUNDING * sets.extents[0, 0], ROUNDING * sets.extents[0, 1]
    put(sets.outer[0], 0, (0.0, 0.0, np.inf))
    status = commit(sets, 0, count, thinning(sets, set_aim(sets, 0, rounding), rounding), 0.0, rounding)
    sets.progress[RESIDUAL] = 0.0
    return status
