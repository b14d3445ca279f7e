"""`markovgames prism`"""

from pathlib import Path
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import options, output
from markovgames.cli.terminal import note, with_progress


def prism(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A PRISM, .jani or .umb file.", show_default=False)],
    query: Annotated[
        str, typer.Argument(metavar="PROPERTY", help="Such as 'Pmax=? [F \"goal\"]'.", show_default=False)
    ],
    constants: Annotated[
        str, typer.Option("--constants", "--const", metavar="N=20,p=0.7", help="Open constants.")
    ] = "",
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="For solving. 600 by default.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the policy.")] = None,
    save_game: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the game, for the other commands.")
    ] = None,
    report: output.ReportFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Answer a property of a PRISM, JANI or UMB model, with a proved bound on the error."""
    import numpy as np

    from markovgames.formats.files import check_destination
    from markovgames.interop.prism import WAITING_COST, read_query
    from markovgames.model.summary import Summary
    from markovgames.model.words import counted, game_line, name

    output.check_page(report, model, out, save_game)
    for path, kind in ((out, "policy"), (save_game, "game")):
        if path:
            options.refuse_overwriting(path, model)
            check_destination(path, kind)

    def work() -> tuple["mg.Solution", float]:
        game, parsed = read_query(model, query, constants)
        if save_game:
            game.save(save_game)
        return mg.solve(game, "nash", time_limit=time_limit), parsed.sign

    solution, sign = with_progress(work)
    game = solution.game
    values = sign * solution.values[game.initial > 0, 0] + 0.0
    if 0 < game.objective.least_reward[0] <= WAITING_COST:  # which is no part of the property
        values[abs(values) < game.objective.least_reward[0] / np.sqrt(WAITING_COST)] = 0
    low, high = float(values.min()), float(values.max())
    if as_json:
        document = {"property": query, "result": low if low == high else None, "range": [low, high]}
        print(
            output.json_text(document | {"states": game.num_states, "method": solution.method, "bound": solution.bound})
        )
    else:
        result = (
            f"{low:.10g}" if low == high else f"{low:.10g} to {high:.10g}, over {counted(len(values), 'initial state')}"
        )
        proof = f"{solution.method}, which proves an error of at most {solution.bound:.3g} in any state"
        print(Summary([("Model", game_line(game)), ("Property", name(query)), ("Method", proof), ("Result", result)]))
    if out:
        solution.policy.save(out)
        note(f"saved the policy to {out}")
    output.save_page(solution, report, model)
