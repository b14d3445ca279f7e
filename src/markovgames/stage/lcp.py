"""Equilibria of a game whose payoffs are linear in the strategies, by complementary pivoting.

Actions are grouped into cells, each with a distribution x. Payoffs are u(x) = payoffs + jacobian·(x − prior), and w ≥ 0
is each action's shortfall from the best payoff in its cell. Three routes keep y·w = 0 while τ goes from 0 to 1:

- FORWARD: y is x. Payoffs get a bonus that makes the prior an equilibrium and fades with τ. This finds an equilibrium
  nearby, stable or not, and is Newton's step if the support does not change. It may run off or go round in a loop.
- BACKWARD: the same path, left in the other direction.
- TRACING: x = (1 − τ)·prior + y (van den Elzen and Talman). This always ends. A small irregular bonus, which fades
  with τ, keeps ties off the path.
"""

from typing import NamedTuple

import numpy as np

from markovgames.runtime.compilation import inlined, kernel, subroutine
from markovgames.runtime.vectors import add_multiple, dot, fill, set_multiple

FORWARD, BACKWARD, TRACING = range(3)
# What `begin` and `advance` return in place of the next variable to enter.
SOLVED, FAILED = -1, -2
_LEAST_PIVOT = 1e-11
_ROUNDING = 1e-13


class Polymatrix(NamedTuple):
    """With n actions, the variables are numbered y: 0…n−1, w: n…2n−1, τ: 2n."""

    firsts: np.ndarray  # (cells + 1,) each cell's first action
    prior: np.ndarray  # (actions,)
    payoffs: np.ndarray  # (actions,) at the prior
    jacobian: np.ndarray  # (actions, actions)
    bonus: np.ndarray  # (actions,)
    answer: np.ndarray  # (actions,)
    leaders: np.ndarray  # (cells,) the action whose y is basic at the start
    table: np.ndarray  # (actions, actions + 2) each basic variable in the nonbasic ones, and last its constant
    basic: np.ndarray  # (actions,)
    nonbasic: np.ndarray  # (actions + 1,)


def new_polymatrix(cells: int, actions: int) -> Polymatrix:
    return Polymatrix(
        np.zeros(cells + 1, np.int64),
        np.zeros(actions),
        np.zeros(actions),
        np.zeros((actions, actions)),
        np.zeros(actions),
        np.zeros(actions),
        np.zeros(cells, np.int64),
        np.zeros((actions, actions + 2)),
        np.zeros(actions, np.int64),
        np.zeros(actions + 1, np.int64),
    )


@subroutine
def _set_table(game: Polymatrix, tracing: bool) -> None:
    """Let each cell's best action lead if `tracing`, and otherwise its likeliest."""
    firsts, leaders, size = game.firsts, game.leaders, game.firsts[-1]
    for cell in range(len(leaders)):
        most = -np.inf
        for action in range(firsts[cell], firsts[cell + 1]):
            merit = game.payoffs[action] + game.bonus[action] if tracing else game.prior[action]
            if merit > most or action == firsts[cell]:
                leaders[cell], most = action, merit
    game.nonbasic[size] = 2 * size
    for cell in range(len(leaders)):
        leader = leaders[cell]
        for action in range(firsts[cell], firsts[cell + 1]):
            row = game.table[action]
            if action == leader:
                game.basic[action], game.nonbasic[action] = action, size + action
                for column in range(size + 2):
                    row[column] = -1.0 if firsts[cell] <= column < firsts[cell + 1] else 0.0
                row[leader], row[size] = 0.0, 1.0
                continue
            game.basic[action], game.nonbasic[action] = size + action, action
            for column in range(size):
                row[column] = game.jacobian[leader, column] - game.jacobian[action, column]
            bonus = game.bonus[leader] - game.bonus[action] if tracing else 0.0
            row[size] = -dot(row, game.prior, size) - bonus
            row[size + 1] = game.payoffs[leader] - game.payoffs[action] + bonus
            for other in range(len(leaders)):
                slope = row[leaders[other]]
                row[size] += slope
                for column in range(firsts[other], firsts[other + 1]):
                    row[column] -= slope
            row[leader] = 1.0


@subroutine
def _pivot(game: Polymatrix, leaving: int, entering: int) -> None:
    """Exchange the variables of a row and a column."""
    size, pivot_row = game.firsts[-1], game.table[leaving]
    pivot, pivot_row[entering] = pivot_row[entering], -1.0
    set_multiple(pivot_row, -1 / pivot, pivot_row, size + 2)
    for index in range(size):
        row = game.table[index]
        factor = row[entering]
        if index != leaving and factor != 0:
            row[entering] = 0.0
            add_multiple(row, factor, pivot_row, size + 2)
    game.basic[leaving], game.nonbasic[entering] = game.nonbasic[entering], game.basic[leaving]


@subroutine
def _read_answer(game: Polymatrix, column: int, amount: float) -> bool:
    """Write the strategies at which one nonbasic variable is `amount`. Returns whether every cell has one."""
    size, answer = game.firsts[-1], game.answer
    fill(answer, 0.0, size)
    if game.nonbasic[column] < size:
        answer[game.nonbasic[column]] = amount
    for row in range(size):
        mass = game.table[row, size + 1] + amount * game.table[row, column]
        if game.basic[row] < size and mass > _ROUNDING:
            answer[game.basic[row]] = mass
    for cell in range(len(game.leaders)):
        total = 0.0
        for action in range(game.firsts[cell], game.firsts[cell + 1]):
            total += answer[action]
        if not 0.5 < total < 2:
            return False
        for action in range(game.firsts[cell], game.firsts[cell + 1]):
            answer[action] /= total
    return True


@inlined
def _enter_support(game: Polymatrix) -> bool:
    """Make the prior's actions basic, as far as their payoffs can be made equal. Returns whether y·w = 0 then holds."""
    size, table = game.firsts[-1], game.table
    for column in range(size):
        if game.nonbasic[column] < size and game.prior[column] > 0:
            leaving, largest = -1, _LEAST_PIVOT
            for row in range(size):
                if game.basic[row] >= size and game.prior[row] > 0 and abs(table[row, column]) > largest:
                    leaving, largest = row, abs(table[row, column])
            if leaving >= 0:
                _pivot(game, leaving, column)
    complementary = True
    for action in range(size):
        complementary &= (game.basic[action] < size) == (game.nonbasic[action] >= size)
    return complementary


@kernel
def most_pivots(size: int, route: int) -> int:
    return 20 * size + 100 if route == TRACING else size + 10


@kernel
def begin(game: Polymatrix, route: int) -> int:
    """Set out on a route. Returns FAILED or the variable to enter."""
    size, table = game.firsts[-1], game.table
    _set_table(game, route == TRACING)
    if route == TRACING:
        return 2 * size
    if not _enter_support(game):
        return FAILED
    leaving, limit = -1, np.inf
    for row in range(size):
        end = table[row, size] + table[row, size + 1]
        start = game.prior[game.basic[row]] if game.basic[row] < size else abs(end) + game.bonus[row]
        table[row, size], table[row, size + 1] = end - start, start
        if end - start > _LEAST_PIVOT and start < (end - start) * limit:
            leaving, limit = row, start / (end - start)
    if route == FORWARD:
        return 2 * size
    if leaving < 0:
        return FAILED
    variable = (game.basic[leaving] + size) % (2 * size)
    _pivot(game, leaving, size)
    return variable


@kernel
def advance(game: Polymatrix, variable: int, pivots: int) -> int:
    """Follow the path, on which `variable` enters next. Returns SOLVED, FAILED or the variable to enter after."""
    size, table = game.firsts[-1], game.table
    for _ in range(pivots if variable >= 0 else 0):
        column = 0
        while game.nonbasic[column] != variable:
            column += 1
        leaving, limit, finish = -1, np.inf, 1.0 if variable == 2 * size else np.inf
        for row in range(size):
            rate, amount = table[row, column], table[row, size + 1]
            if game.basic[row] == 2 * size:
                finish = 0.0 if amount > 1 - _ROUNDING else (1 - amount) / rate if rate > 0 else np.inf
            elif rate < -_LEAST_PIVOT and amount < -rate * limit:
                leaving, limit = row, max(amount, 0.0) / -rate
        if finish < np.inf and finish <= limit * (1 + _ROUNDING):
            return SOLVED if _read_answer(game, column, finish) else FAILED
        if leaving < 0:
            return FAILED
        variable = (game.basic[leaving] + size) % (2 * size)
        _pivot(game, leaving, column)
    return variable
