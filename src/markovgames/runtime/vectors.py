"""Loops over the first `length` entries of vectors, written so that they vectorise."""

import numpy as np

from markovgames.runtime.compilation import reduction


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
