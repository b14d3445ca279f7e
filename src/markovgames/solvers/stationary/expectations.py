"""Kernels for the Q-values of actions against independent strategies, their Jacobians, and damped sweeps along them.

A cell is a (state, player) and an entry a (state, player, action), both numbered as by `Spaces.action_starts`.
A strategy has a probability for each entry.
"""

import numpy as np

from markovgames.bellman.backup import Backup, form_stage, q_value_pair
from markovgames.runtime.compilation import inlined, kernel, subroutine, uint64
from markovgames.stage.matrix_game import Stage
from markovgames.stage.nash import list_others, stage_jacobian


@subroutine
def cell_q_values(
    backup: Backup,
    action_starts: np.ndarray,
    stage: Stage,
    strategy: np.ndarray,
    values: np.ndarray,
    state: int,
    player: int,
    q_values: np.ndarray,
) -> None:
    """Reward plus discounted `values` for one player's actions, reading only the rows that the others may play."""
    layer, players = backup.layer, len(backup.discount)
    firsts = action_starts[state * players : (state + 1) * players + 1]
    size = list_others(stage, firsts, strategy, player, player)
    for action in range(layer.actions[state, player]):
        total = 0.0
        for index in range(size):
            row = uint64(layer.row_starts[state] + stage.joints[index] + action * stage.strides[player])
            total += stage.probabilities[index] * q_value_pair(backup, row, values, player, player)[0]
        q_values[firsts[player] + action] = total


@kernel
def all_q_values(
    backup: Backup,
    action_starts: np.ndarray,
    stage: Stage,
    strategy: np.ndarray,
    values: np.ndarray,
    q_values: np.ndarray,
) -> None:
    for state in range(len(values)):
        for player in range(len(backup.discount)):
            cell_q_values(backup, action_starts, stage, strategy, values, state, player, q_values)


@kernel
def all_policy_jacobian(
    backup: Backup,
    action_starts: np.ndarray,
    stage: Stage,
    strategy: np.ndarray,
    values: np.ndarray,
    q_values: np.ndarray,
    scratch: np.ndarray,
    policy_jacobian: np.ndarray,
) -> None:
    """Fill `policy_jacobian` with each state's square block of `stage_jacobian`, one after another."""
    players, used = len(backup.discount), 0
    for state in range(len(values)):
        firsts = action_starts[state * players : (state + 1) * players + 1]
        form_stage(backup, values, state, stage)
        stage_jacobian(stage, firsts, strategy, q_values, scratch)
        for row in range(firsts[-1] - firsts[0]):
            for column in range(firsts[-1] - firsts[0]):
                policy_jacobian[used] = scratch[row, column]
                used += 1


@kernel
def all_value_jacobian(
    backup: Backup,
    action_starts: np.ndarray,
    stage: Stage,
    strategy: np.ndarray,
    edge_starts: np.ndarray,
    edges: np.ndarray,
    places: np.ndarray,
    value_jacobian: np.ndarray,
) -> None:
    """Add to `value_jacobian`, for each entry, the discounted chance of its state's `edges`. `places` is scratch."""
    layer, players, used = backup.layer, len(backup.discount), 0
    for state in range(len(places)):
        firsts = action_starts[state * players : (state + 1) * players + 1]
        count = edge_starts[state + 1] - edge_starts[state]
        for place in range(count):
            places[edges[edge_starts[state] + place]] = place
        for player in range(players):
            size = list_others(stage, firsts, strategy, player, player)
            for action in range(layer.actions[state, player]):
                for index in range(size):
                    row = uint64(layer.row_starts[state] + stage.joints[index] + action * stage.strides[player])
                    weight = backup.discount[player] * stage.probabilities[index]
                    for entry in range(layer.starts[row], layer.starts[row + uint64(1)]):
                        value_jacobian[uint64(used + places[layer.successors[entry]])] += (
                            weight * layer.probabilities[entry]
                        )
                used += count


@inlined
def _project(points: np.ndarray, first: int, stop: int) -> None:
    """Replace `points[first:stop]` by the nearest distribution (Michelot's method)."""
    level, count = -np.inf, 0
    while True:
        total, above = 0.0, 0
        for entry in range(first, stop):
            if points[entry] > level:
                total, above = total + points[entry], above + 1
        if above == 0 or 0 < count <= above:
            break
        level, count = (total - 1) / above, above
    for entry in range(first, stop):
        points[entry] = (1.0 if count == 1 else points[entry] - level) if points[entry] > level else 0.0


@kernel
def damped_sweep(
    backup: Backup,
    action_starts: np.ndarray,
    stage: Stage,
    rates: np.ndarray,
    strategy: np.ndarray,
    values: np.ndarray,
    q_values: np.ndarray,
    backwards: bool,
) -> None:
    """Move each cell's strategy along its q_values at its player's rate, and set its value to what that earns."""
    states, players = values.shape
    for position in range(states):
        state = states - 1 - position if backwards else position
        for player in range(players):
            first, stop = (
                action_starts[state * players + player],
                action_starts[state * players + player + 1],
            )
            cell_q_values(backup, action_starts, stage, strategy, values, state, player, q_values)
            best = -np.inf
            for entry in range(first, stop):
                best = max(best, q_values[entry])
            for entry in range(first, stop):
                strategy[entry] += rates[player] * (q_values[entry] - best)
            _project(strategy, first, stop)
            earned = 0.0
            for entry in range(first, stop):
                earned += strategy[entry] * q_values[entry]
            values[state, player] = earned
