"""A zero-sum chase whose size is easy to raise: size⁴ states, which mix slowly."""

from itertools import product

import numpy as np

from markovgames.games.board import BoardGame
from markovgames.games.parameters import as_real
from markovgames.games.walk import Walk, require_walk
from markovgames.model.validation import as_whole_number

_LOOT = {"A": 0.25, "B": 0.5, "C": 0.75, "D": 1.0}


def patrol(
    *, size: int = 5, fine: float = 2.0, slip: float = 0.1, discount: float = 0.95, horizon: int | None = None
) -> BoardGame:
    """A guard protects four sites on a square grid from an intruder; zero-sum.

    Both move at once, and each move fails with probability `slip`. An intruder who lands on the site A, B, C or D
    takes 0.25, 0.5, 0.75 or 1 from the guard. One who lands on the guard's cell, or would pass through the guard, pays
    `fine` instead, and comes back in the corner farthest from the guard. The guard starts in the middle, and the
    intruder at the top left.
    """
    size, fine = as_whole_number(size, "size", 2), as_real(fine, "fine")
    require_walk(size**2, 2, slip)
    sites = dict(zip(product([size // 4, size - 1 - size // 4], repeat=2), _LOOT, strict=True))
    walk = Walk(tuple("".join(sites.get((row, col), ".") for col in range(size)) for row in range(size)), 2, slip)
    guard, intruder = walk.there
    caught = walk.meet(0, 1)
    gains = np.array([-_LOOT.get(letter, 0.0) for letter in walk.letters])[intruder]
    gains[caught] = fine
    far_corner = (size - 1) * (2 * np.array(walk.cells) < size - 1) @ [size, 1]
    intruder[caught] = far_corner[guard[caught]]
    mean, starts = walk.mean(gains), [(size // 2, size // 2), (0, 0)]
    return walk.game(["guard", "intruder"], starts, [mean + 0, 0 - mean], discount=discount, horizon=horizon)
