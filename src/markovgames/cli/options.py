"""Arguments that several commands share."""

import stat
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import markovgames as mg
from markovgames.cli.terminal import note
from markovgames.errors import InvalidInput, require_choice

if TYPE_CHECKING:
    from markovgames.model.game import Game


GameFile = Annotated[
    str,
    typer.Argument(
        metavar="GAME",
        help="A table (CSV, TSV, xlsx, Stata), an .nfg, .umb or saved game, or a gallery game like patrol:size=6.",
        show_default=False,
    ),
]
PolicyFile = Annotated[
    Path, typer.Argument(metavar="POLICY", help="A policy table or a saved policy.", show_default=False)
]
Discount = Annotated[
    str | None,
    typer.Option(metavar="X[,Y...]", help="One discount, or one for each player. Replaces the file's."),
]
Horizon = Annotated[int | None, typer.Option(help="The number of steps. Replaces the file's.")]
Objective = Annotated[
    str | None,
    typer.Option(metavar="total|average", help="The sum of rewards, or their long-run average. Replaces the file's."),
]
Reach = Annotated[
    list[str] | None,
    typer.Option(
        metavar="STATE", help="The first player maximises the chance of reaching this state. May be repeated."
    ),
]
Avoid = Annotated[
    list[str] | None,
    typer.Option(metavar="STATE", help="As --reach, but it minimises the chance, and its value is minus that chance."),
]
Terminating = Annotated[bool, typer.Option("--terminating", help="Probability missing from a row ends the game.")]
Start = Annotated[str | None, typer.Option(metavar="STATE", help="Start in this state, not where the game says.")]
Shocks = Annotated[
    str | None,
    typer.Option(metavar="[LAW:]SCALE", help="Private payoff shocks, such as 0.5 (logit), normal, or normal:1,2."),
]
Concept = Annotated[str, typer.Option(metavar="cce|ce|nash|stackelberg", help="The kind of equilibrium.")]
Leader = Annotated[str | None, typer.Option(metavar="PLAYER", help="For Stackelberg. By default, the first player.")]
Threads = Annotated[int | None, typer.Option(help="By default, all cores.")]
Seed = Annotated[int, typer.Option(help="For methods that draw random numbers.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of the summary.")]
Show = Annotated[int, typer.Option(min=0, help="The most states to list in the summary.")]


def parse_numbers(text: str | None, option: str) -> float | list[float] | None:
    """One number, or several separated by commas."""
    if text is None:
        return None
    parts = text.split(",")
    try:
        numbers = [float(part) for part in parts]
    except ValueError:
        raise InvalidInput(f"{option} takes numbers separated by commas, not {text!r}") from None
    if len(parts) == 2 and parts[0] == "0" and parts[1].isdigit() and len(parts[1]) > 1:
        raise InvalidInput(f"{option} {text}: commas separate the players' numbers; write a decimal as 0.{parts[1]}")
    return numbers[0] if len(numbers) == 1 else numbers


def parse_shocks(text: str | None) -> "mg.Shocks | None":
    """A law, the scale of logit shocks, or both with a colon between."""
    if text is None:
        return None
    law, colon, scale = text.partition(":") if text[:1].isalpha() else ("logit", ":", text)
    return mg.Shocks(law, parse_numbers(scale, "--shocks") or 0.0) if colon else mg.Shocks(law)


def _is_file(source: str | Path) -> bool:
    try:
        return not stat.S_ISDIR(Path(source).stat().st_mode)
    except OSError:  # a gallery game's parameters can make an impossible file name
        return False


def open_game(
    source: str,
    discount: str | None,
    horizon: int | None,
    terminating: bool,
    start: str | None = None,
    objective: str | None = None,
    reach: list[str] | None = None,
    avoid: list[str] | None = None,
    *,
    quiet: bool = False,
    industries: bool = True,
) -> "Game":
    """A file if there is one of that name, and otherwise a game of the gallery. Either may be an `Industry`."""
    from markovgames.model.labels import label_text
    from markovgames.model.words import ending_line

    discounts = parse_numbers(discount, "--discount")
    if (reach or avoid) and (bool(reach and avoid) or discounts is not None or objective is not None):
        raise InvalidInput(
            "--reach and --avoid each set the whole objective; give one, without --discount or --objective"
        )
    if Path(source).suffix.lower() in (".prism", ".pm", ".nm", ".jani"):
        raise InvalidInput(f"{source} needs a property to be a game; see `markovgames prism --help`")
    if not _is_file(source) and (gallery := import_module("markovgames.games.by_name")).is_name(source):
        game = gallery.build(source, discount=discounts, horizon=horizon, objective=objective)
    else:
        discounts = 1.0 if reach or avoid else discounts  # a table need not state one
        game = mg.load(source, discount=discounts, horizon=horizon, objective=objective, terminating=terminating)
        # A next state is easily left blank by accident.
        if isinstance(game, mg.Game) and game.num_ending_rows and game.horizon != 1 and not quiet:
            note(f"note: in {Path(source).name}, {ending_line(game)}")
    if not isinstance(game, mg.Game):
        if reach or avoid:
            raise InvalidInput("--reach and --avoid are not served for an industry")
        if not industries:
            raise InvalidInput(f"{source} is an industry, which this command does not take; use solve")
        return game if start is None else game.replace(initial=_parse_levels(start))
    if reach or avoid:
        game = game.reaching(reach) if reach else game.avoiding(avoid or [])
    if start is None:
        return game
    initial = [label_text(state) == start for state in game.states]
    if not any(initial):
        raise InvalidInput(f"--start: there is no state {start!r}; the first is {label_text(game.states[0])!r}")
    return game.replace(initial=initial)


def _parse_levels(text: str) -> list[int]:
    try:
        return [int(part) for part in text.strip("()[] ").replace(",", " ").split()]
    except ValueError:
        raise InvalidInput(f"--start takes an industry's levels, such as 7,6,0, not {text!r}") from None


def find_leader(game: "Game", label: str | None) -> int | None:
    from markovgames.model.labels import label_text

    if label is None:
        return None
    if not isinstance(game, mg.Game):
        raise InvalidInput("--leader is not served for an industry, whose firms have no names")
    require_choice("--leader", label, players := [label_text(player) for player in game.players])
    return players.index(label)


def open_policy(path: Path, game: "Game") -> "mg.Policy":
    """A policy is easily solved with --horizon and then used without it, which makes another game."""
    policy = mg.load_policy(path, game)
    is_cut = game.horizon is None and getattr(policy, "valid_for", None) is not None
    if policy.num_steps not in (1, game.horizon) and not is_cut:
        horizon = game.horizon or "endless"
        note(f"note: the policy has {policy.num_steps} steps, and the game's horizon is {horizon}; see --horizon")
    return policy


def refuse_overwriting(out: Path, *inputs: str | Path) -> None:
    if out.exists() and any(_is_file(source) and out.samefile(source) for source in inputs):
        raise InvalidInput(f"{out} would overwrite an input; choose another name")
