"""sgamesolver's games and strategy profiles. The library itself is not needed."""

from typing import Any

import numpy as np

from markovgames.errors import InvalidGame
from markovgames.model.building.arrays import rows_from_arrays
from markovgames.model.game import Game
from markovgames.model.layer import make_layer
from markovgames.model.policy.policy import Policy
from markovgames.model.spaces import Spaces


def from_sgamesolver(
    model: Any,
    transitions: Any = None,
    discount: Any = None,
    *,
    horizon: int | None = None,
    initial: Any = None,
    terminating: bool = False,
) -> Game:
    """From an `SGame`, or from the arguments that build one: payoffs, transitions and discount.

    A row of zeros ends the game. Any other row that sums to less than 1 needs `terminating=True`.
    """
    labels = {}
    if transitions is None:
        if not hasattr(model, "nums_actions"):
            raise InvalidGame(f"expected an SGame, or payoffs and transitions, not one {type(model).__name__}")
        labels = {"states": model.state_labels, "players": model.player_labels, "action_labels": _menus(model)}
        discount = model.delta if discount is None else discount
        model, transitions = _unpadded(model)
    if discount is None and horizon is None:
        raise InvalidGame("give a discount or a horizon")
    actions, rewards, matrix = rows_from_arrays(model, transitions)
    ends = np.diff(matrix.indptr) == 0
    layer = make_layer(Spaces(actions, **labels), rewards, matrix, terminating=terminating, may_end=ends, copy=False)
    return Game([layer], 1.0 if discount is None else discount, horizon, initial)


def policy_from_sgamesolver(game: Game, profile: Any) -> Policy:
    """From a `StrategyProfile` such as `homotopy.equilibrium`, or its NaN-padded (states, players, actions) array."""
    return Policy.product(game, getattr(profile, "strategies", profile))


def _unpadded(model: Any) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """An `SGame` pads every player's axis to the largest number of actions."""
    boxes = [tuple(map(slice, counts)) for counts in model.nums_actions]
    return (
        [payoffs[:, *box] for payoffs, box in zip(model.u, boxes, strict=True)],
        [moves[box] for moves, box in zip(model.phi, boxes, strict=True)],
    )


def _menus(model: Any) -> Any:
    """Its lists of action labels may be longer than the player's actions."""
    return lambda state: [
        labels[:count] for labels, count in zip(model.action_labels[state], model.nums_actions[state], strict=True)
    ]
