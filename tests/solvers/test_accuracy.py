"""The default accuracy follows the rewards that play meets. Answers are checked in exact fractions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import exact
import markovgames as mg
from markovgames.solvers import mdp
from markovgames.solvers.accuracy import Target
from sample_games import (
    WIDENINGS,
    acyclic_game,
    cycling_game,
    policy_kinds,
    random_game,
    random_policy,
    rebuilt,
    seeds,
    widened,
    with_a_trap,
    with_penalised_actions,
    with_unreachable_state,
)
from soak import exact_faults

TIMINGS = [{"horizon": 1}, {"horizon": 3}, {"discount": 0.6}, {"discount": 0.6, "terminating": True}]
# The options of `random_game` and of `solve` that reach each solver.
SOLVERS = {
    "policy iteration": ({"players": 1, "discount": 0.95}, {}),
    "value iteration": ({"players": 1, "horizon": 4}, {}),
    "zero-sum": ({"family": "zero-sum", "players": 2, "discount": 0.9}, {}),
    "cce": ({"family": "competitive", "players": 2, "horizon": 3}, {}),
    "egalitarian ce": ({"players": 3, "actions": 2, "horizon": 2}, {"concept": "ce", "select": "egalitarian"}),
    "gini": ({"players": 2, "horizon": 2}, {"select": "gini"}),
    "cut cce": ({"players": 2, "discount": 0.4}, {}),
    "stationary cce": ({"players": 2, "discount": 0.6}, {"stationary": True}),
    "nash with a horizon": ({"family": "competitive", "players": 2, "horizon": 3}, {"concept": "nash"}),
    "stationary nash": ({"players": 2, "discount": 0.8}, {"concept": "nash"}),
    "tracing": ({"players": 2, "states": 2, "discount": 0.8}, {"concept": "nash", "method": "tracing"}),
    "mip": ({"players": 2, "turn_based": True, "discount": 0.8}, {"concept": "nash", "method": "mip"}),
}
UNIQUE = ["policy iteration", "value iteration", "zero-sum", "cce", "egalitarian ce", "gini"]
sizes = st.sampled_from([1e6, 1e9, 1e30])


def solved(game, **options):
    solution = mg.solve(game, **options)
    assert exact_faults(game, solution.policy, solution.concept, solution) == []
    return solution


@pytest.mark.parametrize("penalty", [-1e3, -1e9, -1e30, -np.inf])
@pytest.mark.parametrize("method", [None, "backward-induction", "iteration", "newton", "tracing", "logit"])
def test_a_forbidden_action(penalty, method):
    game = mg.Game.from_rows([[3], [1]], [1, 0, penalty, 5], [[1, 0], [0, 1], [1, 0], [0, 1]], discount=0.95)
    assert_allclose(mg.solve(game, method=method).values[:, 0], [95, 100], rtol=1e-6)
    verdict = mg.certify(game, mg.Policy.pure(game, [[0], [0]])).verdict()
    assert not verdict.holds and "gains 75 " in verdict.line


@pytest.mark.parametrize("reward", [1e9, -1e30, 1e-30])
@pytest.mark.parametrize("method", [None, "backward-induction", "iteration", "newton", "tracing", "logit"])
def test_a_state_that_is_never_reached(reward, method):
    game = mg.Game.from_rows([[2], [1], [1]], [1, 0, 5, reward], np.eye(3)[[0, 1, 1, 2]], discount=0.95)
    assert_allclose(mg.solve(game, method=method).values[:, 0], [95, 100, 20 * reward], rtol=1e-6)
    assert not mg.certify(game, mg.Policy.pure(game, [[0], [0], [0]])).verdict().holds


def test_the_recycling_robot():
    moves = np.array([np.eye(2), [[0.8, 0.2], [0.6, 0.4]], [[1, 0], [1, 0]]])
    game = mg.interop.from_mdptoolbox(moves, np.array([[2, 5, -1e9], [2, 0.2, 0]]), discount=0.9)
    assert_allclose(mg.solve(game).values[:, 0], [42.372881, 38.135593], atol=1e-5)


def test_the_duopoly_with_a_ruinous_sale(duopoly_file):
    game = mg.load(duopoly_file)
    rewards = game.rewards.copy()
    for state, player in [(0, 0), (2, 1)]:
        rows = np.arange(*game.spaces.row_starts[state : state + 2])
        rewards[rows.reshape(game.actions[state]).take(-1, axis=player), player] = -1e9
    assert solved(rebuilt(game, rewards), concept="nash", stationary=True).certificate.perfect_gap < 1e-4


@pytest.mark.compiled
@pytest.mark.parametrize("eps", [None, 1e-4])
def test_saving_with_steep_utility_equals_quantecon(eps):
    from quantecon.markov import DiscreteDP

    assets = np.linspace(0, 10, 260)
    eaten = 1.02 * assets[:, None] + 0.5 - assets
    states, choices = np.nonzero(eaten > 0)
    rewards = -(eaten[states, choices] ** -4) / 4
    moves = sparse.csr_array((np.ones(len(states)), (np.arange(len(states)), choices)))
    assert rewards.min() < -1e12
    expected = DiscreteDP(rewards, sparse.csr_matrix(moves), 0.95, states, choices).solve("policy_iteration").v
    solution = mg.solve(mg.Game.from_rows(np.bincount(states)[:, None], rewards, moves, discount=0.95), eps=eps)
    assert_allclose(solution.values[:, 0], expected, rtol=0 if eps else 1e-6, atol=eps or 0)


def test_the_frozen_lake_as_the_discount_nears_one():
    import gymnasium

    lake = mg.interop.from_gymnasium(gymnasium.make("FrozenLake-v1").unwrapped, discount=1 - 1e-9)
    assert mg.solve(lake).value[0] == pytest.approx(14 / 17, rel=1e-6)
    with pytest.warns(mg.AccuracyWarning, match="only 4 digits"):
        assert mg.solve(lake.replace(discount=1 - 1e-11)).value[0] == pytest.approx(14 / 17, rel=1e-4)
    with pytest.raises(mg.NotConverged, match="cannot prove three digits"):
        mg.solve(lake.replace(discount=1 - 1e-14))


@pytest.mark.parametrize("solver", SOLVERS)
@settings(max_examples=12)
@given(seeds, sizes)
def test_a_penalised_action_changes_nothing(solver, seed, size):
    kind, options = SOLVERS[solver]
    game = random_game(seed, **kind)
    solution = solved(with_penalised_actions(game, seed, -size), **options)
    assert_allclose(solution.values, mg.solve(game, **options).values, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@settings(max_examples=12)
@given(seeds, sizes, st.sampled_from([1, -1]), st.booleans())
def test_an_unreached_state_changes_no_other(solver, seed, size, sign, tiny):
    """Where there may be several equilibria, the other states must still have one, to their own six digits."""
    kind, options = SOLVERS[solver]
    game = random_game(seed, **kind)
    solution = solved(with_unreachable_state(game, seed, sign * (1 / size if tiny else size)), **options)
    if solver in UNIQUE:
        assert_allclose(solution.values[:-1], mg.solve(game, **options).values, rtol=5e-6, atol=5e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@settings(max_examples=12)
@given(seeds, st.sampled_from(["trap", "joint", "state", "row"]))
def test_each_state_is_right_to_its_own_size(solver, seed, widening):
    kind, options = SOLVERS[solver]
    solved(widened(random_game(seed, **kind), seed, widening), **options)


@settings(max_examples=20)
@given(seeds, st.sampled_from(["penalty", "unreachable", "trap", "row"]), st.sampled_from(["cce", "ce", "nash"]))
def test_games_without_a_discount(seed, widening, concept):
    solved(widened(acyclic_game(seed), seed, widening), concept=concept)


@pytest.mark.parametrize("solver", SOLVERS)
@settings(max_examples=6)
@given(seeds, st.sampled_from([1e6, -1e6]), st.booleans())
def test_a_constant_costs_no_accuracy(solver, seed, constant, penalised):
    kind, options = SOLVERS[solver]
    game = random_game(seed, **kind)
    shifted = rebuilt(game, game.rewards + constant)
    shifted = with_penalised_actions(shifted, seed, -1e30) if penalised else shifted
    solution = mg.solve(shifted, **options)
    values, gaps, _ = exact.evaluate(shifted, solution.policy, solution.concept)
    assert max(gaps.max(), abs(solution.values - values).max(), solution.eps.max()) <= 2e-6


@given(seeds, st.sampled_from(TIMINGS), st.sampled_from(WIDENINGS), policy_kinds, st.sampled_from(["cce", "ce"]))
def test_any_policy_is_certified_to_each_states_own_size(seed, timing, widening, kind, concept):
    game = widened(random_game(seed, **timing), seed, widening)
    assert exact_faults(game, random_policy(seed, game, kind, 1 + seed % 2), concept) == []


@pytest.mark.compiled
@pytest.mark.parametrize("players", [1, 2])
@pytest.mark.parametrize("size", [1e9, -1e30])
def test_a_large_game_and_its_certificate_ignore_an_unreached_state(players, size):
    game = random_game(0, "zero-sum", states=400, players=players, actions=3, discount=0.95)
    wide = with_unreachable_state(game, 0, size)
    assert_allclose(mg.solve(wide).values[:-1], mg.solve(game, eps=1e-9).values, atol=1e-5)
    plain, other = (mg.certify(each, mg.Policy.uniform(each)) for each in (game, wide))
    assert_allclose([other.values[:-1], other.gaps[:-1]], [plain.values, plain.gaps], atol=1e-9)


def test_an_explicit_eps_is_refused_only_for_what_the_answer_holds():
    game = cycling_game()
    for wide in (with_penalised_actions(game, 0, -1e30), with_a_trap(game, 0, 0)):
        solution = mg.solve(wide, "nash", stationary=True, eps=1e-10)
        assert exact.evaluate(wide, solution.policy)[1].max() <= solution.bound <= 1e-10
    collision = random_game(1, players=2, actions=3, discount=0.8)
    collision = rebuilt(collision, np.where(np.arange(collision.num_rows)[:, None] % 9 == 0, -1e30, collision.rewards))
    for options in ({"concept": "nash"}, {"concept": "ce"}):
        solution = mg.solve(collision, **options, eps=1e-8)
        assert exact.evaluate(collision, solution.policy, solution.concept)[1].max() <= solution.bound <= 1e-8
    with pytest.raises(mg.InvalidInput, match=r"floating point.*state 2"):
        mg.solve(with_unreachable_state(game, 0, 1e30), "nash", stationary=True, eps=1e-3)


def test_a_cut_policy_of_a_wide_game_holds_for_the_steps_asked():
    game = with_unreachable_state(cycling_game(), 0, 1e12)
    solution = solved(game, valid_for=30)
    for step in range(30):
        assert mg.certify(game, solution.policy, step=step).gaps[:2].max() < 1e-5


def test_a_state_that_pays_nothing_is_worth_exactly_nothing():
    game = random_game(0, players=1, states=3, actions=2, discount=0.9)
    solution = mg.solve(with_unreachable_state(rebuilt(game, game.rewards**20), 4, 0))
    assert solution.values[-1, 0] == 0


def test_a_penalty_that_cannot_be_avoided_counts():
    game = mg.Game.from_rows([[2], [2]], [-1e9, -2e9, 1, 2], np.eye(2)[[1, 1, 1, 1]], discount=0.5)
    assert_allclose(solved(game).values[:, 0], [-1e9 + 2, 4])


def test_a_penalty_that_pays_is_kept():
    game = mg.Game.from_rows([[2], [1]], [0.5, -1e4, 1], np.eye(2)[[0, 1, 1]], discount=1 - 1e-5)
    assert solved(game).policy.joint(0).tolist() == [0, 1]


def test_a_failure_is_given_for_the_whole_game():
    game = with_penalised_actions(cycling_game(), 0, -1e9)
    with pytest.raises(mg.NotConverged) as caught:
        mg.solve(game, "nash", method="iteration")
    assert caught.value.solution.game is game
    assert caught.value.gap == pytest.approx(exact.evaluate(game, caught.value.solution.policy)[1].max())


def test_a_state_that_always_pays_the_least_reward():
    game = mg.Game.from_rows([[1], [1]], [1.5, 1e25], [[1, 0], [0.5, 0.5]], discount=0.9)
    assert solved(game).certificate.values[0, 0] == pytest.approx(15)


def test_a_huge_state_does_not_make_a_game_zero_sum():
    base = random_game(0, "zero-sum", states=3, players=2, actions=2, discount=0.5)
    wide = with_unreachable_state(base, 0, 1e18)
    assert rebuilt(wide, wide.rewards * [1, 1 + 2e-16]).is_constant_sum
    rewards = wide.rewards.copy()
    rewards[0] -= 1
    assert solved(rebuilt(wide, rewards), stationary=True).method != "zero-sum-newton"


def test_a_deviation_may_lose_far_more_than_play_has_at_stake():
    """Whoever ignores the signal collides half of the time."""
    rewards = [[-1e22, -1e22], [0.7, 0.3], [0.3, 0.7], [-1e22, -1e22]] * 2
    game = mg.Game.from_rows([[2, 2]] * 2, rewards, [[0.3, 0.7]] * 4 + [[0.9, 0.1]] * 4, discount=0.99)
    certificate = mg.certify(game, mg.Policy.correlated(game, [0, 0.3, 0.7, 0] * 2))
    assert certificate.gaps.max() < -1e22 and (certificate.bounds <= certificate.tolerances).all()


def test_capped_rewards_that_play_seeks_out_get_a_higher_cap():
    """Each player must collide once in a million times, to keep the other honest."""
    game = mg.Game.from_rows([[2, 2]], [[-1e6, -1e6], [1, 0], [0, 1], [0.5, 0.5]], [[1]] * 4, discount=0.5)
    wide = with_unreachable_state(game, 0, 1e20)
    solution = mg.equilibria.symmetric(wide)
    assert exact_faults(wide, solution.policy, "nash", solution) == []
    assert solution.policy.marginal(0, 0)[0] == pytest.approx(0.5 / (1e6 + 0.5), rel=1e-3)


@pytest.mark.parametrize("offset", [1e4, 1e7, -1e7])
@pytest.mark.parametrize("timing", [{"discount": 0.95}, {"horizon": 30}])
def test_a_constant_costs_no_accuracy_beside_a_state_that_is_never_reached(offset, timing):
    rewards = np.array([2, 5, 2, 0.2, 0, -1e9 * np.sign(offset)])
    moves = [[1, 0, 0], [0.8, 0.2, 0], [0, 1, 0], [0.6, 0.4, 0], [1, 0, 0], [0, 0, 1]]
    plain, shifted = (mg.Game.from_rows([[2], [3], [1]], rewards + each, moves, **timing) for each in (0, offset))
    expected, steps = mg.solve(plain).values[:2], plain.objective.effective_horizon
    assert_allclose(mg.solve(shifted).values[:2] - offset * steps, expected, rtol=5e-6)
    assert not mg.certify(shifted, mg.Policy.pure(shifted, [[0], [0], [0]])).verdict().holds


@pytest.mark.parametrize("solver", SOLVERS)
@settings(max_examples=6)
@given(seeds)
def test_a_constant_costs_no_accuracy_beside_a_ruinous_state(solver, seed):
    kind, options = SOLVERS[solver]
    game = with_unreachable_state(random_game(seed, **{"states": 4, "actions": 3} | kind), seed, -1e10)
    policy = mg.solve(rebuilt(game, game.rewards + 1e6), **options).policy
    assert exact.evaluate(game, policy, options.get("concept", "cce"))[1][:-1].max() < 3e-5


@pytest.mark.parametrize("timing", [{"horizon": 1}, {"horizon": 5}, {"discount": 0.9}])
@settings(max_examples=25)
@given(seeds, st.sampled_from([1e9, 1e12, 1e15, 1e30]))
def test_a_zero_sum_game_with_one_ruinous_cell(timing, seed, penalty):
    table = np.random.default_rng(seed).integers(-3, 6, 9).astype(float)
    table[seed % 9] = -penalty
    game = mg.Game.from_rows([[3, 3]], np.c_[table, -table], np.ones((9, 1)), **timing)
    assert not solved(game, concept="nash").policy.is_correlated


def test_a_huge_start_state_excuses_no_other():
    game = mg.Game.from_rows([[2], [1], [1]], [1, 0, 5, 1e9], np.eye(3)[[0, 1, 1, 2]], discount=0.95)
    policy = mg.Policy.pure(game, [[0], [0], [0]])
    assert mg.certify(game, policy).verdict().headline == "This policy is not optimal."
    assert mg.certify(game.replace(initial=[0, 0.5, 0.5]), policy).verdict().holds_from_start


@pytest.mark.parametrize("method", [None, "backward-induction", "newton"])
def test_an_explicit_eps_holds_wherever_play_goes(method):
    game = mg.Game.from_rows([[2], [1], [1]], [1, 0, 5, 1e20], np.eye(3)[[0, 1, 1, 2]], discount=0.9, initial=[1, 0, 0])
    solution = mg.solve(game, eps=1e-9, method=method)
    assert_allclose(solution.values[:2, 0], [45, 50], rtol=0, atol=1e-9)
    assert solution.values[2, 0] == pytest.approx(1e21) and solution.tolerances[:2].max() == 1e-9


@pytest.mark.parametrize(("cells", "goal", "discount"), [(30, 1e9, 0.5), (100, 100, 0.8)])
def test_a_lone_player_heads_for_a_distant_goal(cells, goal, discount):
    targets = (np.arange(cells)[:, None] + [-1, 1]).clip(0, cells - 1).ravel()
    rewards = goal * (np.arange(2 * cells) == 2 * cells - 1)
    solution = mg.solve(mg.Game.from_rows([[2]] * cells, rewards, np.eye(cells)[targets], discount=discount))
    assert solution.policy.marginals()[1::2].all()
    assert solution.values[0, 0] == pytest.approx(goal * discount ** (cells - 1) / (1 - discount), rel=1e-3)


def test_it_warns_if_only_the_differences_on_a_plateau_are_unproved(monkeypatch):
    game = mg.Game.from_rows([[2], [1]], [1e9, 1e9 + 1, -1e9], np.eye(2)[[0, 0, 1]], discount=0.5)
    first = mg.Policy.pure(game, [[0], [0]])
    monkeypatch.setattr(mdp._Optimality, "policy", lambda self, _: mg.Policy.pure(self._game, 0 * self._game.actions))
    monkeypatch.setattr(Target, "review", lambda *_, **__: True)
    with pytest.warns(mg.AccuracyWarning, match="nearly equal") as caught:
        solution = mg.solve(game)
    assert caught[0].filename == __file__
    assert mg.report.verdict(solution).holds and not mg.certify(game, first).verdict().holds
