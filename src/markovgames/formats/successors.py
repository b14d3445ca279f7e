"""The transitions of a game table: `phi_<state>` columns, or one `to_state` column."""

import re

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidGame
from markovgames.formats.table import (
    Table,
    column_named,
    columns_with_prefix,
    explain_number,
    match_label,
    number_parser,
)
from markovgames.model.faults import Faults
from markovgames.model.runs import starts_of

# A probability ends at the first separator that is not a decimal comma: "A: 0,4, B: 0,6".
_PROBABILITY = re.compile(r":\s*([^\s:,;]+(?:,\d+(?:[eE][+-]?\d+)?)?)\s*(?:[,;]\s*|$)")


def read_transitions(table: Table, states: dict[str, int], faults: Faults) -> sparse.csr_array:
    """(table rows, states), with repeated successors not yet added up."""
    to_state, phis = column_named(table.names, "to_state"), columns_with_prefix(table.names, "phi_")
    if (to_state is None) == (not phis):
        raise InvalidGame("the header needs either a to_state column or phi_<state> columns, and not both")
    if to_state is not None:
        return _read_to_state(table, to_state, states, faults)
    targets = np.array([match_label(label, states) for label in phis])
    faults.add_where(targets < 0, lambda index: f"column phi_{list(phis)[index]}: no rows have that state")
    listed = sparse.csr_array(table.numbers(list(phis.values()), faults, blank=0.0))
    return sparse.csr_array(
        (listed.data, np.maximum(targets, 0)[listed.indices], listed.indptr), (len(table.cells), len(states))
    )


def _read_to_state(table: Table, column: int, states: dict[str, int], faults: Faults) -> sparse.csr_array:
    codes, texts = table.labels(column)
    pairs = [_split_cell(text, states) for text in texts]
    starts = starts_of(np.array([len(cell) // 2 for cell in pairs]))
    labels, numerals = ([part for cell in pairs for part in cell[parity::2]] for parity in (0, 1))
    targets = np.array([states.get(label, states.get(label.strip("'\""), -1)) for label in labels], np.int64)
    distinct = list(set(numerals))
    parsed = dict(zip(distinct, map(number_parser(distinct, table.decimal_comma), distinct), strict=True))
    probabilities = np.array([parsed[numeral] for numeral in numerals])

    def place(entry: int) -> str:
        return f"{table.place(int((codes == np.searchsorted(starts, entry, 'right') - 1).argmax()))}, column {table.names[column]}"

    faults.add_where(targets < 0, lambda entry: f"{place(entry)}: unknown state {labels[entry]!r}, which has no rows")
    faults.add_where(~np.isfinite(probabilities), lambda entry: f"{place(entry)}: {explain_number(numerals[entry])}")
    return sparse.csr_array((probabilities, np.maximum(targets, 0), starts), (len(texts), len(states)))[codes]


def _split_cell(text: str, states: dict[str, int]) -> list[str]:
    """[label, probability, label, probability, ...]"""
    if text in states:
        return [text, "1"]
    inner = text[1:-1].strip() if text.startswith("{") and text.endswith("}") else text
    *parts, rest = _PROBABILITY.split(inner)
    return [inner, "1"] if rest else [part.strip() for part in parts]
