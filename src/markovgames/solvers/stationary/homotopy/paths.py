"""Two curves that lead from uniform play to a stationary equilibrium. A point is (z, scaled values, τ)."""

import numpy as np

from markovgames.model.shocks import Shocks
from markovgames.solvers.stationary.homotopy.elimination import Conditions, Eliminator
from markovgames.solvers.stationary.homotopy.laws import LAWS, LOGIT, Choices
from markovgames.solvers.stationary.homotopy.tracker import settle
from markovgames.solvers.stationary.problem import Problem


class _Homotopy:
    def __init__(self, problem: Problem, units: np.ndarray) -> None:
        self.problem, self.eliminator = problem, Eliminator(problem)
        self._value_units = np.tile(units * problem.game.objective.effective_horizon, problem.game.num_states)

    def values(self, point: np.ndarray) -> np.ndarray:
        return (point[self.problem.size : -1] * self._value_units).reshape(self.problem.game.actions.shape)

    def point(self, z: np.ndarray, values: np.ndarray, parameter: float) -> np.ndarray:
        return np.concatenate([z, values.ravel() / self._value_units, [parameter]])

    def solve(self, conditions: Conditions) -> tuple[np.ndarray, np.ndarray]:
        z, values = self.eliminator.solve(conditions)
        correction, direction = np.vstack([z, values / self._value_units[:, None]]).T
        return correction, direction


class Logit(_Homotopy):
    """Each player's probabilities follow from the indices z = τ · sharpness · Q-value, by default as e^z.

    With `shocks`, they follow by that law, and each player also earns its expected shock. `sharpness` is (players,).
    """

    def __init__(self, problem: Problem, sharpness: np.ndarray, shocks: Shocks | None = None) -> None:
        none = np.zeros(len(sharpness))
        self.law, scale, mean = (LAWS[shocks.law], shocks.scale, shocks.mean) if shocks else (LOGIT, none, none)
        super().__init__(problem, problem.units + scale)
        self._sharpness, self._shock_scale = sharpness[problem.players], scale[problem.players]
        self._shock_mean = np.tile(mean, problem.game.num_states)

    def start(self) -> np.ndarray:
        z = self.law.choose(self.problem, np.zeros(self.problem.size)).indices
        with np.errstate(all="ignore"):
            return settle(self.linearise, self.point(z, self.problem.zero_values(), 0.0))

    def choices(self, point: np.ndarray) -> Choices:
        return self.law.choose(self.problem, point[: self.problem.size])

    def strategy(self, point: np.ndarray) -> np.ndarray:
        return self.choices(point).strategy

    def earnings(self, choices: Choices, q_values: np.ndarray) -> np.ndarray:
        """(cells,) the mean of the Q-value and the shock of the chosen action."""
        return self.problem.sums(choices.strategy * q_values + self._shock_scale * choices.shocks) + self._shock_mean

    def linearise(self, point: np.ndarray, drift: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """With `drift`, the direction is that in which the point moves when the Q-values change at this rate."""
        problem, values = self.problem, self.values(point)
        choices, gains = self.choices(point), point[-1] * self._sharpness
        strategy, z = choices.strategy, choices.indices
        q_values = problem.q_values(strategy, values)
        leads = q_values - values.ravel()[problem.cells]
        effects, none = leads - self._shock_scale * z, np.zeros(len(problem.counts))
        correction, direction = self.solve(
            Conditions(
                strategy,
                choices.rates,
                np.ones(problem.size),
                gains,
                np.column_stack([gains * leads - z, self._sharpness * leads if drift is None else gains * drift]),
                none,
                effects - problem.sums(strategy * effects)[problem.cells],
                np.column_stack(
                    [self.earnings(choices, leads), none if drift is None else problem.sums(strategy * drift)]
                ),
                problem.policy_jacobian(strategy, values, q_values),
                problem.value_jacobian(strategy),
            )
        )
        correction[: problem.size] += z - point[: problem.size]
        return correction, direction


class Tracing(_Homotopy):
    """Logarithmic tracing: players believe that the others follow `prior` with probability 1 − t, where t = 1 − e^(−τ).

    Each action's probability times its shortfall w is held at μ, which falls from 1 to 0 as t goes from 0 to 1.
    The coordinate z is probability − w, which stays bounded and sets both. Q-values are weighted by 1 − μ.
    """

    _BARRIER = 0.02  # μ / (1 − μ) at t = 1/2

    def __init__(self, problem: Problem, prior: np.ndarray) -> None:
        super().__init__(problem, problem.units)
        self._prior, self._prior_value_jacobian = prior, problem.value_jacobian(prior)
        self._per_unit = 1 / problem.units[problem.players]

    def start(self) -> np.ndarray:
        uniform = self.problem.uniform()
        return settle(self.linearise, self.point(uniform - 1 / uniform, self.problem.zero_values(), 0.0))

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
        drift = doubt * (q_values - problem.q_values(self._prior, values))  # of the believed Q-values, with τ
        leads = q_values - drift - values.ravel()[problem.cells]
        excess, gains = problem.sums(strategy * leads), (1 - barrier) * self._per_unit
        # At a fixed probability, the shortfall and so z move with the barrier.
        easing = barrier_rate / masses
        correction, direction = self.solve(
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
