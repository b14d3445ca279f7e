"""Games in which each player privately sees an independent logit shock to the reward of each of its actions.

The shocks are Gumbel with scale σ. A player who follows a threshold rule with choice probabilities p expects a shock
of σ·(γ + entropy of p), where γ is Euler's constant (Hotz and Miller). Its best rule has p ∝ exp(Q-value / σ).
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from markovgames.equilibria.requests import nash_request, strategy_of
from markovgames.errors import InvalidInput, InvalidPolicy, NotConverged
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.validation import as_numbers
from markovgames.runtime.deadline import Deadline, OutOfTime
from markovgames.runtime.progress import report_progress
from markovgames.solvers.solution import make_solution
from markovgames.solvers.stationary.homotopy.paths import Logit
from markovgames.solvers.stationary.homotopy.tracker import CAUTIONS, follow_curve, settle
from markovgames.solvers.stationary.methods import most_steps
from markovgames.solvers.stationary.newton import Chains
from markovgames.solvers.stationary.problem import Problem

_MOST_IMPROVEMENTS = 100
_PATIENCE = 25  # sweeps in which the change must halve


@dataclass(frozen=True, eq=False, repr=False)
class ShockCertificate:
    """Choice probabilities, with their values and gaps in the game with shocks."""

    game: Game
    policy: Policy  # the choice probabilities, as the others and an observer see them
    scale: np.ndarray  # (players,)
    values: np.ndarray  # (states, players) including the expected shocks
    gaps: np.ndarray  # (states, players) what the best response to the shocks and the others gains
    choice_values: np.ndarray  # (entries,) each action's Q-value before its own shock, like `policy.marginals()`
    error: np.ndarray  # (players,) a bound on what iteration left in `values` and `gaps`

    gap_kind = "exact"

    @property
    def value(self) -> np.ndarray:
        """(players,) from the initial distribution."""
        return self.game.initial @ self.values

    @property
    def gap(self) -> float:
        """The largest gain of any player from the initial distribution."""
        return max(0.0, float((self.game.initial @ self.gaps).max()))

    @property
    def perfect_gap(self) -> float:
        """The largest gain of any player from any state."""
        return max(0.0, float(self.gaps.max()))

    def __repr__(self) -> str:
        value = np.array2string(self.value, precision=6, separator=", ")
        return (
            f"ShockCertificate(Nash with logit shocks; {self.policy.describe()}; "
            f"value={value}, exact perfect_gap={self.perfect_gap:.3g})"
        )


class _Shocked:
    def __init__(self, game: Game, scale: Any, mean_zero: bool, deadline: Deadline) -> None:
        given = as_numbers(scale, "scale", InvalidInput)
        if given.shape not in ((), (game.num_players,)) or not (np.isfinite(given) & (given > 0)).all():
            raise InvalidInput(f"scale must be a positive number, or one for each player, not {scale!r}")
        self.problem, self.scale = Problem(game, deadline), np.full(game.num_players, given)
        self.mean = self.scale * (0.0 if mean_zero else np.euler_gamma)
        self._by_entry = self.scale[self.problem.players]

    def respond(self, q_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best choice probabilities, and (states, players) what they earn."""
        strategy, log_totals = self.problem.softmax(q_values / self._by_entry)
        return strategy, self.scale * log_totals.reshape(-1, len(self.scale)) + self.mean

    def earnings(self, strategy: np.ndarray, q_values: np.ndarray) -> np.ndarray:
        return (
            self.problem.sums(strategy * q_values + self._by_entry * entr(strategy)).reshape(-1, len(self.scale))
            + self.mean
        )

    def certify(self, strategy: np.ndarray) -> ShockCertificate:
        """Each player's best response is found by policy iteration, which here is Newton's method."""
        problem, game, duration = self.problem, self.problem.game, self.problem.game.objective.effective_horizon
        value_jacobian = problem.value_jacobian_matrix(problem.value_jacobian(strategy))
        rewards = problem.q_values(strategy, problem.zero_values())

        def evaluate(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values = Chains(problem, own, value_jacobian).accumulate(self.earnings(own, rewards).ravel())
            return values.reshape(game.actions.shape), rewards + value_jacobian @ values

        values, q_values = best, best_q_values = evaluate(strategy)
        for _ in range(_MOST_IMPROVEMENTS):
            previous, (best, best_q_values) = best, evaluate(self.respond(best_q_values)[0])
            if (abs(best - previous) <= 1e-13 * duration * (abs(best).max(axis=0) + self.scale)).all():
                break
        residuals = abs(self.earnings(strategy, q_values) - values) + abs(self.respond(best_q_values)[1] - best)
        return ShockCertificate(
            game,
            Policy.from_marginals(game, strategy),
            self.scale,
            values + problem.value_offset,
            best - values,
            q_values + problem.value_offset[problem.players],
            residuals.max(axis=0) * duration,
        )

    def proposals(self, start: np.ndarray | None) -> Iterator[np.ndarray]:
        """Newton's method from the start, then from damped iteration, and last the path from uniform play."""
        problem = self.problem
        stop = float((problem.units / self.scale).max())
        path = Logit(problem, 1 / (stop * self.scale), self.scale, self.mean)
        if start is not None:
            yield path.strategy(path.near(start, self.certify(start).values - problem.value_offset, stop))
        strategy, values, converged = self._iterate(problem.uniform() if start is None else start)
        if converged:
            yield strategy
        yield path.strategy(path.near(strategy, values, stop))
        for caution in CAUTIONS:
            for point in follow_curve(path.linearise, path.start(), stop, most_steps(problem.size), caution):
                report_progress("following the logit path", point[-1], stop)
            yield path.strategy(settle(path.linearise, point))

    def _iterate(self, strategy: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        problem, values = self.problem, self.problem.zero_values()
        record, idle = np.inf, 0
        while idle < _PATIENCE and record > 1e-12:
            problem.deadline.check()
            response, values = self.respond(problem.q_values(strategy, values))
            change, strategy = abs(response - strategy).max(), (strategy + response) / 2
            record, idle = (change, 0) if 0 < change < record / 2 else (record, idle + 1)
        return strategy, values, change <= 1e-9


def with_shocks(
    game: Game,
    scale: Any = 1.0,
    *,
    mean_zero: bool = False,
    start: Policy | None = None,
    eps: Any = None,
    time_limit: float | None = None,
) -> ShockCertificate:
    """A Markov perfect equilibrium of the game with private logit shocks, whose gap there is at most `eps`.

    `scale` is one number or one for each player. The shocks' mean is `scale` times Euler's constant, or 0 with
    `mean_zero`. If there are several equilibria, one near `start` is preferred.
    """
    request = nash_request(game, eps, time_limit)
    shocked = _Shocked(game, scale, mean_zero, request.deadline)
    best: ShockCertificate | None = None
    with suppress(OutOfTime), np.errstate(all="ignore"):
        for strategy in shocked.proposals(None if start is None else strategy_of(game, start)):
            if not np.isfinite(strategy).all():
                continue
            found = shocked.certify(strategy)
            # A gap is quadratic in the error of the probabilities, so these are checked too.
            settled = abs(shocked.respond(found.choice_values)[0] - strategy).max() <= 1e-6
            if settled and (found.gaps.max(axis=0) + found.error <= request.target.eps).all():
                return found
            best = found if best is None or found.perfect_gap < best.perfect_gap else best
    reason = (
        f"the time limit of {request.deadline.seconds:g} s passed" if request.deadline.passed else "the path was lost"
    )
    outcome = f"; the best policy found has gap {best.perfect_gap:.3g} in the game with shocks" if best else ""
    solution = make_solution(request, best.policy if best else Policy.uniform(game), "logit")
    raise NotConverged(f"{reason}{outcome}. Raise time_limit, eps or the scale.", solution)


def certify_with_shocks(game: Game, policy: Policy, scale: Any = 1.0, *, mean_zero: bool = False) -> ShockCertificate:
    """The values and gaps of any stationary choice probabilities in the game with shocks, such as estimated ones."""
    shocked = _Shocked(nash_request(game, None, None).game, scale, mean_zero, Deadline(None))
    strategy = strategy_of(game, policy)
    if policy.is_correlated or not policy.is_stationary:
        raise InvalidPolicy(
            f"choice probabilities are stationary and independent, and this policy is {policy.describe()}"
        )
    return shocked.certify(strategy)
