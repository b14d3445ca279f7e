"""Firms on a quality ladder, which invest to climb it."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidGame, TooLarge
from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.validation import as_numbers, as_whole_number

_MOST_FIRMS = 30
_SATURATION = 12  # above this, quality adds ever less to demand


def oligopoly(
    *,
    firms: int = 2,
    levels: int = 10,
    discount: float = 0.925,
    investments: Sequence[float] = (0.0, 0.5, 1.5),
    efficiency: float = 3.0,
    depreciation: float = 0.7,
    market_size: float = 5.0,
    cost: float = 5.0,
) -> Game:
    """Firms invest in quality and compete in prices (after Ericson and Pakes 1995).

    A state holds each firm's level, from 1 to `levels`. Demand is logit, and prices are the static Bertrand
    equilibrium at marginal `cost`. A firm that invests x pays x and rises a level with probability
    efficiency·x / (1 + efficiency·x). With probability `depreciation` all firms fall a level.
    """
    firms, levels = as_whole_number(firms, "firms", 1, InvalidGame), as_whole_number(levels, "levels", 1, InvalidGame)
    outlays = as_numbers(investments, "investments", InvalidGame).ravel()
    if not (len(outlays) and np.isfinite(outlays).all() and outlays.min() >= 0):
        raise InvalidGame(f"investments must be one or more amounts of at least 0, not {investments!r}")
    if not 0 <= depreciation <= 1:
        raise InvalidGame(f"depreciation is a probability, so it cannot be {depreciation}")
    for name, amount in (("efficiency", efficiency), ("market_size", market_size), ("cost", cost)):
        if not 0 <= amount < np.inf:
            raise InvalidGame(f"{name} must be finite and at least 0, not {amount}")
    if firms > _MOST_FIRMS:
        raise TooLarge(f"an oligopoly has at most {_MOST_FIRMS} firms, not {firms}")
    success = efficiency * outlays / (1 + efficiency * outlays)
    outcomes = levels * (len(outlays) + int(np.count_nonzero(success)))
    require_table((levels * len(outlays)) ** firms, firms, 2 * outcomes**firms, copies=5)

    states = list(product(range(1, levels + 1), repeat=firms))
    profits = market_size * _unit_profits(np.array(states), cost)
    rewards = profits[:, None] - np.array(list(product(outlays, repeat=firms)))
    calm, shocked = (_joint_moves(firms, levels, success, fall) for fall in (0, 1))
    return Game.from_rows(
        np.full((len(states), firms), len(outlays)),
        rewards.reshape(-1, firms),
        (1 - depreciation) * calm + depreciation * shocked,
        discount=discount,
        states=states,
        players=[f"firm {number}" for number in range(1, firms + 1)],
        action_labels=[outlays.tolist()] * firms,
    )


def _unit_profits(levels: np.ndarray, cost: float) -> np.ndarray:
    """(states, firms) share × markup at Bertrand prices, where each markup is 1 / (1 − share)."""
    quality = 3.0 * levels - 4
    appeal = np.minimum(quality, _SATURATION) + np.log(2 - np.exp(-np.maximum(quality - _SATURATION, 0))) - cost
    profits = np.zeros(levels.shape)  # the markup less 1
    while True:
        weights = np.exp(appeal - 1 - profits)
        odds = weights / (1 + weights.sum(axis=1, keepdims=True) - weights)
        step = (odds - profits) / (1 + odds)  # Newton's, for each firm given its rivals' prices
        profits += step
        if abs(step).max() < 1e-10:
            return profits


def _joint_moves(firms: int, levels: int, success: np.ndarray, fall: int) -> sparse.csr_array:
    """(rows, states) transitions given the common shock, after which the firms move independently."""
    start = np.arange(levels).repeat(len(success))
    chances = np.tile(success, levels)
    ends = np.clip(np.concatenate([start - fall, start - fall + 1]), 0, levels - 1)
    own = sparse.csr_array(
        (np.concatenate([1 - chances, chances]), (np.tile(np.arange(len(start)), 2), ends)), (len(start), levels)
    )
    own.eliminate_zeros()
    joint = own
    for _ in range(firms - 1):
        joint = sparse.kron(joint, own, format="csr")
    # The product's rows run (level, action) firm by firm, and a game's run all levels first.
    by_firm = np.arange(joint.shape[0]).reshape((levels, len(success)) * firms)
    return joint[by_firm.transpose(*range(0, 2 * firms, 2), *range(1, 2 * firms, 2)).ravel()]
