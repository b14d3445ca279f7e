"""Seeded games with the same action counts in every state."""

import numpy as np
from scipy import sparse

import markovgames as mg


def random_rows(rng, states, shape, successors=3, family="random"):
    """The arguments of `Game.from_rows`. With as many successors as states, transitions are dense."""
    rows, players = states * int(np.prod(shape)), len(shape)
    rewards = rng.integers(0, 4, (rows, players)).astype(float) if family == "tied" else rng.random((rows, players))
    if family == "zero-sum":
        rewards[:, 1] = -rewards[:, 0]
    if family == "competitive":
        rewards += 0.05 * rng.random((rows, players)) - rewards.mean(axis=1, keepdims=True)
    if successors >= states:
        successors, columns = states, np.tile(np.arange(states, dtype=np.int32), rows)
    else:
        columns = rng.integers(states, size=rows * successors, dtype=np.int32)
    probabilities = rng.dirichlet(np.ones(successors), rows).ravel()
    starts = np.arange(rows + 1, dtype=np.int32) * np.int32(successors)
    return (
        np.tile(shape, (states, 1)),
        rewards,
        sparse.csr_array((probabilities, columns, starts), (rows, states)),
    )


def random_game(rng, states, shape, successors=3, family="random", **options):
    return mg.Game.from_rows(*random_rows(rng, states, shape, successors, family), **options)


def ring_game(rng, states, shape, successors=3, zero_sum=False, **options):
    """Play moves at most two places round a ring, so it mixes slowly."""
    actions, rewards, transitions = random_rows(rng, states, shape, successors)
    origins = np.arange(states).repeat(transitions.nnz // states)
    transitions.indices[:] = (origins + rng.integers(-2, 3, len(origins))) % states
    return mg.Game.from_rows(actions, rewards[:, :1] * [1, -1] if zero_sum else rewards, transitions, **options)


def shape_text(shape):
    return "×".join(map(str, shape))
