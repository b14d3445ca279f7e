"""Ragged data as one flat array: run k is `entries[starts[k]:starts[k + 1]]`."""

import numpy as np


def run_of(starts: np.ndarray, entry: int) -> int:
    """Which run of a flat array holds `entry`."""
    return int(np.searchsorted(starts, entry, side="right")) - 1


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Where each run of a flat array starts, and where the last ends."""
    starts = np.zeros(sizes.size + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def ranges(firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`arange(first, first + size)` for each pair, joined."""
    starts = starts_of(sizes)
    return np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], sizes)


def frozen(array: np.ndarray) -> np.ndarray:
    array.setflags(False)  # type: ignore[call-arg]  # write=False takes twice as long
    return array


def draw_from_runs(
    probabilities: np.ndarray, firsts: np.ndarray, stops: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One entry drawn from each run. Where the run's probabilities fall short of 1, the rest draws its stop."""
    left = rng.random(len(firsts))
    drawn = firsts.astype(np.int64)
    searching = np.flatnonzero(drawn < stops)
    while len(searching):
        left[searching] -= probabilities[drawn[searching]]
        searching = searching[left[searching] >= 0]
        drawn[searching] += 1
        searching = searching[drawn[searching] < stops[searching]]
    return drawn
