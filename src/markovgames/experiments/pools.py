"""Where runs happen: in this process, in local worker processes, or on a Dask cluster.

Each function yields (index, outcome) as runs finish, and None now and then while it waits.
"""

import os
import signal
import threading
import time
import warnings
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import ExitStack
from queue import Empty, SimpleQueue
from typing import Any

from markovgames.errors import InvalidInput
from markovgames.experiments.grid import Parameters
from markovgames.experiments.sources import Source
from markovgames.experiments.trial import Outcome, failed, run_trial
from markovgames.runtime.extras import require_extra

Runs = dict[int, Parameters]
Finished = Generator[tuple[int, Outcome] | None, None, None]

_POLL_SECONDS = 0.1
_CONNECT_SECONDS = 10
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_DIED = "the worker process died during this run, perhaps for lack of memory"

_source: Source  # in a local worker


def run_here(source: Source, task: str, runs: Runs, threads: int) -> Finished:
    for index, parameters in runs.items():
        yield index, run_trial(source, task, parameters, threads)


def run_locally(source: Source, task: str, runs: Runs, workers: int, threads: int) -> Finished:
    """Each worker is a pool of its own, since one death fails every run that a pool holds."""
    import loky

    def new_pool() -> Any:
        settings = dict.fromkeys(_THREAD_SETTINGS, str(threads))
        return loky.ProcessPoolExecutor(1, initializer=_start_worker, initargs=(source, os.getpid()), env=settings)

    def give_work(worker: int) -> None:
        if (index := next(waiting, None)) is not None:
            future = pools[worker].submit(_run_in_worker, task, runs[index], threads)
            future.add_done_callback(lambda done: finished.put((worker, index, done)))

    pools, waiting = [new_pool() for _ in range(workers)], iter(runs)
    finished: SimpleQueue[tuple[int, int, Future[Outcome]]] = SimpleQueue()
    try:
        for worker in range(workers):
            give_work(worker)
        for _ in runs:
            worker, index, future = yield from _next_of(finished)
            if died := isinstance(future.exception(), loky.process_executor.TerminatedWorkerError):
                pools[worker].shutdown()
                pools[worker] = new_pool()
            give_work(worker)
            yield index, Outcome({"error": _DIED}) if died else _outcome_of(future)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def run_on_cluster(source: Source, task: str, runs: Runs, scheduler: Any) -> Finished:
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
            shared = client.submit(_unchanged, source, pure=False)
        count = len(runs)
        futures = client.map(_run_listed, [shared] * count, [task] * count, [*map(_Opaque, runs.values())], pure=False)
        stack.callback(client.cancel, [*futures, shared])
        for index, future in zip(runs, futures, strict=True):
            future.add_done_callback(lambda done, index=index: finished.put((index, done)))
        for _ in runs:
            index, future = yield from _next_of(finished)
            yield index, _outcome_of(future)


class _Opaque:
    """Dask would take a tuple that starts with an agent's class for a call."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters


def _unchanged(source: Source) -> Source:
    return source


def _run_listed(source: Source, task: str, listed: _Opaque) -> Outcome:
    return run_trial(source, task, listed.parameters, 1)


def _next_of(finished: SimpleQueue[Any]) -> Generator[None, None, Any]:
    while True:
        try:
            return finished.get(timeout=_POLL_SECONDS)
        except Empty:
            yield None


def _outcome_of(future: Any) -> Outcome:
    try:
        return future.result()
    except Exception as error:
        return failed(error)


def _start_worker(source: Source, parent: int) -> None:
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


def _run_in_worker(task: str, parameters: Parameters, threads: int) -> Outcome:
    return run_trial(_source, task, parameters, threads)
