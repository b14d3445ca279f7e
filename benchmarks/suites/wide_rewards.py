"""What a penalty, a trap or an unreached state of size 1e9 costs, over the time of the same game without it."""

from functools import partial

import numpy as np
from scipy import sparse

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, timed
from benchmarks.workloads import random_rows

SIZE = 1e9
# (name, states, actions, family, the game's options, solve's options)
CASES = [
    ("discounted MDP", 20_000, (4,), "random", {"discount": 0.95}, {}),
    ("MDP with a horizon", 20_000, (4,), "random", {"horizon": 20}, {}),
    ("zero-sum", 2_000, (3, 3), "zero-sum", {"discount": 0.95}, {}),
    ("CCE with a horizon", 2_000, (3, 3), "competitive", {"horizon": 20}, {}),
    ("stationary Nash", 40, (3, 3), "random", {"discount": 0.8}, {"concept": "nash"}),
]


def variants(actions, rewards, transitions):
    """The first player's first action is the one that is penalised, or leads to the trap."""
    rows, players = rewards.shape
    forbidden = np.arange(rows) % actions[0].prod() < actions[0, 1:].prod()
    costs = SIZE * np.array([-1, 1][:players])
    yield actions, rewards + np.outer(forbidden, costs), transitions
    more = np.vstack([actions, np.ones(players, int)]), np.vstack([rewards, costs])
    trapped = sparse.diags_array(1.0 - forbidden) @ transitions, sparse.csr_array(forbidden[:, None] * 1.0)
    yield *more, sparse.block_array([trapped, [None, sparse.eye_array(1)]], format="csr")
    yield *more, sparse.block_diag([transitions, sparse.eye_array(1)], format="csr")


def run(seed):
    rng = np.random.default_rng(seed)
    header("job", "states", "plain", "a penalty in every state", "a trap from every state", "an unreached state")
    for name, states, shape, family, timing, options in CASES:
        arrays = random_rows(rng, states, shape, family=family)
        games = [mg.Game.from_rows(*each, **timing) for each in (arrays, *variants(*arrays))]
        (plain, _), *wide = (timed(partial(mg.solve, game, **options)) for game in games)
        assert all(solution.certificate.gaps[:states].max() < 1e-4 for _, solution in wide)
        row(name, f"{states:,}", duration(plain), *(ratio(seconds / plain) for seconds, _ in wide))
