import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import markovgames as mg
import naive
from markovgames.runtime import deadline, memory
from markovgames.stage import solve as stage_solve
from sample_games import (
    FAMILIES,
    acyclic_game,
    correlated_concepts,
    cycling_game,
    families,
    random_game,
    seeds,
    timings,
)

selections = st.sampled_from(["welfare", "egalitarian", "gini"])


def induce(game, concept="cce", **options):
    return mg.solve(game, concept, method="backward-induction", **options)


def assert_proved(solution, step=0):
    """The naive gap is within the proved bound, that within eps, and the values within eps of the naive ones."""
    values, gaps = naive.evaluate(solution.game, solution.policy, solution.concept, step)
    naive_rounding = 1e-14 * abs(values).max(axis=0)
    assert (gaps.max(axis=0) <= solution.bounds + naive_rounding).all()
    assert (solution.bounds <= solution.eps).all()
    assert step > 0 or (abs(solution.values - values) <= solution.eps).all()


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=25)
@given(seeds, timings, correlated_concepts, selections)
def test_the_gap_is_within_eps(family, seed, timing, concept, select):
    assert_proved(induce(random_game(seed, family, **timing), concept, select=select))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("concept", ["cce", "ce"])
def test_the_gap_is_within_eps_with_many_actions(family, concept):
    assert_proved(induce(random_game(7, family, states=8, players=2, actions=(11, 9), horizon=5), concept))


@given(seeds, correlated_concepts, selections)
def test_undiscounted_games_that_cannot_revisit_a_state(seed, concept, select):
    solution = induce(acyclic_game(seed), concept, select=select)
    assert solution.policy.is_stationary
    assert_proved(solution)


@given(seeds, correlated_concepts)
def test_time_varying_games_with_unequal_discounts(seed, concept):
    layers = [random_game(seed + step, states=3, players=2, actions=(3, 2), horizon=1) for step in range(4)]
    assert_proved(induce(mg.Game.from_steps(layers, discount=[0.5, 1]), concept))


@given(seeds, families, timings)
def test_turn_based_games_get_a_nash_equilibrium(seed, family, timing):
    solution = induce(random_game(seed, family, turn_based=True, **timing), "nash")
    assert not solution.policy.is_correlated
    assert_proved(solution)


@given(seeds, st.sampled_from(["zero-sum", "tied zero-sum"]), timings)
def test_two_players_with_opposed_rewards_play_minimax(seed, family, timing):
    solution = induce(random_game(seed, family, players=2, **timing), "nash")
    assert not solution.policy.is_correlated
    assert_proved(solution)


def test_forest():
    moves = [[[0.1, 0.9, 0], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]], [[0.1, 0, 0.9], [1, 0, 0]]]
    game = mg.Game.from_arrays([[[0, 0]], [[0, 1]], [[4, 2]]], moves, discount=0.9)
    assert_allclose(induce(game).values[:, 0], [26.244, 29.484, 33.484], atol=1e-5)
    assert_allclose(induce(game.replace(horizon=3)).values[:, 0], [2.6973, 5.9373, 9.9373])


@pytest.mark.parametrize(
    ("discount", "values", "action"), [(0.9, [1, -10], 1), (0.95, [-60 / 7, -20], 0), (0.999, [-988.011988, -1000], 0)]
)
def test_putermans_two_states(discount, values, action):
    solution = induce(mg.Game.from_rows([[2], [1]], [5, 10, -1], [[0.5, 0.5], [0, 1], [0, 1]], discount=discount))
    assert_allclose(solution.values[:, 0], values, atol=2e-5)
    assert solution.policy.joint(0)[action] == 1


def test_dynamic_rock_paper_scissors(samples):
    game = mg.load(samples / "tables" / "dynamic_rps_to_state.csv")
    solution = induce(game)
    assert_allclose(np.sort(solution.values, axis=0), [[-1 / 9] * 2, [0, 0], [1 / 9] * 2], atol=1e-6)
    neutral = int(abs(solution.values[:, 0]).argmin())
    assert_allclose(solution.policy.marginal(neutral, 0), [0.368519, 0.298148, 1 / 3], atol=1e-5)


def test_an_action_that_looks_settled_for_seventy_backups_is_not_taken_for_ever():
    # Staying pays 1 a step; leaving pays nothing once, and then 1.02 a step.
    game = mg.Game.from_rows([[2], [1]], [1, 0, 1.02], [[1, 0], [0, 1], [0, 1]], discount=0.99)
    solution = induce(game)
    assert solution.policy.joint(0).tolist() == [0, 1]
    assert solution.values[0, 0] == pytest.approx(0.99 * 102, abs=2e-6)


def test_valid_for_moves_the_cut():
    cycling = cycling_game()
    short, long = induce(cycling), induce(cycling, valid_for=100)
    assert (short.policy.valid_for, long.policy.valid_for) == (1, 100)
    assert mg.certify(cycling, short.policy, step=99).perfect_gap > 1
    for step in (0, 50, 99):
        assert_proved(long, step)


@pytest.mark.compiled
@pytest.mark.parametrize("timing", [{"horizon": 40}, {"discount": 0.7}])
@pytest.mark.parametrize("players", [1, 2])
def test_results_do_not_depend_on_the_threads(timing, players):
    game = random_game(5, "competitive", states=400, players=players, actions=4, **timing)
    one, several = (induce(game, "ce", threads=threads) for threads in (1, 3))
    assert_array_equal(one.values, several.values)
    assert one.policy.to_frame().equals(several.policy.to_frame())


def test_stages_that_the_compiled_solver_cannot_finish_go_to_highs(monkeypatch):
    game = random_game(2, "competitive", states=4, players=2, actions=(5, 6), horizon=3)
    expected, roomy = induce(game), stage_solve.new_linear_rule
    monkeypatch.setattr(stage_solve, "new_linear_rule", lambda *given: roomy(*given[:2], 0, *given[3:]))
    solution = induce(game)
    assert expected.stats["fallbacks"] == 0 < solution.stats["fallbacks"]
    assert_proved(solution)
    assert_allclose(solution.values, expected.values, atol=1e-6)


def test_running_out_of_time_raises_with_the_true_gap(monkeypatch):
    monkeypatch.setattr(deadline, "working_time", itertools.count().__next__)
    game = cycling_game()
    with pytest.raises(mg.NotConverged, match="time limit") as caught:
        induce(game, time_limit=0.5)
    gaps = naive.evaluate(game, caught.value.solution.policy)[1]
    assert caught.value.gap == pytest.approx(max(0, gaps.max()), abs=1e-8)


def test_a_policy_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**8)
    with pytest.raises(mg.TooLarge, match=r"needs 2\.0 GB but 100\.0 MB is free; shorten the horizon"):
        induce(random_game(0, states=5, horizon=10**8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concept": "cee"}, "did you mean 'c?ce'"),
        ({"select": [1, 2, 3]}, "2 finite weights"),
        ({"eps": 0}, "positive"),
        ({"eps": 1e-30}, "below what floating point can certify"),
        ({"threads": 0}, "threads must be"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"stationary": True}, "horizon of 3"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.solve(random_game(0, players=2, horizon=3), **options)
