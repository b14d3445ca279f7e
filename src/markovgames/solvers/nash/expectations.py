"""What each action is worth against the others' independent strategies, and how that changes with them.

A cell is a (state, player) and an entry a (state, player, action), both numbered as by `Spaces.action_starts`.
A strategy has a probability for each entry.
"""

from typing import NamedTuple

import numpy as np

from markovgames.model.layer import LayerArrays
from markovgames.runtime.compilation import inlined, kernel, subroutine, uint32, uint64
from markovgames.runtime.vectors import fill
from markovgames.solvers.backups import form_stage
from markovgames.stage.matrix_game import Stage


class Arena(NamedTuple):
    layer: LayerArrays
    discount: np.ndarray  # (players,)
    centre: np.ndarray  # (players,) taken off every reward
    action_starts: np.ndarray  # (cells + 1,)
    order: np.ndarray  # (states,) as sweeps visit them


@subroutine
def list_others(stage: Stage, firsts: np.ndarray, strategy: np.ndarray, one: int, other: int) -> int:
    """List in `stage` what all but two players may do, as joint actions in which those two play 0. Returns the count.

    Player p's probabilities are `strategy[firsts[p]:firsts[p + 1]]`. Also sets the strides.
    """
    joints, chances = stage.joints, stage.probabilities
    joints[0], chances[0] = 0, 1.0
    size = stride = 1
    for player in range(len(stage.strides) - 1, -1, -1):
        stage.strides[player] = stride
        first, count = firsts[player], firsts[player + 1] - firsts[player]
        if count > 1 and player != one and player != other:
            support = 0
            for action in range(count):
                support += strategy[first + action] != 0
            block = support
            for action in range(count - 1, -1, -1):  # the first block is overwritten last
                chance = strategy[first + action]
                if chance != 0:
                    block -= 1
                    for index in range(size):
                        joints[uint32(block * size + index)] = joints[index] + action * stride
                        chances[uint32(block * size + index)] = chances[index] * chance
            size *= support
        stride *= count
    return size


@inlined
def _mean_payoff(stage: Stage, player: int, size: int, offset: int) -> float:
    total = 0.0
    for index in range(size):
        total += stage.probabilities[index] * stage.payoffs[player, uint32(stage.joints[index] + offset)]
    return total


@subroutine
def stage_worths(stage: Stage, firsts: np.ndarray, strategy: np.ndarray, worths: np.ndarray) -> None:
    """Each action's payoff in the stage game, laid out like `strategy`."""
    for player in range(len(stage.counts)):
        size = list_others(stage, firsts, strategy, player, player)
        for action in range(stage.counts[player]):
            worths[firsts[player] + action] = _mean_payoff(stage, player, size, action * stage.strides[player])


@subroutine
def stage_slopes(
    stage: Stage, firsts: np.ndarray, strategy: np.ndarray, worths: np.ndarray, slopes: np.ndarray
) -> None:
    """slopes[k, l]: what action k gains if another player switches to its action l, numbering within the state."""
    base, strides = firsts[0], stage.strides
    for row in range(firsts[-1] - base):
        fill(slopes[row], 0.0, firsts[-1] - base)
    for one in range(len(strides)):
        for other in range(one):
            if stage.counts[one] * stage.counts[other] == 1:
                continue
            size = list_others(stage, firsts, strategy, one, other)
            for mine in range(firsts[one], firsts[one + 1]):
                for theirs in range(firsts[other], firsts[other + 1]):
                    offset = (mine - firsts[one]) * strides[one] + (theirs - firsts[other]) * strides[other]
                    slopes[mine - base, theirs - base] = _mean_payoff(stage, one, size, offset) - worths[mine]
                    slopes[theirs - base, mine - base] = _mean_payoff(stage, other, size, offset) - worths[theirs]


@subroutine
def cell_worths(
    arena: Arena, stage: Stage, strategy: np.ndarray, values: np.ndarray, state: int, player: int, worths: np.ndarray
) -> None:
    """Reward plus discounted `values` for one player's actions, reading only the rows that the others may play."""
    layer, players = arena.layer, len(arena.discount)
    firsts = arena.action_starts[state * players : (state + 1) * players + 1]
    size = list_others(stage, firsts, strategy, player, player)
    for action in range(layer.actions[state, player]):
        total = 0.0
        for index in range(size):
            row = uint64(layer.row_starts[state] + stage.joints[index] + action * stage.strides[player])
            later = 0.0
            for entry in range(layer.starts[row], layer.starts[row + uint64(1)]):
                later += layer.probabilities[entry] * values[layer.successors[entry], uint64(player)]
            reward = layer.rewards[row, player] - arena.centre[player]
            total += stage.probabilities[index] * (reward + arena.discount[player] * later)
        worths[firsts[player] + action] = total


@kernel
def all_worths(arena: Arena, stage: Stage, strategy: np.ndarray, values: np.ndarray, worths: np.ndarray) -> None:
    for state in range(len(values)):
        for player in range(len(arena.discount)):
            cell_worths(arena, stage, strategy, values, state, player, worths)


@kernel
def all_slopes(
    arena: Arena,
    stage: Stage,
    strategy: np.ndarray,
    values: np.ndarray,
    worths: np.ndarray,
    scratch: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Fill `slopes` with each state's square block of `stage_slopes`, one after another."""
    players, used = len(arena.discount), 0
    for state in range(len(values)):
        firsts = arena.action_starts[state * players : (state + 1) * players + 1]
        form_stage(arena.layer, arena.discount, arena.centre, values, state, stage)
        stage_slopes(stage, firsts, strategy, worths, scratch)
        for row in range(firsts[-1] - firsts[0]):
            for column in range(firsts[-1] - firsts[0]):
                slopes[used] = scratch[row, column]
                used += 1


@kernel
def all_moves(
    arena: Arena,
    stage: Stage,
    strategy: np.ndarray,
    edge_starts: np.ndarray,
    edges: np.ndarray,
    places: np.ndarray,
    moves: np.ndarray,
) -> None:
    """Add to `moves`, entry by entry, the discounted chance of each of its state's `edges`. `places` is scratch."""
    layer, players, used = arena.layer, len(arena.discount), 0
    for state in range(len(places)):
        firsts = arena.action_starts[state * players : (state + 1) * players + 1]
        count = edge_starts[state + 1] - edge_starts[state]
        for place in range(count):
            places[edges[edge_starts[state] + place]] = place
        for player in range(players):
            size = list_others(stage, firsts, strategy, player, player)
            for action in range(layer.actions[state, player]):
                for index in range(size):
                    row = uint64(layer.row_starts[state] + stage.joints[index] + action * stage.strides[player])
                    weight = arena.discount[player] * stage.probabilities[index]
                    for entry in range(layer.starts[row], layer.starts[row + uint64(1)]):
                        moves[uint64(used + places[layer.successors[entry]])] += weight * layer.probabilities[entry]
                used += count
