"""Slow, dense and plain versions of what the library computes. They share no code with it."""

import itertools

import numpy as np
from scipy.optimize import linprog


def stage_tables(game, step, later):
    """For each state, reward plus discounted `later`, shaped (each player's actions..., players)."""
    layer = game.layer(step)
    rows = layer.rewards + game.discount * (layer.transitions.toarray() @ later)
    ends = np.cumsum(game.actions.prod(axis=1))[:-1]
    return [part.reshape(*counts, -1) for part, counts in zip(np.split(rows, ends), game.actions, strict=True)]


def best_reply(payoffs, joint, player, swaps):
    """The best deviation's value, and for each recommended action what it plays."""
    count = joint.shape[player]
    mass = np.moveaxis(joint, player, 0).reshape(count, -1)
    table = mass @ np.moveaxis(payoffs, player, 0).reshape(count, -1).T  # [recommended, played]
    plays = table.argmax(axis=1) if swaps else np.full(count, table.sum(axis=0).argmax())
    return table[np.arange(count), plays].sum(), plays


def _swapped(joint, player, plays):
    moved = np.zeros_like(joint)
    np.add.at(np.moveaxis(moved, player, 0), plays, np.moveaxis(joint, player, 0))
    return moved


def chain(game, joints, step=0):
    """The dense (states, states) chain and (states, players) rewards of one joint distribution for each state."""
    weights = np.zeros((game.num_states, game.num_rows))
    first = 0
    for state, joint in enumerate(joints):
        weights[state, first : first + joint.size] = joint.ravel()
        first += joint.size
    layer = game.layer(step)
    return weights @ layer.transitions.toarray(), weights @ layer.rewards


def _forever(game, joints, player):
    moves, rewards = chain(game, joints)
    moves[(np.diag(moves) > 1 - 1e-12) & (rewards[:, player] == 0)] = 0
    return np.linalg.solve(np.eye(game.num_states) - game.discount[player] * moves, rewards[:, player])


def _tail(game, joints, swaps):
    players = range(game.num_players)
    values = np.stack([_forever(game, joints, player) for player in players], axis=1)
    best = values.copy()
    for player in players:
        for round_ in itertools.count():
            tables = stage_tables(game, 0, best)
            deviated = [
                _swapped(joint, player, best_reply(table[..., player], joint, player, swaps)[1])
                for table, joint in zip(tables, joints, strict=True)
            ]
            previous, best[:, player] = best[:, player].copy(), _forever(game, deviated, player)
            if round_ > 0 and (best[:, player] - previous).max() <= 1e-13 * abs(previous).max():
                break
    return values, best


def evaluate(game, policy, concept="cce", start=0):
    """(values, gaps), each (states, players), from step `start`."""
    swaps, states = concept == "ce", range(game.num_states)
    end = game.horizon or max(start, policy.num_steps - 1)
    values = best = np.zeros((game.num_states, game.num_players))
    if game.horizon is None:
        values, best = _tail(game, [policy.joint(state, end) for state in states], swaps)
    for step in reversed(range(start, end)):
        follow, leave = stage_tables(game, step, values), stage_tables(game, step, best)
        values, best = np.empty_like(values), np.empty_like(best)
        for state in states:
            joint = policy.joint(state, step)
            for player in range(game.num_players):
                values[state, player] = (joint * follow[state][..., player]).sum()
                best[state, player] = best_reply(leave[state][..., player], joint, player, swaps)[0]
    return values, best - values


def incentive_rows(payoffs, concept):
    """One row for each deviation, with its gain at each joint action. `payoffs` is (players, actions...)."""
    shape, rows = payoffs.shape[1:], []
    for player, count in enumerate(shape):
        for signal, action in itertools.product(range(count) if concept == "ce" else [None], range(count)):
            row = np.zeros(shape)
            for joint in np.ndindex(shape):
                if signal in (None, joint[player]):
                    row[joint] = (
                        payoffs[player][(*joint[:player], action, *joint[player + 1 :])] - payoffs[player][joint]
                    )
            rows.append(row.ravel())
    return np.array(rows)


def best_least(payoffs, concept, objectives):
    """By HiGHS, the largest that the least of `objectives` (k, joint actions) can be in a stage equilibrium."""
    rows = incentive_rows(payoffs, concept)
    joints = rows.shape[1]
    result = linprog(
        [0] * joints + [-1],
        A_ub=np.block([[rows, np.zeros((len(rows), 1))], [-objectives, np.ones((len(objectives), 1))]]),
        b_ub=np.zeros(len(rows) + len(objectives)),
        A_eq=[[1] * joints + [0]],
        b_eq=[1],
        bounds=[(0, None)] * joints + [(None, None)],
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    assert result.status == 0
    return -result.fun
