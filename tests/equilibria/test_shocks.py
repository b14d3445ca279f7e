"""Private shocks of either law: in the searches, along a parameter, in simulation and in analysis."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logit

import markovgames as mg
import naive
from markovgames import equilibria
from markovgames.equilibria.shocks import ShockSolver
from sample_games import matrix_game, random_game, with_a_trap, with_penalised_actions, with_unreachable_state

# Pesendorfer and Schmidt-Dengler's chances of being active, by firm and state.
PUBLISHED = np.array(
    [
        [[0.7326, 0.6135, 0.8002, 0.7515], [0.2757, 0.4204, 0.2228, 0.2938]],
        [[0.6153, 0.3123, 0.8309, 0.6060], [0.5281, 0.8398, 0.3031, 0.5776]],
        [[0.5756, 0.3045, 0.8423, 0.5948], [0.5756, 0.8423, 0.3045, 0.5948]],
    ]
)


def active(found):
    return found.policy.marginals()[1::2].reshape(4, 2).T


def test_one_search_finds_the_five_equilibria_of_the_duopoly():
    found = equilibria.search(mg.games.entry_duopoly(), shocks="normal")
    expected = [*PUBLISHED, *PUBLISHED[:2, ::-1][..., [0, 2, 1, 3]]]
    assert sorted(active(each).round(4).tolist() for each in found) == sorted(each.tolist() for each in expected)
    assert len(equilibria.search(mg.games.entry_duopoly(), 10, shocks=1)) == 1


def test_symmetric_and_nearby_equilibria_with_shocks():
    game = mg.games.entry_duopoly()
    assert_allclose(active(equilibria.symmetric(game, shocks="normal")), PUBLISHED[2], atol=1e-4)
    assert len(equilibria.search(game, 5, shocks="normal", symmetric=True)) == 1
    chances = PUBLISHED[1].T.ravel().round(2)
    near = mg.Policy.from_marginals(game, np.column_stack([1 - chances, chances]).ravel())
    found = equilibria.from_policy(game, near, shocks=mg.Shocks("normal"))
    assert_allclose(active(found), PUBLISHED[1], atol=1e-4)
    assert 0 < found.stats["distance"] < 0.005


@pytest.mark.parametrize(("competition", "firms"), [(1, 2.766929), (2.5, 1.717584), (4, 1.229992)])
def test_the_long_run_number_of_firms(competition, firms):
    game = mg.games.entry_exit(competition=competition)
    mean = mg.analysis.long_run_mean(game, equilibria.with_shocks(game).policy, lambda _, choices: sum(choices))
    assert mean == pytest.approx(firms, abs=1e-6)


def test_the_bus_engines_solve_rusts_equation():
    found = equilibria.with_shocks(mg.games.bus_engines(), mean_zero=True)
    values = found.values[:, 0]
    ahead = sum(
        chance * values[np.minimum(np.arange(90) + gain, 89)] for gain, chance in enumerate([0.3919, 0.5953, 0.0128])
    )
    keep, replace = 0.9999 * ahead - 0.002293 * np.arange(90), 0.9999 * ahead[0] - 10.075
    assert_allclose(values, np.logaddexp(keep, replace), atol=1e-9)
    table = found.to_frame().pivot(index="state", columns="action")
    assert_allclose(table["choice_value", "keep"], keep)
    assert_allclose(table["probability", "replace"], expit(replace - keep), rtol=1e-6)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([1e-3, 0.3, 5.0]))
def test_normal_shocks_meet_their_definition(seed, scale):
    counts = np.random.default_rng(seed).choice([1, 2, 2], (3, 2))
    game = random_game(seed, states=3, players=2, actions=counts, discount=[0.9, 0.6], terminating=seed % 2 == 0)
    found = equilibria.with_shocks(game, [scale, 2 * scale], law="normal")
    for state, table in enumerate(naive.stage_tables(game, 0, found.values)):
        row, column = found.policy.marginal(state, 0), found.policy.marginal(state, 1)
        for player, q_values in enumerate([table[..., 0] @ column, row @ table[..., 1]]):
            lead = (q_values[-1] - q_values[0]) / found.scale[player] if len(q_values) > 1 else np.inf
            surplus = q_values @ (row, column)[player] + found.scale[player] * stats.norm.pdf(lead)
            assert (row, column)[player][-1] == pytest.approx(stats.norm.cdf(lead), abs=1e-6)
            assert found.values[state, player] == pytest.approx(surplus, abs=1e-8)


def test_the_gap_with_normal_shocks():
    game = mg.Game.from_rows([[2]], [0, 1], np.ones((2, 1)), discount=0.5)
    found = equilibria.certify_with_shocks(game, mg.Policy.uniform(game), 2, law="normal")
    value, best = 0.5 + 2 * stats.norm.pdf(0), stats.norm.cdf(0.5) + 2 * stats.norm.pdf(0.5)
    assert (found.value[0], found.gap) == pytest.approx((2 * value, 2 * (best - value)))


@pytest.mark.parametrize("law", ["logit", "normal"])
def test_the_path_from_uniform_play_serves_when_newtons_method_fails(law, monkeypatch):
    game = matrix_game([[[2, 0], [0, 1]], [[0, 1], [1, 0]]])
    expected = equilibria.with_shocks(game, 0.02, law=law)
    monkeypatch.setattr(ShockSolver, "newton", lambda _, point: (point, False))
    assert_allclose(equilibria.with_shocks(game, 0.02, law=law).policy.marginals(), expected.policy.marginals())
    assert len(equilibria.search(game, 1, shocks=mg.Shocks(law, 0.02))) == 1


def coordination(bonus):
    """In its symmetric equilibria, the chance p of action 1 has logit(p) = bonus + 6p − 3."""
    table = np.array([[0, 0], [bonus - 3, bonus + 3]])
    return matrix_game([table, table.T])


FOLD = 6 * (turn := (1 + np.sqrt(1 / 3)) / 2) - 3 - logit(turn)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_branch_is_traced_through_its_folds(sign):
    branch = equilibria.follow(coordination, sign * np.array([-1, 0, 0.4, 1]), shocks=1)
    assert [fold.parameter for fold in branch.folds] == pytest.approx([sign * FOLD, -sign * FOLD], abs=1e-9)
    assert branch.folds[0].equilibrium.policy.marginal(0, 0)[1] == pytest.approx(0.5 - sign * (turn - 0.5), abs=1e-5)
    brackets = [(0.001, 1 - turn), (1 - turn, turn), (turn, 0.999)][::sign]
    roots = [optimize.brentq(lambda p: 0.1 + 6 * p - 3 - logit(p), *ends) for ends in brackets]
    assert [each.policy.marginal(0, 1)[1] for each in branch.at(0.1)] == pytest.approx(roots)
    assert [len(branch.at(value)) for value in (-1, -0.5, FOLD - 1e-7, 1)] == [1, 1, 3, 1]
    assert branch[2].stats["distance"] < 0.2 < branch[3].stats["distance"] and not branch.jumps
    table = branch.to_frame().query("player == 0 and action == 1")
    assert_allclose(logit(table["probability"]), table["parameter"] + 6 * table["probability"] - 3, atol=1e-4)


def test_a_branch_that_turns_back_for_good_gives_way_to_another():
    game = mg.games.entry_duopoly()
    start = equilibria.search(game, 5, shocks="normal")[0]
    branch = equilibria.follow(
        lambda c: game.at(competition=c), [2.4, 2.3, 2, 1.5], start=start.policy, shocks="normal"
    )
    assert (branch.jumps, branch.parameters, len(branch.folds)) == ([2], [2.4, 2.3, 2, 1.5], 1)
    first, mirror = map(active, branch.at(2.4))
    assert_allclose(first, mirror[::-1, [0, 2, 1, 3]], atol=1e-6)
    assert len(mg.report.plot_branch(branch, 0).figure.axes[0].lines) == 2 * 2 + 1


def test_following_the_discount_and_the_transitions():
    def make(rate):
        return mg.Game.from_rows([[2], [1]], [3, 4, 2], [[1, 0], [1 - rate, rate], [0, 1]], discount=0.9 * rate)

    for rate, found in zip([0, 0.5, 1], equilibria.follow(make, [0, 0.5, 1], shocks="normal"), strict=True):
        assert_allclose(found.values, equilibria.with_shocks(make(rate), law="normal").values)


@pytest.mark.filterwarnings("ignore:.*only their gap is proved there")
@pytest.mark.parametrize("widen", [with_penalised_actions, with_unreachable_state, with_a_trap])
def test_huge_rewards_that_play_avoids_change_no_branch_or_search(widen):
    def make(discount):
        return random_game(2, states=3, players=2, actions=2, discount=discount)

    plain = equilibria.follow(make, [0.5, 0.9], shocks=1)
    wide = equilibria.follow(lambda discount: widen(make(discount), 0, -1e30), [0.5, 0.9], shocks=1)
    assert_allclose(wide[1].values[:3], plain[1].values, atol=1e-6)
    assert_allclose(equilibria.search(wide[1].game, 2, shocks=1)[0].values[:3], plain[1].values, atol=1e-6)


def test_a_follow_that_fails_keeps_what_it_found():
    with pytest.raises(mg.NotConverged, match=r"at the parameter 1, the branch was lost.* at 0\.7") as caught:
        equilibria.follow(lambda bonus: coordination(bonus + 5 * (bonus > 0.7)), [-1, 0, 1], shocks=1)
    assert caught.value.branch.parameters == [-1, 0] and len(caught.value.branch.at(0)) == 3
    with pytest.raises(mg.InvalidGame) as invalid:
        equilibria.follow(lambda discount: mg.games.nosde().replace(discount=discount), [0.5, 0.6, 2])
    assert [each.game.discount[0] for each in invalid.value.branch] == [0.5, 0.6]
    assert invalid.value.branch.at(0.6) == invalid.value.branch[1:]


def test_a_branch_without_numbers_is_plotted_in_order():
    branch = equilibria.follow(lambda name: getattr(mg.games, name)(), ["chicken", "stag_hunt"])
    assert [text.get_text() for text in mg.report.plot_branch(branch).get_xticklabels()] == branch.parameters


@pytest.mark.parametrize("shocks", [mg.Shocks("logit", [0.5, 2]), mg.Shocks(mean_zero=True), mg.Shocks("normal", 2)])
def test_analysis_and_simulation_agree_with_the_values(shocks):
    game = mg.games.entry_duopoly(discount=0.5)
    found = equilibria.with_shocks(game, shocks)
    rewards = game.rewards + mg.analysis.expected_shocks(game, found.policy, shocks)
    assert_allclose(mg.analysis.discounted_sum(game, found.policy, rewards), found.value)
    panel = mg.simulate(game, found.policy, 16, episodes=5000, shocks=shocks)
    sums = (panel["u_firm2"] * 0.5 ** panel["step"]).groupby(panel["episode"]).sum()
    assert abs(sums.mean() - found.value[1]) < 4 * sums.sem()

    rng, first = np.random.default_rng(0), panel[panel["state"] == (0, 0)]
    draws = rng.normal(size=(2, 20_000)) / np.sqrt(2) if shocks.law == "normal" else rng.gumbel(size=(2, 20_000))
    draws = found.scale[0] * (draws - shocks.mean_zero * np.euler_gamma)
    enters = (found.choice_values[:2, None] + draws).argmax(axis=0) == 1
    assert stats.ks_2samp(draws[1, enters], first["shock_firm1"][first["a_firm1"] == 1]).pvalue > 0.001


def test_shocks_end_where_undiscounted_play_is_absorbed():
    game = mg.Game.from_rows([[2], [1]], [1, 2, 0], [[0, 1]] * 3, discount=1)
    found = equilibria.with_shocks(game)
    assert_allclose(found.values[:, 0], [np.logaddexp(1, 2) + np.euler_gamma, 0])
    rewards = game.rewards + mg.analysis.expected_shocks(game, found.policy)
    assert_allclose(mg.analysis.discounted_sum(game, found.policy, rewards), found.value)
    assert (mg.simulate(game, found.policy, 3, start=0, shocks=1)["u_0"] != 0).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda game: equilibria.search(game, shocks="probit"), "one of logit, normal"),
        (lambda game: equilibria.search(game, shocks=[1, 2, 3]), "each of the 2 players"),
        (lambda game: equilibria.symmetric(game, shocks=[1, 2]), "not symmetric"),
        (lambda game: equilibria.with_shocks(game, mg.Shocks(), law="normal"), "in the Shocks"),
        (lambda _: equilibria.with_shocks(mg.games.shapley(), law="normal"), "at most two actions, and state"),
        (lambda _: equilibria.follow(coordination, [0, 1, 0], shocks=1), "only rise or only fall"),
        (lambda _: equilibria.follow(coordination, [1, 2], shocks=1).at(3), "between 1 and 2"),
        (lambda _: equilibria.follow(coordination, [1, 2]).at(1.5), "only at the parameters given"),
        (lambda _: equilibria.follow(lambda n: mg.games.forest(states=n), [3, 4], shocks=1), "every number between"),
        (lambda game: game.at(competiton=1), "did you mean 'competition'"),
        (lambda game: game.at(competition=np.nan), "finite"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(mg.InvalidInput, match=message):
        call(mg.games.entry_duopoly())
