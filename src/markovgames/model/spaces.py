"""The states, players and actions that a game, a simulator or a policy is about."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidGame, InvalidInput, InvalidPolicy, TooLarge
from markovgames.model.copies import Immutable
from markovgames.model.labels import ActionLabels, Labels, first_difference, label_text, make_labels
from markovgames.model.runs import frozen, ranges, run_of, starts_of
from markovgames.model.validation import Faults, as_numbers, as_whole_number

# Kernels index rows and transition entries with 32 bits.
MOST_ROWS = 2**31 - 1

Menus = Sequence[Iterable[Hashable]]


class LabelOptions(TypedDict, total=False):
    """The keywords of `Spaces`, which the constructors of a game pass on."""

    states: Iterable[Hashable] | None
    players: Iterable[Hashable] | None
    action_labels: ActionLabels | Menus | Callable[[int], Menus] | None


class Spaces(Immutable):
    """Action counts and labels.

    Parameters
    ----------
    actions : array_like, shape (states, players)
        The numbers of actions.
    states, players : iterable of hashable, optional
        Labels. These and the actions' labels default to the numbers from 0.
    action_labels : optional
        One list of labels for each player, or a function from a state's index to such lists.
    """

    # If unavailable actions were removed: the number that each remaining one had, laid out by `action_starts`.
    original_actions: np.ndarray | None = None
    # If some steps lack actions that others have: a mask for each step, laid out by `action_starts`.
    available: np.ndarray | None = None

    def __init__(
        self,
        actions: ArrayLike,
        *,
        states: Iterable[Hashable] | None = None,
        players: Iterable[Hashable] | None = None,
        action_labels: ActionLabels | Menus | Callable[[int], Menus] | None = None,
    ) -> None:
        counts = as_numbers(actions, "actions", InvalidGame, copy=False)
        if counts.ndim != 2 or counts.size == 0:
            raise InvalidGame(
                f"actions must have shape (states, players), with one or more of each, not {counts.shape}"
            )
        self.num_states, self.num_players = counts.shape
        self.states = make_labels(states, self.num_states, "states")
        self.players = make_labels(players, self.num_players, "players")
        faults = Faults(InvalidGame)
        faults.add_where(
            ~((counts >= 1) & (counts <= MOST_ROWS) & (counts == np.floor(counts))),
            lambda cell: (
                f"{self.describe_choice(cell)}: {counts.flat[cell]:g} is not a number of actions (an idle player has 1)"
            ),
        )
        faults.raise_any()
        self.actions = frozen(counts.astype(np.int32))
        self._menus = None if action_labels is None else self._check_menus(action_labels)

    def _check_menus(self, given: ActionLabels | Menus | Callable[[int], Menus]) -> ActionLabels:
        if callable(given):
            given = ActionLabels.collect(map(given, range(self.num_states)), self.num_players)
        elif not isinstance(given, ActionLabels):
            shared = ActionLabels.collect([given], self.num_players)
            given = ActionLabels(shared.menus, np.broadcast_to(shared.menu_of, self.actions.shape))
        menus = tuple(make_labels(menu, len(menu), "actions") for menu in given.menus)
        sizes = np.array([len(menu) for menu in menus])[given.menu_of]
        faults = Faults(InvalidGame)
        faults.add_where(
            sizes != self.actions,
            lambda cell: (
                f"{self.describe_choice(cell)}: {sizes.flat[cell]} labels for {self.actions.flat[cell]} actions"
            ),
        )
        faults.raise_any()
        return ActionLabels(menus, given.menu_of)

    @cached_property
    def action_labels(self) -> ActionLabels:
        return self._menus or ActionLabels.numbered(self.actions)

    def menu(self, state: int, player: int) -> Labels:
        """The labels of a player's actions in a state."""
        return self.action_labels.menus[self.action_labels.menu_of[self.check_state(state), self.check_player(player)]]

    @cached_property
    def joint_counts(self) -> np.ndarray:
        """(states,) numbers of joint actions, as floats because 64 players overflow integers."""
        counts = np.ones(self.num_states)
        with np.errstate(over="ignore"):
            for column in self.actions.T:
                counts *= column
        return frozen(counts)

    @cached_property
    def row_starts(self) -> np.ndarray:
        """(states + 1,) each state's first row."""
        if (rows := self.joint_counts.sum()) > MOST_ROWS:
            raise TooLarge(
                f"there are {rows:.3g} (state, joint action) rows, and a table holds at most {MOST_ROWS:,}; use "
                "fewer players or actions"
            )
        return frozen(starts_of(self.joint_counts.astype(np.int64)))

    @cached_property
    def action_starts(self) -> np.ndarray:
        """(states × players + 1,) offsets into an array with an entry for each state, player and action."""
        return frozen(starts_of(self.actions))

    @property
    def num_rows(self) -> int:
        return int(self.row_starts[-1])

    @cached_property
    def most_actions(self) -> tuple[int, ...]:
        return tuple(int(column.max()) for column in self.actions.T)

    @cached_property
    def most_joints(self) -> int:
        return int(self.joint_counts.max())

    @cached_property
    def is_turn_based(self) -> bool:
        """Whether at most one player has a choice in each state."""
        return bool(((self.actions > 1).sum(axis=1) <= 1).all())

    def split_joints(self, states: np.ndarray, joints: np.ndarray) -> np.ndarray:
        """(n, players) each player's action in joint actions, which are numbered within their states."""
        actions = np.empty((len(joints), self.num_players), np.int64)
        for player in reversed(range(self.num_players)):
            joints, actions[:, player] = np.divmod(joints, self.actions[states, player])
        return actions

    def join_actions(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The inverse of `split_joints`."""
        joints = np.zeros(len(actions), np.int64)
        for player in range(self.num_players):
            joints = joints * self.actions[states, player] + actions[:, player]
        return joints

    def strides(self) -> np.ndarray:
        """(states, players) how far each player's next action moves the joint action."""
        return np.ascontiguousarray(self.actions[:, ::-1].cumprod(axis=1, dtype=np.int64)[:, ::-1] // self.actions)

    def entries_of_rows(self, player: int) -> np.ndarray:
        """(rows,) the player's action in each row, as a place in an array laid out by `action_starts`."""
        sizes = np.diff(self.row_starts)
        strides = self.actions[:, player + 1 :].prod(axis=1).repeat(sizes)
        own = ranges(np.zeros_like(sizes), sizes) // strides % self.actions[:, player].repeat(sizes)
        return self.action_starts[player : -1 : self.num_players].repeat(sizes) + own

    def with_only(self, kept: np.ndarray) -> "Spaces":
        """The spaces of the actions marked in `kept`, which is laid out by `action_starts`. They keep their labels."""
        starts = self.action_starts
        counts = np.add.reduceat(kept, starts[:-1], dtype=np.int64)
        spaces = Spaces(
            counts.reshape(self.actions.shape),
            states=self.states,
            players=self.players,
            action_labels=self.action_labels.with_only(kept, starts),
        )
        spaces.original_actions = frozen((np.flatnonzero(kept) - starts[:-1].repeat(counts)).astype(np.int32))
        if self.available is not None:
            spaces.available = frozen(self.available[:, kept])
        return spaces

    def rows_within(self, entries: np.ndarray) -> np.ndarray:
        """(rows,) whether every player's action is among `entries`, a mask laid out by `action_starts`."""
        return np.all([entries[self.entries_of_rows(player)] for player in range(self.num_players)], axis=0)

    def row(self, state: int, actions: Sequence[int]) -> int:
        """The row of a state and one action for each player."""
        counts = self.actions[self.check_state(state)]
        try:
            return int(self.row_starts[state] + np.ravel_multi_index(tuple(actions), counts))
        except (TypeError, ValueError):
            raise InvalidInput(
                f"{self.describe_state(state)} has {counts.tolist()} actions, so {actions} is not a joint action"
            ) from None

    def check_state(self, state: int) -> int:
        return _check_index(state, self.num_states, "state")

    def check_player(self, player: int) -> int:
        return _check_index(player, self.num_players, "player")

    def describe_state(self, state: int) -> str:
        return f"state {_quoted(self.states[state])}"

    def describe_player(self, player: int) -> str:
        return f"player {_quoted(self.players[player])}"

    def describe_choice(self, cell: int) -> str:
        """`cell` is state × players + player."""
        state, player = divmod(int(cell), self.num_players)
        return f"{self.describe_state(state)}, {self.describe_player(player)}"

    def describe_joint(self, state: int, joint: int) -> str:
        actions = self.split_joints(np.array([state]), np.array([joint]))[0]
        labels = (_quoted(self.menu(state, player)[action]) for player, action in enumerate(actions))
        return f"{self.describe_state(state)}, actions ({', '.join(labels)})"

    def describe_row(self, row: int) -> str:
        state = run_of(self.row_starts, row)
        return self.describe_joint(state, row - self.row_starts[state])

    def difference(self, other: "Spaces") -> str | None:
        """How `other` first differs, as "ours against theirs"; None if it has the same counts and labels."""
        if other is self:
            return None
        for kind, ours, theirs in (
            ("player", self.players, other.players),
            ("state", self.states, other.states),
        ):
            if len(ours) != len(theirs):
                return f"{len(ours):,} {kind}s against {len(theirs):,}"
            if (index := first_difference(ours, theirs)) is not None:
                return f"{kind} {_quoted(ours[index])} against {_quoted(theirs[index])}"
        if len(cells := np.flatnonzero(self.actions != other.actions)):
            ours, theirs = (spaces.menu(*divmod(cells[0], self.num_players)) for spaces in (self, other))
            fewer, more = (ours, theirs) if len(ours) < len(theirs) else (theirs, ours)
            shared = set(map(label_text, fewer))
            extra = next(label for label in more if label_text(label) not in shared)
            return (
                f"{self.describe_choice(cells[0])} has {len(ours)} actions against {len(theirs)}, "
                f"and only one side has the action {_quoted(extra)}"
            )
        pairs = self.action_labels.menu_of * np.int64(len(other.action_labels.menus)) + other.action_labels.menu_of
        for cell in np.sort(np.unique(pairs, return_index=True)[1]):
            ours, theirs = (spaces.menu(*divmod(cell, self.num_players)) for spaces in (self, other))
            if (index := first_difference(ours, theirs)) is not None:
                return (
                    f"{self.describe_choice(cell)} has the action {_quoted(ours[index])} against "
                    f"{_quoted(theirs[index])}"
                )
        return None

    def require_same(self, game: "Spaces") -> None:
        """Refuse to use a policy with these spaces in a game with others."""
        if difference := self.difference(game):
            raise InvalidPolicy(f"the policy is for another game (the policy's against the game's): {difference}")

    def __repr__(self) -> str:
        return f"Spaces(states={self.num_states}, players={self.num_players})"


def _quoted(label: Hashable) -> str:
    return repr(str(label)) if isinstance(label, str) else label_text(label)


def _check_index(index: int, count: int, kind: str) -> int:
    if isinstance(index, str | tuple):
        raise InvalidInput(f"methods take a {kind}'s index, not its label: use game.{kind}s.index({index!r})")
    if as_whole_number(index, f"the {kind}", 0) >= count:
        raise InvalidInput(f"there is no {kind} {index}: the last is {count - 1}")
    return int(index)
