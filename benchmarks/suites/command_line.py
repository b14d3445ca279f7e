"""`markovgames solve` on a small table, against the time to import its libraries."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import duration, header, ratio, row, timed

EXAMPLE = Path(__file__).parents[2] / "examples" / "duopoly.csv"


def python(*arguments, **environment):
    return lambda: subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, check=True, capture_output=True
    )


def run(seed):
    imports, _ = timed(python("-c", "import numba, pandas, scipy.sparse"), 3)
    header("run", "time", "over the imports")
    row("import numba, pandas, scipy.sparse", duration(imports), "")
    with tempfile.TemporaryDirectory() as cache:
        solve = python("-m", "markovgames", "solve", EXAMPLE, NUMBA_CACHE_DIR=cache)
        for name, budget in (("first solve, compiling", 0), ("later solves", 5)):
            seconds, _ = timed(solve, budget, warm_up=False)
            row(name, duration(seconds), ratio(seconds / imports))
