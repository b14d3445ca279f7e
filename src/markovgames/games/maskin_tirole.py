"""A duopoly whose firms take turns to set prices."""

import numpy as np
from scipy import sparse

from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.validation import as_whole_number


def maskin_tirole(*, highest_price: int = 6, discount: float = 0.95) -> Game:
    """Two firms take turns to set a price that then holds for two steps (after Maskin and Tirole 1988).

    Prices run from 0 to `highest_price`, and the market's profit at price p is p × (highest_price − p). The cheaper
    firm takes it all, and equal prices split it. A state is (the firm that moves, its rival's price). The default
    game has an equilibrium with a kinked demand curve, and one with Edgeworth cycles.
    """
    count = as_whole_number(highest_price, "highest_price", 1) + 1
    rows = 2 * count * count
    require_table(rows, 2, rows, copies=4)
    movers, rivals, prices = np.indices((2, count, count)).reshape(3, rows)
    lowest = np.minimum(prices, rivals)
    share = (1 + np.sign(rivals - prices)) / 2
    first_share = np.where(movers == 0, share, 1 - share)
    return Game.from_rows(
        np.repeat([[count, 1], [1, count]], count, axis=0),
        (lowest * (highest_price - lowest))[:, None] * np.stack([first_share, 1 - first_share], axis=1),
        sparse.csr_array((np.ones(rows), (1 - movers) * count + prices, np.arange(rows + 1)), (rows, 2 * count)),
        discount=discount,
        states=[(firm, price) for firm in (1, 2) for price in range(count)],
        players=[1, 2],
        action_labels=lambda state: [range(count), ["wait"]] if state < count else [["wait"], range(count)],
    )
