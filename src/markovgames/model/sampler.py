"""Drawing from a distribution that is a run of a flat array. Every simulation and learner draws with these."""

import numpy as np

from markovgames.runtime.compilation import inlined, int64, kernel, uint64

_SHORT_RUN = 16  # reading up to this many entries costs less than mispredicting where to stop


@inlined
def draw_entry(probabilities: np.ndarray, first: int, stop: int, uniform: float) -> int:
    """The entry of a run that `uniform` picks, or `stop` if the run's probabilities fall short of it."""
    drawn, entries = first, range(uint64(first), uint64(stop))
    if stop - first <= _SHORT_RUN:
        for entry in entries:
            uniform -= probabilities[entry]
            drawn += uniform >= 0
        return drawn
    for entry in entries:
        if uniform < probabilities[entry]:
            return int64(entry)
        uniform -= probabilities[entry]
    return stop


@inlined
def draw_action(probabilities: np.ndarray, first: int, count: int, uniform: float) -> int:
    """An index below `count`, from the distribution that starts at `first`. The last takes what rounding leaves."""
    return draw_entry(probabilities, first, first + count - 1, uniform) - first


@kernel
def draw_index(probabilities: np.ndarray, uniform: float) -> int:
    return draw_action(probabilities, 0, len(probabilities), uniform)


@kernel
def _draw_each(probabilities: np.ndarray, entries: np.ndarray, stops: np.ndarray, uniforms: np.ndarray) -> None:
    for run in range(len(entries)):
        entries[run] = draw_entry(probabilities, entries[run], int64(stops[run]), uniforms[run])


def draw_entries(
    probabilities: np.ndarray, firsts: np.ndarray, stops: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """`draw_entry` for each of many runs."""
    entries = firsts.astype(np.int64)
    _draw_each(probabilities, entries, stops, rng.random(len(entries)))
    return entries


def thresholds_of(probabilities: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The cumulative sums within each run, which pay for themselves where runs are drawn from many times."""
    sums = np.concatenate([[0.0], np.cumsum(probabilities)])
    return sums[1:] - np.repeat(sums[starts[:-1]], np.diff(starts))


@inlined
def draw_by_thresholds(thresholds: np.ndarray, first: int, stop: int, uniform: float) -> int:
    """The first entry of a run whose threshold exceeds `uniform`, or else its last, by bisection."""
    size = stop - first
    while size > 1:
        half = size >> 1
        first += half * (thresholds[uint64(first + half - 1)] <= uniform)
        size -= half
    return first
