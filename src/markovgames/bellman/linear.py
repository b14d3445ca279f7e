"""Solving x = source + feedback · x for the solvers: by LU where that is cheap, and otherwise by iteration."""

from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from markovgames.bellman.chains import Chain, bicgstab, find_likeliest, relax, squared_length, sweep_in_order
from markovgames.model.graph import successors_first
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.memory import require_memory

_ENTRIES_PER_CALL = 50_000_000
_FIRST_PATIENCE = 50
_ALWAYS_DENSE, _LARGEST_DENSE = 300, 1500
_MOST_FACTOR_WORK = 4e9
# The share of the source that iteration aims to leave, and the most that counts as a solution.
_AIMED_RESIDUAL, _LARGEST_RESIDUAL = 1e-11, 1e-6


class Solver(Protocol):
    def __call__(self, source: np.ndarray, transposed: bool = False) -> np.ndarray:
        """`source` is (n,) or (n, k)."""


def require_chain(states: int, entries: int, other_bytes: float) -> None:
    require_memory(12 * entries + 200 * states + other_bytes, f"solving {states:,} states", "use a smaller game")


class ChainSolver:
    """Solves roughly, for a `chain` that its owner rewrites between calls. No proof relies on the result."""

    def __init__(self, chain: Chain, deadline: Deadline) -> None:
        self._chain, self._deadline = chain, deadline
        self._states = states = len(chain.dwell)
        self._sums, self._echo = np.empty(states), np.empty(states)
        self._sweeps_per_call = max(4, _ENTRIES_PER_CALL // (len(chain.successors) + 4 * states))
        self.sweeps = 0
        self.mixes_slowly = False

    def solve(self, source: np.ndarray, reduction: float) -> np.ndarray:
        """x = source + discount · chain · x, with a residual about `reduction` times that of 0. Reuses its array."""
        wanted = reduction**2 * squared_length(source)
        if not self.mixes_slowly:
            most = max(16, self._sweeps_per_call)
            sweeps = relax(self._chain, source, self._sums, self._echo, wanted, most)
            self.sweeps += abs(sweeps)
            self.mixes_slowly = -most < sweeps < 0
        if self.mixes_slowly:
            self._solve_by_krylov(source, wanted)
        return self._sums

    @cached_property
    def _work(self) -> np.ndarray:
        work = np.empty((6, self._states))
        # The usual shadow, the first residual, breaks down when only a few states have one.
        work[2] = np.random.default_rng(0).random(self._states) - 0.5
        return work

    def _order(self) -> np.ndarray:
        likeliest = np.empty(self._states, np.int32)
        find_likeliest(self._chain, likeliest)
        return successors_first(np.arange(self._states + 1), likeliest)

    def _solve_by_krylov(self, source: np.ndarray, wanted: float) -> None:
        """BiCGSTAB, which may diverge; then plain sweeps, which cannot, take its place for a while."""
        chain, order, sums, work = self._chain, self._order(), self._sums, self._work
        residual, direction, *_, kept = work
        sums[:] = 0
        sweep_in_order(chain, order, source, sums, 1)
        previous, patience = np.inf, _FIRST_PATIENCE
        while not self._deadline.passed:
            kept[:] = sums
            sweep_in_order(chain, order, source, kept, 1)
            self.sweeps += 2
            direction[:] = np.subtract(kept, sums, out=residual)
            squares = squared_length(residual)
            if squares <= wanted or not squares < previous:
                sums[:] = kept
                return
            for steps in self._calls(patience):
                self.sweeps += 2 * bicgstab(chain, order, sums, work, wanted, steps)
                if not wanted < (left := squared_length(residual)) < np.inf:
                    break
            if left <= wanted:
                return
            if not left < squares / 4:
                sums[:] = kept
                for sweeps in self._calls(patience):
                    sweep_in_order(chain, order, source, sums, sweeps)
                    self.sweeps += sweeps
            previous, patience = squares, 2 * patience

    def _calls(self, count: int) -> Iterator[int]:
        """Split `count` sweeps into calls that keep neither Ctrl-C nor the deadline waiting."""
        for done in range(0, count, self._sweeps_per_call):
            yield min(self._sweeps_per_call, count - done)
            if self._deadline.passed:
                return


def factorise(feedback: sparse.csr_array, deadline: Deadline) -> Solver:
    """A function from b to the x with x = b + feedback·x. A singular system gives inf or NaN."""
    size = feedback.shape[0]
    if size <= _ALWAYS_DENSE or (size <= _LARGEST_DENSE and feedback.nnz > size * size / 50):
        return _factorise_dense(feedback)
    system = sparse.eye_array(size, format="csr") - feedback
    if size > _LARGEST_DENSE and _envelope_work(system) > _MOST_FACTOR_WORK:
        return lambda source, transposed=False: _iterate(feedback.T if transposed else feedback, source, deadline)
    from scipy.sparse.linalg import splu

    try:
        lu = splu(system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})
    except RuntimeError:
        return lambda source, transposed=False: np.full(source.shape, np.nan)
    return lambda source, transposed=False: lu.solve(source, "T" if transposed else "N")


def _factorise_dense(feedback: sparse.csr_array) -> Solver:
    from scipy.linalg import lapack

    # LAPACK wants columns, and the rows as they lie are the columns of the transpose, so that is what it factorises.
    size, matrix = feedback.shape[0], feedback.toarray().T
    np.negative(matrix, out=matrix)
    matrix.flat[:: size + 1] += 1
    factors, pivots, _ = lapack.dgetrf(matrix, overwrite_a=True)

    def solve(source: np.ndarray, transposed: bool = False) -> np.ndarray:
        if source.ndim == 1 or size > _ALWAYS_DENSE:
            return lapack.dgetrs(factors, pivots, source, not transposed)[0]
        # Several columns would wake OpenBLAS's threads however small the system, and on a busy machine those spin.
        return np.array([lapack.dgetrs(factors, pivots, column, not transposed)[0] for column in source.T]).T

    return solve


def _envelope_work(system: sparse.csr_array) -> float:
    """The multiply-adds of a banded factorisation, which a sparse one seldom exceeds."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    pattern = abs(system) + abs(system.T) + sparse.eye_array(system.shape[0], format="csr")
    rank = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
    widths = rank - np.minimum.reduceat(rank[pattern.indices], pattern.indptr[:-1])
    return float(np.square(widths, dtype=float).sum())


def _iterate(feedback: sparse.sparray, source: np.ndarray, deadline: Deadline) -> np.ndarray:
    """A column that iteration does not solve is NaN, as for a singular system."""
    matrix = sparse.csr_array(feedback, copy=True)
    matrix.sum_duplicates()
    with np.errstate(divide="ignore"):
        dwell = 1 / (1 - matrix.diagonal())
    runs = matrix.indptr.repeat(2)[1:].astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data
    solver = ChainSolver(Chain(1.0, *runs, dwell), deadline)

    def solve(column: np.ndarray) -> np.ndarray:
        unit = abs(column).max()
        sums = solver.solve(column / unit, _AIMED_RESIDUAL) * unit if unit else column
        deadline.check()
        is_solved = abs(column + matrix @ sums - sums).max() <= _LARGEST_RESIDUAL * unit
        return sums if is_solved else np.full(len(sums), np.nan)

    return np.apply_along_axis(solve, 0, source)
