"""The decorators that compile every kernel.

`kernel` is called from Python and cached on disk. `inlined` and `subroutine` are called from other kernels only.
None of them may allocate, which spares the reference counting of every array argument.
"""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

from markovgames.runtime.kernel_cache import KernelCache
from markovgames.runtime.progress import report_compilation

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for use inside kernels, where every integer type stands for `int`. An unsigned index spares Numba's test
# for a negative one; beware that uint64 + int64 is a float.
int64: Callable[[Any], Any] = np.int64
uint32: Callable[[Any], Any] = np.uint32
uint64: Callable[[Any], Any] = np.uint64

_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INTERNAL = {**_COMMON, "no_cpython_wrapper": True}
INLINED_OPTIONS = {**_INTERNAL, "forceinline": True}  # what `inlined` does, for `numba.extending.overload`


def kernel(function: Function) -> Function:
    dispatcher: Any = numba.njit(**_COMMON)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = KernelCache(dispatcher)
    return dispatcher


def _internal(function: Function, **options: Any) -> Function:
    dispatcher: Any = numba.njit(**_INTERNAL, **options)(function)
    if not numba.config.DISABLE_JIT:
        # Numba would compile one more copy for each constant that an argument starts as, a fifth of a first run.
        resolve = dispatcher.get_call_template
        dispatcher.get_call_template = lambda types, named: resolve(tuple(map(numba.types.unliteral, types)), named)
    return dispatcher


def inlined(function: Function) -> Function:
    return _internal(function, forceinline=True)


def spliced(function: Function) -> Function:
    """Inlined before compilation, for a thin layer over a large function, which LLVM would otherwise optimise again."""
    return _internal(function, inline="always")


def subroutine(function: Function) -> Function:
    return _internal(function)


def reduction(function: Function) -> Function:
    """An inlined loop whose terms may be reordered, so that it vectorises. NaNs and infinities keep their meaning."""
    return _internal(function, forceinline=True, fastmath={"reassoc", "contract", "nsz"})


class _CompilerClock(event.Listener):
    """Adds up the time during which any thread compiles or loads a kernel."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._depth = 0
        self._since = 0.0
        self._lock = threading.Lock()

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if self._depth == 0:
                self._since = time.monotonic()
            self._depth += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                self.seconds += time.monotonic() - self._since


class _CompilationNotice(event.Listener):
    def on_start(self, _: event.Event) -> None:
        report_compilation()

    def on_end(self, _: event.Event) -> None:
        pass


_clock = _CompilerClock()
event.register("numba:compiler_lock", _clock)
event.register("numba:compile", _CompilationNotice())


def working_time() -> float:
    """A monotonic clock, in seconds, that does not count compilation."""
    return time.monotonic() - _clock.seconds
