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


class StackelbergRule(NamedTuple):
    leader: int
    linear: LinearRule


@inlined
def _pose(stage: Stage, rule: StackelbergRule) -> Program:
    leader, follower, joints, leeway = rule.leader, 1 - rule.leader, count_joints(stage), measure_scales(stage)
    low, high = extremes(stage.payoffs[follower], joints)
    tied = min(_TIED * max(high, -low), stage.tolerances[follower] / 4)
    stage.leeway[leader], stage.leeway[follower] = np.inf, max(stage.leeway[follower], tied)
    share = max(_TIED, min(stage.tolerances[leader] * stage.scales[leader] / 4, _FOLLOWER_SHARE))
    best, costs = extremes(stage.payoffs[leader], joints)[1], rule.linear.simplex.costs
    for joint in range(joints):
        costs[joint] = (best - stage.payoffs[leader, joint]) * stage.scales[leader]
        costs[joint] += share * (high - stage.payoffs[follower, joint]) * stage.scales[follower]
    return Program(joints, 0, True, leeway, 1e-3 * share, rule.linear.shortfalls, rule.linear.levels)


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
    ceiling = -np.inf
    if size == 0:
        if min(stage.caps[0], stage.caps[1]) < np.inf:  # capped payoffs would allow other commitments
            return 0
        basis = rule.linear.bases[state]
        basis[0, 1] *= warm
        size, rows = optimise(stage, rule.linear.simplex, _pose(stage, rule), basis)
        if size == 0:
            return 0
        ceiling = _best_commitment(stage, rule, rows)
    _keep_one_reply(stage, 1 - rule.leader, size)
    size = check_answer(stage, size)
    stage.regrets[rule.leader] = max(ceiling - stage.values[rule.leader], 0.0)
    return size
