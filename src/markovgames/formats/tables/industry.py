"""An industry's policy as a table: a row for each level of a firm and multiset of its rivals' levels."""

import re

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.formats.tables.table import Header, Table, column_named, columns_with_prefix, plain_name
from markovgames.industry.model import Industry
from markovgames.industry.policy import IndustryPolicy
from markovgames.model.labels import label_text
from markovgames.model.validation import Faults
from markovgames.model.words import counted

INDUSTRY_HEADER = Header(
    lambda names: "level" in map(plain_name, names) and len(names) > 1,
    "an industry's policy has the columns level, rival1, rival2, …, investment (or p_<action>) and stay",
)


def industry_policy_from_table(table: Table, industry: Industry) -> IndustryPolicy:
    """Rivals may come in any order, and a situation on several rows if they agree. `value` is optional."""
    structures, faults = industry.structures, Faults(InvalidInput)
    rivals = [column for column, name in enumerate(table.names) if re.fullmatch(r"rival_?\d+", plain_name(name))]
    if len(rivals) != industry.firms - 1:
        raise InvalidInput(f"the table has {counted(len(rivals), 'rival column')}, and needs {industry.firms - 1}")
    places, play = [_column(table, "level"), *rivals], _play_columns(table, industry)
    others = {"stay": _column(table, "stay") if industry.scrap or industry.setup else column_named(table.names, "stay")}
    others["value"] = column_named(table.names, "value")
    named = {name: column for name, column in others.items() if column is not None}
    columns = [*play, *named.values()]
    table = table.without_empty_rows([*places, *columns])
    levels = np.column_stack([table.whole_numbers(column, least=0) for column in places])
    faults.add(
        np.argwhere(levels > industry.levels),
        lambda cell: f"{table.place(cell[0], places[cell[1]])}: the highest level is {industry.levels}",
    )
    faults.raise_any()
    table.take(np.flatnonzero(levels[:, 0])).numbers(play, faults)  # only an entrant's play may be left blank
    numbers = np.hstack([table.numbers(play, faults, blank=0), table.numbers(list(named.values()), faults)])
    faults.raise_any()

    rows, situations = np.full(structures.situations, -1), (structures.rank(levels[:, 1:]), levels[:, 0])
    rows[situations] = np.arange(len(table))
    kept = rows[situations]
    faults.add_where(
        ~np.isclose(numbers, numbers[kept], 1e-6, 1e-6).all(axis=1),
        lambda row: f"{table.place(row)} and {table.place(kept[row])} are for the same levels, but differ",
    )
    rows = rows[structures.rivals, structures.states]
    faults.add_where(
        (rows < 0) & structures.is_first & ((structures.states > 0) | bool(industry.setup)),
        lambda entry: f"there is no row for {structures.describe(entry)}",
    )
    faults.raise_any()
    found = numbers[rows]
    given = dict(zip(named, np.moveaxis(found[..., len(play) :], 2, 0), strict=True))
    if industry.actions:
        return IndustryPolicy(industry, actions=found[..., : len(play)], **given)
    return IndustryPolicy(industry, found[..., 0], **given)


def _column(table: Table, name: str) -> int:
    if (column := column_named(table.names, name)) is None:
        raise InvalidInput(f"the table has no column {name!r}; {INDUSTRY_HEADER.expected}")
    return column


def _play_columns(table: Table, industry: Industry) -> list[int]:
    if industry.actions is None:
        return [_column(table, "investment")]
    found, labels = columns_with_prefix(table.names, "p_"), [label_text(label).strip() for label in industry.actions]
    if set(found) != set(labels):
        raise InvalidInput(f"the table has p_ columns for the actions {list(found)}, but the industry's are {labels}")
    return [found[label] for label in labels]
