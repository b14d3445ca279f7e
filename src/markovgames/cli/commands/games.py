"""`markovgames games`"""

from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import options, output


def games(
    name: Annotated[str | None, typer.Argument(help="Describe this game.", show_default=False)] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the gallery's games, or give the rules and parameters of one."""
    from markovgames.cli import gallery

    names = [name] if name else list(mg.games.GALLERY)
    if as_json:
        print(output.json_text(gallery.document(names)))
    else:
        print(gallery.details(name) if name else gallery.listing(names))
