"""The stage equilibrium of maximum Gini impurity: the one with the least sum of squared probabilities.

Unnormalised equilibria form the cone {x ≥ 0, Gx ≤ 0}, and the answer is the projection of the all-ones vector
on it, rescaled. That is x = max(1 − Gᵀλ, 0) for the λ ≥ 0 that minimises |x|², found by an active-set Newton method.
"""

from typing import NamedTuple

import numpy as np

from markovgames.runtime.compilation import inlined, subroutine
from markovgames.runtime.vectors import add_multiple, dot, fill, set_multiple
from markovgames.stage.lp.simplex import row_capacity
from markovgames.stage.matrix_game import (
    Stage,
    assess,
    check_answer,
    count_joints,
    measure_scales,
    solve_if_unique,
    write_constraint,
)


class GiniRule(NamedTuple):
    rows: np.ndarray  # (capacity, joint actions) the active constraints
    multipliers: np.ndarray  # (capacity,) λ
    factor: np.ndarray  # (capacity, capacity) Cholesky factor of the Hessian
    direction: np.ndarray  # (capacity,) the gradient, then Newton's step
    unclipped: np.ndarray  # (joint actions,) 1 − Gᵀλ
    scratch: np.ndarray  # (joint actions,)


def new_gini_rule(most_joints: int, constraints: int) -> GiniRule:
    capacity = row_capacity(constraints, most_joints)
    return GiniRule(
        np.empty((capacity, most_joints)),
        np.empty(capacity),
        np.empty((capacity, capacity)),
        np.empty(capacity),
        np.empty(most_joints),
        np.empty(most_joints),
    )


@inlined
def _newton_direction(rule: GiniRule, active: int, joints: int) -> None:
    factor, direction = rule.factor, rule.direction
    for row in range(active):
        for joint in range(joints):
            rule.scratch[joint] = rule.rows[row, joint] if rule.unclipped[joint] > 0 else 0.0
        for earlier in range(row):
            entry = dot(rule.scratch, rule.rows[earlier], joints) - dot(factor[row], factor[earlier], earlier)
            factor[row, earlier] = entry / factor[earlier, earlier]
        # Rows may be dependent on the current support; the floor keeps the step finite.
        norm = dot(rule.scratch, rule.scratch, joints)
        factor[row, row] = np.sqrt(max(norm - dot(factor[row], factor[row], row), 1e-13 * norm, 1e-40))
        direction[row] = (direction[row] - dot(factor[row], direction, row)) / factor[row, row]
    for row in range(active - 1, -1, -1):
        direction[row] /= factor[row, row]
        add_multiple(direction, -direction[row], factor[row], row)


@inlined
def _line_search(unclipped: np.ndarray, change: np.ndarray, joints: int, longest: float) -> float:
    """The step up to `longest` that minimises |max(unclipped + step·change, 0)|², by bracketed Newton."""
    low, high, step = 0.0, longest, min(1.0, longest)
    for _ in range(50):
        slope = curvature = 0.0
        for joint in range(joints):
            mass = unclipped[joint] + step * change[joint]
            if mass > 0:
                slope += mass * change[joint]
                curvature += change[joint] * change[joint]
        if abs(slope) <= 1e-3 * step * curvature or (slope < 0 and step == longest):
            break
        if slope < 0:
            low = step
        else:
            high = step
        step = min(step - slope / curvature, longest)
        if not low < step <= high:
            step = (low + high) / 2
    return step


@inlined
def _descend(rule: GiniRule, active: int, joints: int) -> int:
    """Take one Newton step, dropping the constraint whose multiplier it brings to 0. Returns how many remain."""
    _newton_direction(rule, active, joints)
    longest, blocking = 1e30, -1
    fill(rule.scratch, 0.0, joints)
    for row in range(active):
        add_multiple(rule.scratch, -rule.direction[row], rule.rows[row], joints)
        if rule.multipliers[row] < -longest * rule.direction[row]:
            longest, blocking = -rule.multipliers[row] / rule.direction[row], row
    step = _line_search(rule.unclipped, rule.scratch, joints, longest)
    add_multiple(rule.unclipped, step, rule.scratch, joints)
    add_multiple(rule.multipliers, step, rule.direction, active)
    if blocking >= 0 and step == longest:
        active -= 1
        set_multiple(rule.rows[blocking], 1.0, rule.rows[active], joints)
        rule.multipliers[blocking] = rule.multipliers[active]
    return active


@subroutine
def _solve_gini(stage: Stage, rule: GiniRule) -> int:
    """Write an unchecked answer into `stage`, and return its size or 0."""
    joints, leeway, active = count_joints(stage), measure_scales(stage), 0
    for joint in range(joints):
        rule.unclipped[joint] = 1.0
        for player in range(len(stage.counts)):
            # The little that fits on a capped loss would be far too much on the true one.
            if stage.payoffs[player, joint] == -stage.caps[player]:
                rule.unclipped[joint] = -1e100
    for _ in range(200 + 30 * len(rule.multipliers)):
        size, total = 0, 0.0
        for joint in range(joints):
            rule.scratch[joint] = max(rule.unclipped[joint], 0.0)
            total += rule.scratch[joint]
        settled = True
        for row in range(active):
            rule.direction[row] = dot(rule.rows[row], rule.scratch, joints)
            settled &= abs(rule.direction[row]) <= leeway * total / 2
        if settled:
            for joint in range(joints):
                if rule.scratch[joint] > 1e-15:
                    stage.joints[size], stage.probabilities[size] = joint, rule.scratch[joint] / total
                    size += 1
            if size == 0:
                break
            gain, player, signal, action = assess(stage, size)
            if gain == 0:
                return size
            if active == len(rule.multipliers):
                break
            write_constraint(stage, player, signal, action, rule.rows[active])
            rule.multipliers[active], rule.direction[active] = 0.0, gain * total
            active += 1
        active = _descend(rule, active, joints)
    return 0


def propose_gini(stage: Stage, rule: GiniRule, state: int, warm: bool, size: int) -> int:
    size = size if size else solve_if_unique(stage)
    return check_answer(stage, size if size else _solve_gini(stage, rule))
