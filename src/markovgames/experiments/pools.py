"""Where runs happen: in this process, in local worker processes, or on a Dask cluster.

Each function yields (index, result) as runs finish, and None now and then while it waits. A source and a run's
parameters travel as bytes, so that what a worker cannot unpickle fails its runs, and not the worker.
"""

import os
import pickle
import signal
import threading
import time
import warnings
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import ExitStack
from queue import Empty, SimpleQueue
from typing import Any, cast

import cloudpickle

from markovgames.errors import InvalidInput
from markovgames.experiments.grid import Parameters
from markovgames.experiments.sources import GameSource
from markovgames.experiments.trial import RunResult, failed, run_trial
from markovgames.runtime.extras import require_extra

Runs = dict[int, Parameters]
Finished = Generator[tuple[int, RunResult] | None, None, None]

_POLL_SECONDS = 0.1
_CONNECT_SECONDS = 10
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_DIED = "the worker process died during this run, perhaps for lack of memory"

_source: GameSource | bytes  # in a local worker; bytes until it is unpickled


def run_here(source: GameSource, task: str, runs: Runs, threads: int) -> Finished:
    for index, parameters in runs.items():
        yield index, run_trial(source, task, parameters, threads)


def run_locally(source: GameSource, task: str, runs: Runs, workers: int, threads: int) -> Finished:
    """Each worker is a pool of its own, since one death fails every run that a pool holds."""
    import loky

    def new_pool() -> Any:
        settings = dict.fromkeys(_THREAD_SETTINGS, str(threads))
        return loky.ProcessPoolExecutor(1, initializer=_start_worker, initargs=(packed, os.getpid()), env=settings)

    def give_work(worker: int) -> None:
        if (index := next(waiting, None)) is not None:
            future = pools[worker].submit(_run_in_worker, task, _Packed(runs[index]), threads)
            future.add_done_callback(lambda done: finished.put((worker, index, done)))

    packed = _pack_source(source)
    pools, waiting = [new_pool() for _ in range(workers)], iter(runs)
    finished: SimpleQueue[tuple[int, int, Future[RunResult]]] = SimpleQueue()
    try:
        for worker in range(workers):
            give_work(worker)
        for _ in runs:
            worker, index, future = yield from _next_of(finished)
            if died := isinstance(future.exception(), loky.BrokenProcessPool):
                pools[worker].shutdown()
                pools[worker] = new_pool()
            give_work(worker)
            yield index, RunResult({"error": _DIED}) if died else _result_of(future)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def run_on_cluster(source: GameSource, task: str, runs: Runs, scheduler: Any) -> Finished:
    """Dask runs a task on each of a worker's threads, and gives a lost worker's tasks to the others."""
    distributed = require_extra("distributed", "dask")
    if isinstance(scheduler, str):
        try:
            distributed.comm.get_address_host_port(scheduler, strict=False)
        except (ValueError, NotImplementedError):
            raise InvalidInput(f"a scheduler's address is like tcp://HOST:8786, not {scheduler!r}") from None
    finished: SimpleQueue[tuple[int, Any]] = SimpleQueue()
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(client, distributed.Client):
            client = stack.enter_context(distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False))
        # Unlike scattered data, a task's result can be made again after every worker that held it has gone.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(pickle.loads, _pack_source(source), pure=False)
        count = len(runs)
        futures = client.map(_run_packed, [shared] * count, [task] * count, [*map(_Packed, runs.values())], pure=False)
        stack.callback(client.cancel, [*futures, shared])
        for index, future in zip(runs, futures, strict=True):
            future.add_done_callback(lambda done, index=index: finished.put((index, done)))
        for _ in runs:
            index, future = yield from _next_of(finished)
            yield index, _result_of(future)


class _Packed:
    """A run's parameters, or why they cannot be sent."""

    def __init__(self, parameters: Parameters) -> None:
        self.pickled, self.failure = b"", None
        try:
            self.pickled = cloudpickle.dumps(parameters)
        except Exception as error:
            self.failure = _not_sent("a parameter", error)


def _pack_source(source: GameSource) -> bytes:
    try:
        return cloudpickle.dumps(source)
    except Exception as error:
        raise InvalidInput(_not_sent("the game", error)) from None


def _not_sent(what: str, error: BaseException) -> str:
    return f"{what} cannot be sent to a worker ({type(error).__name__}: {error}); with workers=1 nothing is sent"


def _run_packed(source: GameSource, task: str, packed: _Packed, threads: int = 1) -> RunResult:
    try:
        parameters = pickle.loads(packed.pickled)
    except Exception as error:
        return RunResult({"error": packed.failure or _not_sent("a parameter", error)})
    return run_trial(source, task, parameters, threads)


def _next_of(finished: SimpleQueue[Any]) -> Generator[None, None, Any]:
    while True:
        try:
            return finished.get(timeout=_POLL_SECONDS)
        except Empty:
            yield None


def _result_of(future: Any) -> RunResult:
    try:
        return future.result()
    except Exception as error:
        return failed(error)


def _start_worker(source: bytes, parent: int) -> None:
    import psutil

    global _source
    _source = source
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides

    def follow_parent() -> None:
        process = psutil.Process()
        while process.ppid() == parent:
            time.sleep(2 * _POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _run_in_worker(task: str, packed: _Packed, threads: int) -> RunResult:
    global _source
    if isinstance(_source, bytes):
        try:
            _source = cast(GameSource, pickle.loads(_source))
        except Exception as error:
            return RunResult({"error": _not_sent("the game", error)})
    return _run_packed(_source, task, packed, threads)
