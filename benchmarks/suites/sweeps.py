"""`markovgames sweep` with two workers against one, on runs of a second or more. Starting the workers is timed too."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.measure import duration, header, ratio, row, timed

RUNS = 40
SPEC = """
game = "random_game:states=20,horizon=10,seed={seed}"
task = "learn"
grid = {{ episodes = 4_000_000, seed = {seeds} }}
"""


def run(seed):
    with tempfile.TemporaryDirectory() as folder:
        spec, tables, times = Path(folder) / "spec.toml", [], []

        def sweep(workers, out):
            command = [sys.executable, "-m", "markovgames", "sweep", spec, "--out", out, "--workers", str(workers)]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            return pd.read_csv(Path(folder) / out / "results.csv")

        spec.write_text(SPEC.format(seed=seed, seeds=[0]))
        sweep(1, "compiling")
        spec.write_text(SPEC.format(seed=seed, seeds=list(range(RUNS))))
        header("workers", "runs", "median run", "whole command", "speed-up")
        for workers in (1, 2):
            seconds, table = timed(partial(sweep, workers, f"out{workers}"), warm_up=False)
            tables.append(table), times.append(seconds)
            row(workers, RUNS, duration(table["seconds"].median()), duration(seconds), ratio(times[0] / seconds))
        assert tables[0]["gap"].equals(tables[1]["gap"])
