"""sgamesolver's games and strategy profiles. The library itself is not needed."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidGame, InvalidPolicy
from markovgames.model.building.arrays import ArraysByState, rows_from_arrays
from markovgames.model.game import Game
from markovgames.model.layer import make_layer
from markovgames.model.policy.policy import Policy, spaces_of
from markovgames.model.spaces import LabelOptions, Menus, Spaces
from markovgames.model.validation import Faults, as_numbers

_NEVER_PLAYED = 1e-6  # a homotopy stops short of its limit, and so leaves a little on every action


class SGame(Protocol):
    """What is read of sgamesolver's game."""

    u: np.ndarray
    phi: np.ndarray
    delta: np.ndarray
    nums_actions: np.ndarray
    state_labels: Any
    player_labels: Any
    action_labels: Any


class StrategyProfile(Protocol):
    strategies: np.ndarray


def from_sgamesolver(
    model: SGame | ArraysByState,
    transitions: ArraysByState | None = None,
    discount: ArrayLike | None = None,
    *,
    horizon: int | None = None,
    initial: ArrayLike | None = None,
    terminating: bool = False,
) -> Game:
    """A game from an `SGame`, or from the arguments that build one.

    Parameters
    ----------
    model : SGame, or payoffs
        Indexed as `payoffs[state][player, a1, ..., am]`. An action that pays its player −inf whatever the others do
        is left out.
    transitions : sequence of array_like, optional
        Indexed as `transitions[state][a1, ..., am, next state]`. A row of zeros ends the game. Any other row that
        sums to less than 1 needs `terminating=True`.
    discount, horizon, initial, terminating : optional
        As for `Game`. They replace the `SGame`'s.
    """
    given: Any = model
    labels: LabelOptions = {}
    if transitions is None:
        if not hasattr(given, "nums_actions"):
            raise InvalidGame(f"expected an SGame, or payoffs and transitions, not one {type(given).__name__}")
        labels = {"states": given.state_labels, "players": given.player_labels, "action_labels": _menus(given)}
        discount = given.delta if discount is None else discount
        given, transitions = _unpadded(given)
    if discount is None and horizon is None:
        raise InvalidGame("give a discount or a horizon")
    actions, rewards, matrix = rows_from_arrays(given, transitions)
    ends = np.diff(matrix.indptr) == 0
    layer = make_layer(Spaces(actions, **labels), rewards, matrix, terminating=terminating, ends=ends, copy=False)
    return Game([layer], 1.0 if discount is None else discount, horizon, initial)


def policy_from_sgamesolver(game: Game, profile: StrategyProfile | ArrayLike) -> Policy:
    """A policy from sgamesolver's answer.

    Parameters
    ----------
    game : Game
        The same game.
    profile : StrategyProfile or array_like, shape (states, players, actions)
        Such as `homotopy.equilibrium`, or its array, which is padded with NaN. It may list the actions that the game
        left out as unavailable, if it does not play them.
    """
    strategies: Any = getattr(profile, "strategies", profile)
    spaces = spaces_of(game)
    if spaces.original_actions is None:
        return Policy.product(game, strategies)
    padded = as_numbers(strategies, "the strategies", InvalidPolicy)
    if padded.ndim != 3 or padded.shape[:2] != spaces.actions.shape:
        raise InvalidPolicy(f"the strategies must have shape (states, players, actions), not {padded.shape}")
    if ((~np.isnan(padded)).sum(axis=2) == spaces.actions).all() or padded.shape[2] <= spaces.original_actions.max():
        return Policy.product(game, padded)  # it lists only the available actions
    by_choice = padded.reshape(spaces.actions.size, -1)
    available = np.arange(len(by_choice)).repeat(spaces.actions.ravel()), spaces.original_actions
    marginals, by_choice[available] = by_choice[available], 0
    faults = Faults(InvalidPolicy)
    faults.add(
        np.flatnonzero((by_choice > _NEVER_PLAYED).any(axis=1)),
        lambda choice: (
            f"{spaces.describe_choice(choice)} plays action number {np.nanargmax(by_choice[choice])}, "
            "which is not available"
        ),
    )
    faults.raise_any()
    return Policy.from_marginals(game, marginals)


def _unpadded(model: SGame) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """An `SGame` pads every player's axis to the largest number of actions."""
    boxes = [tuple(map(slice, counts)) for counts in model.nums_actions]
    return (
        [payoffs[:, *box] for payoffs, box in zip(model.u, boxes, strict=True)],
        [moves[box] for moves, box in zip(model.phi, boxes, strict=True)],
    )


def _menus(model: SGame) -> Callable[[int], Menus]:
    """Its lists of action labels may be longer than the player's actions."""
    return lambda state: [
        labels[:count] for labels, count in zip(model.action_labels[state], model.nums_actions[state], strict=True)
    ]
