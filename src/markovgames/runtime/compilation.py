"""The decorators that compile every kernel.

`kernel` is called from Python and cached on disk. `inlined` and `subroutine` are called from other kernels only.
None of them may allocate, which spares the reference counting of every array argument.
"""

import hashlib
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

from markovgames.runtime.progress import report_compilation

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for use inside kernels, where every integer type stands for `int`. An unsigned index spares Numba's test
# for a negative one; beware that uint64 + int64 is a float.
int64: Callable[[Any], Any] = np.int64
uint32: Callable[[Any], Any] = np.uint32
uint64: Callable[[Any], Any] = np.uint64

_SOURCE_ROOT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(rb"^(?:from|import) (markovgames[\w.]*)", re.MULTILINE)
_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INTERNAL = {**_COMMON, "no_cpython_wrapper": True}


@cache
def _read_module(module: str) -> tuple[bytes, list[str]]:
    """The source of a module (of a package: all its modules) and the project's modules that it imports."""
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    files = sorted(path.glob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
    source = b"".join(file.read_bytes() for file in files)
    return source, [name.decode() for name in _OWN_IMPORT.findall(source)]


@cache
def _fingerprint(module: str) -> str:
    """A hash of all the source that a module's kernels can reach."""
    digest = hashlib.sha256()
    reached = [module]
    for name in reached:
        source, imports = _read_module(name)
        digest.update(source)
        reached.extend(other for other in dict.fromkeys(imports) if other not in reached)
    return digest.hexdigest()[:12]


def kernel(function: Function) -> Function:
    # Numba watches only a kernel's own file, and would serve stale code after a callee's file changed.
    # It names cache files after __qualname__, so the fingerprint there keys the cache on them all.
    function.__qualname__ += "_" + _fingerprint(function.__module__)
    try:
        dispatcher: Any = numba.njit(cache=True, **_COMMON)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**_COMMON)(function)
    if store := getattr(dispatcher, "_cache", None):
        save = store.save_overload

        def save_if_there_is_room(*arguments: Any) -> None:
            with suppress(OSError):
                save(*arguments)

        store.save_overload = save_if_there_is_room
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


def subroutine(function: Function) -> Function:
    return _internal(function)


def reduction(function: Function) -> Function:
    """An inlined loop over finite numbers whose terms may be reordered, so that it vectorises."""
    return _internal(function, forceinline=True, fastmath={"reassoc", "contract", "nnan", "nsz"})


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
