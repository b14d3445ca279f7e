"""Layers whose rewards depend on the successor."""

from typing import Any

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidGame
from markovgames.model.layer import Layer, make_layer
from markovgames.model.noise import Outcomes
from markovgames.model.runs import frozen, starts_of
from markovgames.model.spaces import Spaces
from markovgames.model.validation import ROUNDING, SUM_TOLERANCE, Faults, as_numbers


def layer_from_outcomes(
    spaces: Spaces, rows: Any, successors: Any, probabilities: Any, rewards: Any, terminating: bool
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
    faults.add_where((rows < 0) | (rows >= spaces.num_rows), lambda k: f"outcome {k}: there is no row {rows[k]}")
    faults.raise_any()
    rows = rows.astype(np.int64)
    faults.add_where(
        (successors < -1) | (successors >= spaces.num_states),
        lambda k: f"{spaces.describe_row(rows[k])}: there is no state {successors[k]}",
    )
    faults.add_where(
        ~(np.isfinite(probabilities) & (probabilities >= 0)),
        lambda k: f"{spaces.describe_row(rows[k])}: {probabilities[k]:g} is not a probability",
    )
    faults.raise_any()

    sums = np.bincount(rows, probabilities, spaces.num_rows)
    off = (sums > 1 + ROUNDING) | ((sums < 1 - ROUNDING) & (not terminating))
    faults.add_where(
        off & (abs(sums - 1) > SUM_TOLERANCE),
        lambda row: f"{spaces.describe_row(row)}: the probabilities sum to {sums[row]:.9g}, not 1",
    )
    faults.raise_any()
    probabilities /= np.where(off, sums, 1.0)[rows]

    means = np.stack([np.bincount(rows, probabilities * column, spaces.num_rows) for column in rewards.T], axis=1)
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
    return make_layer(spaces, means, transitions, terminating=True, noise=Outcomes(*map(frozen, table)), copy=False)
