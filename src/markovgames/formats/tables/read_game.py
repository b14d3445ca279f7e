"""Reading the game table: one row for each state and joint action."""

import re
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from markovgames.errors import InvalidGame
from markovgames.formats.tables.labels import match_labels
from markovgames.formats.tables.lookalikes import find_lookalikes, refuse_lookalikes
from markovgames.formats.tables.successors import read_transitions, transition_columns
from markovgames.formats.tables.table import Header, Table, column_named, columns_with_prefix, has_prefix
from markovgames.model.game import Game
from markovgames.model.labels import ActionLabels, Labels
from markovgames.model.layer import make_layer
from markovgames.model.runs import frozen, ranges, starts_of
from markovgames.model.spaces import Spaces
from markovgames.model.validation import ROUNDING, SUM_TOLERANCE, Faults

GAME_HEADER = Header(
    lambda names: has_prefix(names, "a_") and any(has_prefix(names, prefix) for prefix in ("u_", "phi_", "to_state")),
    "a game table has the columns state, a_<player>, u_<player> and to_state",
)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|average|mean):?", re.IGNORECASE)
_SETTING = re.compile(r"(horizon|discounts?([ _](factor|rate)s?)?|deltas?|gamma|beta|[βδγ])\W*(\(.*\))?", re.IGNORECASE)
_DISCOUNT = re.compile(r"discount[ _-]?factors?|gamma|beta|[βγ]", re.IGNORECASE)
_STEP = re.compile(r"(time[ _-]?)?(step|period)", re.IGNORECASE)
_MISTYPED_PREFIX = re.compile(r"(a|u|phi)[\s.:-]+(.+)", re.IGNORECASE)


def game_from_table(table: Table, *, discount: ArrayLike | None, horizon: int | None, terminating: bool) -> Game:
    """The caller's `discount` and `horizon` win over the table's."""
    state_column = column_named(table.names, "state")
    if state_column is None:
        raise InvalidGame("the header has no column named state")
    action_columns = columns_with_prefix(table.names, "a_")
    reward_columns = _reward_columns(table.names, list(action_columns))
    whole = table
    table = whole.without_empty_rows(
        [state_column, *action_columns.values(), *reward_columns, *transition_columns(table.names)[:1]]
    )
    faults = Faults(InvalidGame)
    faults.add_where(table.is_blank(state_column), lambda row: f"{table.place(row)}: the state is empty")
    faults.raise_any()
    rewards, is_unavailable = _read_rewards(table, reward_columns, list(action_columns.values()), faults)
    is_delta = _delta_row(table, state_column, list(action_columns.values()))
    if is_delta.all():
        raise InvalidGame("the table has no rows of states under its header")
    delta, discounts = table.take(np.flatnonzero(is_delta)), rewards[is_delta]
    table, rewards, is_unavailable = table.take(~is_delta), rewards[~is_delta], is_unavailable[~is_delta]

    state_of, states = table.labels(state_column)
    _refuse_unread_columns(whole, table, state_of, states)
    transitions, ends = _read_moves(table, states, is_unavailable, terminating, faults)
    initial = _read_initial(table, state_of, faults)
    faults.raise_any()
    spaces, actions = _read_actions(table, state_of, states, action_columns)
    _refuse_false_states(table, spaces, state_of, transitions)
    order = _order_rows(table, spaces, state_of, actions)
    in_order = (order[1:] > order[:-1]).all()
    layer = make_layer(
        spaces,
        rewards if in_order else rewards[order],
        transitions if in_order else transitions[order],
        terminating=terminating,
        ends=ends[order],
        describe_row=lambda row: f"{table.place(order[row])} ({spaces.describe_row(row)})",
        copy=False,
    )
    if discount is None:
        discount = _read_discount(whole, delta, discounts, horizon)
    if horizon is None:
        refuse_lookalikes(whole, ["horizon"])
        horizon = whole.setting("horizon")
    return Game([layer], discount, horizon, initial)


def _reward_columns(names: list[str], players: list[str]) -> list[int]:
    rewards = columns_with_prefix(names, "u_")
    columns = match_labels(players, rewards, any_case=True).tolist()
    faults = [
        f"the header has a_{player} but no u_{player}"
        for player, column in zip(players, columns, strict=True)
        if column < 0 or (columns.count(column) > 1 and player not in rewards)
    ]
    faults += [
        f"the header has u_{player} but no a_{player}" for player, column in rewards.items() if column not in columns
    ]
    if faults:
        raise InvalidGame(*faults)
    return columns


def _read_rewards(
    table: Table, columns: list[int], action_columns: list[int], faults: Faults
) -> tuple[np.ndarray, np.ndarray]:
    """The rewards, and the rows that seem unavailable. Those may hold anything else, and `make_layer` judges them."""
    rewards, is_unavailable = table.parse(columns), np.zeros(len(table), bool)
    if not np.isfinite(rewards).all():
        is_unavailable = (rewards == -np.inf).any(axis=1)
        if is_unavailable.any():  # where two players' unavailable actions meet, inf − inf leaves no number at all
            choosers = sum(~table.is_blank(column) for column in action_columns)
            is_unavailable |= np.isnan(rewards).all(axis=1) & (choosers > 1)
        for column, paid in zip(columns, rewards.T, strict=True):
            faults.add_where(~np.isfinite(paid) & ~is_unavailable, table.bad_number(column))
    return rewards, is_unavailable


def _refuse_unread_columns(whole: Table, body: Table, state_of: np.ndarray, states: list[str]) -> None:
    """Refuse columns that seem meant for the game and would not be read. `body` is the rows of states in `whole`."""
    refuse_lookalikes(whole, ["initial_probability", "end_probability"])
    own = column_named(whole.names, "probability")
    for chances in find_lookalikes(whole, "probability") + ([] if own is None else [own]):
        if (body.parse([chances])[~body.is_blank(chances)] != 1).any():
            raise InvalidGame(
                f"the column {whole.names[chances]!r} would be ignored; list the next states and their probabilities "
                "in to_state, as in 'A: 0.4, B: 0.6', or else rename or delete it"
            )
    for clock, name in enumerate(whole.names):
        if _STEP.fullmatch(name):
            steps = pd.Series(body.labels(clock)[0])[~body.is_blank(clock)]
            if (steps.groupby(pd.Series(state_of)).nunique() > 1).any():
                raise InvalidGame(
                    f"the column {name!r} would be ignored, since a table holds one step for all; load a table for "
                    "each step and join them with Game.from_steps, or make the step part of the state"
                )
    for name in ("initial_probability", "end_probability"):
        if (column := column_named(whole.names, name)) is not None:
            others = whole.take(~np.isin(whole.lines, body.lines))
            if len(stray := np.flatnonzero(others.parse([column]) > 0)):
                raise InvalidGame(f"{others.place(stray[0], column)}: this belongs on the rows of states")
    mistyped = {
        (found[1].lower(), found[2]): found[0] for found in map(_MISTYPED_PREFIX.fullmatch, whole.names) if found
    }
    for (prefix, rest), name in mistyped.items():
        if (prefix == "phi" and rest in states) or (prefix == "u" and ("a", rest) in mistyped):
            raise InvalidGame(f"the column {name!r} would be ignored; name it {prefix}_{rest}, or rename or delete it")


def _delta_row(table: Table, state_column: int, action_columns: list[int]) -> np.ndarray:
    """Marks the row of discounts. "Delta" is that row only if it names no actions and there is no "delta"."""
    codes, texts, _ = table.coded(state_column)
    spelling = "delta" if "delta" in texts else next((text for text in texts if text.lower() == "delta"), None)
    marked = np.array([text == spelling for text in texts])[codes]
    rows = table.take(np.flatnonzero(marked))
    if spelling != "delta" and not all(rows.is_blank(column).all() for column in action_columns):
        return np.zeros_like(marked)
    if len(rows) > 1:
        raise InvalidGame(
            f"{rows.place(1)}: a second delta row, after {rows.place(0)}; "
            "delta holds the discounts and cannot name a state"
        )
    return marked


def _read_discount(whole: Table, delta: Table, discounts: np.ndarray, horizon: int | None) -> ArrayLike:
    """Those of the `delta` row, which may be absent if the caller gave a `horizon`."""
    if len(delta):
        if len(wrong := discounts[~((discounts >= 0) & (discounts <= 1))]):
            raise InvalidGame(f"{delta.place(0)}: a discount must be in [0, 1], not {wrong[0]:g}")
        for column in find_lookalikes(whole, "discount"):
            _refuse_other_discount(whole, column, discounts[0])
        return discounts[0]
    advice = "there is no delta row; add one with each player's discount in the u_ columns, or give a discount"
    if columns := find_lookalikes(whole, "discount"):
        raise InvalidGame(f"the column {whole.names[columns[0]]!r} would be ignored, and {advice}")
    if horizon is None:
        raise InvalidGame(f"{advice} or a horizon")
    return 1.0


def _refuse_other_discount(whole: Table, column: int, discounts: np.ndarray) -> None:
    """A column may repeat the delta row. One such as "discount" or "delta_price" may well be about prices."""
    numbers, name = whole.parse([column])[~whole.is_blank(column), 0], whole.names[column]
    is_like_discount = np.ptp(numbers) == 0 and 0.5 <= numbers[0] <= 1
    if not np.isin(numbers, discounts).all() and (is_like_discount or _DISCOUNT.fullmatch(name)):
        raise InvalidGame(
            f"the column {name!r} would be ignored, and differs from the delta row, which holds the discounts; "
            "rename or delete it"
        )


def _read_moves(
    table: Table, states: list[str], is_unavailable: np.ndarray, terminating: bool, faults: Faults
) -> tuple[sparse.csr_array, np.ndarray]:
    """The transitions, and each row's stated probability of ending, which is 1 if it names no successor."""
    if is_unavailable.any():
        rows, ends = np.flatnonzero(~is_unavailable), np.ones(len(table))
        read, ends[rows] = _read_moves(table.take(rows), states, is_unavailable[rows], terminating, faults)
        starts = read.indptr[starts_of(~is_unavailable)]
        return sparse.csr_array((read.data, read.indices, starts), (len(table), len(states))), ends
    transitions = read_transitions(table, states, faults)
    sums = transitions @ np.ones(len(states))
    if (column := column_named(table.names, "end_probability")) is None:
        return transitions, sums == 0
    ends = table.probabilities(column, faults, blank=0.0)
    excess = sums + ends - 1
    faults.add_where(
        (ends > 0) & ((excess if terminating else abs(excess)) > SUM_TOLERANCE + ROUNDING),
        lambda row: f"{table.place(row)}: with end_probability, the probabilities sum to {1 + excess[row]:.9g}, not 1",
    )
    return transitions, np.where(ends > 0, ends, sums == 0)


def _read_initial(table: Table, state_of: np.ndarray, faults: Faults) -> np.ndarray | None:
    """A state's probability of being first may be on one of its rows, or repeated on several."""
    if (column := column_named(table.names, "initial_probability")) is None or table.is_blank(column).all():
        return None
    given = table.probabilities(column, faults, blank=0.0)
    faults.raise_any()
    initial = np.zeros(state_of.max() + 1)
    np.maximum.at(initial, state_of, given)
    faults.add_where(
        (given > 0) & (given != initial[state_of]),
        lambda row: f"{table.place(row, column)}: another row of this state has {initial[state_of[row]]:g}",
    )
    return initial


def _refuse_false_states(table: Table, spaces: Spaces, state_of: np.ndarray, transitions: sparse.csr_array) -> None:
    """A last row of sums, or a row that states the horizon or discount, would pass for a state without choices."""
    is_reached = np.zeros(spaces.num_states, bool)
    is_reached[transitions.indices] = True
    for state in np.flatnonzero(~is_reached & (spaces.joint_counts == 1)).tolist():
        label = str(spaces.states[state])
        if state == state_of[-1] and _TOTAL.fullmatch(label):
            fault = "a row of totals; delete it"
        elif _SETTING.fullmatch(label):
            fault = "a setting; put the discounts in a row named delta and the horizon in a column named horizon"
        else:
            continue
        if all(spaces.menu(state, player) == ("",) for player in range(spaces.num_players)):
            place = table.place(int((state_of == state).argmax()))
            raise InvalidGame(f"{place}: {label!r} looks like {fault} or, if it is a state, name its actions")


def _read_actions(
    table: Table, state_of: np.ndarray, states: list[str], columns: dict[str, int]
) -> tuple[Spaces, np.ndarray]:
    """The spaces, and each row's actions (rows, players), numbered by first appearance within the state."""
    actions = np.empty((len(state_of), len(columns)), np.int64)
    counts, menu_of = np.empty((2, len(states), len(columns)), np.int64)
    menus: list[Labels] = []
    unnamed: list[tuple[int, int]] = []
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
            blank = codes == labels.index("")
            unnamed += [(row, column) for row in np.flatnonzero(blank & (sizes[state_of] > 1)).tolist()]
    faults = Faults(InvalidGame)
    faults.add(
        unnamed, lambda cell: f"{table.place(*cell)}: the cell is empty, but other rows of the state name actions"
    )
    faults.raise_any()
    action_labels = ActionLabels(tuple(menus), frozen(menu_of))
    return Spaces(counts, states=states, players=columns, action_labels=action_labels), actions


def _order_rows(table: Table, spaces: Spaces, state_of: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The table's row for each of the game's, once every joint action is known to occur exactly once."""
    if spaces.joint_counts.sum() == len(state_of):
        order = np.full(len(state_of), -1)
        order[spaces.row_starts[state_of] + spaces.join_actions(state_of, actions)] = np.arange(len(state_of))
        if order.min() >= 0:
            return order

    def describe(state: int, joint: Any) -> str:
        labels = (repr(spaces.menu(state, player)[action]) for player, action in enumerate(joint))
        return f"{spaces.describe_state(state)}, actions ({', '.join(labels)})"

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
