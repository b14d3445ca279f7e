"""Two curves that lead from uniform play to a stationary equilibrium. A point is (z, scaled values, τ)."""

import numpy as np

from markovgames.solvers.stationary.homotopy.elimination import Conditions, Eliminator
from markovgames.solvers.stationary.homotopy.tracker import settle
from markovgames.solvers.stationary.problem import Problem


class _Homotopy:
    def __init__(self, problem: Problem) -> None:
        self.problem, self._eliminator = problem, Eliminator(problem)
        self._value_units = np.tile(problem.units * problem.game.objective.effective_horizon, problem.game.num_states)

    def values(self, point: np.ndarray) -> np.ndarray:
        return (point[self.problem.size : -1] * self._value_units).reshape(self.problem.game.actions.shape)

    def _point(self, z: np.ndarray, values: np.ndarray, parameter: float) -> np.ndarray:
        return np.concatenate([z, values.ravel() / self._value_units, [parameter]])

    def _solve(self, conditions: Conditions) -> tuple[np.ndarray, np.ndarray]:
        z, values = self._eliminator.solve(conditions)
        correction, direction = np.vstack([z, values / self._value_units[:, None]]).T
        return correction, direction


class Logit(_Homotopy):
    """Each player's probabilities, e^z, are proportional to exp(τ · sharpness · Q-value).

    A player with a positive `shock_scale` also earns, in each state, that times its entropy, and its `shock_mean`.
    These are (players,).
    """

    def __init__(
        self,
        problem: Problem,
        sharpness: np.ndarray,
        shock_scale: np.ndarray | None = None,
        shock_mean: np.ndarray | None = None,
    ) -> None:
        super().__init__(problem)
        none, states = np.zeros(len(sharpness)), problem.game.num_states
        self._sharpness = sharpness[problem.players]
        self._shock_scale = (none if shock_scale is None else shock_scale)[problem.players]
        self._shock_mean = np.tile(none if shock_mean is None else shock_mean, states)

    def start(self) -> np.ndarray:
        return self.near(self.problem.uniform(), self.problem.zero_values(), 0.0)

    def near(self, strategy: np.ndarray, values: np.ndarray, parameter: float) -> np.ndarray:
        """Where Newton's method leads from this guess."""
        with np.errstate(all="ignore"):
            return settle(self.linearise, self._point(np.log(np.maximum(strategy, 1e-300)), values, parameter))

    def strategy(self, point: np.ndarray) -> np.ndarray:
        return self.problem.softmax(point[: self.problem.size])[0]

    def linearise(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        problem, z, values = self.problem, point[: self.problem.size], self.values(point)
        strategy, log_totals = problem.softmax(z)
        q_values = problem.q_values(strategy, values)
        leads = q_values - values.ravel()[problem.cells]
        earnings = leads - self._shock_scale * (z - log_totals[problem.cells])
        excess = problem.sums(strategy * earnings)
        return self._solve(
            Conditions(
                strategy,
                strategy,
                np.ones(problem.size),
                point[-1] * self._sharpness,
                np.column_stack([point[-1] * self._sharpness * leads - z, self._sharpness * leads]),
                -log_totals,
                earnings - excess[problem.cells],
                np.column_stack([excess + self._shock_mean, np.zeros(len(excess))]),
                problem.policy_jacobian(strategy, values, q_values),
                problem.value_jacobian(strategy),
            )
        )


class Tracing(_Homotopy):
    """Logarithmic tracing: players believe that the others follow `prior` with probability 1 − t, where t = 1 − e^(−τ).

    Each action's probability times its shortfall w is held at μ, which falls from 1 to 0 as t goes from 0 to 1.
    The coordinate z is probability − w, which stays bounded and sets both. Worths are weighted by 1 − μ.
    """

    _BARRIER = 0.02  # μ / (1 − μ) at t = 1/2

    def __init__(self, problem: Problem, prior: np.ndarray) -> None:
        super().__init__(problem)
        self._prior, self._prior_value_jacobian = prior, problem.value_jacobian(prior)
        self._per_unit = 1 / problem.units[problem.players]

    def start(self) -> np.ndarray:
        uniform = self.problem.uniform()
        return settle(self.linearise, self._point(uniform - 1 / uniform, self.problem.zero_values(), 0.0))

    def strategy(self, point: np.ndarray) -> np.ndarray:
        return self.problem.normalise(self._split(point)[0])

    def _barrier(self, point: np.ndarray) -> float:
        return self._BARRIER / (np.expm1(point[-1]) + self._BARRIER)

    def _split(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and shortfalls."""
        z, barrier = point[: self.problem.size], self._barrier(point)
        larger = (abs(z) + np.sqrt(z * z + 4 * barrier)) / 2
        return np.where(z > 0, larger, barrier / larger), np.where(z > 0, barrier / larger, larger)

    def linearise(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        problem, values, doubt, barrier = self.problem, self.values(point), np.exp(-point[-1]), self._barrier(point)
        barrier_rate = -barrier * barrier / (self._BARRIER * doubt)
        masses, shortfalls = self._split(point)
        totals = problem.sums(masses)
        strategy = masses / totals[problem.cells]
        q_values = problem.q_values(strategy, values)
        drift = doubt * (q_values - problem.q_values(self._prior, values))  # of the believed q_values, with τ
        leads = q_values - drift - values.ravel()[problem.cells]
        excess, gains = problem.sums(strategy * leads), (1 - barrier) * self._per_unit
        # At a fixed probability, the shortfall and so z move with the barrier.
        easing = barrier_rate / masses
        correction, direction = self._solve(
            Conditions(
                strategy,
                strategy / (masses + shortfalls),
                shortfalls / (masses + shortfalls),
                gains,
                np.column_stack(
                    [gains * leads + shortfalls, gains * drift - barrier_rate * self._per_unit * leads + easing]
                ),
                1 / totals - 1,
                leads - excess[problem.cells],
                np.column_stack([excess, problem.sums(strategy * drift)]),
                (1 - doubt) * problem.policy_jacobian(strategy, values, q_values),
                (1 - doubt) * problem.value_jacobian(strategy) + doubt * self._prior_value_jacobian,
            )
        )
        direction[: problem.size] -= easing
        return correction, direction
