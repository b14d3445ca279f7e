"""Measuring a learner from outside, with the table if there is one."""

import numpy as np

from markovgames.certificate.certificate import Certificate, certify
from markovgames.certificate.gap import MeasuredGap
from markovgames.learning.engine.environment import known_game
from markovgames.learning.engine.setting import Setting
from markovgames.learning.evaluation.sampled_gap import estimate_gap
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.simulation.history import HistoryPolicy
from markovgames.simulation.simulator import Simulator


def measure_gap(
    source: Game | Simulator, setting: Setting, policy: Policy | HistoryPolicy, gap_episodes: int
) -> tuple[MeasuredGap, Certificate | None]:
    """The CCE gap in the best way that there is, and its certificate if that is exact."""
    game = known_game(source)
    if game is not None and isinstance(policy, Policy):
        certificate = certify(game, policy)
        return MeasuredGap.exact(certificate.value, certificate.player_gaps, game.estimated), certificate
    if game is not None and isinstance(policy, HistoryPolicy):
        return policy.bound(game), None
    if isinstance(policy, Policy) and gap_episodes:
        return estimate_gap(source, policy, episodes=gap_episodes, horizon=setting.horizon, seed=setting.seed), None
    return MeasuredGap.unknown(setting.num_players), None


def regret_of(game: Game, visits: np.ndarray) -> float:
    """A lone player's cumulative regret, from its `visits` (steps, rows): the discounted sum of V* − Q* over its moves.

    This has the mean of "optimal value less rewards earned", without the noise of the rewards and transitions.
    """
    starts, discount, regret = game.spaces.row_starts, game.discount[0], 0.0
    values = np.zeros(game.num_states)
    for step in reversed(range(len(visits))):
        q_values = game.layer(step).q_values(game.discount, values[:, None])[:, 0]
        values = np.maximum.reduceat(q_values, starts[:-1])
        regret = visits[step] @ (values.repeat(np.diff(starts)) - q_values) + discount * regret
    return float(regret)
