"""Importing optional libraries."""

from importlib import import_module
from types import ModuleType

from markovgames.errors import MissingExtra


def require_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as cause:
        raise MissingExtra(
            f'{cause.name} is not installed; in the markovgames folder, run: pip install ".[{extra}]"'
        ) from None
