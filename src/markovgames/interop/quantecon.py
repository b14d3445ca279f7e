"""QuantEcon's `DiscreteDP`, in its product and state-action-pair forms. The library itself is not needed."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from markovgames.certificate.certificate import require_game
from markovgames.errors import InvalidGame, InvalidPolicy
from markovgames.model.game import Game
from markovgames.model.labels import ActionLabels
from markovgames.model.layer import Matrix
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import starts_of
from markovgames.model.validation import Faults, as_numbers


class DiscreteDP(Protocol):
    """What is read of QuantEcon's model."""

    R: Any
    Q: Any
    beta: float
    s_indices: Any
    a_indices: Any


class SolveResult(Protocol):
    sigma: np.ndarray


def from_quantecon(
    model: DiscreteDP | ArrayLike,
    transitions: Matrix | None = None,
    discount: float | None = None,
    s_indices: ArrayLike | None = None,
    a_indices: ArrayLike | None = None,
    *,
    horizon: int | None = None,
    initial: ArrayLike | None = None,
    terminating: bool = False,
) -> Game:
    """A game from a `DiscreteDP`, or from the arguments that build one.

    Parameters
    ----------
    model : DiscreteDP, or R
        R is (states, actions) or (pairs,). An action whose reward is −inf is left out, and the others keep their
        numbers as labels.
    transitions : Q, optional
        (states, actions, states), or (pairs, states), dense or sparse.
    discount : float, optional
        Replaces the model's beta.
    s_indices, a_indices : array_like, shape (pairs,), optional
        The state and action of each pair, in any order.
    horizon, initial, terminating : optional
        As for `Game`.
    """
    if transitions is None:
        given: Any = model
        if not hasattr(given, "s_indices"):
            raise InvalidGame(f"expected a DiscreteDP, or R and Q, not one {type(given).__name__}")
        discount = given.beta if discount is None else discount
        model, transitions, s_indices, a_indices = given.R, given.Q, given.s_indices, given.a_indices
    if discount is None and horizon is None:
        raise InvalidGame("give a discount or a horizon")
    rewards = as_numbers(model, "R", InvalidGame, copy=False)
    if sparse.issparse(transitions):
        moves = sparse.csr_array(transitions)
    else:
        moves = as_numbers(transitions, "Q", InvalidGame, copy=False)
    if s_indices is None and a_indices is None:
        if rewards.ndim != 2 or moves.shape != (*rewards.shape, len(rewards)):
            raise InvalidGame(
                f"without s_indices and a_indices, R must be (states, actions) and Q (states, actions, states), "
                f"not {rewards.shape} and {moves.shape}"
            )
        s_indices, a_indices = np.indices(rewards.shape).reshape(2, -1)
        rewards, moves = rewards.ravel(), moves.reshape(rewards.size, len(rewards))
    states, numbers = _check_pairs(rewards, moves, s_indices, a_indices)

    order = np.lexsort((numbers, states))
    order = order[rewards[order] != -np.inf]
    counts = np.bincount(states[order], minlength=moves.shape[1])
    faults = Faults(InvalidGame)
    faults.add_where(counts == 0, lambda state: f"state {state} has no feasible action")
    faults.raise_any()
    return Game.from_rows(
        counts[:, None],
        rewards[order],
        moves[order],
        discount=1.0 if discount is None else discount,
        horizon=horizon,
        initial=initial,
        terminating=terminating,
        action_labels=_numbered_menus(numbers[order], counts),
    )


def policy_from_quantecon(game: Game, sigma: SolveResult | ArrayLike) -> Policy:
    """A policy from QuantEcon's answer, or from pymdptoolbox's `solver.policy`.

    Parameters
    ----------
    game : Game
        One player, whose actions are labelled by their numbers in the model.
    sigma : result or array_like
        A solver's result, or its action numbers: (states,), or (steps, states) from `backward_induction`.
    """
    require_game(game)
    chosen = np.atleast_2d(np.asarray(getattr(sigma, "sigma", sigma)))
    if game.num_players != 1 or chosen.shape[1:] != (game.num_states,) or chosen.dtype.kind not in "iu":
        raise InvalidPolicy(f"sigma must hold an action number for each of one player's {game.num_states:,} states")
    spaces, counts = game.spaces, game.actions[:, 0]
    states = np.repeat(np.arange(game.num_states), counts)
    numbers = spaces.action_labels.take(states, 0, np.arange(len(states)) - spaces.action_starts[states])
    played = chosen[:, states] == numbers
    faults = Faults(InvalidPolicy)
    faults.add_where(
        ~np.logical_or.reduceat(played, spaces.action_starts[:-1], axis=1),
        lambda cell: f"{spaces.describe_state(cell % game.num_states)} has no action {chosen.flat[cell]}",
    )
    faults.raise_any()
    return Policy.from_marginals(game, played)


def _check_pairs(rewards: np.ndarray, moves: Any, s_indices: Any, a_indices: Any) -> tuple[np.ndarray, np.ndarray]:
    states, numbers = np.asarray(s_indices), np.asarray(a_indices)
    if moves.ndim != 2 or not rewards.shape == states.shape == numbers.shape == moves.shape[:1]:
        raise InvalidGame(
            "R, s_indices and a_indices must be (pairs,) and Q (pairs, states), "
            f"not {rewards.shape}, {states.shape}, {numbers.shape} and {moves.shape}"
        )
    if states.dtype.kind not in "iu" or numbers.dtype.kind not in "iu":
        raise InvalidGame("s_indices and a_indices must be integers")
    faults = Faults(InvalidGame)
    faults.add_where((states < 0) | (states >= moves.shape[1]), lambda k: f"pair {k}: there is no state {states[k]}")
    faults.raise_any()
    return states.astype(np.int64), numbers.astype(np.int64)


def _numbered_menus(numbers: np.ndarray, counts: np.ndarray) -> ActionLabels:
    """The labels of sorted pairs, with no Python for each state where actions count from 0."""
    starts = starts_of(counts)
    if (numbers == np.arange(len(numbers)) - np.repeat(starts[:-1], counts)).all():
        return ActionLabels.numbered(counts[:, None])
    return ActionLabels.collect(([menu.tolist()] for menu in np.split(numbers, starts[1:-1])), 1)
