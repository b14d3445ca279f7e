import json
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

import markovgames as mg


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, duopoly_file):
    shutil.copy(duopoly_file, tmp_path / "game.csv")
    monkeypatch.chdir(tmp_path)


def test_a_game_passes_through_every_format(cli):
    names = ["chicken", "a.nfg", "b.xlsx", "c.dta", "d.tsv", "e.zip", "f.csv", "g.nfg"]
    for source, target in pairwise(names):
        assert cli("convert", source, target) == (0, "", f"saved the game to {target}\n")
    assert Path("g.nfg").read_text() == Path("a.nfg").read_text().replace('"a"', '"g"')


def test_a_policy_table_is_certified_as_it_was_solved(cli):
    solved = json.loads(cli("solve", "game.csv", "--horizon", 4, "--out", "policy.csv", "--json")[1])
    assert cli("convert", "game.csv", "policy.xlsx", "--policy", "policy.csv")[0] == 0
    for policy in ("policy.csv", "policy.xlsx"):
        certified = json.loads(cli("certify", "game.csv", policy, "--horizon", 4, "--json")[1])
        assert (certified["values"], certified["gap"]) == (solved["values"], solved["gap"])


def test_a_policy_made_elsewhere_is_audited(cli):
    Path("policy.csv").write_text("a_row,a_column\ncooperate,cooperate\n")
    assert json.loads(cli("certify", "prisoners_dilemma", "policy.csv", "--json")[1])["gap"] == 2


def test_options_change_the_game_that_is_written(cli):
    cli("convert", "game.csv", "out.csv", "--start", "level", "--horizon", 5, "--layout", "phi")
    game = mg.load("out.csv")
    assert (game.initial.tolist(), game.horizon) == ([0, 1, 0], 5)
    assert "phi_level" in Path("out.csv").read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("convert game.csv game.csv", "would overwrite an input"),
        ("convert game.csv out.json", "cannot be saved as .json"),
        ("convert game.csv out.nfg", "holds one state"),
        ("convert chicken out.nfg --horizon 2", "--drop horizon"),
        ("convert game.csv out.csv --policy game.csv", "found no header; a policy table"),
        ("convert game.csv out.csv --policy game.csv --drop noise", "--drop is for games"),
        ("convert missing.csv out.csv", "missing.csv: No such file"),
        ("info chickn", "did you mean chicken?"),
        ("games chickn", "did you mean chicken?"),
    ],
)
def test_errors(cli, command, message):
    status, output, errors = cli(*command.split())
    assert (status, output) == (2, "") and message in errors
    assert [path.name for path in Path().iterdir()] == ["game.csv"]


def test_dropping(cli):
    assert (
        cli("convert", "chicken", "out.nfg", "--horizon", 2, "--layout", "counts", "--drop", "horizon,labels")[0] == 0
    )
    assert "{ 2 2 }" in Path("out.nfg").read_text()


def test_a_file_wins_over_the_gallery_but_a_folder_does_not(cli):
    Path("game.csv").rename("chicken")
    Path("forest").mkdir()
    assert json.loads(cli("info", "chicken", "--json")[1])["players"] == ["north", "south"]
    assert json.loads(cli("info", "forest", "--json")[1])["players"] == ["forester"]


def test_the_gallery_lists_itself(cli):
    listed = [line.split()[0] for line in cli("games")[1].partition("\n\n")[0].splitlines()]
    assert listed == list(mg.games.GALLERY) == list(json.loads(cli("games", "--json")[1]))
    for name in ("chicken", "grid_meeting"):
        example = cli("games", name)[1].split()[-1]
        assert example.startswith(name) and cli("info", example)[0] == 0
