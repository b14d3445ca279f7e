"""The Pakes–McGuire model against compiled Gauss–Seidel, seven firms' memory, and how often `solve` succeeds."""

import statistics
import subprocess
import sys
import time

import numpy as np

import markovgames as mg
from benchmarks.industry_loop import gauss_seidel
from benchmarks.measure import duration, header, ratio, row, timed

_SEVEN_FIRMS = """
import time, markovgames as mg
from pathlib import Path
started = time.perf_counter()
solution = mg.solve(mg.games.pakes_mcguire(7))
peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(time.perf_counter() - started, 1024 * int(peak), solution.bound)
"""


def run(seed):
    speed()
    seconds, peak, bound = map(float, subprocess.check_output([sys.executable, "-c", _SEVEN_FIRMS]).split())
    print(f"\n- seven firms, built and solved: {duration(seconds)}, {peak / 1e9:.2f} GB, gap at most {bound:.1e}\n")
    success(seed)


def speed(sizes=(3, 4, 5, 6)):
    """The loop runs to a change of 1e-8, and proves nothing. `solve` must prove the bound of the loop's answer."""
    gauss_seidel(small := mg.games.pakes_mcguire(2), 1e-8)
    mg.solve(small)
    header("firms", "states", "eps", "Gauss–Seidel", "solve", "speed-up, target 5× at 5 and 6 firms", "on one thread")
    for firms in sizes:
        game = mg.games.pakes_mcguire(firms)
        theirs, (value, investment, stay, sweeps) = timed(lambda game=game: gauss_seidel(game, 1e-8), warm_up=False)
        eps = mg.certify(game, mg.IndustryPolicy(game, investment, stay=stay, value=value)).bounds.max()
        ours, solution = timed(lambda game=game, eps=eps: mg.solve(game, eps=eps), budget=3, warm_up=False)
        alone, _ = timed(lambda game=game, eps=eps: mg.solve(game, eps=eps, threads=1), warm_up=False)
        assert solution.bound <= eps and abs(solution.values - value).max() < 1e-5
        times = f"{duration(theirs)}, {sweeps} sweeps", f"{duration(ours)}, {solution.stats['sweeps']} sweeps"
        row(firms, f"{game.num_states:,}", f"{eps:.1e}", *times, ratio(theirs / ours), ratio(theirs / alone))


def success(seed, count=200):
    header("three firms", "proved", "needed damping", "median", "longest")
    for family in (private_draws, certain_scrap_and_setup, finite_actions):
        rng, seconds, steps = np.random.default_rng(seed), [], []
        for _ in range(count):
            game, started = family(rng), time.perf_counter()
            try:
                steps.append(mg.solve(game, time_limit=5).stats["damped"])
            except mg.NotConverged:
                continue
            seconds.append(time.perf_counter() - started)
        times = map(duration, (statistics.median(seconds), max(seconds)))
        row(family.__name__.replace("_", " "), f"{len(steps)} of {count}", sum(steps), *times)


def private_draws(rng, levels=19):
    scrap = rng.uniform(0, 2)
    setup = scrap + rng.uniform(0, 3)
    return mg.games.pakes_mcguire(
        levels=levels,
        discount=rng.uniform(0.8, 0.98),
        efficiency=0.5 * 30 ** rng.random(),
        depreciation=rng.uniform(0.05, 0.9),
        entry_level=int(rng.integers(2, 7)),
        scrap=(scrap, scrap + 10 ** rng.uniform(-1.5, 0.5)),
        setup=(setup, setup + 10 ** rng.uniform(-1.5, 0.5)),
        shocks=str(rng.choice(["common", "independent"])),
        market_size=rng.uniform(2, 15),
    )


def certain_scrap_and_setup(rng):
    game = private_draws(rng)
    return game.replace(scrap=game.scrap[0], setup=game.setup[1])


def finite_actions(rng, levels=10):
    """Two to six investments on a grid, with which an equilibrium often has to be mixed."""
    game, up = private_draws(rng, levels), np.eye(levels, k=1)
    up[-1, -1] = 1
    grid = np.linspace(0, rng.uniform(1, 3), rng.integers(2, 7)).tolist()
    odds = {x: game.efficiency * x for x in grid}
    return game.replace(actions={x: (x, (np.eye(levels) + odds[x] * up) / (1 + odds[x])) for x in grid})
