"""Writing an MDP or a turn-based game as a .umb model, with rewards under each player's name."""

import json
import re
import tarfile
from io import BytesIO
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidInput
from markovgames.formats.atomic import replacing
from markovgames.formats.omissions import refuse_losses
from markovgames.formats.umb import EXTRAS
from markovgames.model.game import Game
from markovgames.model.labels import Valuations, label_text, plain_label
from markovgames.model.process import ending_chances
from markovgames.model.runs import ranges, starts_of

_DOUBLE, _BIT = {"type": "double", "size": 64}, {"type": "bool", "size": 1}


def write_umb(game: Game, path: str | PathLike[str], drop: set[str]) -> None:
    """If play can end, it moves to one more state, labelled "end", which pays nothing."""
    spaces = game.spaces
    if not spaces.is_turn_based:
        state = spaces.describe_state(int((game.actions > 1).sum(axis=1).argmax()))
        raise InvalidInput(f"a .umb file cannot hold simultaneous moves, as in {state}; save the game as .zip")
    refuse_losses(game.replace(estimated=False), "a .umb file", drop, objective=None)
    ends, matrix = ending_chances(game.layers[0]), game.transitions
    if extra := int(ends.any()):
        matrix = sparse.block_array(
            [[matrix, sparse.csr_array(ends[:, None])], [None, sparse.eye_array(1)]], format="csr"
        )

    def padded(array: np.ndarray, kind: str, value: int = 0) -> np.ndarray:
        return np.append(array, [value] * extra).astype(kind)

    counts, movers = np.diff(spaces.row_starts), game.actions.argmax(axis=1)
    owners = np.arange(game.num_states).repeat(counts)
    labels, codes = spaces.action_labels.coded(owners, movers[owners], ranges(np.zeros_like(counts), counts))
    names, numbers = np.unique([label_text(label) for label in labels], return_inverse=True)
    encoded, players = [name.encode() for name in names.tolist()], list(map(label_text, game.players))
    arrays: dict[str, Any] = {
        "state-to-choices.bin": padded(spaces.row_starts, "<i8", game.num_rows + 1),
        "state-is-initial.bin": _bits(padded(game.initial > 0, "?")),
        "choice-to-branches.bin": matrix.indptr.astype("<i8"),
        "branch-to-target.bin": matrix.indices.astype("<i8"),
        "branch-to-probability.bin": matrix.data.astype("<f8"),
        "actions/choices/values.bin": padded(numbers[codes], "<u4"),
        "actions/choices/string-mapping.bin": starts_of(np.array([len(name) for name in encoded])).astype("<i8"),
        "actions/choices/strings.bin": b"".join(encoded),
        "annotations/aps/end/states/values.bin": _bits(padded(np.zeros(game.num_states), "?", 1)),
    }
    system = {
        "time": "discrete",
        "#players": game.num_players,
        "#states": matrix.shape[1],
        "#initial-states": int(np.count_nonzero(game.initial)),
        "#choices": matrix.shape[0],
        "#choice-actions": len(names),
        "#branches": matrix.nnz,
        "#branch-actions": 0,
        "#observations": 0,
        "branch-probability-type": _DOUBLE,
    }
    if game.num_players > 1:
        system["player-names"], arrays["state-to-player.bin"] = players, padded(movers, "<u4")
    rewards = {}
    for number, (player, column) in enumerate(zip(players, game.rewards.T, strict=True)):
        key = f"{number}_{re.sub('[^a-z0-9]', '', player.lower())[:40]}"
        rewards[key] = {"alias": player, "applies-to": ["choices"], "type": _DOUBLE}
        arrays[f"annotations/rewards/{key}/choices/values.bin"] = padded(column, "<f8")
    index: dict[str, Any] = {
        "format-version": 1,
        "format-revision": 0,
        "file-data": {"tool": "markovgames"},
        "transition-system": system,
        "annotations": {"aps": {"end": {"alias": "end", "applies-to": ["states"], "type": _BIT}}, "rewards": rewards},
    }
    if isinstance(game.states, Valuations):
        columns, kinds = game.states.variables, {"b": "bool", "i": "int", "f": "double"}
        variables = [
            {"name": name, "type": {"type": kinds[each.dtype.kind], "size": 64}} for name, each in columns.items()
        ]
        index["valuations"] = {"states": {"unique": False, "classes": [{"variables": variables}]}}
        words = [padded(each, "<f8" if each.dtype.kind == "f" else "<i8").view("<i8") for each in columns.values()]
        arrays["valuations/states/valuations.bin"] = np.stack(words, axis=1)
    members = {"index.json": json.dumps(index).encode(), **arrays, EXTRAS: json.dumps(_extras(game)).encode()}
    with replacing(path) as file, tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members.items():
            member, data = tarfile.TarInfo(name), content if isinstance(content, bytes) else content.tobytes()
            member.size = len(data)
            archive.addfile(member, BytesIO(data))


def _bits(marks: np.ndarray) -> np.ndarray:
    return np.packbits(np.pad(marks, (0, -len(marks) % 64)), bitorder="little")


def _extras(game: Game) -> dict[str, Any]:
    states, (menus, menu_of) = game.states, game.spaces.action_labels
    if isinstance(states, Valuations):
        described: dict[str, Any] = {"states": "valuations", "variables": list(states.variables)}
    else:
        described = {"states": None if states == range(len(states)) else list(map(plain_label, states))}
    return described | {
        "players": list(map(plain_label, game.players)),
        "menus": [list(map(plain_label, menu)) for menu in menus],
        "menu_of": menu_of.tolist(),
        "discount": game.discount.tolist(),
        "horizon": game.horizon,
        "objective": game.objective_name,
        "estimated": game.estimated,
        "initial": game.initial.tolist() if np.ptp(game.initial[game.initial > 0]) else None,
    }
