"""Gallery games from text such as `patrol:size=8,slip=0.2`. Values are read by the parameters' types, never run."""

import inspect
import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from numpy.typing import ArrayLike

from markovgames.errors import InvalidInput, require_choice
from markovgames.games import GALLERY
from markovgames.model.game import Game

_NAME = re.compile(r"[\w-]{2,}(:.*)?", re.DOTALL)  # one letter before a colon is a Windows drive
_NEXT_SETTING = re.compile(r",(?=\s*[\w-]+\s*=)")  # other commas separate the items of a list
_WORDS: dict[type, dict[str, Any]] = {
    bool: {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False},
    NoneType: {"none": None},
}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", NoneType: "none", str: "text"}


def is_name(source: str) -> bool:
    """Whether text that names no file is meant for the gallery, rather than being a mistyped path."""
    return bool(_NAME.fullmatch(source))


def find(name: str) -> Callable[..., Game]:
    if (plain := _plain(name)) not in GALLERY:
        nearest = "".join(f"did you mean {near}? " for near in get_close_matches(plain, GALLERY, n=1))
        raise InvalidInput(f"there is no file or gallery game named {name!r}; {nearest}`markovgames games` lists them")
    return GALLERY[plain]


def parameters(function: Callable[..., Game]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function, eval_str=True).parameters)


def build(
    text: str,
    *,
    discount: ArrayLike | None = None,
    horizon: int | None = None,
    objective: str | None = None,
    **changes: object,
) -> Game:
    """The game `name` or `name:parameter=value,...`. Any other arguments replace its own."""
    function, given = read_name(text)
    known, given = parameters(function), given | changes
    # A game's structure may depend on its horizon or discount, so the function gets them if it can.
    timing: dict[str, Any] = {
        key: value
        for key, value in (("discount", discount), ("horizon", horizon), ("objective", objective))
        if value is not None
    }
    if timing.keys() <= known.keys() and not isinstance(discount, Sequence):
        return function(**given | timing)
    if horizon is not None and "horizon" in known:
        given["horizon"] = horizon
    return function(**given).replace(**timing)


def read_name(text: str) -> tuple[Callable[..., Game], dict[str, Any]]:
    """The function that `text` names, and the arguments that it gives."""
    name, _, settings = text.partition(":")
    function = find(name)
    known, given = parameters(function), {}
    for setting in filter(None, _NEXT_SETTING.split(settings)):
        key, equals, value = setting.partition("=")
        if not equals:
            raise InvalidInput(f"write parameters as {name}:parameter=value,parameter=value, not {setting!r}")
        if not known:
            raise InvalidInput(f"{name} has no parameters")
        require_choice(f"a parameter of {name}", key := _plain(key), known)
        if key in given:
            raise InvalidInput(f"{name}: {key} is given twice")
        given[key] = _read_value(value.strip(), known[key])
    return function, given


def as_text(value: object) -> str:
    """A parameter's value as `build` reads it."""
    if isinstance(value, tuple | list):
        return ",".join(map(as_text, value))
    return str(value).lower() if isinstance(value, bool | None) else str(value).removesuffix(".0")


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _read_value(text: str, parameter: inspect.Parameter) -> Any:
    is_union = get_origin(parameter.annotation) in (Union, UnionType)
    kinds = get_args(parameter.annotation) if is_union else [parameter.annotation]
    wanted = []
    for kind in kinds:
        item = get_args(kind)[0] if get_origin(kind) in (Sequence, tuple, list) else None
        try:
            if item:
                wanted.append(f"a list with commas, each {_KINDS[item]}")
                return tuple(_read_item(part.strip(), item) for part in text.split(","))
            wanted.append(_KINDS[kind])
            return _read_item(text, kind)
        except (KeyError, ValueError):
            continue
    raise InvalidInput(f"{parameter.name} must be {' or '.join(wanted)}, not {text!r}")


def _read_item(text: str, kind: type) -> Any:
    return _WORDS[kind][text.lower()] if kind in _WORDS else kind(text)
