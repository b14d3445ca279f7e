"""One player's decision process, and what its graph alone decides: where play can stay, and where it can get to.

Graphs come from exact supports, so a probability of 1e-300 counts. A row's probabilities and its chance of ending add
up to 1 by definition: what rounding left over is part of the chance of staying put, which is never read.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames.model.graph import Components, strong_components
from markovgames.model.layer import Layer
from markovgames.model.noise import Outcomes
from markovgames.model.runs import frozen, starts_of
from markovgames.model.validation import ROUNDING
from markovgames.runtime.compilation import kernel, uint64

# Values that differ by less than this share of their sizes count as tied.
TIE = 2.0**-43
STOP = -1  # the choice of a state that plays no row
UNSEEN, QUEUED, SETTLED = range(3)
_LOOK_AHEAD = 50


class ProcessArrays(NamedTuple):
    row_starts: np.ndarray  # (states + 1,)
    starts: np.ndarray  # (rows + 1,) into the next two
    successors: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray  # (rows,)
    ends: np.ndarray  # (rows,) the chance that play ends


class Predecessors(NamedTuple):
    starts: np.ndarray  # (states + 2,) into the next
    rows: np.ndarray  # those that can lead to each state
    owners: np.ndarray  # (rows,) each one's state
    queue: np.ndarray  # (states,) scratch


def new_predecessors(states: int, rows: int, entries: int) -> Predecessors:
    return Predecessors(*(np.empty(size, np.uint32) for size in (states + 2, entries, rows, states)))


@kernel
def list_predecessors(process: ProcessArrays, count: int, into: Predecessors) -> None:
    for state in range(count + 2):
        into.starts[state] = 0
    for entry in range(process.starts[process.row_starts[count]]):
        into.starts[uint64(process.successors[entry] + 2)] += 1
    for state in range(count):
        into.starts[state + 2] += into.starts[state + 1]
    for state in range(count):
        for row in range(uint64(process.row_starts[state]), uint64(process.row_starts[state + 1])):
            into.owners[row] = state
            for entry in range(process.starts[row], process.starts[row + uint64(1)]):
                place = uint64(process.successors[entry] + 1)
                into.rows[into.starts[place]] = row
                into.starts[place] += 1


@kernel
def confine(process: ProcessArrays, count: int, into: Predecessors, kept: np.ndarray, left: np.ndarray) -> None:
    """Drop from `kept` each row that can lead to a state with none, until no such row remains.

    `left` (states,) starts at 0, or at 1 in states that need no row, and gains the number of rows that each keeps.
    """
    queued = 0
    for state in range(count):
        for row in range(uint64(process.row_starts[state]), uint64(process.row_starts[state + 1])):
            left[state] += kept[row]
        into.queue[queued] = state
        queued += left[state] == 0
    while queued:
        queued -= 1
        lost = into.queue[queued]
        for place in range(into.starts[lost], into.starts[lost + 1]):
            row = into.rows[place]
            if kept[row]:
                kept[row] = False
                left[into.owners[row]] -= 1
                if left[into.owners[row]] == 0:
                    into.queue[queued] = into.owners[row]
                    queued += 1


@kernel
def attract(
    process: ProcessArrays, count: int, into: Predecessors, allowed: np.ndarray, marks: np.ndarray, choices: np.ndarray
) -> int:
    """Search back from the states marked SETTLED, and from those marked QUEUED, which have a row that can end play.

    Each state that is found chooses the allowed row that is likeliest to get nearer. Returns how many are then settled.
    """
    queued = done = 0
    for mark in (SETTLED, QUEUED):
        for state in range(count):
            if marks[state] == mark:
                into.queue[queued] = state
                queued += 1
    while done < queued:
        found, best = into.queue[done], 0.0
        done += 1
        if marks[found] == QUEUED:
            for row in range(uint64(process.row_starts[found]), uint64(process.row_starts[found + 1])):
                nearer = process.ends[row]
                for entry in range(process.starts[row], process.starts[row + uint64(1)]):
                    nearer += process.probabilities[entry] * (marks[process.successors[entry]] == SETTLED)
                if allowed[row] and nearer > best:
                    choices[found], best = row, nearer
            marks[found] = SETTLED
        for place in range(into.starts[found], into.starts[found + 1]):
            owner = into.owners[into.rows[place]]
            if marks[owner] == UNSEEN and allowed[into.rows[place]]:
                marks[owner], into.queue[queued] = QUEUED, owner
                queued += 1
    return queued


@kernel
def _shortfalls(starts: np.ndarray, probabilities: np.ndarray, ends: np.ndarray) -> None:
    for row in range(len(ends)):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += probabilities[entry]
        if total < 1 - ROUNDING - 2.0**-53 * (starts[row + 1] - starts[row]):
            ends[row] = 1 - total


@kernel
def _drifts(
    process: ProcessArrays, values: np.ndarray, noise: np.ndarray, drifts: np.ndarray, doubts: np.ndarray
) -> None:
    for state in range(len(values)):
        for row in range(uint64(process.row_starts[state]), uint64(process.row_starts[state + 1])):
            drift, doubt = -process.ends[row] * values[state], process.ends[row] * noise[state]
            for entry in range(process.starts[row], process.starts[row + uint64(1)]):
                successor, probability = process.successors[entry], process.probabilities[entry]
                if abs(values[successor] - values[state]) > noise[successor] + noise[state]:
                    drift += probability * (values[successor] - values[state])
                    doubt += probability * (noise[successor] + noise[state])
            drifts[row], doubts[row] = drift, doubt


def ending_chances(layer: Layer) -> np.ndarray:
    """(rows,) the chance that play ends. One that the game lists as an outcome keeps all its digits."""
    ends = np.zeros(layer.spaces.num_rows)
    if layer.can_terminate:
        _shortfalls(layer.arrays.starts, layer.arrays.probabilities, ends)
    if isinstance(noise := layer.noise, Outcomes):
        rows = np.arange(len(ends)).repeat(np.diff(noise.starts))
        listed = np.bincount(rows, noise.probabilities * (noise.successors < 0), len(ends))
        ends = np.where(abs(listed - ends) <= 2 * ROUNDING, listed, ends)
    return ends


@dataclass(frozen=True, eq=False)
class Process:
    """An MDP without labels, or a Markov chain if each state has one row. A choice is a row for each state."""

    row_starts: np.ndarray  # (states + 1,)
    transitions: sparse.csr_array  # (rows, states)
    rewards: np.ndarray  # (rows,)
    ends: np.ndarray  # (rows,)

    @staticmethod
    def of_player(layer: Layer, player: int, discount: float = 1.0) -> "Process":
        """All of a game's rows, with one player's rewards. A discount is a chance that play ends."""
        rewards = np.ascontiguousarray(layer.rewards[:, player])
        whole = Process(layer.spaces.row_starts, layer.transitions, rewards, ending_chances(layer))
        return whole if discount == 1 else whole.impatient(1 - discount)

    def impatient(self, chance: float) -> "Process":
        """With a further chance that play ends in each step."""
        transitions = (1 - chance) * self.transitions
        transitions.eliminate_zeros()
        return Process(self.row_starts, transitions, self.rewards, chance + (1 - chance) * self.ends)

    @property
    def size(self) -> int:
        return len(self.row_starts) - 1

    @cached_property
    def arrays(self) -> ProcessArrays:
        matrix = self.transitions
        indices = (array.astype(np.int32, copy=False).view(np.uint32) for array in (matrix.indptr, matrix.indices))
        arrays = self.row_starts.astype(np.int64, copy=False), *indices, matrix.data, self.rewards, self.ends
        return ProcessArrays(*(frozen(array.view()) for array in arrays))

    @cached_property
    def owners(self) -> np.ndarray:
        """(rows,) each one's state."""
        return np.arange(self.size, dtype=np.int32).repeat(np.diff(self.row_starts))

    @cached_property
    def sources(self) -> np.ndarray:
        """(entries,) the state from which each transition starts."""
        return self.owners.repeat(np.diff(self.transitions.indptr))

    @cached_property
    def components(self) -> Components:
        return strong_components(self.transitions.indptr[self.row_starts], self.transitions.indices)

    @cached_property
    def _predecessors(self) -> Predecessors:
        into = new_predecessors(self.size, len(self.ends), self.transitions.nnz)
        list_predecessors(self.arrays, self.size, into)
        return into

    def paying(self, rewards: np.ndarray) -> "Process":
        """The same graph with other rewards."""
        copy = replace(self, rewards=rewards)
        vars(copy).update({name: value for name, value in vars(self).items() if name not in ("arrays", "rewards")})
        return copy

    def mixed(self, weights: sparse.csr_array, row_starts: np.ndarray) -> "Process":
        """The process whose rows are mixtures of this one's. Rewards that cancel but for rounding become 0."""
        rewards = weights @ self.rewards
        rewards[abs(rewards) <= 2.0**-50 * (weights @ abs(self.rewards))] = 0
        return Process(row_starts, weights @ self.transitions, rewards, weights @ self.ends)

    def keeping(self, rows: np.ndarray) -> "Process":
        """With only the rows of a mask. A state may be left with none."""
        row_starts, kept = starts_of(rows)[self.row_starts], np.flatnonzero(rows)
        return Process(row_starts, self.transitions[kept], self.rewards[kept], self.ends[kept])

    def closed_part(self, rows: np.ndarray) -> tuple["Process", np.ndarray]:
        """The process of a mask of rows that lead only to states with such rows, and the numbers of those states."""
        kept, states = self.keeping(rows), np.flatnonzero(self.having(rows))
        row_starts = np.append(kept.row_starts[states], len(kept.ends))
        return Process(row_starts, kept.transitions[:, states], kept.rewards, kept.ends), states

    def chain(self, choices: np.ndarray, payoffs: np.ndarray | float = 0.0) -> "Process":
        """The Markov chain of a choice. A state whose choice is STOP pays its `payoffs`, and ends play."""
        plays = choices != STOP
        rewards, ends = np.array(np.broadcast_to(payoffs, self.size), float), np.ones(self.size)
        rows = choices[plays]
        rewards[plays], ends[plays], moves = self.rewards[rows], self.ends[rows], self.transitions[rows]
        transitions = sparse.csr_array((moves.data, moves.indices, moves.indptr[starts_of(plays)]), (self.size,) * 2)
        return Process(np.arange(self.size + 1), transitions, rewards, ends)

    def expected(self, by_entry: np.ndarray) -> np.ndarray:
        """(rows,) the sum over each one's transitions of probability × `by_entry`."""
        matrix = self.transitions
        return sparse.csr_array((matrix.data * by_entry, matrix.indices, matrix.indptr), matrix.shape) @ np.ones(
            self.size
        )

    def drifts(self, values: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(rows,) the expected change of finite `values` in a step, and how much of that their `noise` may explain.

        A change within the noise counts as none, so that it cannot hide a real one of tiny probability.
        """
        drifts, doubts = np.empty((2, len(self.ends)))
        _drifts(self.arrays, np.array(values, float), np.array(noise, float), drifts, doubts)
        return drifts, doubts

    def best_rows(self, scores: np.ndarray) -> np.ndarray:
        """(states,) the first row with the highest score, or STOP if the state has none."""
        highest, choices = np.full(self.size, -np.inf), np.full(self.size, STOP)
        np.maximum.at(highest, self.owners, scores)
        rows = np.flatnonzero(scores == highest[self.owners])[::-1]
        choices[self.owners[rows]] = rows
        return choices

    def having(self, rows: np.ndarray) -> np.ndarray:
        """(states,) whether each has one of a mask of rows."""
        states = np.zeros(self.size, bool)
        states[self.owners[rows]] = True
        return states

    def confined(self, rows: np.ndarray, exempt: np.ndarray | None = None) -> np.ndarray:
        """The largest part of a mask of rows on which play can go on for ever, or until it ends or meets `exempt`."""
        kept, left = rows.copy(), np.zeros(self.size, np.int64) if exempt is None else exempt.astype(np.int64)
        if kept.any():
            confine(self.arrays, self.size, self._predecessors, kept, left)
        return kept

    def attractor(
        self, goal: np.ndarray, rows: np.ndarray | None = None, or_end: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The states that can get to the mask `goal` on a mask of `rows`, and the choice that heads there."""
        rows = np.ones(len(self.ends), bool) if rows is None else rows
        marks, choices = np.zeros(self.size, np.uint8), np.full(self.size, STOP)
        if or_end:
            marks[self.having(rows & (self.ends > 0))] = QUEUED
        marks[goal] = SETTLED
        arrays = self.arrays if or_end else self.arrays._replace(ends=frozen(np.zeros(len(self.ends))))
        attract(arrays, self.size, self._predecessors, rows, marks, choices)
        return marks == SETTLED, choices

    def sure_attractor(self, goal: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The states that can end play or get to `goal` with probability 1, the choice that does, and the safe rows."""
        rows = np.ones(len(self.ends), bool)
        while True:
            found, choices = self.attractor(goal, rows, or_end=True)
            if (rows <= found[self.owners]).all():
                return found, choices, rows
            rows = self.confined(rows & found[self.owners], goal)

    def end_components(self, rows: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the maximal end components within a mask of rows, and (states,) a label that each one's share.

        In an end component, play can stay for ever and use every row infinitely often.
        """
        rows, labels, targets = rows & (self.ends == 0), self.components.labels(), self.transitions.indices
        while True:
            rows = self.confined(rows & (self.expected(labels[targets] != labels[self.sources]) == 0))
            if not rows.any():
                return rows, labels
            finer = self.keeping(rows).components.labels()
            if not self.expected(finer[targets] != finer[self.sources])[rows].any():
                return rows, finer
            labels = finer

    def closed_classes(self) -> tuple[np.ndarray, np.ndarray]:
        """Of a chain: (states,) whether play never leaves each one's component, and the component's label."""
        labels = self.components.labels()
        leaks = np.zeros(self.components.number, bool)
        leaks[labels[self.sources[labels[self.sources] != labels[self.transitions.indices]]]] = True
        leaks[labels[self.ends > 0]] = True
        return ~leaks[labels], labels

    def anchors(self) -> np.ndarray:
        """Of a chain: marks a much visited state of each closed class, so that returns to it take few steps."""
        closed, labels = self.closed_classes()
        states, marks = np.flatnonzero(closed), np.zeros(self.size, bool)
        arrivals, mass = self.transitions[states][:, states].T, np.ones(len(states))
        for _ in range(_LOOK_AHEAD if len(states) else 0):
            mass = (mass + arrivals @ mass) / 2
        states = states[np.argsort(-mass, kind="stable")]
        marks[states[np.unique(labels[states], return_index=True)[1]]] = True
        return marks

    def ending_choice(self, proposed: np.ndarray, held: np.ndarray) -> np.ndarray:
        """The `proposed` choice, but the `held` one in the states from which the former would never end play."""
        ends = self.chain(proposed).attractor(np.zeros(self.size, bool), or_end=True)[0]
        return np.where(ends, proposed, held)
