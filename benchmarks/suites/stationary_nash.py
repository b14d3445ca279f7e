"""Stationary Nash equilibria at gap 1e-7, against sgamesolver's `LogTracing` on its own random games.

sgamesolver needs an environment of its own, whose interpreter goes in SGAMESOLVER_PYTHON:

    python3 -m venv /tmp/sgamesolver
    /tmp/sgamesolver/bin/pip install "numpy<2" "cython<3.1" setuptools wheel scipy pandas matplotlib
    /tmp/sgamesolver/bin/pip install --no-build-isolation sgamesolver
    export SGAMESOLVER_PYTHON=/tmp/sgamesolver/bin/python

The last row is the 8,000-state oligopoly, against sgamesolver's time for 100 states, 2 players and 4 actions.
"""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, summary, timed

# (states, players, actions)
CASES = [(20, 2, 2), (20, 2, 4), (20, 2, 8), (50, 2, 4), (100, 2, 2), (100, 2, 4), (20, 3, 2), (20, 3, 4), (50, 3, 2)]
_YARDSTICK = (100, 2, 4)


def run_sgamesolver(python, case, seed):
    """(game, seconds, its policy or None if it failed)"""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "result.npz"
        script = Path(__file__).parents[1] / "sgamesolver_run.py"
        subprocess.run([python, script, *map(str, (*case, seed)), file], check=True, stdout=subprocess.DEVNULL)
        with np.load(file) as result:
            game = mg.Game.from_arrays(result["rewards"], result["transitions"], discount=0.95)
            policy = mg.Policy.product(game, result["strategies"]) if "strategies" in result else None
            return game, float(result["seconds"]), policy


def solve_afresh(game, **options):
    """A copy of the game keeps nothing that an earlier solve computed."""
    return mg.solve(game.replace(), "nash", stationary=True, **options)


def run(seed):
    if not (python := os.environ.get("SGAMESOLVER_PYTHON")):
        print("skipped: set SGAMESOLVER_PYTHON, as benchmarks/suites/stationary_nash.py explains")
        return
    speeds, times = [], {}
    header("states", "players", "actions", "sgamesolver", "its gap", "ours", "our gap", "method", "speed-up")
    for number, case in enumerate(CASES):
        game, times[case], policy = run_sgamesolver(python, case, seed + number)
        ours, solution = timed(partial(solve_afresh, game, eps=1e-7))
        gap = solution.certificate.perfect_gap
        assert gap <= 1e-7
        theirs = f"{mg.certify(game, policy, 'nash').perfect_gap:.0e}" if policy else "failed"
        speeds.append(times[case] / ours)
        row(*case, duration(times[case]), theirs, duration(ours), f"{gap:.0e}", solution.method, ratio(speeds[-1]))
    ours, solution = timed(partial(solve_afresh, mg.games.oligopoly(firms=3, levels=20)))
    gap = solution.certificate.perfect_gap
    assert gap <= solution.eps.min()
    yardstick = times[_YARDSTICK]
    row(
        "8,000",
        3,
        3,
        f"({duration(yardstick)})",
        "",
        duration(ours),
        f"{gap:.0e}",
        solution.method,
        ratio(yardstick / ours),
    )
    print()
    summary("random games", speeds)
