"""`markovgames equilibria`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import markovgames as mg
from markovgames.cli import options
from markovgames.cli.terminal import note, with_progress
from markovgames.errors import InvalidInput


def equilibria(
    game_file: options.GameFile,
    priors: Annotated[int | None, typer.Option(help="Search from this many random priors. By default 50.")] = None,
    near: Annotated[Path | None, typer.Option("--from", metavar="POLICY", help="Start from a saved policy.")] = None,
    follow: Annotated[
        str | None,
        typer.Option(
            metavar="NAME=X,Y...", help="Follow one equilibrium as the discount or a gallery parameter moves."
        ),
    ] = None,
    symmetric: Annotated[
        bool, typer.Option("--symmetric", help="Only equilibria in which players play alike.")
    ] = False,
    precision: Annotated[float | None, typer.Option(help="The logit quantal-response equilibrium.")] = None,
    shocks: Annotated[
        str | None, typer.Option(metavar="X[,Y...]", help="Add logit payoff shocks of this scale.")
    ] = None,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    terminating: options.Terminating = False,
    start: options.Start = None,
    eps: Annotated[str | None, typer.Option(metavar="X[,Y...]", help="The largest gap.")] = None,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="By default 60.")] = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the first policy found.")] = None,
    as_json: options.AsJson = False,
    show: options.Show = 10,
) -> None:
    """Search for several stationary Nash equilibria, follow one, or compute logit play."""
    from markovgames.cli import equilibrium_pages as pages
    from markovgames.formats.files import check_destination

    given = {"--priors": priors, "--from": near, "--follow": follow, "--precision": precision, "--shocks": shocks}
    _refuse_clashes({name for name, value in {**given, "--symmetric": symmetric or None}.items() if value is not None})
    if out:
        options.refuse_overwriting(out, game_file, *([near] if near else []))
        check_destination(out)
    limits: dict[str, Any] = {"eps": options.parse_numbers(eps, "--eps"), "time_limit": time_limit}
    name, _, numbers = (follow or "").partition("=")
    if follow is not None and not (name and numbers and (name == "discount" or not Path(game_file).is_file())):
        raise InvalidInput(f"--follow takes discount=X,Y... or a gallery game's parameter likewise, not {follow!r}")

    def open_at(value: str) -> "mg.Game":
        if name == "discount":
            return options.open_game(game_file, value, horizon, terminating, start)
        source = f"{game_file}{',' if ':' in game_file else ':'}{name}={value}" if follow else game_file
        return options.open_game(source, discount, horizon, terminating, start)

    def work() -> tuple["mg.Policy", str]:
        values = numbers.split(",")
        game = open_at(values[0])
        policy = mg.load_policy(near, game) if near else None
        if precision is not None:
            quantal = mg.equilibria.logit(game, precision, time_limit=time_limit)
            return quantal.policy, pages.quantal(quantal, as_json, show)
        if shocks is not None:
            shocked = mg.equilibria.with_shocks(game, options.parse_numbers(shocks, "--shocks"), start=policy, **limits)
            return shocked.policy, pages.shocked(shocked, as_json, show)
        if follow is not None or policy:
            found = mg.equilibria.follow(open_at, values, start=policy, symmetric=symmetric, seed=seed, **limits)
            return found[0].policy, pages.followed(found, name, values, as_json, show)
        found = mg.equilibria.search(game, 50 if priors is None else priors, symmetric=symmetric, seed=seed, **limits)
        return found[0].policy, pages.searched(found, as_json, show)

    policy, text = with_progress(work)
    print(text)
    if out:
        policy.save(out)
        note(f"saved the policy to {out}")


def _refuse_clashes(given: set[str]) -> None:
    tasks = [
        {"--priors", "--symmetric"},
        {"--follow", "--from", "--symmetric"},
        {"--precision"},
        {"--shocks", "--from"},
    ]
    if not any(given <= task for task in tasks):
        raise InvalidInput(f"{' and '.join(sorted(given))} ask for different things; use them one at a time")
