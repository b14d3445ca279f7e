"""The Pakes–McGuire quality ladder."""

from collections.abc import Sequence

import numpy as np

import markovgames as mg
from markovgames.games.parameters import as_real

_ROWS_AT_ONCE = 1 << 13
_NEWTON_STEPS = 200


def pakes_mcguire(
    firms: int = 3,
    levels: int = 19,
    discount: float = 0.925,
    efficiency: float = 3.0,
    depreciation: float = 0.7,
    entry_level: int = 4,
    scrap: Sequence[float] | None = (0.0, 0.2),
    setup: Sequence[float] | None = (0.15, 0.25),
    shocks: str = "common",
    market_size: float = 5.0,
    cost: float = 5.0,
) -> "mg.Industry":
    """An industry of firms that invest in quality, set prices, leave and enter (after Pakes and McGuire).

    With w = 3·level − 7, a firm's quality g is w up to 12, and then 12 + ln(2 − exp(12 − w)). Its share of the market
    is exp(g − p) / (1 + Σ exp(g − p)) at the static Bertrand prices, and its profit is market_size·share·(p − cost).

    A firm then draws a scrap value, uniform on `scrap`, and takes it and leaves, or stays and invests any x ≥ 0, which
    raises its level with probability efficiency·x / (1 + efficiency·x). Each empty slot has an entrant, who may pay a
    cost, uniform on `setup`, to start at `entry_level`. With probability `depreciation` levels then fall by one, for
    all firms at once if `shocks` is "common", or for each alone if it is "independent".

    The analyses report its consumer_surplus, market_size·ln(1 + Σ exp(g − p)).
    """
    from markovgames.industry.structures import check_size, make_structures

    market_size, cost = as_real(market_size, "market_size", 0), as_real(cost, "cost", -50, 50)
    states = make_structures(*check_size(firms, levels)).states
    ladder = 3.0 * np.arange(levels + 1) - 7
    quality = np.minimum(ladder, 12) + np.log(2 - np.exp(12 - np.maximum(ladder, 12)))
    blocks = np.split(states, range(_ROWS_AT_ONCE, len(states), _ROWS_AT_ONCE))
    odds, outside = map(
        np.concatenate, zip(*(_bertrand(quality[rows] - cost, rows > 0) for rows in blocks), strict=True)
    )
    return mg.Industry(
        market_size * odds,
        firms=firms,
        levels=levels,
        discount=discount,
        efficiency=efficiency,
        depreciation=depreciation,
        shocks=shocks,
        scrap=scrap,
        setup=setup,
        entry_level=entry_level,
        sales=market_size * odds / (1 + odds),
        quantities={"consumer_surplus": -market_size * outside},
    )


def _bertrand(appeal: np.ndarray, is_active: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each firm's odds s/(1 − s) of a sale, and the logarithm t of the outside good's share, by Newton's method.

    The best markup is 1/(1 − s) = 1 + odds, so ln s + 1 + odds = appeal + t for each firm, and Σ s + exp(t) = 1.
    """
    outside = -np.maximum(np.max(appeal, axis=1, where=is_active, initial=0, keepdims=True) - 2, 0)
    log_odds = np.minimum(appeal + outside - 1.5, 0)
    for _ in range(_NEWTON_STEPS):
        odds = np.exp(log_odds)
        shares, slopes = is_active * odds / (1 + odds), odds + 1 / (1 + odds)
        excess = is_active * (log_odds - np.log1p(odds) + 1 + odds - appeal - outside)
        weights, rest = shares / (1 + odds) / slopes, np.exp(outside)
        shift = (1 - rest + (weights * excess - shares).sum(1, keepdims=True)) / (rest + weights.sum(1, keepdims=True))
        steps = is_active * (shift - excess) / slopes
        lengths = np.maximum(abs(steps).max(axis=1, keepdims=True), abs(shift))
        log_odds += steps / np.maximum(lengths, 1)
        outside += shift / np.maximum(lengths, 1)
        if lengths.max() < 1e-9:
            return is_active * np.exp(log_odds), outside[:, 0]
    raise ArithmeticError("the Bertrand prices did not converge")
