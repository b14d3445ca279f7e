"""When a stored run is reused, and when it is done again."""

import shutil
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import markovgames as mg
from markovgames.experiments import inputs
from markovgames.runtime import digests

SIMULATOR = """
import markovgames as mg
import model

class Lottery(mg.Simulator):
    def __init__(self):
        super().__init__([[1]], reward_range=(0, 9), horizon=1)

    def reset(self, rng):
        return 0

    def step(self, step, state, actions, rng):
        return [model.prize()], None
"""


@pytest.fixture
def play(tmp_path, monkeypatch):
    """Writes a user's files, and sweeps their simulator. Gives its value, and whether the run was reused."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def call(files):
        for name, text in ({"lottery.py": SIMULATOR} | files).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        invalidate_caches()
        try:
            table = mg.sweep(import_module("lottery").Lottery(), "learn", {"episodes": 20}, out="out", workers=1)
        finally:
            for name in ("lottery", "model", "config", "prizes"):
                sys.modules.pop(name, None)
        return round(table["value_0"][0], 9), table.attrs["reused"]

    return call


def test_a_constant_two_modules_away(play):
    assert play({"model.py": "import config\ndef prize(): return config.PRIZE", "config.py": "PRIZE = 1"}) == (1, 0)
    assert play({"config.py": "PRIZE = 1  # in euros"}) == (1, 1)
    assert play({"config.py": "PRIZE = 2"}) == (2, 0)


def test_a_file_that_is_read_during_play_but_not_one_that_is_written(play):
    model = "def prize():\n with open('prize') as file, open('log', 'a') as log:\n"
    model += "  log.write('.')\n  return int(file.read())"
    assert [play({"model.py": model, "prize": "1"}), play({"prize": "1"})] == [(1, 0), (1, 1)]
    assert play({"prize": "2"}) == (2, 0)


def test_a_file_that_changes_during_the_sweep(play):
    model = (
        "from pathlib import Path\nimport time\ndef prize():\n old = Path('prize').read_text()\n time.sleep(0.001)\n"
    )
    model += " Path('prize').write_text('2')\n return int(old)"
    assert play({"model.py": model, "prize": "1"})[1] == 0
    assert play({}) == (2, 0)


def test_a_package_that_is_reinstalled_under_the_same_version(play, tmp_path, monkeypatch):
    def install(prize):
        return {
            "site/prizes.py": f"def prize(): return {prize}",
            "site/prizes-1.dist-info/METADATA": "Name: prizes\nVersion: 1",
            "site/prizes-1.dist-info/RECORD": f"prizes.py,sha256={prize},21",
        }

    (tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(digests, "_INSTALLED", [tmp_path / "site", *digests._INSTALLED])
    inputs._providers.cache_clear()
    assert play(install(1) | {"model.py": "from prizes import prize"}) == (1, 0)
    assert [play(install(1)), play(install(2))] == [(1, 1), (2, 0)]


@pytest.fixture
def old_folder(tmp_path):
    """Version 0.1.0 stored every sweep below in it."""
    return shutil.copytree(Path(__file__).parents[1] / "fixtures" / "version1" / "sweep", tmp_path / "old")


@pytest.mark.parametrize(
    ("game", "task", "grid"),
    [
        ("forest", "solve", {"discount": [0.5, 0.9]}),
        (mg.games.chicken(), "solve", {"concept": "ce"}),
        (lambda fire: mg.games.forest(fire=fire), "solve", {"game.fire": 0.5}),
        ("chicken", "solve", {"select": [[1, 2]], "concept": "ce"}),
        ("forest", "learn", {"horizon": 3, "episodes": 300}),
    ],
    ids=["name", "game", "function", "weights", "learning"],
)
def test_sound_runs_of_the_first_version_are_reused_and_agree_with_new_ones(old_folder, game, task, grid):
    stored, fresh = (mg.sweep(game, task, grid, out=out, workers=1) for out in (old_folder, None))
    assert stored.attrs["reused"] == len(fresh)
    assert_frame_equal(stored.drop(columns="seconds"), fresh.drop(columns="seconds"))


def test_runs_that_the_first_versions_faults_may_have_touched_are_done_again(old_folder, duopoly_file):
    transitions = np.array([[[1, 0], [0, 1]], [[0, 1], [0, 1]], [[1, 0], [0, 1]]], float)
    penalised = mg.interop.from_mdptoolbox(transitions, np.array([[1, 0, -1e9], [5, 5, 5]]), 0.95)
    for game, grid in [
        (penalised, {}),
        (duopoly_file, {"horizon": 2}),
        ("chicken", {"concept": "nash", "method": "logit"}),
        ("chicken", {"concept": "nash", "select": [[1, 2]]}),
    ]:
        assert mg.sweep(game, "solve", grid, out=old_folder, workers=1).attrs["reused"] == 0
