"""Labels, numbers and tables as plain text."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from rich.cells import cell_len, set_cell_size

from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.model.policy.policy import HasSpaces, spaces_of
from markovgames.model.spaces import Spaces
from markovgames.report.escapes import printable

MOST_LISTED = 6
MOST_PLAYERS = 8


def name(label: Hashable) -> str:
    return printable(label_text(label)) or "-"


def player_name(spaces: Spaces, player: int) -> str:
    """A player as the subject of a sentence, where a bare number would not do."""
    text = name(spaces.players[player])
    return f"player {text}" if text.isdigit() else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(texts: Sequence[str], total: int) -> list[str]:
    """`texts`, and a remark on the rest of `total` things."""
    return [*texts, f"and {total - len(texts):,} more"] if total > len(texts) else list(texts)


def columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows)


def each_player(game: HasSpaces | Spaces, numbers: Iterable[float], spec: str = ".7g") -> str:
    pairs = zip(spaces_of(game).players, numbers, strict=True)
    texts = [f"{name(player)} {number + 0:{spec}}" for player, number in pairs]
    return ", ".join(listed(texts[:MOST_PLAYERS], len(texts)))


def size_line(spaces: Spaces) -> str:
    return f"{counted(spaces.num_states, 'state')}, {counted(spaces.num_players, 'player')}"


def game_line(game: Game) -> str:
    discount = f"{game.discount[0]:g}" if np.ptp(game.discount) == 0 else f"({each_player(game, game.discount)})"
    horizon = f"horizon {game.horizon:,}" if game.horizon else "no horizon"
    return f"{size_line(game.spaces)}, discount {discount}, {horizon}"


def without_rounding(game: Game, numbers: np.ndarray) -> np.ndarray:
    """Values or gaps (..., players), with 0 for those that are within rounding of it."""
    return np.where(abs(numbers) <= game.objective.rounding, 0.0, numbers)
