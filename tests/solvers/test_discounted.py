"""Discounted MDPs and zero-sum games."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import markovgames as mg
from sample_games import families, random_game, seeds
from soak import faults

timings = st.fixed_dictionaries({"discount": st.sampled_from([0, 0.5, 0.95, 0.999]), "terminating": st.booleans()})


@given(seeds, families, timings)
def test_mdps_are_solved_within_eps(seed, family, timing):
    game = random_game(seed, family, players=1, **timing)
    solution = mg.solve(game)
    assert (solution.method, solution.policy.is_stationary) == ("policy-iteration", True)
    assert faults(game, solution.policy, "nash", solution) == []


@given(seeds, st.sampled_from(["zero-sum", "tied zero-sum"]), timings, st.sampled_from([1e-9, 1, 1e9]))
def test_zero_sum_games_are_solved_within_eps(seed, family, timing, scale):
    base = random_game(seed, family, players=2, **timing)
    total = 0 if base.can_terminate else 3
    game = mg.Game.from_rows(base.actions, (base.rewards + np.array([0, total])) * scale, base.transitions, **timing)
    solution = mg.solve(game)
    assert (solution.method, solution.policy.is_stationary) == ("zero-sum-newton", True)
    assert faults(game, solution.policy, "nash", solution) == []


@pytest.mark.parametrize(
    ("discount", "values", "action"), [(0.9, [1, -10], 1), (0.95, [-60 / 7, -20], 0), (0.999, [-988.011988, -1000], 0)]
)
def test_putermans_two_states(discount, values, action):
    solution = mg.solve(mg.Game.from_rows([[2], [1]], [5, 10, -1], [[0.5, 0.5], [0, 1], [0, 1]], discount=discount))
    assert_allclose(solution.values[:, 0], values, atol=2e-5)
    assert solution.policy.joint(0)[action] == 1


@pytest.mark.parametrize("discount", [0.5, 0.9, 0.999])
def test_the_big_match(discount):
    solution = mg.solve(mg.games.big_match(discount=discount), eps=1e-8)
    assert solution.normalized_values[0] == pytest.approx([0.5, -0.5])
    assert solution.policy.marginal(0, 1) == pytest.approx([0.5, 0.5], abs=1e-6)
    assert solution.policy.marginal(0, 0)[1] == pytest.approx((1 - discount) / (2 - discount), abs=1e-6)


@pytest.mark.compiled
def test_soccer():
    game = mg.games.soccer()
    values = mg.solve(game).values[:, 0]
    assert game.num_states == 760
    assert values[game.states.index(((2, 3), (1, 1), "A"))] == pytest.approx(0.218484, abs=3e-6)
    assert values[game.states.index(((1, 4), (1, 3), "B"))] == pytest.approx(-0.315218, abs=3e-6)


def ring(states, players, seed=0):
    """Play moves only to neighbours, where Newton's method without a safeguard cycles."""
    rng, joints = np.random.default_rng(seed), 3**players
    rows = states * joints
    successors = (np.arange(rows)[:, None] // joints + rng.integers(-1, 2, (rows, 2))) % states
    moves = sparse.csr_array((rng.dirichlet([1, 1], rows).ravel(), successors.ravel(), 2 * np.arange(rows + 1)))
    rewards = rng.random((rows, 1)) * [1, -1][:players]
    return mg.Game.from_rows(np.full((states, players), 3), rewards, moves, discount=0.995)


@pytest.mark.compiled
@pytest.mark.parametrize("players", [1, 2])
def test_slowly_mixing_games_are_solved_alike_on_any_number_of_threads(players):
    game = ring(3000, players)
    one, two = (mg.solve(game, threads=threads) for threads in (1, 2))
    assert one.certificate.perfect_gap <= one.bound <= one.eps.min()
    assert abs(one.values - one.certificate.values).max() <= one.eps.min()
    assert_array_equal(one.values, two.values)


@pytest.mark.parametrize("players", [1, 2])
def test_running_out_of_time_raises_with_the_best_policy(players):
    with pytest.raises(mg.NotConverged, match=r"time limit.*nonstationary") as caught:
        mg.solve(game := ring(500, players), time_limit=1e-9)
    assert caught.value.gap == mg.certify(game, caught.value.solution.policy).perfect_gap > 1e-3


@pytest.mark.parametrize(("method", "message"), [("policy-iteration", "one player"), ("zero-sum-newton", "add up")])
def test_a_method_refuses_other_games(method, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.solve(mg.games.nosde(), method=method)
