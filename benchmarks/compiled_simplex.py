"""The baseline for Markov CCE and CE: QuantEcon's simplex inside a compiled backward induction."""

import numba
import numpy as np
from quantecon.optimize import linprog_simplex


@numba.njit
def write_incentives(payoffs, shape, swaps, rows):
    """Fill `rows` with each deviation's gain at each joint action."""
    first, stride = 0, payoffs.shape[1]
    for player, count in enumerate(shape):
        stride //= count
        for joint in range(payoffs.shape[1]):
            own = joint // stride % count
            for action in range(count):
                gain = payoffs[player, joint + (action - own) * stride] - payoffs[player, joint]
                if not swaps:
                    rows[first + action, joint] = gain
                elif action != own:
                    rows[first + own * (count - 1) + action - (action > own), joint] = gain
        first += count * (count - 1) if swaps else count


def count_constraints(shape, concept):
    return sum(count * (count - 1) if concept == "ce" else count for count in shape)


@numba.njit
def _induce(shape, swaps, constraints, rewards, starts, successors, probabilities, discount, play):
    horizon, states, joints = play.shape
    players = len(shape)
    values, payoffs = np.zeros((states, players)), np.empty((players, joints))
    rows, zeros, ones, one = (
        np.zeros((constraints, joints)),
        np.zeros(constraints),
        np.ones((1, joints)),
        np.ones(1),
    )
    tableau, basis = (
        np.empty((constraints + 2, joints + 2 * constraints + 2)),
        np.empty(constraints + 1, np.int64),
    )
    duals, capped = np.empty(constraints + 1), 0
    for step in range(horizon - 1, -1, -1):
        later = values.copy()
        for state in range(states):
            for joint in range(joints):
                row = state * joints + joint
                for player in range(players):
                    expected = 0.0
                    for entry in range(starts[row], starts[row + 1]):
                        expected += probabilities[entry] * later[successors[entry], player]
                    payoffs[player, joint] = rewards[row, player] + discount[player] * expected
            write_incentives(payoffs, shape, swaps, rows)
            result = linprog_simplex(
                payoffs.sum(axis=0), rows, zeros, ones, one, max_iter=20 * (constraints + joints),
                tableau=tableau, basis=basis, x=play[step, state], lambd=duals,
            )  # fmt: skip
            capped += result.status == 1
            for player in range(players):
                values[state, player] = (payoffs[player] * play[step, state]).sum()
    return capped


def solve_with_quantecon(game, concept):
    """(the probability of each row at each step, the number of stages that cycled until the iteration cap)"""
    shape, layer = game.actions[0].astype(np.int64), game.layers[0].arrays
    play = np.zeros((game.horizon, game.num_states, shape.prod()))
    capped = _induce(shape, concept == "ce", count_constraints(shape, concept), *layer[2:], game.discount, play)
    return play.reshape(game.horizon, -1), capped
