"""Labels in the cells of a table: how they are spelt, and how they are found again."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from markovgames.model.labels import ActionLabels, label_text
from markovgames.model.spaces import Spaces

# What a spreadsheet would run, which a plain number is not. Leading apostrophes count, so that guarding can be undone.
_FORMULA = re.compile(r"'*(?![+-][0-9.]+$)[=+\-@]")
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufeff\ufffe\uffff]")
_composed = partial(unicodedata.normalize, "NFC")


def cleaned(texts: Iterable[str]) -> list[str]:
    """Without the differences that nobody can see: outer spaces, and accents stored apart from their letters."""
    return list(map(str.strip, map(_composed, texts)))


def texts_of(labels: Iterable[Hashable]) -> list[str]:
    return cleaned(map(label_text, labels))


def cell_text(cell: Any) -> str:
    """A cell that holds a value rather than text. An empty cell elsewhere turns a column's integers into floats."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return label_text(cell)


def unwritable(texts: list[str]) -> str | None:
    """A text that no table can hold, because it has control characters or occurs twice."""
    if len(set(texts)) < len(texts):
        return Counter(texts).most_common(1)[0][0]
    return next(filter(_UNWRITABLE.search, texts), None)


def guarded(text: str) -> str:
    """For CSV: with the apostrophe that keeps a spreadsheet from running the label as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def literal(text: str) -> str:
    """For tables whose cells have types: only a label that seems guarded already needs a guard."""
    return guarded(text) if text.startswith("'") else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def respelt(spaces: Spaces, spell: Callable[[str], str], players: Iterable[str]) -> Spaces:
    """The same spaces, labelled by the text of their cells."""

    def cells(labels: Iterable[Hashable]) -> tuple[str, ...]:
        return tuple(map(spell, texts_of(labels)))

    menus, menu_of = spaces.action_labels
    action_labels = ActionLabels(tuple(map(cells, menus)), menu_of)
    return Spaces(spaces.actions, states=cells(spaces.states), players=players, action_labels=action_labels)


def numbered(labels: Iterable[Hashable]) -> dict[str, int]:
    """{a label as tables hold it: its number}"""
    return {text: number for number, text in enumerate(texts_of(labels))}


def look_up(texts: list[str], numbers: Mapping[str, int]) -> np.ndarray:
    """Each text's number, or -1."""
    return np.fromiter(map(numbers.get, texts, repeat(-1)), np.int64, len(texts))


def match_labels(texts: list[str], numbers: Mapping[str, int], any_case: bool = False) -> np.ndarray:
    """As `look_up`, but if only one label fits, 2.0 finds 2, any space finds a space, and with `any_case` A finds a."""

    def loosely(text: str) -> str:
        return (text.casefold() if any_case else text).replace("\xa0", " ").removesuffix(".0")

    found = look_up(texts, numbers)
    if len(unknown := np.flatnonzero(found < 0)):
        loose: dict[str, int] = {}
        for label, number in numbers.items():
            loose[loosely(label)] = -1 if loosely(label) in loose else number
        found[unknown] = look_up([loosely(texts[index]) for index in unknown], loose)
    return found
