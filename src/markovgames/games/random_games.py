"""Seeded random games."""

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidInput, require_choice
from markovgames.games.parameters import bounded_power
from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.validation import as_whole_number


def random_game(
    *,
    states: int = 10,
    players: int = 2,
    actions: int = 3,
    successors: int = 3,
    payoffs: str = "general",
    turn_based: bool = False,
    seed: int = 0,
    discount: float = 0.9,
    horizon: int | None = None,
) -> Game:
    """Random rewards and transitions, the same for the same seed.

    Rewards are uniform in [0, 1]. `payoffs` is "general" (independent), "common" (the same for all) or "zero-sum"
    (less their mean). Each row has `successors` distinct next states, or all if there are no more, with uniformly
    random probabilities. If `turn_based`, only player s mod `players` has a choice in state s.
    """
    states, players = as_whole_number(states, "states", 1), as_whole_number(players, "players", 1)
    actions = as_whole_number(actions, "actions", 1)
    successors = min(as_whole_number(successors, "successors", 1), states)
    require_choice("payoffs", payoffs, ["general", "common", "zero-sum"])
    if payoffs == "zero-sum" and players == 1:
        raise InvalidInput("zero-sum payoffs need at least two players")
    rows = states * (actions if turn_based else bounded_power(actions, players, "joint actions"))
    require_table(rows, players, rows * successors, copies=4)
    rng = np.random.default_rng(as_whole_number(seed, "seed", 0))

    rewards = rng.random((rows, players))
    if payoffs == "common":
        rewards[:] = rewards[:, :1]
    elif payoffs == "zero-sum":
        rewards -= rewards.mean(axis=1, keepdims=True)
        rewards[:, -1] = -rewards[:, :-1].sum(axis=1)
    # Sorted draws, spread apart, are distinct; turning them round the circle of states favours none.
    spread = np.sort(rng.integers(states - successors + 1, size=(rows, successors))) + np.arange(successors)
    columns = (spread + rng.integers(states, size=(rows, 1))) % states
    probabilities = rng.dirichlet(np.ones(successors), rows)
    starts = successors * np.arange(rows + 1)
    transitions = sparse.csr_array((probabilities.ravel(), columns.ravel(), starts), (rows, states))
    moves = np.arange(states)[:, None] % players == np.arange(players)
    counts = np.where(moves | (not turn_based), actions, 1)
    return Game.from_rows(counts, rewards, transitions, discount=discount, horizon=horizon)
