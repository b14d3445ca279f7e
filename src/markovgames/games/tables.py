"""Assembling games in which every state has the same actions and every row equally many successors."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy import sparse

from markovgames.model.layer import Layer, make_layer
from markovgames.model.spaces import Spaces


def regular_layer(
    states: Sequence[Hashable],
    players: Iterable[Hashable] | None,
    menus: Sequence[Sequence[Hashable]],
    rewards: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray | Sequence[float] = (1.0,),
    terminating: bool = False,
) -> Layer:
    """`rewards` is (..., players) and `successors` is (..., k), over the rows; the caller gives both up.

    `probabilities` is broadcast to `successors`.
    """
    counts = np.broadcast_to([len(menu) for menu in menus], (len(states), len(menus)))
    spaces = Spaces(counts, states=states, players=players, action_labels=menus)
    starts = np.arange(spaces.num_rows + 1, dtype=np.int32) * np.int32(successors.shape[-1])
    entries = np.broadcast_to(probabilities, successors.shape).flatten()
    transitions = sparse.csr_array((entries, successors.ravel(), starts), (spaces.num_rows, len(states)))
    return make_layer(spaces, rewards.reshape(-1, len(menus)), transitions, terminating=terminating, copy=False)


def joint_actions(count: int, players: int) -> np.ndarray:
    """(joint actions, players) each player's action among `count`, with the last player's fastest."""
    return np.arange(count**players)[:, None] // count ** np.arange(players)[::-1] % count


def start_in(state: int, states: int) -> np.ndarray:
    initial = np.zeros(states)
    initial[state] = 1
    return initial
