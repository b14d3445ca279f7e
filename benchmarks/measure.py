"""Timing, and printing results as Markdown."""

import statistics
import time


def timed(function, budget=0.5, warm_up=True):
    """(median seconds, result). Calls repeat until `budget` is spent; a first call warms caches."""
    if warm_up:
        function()
    times, started = [], time.perf_counter()
    while not times or time.perf_counter() - started < budget:
        before = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - before)
    return statistics.median(times), result


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}" if seconds / size < 999 else f"{seconds / size:,.0f} {unit}"


def ratio(value):
    return f"{value:,.0f}×" if value >= 20 else f"{value:.1f}×" if value >= 2 else f"{value:.2f}×"


def header(*columns):
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def summary(name, ratios):
    print(
        f"- {name}: geometric mean {ratio(statistics.geometric_mean(ratios))}, from {ratio(min(ratios))} to "
        f"{ratio(max(ratios))}"
    )
