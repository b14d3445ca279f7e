"""`markovgames convert`"""

from pathlib import Path
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import options
from markovgames.cli.terminal import note, with_progress
from markovgames.errors import InvalidInput


def convert(
    game_file: options.GameFile,
    out: Annotated[
        Path,
        typer.Argument(metavar="OUT", help="Ends in .csv, .tsv, .xlsx, .dta, .nfg, .umb or .zip.", show_default=False),
    ],
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="Convert this policy of GAME instead.")] = None,
    layout: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Tables: to_state, phi or sgamesolver. Policies: joint or marginal. .nfg: payoff, outcome or counts.",
        ),
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="X[,Y...]", help="What a game may lose: labels, noise, estimated, horizon, objective."),
    ] = None,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    objective: options.Objective = None,
    reach: options.Reach = None,
    avoid: options.Avoid = None,
    terminating: options.Terminating = False,
    start: options.Start = None,
) -> None:
    """Write a game or a policy in the format that a file's name asks for."""
    from markovgames.formats.files import check_destination, save_game, save_policy

    kind = "policy" if policy else "game"
    options.refuse_overwriting(out, game_file, policy or game_file)
    check_destination(out, kind)
    if policy and drop:
        raise InvalidInput("--drop is for games, not for a --policy")

    def work() -> None:
        game = options.open_game(game_file, discount, horizon, terminating, start, objective, reach, avoid)
        if policy:
            save_policy(mg.load_policy(policy, game), out, layout=layout)
        else:
            save_game(game, out, drop=[name for names in drop or [] for name in names.split(",")], layout=layout)

    with_progress(work)
    note(f"saved the {kind} to {out}")
