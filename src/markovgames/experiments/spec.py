"""A sweep written as a TOML file."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from markovgames.errors import InvalidInput, require_choice
from markovgames.formats.text import read_text


class Spec(NamedTuple):
    """The first arguments of `sweep`."""

    game: Path | str
    task: str
    grid: dict[str, Any]


def read_spec(path: str | PathLike[str]) -> Spec:
    """`game` is a file beside the spec if there is one of that name, and otherwise a game of the gallery."""
    from markovgames.games.by_name import is_name

    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            spec = {key.lower(): value for key, value in tomllib.loads(read_text(file)).items()}
        for key in spec:
            require_choice("a key above [grid]", key, Spec._fields)
        for key, example in (("game", '"duopoly.csv"'), ("task", '"solve"')):
            if not isinstance(spec.get(key), str):
                raise InvalidInput(f"it needs a line like {key} = {example} above [grid]")
    except (tomllib.TOMLDecodeError, InvalidInput) as cause:
        raise InvalidInput(f"{path}: {cause}") from None
    beside = path.parent / Path(spec["game"]).expanduser()
    game = spec["game"] if is_name(spec["game"]) and not beside.is_file() else beside
    return Spec(game, spec["task"], spec.get("grid", {}))
