"""A common pool that grows back."""

import numpy as np

from markovgames.games.parameters import as_real, bounded_power
from markovgames.games.tables import joint_actions, regular_layer, start_in
from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.validation import as_whole_number


def fishery(
    *,
    boats: int = 2,
    capacity: int = 20,
    largest_catch: int = 4,
    growth: float = 0.5,
    discount: float = 0.95,
    horizon: int | None = None,
) -> Game:
    """Boats share a stock of fish, which grows back unless they take it all.

    The state is the stock, from 0 to `capacity`, where it starts. Each boat asks for 0 to `largest_catch` fish; a
    stock that falls short is shared in proportion. A catch c pays √c. The x fish left grow to
    x + `growth` · x (1 − x / `capacity`), rounded up or down at random so as to keep that mean.
    """
    boats, capacity = as_whole_number(boats, "boats", 1), as_whole_number(capacity, "capacity", 1)
    choices = as_whole_number(largest_catch, "largest_catch", 1) + 1
    rows = (capacity + 1) * bounded_power(choices, boats, "joint actions")
    require_table(rows, boats, 2 * rows, copies=4)
    asked = joint_actions(choices, boats)
    stock, total = np.arange(capacity + 1)[:, None], asked.sum(axis=1)
    taken = np.minimum(stock, total)
    catches = (taken / np.maximum(total, 1))[..., None] * asked
    left = stock - taken
    grown = np.minimum(left + as_real(growth, "growth", 0) * left * (1 - left / capacity), capacity)
    layer = regular_layer(
        range(capacity + 1),
        [f"boat{number}" for number in range(1, boats + 1)],
        boats * [range(choices)],
        np.sqrt(catches),
        np.stack([np.floor(grown), np.ceil(grown)], axis=-1).astype(np.int32),
        np.stack([1 - grown % 1, grown % 1], axis=-1),
    )
    return Game([layer], discount, horizon, start_in(capacity, capacity + 1))
