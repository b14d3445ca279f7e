"""A game as the stationary methods see it: strategies and values in flat arrays, and the derivatives between them."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from markovgames.model.game import Game
from markovgames.model.graph import absorbing_states, state_edges
from markovgames.model.layer import Layer
from markovgames.model.objective import TotalReward
from markovgames.model.runs import frozen, ranges, starts_of
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.memory import require_memory
from markovgames.solvers.nash.expectations import Arena, all_moves, all_slopes, all_worths
from markovgames.stage.matrix_game import new_stage

# Transition entries and rows between two looks at the clock.
_PIECE = 1 << 18


class Problem:
    """Values are (states, players), for rewards less `game.objective.centre`. Worths are the values of the entries.

    `twins` (entries,) maps each entry to the one whose probability it must share in a symmetric equilibrium.
    """

    def __init__(self, game: Game, deadline: Deadline, twins: np.ndarray | None = None) -> None:
        spaces, objective = game.spaces, game.objective
        self.game, self.deadline, self.twins = game, deadline, twins
        self.layer = _without_rest(game.layers[0]) if isinstance(game.objective, TotalReward) else game.layers[0]
        self.discount = frozen(game.discount * (game.horizon != 1))
        order = (
            game.backward_order
            if isinstance(game.objective, TotalReward)
            else frozen(np.arange(game.num_states, dtype=np.uint32))
        )
        self.arena = Arena(self.layer.arrays, self.discount, objective.centre, spaces.action_starts, order)
        self.counts, self.firsts = spaces.actions.ravel(), spaces.action_starts[:-1]
        self.size = int(spaces.action_starts[-1])
        self.widths = np.diff(spaces.action_starts[:: game.num_players])  # (states,) numbers of entries
        self.most_entries = int(self.widths.max())
        require_memory(
            16 * self.most_entries**2 + spaces.most_joints * (12 * game.num_players + 16),
            f"a stage game of {self.most_entries:,} actions",
            "use fewer actions",
        )
        self.stage = new_stage(max(spaces.most_actions), spaces.most_joints, False, np.zeros(game.num_players))
        self.units = np.where(objective.spread > 0, objective.spread, 1.0)  # (players,)
        self.value_offset = objective.offset

    @cached_property
    def cells(self) -> np.ndarray:
        """(entries,) each one's cell."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def players(self) -> np.ndarray:
        """(entries,) each one's player."""
        return self.cells % self.game.num_players

    @cached_property
    def pieces(self) -> list[tuple[int, int]]:
        """Ranges of positions in the order of states, each quick to sweep."""
        states, work = (
            self.game.num_states,
            self.game.largest_layer + self.size * min(self.most_entries, self.game.spaces.most_joints) ** 2,
        )
        step = max(1, states * _PIECE // work)
        return [(first, min(first + step, states)) for first in range(0, states, step)]

    def uniform(self) -> np.ndarray:
        return np.repeat(1 / self.counts, self.counts)

    def zero_values(self) -> np.ndarray:
        return np.zeros(self.game.actions.shape)

    def random_strategy(self, rng: np.random.Generator, concentration: float = 1.0) -> np.ndarray:
        """A Dirichlet draw in each cell."""
        return self.normalise(self.mirror(rng.gamma(concentration, size=self.size) + 1e-12))

    def mirror(self, by_entry: np.ndarray) -> np.ndarray:
        return by_entry if self.twins is None else by_entry[self.twins]

    def mirror_cells(self, by_cell: np.ndarray) -> np.ndarray:
        return by_cell if self.twins is None else by_cell[self.cells[self.twins[self.firsts]]]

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

    def worths(self, strategy: np.ndarray, values: np.ndarray) -> np.ndarray:
        worths = np.empty(self.size)
        all_worths(self.arena, self.stage, strategy, values, worths)
        return worths

    def slopes(self, strategy: np.ndarray, values: np.ndarray, worths: np.ndarray) -> np.ndarray:
        """The derivatives of the worths in the strategy, as one square block for each state, flat."""
        require_memory(24 * self.size * self.most_entries, "the derivatives of this game", "use fewer actions")
        slopes, scratch = np.empty(self.widths @ self.widths), np.empty((self.most_entries, self.most_entries))
        all_slopes(self.arena, self.stage, strategy, values, worths, scratch, slopes)
        return slopes

    def slope_matrix(self, slopes: np.ndarray) -> sparse.csr_array:
        """(entries, entries)"""
        return sparse.csr_array((slopes, *self._slope_pattern), (self.size, self.size))

    def moves(self, strategy: np.ndarray) -> np.ndarray:
        """The derivatives of the worths in the values, which are discounted chances of successors, flat."""
        moves, places = np.zeros(len(self._move_pattern[0])), np.empty(self.game.num_states, np.int64)
        all_moves(self.arena, self.stage, strategy, *self.edges, places, moves)
        return moves

    def move_matrix(self, moves: np.ndarray) -> sparse.csr_array:
        """(entries, cells)"""
        return sparse.csr_array((moves, *self._move_pattern), (self.size, len(self.counts)))

    def average_matrix(self, strategy: np.ndarray) -> sparse.csr_array:
        """(cells, entries) takes worths to values."""
        arrays = strategy, np.arange(self.size, dtype=np.int32), self.game.spaces.action_starts.astype(np.int32)
        return sparse.csr_array(arrays, (len(self.counts), self.size))

    def prove(self, values: np.ndarray, followed: np.ndarray, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A strategy's true values, and (players,) a bound on both their error and its gap.

        `followed` and `best` are one backup of any `values`: under the strategy, and with the best reply. If the first
        adds at least δ₋ and the second at most δ₊, both true values are between V + δ₋/(1 − γ) and V + δ₊/(1 − γ).
        """
        objective = self.game.objective
        change = followed.reshape(values.shape) - values
        low, high = change.min(axis=0), (best.reshape(values.shape) - values).max(axis=0)
        drift = (low + change.max(axis=0)) / 2
        if self.layer.can_terminate:
            low, high, drift = np.minimum(low, 0), np.maximum(high, 0), 0
        return values + drift * objective.effective_horizon + self.value_offset, (
            high - low
        ) * objective.effective_horizon + objective.rounding

    @cached_property
    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The CSR graph of states, with each edge once."""
        starts, successors = state_edges(self.layer)
        shape = (self.game.num_states,) * 2
        graph = sparse.csr_array((np.ones(len(successors), bool), successors, starts), shape, copy=True)
        graph.sum_duplicates()
        return graph.indptr.astype(np.int64), graph.indices.astype(np.int64)

    @cached_property
    def _move_pattern(self) -> tuple[np.ndarray, np.ndarray]:
        (starts, edges), players = self.edges, self.game.num_players
        sizes = np.diff(starts).repeat(self.widths)
        require_memory(48 * sizes.sum(), "the derivatives of this game", "use fewer states or successors")
        columns = edges[ranges(starts[:-1].repeat(self.widths), sizes)] * players + self.players.repeat(sizes)
        return _compact(columns, starts_of(sizes))

    @cached_property
    def _slope_pattern(self) -> tuple[np.ndarray, np.ndarray]:
        sizes = self.widths.repeat(self.widths)
        return _compact(ranges(self.firsts[:: self.game.num_players].repeat(self.widths), sizes), starts_of(sizes))


def _compact(columns: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices in the type that SciPy would convert them to for each matrix."""
    kind = np.int32 if starts[-1] < 2**31 else np.int64
    return columns.astype(kind), starts.astype(kind)


def _without_rest(layer: Layer) -> Layer:
    """An acyclic game's layer in which play ends where it would rest, so that the values are unique."""
    transitions = layer.transitions.copy()
    transitions.data[absorbing_states(layer)[transitions.indices]] = 0
    return replace(layer, transitions=transitions, can_terminate=True)
