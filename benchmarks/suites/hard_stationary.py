"""How often stationary Nash succeeds: small games of awkward families, and the oligopoly with other parameters."""

import multiprocessing
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import markovgames as mg
from benchmarks.hard_games import FAMILIES, hard_game
from benchmarks.measure import duration, header, row
from benchmarks.suites.million_states import resident

GAMES_PER_FAMILY = 84
VARIANTS = [
    {},
    {"depreciation": 0.3},
    {"depreciation": 0.5},
    {"depreciation": 0.8},
    {"discount": 0.85},
    {"discount": 0.95},
    {"discount": 0.99},
    {"efficiency": 1.5},
    {"efficiency": 6},
    {"market_size": 2},
    {"market_size": 10},
    {"cost": 3},
    {"investments": (0, 1)},
    {"levels": 14, "investments": (0, 0.25, 0.5, 1, 2)},
    {"firms": 4, "levels": 8},
]


def attempt(game):
    """(the method that succeeded or "failed", seconds, gap)"""
    started = time.perf_counter()
    try:
        solution = mg.solve(game, "nash", stationary=True)
    except mg.NotConverged as failure:
        return "failed", time.perf_counter() - started, failure.gap
    seconds = time.perf_counter() - started
    assert (solution.certificate.gaps <= solution.eps).all()
    return solution.method, seconds, solution.certificate.perfect_gap


def solve_variant(variant):
    attempt(mg.games.oligopoly(firms=3, levels=8))  # load the kernels
    method, seconds, gap = attempt(mg.games.oligopoly(**{"firms": 3, "levels": 20, **variant}))
    return method, duration(seconds), f"{gap:.0e}", f"{resident('VmHWM') / 1e6:.0f} MB"


def run(seed):
    header("family", "solved", "by", "median time", "longest")
    for family in FAMILIES:
        methods, seconds, _ = zip(*(attempt(hard_game(family, seed + n)) for n in range(GAMES_PER_FAMILY)), strict=True)
        shares = ", ".join(f"{method} {count}" for method, count in Counter(methods).most_common())
        solved = f"{len(methods) - methods.count('failed')} of {len(methods)}"
        row(family, solved, shares, duration(sorted(seconds)[len(seconds) // 2]), duration(max(seconds)))
    print()
    header("oligopoly of 3 firms and 20 levels, but for", "method", "time", "gap", "peak memory of the process")
    for variant in VARIANTS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            changes = ", ".join(f"{name}={value}" for name, value in variant.items())
            row(changes or "nothing", *fresh.submit(solve_variant, variant).result())
