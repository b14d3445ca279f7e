"""Coordination on a grid. All players move at once, and with probability `slip` a player's move fails."""

from collections.abc import Sequence
from string import ascii_uppercase

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.games.board import BoardGame, read_layout
from markovgames.games.parameters import as_real
from markovgames.games.walk import Walk


def grid_crossing(
    *,
    layout: str = "B.A/.../1.2",
    prize: float = 100.0,
    collision: float = 1.0,
    slip: float = 0.0,
    discount: float = 0.9,
    horizon: int | None = None,
) -> BoardGame:
    """Two players must cross paths to reach their goals (after Hu and Wellman).

    Player 1 heads for A and player 2 for B. Whoever arrives gets `prize`, and play ends. Players who would land on
    one cell or pass through each other stay where they are, and each pays `collision`.
    """
    rows, starts = read_layout(layout)
    if len(starts) != 2 or set(filter(str.isalpha, layout)) != {"A", "B"}:
        raise InvalidInput(f"layout must have the starts 1 and 2 and the goals A and B, unlike {layout!r}")
    walk = Walk(rows, 2, slip, lambda at, letters: (at[0] != at[1]) & (letters[at[0]] != "A") & (letters[at[1]] != "B"))
    collide = walk.meet(0, 1)
    walk.there = np.where(collide, walk.here, walk.there)
    arrive = np.stack([(walk.letters == goal)[cells] for goal, cells in zip("AB", walk.there, strict=True)])
    gains = as_real(prize, "prize") * arrive - as_real(collision, "collision") * collide
    rewards = [walk.mean(gain) for gain in gains]
    return walk.game([1, 2], starts, rewards, arrive[0] | arrive[1], discount=discount, horizon=horizon)


def grid_meeting(
    *,
    layout: str = "1.A.2/.###./..B..",
    prizes: Sequence[float] = (1.0, 2.0),
    slip: float = 0.1,
    discount: float = 0.9,
    horizon: int | None = None,
) -> BoardGame:
    """Players are paid only if they all gather at one place, and the better place is farther away.

    There is a player for each digit of `layout`. When all stand on the same letter, each gets that letter's prize
    (A's is the first of `prizes`), and play ends.
    """
    rows, starts = read_layout(layout)
    places = ascii_uppercase[: len(prizes)]
    if not places or set(filter(str.isalpha, layout)) != set(places):
        raise InvalidInput(f"there must be one of prizes for each letter of {layout!r}, from A on, not {len(prizes)}")

    def gathered(cells: np.ndarray, letters: np.ndarray) -> np.ndarray:
        place = np.char.find(places, letters).astype(np.int8)[cells]
        return (place == place[0]).all(axis=0) & (place[0] >= 0)

    walk = Walk(rows, len(starts), slip, lambda at, letters: ~gathered(at, letters))
    prize_at = np.array([as_real(prize, "each of prizes") for prize in prizes])[np.char.find(places, walk.letters)]
    ends = gathered(walk.there, walk.letters)
    rewards = len(starts) * [walk.mean(prize_at[walk.there[0]] * ends)]
    return walk.game(range(1, len(starts) + 1), starts, rewards, ends, discount=discount, horizon=horizon)
