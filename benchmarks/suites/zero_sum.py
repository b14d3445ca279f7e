"""Discounted zero-sum games at our default eps, against Shapley's iteration on QuantEcon's `minmax`, compiled.

The baseline stops as soon as the span of its change proves the same gap as ours.
"""

from collections import defaultdict
from functools import partial

import numba
import numpy as np
from quantecon.optimize import minmax

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, summary, timed
from benchmarks.workloads import random_game, ring_game, shape_text

SLOW = "slowly mixing, discount 0.99"


@numba.njit
def _iterate(actions, rewards, starts, successors, probabilities, discount, can_end, eps):
    values, table = np.zeros(len(actions)), np.empty((actions[0, 0], actions[0, 1]))
    while True:
        later, row = values.copy(), 0
        for state in range(len(values)):
            for own in range(table.shape[0]):
                for reply in range(table.shape[1]):
                    expected = 0.0
                    for entry in range(starts[row], starts[row + 1]):
                        expected += probabilities[entry] * later[successors[entry]]
                    table[own, reply], row = rewards[row, 0] + discount * expected, row + 1
            values[state] = minmax(table)[0]
        low, high = (values - later).min(), (values - later).max()
        if can_end:
            low, high = min(low, 0.0), max(high, 0.0)
        if (high - low) * discount / (1 - discount) <= eps:
            return values + (low + high) / 2 * discount / (1 - discount)


def shapley(game):
    layer, eps = game.layers[0].arrays, game.objective.default_eps[0]
    return _iterate(layer.actions, *layer[2:], game.discount[0], game.can_terminate, eps)


def cases(rng):
    ring = partial(ring_game, rng, zero_sum=True, discount=0.99)
    mixing = partial(random_game, rng, family="zero-sum")
    yield from ((SLOW, "ring", ring(*size)) for size in [(300, (2, 2)), (1000, (3, 3)), (500, (5, 6)), (200, (10, 10))])
    yield SLOW, "ring", ring(10_000, (3, 2), 2)
    yield "others", "ring", ring(2000, (4, 4), discount=0.9)
    yield "others", "random", mixing(100, (3, 3), discount=0.99)
    yield "others", "random", mixing(20_000, (3, 3), discount=0.95)
    yield "others", "random, dense", mixing(200, (4, 5), 200, discount=0.9)
    yield "others", "random", mixing(300, (15, 15), discount=0.99)
    yield "others", "soccer", mg.games.soccer()
    yield "others", "patrol", mg.games.patrol(size=6, discount=0.99)


def run(seed):
    rng, ratios = np.random.default_rng(seed), defaultdict(list)
    shapley(random_game(rng, 2, (2, 2), family="zero-sum", discount=0.5))
    header("moves", "states", "actions", "discount", "baseline", "1 thread", "all threads", "to HiGHS")
    for group, name, game in cases(rng):
        theirs, values = timed(partial(shapley, game), warm_up=False)
        single, _ = timed(partial(mg.solve, game, threads=1))
        ours, solution = timed(partial(mg.solve, game))
        assert solution.certificate.perfect_gap <= solution.bound
        assert abs(solution.values[:, 0] - values).max() < 1e-3  # `minmax` has a tolerance of 1e-6 a stage
        ratios[f"{group}, 1 thread"].append(theirs / single), ratios[f"{group}, all threads"].append(theirs / ours)
        sizes = f"{game.num_states:,}", shape_text(game.actions[0]), game.discount[0]
        row(name, *sizes, duration(theirs), ratio(theirs / single), ratio(theirs / ours), solution.stats["fallbacks"])
    print()
    for name, values in ratios.items():
        summary(name, values)
