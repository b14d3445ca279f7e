"""Small seeded games of the kinds that trouble solvers for stationary equilibria."""

import numpy as np

import markovgames as mg

FAMILIES = ["tied integer", "zero-sum", "near-tied", "deterministic", "turn-based", "badly scaled"]


def hard_game(family, seed):
    """2 to 12 states and 2 to 4 players, with uneven action counts, few successors and discounts up to 0.99."""
    rng = np.random.default_rng([FAMILIES.index(family), seed])
    states, players = rng.integers(2, 13), rng.choice([2, 2, 3, 3, 4])
    actions = rng.integers(1 if rng.random() < 0.3 else 2, 5 if players < 4 else 4, (states, players))
    if family == "turn-based":
        actions = np.where(np.arange(players) == rng.integers(players, size=(states, 1)), actions + 1, 1)
    rows = actions.prod(axis=1).sum()
    tied = family in ("tied integer", "near-tied")
    rewards = rng.integers(0, 3, (rows, players)).astype(float) if tied else rng.random((rows, players))
    discount = rng.choice([0.5, 0.9, 0.95, 0.99], 1 if family == "zero-sum" or rng.random() < 0.7 else players)
    if family == "zero-sum":
        rewards -= rewards.mean(axis=1, keepdims=True)
    elif family == "near-tied":
        rewards += 10.0 ** rng.integers(-12, -3) * rng.random(rewards.shape)
    elif family == "badly scaled":  # by state and by player, and with offsets
        rewards *= np.repeat(10.0 ** rng.integers(-4, 1, (states, players)), actions.prod(axis=1), axis=0)
        rewards = (rewards + rng.choice([0, 1e4], players)) * 10.0 ** rng.integers(-9, 10, players)
    successors = 1 if family == "deterministic" else rng.integers(1, 4)
    chances = np.full((rows, successors), 1 / successors) if tied else rng.dirichlet(np.ones(successors), rows)
    transitions = np.zeros((rows, states))
    np.add.at(transitions, (np.arange(rows)[:, None], rng.integers(states, size=(rows, successors))), chances)
    return mg.Game.from_rows(actions, rewards, transitions, discount=discount)
