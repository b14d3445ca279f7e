"""What follows when a stage game's first answer fails its check. Each is reached, and checked in exact fractions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import markovgames as mg
import naive
from markovgames.solvers import zero_sum
from markovgames.solvers.stationary import iteration
from markovgames.stage import fallback
from markovgames.stage import solve as stage_solve
from sample_games import correlated_concepts, matrix_game, payoffs, random_game, seeds
from soak import exact_faults, faults

shapes = st.sampled_from([(2, 3), (3, 3), (4, 3), (2, 2, 2)])


def cramp(monkeypatch, module, name):
    """Leave the compiled simplex no room for its constraints."""
    roomy = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: roomy(*given[:2], -2, *given[3:]))


@given(seeds, st.sampled_from(["welfare", "egalitarian"]), correlated_concepts, st.sampled_from([1e12, 1e30]))
def test_a_collision_is_capped_and_the_selection_stands(seed, select, concept, penalty):
    table = payoffs(np.random.default_rng(seed), (3, 3), "competitive") + 1
    table[:, 0, 0] = -1e5
    floors = table.reshape(2, -1) if select == "egalitarian" else table.reshape(2, -1).sum(axis=0, keepdims=True)
    expected = naive.best_least(table, concept, floors)
    table[:, 0, 0] = -penalty
    solution = mg.solve(game := matrix_game(table), concept, select=select)
    assert exact_faults(game, solution.policy, concept, solution) == []
    # A larger penalty deters with a smaller probability, so it can only help.
    assert (solution.value.min() if select == "egalitarian" else solution.value.sum()) >= expected - 1e-2


@pytest.mark.parametrize("options", [{"select": "welfare"}, {"select": "gini"}, {"concept": "nash"}])
def test_capping_needs_no_fallback(options):
    rock_paper_scissors = np.array([[0, -1, 2, 9], [1, 0, -1, 9], [-1, 1, 0, 9], [-5, -5, -5, -5.0]])
    table = np.stack([rock_paper_scissors, rock_paper_scissors.T]) + 0.25
    table[:, 3, 3] = -1e30
    solution = mg.solve(game := matrix_game(table), **options)
    assert solution.stats["fallbacks"] == 0
    assert exact_faults(game, solution.policy, solution.concept, solution) == []


@settings(max_examples=30)
@given(seeds, shapes, st.sampled_from(["cce", "ce", "nash"]), st.sampled_from(["welfare", "egalitarian", "gini"]))
def test_payoffs_of_every_size_at_once(seed, shape, concept, select):
    rng = np.random.default_rng(seed)
    game = matrix_game(payoffs(rng, shape, "competitive") * 10.0 ** rng.uniform(-12, 12, shape))
    solution = mg.solve(game, concept, select="welfare" if concept == "nash" else select)
    assert exact_faults(game, solution.policy, concept, solution) == []


@settings(max_examples=20)
@given(seeds, shapes, st.sampled_from(["uniform", "tied", "competitive"]), correlated_concepts)
def test_the_exact_simplex_equals_highs(seed, shape, family, concept):
    table = payoffs(np.random.default_rng(seed), shape, family)
    flat = table.reshape(len(shape), -1)
    joint = fallback.maximise_exactly(flat, flat, np.array(shape), concept == "ce")
    assert joint.sum() == pytest.approx(1) and (naive.incentive_rows(table, concept) @ joint).max() <= 1e-15
    assert (flat @ joint).min() == pytest.approx(naive.best_least(table, concept, flat), abs=1e-8)


@pytest.mark.parametrize("size", [fallback._LARGEST_EXACT, 0], ids=["exact", "any equilibrium"])
def test_what_follows_when_highs_cannot_select(monkeypatch, size):
    game = random_game(2, "competitive", states=1, players=2, actions=(4, 4), horizon=1)
    expected, real = mg.solve(game), fallback._maximise_least
    cramp(monkeypatch, stage_solve, "new_linear_rule")
    monkeypatch.setattr(fallback, "_LARGEST_EXACT", size)
    monkeypatch.setattr(fallback, "_maximise_least", lambda floors, rows: () if rows.shape[0] else real(floors, rows))
    solution = mg.solve(game)
    assert solution.stats["fallbacks"] == 1 and faults(game, solution.policy, "cce", solution) == []
    assert size == 0 or solution.value.sum() == pytest.approx(expected.value.sum())


def test_a_stage_that_nothing_solves_is_not_passed_off(monkeypatch):
    cramp(monkeypatch, stage_solve, "new_linear_rule")
    monkeypatch.setattr(fallback, "_candidates", lambda *_: ())
    game = random_game(2, "competitive", states=1, players=2, actions=(4, 4), horizon=1)
    with pytest.raises(mg.NotConverged, match="could not be proved") as caught:
        mg.solve(game)
    assert caught.value.gap == pytest.approx(naive.evaluate(game, caught.value.solution.policy)[1].max())


def test_gini_falls_back_on_least_squares(monkeypatch):
    game = random_game(2, "competitive", states=2, players=2, actions=(4, 4), horizon=2)
    expected, roomy = mg.solve(game, "ce", select="gini"), stage_solve.new_gini_rule
    monkeypatch.setattr(stage_solve, "new_gini_rule", lambda joints, _: roomy(joints, -2))
    solution = mg.solve(game, "ce", select="gini")
    assert expected.stats["fallbacks"] == 0 < solution.stats["fallbacks"]
    assert_allclose(solution.values, expected.values, atol=1e-7)


def test_minimax_falls_back_on_highs(monkeypatch):
    game = random_game(3, "zero-sum", states=3, players=2, actions=(4, 5), discount=0.7)
    cramp(monkeypatch, zero_sum, "new_linear_rule")
    solution = mg.solve(game)
    assert solution.stats["fallbacks"] > 0 and faults(game, solution.policy, "nash", solution) == []


@pytest.mark.parametrize("timing", [{"horizon": 2}, {"discount": 0.3}])
def test_nash_stages_fall_back_on_tracing(monkeypatch, timing):
    real = iteration.new_nash_rule

    def broken(*given):
        rule = real(*given)
        rule.linear.bonus[:] = np.nan  # which stops complementary pivoting
        return rule._replace(noise=np.ones(1))

    game = random_game(5, "competitive", states=1, players=3, actions=3, **timing)
    monkeypatch.setattr(iteration, "new_nash_rule", broken)
    solution = mg.solve(game, "nash")
    assert solution.stats["fallbacks"] > 0 and faults(game, solution.policy, "nash", solution) == []
    assert not solution.policy.is_correlated
