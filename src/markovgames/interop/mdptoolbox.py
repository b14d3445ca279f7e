"""pymdptoolbox's arrays and solver objects. The library itself is not needed."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from markovgames.errors import InvalidGame
from markovgames.model.game import Game
from markovgames.model.layer import Matrix
from markovgames.model.validation import as_numbers


class Solver(Protocol):
    """What is read of a pymdptoolbox solver."""

    P: Any
    R: Any
    discount: float


def from_mdptoolbox(
    transitions: Solver | Sequence[Matrix] | np.ndarray,
    rewards: Matrix | Sequence[Matrix] | None = None,
    discount: float | None = None,
    *,
    horizon: int | None = None,
    initial: ArrayLike | None = None,
    terminating: bool = False,
) -> Game:
    """A game from one of pymdptoolbox's solver objects, or from P, R and the discount.

    Parameters
    ----------
    transitions : solver, or P
        P is (actions, states, states), or a list of matrices, dense or sparse.
    rewards : R, optional
        (states,), (states, actions), or like P, with a reward for each successor. A tuple of vectors, as solvers keep
        R, has one for each action. An action whose reward is −inf is left out, and the others keep their numbers as
        labels.
    discount, horizon, initial, terminating : optional
        As for `Game`. They replace the solver's.
    """
    if rewards is None:
        model: Any = transitions
        if not hasattr(model, "P"):
            raise InvalidGame(f"expected a pymdptoolbox solver, or P and R, not one {type(model).__name__}")
        if hasattr(model, "N"):  # FiniteHorizon, whose last column of values is the terminal reward
            if model.V[:, -1].any():
                raise InvalidGame("FiniteHorizon's terminal rewards h are not supported; use Game.from_steps")
            horizon = model.N if horizon is None else horizon
        discount = model.discount if discount is None else discount
        transitions, rewards = model.P, model.R  # QLearning keeps R as it was given
    if discount is None and horizon is None:
        raise InvalidGame("give a discount or a horizon")
    moves = _rows_by_state(transitions, "P")
    rows, states = moves.shape
    actions = np.full((states, 1), rows // states)
    options: dict[str, Any] = {
        "discount": 1.0 if discount is None else discount,
        "horizon": horizon,
        "initial": initial,
        "terminating": terminating,
    }
    if not _has_matrices(rewards):
        return Game.from_rows(actions, _row_rewards(rewards, states, rows // states), moves, **options)
    paid = _rows_by_state(rewards, "R")
    if paid.shape != moves.shape:
        raise InvalidGame(
            f"R is for {paid.shape[0] // paid.shape[1]} actions and {paid.shape[1]} states, "
            f"and P for {rows // states} and {states}"
        )
    # An unavailable action may have no transitions, and then needs an outcome to pay its −inf.
    entries, empty = moves.tocoo(), np.flatnonzero(np.diff(moves.indptr) == 0)
    unavailable = np.unique(empty[(marks := paid[empty].tocoo()).row[marks.data == -np.inf]])
    return Game.from_outcomes(
        actions,
        np.append(entries.row, unavailable),
        np.pad(entries.col, (0, len(unavailable))),
        np.pad(entries.data, (0, len(unavailable))),
        np.append(paid[entries.coords], np.full(len(unavailable), -np.inf)),
        **options,
    )


def _has_matrices(given: Any) -> bool:
    """Whether `given` holds a matrix for each action."""
    return not sparse.issparse(given) and hasattr(given, "__len__") and len(given) > 0 and np.ndim(given[0]) == 2


def _rows_by_state(matrices: Any, name: str) -> sparse.csr_array:
    """(states × actions, states), from a square matrix for each action."""
    if not _has_matrices(matrices):
        raise InvalidGame(f"{name} must be (actions, states, states), or a list with a matrix for each action")
    states = np.shape(matrices[0])[-1]
    blocks = []
    for action, matrix in enumerate(matrices):
        block = matrix if sparse.issparse(matrix) else as_numbers(matrix, f"{name}[{action}]", InvalidGame, copy=False)
        if block.shape != (states, states) or states == 0:
            raise InvalidGame(f"{name}[{action}] must be (states, states) = {(states, states)}, not {block.shape}")
        blocks.append(sparse.csr_array(block))
    return sparse.vstack(blocks, format="csr")[np.arange(len(blocks) * states).reshape(-1, states).T.ravel()]


def _row_rewards(rewards: Any, states: int, actions: int) -> np.ndarray:
    table = as_numbers(rewards.toarray() if sparse.issparse(rewards) else rewards, "R", InvalidGame, copy=False)
    if table.shape == (actions, states) and isinstance(rewards, tuple | list) and isinstance(rewards[0], np.ndarray):
        if states == actions and isinstance(rewards, list) and (table != table.T).any():
            raise InvalidGame(
                f"R is a list of {states} vectors, which may be one for each state or one for each action; "
                "pass an array of shape (states, actions)"
            )
        table = table.T
    if table.shape not in ((states,), (states, actions)):
        raise InvalidGame(
            f"R must be {(states,)}, {(states, actions)} or {(actions, states, states)}, not {table.shape}"
        )
    return np.broadcast_to(table.reshape(states, -1), (states, actions)).ravel()
