import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import markovgames as mg
import naive
from sample_games import (
    acyclic_game,
    correlated_concepts,
    cycling_game,
    matrix_game,
    policy_kinds,
    random_game,
    random_policy,
    seeds,
    timings,
)

steps = st.sampled_from([1, 2, 5])


def assert_equals_naive(game, policy, concept, step=0):
    certificate = mg.certify(game, policy, concept, step=step)
    values, gaps = naive.evaluate(game, policy, concept, step)
    assert_allclose(certificate.values, values, atol=1e-9, rtol=0)
    assert_allclose(certificate.gaps, gaps, atol=1e-9, rtol=0)
    assert certificate.gap == pytest.approx(max(0, (game.initial @ gaps).max()), abs=1e-9)
    assert certificate.perfect_gap == pytest.approx(max(0, gaps.max()), abs=1e-9)
    return certificate


@given(seeds, timings, policy_kinds, steps, correlated_concepts, st.integers(0, 6))
def test_values_and_gaps_equal_the_naive_ones(seed, timing, kind, steps, concept, start):
    game = random_game(seed, **timing)
    assert_equals_naive(game, random_policy(seed, game, kind, steps), concept, start % (game.horizon or 7))


@given(seeds, policy_kinds, steps, correlated_concepts)
def test_players_have_their_own_discounts(seed, kind, steps, concept):
    game = random_game(seed, players=3, discount=[0.0, 0.5, 0.999])
    assert_equals_naive(game, random_policy(seed, game, kind, steps), concept)


@given(seeds, policy_kinds, steps, correlated_concepts, st.integers(0, 2))
def test_time_varying_games(seed, kind, steps, concept, start):
    layers = [random_game(seed + step, states=3, players=2, actions=(2, 3), discount=0.9) for step in range(3)]
    game = mg.Game.from_steps(layers)
    assert_equals_naive(game, random_policy(seed, game, kind, steps), concept, start)


@given(seeds, policy_kinds, steps, correlated_concepts)
def test_undiscounted_games_that_cannot_revisit_a_state(seed, kind, steps, concept):
    game = acyclic_game(seed)
    assert_equals_naive(game, random_policy(seed, game, kind, steps), concept)


@pytest.mark.parametrize(("discount", "kind"), [(0.9, "correlated"), (0.999, "pure"), (0.999, "product")])
@pytest.mark.parametrize("concept", ["cce", "ce"])
def test_chains_too_large_for_a_dense_solve(discount, kind, concept):
    game = random_game(1, states=230, players=2, actions=(2, 2), discount=discount)
    certificate = assert_equals_naive(game, random_policy(2, game, kind, 1), concept)
    assert (certificate.error < game.objective.default_eps / 100).all()


@given(seeds, timings, policy_kinds, steps, correlated_concepts)
def test_playing_the_deviation_earns_the_gap(seed, timing, kind, steps, concept):
    game = random_game(seed, **timing)
    certificate = mg.certify(game, random_policy(seed, game, kind, steps), concept)
    for player in range(game.num_players):
        deviation = certificate.deviation(player)
        earned = naive.evaluate(game, deviation.policy)[0][:, player]
        assert_allclose(earned, certificate.best_values[:, player], atol=1e-9)
        assert deviation.gain == pytest.approx(game.initial @ earned - certificate.value[player], abs=1e-9)


@given(seeds, timings, policy_kinds, steps)
def test_q_values_average_to_the_values(seed, timing, kind, steps):
    game = random_game(seed, "negative", **timing)
    policy = random_policy(seed, game, kind, steps)
    later = 0 * game.rewards[: game.num_states] if game.horizon == 1 else naive.evaluate(game, policy, start=1)[0]
    expected = np.concatenate([table.reshape(-1, game.num_players) for table in naive.stage_tables(game, 0, later)])
    assert_allclose(mg.certify(game, policy).q_values, expected, atol=1e-9)


@given(seeds, timings, policy_kinds, steps)
def test_occupancy_adds_up_the_state_distributions(seed, timing, kind, steps):
    game = random_game(seed, **timing)
    policy = random_policy(seed, game, kind, steps)
    certificate, distribution, visits = mg.certify(game, policy), game.initial, 0
    for step in range(game.horizon or 120):
        if step < 6:
            assert_allclose(certificate.state_distribution(step), distribution, atol=1e-12)
            moves = naive.chain(game, [policy.joint(state, step) for state in range(game.num_states)])[0]
        visits, distribution = visits + game.discount[0] ** step * distribution, distribution @ moves
    assert_allclose(certificate.occupancy(), visits, atol=1e-9)


@pytest.mark.compiled
def test_threads_do_not_change_the_certificate():
    game = random_game(3, states=300, players=2, actions=(3, 3), horizon=200)
    policy = random_policy(3, game, "correlated", 2)
    assert_array_equal(*(mg.certify(game, policy, "ce", threads=threads).gaps for threads in (1, 3)))


def test_the_gap_counts_the_whole_future_and_not_one_step():
    game = mg.Game.from_rows([[2]], [0, 1], [[1], [1]], discount=0.99)
    certificate = mg.certify(game, mg.Policy.pure(game, [[0]]))
    assert certificate.gap == pytest.approx(100)
    assert certificate.normalized.gap == pytest.approx(1)
    assert certificate.normalized.q_values[:, 0] == pytest.approx([0, 0.01])
    assert certificate.deviation(0).action(0) == 1


@pytest.mark.parametrize(("actions", "gap"), [((0, 0), 5), ((0, 1), 4), ((1, 0), 8 / 7), ((1, 1), 4)])
def test_no_pure_profile_of_the_nosde_game_is_an_equilibrium(actions, gap):
    game = cycling_game()
    assert mg.certify(game, mg.Policy.pure(game, np.diag(actions)), "nash").perfect_gap == pytest.approx(gap)


def test_a_cce_gap_can_be_negative_and_a_ce_gap_cannot():
    game = matrix_game([np.eye(2), np.eye(2)])
    policy = mg.Policy.correlated(game, [0.5, 0, 0, 0.5])
    assert mg.certify(game, policy).gaps.tolist() == [[-0.5, -0.5]]
    assert mg.certify(game, policy).gap == 0
    assert mg.certify(game, policy, "ce").gaps.tolist() == [[0, 0]]
    with pytest.raises(mg.InvalidPolicy, match="correlated"):
        mg.certify(game, policy, "nash")


def test_a_ce_deviation_answers_each_recommendation():
    game = matrix_game([np.eye(2), np.eye(2)])
    deviation = mg.certify(game, mg.Policy.correlated(game, [0, 0.5, 0.5, 0]), "ce").deviation(0)
    assert [deviation.action(0, recommended=action) for action in (0, 1)] == [1, 0]
    with pytest.raises(mg.InvalidInput, match="recommended="):
        deviation.action(0)


def test_gaps_of_a_sampled_game_are_estimates():
    game = random_game(0, horizon=2)
    policy = mg.Policy.uniform(game)
    assert mg.certify(game, policy).gap_kind == "exact"
    assert mg.certify(game.replace(estimated=True), policy).gap_kind == "estimate"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"states": 3}, "3 states against 2"),
        ({"actions": (2, 3)}, "state 0, player 1 has 3 actions against 2"),
        ({"action_labels": ["ab", "ac"]}, "has the action 'a' against 0"),
    ],
)
def test_a_policy_for_another_game_is_refused(change, message):
    shape = {"states": 2, "players": 2, "actions": (2, 2), "horizon": 2}
    with pytest.raises(mg.InvalidPolicy, match=message):
        mg.certify(random_game(0, **shape), mg.Policy.uniform(random_game(0, **shape | change)))


def test_a_step_past_the_horizon_is_refused():
    game = random_game(0, horizon=2)
    with pytest.raises(mg.InvalidInput, match="there is no step 2"):
        mg.certify(game, mg.Policy.uniform(game), step=2)
