"""`markovgames info`"""

from markovgames.cli import options
from markovgames.cli.terminal import with_progress


def info(
    game_file: options.GameFile,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    terminating: options.Terminating = False,
    as_json: options.AsJson = False,
) -> None:
    """Check a game, and print its size and kind."""
    from markovgames.cli import documents, summaries

    game = with_progress(lambda: options.open_game(game_file, discount, horizon, terminating))
    print(documents.dumps(documents.game(game)) if as_json else summaries.game(game))
