"""Loops over the first `length` entries of vectors, written so that they vectorise.

Sums and `extremes_or_nan` keep a NaN. The searches are for a stage game's few finite numbers, where that care costs a
fifth of the time. A NaN in the values behind a stage shows in their Bellman residual.
"""

import numpy as np

from markovgames.runtime.compilation import inlined, reduction

_LARGEST = np.int64(2**63 - 1)


@reduction
def dot(left: np.ndarray, right: np.ndarray, length: int) -> float:
    total = 0.0
    for index in range(length):
        total += left[index] * right[index]
    return total


@reduction
def add_multiple(target: np.ndarray, factor: float, source: np.ndarray, length: int) -> None:
    for index in range(length):
        target[index] += factor * source[index]


@reduction
def set_multiple(target: np.ndarray, factor: float, source: np.ndarray, length: int) -> None:
    for index in range(length):
        target[index] = factor * source[index]


@reduction
def fill(target: np.ndarray, value: float, length: int) -> None:
    for index in range(length):
        target[index] = value


@inlined
def _flip_if_negative(bits: np.int64) -> np.int64:
    """Maps a float's bits to an integer of the same order, with NaNs beyond the infinities, and back."""
    return bits ^ ((bits >> 63) & _LARGEST)


@reduction
def extremes_or_nan(vector: np.ndarray, length: int) -> tuple[float, float]:
    """The least and the greatest entry, or two NaNs if there is one. Comparing floats would not vectorise."""
    least, greatest = _LARGEST, -_LARGEST
    for index in range(length):
        rank = _flip_if_negative(np.float64(vector[index]).view(np.int64))
        least, greatest = min(least, rank), max(greatest, rank)
    low = np.int64(_flip_if_negative(least)).view(np.float64)
    high = np.int64(_flip_if_negative(greatest)).view(np.float64)
    return (low, high) if low <= high else (np.nan, np.nan)


@reduction
def extremes(vector: np.ndarray, length: int) -> tuple[float, float]:
    low = high = vector[0]
    for index in range(length):
        entry = vector[index]
        low = entry if entry < low else low
        high = entry if entry > high else high
    return low, high


@reduction
def first_largest(vector: np.ndarray, length: int) -> int:
    best, high = 0, vector[0]
    for index in range(length):
        if vector[index] > high:
            best, high = index, vector[index]
    return best


@reduction
def first_smallest(vector: np.ndarray, length: int) -> int:
    best, low = 0, vector[0]
    for index in range(length):
        if vector[index] < low:
            best, low = index, vector[index]
    return best
