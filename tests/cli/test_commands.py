"""`solve`, `certify` and `info`."""

import json
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose

import markovgames as mg
import naive
from sample_games import random_game
from signals import hear_ctrl_c


def table_of(document, key):
    return np.array([list(row.values()) for row in document[key].values()])


def test_solve_then_certify_agree_with_the_naive_reference(cli, duopoly_file, tmp_path):
    saved, options = tmp_path / "policy.zip", ["--horizon", 4, "--concept", "ce", "--json"]
    status, out, err = cli("solve", duopoly_file, "--out", saved, *options)
    game = mg.load(duopoly_file, horizon=4)
    values, gaps = naive.evaluate(game, mg.load_policy(saved, game), "ce")
    assert (status, "saved the policy" in err) == (0, True)
    for document in (json.loads(out), json.loads(cli("certify", duopoly_file, saved, *options)[1])):
        assert list(document["values"]["level"]) == ["north", "south"]
        assert_allclose(table_of(document, "values"), values)
        assert document["perfect_gap"] == pytest.approx(gaps.max(), abs=1e-12)
        assert (document["concept"], document["gap_kind"], document["stationary"]) == ("ce", "exact", False)


def test_the_summary_names_the_concept_the_policy_and_the_gap(cli, duopoly_file):
    out = cli("solve", duopoly_file, "--horizon", 3, "--show", 2)[1]
    for part in ("CCE gap", "(exact)", "nonstationary (3 steps)", "correlated", "south_leads", "1 more state"):
        assert part in out


def test_certify_says_who_gains_most_and_where(cli, duopoly_file, tmp_path):
    game = mg.load(duopoly_file)
    policy = mg.Policy.pure(game, [[0, 0], [0, 0], [1, 0]])
    policy.save(tmp_path / "policy.zip")
    gaps = naive.evaluate(game, policy)[1]
    state, player = np.unravel_index(gaps.argmax(), gaps.shape)
    out = cli("certify", duopoly_file, tmp_path / "policy.zip", "--out", tmp_path / "gaps.json")[1]
    assert (
        f"not a CCE: {game.players[player]} gains {gaps.max():.4g} by deviating from state {game.states[state]}" in out
    )
    assert_allclose(table_of(json.loads((tmp_path / "gaps.json").read_text()), "gaps"), gaps, atol=1e-9)


def test_start_and_discount_replace_the_files(cli, duopoly_file):
    document = json.loads(cli("solve", duopoly_file, "--start", "level", "--discount", "0,0.5", "--json")[1])
    assert document["value"] == document["values"]["level"]
    assert document["discount"] == {"north": 0, "south": 0.5}


def test_info(cli, duopoly_file):
    assert "3 states, 2 players, discount 0.9, no horizon" in cli("info", duopoly_file)[1]
    assert json.loads(cli("info", duopoly_file, "--json")[1])["rows"] == 12


def test_labels_cannot_drive_the_terminal(cli, tmp_path):
    mg.Game.from_rows([[1]], [1], [[1]], horizon=1, states=["\x1b[2J[bold]x"]).save(tmp_path / "game.zip")
    for command in ("info", "solve"):
        assert r"\x1b[2J[bold]x" in cli(command, tmp_path / "game.zip")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve missing.csv", "missing.csv"),
        ("solve game.csv --concept nahs", "did you mean 'nash'"),
        ("solve game.csv --discount 0,95", "write a decimal as 0.95"),
        ("solve game.csv --discount 0.9 --objective average", "average reward has no discount"),
        ("solve game.csv --start nowhere", "no state 'nowhere'"),
        ("solve game.csv --out game.csv", "would overwrite an input"),
        ("solve game.csv --out nowhere/policy.zip", "no folder nowhere"),
        ("solve game.csv --horizon 100000000000", "shorten the horizon"),
        ("solve game.csv --horizon soon", "--horizon"),
        ("certify game.csv other.zip", "for another game"),
    ],
)
def test_a_users_error_is_one_message_and_status_2(cli, duopoly_file, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(duopoly_file, "game.csv")
    mg.Policy.uniform(random_game(0, horizon=1)).save("other.zip")
    status, out, err = cli(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err
    assert "Traceback" not in err


def test_help_does_not_import_the_numerical_libraries():
    code = "import sys, markovgames.cli.main; print(sorted({'numba', 'pandas', 'scipy'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_long_solve_and_saves_nothing(tmp_path):
    random_game(0, "competitive", states=20, players=2, actions=12, horizon=10**6).save(tmp_path / "game.zip")
    command = [sys.executable, "-m", "markovgames", "solve", "game.zip", "--concept", "ce", "--out", "policy.zip"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c) as process:
        wait_for_worker_thread(process)
        process.send_signal(signal.SIGINT)
        err = process.communicate(timeout=60)[1]
    assert (process.returncode, err.splitlines()[-1]) == (130, "interrupted")
    assert "Traceback" not in err
    assert [file.name for file in tmp_path.iterdir()] == ["game.zip"]


def test_ctrl_c_during_a_save_leaves_no_file(tmp_path):
    command = [sys.executable, "-m", "markovgames", "convert", "patrol:size=8", "game.xlsx"]
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=hear_ctrl_c) as process:
        while process.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])


def wait_for_worker_thread(process):
    while process.poll() is None and psutil.Process(process.pid).num_threads() < 2:
        time.sleep(0.05)


def test_commands_say_how_many_rows_of_a_table_end_the_game(cli, duopoly_file, tmp_path):
    path, policy, line = tmp_path / "blank.csv", tmp_path / "policy.zip", "1 of 12 rows can end the game"
    path.write_text(duopoly_file.read_text().replace("15,15,level", "15,15,"))
    for arguments in (["solve", path, "--out", policy], ["certify", path, policy, "--json"], ["info", path]):
        status, _, notes = cli(*arguments)
        assert status == 0 and f"note: in blank.csv, {line}" in notes
    assert line in str(mg.load(path)) and json.loads(cli("info", path, "--json")[1])["ending_rows"] == 1
    assert "end the game" not in "".join(cli("info", duopoly_file)[1:])


def test_results_describe_themselves_as_the_commands_do(cli, duopoly_file, tmp_path):
    game = mg.load(duopoly_file)
    solution = mg.solve(game)
    solution.policy.save(tmp_path / "policy.zip")
    commands = {game: ["info"], solution: ["solve"], solution.certificate: ["certify", tmp_path / "policy.zip"]}
    for result, (command, *files) in commands.items():
        assert cli(command, duopoly_file, *files)[1] == f"{result}\n"
        assert json.loads(cli(command, duopoly_file, *files, "--json")[1]) == result.to_dict()
