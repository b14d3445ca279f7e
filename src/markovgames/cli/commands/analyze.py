"""`markovgames analyze`"""

from typing import Annotated

import typer

from markovgames.cli import options
from markovgames.cli.terminal import with_progress


def analyze(
    game_file: options.GameFile,
    policy_file: options.PolicyFile,
    steps: Annotated[int | None, typer.Option(help="Print the expected path over this many steps instead.")] = None,
    deviate: Annotated[
        str | None, typer.Option(metavar="PLAYER=ACTION", help="The path after this deviation at step 0.")
    ] = None,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    terminating: options.Terminating = False,
    start: options.Start = None,
    as_json: options.AsJson = False,
    show: options.Show = 10,
) -> None:
    """Print where a policy spends the long run and what it earns there, or its expected path."""
    from markovgames.cli import analyses

    def work() -> str:
        game = options.open_game(game_file, discount, horizon, terminating, start)
        policy = options.open_policy(policy_file, game)
        if steps is None and deviate is None and game.horizon is None:
            return analyses.long_run(game, policy, as_json, show)
        return analyses.path(game, policy, steps, deviate, as_json)

    print(with_progress(work))
