"""Hashes that are the same in every process, and change when a game, a parameter or a user's code does."""

import hashlib
import pickle
import secrets
import site
import sys
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from markovgames.model.game import Game
from markovgames.model.spaces import Spaces

_PACKAGE = Path(__file__).parents[1]
_INSTALLED: list[Any] = [_PACKAGE, Path(site.__file__).parent, str(site.getusersitepackages()), *site.getsitepackages()]
_BOOKKEEPING = ("__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl")


def digest(thing: Any) -> str:
    """What cannot be examined gets a fresh digest each time, so that its results are never reused."""
    hashed = hashlib.sha256()
    pickler = _Describer(SimpleNamespace(write=hashed.update), pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # or the bytes would depend on which equal objects are the same object
    try:
        pickler.dump(thing)
    except Exception:
        return secrets.token_hex(16)
    return hashed.hexdigest()[:32]


@cache
def library_digest() -> str:
    return digest([file.read_bytes() for file in sorted(_PACKAGE.rglob("*.py"))])


class _Describer(pickle.Pickler):
    """Writes users' functions and classes by what they hold rather than by name. Its output is only ever hashed."""

    @cached_property
    def _seen(self) -> set[int]:
        return set()

    def persistent_id(self, thing: Any) -> Any:
        """A set's order differs from process to process."""
        return sorted(map(digest, thing)) if isinstance(thing, set | frozenset) else None

    def reducer_override(self, thing: Any) -> Any:
        parts = self._parts(thing)
        return NotImplemented if parts is None else (tuple, (parts,))

    def _parts(self, thing: Any) -> list[Any] | None:
        match thing:
            case Game():
                tables = [(layer.arrays, layer.noise) for layer in thing.layers]
                return [tables, thing.spaces, thing.discount, thing.horizon, thing.initial, thing.estimated]
            case Spaces():
                return [thing.actions, thing.states, thing.players, thing.action_labels]
            case CodeType():
                return [thing.co_code, thing.co_consts, thing.co_names]
            case ModuleType():
                return [thing.__name__, Path(str(thing.__file__)).read_bytes() if _is_users(thing) else b""]
            case staticmethod() | classmethod():
                return [thing.__func__]
            case property():
                return [thing.fget]
            case cached_property():
                return [thing.func]
            case FunctionType() | type() if _is_users(sys.modules.get(thing.__module__)):
                return self._definition(thing)
        return [thing.py_func] if hasattr(type(thing), "nopython_signatures") else None  # compiled by Numba

    def _definition(self, thing: FunctionType | type) -> list[Any]:
        if id(thing) in self._seen:
            return [thing.__qualname__]
        self._seen.add(id(thing))
        if isinstance(thing, type):
            return [thing.__bases__, [item for item in vars(thing).items() if item[0] not in _BOOKKEEPING]]
        used = [(name, thing.__globals__[name]) for name in _names(thing.__code__) if name in thing.__globals__]
        enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, enclosed, used]


def _names(code: CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)),
    ]


def _is_users(module: ModuleType | None) -> bool:
    if (file := getattr(module, "__file__", None)) is None:
        return module is None or module.__name__ == "__main__"
    return not any(Path(file).is_relative_to(folder) for folder in _INSTALLED)
