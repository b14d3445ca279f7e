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
