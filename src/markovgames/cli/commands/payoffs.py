"""`markovgames payoffs`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import markovgames as mg
from markovgames.cli import options, output
from markovgames.cli.terminal import note, with_progress
from markovgames.errors import InvalidInput, NotConverged
from markovgames.runtime.extras import require_extra


def payoffs(
    game_file: options.GameFile,
    concept: Annotated[str, typer.Option(metavar="pure|ce", help="Pure or correlated actions.")] = "pure",
    best: Annotated[
        str | None, typer.Option(metavar="X,Y", help="Print the equilibrium that is best for these weights.")
    ] = None,
    attain: Annotated[str | None, typer.Option(metavar="X,Y", help="Print an equilibrium with these values.")] = None,
    sustain: Annotated[
        str | None,
        typer.Option(metavar="A,B|POLICY", help="Find the least discount that sustains these actions, or a policy."),
    ] = None,
    sustain_payoffs: Annotated[
        str | None, typer.Option(metavar="X,Y", help="Find the least discount that sustains these average payoffs.")
    ] = None,
    accuracy: Annotated[float | None, typer.Option(help="Of the least discount. By default 1e-4.")] = None,
    discount: Annotated[
        str | None, typer.Option(metavar="X", help="Replaces the file's. With it, a one-shot game is repeated.")
    ] = None,
    terminating: options.Terminating = False,
    start: options.Start = None,
    eps: Annotated[str | None, typer.Option(metavar="X[,Y]", help="The largest gap and outer bound.")] = None,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="By default 60.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the equilibrium's automaton as .zip.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the start's set as PNG, SVG or PDF.")] = None,
    mark: Annotated[list[Path] | None, typer.Option(metavar="POLICY", help="Mark a saved policy in the plot.")] = None,
    as_json: options.AsJson = False,
    show: Annotated[int, typer.Option(min=0, help="The most states, or nodes of each phase, to list.")] = 8,
) -> None:
    """Find the payoffs of all subgame-perfect equilibria, the best of them, or the least discount for an outcome."""
    from markovgames.formats.files import check_destination

    tasks = {"--best": best, "--attain": attain, "--sustain": sustain, "--sustain-payoffs": sustain_payoffs}
    searches = sustain is not None or sustain_payoffs is not None
    if len(given := [name for name, value in tasks.items() if value is not None]) > 1:
        raise InvalidInput(f"{' and '.join(given)} ask for different things; use them one at a time")
    if out and not (given and out.suffix.lower() == ".zip"):
        raise InvalidInput("--out saves an automaton: give it a .zip file, and one of " + ", ".join(tasks))
    if searches and (plot or eps or discount):
        raise InvalidInput(f"{given[0]} tries many discounts, so it takes no --discount, --eps or --plot")
    if accuracy is not None and not searches:
        raise InvalidInput("--accuracy is for the least discount; the sets' is --eps")
    if sustain is not None and "," not in sustain and not Path(sustain).is_file():
        raise InvalidInput(f"--sustain takes two actions, as A,B, or a policy, and there is no such file: {sustain!r}")
    if mark and not plot:
        raise InvalidInput("--mark is for the plot; add --plot FILE")
    for path in filter(None, (out, plot)):
        options.refuse_overwriting(path, game_file, sustain or "", *(mark or []))
    if out:
        check_destination(out)
    if plot:
        require_extra("matplotlib", "plot")
        from markovgames.report.figures import check_picture, save_picture

        check_picture(plot)

    def text_of(result: Any) -> str:
        return output.json_text(result.to_dict()) if as_json else output.summary_text(result.summary(show))

    def search() -> tuple[Any, str]:
        game = options.open_game(game_file, "0.5", None, terminating, start, industries=False)
        path: Any = sustain and (
            options.open_policy(Path(sustain), game)
            if Path(sustain).is_file()
            else [*map(str.strip, sustain.split(","))]
        )
        averages = options.parse_numbers(sustain_payoffs, "--sustain-payoffs")
        width = 1e-4 if accuracy is None else accuracy
        found = mg.equilibria.least_discount(
            game, path, payoffs=averages, concept=concept.lower(), accuracy=width, time_limit=time_limit
        )
        return found.automaton, text_of(found)

    def compute() -> tuple[Any, str]:
        game = options.open_game(game_file, discount, None, terminating, start, industries=False)
        game = game.replace(horizon=None) if game.horizon == 1 and discount else game
        marks: dict[str, Any] = {path.name: options.open_policy(path, game) for path in mark or []}
        weights, point = options.parse_numbers(best, "--best"), options.parse_numbers(attain, "--attain")
        tolerance = options.parse_numbers(eps, "--eps")
        sets = mg.equilibria.payoff_sets(game, concept.lower(), eps=tolerance, time_limit=time_limit)
        automaton = sets.best(weights) if weights is not None else None if point is None else sets.attain(point)
        if plot:
            marks |= {} if automaton is None else {given[0][2:]: automaton}
            save_picture(lambda ax: mg.report.plot_payoff_set(sets, None, marks, ax=ax), plot)
            note(f"saved the plot to {plot}")
        return automaton, text_of(automaton or sets)

    try:
        automaton, text = with_progress(search if searches else compute)
    except NotConverged as failure:
        print(text_of(failure.solution))
        raise
    print(text)
    if out and automaton:
        automaton.save(out)
        note(f"saved the automaton to {out}")
    elif out:
        note(f"there is no automaton, so {out} was not written")
