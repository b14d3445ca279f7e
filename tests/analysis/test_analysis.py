import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse

import markovgames as mg
import naive
from markovgames import analysis
from sample_games import policy_kinds, random_game, random_policy, seeds, timings


def dense_chain(game, policy, step=0):
    return naive.chain(game, [policy.joint(state, step) for state in range(game.num_states)], step)


@given(seeds, st.sampled_from(["uniform", "tied"]), policy_kinds, st.booleans())
def test_the_long_run_is_the_limit_of_a_lazy_chain(seed, family, kind, terminating):
    """Tied games move surely, so their chains go round and split."""
    game = random_game(seed, family, discount=0.9, terminating=terminating)
    policy = random_policy(seed, game, kind, 2)
    moves, rewards = dense_chain(game, policy, 1)
    lazy = np.linalg.matrix_power((moves + np.eye(game.num_states)) / 2, 2**24)
    expected = game.initial @ dense_chain(game, policy)[0] @ lazy
    assert_allclose(analysis.long_run_distribution(game, policy), expected, atol=1e-6)
    if expected.sum() > 1e-6:
        assert_allclose(analysis.long_run_mean(game, policy, game.rewards), expected @ rewards, atol=1e-6)


def test_rare_moves_decide_the_long_run():
    game = mg.Game.from_rows([[1], [1]], [0, 1], [[1 - 1e-13, 1e-13], [3e-13, 1 - 3e-13]], discount=0.9)
    assert analysis.long_run_distribution(game, mg.Policy.uniform(game)) == pytest.approx([0.75, 0.25])


def test_the_long_run_of_a_large_chain_is_invariant():
    game = mg.games.random_game(states=5000, players=1, actions=1)
    shares = analysis.long_run_distribution(game, mg.Policy.uniform(game))
    assert shares.sum() == pytest.approx(1)
    assert_allclose(shares @ sparse.csr_array(game.transitions), shares, atol=1e-12)


@given(seeds, policy_kinds, timings)
def test_the_discounted_sum_of_rewards_is_the_value(seed, kind, timing):
    game = random_game(seed, **timing)
    policy = random_policy(seed, game, kind, 2)
    values = naive.evaluate(game, policy)[0]
    assert_allclose(analysis.discounted_sum(game, policy, game.rewards), game.initial @ values, atol=1e-9)
    assert_allclose(analysis.discounted_sum(game, policy, game.rewards, start=0), values[0], atol=1e-9)
    assert analysis.discounted_mean(game, policy, lambda state, actions: 7) == pytest.approx(7)


@given(seeds, policy_kinds, st.booleans())
def test_a_deviations_path_adds_up_to_its_q_value(seed, kind, terminating):
    game = random_game(seed, players=2, actions=(2, 3), horizon=4, terminating=terminating)
    policy = random_policy(seed, game, kind, 4)
    table = naive.stage_tables(game, 0, naive.evaluate(game, policy, start=1)[0])[0]
    path = analysis.deviation_path(game, policy, 1, 2, start=0)
    assert_allclose(path[["u_0", "u_1"]].sum(), policy.marginal(0, 0) @ table[:, 2], atol=1e-12)
    assert path["a_1"][0] == pytest.approx(2)
    assert_allclose(analysis.expected_path(game, policy)[["u_0", "u_1"]].sum(), mg.certify(game, policy).value)


@pytest.mark.parametrize("kind", ["mixture", "correlated"])
@pytest.mark.parametrize("options", [{}, {"terminating": True}, {"noise": mg.Bernoulli()}])
def test_panels_follow_the_game_and_average_to_its_values(kind, options):
    game = random_game(5, states=4, players=2, horizon=30, discount=0.9, **options)
    policy = random_policy(5, game, kind, 3)
    panel = mg.simulate(game, policy, episodes=4000)
    returns = (panel["u_1"] * 0.9 ** panel["step"]).groupby(panel["episode"]).sum()
    assert abs(returns.mean() - mg.certify(game, policy).value[1]) < 4 * returns.sem()
    later = panel["step"] > 0
    assert (panel["next_state"].shift()[later] == panel["state"][later]).all()
    assert_frame_equal(panel, mg.simulate(game, policy, episodes=4000))


def test_a_cut_policy_is_refused_past_its_cut():
    game = mg.games.nosde()
    policy = mg.solve(game, valid_for=5).policy
    assert len(mg.simulate(game, policy, 5)) == 5
    with pytest.raises(mg.InvalidPolicy, match="valid_for=6"):
        mg.simulate(game, policy, 6)
    with pytest.raises(mg.InvalidPolicy, match="stationary=True"):
        analysis.long_run_distribution(game, policy)


def test_an_undiscounted_sum_does_not_depend_on_how_many_steps_a_policy_stores():
    game = mg.Game.from_rows([[1], [1]], [1, 0], [[0, 1], [0, 1]], discount=1, initial=[1, 0])
    for steps in (1, 5):
        policy = mg.Policy.pure(game, np.zeros((steps, 2, 1), int))
        assert mg.analysis.discounted_sum(game, policy, np.eye(2)).tolist() == [1, 1]
