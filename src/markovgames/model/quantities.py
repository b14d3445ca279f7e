"""Numbers that a user attaches to a game's states or rows, as an array or a function of their labels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidInput
from markovgames.model.game import Game
from markovgames.model.validation import as_numbers

# An entry for each state or each row, or a function of a state's label and the actions' labels.
Quantity = ArrayLike | Callable[[Any, tuple[Any, ...]], ArrayLike]


def check_quantity(game: Game, quantity: Quantity, name: str = "the quantity") -> Callable[[np.ndarray], np.ndarray]:
    """A function from row numbers to the quantity at each."""
    spaces = game.spaces

    def states_of(rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(spaces.row_starts, rows, side="right") - 1

    def call(function: Callable[..., Any], rows: np.ndarray) -> np.ndarray:
        states = states_of(rows)
        actions = spaces.split_joints(states, rows - spaces.row_starts[states])
        labels = [spaces.action_labels.take(states, player, own) for player, own in enumerate(actions.T)]
        results = [
            function(spaces.states[state], tuple(own)) for state, *own in zip(states.tolist(), *labels, strict=True)
        ]
        if any(result is None for result in results):
            raise InvalidInput(f"{name} returned None for {spaces.describe_row(rows[results.index(None)])}")
        return as_numbers(results, f"the results of {name}", InvalidInput)

    if callable(quantity):
        return partial(call, quantity)
    table = as_numbers(quantity, name, InvalidInput, copy=False)
    if table.shape[:1] == (game.num_rows,):
        return lambda rows: table[rows]
    if table.shape[:1] == (game.num_states,):
        return lambda rows: table[states_of(rows)]
    raise InvalidInput(
        f"{name} must be a function of (state, actions), or have an entry for each of the {game.num_states:,} states "
        f"or {game.num_rows:,} rows, not shape {table.shape}"
    )
