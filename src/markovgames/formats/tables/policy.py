"""Policy tables: a row for each joint action played, or for each action of each player."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from markovgames.errors import InvalidInput, InvalidPolicy
from markovgames.formats.tables.kinds import TableKind
from markovgames.formats.tables.labels import match_labels, numbered, respelt, texts_of, unwritable
from markovgames.formats.tables.lookalikes import refuse_lookalikes
from markovgames.formats.tables.table import Header, Table, column_named, columns_with_prefix, has_prefix
from markovgames.model.labels import Labels
from markovgames.model.policy.mixtures import Mixtures, describe_cell
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import Supports, listed_arrays
from markovgames.model.runs import starts_of
from markovgames.model.spaces import Spaces
from markovgames.model.validation import Faults, normalise_runs
from markovgames.runtime.memory import require_memory

POLICY_HEADER = Header(
    lambda names: (
        len(names) > 1
        and ("action" in map(str.lower, names) or has_prefix(names, "a_"))
        and not has_prefix(names, "u_")
    ),
    "a policy table has the columns state, a_<player> and probability, or state, player, action and probability, "
    "and no u_<player>",
)
_MOST_JOINTS_LISTED = 1000  # in one state, of a policy that is stored player by player


def policy_frame(policy: Policy, kind: TableKind, layout: str | None) -> pd.DataFrame:
    spaces = policy.spaces
    if layout is None:
        is_wide = isinstance(policy.play, Mixtures) and spaces.joint_counts.max() > _MOST_JOINTS_LISTED
        layout = "marginal" if is_wide and not policy.is_correlated else "joint"
    if layout == "marginal" and policy.is_correlated:
        raise InvalidInput("the marginal layout cannot hold this policy's correlation; use the joint layout")
    for labels in (spaces.states, spaces.players, *spaces.action_labels.menus):
        if (text := unwritable(texts_of(labels))) is not None:
            raise InvalidInput(f"{kind.name} cannot hold the label {text!r}; save the policy as .zip")
    players = texts_of(spaces.players)
    if layout == "joint" and (unfit := [name for name in players if not kind.is_column_name(f"a_{name}")]):
        raise InvalidInput(f"{kind.name} cannot name a column after {unfit[0]!r}; use the marginal layout, or .zip")
    spelt = respelt(spaces, kind.spell, players if layout == "joint" else map(kind.spell, players))
    labelled = Policy(replace(policy.play, spaces=spelt))
    frame = labelled.to_frame() if layout == "joint" else labelled.marginal_frame()
    if not policy.is_stationary:  # which shows whether the file is whole
        frame["num_steps"] = pd.Series([policy.num_steps], dtype="Int64")
    if policy.valid_for is not None:
        frame["valid_for"] = pd.Series([policy.valid_for], dtype="Int64")
    return frame


def policy_from_table(table: Table, spaces: Spaces, horizon: int | None, made_steps: int | None) -> Policy:
    """A policy that depends on time must reach the `horizon`, unless it is known to be shorter.

    A table says so in its column num_steps. A policy's own DataFrame remembers that it was made with `made_steps`.
    """
    refuse_lookalikes(table, ["probability", "valid_for", "num_steps", "step"])
    stated_steps, valid_for = table.setting("num_steps"), table.setting("valid_for")
    action_column, joint_columns = column_named(table.names, "action"), columns_with_prefix(table.names, "a_")
    if action_column is not None and joint_columns:
        raise InvalidPolicy("the header needs either an action column or a_<player> columns, and not both")
    others = (column_named(table.names, name) for name in ("step", "state", "player", "action", "probability"))
    table = table.without_empty_rows([*joint_columns.values(), *(column for column in others if column is not None)])
    if not len(table):
        raise InvalidPolicy("the table has no rows under its header")
    states = read_labels(table, "state", spaces.states)
    steps = _read_steps(table, spaces)
    cells, num_steps = steps * spaces.num_states + states, int(steps.max()) + 1
    if stated_steps not in (None, num_steps):
        raise InvalidPolicy(
            f"num_steps is {stated_steps:,}, but the last rows are for step {num_steps - 1:,}; is the file truncated?"
        )
    if num_steps not in (stated_steps, made_steps) and valid_for is None and 1 < num_steps < (horizon or 0):
        raise InvalidPolicy(
            f"the last rows are for step {num_steps - 1:,}, and the horizon is {horizon:,}, so the file may be "
            f"truncated; if that step is meant to repeat, add a column num_steps that says {num_steps}"
        )
    if action_column is None:
        policy = _read_joint(table, spaces, joint_columns, cells, num_steps)
    else:
        policy = _read_marginal(table, spaces, action_column, cells, num_steps)
    return replace(policy, valid_for=valid_for)


def _read_joint(table: Table, spaces: Spaces, columns: dict[str, int], cells: np.ndarray, steps: int) -> Policy:
    players = match_labels(list(columns), numbered(spaces.players), any_case=True).tolist()
    if sorted(players) != list(range(spaces.num_players)):
        wanted = ", ".join(f"a_{name}" for name in texts_of(spaces.players))
        given = ", ".join(table.names[column] for column in columns.values())
        raise InvalidPolicy(f"the game's players need the columns {wanted}, but the header has {given}")
    spaces.row_starts  # noqa: B018 (refuses more joint actions than can be numbered)
    states = cells % spaces.num_states
    actions = np.empty((len(table), spaces.num_players), np.int64)
    for player, column in zip(players, columns.values(), strict=True):
        actions[:, player] = read_actions(table, column, spaces, states * spaces.num_players + player)
    joints = np.where((actions < 0).any(axis=1), -1, spaces.join_actions(states, actions))
    starts, joints, probabilities = _distributions(
        table,
        cells,
        joints,
        np.tile(spaces.joint_counts > 1, steps),
        lambda cell: describe_cell(spaces, cell, steps),
    )
    return Policy(Supports(spaces, listed_arrays(spaces.num_states, starts, joints, probabilities)))


def _read_marginal(table: Table, spaces: Spaces, column: int, cells: np.ndarray, steps: int) -> Policy:
    choices = cells * spaces.num_players + read_labels(table, "player", spaces.players)

    def describe(choice: int) -> str:
        cell, player = divmod(choice, spaces.num_players)
        return f"{describe_cell(spaces, cell, steps)}, {spaces.describe_player(player)}"

    counts = np.tile(spaces.actions.ravel(), steps)
    actions = read_actions(table, column, spaces, choices % spaces.actions.size)
    starts, played, probabilities = _distributions(table, choices, actions, counts > 1, describe)
    places = starts_of(counts)
    marginals = np.zeros(places[-1])
    marginals[np.repeat(places[:-1], np.diff(starts)) + played] = probabilities
    return Policy.from_marginals(spaces, marginals.reshape(steps, -1))


def read_labels(table: Table, name: str, labels: Labels) -> np.ndarray:
    """Each row's state or player. The column may be absent if the game has only one."""
    if (column := column_named(table.names, name)) is None:
        if len(labels) > 1:
            raise InvalidPolicy(f"the header has no column named {name}")
        return np.zeros(len(table), np.int64)
    codes, texts = table.labels(column)
    numbers = match_labels(texts, numbered(labels), any_case=True)[codes]
    faults = Faults(InvalidPolicy)
    faults.add_where(
        numbers < 0,
        lambda row: f"{table.place(row)}: the game has no {name} {texts[codes[row]]!r}; it has {_listing(labels)}",
    )
    faults.raise_any()
    return numbers


def _read_steps(table: Table, spaces: Spaces) -> np.ndarray:
    if (column := column_named(table.names, "step")) is None:
        return np.zeros(len(table), np.int64)
    steps = table.whole_numbers(column, least=0)
    present = np.unique(steps)
    if present[-1] >= len(present):
        absent = (present != np.arange(len(present))).argmax()
        raise InvalidPolicy(f"there are no rows for step {absent}; steps count from 0, and none may be left out")
    require_memory(
        32 * len(present) * int(spaces.action_starts[-1]), f"a policy of {len(present):,} steps", "use fewer steps"
    )
    return steps


def read_actions(table: Table, column: int, spaces: Spaces, choices: np.ndarray) -> np.ndarray:
    """Each row's action. `choices` is state × players + player. An empty cell is a player's single action.

    A row of probability 0 may name an action that the game lacks, such as an unavailable one, and then gets -1.
    """
    codes, texts = table.labels(column)
    menus, menu_of = spaces.action_labels
    row_menus = menu_of.ravel()[choices].astype(np.int64)
    pairs, pair_of = np.unique(row_menus * len(texts) + codes, return_inverse=True)
    pair_menus, pair_codes = np.divmod(pairs, len(texts))
    used, firsts = np.unique(pair_menus, return_index=True)
    found = []
    for menu, own_codes in zip(used, np.split(pair_codes, firsts[1:]), strict=True):
        numbers = numbered(menus[menu]) | ({"": 0} if len(menus[menu]) == 1 else {})
        found.append(match_labels([texts[code] for code in own_codes], numbers, any_case=True))
    actions = np.concatenate(found)[pair_of]
    faults = Faults(InvalidPolicy)
    is_unknown = actions < 0
    if is_unknown.any() and (chances := column_named(table.names, "probability")) is not None:
        is_unknown &= table.parse([chances])[:, 0] != 0
    faults.add_where(
        is_unknown,
        lambda row: (
            f"{table.place(row)}: {spaces.describe_choice(choices[row])} has no action {texts[codes[row]]!r}; "
            f"it has {_listing(menus[row_menus[row]])}"
        ),
    )
    faults.raise_any()
    return actions


def _distributions(
    table: Table, runs: np.ndarray, outcomes: np.ndarray, has_choice: np.ndarray, describe: Callable[[int], str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(starts, outcomes, positive probabilities) for each run. Only a run that `has_choice` must have rows."""
    faults = Faults(InvalidPolicy)
    column = column_named(table.names, "probability")
    probabilities = np.ones(len(table)) if column is None else table.probabilities(column, faults)
    order = np.lexsort((outcomes, runs))
    repeats = (np.diff(runs[order]) == 0) & ((np.diff(outcomes[order]) == 0) | (column is None))
    repeats &= outcomes[order[1:]] >= 0
    advice = ", and there is no probability column to mix them" if column is None else " with the same actions"
    faults.add_where(
        repeats,
        lambda at: (
            f"{table.place(order[at + 1])}: {describe(runs[order[at]])} is already on {table.place(order[at])}{advice}"
        ),
    )
    sizes = np.bincount(runs, minlength=len(has_choice))
    faults.add_where((sizes == 0) & has_choice, lambda run: f"there are no rows for {describe(run)}")
    faults.raise_any()

    unlisted = starts_of(sizes)[:-1][sizes == 0]
    outcomes, probabilities = np.insert(outcomes[order], unlisted, 0), np.insert(probabilities[order], unlisted, 1.0)
    starts = starts_of(np.maximum(sizes, 1))
    normalise_runs(
        probabilities,
        starts,
        lambda run: f"{table.place(int((runs == run).argmax()))} ({describe(run)})",
        InvalidPolicy,
    )
    played = np.flatnonzero(probabilities)
    return np.searchsorted(played, starts), outcomes[played], probabilities[played]


def _listing(labels: Labels) -> str:
    return ", ".join(map(repr, texts_of(labels[:5]))) + (", …" if len(labels) > 5 else "")
