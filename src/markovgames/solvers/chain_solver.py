"""Newton's step for a Bellman equation: the discounted sums of its residual along the greedy policy's chain."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from markovgames.model.graph import successors_first
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.memory import require_memory
from markovgames.solvers.chain_sweeps import Chain, bicgstab, find_likeliest, relax, squared_length, sweep_in_order

_ENTRIES_PER_CALL = 50_000_000
_FIRST_PATIENCE = 50


def require_chain(states: int, entries: int, other_bytes: float) -> None:
    require_memory(12 * entries + 200 * states + other_bytes, f"solving {states:,} states", "use a smaller game")


class ChainSolver:
    """Solves roughly, for a `chain` that its owner rewrites between calls. No proof relies on the result."""

    def __init__(self, chain: Chain, deadline: Deadline) -> None:
        self._chain, self._deadline = chain, deadline
        self._states = states = len(chain.dwell)
        self._sums, self._echo = np.empty(states), np.empty(states)
        self._sweeps_per_call = max(4, _ENTRIES_PER_CALL // (len(chain.successors) + 4 * states))
        self.sweeps = 0
        self.mixes_slowly = False

    def solve(self, source: np.ndarray, reduction: float) -> np.ndarray:
        """x = source + discount · chain · x, with a residual about `reduction` times that of 0. Reuses its array."""
        wanted = reduction**2 * squared_length(source)
        if not self.mixes_slowly:
            most = max(16, self._sweeps_per_call)
            sweeps = relax(self._chain, source, self._sums, self._echo, wanted, most)
            self.sweeps += abs(sweeps)
            self.mixes_slowly = -most < sweeps < 0
        if self.mixes_slowly:
            self._solve_by_krylov(source, wanted)
        return self._sums

    @cached_property
    def _work(self) -> np.ndarray:
        work = np.empty((6, self._states))
        # The usual shadow, the first residual, breaks down when only a few states have one.
        work[2] = np.random.default_rng(0).random(self._states) - 0.5
        return work

    def _order(self) -> np.ndarray:
        likeliest = np.empty(self._states, np.int32)
        find_likeliest(self._chain, likeliest)
        return successors_first(np.arange(self._states + 1), likeliest)

    def _solve_by_krylov(self, source: np.ndarray, wanted: float) -> None:
        """BiCGSTAB, which may diverge; then plain sweeps, which cannot, take its place for a while."""
        chain, order, sums, work = self._chain, self._order(), self._sums, self._work
        residual, direction, *_, kept = work
        sums[:] = 0
        sweep_in_order(chain, order, source, sums, 1)
        previous, patience = np.inf, _FIRST_PATIENCE
        while not self._deadline.passed:
            kept[:] = sums
            sweep_in_order(chain, order, source, kept, 1)
            self.sweeps += 2
            direction[:] = np.subtract(kept, sums, out=residual)
            squares = squared_length(residual)
            if squares <= wanted or not squares < previous:
                sums[:] = kept
                return
            for steps in self._calls(patience):
                self.sweeps += 2 * bicgstab(chain, order, sums, work, wanted, steps)
                if not wanted < (left := squared_length(residual)) < np.inf:
                    break
            if left <= wanted:
                return
            if not left < squares / 4:
                sums[:] = kept
                for sweeps in self._calls(patience):
                    sweep_in_order(chain, order, source, sums, sweeps)
                    self.sweeps += sweeps
            previous, patience = squares, 2 * patience

    def _calls(self, count: int) -> Iterator[int]:
        """Split `count` sweeps into calls that keep neither Ctrl-C nor the deadline waiting."""
        for done in range(0, count, self._sweeps_per_call):
            yield min(self._sweeps_per_call, count - done)
            if self._deadline.passed:
                return
