"""How long work tells an observer, such as a progress bar, where it stands."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol


class Observer(Protocol):
    def advanced(self, task: str, done: float, total: float | None) -> None:
        """`total` is None when the end is not known."""

    def compiling(self) -> None:
        """A kernel is missing from the cache. Called once for each function compiled."""


_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@contextmanager
def observe(observer: Observer) -> Iterator[None]:
    """Send the progress of all work started in this block to `observer`, possibly from other threads."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def report_progress(task: str, done: float, total: float | None = None) -> None:
    if observer := _observer.get():
        observer.advanced(task, done, total)


def report_compilation() -> None:
    if observer := _observer.get():
        observer.compiling()
