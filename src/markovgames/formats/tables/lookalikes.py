"""Columns that seem meant as one of ours. Ignoring them, as we do notes, would change the game without a word."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.formats.tables.table import Table, column_named, is_our_column, plain_name


class _Names(NamedTuple):
    """How users head a column that means one of ours. Words are separated by spaces, and may be misspelt."""

    groups: list[str]  # a header with a word from each resembles ours, and counts over numbers
    synonyms: str = ""  # a header with just these words and `_FILLERS` counts over anything
    ambiguous: str = ""  # these may as well head years or dates, so count only over probabilities, marks or states


_CHANCE = "probability probabilities prob probs pr p chance"
_INITIAL, _END = "initial init start starting", "end ending termination terminal terminate stop"
_FILLERS = "is of the a at state states flag num number n max total time planning factor rate per step"
_NAMES = {
    "horizon": _Names(["horizon"], "steps timesteps periods rounds stages episodelength"),
    "discount": _Names(["discount delta gamma"], "discounting beta β γ δ"),
    "initial_probability": _Names([_INITIAL, f"{_CHANCE} distribution dist weight"], "", f"{_INITIAL} first begin"),
    "end_probability": _Names([_END, _CHANCE], "", f"{_END} ends terminated terminating done final absorbing gameover"),
    "probability": _Names(["probability probabilities prob probs"]),
    "step": _Names(["step steps timestep"]),
    "num_steps": _Names(["num number n", "steps"]),
    "valid_for": _Names(["valid", "for until steps"]),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[βγδ]")
_UNIT = re.compile(r"(?<=\s)[(\[].*[)\]]$")
_OPENS_WITH_NUMBER = re.compile(r"[+-]?[.,]?[0-9]")
_YES, _NO = {"true", "yes", "y", "t", "x", "*", "✓", "✔"}, {"false", "no", "n", "f", "-", ""}


def find_lookalikes(table: Table, name: str) -> list[int]:
    """The filled columns that are not among ours, and whose headers resemble `name` or mean the same."""
    return [
        column
        for column, header in enumerate(table.names)
        if (not is_our_column(header) or (name, plain_name(header)) == ("horizon", "num_steps"))
        and _is_lookalike(table, column, name)
    ]


def refuse_lookalikes(table: Table, names: Iterable[str]) -> None:
    """Refuse a lookalike of each of the optional columns `names` that the table leaves out or empty."""
    for name in names:
        own = column_named(table.names, name)
        if (own is None or table.is_blank(own).all()) and (columns := find_lookalikes(table, name)):
            raise InvalidInput(
                f"the column {table.names[columns[0]]!r} resembles {name}, but would be ignored; put what it means "
                f"in a column of numbers named {name}, or else rename or delete it"
            )


def _is_lookalike(table: Table, column: int, name: str) -> bool:
    groups, synonyms, ambiguous = _NAMES[name]
    header = table.names[column]
    words, bare = ([word.lower() for word in _WORD.findall(text)] for text in (header, _UNIT.sub("", header)))
    core = [word for word in bare if word not in _FILLERS.split()]
    is_spelling = _is_near(["".join(bare)], name.replace("_", ""))
    resembles = is_spelling or all(_is_near(words, group) for group in groups)
    is_plain = all(_is_near([word], " ".join([*groups, "transition action"])) for word in core)
    if is_spelling or (resembles and is_plain) or _is_near(["".join(core)], synonyms):
        return not table.is_blank(column).all()
    if resembles:  # "exit probability" and its like are notes
        return name != "probability" and _holds_numbers(table, column)
    if "".join(core) in ambiguous.split() or _is_near(core if len(core) == 1 else [], ambiguous):
        return _marks_rows(table, column, bool({"is", "state", "states", "flag"} & set(bare)))
    return False


def _is_near(words: list[str], group: str) -> bool:
    return any(get_close_matches(word, group.split(), n=1, cutoff=0.85) for word in words)


def _holds_numbers(table: Table, column: int) -> bool:
    """Whether most of the filled cells open with a number, as "10 years" does and a note does not."""
    codes, texts, _ = table.coded(column)
    opens = np.array([bool(_OPENS_WITH_NUMBER.match(text)) for text in texts])[codes]
    return bool(2 * opens.sum() > (~table.is_blank(column)).sum())


def _marks_rows(table: Table, column: int, is_about_states: bool) -> bool:
    """Whether the column holds probabilities, yeses or states' labels, or one mark on some of the rows."""
    filled = ~table.is_blank(column)
    texts, numbers = set(table.labels(column)[1]) - {""}, table.parse([column])[filled]
    states = column_named(table.names, "state")
    names_states = bool(texts) and states is not None and texts <= set(table.labels(states)[1])
    if names_states and (is_about_states or len(texts) == 1):
        return True
    if np.isfinite(numbers).all():
        return bool(numbers.any() and (is_about_states or ((numbers >= 0) & (numbers <= 1)).all()))
    marks = {text.lower() for text in texts} - _NO
    is_one_mark = len(marks) == 1 and not filled.all()
    return bool(marks) and (is_about_states or names_states or marks <= _YES or is_one_mark)
