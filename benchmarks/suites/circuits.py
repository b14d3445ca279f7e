"""Compiling circuits, and the time to a stationary and to a nonstationary CCE of their games. Writes circuits.png."""

import time
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, timed
from markovgames.hardness import Circuit, compile_circuit, random_circuit

SIZES = [10, 30, 100, 300, 1000, 3000]
CIRCUITS, TIME_LIMIT = 5, 10
PICTURE = Path(__file__).parents[2] / "docs" / "images" / "circuits.png"
SOLVERS = {
    "nonstationary": {},
    "stationary, default": {"stationary": True, "time_limit": TIME_LIMIT},
    "stationary, mip": {"stationary": True, "time_limit": TIME_LIMIT, "method": "mip"},
}


def seconds_to_solve(compiled, options):
    started = time.perf_counter()
    try:
        solution = mg.solve(compiled.game, eps=compiled.eps, **options)
    except mg.NotConverged:
        return np.inf
    seconds = time.perf_counter() - started
    assert solution.certificate.perfect_gap <= compiled.eps
    assert not options or max(compiled.circuit.errors(compiled.decode(solution.policy)).values()) <= 0.01
    return seconds


def run(seed):
    header("step", "10,000 gates", "100,000 gates", "ratio")
    circuits = [random_circuit(gates, seed=seed) for gates in (10_000, 100_000)]
    for name, function, inputs in (
        ("parse", Circuit.parse, map(str, circuits)),
        ("compile", compile_circuit, circuits),
    ):
        small, large = (timed(partial(function, each), 1)[0] for each in inputs)
        row(name, duration(small), duration(large), ratio(large / small))

    print(f"\nThe median (and longest) of {CIRCUITS} random circuits, with a time limit of {TIME_LIMIT} s\n")
    header("gates", *SOLVERS)
    for options in SOLVERS.values():
        seconds_to_solve(compile_circuit(random_circuit(30)), options)
    times = np.empty((len(SIZES), len(SOLVERS), CIRCUITS))
    for gates, cells in zip(SIZES, times, strict=True):
        games = [compile_circuit(random_circuit(gates, seed=seed + number)) for number in range(CIRCUITS)]
        cells[:] = [[seconds_to_solve(game, options) for game in games] for options in SOLVERS.values()]
        row(f"{gates:,}", *(f"{_shown(np.median(cell))} ({_shown(cell.max())})" for cell in cells))
    _plot(np.minimum(times, TIME_LIMIT))


def _shown(seconds):
    return duration(seconds) if seconds < np.inf else "not solved"


def _plot(times):
    ax = Figure((7, 4), dpi=100, layout="constrained").add_subplot()
    for name, seconds in zip(SOLVERS, times.transpose(1, 0, 2), strict=True):
        ax.loglog(SIZES, np.median(seconds, axis=1), "o-", label=name)
        ax.fill_between(SIZES, seconds.min(axis=1), seconds.max(axis=1), alpha=0.2)
    ax.axhline(TIME_LIMIT, color="grey", linestyle=":", label="time limit")
    ax.set(xlabel="gates", ylabel="seconds", title=f"Time to a CCE: median and range of {CIRCUITS} random circuits")
    ax.legend(frameon=False)
    ax.figure.savefig(PICTURE)
