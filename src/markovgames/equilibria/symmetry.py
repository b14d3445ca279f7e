"""Which choices must be the same when players are interchangeable."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from markovgames.errors import InvalidInput
from markovgames.model.game import Game
from markovgames.model.runs import ranges

# From a state's label and two players' indices to the label of the state in which they have changed places.
Swap = Callable[[Any, int, int], Hashable]

_TOLERANCE = 1e-9


def swap_entries(state: Any, one: int, other: int) -> Hashable:
    """The swap for states that are tuples with an entry for each player."""
    entries = list(state)
    entries[one], entries[other] = entries[other], entries[one]
    return tuple(entries)


def find_orbits(game: Game, swap: Swap | None) -> np.ndarray:
    """(entries,) for each state, player and action, the first that symmetry makes equal to it."""
    spaces, players = game.spaces, game.num_players
    swap = swap or _default_swap(game)
    numbers = {label: number for number, label in enumerate(game.states)}
    cells = np.arange(spaces.actions.size).reshape(spaces.actions.shape)
    images = [cells.ravel()]
    for player in range(1, players):  # swaps of neighbours generate every order
        order = np.array(swap_entries(range(players), player - 1, player))
        labels = [swap(label, player - 1, player) for label in game.states]
        states = np.array([numbers.get(label, -1) for label in labels])
        if states[state := int(states.argmin())] < 0:
            raise InvalidInput(f"swap takes {spaces.describe_state(state)} to {labels[state]!r}, which is not a state")
        _require_symmetry(game, states, order)
        images.append(cells[states][:, order].ravel())
    links = (np.tile(cells.ravel(), players), np.concatenate(images))
    _, orbits = connected_components(sparse.csr_array((np.ones(len(links[0])), links)), directed=False)
    first_cells = np.unique(orbits, return_index=True)[1][orbits]
    return ranges(spaces.action_starts[first_cells], spaces.actions.ravel())


def _default_swap(game: Game) -> Swap:
    if all(isinstance(label, tuple) and len(label) == game.num_players for label in game.states):
        return swap_entries
    return lambda state, one, other: state


def _require_symmetry(game: Game, states: np.ndarray, order: np.ndarray) -> None:
    """Refuse a game that changes when the players are put in `order` and each state is replaced as `states` says."""
    spaces = game.spaces
    pair = " and ".join(map(spaces.describe_player, np.flatnonzero(order != np.arange(len(order))).tolist()))

    def require(differs: np.ndarray, describe: Callable[[int], str]) -> None:
        if differs.any():
            raise InvalidInput(
                f"the game is not symmetric in {pair}: {describe(int(differs.argmax()))}; "
                "swap(state, i, j) must give the state in which players i and j have changed places"
            )

    require(game.discount != game.discount[order], lambda _: "their discounts differ")
    require(
        states[states] != np.arange(len(states)),
        lambda state: f"swapping twice does not lead back to {spaces.describe_state(state)}",
    )
    require(
        (spaces.actions[states][:, order] != spaces.actions).any(axis=1),
        lambda state: (
            f"their numbers of actions in {spaces.describe_state(state)} are not swapped in "
            f"{spaces.describe_state(states[state])}"
        ),
    )
    sizes = np.diff(spaces.row_starts)
    owners = np.repeat(np.arange(len(states)), sizes)
    actions = spaces.split_joints(owners, ranges(np.zeros_like(sizes), sizes))
    rows = spaces.row_starts[states[owners]] + spaces.join_actions(states[owners], actions[:, order])

    def differing(what: str) -> Callable[[int], str]:
        return lambda row: f"the {what} of {spaces.describe_row(row)} do not match {spaces.describe_row(rows[row])}"

    tolerance = _TOLERANCE * (game.objective.spread) + 1e-14 * abs(game.rewards)
    require((abs(game.rewards[rows][:, order] - game.rewards) > tolerance).any(axis=1), differing("rewards"))
    require(
        abs(game.transitions[rows][:, states] - game.transitions).sum(axis=1) > _TOLERANCE, differing("transitions")
    )
