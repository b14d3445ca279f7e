from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import markovgames as mg
import naive
from markovgames import equilibria
from sample_games import matrix_game, random_game


def hunt(stag):
    return matrix_game([[[stag, 0], [3, 3]], [[stag, 3], [0, 3]]])


def test_the_search_finds_all_three_stag_hunts():
    found = equilibria.search(mg.games.stag_hunt())
    assert sorted(each.policy.marginal(0, 0)[0] for each in found) == pytest.approx([0, 3 / 4, 1])
    assert found[0].value.tolist() == [4, 4] and sum(each.stats["hits"] for each in found) > 50


def test_the_search_finds_the_three_of_sgamesolvers_stag_hunt(samples):
    found = equilibria.search(mg.load(samples / "tables" / "stag_hunt.csv"))
    assert sorted(each.policy.marginal(0, 0)[0] for each in found) == pytest.approx([0, 2 / 3, 1])


def test_a_search_repeats_for_its_seed_and_returns_distinct_equilibria():
    game = mg.games.maskin_tirole()
    found, again = (equilibria.search(game, 3, seed=1) for _ in range(2))
    strategies = [tuple(each.policy.marginals().round(3)) for each in found]
    assert len(set(strategies)) == len(found) > 1
    assert strategies == [tuple(each.policy.marginals().round(3)) for each in again]
    assert all(naive.evaluate(game, each.policy)[1].max() <= each.eps.max() for each in found)


def test_following_stays_on_an_unstable_branch_and_shows_where_it_ends():
    start = mg.Policy.product(hunt(4), [[[0.74, 0.26]] * 2])
    found = equilibria.follow(hunt, [4, 5, 6, 2], start=start)
    assert [each.policy.marginal(0, 1)[0] for each in found] == pytest.approx([3 / 4, 3 / 5, 3 / 6, 0])
    assert found[-1].stats["distance"] == pytest.approx(0.5)


def test_symmetric_equilibria():
    assert equilibria.symmetric(mg.games.chicken()).policy.marginals() == pytest.approx([2 / 3, 1 / 3] * 2)
    game = mg.games.oligopoly(firms=3, levels=5)
    solution = equilibria.symmetric(game)
    assert naive.evaluate(game, solution.policy)[1].max() <= solution.eps.max()
    for state, (first, second, third) in enumerate(game.states):
        other = game.states.index((second, third, first))
        assert_allclose(solution.policy.marginal(state, 0), solution.policy.marginal(other, 2), atol=1e-12)


def test_symmetry_is_checked_against_the_swap(duopoly_file):
    game, swapped = mg.load(duopoly_file), {"north_leads": "south_leads", "south_leads": "north_leads"}
    values = equilibria.symmetric(game, lambda state, one, other: swapped.get(state, state)).values
    assert_allclose(values[:, 0], values[::-1, 1])
    with pytest.raises(mg.InvalidInput, match="not symmetric in player 'north' and player 'south'"):
        equilibria.symmetric(game)


@pytest.mark.parametrize(("seed", "precision"), [(0, 0), (1, 0.5), (2, 5), (3, 40)])
def test_logit_play_is_the_logit_response_to_itself(seed, precision):
    game = random_game(seed, states=3, players=2, actions=(2, 3), discount=[0.9, 0.5])
    path = equilibria.logit_path(game, precision)
    policy = path.end.policy
    values = naive.evaluate(game, policy)[0]
    assert_allclose(path.end.values, values)
    for state, table in enumerate(naive.stage_tables(game, 0, values)):
        row, column = policy.marginal(state, 0), policy.marginal(state, 1)
        assert_allclose(row, softmax(precision * table[..., 0] @ column), atol=1e-6)
        assert_allclose(column, softmax(precision * row @ table[..., 1]), atol=1e-6)
    assert_allclose(path.probabilities[0], mg.Policy.uniform(game).marginals())
    assert_allclose(equilibria.logit(game, precision).policy.marginals(), policy.marginals(), atol=1e-6)


def entry_profit(was_in, is_in, rival_in, firm):
    return is_in * (1.2 + 0.3 * firm - 1.5 * rival_in - 2.0 * (1 - was_in))


def entry_game():
    def step(state, actions):
        return [entry_profit(state[firm], actions[firm], actions[1 - firm], firm) for firm in (0, 1)], actions

    return mg.Game.from_function(list(product((0, 1), repeat=2)), [2, 2], step, discount=0.9)


def entry_fixed_point(scale, rivals=None):
    """Chances of being in the market, and values, by (own state, rival's state, firm). `rivals` stay as given."""
    chances, values = np.full((2, 2, 2), 0.5), np.zeros((2, 2, 2))
    for _ in range(400):
        for own, other, firm in product((0, 1), repeat=3):
            rival = (chances if rivals is None else rivals)[other, own, 1 - firm]
            worths = [
                sum(
                    chance * (entry_profit(own, act, reply, firm) + 0.9 * values[act, reply, firm])
                    for reply, chance in enumerate([1 - rival, rival])
                )
                / scale
                for act in (0, 1)
            ]
            values[own, other, firm] = scale * (logsumexp(worths) + np.euler_gamma)
            chances[own, other, firm] += (softmax(worths)[1] - chances[own, other, firm]) / 2
    return chances, values


def by_state(table):
    return np.stack([table[..., 0].ravel(), table[..., 1].T.ravel()], axis=1)


def test_an_entry_game_with_shocks_has_the_independent_fixed_point():
    chances, values = entry_fixed_point(1.5)
    found = equilibria.with_shocks(entry_game(), 1.5)
    assert_allclose(found.policy.marginals()[1::2], by_state(chances).ravel(), atol=1e-7)
    assert_allclose(found.values, by_state(values), atol=1e-6)
    assert found.perfect_gap < 1e-9
    centred = equilibria.with_shocks(entry_game(), 1.5, mean_zero=True)
    assert_allclose(found.values - centred.values, 1.5 * np.euler_gamma / 0.1)


def test_the_gap_with_shocks_is_the_gain_of_the_best_response():
    game = entry_game()
    certificate = equilibria.certify_with_shocks(game, mg.Policy.uniform(game), 0.7)
    values = naive.evaluate(game, mg.Policy.uniform(game))[0] + 0.7 * (np.euler_gamma + np.log(2)) / 0.1
    assert_allclose(certificate.values, values)
    assert_allclose(certificate.gaps, by_state(entry_fixed_point(0.7, np.full((2, 2, 2), 0.5))[1]) - values, atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda game: equilibria.search(game.replace(horizon=3)), "depend on the step"),
        (lambda game: equilibria.logit(game, -1), "at least 0"),
        (lambda game: equilibria.with_shocks(game, 0), "positive"),
        (lambda game: equilibria.from_policy(game, mg.Policy.uniform(hunt(4))), "another game"),
        (lambda game: equilibria.follow(lambda states: mg.games.forest(states=states), [2, 3]), "other states"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(mg.InvalidInput, match=message):
        call(mg.games.nosde())
