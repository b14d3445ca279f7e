"""Labels, numbers and tables as plain text."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from markovgames.model.escapes import printable
from markovgames.model.labels import label_text
from markovgames.model.policy.policy import HasSpaces, spaces_of
from markovgames.model.spaces import Spaces

if TYPE_CHECKING:
    from markovgames.model.game import Game

MOST_LISTED = 6
MOST_PLAYERS = 8


def name(label: Hashable) -> str:
    return printable(label_text(label)) or "-"


def player_name(spaces: Spaces, player: int) -> str:
    """A player as the subject of a sentence, where a bare number would not do."""
    text = name(spaces.players[player])
    return f"player {text}" if text.isdigit() else text


def has_digits(texts: Iterable[str]) -> bool:
    """Whether a number beside one of these labels could be taken for a part of it."""
    return any(map(str.isdigit, "".join(texts)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(texts: Sequence[str], total: int) -> list[str]:
    """`texts`, and a remark on the rest of `total` things."""
    return [*texts, f"and {total - len(texts):,} more"] if total > len(texts) else list(texts)


def columns(rows: Sequence[Sequence[str]]) -> str:
    from rich.cells import cell_len, set_cell_size

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows)


def each_player(game: HasSpaces | Spaces, numbers: Iterable[float], spec: str = ".7g") -> str:
    spaces = spaces_of(game)
    names = [player_name(spaces, player) for player in range(spaces.num_players)]
    colon = ":" * has_digits(names)
    texts = [f"{player}{colon} {number + 0:{spec}}" for player, number in zip(names, numbers, strict=True)]
    return ", ".join(listed(texts[:MOST_PLAYERS], len(texts)))


def size_line(spaces: Spaces) -> str:
    return f"{counted(spaces.num_states, 'state')}, {counted(spaces.num_players, 'player')}"


def game_line(game: Game) -> str:
    if game.objective_name == "average":
        return f"{size_line(game.spaces)}, average reward"
    discount = f"{game.discount[0]:g}" if np.ptp(game.discount) == 0 else f"({each_player(game, game.discount)})"
    horizon = f"horizon {game.horizon:,}" if game.horizon else "no horizon"
    return f"{size_line(game.spaces)}, discount {discount}, {horizon}"


def ending_line(game: Game) -> str:
    return f"{game.num_ending_rows:,} of {counted(game.num_rows, 'row')} can end the game"


def game_kind(game: Game) -> str:
    kinds = {
        "an MDP": game.num_players == 1,
        "turn-based": game.num_players > 1 and game.spaces.is_turn_based,
        "simultaneous moves": not game.spaces.is_turn_based,
        "constant-sum" if game.is_constant_sum else "general-sum": game.num_players > 1,
        "time-varying": game.is_time_varying,
        ending_line(game): game.can_terminate,
        "estimated from samples": game.estimated,
    }
    return ", ".join(kind for kind, holds in kinds.items() if holds)


def span(numbers: np.ndarray) -> str:
    return f"{numbers.min():g}" + (f" to {numbers.max():g}" if np.ptp(numbers) else "")
