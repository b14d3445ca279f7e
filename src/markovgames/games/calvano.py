"""Repeated price competition with logit demand, after Calvano, Calzolari, Denicolò and Pastorello (2020)."""

from itertools import product
from math import log

import numpy as np
from scipy.special import softmax, wrightomega

from markovgames.games.parameters import as_real, bounded_power
from markovgames.games.tables import joint_actions, regular_layer
from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.validation import as_whole_number


def calvano(
    *,
    firms: int = 2,
    prices: int = 15,
    quality: float = 2.0,
    cost: float = 1.0,
    differentiation: float = 0.25,
    margin: float = 0.1,
    discount: float = 0.95,
    horizon: int | None = None,
) -> Game:
    """Firms set prices against logit demand, and remember the last ones (after Calvano et al.).

    Firm i sells e^((quality − pᵢ)/μ) / (1 + Σⱼ e^((quality − pⱼ)/μ)), where μ is `differentiation`, and earns
    pᵢ − `cost` on each unit. Actions are `prices` even steps from the one-shot Nash price to the monopoly price,
    extended on each side by `margin` times that distance. State k follows joint action k; play starts in any.
    """
    firms, prices = as_whole_number(firms, "firms", 2), as_whole_number(prices, "prices", 2)
    states = bounded_power(prices, firms, "price profiles")
    require_table(states**2, firms, states**2, copies=2)
    nash, monopoly = calvano_prices(firms=firms, quality=quality, cost=cost, differentiation=differentiation)
    beyond = as_real(margin, "margin", 0) * (monopoly - nash)
    grid = np.linspace(nash - beyond, monopoly + beyond, prices)
    profiles = grid[joint_actions(prices, firms)]
    appeal = np.column_stack([np.zeros(states), (quality - profiles) / differentiation])  # buying nothing comes first
    profits = (profiles - cost) * softmax(appeal, axis=1)[:, 1:]
    labels = grid.round(6).tolist()
    layer = regular_layer(
        list(product(labels, repeat=firms)),
        [f"firm{number}" for number in range(1, firms + 1)],
        firms * [labels],
        np.tile(profits, (states, 1)),
        np.tile(np.arange(states, dtype=np.int32), states)[:, None],
    )
    return Game([layer], discount, horizon)


def calvano_prices(
    *, firms: int = 2, quality: float = 2.0, cost: float = 1.0, differentiation: float = 0.25
) -> tuple[float, float]:
    """The one-shot Nash price and the joint-monopoly price, when any price may be charged."""
    from scipy.optimize import brentq

    firms, differentiation = as_whole_number(firms, "firms", 2), as_real(differentiation, "differentiation", 1e-6)
    surplus = (as_real(quality, "quality") - as_real(cost, "cost")) / differentiation
    # In units of μ, the markup m solves m (1 − share) = 1, with a firm's own share or else the whole industry's.
    nash = brentq(lambda m: m * (1 - softmax([log(firms), m - surplus])[0] / firms) - 1, 1, 3, xtol=1e-15)
    monopoly = 1 + float(wrightomega(surplus + log(firms) - 1))
    return cost + differentiation * nash, cost + differentiation * monopoly
