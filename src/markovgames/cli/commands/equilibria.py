"""`markovgames equilibria`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

import markovgames as mg
from markovgames.cli import options, output
from markovgames.cli.terminal import note, with_progress
from markovgames.errors import InvalidInput, NotConverged

Found: TypeAlias = "mg.Solution | mg.equilibria.ShockCertificate"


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
    shocks: options.Shocks = None,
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
    """Search for several stationary Nash equilibria, follow one, or compute logit play.

    With --shocks it finds one equilibrium, unless --priors asks for a search.
    """
    from markovgames.formats.files import check_destination

    given = {"--priors": priors, "--from": near, "--follow": follow, "--precision": precision, "--shocks": shocks}
    _refuse_clashes({name for name, value in {**given, "--symmetric": symmetric or None}.items() if value is not None})
    if out:
        options.refuse_overwriting(out, game_file, *([near] if near else []))
        check_destination(out)
    limits: dict[str, Any] = {"eps": options.parse_numbers(eps, "--eps"), "time_limit": time_limit}
    private = options.parse_shocks(shocks)
    settings: dict[str, Any] = limits | {"shocks": private, "symmetric": symmetric, "seed": seed}
    name, _, numbers = (follow or "").partition("=")
    if follow is not None and not (name and numbers and (name == "discount" or not Path(game_file).is_file())):
        raise InvalidInput(f"--follow takes discount=X,Y... or a gallery game's parameter likewise, not {follow!r}")
    values: list[Any] = numbers.split(",")
    if follow is not None and shocks is not None:
        values = [options.parse_numbers(value, "with --shocks, --follow") for value in values]

    def open_at(value: str | float, quiet: bool = True) -> "mg.Game":
        if name == "discount":
            return options.open_game(game_file, str(value), horizon, terminating, start, quiet=quiet, industries=False)
        source = f"{game_file}{',' if ':' in game_file else ':'}{name}={value}" if follow else game_file
        return options.open_game(source, discount, horizon, terminating, start, quiet=quiet, industries=False)

    def work() -> tuple["mg.Policy", str]:
        game = open_at(values[0], quiet=False)
        policy = mg.load_policy(near, game) if near else None
        if precision is not None:
            quantal = mg.equilibria.logit(game, precision, time_limit=time_limit)
            return quantal.policy, _single(quantal, as_json, show)
        if private and follow is None and priors is None:
            shocked = (
                mg.equilibria.symmetric(game, start=policy, **limits, shocks=private)
                if symmetric
                else mg.equilibria.with_shocks(game, private, start=policy, **limits)
            )
            return shocked.policy, _single(shocked, as_json, show)
        if follow is not None or policy:
            branch = mg.equilibria.follow(open_at, values, start=policy, **settings)
            return branch[0].policy, _followed(branch, name, as_json, show)
        found = mg.equilibria.search(game, 50 if priors is None else priors, **settings)
        return found[0].policy, _searched(found, as_json, show)

    try:
        policy, text = with_progress(work)
    except (NotConverged, InvalidInput) as failure:
        if part := getattr(failure, "branch", None):
            print(_followed(part, name, as_json, show))
        raise
    print(text)
    if out:
        policy.save(out)
        note(f"saved the policy to {out}")


def _refuse_clashes(given: set[str]) -> None:
    tasks = [
        {"--priors", "--symmetric", "--shocks"},
        {"--follow", "--from", "--symmetric", "--shocks"},
        {"--precision"},
    ]
    if not any(given <= task for task in tasks):
        raise InvalidInput(f"{' and '.join(sorted(given))} ask for different things; use them one at a time")


def _searched(solutions: Sequence[Found], as_json: bool, show: int) -> str:
    from markovgames.model.words import counted

    priors = solutions[0].stats["priors"]
    if as_json:
        found = [{"hits": each.stats["hits"], **each.to_dict()} for each in solutions]
        return output.json_text({"priors": priors, "complete": False, "equilibria": found})
    titles = [
        f"Equilibrium {number} of {len(solutions)}, reached {counted(each.stats['hits'], 'time')}"
        for number, each in enumerate(solutions, 1)
    ]
    return f"{_titled(titles, solutions, show)}\n\nFound from {counted(priors, 'prior')}. There may be others."


def _followed(branch: "mg.equilibria.Branch", parameter: str, as_json: bool, show: int) -> str:
    """Without a `parameter`, there is one solution, reached from a policy."""
    from markovgames.model.words import name

    listed = list(zip(branch.parameters, branch, strict=True))
    if branch.folds:  # then a value may have several
        listed = [(value, each) for value, first in listed for each in (first, *branch.at(value)[1:])]
    folds = [fold.parameter for fold in branch.folds]
    if as_json:
        found = [
            {"parameters": {parameter: value} if parameter else {}, "distance": each.stats.get("distance")}
            | each.to_dict()
            for value, each in listed
        ]
        return output.json_text({"equilibria": found, "folds": folds, "jumps": branch.jumps})
    titles = [
        (f"At {name(parameter)} = {name(value)}" if parameter else "From the policy given")
        + ("" if moved is None else f"; on average {moved:.3g} of a strategy's probability moved")
        for value, moved in ((value, each.stats.get("distance")) for value, each in listed)
    ]
    remarks = [f"The branch folds back at {name(parameter)} = {value:.7g}." for value in folds]
    remarks += [f"It does not reach {name(parameter)} = {value:g}, so another was taken up." for value in branch.jumps]
    return "\n\n".join([_titled(titles, [each for _, each in listed], show), *remarks])


def _single(result: "Found | mg.equilibria.LogitEquilibrium", as_json: bool, show: int) -> str:
    return output.json_text(result.to_dict()) if as_json else output.summary_text(result.summary(show))


def _titled(titles: list[str], solutions: Sequence[Found], show: int) -> str:
    return "\n\n".join(
        f"== {title}\n{output.summary_text(each.summary(show))}" for title, each in zip(titles, solutions, strict=True)
    )
