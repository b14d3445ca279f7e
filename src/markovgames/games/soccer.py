"""Two-player soccer on a small grid."""

import numpy as np

from markovgames.games.board import MOVES, Board, BoardGame
from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.validation import as_whole_number

_PLAYERS = "AB"


def soccer(*, height: int = 4, width: int = 5, discount: float = 0.9) -> BoardGame:
    """Zero-sum soccer on a grid, where the best play is mixed (after Littman 1994).

    A state is (A's cell, B's cell, who has the ball), and a cell is (row, column) from the top left. Both choose a
    move, and the moves happen in random order. Walking into the other player fails and gives them the ball. A scores
    by carrying the ball off the left edge in a middle row, and B off the right: that pays 1 to the scorer and −1 to
    the other, and ends the game. At the start, either has the ball.
    """
    height, width = as_whole_number(height, "height", 1), as_whole_number(width, "width", 2)
    cells = height * width
    rows = 2 * cells * (cells - 1) * len(MOVES) ** 2
    require_table(rows, 2, 2 * rows, copies=12)
    numbers = np.full((cells, cells, 2), -1)
    apart = np.broadcast_to(~np.eye(cells, dtype=bool)[..., None], numbers.shape)
    states = np.argwhere(apart)  # A's cell, B's cell, the holder
    numbers[apart] = np.arange(len(states))
    mouth = range((height - 1) // 2, height // 2 + 1)

    state, *moves, leader = np.indices((len(states), len(MOVES), len(MOVES), 2)).reshape(4, -1)
    places, holder, goals = states[state, :2].T.copy(), states[state, 2], np.zeros(len(state))
    for turn in range(2):
        for player in range(2):
            moving = (leader == (player + turn) % 2) & (goals == 0)
            down, across = np.array(list(MOVES.values()))[moves[player]].T + np.divmod(places[player], width)
            scores = moving & (holder == player) & (across == (-1, width)[player]) & np.isin(down, mouth)
            moving &= (down >= 0) & (down < height) & (across >= 0) & (across < width)
            target = down * width + across
            blocked = moving & (target == places[1 - player])
            goals[scores] = (1, -1)[player]
            holder[blocked] = 1 - player
            places[player] = np.where(moving & ~blocked, target, places[player])

    positions = np.stack(np.divmod(states[:, :2], width), axis=-1)
    initial = np.zeros(len(states))
    margin = int(width > 3)
    initial[numbers[mouth[-1] * width + width - 1 - margin, mouth[0] * width + margin]] = 0.5
    game = Game.from_outcomes(
        np.full((len(states), 2), len(MOVES)),
        np.arange(rows).repeat(2),
        np.where(goals == 0, numbers[*places, holder], -1),
        np.full(len(goals), 0.5),
        np.stack([goals, 0 - goals], axis=1),
        discount=discount,
        states=[
            (tuple(a), tuple(b), _PLAYERS[ball]) for (a, b), ball in zip(positions.tolist(), states[:, 2], strict=True)
        ],
        players=_PLAYERS,
        action_labels=[MOVES, MOVES],
    )
    pitch = tuple("A" + "." * (width - 2) + "B" if row in mouth else "." * width for row in range(height))
    return BoardGame(game.layers, board=Board(pitch, positions, states[:, 2]), discount=discount, initial=initial)
