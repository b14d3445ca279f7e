"""Newton steps for smoothed equilibrium conditions, with each state's strategies eliminated.

The unknowns are a coordinate z for each entry, which sets its probability, and the values. The conditions are that
a residual R(z, Q-value) is equal across each cell, that its probabilities add up to 1, and that its value is what
it earns. Only the values link the states, so one small solve in each leaves a system in the values alone, which is as
sparse as the game.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames.bellman.linear import factorise
from markovgames.model.runs import ranges, starts_of
from markovgames.runtime.compilation import inlined, kernel
from markovgames.runtime.vectors import add_multiple, fill, set_multiple
from markovgames.solvers.stationary.problem import Problem


class Conditions(NamedTuple):
    """Arrays by entry unless marked. A last axis of 2 holds a residual and its derivative in the path's parameter."""

    strategy: np.ndarray
    rates: np.ndarray  # ∂probability/∂z
    stiffness: np.ndarray  # −∂R/∂z
    gains: np.ndarray  # ∂R/∂Q-value
    residuals: np.ndarray  # (entries, 2) R
    missing: np.ndarray  # (cells,) how much the probabilities must grow
    own_effects: np.ndarray  # ∂earnings/∂probability, while the Q-values stand still
    excess: np.ndarray  # (cells, 2) earnings less value
    policy_jacobian: np.ndarray  # as from `Problem.policy_jacobian`
    value_jacobian: np.ndarray  # as from `Problem.value_jacobian`


class _Reduced(NamedTuple):
    """dz = steps + responses·dQ, and dvalues = sources + feedback·dvalues."""

    steps: np.ndarray  # (entries, 2)
    responses: np.ndarray  # laid out like the Jacobian in the policy
    sources: np.ndarray  # (cells, 2)
    feedback: np.ndarray  # by cell, edge and player
    earnings: np.ndarray  # by cell and entry of its state: ∂sources/∂Q-value
    table: np.ndarray  # scratch
    effects: np.ndarray  # scratch


@inlined
def _gauss_jordan(table: np.ndarray, size: int, width: int) -> None:
    for column in range(size):
        chosen = column
        for row in range(column + 1, size):
            if abs(table[row, column]) > abs(table[chosen, column]):
                chosen = row
        for place in range(column, width):
            table[column, place], table[chosen, place] = table[chosen, place], table[column, place]
        set_multiple(table[column], 1 / table[column, column], table[column], width)
        for row in range(size):
            if row != column and table[row, column] != 0:
                add_multiple(table[row], -table[row, column], table[column], width)


@inlined
def _solve_state(
    at: Conditions, firsts: np.ndarray, first_cell: int, policy_jacobian: np.ndarray, table: np.ndarray
) -> None:
    """The columns of `table` are dz, each cell's level of R, the response to each Q-value, and the two steps."""
    base, count, players = firsts[0], firsts[-1] - firsts[0], len(firsts) - 1
    size, width = count + players, 2 * count + players + 2
    for row in range(size):
        fill(table[row], 0.0, width)
    for player in range(players):
        table[count + player, width - 2] = at.missing[first_cell + player]
        for entry in range(firsts[player], firsts[player + 1]):
            row = entry - base
            for column in range(count):
                table[row, column] = -at.gains[entry] * policy_jacobian[row * count + column] * at.rates[base + column]
            table[row, row], table[row, count + player] = at.stiffness[entry], 1.0
            table[row, size + row] = at.gains[entry]
            table[row, width - 2], table[row, width - 1] = at.residuals[entry, 0], at.residuals[entry, 1]
            table[count + player, row] = at.rates[entry]
    _gauss_jordan(table, size, width)


@kernel
def _eliminate(at: Conditions, action_starts: np.ndarray, edge_starts: np.ndarray, out: _Reduced) -> None:
    players, table, effects = len(at.missing) // (len(edge_starts) - 1), out.table, out.effects
    block = moved = 0
    for state in range(len(edge_starts) - 1):
        firsts = action_starts[state * players : (state + 1) * players + 1]
        base, count, edges = firsts[0], firsts[-1] - firsts[0], edge_starts[state + 1] - edge_starts[state]
        policy_jacobian, size = at.policy_jacobian[block:], count + players
        _solve_state(at, firsts, state * players, policy_jacobian, table)
        for row in range(count):
            set_multiple(out.responses[block + row * count :], 1.0, table[row, size:], count)
            set_multiple(out.steps[base + row], 1.0, table[row, size + count :], 2)
        for player in range(players):
            cell, first, stop = state * players + player, firsts[player] - base, firsts[player + 1] - base
            fill(effects, 0.0, count + 2)  # of each Q-value, and of the two steps, on this cell's earnings
            for column in range(count):
                effect = at.own_effects[base + column] if first <= column < stop else 0.0
                for row in range(first, stop):
                    effect += at.strategy[base + row] * policy_jacobian[row * count + column]
                if effect != 0:
                    add_multiple(effects, effect * at.rates[base + column], table[column, size:], count + 2)
            add_multiple(effects[first:], 1.0, at.strategy[base + first :], stop - first)
            set_multiple(out.earnings[base * players + player * count :], 1.0, effects, count)
            for side in range(2):
                out.sources[cell, side] = at.excess[cell, side] + effects[count + side]
            for other in range(players):
                feedback = out.feedback[(edge_starts[state] * players + player * edges) * players + other * edges :]
                fill(feedback, 0.0, edges)
                for row in range(firsts[other] - base, firsts[other + 1] - base):
                    add_multiple(feedback, effects[row], at.value_jacobian[moved + row * edges :], edges)
        block, moved = block + count * count, moved + count * edges


class Eliminator:
    """Keeps the matrices' patterns from one step to the next.

    While `keeps_factors` is set, it also keeps the last factorisation, so that its answers are only approximate.
    """

    keeps_factors = False

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        (starts, edges), players, cells = problem.edges, problem.game.num_players, len(problem.counts)
        sizes = np.diff(starts).repeat(players**2)
        columns = edges[ranges(starts[:-1].repeat(players**2), sizes)] * players
        columns += np.tile(np.arange(players), cells).repeat(sizes)
        self._feedback = sparse.csr_array(
            (np.zeros(len(columns)), columns, starts_of(sizes)[::players]), (cells, cells)
        )
        self._responses = problem.policy_jacobian_matrix(np.zeros(problem.widths @ problem.widths))
        self._value_jacobian = problem.value_jacobian_matrix(problem.value_jacobian(problem.uniform()))
        size = problem.most_entries + players
        self._out = _Reduced(
            np.empty((problem.size, 2)),
            self._responses.data,
            np.empty((cells, 2)),
            self._feedback.data,
            np.empty(problem.size * players),
            np.empty((size, 2 * size + 2)),
            np.empty(size + 2),
        )

    def solve(self, conditions: Conditions) -> tuple[np.ndarray, np.ndarray]:
        """The changes in z (entries, 2) and in the values (cells, 2) that cancel each side of the residuals."""
        problem, out = self._problem, self._out
        problem.deadline.check()
        _eliminate(conditions, problem.game.spaces.action_starts, problem.edges[0], out)
        if not self.keeps_factors:
            self._solve = factorise(self._feedback, problem.deadline)
        values = self._solve(out.sources)
        self._value_jacobian.data = conditions.value_jacobian
        return problem.mirror(out.steps + self._responses @ (self._value_jacobian @ values)), problem.mirror_cells(
            values
        )

    def respond(self, changes: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How z and the values move, under the last conditions solved, with `changes` (entries, k) in the Q-values.

        With kept factors, it improves on a `guess` of the values' move.
        """
        problem, players = self._problem, self._problem.game.num_players
        sizes = problem.widths.repeat(players)
        pattern = ranges(problem.firsts[::players].repeat(players), sizes), starts_of(sizes)
        sources = sparse.csr_array((self._out.earnings, *pattern)) @ changes
        if self.keeps_factors:
            values = guess + self._solve(sources + self._feedback @ guess - guess)
        else:
            values = self._solve(sources)
        return self._responses @ (changes + self._value_jacobian @ values), values
