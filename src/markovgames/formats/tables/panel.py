"""Panels of play, as `simulate` writes them: a line for each step, with the state and every player's action."""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from markovgames.errors import InvalidInput
from markovgames.formats.tables.labels import texts_of
from markovgames.formats.tables.policy import read_actions, read_labels
from markovgames.formats.tables.table import Header, Table, plain_name
from markovgames.model.spaces import Spaces
from markovgames.model.validation import Faults

Source = TypeVar("Source")


class Panel(NamedTuple):
    """Arrays by line."""

    rows: np.ndarray  # of the game
    weights: np.ndarray | None
    clusters: np.ndarray | None  # numbered from 0


def action_names(spaces: Spaces) -> list[str]:
    return [f"a_{name}" for name in texts_of(spaces.players)]


def panel_header(spaces: Spaces) -> Header:
    names = action_names(spaces)
    wanted = set(map(plain_name, names))
    return Header(
        lambda given: not wanted.isdisjoint(map(plain_name, given)),
        f"a panel of this game has the columns state, {', '.join(names)}",
    )


def needed_columns(frame: Source, spaces: Spaces, *named: str | None) -> Source | pd.DataFrame:
    """A DataFrame without the columns that need not be read, unless an error will have to list them."""
    if not all(isinstance(name, str | None) for name in named):
        raise InvalidInput("weights and cluster are the names of columns of the panel")
    if not isinstance(frame, pd.DataFrame):
        return frame
    wanted = {"state", *map(plain_name, [*action_names(spaces), *filter(None, named)])}
    names = [plain_name(str(name).strip()) for name in frame.columns]
    return frame.loc[:, [name in wanted for name in names]] if wanted <= {*names, *frame.index.names} else frame


def panel_from_table(table: Table, spaces: Spaces, weights: str | None, cluster: str | None) -> Panel:
    if table.unit == "line" and table.is_blank(0).any():
        table = table.without_empty_rows(list(range(len(table.names))))
    if not len(table):
        raise InvalidInput("the panel has no lines")
    has_states = spaces.num_states > 1 or "state" in map(plain_name, table.names)
    columns = [_column(table, name) for name in [*action_names(spaces), *["state"] * has_states]]
    kinds, firsts = _distinct_lines(table, columns)
    names, cells = [table.names[column] for column in columns], [table.columns[column] for column in columns]
    rows = _read_rows(replace(table, names=names, columns=cells).take(firsts), spaces)
    return Panel(
        rows[kinds],
        None if weights is None else _read_weights(table, _column(table, weights)),
        None if cluster is None else _read_clusters(table, _column(table, cluster)),
    )


def _column(table: Table, name: str) -> int:
    found = [column for column, given in enumerate(table.names) if given == name]
    found = found or [column for column, given in enumerate(table.names) if plain_name(given) == plain_name(name)]
    if not found:
        raise InvalidInput(f"the panel has no column {name!r}; it has {', '.join(filter(None, table.names))}")
    if len(found) > 1:
        raise InvalidInput(f"the header has the column {name!r} twice")
    return found[0]


def _distinct_lines(table: Table, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each line's kind, by its cells in `columns`, and the first line of each kind."""
    keys, count = np.zeros(len(table), np.int64), 1
    for column in columns:
        codes, texts, _ = table.coded(column)
        if count * len(texts) >= 2**62:
            keys, count = pd.factorize(keys)[0], len(table)
        keys *= len(texts)
        keys += codes + 1  # a missing cell's code is -1
        count *= len(texts)
    kinds, distinct = pd.factorize(keys)  # which numbers them in order of first appearance
    return kinds, np.searchsorted(np.maximum.accumulate(kinds), np.arange(len(distinct)))


def _read_rows(table: Table, spaces: Spaces) -> np.ndarray:
    """`table` has a column for each player, and then the state."""
    players = range(spaces.num_players)
    if len(table.names) > len(players):
        _refuse_missing(table, len(players), True)
    states = read_labels(table, "state", spaces.states)
    for player in players:
        _refuse_missing(table, player, spaces.actions[states, player] > 1)
    actions = [read_actions(table, player, spaces, states * len(players) + player) for player in players]
    return spaces.row_starts[states] + spaces.join_actions(states, np.column_stack(actions))


def _refuse_missing(table: Table, column: int, matters: np.ndarray | bool) -> None:
    faults = Faults(InvalidInput)
    faults.add_where(
        table.is_blank(column) & matters,
        lambda row: f"{table.place(row, column)}: the cell is missing; fill it or drop the line",
    )
    faults.raise_any()


def _read_weights(table: Table, column: int) -> np.ndarray:
    faults = Faults(InvalidInput)
    weights = table.numbers([column], faults)[:, 0]
    faults.add_where(weights < 0, lambda row: f"{table.place(row, column)}: the weight {weights[row]:g} is negative")
    faults.raise_any()
    if not weights.any():
        raise InvalidInput(f"all the weights in column {table.names[column]} are 0")
    return weights


def _read_clusters(table: Table, column: int) -> np.ndarray:
    _refuse_missing(table, column, True)
    cells = table.columns[column]
    return pd.factorize(cells)[0] if isinstance(cells, np.ndarray) else table.labels(column)[0]
