"""What identifies a run's game, its parameters and this library."""

from functools import cache
from typing import Any

from markovgames.model.game import Game
from markovgames.model.spaces import Spaces
from markovgames.runtime import digests


def digest(thing: object) -> str:
    return digests.digest(thing, _game_parts)


@cache
def library_digest() -> str:
    return digest([file.read_bytes() for file in sorted(digests.PACKAGE_FOLDER.rglob("*.py"))])


def _game_parts(thing: object) -> list[Any] | None:
    """A game counts without what it has cached."""
    match thing:
        case Game():
            tables = [(layer.arrays, layer.noise) for layer in thing.layers]
            return [tables, thing.spaces, thing.discount, thing.horizon, thing.initial, thing.estimated]
        case Spaces():
            return [thing.actions, thing.states, thing.players, thing.action_labels]
    return None
