"""Long work in a terminal: a progress bar on stderr, and a prompt answer to Ctrl-C."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from markovgames.model.escapes import printable
from markovgames.runtime.progress import observe

Result = TypeVar("Result")

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 10.0
# How long Ctrl-C waits for the work to stop. Work that has worker processes only waits for them, so it hears at once,
# but stopping them takes a while on a busy machine, and leaving before that would leak their semaphores.
_TIDYING_SECONDS, _STOPPING_WORKERS_SECONDS = 0.3, 60.0


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class _Display:
    """Workers only leave their latest report here; the main thread draws it."""

    def __init__(self) -> None:
        self._latest: tuple[str, float, float | None] = ("working", 0, None)
        self._compiling = self._told_of_compiling = self._closed = False
        self._started = self._logged = time.monotonic()
        self._bar: Any = None
        self._shown: tuple[str, Any] | None = None

    def advanced(self, task: str, done: float, total: float | None) -> None:
        if self._closed:
            raise KeyboardInterrupt
        self._latest = task, done, total

    def compiling(self) -> None:
        self._compiling = True
        self._logged = time.monotonic()

    def draw(self) -> None:
        if self._compiling and not self._told_of_compiling:
            self._told_of_compiling = True
            note("compiling kernels for this machine; later runs start at once")
        task, done, total = self._latest
        if not sys.stderr.isatty():
            if total and time.monotonic() - self._logged > _LOG_SECONDS:
                self._logged = time.monotonic()
                note(f"{task}: {done / total:.0%}")
        elif time.monotonic() - self._started > _QUIET_SECONDS:
            self._draw_bar(task, done, total)

    def _draw_bar(self, task: str, done: float, total: float | None) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(
                console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
            )
            self._bar.start()
        if self._shown is None or self._shown[0] != task:
            if self._shown:
                self._bar.remove_task(self._shown[1])
            self._shown = task, self._bar.add_task(task, total=total)
        self._bar.update(self._shown[1], completed=done, total=total, refresh=True)

    def close(self) -> None:
        """Work that is still running stops at its next report."""
        self._closed = True
        if self._bar is not None:
            self._bar.stop()


def _has_workers() -> bool:
    from multiprocessing import active_children

    return bool(active_children())


def with_progress(work: Callable[[], Result]) -> Result:
    """Run `work` on another thread, since Python takes Ctrl-C only between calls into LLVM, pandas or HiGHS."""
    display = _Display()

    def observed() -> Result:
        with observe(display):
            return work()

    pool = ThreadPoolExecutor(1)
    future = pool.submit(observed)
    try:
        while not wait([future], timeout=0.1).done:
            display.draw()
        return future.result()
    finally:
        has_workers = not future.done() and _has_workers()
        display.close()
        wait([future], timeout=_STOPPING_WORKERS_SECONDS if has_workers else _TIDYING_SECONDS)
        pool.shutdown(wait=False)
