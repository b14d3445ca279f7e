"""A policy's values, gaps and sizes in exact fractions, for games whose rewards span too much for `naive`.

Floats that stand for a distribution are made to sum to exactly 1 first.
"""

from fractions import Fraction

import numpy as np

fractions = np.vectorize(Fraction, otypes=[object])


def _tables(game, step):
    """For each state: rewards (actions..., players) and transitions (actions..., states)."""
    layer, ends = game.layer(step), np.cumsum(game.actions.prod(axis=1))[:-1]
    moves = fractions(layer.transitions.toarray())
    for row in moves:
        if abs(row.sum() - 1) < 1e-13:
            row /= row.sum()
    parts = zip(np.split(fractions(layer.rewards), ends), np.split(moves, ends), game.actions, strict=True)
    return [(rewards.reshape(*counts, -1), moves.reshape(*counts, -1)) for rewards, moves, counts in parts]


def _joints(policy, step):
    joints = [fractions(policy.joint(state, step)) for state in range(policy.spaces.num_states)]
    return [joint / joint.sum() for joint in joints]


def _solve(matrix, source):
    """Gauss–Jordan. A state that absorbs without a discount pays nothing, and gets 0."""
    table = np.column_stack([matrix, source])
    for pivot in range(len(table)):
        table[pivot, pivot] = table[pivot, pivot] or Fraction(1)
        table[pivot] /= table[pivot, pivot]
        for row in range(len(table)):
            if row != pivot and table[row, pivot]:
                table[row] -= table[row, pivot] * table[pivot]
    return table[:, -1]


def _best_reply(q_values, joint, player, swaps):
    """The play that results from the best deviation."""
    mass = np.moveaxis(joint, player, 0)
    flat = mass.reshape(len(mass), -1)
    table = flat @ np.moveaxis(q_values, player, 0).reshape(len(mass), -1).T  # [recommended, played]
    plays = table.argmax(axis=1) if swaps else [table.sum(axis=0).argmax()] * len(mass)
    moved = mass * 0
    for recommended, played in enumerate(plays):
        moved[played] += mass[recommended]
    return np.moveaxis(moved, 0, player)


def _player(game, policy, player, swaps, reward_of):
    """(values, best values) of one player. `swaps` is None to skip the latter."""
    discount, states = Fraction(game.discount[player]), game.num_states

    def q_values(tables, later):
        return [reward_of(rewards[..., player]) + discount * (moves @ later) for rewards, moves in tables]

    def earned(joints, q_tables):
        return np.array([(joint * table).sum() for joint, table in zip(joints, q_tables, strict=True)], object)

    def replies(joints, q_tables):
        return [_best_reply(table, joint, player, swaps) for joint, table in zip(joints, q_tables, strict=True)]

    def for_ever(joints):
        pairs = zip(joints, tables, strict=True)
        chain = np.array([joint.ravel() @ moves.reshape(-1, states) for joint, (_, moves) in pairs], object)
        return _solve(fractions(np.eye(states)) - discount * chain, earned(joints, q_values(tables, zeros)))

    values = best = zeros = fractions(np.zeros(states))
    end, tables = game.horizon or policy.num_steps - 1, _tables(game, 0)
    if game.horizon is None:
        joints = _joints(policy, end)
        values = best = for_ever(joints)
        while swaps is not None and ((better := for_ever(replies(joints, q_values(tables, best)))) != best).any():
            best = better
    for step in reversed(range(end)):
        tables, joints = _tables(game, step) if game.is_time_varying else tables, _joints(policy, step)
        values = _shortened(earned(joints, q_values(tables, values)))
        if swaps is not None:
            best = _shortened(earned(replies(joints, table := q_values(tables, best)), table))
    return values, best


def _shortened(numbers):
    """Kept to 400 binary places, or a policy of hundreds of steps would take minutes."""
    return np.array([Fraction(round(number * 2**400), 2**400) for number in numbers], object)


def evaluate(game, policy, concept="cce"):
    """(values, gaps, sizes) at step 0, each (states, players) of floats. A size counts each reward as its magnitude."""
    columns = []
    for player in range(game.num_players):
        values, best = _player(game, policy, player, concept == "ce", lambda rewards: rewards)
        columns.append((values, best - values, _player(game, policy, player, None, abs)[0]))
    return tuple(np.array(columns, object).astype(float).transpose(1, 2, 0))
