"""Files that format version 1 wrote."""

import shutil
from pathlib import Path

import pytest

import markovgames as mg

FOLDER = Path(__file__).parents[1] / "fixtures" / "version1"


@pytest.fixture
def game():
    return mg.load(FOLDER / "game.zip")


def test_the_game(game):
    assert (game.states, game.players, game.spaces.menu(1, 1)) == (("é", (1, 2)), ("a", "b"), ("keep", "send"))
    assert game.rewards.tolist() == [[1, 0], [0, 3], [3, 1], [0, 0]]
    assert game.transitions.toarray().tolist() == [[1, 0], [0, 1], [0, 1], [1, 0]]
    assert (game.discount.tolist(), game.horizon, game.initial.tolist()) == ([0.75, 0.75], 3, [1, 0])
    assert game.layer().noise == mg.Bernoulli(0, 3)


def test_the_policies(game):
    supports, mixtures, history = (
        mg.load_policy(FOLDER / f"{name}.zip", game) for name in ("supports", "mixtures", "history")
    )
    assert (supports.num_steps, mg.certify(game, supports).perfect_gap) == (3, 0)
    assert mixtures.marginals().tolist() == [0.25, 0.75, 1, 1, 0.125, 0.875]
    assert history.bound(game).value == pytest.approx([1.90612147, 2.81147766])


def test_the_checkpoint_resumes(game, tmp_path):
    class Watcher:
        first = None

        def advanced(self, task, done, total):
            self.first = self.first or done

        def compiling(self):
            pass

    with mg.observe(watcher := Watcher()):
        run = mg.learn(game, episodes=4000, checkpoint=shutil.copy(FOLDER / "checkpoint.zip", tmp_path))
    assert watcher.first > 1000 and run.episodes == 4000 and run.gap < 0.05
