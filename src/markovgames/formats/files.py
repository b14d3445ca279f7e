"""`load` and `save`: which reader or writer a file needs."""

from os import PathLike
from pathlib import Path
from typing import Any

from markovgames.errors import InvalidGame, InvalidInput
from markovgames.formats.saved_game import read_game, write_game
from markovgames.formats.saved_policy import read_policy, write_policy
from markovgames.model.game import Game
from markovgames.model.policy import HasSpaces, Policy, spaces_of
from markovgames.model.spaces import Spaces

_FOREIGN_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".dta", ".nfg", ".json")


def load(
    path: str | PathLike[str], *, discount: Any = None, horizon: int | None = None, terminating: bool = False
) -> Game:
    """Read a game table or a saved game. `discount` and `horizon`, if given, replace the file's.

    With `terminating`, probability missing from a table's row ends the game instead of being an error.
    """
    path = Path(path).expanduser()
    with path.open("rb") as file:
        if not file.peek(4).startswith(b"PK\x03\x04"):
            from markovgames.formats.delimited import read_delimited
            from markovgames.formats.game_table import GAME_HEADER, game_from_table
            from markovgames.formats.text import read_text

            try:
                table = read_delimited(read_text(file), GAME_HEADER)
                return game_from_table(table, discount=discount, horizon=horizon, terminating=terminating)
            except InvalidInput as cause:
                raise InvalidGame(*(f"{path}: {fault}" for fault in cause.faults)) from None
    game = read_game(path)
    changes = {name: value for name, value in (("discount", discount), ("horizon", horizon)) if value is not None}
    return game.replace(**changes) if changes else game


def load_policy(path: str | PathLike[str], game: HasSpaces | Spaces | None = None) -> Policy:
    """Read a saved policy, and refuse it if it belongs to another game than `game`."""
    return read_policy(Path(path).expanduser(), None if game is None else spaces_of(game))


def save_game(game: Game, path: str | PathLike[str]) -> None:
    check_destination(path)
    write_game(game, path)


def save_policy(policy: Policy, path: str | PathLike[str]) -> None:
    check_destination(path)
    write_policy(policy, path)


def check_destination(path: str | PathLike[str]) -> None:
    """Refuse a name that promises another format, or a folder that is not there."""
    path = Path(path).expanduser()
    if path.suffix.lower() in _FOREIGN_SUFFIXES:
        raise InvalidInput(
            f"{path}: games and policies save as zip files, not {path.suffix}; use a name like {path.stem}.zip"
        )
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
