"""The classic matrix games. Each has one state and horizon 1; a longer horizon repeats it."""

from collections.abc import Callable, Sequence

import numpy as np

from markovgames.games.tables import regular_layer
from markovgames.model.game import Game


def _bimatrix(actions: Sequence[str], row: Sequence[Sequence[float]], column: np.ndarray | None = None) -> Game:
    """Without `column`, the game is symmetric."""
    rewards = np.stack([row, np.transpose(row) if column is None else column], axis=-1)
    stay = np.zeros((len(actions) ** 2, 1), np.int32)
    return Game([regular_layer(["play"], ["row", "column"], [actions, actions], rewards, stay)], horizon=1)


def prisoners_dilemma(
    *, temptation: float = 5.0, reward: float = 3.0, punishment: float = 1.0, sucker: float = 0.0
) -> Game:
    """Defecting is better for each, and worse for both."""
    return _bimatrix(["cooperate", "defect"], [[reward, sucker], [temptation, punishment]])


def stag_hunt() -> Game:
    """The stag pays more but takes two; the hare is safe."""
    return _bimatrix(["stag", "hare"], [[4, 0], [3, 3]])


def chicken() -> Game:
    """Each would dare if the other yields; a correlated signal beats every Nash equilibrium."""
    return _bimatrix(["yield", "dare"], [[6, 2], [7, 0]])


def battle_of_the_sexes() -> Game:
    """Both want to meet, but at different places."""
    return _bimatrix(["opera", "football"], [[3, 0], [0, 2]], np.diag([2, 3]))


def matching_pennies() -> Game:
    """Row wins if the coins match, and column if they differ."""
    return _bimatrix(["heads", "tails"], [[1, -1], [-1, 1]], 1 - 2 * np.eye(2))


def rock_paper_scissors() -> Game:
    """Each action beats one other; zero-sum."""
    return _bimatrix(["rock", "paper", "scissors"], [[0, -1, 1], [1, 0, -1], [-1, 1, 0]])


def shapley() -> Game:
    """Rock, paper, scissors in which losing costs nothing, and fictitious play cycles (after Shapley)."""
    return _bimatrix(["rock", "paper", "scissors"], [[0, 0, 1], [1, 0, 0], [0, 1, 0]])


MATRIX_GAMES: dict[str, Callable[[], Game]] = {
    game.__name__: game
    for game in (
        prisoners_dilemma,
        stag_hunt,
        chicken,
        battle_of_the_sexes,
        matching_pennies,
        rock_paper_scissors,
        shapley,
    )
}
