"""Measuring a learner from outside, with the table if there is one."""

import math
from typing import NamedTuple

import numpy as np

from markovgames.certificate.certificate import Certificate, certify
from markovgames.learning.engine.environment import known_game
from markovgames.learning.engine.setting import Setting
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.simulation.history import HistoryPolicy
from markovgames.simulation.simulator import Simulator


class Verdict(NamedTuple):
    kind: str  # "exact", "upper bound", "estimate" or "not measured"
    gap: float
    interval: tuple[float, float]
    value: np.ndarray  # (players,)
    certificate: Certificate | None = None


def judge(source: Game | Simulator, setting: Setting, policy: Policy | HistoryPolicy, gap_episodes: int) -> Verdict:
    game = known_game(source)
    if game is not None and isinstance(policy, Policy):
        certificate = certify(game, policy)
        gap = certificate.gap
        return Verdict(certificate.gap_kind, gap, (gap, gap), certificate.value, certificate)
    if game is not None and isinstance(policy, HistoryPolicy):
        bound = policy.bound(game)
        return Verdict("estimate" if game.estimated else "upper bound", bound.gap, (0.0, bound.gap), bound.value)
    if isinstance(policy, Policy) and gap_episodes:
        from markovgames.learning.evaluation.sampled_gap import estimate_gap

        estimate = estimate_gap(source, policy, episodes=gap_episodes, horizon=setting.horizon, seed=setting.seed)
        return Verdict("estimate", estimate.gap, estimate.interval, estimate.value)
    return Verdict("not measured", math.nan, (math.nan, math.nan), np.full(setting.num_players, math.nan))


def regret_of(game: Game, visits: np.ndarray) -> float:
    """A lone player's cumulative regret, from its `visits` (steps, rows): the discounted sum of V* − Q* over its moves.

    This has the mean of "optimal value less rewards earned", without the noise of the rewards and transitions.
    """
    starts, discount, regret = game.spaces.row_starts, game.discount[0], 0.0
    values = np.zeros(game.num_states)
    for step in reversed(range(len(visits))):
        layer = game.layer(step)
        q_values = layer.rewards[:, 0] + discount * (layer.transitions @ values)
        values = np.maximum.reduceat(q_values, starts[:-1])
        regret = visits[step] @ (values.repeat(np.diff(starts)) - q_values) + discount * regret
    return float(regret)
