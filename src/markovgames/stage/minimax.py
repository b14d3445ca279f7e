"""Minimax strategies of a zero-sum stage game, which are kept from one backup to the next while they are good enough.

The first player maximises its payoffs, and the second minimises them. A mixed answer of k actions each is checked in
k² steps as two strategies, where the check of `matrix_game` would take k³.
"""

from typing import NamedTuple

import numpy as np

from markovgames.runtime.compilation import inlined, subroutine, uint64
from markovgames.runtime.vectors import first_smallest
from markovgames.stage.lp.selection import LinearRule, solve_linear
from markovgames.stage.matrix_game import Stage, solve_if_unique, take_marginals


class MinimaxRule(NamedTuple):
    """The first three are shared by all threads."""

    strategy: np.ndarray  # every state's strategies, by state, player and action
    action_starts: np.ndarray  # into `strategy`
    kept_values: np.ndarray  # (states,) what the strategies from before this backup would have earned
    linear: LinearRule


@subroutine
def _measure(stage: Stage, strategies: np.ndarray) -> bool:
    """Set the values and regrets of two strategies. Returns whether they are within tolerance."""
    actions, replies, payoffs, against = stage.counts[0], stage.counts[1], stage.payoffs[0], stage.gains
    first, second = strategies[:actions], strategies[actions:]
    secured, value, conceded, joint = np.inf, 0.0, -np.inf, uint64(0)
    for action in range(actions):
        payoff = 0.0
        for reply in range(replies):
            payoff += second[reply] * payoffs[joint]
            against[reply] = (against[reply] if action else 0.0) + first[action] * payoffs[joint]
            joint += uint64(1)
        value += first[action] * payoff
        conceded = max(conceded, payoff)
    for reply in range(replies):
        secured = min(secured, against[reply])
    stage.values[0], stage.values[1] = value, -value
    stage.regrets[0], stage.regrets[1] = conceded - value, value - secured
    return conceded - value <= stage.tolerances[0] and value - secured <= stage.tolerances[1]


@inlined
def _find_saddle_point(stage: Stage) -> bool:
    """Make the answer each player's best pure action against the worst. Returns whether that is an equilibrium."""
    actions, replies, payoffs, highest = stage.counts[0], stage.counts[1], stage.payoffs[0], stage.gains
    chosen, secured = 0, -np.inf
    for action in range(actions):
        least = np.inf
        for reply in range(replies):
            payoff = payoffs[uint64(action * replies + reply)]
            least = min(least, payoff)
            highest[reply] = max(highest[reply], payoff) if action else payoff
        chosen = action if least > secured else chosen
        secured = max(secured, least)
    reply = first_smallest(highest, replies)
    stage.joints[0], stage.probabilities[0] = chosen * replies + reply, 1.0
    return highest[reply] <= secured


def propose_minimax(stage: Stage, rule: MinimaxRule, state: int, warm: bool, size: int) -> int:
    """The answer is in `rule.strategy`, for which `stage` lists one entry without mass.

    It can adopt any CCE, since in a zero-sum game the marginals of one are minimax strategies.
    """
    strategies = rule.strategy[rule.action_starts[2 * state] :]
    if size == 0:
        if warm:
            is_good_enough = _measure(stage, strategies)
            rule.kept_values[state] = stage.values[0]
            if is_good_enough:
                stage.joints[0], stage.probabilities[0] = 0, 0.0
                return 1
        size = 1 if _find_saddle_point(stage) else solve_if_unique(stage)
        size = size if size else solve_linear(stage, rule.linear, state, warm, True)
    if size > 0:
        if size > 1 or stage.probabilities[0] > 0:
            take_marginals(stage, size, strategies)
        _measure(stage, strategies)
        stage.probabilities[0] = 0.0
    return min(size, 1)
