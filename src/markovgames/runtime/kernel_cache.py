"""Compiled kernels on disk, each in a file named by all that its machine code depends on.

Numba's own cache is keyed on the kernel's source file, so it recompiles after a comment changes, but serves stale code
after a callee in another file does. Its public hook, a locator, is one setting for the whole process, and cannot help
with a damaged file or a full disk.
"""

import hashlib
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba import config, types
from numba.core.caching import CompileResultCacheImpl
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from markovgames.runtime.digests import examine, function_parts, is_own

_SUFFIX = ".nbk"
_UNUSED_SECONDS = 30 * 24 * 3600  # after which a file is deleted
_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "ENABLE_AVX", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE")


class KernelCache:
    """Takes the place of a dispatcher's cache. Nothing is read before the first call, when all globals exist."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    @cached_property
    def _format(self) -> Any:
        """Numba's serialiser, which also finds the folder. None where no folder is writable."""
        with suppress(RuntimeError):
            return CompileResultCacheImpl(self._dispatcher.py_func)
        return None

    @property
    def cache_path(self) -> str | None:
        return self._format and self._format.locator.get_cache_path()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """A damaged file counts as missing."""
        rtsys.initialize(context)  # all that loading needs of `context.refresh`, which imports the whole compiler
        if (file := self._file(signature, context.codegen())) is None:
            return None
        try:
            stored = file.read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        with suppress(OSError):
            file.touch()
        return self._format.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if (file := self._file(signature, compiled.codegen)) and self._format.check_cachable(compiled):
            payload = dumps(self._format.reduce(compiled))
            with suppress(OSError):  # the disk is full, or another process is tidying too
                file.write_bytes(hashlib.sha256(payload).digest() + payload)
                for other in file.parent.glob("*.nb[ick]"):
                    if other.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                        other.unlink()

    def _file(self, signature: Any, codegen: Any) -> Path | None:
        settings = [repr(getattr(config, name)) for name in _SETTINGS]
        toolchain = [sys.implementation.cache_tag, numba.__version__, codegen.magic_tuple(), settings]
        if self.cache_path is None or (key := kernel_key(self._dispatcher, signature, toolchain)) is None:
            return None
        return Path(self.cache_path, f"{self._dispatcher.__name__}-{key}{_SUFFIX}")


def kernel_key(kernel: Callable[..., Any], *context: object) -> str | None:
    """A digest of the code, constants, records and options that a kernel reaches, with `context`.

    A dict from NamedTuple classes to implementations counts only by the classes that the kernel meets, since others
    come and go with the modules that are imported.
    """
    records: dict[type, None] = {}  # in the order met
    tables: list[dict[type, object]] = []

    def describe(thing: Any) -> list[Any] | None:
        match thing:
            case FunctionType() if is_own(thing.__module__):
                return function_parts(thing)
            case _ if _is_record(thing):
                records[thing] = None
                return [thing.__module__, thing.__qualname__, thing._fields, thing._field_defaults]
            case dict() if thing and all(map(_is_record, thing)):
                tables.append(thing)
                return []
            case types.BaseTuple():
                return [getattr(thing, "instance_class", None), *thing]
            case types.Dispatcher():
                raise TypeError("a kernel passed as an argument is known only to this process")
            case types.Type():
                return [str(thing)]
        return None

    keys = [examine([kernel.__module__, kernel.__qualname__, kernel, context], describe)]
    counted: set[tuple[int, type]] = set()
    while fresh := {
        (id(table), kind): table[kind]
        for table in tables
        for kind in records
        if kind in table and (id(table), kind) not in counted
    }:
        counted.update(fresh)
        keys.append(examine([(kind, chosen) for (_, kind), chosen in fresh.items()], describe))
    return None if None in keys else examine(keys)


def _is_record(thing: object) -> bool:
    return isinstance(thing, type) and issubclass(thing, tuple) and hasattr(thing, "_fields")
