"""`markovgames games`"""

from inspect import getdoc
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import options, output


def games(
    name: Annotated[str | None, typer.Argument(help="Describe this game.", show_default=False)] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the gallery's games, or give the rules and parameters of one."""
    from markovgames.games.by_name import as_text, find, parameters
    from markovgames.model.words import columns

    descriptions = {key: getdoc(find(key)) or "" for key in ([name] if name else mg.games.GALLERY)}
    defaults = {key: {word: each.default for word, each in parameters(find(key)).items()} for key in descriptions}
    if as_json:
        entries = {key: {"description": text, "parameters": defaults[key]} for key, text in descriptions.items()}
        print(output.json_text(entries))
    elif not name:
        print(columns([(key, text.partition("\n")[0]) for key, text in descriptions.items()]))
        print("\nAny command takes one as GAME: markovgames solve fishery:boats=3,capacity=30")
        print("Rules and parameters: markovgames games NAME")
    elif rows := [(word, as_text(default)) for word, default in defaults[name].items()]:
        usage = f"markovgames solve {name}:" + ",".join(map("=".join, rows[:2]))
        print(descriptions[name], columns([("parameter", "default"), *rows]), f"For example: {usage}", sep="\n\n")
    else:
        print(descriptions[name], f"It has no parameters: markovgames solve {name}", sep="\n\n")
