"""Writing the game table: a DataFrame whose cells are ready for a file."""

import re
from collections.abc import Callable
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from markovgames.formats.omissions import refuse_losses
from markovgames.formats.tables.kinds import TableKind
from markovgames.formats.tables.labels import cleaned, respelt, texts_of, unwritable
from markovgames.formats.tables.successors import quoted
from markovgames.model.game import Game
from markovgames.model.labels import Labels, label_array, label_text
from markovgames.model.runs import ranges
from markovgames.model.spaces import Spaces
from markovgames.model.validation import ROUNDING
from markovgames.runtime.memory import require_memory

_ENTRIES_PER_BLOCK = 100_000  # between which Ctrl-C is heard
_MOST_PHI_CELLS = 250_000  # in a table whose layout nobody asked for
_SPLITS_LIST = re.compile(r'[,:"]')  # sgamesolver cuts to_state at these, even within quotes


def game_frame(game: Game, kind: TableKind, drop: set[str], layout: str | None) -> pd.DataFrame:
    """The `delta` row, and then the game's rows in order.

    The layout "sgamesolver" is whichever of the other two that library can read, and refuses all that it would misread.
    No `layout` means to_state, unless sgamesolver could not read that and the phi columns are few.
    """
    is_strict = layout == "sgamesolver"
    if layout is None or is_strict:
        is_small = game.num_rows * game.num_states <= _MOST_PHI_CELLS
        needs_phi = (is_strict or is_small) and any(map(_SPLITS_LIST.search, texts_of(game.states)))
        layout = (
            "phi" if needs_phi and (is_strict or _writable_spaces(game.spaces, kind, "phi")[1] is None) else "to_state"
        )
    spaces, unfit = _writable_spaces(game.spaces, kind, layout, is_strict)
    refuse_losses(
        game,
        f"{kind.name} for sgamesolver" if is_strict else kind.name,
        drop,
        labels=None if unfit is None else f"the label {unfit!r}",
        horizon="a horizon" if is_strict and game.horizon is not None else None,
    )
    if is_strict:
        game = game.replace(horizon=None)
    rows, transitions = game.num_rows, game.transitions
    require_memory(
        rows * (40 * game.num_players + 100 + (24 * game.num_states if layout == "phi" else 0)) + 200 * transitions.nnz,
        f"a table of {rows:,} rows",
        "save the game as .zip",
    )
    states, players = texts_of(spaces.states), texts_of(spaces.players)
    spelt = respelt(spaces, kind.spell, players)
    sizes = np.diff(spaces.row_starts)
    state_of = np.repeat(np.arange(spaces.num_states), sizes)
    actions = spaces.split_joints(state_of, ranges(np.zeros_like(sizes), sizes))

    columns: dict[str, Any] = {"state": _under("delta", label_array(spelt.states)[state_of])}
    for player, name in enumerate(players):
        columns[f"a_{name}"] = _under("", spelt.action_labels.take(state_of, player, actions[:, player]))
    for player, name in enumerate(players):
        columns[f"u_{name}"] = _under(game.discount[player], game.rewards[:, player])
    if layout == "phi":
        phis = zip(states, transitions.T.toarray(), strict=True)
        columns |= {f"phi_{state}": _under(np.nan, phi) for state, phi in phis}
    else:
        columns["to_state"] = _under("", _successor_cells(transitions, states, spelt.states))
    return pd.DataFrame(columns | _optional_columns(game), copy=False)


def _under(first: Any, rest: np.ndarray) -> np.ndarray:
    return np.concatenate([np.array([first], rest.dtype), rest])


def _writable_spaces(
    spaces: Spaces, kind: TableKind, layout: str, is_strict: bool = False
) -> tuple[Spaces, str | None]:
    """The spaces with numbers for each sort of label that would not read back unchanged, and one such label."""

    def unfit(labels: Labels, fits: Callable[[str], bool]) -> str | None:
        texts = list(map(label_text, labels))
        changed = (text for text, read in zip(texts, cleaned(texts), strict=True) if text != read or not fits(text))
        return next(changed, unwritable(texts))

    def is_action(text: str) -> bool:
        return bool(text) and (not is_strict or kind.spell(text) == text)  # only we take off a formula's guard

    def is_state(text: str) -> bool:
        return is_action(text) and text != "delta" and (layout != "phi" or kind.is_column_name(f"phi_{text}"))

    state = unfit(spaces.states, is_state)
    player = unfit(spaces.players, lambda text: kind.is_column_name(f"a_{text}"))
    # An empty cell stands for a player's single action.
    in_menus = (unfit(menu, is_action) for menu in spaces.action_labels.menus if tuple(menu) != ("",))
    action = next((text for text in in_menus if text is not None), None)
    writable = Spaces(
        spaces.actions,
        states=spaces.states if state is None else None,
        players=spaces.players if player is None else None,
        action_labels=spaces.action_labels if action is None else None,
    )
    return writable, next((text for text in (state, player, action) if text is not None), None)


def _successor_cells(transitions: sparse.csr_array, states: list[str], alone: Labels) -> np.ndarray:
    """A certain successor is spelt as in `alone`, and several make a list."""
    starts, successors, probabilities = transitions.indptr, transitions.indices, transitions.data
    certain = np.diff(starts) == 1
    certain[certain] = probabilities[starts[:-1][certain]] == 1
    is_braced = np.array([state.startswith("{") for state in states])  # sgamesolver would take the braces off
    certain[certain] = ~is_braced[successors[starts[:-1][certain]]]
    cells = np.empty(len(certain), object)
    cells[certain] = label_array(alone)[successors[starts[:-1][certain]]]
    openings = label_array(f"{quoted(state)}: " for state in states)
    for rows in np.array_split(np.flatnonzero(~certain), 1 + transitions.nnz // _ENTRIES_PER_BLOCK):
        listed = transitions[rows]
        entries = list(map(add, openings[listed.indices].tolist(), map(repr, listed.data.tolist())))
        cells[rows] = [", ".join(entries[first:stop]) for first, stop in pairwise(listed.indptr.tolist())]
    return cells


def _optional_columns(game: Game) -> dict[str, Any]:
    """Those that the game needs. Programs that do not know them ignore them."""
    columns: dict[str, Any] = {}
    sums = game.transitions @ np.ones(game.num_states)
    if (short := (sums > 0) & (sums < 1 - ROUNDING)).any():
        columns["end_probability"] = _under(np.nan, np.where(short, 1 - sums, np.nan))
    if np.ptp(game.initial) > 0:
        initial = np.full(game.num_rows, np.nan)
        initial[game.spaces.row_starts[:-1]] = np.where(game.initial > 0, game.initial, np.nan)
        columns["initial_probability"] = _under(np.nan, initial)
    if game.horizon is not None:
        columns["horizon"] = pd.Series([game.horizon], dtype="Int64").reindex(range(game.num_rows + 1))
    return columns
