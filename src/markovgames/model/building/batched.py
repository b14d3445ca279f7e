"""Finding the states that a NumPy model reaches, many rows at a time. States are vectors of integers."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidGame
from markovgames.model.building.functions import Actions, refuse_more_states
from markovgames.model.layer import Layer, make_layer, require_table
from markovgames.model.noise import Noise
from markovgames.model.runs import frozen, ranges, starts_of
from markovgames.model.spaces import Spaces
from markovgames.model.validation import as_numbers
from markovgames.runtime.compilation import kernel, uint64
from markovgames.runtime.progress import report_progress

_ROWS_PER_CALL = 1 << 16
_NUMBERS_PER_CALL = 1 << 22  # in the next states that a call returns


@kernel
def _look_up(
    vectors: np.ndarray,
    wanted: np.ndarray,
    known: np.ndarray,
    count: int,
    slots: np.ndarray,
    numbers: np.ndarray,
) -> int:
    """Number each wanted vector, appending new ones to the `count` in `known`. `slots` is an open hash table."""
    mask = uint64(len(slots) - 1)
    for index in range(len(vectors)):
        if not wanted[index]:
            numbers[index] = 0
            continue
        code = uint64(0)
        for entry in vectors[index]:
            code = (code ^ uint64(entry)) * uint64(0x9E3779B97F4A7C15)
            code ^= code >> uint64(29)
        while True:
            number = slots[code & mask]
            if number < 0:
                number = slots[code & mask] = count
                count += 1
                for axis in range(vectors.shape[1]):
                    known[number, axis] = vectors[index, axis]
            same = True
            for axis in range(vectors.shape[1]):
                same &= known[number, axis] == vectors[index, axis]
            if same:
                break
            code += uint64(1)
        numbers[index] = number
    return count


class _StateNumbers:
    """Numbers integer vectors in order of first appearance."""

    def __init__(self, width: int) -> None:
        self.count = 0
        self._known = np.empty((0, width), np.int64)
        self._slots = np.empty(0, np.int32)

    @property
    def vectors(self) -> np.ndarray:
        return self._known[: self.count]

    def number(self, vectors: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if self.count + len(vectors) > len(self._known):
            old, capacity = self.vectors, 1 << (self.count + len(vectors)).bit_length()
            self._known, self._slots = (
                np.empty((capacity, old.shape[1]), np.int64),
                np.full(2 * capacity, -1, np.int32),
            )
            self.count = 0
            self.number(old, np.ones(len(old), bool))
        numbers = np.empty(len(vectors), np.int32)
        vectors = frozen(np.ascontiguousarray(vectors, np.int64).view())
        self.count = _look_up(vectors, wanted, self._known, self.count, self._slots, numbers)
        return numbers


def explore_in_batches(
    starts: Iterable[Hashable],
    actions: Actions,
    step: Callable[[np.ndarray, np.ndarray], Any],
    *,
    players: Iterable[Hashable] | None,
    terminating: bool,
    noise: Noise | None,
    max_states: int,
) -> Layer:
    """Breadth-first search from `starts`, which become the first states."""
    first = _as_integers(list(starts), "the start states")
    state_shape = first.shape[1:]
    numbers = _StateNumbers(first[0].size)
    numbers.number(first.reshape(len(first), -1), np.ones(len(first), bool))
    menus: Any = [] if callable(actions) else actions
    fixed = [range(menu) if np.ndim(menu) == 0 else tuple(menu) for menu in menus]
    blocks = []
    done = rows = entries = 0
    most_states = most_rows = 1
    while done < numbers.count:
        states = numbers.vectors[done : done + most_states].reshape(-1, *state_shape).copy()
        block = _block_spaces(
            actions(states.copy()) if callable(actions) else [len(menu) for menu in fixed], len(states)
        )
        # These states may have more joint actions than those before them, by which their number was chosen.
        if (fitting := max(1, int((block.joint_counts.cumsum() <= most_rows).sum()))) < len(states):
            states, block = states[:fitting], Spaces(block.actions[:fitting])
        rows += block.num_rows
        require_table(rows, block.num_players, max(rows, entries), copies=1)
        sizes = np.diff(block.row_starts)
        owners = np.repeat(np.arange(len(states)), sizes)
        joint_actions = block.split_joints(owners, ranges(np.zeros_like(sizes), sizes))
        rewards, successors, probabilities = _read_step(step(states[owners], joint_actions), block, state_shape)
        possible = probabilities != 0
        if not np.isfinite(rewards).all():  # such rows will be removed or refused, so they lead nowhere
            possible &= np.isfinite(rewards).all(axis=1, keepdims=True)
        numbered = numbers.number(successors, possible.ravel())[possible.ravel()]
        if numbers.count > max_states:
            raise refuse_more_states(max_states)
        blocks.append([block.actions, rewards, probabilities[possible], numbered, possible.sum(axis=1)])
        done, entries = done + len(states), entries + len(numbered)
        most_rows = min(_ROWS_PER_CALL, _NUMBERS_PER_CALL * block.num_rows // max(1, successors.size))
        most_states = max(1, most_rows // block.most_joints)
        report_progress("exploring states", done, numbers.count)

    if len({block[0].shape[1] for block in blocks}) > 1:
        raise InvalidGame("actions must give the same number of players for all states")
    # Popping frees each kind of array before the next is joined.
    counts, rewards, probabilities, numbered, sizes = (
        np.concatenate([block.pop(0) for block in blocks]) for _ in range(5)
    )
    labels = zip(*numbers.vectors.T.tolist(), strict=True) if state_shape else numbers.vectors[:, 0].tolist()
    spaces = Spaces(counts, states=labels, players=players, action_labels=fixed or None)
    require_table(rows, spaces.num_players, entries, copies=0)
    transitions = sparse.csr_array((probabilities, numbered, starts_of(sizes).astype(np.int32)), (rows, done))
    return make_layer(spaces, rewards, transitions, terminating=terminating, ends=sizes == 0, noise=noise, copy=False)


def _as_integers(values: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as cause:
        raise InvalidGame(f"{name} must be a rectangular array: {cause}") from None
    if array.dtype.kind not in "iub":
        raise InvalidGame(f"{name} of a batched model must be integers, not {array.dtype}")
    return array


def _block_spaces(counts: Any, states: int) -> Spaces:
    counts = _as_integers(counts, "the action counts")
    if counts.ndim not in (1, 2) or (counts.ndim == 2 and len(counts) != states) or counts.min(initial=1) < 1:
        raise InvalidGame(
            f"actions must give counts of at least 1, shaped (states, players) = ({states}, ...), not {counts!r}"
        )
    return Spaces(np.broadcast_to(counts, (states, counts.shape[-1])))


def _read_step(result: Any, block: Spaces, state_shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rewards (rows, players), successors (rows × k, width) and probabilities (rows, k)."""
    rows, players = block.num_rows, block.num_players
    if not isinstance(result, tuple) or len(result) not in (2, 3):
        raise InvalidGame("a batched step must return (rewards, next states) or (rewards, next states, probabilities)")
    rewards = as_numbers(result[0], "the rewards", InvalidGame)
    successors = _as_integers(result[1], "the next states")
    if len(result) == 2:
        probabilities, expected = np.ones((rows, 1)), (rows, *state_shape)
    else:
        probabilities = as_numbers(result[2], "the probabilities", InvalidGame, copy=False)
        if probabilities.ndim == 0 or probabilities.shape[:-1] not in ((), (rows,)):
            raise InvalidGame(f"step's probabilities must have shape (k,) or ({rows}, k), not {probabilities.shape}")
        probabilities = np.broadcast_to(probabilities, (rows, probabilities.shape[-1]))
        expected = (*probabilities.shape, *state_shape)
    if successors.shape != expected:
        raise InvalidGame(f"step's next states must have shape {expected}, not {successors.shape}")
    if rewards.shape != (rows, players) and (players, rewards.shape) != (1, (rows,)):
        raise InvalidGame(f"step's rewards must have shape (rows, players) = {(rows, players)}, not {rewards.shape}")
    return rewards.reshape(rows, players), successors.reshape(probabilities.size, -1), probabilities
