import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize
from threadpoolctl import threadpool_info, threadpool_limits

import markovgames as mg
from markovgames.estimation import methods
from markovgames.formats.files import save_results
from sample_games import random_game, rebuilt, with_a_trap, with_penalised_actions, with_unreachable_state

METHODS = ["two-step", "npl", "epl", "nfxp"]


def population(game, policy):
    """A line for each row that is played, weighted by its long-run share."""
    frame = policy.to_frame()
    shares = dict(zip(game.states, mg.analysis.long_run_distribution(game, policy), strict=True))
    return frame.assign(share=frame["probability"] * frame["state"].map(shares.get))


def sample(game, policy, markets, seed=0, steps=1):
    start = mg.analysis.long_run_distribution(game, policy)
    return mg.simulate(game, policy, steps, episodes=markets, start=start, seed=seed)


@cache
def duopoly(number=0):
    """The game, and the policy of its stable (0), its unstable (2) or its symmetric (4) equilibrium."""
    game = mg.games.entry_duopoly()
    return game, mg.equilibria.search(game, 30, shocks="normal")[number].policy


@cache
def solved(name, **parameters):
    game = mg.games.GALLERY[name](**parameters)
    return game, mg.equilibria.with_shocks(game).policy


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("case", "shocks", "is_stable"),
    [
        (lambda: solved("bus_engines"), "logit", True),
        (lambda: solved("entry_exit"), "logit", True),
        (lambda: solved("entry_exit", competition=2.5), "logit", False),
        (lambda: solved("entry_exit", competition=4), "logit", False),
        (duopoly, "normal", True),
        (lambda: duopoly(2), "normal", False),
        (lambda: duopoly(4), "normal", False),
    ],
)
def test_population_frequencies_give_the_true_parameters(case, shocks, is_stable, method):
    game, policy = case()
    arguments = game, game.features, population(game, policy), method
    if method == "npl" and not is_stable:
        with pytest.raises(mg.NotConverged, match=r"unstable here, with a spectral radius of 1\."):
            mg.estimate(*arguments, shocks=shocks, weights="share")
        return
    fit = mg.estimate(*arguments, shocks=shocks, weights="share")
    assert fit.params.to_dict() == pytest.approx(game.params, abs=1e-6)
    assert_allclose(fit.equilibrium.policy.marginals(), policy.marginals(), atol=1e-6)
    assert_allclose(fit.game.rewards, game.rewards, atol=1e-5)


@pytest.mark.compiled
def test_monte_carlo_at_strong_competition():
    """Dearing and Blevins report a bias of 0.008. The mean of these samples has a standard error of 0.04."""
    game, policy = solved("entry_exit", competition=4)
    panels = [sample(game, policy, 1600, seed) for seed in range(60)]
    fits = [mg.estimate(game, game.features, panel) for panel in panels]
    errors = pd.DataFrame([fit.params - pd.Series(game.params) for fit in fits])
    assert errors["competition"].mean() == pytest.approx(0.008, abs=0.08)
    assert 0.91 < (abs(errors) < 1.96 * pd.DataFrame([fit.standard_errors for fit in fits])).mean(axis=None) < 0.98
    for panel, fit in zip(panels[:3], fits, strict=False):
        assert_allclose(mg.estimate(game, game.features, panel, "nfxp").params, fit.params, atol=1e-6)


@pytest.mark.parametrize("method", ["two-step", "npl"])
@pytest.mark.parametrize("shocks", ["logit", "normal"])
def test_the_standard_errors_of_the_pseudo_likelihoods_are_those_of_the_delta_method(method, shocks):
    game = mg.games.entry_duopoly(competition=1, entry_cost=0.5)
    panel = population(game, mg.equilibria.with_shocks(game, law=shocks).policy)

    def fit_with(shares):
        return mg.estimate(game, game.features, panel.assign(share=shares), method, shocks=shocks, weights="share")

    fit = fit_with(shares := panel["share"].to_numpy())
    influence = np.array([(fit_with(shares + 1e-4 * one).params - fit.params) / 1e-4 for one in np.eye(len(panel))])
    assert_allclose(fit.standard_errors, np.sqrt(shares @ influence**2), rtol=0.01)


def test_the_estimate_is_the_maximum_that_scipy_finds():
    game = random_game(1, states=4, players=2, actions=(2, 3), discount=[0.9, 0.6], terminating=True)
    features = dict(zip("ab", np.random.default_rng(0).normal(size=(2, game.num_rows, 2)), strict=True))

    def policy_at(params):
        rewards = game.rewards + params[0] * features["a"] + params[1] * features["b"]
        return mg.equilibria.with_shocks(rebuilt(game, rewards), [1, 2]).policy

    panel = mg.simulate(game, policy_at([0.5, -1]), 5, episodes=200)
    entries = np.concatenate([game.spaces.entries_of_rows(player)[panel["row"]] for player in (0, 1)])
    best = optimize.minimize(lambda params: -np.log(policy_at(params).marginals()[entries]).mean(), [0, 0], tol=1e-7)
    for method in ("epl", "nfxp"):
        fit = mg.estimate(game, features, panel, method, shocks=[1, 2])
        assert_allclose(fit.params, best.x, atol=1e-4)
        assert fit.log_likelihood == pytest.approx(-best.fun * len(entries))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("shocks", "link"), [("logit", sm.families.links.Logit), ("normal", sm.families.links.Probit)])
def test_a_myopic_choice_is_statsmodels_regression(shocks, link, method):
    game = mg.games.bus_engines(bins=20, replacement_cost=1.5, maintenance=150, discount=0)
    panel = sample(game, mg.equilibria.with_shocks(game, law=shocks).policy, 30, steps=20)
    regressors = np.column_stack([-np.ones(len(panel)), panel["state"] / 1000])
    model = sm.GLM((panel["a_manager"] == "replace") * 1.0, regressors, sm.families.Binomial(link()))
    fit, theirs = mg.estimate(game, game.features, panel, method, shocks=shocks), model.fit(tol=1e-13)
    assert_allclose(
        fit.to_frame(),
        np.column_stack([theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int()]),
        1e-4,
        1e-9,
    )
    assert fit.log_likelihood == pytest.approx(theirs.llf)
    if shocks == "logit":  # for a probit, its sandwich has the observed information, and ours the expected
        theirs = model.fit(cov_type="cluster", cov_kwds={"groups": panel["episode"], "use_correction": False})
        clustered = mg.estimate(game, game.features, panel, method, cluster="episode")
        assert_allclose(clustered.covariance, theirs.cov_params() * 30 / 29, 1e-5)


def test_the_nested_fixed_point_is_not_stranded_past_the_end_of_a_branch():
    game, policy = duopoly(2)
    for panel in (sample(game, policy, 5000, seed) for seed in range(6)):
        efficient, nested = (mg.estimate(game, game.features, panel, each, shocks="normal") for each in ("epl", "nfxp"))
        assert nested.log_likelihood >= efficient.log_likelihood - 1e-6


def test_intervals_cover_near_a_fork():
    """The information alone gives intervals that cover in about half of these samples."""
    game, policy = duopoly(4)
    panels = [sample(game, policy, 20_000, seed) for seed in range(30)]
    fits = [mg.estimate(game, game.features, panel, shocks="normal") for panel in panels]
    assert np.mean([abs(fit.params.competition - 2.4) < 1.96 * fit.standard_errors.competition for fit in fits]) > 0.85
    fit, panel = next(pair for pair in zip(fits, panels, strict=True) if pair[0].is_near_fork)
    assert "near a fold or fork" in str(fit) and fit.to_dict()["is_near_fork"]
    assert_allclose(mg.estimate(game, game.features, panel, "nfxp", shocks="normal").covariance, fit.covariance, 1e-4)
    assert not mg.estimate(game, game.features, sample(*duopoly(), 20_000), shocks="normal").is_near_fork


@pytest.mark.compiled
def test_npl_is_refused_where_a_small_sample_hides_its_instability():
    game, policy = solved("entry_exit", competition=2.5)
    messages = []
    for seed in range(8):
        with pytest.raises(mg.NotConverged, match="unstable here") as caught:
            mg.estimate(game, game.features, sample(game, policy, 1600, seed), "npl")
        messages.append(str(caught.value))
    assert any("spectral radius of 0." in message for message in messages)
    game, policy = solved("entry_exit")
    assert mg.estimate(game, game.features, sample(game, policy, 1600), "npl").method == "npl"


def test_calls_that_overlap_leave_the_blas_threads_as_they_were():
    game, policy = duopoly()
    panel, entered = sample(game, policy, 500), [threading.Event(), threading.Event()]

    def fit(number, wait):
        def feature(state, actions):
            entered[number].set()
            wait()
            return actions

        return mg.estimate(game, {"profit": feature}, panel, shocks="normal")

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        before = threadpool_info()
        first = pool.submit(fit, 0, lambda: entered[1].wait(60))
        entered[0].wait(60)
        pool.submit(fit, 1, first.result).result()
        assert all(library in threadpool_info() for library in before)


def test_clusters_see_through_repeated_lines():
    game, policy = duopoly()
    panel = sample(game, policy, 2000)
    once, twice, weighted = (
        mg.estimate(game, game.features, lines, shocks="normal", cluster="episode", weights=weights)
        for lines, weights in [(panel, None), (pd.concat([panel, panel]), None), (panel.assign(n=2), "n")]
    )
    assert_allclose(twice.to_frame(), once.to_frame(), 1e-5)
    assert_allclose(weighted.to_frame(), once.to_frame(), 1e-5)
    assert "clustered by episode (2,000 clusters)" in str(twice) and "P>|z|" in str(twice)
    assert weighted.to_dict()["observations"] == 4000


@pytest.mark.parametrize("method", METHODS)
def test_states_that_never_occur_and_actions_that_are_never_taken(method):
    game, policy = solved("bus_engines", bins=200)
    panel = mg.simulate(game, policy, 150, episodes=100)
    assert panel["state"].nunique() < 120 and (panel["a_manager"][panel["state"] < 5] == "keep").all()
    fit = mg.estimate(game, game.features, panel, method)
    assert (abs(fit.params - pd.Series(game.params)) < 3 * fit.standard_errors).all()


@pytest.mark.filterwarnings("ignore:.*only their gap is proved there")
@pytest.mark.parametrize("size", [1e4, 1e30])
@pytest.mark.parametrize("widen", [with_penalised_actions, with_unreachable_state, with_a_trap])
def test_huge_rewards_that_play_avoids_change_no_estimate(widen, size):
    game = random_game(2, states=3, players=2, actions=2, discount=0.9)
    features = {"first": lambda state, actions: [(1 + state) * (action == 0) for action in actions]}
    panel = sample(game, mg.equilibria.with_shocks(game).policy, 500)
    plain, wide = (mg.estimate(each, features, panel) for each in (game, widen(game, 0, -size)))
    assert_allclose(wide.to_frame(), plain.to_frame(), atol=1e-6)


def test_other_parameters_stay_fixed_and_the_fit_makes_counterfactuals():
    game, policy = duopoly()
    wrong, feature = game.at(competition=9), {"competition": game.features["competition"]}
    fit = mg.estimate(wrong, feature, population(game, policy), shocks="normal", weights="share")
    assert fit.game.params == pytest.approx(game.params)
    assert_allclose(fit.game.at(entry_cost=1).rewards, mg.games.entry_duopoly(entry_cost=1).rewards, atol=1e-6)
    assert_allclose(wrong.replace(discount=0.5).at(fit.params).rewards, game.rewards, atol=1e-6)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "dta"])
def test_a_file_gives_the_same_estimate(suffix, tmp_path):
    game, policy = duopoly()
    panel = sample(game, policy, 40, steps=10)
    save_results(panel.assign(a_note="x", probability=np.nan), path := tmp_path / f"panel.{suffix}")
    fits = [mg.estimate(game, game.features, each, shocks="normal", cluster="episode") for each in (panel, path)]
    assert_allclose(*(fit.to_frame() for fit in fits))


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("state", (2, 0), r"the game has no state '\(2, 0\)'"),
        ("a_firm2", 7, "player 'firm2' has no action '7'"),
        ("a_firm1", None, "column a_firm1: the cell is missing"),
        ("state", None, "column state: the cell is missing"),
        ("episode", None, "column episode: the cell is missing"),
        ("n", -1, "the weight -1 is negative"),
    ],
)
def test_a_bad_cell_is_named_by_its_line(column, cell, message, tmp_path):
    game, policy = duopoly()
    panel = sample(game, policy, 50).assign(n=1).astype(object)
    panel.at[30, column] = cell
    panel.to_csv(path := tmp_path / "panel.csv", index=False)
    for source, place in [(panel, "^row 30"), (path, "panel.csv: line 32")]:
        with pytest.raises(mg.InvalidInput, match=f"{place}.*{message}"):
            mg.estimate(game, game.features, source, cluster="episode", weights="n")


@pytest.mark.parametrize("method", METHODS)
def test_parameters_that_cannot_be_identified_are_named(method):
    game, policy = duopoly()
    panel = sample(game, policy, 500)
    scrap = {"scrap": lambda state, actions: np.multiply(state, np.subtract(1, actions))}
    with pytest.raises(mg.InvalidInput, match=r"identify 'profit', 'entry_cost', 'scrap': .* leave out 1 of these"):
        mg.estimate(game, game.features | scrap, panel, method, shocks="normal")
    with pytest.raises(mg.InvalidInput, match="identify 'constant': other values"):
        mg.estimate(game, game.features | {"constant": np.ones((16, 2))}, panel, method, shocks="normal")
    game, policy = solved("bus_engines")
    with pytest.raises(mg.InvalidInput, match=r"identify 'replacement_cost'.*never taken"):
        mg.estimate(game, game.features, mg.simulate(game, policy, 10, episodes=5), method)


@pytest.mark.parametrize(("method", "limit"), [("epl", "_MOST_EPL_ITERATIONS"), ("npl", "_MOST_NPL_ITERATIONS")])
def test_an_estimate_that_did_not_converge_raises(method, limit, monkeypatch):
    game, policy = duopoly()
    arguments = game, game.features, sample(game, policy, 2000)
    with pytest.raises(mg.NotConverged, match="time limit"):
        mg.estimate(*arguments, method, shocks="normal", time_limit=1e-9)
    expected = mg.estimate(*arguments, shocks="normal").params
    monkeypatch.setattr(methods, limit, 1)
    with pytest.raises(mg.NotConverged, match="did not settle") as caught:
        mg.estimate(*arguments, method, shocks="normal")
    assert caught.value.gap > 0
    assert_allclose(mg.estimate(*arguments, "nfxp", shocks="normal").params, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"method": "mle"}, "one of two-step, npl, epl, nfxp"),
        ({"features": {}}, "one or more"),
        ({"features": {"x": np.ones(16)}}, r"'x' must have shape \(rows, players\) = \(16, 2\)"),
        ({"features": {"x": np.full((16, 2), np.nan)}}, "'x' is not finite in state"),
        ({"cluster": "market"}, "no column 'market'; it has episode, step"),
        ({"cluster": "step"}, "at least two clusters"),
        ({"weights": np.ones(200)}, "names of columns"),
        ({"panel": pd.DataFrame({"state": [0], "action": [1]})}, "has the columns state, a_firm1, a_firm2"),
        ({"panel": pd.DataFrame(columns=["state", "a_firm1", "a_firm2"])}, "no lines"),
        ({"game": mg.games.entry_duopoly().replace(horizon=5)}, "horizon of 5"),
    ],
)
def test_bad_arguments(changes, message):
    game, policy = duopoly()
    with pytest.raises(mg.InvalidInput, match=message):
        mg.estimate(**{"game": game, "features": game.features, "panel": sample(game, policy, 200)} | changes)


def test_play_that_a_penalty_rules_out_is_refused():
    game = mg.Game.from_rows([[3]], [0, 0, -1e30], np.ones((3, 1)), discount=0.5)
    with pytest.raises(mg.InvalidInput, match=r"actions \(2\), which the game's rewards rule out"):
        mg.estimate(game, {"x": [1, 0, 0]}, pd.DataFrame({"a_0": [0, 1, 2]}))
    assert mg.estimate(game, {"x": [1, 0, 0]}, pd.DataFrame({"a_0": [0, 0, 1]})).params["x"] == pytest.approx(np.log(2))
