"""Rows from one dense array for each state."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from markovgames.errors import InvalidGame
from markovgames.model.layer import require_table
from markovgames.model.runs import starts_of
from markovgames.model.validation import as_numbers

ArraysByState = Sequence[ArrayLike] | np.ndarray


def rows_from_arrays(
    rewards: ArraysByState, transitions: ArraysByState
) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """(actions, rewards, transitions) as `Game.from_rows` takes them, in new arrays."""
    try:
        states, given = len(rewards), len(transitions)
    except TypeError:
        raise InvalidGame("rewards and transitions must each hold one array for each state") from None
    if states == 0 or given != states:
        raise InvalidGame(f"rewards has {states} states and transitions has {given}; they must agree, and not be 0")
    # Equal shapes let all the states go as one block.
    stacked = all(isinstance(array, np.ndarray) and array.dtype != object for array in (rewards, transitions))
    blocks: Any = (
        [(rewards, transitions)]
        if stacked
        else [([one], [other]) for one, other in zip(rewards, transitions, strict=True)]
    )
    counts: list[np.ndarray] = []
    payoffs, moves = [], []
    for state, (reward_block, transition_block) in enumerate(blocks):
        reward = as_numbers(reward_block, f"rewards[{state}]", InvalidGame, copy=False)
        move = as_numbers(transition_block, f"transitions[{state}]", InvalidGame, copy=False)
        shape = reward.shape[2:]
        if reward.ndim < 3 or reward.shape[1] != len(shape) or 0 in shape:
            raise InvalidGame(
                f"rewards[{state}] has shape {reward.shape[1:]}, not (players, then each player's actions)"
            )
        if counts and len(shape) != counts[0].shape[1]:
            raise InvalidGame(f"rewards[{state}] has {len(shape)} players, and rewards[0] has {counts[0].shape[1]}")
        if move.shape[1:] != (*shape, states):
            raise InvalidGame(
                f"transitions[{state}] has shape {move.shape[1:]}, not (each player's actions, states) = "
                f"{(*shape, states)}"
            )
        counts.append(np.tile(shape, (len(reward), 1)))
        payoffs.append(np.moveaxis(reward, 1, -1).reshape(-1, len(shape)))
        moves.append(move.reshape(-1, states))

    sizes = np.concatenate([np.count_nonzero(move, axis=1) for move in moves])
    require_table(len(sizes), counts[0].shape[1], sizes.sum(), copies=2)
    columns = np.arange(states, dtype=np.int32)
    entries = [(move[mask := move != 0], np.broadcast_to(columns, move.shape)[mask]) for move in moves]
    probabilities, successors = map(np.concatenate, zip(*entries, strict=True))
    matrix = sparse.csr_array((probabilities, successors, starts_of(sizes).astype(np.int32)), (len(sizes), states))
    return np.concatenate(counts), np.concatenate(payoffs), matrix
