"""Checking the options that games and simulators share."""

from typing import Any

import numpy as np

from markovgames.errors import InvalidGame
from markovgames.model.faults import Faults, as_numbers, normalise_runs
from markovgames.model.runs import frozen
from markovgames.model.spaces import Spaces


def check_discount(discount: Any, spaces: Spaces) -> np.ndarray:
    given = as_numbers(discount, "discount", InvalidGame)
    if given.shape not in ((), (1,), (spaces.num_players,)):
        raise InvalidGame(
            f"discount must be one number or {spaces.num_players}, one for each player, not shape {given.shape}"
        )
    each = np.full(spaces.num_players, given)
    faults = Faults(InvalidGame)
    owner = (lambda player: f" of {spaces.describe_player(player)}") if given.size > 1 else lambda _: ""
    faults.add_where(
        ~((given >= 0) & (given <= 1)),
        lambda player: f"the discount{owner(player)} must be in [0, 1], not {each[player]:g}",
    )
    faults.raise_any()
    return frozen(each)


def check_initial(initial: Any, spaces: Spaces) -> np.ndarray:
    if initial is None:
        return frozen(np.full(spaces.num_states, 1 / spaces.num_states))
    given = as_numbers(initial, "initial", InvalidGame)
    if given.shape != (spaces.num_states,):
        raise InvalidGame(
            f"initial must be a probability for each of the {spaces.num_states:,} states, not shape {given.shape}"
        )
    faults = Faults(InvalidGame)
    faults.add_where(
        ~(given >= -1e-12),
        lambda state: f"initial: the probability of {spaces.describe_state(state)} is {given[state]:g}",
    )
    faults.raise_any()
    return frozen(normalise_runs(given, np.array([0, len(given)]), lambda _: "initial", InvalidGame))
