"""The update in pure actions with public randomisation.

A row enforces the payoffs of its polygon that give each player at least its best deviation, followed by its threat.
"""

import numpy as np

from markovgames.equilibria.payoff_sets.iteration import (
    POINTS,
    RESIDUAL,
    STATE,
    UPDATED,
    Sets,
    advance,
    commit,
    measure_rows,
    set_aim,
    sum_row,
    thinning,
)
from markovgames.equilibria.payoff_sets.polygons import Pair, clip
from markovgames.runtime.compilation import inlined, int64, kernel, subroutine


@subroutine
def _best_deviations(sets: Sets, state: int) -> Pair:
    """Replace `punished` with what the best deviation from each joint action earns. Returns the least of those."""
    first, punished = sets.layer.row_starts[state], sets.punished
    actions, replies = int64(sets.layer.actions[state, 0]), int64(sets.layer.actions[state, 1])
    least = other_least = np.inf
    for player in range(2):
        own, others, stride, other_stride = (replies, actions, 1, replies) if player else (actions, replies, replies, 1)
        least, other_least = other_least, np.inf
        for other in range(others):
            best, joints = -np.inf, range(other * other_stride, other * other_stride + own * stride, stride)
            for joint in joints:
                best = max(best, punished[joint, player]) if sets.playable[first + joint] else best
            for joint in joints:
                punished[joint, player] = best
            other_least = min(other_least, best) if best > -np.inf else other_least
    return least, other_least


@inlined
def _update(sets: Sets, state: int, enforces: bool) -> int:
    first, count, rounding, minmax = sets.layer.row_starts[state], 0, (0.0, 0.0), (-np.inf, -np.inf)
    has_successors = measure_rows(sets, state)
    if enforces:
        minmax = _best_deviations(sets, state)
        minmax = max(minmax[0], sets.threats[state, 0]), max(minmax[1], sets.threats[state, 1])
    for joint in range((sets.layer.row_starts[state + 1] - first) * has_successors):
        if sets.live[first + joint]:
            polygon, own = sets.sums[0][: sum_row(sets, sets.outer, first + joint)], sets.roundings[joint]
            if count + 4 * len(polygon) + 8 > len(sets.points) // 2:  # rounding can make any edge cross a floor
                return POINTS
            floors = sets.punished[joint, 0] - own[0], sets.punished[joint, 1] - own[1]
            floors, half = floors if enforces else minmax, sets.points[len(sets.points) // 2 :]
            size = clip(polygon, len(polygon), 0, floors[0], 0.0, half)
            size = clip(half, size, 1, floors[1], float(joint), sets.points[count:])
            sets.live[first + joint], count = size > 0, count + size
            rounding = (max(rounding[0], own[0]), max(rounding[1], own[1])) if size else rounding
    if count == 0:
        sets.inner_sizes[state] = 0
        sets.threats[state, 0] = sets.threats[state, 1] = sets.progress[RESIDUAL] = np.inf
        return UPDATED
    status = commit(sets, state, count, thinning(sets, set_aim(sets, state, rounding), rounding), 0.0, rounding)
    for player in range(2):
        sets.threats[state, player] = max(sets.threats[state, player], minmax[player])
    return status


@kernel
def iterate_pure(sets: Sets, enforces: bool) -> int:
    """Update states in place until there is cause to return. Unless it `enforces`, it finds the feasible payoffs."""
    status = UPDATED
    while status == UPDATED:
        state = int64(sets.progress[STATE])
        status = _update(sets, state, enforces) if sets.inner_sizes[state] else UPDATED
        status = advance(sets) if status == UPDATED else status
    return status


@kernel
def back_up_minmax(sets: Sets, values: np.ndarray) -> None:
    """Write (states, players) the least to which a pure action holds each player, if `threats` come next."""
    for state in range(len(values)):
        measure_rows(sets, state)
        values[state, 0], values[state, 1] = _best_deviations(sets, state)
