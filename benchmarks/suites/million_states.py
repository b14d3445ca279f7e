"""Peak memory of building, solving and certifying a million states (3×3 actions, 3 successors, horizon 10)."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row
from benchmarks.workloads import random_game, random_rows


def resident(field):
    """Bytes, from Linux's own count."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(seed, family, concept):
    rng = np.random.default_rng(seed)
    assert mg.solve(random_game(rng, 2, (3, 3), horizon=2), concept).certificate.gap < 1e-6  # load the kernels
    arrays = random_rows(rng, 1_000_000, (3, 3), 3, family)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, times = resident("VmRSS"), [time.perf_counter()]
    game = mg.Game.from_rows(*arrays, horizon=10)
    times.append(time.perf_counter())
    solution = mg.solve(game, concept)
    times.append(time.perf_counter())
    assert solution.certificate.perfect_gap <= solution.bound
    times.append(time.perf_counter())
    peak = (resident("VmHWM") - before) / game.nbytes
    return (
        f"{game.nbytes / 1e6:.0f} MB",
        f"{solution.policy.nbytes / 1e6:.0f} MB",
        *map(duration, np.diff(times)),
        ratio(peak),
    )


def run(seed):
    header(
        "payoffs",
        "concept",
        "game",
        "policy",
        "build",
        "solve",
        "certify",
        "peak / game, beyond the caller's arrays",
    )
    for family, concept in (("random", "cce"), ("competitive", "cce"), ("competitive", "ce")):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            row(family, concept.upper(), *fresh.submit(measure, seed, family, concept).result())
