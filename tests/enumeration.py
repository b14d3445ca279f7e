"""Undiscounted values in fractions, by trying every pure policy. It shares nothing with the library."""

from fractions import Fraction
from itertools import product
from math import inf

import numpy as np

import markovgames as mg


def solve_linear(matrix, source):
    rows = [[*row, entry] for row, entry in zip(matrix, source, strict=True)]
    for column in range(len(rows)):
        pivot = next(index for index in range(column, len(rows)) if rows[index][column])
        rows[column], rows[pivot] = rows[pivot], rows[column]
        rows[column] = lead = [Fraction(entry) / rows[column][column] for entry in rows[column]]
        rows = [row if row is lead else [a - row[column] * b for a, b in zip(row, lead, strict=True)] for row in rows]
    return [row[-1] for row in rows]


def chain_values(moves, rewards, average):
    """Each state's gain or total reward. A total may be infinite, or None where it is not defined."""
    states = range(len(rewards))
    reach = [{s} | {t for t in states if moves[s][t]} for s in states]
    for _ in states:
        reach = [set().union(*(reach[t] for t in found)) for found in reach]
    closed = {s for s in states if all(s in reach[t] and sum(moves[t]) == 1 for t in reach[s])}
    gains = {}
    for state in closed - gains.keys():
        members = sorted(reach[state])
        balance = [[moves[s][t] - (s == t) for s in members] for t in members[1:]]
        shares = solve_linear([[1] * len(members), *balance], [1] + [0] * len(balance))
        gains[state] = sum(share * rewards[s] for share, s in zip(shares, members, strict=True))
    system = [[(s == t) - moves[s][t] * (s not in closed) for t in states] for s in states]
    if average:
        return solve_linear(system, [gains.get(s, 0) for s in states])
    values = solve_linear(system, [rewards[s] * (s not in closed) for s in states])
    for state in states:
        signs = {np.sign(gains[t]) for t in reach[state] & closed if rewards[t]}
        if signs:
            values[state] = inf if signs == {1} else -inf if signs == {-1} else None
    return values


def tables(game, player):
    moves = [[Fraction(chance) for chance in row] for row in game.transitions.toarray()]
    return moves, [Fraction(reward) for reward in game.rewards[:, player]]


def play_values(game, player, play):
    """`play` holds a {joint action: probability} for each state."""
    moves, rewards = tables(game, player)
    mixes = [
        [(first + joint, p) for joint, p in mix.items()]
        for first, mix in zip(game.spaces.row_starts, play, strict=False)
    ]
    chain = [[sum(p * moves[row][t] for row, p in mix) for t in range(game.num_states)] for mix in mixes]
    return chain_values(
        chain, [sum(p * rewards[row] for row, p in mix) for mix in mixes], game.objective_name == "average"
    )


def exact_play(policy):
    play = []
    for state in range(policy.spaces.num_states):
        mix = {joint: Fraction(p) for joint, p in enumerate(policy.joint(state).ravel()) if p}
        play.append({joint: p / sum(mix.values()) for joint, p in mix.items()})
    return play


def deviations(game, play, player, swaps=False):
    """The values of each stationary pure deviation."""
    options = []
    for mix, counts in zip(play, game.actions, strict=True):
        own = range(counts[player])
        options.append([])
        for answers in product(own, repeat=len(own)) if swaps else ([action] * len(own) for action in own):
            changed = {}
            for joint, p in mix.items():
                actions = list(np.unravel_index(joint, counts))
                actions[player] = answers[actions[player]]
                joint = int(np.ravel_multi_index(actions, counts))
                changed[joint] = changed.get(joint, 0) + p
            if changed not in options[-1]:
                options[-1].append(changed)
    return [play_values(game, player, each) for each in product(*options)]


def best_of(outcomes):
    return [float(max(value for value in column if value is not None)) for column in zip(*outcomes, strict=True)]


def is_doubtful(outcomes):
    return any(None in values for values in outcomes)


def tangled_game(seed, kind="mdp", rewards=(0, 0, 0, 1), objective="total", states=4, ending=0.15, rare=False):
    """Few states, with many loops, ties and rewards of 0. Probabilities are exact in binary."""
    rng = np.random.default_rng(seed)
    actions = rng.integers(1, 3 + (kind == "mdp"), (states, 1 if kind == "mdp" else 2))
    if kind == "turns":
        actions[:] = 1
        actions[np.arange(states), rng.integers(2, size=states)] = 2
    rows = actions.prod(axis=1).sum()
    moves = np.zeros((rows, states + 1))
    for row in moves:
        split = rng.choice([0, 0, 0.5, 0.25, 2.0**-40 if rare else 0.125])
        for share in (split, 1 - split):
            row[states if rng.random() < ending else rng.integers(states)] += share
    paid = rng.choice(rewards, (rows, actions.shape[1])).astype(float)
    if kind in ("turns", "zero-sum"):
        paid[:, 1] = -paid[:, 0]
    return mg.Game.from_rows(actions, paid, moves[:, :-1], objective=objective, terminating=True)
