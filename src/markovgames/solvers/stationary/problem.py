"""A game as the stationary methods see it: strategies and values in flat arrays, and the derivatives between them."""

from copy import copy
from functools import cached_property

import numpy as np
from scipy import sparse

from markovgames.bellman.backup import Backup
from markovgames.model.game import Game
from markovgames.model.graph import state_edges
from markovgames.model.runs import frozen, ranges, starts_of
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.memory import require_memory
from markovgames.solvers.stationary.expectations import all_policy_jacobian, all_q_values, all_value_jacobian
from markovgames.stage.matrix_game import absolute_accuracy, new_stage


class Problem:
    """Values are (states, players), for rewards less `game.objective.centre`. Q-values have one for each entry.

    `orbits` (entries,) maps each entry to the one whose probability it must share in a symmetric equilibrium.
    """

    def __init__(self, game: Game, deadline: Deadline, orbits: np.ndarray | None = None) -> None:
        spaces, objective = game.spaces, game.objective
        self.game, self.deadline, self.orbits = game, deadline, orbits
        self.layer, self.discount = objective.stationary_form
        self.backup = Backup(self.layer.arrays, self.discount, objective.centre, objective.order)
        self.counts, self.firsts = spaces.actions.ravel(), spaces.action_starts[:-1]
        self.size = int(spaces.action_starts[-1])
        self.widths = np.diff(spaces.action_starts[:: game.num_players])  # (states,) numbers of entries
        self.most_entries = int(self.widths.max())
        joints, players = spaces.most_joints, game.num_players
        require_memory(joints * (20 * players + 16), f"a stage game of {joints:,} joint actions", "use fewer actions")
        stage = new_stage(max(spaces.most_actions), joints, False, absolute_accuracy(players))
        self.arrays = self.backup, spaces.action_starts, stage  # the first arguments of the kernels
        self.units, self.value_offset = objective.unit, objective.offset

    @cached_property
    def cells(self) -> np.ndarray:
        """(entries,) each one's cell."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def players(self) -> np.ndarray:
        """(entries,) each one's player."""
        return self.cells % self.game.num_players

    def with_rewards(self, rewards: np.ndarray) -> "Problem":
        """A copy whose Q-values are for these (rows, players), with no centring. It shares the matrices' patterns."""
        other, layer = copy(self), self.layer.arrays._replace(rewards=frozen(rewards))
        other.backup = self.backup._replace(layer=layer, centre=frozen(np.zeros(rewards.shape[1])))
        other.arrays = other.backup, *self.arrays[1:]
        return other

    def uniform(self) -> np.ndarray:
        return np.repeat(1 / self.counts, self.counts)

    def zero_values(self) -> np.ndarray:
        return np.zeros(self.game.actions.shape)

    def random_strategy(self, rng: np.random.Generator, concentration: float = 1.0) -> np.ndarray:
        """A Dirichlet draw in each cell."""
        return self.normalise(self.mirror(rng.gamma(concentration, size=self.size) + 1e-12))

    def mirror(self, by_entry: np.ndarray) -> np.ndarray:
        return by_entry if self.orbits is None else by_entry[self.orbits]

    def mirror_cells(self, by_cell: np.ndarray) -> np.ndarray:
        return by_cell if self.orbits is None else by_cell[self.cells[self.orbits[self.firsts]]]

    def softmax(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The strategy proportional to exp(logits), and (cells,) the logarithms of the totals."""
        peaks = self.maxima(logits)
        masses = np.exp(logits - peaks[self.cells])
        totals = self.sums(masses)
        return masses / totals[self.cells], peaks + np.log(totals)

    def normalise(self, masses: np.ndarray) -> np.ndarray:
        return masses / self.sums(masses)[self.cells]

    def sums(self, by_entry: np.ndarray) -> np.ndarray:
        """(cells,)"""
        return np.add.reduceat(by_entry, self.firsts)

    def maxima(self, by_entry: np.ndarray) -> np.ndarray:
        """(cells,)"""
        return np.maximum.reduceat(by_entry, self.firsts)

    def q_values(self, strategy: np.ndarray, values: np.ndarray) -> np.ndarray:
        q_values = np.empty(self.size)
        all_q_values(*self.arrays, strategy, values, q_values)
        return q_values

    def policy_jacobian(self, strategy: np.ndarray, values: np.ndarray, q_values: np.ndarray) -> np.ndarray:
        """The derivatives of the q_values in the strategy, as one square block for each state, flat."""
        require_memory(24 * self.size * self.most_entries, "the derivatives of this game", "use fewer actions")
        policy_jacobian, scratch = np.empty(self.widths @ self.widths), np.empty((self.most_entries, self.most_entries))
        all_policy_jacobian(*self.arrays, strategy, values, q_values, scratch, policy_jacobian)
        return policy_jacobian

    def policy_jacobian_matrix(self, policy_jacobian: np.ndarray) -> sparse.csr_array:
        """(entries, entries)"""
        return sparse.csr_array((policy_jacobian, *self._policy_pattern), (self.size, self.size))

    def value_jacobian(self, strategy: np.ndarray) -> np.ndarray:
        """The derivatives of the q_values in the values, which are discounted chances of successors, flat."""
        value_jacobian, places = np.zeros(len(self._value_pattern[0])), np.empty(self.game.num_states, np.int64)
        all_value_jacobian(*self.arrays, strategy, *self.edges, places, value_jacobian)
        return value_jacobian

    def value_jacobian_matrix(self, value_jacobian: np.ndarray) -> sparse.csr_array:
        """(entries, cells)"""
        return sparse.csr_array((value_jacobian, *self._value_pattern), (self.size, len(self.counts)))

    def average_matrix(self, strategy: np.ndarray) -> sparse.csr_array:
        """(cells, entries) takes q_values to values."""
        arrays = strategy, np.arange(self.size, dtype=np.int32), self.game.spaces.action_starts.astype(np.int32)
        return sparse.csr_array(arrays, (len(self.counts), self.size))

    @cached_property
    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The CSR graph of states, with each edge once."""
        starts, successors = state_edges(self.layer)
        shape = (self.game.num_states,) * 2
        graph = sparse.csr_array((np.ones(len(successors), bool), successors, starts), shape, copy=True)
        graph.sum_duplicates()
        return graph.indptr.astype(np.int64), graph.indices.astype(np.int64)

    @cached_property
    def _value_pattern(self) -> tuple[np.ndarray, np.ndarray]:
        (starts, edges), players = self.edges, self.game.num_players
        sizes = np.diff(starts).repeat(self.widths)
        require_memory(48 * sizes.sum(), "the derivatives of this game", "use fewer states or successors")
        columns = edges[ranges(starts[:-1].repeat(self.widths), sizes)] * players + self.players.repeat(sizes)
        return _compact(columns, starts_of(sizes))

    @cached_property
    def _policy_pattern(self) -> tuple[np.ndarray, np.ndarray]:
        sizes = self.widths.repeat(self.widths)
        return _compact(ranges(self.firsts[:: self.game.num_players].repeat(self.widths), sizes), starts_of(sizes))


def _compact(columns: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices in the type that SciPy would convert them to for each matrix."""
    kind = np.int32 if starts[-1] < 2**31 else np.int64
    return columns.astype(kind), starts.astype(kind)
