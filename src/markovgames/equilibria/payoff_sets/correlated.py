"""The update in correlated actions, which are recommended in private and become public after each step.

The farthest payoff in a direction solves a linear program. A column is a joint action a with a point Q of its polygon.
For each player and pair of actions, the columns that recommend the one must pay at least what the other pays when it is
punished. Columns and constraints are both generated as needed. Whatever multipliers the simplex method ends with, the
best column under them bounds the true optimum, so the outer polygon does not depend on its accuracy.
"""

from typing import NamedTuple

import numpy as np

from markovgames.equilibria.payoff_sets.iteration import (
    ADVICE,
    FAILURES,
    POINTS,
    RESIDUAL,
    STATE,
    UPDATED,
    VERTICES,
    WORK,
    Sets,
    advance,
    commit,
    measure_rows,
    set_aim,
    sum_row,
    thinning,
)
from markovgames.equilibria.payoff_sets.polygons import Pair, farthest_vertex, find_extremes, point_at, put, turned
from markovgames.model.spaces import Spaces
from markovgames.runtime.compilation import inlined, int64, kernel, subroutine
from markovgames.runtime.memory import require_memory
from markovgames.runtime.vectors import add_multiple, fill, first_largest, first_smallest
from markovgames.stage.lp.simplex import (
    Simplex,
    add_row,
    bound_attractive,
    invert_basis,
    new_simplex,
    pivot,
    reduce_costs,
    row_capacity,
)

# A constraint's tag is (recommended action × 2 + player, deviation), or this for the bound that restarts the method.
_BOUND = -1
# The places in `Programs.counts`.
_COLUMNS, _BASIS = range(2)
_SPARE_COLUMNS, _ROUNDS = 256, 64
_SLACK_SHARE = 0.25  # of the aim
_PIVOTING = 1e-12  # the share of the payoffs' spread that the simplex method can resolve


class Programs(NamedTuple):
    """Scratch for one state's linear programs."""

    simplex: Simplex
    counts: np.ndarray
    columns: np.ndarray  # (columns, 3) both payoffs, and the joint action
    kept: np.ndarray  # like `columns`
    own: np.ndarray  # (joint actions, players) each player's part
    strides: np.ndarray  # (players,)
    is_open: np.ndarray  # (players, actions) whether it may be recommended
    starts: np.ndarray  # (joint actions + 1,) of their polygons in `Sets.points`
    highest: np.ndarray  # (joint actions, players) in each polygon
    scales: np.ndarray  # (players,) 1 / the spread of payoffs
    leeway: np.ndarray  # (players,) the scaled gain above which a constraint is violated
    slack: np.ndarray  # (players,) the scaled gain that every constraint allows
    gains: np.ndarray  # (actions,)


def new_programs(spaces: Spaces) -> Programs:
    joints, actions = spaces.most_joints, max(spaces.most_actions)
    constraints, columns = sum(count * (count - 1) for count in spaces.most_actions), 4 * joints + _SPARE_COLUMNS
    rows = row_capacity(constraints, columns)
    require_memory(8 * (rows + 16) * (columns + rows), f"a program of {joints:,} joint actions", 'use concept="pure"')
    return Programs(
        new_simplex(constraints, columns),
        np.zeros(2, np.int64),
        np.empty((columns, 3)),
        np.empty((columns, 3)),
        np.empty((joints, 2), np.int64),
        np.empty(2, np.int64),
        np.empty((2, actions), bool),
        np.empty(joints + 1, np.int64),
        np.empty((joints, 2)),
        np.empty(2),
        np.empty(2),
        np.empty(2),
        np.empty(actions),
    )


@inlined
def _count_joints(sets: Sets, state: int) -> int:
    return sets.layer.row_starts[state + 1] - sets.layer.row_starts[state]


@inlined
def _is_open(programs: Programs, joint: int) -> bool:
    return programs.is_open[0, programs.own[joint, 0]] and programs.is_open[1, programs.own[joint, 1]]


@inlined
def _deviation(sets: Sets, programs: Programs, joint: int, player: int, action: int) -> float:
    return sets.punished[joint + (action - programs.own[joint, player]) * programs.strides[player], player]


@subroutine
def _list_polygons(sets: Sets, programs: Programs, state: int) -> bool:
    """Write the polygon of each joint action into `points`. Returns whether there was room."""
    first, replies, used = sets.layer.row_starts[state], int64(sets.layer.actions[state, 1]), 0
    programs.strides[0], programs.strides[1] = replies, 1
    for action in range(programs.is_open.shape[1]):
        programs.is_open[0, action] = programs.is_open[1, action] = False
    for joint in range(_count_joints(sets, state)):
        programs.own[joint, 0], programs.own[joint, 1] = joint // replies, joint % replies
        if sets.playable[first + joint]:
            programs.is_open[0, joint // replies] = programs.is_open[1, joint % replies] = True
        polygon = sets.sums[0][: sum_row(sets, sets.outer, first + joint)]
        if used + len(polygon) > len(sets.points):
            return False
        for index in range(len(polygon)):
            put(sets.points, used + index, point_at(polygon, index))
        _, right, top, _ = find_extremes(polygon, len(polygon))
        programs.highest[joint, 0], programs.highest[joint, 1] = polygon[right, 0], polygon[top, 1]
        programs.starts[joint], used = used, used + len(polygon)
        programs.starts[joint + 1] = used
    return True


@subroutine
def _close_dominated(sets: Sets, programs: Programs, state: int, player: int) -> bool:
    """Close the actions that no promise makes as good as some punished deviation. Returns whether there were any."""
    actions, closed = sets.layer.actions[state], False
    for told in range(actions[player]):
        for action in range(actions[player]):
            is_worse = programs.is_open[player, told] and programs.is_open[player, action] and action != told
            for other in range(actions[1 - player]):
                if not is_worse:
                    break
                joint = told * programs.strides[player] + other * programs.strides[1 - player]
                best = programs.highest[joint, player] + sets.roundings[joint, player]
                is_worse = not _is_open(programs, joint) or best < _deviation(sets, programs, joint, player, action)
            if is_worse:
                programs.is_open[player, told], closed = False, True
    return closed


@inlined
def _measure_scale(sets: Sets, programs: Programs, state: int, player: int) -> float:
    """Set a player's scale from the open joint actions, and return what rounding and pivoting may lose."""
    low, high, rounding = np.inf, -np.inf, 0.0
    for joint in range(_count_joints(sets, state)):
        if _is_open(programs, joint):
            low, high = min(low, sets.punished[joint, player]), max(high, programs.highest[joint, player])
            rounding = max(rounding, sets.roundings[joint, player])
    programs.scales[player] = 1 / max(high - low, sets.aims[state, player], 1e3 * rounding)
    return max(rounding, _PIVOTING * (high - low))


@subroutine
def _write_row(sets: Sets, programs: Programs, index: int) -> None:
    simplex = programs.simplex
    told, player, action = simplex.tags[index, 0] >> 1, simplex.tags[index, 0] & 1, int64(simplex.tags[index, 1])
    for column in range(programs.counts[_COLUMNS]):
        joint = int64(programs.columns[column, 2])
        gain = 0.0
        if programs.own[joint, player] == told:
            gain = _deviation(sets, programs, joint, player, action) - programs.columns[column, player]
        simplex.rows[index, column] = gain * programs.scales[player] - programs.slack[player]


@inlined
def _find_violation(sets: Sets, programs: Programs, state: int, size: int) -> int:
    """The position that must leave the basis: -1 if none, and `size` for a new constraint, which is then tagged."""
    simplex, gains, leaving, worst = programs.simplex, programs.gains, -1, 0.0
    for position in range(size):
        if -simplex.inverse[position, 0] > max(worst, min(programs.leeway[0], programs.leeway[1])):
            leaving, worst = position, -simplex.inverse[position, 0]
    for player in range(2):
        actions = int64(sets.layer.actions[state, player])
        for told in range(actions):
            is_told = False
            for position in range(size):
                column = simplex.basic[position]
                joint = int64(programs.columns[column, 2])
                if programs.own[joint, player] == told:
                    fill(gains, 0.0, 0 if is_told else actions)
                    is_told, weight = True, simplex.inverse[position, 0] * programs.scales[player]
                    for action in range(actions):
                        gain = _deviation(sets, programs, joint, player, action) - programs.columns[column, player]
                        gains[action] += weight * gain if programs.is_open[player, action] else 0.0
            if is_told:
                gains[told] = 0.0
                best = first_largest(gains, actions)
                if gains[best] - programs.slack[player] > max(worst, programs.leeway[player]):
                    leaving, worst = size, gains[best] - programs.slack[player]
                    simplex.tags[size, 0], simplex.tags[size, 1] = 2 * told + player, best
    return leaving


@subroutine
def _optimise(sets: Sets, programs: Programs, state: int, direction: Pair, noise: float) -> bool:
    """Solve the program of the present columns, from the last basis if there is one. Returns whether that worked."""
    simplex, columns, size = programs.simplex, programs.counts[_COLUMNS], programs.counts[_BASIS]
    x, y, _ = point_at(programs.columns, 0)
    for column in range(columns):
        simplex.rows[0, column] = 1.0
        simplex.costs[column] = direction[0] * (x - programs.columns[column, 0])
        simplex.costs[column] += direction[1] * (y - programs.columns[column, 1])
    add_multiple(simplex.costs, noise, simplex.jitter, columns)
    for index in range(1, size):
        _write_row(sets, programs, index)
    if size == 0 or not invert_basis(simplex, size):
        size, simplex.basic[0], simplex.inverse[0, 0] = 1, first_smallest(simplex.costs, columns), 1.0
    reduce_costs(simplex, size, columns)
    programs.counts[_BASIS], bounding = 0, bound_attractive(simplex, size, columns, 1e-3 * noise)
    for _ in range(200 + 50 * len(simplex.basic)):
        if size == 0 or size == len(simplex.basic):
            break
        simplex.tags[size, 0] = _BOUND
        position = size if bounding else _find_violation(sets, programs, state, size)
        if position < 0:
            for index in range(1, size):
                if simplex.tags[index, 0] == _BOUND:
                    return False
            programs.counts[_BASIS] = size
            return True
        if position == size:
            if not bounding:
                _write_row(sets, programs, size)
            add_row(simplex, size)
            size += 1
        sets.progress[WORK] += size * columns // 8 + 20
        size, bounding = pivot(simplex, size, columns, position, 1e-3 * noise, bounding), False
    return False


@subroutine
def _price(sets: Sets, programs: Programs, state: int, direction: Pair, threshold: float) -> float:
    """The most that a column pays less the multipliers' charge. Adds each joint action's best, if above `threshold`."""
    simplex, counts, bound = programs.simplex, programs.counts, -np.inf
    for joint in range(_count_joints(sets, state)):
        if _is_open(programs, joint):
            (nx, ny), charge = direction, 0.0
            for index in range(1, counts[_BASIS]):
                told, player = simplex.tags[index, 0] >> 1, simplex.tags[index, 0] & 1
                charge -= max(simplex.multipliers[index], 0.0) * programs.slack[player]
                if programs.own[joint, player] == told:
                    weight = max(simplex.multipliers[index], 0.0) * programs.scales[player]
                    nx, ny = (nx, ny + weight) if player else (nx + weight, ny)
                    deviation = _deviation(sets, programs, joint, player, int64(simplex.tags[index, 1]))
                    charge += weight * (deviation - sets.roundings[joint, player])
            polygon = sets.points[programs.starts[joint] : programs.starts[joint + 1]]
            x, y, _ = point_at(polygon, farthest_vertex(polygon, len(polygon), nx, ny))
            pay = nx * x + ny * y - charge
            bound = max(bound, pay)
            if pay > threshold and counts[_COLUMNS] < len(programs.columns):
                put(programs.columns, counts[_COLUMNS], (x, y, float(joint)))
                counts[_COLUMNS] += 1
    return bound


@inlined
def _keep_basis(programs: Programs) -> None:
    """Drop all other columns."""
    size = programs.counts[_COLUMNS] = programs.counts[_BASIS]
    for position in range(size):
        put(programs.kept, position, point_at(programs.columns, programs.simplex.basic[position]))
    for position in range(size):
        put(programs.columns, position, point_at(programs.kept, position))
        programs.simplex.basic[position] = position


@subroutine
def _push(
    sets: Sets, programs: Programs, state: int, direction: Pair, tolerance: float, enough: float
) -> tuple[float, float, float]:
    """A payoff within `tolerance` of the farthest in `direction`, and a bound on that, which is NaN on failure.

    It stops as soon as the bound is within `enough`.
    """
    simplex, counts, noise = programs.simplex, programs.counts, min(1e-9, tolerance / 10)
    _keep_basis(programs)
    bound, x, y = _price(sets, programs, state, direction, -np.inf), 0.0, 0.0
    for _ in range(_ROUNDS):
        if bound <= enough:
            break
        attempts = 0
        while not _optimise(sets, programs, state, direction, noise * 100**attempts):
            attempts += 1
            if attempts == 3:
                return x, y, np.nan
        x = y = total = 0.0
        for position in range(counts[_BASIS]):
            weight, column = max(simplex.inverse[position, 0], 0.0), simplex.basic[position]
            x, y, total = (
                x + weight * programs.columns[column, 0],
                y + weight * programs.columns[column, 1],
                total + weight,
            )
        x, y = x / total, y / total
        if counts[_COLUMNS] + len(programs.own) > len(programs.columns):
            _keep_basis(programs)
        reached = direction[0] * x + direction[1] * y + tolerance
        bound = min(bound, _price(sets, programs, state, direction, reached))
        if bound <= reached:
            break
    return x, y, bound


@inlined
def _record_advice(programs: Programs, advice: np.ndarray) -> bool:
    """Write the basis as joint actions, their probabilities and their mean payoffs. Returns whether there was room."""
    used = 0
    for entry in range(len(advice)):
        fill(advice[entry], 0.0, 4)
    for position in range(programs.counts[_BASIS]):
        x, y, joint = point_at(programs.columns, programs.simplex.basic[position])
        weight = programs.simplex.inverse[position, 0]
        if weight > 1e-15:
            entry = 0
            while entry < used and advice[entry, 0] != joint:
                entry += 1
            if entry == len(advice):
                return False
            used, line = max(used, entry + 1), advice[entry]
            line[0], line[1] = joint, line[1] + weight
            line[2] += (x - line[2]) * (weight / line[1])
            line[3] += (y - line[3]) * (weight / line[1])
    return True


@inlined
def _trace(
    sets: Sets, programs: Programs, state: int, tolerance: float, found: np.ndarray, advice: np.ndarray
) -> tuple[int, int, float]:
    """Push along the axes, and then across each edge until none gains more than `tolerance` aims.

    The points `found` form a ring, through the third column.
    Returns a status, their number or 0, and what they may miss.
    """
    aim, count, lost, start, quadrant = (sets.aims[state, 0], sets.aims[state, 1]), 0, 0.0, 0, 0
    while quadrant < 4:
        end, low, high = 0, -np.inf, -np.inf
        nx, ny = turned(-count, 0.0, -1.0)
        if count >= 4:
            end = int64(found[start, 2])
            along, across = turned(quadrant, found[end, 0] - found[start, 0], found[end, 1] - found[start, 1])
            nx, ny = turned(-quadrant, max(across, 0.0), -max(along, 0.0))
        length = abs(nx) / programs.scales[0] + abs(ny) / programs.scales[1]
        if length > 0:
            nx, ny = nx / length, ny / length
            unit = abs(nx) * aim[0] + abs(ny) * aim[1]
            if count >= 4:
                low, high = nx * found[start, 0] + ny * found[start, 1], nx * found[end, 0] + ny * found[end, 1]
                low, high = min(low, high), max(low, high)
            x, y, bound = _push(sets, programs, state, (nx, ny), tolerance * unit / 4, high + tolerance * unit)
            if not bound <= max(high, nx * x + ny * y) + max(2 * tolerance, 0.5) * unit:
                return UPDATED, 0, lost
            if bound > high + tolerance * unit and nx * x + ny * y > high + tolerance * unit / 2:
                if count == len(found):
                    return VERTICES, 0, lost
                if not _record_advice(programs, advice[count]):
                    return ADVICE, 0, lost
                put(found, count, (x, y, float(end if count >= 4 else (count + 1) % 4)))
                if count >= 4:
                    found[start, 2] = count
                else:
                    lost = max(lost, (bound - nx * x - ny * y) / unit)
                count += 1
                continue
            lost = max(lost, (bound - low) / unit)
        start, quadrant = end, quadrant + (end < 4)
    return UPDATED, count, lost


@inlined
def _update(sets: Sets, programs: Programs, state: int, found: np.ndarray, advice: np.ndarray) -> int:
    measure_rows(sets, state)
    if not _list_polygons(sets, programs, state):
        return POINTS
    while _close_dominated(sets, programs, state, 0) | _close_dominated(sets, programs, state, 1):
        pass
    rounding = _measure_scale(sets, programs, state, 0), _measure_scale(sets, programs, state, 1)
    aim = set_aim(sets, state, rounding)
    tolerance = thinning(sets, aim, rounding)
    # Near ties make the multipliers huge. Slack bounds them, but adds needless advice, so it comes second.
    for share in (0.0, _SLACK_SHARE):
        programs.counts[_BASIS] = 0
        for player in range(2):
            scaled_aim = aim[player] * programs.scales[player]
            programs.leeway[player] = min(max(1e-3 * scaled_aim, 1e-14), 1e-10)
            programs.slack[player] = share * scaled_aim / sets.layer.actions[state, player]
        status, count, lost = _trace(sets, programs, state, tolerance, found, advice)
        if status != UPDATED:
            return status
        if count > 0:
            break
    if count == 0:  # the old polygons still hold, and the next sweep's programs will differ
        sets.progress[RESIDUAL], sets.progress[FAILURES] = np.inf, sets.progress[FAILURES] + 1
        return UPDATED
    for index in range(count):
        put(sets.points, index, (found[index, 0], found[index, 1], float(index)))
    status = commit(sets, state, count, tolerance / 10, lost, rounding)
    for vertex in range(sets.inner_sizes[state] * (status == UPDATED)):
        source, target = advice[sets.tags[state, vertex]], sets.advice[state, vertex]
        for entry in range(len(source)):
            for field in range(4):
                target[entry, field] = source[entry, field]
    return status


@kernel
def iterate_correlated(sets: Sets, programs: Programs, found: np.ndarray, advice: np.ndarray) -> int:
    """Update states in place until there is cause to return. The last two are scratch for one state's vertices."""
    status = UPDATED
    while status == UPDATED:
        status = _update(sets, programs, int64(sets.progress[STATE]), found, advice)
        status = advance(sets) if status == UPDATED else status
    return status
