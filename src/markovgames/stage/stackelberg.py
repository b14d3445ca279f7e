"""Strong Stackelberg commitment in a stage game of two players.

The leader commits to a mixed action, and the follower plays a best reply, breaking ties for the leader. Among equally
good commitments, the leader takes the best for the follower. The linear programs for the follower's actions are solved
as one: that of a correlated equilibrium without the leader's constraints, each of whose vertices has a single reply.
"""

from typing import NamedTuple

import numpy as np

from markovgames.runtime.compilation import inlined
from markovgames.runtime.vectors import add_multiple, extremes, first_largest, set_multiple
from markovgames.stage.lp.program import Program, optimise
from markovgames.stage.lp.selection import LinearRule
from markovgames.stage.matrix_game import Stage, check_answer, count_joints, drop_noise, measure_scales

# Payoffs that differ by this share of their size differ only by rounding.
_TIED = 1e-13
# The most that the follower's payoff weighs in the leader's choice, each as a share of its spread.
_FOLLOWER_SHARE = 1e-8
# Pivots blur so small a weight. So once the leader's value is known, the first of these that keeps it breaks its ties.
_WEIGHTS = (0.0, 1e-2, 1e-5, 1e-8, 0.0)


class StackelbergRule(NamedTuple):
    leader: int
    linear: LinearRule


@inlined
def _pose(stage: Stage, rule: StackelbergRule, weight: float) -> Program:
    """The program in which the follower weighs at least `weight`."""
    leader, follower, joints, leeway = rule.leader, 1 - rule.leader, count_joints(stage), measure_scales(stage)
    low, high = extremes(stage.payoffs[follower], joints)
    tied = min(_TIED * max(high, -low), stage.tolerances[follower] / 4)
    stage.leeway[leader], stage.leeway[follower] = np.inf, max(stage.leeway[follower], tied)
    share = max(_TIED, min(stage.tolerances[leader] * stage.scales[leader] / 4, _FOLLOWER_SHARE))
    best, costs = extremes(stage.payoffs[leader], joints)[1], rule.linear.simplex.costs
    for joint in range(joints):
        costs[joint] = (best - stage.payoffs[leader, joint]) * stage.scales[leader]
        costs[joint] += max(share, weight) * (high - stage.payoffs[follower, joint]) * stage.scales[follower]
    return Program(joints, 0, True, leeway, 1e-3 * share, rule.linear.shortfalls, rule.linear.levels)


@inlined
def _sacrifice(stage: Stage, leader: int, size: int) -> float:
    """What the answer pays the leader below its largest payoff, as a share of its spread."""
    best, total = extremes(stage.payoffs[leader], count_joints(stage))[1], 0.0
    for entry in range(size):
        total += stage.probabilities[entry] * (best - stage.payoffs[leader, stage.joints[entry]])
    return total * stage.scales[leader]


@inlined
def _best_commitment(stage: Stage, rule: StackelbergRule, rows: int) -> float:
    """At least what any commitment earns the leader, by the multipliers of the first `rows` rows."""
    simplex, ceilings, joints = rule.linear.simplex, rule.linear.objective, count_joints(stage)
    set_multiple(ceilings, 1.0, stage.payoffs[rule.leader], joints)
    for row in range(1, rows if stage.scales[rule.leader] > 0 else 0):
        add_multiple(
            ceilings, -max(simplex.multipliers[row], 0.0) / stage.scales[rule.leader], simplex.rows[row], joints
        )
    return extremes(ceilings, joints)[1]


@inlined
def _keep_one_reply(stage: Stage, follower: int, size: int) -> None:
    """Any other reply in the answer is rounding."""
    reply = stage.own[follower, stage.joints[first_largest(stage.probabilities, size)]]
    for entry in range(size):
        stage.probabilities[entry] *= stage.own[follower, stage.joints[entry]] == reply
    drop_noise(stage, size)


def propose_stackelberg(stage: Stage, rule: StackelbergRule, state: int, warm: bool, size: int) -> int:
    """The leader's regret is what a better commitment could gain. A supplied answer is exact, so it has none."""
    ceiling, least = -np.inf, 0.0
    if size == 0:
        if min(stage.caps[0], stage.caps[1]) < np.inf:  # capped payoffs would allow other commitments
            return 0
        basis = rule.linear.bases[state]
        basis[0, 1] *= warm
        for run in range(len(_WEIGHTS)):
            program = _pose(stage, rule, _WEIGHTS[run])
            basis[0, 1] *= basis[0, 1] > 1  # a lone column would be kept, whether or not it is the cheapest
            size, rows = optimise(stage, rule.linear.simplex, program, basis)
            sacrifice = _sacrifice(stage, rule.leader, size)
            if run == 0 and size > 0:
                ceiling, least = _best_commitment(stage, rule, rows), sacrifice
            elif run == 0 or (size > 0 and sacrifice <= least + _TIED):
                break
        if size == 0:
            return 0
    _keep_one_reply(stage, 1 - rule.leader, size)
    size = check_answer(stage, size)
    stage.regrets[rule.leader] = max(ceiling - stage.values[rule.leader], 0.0)
    return size
