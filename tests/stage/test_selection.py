"""Stage equilibria, reached through `solve` on one-step games, against SciPy's solvers."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import markovgames as mg
import naive
from markovgames.stage.matrix_game import absolute_accuracy, set_shape
from markovgames.stage.solve import CorrelatedStages
from sample_games import correlated_concepts, matrix_game, payoffs, random_game, seeds

shapes = st.sampled_from([(2, 2), (2, 3), (4, 4), (7, 5), (1, 4), (2, 2, 2), (3, 1, 3), (3, 2, 2, 2)])
well_scaled = st.sampled_from(["uniform", "tied", "zero-sum", "tied zero-sum", "competitive", "duplicate", "negative"])


def stage_answer(table, concept, select):
    joint = mg.solve(matrix_game(table), concept, select=select).policy.joint(0).ravel()
    assert (naive.incentive_rows(table, concept) @ joint).max() <= 1e-8
    return joint


@settings(max_examples=200)
@given(seeds, shapes, well_scaled, correlated_concepts, st.booleans())
@example(0, (15, 15), "zero-sum", "cce", False)
@example(1, (12, 12), "competitive", "ce", False)
def test_welfare_equals_highs(seed, shape, family, concept, weighted):
    rng = np.random.default_rng(seed)
    table = payoffs(rng, shape, family)
    weights = rng.uniform(-0.3, 1, len(shape)) if weighted else np.ones(len(shape))
    welfare = weights @ table.reshape(len(shape), -1)
    joint = stage_answer(table, concept, weights if weighted else "welfare")
    assert welfare @ joint == pytest.approx(naive.best_least(table, concept, welfare[None]), abs=1e-6)


@given(seeds, shapes, well_scaled, correlated_concepts)
def test_the_egalitarian_floor_equals_highs(seed, shape, family, concept):
    table = payoffs(np.random.default_rng(seed), shape, family)
    floors = table.reshape(len(shape), -1)
    joint = stage_answer(table, concept, "egalitarian")
    assert (floors @ joint).min() == pytest.approx(naive.best_least(table, concept, floors), abs=1e-6)


@given(seeds, shapes, well_scaled, correlated_concepts)
def test_no_equilibrium_is_more_even_than_the_gini_one(seed, shape, family, concept):
    table = payoffs(np.random.default_rng(seed), shape, family)
    joint = stage_answer(table, concept, "gini")
    # x minimises |x|² over a convex set just when x·y ≥ x·x for every y in it.
    assert -naive.best_least(table, concept, -joint[None]) >= joint @ joint - 1e-6


@settings(max_examples=12)
@given(seeds, well_scaled, correlated_concepts)
def test_warm_started_stages_still_have_the_best_welfare(seed, family, concept):
    game = random_game(seed, family, states=3, players=2, actions=(5, 4), horizon=6)
    policy = mg.solve(game, concept).policy
    for step in range(game.horizon - 1):
        for state, table in enumerate(naive.stage_tables(game, step, naive.evaluate(game, policy, start=step + 1)[0])):
            welfare = table.sum(axis=-1).ravel()
            best = naive.best_least(np.moveaxis(table, -1, 0), concept, welfare[None])
            assert welfare @ policy.joint(state, step).ravel() == pytest.approx(best, abs=1e-6)


@settings(max_examples=25)
@given(seeds, shapes, well_scaled, correlated_concepts, st.sampled_from(["welfare", "egalitarian", "gini"]))
def test_the_fallback_selects_as_the_compiled_solver_does(seed, shape, family, concept, select):
    table = payoffs(np.random.default_rng(seed), shape, family)
    flat, players = table.reshape(len(shape), -1), len(shape)
    accuracy, weights = absolute_accuracy(players, 1e-9), np.ones(players)
    stages = CorrelatedStages(mg.Spaces([shape]), accuracy, concept, select, weights, warm=False)
    stage = stages.new_stage()
    getattr(set_shape, "py_func", set_shape)(stage, np.array(shape))
    stage.payoffs[:players] = flat
    size = stages.fall_back(stage, stages.new_rule())
    joint = np.bincount(stage.joints[:size], stage.probabilities[:size], flat.shape[1])
    score = {"welfare": lambda x: (flat @ x).sum(), "egalitarian": lambda x: (flat @ x).min(), "gini": lambda x: x @ x}
    assert (naive.incentive_rows(table, concept) @ joint).max() <= 1e-8
    assert score[select](joint) == pytest.approx(score[select](stage_answer(table, concept, select)), abs=1e-6)


def test_chicken():
    payoff = np.array([[6, 2], [7, 0]])
    solution = mg.solve(matrix_game([payoff, payoff.T]), "ce")
    assert_allclose(solution.policy.joint(0), [[0.5, 0.25], [0.25, 0]], atol=1e-9)
    assert solution.value.sum() == pytest.approx(10.5)
