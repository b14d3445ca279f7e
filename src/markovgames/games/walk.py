"""Every way in which players can step across a board at the same time, as arrays."""

from collections.abc import Callable, Hashable, Sequence
from itertools import compress, product
from typing import Any

import numpy as np

from markovgames.games.board import MOVES, Board, BoardGame, Cell, cells_with
from markovgames.games.parameters import as_real, bounded_power
from markovgames.games.tables import joint_actions, regular_layer, start_in
from markovgames.model.layer import require_table
from markovgames.model.runs import frozen


def require_walk(cells: int, players: int, slip: float) -> None:
    rows = bounded_power(cells * len(MOVES), players, "positions and moves")
    require_table(rows, players, rows * 2**players if slip else rows, copies=3)


class Walk:
    """A state is each player's cell. An event is a joint action, and who slips (and stays put) in it.

    Cells are numbered. `here` is (players, states, 1), and `there` is (players, states, events): where each player
    would land if alone. A move into a wall or off the board goes nowhere. `is_state` picks among (players, positions).
    """

    def __init__(
        self, rows: tuple[str, ...], players: int, slip: float, is_state: Callable[..., np.ndarray] | None = None
    ) -> None:
        self._rows = rows
        self.cells = cells_with(rows, "".join(set("".join(rows)) - {"#"}))
        self.letters = np.array([rows[down][across] for down, across in self.cells])
        require_walk(len(self.cells), players, as_real(slip, "slip", 0, 1))
        positions = joint_actions(len(self.cells), players).T.astype(np.int32)
        self._kept = is_state(positions, self.letters) if is_state else np.ones(positions.shape[1], bool)
        self._state_of = np.maximum(self._kept.cumsum(dtype=np.int32) - 1, 0)
        self.here = positions[:, self._kept, None]

        slips = joint_actions(2 if slip else 1, players).astype(bool)
        self._chances = np.where(slips, slip, 1 - slip).prod(axis=1)
        moves = np.where(slips, list(MOVES).index("stay"), joint_actions(len(MOVES), players)[:, None])
        targets = self._targets()
        self.there = np.stack([targets[:, moves[..., player].ravel()][at[:, 0]] for player, at in enumerate(self.here)])

    def _targets(self) -> np.ndarray:
        """(cells, moves)"""
        numbers = {cell: number for number, cell in enumerate(self.cells)}
        return np.array(
            [
                [numbers.get((row + down, column + across), number) for down, across in MOVES.values()]
                for (row, column), number in numbers.items()
            ],
            np.int32,
        )

    def meet(self, one: int, other: int) -> np.ndarray:
        """(states, events): whether two players land on one cell, or would pass through each other."""
        here, there = self.here, self.there
        return (there[one] == there[other]) | ((there[one] == here[other]) & (there[other] == here[one]))

    def mean(self, rewards: np.ndarray) -> np.ndarray:
        """(rows,) from (states, events)."""
        return rewards.reshape(-1, len(self._chances)) @ self._chances

    def game(
        self,
        players: Sequence[Hashable],
        starts: Sequence[Cell],
        rewards: Sequence[np.ndarray],
        ends: np.ndarray | None = None,
        **timing: Any,
    ) -> BoardGame:
        """The game in which players land `there` unless the event `ends` play. `rewards` is (rows,) for each player."""
        shape = (-1, len(self._chances))
        states = list(compress(product(self.cells, repeat=len(players)), self._kept.tolist()))
        layer = regular_layer(
            states,
            players,
            len(players) * [tuple(MOVES)],
            np.column_stack(rewards),
            self._state(self.there).reshape(shape),
            self._chances if ends is None else self._chances * ~ends.reshape(shape),
            terminating=ends is not None,
        )
        board = Board(self._rows, frozen(np.array(self.cells)[self.here[..., 0].T]))
        start = self._state(np.array([self.cells.index(cell) for cell in starts]))
        return BoardGame([layer], board=board, initial=start_in(int(start), len(states)), **timing)

    def _state(self, cells: np.ndarray) -> np.ndarray:
        position = cells[0]
        for cell in cells[1:]:
            position = position * len(self.cells) + cell
        return position if self._kept.all() else self._state_of[position]
