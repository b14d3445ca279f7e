"""Solving the sparse systems in the values, in calls short enough for a time limit to hold."""

from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from markovgames.runtime.deadline import Deadline

_ALWAYS_DENSE, _LARGEST_DENSE = 300, 1500
_MOST_FACTOR_WORK = 4e9


class Solver(Protocol):
    def __call__(self, source: np.ndarray, transposed: bool = False) -> np.ndarray:
        """`source` is (n,) or (n, k)."""


class OutOfTime(Exception):
    """The deadline passed. The caller still holds the best answer so far."""


def check_deadline(deadline: Deadline) -> None:
    if deadline.passed:
        raise OutOfTime


def factorise(feedback: sparse.csr_array, deadline: Deadline) -> Solver:
    """A function from b to the x with x = b + feedback·x. A singular system gives inf or NaN."""
    size = feedback.shape[0]
    if size <= _ALWAYS_DENSE or (size <= _LARGEST_DENSE and feedback.nnz > size * size / 50):
        matrix = -feedback.toarray(order="F")
        matrix.flat[:: size + 1] += 1
        factors, pivots, _ = lapack.dgetrf(matrix, overwrite_a=True)
        return lambda source, transposed=False: lapack.dgetrs(factors, pivots, source, transposed)[0]
    system = sparse.eye_array(size, format="csr") - feedback
    if size > _LARGEST_DENSE and _envelope_work(system) > _MOST_FACTOR_WORK:
        return lambda source, transposed=False: np.apply_along_axis(
            _iterate, 0, source, system.T if transposed else system, deadline
        )
    from scipy.sparse.linalg import splu

    try:
        lu = splu(system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})
    except RuntimeError:
        return lambda source, transposed=False: np.full(source.shape, np.nan)
    return lambda source, transposed=False: lu.solve(source, "T" if transposed else "N")


def _envelope_work(system: sparse.csr_array) -> float:
    """The multiply-adds of a banded factorisation, which a sparse one seldom exceeds."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    pattern = abs(system) + abs(system.T) + sparse.eye_array(system.shape[0], format="csr")
    rank = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    widths = rank - np.minimum.reduceat(rank[pattern.indices], pattern.indptr[:-1])
    return float(np.square(widths, dtype=float).sum())


def _iterate(source: np.ndarray, system: sparse.csr_array, deadline: Deadline) -> np.ndarray:
    from scipy.sparse.linalg import LinearOperator, gcrotmk

    def multiply(vector: np.ndarray) -> np.ndarray:
        check_deadline(deadline)
        return system @ vector

    return gcrotmk(LinearOperator(system.shape, multiply, dtype=float), source, rtol=1e-11, maxiter=50)[0]
