"""`markovgames circuit`"""

from pathlib import Path
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import options, output
from markovgames.cli.terminal import note, with_progress


def circuit(
    circuit_file: Annotated[
        Path, typer.Argument(metavar="FILE", help="One gate a line, such as z = a - k/4.", show_default=False)
    ],
    eps: Annotated[float, typer.Option(help="The largest error of any gate.")] = 0.01,
    players: Annotated[str, typer.Option(metavar="two|per-state", help="Two players, or one for each state.")] = "two",
    discount: Annotated[float, typer.Option(help="The game's discount: at least 0.5, and below 1.")] = 0.5,
    method: Annotated[str | None, typer.Option(help="As for solve. With two players, mip by default.")] = None,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="For solving. 60 by default.")] = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the game, before solving it.")] = None,
    no_solve: Annotated[bool, typer.Option("--no-solve", help="Only compile.")] = False,
    as_json: options.AsJson = False,
    show: Annotated[int, typer.Option(min=0, help="The most wires to list in the summary.")] = 20,
) -> None:
    """Compile a generalized circuit to a game, solve that, and decode and check the wires' values."""
    from markovgames.cli import circuits
    from markovgames.formats.files import check_destination

    if out:
        options.refuse_overwriting(out, circuit_file)
        check_destination(out)

    def work() -> str:
        source = mg.hardness.Circuit.load(circuit_file)
        compiled = mg.hardness.compile_circuit(source, eps, players=players.lower(), discount=discount)
        if out:
            compiled.game.save(out)
            note(f"saved the game to {out}")
        solved = None if no_solve else compiled.solve(method=method, time_limit=time_limit, seed=seed)
        if as_json:
            return output.json_text(circuits.document(compiled, solved))
        return circuits.summary(compiled, solved, show)

    print(with_progress(work))
