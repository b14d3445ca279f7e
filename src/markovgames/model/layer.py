"""The rewards and transitions of one step, checked and frozen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidGame, TooLarge
from markovgames.model.copies import Immutable
from markovgames.model.noise import Bernoulli, Gaussian, Noise, Outcomes
from markovgames.model.runs import frozen, run_of
from markovgames.model.sampler import draw_entries
from markovgames.model.spaces import MOST_ROWS, Spaces
from markovgames.model.validation import ROUNDING, SUM_TOLERANCE, Faults, as_numbers
from markovgames.runtime.memory import require_memory


class LayerArrays(NamedTuple):
    """A layer as kernels read it. Unsigned indices spare Numba's test for negative ones."""

    actions: np.ndarray  # (states, players)
    row_starts: np.ndarray  # (states + 1,)
    rewards: np.ndarray  # (rows, players)
    starts: np.ndarray  # (rows + 1,) into the next two
    successors: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Layer(Immutable):
    spaces: Spaces
    rewards: np.ndarray  # (rows, players) means
    transitions: sparse.csr_array  # (rows, states)
    noise: Noise | None
    can_terminate: bool
    largest_sum: float

    @cached_property
    def arrays(self) -> LayerArrays:
        matrix = self.transitions
        starts, successors = matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32)
        arrays = (self.spaces.actions, self.spaces.row_starts, self.rewards, starts, successors, matrix.data)
        return LayerArrays(*map(frozen, arrays))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    @property
    def outcomes(self) -> Outcomes | LayerArrays:
        """What can follow each row, as runs of `successors` and `probabilities`. What a run lacks ends the game."""
        return self.noise if isinstance(self.noise, Outcomes) else self.arrays

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Play each of `rows` once: rewards (n, players) and successors (n,), with -1 where the game ends."""
        outcomes = self.outcomes
        stops = outcomes.starts[rows + 1]
        entries = draw_entries(outcomes.probabilities, outcomes.starts[rows], stops, rng)
        listed, successors = entries < stops, np.full(len(rows), -1)
        successors[listed] = outcomes.successors[entries[listed]]
        return self.draw_rewards(rows, np.where(listed, entries, -1), rng), successors

    def draw_rewards(self, rows: np.ndarray, entries: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(n, players) for `rows` that led to these entries of `outcomes`, with -1 for an end that is not listed."""
        noise, rewards = self.noise, self.rewards[rows]
        if isinstance(noise, Outcomes):
            rewards[:] = 0
            rewards[entries >= 0] = noise.rewards[entries[entries >= 0]]
        elif isinstance(noise, Bernoulli):
            rewards = np.where(rng.uniform(noise.low, noise.high, rewards.shape) < rewards, noise.high, noise.low)
        elif isinstance(noise, Gaussian):
            rewards = rng.normal(rewards, np.broadcast_to(noise.std, self.rewards.shape)[rows])
        return rewards


def require_table(rows: float, players: int, entries: float, copies: float = 1) -> None:
    """Refuse a table that is past the limits, or `copies` of which do not fit in memory."""
    what, advice = (
        f"a game of {rows:,.0f} rows and {entries:,.0f} transitions",
        "use fewer states, actions or successors",
    )
    if max(rows, entries) > MOST_ROWS:
        raise TooLarge(f"{what} is past the limit of {MOST_ROWS:,} of each; {advice}")
    require_memory(copies * (rows * (8 * players + 4) + 12 * entries) + 24 * rows, what, advice)


def make_layer(
    spaces: Spaces,
    rewards: Any,
    transitions: Any,
    *,
    terminating: bool = False,
    may_end: np.ndarray | bool = False,
    noise: Noise | None = None,
    describe_row: Callable[[int], str] | None = None,
    copy: bool = True,
) -> Layer:
    """Check and freeze one step's arrays. Without `copy`, the caller gives them up.

    `may_end` marks rows that are known to be short on purpose, which `terminating` says of all rows.
    """
    describe = describe_row or spaces.describe_row
    rows = spaces.num_rows
    if not sparse.issparse(transitions):
        transitions = as_numbers(transitions, "transitions", InvalidGame, copy=False)
    if transitions.shape != (rows, spaces.num_states):
        raise InvalidGame(
            f"transitions must have shape (rows, states) = {(rows, spaces.num_states)}, not {transitions.shape}"
        )
    entries = transitions.nnz if sparse.issparse(transitions) else int(np.count_nonzero(transitions))
    require_table(rows, spaces.num_players, entries, copies=copy)
    rewards = as_numbers(rewards, "rewards", InvalidGame, copy)
    if rewards.shape == (rows,) and spaces.num_players == 1:
        rewards = rewards[:, None]
    if rewards.shape != (rows, spaces.num_players):
        raise InvalidGame(
            f"rewards must have shape (rows, players) = {(rows, spaces.num_players)}, not {rewards.shape}"
        )
    matrix = _as_csr(transitions, copy)

    faults = Faults(InvalidGame)
    _check_entries(spaces, rewards, matrix, describe, faults)
    noise = _check_noise(noise, rewards, describe, faults)
    faults.raise_any()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    sums = _rescale_rows(matrix, np.logical_or(terminating, may_end), describe)
    for array in (matrix.data, matrix.indices, matrix.indptr):
        frozen(array)
    largest = float(sums.max())
    return Layer(
        spaces,
        frozen(rewards),
        matrix,
        noise,
        bool(sums.min() < 1 - ROUNDING),
        largest if largest < 1 - ROUNDING else 1.0,
    )


def _as_csr(transitions: Any, copy: bool) -> sparse.csr_array:
    given = sparse.csr_array(transitions)
    try:
        given.check_format(full_check=True)
    except ValueError as cause:
        raise InvalidGame(f"transitions is a broken sparse matrix, or names an unknown state: {cause}") from None
    indices, starts = (array.astype(np.int32, copy=copy) for array in (given.indices, given.indptr))
    return sparse.csr_array((as_numbers(given.data, "transitions", InvalidGame, copy), indices, starts), given.shape)


def _check_entries(
    spaces: Spaces,
    rewards: np.ndarray,
    matrix: sparse.csr_array,
    describe: Callable[[int], str],
    faults: Faults,
) -> None:
    def bad_reward(cell: int) -> str:
        row, player = divmod(cell, spaces.num_players)
        return f"{describe(row)}: the reward of {spaces.describe_player(player)} is {rewards[row, player]}"

    def bad_probability(entry: int) -> str:
        successor = spaces.describe_state(matrix.indices[entry])
        return f"{describe(run_of(matrix.indptr, entry))}: the probability of {successor} is {matrix.data[entry]:g}"

    faults.add_where(~np.isfinite(rewards), bad_reward)
    # One minus a sum of probabilities can round to -1e-16, which means 0.
    if not (matrix.data.min(initial=0) >= 0 and matrix.data.max(initial=0) < np.inf):
        faults.add_where(~(np.isfinite(matrix.data) & (matrix.data >= -1e-15)), bad_probability)
        np.maximum(matrix.data, 0, out=matrix.data)


def _check_noise(
    noise: Noise | None, rewards: np.ndarray, describe: Callable[[int], str], faults: Faults
) -> Noise | None:
    if isinstance(noise, Bernoulli):
        if not -np.inf < noise.low < noise.high < np.inf:
            raise InvalidGame(f"{noise} needs finite low < high")
        outside = np.flatnonzero(((rewards < noise.low) | (rewards > noise.high)).any(axis=1))
        faults.add(outside, lambda row: f"{describe(row)}: the rewards {rewards[row]} cannot be means of {noise}")
    elif isinstance(noise, Gaussian):
        std = as_numbers(noise.std, "std", InvalidGame)
        if std.shape not in ((), rewards.shape[1:], rewards.shape) or not (np.isfinite(std) & (std >= 0)).all():
            raise InvalidGame(
                "Gaussian's std must be finite and at least 0: one number, one for each player, or (rows, players)"
            )
        return Gaussian(frozen(std))
    elif not isinstance(noise, Outcomes | None):
        raise InvalidGame(f"noise must be Bernoulli(...), Gaussian(...) or None, not {noise!r}")
    return noise


def _rescale_rows(matrix: sparse.csr_array, may_be_short: np.ndarray, describe: Callable[[int], str]) -> np.ndarray:
    """Make rows sum to 1, apart from those that may be short and are. Returns the sums."""
    sums = matrix @ np.ones(matrix.shape[1])
    rows = np.flatnonzero((sums > 1 + ROUNDING) | ((sums < 1 - ROUNDING) & ~may_be_short))

    def wrong_sum(row: int) -> str:
        advice = "; if the rest ends the game, pass terminating=True (--terminating)" if sums[row] < 1 else ""
        return f"{describe(row)}: the probabilities sum to {sums[row]:.9g}, not 1{advice}"

    faults = Faults(InvalidGame)
    faults.add(rows[abs(sums[rows] - 1) > SUM_TOLERANCE + ROUNDING], wrong_sum)
    faults.raise_any()
    if len(rows):
        divisors = np.ones_like(sums)
        divisors[rows], sums[rows] = sums[rows], 1.0
        matrix.data /= np.repeat(divisors, np.diff(matrix.indptr))
    return sums
