"""`markovgames report`"""

from pathlib import Path
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import options, output
from markovgames.cli.terminal import with_progress
from markovgames.errors import InvalidInput


def report(
    game_file: options.GameFile,
    policy_file: Annotated[
        Path | None, typer.Argument(metavar="[POLICY]", help="A policy to judge. Without one, the game is solved.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    concept: options.Concept = "cce",
    leader: options.Leader = None,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    objective: options.Objective = None,
    reach: options.Reach = None,
    avoid: options.Avoid = None,
    terminating: options.Terminating = False,
    start: options.Start = None,
    stationary: Annotated[bool, typer.Option("--stationary", help="Solve for the same play at every step.")] = False,
    eps: Annotated[
        str | None,
        typer.Option(metavar="X[,Y...]", help="The largest gap of an equilibrium. By default as for solve."),
    ] = None,
    max_states: Annotated[int, typer.Option(min=1, help="The most states in the page's table.")] = 10_000,
    threads: options.Threads = None,
) -> None:
    """Write one HTML page with the verdict on a policy, plots, and a table of states."""
    if stationary and policy_file:
        raise InvalidInput("--stationary is for solving the game; leave it out, or leave out the policy")
    output.check_page(out, game_file, policy_file)
    tolerance = options.parse_numbers(eps, "--eps")

    def work() -> tuple["mg.Solution | mg.Certificate", str]:
        game = options.open_game(game_file, discount, horizon, terminating, start, objective, reach, avoid)
        first = options.find_leader(game, leader)
        result = (
            mg.certify(game, options.open_policy(policy_file, game), concept.lower(), threads=threads, leader=first)
            if policy_file
            else mg.solve(game, concept.lower(), stationary=stationary, eps=tolerance, threads=threads, leader=first)
        )
        return result, str(mg.report.verdict(result, tolerance))

    result, text = with_progress(work)
    print(text, flush=True)
    output.save_page(result, out, game_file, policy_file, eps=tolerance, max_states=max_states)
