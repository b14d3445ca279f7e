"""Finite-horizon MDPs, against QuantEcon's sparse `backward_induction`."""

from functools import partial

import numpy as np
from quantecon.markov import DiscreteDP, backward_induction
from scipy import sparse

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, summary, timed
from benchmarks.workloads import random_game

# (states, actions, successors, horizon)
CASES = [
    (10, 2, 3, 50),
    (100, 4, 3, 50),
    (300, 10, 300, 50),
    (1_000, 5, 5, 100),
    (10_000, 4, 3, 50),
    (10_000, 30, 10, 20),
    (100_000, 2, 1, 50),
    (100_000, 8, 5, 20),
    (1_000_000, 4, 3, 10),
]


def run(seed):
    rng = np.random.default_rng(seed)
    singles, speeds, checks = [], [], []
    header(
        "states",
        "actions",
        "successors",
        "horizon",
        "QuantEcon",
        "1 thread",
        "all threads",
        "certify / solve",
    )
    for states, actions, successors, horizon in CASES:
        game = random_game(rng, states, (actions,), successors, discount=0.99, horizon=horizon)
        pairs = np.divmod(np.arange(game.num_rows), actions)
        model = DiscreteDP(game.rewards[:, 0].copy(), sparse.csr_matrix(game.transitions, copy=True), 0.99, *pairs)
        theirs, (values, _) = timed(partial(backward_induction, model, horizon))
        single, _ = timed(partial(mg.solve, game, threads=1))
        ours, solution = timed(partial(mg.solve, game))
        checking, certificate = timed(partial(mg.certify, game, solution.policy))
        assert np.allclose(solution.values[:, 0], values[0], rtol=0, atol=1e-9)
        assert certificate.perfect_gap <= solution.bound
        singles.append(theirs / single), speeds.append(theirs / ours), checks.append(checking / ours)
        row(
            f"{states:,}",
            actions,
            successors,
            horizon,
            duration(theirs),
            ratio(singles[-1]),
            ratio(speeds[-1]),
            ratio(checks[-1]),
        )
    print()
    summary("1 thread", singles)
    summary("all threads", speeds)
    summary("certify's time over solve's", checks)
