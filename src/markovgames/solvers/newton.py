"""Newton's method on a Bellman equation, with plain backups as a safeguard."""

from typing import Protocol

import numpy as np

from markovgames.errors import NotConverged
from markovgames.model.policy.policy import Policy
from markovgames.runtime.deadline import OutOfTime
from markovgames.runtime.progress import report_progress
from markovgames.solvers.solution import Request, Solution, make_solution

# Newton steps in a row that may fail to better the bound, before as many plain backups. It doubles each time.
_FIRST_PATIENCE = 64


class Equation(Protocol):
    """V = T(V) for the first player's values, with centred rewards. V starts at 0."""

    imbalance: float  # what the equation ignores of each step's rewards

    values: np.ndarray  # (states,) V

    def back_up(self) -> tuple[float, float, float]:
        """Find the greedy policy and T(V) − V. Returns the arguments of `Objective.residual_bound`."""

    def take_newton_step(self, needed: float) -> None:
        """Move V toward the greedy policy's values. Shrinking the residual by the factor `needed` would do."""

    def take_plain_step(self) -> None:
        """V ← T(V)."""

    def copy_play(self) -> np.ndarray: ...

    def policy(self, play: np.ndarray) -> Policy: ...

    def backed_up_values(self, shift: float) -> np.ndarray:
        """(states, players) from T(V) plus `shift`."""

    def stats(self) -> dict[str, int]: ...


def solve_bellman(request: Request, equation: Equation, method: str) -> Solution:
    """Newton steps are fast but may cycle. Plain backups contract, so ever longer runs of them ensure convergence."""
    objective, target = request.game.objective, request.target
    ignored = equation.imbalance * objective.effective_horizon.item(0)
    least, before_plain, patience, stalled, backups = np.inf, np.inf, _FIRST_PATIENCE, 0, 0
    best_play = equation.copy_play()

    def solution(play: np.ndarray, proved: tuple[np.ndarray, np.ndarray] | None) -> Solution:
        return make_solution(request, equation.policy(play), method, proved, backups=backups, **equation.stats())

    def allowed_error() -> float:
        allowed = min(target.allowed(equation.values[:, None]).tolist())
        return max(allowed - ignored, allowed / 2)

    while True:
        try:
            shift, error = objective.residual_bound(*equation.back_up())
        except OutOfTime:
            shift, error = 0.0, np.inf
        allowed, backups = allowed_error(), backups + 1
        if error <= allowed:
            proved = equation.backed_up_values(shift) + objective.offset, target.rounding + (error + ignored)
            if target.review(found := solution(equation.copy_play(), proved), lowest_aim=0):
                return found
            allowed = allowed_error()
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
        f"{reason}; the best policy found has gap at most {least + ignored + target.rounding.max():.3g}. {advice}, "
        'or try the nonstationary solver, method="backward-induction".',
        solution(best_play, None),
    )
