"""Columns that seem meant as one of ours. Ignoring them, as we do notes, would change the game without a word."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.formats.tables.table import Table, column_named, is_our_column

_CHANCE = "probability probabilities prob probs pr p chance"
_INITIAL, _END = "initial init start starting", "end ending termination terminal terminate stop"
# A name resembles one of ours if it has a word from each of its groups, even misspelt.
_WORDS_OF = {
    "horizon": ["horizon"],
    "discount": ["discount delta gamma"],
    "initial_probability": [_INITIAL, f"{_CHANCE} distribution dist weight"],
    "end_probability": [_END, _CHANCE],
    "probability": ["probability probabilities prob probs"],
    "step": ["step steps timestep"],
    "num_steps": ["num number n", "steps"],
    "valid_for": ["valid", "for until steps"],
}
# These words on their own are as likely to head a column of years, so they count only over probabilities.
_ALONE = {"initial_probability": _INITIAL, "end_probability": _END}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_OPENS_WITH_NUMBER = re.compile(r"[+-]?[.,]?[0-9]")


def find_lookalike(table: Table, name: str) -> int | None:
    """A column of numbers that is not one of ours, and whose header resembles `name`."""
    for column, header in enumerate(table.names):
        if not header or is_our_column(header):
            continue
        words = [word.lower() for word in _WORD.findall(header)]
        resembles = _is_near(["".join(words)], name.replace("_", "")) or all(
            _is_near(words, group) for group in _WORDS_OF[name]
        )
        if name == "probability":  # "exit probability" and its like are notes
            resembles &= len(set(words) - {"transition", "of", "action"}) == 1
        is_alone = len(words) == 1 and _is_near(words, _ALONE.get(name, ""))
        if (resembles and _holds_numbers(table, column)) or (is_alone and _holds_probabilities(table, column)):
            return column
    return None


def refuse_lookalikes(table: Table, names: Iterable[str]) -> None:
    """Refuse a lookalike of each of the optional columns `names` that the table leaves out or empty."""
    for name in names:
        own = column_named(table.names, name)
        if (own is None or table.is_blank(own).all()) and (column := find_lookalike(table, name)) is not None:
            raise InvalidInput(
                f"the column {table.names[column]!r} resembles {name}, but would be ignored; name it {name} if that "
                "is what it holds, and otherwise rename or delete it"
            )


def _is_near(words: list[str], group: str) -> bool:
    return any(get_close_matches(word, group.split(), n=1, cutoff=0.85) for word in words)


def _holds_numbers(table: Table, column: int) -> bool:
    """Whether most of the filled cells open with a number, as "10 years" does and a note does not."""
    codes, texts, _ = table.coded(column)
    opens = np.array([bool(_OPENS_WITH_NUMBER.match(text)) for text in texts])[codes]
    return bool(2 * opens.sum() > (~table.is_blank(column)).sum())


def _holds_probabilities(table: Table, column: int) -> bool:
    numbers = table.parse([column])[~table.is_blank(column)]
    return bool(numbers.any() and ((numbers >= 0) & (numbers <= 1)).all())
