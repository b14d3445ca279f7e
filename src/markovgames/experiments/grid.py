"""A sweep's TOML file, its combinations, and the checks that come before any of them runs."""

import math
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from inspect import Parameter, signature
from itertools import islice, product
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from markovgames.certificate.certificate import CONCEPTS
from markovgames.errors import InvalidInput, TooLarge, require_choice
from markovgames.formats.text import read_text
from markovgames.model.labels import plain_label
from markovgames.solvers.solve import METHODS, SELECTIONS, solve

TASKS = ("solve", "learn")
GAME_PREFIX = "game."
TIMING = ("discount", "horizon", "objective")
MOST_RUNS = 100_000
# The sweep shares out the cores, and a row holds one measurement of one uninterrupted run.
_WITHHELD = ("game", "threads", "curve", "checkpoint", "checkpoint_seconds")

Grid = dict[str, list[Any]]
Parameters = dict[str, Any]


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


def read_grid(given: Mapping[str, object] | None) -> Grid:
    """One value stands for a list of one. TOML reads game.NAME as a table of its own."""
    if not isinstance(given, Mapping | None):
        raise InvalidInput(f"the grid must give each parameter a list of values, as in seed = [0, 1], not {given!r}")
    grid: Grid = {}
    for key, values in (given or {}).items():
        if isinstance(values, Mapping):
            grid |= read_grid({f"{key}.{name}": inner for name, inner in values.items()})
            continue
        listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        grid[key] = [
            value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            for value in islice(listed, MOST_RUNS + 1)
        ]
        if not grid[key]:
            raise InvalidInput(f"the grid's {key} has no values")
    if math.prod(map(len, grid.values())) > MOST_RUNS:
        raise TooLarge(f"the grid has more than {MOST_RUNS:,} combinations; split it into several sweeps")
    return grid


def combinations(grid: Grid) -> list[Parameters]:
    """The last key varies fastest."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def split(parameters: Parameters) -> tuple[Parameters, Parameters]:
    """Those that make the game, and those of the task."""
    own = {key: value for key, value in parameters.items() if key in TIMING or key.startswith(GAME_PREFIX)}
    return own, {key: value for key, value in parameters.items() if key not in own}


def keywords(function: Callable[..., Any], offered: Iterable[str] = ()) -> list[str]:
    """The names that a function takes, which are also all those `offered` if it takes any."""
    parameters = signature(function).parameters.values()
    named = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return [*named, *offered] if any(each.kind is Parameter.VAR_KEYWORD for each in parameters) else named


def check_grid(task: str, grid: Grid, game_keywords: Collection[str]) -> None:
    require_choice("task", task, TASKS)
    names, options = _solver_keywords(grid) if task == "solve" else _learner_keywords(grid)
    known = [name for name in (*names, *TIMING) if name not in _WITHHELD]
    known += [GAME_PREFIX + name for name in game_keywords]
    for key in grid:
        if lacking := [method for method, own in options.items() if key not in (*known, *own)]:
            scope = f" with the method {lacking[0]}" if len(lacking) < len(options) else ""
            require_choice(f"a key of the grid{scope}", key, dict.fromkeys([*known, *options[lacking[0]]]))
    if task == "learn" and "episodes" not in grid:
        raise InvalidInput("learning needs a budget: add episodes to the grid")


def _solver_keywords(grid: Grid) -> tuple[list[str], dict[str, list[str]]]:
    for key, choices in (("concept", CONCEPTS), ("method", METHODS), ("select", SELECTIONS)):
        for value in grid.get(key, []):
            if isinstance(value, str):
                require_choice(key, value, choices)
    return keywords(solve), {"solve": []}


def _learner_keywords(grid: Grid) -> tuple[list[str], dict[str, list[str]]]:
    """The arguments of `learn`, and each method's options, which follow its first argument."""
    from markovgames.learning.learn import learn
    from markovgames.learning.methods import learner_class

    options = {}
    for method in grid.get("method", ["probing"]):
        for maker in method if isinstance(method, list | tuple) else [method]:
            kind = maker if callable(maker) else learner_class(maker, {}, 1)
            options[as_entry(maker)] = keywords(kind, [key for key in grid if not key.startswith(GAME_PREFIX)])[1:]
    return keywords(learn), options


def has_code(parameters: Parameters) -> bool:
    """Whether any is a function or class, or a list of them."""
    lists = (value if isinstance(value, list | tuple) else [value] for value in parameters.values())
    return any(callable(item) for items in lists for item in items)


def as_entries(parameters: Parameters) -> Parameters:
    return {name: as_entry(value) for name, value in parameters.items()}


def as_entry(value: Any) -> Any:
    """A parameter as the table shows it."""
    if isinstance(value, partial):
        settings = (f"{name}={as_entry(each)}" for name, each in value.keywords.items())
        return f"{as_entry(value.func)}({', '.join(settings)})"
    if isinstance(value, list | tuple):
        return tuple(map(as_entry, value))
    return getattr(value, "__name__", type(value).__name__) if callable(value) else plain_label(value)
