"""How a result describes itself: a summary for `print` and Jupyter, and a dictionary for JSON."""

from collections.abc import Sequence
from html import escape
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from markovgames.model.labels import label_text
from markovgames.model.spaces import Spaces
from markovgames.model.words import MOST_PLAYERS, columns, counted

Facts = list[tuple[str, str]]
Rows = Sequence[Sequence[str]]  # the first is the header, and a cell may hold several lines


class Summary(NamedTuple):
    """Named facts, then tables, then a remark on what the tables leave out. A table without rows is not shown."""

    facts: Facts
    tables: Sequence[Rows] = ()
    remark: str = ""

    def __str__(self) -> str:
        tables = [_lines(table) for table in self.tables if len(table) > 1]
        text = "\n\n".join(columns(block) for block in (self.facts, *tables) if block)
        return f"{text}\n{self.remark}" if self.remark else text

    def _repr_html_(self) -> str:
        facts = "".join(f"<tr>{_cells('th', [key])}{_cells('td', [text])}</tr>" for key, text in self.facts)
        parts = [f"<table>{facts}</table>", *(_html_table(table) for table in self.tables if len(table) > 1)]
        if self.remark:
            parts.append(f"<p>{escape(self.remark)}</p>")
        # The classes keep a notebook from typesetting what lies between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Summarized:
    """A result that prints as its `summary`."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __str__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _lines(table: Rows) -> Rows:
    return [line for row in table for line in zip_longest(*(cell.split("\n") for cell in row), fillvalue="")]


def _html_table(table: Rows) -> str:
    body = "".join(f"<tr>{_cells('td', row)}</tr>" for row in table[1:])
    return f"<table><thead><tr>{_cells('th', table[0])}</tr></thead><tbody>{body}</tbody></table>"


def _cells(tag: str, texts: Sequence[str]) -> str:
    style = "text-align: left; vertical-align: top; white-space: pre-line"
    return "".join(f'<{tag} style="{style}">{escape(text)}</{tag}>' for text in texts)


def left_out(total: int, shown: int, noun: str = "state") -> str:
    """The remark under a table that has room for `shown` of `total` things."""
    return f"... and {counted(total - shown, f'more {noun}')}" if total > shown else ""


def players_note(spaces: Spaces, choice: str = "the first") -> Facts:
    note = f"the table shows {choice} {MOST_PLAYERS} of {spaces.num_players:,} players"
    return [("Note", note)] if spaces.num_players > MOST_PLAYERS else []


def largest(numbers: np.ndarray, count: int) -> np.ndarray:
    """The indices of the `count` largest numbers, from the largest down. Ties go to the first."""
    return np.argsort(-numbers, kind="stable")[:count]


def by_player(spaces: Spaces, numbers: ArrayLike) -> dict[str, Any]:
    """(players,) numbers under the text of each player's label."""
    return dict(zip(map(label_text, spaces.players), np.asarray(numbers).tolist(), strict=True))


def by_state(spaces: Spaces, table: np.ndarray) -> dict[str, dict[str, float]]:
    """(states, players) numbers under the text of each state's label, then each player's."""
    players = [label_text(player) for player in spaces.players]
    return {
        label_text(state): dict(zip(players, row, strict=True))
        for state, row in zip(spaces.states, table.tolist(), strict=True)
    }
