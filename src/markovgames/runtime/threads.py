"""Running a kernel over all states, in pieces short enough to interrupt, on as many threads as pay.

Kernels release the GIL and run on a pool that lasts for one job. Numba's own `prange` would abort under
concurrent callers, or hang forked children.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.runtime.compilation import working_time

Result = TypeVar("Result")

_LONGEST_CALL = 0.2
_WORTH_A_THREAD = 1.5e-4
_WORTH_A_PIECE = 1e-3
_PIECES_PER_THREAD = 4


def count_threads(threads: int | None) -> int:
    """`threads`, checked; by default the cores that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(threads, Integral) or threads < 1:
        raise InvalidInput(f"threads must be a whole number of at least 1, not {threads!r}")
    return int(threads)


class Sweeper:
    """Splits sweeps over the states. `worst_seconds` is a pessimistic guess at one whole sweep's time.

    How a sweep is split depends on timing, so a task's results must not depend on its range's ends.
    """

    def __init__(self, row_starts: np.ndarray, worst_seconds: float, threads: int) -> None:
        self._row_starts = row_starts
        self._num_states = len(row_starts) - 1
        self._worst_seconds = worst_seconds
        self._seconds = worst_seconds / 8
        self._threads = threads
        self._pool: ThreadPoolExecutor | None = None
        self._splits: dict[int, list[int]] = {1: [0, self._num_states]}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(wait=False)

    @property
    def sweeps_per_call(self) -> int:
        """How many whole sweeps one kernel call should take on. If more than 1, `run` does not split."""
        if self._threads > 1 and self._seconds > 2 * _WORTH_A_THREAD:
            return 1
        longest = max(self._worst_seconds / _LONGEST_CALL, self._seconds / (20 * _WORTH_A_PIECE))
        return max(1, int(1 / longest))

    def run(self, task: Callable[[int, int, int], Result], sweeps: int = 1) -> list[Result]:
        """Call `task(worker, first, stop)` on ranges that cover the states, and list its results in order."""
        workers = 1 if sweeps > 1 else max(1, min(self._threads, int(self._seconds / _WORTH_A_THREAD)))
        pieces = math.ceil(self._worst_seconds / _LONGEST_CALL)
        if workers > 1:
            each = min(_PIECES_PER_THREAD, math.ceil(self._seconds / workers / _WORTH_A_PIECE))
            pieces = max(pieces, workers * each)
        edges = self._split(pieces)
        results: list[Any] = [None] * (len(edges) - 1)
        waiting = iter(range(len(results)))

        def work(worker: int) -> float:
            started = working_time()
            try:
                for piece in waiting:
                    results[piece] = task(worker, edges[piece], edges[piece + 1])
            finally:
                list(waiting)  # after a failure, leave the other workers nothing to start
            return working_time() - started

        # Ctrl-C reaches the main thread only between kernels, so it merely waits if one state may take long.
        only_waits = pieces > self._num_states
        try:
            helpers = [self._submit(work, worker) for worker in range(0 if only_waits else 1, workers)]
            seconds = 0.0 if only_waits else work(0)
            self._seconds = (seconds + sum(helper.result() for helper in helpers)) / sweeps
        finally:
            list(waiting)
        return results

    def _submit(self, work: Callable[[int], float], worker: int) -> Any:
        self._pool = self._pool or ThreadPoolExecutor(self._threads, "markovgames")
        return self._pool.submit(copy_context().run, work, worker)

    def _split(self, pieces: int) -> list[int]:
        """The ends of about `pieces` ranges of states with equally many rows."""
        pieces = min(pieces, self._num_states)
        if pieces not in self._splits:
            rows = np.arange(pieces + 1) * int(self._row_starts[-1]) // pieces
            self._splits[pieces] = np.unique(np.searchsorted(self._row_starts, rows)).tolist()
        return self._splits[pieces]
