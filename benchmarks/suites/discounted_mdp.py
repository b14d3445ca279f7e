"""Discounted MDPs at our default eps, against QuantEcon's modified policy iteration and mdpsolver's.

Building each library's model is not timed.
"""

import time
from functools import partial

import mdpsolver
import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, summary, timed
from benchmarks.workloads import random_game, ring_game

# (transitions, states, actions, successors, discount)
CASES = [
    (random_game, 100, 4, 3, 0.95),
    (random_game, 300, 10, 300, 0.95),
    (random_game, 2_000, 5, 5, 0.99),
    (random_game, 10_000, 30, 10, 0.95),
    (random_game, 50_000, 3, 1, 0.99),
    (random_game, 200_000, 4, 3, 0.9),
    (ring_game, 1_000, 4, 3, 0.999),
    (ring_game, 20_000, 5, 3, 0.99),
    (ring_game, 200_000, 2, 2, 0.95),
]
GALLERY = {
    "forest": partial(mg.games.forest, states=50_000, discount=0.99),
    "river_swim": partial(mg.games.river_swim, states=500, discount=0.999),
}


def quantecon_seconds(game, expected):
    pairs = np.divmod(np.arange(game.num_rows), game.actions[0, 0])
    transitions = sparse.csr_matrix(game.transitions, copy=True)
    model = DiscreteDP(game.rewards[:, 0].copy(), transitions, game.discount[0], *pairs)
    eps = game.objective.default_eps[0]
    seconds, result = timed(partial(model.modified_policy_iteration, epsilon=eps, max_iter=10**6))
    assert abs(result.v - expected).max() <= 2 * eps
    return seconds


def mdpsolver_seconds(game):
    """A model remembers its last answer, so each solve gets a new one."""
    matrix, actions, times = game.transitions, game.actions[0, 0], []

    def nested(flat):
        rows = [part.tolist() for part in np.split(flat, matrix.indptr[1:-1])]
        return [rows[first : first + actions] for first in range(0, len(rows), actions)]

    arguments = {"tranMatProbs": nested(matrix.data), "tranMatColumns": nested(matrix.indices)}
    for parallel in (True, False, True, False):
        model = mdpsolver.model()
        model.mdp(float(game.discount[0]), game.rewards.reshape(-1, actions).tolist(), **arguments)
        started = time.perf_counter()
        model.solve(tolerance=game.objective.default_eps[0], makeFinalCheck=False, parallel=parallel)
        times.append(time.perf_counter() - started)
    return min(times)


def run(seed):
    rng, singles, speeds = np.random.default_rng(seed), [], []
    makers = [
        (make.__name__.removesuffix("_game"), partial(make, rng, states, (actions,), successors, discount=discount))
        for make, states, actions, successors, discount in CASES
    ]
    header("moves", "states", "actions", "discount", "QuantEcon", "mdpsolver", "1 thread", "all threads")
    for name, make in [*makers, *GALLERY.items()]:
        game = make()
        single, _ = timed(partial(mg.solve, game, threads=1))
        ours, solution = timed(partial(mg.solve, game))
        assert solution.certificate.perfect_gap <= solution.bound
        theirs = quantecon_seconds(game, solution.values[:, 0]), mdpsolver_seconds(game)
        singles.append(min(theirs) / single), speeds.append(min(theirs) / ours)
        sizes = f"{game.num_states:,}", game.actions[0, 0], game.discount[0]
        row(name, *sizes, *map(duration, theirs), ratio(singles[-1]), ratio(speeds[-1]))
    print()
    summary("over the faster, 1 thread", singles)
    summary("over the faster, all threads", speeds)
