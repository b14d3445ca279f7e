"""Random draws inside kernels. A stream is one 64-bit counter (SplitMix64), so it saves and resumes exactly."""

from collections.abc import Iterable

import numpy as np

from markovgames.runtime.compilation import inlined, int64, uint64

# The keys of a seed's streams. Player i's is `FIRST_PLAYER + i`.
GAME, REFEREE, COMMON, FIRST_PLAYER = range(4)


def seed_sequence(seed: int, key: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(key,))


def new_streams(seed: int, keys: Iterable[int]) -> np.ndarray:
    return np.concatenate([seed_sequence(seed, key).generate_state(1, np.uint64) for key in keys])


def thresholds_of(probabilities: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The cumulative sums within each run, for `draw_entry`."""
    sums = np.concatenate([[0.0], np.cumsum(probabilities)])
    return sums[1:] - np.repeat(sums[starts[:-1]], np.diff(starts))


@inlined
def uniform(streams: np.ndarray, stream: int) -> float:
    bits = streams[uint64(stream)] + uint64(0x9E3779B97F4A7C15)
    streams[uint64(stream)] = bits
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64((bits ^ (bits >> uint64(31))) >> uint64(11)) * 2.0**-53


@inlined
def draw_entry(thresholds: np.ndarray, first: int, stop: int, draw: float) -> int:
    """The first entry of a run whose threshold exceeds `draw`, or else its last."""
    size = stop - first
    while size > 1:
        half = size >> 1
        first += half * (thresholds[uint64(first + half - 1)] <= draw)
        size -= half
    return first


@inlined
def draw_action(probabilities: np.ndarray, first: int, count: int, draw: float) -> int:
    """An index below `count`, from the distribution that starts at `first`."""
    action = 0
    for entry in range(uint64(first), uint64(first + count - 1)):
        draw -= probabilities[entry]
        action += draw >= 0
    return action
