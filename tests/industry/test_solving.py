import subprocess
import sys
from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import fsolve

import markovgames as mg
from naive_industry import Naive, ladder, profit

BASE = dict(profit=profit, firms=3, levels=4, discount=0.8, depreciation=0.3)
CONTINUOUS = dict(efficiency=4.0)
FINITE = dict(
    actions={
        "rest": (0, ladder(4, 0, 0.1)),
        "push": ([0.04, 0.05, 0.06, np.inf], ladder(4, 0.6)),
        "leap": (0.6, np.tile([0, 0.1, 0.2, 0.7], (4, 1))),
    }
)
EXIT, ENTRY = dict(scrap=(0.5, 7.0)), dict(setup=(1.0, 5.0), entry_level=2)
OPTIONS = [
    BASE | investment | dict(shocks=shocks) | turnover
    for investment in (CONTINUOUS, FINITE)
    for shocks in ("common", "independent")
    for turnover in ({}, EXIT, ENTRY, EXIT | ENTRY)
] + [
    BASE | CONTINUOUS | EXIT | ENTRY | changes
    for changes in (dict(firms=1), dict(firms=2, levels=9), dict(firms=4, levels=2))
]


def option_name(options):
    return "-".join(
        [str(options["firms"]), options.get("shocks", ""), *sorted({"actions", "scrap", "setup"} & {*options})]
    )


def naive_values(options, industry, policy):
    naive = Naive(**options)
    return naive, *naive.evaluate(naive.read(industry, policy.choices), naive.read(industry, policy.stay))


@pytest.mark.parametrize("options", OPTIONS, ids=option_name)
def test_the_solution_is_that_of_brute_force(options):
    industry, naive = mg.Industry(**options), Naive(**options)
    solution, (play, stay, value) = mg.solve(industry), naive.solve()
    assert naive.read(industry, solution.values) == pytest.approx(value, abs=1e-5)
    assert naive.read(industry, solution.policy.stay) == pytest.approx(stay, abs=1e-5)
    assert naive.read(industry, solution.policy.choices)[naive.active] == pytest.approx(play[naive.active], abs=1e-5)


@pytest.mark.parametrize("options", OPTIONS, ids=option_name)
def test_any_policy_is_certified_as_by_brute_force(options):
    industry, rng = mg.Industry(**options), np.random.default_rng(0)

    def drawn(*each):
        return lambda level, _: rng.random((len(level), *each))

    def stay(level, rivals):
        return np.where(level > 0, drawn()(level, rivals) ** ("scrap" in options), ("setup" in options) * 0.4)

    def actions(level, rivals):
        weights = drawn(3)(level, rivals) * ((level[:, None] < 4) | [True, False, True])
        return weights / weights.sum(axis=1, keepdims=True)

    play = dict(actions=actions) if "actions" in options else dict(investment=drawn())
    policy = mg.IndustryPolicy(industry, **play, stay=stay, value=lambda level, _: 50 * rng.normal(size=len(level)))
    certificate = mg.certify(industry, policy, "nash")
    naive, value, best = naive_values(options, industry, policy)
    error = naive.read(industry, certificate.error) + 1e-13
    assert (abs(naive.read(industry, certificate.values) - value) <= error).all() and error.max() < 1e-6
    assert (abs(naive.read(industry, certificate.gaps) - (best - value)) <= error).all()
    assert (naive.read(industry, certificate.bounds) >= best - value - 1e-13).all()
    assert certificate.perfect_gap > 0.01 and not certificate.verdict().holds and certificate.verdict(eps=99).holds


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_random_profits_give_a_true_equilibrium(seed, is_finite, is_certain):
    table = np.random.default_rng(seed).normal(size=(5, 5))
    draws = dict(scrap=(0.5, 0.5), setup=(1, 1)) if is_certain else EXIT | ENTRY
    options = BASE | (FINITE if is_finite else CONTINUOUS) | draws
    options |= dict(firms=2, profit=lambda level, rivals: level + table[level, rivals[:, 0]] - rivals[:, 0])
    solution = mg.solve(industry := mg.Industry(**options))
    naive, value, best = naive_values(options, industry, solution.policy)
    tolerances = naive.read(industry, solution.tolerances)
    assert (best - value <= tolerances).all() and (
        abs(naive.read(industry, solution.values) - value) <= tolerances
    ).all()


@pytest.mark.parametrize(("firms", "levels"), [(1, 3), (2, 1), (4, 5)])
def test_states_are_the_multisets(firms, levels):
    industry = mg.Industry(**BASE | CONTINUOUS | dict(firms=firms, levels=levels))
    expected = sorted(list(each[::-1]) for each in combinations_with_replacement(range(levels + 1), firms))
    assert industry.states.tolist() == expected
    assert [industry.index(state[::-1]) for state in expected] == list(range(len(expected)))


@pytest.mark.compiled
def test_the_standard_model_has_the_reference_figures():
    game = mg.games.pakes_mcguire()
    solution = mg.solve(game, "nash", stationary=True)
    assert game.num_states == 1540
    assert solution.at((4, 4, 4)).iloc[0].tolist() == pytest.approx([16.573799, 2.115806, 1], abs=1e-6)
    assert solution.at((6, 7, 5))["value"].tolist() == pytest.approx([27.046426, 59.631741, 4.304374], abs=1e-6)
    assert solution.at((9, 2, 0))["value"].tolist() == pytest.approx([227.11887, 0.145844, 2.440780], abs=1e-6)
    assert solution.at((9, 2, 0))["stay"].tolist() == pytest.approx([1, 0.671519, 1], abs=1e-6)
    shares = mg.analysis.market_structures(game, solution.policy).groupby("firms")["share"].sum()
    assert shares[[1, 2, 3]].tolist() == pytest.approx([0.00024, 0.86640, 0.13336], abs=5e-6)
    surplus = [
        mg.analysis.discounted_sum(game, solution.policy, "consumer_surplus", start=start)
        for start in ((7, 6, 5), (7, 6, 0))
    ]
    assert surplus == pytest.approx([396.165, 372.048], abs=5e-4)


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("firms", "states", "row"), [(5, 42_504, [7.257845, 1.440080]), (6, 177_100, [5.500987, 1.244921])]
)
def test_larger_industries_have_the_reference_figures(firms, states, row):
    solution = mg.solve(mg.games.pakes_mcguire(firms), time_limit=250)
    assert solution.game.num_states == states and solution.at([4] * firms).iloc[0, :2].tolist() == pytest.approx(
        row, abs=1e-6
    )


@pytest.mark.parametrize("cost", [-50, 0, 5, 50])
def test_profits_are_those_of_bertrand_prices(cost):
    game = mg.games.pakes_mcguire(cost=cost)
    appeal = np.array([12 + np.log(2 - np.exp(12 - 20)), 11, -1]) - cost

    def shares(markups):
        return np.exp(appeal - markups) / (1 + np.exp(appeal - markups).sum())

    markups = fsolve(lambda markups: markups * (1 - shares(markups)) - 1, np.full(3, 2.0), xtol=1e-12)
    assert game.profits[game.index((9, 6, 2))] == pytest.approx(5 * shares(markups) * markups, rel=1e-8, abs=0)


@pytest.mark.parametrize("shocks", ["common", "independent"])
def test_the_game_of_a_finite_industry_has_the_same_certificate(shocks):
    industry = mg.Industry(**BASE | FINITE, shocks=shocks, initial=(1, 3, 2))
    game, resting = industry.to_game(), mg.IndustryPolicy(industry, actions=[0.7, 0, 0.3])
    assert game.states[game.initial.argmax()] == (3, 2, 1)
    for policy in (resting, mg.solve(industry).policy):
        ours, theirs = mg.certify(industry, policy), mg.certify(game, policy.to_policy(industry), "nash")
        for state, levels in enumerate(game.states):
            assert ours.at(levels)["value"].tolist() == pytest.approx(theirs.values[state], abs=1e-5)
            assert ours.at(levels)["gap"].tolist() == pytest.approx(theirs.gaps[state], abs=1e-5)
    with pytest.raises(mg.InvalidInput, match="only an industry with finite actions"):
        industry.replace(scrap=1).to_game()


def test_damping_finds_a_mixed_war_of_attrition():
    """Each of two firms loses 1, and one alone earns 1. So p·V + (1 − p)·10 = 0 with V = −1, and p = 10/11."""
    industry = mg.Industry(
        lambda _, rivals: 1 - 2 * rivals[:, 0], firms=2, levels=1, discount=0.9, efficiency=1, scrap=0
    )
    solution = mg.solve(industry, time_limit=10)
    assert solution.stats["damped"] and solution.at((1, 1))["stay"].tolist() == pytest.approx([10 / 11] * 2, abs=1e-5)


@pytest.mark.compiled
def test_many_firms_on_a_short_ladder_stay_cheap():
    options = BASE | CONTINUOUS | EXIT | ENTRY | dict(firms=24, levels=2, shocks="independent")
    assert mg.solve(mg.Industry(**options)).is_within_eps


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_units_do_not_matter(scale):
    plain = mg.Industry(**BASE | CONTINUOUS | EXIT | ENTRY)
    ranges = {name: scale * np.array(getattr(plain, name)) for name in ("scrap", "setup")}
    scaled = plain.replace(profit=scale * plain.profits, efficiency=4 / scale, **ranges)
    assert mg.solve(scaled).values / scale == pytest.approx(mg.solve(plain).values, abs=1e-5)


def test_a_huge_penalty_or_an_unreachable_prize_costs_no_digits():
    actions = {"rest": (0, np.eye(4)), "push": ([0.1, 0.1, np.inf, 0], ladder(4, 0.5))}
    plain = mg.Industry(**BASE | dict(firms=2), actions=actions)
    wide = plain.replace(
        profit=np.where(plain.states == 4, 1e30, plain.profits),
        actions=actions | {"push": ([0.1, 0.1, np.inf, 0], ladder(4, 0.5)), "never": (1e30, ladder(4, 0, 1))},
    )
    below, solution = plain.states.max(axis=1) < 4, mg.solve(wide)
    assert solution.values[below] == pytest.approx(mg.solve(plain).values[below], abs=1e-5)
    assert solution.certificate.bounds[below].max() < 1e-5
    assert not mg.certify(wide, mg.IndustryPolicy(wide, actions=[1, 0, 0])).verdict().holds


def test_a_large_offset_does_not_excuse_a_poor_policy():
    plain = mg.Industry(**BASE | CONTINUOUS)
    raised = plain.replace(profit=plain.profits + 1e7)
    assert mg.solve(raised).policy.investment == pytest.approx(mg.solve(plain).policy.investment, abs=1e-4)
    assert not mg.certify(raised, mg.IndustryPolicy(raised, 0)).verdict().holds


def test_discounts_near_one_warn_and_then_fail():
    def patient(discount):
        return mg.Industry(1, firms=1, levels=1, discount=discount, efficiency=1)

    with pytest.warns(mg.AccuracyWarning, match="proves only") as caught:
        assert mg.solve(patient(1 - 1e-10)).value == pytest.approx(1e10, rel=1e-3)
    assert caught[0].filename == __file__
    with pytest.raises(mg.NotConverged, match="cannot prove three digits"):
        mg.solve(patient(1 - 1e-14))


@pytest.mark.compiled
def test_very_patient_firms_are_solved():
    assert mg.solve(mg.games.pakes_mcguire(discount=0.9999)).is_within_eps


def test_eps_is_met_or_refused():
    game = mg.games.pakes_mcguire(2)
    loose, tight = mg.solve(game, eps=0.1), mg.solve(game, eps=1e-10)
    assert tight.bound <= 1e-10 and mg.certify(game, loose.policy).perfect_gap <= loose.bound <= 0.1
    assert loose.stats["sweeps"] < tight.stats["sweeps"]
    with pytest.raises(mg.InvalidInput, match="cannot prove eps"):
        mg.solve(game, eps=1e-16)


def test_out_of_time_it_raises_with_the_true_gap():
    options = BASE | CONTINUOUS | EXIT | ENTRY
    with pytest.raises(mg.NotConverged, match="Raise time_limit") as caught:
        mg.solve(industry := mg.Industry(**options), time_limit=1e-9)
    _, value, best = naive_values(options, industry, caught.value.solution.policy)
    assert caught.value.solution.bound >= caught.value.gap == pytest.approx((best - value).max(), abs=1e-6)


def test_a_start_is_used():
    game = mg.games.pakes_mcguire(2)
    first, near = mg.solve(game), game.replace(efficiency=3.001)
    assert mg.solve(game, start=first).stats["sweeps"] <= 3
    warm, cold = mg.solve(near, start=first.policy), mg.solve(near)
    assert warm.stats["sweeps"] < cold.stats["sweeps"] and warm.values == pytest.approx(cold.values, abs=1e-5)
    assert mg.solve(game.replace(scrap=None, setup=None), start=first).at((1, 0))["stay"].tolist() == [1, 0]


@pytest.mark.compiled
def test_threads_do_not_change_the_result():
    one, two = (mg.solve(mg.games.pakes_mcguire(4), threads=threads) for threads in (1, 2))
    assert np.array_equal(one.values, two.values) and np.array_equal(one.policy.investment, two.policy.investment)


def test_a_game_is_solved_without_importing_industries():
    code = "import sys, markovgames as mg; mg.solve(game=mg.games.forest()); print(*sys.modules)"
    assert "markovgames.industry" not in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (dict(select="gini"), "does not serve select='gini'"),
        (dict(select=np.ones(3)), "does not serve select"),
        (dict(valid_for=2), "does not serve valid_for"),
        (dict(seed=1), "does not serve seed"),
        (dict(concept="stackelberg"), "the concept for an industry"),
        (dict(method="tracing"), "the method for an industry"),
        (dict(eps=[1, 2]), "eps must be one positive number"),
        (dict(concept="nsh"), "did you mean 'nash'"),
        (dict(start=(1, 2)), "start must be a solution"),
    ],
)
def test_options_that_are_not_served_are_refused(option, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.solve(mg.Industry(**BASE | CONTINUOUS), **option)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            dict(profit=lambda level, rivals: np.where((level == 2) & (rivals == [3, 1]).all(axis=1), np.nan, 1)),
            r"^profit is nan for the firm at level 2 in state \(3, 2, 1\)",
        ),
        (dict(profit=lambda level, rivals: rivals), r"profit must return shape \(60,\).*not shape \(60, 2\)"),
        (dict(profit=lambda level, rivals: level.sum()), "profit must return shape"),
        (dict(profit=lambda level, rivals: max(level, 2)), "profit must be vectorised"),
        (dict(profit=np.ones(7)), "profit must be a function"),
        (dict(profit=1e300), "would overflow"),
        (dict(profit=np.indices((5, 5, 5))[1]), "the rivals' order cannot matter"),
        (dict(profit=np.indices((35, 3))[1]), "and another at the same level"),
        (dict(sales=-1), "sales are negative"),
        (dict(quantities={"q": lambda states: states}), "needs a number for each of 35 states"),
        (dict(quantities={"q": np.full(35, np.inf)}), r"'q' is inf in \(0, 0, 0\)"),
        (dict(quantities={"hhi": np.ones(35)}), "a quantity's name"),
        (dict(discount=1), "discount must be"),
        (dict(discount=[0.5, 0.6]), "discount must be"),
        (dict(efficiency=0), "efficiency must be"),
        (dict(efficiency=None), "either efficiency"),
        (dict(depreciation=np.nan), "depreciation must be"),
        (dict(shocks="comon"), "did you mean 'common'"),
        (dict(scrap=(2, 1)), "scrap must be"),
        (dict(setup=(0, np.inf)), "setup must be"),
        (dict(entry_level=5), "entry_level must be at most"),
        (dict(initial=(1, 1, 1, 1)), "initial must be the levels of up to 3 firms"),
        (dict(firms=0), "firms must be at least 1"),
        (dict(levels=2.5), "levels must be a whole number"),
        (
            dict(efficiency=None, actions={"a": (0, np.ones((4, 4)))}),
            "action 'a' at level 1: the probabilities sum to 4",
        ),
        (dict(efficiency=None, actions={"a": (np.nan, np.eye(4))}), "the cost of action 'a'"),
        (dict(efficiency=None, actions={"a": (np.inf, np.eye(4))}), "no action is available at level 1"),
        (dict(efficiency=None, actions={"a": (0, np.eye(3))}), r"must have shape \(4, 4\)"),
    ],
)
def test_bad_industries_are_refused(changes, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.Industry(**BASE | CONTINUOUS | changes)


def test_too_large_an_industry_is_refused_before_any_work(monkeypatch):
    with pytest.raises(mg.TooLarge, match="past the limits"):
        mg.games.pakes_mcguire(firms=40)
    industry = mg.games.pakes_mcguire(firms=5)
    monkeypatch.setattr("markovgames.runtime.memory.free_memory", lambda: 1 << 20)
    with pytest.raises(mg.TooLarge, match="which has 657,800 states"):
        mg.Industry(pytest.fail, firms=7, levels=19, discount=0.9, efficiency=1)
    with pytest.raises(mg.TooLarge, match="solving 42,504 states"):
        mg.solve(industry)


def test_arrays_from_another_solver_are_certified():
    options = BASE | CONTINUOUS | EXIT | ENTRY
    industry, (investment, stay, _) = (
        mg.Industry(**options),
        (table.reshape(5, 5, 5) for table in Naive(**options).solve()),
    )
    assert mg.certify(industry, mg.IndustryPolicy(industry, investment, stay=stay)).verdict().holds
    investment[2, 3, 1] = investment[2, 1, 3] = 2
    verdict = mg.certify(industry, mg.IndustryPolicy(industry, investment, stay=stay)).verdict()
    assert "the firm at level 2 in state (3, 2, 1) gains" in str(verdict)


@pytest.mark.parametrize(
    ("options", "given", "message"),
    [
        (CONTINUOUS, dict(investment=-1), "investment is -1 for the firm at level 1 in state"),
        (CONTINUOUS, dict(investment=0, stay=0.5), "the industry has no exit"),
        (CONTINUOUS, dict(actions=[1, 0]), "has continuous investment"),
        (CONTINUOUS | EXIT, dict(investment=0), "give stay="),
        (CONTINUOUS | EXIT, dict(investment=0, stay=2), "not a probability"),
        (FINITE, dict(actions=[0, 1, 0]), "plays an action that is not available"),
        (FINITE, dict(actions=[1, 0, 1]), "sum to 2"),
    ],
)
def test_bad_policies_are_refused(options, given, message):
    with pytest.raises(mg.InvalidPolicy, match=message):
        mg.IndustryPolicy(mg.Industry(**BASE | options), **given)


LADDER = dict(firms=2, levels=4, discount=0.9, depreciation=0.3)
CLIMB = {"rest": (0, ladder(4, 0)), "climb": (0.1, ladder(4, 0.6))}


@pytest.mark.parametrize(
    ("options", "penalty"),
    [
        (dict(efficiency=4, setup=1e30), 0),
        (dict(efficiency=4, scrap=-1e30), 0),
        (dict(efficiency=4), -1e30),
        (dict(actions=CLIMB | {"never": (1e30, ladder(4, 1))}), 0),
    ],
)
def test_a_penalty_beside_a_large_offset_costs_no_digits(options, penalty):
    def industry(offset):
        return mg.Industry(
            lambda *state: profit(*state) + offset + penalty * (state[1][:, 0] == 0), **LADDER, **options
        )

    plain, shifted = industry(0), industry(1e7)
    assert mg.solve(shifted).value - 1e8 == pytest.approx(mg.solve(plain).value, abs=1e-3)
    idle = dict(actions=[1, 0, 0]) if "actions" in options else dict(investment=0)
    policy = mg.IndustryPolicy(shifted, **idle, stay=lambda level, _: level > 0)
    certificate = mg.certify(shifted, policy)
    assert certificate.gap > 100 * certificate.tolerances[shifted.initial_state].max()


@pytest.mark.parametrize("value", [1e308, -1e308])
def test_diverged_values_do_not_excuse_a_poor_policy(value):
    industry = mg.Industry(profit, **LADDER, efficiency=4)
    certificate = mg.certify(industry, mg.IndustryPolicy(industry, 1, value=value))
    assert not certificate.verdict().holds
    assert certificate.gaps == pytest.approx(mg.certify(industry, mg.IndustryPolicy(industry, 1)).gaps, abs=1e-4)


def test_a_verdict_heeds_an_eps_below_the_default_accuracy():
    industry = mg.Industry(profit, **LADDER, efficiency=4)
    best = mg.solve(industry, eps=1e-10).policy.investment
    certificate = mg.certify(industry, mg.IndustryPolicy(industry, best * (1 + 1e-4)))
    assert certificate.verdict().holds
    assert not certificate.verdict(1e-9).holds
    assert mg.certify(industry, mg.IndustryPolicy(industry, best)).verdict(1e-9).holds


@pytest.mark.parametrize(
    "call",
    [
        mg.Policy.uniform,
        lambda game: mg.Policy.pure(game, [0, 0]),
        lambda game: mg.interop.policy_from_quantecon(game, [0]),
        lambda game: mg.interop.policy_from_sgamesolver(game, [0]),
    ],
)
def test_what_needs_a_game_refuses_an_industry_by_name(call):
    with pytest.raises(mg.InvalidInput, match=r"expected a Game.* not Industry"):
        call(mg.Industry(profit, **LADDER, efficiency=4))


def test_an_entrant_that_stays_out_is_worth_exactly_nothing():
    solution = mg.solve(mg.Industry(profit, **LADDER, efficiency=4, setup=1000))
    assert solution.at((3, 0)).loc[0].tolist() == [0, 0, 0]


def test_a_rough_solution_says_how_rough_its_values_are():
    industry = mg.Industry(profit, **LADDER, efficiency=4)
    rough, fine = mg.solve(industry, eps=1), mg.solve(industry)
    assert abs(rough.values - fine.values).max() <= float(dict(rough.facts())["Value"].split("to within")[1])
    assert "within" not in dict(fine.facts())["Value"]
