"""pymdptoolbox's arrays and solver objects. The library itself is not needed."""

from typing import Any

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidGame
from markovgames.model.game import Game
from markovgames.model.validation import as_numbers


def from_mdptoolbox(
    transitions: Any,
    rewards: Any = None,
    discount: float | None = None,
    *,
    horizon: int | None = None,
    initial: Any = None,
    terminating: bool = False,
) -> Game:
    """From one of its solver objects, or from P, R and the discount.

    P is (actions, states, states), or a list of matrices, dense or sparse. R is (states,), (states, actions), or
    like P, with a reward for each successor.
    """
    if rewards is None:
        model = transitions
        if not hasattr(model, "P"):
            raise InvalidGame(f"expected a pymdptoolbox solver, or P and R, not one {type(model).__name__}")
        if hasattr(model, "N"):  # FiniteHorizon, whose last column of values is the terminal reward
            if model.V[:, -1].any():
                raise InvalidGame("FiniteHorizon's terminal rewards h are not supported; use Game.from_steps")
            horizon = model.N if horizon is None else horizon
        discount = model.discount if discount is None else discount
        transitions, rewards = model.P, np.column_stack(model.R)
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
    entries = moves.tocoo()
    return Game.from_outcomes(actions, entries.row, entries.col, entries.data, paid[entries.coords], **options)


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
    if table.shape not in ((states,), (states, actions)):
        raise InvalidGame(
            f"R must be {(states,)}, {(states, actions)} or {(actions, states, states)}, not {table.shape}"
        )
    return np.broadcast_to(table.reshape(states, -1), (states, actions)).ravel()
