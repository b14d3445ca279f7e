"""Loading a million-row CSV as a checked game, against `pandas.read_csv` alone on the same file."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, summary, timed
from benchmarks.workloads import random_rows

ROWS = 1_000_000

# (name, actions, successors, whether labels are words, layout)
CASES = [
    ("one successor, numbered", (4, 4), 1, False, "to_state"),
    ("one successor, named", (4, 4), 1, True, "to_state"),
    ("lists of three successors", (4, 4), 3, True, "to_state"),
    ("an MDP with lists of two", (4,), 2, False, "to_state"),
    ("ten phi columns", (50, 50, 40), 10, True, "phi"),
]


def make_game(rng, rows, shape, successors, named):
    states = max(1, rows // int(np.prod(shape)))
    labels = {
        "states": [f"state_{state}" for state in range(states)],
        "action_labels": [[f"move_{action}" for action in range(count)] for count in shape],
    }
    return mg.Game.from_rows(*random_rows(rng, states, shape, successors), discount=0.95, **(labels if named else {}))


def run(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    header("transitions", "rows", "states", "file", "pandas.read_csv", "markovgames.load", "ours / pandas")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "game.csv"
        for name, shape, successors, named, layout in CASES:
            game = make_game(rng, rows, shape, successors, named)
            game.save(path, layout=layout)
            # The delta row makes a column of numbered states mixed, of which pandas warns.
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                theirs, frame = timed(lambda: pd.read_csv(path), budget=2)
            ours, loaded = timed(lambda: mg.load(path), budget=2)
            assert len(frame) == game.num_rows + 1 and loaded.spaces.difference(game.spaces) is None
            assert np.allclose(loaded.rewards, game.rewards, rtol=1e-12, atol=0)
            assert abs(loaded.transitions - game.transitions).max() < 1e-12
            ratios.append(ours / theirs)
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            row(
                name,
                f"{game.num_rows:,}",
                f"{game.num_states:,}",
                size,
                duration(theirs),
                duration(ours),
                ratio(ratios[-1]),
            )
    print()
    summary("load over pandas.read_csv (target: at most 3×)", ratios)
