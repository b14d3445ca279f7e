"""What follows a solve: analyses, panels, files, plots, commands and sweeps."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import markovgames as mg
from naive_industry import Naive, ladder, profit

RULES = dict(
    profit=profit, firms=3, levels=4, discount=0.8, depreciation=0.3, scrap=(0.5, 4), setup=(1, 5), entry_level=2
)
KINDS = {
    "continuous": RULES | dict(efficiency=4),
    "finite": RULES | dict(shocks="independent", actions={"=rest": (0, ladder(4, 0)), 1.5: (0.1, ladder(4, 0.6))}),
}
SMALL = "pakes_mcguire:firms=2,levels=9"


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    options = KINDS[request.param]
    industry = mg.Industry(**options, sales=lambda level, _: level, quantities={"best": lambda states: states[:, 0]})
    return industry, mg.solve(industry), Naive(**options)


def test_the_analyses_agree_with_the_chain_of_ordered_states(case):
    industry, solution, naive = case
    policy, levels = solution.policy, naive.states
    chain = naive.chain(naive.read(industry, policy.choices), naive.read(industry, policy.stay))
    start, firms = 1.0 * (levels == (1, 4, 0)).all(axis=1), (levels > 0).sum(axis=1)
    shares = start @ np.linalg.matrix_power(chain, 4096)
    flows = [(chain * ((levels[:, None] > 0) < (levels > 0)).sum(axis=2)).sum(axis=1) @ shares]
    hhi = (levels**2).sum(axis=1)[1:] / levels.sum(axis=1)[1:] ** 2 @ shares[1:] / shares[1:].sum()
    means = mg.analysis.industry_statistics(industry, policy)
    expected = [shares @ firms, *flows * 2, flows[0] / (shares @ firms), hhi, shares @ levels.max(axis=1)]
    assert means[["firms", "entries", "exits", "exit_rate", "hhi", "best"]].tolist() == pytest.approx(expected)
    total = mg.analysis.long_run_mean(industry, policy, lambda states: states.sum(axis=1))
    assert total == pytest.approx(shares @ levels.sum(axis=1))
    visits = np.linalg.solve(np.eye(len(chain)) - 0.5 * chain.T, start)
    mean = mg.analysis.discounted_mean(industry, policy, "firms", discount=0.5, start=(4, 1))
    assert mean == pytest.approx(visits @ firms / 2)
    path = mg.analysis.expected_path(industry, policy, 3, start=(4, 1))
    assert path["firms"].tolist() == pytest.approx([2, start @ chain @ firms, start @ chain @ chain @ firms])


def test_a_panel_follows_the_expected_path_and_its_own_rules(case):
    industry, solution, _ = case
    panel = mg.simulate(industry, solution.policy, 6, episodes=20_000, seed=1)
    assert panel.equals(mg.simulate(industry, solution.policy, 6, episodes=20_000, seed=1))
    panel = panel.assign(
        firms=panel.level > 0, entries=(panel.level == 0) & panel.stay, exits=(panel.level > 0) & ~panel.stay
    )
    names = ["firms", "entries", "exits", "investment", "profit"]
    expected = mg.analysis.expected_path(industry, solution.policy, 6)[names]
    assert (panel.groupby("step")[names].sum() / 20_000).to_numpy() == pytest.approx(expected.to_numpy(), abs=0.025)
    levels, later = (panel[name].to_numpy().reshape(-1, 6, 3) for name in ("level", "next_level"))
    assert np.array_equal(levels[:, 1:], later[:, :-1]) and ((panel.next_level > 0) == panel.stay).all()
    assert np.array_equal(-np.sort(-levels), industry.states[panel.state[::3]].reshape(levels.shape))
    lives = panel[panel.firm > 0].groupby(["episode", "firm"])
    assert lives.slot.nunique().max() == 1 and lives.exits.sum().max() == 1
    assert (lives.step.max() - lives.step.min() + 1 == lives.size()).all()


@pytest.mark.parametrize(
    ("quantity", "start", "message"),
    [
        ("frims", None, "did you mean 'firms'"),
        (np.ones(3), None, "an entry for each of the 35 states"),
        (lambda states: np.where(states[:, 0] == 4, np.nan, 1), None, r"NaN in state \(4,"),
        ("firms", 3, "start must be the firms' levels"),
        ("firms", (5, 1), "from 1 to 4"),
    ],
)
def test_bad_questions_are_refused(case, quantity, start, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.analysis.long_run_mean(case[0], case[1].policy, quantity, start=start)


def test_an_industry_is_saved_whole(case, tmp_path):
    industry, solution, _ = case
    industry.save(tmp_path / "industry.zip")
    for copy in (mg.load(tmp_path / "industry.zip"), pickle.loads(pickle.dumps(industry))):
        assert copy.to_dict() == industry.to_dict() and np.array_equal(mg.solve(copy).values, solution.values)
        assert np.array_equal(copy.sales, industry.sales) and np.array_equal(copy.quantities["best"], copy.states[:, 0])
    assert mg.load(tmp_path / "industry.zip", discount=0.5).discount == 0.5
    with pytest.raises(mg.InvalidInput, match=r"save it as \.zip"):
        industry.save(tmp_path / "industry.csv")
    with pytest.raises(mg.InvalidPolicy, match="it holds an industry"):
        mg.load_policy(tmp_path / "industry.zip", industry)


@pytest.mark.parametrize("suffix", ["zip", "csv", "xlsx"])
def test_a_policy_is_saved_whole(case, tmp_path, suffix):
    industry, solution, _ = case
    solution.policy.save(path := tmp_path / f"policy.{suffix}")
    pd.testing.assert_frame_equal(mg.load_policy(path, industry).to_frame(), solution.policy.to_frame())
    with pytest.raises(mg.InvalidPolicy, match=r"firms|rival columns"):
        mg.load_policy(path, mg.games.pakes_mcguire(2, 4))
    with pytest.raises(mg.InvalidPolicy):
        mg.load_policy(path, mg.games.forest())


def test_a_policy_table_may_come_in_any_order_but_must_be_whole(case):
    industry, solution, _ = case
    table = solution.to_frame().drop(columns="value")
    swapped = table.rename(columns={"rival1": "Rival 2", "rival2": "Rival 1"})[::-1]
    assert mg.certify(industry, mg.load_policy(swapped, industry)).verdict().holds
    for faulty, message in [
        (table.drop(index=1), r"no row for the firm at level 1 in state \(1, 0, 0\)"),
        (table.drop(columns="stay"), "no column 'stay'"),
        (table.assign(level=table.level + 1), "column level: the highest level is 4"),
        (pd.concat([table, table[:1].assign(stay=0.123)], ignore_index=True), "row 0 and row 75 .* differ"),
    ]:
        with pytest.raises(mg.InvalidPolicy, match=message):
            mg.load_policy(faulty, industry)


def test_plots_show_the_solution(case):
    industry, solution, _ = case
    mesh = mg.report.plot_industry(solution, others=[2], ax=Figure().add_subplot()).collections[0].get_array()
    assert mesh[1, 3] == solution.at((3, 1, 2))["value"].iloc[0]
    ax = mg.report.plot_market_structure(solution, 20, ax=Figure().add_subplot())
    assert ax.get_legend().get_texts()[0].get_text() == "3 firms"
    panel = mg.simulate(industry, solution.policy, 30)
    lines = mg.report.plot_firms(panel, ax=Figure().add_subplot()).lines
    assert sum(line.get_linestyle() == "-" for line in lines) == panel.firm.max()
    with pytest.raises(mg.InvalidInput, match="only 1 can join"):
        mg.report.plot_industry(solution, others=[2, 2])


def test_the_commands_take_an_industry(cli, tmp_path):
    saved, policy, page = tmp_path / "industry.zip", tmp_path / "policy.csv", tmp_path / "page.html"
    solution = mg.solve(mg.games.pakes_mcguire(2, 9))
    assert cli("convert", SMALL, saved)[0] == 0 and "55 states" in cli("info", saved)[1]
    solved = json.loads(cli("solve", SMALL, "--start", "5,7", "--out", policy, "--json", "--report", page)[1])
    assert solved["value"] == solution.at((7, 5))["value"].tolist() and "is a Markov perfect" in page.read_text()
    assert "a Markov perfect equilibrium" in cli("certify", saved, policy)[1]
    assert "not an equilibrium" in cli("report", saved, policy, "--discount", 0.5, "--out", page)[1]
    means = json.loads(cli("analyze", saved, policy, "--json")[1])["means"]
    assert means == pytest.approx(mg.analysis.industry_statistics(solution.game, solution.policy).to_dict())
    assert "consumer_surplus" in cli("analyze", saved, policy, "--steps", 3)[1]
    assert cli("simulate", saved, policy, "--steps", 5, "--out", tmp_path / "panel.csv")[0] == 0
    assert len(pd.read_csv(tmp_path / "panel.csv")) == 10
    for *command, message in [
        ("solve", SMALL, "--select", "gini", "does not serve select"),
        ("solve", SMALL, "--horizon", 3, "no horizon"),
        ("solve", SMALL, "--start", "high", "--start takes"),
        ("certify", SMALL, policy, "--step", 1, "does not serve step"),
        ("analyze", SMALL, policy, "--deviate", "a=b", "--deviate is not served"),
        ("learn", SMALL, "--episodes", 5, "is an industry"),
        ("equilibria", SMALL, "is an industry"),
        ("payoffs", SMALL, "is an industry"),
        ("solve", SMALL, "--objective", "average", "'objective'"),
    ]:
        status, _, errors = cli(*command)
        assert status == 2 and message in errors


def test_sweeps_take_an_industry_here_and_on_dask(tmp_path):
    from distributed import Client

    grid, industry = {"game.efficiency": [2, 3], "discount": 0.9}, mg.games.pakes_mcguire(2, 9)
    table = mg.sweep(SMALL, "solve", grid, workers=1, out=tmp_path)
    solution = mg.solve(industry.replace(efficiency=2, discount=0.9))
    assert table["error"].isna().all() and table["value_firm1"][0] == solution.value[0]
    assert table["mean_hhi"][0] == mg.analysis.industry_statistics(solution.game, solution.policy)["hhi"]
    assert mg.sweep(SMALL, "solve", grid, workers=1, out=tmp_path).attrs["reused"] == 2
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        remote = mg.sweep(industry, "solve", grid, scheduler=client)
    pd.testing.assert_frame_equal(remote.drop(columns="seconds"), table.drop(columns="seconds"))
