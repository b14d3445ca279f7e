"""`markovgames solve`"""

from pathlib import Path
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import options, output
from markovgames.cli.terminal import note, with_progress


def solve(
    game_file: options.GameFile,
    concept: options.Concept = "cce",
    leader: options.Leader = None,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    objective: options.Objective = None,
    reach: options.Reach = None,
    avoid: options.Avoid = None,
    terminating: options.Terminating = False,
    start: options.Start = None,
    stationary: Annotated[bool, typer.Option("--stationary", help="Require the same play at every step.")] = False,
    select: Annotated[
        str, typer.Option(metavar="RULE", help="welfare, egalitarian, gini, or players' weights like 2,1.")
    ] = "welfare",
    eps: Annotated[
        str | None,
        typer.Option(metavar="X[,Y...]", help="The largest gap. By default it follows the rewards that play meets."),
    ] = None,
    valid_for: Annotated[int, typer.Option(help="Without a horizon, the gap holds from this many first steps.")] = 1,
    method: Annotated[
        str | None,
        typer.Option(
            help="backward-induction, policy-iteration, zero-sum-newton, iteration, newton, tracing, logit, mip, "
            "undiscounted-policy-iteration, strategy-iteration or discounted-reduction. "
            "By default, the best for the game."
        ),
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Not counting compilation. 60 for general-sum Nash and --stationary."),
    ] = None,
    threads: options.Threads = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the policy.")] = None,
    report: output.ReportFile = None,
    as_json: options.AsJson = False,
    show: options.Show = 10,
) -> None:
    """Compute an equilibrium, and print its policy, values and exact gap."""
    from markovgames.formats.files import check_destination

    output.check_page(report, game_file, out)
    if out:
        options.refuse_overwriting(out, game_file)
        check_destination(out)

    def work() -> tuple["mg.Solution", str]:
        game = options.open_game(game_file, discount, horizon, terminating, start, objective, reach, avoid)
        solution = mg.solve(
            game,
            concept.lower(),
            stationary=stationary,
            select=select.lower() if select[:1].isalpha() else options.parse_numbers(select, "--select") or 0,
            eps=options.parse_numbers(eps, "--eps"),
            valid_for=valid_for,
            method=method,
            time_limit=time_limit,
            threads=threads,
            seed=seed,
            leader=options.find_leader(game, leader),
        )
        text = output.json_text(solution.to_dict()) if as_json else output.summary_text(solution.summary(show))
        return solution, text

    solution, text = with_progress(work)
    try:
        if out:
            solution.policy.save(out)
            note(f"saved the policy to {out}")
    finally:
        print(text)
    output.save_page(solution, report, game_file)
