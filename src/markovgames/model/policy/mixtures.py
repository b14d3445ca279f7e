"""Joint play stored as mixtures of products, which never needs a table of joint actions."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from markovgames.errors import InvalidPolicy
from markovgames.model.copies import Immutable
from markovgames.model.policy.supports import SupportArrays, Supports, listed_arrays
from markovgames.model.runs import frozen, ranges, run_of, starts_of
from markovgames.model.sampler import draw_index
from markovgames.model.spaces import MOST_ROWS, Spaces
from markovgames.model.validation import normalise_runs
from markovgames.runtime.compilation import kernel
from markovgames.runtime.memory import require_memory


class MixtureArrays(NamedTuple):
    """A cell is step × states + state. Each cell has components, and each component a strategy for each player."""

    starts: np.ndarray  # (cells + 1,) each cell's components
    weights: np.ndarray  # (components,)
    offsets: np.ndarray  # (cells + 1,) each cell's place in `strategies`
    strategies: np.ndarray  # flat: by cell, component, player and action


@kernel
def _expand(
    mixtures: MixtureArrays,
    actions: np.ndarray,
    first_cell: int,
    product: np.ndarray,
    starts: np.ndarray,
    joints: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    """List the joint actions that one step plays with positive probability."""
    used = starts[0] = 0
    for state in range(len(actions)):
        cell = first_cell + state
        offset, size = mixtures.offsets[cell], 1
        for component in range(mixtures.starts[cell], mixtures.starts[cell + 1]):
            product[0], size = mixtures.weights[component], 1
            for count in actions[state]:
                for prefix in range(size - 1, -1, -1):
                    mass = product[prefix]
                    for action in range(count):
                        product[prefix * count + action] = mass * mixtures.strategies[offset + action]
                size *= count
                offset += count
            for joint in range(size):
                earlier = probabilities[used + joint] if component > mixtures.starts[cell] else 0.0
                probabilities[used + joint] = earlier + product[joint]
        for joint in range(size):
            mass = probabilities[starts[state] + joint]
            if mass > 0:
                joints[used], probabilities[used] = joint, mass
                used += 1
        starts[state + 1] = used


@dataclass(frozen=True, eq=False, repr=False)
class Mixtures(Immutable):
    spaces: Spaces
    arrays: MixtureArrays

    @classmethod
    def checked(cls, spaces: Spaces, components: np.ndarray, weights: np.ndarray, strategies: np.ndarray) -> "Mixtures":
        """From `components` (steps, states), which counts them, and flat float arrays that the caller gives up."""
        starts, offsets = starts_of(components), starts_of(components * spaces.actions.sum(axis=1))
        if weights.shape != (starts[-1],) or strategies.shape != (offsets[-1],):
            raise InvalidPolicy(
                f"expected {starts[-1]:,} weights and {offsets[-1]:,} probabilities, got {weights.size:,} "
                f"and {strategies.size:,}"
            )

        def describe_strategy(run: int) -> str:
            component, player = divmod(run, spaces.num_players)
            cell = run_of(starts, component)
            place = f", component {component - starts[cell]}" if components.flat[cell] > 1 else ""
            return f"{describe_cell(spaces, cell, len(components))}{place}, {spaces.describe_player(player)}"

        normalise_runs(
            weights,
            starts,
            lambda cell: f"{describe_cell(spaces, cell, len(components))}, weights",
            InvalidPolicy,
        )
        states = np.repeat(np.arange(components.size) % spaces.num_states, components.ravel())
        normalise_runs(strategies, starts_of(spaces.actions[states]), describe_strategy, InvalidPolicy)
        return cls(spaces, MixtureArrays(*map(frozen, (starts, weights, offsets, strategies))))

    @property
    def num_steps(self) -> int:
        return (len(self.arrays.starts) - 1) // self.spaces.num_states

    def supports(self, step: int) -> SupportArrays:
        """One step's play, expanded over joint actions."""
        return self._last_supports if step >= self.num_steps - 1 else self._expand_step(step)

    @cached_property
    def _last_supports(self) -> SupportArrays:
        return self._expand_step(self.num_steps - 1)

    def _expand_step(self, step: int) -> SupportArrays:
        spaces, rows = self.spaces, self.spaces.num_rows
        require_memory(12 * rows, f"listing a policy's {rows:,} joint actions", "use its marginals or samples")
        starts, joints, probabilities = (
            np.empty(spaces.num_states + 1, np.int64),
            np.empty(rows, np.uint32),
            np.empty(rows),
        )
        _expand(
            self.arrays,
            spaces.actions,
            step * spaces.num_states,
            np.empty(spaces.most_joints),
            starts,
            joints,
            probabilities,
        )
        return listed_arrays(spaces.num_states, starts, joints[: starts[-1]], probabilities[: starts[-1]])

    def is_correlated(self) -> bool:
        if len(self.arrays.weights) == len(self.arrays.starts) - 1:
            return False
        if self.spaces.joint_counts.sum() > MOST_ROWS / 16:  # too wide to compare with its marginals' product
            return True
        return any(Supports(self.spaces, self.supports(step)).is_correlated() for step in range(self.num_steps))

    def components(self, state: int, step: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """The weights (components,), and for each player its strategies (components, actions)."""
        cell = step * self.spaces.num_states + state
        weights = self.arrays.weights[slice(*self.arrays.starts[cell : cell + 2])]
        strategies = self.arrays.strategies[slice(*self.arrays.offsets[cell : cell + 2])].reshape(len(weights), -1)
        edges = [0, *self.spaces.actions[state].cumsum().tolist()]
        return weights, [strategies[:, edges[player] : edges[player + 1]] for player in range(len(edges) - 1)]

    def joint(self, state: int, step: int) -> np.ndarray:
        weights, strategies = self.components(state, step)
        table = np.zeros(self.spaces.actions[state])
        for component, weight in enumerate(weights):
            table += reduce(np.multiply.outer, (strategy[component] for strategy in strategies), weight)
        return table

    def marginal(self, state: int, player: int, step: int) -> np.ndarray:
        weights, strategies = self.components(state, step)
        return weights @ strategies[player]

    def marginals(self, step: int) -> np.ndarray:
        """A probability for each state, player and action, laid out by `spaces.action_starts`."""
        spaces, (starts, weights, offsets, strategies) = self.spaces, self.arrays
        first, stop = step * spaces.num_states, (step + 1) * spaces.num_states
        states = np.repeat(np.arange(spaces.num_states), np.diff(starts[first : stop + 1]))
        places = spaces.action_starts[:: spaces.num_players]
        widths = np.diff(places)[states]
        masses = strategies[offsets[first] : offsets[stop]] * np.repeat(weights[starts[first] : starts[stop]], widths)
        return np.bincount(ranges(places[states], widths), masses, places[-1])

    def sample(self, state: int, rng: np.random.Generator, step: int) -> tuple[int, ...]:
        weights, strategies = self.components(state, step)
        component = draw_index(weights, rng.random())
        return tuple(draw_index(strategy[component], rng.random()) for strategy in strategies)


def describe_cell(spaces: Spaces, cell: int, steps: int) -> str:
    step, state = divmod(int(cell), spaces.num_states)
    return f"step {step}, {spaces.describe_state(state)}" if steps > 1 else spaces.describe_state(state)
