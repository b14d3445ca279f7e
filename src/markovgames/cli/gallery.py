"""What `markovgames games` prints."""

import inspect
from typing import Any

from markovgames.games.by_name import as_text, find, parameters
from markovgames.model.words import columns


def listing(names: list[str]) -> str:
    table = columns([(name, _description(name).partition("\n")[0]) for name in names])
    return (
        f"{table}\n\n"
        "Any command takes one as GAME: markovgames solve fishery:boats=3,capacity=30\n"
        "Rules and parameters: markovgames games NAME"
    )


def details(name: str) -> str:
    defaults = [(key, as_text(parameter.default)) for key, parameter in parameters(find(name)).items()]
    if not defaults:
        return f"{_description(name)}\n\nIt has no parameters: markovgames solve {name}"
    usage = f"markovgames solve {name}:" + ",".join(map("=".join, defaults[:2]))
    return f"{_description(name)}\n\n{columns([('parameter', 'default'), *defaults])}\n\nFor example: {usage}"


def document(names: list[str]) -> dict[str, Any]:
    return {
        name: {
            "description": _description(name),
            "parameters": {key: parameter.default for key, parameter in parameters(find(name)).items()},
        }
        for name in names
    }


def _description(name: str) -> str:
    return inspect.getdoc(find(name)) or ""
