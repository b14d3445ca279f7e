"""Default accuracy follows the rewards that play meets, whatever else the game holds."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import markovgames as mg
import naive
from markovgames import equilibria
from sample_games import (
    matrix_game,
    random_game,
    rebuilt,
    with_a_trap,
    with_penalised_actions,
    with_unreachable_state,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*only their gap is proved there")

seeds = st.integers(0, 10**6)
kinds = st.sampled_from(["penalty", "trap", "unreachable"])
exponents = st.integers(5, 30)
SMOOTHED = {
    "with_shocks": lambda game: equilibria.with_shocks(game, 0.5),
    "logit": lambda game: equilibria.logit(game, 2),
    "logit_path": lambda game: equilibria.logit_path(game, 2).end,
}


def pair(seed, kind, exponent):
    """A game, the same with huge rewards that play avoids, and which entries of the second the first has."""
    game, size = random_game(seed, players=1 + seed % 2, discount=0.8), 10.0**exponent
    if kind == "unreachable":
        wide = with_unreachable_state(game, seed, [size, -size, 1 / size][seed % 3])
    else:
        wide = (with_a_trap if kind == "trap" else with_penalised_actions)(game, seed, -size)
    firsts = wide.spaces.action_starts[: game.actions.size]
    return (
        game,
        wide,
        np.concatenate([first + np.arange(count) for first, count in zip(firsts, game.actions.flat, strict=True)]),
    )


@pytest.mark.parametrize("name", SMOOTHED)
@settings(max_examples=25)
@given(seeds, kinds, exponents)
def test_huge_rewards_that_play_avoids_change_nothing(name, seed, kind, exponent):
    game, wide, entries = pair(seed, kind, exponent)
    plain, found = SMOOTHED[name](game), SMOOTHED[name](wide)
    assert_allclose(found.policy.marginals()[entries], plain.policy.marginals(), atol=1e-6)
    assert_allclose(found.values[: game.num_states], plain.values, atol=1e-6)
    assert_allclose(found.certificate.gaps[: game.num_states], plain.certificate.gaps, atol=1e-6)


@settings(max_examples=25)
@given(seeds, kinds, exponents)
def test_they_change_no_certificate_with_shocks(seed, kind, exponent):
    game, wide, entries = pair(seed, kind, exponent)
    strategy, cells = mg.Policy.uniform(wide).marginals().copy(), game.actions.size
    strategy[: wide.spaces.action_starts[cells]] = 0
    strategy[entries] = mg.Policy.uniform(game).marginals()
    plain = equilibria.certify_with_shocks(game, mg.Policy.uniform(game), 0.5)
    found = equilibria.certify_with_shocks(wide, mg.Policy.from_marginals(wide, strategy), 0.5)
    assert_allclose(found.values[: game.num_states], plain.values, atol=1e-9)
    assert_allclose(found.gaps[: game.num_states], plain.gaps, atol=1e-9)
    assert found.errors[: game.num_states].max() < 1e-9


@pytest.mark.parametrize("kind", ["penalty", "trap", "unreachable"])
def test_they_change_no_point_of_the_logit_path(kind):
    game, wide, entries = pair(3, kind, 30)
    path = equilibria.logit_path(wide, 2)
    middle = len(path.precisions) - 2
    plain = equilibria.logit(game, path.precisions[middle])
    assert_allclose(path.probabilities[middle, entries], plain.policy.marginals(), atol=1e-4)
    assert_allclose(path.values[middle, : game.num_states], plain.values, atol=1e-3)


@pytest.mark.parametrize(
    "find",
    [
        lambda game: equilibria.search(game, 2),
        lambda game: [equilibria.from_policy(game, mg.Policy.uniform(game))],
        lambda game: equilibria.follow(lambda _: game, [0, 1]),
    ],
    ids=["search", "from_policy", "follow"],
)
@settings(max_examples=12)
@given(seeds, kinds, exponents)
def test_they_loosen_no_nash_equilibrium(find, seed, kind, exponent):
    game, wide, entries = pair(seed, kind, exponent)
    for solution in find(wide):
        values, gaps = naive.evaluate(game, mg.Policy.from_marginals(game, solution.policy.marginals()[entries]))
        assert gaps.max() <= 2e-6
        assert_allclose(solution.values[: game.num_states], values, atol=2e-6)


@pytest.mark.parametrize("shocks", [{}, {"shocks": 0.5}])
def test_a_penalty_loosens_no_symmetric_equilibrium(shocks):
    table = np.array([[6, 2, 0], [7, 0, 0], [-1e30] * 3])
    found = equilibria.symmetric(matrix_game([table, table.T]), **shocks)
    plain = equilibria.symmetric(matrix_game([table[:2, :2], table[:2, :2].T]), **shocks)
    assert_allclose(found.policy.marginal(0, 1), [*plain.policy.marginal(0, 0), 0], atol=1e-6)


@pytest.mark.parametrize("name", SMOOTHED)
def test_a_constant_costs_no_accuracy(name):
    game = random_game(1, states=3, players=2, discount=0.75)
    game = rebuilt(game, (64 * game.rewards).round() / 64)
    plain, found = SMOOTHED[name](game), SMOOTHED[name](rebuilt(game, game.rewards + 2.0**40))
    assert_allclose(found.policy.marginals(), plain.policy.marginals(), atol=1e-9)
    assert_allclose(found.certificate.gaps, plain.certificate.gaps, atol=1e-9)
    assert_allclose(found.values - 2.0**42, plain.values, atol=1e-3)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_default_follows_the_scale_of_the_shocks(unit):
    game = random_game(1, states=3, players=2, discount=0.75)
    found = equilibria.with_shocks(rebuilt(game, unit * game.rewards), unit)
    assert_allclose(found.values / unit, equilibria.with_shocks(game).values, rtol=1e-6)
    loud = equilibria.with_shocks(rebuilt(game, 1e-15 * unit * game.rewards), unit)
    entropy = rebuilt(game, np.log(game.actions).repeat(np.diff(game.spaces.row_starts), axis=0) + np.euler_gamma)
    assert (loud.bounds <= 1e-6 * unit).all()
    assert (loud.values / unit >= naive.evaluate(entropy, mg.Policy.uniform(game))[0] - 1e-6).all()


def test_a_penalty_within_reach_of_the_shocks_is_played():
    game = mg.Game.from_rows([[3]], [0, 1, -1e4], np.ones((3, 1)), discount=0.5)
    assert game.objective.playable is not None
    weights = np.exp(game.rewards[:, 0] / 1e4)
    assert_allclose(equilibria.with_shocks(game, 1e4).policy.marginals(), weights / weights.sum())
    assert_allclose(equilibria.logit(game, 1e-4).policy.marginals(), weights / weights.sum())


@pytest.mark.parametrize(
    "find", [lambda game: equilibria.with_shocks(game, 1e-20), lambda game: equilibria.logit(game, 1e20)]
)
def test_probabilities_that_floating_point_cannot_check_are_not_passed_in_silence(find):
    with pytest.warns(mg.AccuracyWarning, match="only their gap is proved"):
        found = find(matrix_game([[[2, 0], [0, 1]], [[0, 1], [1, 0]]]))
    assert_allclose(found.policy.marginals(), [1 / 2, 1 / 2, 1 / 3, 2 / 3], atol=1e-6)


def test_few_digits_with_shocks_warn():
    with pytest.warns(mg.AccuracyWarning, match="proves only [345] digits"):
        equilibria.with_shocks(mg.Game.from_rows([[2]], [0, 1], np.ones((2, 1)), discount=1 - 1e-11))


def test_a_failure_carries_the_gap_of_the_game_with_shocks():
    game = mg.games.nosde()
    with pytest.raises(mg.NotConverged, match="time limit") as caught:
        equilibria.with_shocks(game, 3, time_limit=1e-9)
    failure = pickle.loads(pickle.dumps(caught.value))
    assert failure.gap == equilibria.certify_with_shocks(game, failure.solution.policy, 3).perfect_gap
    assert failure.gap != pytest.approx(mg.certify(game, failure.solution.policy).perfect_gap)
    with pytest.raises(mg.NotConverged, match="no equilibrium could be proved"):
        equilibria.with_shocks(game, 3, eps=1e-30)


def test_an_estimated_game_has_no_exact_gap():
    found = equilibria.with_shocks(mg.games.nosde().replace(estimated=True))
    assert found.gap_kind == found.to_dict()["gap_kind"] == "estimate" and "(estimate, in" in str(found)
