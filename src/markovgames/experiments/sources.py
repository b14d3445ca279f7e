"""Where a sweep's games come from, and what identifies them. A source goes to each worker once."""

import hashlib
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from markovgames.errors import InvalidInput
from markovgames.experiments.grid import GAME_PREFIX, TIMING, Grid, Parameters, combinations, keywords
from markovgames.formats.files import load
from markovgames.industry.model import Industry
from markovgames.model.game import Game
from markovgames.model.labels import Valuations
from markovgames.model.spaces import Spaces
from markovgames.runtime import digests


def digest(thing: object) -> str:
    return digests.digest(thing, _game_parts)


def _game_parts(thing: object) -> list[Any] | None:
    """A game counts without what it has cached."""
    match thing:
        case Game():
            tables = [(layer.arrays, layer.noise) for layer in thing.layers]
            average = [thing.objective_name] * (thing.objective_name != "total")  # so stored sums keep their keys
            return [tables, thing.spaces, thing.discount, thing.horizon, thing.initial, thing.estimated, *average]
        case Spaces():
            by_step = [] if thing.available is None else [thing.available]
            states = tuple(thing.states) if isinstance(thing.states, Valuations) else thing.states
            return [thing.actions, states, thing.players, thing.action_labels, *by_step]
    return None


class GameSource:
    """`identity` is all that its games depend on, besides their parameters. Of a user's function that is not known.

    `is_parsed` says that they come from a table or another tool's file.
    """

    def __init__(
        self, make: Callable[..., Any], own_keywords: list[str], identity: str | None, is_parsed: bool = False
    ) -> None:
        self._make, self.keywords, self.identity, self.is_parsed = make, own_keywords, identity, is_parsed
        self._latest: tuple[str, Any, str] | None = None

    def build(self, parameters: Parameters) -> tuple[Any, str]:
        """The game or simulator, and what identifies it. Runs of one game come in a row, so the latest is kept.

        A simulator may hold the state of an episode, so each run gets its own.
        """
        key, latest = digest(parameters), self._latest
        if latest is None or latest[0] != key or not isinstance(latest[1], Game | Industry):
            game = self._make(**{name.removeprefix(GAME_PREFIX): value for name, value in parameters.items()})
            self._latest = latest = key, game, self.identity or digest(game)
        return latest[1:]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}


def open_source(game: object, grid: Grid) -> GameSource:
    """Files are read here, so that workers need not see them."""
    from markovgames.games import by_name

    if isinstance(game, str) and by_name.is_name(game) and not Path(game).is_file():
        return GameSource(partial(by_name.build, game), keywords(by_name.read_name(game)[0]), game)
    if isinstance(game, str | PathLike):
        with Path(game).expanduser().open("rb") as file:
            contents = hashlib.file_digest(file, "sha256").hexdigest()
        is_parsed = Path(game).suffix.lower() != ".zip"
        if isinstance(loaded := _load(game, grid), Industry):
            return open_source(loaded, grid)
        return GameSource(partial(_from_file, loaded), ["terminating"], contents, is_parsed)
    if isinstance(game, Game):
        return GameSource(partial(_retimed, game), [], digest(game))
    if isinstance(game, Industry):
        return GameSource(game.replace, list(game.settings), digest(game))
    if hasattr(game, "reset"):
        return GameSource(partial(_call, partial(deepcopy, game), set()), [], digest(game))
    if not callable(game):
        raise InvalidInput(
            f"expected a Game, a Simulator, a file, a gallery name or a function, not {type(game).__name__}"
        )
    offered = [key.removeprefix(GAME_PREFIX) for key in grid if key.startswith(GAME_PREFIX)]
    accepted = keywords(game, offered)
    return GameSource(partial(_call, game, set(accepted)), accepted, None)


def _load(path: str | PathLike[str], grid: Grid) -> Game:
    """A table may need the grid's discount or horizon to be a game at all, and some of those may not do."""
    if len(terminating := grid.get(f"{GAME_PREFIX}terminating", [False])) > 1:
        raise InvalidInput(f"{GAME_PREFIX}terminating says how to read the file, so it takes one value")
    failures: list[InvalidInput] = []
    for timing in combinations({key: grid[key] for key in TIMING if key in grid}):
        try:
            return load(path, terminating=terminating[0], **timing)
        except InvalidInput as failure:
            if failures and str(failure) == str(failures[0]):
                break
            failures.append(failure)
    raise failures[0]


def _from_file(game: Game, terminating: bool = False, **timing: Any) -> Game:
    return _retimed(game, **timing)


def _call(function: Callable[..., Any], accepted: set[str], /, **parameters: Any) -> Any:
    timing = {key: parameters.pop(key) for key in TIMING if key in parameters and key not in accepted}
    return _retimed(function(**parameters), **timing)


def _retimed(game: Any, **timing: Any) -> Any:
    if timing and not isinstance(game, Game | Industry):
        raise InvalidInput(f"a simulator states its own {' and '.join(timing)}; sweep over a function that builds it")
    return game.replace(**timing) if timing else game
