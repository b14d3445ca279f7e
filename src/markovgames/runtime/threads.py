"""Running a kernel's sweeps over the states on as many threads as pay, so that Ctrl-C is never kept waiting.

Kernels release the GIL and run on a pool that lasts for one job. Numba's own `prange` would abort under
concurrent callers, or hang forked children.

Threads share out several sweeps without returning to Python. A work queue holds the pieces of each. A free thread takes
the next, and waits only for pieces of the sweep before that another thread is busy with. So a thread that starts late,
or never, holds nobody up.
"""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numba import config, types
from numba.extending import intrinsic

from markovgames.errors import InvalidInput
from markovgames.runtime.compilation import inlined, working_time

# Seconds.
_LONGEST_CALL = 0.2
_LONGEST_PIECE = 0.05
_FIRST_CALL = 1e-3
_WORTH_A_THREAD = 1.5e-4  # of work in one call
_WORTH_A_SHARE = 4e-6  # of work in one sweep
_WORTH_A_PIECE = 4e-5

_MACHINE_CORES = os.cpu_count() or 1
_PIECES_PER_THREAD = 16
_SPINS_BEFORE_YIELDING = 1000
_LARGEST_PREFETCH = 1 << 19
# Places in `WorkQueue.counters`, a cache line apart.
_TAKEN, _FINISHED, _CANCELLED, _SINK = 0, 8, 9, 16

_default: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def default_threads(threads: int) -> Iterator[None]:
    """Within this block, work that is given no number of threads takes this many."""
    token = _default.set(threads)
    try:
        yield
    finally:
        _default.reset(token)


def usable_cores() -> int:
    """The cores that this process may use, under its affinity and its container's quota."""
    return _count_cores(frozenset(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None)


@cache
def _count_cores(_affinity: frozenset[int] | None) -> int:
    """Reading the quota takes as long as a small solve, so it is read again only if the affinity changes."""
    import loky

    return loky.cpu_count()


def count_threads(threads: int | None) -> int:
    """The most threads to use: `threads`, checked. `Sweeper` also keeps to the usable cores."""
    if threads is None and (threads := _default.get()) is None:
        return _MACHINE_CORES
    if not isinstance(threads, Integral) or threads < 1:
        raise InvalidInput(f"threads must be a whole number of at least 1, not {threads!r}")
    return int(threads)


class WorkQueue(NamedTuple):
    sweeps: int
    edges: np.ndarray  # (pieces + 1,) positions in the order of states
    row_edges: np.ndarray  # (pieces + 1,) how many rows come before each edge
    counters: np.ndarray


def _new_queue(sweeps: int, edges: np.ndarray, row_edges: np.ndarray) -> WorkQueue:
    return WorkQueue(sweeps, edges, row_edges, np.zeros(_SINK + 1, np.int64))


def _cancel(queue: WorkQueue) -> None:
    """Make every thread stop after its present piece."""
    queue.counters[_CANCELLED] = 1


@intrinsic
def _atomic_fetch_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [arguments[1]]), arguments[2], "acq_rel")

    return types.int64(counters, types.int64, types.int64), generate


def _plain_fetch_add(counters: np.ndarray, index: int, amount: int) -> int:
    """For debuggers, which `Sweeper` gives a single thread."""
    counters[index] += amount
    return counters[index] - amount


_fetch_add = _plain_fetch_add if config.DISABLE_JIT else _atomic_fetch_add
_yield_processor = types.ExternalFunction("SwitchToThread" if os.name == "nt" else "sched_yield", types.intc())


@inlined
def take_piece(queue: WorkQueue) -> tuple[int, int]:
    """The next (sweep, piece), once all earlier sweeps are complete. The sweep is -1 when none is left."""
    pieces = len(queue.edges) - 1
    sweep, piece = divmod(_fetch_add(queue.counters, _TAKEN, 1), pieces)
    spins = 0
    while sweep < queue.sweeps and _fetch_add(queue.counters, _CANCELLED, 0) == 0:
        if _fetch_add(queue.counters, _FINISHED, 0) >= sweep * pieces:
            return sweep, piece
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:  # the thread that we wait for may be waiting for this core
            _yield_processor()
    return -1, 0


@inlined
def finish_piece(queue: WorkQueue) -> None:
    _fetch_add(queue.counters, _FINISHED, 1)


@inlined
def prefetch(queue: WorkQueue, values: np.ndarray) -> None:
    """Read what other threads wrote in order, which is many times faster than missing the cache at random."""
    if len(queue.edges) > 2 and values.size <= _LARGEST_PREFETCH:
        flat, total = values.reshape(-1), 0
        for line in range(values.size // 8):
            total += flat[8 * line] > 0
        queue.counters[_SINK] = total  # or the compiler would drop the loop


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

    def run(self, task: Callable[[int, WorkQueue], object], sweeps: int = 1) -> WorkQueue:
        """Call `task(worker, queue)` on each thread. It must work until `take_piece` has none left."""
        seconds = self._worst_seconds / 8 if self._seconds is None else self._seconds
        workers = max(1, int(min(self._threads, seconds / _WORTH_A_SHARE, seconds * sweeps / _WORTH_A_THREAD)))
        if workers > 1:  # a small job is spared counting the cores
            workers = min(workers, usable_cores())
        shares = workers * min(_PIECES_PER_THREAD, math.ceil(seconds / workers / _WORTH_A_PIECE)) if workers > 1 else 1
        queue = _new_queue(sweeps, *self._split(max(shares, math.ceil(self._worst_seconds / _LONGEST_PIECE))))
        workers = min(workers, len(queue.edges) - 1)

        def work(worker: int) -> float:
            started = working_time()
            try:
                task(worker, queue)
            except BaseException:
                _cancel(queue)
                raise
            return working_time() - started

        # Ctrl-C reaches the main thread only outside kernels, so it merely waits if the call may be long.
        own_share = self._worst_seconds * sweeps <= 2 * _LONGEST_CALL
        if own_share and workers == 1:
            self._seconds = work(0) / sweeps
            return queue
        self._pool = self._pool or ThreadPoolExecutor(self._threads, "markovgames")
        try:
            helpers = [self._pool.submit(copy_context().run, work, worker) for worker in range(own_share, workers)]
            self._seconds = ((work(0) if own_share else 0) + sum(helper.result() for helper in helpers)) / sweeps
        finally:
            _cancel(queue)
        return queue

    def _split(self, pieces: int) -> tuple[np.ndarray, np.ndarray]:
        """The edges of about `pieces` ranges with equally many rows, in states and in rows."""
        starts = self._row_starts
        if pieces == 1:
            return np.array((0, len(starts) - 1)), np.array((0, starts[-1]))
        if (pieces := min(pieces, len(starts) - 1)) not in self._splits:
            edges = np.unique(np.searchsorted(starts, np.arange(pieces + 1) * starts[-1] // pieces))
            self._splits[pieces] = edges, starts[edges]
        return self._splits[pieces]
