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


@inlined
def uniform(streams: np.ndarray, stream: int) -> float:
    bits = streams[uint64(stream)] + uint64(0x9E3779B97F4A7C15)
    streams[uint64(stream)] = bits
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64((bits ^ (bits >> uint64(31))) >> uint64(11)) * 2.0**-53
