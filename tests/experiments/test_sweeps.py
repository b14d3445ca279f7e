import json
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import pandas as pd
import psutil
import pytest
from pandas.testing import assert_frame_equal

import markovgames as mg
from learning_aids import PlayedGame, Recorder
from markovgames.experiments.sources import digest
from signals import hear_ctrl_c

SPEC = """
game = "forest:fire=0.2"
task = "learn"
[grid]
horizon = [5]
game.states = [3, 4]
episodes = 400_000
seed = [0, 1, 2, 3, 4, 5, 6, 7]
"""


def untimed(table):
    return table.drop(columns="seconds")


def wait_until(condition):
    end = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.005)


@pytest.fixture(scope="module")
def spec_and_serial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    (folder / "spec.toml").write_text(SPEC)
    mg.sweep(*mg.experiments.read_spec(folder / "spec.toml"), out=folder, workers=1)
    return folder / "spec.toml", untimed(pd.read_csv(folder / "results.csv"))


def start_sweep(spec, out, *options):
    command = [sys.executable, "-m", "markovgames", "sweep", spec, "--out", out, *options]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c)
    wait_until(lambda: len(list(out.glob("runs/*.json"))) >= 3 or process.poll() is not None)
    return process


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_rows_are_what_the_direct_calls_give(duopoly_file):
    table = mg.sweep(duopoly_file, "solve", {"horizon": [2, 5], "concept": ["cce", "ce"]}, workers=1)
    assert list(zip(table["horizon"], table["concept"], strict=True)) == [(2, "cce"), (2, "ce"), (5, "cce"), (5, "ce")]
    for row in table.itertuples():
        certificate = mg.solve(mg.load(duopoly_file, horizon=row.horizon), row.concept).certificate
        assert [row.gap, row.gap_kind, row.value_north, row.value_south] == [
            certificate.gap,
            "exact",
            *certificate.value,
        ]
    row = mg.sweep("forest", "learn", {"episodes": 500, "seed": 3, "rate": 2, "game.states": 4}).iloc[0]
    assert row["gap"] == mg.learn(mg.games.forest(states=4), episodes=500, seed=3, rate=2).gap


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_sweep_leaves_no_workers_and_resumes(spec_and_serial, tmp_path, cli, stop):
    spec, serial = spec_and_serial
    endless = tmp_path / "endless.toml"  # so that the sweep cannot finish before the signal, however late that comes
    endless.write_text(SPEC.replace("episodes = 400_000", "episodes = [400_000, 100_000_000_000]"))
    process = start_sweep(endless, tmp_path, "--workers", "2")
    workers = process.children()
    process.send_signal(stop)
    errors = process.communicate()[1]
    wait_until(lambda: all(map(has_ended, workers)))
    assert len(workers) >= 2 and (stop == signal.SIGKILL or errors == "interrupted\n")
    kept = {file: file.stat().st_mtime_ns for file in tmp_path.glob("runs/*.json")}
    status, _, notes = cli("sweep", spec, "--out", tmp_path, "--workers", 1)
    assert status == 0 and 3 <= len(kept) < 16 and f"{len(kept)} were there already" in notes
    assert all(file.stat().st_mtime_ns == written for file, written in kept.items())
    assert_frame_equal(untimed(pd.read_csv(tmp_path / "results.csv")), serial, check_exact=True)


def test_a_dask_cluster_that_loses_a_worker_gives_the_serial_results(spec_and_serial, tmp_path):
    spec, serial = spec_and_serial
    dask, contact = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    quiet = {"cwd": tmp_path, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen([*dask, "scheduler", *private, "--port", "0", "--scheduler-file", contact], **quiet)]
    try:
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        worker = [*dask, "worker", address, *private, "--nthreads", "1", "--no-nanny"]
        processes += [subprocess.Popen(worker, **quiet) for _ in range(2)]
        from distributed import Client

        with Client(address) as client:
            client.wait_for_workers(2)
            sweep = start_sweep(spec, tmp_path / "out", "--scheduler", address)
            processes[1].kill()
            assert len(list(tmp_path.glob("out/runs/*.json"))) < 16
            assert sweep.communicate() and sweep.returncode == 0
            assert_frame_equal(untimed(pd.read_csv(tmp_path / "out/results.csv")), serial, check_exact=True)
            grid = {"episodes": 20, "method": [[mg.learning.make_agent]], "horizon": 2}
            assert mg.sweep(lambda: mg.games.forest(), "learn", grid, scheduler=client)["error"].isna().all()
            table = mg.sweep(lambda tag: mg.games.chicken(), "solve", {"game.tag": [Unloadable(), 1]}, scheduler=client)
            assert table["error"].isna().tolist() == [False, True]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_failed_runs_and_dead_workers_are_rows_and_the_rest_go_on(tmp_path):
    def build(states):
        with (tmp_path / "built").open("a") as file:
            file.write(f"{os.getpid()} {states}\n")
        return os._exit(1) if states == 0 else mg.games.forest(states=states)

    table = mg.sweep(build, "solve", {"seed": [0, 1, 2], "game.states": [1, 3], "horizon": 2}, workers=2)
    assert table["error"].fillna("").tolist() == ["states must be at least 2, not 1", ""] * 3
    builds = [line for line in (tmp_path / "built").read_text().splitlines() if line.endswith(" 3")]
    assert len(builds) == len(set(builds)) <= 2
    table = mg.sweep(build, "solve", {"game.states": [0, 3, 4], "horizon": 2}, workers=2)
    assert "died" in table["error"][0] and table["gap"].tolist()[1:] == [0, 0]


class Unloadable:
    def __call__(self):
        return mg.games.chicken()

    def __reduce__(self):
        return int, ("no number",)


def test_what_cannot_reach_a_worker_fails_only_its_own_runs():
    def build(tag):
        return sys.exit(3) if tag == "quit" else mg.games.chicken()

    lock = threading.Lock()
    errors = mg.sweep(build, "solve", {"game.tag": [Unloadable(), 1, lock, "quit", 2]}, workers=2)["error"]
    assert errors.isna().tolist() == [False, True, False, False, True] and errors[3] == "SystemExit: 3"
    assert "parameter cannot be sent to a worker (ValueError" in errors[0] and "lock" in errors[2]
    errors = mg.sweep(lambda make=Unloadable(): make(), "solve", {"seed": [0, 1]}, workers=2)["error"]  # noqa: B008
    assert errors.str.startswith("the game cannot be sent to a worker (ValueError").tolist() == [True, True]
    with pytest.raises(mg.InvalidInput, match=r"the game cannot be sent.*workers=1"):
        mg.sweep(lambda: lock, "solve", {"seed": [0, 1]}, workers=2)


def test_a_failed_run_leaves_counts_whole_and_a_bad_address_is_named(cli, tmp_path):
    (spec := tmp_path / "spec.toml").write_text('game = "forest"\ntask = "solve"\ngrid.discount = [0.5, 1.5]')
    status, text, notes = cli("sweep", spec, "--out", tmp_path, "--workers", 1)
    assert (status, text.split()[-1], "1 run failed" in notes) == (0, "-", True)
    assert ",policy-iteration,1," in (tmp_path / "results.csv").read_text()
    assert "tcp://HOST:8786" in cli("sweep", spec, "--out", tmp_path, "--scheduler", "nowhere://x")[2]


def test_an_unproved_policy_keeps_its_gap_beside_the_error():
    row = mg.sweep("nosde", "solve", {"stationary": True, "method": "backward-induction"}).iloc[0]
    assert row["error"].startswith("NotConverged") and row["policy_steps"] > 1 and row["gap"] < 1e-5


def test_only_changed_runs_are_done_again(duopoly_file, tmp_path):
    file, out = tmp_path / "game.csv", tmp_path / "out"

    def reused(game, **grid):
        return mg.sweep(game, "solve", grid, out=out, workers=1).attrs["reused"]

    def read():
        return mg.load(file)

    file.write_text(duopoly_file.read_text())
    assert [reused(file, horizon=[1, 2]), reused(file, horizon=[2, 3]), reused(file, horizon=2, concept="ce")] == [
        0,
        1,
        0,
    ]
    assert [reused(read, horizon=2), reused(read, horizon=2)] == [0, 1]
    file.write_text(duopoly_file.read_text().replace("15,15", "15,16"))
    assert [reused(file, horizon=[1, 2]), reused(read, horizon=2), reused(read, horizon=2)] == [0, 0, 1]
    for record in out.glob("runs/*.json"):
        record.write_text(record.read_text()[:20])
    assert reused(read, horizon=2) == 0


AGENT = """
import markovgames as mg
from markovgames.experiments.sources import digest
RATE = {rate}
def helper(state):
    return {action} * RATE
class Mine(mg.Agent):
    def act(self, step, state):
        super().begin_episode()
        return helper(state)
print(digest([Mine, mg.games.chicken()]))
"""


def test_a_users_code_is_known_by_what_it_does_in_any_process(capsys):
    def of(**changes):
        exec(AGENT.format(**{"rate": 1, "action": 0} | changes), {"__name__": "notebook"})
        return capsys.readouterr().out

    elsewhere = subprocess.check_output([sys.executable, "-c", AGENT.format(rate=1, action=0)], text=True)
    assert of() == of() == elsewhere
    assert len({of(), of(rate=2), of(action=1)}) == 3
    assert digest(partial(Recorder, rate=1)) != digest(partial(Recorder, rate=2))
    unreadable = (step for step in range(2))
    assert digest(unreadable) != digest(unreadable)


def test_a_users_agent_and_simulator(tmp_path):
    game = mg.games.forest(horizon=3)
    for reused in (0, 2):
        table = mg.sweep(game, "learn", {"method": [Recorder, "probing"], "episodes": 50}, out=tmp_path, workers=1)
        assert (table["method"].tolist(), table.attrs["reused"]) == (["Recorder", "probing"], reused)
    assert table["gap"][0] == mg.certify(game, mg.Policy.uniform(game)).gap
    assert mg.sweep(PlayedGame(game, (0, 4)), "learn", {"episodes": 50})["gap_kind"][0] == "exact"


def test_formulas_stay_text_and_other_files_stay_whole(tmp_path):
    mg.sweep(lambda name: mg.games.chicken(), "solve", {"game.name": ["=1+1"]}, out=tmp_path / "new")
    assert "\n'=1+1," in (tmp_path / "new" / "results.csv").read_text()
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(mg.InvalidInput, match="would be overwritten"):
        mg.sweep("chicken", out=tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed", "sead", "did you mean 'seed'"),
        ("game.states", "game.state", "did you mean 'game.states'"),
        ("horizon = [5]", 'method = ["probing", "v-lerning"]', "did you mean 'v-learning'"),
        ("horizon = [5]", 'method = ["probing", "spocmar"]\nrounds = 5', "with the method probing"),
        ("task", "tsak", "did you mean 'task'"),
        ('"learn"', '"lean"', "did you mean 'learn'"),
        ("forest", "forrest", "did you mean forest"),
        ("forest:fire=0.2", "absent.csv", "No such file"),
        ("episodes = 400_000", "", "needs a budget"),
        ("[5]", "[]", "horizon has no values"),
        ("[5]", "[5", "line 6"),
        ("[5]", str(list(range(1, 10_000))), "more than 100,000 combinations"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_spec_is_refused_before_any_run(cli, tmp_path, old, new, message):
    (tmp_path / "spec.toml").write_text(SPEC.replace(old, new))
    status, _, errors = cli("sweep", tmp_path / "spec.toml", "--out", tmp_path / "out")
    assert (status, (tmp_path / "out").exists()) == (2, False)
    assert message in errors
