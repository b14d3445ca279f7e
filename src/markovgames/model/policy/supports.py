"""Joint play stored by its support."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames.model.copies import Immutable
from markovgames.model.runs import frozen, ranges, starts_of
from markovgames.model.sampler import draw_index
from markovgames.model.spaces import Spaces
from markovgames.runtime.compilation import int64, kernel

# Play within this total variation of the product of its marginals counts as independent.
_INDEPENDENT = 1e-9


class SupportArrays(NamedTuple):
    """A list of distributions over joint actions, and which of them is played at each step and state.

    Solvers begin the list with the point masses, so that a pure joint action costs only its entry in `choices`.
    """

    choices: np.ndarray  # (steps, states) uint32
    starts: np.ndarray  # (distributions + 1,) int64, into the next two
    joints: np.ndarray  # uint32, numbered within the state, and distinct within a distribution
    probabilities: np.ndarray  # positive


def support_arrays(
    choices: np.ndarray, starts: np.ndarray, joints: np.ndarray, probabilities: np.ndarray
) -> SupportArrays:
    """The arrays in the one form that kernels are compiled for."""
    return SupportArrays(
        frozen(np.ascontiguousarray(choices, np.uint32)),
        frozen(np.ascontiguousarray(starts, np.int64)),
        frozen(np.ascontiguousarray(joints, np.uint32)),
        frozen(np.ascontiguousarray(probabilities, np.float64)),
    )


def listed_arrays(states: int, starts: np.ndarray, joints: np.ndarray, probabilities: np.ndarray) -> SupportArrays:
    """From one distribution for each step and state, in that order."""
    return support_arrays(np.arange(len(starts) - 1).reshape(-1, states), starts, joints, probabilities)


def list_entries(arrays: SupportArrays, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(starts, joints, probabilities) of the distributions `choices`, one after another."""
    firsts = arrays.starts[choices.ravel()]
    sizes = arrays.starts[1:][choices.ravel()] - firsts
    entries = ranges(firsts, sizes)
    return starts_of(sizes), arrays.joints[entries], arrays.probabilities[entries]


@kernel
def _has_correlation(arrays: SupportArrays, actions: np.ndarray, marginals: np.ndarray) -> bool:
    for step in range(len(arrays.choices)):
        for state in range(len(actions)):
            choice = arrays.choices[step, state]
            first, stop = arrays.starts[choice], arrays.starts[choice + 1]
            if stop - first == 1:
                continue
            marginals[:] = 0.0
            for entry in range(first, stop):
                joint = int64(arrays.joints[entry])
                for player in range(actions.shape[1] - 1, -1, -1):
                    marginals[player, joint % actions[state, player]] += arrays.probabilities[entry]
                    joint //= actions[state, player]
            distance = 0.0
            for entry in range(first, stop):
                joint, product = int64(arrays.joints[entry]), 1.0
                for player in range(actions.shape[1] - 1, -1, -1):
                    product *= marginals[player, joint % actions[state, player]]
                    joint //= actions[state, player]
                distance += max(arrays.probabilities[entry] - product, 0.0)
            if distance > _INDEPENDENT:
                return True
    return False


@dataclass(frozen=True, eq=False, repr=False)
class Supports(Immutable):
    spaces: Spaces
    arrays: SupportArrays

    @classmethod
    def from_steps(cls, spaces: Spaces, steps: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> "Supports":
        """From each step's (starts, joints, probabilities), with one distribution for each state. Repeats add up."""
        starts, joints, probabilities = zip(*steps, strict=True)
        sizes = np.concatenate([np.diff(step) for step in starts])
        entries = np.concatenate(probabilities), np.concatenate(joints), starts_of(sizes)
        merged = sparse.csr_array(entries, (len(sizes), spaces.most_joints))
        merged.sum_duplicates()
        return cls(spaces, listed_arrays(spaces.num_states, merged.indptr, merged.indices, merged.data))

    @property
    def num_steps(self) -> int:
        return len(self.arrays.choices)

    def supports(self, step: int) -> SupportArrays:
        """Arrays whose `choices[min(step, len(choices) - 1)]` is the play at `step`."""
        return self.arrays

    def is_correlated(self) -> bool:
        spaces = self.spaces
        return not spaces.is_turn_based and _has_correlation(
            self.arrays, spaces.actions, np.empty((spaces.num_players, max(spaces.most_actions)))
        )

    def _entries(self, state: int, step: int) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        choice = int(self.arrays.choices[step, state])
        run = slice(*self.arrays.starts[choice : choice + 2])
        return np.unravel_index(self.arrays.joints[run], self.spaces.actions[state]), self.arrays.probabilities[run]

    def joint(self, state: int, step: int) -> np.ndarray:
        actions, probabilities = self._entries(state, step)
        table = np.zeros(self.spaces.actions[state])
        table[actions] = probabilities
        return table

    def marginal(self, state: int, player: int, step: int) -> np.ndarray:
        actions, probabilities = self._entries(state, step)
        return np.bincount(actions[player], probabilities, self.spaces.actions[state, player])

    def marginals(self, step: int) -> np.ndarray:
        """A probability for each state, player and action, laid out by `spaces.action_starts`."""
        spaces = self.spaces
        starts, joints, probabilities = list_entries(self.arrays, self.arrays.choices[step])
        states = np.repeat(np.arange(spaces.num_states), np.diff(starts))
        cells = spaces.action_starts[:-1].reshape(spaces.actions.shape)[states] + spaces.split_joints(states, joints)
        return np.bincount(cells.ravel(), np.repeat(probabilities, spaces.num_players), spaces.action_starts[-1])

    def sample(self, state: int, rng: np.random.Generator, step: int) -> tuple[int, ...]:
        actions, probabilities = self._entries(state, step)
        entry = draw_index(probabilities, rng.random())
        return tuple(int(own[entry]) for own in actions)
