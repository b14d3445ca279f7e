"""Textbook MDPs whose states lie on a line."""

import numpy as np
from scipy import sparse

from markovgames.games.parameters import as_real
from markovgames.games.tables import regular_layer, start_in
from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.runs import ranges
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


def gambler(*, goal: int = 100, win: float = 0.4) -> Game:
    """The gambler's problem: stake part of the capital on a coin, until ruin or the `goal` (after Sutton and Barto).

    The state is the capital, and starts at half the goal. An action is a stake, from 0 to what would reach the goal,
    and is won with probability `win`. Nothing is discounted, and a state's value is the chance of reaching the goal.
    """
    goal, win = as_whole_number(goal, "goal", 2), as_real(win, "win", 0, 1)
    require_table(goal**2 / 4, 1, goal**2 / 2, copies=4)
    counts = 1 + np.minimum(np.arange(goal + 1), np.arange(goal, -1, -1))
    capital, stakes = np.arange(goal + 1).repeat(counts), ranges(np.zeros_like(counts), counts)
    rows = np.flatnonzero((capital > 0) & (capital < goal))
    places = np.tile(rows, 2), np.concatenate([(capital + stakes)[rows], (capital - stakes)[rows]])
    transitions = sparse.csr_array((np.repeat([win, 1 - win], len(rows)), places), (len(capital), goal + 1))
    initial = start_in(goal // 2, goal + 1)
    return Game.from_rows(
        counts[:, None], capital == goal, transitions, initial=initial, terminating=True, players=["gambler"]
    )
