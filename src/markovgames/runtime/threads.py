"""Running a kernel's sweeps over the states on as many threads as pay, so that Ctrl-C is never kept waiting.

Kernels release the GIL and run on a pool that lasts for one job. Numba's own `prange` would abort under
concurrent callers, or hang forked children.
"""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from numbers import Integral
from typing import Self

import numpy as np
from numba import config

from markovgames.errors import InvalidInput
from markovgames.runtime.compilation import working_time
from markovgames.runtime.tickets import Tickets, cancel, new_tickets

# Seconds.
_LONGEST_CALL = 0.2
_LONGEST_PIECE = 0.05
_FIRST_CALL = 1e-3
_WORTH_A_THREAD = 1.5e-4  # of work in one call
_WORTH_A_SHARE = 4e-6  # of work in one sweep
_WORTH_A_PIECE = 4e-5
_PIECES_PER_THREAD = 16

_default: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def default_threads(threads: int) -> Iterator[None]:
    """Within this block, work that is given no number of threads takes this many."""
    token = _default.set(threads)
    try:
        yield
    finally:
        _default.reset(token)


def count_threads(threads: int | None) -> int:
    """`threads`, checked; by default the cores that this process may use."""
    if threads is None and (threads := _default.get()) is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(threads, Integral) or threads < 1:
        raise InvalidInput(f"threads must be a whole number of at least 1, not {threads!r}")
    return int(threads)


class Sweeper:
    """Plans sweeps over states with these `row_starts`. `worst_seconds` is a pessimistic guess at one sweep's time.

    How a sweep is split depends on timing, so a task's results must not depend on its pieces' edges.
    """

    def __init__(self, row_starts: np.ndarray, worst_seconds: float, threads: int) -> None:
        self._row_starts = row_starts
        self._worst_seconds = worst_seconds
        self._seconds: float | None = None  # measured, on one thread
        self._threads = 1 if config.DISABLE_JIT else threads
        self._pool: ThreadPoolExecutor | None = None
        self._splits: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(wait=False)

    @property
    def sweeps_per_call(self) -> int:
        """The most sweeps to give one `run`, so that progress shows and threads start when they pay."""
        return max(1, int((_FIRST_CALL if self._seconds is None else _LONGEST_CALL) / self._worst_seconds))

    def run(self, task: Callable[[int, Tickets], object], sweeps: int = 1) -> Tickets:
        """Call `task(worker, tickets)` on each thread. It must work until `take_ticket` has none left."""
        seconds = self._worst_seconds / 8 if self._seconds is None else self._seconds
        workers = max(1, int(min(self._threads, seconds / _WORTH_A_SHARE, seconds * sweeps / _WORTH_A_THREAD)))
        shares = workers * min(_PIECES_PER_THREAD, math.ceil(seconds / workers / _WORTH_A_PIECE)) if workers > 1 else 1
        tickets = new_tickets(sweeps, *self._split(max(shares, math.ceil(self._worst_seconds / _LONGEST_PIECE))))
        workers = min(workers, len(tickets.edges) - 1)

        def work(worker: int) -> float:
            started = working_time()
            try:
                task(worker, tickets)
            except BaseException:
                cancel(tickets)
                raise
            return working_time() - started

        # Ctrl-C reaches the main thread only outside kernels, so it merely waits if the call may be long.
        own_share = self._worst_seconds * sweeps <= 2 * _LONGEST_CALL
        if own_share and workers == 1:
            self._seconds = work(0) / sweeps
            return tickets
        self._pool = self._pool or ThreadPoolExecutor(self._threads, "markovgames")
        try:
            helpers = [self._pool.submit(copy_context().run, work, worker) for worker in range(own_share, workers)]
            self._seconds = ((work(0) if own_share else 0) + sum(helper.result() for helper in helpers)) / sweeps
        finally:
            cancel(tickets)
        return tickets

    def _split(self, pieces: int) -> tuple[np.ndarray, np.ndarray]:
        """The edges of about `pieces` ranges with equally many rows, in states and in rows."""
        starts = self._row_starts
        if pieces == 1:
            return np.array((0, len(starts) - 1)), np.array((0, starts[-1]))
        if (pieces := min(pieces, len(starts) - 1)) not in self._splits:
            edges = np.unique(np.searchsorted(starts, np.arange(pieces + 1) * starts[-1] // pieces))
            self._splits[pieces] = edges, starts[edges]
        return self._splits[pieces]
