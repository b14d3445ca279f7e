"""Newton's method on a Bellman equation, with a safeguard, and the bound that its residual proves.

If one step of some play changes the values V by between δ₋ and δ₊ in every state, playing so for ever is worth
between δ₋·γ/(1 − γ) and δ₊·γ/(1 − γ) more than that one step. Where play can end, both δ count 0 in.
"""

from typing import NamedTuple, Protocol

import numpy as np

from markovgames.errors import NotConverged
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.runtime.progress import report_progress
from markovgames.solvers.solution import Request, Solution, make_solution

# Newton steps in a row that may fail to better the bound, before as many plain backups. It doubles each time.
_FIRST_PATIENCE = 64


class Residual(NamedTuple):
    """What one backup found, over all states."""

    low: float  # the least by which the greedy policy is sure to raise a value
    high: float  # the most by which any deviation can
    slack: float  # the largest regret within the step itself


class Equation(Protocol):
    """V = T(V) for the first player's values, with centred rewards. V starts at 0."""

    imbalance: float  # what the equation ignores of each step's rewards

    def back_up(self) -> Residual:
        """Find the greedy policy and T(V) − V."""

    def take_newton_step(self, needed: float) -> None:
        """Move V toward the greedy policy's values. Shrinking the residual by the factor `needed` would do."""

    def take_plain_step(self) -> None:
        """V ← T(V)."""

    def copy_play(self) -> np.ndarray: ...

    def policy(self, play: np.ndarray) -> Policy: ...

    def values(self, tail: float) -> np.ndarray:
        """(states, players) from T(V) plus `tail`."""

    def stats(self) -> dict[str, int]: ...


def reward_unit(game: Game) -> float:
    """What to divide residuals by, so that their squares neither overflow nor vanish."""
    return float(game.objective.spread[0]) or 1.0


def solve_bellman(request: Request, equation: Equation, method: str) -> Solution:
    """Newton steps are fast but may cycle. Plain backups contract, so ever longer runs of them ensure convergence."""
    game, objective = request.game, request.game.objective
    duration = float(objective.effective_horizon[0])
    future = float(objective.contraction[0]) * duration
    floor = objective.rounding + equation.imbalance * duration
    allowed = float((request.eps - floor).min())
    least, before_plain, patience, stalled, backups = np.inf, np.inf, _FIRST_PATIENCE, 0, 0
    while True:
        low, high, slack = equation.back_up()
        if game.can_terminate:
            low, high = min(low, 0.0), max(high, 0.0)
        error, backups = slack + (high - low) * future, backups + 1
        if error <= allowed:
            values = equation.values((low + high) / 2 * future) + objective.offset
            policy = equation.policy(equation.copy_play())
            return make_solution(request, policy, method, (values, error + floor), backups=backups, **equation.stats())
        if error < least:
            least, best_play = error, equation.copy_play()
            stalled *= stalled > patience
        if request.deadline.passed:
            reason, advice = f"the time limit of {request.deadline.seconds:g} s passed", "Raise time_limit or eps"
            break
        if error == 0 or (stalled == 2 * patience and not error < before_plain):
            reason, advice = "rounding keeps the values from settling", "Raise eps"
            break
        if stalled == 2 * patience:
            patience, stalled = 2 * patience, 0
        if stalled < patience:
            equation.take_newton_step(allowed / error)
        else:
            before_plain = error if stalled == patience else before_plain
            equation.take_plain_step()
        stalled += 1
        report_progress("solving", backups)
    raise NotConverged(
        f"{reason}; the best policy found has gap at most {least + floor.max():.3g}. {advice}, or try the "
        'nonstationary solver, method="backward-induction".',
        make_solution(request, equation.policy(best_play), method, backups=backups, **equation.stats()),
    )
