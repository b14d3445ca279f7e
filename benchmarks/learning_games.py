"""The games on which learners are compared."""

import numpy as np

import markovgames as mg
from benchmarks.workloads import random_game
from markovgames.games.locks import combination_lock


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


def instances(make, seed, count=5):
    """`make(seed)` for `count` seeds that follow from `seed`."""
    return [make(int(own)) for own in np.random.SeedSequence(seed).generate_state(count)]


def learned(games, method, episodes, **options):
    """One run on each game, each with its own seed. Policies are dropped, since V-learning's are large."""
    runs = (mg.learn(game, method, episodes=episodes, seed=seed, **options) for seed, game in enumerate(games))
    return [run.points[-1] | {"value": run.value.min(), "ended_by": run.ended_by} for run in runs]


def median(points, field="gap"):
    return float(np.median([point[field] for point in points]))


def uniform_gap(games):
    return float(np.median([mg.certify(game, mg.Policy.uniform(game)).gap for game in games]))


def uniform_value(games):
    return float(np.median([mg.certify(game, mg.Policy.uniform(game)).value.min() for game in games]))


FAMILIES = {
    "A": lambda seed: random_episodic(seed, (3, 3)),
    "B4": lambda seed: random_episodic(seed, (3,) * 4),
    "B8": lambda seed: random_episodic(seed, (2,) * 8),
    "D": lambda _: cycling(),
    "discounted": lambda seed: random_episodic(seed, (3, 3), horizon=None, discount=0.8),
    "MDP": lambda seed: random_episodic(seed, (4,), horizon=10),
    "lock, 2 players, H=20": lambda seed: combination_lock(horizon=20, players=2, seed=seed),
    "lock, H=30": lambda seed: combination_lock(horizon=30, seed=seed),
    "lock, H=10": lambda seed: combination_lock(horizon=10, seed=seed),
}
