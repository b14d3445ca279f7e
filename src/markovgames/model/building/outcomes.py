"""Layers whose rewards depend on the successor."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from markovgames.errors import InvalidGame
from markovgames.model.availability import remove_unavailable
from markovgames.model.layer import Layer, make_layer, rescaling
from markovgames.model.noise import Outcomes
from markovgames.model.runs import frozen, starts_of
from markovgames.model.spaces import Spaces
from markovgames.model.validation import Faults, as_numbers


def layer_from_outcomes(
    spaces: Spaces,
    rows: ArrayLike,
    successors: ArrayLike,
    probabilities: ArrayLike,
    rewards: ArrayLike,
    terminating: bool,
) -> Layer:
    """Row `rows[k]` leads with `probabilities[k]` to `successors[k]`, or -1 to end, and then pays `rewards[k]`."""
    rows, successors = np.asarray(rows), np.asarray(successors)
    probabilities = as_numbers(probabilities, "probabilities", InvalidGame)
    rewards = as_numbers(rewards, "rewards", InvalidGame)
    rewards = rewards[:, None] if rewards.ndim == 1 else rewards
    if not (rows.ndim == 1 and rows.shape == successors.shape == probabilities.shape) or rewards.shape != (
        len(rows),
        spaces.num_players,
    ):
        raise InvalidGame(
            "rows, successors and probabilities must have shape (outcomes,), and rewards (outcomes, players)"
        )
    if rows.dtype.kind not in "iu" or successors.dtype.kind not in "iu":
        raise InvalidGame("rows and successors must be integers")
    faults = Faults(InvalidGame)
    faults.add_where(
        (rows < 0) | (rows >= spaces.num_rows), lambda k: f"outcome {k}: there is no row {np.take(rows, k)}"
    )
    faults.raise_any()
    rows = rows.astype(np.int64)
    if not np.isfinite(rewards).all():
        # An outcome that cannot happen does not count, unless its row has no others: it may be there only to say −inf.
        counts = (probabilities != 0) | (np.bincount(rows, probabilities != 0, spaces.num_rows) == 0)[rows]
        infinities = np.where(counts[:, None] & ~np.isfinite(rewards), rewards, 0)
        new_rows = np.arange(spaces.num_rows)
        if infinities.any():
            spaces, kept = remove_unavailable(spaces, _row_sums(spaces, rows, infinities), spaces.describe_row)
            new_rows[:], new_rows[kept] = -1, np.arange(len(kept))
        left = counts & (new_rows[rows] >= 0)
        return layer_from_outcomes(
            spaces, new_rows[rows[left]], successors[left], probabilities[left], rewards[left], terminating
        )
    faults.add_where(
        (successors < -1) | (successors >= spaces.num_states),
        lambda k: f"{spaces.describe_row(rows[k])}: there is no state {successors[k]}",
    )
    faults.add_where(
        ~(np.isfinite(probabilities) & (probabilities >= 0)),
        lambda k: f"{spaces.describe_row(rows[k])}: {probabilities[k]:g} is not a probability",
    )
    faults.raise_any()

    divisors, rescaled = rescaling(np.bincount(rows, probabilities, spaces.num_rows), terminating, spaces.describe_row)
    if rescaled:
        probabilities /= divisors[rows]

    means = _row_sums(spaces, rows, probabilities[:, None] * rewards)
    goes_on = successors >= 0
    transitions = sparse.csr_array(
        (probabilities[goes_on], (rows[goes_on], successors[goes_on])), (spaces.num_rows, spaces.num_states)
    )
    order = np.argsort(rows, kind="stable")
    table = (
        starts_of(np.bincount(rows, minlength=spaces.num_rows)),
        successors[order].astype(np.int32),
        probabilities[order],
        rewards[order],
    )
    layer = make_layer(spaces, means, transitions, terminating=True, noise=Outcomes(*map(frozen, table)), copy=False)
    return replace(layer, rescaled=rescaled)


def _row_sums(spaces: Spaces, rows: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """(rows, players) from (outcomes, players)."""
    return np.stack([np.bincount(rows, column, spaces.num_rows) for column in rewards.T], axis=1)
