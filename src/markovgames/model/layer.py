"""The rewards and transitions of one step, checked and frozen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from markovgames.errors import InvalidGame, TooLarge
from markovgames.model.availability import describe_reward, remove_unavailable
from markovgames.model.copies import Immutable
from markovgames.model.noise import Bernoulli, Gaussian, Noise, Outcomes
from markovgames.model.runs import frozen, run_of
from markovgames.model.sampler import draw_entries
from markovgames.model.spaces import MOST_ROWS, Spaces
from markovgames.model.validation import ROUNDING, SUM_TOLERANCE, Faults, as_numbers
from markovgames.runtime.memory import require_memory

Matrix: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix

# The share of a value by which rescaling rows may change it. Thirds typed as 0.33333 pass up to a discount of 0.99.
_RESCALING_TOLERANCE = 1e-3


class Rescaled(NamedTuple):
    """Of the rows whose probabilities were rescaled to sum to 1, the one that was farthest off."""

    row: str  # as messages name it
    total: float

    def require_harmless(self, effective_horizon: float) -> None:
        """Each step after the first compounds the difference between the row as it was given and as it is now."""
        if abs(self.total - 1) * (effective_horizon - 1) > _RESCALING_TOLERANCE:
            raise InvalidGame(
                f"{self.row}: the probabilities sum to {self.total:.15g}, not 1, which matters when play counts for "
                f"{effective_horizon:,.0f} steps; give them more exactly{_ending_advice(self.total)}"
            )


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
    rescaled: Rescaled | None = None

    @cached_property
    def arrays(self) -> LayerArrays:
        matrix = self.transitions
        starts, successors = matrix.indptr.view(np.uint32), matrix.indices.view(np.uint32)
        arrays = (self.spaces.actions, self.spaces.row_starts, self.rewards, starts, successors, matrix.data)
        return LayerArrays(*map(frozen, arrays))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays)

    def q_values(self, discount: np.ndarray, later: np.ndarray) -> np.ndarray:
        """(rows, players) the reward plus the discounted mean of `later` (states, players) over the successors."""
        return self.rewards + discount * (self.transitions @ later)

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
    rewards: ArrayLike,
    transitions: Matrix,
    *,
    terminating: bool = False,
    ends: np.ndarray | None = None,
    noise: Noise | None = None,
    describe_row: Callable[[int], str] | None = None,
    copy: bool = True,
) -> Layer:
    """Check and freeze one step's arrays. Without `copy`, the caller gives them up.

    `ends` is each row's stated probability of ending the game. With `terminating`, all that a row lacks ends it.
    If some actions are unavailable, the layer's spaces are without them.
    """
    describe = describe_row or spaces.describe_row
    rows = spaces.num_rows
    given: Any = transitions
    if not sparse.issparse(given):
        given = as_numbers(given, "transitions", InvalidGame, copy=False)
    if given.shape != (rows, spaces.num_states):
        raise InvalidGame(
            f"transitions must have shape (rows, states) = {(rows, spaces.num_states)}, not {given.shape}"
        )
    entries = given.nnz if sparse.issparse(given) else int(np.count_nonzero(given))
    require_table(rows, spaces.num_players, entries, copies=copy)
    rewards = as_numbers(rewards, "rewards", InvalidGame, copy)
    if rewards.shape == (rows,) and spaces.num_players == 1:
        rewards = rewards[:, None]
    if rewards.shape != (rows, spaces.num_players):
        raise InvalidGame(
            f"rewards must have shape (rows, players) = {(rows, spaces.num_players)}, not {rewards.shape}"
        )
    matrix = _as_csr(given, copy)
    is_finite = np.isfinite(rewards).all()
    if not is_finite and -np.inf in rewards:
        spaces, kept = remove_unavailable(spaces, rewards, describe)
        if isinstance(noise, Gaussian) and np.shape(noise.std) == rewards.shape:
            noise = Gaussian(np.asarray(noise.std)[kept])
        return make_layer(
            spaces,
            rewards[kept],
            matrix[kept],
            terminating=terminating,
            ends=None if ends is None else ends[kept],
            noise=noise,
            describe_row=lambda row: describe(kept[row]),
            copy=False,
        )

    faults = Faults(InvalidGame)
    if not is_finite:
        faults.add_where(~np.isfinite(rewards), lambda at: describe_reward(spaces, rewards, at, describe))
    _check_probabilities(spaces, matrix, ends, describe, faults)
    noise = _check_noise(noise, rewards, describe, faults)
    faults.raise_any()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    sums = matrix @ np.ones(spaces.num_states)
    divisors, rescaled = rescaling(sums if ends is None else sums + ends, terminating, describe)
    if rescaled:
        matrix.data /= np.repeat(divisors, np.diff(matrix.indptr))
        sums /= divisors
    for array in (matrix.data, matrix.indices, matrix.indptr):
        frozen(array)
    can_terminate, largest = bool(sums.min() < 1 - ROUNDING), float(sums.max())
    largest = largest if largest < 1 - ROUNDING else 1.0
    return Layer(spaces, frozen(rewards), matrix, noise, can_terminate, largest, rescaled)


def rescaling(
    totals: np.ndarray, terminating: bool, describe: Callable[[int], str]
) -> tuple[np.ndarray, Rescaled | None]:
    """What to divide each row's probabilities by, given their `totals`, and the row that is farthest from 1, if any.

    A row that is clearly off is refused here. Whether the others matter depends on the discount, so `Game` judges it.
    """
    rows = np.flatnonzero((totals > 1 + ROUNDING) | ((totals < 1 - ROUNDING) & (not terminating)))
    if not len(rows):
        return np.broadcast_to(1.0, totals.shape), None
    errors = abs(totals[rows] - 1)
    faults = Faults(InvalidGame)
    faults.add(
        rows[errors > SUM_TOLERANCE + ROUNDING],
        lambda row: f"{describe(row)}: the probabilities sum to {totals[row]:.9g}, not 1{_ending_advice(totals[row])}",
    )
    faults.raise_any()
    divisors, worst = np.ones_like(totals), rows[errors.argmax()]
    divisors[rows] = totals[rows]
    return divisors, Rescaled(describe(worst), float(totals[worst]))


def _ending_advice(total: float) -> str:
    return "; if the rest ends the game, pass terminating=True (--terminating)" if total < 1 else ""


def _as_csr(transitions: Matrix, copy: bool) -> sparse.csr_array:
    given = sparse.csr_array(transitions)
    try:
        given.check_format(full_check=True)
    except ValueError as cause:
        raise InvalidGame(f"transitions is a broken sparse matrix, or names an unknown state: {cause}") from None
    indices, starts = (array.astype(np.int32, copy=copy) for array in (given.indices, given.indptr))
    return sparse.csr_array((as_numbers(given.data, "transitions", InvalidGame, copy), indices, starts), given.shape)


def _check_probabilities(
    spaces: Spaces, matrix: sparse.csr_array, ends: np.ndarray | None, describe: Callable[[int], str], faults: Faults
) -> None:
    def bad_probability(entry: int) -> str:
        successor = spaces.describe_state(matrix.indices[entry])
        return f"{describe(run_of(matrix.indptr, entry))}: the probability of {successor} is {matrix.data[entry]:g}"

    if ends is not None:
        faults.add_where(~(ends >= -1e-15), lambda row: f"{describe(row)}: {ends[row]:g} is not a probability")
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
