"""Finding a table's header, and its columns by name."""

import re
from collections.abc import Callable
from typing import NamedTuple

from markovgames.errors import InvalidInput

TITLE_ROWS = 100  # how far down a header may be


class Header(NamedTuple):
    """What tells the header of one kind of table from the titles above it."""

    accepts: Callable[[list[str]], bool]
    expected: str

    def missing(self) -> InvalidInput:
        return InvalidInput(f"found no header; {self.expected}")


def plain_name(name: str) -> str:
    return re.sub(r"[\s-]", "_", name.lower())


def has_prefix(names: list[str], prefix: str) -> bool:
    return any(name.lower().startswith(prefix) for name in names)


def columns_with_prefix(names: list[str], prefix: str) -> dict[str, int]:
    """{what follows the prefix: column}"""
    found: dict[str, int] = {}
    for column, name in enumerate(names):
        if name.lower().startswith(prefix) and found.setdefault(name[len(prefix) :].strip(), column) != column:
            raise InvalidInput(f"the header has the column {name!r} twice")
    return found


def column_named(names: list[str], wanted: str) -> int | None:
    columns = [column for column, name in enumerate(names) if plain_name(name) == wanted]
    if len(columns) > 1:
        raise InvalidInput(f"the header has the column {wanted!r} twice")
    return columns[0] if columns else None
