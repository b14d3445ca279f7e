"""Backward induction: a nonstationary Markov CCE or CE, one stage equilibrium at a time.

If every stage's regret is at most ρ, a deviator gains at most ρ for each discounted step. That and the tail beyond a
cut are the proof of the bound.
"""

import math

import numpy as np

from markovgames.errors import NotConverged
from markovgames.model.game import Game
from markovgames.model.objective import Discounted
from markovgames.model.policy.policy import Policy
from markovgames.runtime.progress import report_progress
from markovgames.solvers.inductor import Inductor
from markovgames.solvers.solution import Request, Solution, make_solution, not_converged

METHOD = "backward-induction"

# Shares of eps, of which rounding may take up to half.
STAGE_SHARE = 0.1
TAIL_SHARE = 0.35


def backward_induction(request: Request) -> Solution:
    game, objective = request.game, request.game.objective
    endless = isinstance(game.objective, Discounted)
    cut = cut_steps(game, TAIL_SHARE * request.eps) if endless else game.horizon or 1
    steps = cut + request.valid_for - 1 if endless else cut
    inductor = Inductor(request, steps, STAGE_SHARE * request.eps / objective.effective_horizon)
    # Tests for settled values come at fixed counts, so that the result does not depend on timing.
    test_every = max(1, min(16, 100_000 // game.num_rows)) if endless else steps
    with inductor:
        while inductor.done < steps:
            if inductor.done and request.deadline.passed:
                raise _out_of_time(request, inductor, steps)
            inductor.advance(min(steps - inductor.done, test_every - inductor.done % test_every))
            report_progress("solving", inductor.done, steps)
            if (
                endless
                and (inductor.done % test_every == 0 or inductor.done == steps)
                and (settled := settled_solution(request, inductor))
            ):
                return settled

    bounds = inductor.worst_regrets * objective.effective_horizon + objective.rounding
    if endless:
        bounds += objective.contraction**cut * (objective.spread) * objective.effective_horizon
    policy = Policy(inductor.play(steps), request.valid_for if endless else None)
    if all((bounds <= request.eps).tolist()):  # NumPy's own `all` would be a thirtieth of a small solve
        return _solution(request, inductor, policy, (inductor.values + objective.offset, bounds))
    solution = _solution(request, inductor, policy, None)
    if request.valid_for > 1 or not solution.is_within_eps:
        raise not_converged("some stage games were too ill-conditioned for this eps", solution, "Raise eps.")
    return solution


def cut_steps(game: Game, allowed: np.ndarray) -> int:
    """The number of steps after which all that anyone can still gain is within `allowed`."""
    objective = game.objective
    stakes = (objective.spread) * objective.effective_horizon
    needed = zip(allowed.tolist(), stakes.tolist(), objective.contraction.tolist(), strict=True)
    return max(
        math.ceil(math.log(tail / stake) / math.log(rate)) if stake > tail and rate > 0 else 1
        for tail, stake, rate in needed
    )


def settled_solution(request: Request, inductor: Inductor) -> Solution | None:
    """The latest backup as a stationary policy, if its Bellman residual proves it an equilibrium.

    With changes between δ₋ and δ₊, its values are at least V + δ₋·γ/(1 − γ), and a deviator's at most
    V + (δ₊·γ + ρ)/(1 − γ).
    """
    game, objective = request.game, request.game.objective
    change = inductor.last_change.T
    low, high = np.array([row.min() for row in change]), np.array([row.max() for row in change])
    if game.can_terminate:
        low, high = np.minimum(low, 0), np.maximum(high, 0)
    future = objective.contraction * objective.effective_horizon
    bounds = (high - low) * future + inductor.worst_regrets * objective.effective_horizon + objective.rounding
    if (bounds > request.eps).any():
        return None
    drift = 0 if game.can_terminate else (low + high) / 2 * future
    values = inductor.values + (drift + objective.offset)
    return _solution(request, inductor, Policy(inductor.play(1)), (values, bounds))


def _out_of_time(request: Request, inductor: Inductor, steps: int) -> NotConverged:
    horizon = request.game.horizon
    policy = Policy(inductor.play(horizon or inductor.done), None if horizon else 1)
    return NotConverged(
        f"the time limit of {request.deadline.seconds:g} s passed after {inductor.done:,} of {steps:,} "
        "steps; raise time_limit",
        _solution(request, inductor, policy, None),
    )


def _solution(
    request: Request, inductor: Inductor, policy: Policy, proved: tuple[np.ndarray, np.ndarray] | None
) -> Solution:
    stages = inductor.done * request.game.num_states
    return make_solution(
        request, policy, METHOD, proved, backups=inductor.done, stages=stages, fallbacks=inductor.fallbacks
    )
