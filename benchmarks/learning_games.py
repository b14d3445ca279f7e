"""The games on which learners are compared."""

import numpy as np

import markovgames as mg
from benchmarks.workloads import random_game


def random_episodic(seed, shape, states=10, horizon=5, discount=1.0):
    """Uniform rewards and three successors to a row, from state 0."""
    initial = np.arange(states) == 0
    return random_game(np.random.default_rng(seed), states, shape, horizon=horizon, discount=discount, initial=initial)


def cycling(seed=None):
    """Biased rock-paper-scissors, Shapley's game and matching, none of which has a pure equilibrium.

    A tie, win or loss for the first player leads to state 0, 1 or 2 with probability 0.8. A win with each action is
    worth 1, 1/2 and 1/4, or with a seed, within a fifth below those.
    """
    worth = np.array([1, 0.5, 0.25]) * (1 if seed is None else np.random.default_rng(seed).uniform(0.8, 1, 3))
    own, other = np.indices((3, 3))
    result = (own - other) % 3
    wins, losses, matches = worth[own] * (result == 1), worth[other] * (result == 2), worth[own] * (result == 0)
    rewards = [[0.5 + (wins - losses) / 2, 0.5 - (wins - losses) / 2], [wins, losses], [matches, 1 - matches]]
    return mg.Game.from_arrays(np.array(rewards), [0.1 + 0.7 * np.eye(3)[result]] * 3, horizon=5, initial=[1, 0, 0])
