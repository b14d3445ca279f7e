"""Every public function and command at one size and at ten times it. Time should grow about tenfold, or less."""

import contextlib
import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import linprog

import markovgames as mg
from benchmarks import operations
from benchmarks.compiled_simplex import count_constraints, write_incentives
from benchmarks.measure import duration, header, ratio, row, timed


def attempt(work):
    try:
        work()
    except mg.NotConverged:
        return ", not solved"
    return ""


def run(seed):
    header("small job", "time", "over one SciPy linprog")
    game, rows = mg.games.chicken(), np.zeros((count_constraints((2, 2), "ce"), 4))
    write_incentives(game.rewards.T.copy(), np.array([2, 2]), True, rows)
    yardstick, _ = timed(partial(linprog, -game.rewards.sum(axis=1), rows, np.zeros(4), np.ones((1, 4)), [1]))
    row("linprog of chicken's CE", duration(yardstick), "")
    for name, small in (("chicken", game), ("matching pennies", mg.games.matching_pennies())):
        for concept in ("cce", "ce", "nash"):
            seconds, _ = timed(lambda: mg.solve(small.replace(), concept))  # noqa: B023
            row(f"solve {name}, {concept}", duration(seconds), ratio(seconds / yardstick))

    print()
    header("operation", "size", "time", "at ten times the size", "growth")
    with tempfile.TemporaryDirectory() as folder:
        for group, unit, size in operations.GROUPS:
            times = {}
            for scale in (1, 10):
                for name, work in group(seed, scale * size, Path(folder)):
                    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                        times.setdefault(name, []).append(timed(partial(attempt, work), 0.2, warm_up=scale == 1))
            for name, ((small, _), (large, remark)) in times.items():
                row(name, f"{size:,} {unit}", duration(small), duration(large) + remark, ratio(large / small))
