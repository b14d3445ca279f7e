"""Games played on a grid, which keep their board so that they can be drawn."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidInput
from markovgames.model.game import Game
from markovgames.model.layer import Layer

Cell = tuple[int, int]  # (row, column), with row 0 on top
MOVES: dict[Hashable, Cell] = {"north": (-1, 0), "south": (1, 0), "east": (0, 1), "west": (0, -1), "stay": (0, 0)}


@dataclass(frozen=True, eq=False)
class Board:
    """`rows` has a character for each cell: `.` is floor, `#` a wall, and a letter a marked place."""

    rows: tuple[str, ...]
    positions: np.ndarray  # (states, players, 2) each player's row and column
    ball: np.ndarray | None = None  # (states,) the player who has the ball, if there is one

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    @property
    def walls(self) -> np.ndarray:
        """(height, width) booleans."""
        return np.array([list(row) for row in self.rows]) == "#"

    @property
    def marks(self) -> dict[str, list[Cell]]:
        """The cells of each letter."""
        return {letter: cells_with(self.rows, letter) for letter in sorted(set("".join(self.rows)) - set(".#"))}

    def draw(self, state: int) -> str:
        """The board as text, with players as 1, 2, … and `*` where several stand."""
        picture = [list(row) for row in self.rows]
        for player, (row, column) in enumerate(self.positions[state].tolist(), 1):
            picture[row][column] = "*" if picture[row][column] in "*123456789" else str(player)
        return "\n".join(map("".join, picture))


class _Setting(TypedDict, total=False):
    discount: ArrayLike
    horizon: int | None
    initial: ArrayLike | None
    estimated: bool


@dataclass(frozen=True, eq=False, repr=False, init=False)
class BoardGame(Game):
    """A `Game` with a `board`."""

    board: Board

    def __init__(self, layers: Sequence[Layer], *, board: Board, **options: Unpack[_Setting]) -> None:
        super().__init__(layers, **options)
        vars(self).update(board=board)


def cells_with(rows: Sequence[str], characters: str) -> list[Cell]:
    return [(down, across) for down, row in enumerate(rows) for across, cell in enumerate(row) if cell in characters]


def read_layout(layout: str) -> tuple[tuple[str, ...], list[Cell]]:
    """The rows of a layout such as `A.#/1.2` with its digits turned to floor, and the cell of each digit from 1."""
    rows = str(layout).replace("/", " ").split()
    if len(set(map(len, rows))) != 1:
        raise InvalidInput(f"layout must be rows of equal length, separated by / or line breaks, not {layout!r}")
    if strange := [cell for cell in "".join(rows) if not (cell in ".#123456789" or "A" <= cell <= "Z")]:
        raise InvalidInput(f"layout has {strange[0]!r}; use . for floor, # for walls, digits and capital letters")
    digits = sorted(filter(str.isdigit, "".join(rows)))
    if not digits or digits != list("123456789"[: len(digits)]):
        raise InvalidInput(f"layout must mark each player's start once, with 1, 2, …, but has {digits}")
    floor = str.maketrans("123456789", 9 * ".")
    return tuple(row.translate(floor) for row in rows), [cells_with(rows, digit)[0] for digit in digits]
