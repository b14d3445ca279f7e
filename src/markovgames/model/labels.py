"""Names of states, players and actions: any hashable values, such as text, numbers or tuples."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import InvalidGame
from markovgames.model.runs import frozen, starts_of

Labels = Sequence[Hashable]

_BATCH = 1 << 14


class Valuations(Sequence[Any]):
    """Labels such as "x=3,done=false", which are written out only when asked for. The maker sees that they differ.

    `variables` has an array for each name, so `states.variables["x"] > 2` is a mask of states.
    """

    def __init__(self, variables: dict[str, np.ndarray]) -> None:
        self.variables = variables

    def __len__(self) -> int:
        return len(next(iter(self.variables.values())))

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self[(place := range(len(self))[index]) : place + 1][0]
        columns = []
        for name, column in self.variables.items():
            values, codes = np.unique(column[index], return_inverse=True)
            columns.append(label_array(f"{name}={str(value).lower()}" for value in values.tolist())[codes].tolist())
        return tuple(map(",".join, zip(*columns, strict=True)))

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), _BATCH):
            yield from self[first : first + _BATCH]

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        for place, label in enumerate(self):
            if label == value and place in range(len(self))[start:stop]:
                return place
        raise ValueError(f"there is no state {value!r}; the first is {self[0]!r}")

    def __repr__(self) -> str:
        return f"Valuations({len(self):,} states of {', '.join(self.variables)})"


def make_labels(labels: Iterable[Hashable] | None, count: int, kind: str) -> Labels:
    """`count` distinct labels; by default the numbers from 0."""
    if labels is None:
        return range(count)
    if isinstance(labels, np.ndarray):
        labels = map(tuple, labels.tolist()) if labels.ndim == 2 else labels.tolist()
    made = labels if isinstance(labels, range | Valuations) else tuple(labels)
    if len(made) != count:
        raise InvalidGame(f"{kind}: expected {count:,} labels, got {len(made):,}")
    if isinstance(made, range | Valuations):
        return made
    # Files and JSON know a label by its text, so 1 and "1" may not both occur.
    keys = made if len(set(map(type, made))) == 1 else [label_text(label) for label in made]
    try:
        if len(set(keys)) < count:
            raise InvalidGame(f"{kind}: the label {Counter(keys).most_common(1)[0][0]!r} occurs twice")
    except TypeError as cause:
        raise InvalidGame(f"{kind}: labels must be hashable, such as text, numbers or tuples ({cause})") from None
    return made


def plain_label(label: Any) -> Any:
    """The label as files hold it: text, numbers, None and tuples of those stay, and all else becomes its text."""
    if type(label) in (str, int, float, bool) or label is None:
        return label
    if isinstance(label, tuple | list):
        return tuple(map(plain_label, label))
    if isinstance(label, frozenset):
        return tuple(sorted(map(plain_label, label), key=str))
    return label.item() if isinstance(label, np.generic) else str(label)


def label_text(label: Hashable) -> str:
    return str(plain_label(label))


def label_array(labels: Iterable[Hashable]) -> np.ndarray:
    return np.fromiter(labels, dtype=object)


def first_difference(labels: Labels, others: Labels) -> int | None:
    """Where two equally long lists of labels first differ in text."""
    if labels == others:
        return None
    pairs = enumerate(zip(labels, others, strict=True))
    return next((index for index, (one, other) in pairs if label_text(one) != label_text(other)), None)


class ActionLabels(NamedTuple):
    """The distinct lists of action labels, and which of them each player has in each state."""

    menus: tuple[Labels, ...]
    menu_of: np.ndarray  # (states, players)

    @classmethod
    def numbered(cls, actions: np.ndarray) -> "ActionLabels":
        counts = np.unique(actions)
        return cls(tuple(range(count) for count in counts), frozen(np.searchsorted(counts, actions)))

    @classmethod
    def collect(cls, menus_by_state: Iterable[Sequence[Iterable[Hashable]]], players: int) -> "ActionLabels":
        known: dict[Labels, int] = {}
        menu_of = []
        for state, menus in enumerate(menus_by_state):
            if len(menus) != players:
                raise InvalidGame(f"state number {state}: {len(menus)} lists of actions for {players} players")
            menu_of.extend([known.setdefault(tuple(menu), len(known)) for menu in menus])
        return cls(tuple(known), frozen(np.array(menu_of, np.int64).reshape(-1, players)))

    def with_only(self, kept: np.ndarray, starts: np.ndarray) -> "ActionLabels":
        """The labels of the actions marked in `kept`, in which each state's player has a run from `starts`."""
        old_menu_of, sizes = self.menu_of.ravel(), np.diff(starts)
        menus: dict[Labels, int] = {}
        menu_of = np.empty(len(sizes), np.int64)
        for size in np.unique(sizes):
            choices = np.flatnonzero(sizes == size)
            marks = kept[starts[choices, None] + np.arange(size)]
            keys = np.hstack([old_menu_of[choices, None].view(np.uint8), np.packbits(marks, axis=1)])
            _, firsts, kind_of = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], return_index=True, return_inverse=True)
            kinds = (compress(self.menus[old_menu_of[choices[first]]], marks[first].tolist()) for first in firsts)
            menu_of[choices] = np.array([menus.setdefault(tuple(menu), len(menus)) for menu in kinds])[kind_of]
        return ActionLabels(tuple(menus), frozen(menu_of.reshape(self.menu_of.shape)))

    def take(self, states: np.ndarray, player: int | np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The labels of many actions at once."""
        labels, codes = self.coded(states, player, actions)
        return labels[codes]

    def coded(self, states: np.ndarray, player: int | np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels of all menus, and the place among them of each of many actions."""
        starts = starts_of(np.array([len(menu) for menu in self.menus]))
        labels = label_array(label for menu in self.menus for label in menu)
        return labels, starts[self.menu_of[states, player]] + actions
