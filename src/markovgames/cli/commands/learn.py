"""`markovgames learn`"""

from pathlib import Path
from typing import Annotated, Any

import typer

import markovgames as mg
from markovgames.cli import options, output
from markovgames.cli.terminal import note, with_progress
from markovgames.errors import InvalidInput

_METHODS = (
    "probing, spocmar, v-learning, nash-vi, independent-q, correlated-q; for one player ucbvi, rmax, epsilon-greedy."
)


def learn(
    game_file: options.GameFile,
    episodes: Annotated[int, typer.Option(help="The most episodes to play.")] = 100_000,
    method: Annotated[str, typer.Option(help=_METHODS)] = "probing",
    option: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="An option of the method. May be repeated.")
    ] = None,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    objective: options.Objective = None,
    reach: options.Reach = None,
    avoid: options.Avoid = None,
    terminating: options.Terminating = False,
    start: options.Start = None,
    seed: options.Seed = 0,
    curve: Annotated[int, typer.Option(metavar="POINTS", help="Measure the gap at this many budgets.")] = 1,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save progress here, and resume from it.")
    ] = None,
    components: Annotated[
        int | None, typer.Option(min=1, help="Compress the saved policy to this many products for each step and state.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the policy.")] = None,
    report: output.ReportFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Learn an equilibrium by playing episodes, and print its gap and values."""
    from markovgames.formats.files import check_destination
    from markovgames.learning.methods import learner_class

    settings = dict(map(_parse_option, option or []))
    kind = learner_class(method.lower(), settings, 1)
    if components and not (out and kind.learns_mixtures):
        raise InvalidInput("--components compresses what --out saves, for probing and spocmar")
    output.check_page(report, game_file, out, checkpoint)
    if out and checkpoint and out.resolve() == checkpoint.resolve():
        raise InvalidInput("--out and --checkpoint need different files")
    if out:
        options.refuse_overwriting(out, game_file)
        if check_destination(out) != ".zip" and method.lower() == "v-learning":
            raise InvalidInput("V-learning's policy depends on the history, so --out must be a .zip file")

    def work() -> tuple["mg.Game", "mg.learning.Run"]:
        game = options.open_game(
            game_file, discount, horizon, terminating, start, objective, reach, avoid, industries=False
        )
        return game, mg.learn(
            game, method.lower(), episodes=episodes, seed=seed, curve=curve, checkpoint=checkpoint, **settings
        )

    game, run = with_progress(work)
    print(output.json_text(run.to_dict()) if as_json else run.summary())
    if out and components:
        policy = mg.learning.compress(run.policy, components)
        policy.save(out)
        note(f"saved the compressed policy to {out}; its exact gap is {mg.certify(game, policy).gap:.3g}")
    elif out:
        run.policy.save(out)
        note(f"saved the policy to {out}")
    output.save_page(run, report, game_file)


def _parse_option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"--option takes NAME=VALUE, not {text!r}")
    for kind in (int, float):
        try:
            return name.replace("-", "_"), kind(value)
        except ValueError:
            continue
    return name.replace("-", "_"), value
