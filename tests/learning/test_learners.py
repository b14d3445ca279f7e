import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import markovgames as mg
import naive
from learning_aids import same_policy
from markovgames.games.locks import combination_lock
from markovgames.learning.engine import learner
from markovgames.stage import solve as stage_solve
from sample_games import matrix_game, random_game, seeds, timings

SEVERAL = ["probing", "spocmar", "v-learning", "nash-vi", "correlated-q", "independent-q"]
ALONE = ["ucbvi", "rmax", "epsilon-greedy"]


@pytest.fixture(scope="module")
def game():
    return random_game(11, states=4, players=2, actions=3, horizon=3)


@pytest.mark.parametrize(
    ("method", "most"),
    [("probing", 0.02), ("spocmar", 0.05), ("v-learning", 0.1), ("nash-vi", 0.02), ("correlated-q", 0.02)],
)
def test_learners_approach_a_cce(game, method, most):
    assert mg.certify(game, mg.Policy.uniform(game)).gap > 0.3
    run = mg.learn(game, method, episodes=200_000)
    assert run.gap < most
    if run.gap_kind == "exact":
        values, gaps = naive.evaluate(game, run.policy)
        assert [run.gap, *run.value] == pytest.approx([max(0, *game.initial @ gaps), *game.initial @ values])


@pytest.mark.parametrize("method", ["probing", "spocmar", "correlated-q", *ALONE])
@pytest.mark.parametrize("shift", [0, -1, 100])
def test_one_player_learns_when_to_end_the_game(method, shift):
    """Stopping is best when rewards are negative and worst when they are positive, so shifting them is not harmless."""
    rewards = np.array([0.9, 0.2, 0.6]) + shift
    game = mg.Game.from_rows([[3]], rewards, [[0], [1], [0.5]], terminating=True, horizon=4, discount=0.9)
    shortfall = mg.certify(game, mg.Policy.uniform(game)).gap
    assert mg.learn(game, method, episodes=60_000, **({"known": 2000} if method == "rmax" else {})).gap < shortfall / 5


@pytest.mark.parametrize("method", SEVERAL)
def test_the_unit_of_reward_does_not_matter(game, method):
    scaled = mg.Game.from_rows(game.actions, game.rewards * 1024, game.transitions, horizon=3)
    assert mg.learn(scaled, method, episodes=500).gap == pytest.approx(1024 * mg.learn(game, method, episodes=500).gap)


@pytest.mark.parametrize("method", SEVERAL)
def test_the_result_does_not_depend_on_batches(game, method, monkeypatch):
    whole = mg.learn(game, method, episodes=700, seed=1)
    monkeypatch.setattr(learner, "_COMPILED_BATCH", 37)
    assert same_policy(whole.policy, mg.learn(game, method, episodes=700, seed=1).policy)


@settings(max_examples=80)
@given(seeds, st.sampled_from(SEVERAL), timings, st.sampled_from(["uniform", "tied", "zero-sum", "huge", "offset"]))
def test_any_game_gives_a_valid_policy_within_the_budget(seed, method, timing, family):
    game = random_game(seed, family, **timing)
    run = mg.learn(game, method, episodes=450, seed=seed, **({"replan": 0.5} if method in SEVERAL[3:5] else {}))
    assert run.episodes <= 450 and run.episodes <= run.steps <= run.episodes * run.horizon
    assert np.isfinite([run.gap, *run.value]).all()


@pytest.mark.parametrize(("players", "horizon"), [(1, 30), (2, 20)])
def test_probing_opens_locks_that_epsilon_greedy_does_not(players, horizon):
    lock = combination_lock(horizon=horizon, players=players)
    assert mg.learn(lock, episodes=10_000).value.min() > 0.9
    assert mg.learn(lock, "independent-q", episodes=10_000).value.max() < 0.01


def test_epsilon_greedy_opens_a_lock_with_many_passwords():
    assert mg.learn(combination_lock(horizon=12, passwords=400), "epsilon-greedy", episodes=2000).value[0] == 1


def test_probing_learns_a_discounted_game():
    game = random_game(2, states=4, players=2, actions=3, discount=0.7)
    assert mg.learn(game, episodes=50_000).gap < 0.1 * mg.certify(game, mg.Policy.uniform(game)).gap


def test_correlated_q_is_minimax_q_in_a_zero_sum_game():
    payoffs = np.array([[3.0, -1], [-2, 1]])
    run = mg.learn(matrix_game([payoffs, -payoffs]), "correlated-q", episodes=300, replan=0)
    assert run.policy.joint(0) == pytest.approx(np.outer([3 / 7, 4 / 7], [2 / 7, 5 / 7]))


def test_a_stage_that_fails_its_check_goes_to_the_fallback(monkeypatch):
    game = random_game(4, "competitive", states=2, players=2, actions=4, horizon=1)
    expected = mg.learn(game, "correlated-q", episodes=1000, replan=1).value
    roomy, fall_back, calls = stage_solve.new_linear_rule, stage_solve.StageSolver.fall_back, []
    monkeypatch.setattr(stage_solve, "new_linear_rule", lambda *given: roomy(*given[:2], -2, *given[3:]))
    monkeypatch.setattr(stage_solve.StageSolver, "fall_back", lambda *given: calls.append(1) or fall_back(*given))
    assert mg.learn(game, "correlated-q", episodes=1000, replan=1).value == pytest.approx(expected, abs=1e-6)
    assert calls


def test_regret_counts_what_each_move_gave_up():
    bandit = mg.Game.from_rows([[2]], [1, 0.25], [[1], [1]], horizon=2, discount=0.5)
    assert mg.learn(bandit, "rmax", episodes=500, known=7, replan=0).regret == pytest.approx(7 * 0.75 * 1.5)
    always_exploring = mg.learn(bandit, "epsilon-greedy", episodes=20_000, epsilon=1)
    assert always_exploring.regret == pytest.approx(20_000 * 0.375 * 1.5, rel=0.03)
    assert mg.learn(bandit, episodes=100).regret is None


def test_ucbvi_has_sublinear_regret_where_epsilon_greedy_has_linear():
    mdp = random_game(8, states=5, players=1, actions=3, horizon=4, noise=mg.Bernoulli())
    growth = {}
    for method in ("ucbvi", "epsilon-greedy"):
        early, late = mg.learn(mdp, method, episodes=1_000_000, curve=[10_000]).curve["regret"]
        growth[method] = late / early
    assert growth["ucbvi"] < 20 and growth["epsilon-greedy"] > 70  # √100 against 100


def test_a_centralised_learner_refuses_a_wide_game_at_once():
    from markovgames.games.congestion import congestion_simulator

    with pytest.raises(mg.TooLarge, match="rows"):
        mg.learn(congestion_simulator(players=64), "nash-vi", episodes=10)
