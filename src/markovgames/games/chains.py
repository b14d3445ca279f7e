"""Textbook MDPs whose states lie on a line."""

import numpy as np

from markovgames.games.parameters import as_real
from markovgames.games.tables import regular_layer, start_in
from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.validation import as_whole_number


def river_swim(*, states: int = 6, discount: float = 0.95, horizon: int | None = None) -> Game:
    """An MDP with a small reward nearby and a large one far upstream (after Strehl and Littman).

    Play starts in state 0. Left always succeeds, and pays 0.005 in state 0. Right moves (back, nowhere, on) with
    probabilities (0.05, 0.6, 0.35); in the first state (0, 0.4, 0.6); in the last (0.4, 0.6, 0), where it pays 1.
    """
    states = as_whole_number(states, "states", 2)
    require_table(2 * states, 1, 6 * states, copies=3)
    neighbours = np.clip(np.arange(states)[:, None, None] + 2 * [[-1, 0, 1]], 0, states - 1)
    probabilities = np.tile([[1, 0, 0], [0.05, 0.6, 0.35]], (states, 1, 1))
    probabilities[0, 1], probabilities[-1, 1] = (0, 0.4, 0.6), (0.4, 0.6, 0)
    rewards = np.zeros((states, 2))
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    layer = regular_layer(range(states), ["swimmer"], [["left", "right"]], rewards, neighbours, probabilities)
    return Game([layer], discount, horizon, start_in(0, states))


def forest(
    *,
    states: int = 3,
    wait_reward: float = 4.0,
    cut_reward: float = 2.0,
    fire: float = 0.1,
    discount: float = 0.9,
    horizon: int | None = None,
) -> Game:
    """An MDP of when to cut a forest that may burn (after pymdptoolbox).

    The state is the forest's age, and starts at 0. Waiting adds one, up to the oldest, unless a `fire` sets it to 0.
    Cutting sets it to 0, and pays 1, but nothing at age 0. The oldest forest pays `wait_reward` or `cut_reward`.
    """
    states, fire = as_whole_number(states, "states", 2), as_real(fire, "fire", 0, 1)
    require_table(2 * states, 1, 4 * states, copies=3)
    successors = np.zeros((states, 2, 2), np.int32)
    successors[..., 1] = np.minimum(np.arange(1, states + 1), states - 1)[:, None]
    rewards = np.zeros((states, 2))
    rewards[1:, 1] = 1
    rewards[-1] = as_real(wait_reward, "wait_reward"), as_real(cut_reward, "cut_reward")
    probabilities = np.array([[fire, 1 - fire], [1, 0]])
    layer = regular_layer(range(states), ["forester"], [["wait", "cut"]], rewards, successors, probabilities)
    return Game([layer], discount, horizon, start_in(0, states))
