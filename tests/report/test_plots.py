from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

import markovgames as mg
from markovgames import report
from sample_games import random_game

AWKWARD = ["$\\frac{1$ and $2", "_<script>"]
STATE_PLOTS = ["policy", "joint", "values", "gaps", "occupancy", "graph"]


def drawn(plot, *arguments, **options):
    ax = Figure().add_subplot()
    assert plot(*arguments, ax=ax, **options) is ax
    ax.figure.savefig(BytesIO(), format="raw", dpi=20)
    return ax


def texts(ax):
    return " ".join(text.get_text() for text in ax.findobj(Text))


def test_plots_show_the_solutions_numbers(duopoly_file):
    solution = mg.solve(mg.load(duopoly_file), "nash")
    lines = drawn(report.plot_values, solution).lines
    assert_allclose([line.get_xdata() for line in lines], solution.values.T)
    visits = solution.certificate.occupancy()
    assert_allclose([bar.get_width() for bar in drawn(report.plot_occupancy, solution).patches], visits / visits.sum())
    assert_allclose(drawn(report.plot_joint, solution, 2).images[0].get_array(), solution.policy.joint(2))
    chances = np.concatenate([solution.policy.marginal(state, 1) for state in range(3)])
    assert_allclose([bar.get_width() for bar in drawn(report.plot_policy, solution, 1).patches], chances[chances > 0])


@pytest.mark.parametrize("name", STATE_PLOTS)
def test_labels_stay_text(name):
    game = random_game(0, states=2, players=2, actions=2, horizon=3)
    labels = {"states": AWKWARD, "players": AWKWARD, "action_labels": [AWKWARD] * 2}
    game = mg.Game.from_rows(game.actions, game.rewards, game.transitions, horizon=3, **labels)
    shown = texts(drawn(getattr(report, f"plot_{name}"), mg.solve(game)))
    assert all(label in shown for label in AWKWARD)


@pytest.mark.parametrize("name", STATE_PLOTS)
def test_a_large_game_gets_a_summary(name):
    ax = drawn(getattr(report, f"plot_{name}"), mg.solve(mg.games.random_game(states=20_000, actions=2, horizon=3)))
    assert len(ax.get_children()) < 200 and sum(len(line.get_xdata()) for line in ax.lines) < 100


def test_a_board_shows_the_players_and_the_values():
    game = mg.games.soccer()
    solution, state = mg.solve(game), game.states.index(((2, 3), (1, 1), "A"))
    ax = drawn(report.plot_board, solution, state)
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[3, 2]], [[1, 1]]]
    assert ax.images[-1].get_array()[2, 3] == pytest.approx(0.218484, abs=1e-5)
    with pytest.raises(mg.InvalidInput, match="no board"):
        report.plot_board(mg.games.chicken())


@pytest.mark.parametrize(("holder", "place"), [("A", [3, 2]), ("B", [1, 1])])
def test_a_board_shows_the_ball_and_has_a_key(holder, place):
    game = mg.games.soccer()
    certificate = mg.certify(game, mg.Policy.uniform(game))
    ax = drawn(report.plot_board, certificate, game.states.index(((2, 3), (1, 1), holder)))
    assert [marks.get_offsets().tolist() for marks in ax.collections if marks.get_label() == "ball"] == [[place]]
    assert {"ball", "moves", "stays"} < {text.get_text() for text in ax.get_legend().get_texts()}


def test_no_players_histogram_hides_anothers():
    ax = drawn(report.plot_values, mg.solve(mg.games.soccer()))
    assert [sum(bar.get_height() for bar in bars) for bars in ax.containers] == [760, 760]
    sides = sorted((bar.get_x(), bar.get_x() + bar.get_width()) for bar in ax.patches)
    assert np.diff(np.ravel(sides)).min() > -1e-12


def test_gaps_within_eps_make_one_visible_bar_for_each_player():
    ax = drawn(report.plot_gaps, mg.solve(mg.games.soccer(), eps=1e-9))
    bars = [bar for bar in ax.patches if bar.get_height()]
    assert [bar.get_height() for bar in bars] == [760, 760] and bars[0].get_width() > np.ptp(ax.get_xlim()) / 100


def test_learning_curves_are_medians_in_a_band_and_name_a_bound():
    rows = [
        {"method": method, "seed": seed, "episodes": episodes, "gap": (1 + seed**2) / episodes, "gap_kind": kind}
        for method, kind in (("probing", "exact"), ("v-learning", "upper bound"))
        for seed in range(3)
        for episodes in (10, 1000)
    ]
    ax = drawn(report.plot_learning, pd.DataFrame(rows))
    assert_allclose(ax.lines[0].get_xydata(), [[10, 0.2], [1000, 0.002]])
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {0.1, 0.5, 0.001, 0.005}
    assert "v-learning (upper bound)" in texts(ax)


def test_regret_cover_logit_path_and_circuit():
    lock = mg.games.combination_lock(horizon=4)
    run = mg.learn(lock, "epsilon-greedy", episodes=1000, curve=3)
    assert_allclose(drawn(report.plot_regret, run).lines[0].get_ydata(), run.curve["regret"])
    run = mg.learn(lock, "spocmar", episodes=5000)
    assert drawn(report.plot_cover, run).images[0].get_array().count() == len(run.cover)
    path = mg.equilibria.logit_path(mg.games.stag_hunt(), 10)
    assert_allclose(drawn(report.plot_logit_path, path).lines[0].get_ydata(), path.probabilities[:, 1])
    solved = mg.hardness.compile_circuit(mg.hardness.Circuit.parse("a = 0.5\nz = a - z/2")).solve()
    gates, states = report.plot_circuit(solved, ax=Figure().subplots(1, 2))
    assert "→ 0.333" in texts(gates) and "wire z\n→ 0.333" in texts(states)
