import numpy as np
import pytest

import markovgames as mg
from learning_aids import PlayedGame
from markovgames.games.locks import combination_lock
from markovgames.learning import estimate_gap
from sample_games import matrix_game, random_game, random_policy

TIMINGS = [
    {"horizon": 1},
    {"horizon": 3, "noise": mg.Bernoulli()},
    {"horizon": 3, "terminating": True},
    {"discount": 0.3},
]


@pytest.mark.parametrize("kind", ["learned", "mixture", "correlated"])
def test_intervals_cover_the_exact_gap_and_are_narrow(kind):
    covered, widths, errors = [], [], []
    for seed in range(60):
        game = random_game(seed, states=3, players=2, **TIMINGS[seed % 4])
        policy = mg.learn(game, episodes=3000).policy if kind == "learned" else random_policy(seed, game, kind, 2)
        exact, estimate = mg.certify(game, policy), estimate_gap(game, policy, episodes=10_000, seed=seed)
        low, high = estimate.interval
        covered.append(low - 1e-9 <= exact.gap <= high + 1e-9)
        widths.append(high - low)
        errors.append(max(abs(estimate.gap - exact.gap), *abs(estimate.value - exact.value)))
    assert np.mean(covered) >= 0.9  # 60 intervals of 95% fall below this 3 times in 100
    assert np.median(widths) < 0.1 and np.median(errors) < 0.02


def test_a_mistake_too_rare_to_be_sampled_is_allowed_for():
    game = matrix_game([[[1, 1], [0, 0]], [[1, 1], [1, 1]]])
    policy = mg.Policy.product(game, [[[1 - 1e-6, 1e-6], [0.5, 0.5]]])
    assert estimate_gap(game, policy).interval[1] >= mg.certify(game, policy).gap == pytest.approx(1e-6)


@pytest.mark.parametrize("episodes", [100, 20_000])
def test_a_deviation_that_is_hard_to_find_is_not_ruled_out(episodes):
    lock = combination_lock(horizon=16)
    low, high = estimate_gap(lock, mg.Policy.uniform(lock), episodes=episodes).interval
    assert low <= 1 - 2.0**-16 <= high


def test_a_simulator_without_a_table_gets_an_estimate():
    game = random_game(1, states=2, players=2, actions=2, horizon=2)
    run = mg.learn(PlayedGame(game, reveal=False), episodes=20, gap_episodes=1000)
    assert run.gap_kind == "estimate" and run.certificate is None
    assert run.gap_interval[0] <= mg.certify(game, run.policy).gap <= run.gap_interval[1]
    for method, options in (("probing", {"gap_episodes": 0}), ("v-learning", {})):
        unmeasured = mg.learn(PlayedGame(game, reveal=False), method, episodes=20, **options)
        assert unmeasured.gap_kind == "not measured" and np.isnan(unmeasured.gap)


def test_the_interval_allows_for_an_undiscounted_game_that_ends_by_chance():
    game = mg.Game.from_rows([[2]], [0, 1], [[0.9], [0.9]], discount=1, terminating=True)
    low, high = estimate_gap(game, mg.Policy.pure(game, [[0]]), horizon=2).interval
    assert low <= 10 <= high


def test_states_too_many_to_try_do_not_pull_the_value_toward_a_reward_that_nobody_collects():
    rewards, to_first = np.r_[np.ones(600), -1e9], np.eye(301)[np.zeros(601, int)]
    game = mg.Game.from_rows([[2]] * 300 + [[1]], rewards, to_first, horizon=1, initial=[1 / 300] * 300 + [0])
    estimate = estimate_gap(game, mg.Policy.uniform(game), episodes=3000)
    assert (estimate.value[0], estimate.gap) == pytest.approx((1, 0))
