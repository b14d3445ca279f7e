"""A game whose rewards are linear in parameters, as the estimators see it."""

from typing import NamedTuple

import numpy as np
from numpy.linalg import norm
from scipy import sparse

from markovgames.equilibria.shocks import ShockSolver
from markovgames.estimation.likelihood import NoEstimate
from markovgames.model.shocks import Shocks
from markovgames.solvers.stationary.newton import Chains
from markovgames.solvers.stationary.problem import Problem

_DRIFT = 0.1


class Linear(NamedTuple):
    """Indices (entries,) and values (cells,) at `params`, and their slopes, with a last axis for the parameters."""

    params: np.ndarray
    indices: np.ndarray
    slopes: np.ndarray
    values: np.ndarray
    value_slopes: np.ndarray

    def at(self, params: np.ndarray) -> "Linear":
        change = params - self.params
        indices, values = self.indices + self.slopes @ change, self.values + self.value_slopes @ change
        return self._replace(params=params, indices=indices, values=values)


class Model:
    """`features` is (parameters, rows, players). `params` and `strategy` are the last that were tried."""

    def __init__(self, problem: Problem, shocks: Shocks, features: np.ndarray) -> None:
        self.problem, self.solver, self._features = (
            problem,
            ShockSolver(problem, shocks),
            np.ascontiguousarray(features.T),
        )
        self.law, self._rewards = self.solver.path.law, problem.layer.rewards - problem.game.objective.centre
        spaces = problem.game.spaces
        self._entries = np.array([spaces.entries_of_rows(player) for player in range(spaces.num_players)])
        size = self._entries.size
        # It has a column for each player and row, which holds the chance of the others' actions there.
        self._others = sparse.csc_array(
            (np.ones(size), self._entries.ravel(), np.arange(size + 1)), (problem.size, size)
        )
        self.params, self.strategy = np.zeros(len(features)), problem.uniform()

    def _move_to(self, params: np.ndarray, strategy: np.ndarray) -> Problem:
        self.params, self.strategy = params, strategy
        self.solver.path.problem = self.problem.with_rewards(self._rewards + (self._features @ params).T)
        return self.solver.path.problem

    def expected_features(self, strategy: np.ndarray) -> np.ndarray:
        """(entries, parameters) against the others' play."""
        own, others = strategy[self._entries], self._others.data.reshape(self._entries.shape)
        others[:] = 1
        for player, chances in enumerate(own):
            others[:player] *= chances
            others[player + 1 :] *= chances
        return self._others @ self._features.reshape(own.size, -1)

    def _chains(self, strategy: np.ndarray) -> tuple[sparse.csr_array, Chains]:
        value_jacobian = self.problem.value_jacobian_matrix(self.problem.value_jacobian(strategy))
        return value_jacobian, Chains(self.problem, strategy, value_jacobian, alike=True)

    def best_response(self, params: np.ndarray, strategy: np.ndarray) -> Linear:
        """The indices when everyone plays `strategy` from the next step on, and the others now (Hotz and Miller)."""
        problem, (value_jacobian, chains) = self._move_to(params, strategy), self._chains(strategy)
        rewards, features = problem.q_values(strategy, problem.zero_values()), self.expected_features(strategy)
        own = self.law.choose(problem, self.law.invert(strategy))
        flows = np.column_stack([self.solver.path.earnings(own, rewards), problem.sums(strategy[:, None] * features)])
        values = chains.accumulate(flows)
        indices = (np.column_stack([rewards, features]) + value_jacobian @ values) / self.solver.scales[:, None]
        return _finite(Linear(params, indices[:, 0], indices[:, 1:], values[:, 0], values[:, 1:]))

    def newton_step(self, guess: Linear, is_near: bool = False) -> Linear:
        """Where one step on the equilibrium conditions leads, which is linear in the parameters too.

        A guess that `is_near` the last one uses its factorisation, for as long as the slopes show that the Jacobian
        has barely changed. Each such step refines the guess's slopes, so they still converge to the exact ones.
        """
        point = self._point(guess, is_near)
        linear = self._with_slopes(point + np.append(self.solver.path.linearise(point)[0], 0), self.strategy, guess)
        if not is_near:
            self._factorised_slopes = linear.slopes
        elif (norm(linear.slopes - self._factorised_slopes, axis=0) > _DRIFT * norm(linear.slopes, axis=0)).any():
            return self.newton_step(guess)
        return linear

    def equilibrium(self, guess: Linear) -> Linear | None:
        """The one that Newton's method finds from the guess, with its derivatives in the parameters."""
        point, is_settled = self.solver.newton(self._point(guess, False))
        return self._with_slopes(point, self.solver.path.strategy(point), guess) if is_settled else None

    def correction(self, guess: Linear) -> np.ndarray:
        """(entries,) how far the indices are from an equilibrium, by one step with the last factorisation."""
        return self.solver.path.linearise(self._point(guess, True))[0][: len(guess.indices)]

    def _point(self, guess: Linear, keeps_factors: bool) -> np.ndarray:
        path = self.solver.path
        path.eliminator.keeps_factors = keeps_factors
        point = path.point(guess.indices, guess.values, self.solver.stop)
        self._move_to(guess.params, path.strategy(point))
        return point

    def _with_slopes(self, point: np.ndarray, strategy: np.ndarray, guess: Linear) -> Linear:
        """By the implicit function theorem, with the Jacobian of the last Newton step."""
        path = self.solver.path
        slopes, value_slopes = path.eliminator.respond(self.expected_features(strategy), guess.value_slopes)
        return _finite(Linear(self.params, point[: len(strategy)], slopes, path.values(point).ravel(), value_slopes))

    def feedback(self, params: np.ndarray, strategy: np.ndarray, values: np.ndarray) -> "sparse.linalg.LinearOperator":
        """The derivative of `best_response`'s indices in the strategy, where each player's own play is optimal."""
        from scipy.sparse.linalg import LinearOperator

        problem, (value_jacobian, chains) = self._move_to(params, strategy), self._chains(strategy)
        table, scales = values.reshape(problem.game.actions.shape), self.solver.scales[:, None]
        at_once = problem.policy_jacobian_matrix(
            problem.policy_jacobian(strategy, table, problem.q_values(strategy, table))
        )
        spillovers = problem.average_matrix(strategy) @ at_once

        def forward(changes: np.ndarray) -> np.ndarray:
            return (at_once @ changes + value_jacobian @ chains.accumulate(spillovers @ changes)) / scales

        def backward(weights: np.ndarray) -> np.ndarray:
            weights = weights / scales
            return at_once.T @ weights + spillovers.T @ chains.accumulate(value_jacobian.T @ weights, transposed=True)

        return LinearOperator(at_once.shape, forward, matmat=forward, rmatmat=backward, dtype=float)


def _finite(linear: Linear) -> Linear:
    if not all(np.isfinite(array).all() for array in linear):
        raise NoEstimate("the equilibrium conditions became singular")
    return linear
