"""The game table: one row for each state and joint action."""

from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from markovgames.errors import InvalidGame
from markovgames.formats.successors import read_transitions
from markovgames.formats.table import Table, column_named, columns_with_prefix, match_label
from markovgames.model.faults import Faults
from markovgames.model.game import Game
from markovgames.model.labels import ActionLabels, Labels
from markovgames.model.layer import make_layer
from markovgames.model.runs import frozen, ranges, starts_of
from markovgames.model.spaces import Spaces


def is_game_header(names: list[str]) -> bool:
    lowered = [name.lower() for name in names]
    return any(name.startswith("a_") for name in lowered) and (
        "state" in lowered or any(name.startswith("u_") for name in lowered)
    )


def game_from_table(table: Table, *, discount: Any, horizon: int | None, terminating: bool) -> Game:
    """The caller's `discount` wins over the `delta` row."""
    state_column = column_named(table.names, "state")
    if state_column is None:
        raise InvalidGame("the header has no column named state")
    action_columns = columns_with_prefix(table.names, "a_")
    reward_columns = _reward_columns(table.names, list(action_columns))
    faults = Faults(InvalidGame)
    table = _without_empty_rows(table, state_column, [*action_columns.values(), *reward_columns])
    is_delta = _delta_row(table, state_column, list(action_columns.values()))
    rewards = table.numbers(reward_columns, faults)
    if discount is None and horizon is None and not is_delta.any():
        raise InvalidGame(
            "there is no delta row; add one with each player's discount in the u_ columns, or give a discount or a horizon"
        )
    if discount is None:
        discount = rewards[is_delta][0] if is_delta.any() else 1.0
    table, rewards = table.take(~is_delta), rewards[~is_delta]
    if not len(rewards):
        raise InvalidGame("the table has no rows of states under its header")

    state_of, states = table.labels(state_column)
    transitions = read_transitions(table, {label: number for number, label in enumerate(states)}, faults)
    faults.raise_any()
    spaces, actions = _read_actions(table, state_of, states, action_columns)
    order = _order_rows(table, spaces, state_of, actions)
    transitions = transitions[order]
    layer = make_layer(
        spaces,
        rewards[order],
        transitions,
        terminating=terminating,
        may_end=transitions @ np.ones(len(states)) == 0,
        describe_row=lambda row: f"{table.place(order[row])} ({spaces.describe_row(row)})",
        copy=False,
    )
    return Game([layer], discount, horizon)


def _reward_columns(names: list[str], players: list[str]) -> list[int]:
    rewards = columns_with_prefix(names, "u_")
    columns = [match_label(player, rewards) for player in players]
    faults = [
        f"the header has a_{player} but no u_{player}"
        for player, column in zip(players, columns, strict=True)
        if column < 0
    ]
    faults += [
        f"the header has u_{player} but no a_{player}" for player, column in rewards.items() if column not in columns
    ]
    if faults:
        raise InvalidGame(*faults)
    return columns


def _without_empty_rows(table: Table, state_column: int, others: list[int]) -> Table:
    if not (stateless := table.is_blank(state_column)).any():
        return table
    spare, faults = table.take(stateless), Faults(InvalidGame)
    faults.add_where(
        ~np.all([spare.is_blank(column) for column in others], axis=0),
        lambda row: f"{spare.place(row)}: the state is empty",
    )
    faults.raise_any()
    return table.take(~stateless)


def _delta_row(table: Table, state_column: int, action_columns: list[int]) -> np.ndarray:
    """Marks the row of discounts. "Delta" is that row only if it names no actions and there is no "delta"."""
    codes, labels = table.labels(state_column)
    number = match_label("delta", {label: code for code, label in enumerate(labels) if len(label) == len("delta")})
    marked = codes == number
    rows = table.take(marked)
    if number >= 0 and labels[number] != "delta" and not all(rows.is_blank(column).all() for column in action_columns):
        return np.zeros_like(marked)
    if marked.sum() > 1:
        raise InvalidGame(
            f"{rows.place(1)}: a second delta row, after {rows.place(0)}; delta holds the discounts and cannot name a state"
        )
    return marked


def _read_actions(
    table: Table, state_of: np.ndarray, states: list[str], columns: dict[str, int]
) -> tuple[Spaces, np.ndarray]:
    """The spaces, and each row's actions (rows, players), numbered by first appearance within the state."""
    actions = np.empty((len(state_of), len(columns)), np.int64)
    counts, menu_of = np.empty((2, len(states), len(columns)), np.int64)
    menus: list[Labels] = []
    faults = Faults(InvalidGame)
    for player, column in enumerate(columns.values()):
        codes, labels = table.labels(column)
        pair_of, pairs = pd.factorize(state_of * len(labels) + codes)
        pair_states, pair_codes = np.divmod(pairs, len(labels))
        sizes = counts[:, player] = np.bincount(pair_states)
        by_state, numbers = np.argsort(pair_states, kind="stable"), np.empty(len(pairs), np.int64)
        numbers[by_state] = ranges(np.zeros_like(sizes), sizes)
        actions[:, player] = numbers[pair_of]
        packed, edges = pair_codes[by_state].astype(np.int64).tobytes(), (8 * starts_of(sizes)).tolist()
        known: dict[bytes, int] = {}
        menu_of[:, player] = [
            known.setdefault(packed[edges[state] : edges[state + 1]], len(menus) + len(known))
            for state in range(len(states))
        ]
        menus += [tuple(labels[code] for code in np.frombuffer(menu, np.int64)) for menu in known]
        if "" in labels:
            faults.add_where(
                (codes == labels.index("")) & (sizes[state_of] > 1),
                lambda row, name=table.names[column]: (
                    f"{table.place(row)}, column {name}: the cell is empty, but other rows of this state name actions"
                ),  # type: ignore[misc]
            )
    faults.raise_any()
    return Spaces(
        counts, states=states, players=columns, action_labels=ActionLabels(tuple(menus), frozen(menu_of))
    ), actions


def _order_rows(table: Table, spaces: Spaces, state_of: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The table's row for each of the game's, once every joint action is known to occur exactly once."""
    if spaces.joint_counts.sum() == len(state_of):
        order = np.full(len(state_of), -1)
        order[spaces.row_starts[state_of] + spaces.join_actions(state_of, actions)] = np.arange(len(state_of))
        if order.min() >= 0:
            return order

    def describe(state: int, joint: Any) -> str:
        return f"{spaces.describe_state(state)}, actions {tuple(spaces.menu(state, player)[action] for player, action in enumerate(joint))}"

    def repeated(row: int) -> str:
        first = int(((state_of == state_of[row]) & (actions == actions[row]).all(axis=1)).argmax())
        return f"{table.place(row)}: {describe(state_of[row], actions[row])} is already on {table.place(first)}"

    def missing(state: int) -> str:
        rows = np.flatnonzero(state_of == state)
        present = set(map(tuple, actions[rows].tolist()))
        absent = (joint for joint in product(*map(range, spaces.actions[state])) if joint not in present)
        count = spaces.joint_counts[state] - len(present)
        others = f", nor for {count - 1:,.0f} more of its joint actions" if count > 1 else ""
        return f"no row for {describe(state, *islice(absent, 1))}{others} (the state starts on {table.place(rows[0])})"

    faults = Faults(InvalidGame)
    repeats = pd.DataFrame(np.column_stack([state_of, actions])).duplicated().to_numpy()
    faults.add_where(repeats, repeated)
    faults.add_where(np.bincount(state_of[~repeats]) < spaces.joint_counts, missing)
    raise faults.error()
