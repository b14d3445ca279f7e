"""The private shock that a player gets with the action that it chooses: its mean, and draws of it."""

import numpy as np
from scipy import special

from markovgames.certificate.shocks import choice_probabilities, has_shocks, shock_if_chosen
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.shocks import Shocks, ShocksLike, check_shocks


def expected_shocks(game: Game, policy: Policy, shocks: ShocksLike = "logit") -> np.ndarray:
    """The mean shock that each player gets in each row, given that it chose its action there.

    Added to `game.rewards`, it makes a quantity whose discounted sum is the value in the game with shocks.

    Parameters
    ----------
    game : Game
    policy : Policy
        The choice probabilities.
    shocks : Shocks, str, float or array_like
        Or a law's name, or the scale of logit shocks.

    Returns
    -------
    ndarray, shape (rows, players)
    """
    chances, shocks = chances_by_row(game, policy), check_shocks(shocks, game.spaces)
    return rows_with_shocks(game) * (shocks.mean + shocks.scale * shock_if_chosen(shocks.law, chances))


def rows_with_shocks(game: Game) -> np.ndarray:
    """(rows, 1)"""
    return has_shocks(game).repeat(np.diff(game.spaces.row_starts))[:, None]


def chances_by_row(game: Game, policy: Policy) -> np.ndarray:
    """(rows, players) the probability of each player's own action."""
    strategy = choice_probabilities(game, policy)
    return np.column_stack([strategy[game.spaces.entries_of_rows(player)] for player in range(game.num_players)])


def draw_shocks(shocks: Shocks, chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(n, players) the shocks of chosen actions, which had these `chances` of being the best.

    The best of several Gumbel variables is Gumbel again. Of two normal shocks, the choice truncates only the
    difference, and their sum is independent of it.
    """
    if shocks.law == "logit":
        centred = rng.gumbel(-np.euler_gamma - np.log(chances))
    else:
        centred = (rng.normal(size=chances.shape) - special.ndtri(chances * (1 - rng.random(chances.shape)))) / 2
    return shocks.mean + shocks.scale * centred
