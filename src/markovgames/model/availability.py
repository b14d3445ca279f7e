"""A reward of −inf says that an action is not available, and so the game is built without that action."""

from collections.abc import Callable

import numpy as np

from markovgames.errors import InvalidGame
from markovgames.model.runs import run_of
from markovgames.model.spaces import Spaces
from markovgames.model.validation import Faults


def describe_reward(spaces: Spaces, rewards: np.ndarray, flat_index: int, describe_row: Callable[[int], str]) -> str:
    row, player = divmod(flat_index, spaces.num_players)
    return f"{describe_row(row)}: the reward of {spaces.describe_player(player)} is {rewards[row, player]}"


def remove_unavailable(
    spaces: Spaces, rewards: np.ndarray, describe_row: Callable[[int], str]
) -> tuple[Spaces, np.ndarray]:
    """The spaces without the unavailable actions, and the rows that are left, whose `rewards` are all finite.

    An action is unavailable if it pays its player −inf against all the available actions of the others. What it pays
    them does not count, nor does a row in which two players' actions are unavailable, where inf − inf is often NaN.
    Any other reward that is not finite is refused.
    """
    is_finite = np.isfinite(rewards).all(axis=1)
    rows = np.flatnonzero(~is_finite)
    available = np.zeros(spaces.action_starts[-1], bool)
    unavailable = np.empty((len(rows), spaces.num_players), bool)  # whose action is, in each of `rows`
    for player in range(spaces.num_players):
        entries = spaces.entries_of_rows(player)
        available[entries[is_finite]] = True
        unavailable[:, player] = ~available[entries[rows]]
    is_marked = rewards[rows] == -np.inf
    is_explained = (unavailable & is_marked).any(axis=1) | (unavailable.sum(axis=1) > 1)
    is_stuck = ~np.logical_or.reduceat(is_finite, spaces.row_starts[:-1])

    def bad_reward(row: int) -> str:
        player = int(np.argmax(rewards[row] == -np.inf if -np.inf in rewards[row] else ~np.isfinite(rewards[row])))
        fault = describe_reward(spaces, rewards, row * spaces.num_players + player, describe_row)
        if rewards[row, player] != -np.inf:
            return fault
        if is_stuck[run_of(spaces.row_starts, row)]:
            return f"{fault}, and the state has no available action left; if play ends there, give it a finite reward"
        return (
            f"{fault}, which removes an action only if it pays that player -inf whatever the others do; "
            "to discourage a combination of actions, give it a finite penalty"
        )

    faults = Faults(InvalidGame)
    faults.add(np.union1d(rows[~is_explained], spaces.row_starts[:-1][is_stuck]), bad_reward)
    faults.raise_any()
    return spaces.with_only(available), np.flatnonzero(is_finite)
