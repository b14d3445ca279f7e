"""Hashes that are the same in every process, and change when a value, or a function or anything that it reads, does.

A user's functions and classes count by what they do, without their docstrings, comments and line numbers. Installed
ones count by name.
"""

import dis
import hashlib
import os
import pickle
import secrets
import site
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

Describe = Callable[[Any], list[Any] | None]

PACKAGE_FOLDER = Path(__file__).parents[1]
_INSTALLED = [str(PACKAGE_FOLDER), str(Path(site.__file__).parent), site.getusersitepackages(), *site.getsitepackages()]
_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__dataclass_fields__", "__warningregistry__"),
    *("__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__"),
}


def digest(thing: object, describe: Describe | None = None) -> str:
    """As `examine`, but what cannot be examined gets a fresh digest each time, so that it never matches."""
    return examine(thing, describe) or secrets.token_hex(16)


def examine(thing: object, describe: Describe | None = None) -> str | None:
    """The digest of `thing`, or None if it holds what cannot be pickled, such as a lock or an open file.

    `describe` is asked first about each object but plain numbers, texts, lists, tuples and sets. It returns the list
    of parts that the object counts by, or None to leave it to the rules here.
    """
    try:
        return _Describer.digest(thing, describe, {})
    except Exception:  # pickling runs the objects' own code
        return None


class _Describer(pickle.Pickler):
    """Writes functions and classes by what they hold rather than by name. Its output is only ever hashed."""

    _describe: Describe | None
    _seen: dict[int, tuple[int, object]]  # holding the object keeps its id its own

    @classmethod
    def digest(cls, thing: object, describe: Describe | None, seen: dict[int, tuple[int, object]]) -> str:
        hashed = hashlib.sha256()
        pickler = cls(SimpleNamespace(write=hashed.update), 5)
        pickler.fast = True  # or the bytes would depend on which equal objects are the same object
        pickler._describe, pickler._seen = describe, seen
        pickler.dump(thing)
        return hashed.hexdigest()[:32]

    def persistent_id(self, thing: object) -> list[Any] | None:
        """Sets and dicts never reach `reducer_override`. A set's order differs from process to process."""
        if type(thing) is dict and self._describe:
            return self._describe(thing)
        if isinstance(thing, set | frozenset):
            return sorted(self.digest(member, self._describe, dict(self._seen)) for member in thing)
        return None

    def reducer_override(self, thing: Any) -> Any:
        if id(thing) in self._seen:
            return tuple, (["seen", self._seen[id(thing)][0]],)
        parts = self._describe(thing) if self._describe else None
        if parts is None and (parts := _parts(thing)) is None:
            return NotImplemented
        if isinstance(thing, FunctionType | type | ModuleType):  # which may refer to themselves
            self._seen[id(thing)] = len(self._seen), thing
        return tuple, (parts,)


def _parts(thing: Any) -> list[Any] | None:
    match thing:
        case FunctionType() if "<" in thing.__qualname__ or _is_users(sys.modules.get(thing.__module__)):
            return function_parts(thing)
        case type() if _is_users(sys.modules.get(thing.__module__)):
            return [thing.__bases__, _members(thing)]
        case ModuleType():
            return [thing.__name__, _members(thing) if _is_users(thing) else []]
        case staticmethod() | classmethod():
            return [thing.__func__]
        case property():
            return [thing.fget, thing.fset]
        case cached_property():
            return [thing.func]
        case MappingProxyType():
            return [dict(thing)]
    if type(thing).__module__.startswith(("numba.", "functools")) and hasattr(thing, "__wrapped__"):  # jit or cache
        return [thing.__wrapped__, sorted(getattr(thing, "targetoptions", {}).items())]
    return None


def _members(holder: type | ModuleType) -> list[tuple[str, object]]:
    return [(name, value) for name, value in vars(holder).items() if name not in _BOOKKEEPING]


def function_parts(function: FunctionType) -> list[Any]:
    """All that a function counts by: its code, defaults, attributes and closure, and the globals that it reads.

    An environment variable counts if the function that reads it also holds its name.
    """
    instructions, chains, imports = _read_code(function.__code__)
    enclosed = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            enclosed[name] = cell.cell_contents
    read = [_follow(function.__globals__[name], path) for name, *path in chains if name in function.__globals__]
    imported = [part for statement in imports for part in _import_users(function, *statement)]
    if {"environ", "getenv"} & {name for chain in chains for name in chain}:
        names = [*_constants(function.__code__), *(function.__defaults__ or ()), *enclosed.values(), *read]
        read = [part for part in read if part is not os.environ]
        read += [(name, os.environ[name]) for name in names if isinstance(name, str) and name in os.environ]
    return [instructions, function.__defaults__, function.__kwdefaults__, vars(function), enclosed, read, imported]


def _constants(code: CodeType) -> list[object]:
    return [one for each in code.co_consts for one in (_constants(each) if isinstance(each, CodeType) else [each])]


def _follow(value: object, attributes: list[str]) -> object:
    """`config.PRIZE` counts by the prize alone. A user's module that is used in any other way counts as a whole."""
    for name in attributes:
        if not (isinstance(value, ModuleType) and (is_own(value.__name__) or _is_users(value))):
            break
        value = getattr(value, name, value)
    return value


def _import_users(function: FunctionType, level: int, names: tuple[str, ...] | None, module: str) -> list[object]:
    """What an import statement inside a function takes from a user's modules."""
    with suppress(ImportError):
        if level:
            is_users = _is_users(sys.modules.get(function.__globals__["__name__"]))
        elif (top := module.partition(".")[0]) in sys.modules:
            is_users = _is_users(sys.modules[top])
        else:
            spec = find_spec(top)
            is_users = spec is not None and is_users_place(spec.origin, *spec.submodule_search_locations or ())
        if is_users:
            imported = __import__(module, function.__globals__, None, names, level)
            return [_follow(imported, [name]) for name in names] if names else [imported]
    return []


@cache
def _read_code(code: CodeType) -> tuple[str, list[tuple[str, ...]], list[tuple[Any, ...]]]:
    """A digest of the instructions; each global read, with the attributes then taken of it; and each import."""
    steps = [
        (step.opname, code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval)
        for step in dis.get_instructions(code)
        if step.opname != "EXTENDED_ARG"
    ]
    chains, imports = [], []
    for place, (operation, argument) in enumerate(steps):
        if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
            chain = [argument]
            while steps[place + len(chain)][0] in ("LOAD_ATTR", "LOAD_METHOD"):
                chain.append(steps[place + len(chain)][1])
            chains.append(tuple(chain))
        elif operation == "IMPORT_NAME":
            imports.append((steps[place - 2][1], steps[place - 1][1], argument))
        elif isinstance(argument, CodeType):
            inner, inner_chains, inner_imports = _read_code(argument)
            steps[place], chains, imports = (operation, inner), chains + inner_chains, imports + inner_imports
    signature = code.co_argcount, code.co_kwonlyargcount, code.co_varnames
    return digest([signature, code.co_exceptiontable, steps]), list(dict.fromkeys(chains)), imports


def is_own(module: str | None) -> bool:
    """Whether the module of this name is part of this library."""
    return str(module).partition(".")[0] == PACKAGE_FOLDER.name


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    if getattr(module, "__spec__", None) is None and not hasattr(
        module, "__file__"
    ):  # made by hand, or by an extension
        return "." not in module.__name__
    return is_users_place(getattr(module, "__file__", None), *getattr(module, "__path__", ()))


@cache
def is_users_place(*places: str | None) -> bool:
    """Whether any of these files or folders lies outside Python, the installed packages and this library."""
    paths = [Path(place) for place in places if place and place not in ("built-in", "frozen")]
    return any(not any(path.is_relative_to(folder) for folder in _INSTALLED) for path in paths)
