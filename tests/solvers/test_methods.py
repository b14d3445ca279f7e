"""The table of methods, and the safeguards of each."""

import itertools
import multiprocessing
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovgames as mg
import naive
from markovgames.bellman import linear, operator
from markovgames.runtime import deadline
from markovgames.solvers import mdp, mip, newton
from markovgames.solvers.solve import METHODS
from markovgames.solvers.stationary import methods, schedule
from sample_games import acyclic_game, matrix_game, random_game
from soak import faults

FOREST, NOSDE, MATCH = mg.games.forest(), mg.games.nosde(), mg.games.big_match(discount=0.9)


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        (FOREST.replace(horizon=3), {"method": "policy-iteration"}, "not games with a horizon"),
        (acyclic_game(0), {"method": "mip"}, "solves discounted games"),
        (MATCH, {"method": "mip"}, "turn-based game of two players"),
        (NOSDE.replace(horizon=3), {"method": "tracing"}, "depend on the step"),
        (FOREST, {"method": "policy-iteration", "select": "gini"}, "cannot select.*gini"),
        (MATCH, {"method": "zero-sum-newton", "select": "gini"}, "cannot select.*gini"),
        (NOSDE, {"method": "iteration", "select": "egalitarian"}, "cannot select.*egalitarian"),
        (NOSDE, {"concept": "nash", "stationary": True, "select": "gini"}, "cannot select.*gini"),
        *((NOSDE, {"method": name, "select": [2, 1]}, "by weights") for name in ["mip", "newton", "tracing", "logit"]),
    ],
)
def test_what_a_method_does_not_serve_is_refused(game, options, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.solve(game, **options)


@pytest.mark.parametrize("options", [{"select": "egalitarian"}, {"concept": "nash", "select": [1, 2]}])
def test_a_selection_that_did_not_survive_is_not_passed_off(options):
    with pytest.raises(mg.NotConverged, match="not a selected one") as caught:
        mg.solve(NOSDE, stationary=True, **options)
    assert caught.value.gap < 1e-5


@pytest.mark.parametrize("options", [{"concept": "cce", "stationary": True}, {"concept": "nash"}])
@pytest.mark.parametrize("favoured", [0, 1])
def test_weights_pick_among_stationary_equilibria(options, favoured):
    battle = matrix_game([np.diag([3, 2]), np.diag([2, 3])]).replace(horizon=None, discount=0.5)
    assert mg.solve(battle, select=np.eye(2)[favoured], **options).value[favoured] == pytest.approx(6, abs=1e-5)


def test_the_manual_and_the_command_name_every_method(cli):
    table = (
        (Path(__file__).parents[2] / "docs" / "solving.md").read_text().partition("## Methods")[2].partition("##")[0]
    )
    assert set(
        re.findall(r'`"([a-z-]+)"`', "".join(row.split("|")[1] for row in table.splitlines() if "|" in row))
    ) == set(METHODS)
    text = re.sub(r"[\s│]", "", cli("solve", "--help")[1])
    assert all(name in text for name in METHODS)


def test_the_logit_method_ends_where_the_logit_branch_does():
    rows = [[2, 2, -1, -1], [-1, -1, 0, 0], [3, 0, 3, 0], [0, 1, 0, 1]]
    columns = [[1, 1, 0, 0], [0, 0, 3, 3], [1, 0, 1, 0], [0, 3, 0, 3]]
    assert_allclose(mg.solve(matrix_game([rows, columns]), "nash", method="logit").value, [3, 1], atol=1e-5)
    for seed in range(6):
        game = random_game(seed, "tied", states=1, players=2, actions=4, horizon=1)
        assert_allclose(mg.solve(game, "nash", method="logit").value, mg.equilibria.logit(game, 1e6).value, atol=1e-2)


@pytest.mark.parametrize("players", [1, 2])
def test_plain_steps_finish_what_newtons_cannot(monkeypatch, players):
    game = random_game(1, "zero-sum", states=4, players=players, actions=2, discount=0.8)
    monkeypatch.setattr(newton, "_FIRST_PATIENCE", 2)
    monkeypatch.setattr(linear.ChainSolver, "solve", lambda self, source, _: np.zeros(len(source)))
    solution = mg.solve(game)
    assert solution.stats["backups"] > 20 and faults(game, solution.policy, "nash", solution) == []


def test_values_that_never_settle_are_reported(monkeypatch):
    monkeypatch.setattr(newton, "_FIRST_PATIENCE", 2)
    monkeypatch.setattr(mdp._Optimality, "_move", lambda *_: None)
    with pytest.raises(mg.NotConverged, match="keeps the values from settling") as caught:
        mg.solve(FOREST)
    assert caught.value.gap == pytest.approx(naive.evaluate(FOREST, caught.value.solution.policy)[1].max())


@pytest.mark.parametrize(
    ("family", "options"), [("uniform", {"concept": "nash"}), ("uniform", {"concept": "ce"}), ("zero-sum", {})]
)
def test_the_time_limit_is_heard_within_a_long_backup(monkeypatch, family, options):
    game = random_game(
        0, family, states=3, players=2, actions=3, discount=0.9, horizon=None if family == "zero-sum" else 1
    )
    monkeypatch.setattr(operator, "_LONG_SWEEP", 0)
    monkeypatch.setattr(deadline, "working_time", itertools.count().__next__)
    with pytest.raises(mg.NotConverged, match="time limit") as caught:
        mg.solve(game, time_limit=0.5, **options)
    assert_allclose(caught.value.solution.policy.marginals(), 1 / 3)


@pytest.mark.parametrize("small", [True, False])
@pytest.mark.parametrize("working", ["support_newton", "damped_newton", "tracing", "logit"])
def test_the_schedule_reaches_each_method(monkeypatch, working, small):
    for name in {"support_newton", "damped_newton", "tracing", "logit"} - {working}:
        monkeypatch.setattr(methods, name, lambda *_, **__: iter(()))
    monkeypatch.setattr(schedule, "_CELLS_FOR_PATHS", 100 * small)
    monkeypatch.setattr(schedule, "_DAMPINGS", (1.0,))
    real, game = methods.newton, NOSDE
    monkeypatch.setattr(methods, "newton", lambda *given, patience=None: iter(()) if patience else real(*given))
    if working == "support_newton":  # it needs the right support, which sweeps find in a game with slow values
        game = random_game(0, "competitive", states=2, players=2, actions=2, discount=0.99, terminating=False)
        game = mg.Game.from_rows(game.actions, game.rewards, np.eye(2).repeat(4, axis=0), discount=0.99)
    if working == "logit" and not small:
        with pytest.raises(mg.NotConverged, match="default method found no"):
            mg.solve(game, "nash", stationary=True)
        return
    solution = mg.solve(game, "nash", stationary=True)
    assert solution.method == working.rpartition("_")[2] and faults(game, solution.policy, "nash", solution) == []


def test_highs_tries_again_when_it_wrongly_finds_no_equilibrium(monkeypatch):
    monkeypatch.setattr(mip, "_ATTEMPTS", ({"mip_max_nodes": 0, "presolve": "off"}, *mip._ATTEMPTS))
    solution = mg.solve(NOSDE, "nash", method="mip")
    assert solution.stats["programs"] == 2 and faults(NOSDE, solution.policy, "nash", solution) == []
    monkeypatch.setattr(mip, "_ATTEMPTS", mip._ATTEMPTS[:1])
    with pytest.raises(mg.NotConverged, match="ill-conditioned"):
        mg.solve(NOSDE, "nash", method="mip")


def test_the_mixed_integer_program_runs_out_of_time():
    with pytest.raises(mg.NotConverged, match="time limit"):
        mg.solve(NOSDE, "nash", method="mip", time_limit=1e-9)


def solve_a_circuit():
    game = mg.hardness.compile_circuit(mg.hardness.random_circuit(150, seed=1), eps=0.1).game
    assert mg.solve(game, "nash", method="mip").stats["programs"] > 0


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore:.*fork")
def test_highs_works_in_a_forked_child():
    solve_a_circuit()
    child = multiprocessing.get_context("fork").Process(target=solve_a_circuit, daemon=True)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_a_small_search_wakes_no_blas_threads(monkeypatch):
    """OpenBLAS solves one column on the calling thread, and several on all of its own."""
    from scipy.linalg import lapack

    shapes, real = set(), lapack.dgetrs
    monkeypatch.setattr(lapack, "dgetrs", lambda *given: shapes.add(given[2].shape) or real(*given))
    mg.equilibria.search(NOSDE, priors=1)
    assert shapes == {(2,), (4,)}
