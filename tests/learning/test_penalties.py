"""What is reported stays true beside a huge reward that play never collects."""

import numpy as np
import pytest

import markovgames as mg

EXTREMES = pytest.mark.parametrize(("penalty", "faraway"), [(-1e9, 0), (-1, 1e9), (-1e30, 0), (-1, 1e30)])


def toll_road(penalty, faraway, **timing):
    """Take 1 and stay, take 0 and then 5 for ever, or take the penalty. Nothing leads to the last state."""
    return mg.Game.from_rows(
        [[3], [1], [1]], [1, 0, penalty, 5, faraway], np.eye(3)[[0, 1, 0, 1, 2]], initial=[1, 0, 0], **timing
    )


@EXTREMES
def test_analyses(penalty, faraway):
    game = toll_road(penalty, faraway, discount=0.95)
    policy = mg.Policy.pure(game, [[1], [0], [0]])
    assert mg.analysis.discounted_sum(game, policy, game.rewards) == pytest.approx([95])
    assert mg.analysis.long_run_mean(game, policy, game.rewards) == pytest.approx([5])
    assert mg.analysis.expected_path(game, policy, 3)["u_0"].tolist() == [0, 5, 5]
    assert mg.simulate(game, policy, 3)["u_0"].tolist() == [0, 5, 5]


@pytest.mark.parametrize("states", [20, 400])
def test_a_discounted_sum_gives_no_weight_to_states_that_are_never_reached(states):
    rng, reached = np.random.default_rng(0), np.arange(states) % 2 == 0
    chain = rng.random((states, states)) * (reached | ~reached[:, None])
    rewards, chain = np.where(reached, 1, 1e30), chain / chain.sum(axis=1, keepdims=True)
    game = mg.Game.from_rows([[1]] * states, rewards, chain, discount=0.95, initial=reached / reached.sum())
    assert mg.analysis.discounted_sum(game, mg.Policy.uniform(game), rewards) == pytest.approx(20)


@EXTREMES
def test_an_estimated_gap(penalty, faraway):
    game = toll_road(penalty, faraway, horizon=6, discount=1)
    estimate = mg.learning.estimate_gap(game, mg.Policy.pure(game, [[0], [0], [0]]))
    assert (estimate.value[0], estimate.gap) == pytest.approx((6, 19))
    assert estimate.interval[0] <= 19 <= estimate.interval[1]


@EXTREMES
def test_the_bound_of_a_history_dependent_policy(penalty, faraway):
    game = toll_road(penalty, faraway, horizon=6, discount=1)
    staying = mg.HistoryPolicy(game.spaces, 6, 3 * np.arange(6)[::-1], np.tile(np.float32([1, 0, 0]), 6))
    bound = staying.bound(game)
    assert (bound.value[0], bound.gap, bound.gap_kind) == (6, 19, "upper bound")
    assert staying.bound(game.replace(estimated=True)).gap_kind == "estimate"
