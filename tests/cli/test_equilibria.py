"""The commands about stationary play: equilibria, analyze, simulate and circuit."""

import json

import pandas as pd
import pytest

import markovgames as mg


@pytest.fixture
def document(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        assert cli(*arguments)[0] == 0
        return json.loads(cli(*arguments, "--json")[1])

    return call


def test_a_search_does_not_claim_to_be_complete(cli, document):
    found = document("equilibria", "stag_hunt")
    assert ([each["value"]["row"] for each in found["equilibria"]], found["complete"]) == (
        pytest.approx([4, 3, 3]),
        False,
    )
    assert "There may be others" in cli("equilibria", "stag_hunt")[1]


def test_following_logit_and_shocks_agree_with_the_library(document):
    followed = document("equilibria", "nosde", "--follow", "discount=0.75,0.8")["equilibria"]
    assert followed[0]["values"]["1"] == pytest.approx({"1": 4, "2": 16 / 3}, abs=1e-5)
    assert followed[1]["discount"]["1"] == 0.8
    game = mg.games.nosde()
    assert document("equilibria", "nosde", "--precision", 2)["value"]["1"] == pytest.approx(
        mg.equilibria.logit(game, 2).value[0]
    )
    assert document("equilibria", "nosde", "--shocks", 2)["value"]["1"] == mg.equilibria.with_shocks(game, 2).value[0]


def test_an_unproved_answer_is_status_1(cli):
    status, text, errors = cli("solve", "oligopoly", "--concept", "nash", "--time-limit", 1e-6)
    assert (status, text) == (1, "") and "nonstationary" in errors


def test_the_long_run_a_deviation_and_a_panel(cli, document):
    document("solve", "nosde", "--stationary", "--eps", 1e-10, "--out", "policy.csv")
    assert document("analyze", "nosde", "policy.csv")["distribution"] == pytest.approx({"1": 5 / 13, "2": 8 / 13})
    path = document("analyze", "nosde", "policy.csv", "--start", 1, "--deviate", "1=send", "--steps", 2)["path"]
    assert path["u_2"] == pytest.approx([3, 7 / 12])
    assert "state 2" in cli("analyze", "nosde", "policy.csv", "--deviate", "1=send")[2]
    assert cli("simulate", "nosde", "policy.csv", "--steps", 50, "--episodes", 100, "--out", "panel.dta")[0] == 0
    assert (pd.read_stata("panel.dta")["state"] == 2).mean() == pytest.approx(8 / 13, abs=0.02)


def test_a_circuit_is_solved_and_its_game_saved(cli, document, duopoly_file, tmp_path):
    solved = document("circuit", duopoly_file.with_name("market.circuit"), "--out", "game.csv")
    assert [solved["values"]["price"], solved["values"]["relief"]] == pytest.approx([0.5, 0.6875])
    assert mg.load("game.csv").num_states == solved["game"]["states"]
    (tmp_path / "bad.circuit").write_text("a = 0.5\nz = b")
    assert cli("circuit", "bad.circuit") == (2, "", "error: bad.circuit: line 2: no gate defines the wire 'b'\n")


def test_shocks_go_with_a_search_a_branch_and_a_panel(cli, document):
    found = document("equilibria", "entry_duopoly", "--shocks", "normal", "--priors", 20, "--out", "first.csv")
    assert [each["shock_law"] for each in found["equilibria"]] == ["normal"] * 5
    options = "--shocks", "normal:1", "--from", "first.csv", "--follow", "competition=2.4,2"
    branch = document("equilibria", "entry_duopoly", *options)
    assert [each["parameters"]["competition"] for each in branch["equilibria"]] == [2.4, 2.4, 2]
    assert (len(branch["folds"]), branch["jumps"]) == (1, [2])
    alike = document("equilibria", "entry_duopoly", "--shocks", "normal", "--symmetric", "--out", "alike.csv")
    assert alike["value"]["firm1"] == pytest.approx(alike["value"]["firm2"])
    mean = document("analyze", "entry_duopoly", "alike.csv", "--shocks", "normal")["rewards"]["firm1"]
    options = "--shocks", "normal", "--steps", 10_000, "--out", "panel.csv"
    assert cli("simulate", "entry_duopoly", "alike.csv", *options)[0] == 0
    assert pd.read_csv("panel.csv")["u_firm1"].mean() == pytest.approx(mean, abs=0.05)


def test_a_follow_that_fails_prints_what_it_found(cli):
    status, text, errors = cli("equilibria", "nosde", "--follow", "discount=0.5,7")
    assert status == 2 and "At discount = 0.5" in text and "not 7" in errors
