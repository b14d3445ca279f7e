"""Reading a .umb model: a Markov chain, an MDP or a turn-based game, with named sets of states and named rewards."""

import json
import lzma
import tarfile
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidGame, InvalidInput, require_choice
from markovgames.formats.umb import EXTRAS
from markovgames.model.game import Game
from markovgames.model.labels import ActionLabels, Labels, Valuations, plain_label
from markovgames.model.layer import Layer, make_layer
from markovgames.model.runs import frozen, ranges
from markovgames.model.spaces import Spaces
from markovgames.runtime.memory import require_memory

_IDLE = ("wait",)
_DAMAGE = (tarfile.TarError, EOFError, OSError, lzma.LZMAError, zlib.error, LookupError, TypeError, AttributeError)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except InvalidInput:
        raise
    except (*_DAMAGE, ValueError) as cause:
        detail = f"it lacks {cause}" if isinstance(cause, KeyError) else str(cause).splitlines()[0].rstrip(":")
        raise InvalidGame(f"this is not a whole .umb model: {detail}") from None


def read_umb(file: BinaryIO) -> "Model":
    """Members are read into memory, and none is written to disk."""
    with _refusing_damage(), tarfile.open(fileobj=file, mode="r:*") as archive:
        members = {}
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                require_memory(3 * member.size, f"the member {member.name}", "use a smaller model")
                members[member.name.removeprefix("./")] = content.read()
        return Model(members)


class Model:
    """A choice of the format is a row of a game. `owners` holds the number of the player who chooses in each state."""

    def __init__(self, members: dict[str, bytes]) -> None:
        self._members, self._index = members, json.loads(members["index.json"])
        self._extras = json.loads(members.get(EXTRAS, "{}"))
        system = self._index["transition-system"]
        if self._index["format-version"] != 1:
            raise InvalidGame(f"version {self._index['format-version']} of the .umb format cannot be read, only 1")
        if system["time"] != "discrete":
            raise InvalidGame("models in continuous time (ctmc, ma) are not supported")
        if system.get("#observations"):
            raise InvalidGame("partially observable models (pomdp) are not supported")
        self.size, rows, entries = (int(system[key]) for key in ("#states", "#choices", "#branches"))
        self.row_starts = self._starts("state-to-choices.bin", self.size, rows)
        starts, targets = (
            self._starts("choice-to-branches.bin", rows, entries),
            self._array("branch-to-target.bin", "<i8", entries),
        )
        chances = self._numbers("branch-to-probability.bin", system["branch-probability-type"], entries)
        if entries and not 0 <= targets.min() <= targets.max() < self.size:
            raise InvalidGame("branch-to-target.bin names a state that the model does not have")
        self.transitions = sparse.csr_array((chances, targets, starts), (rows, self.size))
        self.is_initial = self._bits("state-is-initial.bin")
        self.num_players = int(system["#players"])
        self.players = list(system.get("player-names") or map(str, range(max(1, self.num_players))))
        self.owners = np.zeros(self.size, np.uint32)
        if "state-to-player.bin" in members:
            self.owners = self._array("state-to-player.bin", "<u4", self.size)
        self._sets, self._rewards = (self._annotations(kind) for kind in ("aps", "rewards"))

    def _annotations(self, kind: str) -> dict[str, tuple[str, Any]]:
        listed = (self._index.get("annotations") or {}).get(kind) or {}
        return {entry.get("alias", key): (f"annotations/{kind}/{key}", entry) for key, entry in listed.items()}

    def _array(self, name: str, kind: str, count: int) -> np.ndarray:
        if len(self._members[name]) != count * np.dtype(kind).itemsize:
            raise ValueError(f"{name} has {len(self._members[name]):,} bytes for {count:,} entries")
        return np.frombuffer(self._members[name], kind)

    def _starts(self, name: str, count: int, total: int) -> np.ndarray:
        """Without the member, each run has one entry."""
        if name not in self._members and count == total <= len(self._members["branch-to-target.bin"]):
            return np.arange(count + 1)
        starts = self._array(name, "<i8", count + 1)
        if starts[0] != 0 or starts[-1] != total or (np.diff(starts) < 0).any():
            raise ValueError(f"{name} does not rise from 0 to {total:,}")
        return starts

    def _bits(self, name: str) -> np.ndarray:
        words = self._array(name, "u1", -(-self.size // 64) * 8)
        return np.unpackbits(words, count=self.size, bitorder="little").view(bool)

    def _numbers(self, name: str, kind: dict[str, Any], count: int) -> np.ndarray:
        if kind["type"] == "double":
            return self._array(name, "<f8", count)
        if kind["type"] == "rational" and kind.get("size", 128) == 128:
            return self._array(name, "<i8", 2 * count)[::2] / self._array(name, "<u8", 2 * count)[1::2]
        raise InvalidGame(f"{name} holds numbers of type {kind['type']}; export the model with doubles")

    @property
    def set_names(self) -> list[str]:
        return list(self._sets)

    def marked(self, name: str) -> np.ndarray:
        """(states,) whether each is in the named set."""
        require_choice("the label", name, self._sets)
        with _refusing_damage():
            return self._bits(f"{self._sets[name][0]}/states/values.bin")

    def rewards(self, name: str | None) -> np.ndarray:
        """(rows,) the named rewards of states, choices and branches together. A model's only ones need no name."""
        if not self._rewards:
            raise InvalidGame("the model has no rewards")
        if name is None and len(self._rewards) > 1:
            raise InvalidGame(f"the model has the rewards {', '.join(self._rewards)}; name one")
        require_choice("the reward", name := next(iter(self._rewards)) if name is None else name, self._rewards)
        (folder, entry), matrix = self._rewards[name], self.transitions
        counts, total = (
            {"states": self.size, "choices": matrix.shape[0], "branches": matrix.nnz},
            np.zeros(matrix.shape[0]),
        )
        with _refusing_damage():
            for place in entry["applies-to"]:
                paid = self._numbers(f"{folder}/{place}/values.bin", entry["type"], counts[place])
                if place == "branches":
                    paid = sparse.csr_array((paid * matrix.data, matrix.indices, matrix.indptr), matrix.shape).sum(
                        axis=1
                    )
                total += paid.repeat(np.diff(self.row_starts)) if place == "states" else paid
        return total

    @cached_property
    def _state_labels(self) -> Labels | None:
        described = (self._index.get("valuations") or {}).get("states")
        if not described or len(described["classes"]) != 1:
            return None
        packed = np.frombuffer(self._members["valuations/states/valuations.bin"], np.uint8).reshape(self.size, -1)
        variables, position = {}, 0
        for variable in described["classes"][0]["variables"]:
            width = variable["padding"] if "padding" in variable else _width(variable["type"])
            if "padding" not in variable:
                if (
                    variable["type"]["type"] not in ("bool", "int", "uint", "double")
                    or variable.get("is-optional")
                    or width > 64
                ):
                    return None
                if not (variable["name"].startswith("_loc_") and variable.get("upper") == 0):  # JANI's only location
                    variables[variable["name"]] = _unpacked(packed, position, width, variable)
            position += width
        keys = np.sort(_fingerprints(packed.T))
        if (keys[1:] == keys[:-1]).any() or not variables:  # the variables alone do not tell the states apart
            variables["#"] = np.arange(self.size)
        return Valuations(variables)

    def _action_labels(self, movers: np.ndarray, players: int) -> ActionLabels:
        """An action without a name of its own in its state has its number there, after the name that it shares."""
        counts, names, codes = np.diff(self.row_starts), [""], np.zeros(self.row_starts[-1], np.uint32)
        if "actions/choices/strings.bin" in self._members:
            text, edges = (
                self._members["actions/choices/strings.bin"],
                np.frombuffer(self._members["actions/choices/string-mapping.bin"], "<i8"),
            )
            names = [text[first:stop].decode() for first, stop in pairwise(edges.tolist())]
            codes = self._array("actions/choices/values.bin", "<u4", len(codes))
        terms = _fingerprints([codes + 1, ranges(np.zeros_like(counts), counts)])
        _, firsts, kinds = np.unique(
            np.add.reduceat(terms, self.row_starts[:-1]), return_index=True, return_inverse=True
        )
        menus: list[Labels] = []
        for state in firsts:
            own = [names[code] for code in codes[self.row_starts[state] : self.row_starts[state + 1]]]
            uses = Counter(own)
            menus.append(tuple(name if name and uses[name] == 1 else f"{name}#{k}" for k, name in enumerate(own)))
        return ActionLabels(
            (*menus, _IDLE), np.where(movers[:, None] == np.arange(players), kinds[:, None], len(menus))
        )

    def layer(self, sides: Sequence[Hashable], movers: np.ndarray, rewards: np.ndarray) -> Layer:
        """For the players `sides`, of whom `movers` (states,) choose, with (rows, sides) rewards."""
        counts = np.diff(self.row_starts)
        if not counts.all():
            raise InvalidGame(f"state number {counts.argmin()} has no choice; give it a loop")
        actions = np.where(movers[:, None] == np.arange(len(sides)), counts[:, None], 1)
        with _refusing_damage():
            labels = self._action_labels(movers, len(sides))
            spaces = Spaces(actions, states=self._state_labels, players=sides, action_labels=labels)
        return make_layer(spaces, rewards, self.transitions)

    @property
    def initial(self) -> np.ndarray | None:
        return self.is_initial / self.is_initial.sum() if self.is_initial.any() else None

    def game(self, reward: str | None = None) -> Game:
        """Each player has the rewards of its own name, if all do. Otherwise the others pay what the first gets."""
        count = len(self.players)
        if reward is None and set(self.players) <= self._rewards.keys():
            rewards = np.stack([self.rewards(player) for player in self.players], axis=1)
        else:
            first = self.rewards(reward) if self._rewards or reward else np.zeros(self.row_starts[-1])
            rewards = np.outer(first, np.where(np.arange(count) == 0, 1, -1)) + 0.0
        if not self._extras:
            movers = np.where(self.owners < count, self.owners, 0)
            return Game([self.layer(self.players, movers, rewards)], initial=self.initial)
        with _refusing_damage():
            return self._saved_game(rewards)

    def _saved_game(self, rewards: np.ndarray) -> Game:
        """Of a file that we wrote. A last state beyond the game's own stands for the end of play."""
        extras = self._extras
        menus = tuple(tuple(map(plain_label, menu)) for menu in extras["menus"])
        menu_of = frozen(np.array(extras["menu_of"], np.int64))
        size, players, states = len(menu_of), map(plain_label, extras["players"]), extras["states"]
        if states == "valuations":
            assert isinstance(self._state_labels, Valuations)
            states = Valuations({name: self._state_labels.variables[name][:size] for name in extras["variables"]})
        elif states is not None:
            states = map(plain_label, states)
        actions = np.array([len(menu) for menu in menus])[menu_of]
        spaces = Spaces(actions, states=states, players=players, action_labels=ActionLabels(menus, menu_of))
        rows = spaces.num_rows
        layer = make_layer(spaces, rewards[:rows], self.transitions[:rows, :size], terminating=True)
        initial = self.initial[:size] if extras["initial"] is None and self.initial is not None else extras["initial"]
        return Game([layer], extras["discount"], extras["horizon"], initial, extras["estimated"], extras["objective"])


def _width(kind: dict[str, Any]) -> int:
    return kind.get("size", 1 if kind["type"] == "bool" else 64)


def _fingerprints(columns: Iterable[np.ndarray]) -> np.ndarray:
    """A 64-bit hash of each row of a table, by SplitMix64's finaliser."""
    keys: Any = np.uint64(0x9E3779B97F4A7C15)
    for column in columns:
        keys = (keys + column.astype(np.uint64)) * np.uint64(0xBF58476D1CE4E5B9)
        keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        keys ^= keys >> np.uint64(31)
    return keys


def _unpacked(packed: np.ndarray, position: int, width: int, variable: dict[str, Any]) -> np.ndarray:
    """(states,) the variable whose bits start at `position` in each row of bytes."""
    first, shift = divmod(position, 8)
    bits = packed[:, first].astype(np.uint64) >> np.uint64(shift) if width else np.zeros(len(packed), np.uint64)
    for byte in range(1, -(-(shift + width) // 8)):
        bits |= packed[:, first + byte].astype(np.uint64) << np.uint64(8 * byte - shift)
    bits &= np.uint64(2**width - 1)
    match variable["type"]["type"]:
        case "bool":
            return frozen(bits > 0)
        case "double":
            return frozen(bits.view(np.float64))
        case "int":
            values = bits.view(np.int64) << (64 - width) >> (64 - width)
        case _:
            values = bits.view(np.int64)
    values = values + int(variable.get("offset", 0))
    return frozen(values.astype(np.int32) if abs(values).max() < 2**31 else values)
