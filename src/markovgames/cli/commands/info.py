"""`markovgames info`"""

from markovgames.cli import options, output
from markovgames.cli.terminal import with_progress


def info(
    game_file: options.GameFile,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    objective: options.Objective = None,
    reach: options.Reach = None,
    avoid: options.Avoid = None,
    terminating: options.Terminating = False,
    as_json: options.AsJson = False,
) -> None:
    """Check a game, and print its size and kind."""

    game = with_progress(
        lambda: options.open_game(game_file, discount, horizon, terminating, None, objective, reach, avoid)
    )
    print(output.json_text(game.to_dict()) if as_json else game)
