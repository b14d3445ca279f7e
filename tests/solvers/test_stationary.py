"""Nash equilibria of general-sum games, and stationary CCE and CE."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import markovgames as mg
import naive
from markovgames.solvers.stationary.homotopy.tracker import follow_curve
from sample_games import acyclic_game, correlated_concepts, families, random_game, seeds
from soak import faults

METHODS = ["iteration", "newton", "tracing", "logit"]


def assert_solved(game, concept="nash", **options):
    solution = mg.solve(game, concept, **options)
    assert faults(game, solution.policy, concept, solution) == []
    assert not (concept == "nash" and solution.policy.is_correlated)
    assert solution.policy.is_stationary or not options.get("stationary")
    return solution


@settings(max_examples=150)
@given(seeds, families, st.sampled_from([0.5, 0.9, (0.3, 0.9, 0.6)]), st.booleans(), st.booleans())
def test_stationary_nash_is_within_eps(seed, family, discount, turn_based, terminating):
    players = 3 if np.ndim(discount) else None
    game = random_game(seed, family, players=players, discount=discount, turn_based=turn_based, terminating=terminating)
    assert_solved(game, stationary=True)


@given(seeds, families, correlated_concepts)
def test_stationary_correlated_equilibria_are_within_eps(seed, family, concept):
    assert_solved(random_game(seed, family, players=2, discount=0.8), concept, stationary=True)


@given(seeds, families, st.sampled_from([1, 4]))
def test_nash_with_a_horizon_is_within_eps(seed, family, horizon):
    assert_solved(random_game(seed, family, horizon=horizon))


@given(seeds)
def test_nash_in_undiscounted_and_time_varying_games(seed):
    assert_solved(acyclic_game(seed), stationary=True)
    steps = [random_game(seed + step, states=3, players=2, actions=3, horizon=1) for step in range(3)]
    assert_solved(mg.Game.from_steps(steps, discount=[0.9, 0.5]))


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("seed", range(4))
def test_each_method_alone(method, seed):
    assert_solved(random_game(seed, states=4, players=2 + seed % 2, discount=0.9), stationary=True, method=method)


@pytest.mark.parametrize(
    "options", [{"concept": "cce"}, {"concept": "ce"}, *({"method": m} for m in ["tracing", "logit", "mip"])]
)
def test_nosde_has_one_stationary_equilibrium(options):
    solution = mg.solve(mg.games.nosde(), **{"concept": "nash"} | options, stationary=True, eps=1e-9)
    assert [solution.policy.marginal(mover, mover)[1] for mover in (0, 1)] == pytest.approx([2 / 3, 5 / 12])
    assert_allclose(solution.values, [[4, 16 / 3], [16 / 3, 4]])


def test_value_iteration_cycles_on_nosde():
    game, values, plays = mg.games.nosde(), np.zeros((2, 2)), []
    for _ in range(300):
        tables = [table.reshape(2, 2) for table in naive.stage_tables(game, 0, values)]
        plays.append(tuple(table[:, mover].argmax() for mover, table in enumerate(tables)))
        values = np.array([table[action] for table, action in zip(tables, plays[-1], strict=True)])
    assert len(set(plays[-20:])) > 1
    with pytest.raises(mg.NotConverged, match="not a stationary one"):
        mg.solve(game, stationary=True, method="backward-induction")


def test_naus_game_has_its_irrational_equilibrium(samples):
    policy = mg.solve(mg.load(samples / "nfg" / "nau2004_sec4.nfg"), "nash", eps=1e-10).policy
    assert policy.marginals()[::2] == pytest.approx([0.619233, 0.479804, 0.378825], abs=1e-6)


@pytest.mark.parametrize(
    ("answers", "values"),
    [
        (
            [{3: 1}, {1: 0.462226, 3: 0.537774}, {1: 1}, {3: 1}, {3: 1}, {3: 1}, {3: 1}],
            [85.5, 85.5, 88, 90, 94.5, 94.5, 94.5],
        ),
        (
            [{0: 0.255583, 5: 0.744417}, {0: 1}, {1: 1}, {2: 1}, {3: 1}, {4: 1}, {4: 1}],
            [46.0349, 46.0349, 46.5465, 49.5465, 51.0083, 52.7158, 52.7158],
        ),
    ],
    ids=["kinked demand", "Edgeworth cycle"],
)
def test_maskin_and_tiroles_profiles_are_equilibria(answers, values):
    game = mg.games.maskin_tirole()
    play = [[answer.get(price, 0) for price in range(7)] for answer in answers]
    policy = mg.Policy.product(game, [[own, [1]] for own in play] + [[[1], own] for own in play])
    certificate = mg.certify(game, policy, "nash")
    assert certificate.perfect_gap < 1e-4  # the probabilities have six digits
    assert_allclose([certificate.values[:7, 0], certificate.values[7:, 1]], [values, values], atol=1e-4)
    for seed in range(4):
        polished = mg.equilibria.from_policy(game, policy, eps=1e-9, seed=seed)
        assert polished.stats["distance"] < 1e-6 and polished.certificate.perfect_gap < 1e-9


@pytest.mark.compiled
def test_the_oligopoly_follows_its_rules_and_is_solved():
    game = mg.games.oligopoly(firms=3, levels=20)
    assert (game.num_states, np.ptp(game.rewards)) == (8000, pytest.approx(26.8416, abs=1e-4))
    solution = mg.solve(mg.games.oligopoly(firms=3, levels=9), "nash", stationary=True)
    assert solution.certificate.perfect_gap <= solution.bound <= solution.eps.min()


@pytest.mark.parametrize("concept", ["nash", "cce"])
def test_running_out_of_time_raises_with_the_best_policy_and_another_way(concept):
    game = mg.games.oligopoly(firms=2, levels=15)
    with pytest.raises(mg.NotConverged, match=r"time limit.*nonstationary") as caught:
        mg.solve(game, concept, stationary=True, time_limit=1e-6)
    assert caught.value.gap == pytest.approx(naive.evaluate(game, caught.value.solution.policy)[1].max())


def test_an_eps_below_rounding_is_refused():
    with pytest.raises(mg.InvalidInput, match="floating point"):
        mg.solve(mg.games.nosde(discount=0.999), "nash", eps=1e-13)


@given(seeds, families, st.sampled_from([0.5, 0.95, (0.9, 0.4)]), st.booleans())
def test_the_mixed_integer_program_is_within_eps(seed, family, discount, terminating):
    game = random_game(seed, family, players=2, turn_based=True, discount=discount, terminating=terminating)
    assert assert_solved(game, method="mip").method == "mip"


def test_the_tracker_follows_a_curve_round_its_folds():
    def linearise(point):  # x³ − 3x = τ
        x, parameter = point
        return np.array([parameter + 3 * x - x**3]) / (3 * x**2 - 3), np.array([1 / (3 * x**2 - 3)])

    x, parameter = np.array(list(follow_curve(linearise, np.array([-3.0, -18.0]), 18, 1000))).T
    assert_allclose(x**3 - 3 * x, parameter, atol=1e-4)
    assert x[-1] == pytest.approx(3) and (np.diff(x) > 0).all() and (np.diff(parameter) < 0).any()
