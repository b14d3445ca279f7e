"""Stationary CCE and CE: correlated value iteration while it makes progress, and after that a Nash equilibrium."""

from dataclasses import replace

import numpy as np

from markovgames.runtime.progress import report_progress
from markovgames.solvers.backward import STAGE_SHARE, TAIL_SHARE, cut_steps, settled_solution
from markovgames.solvers.inductor import Inductor
from markovgames.solvers.solution import Request, Solution

METHOD = "correlated-iteration"

_TEST_EVERY = 4
_PATIENCE = 48  # backups
_MOST_CELLS = 1 << 26  # of backups × states


def _iterate(request: Request) -> Solution | None:
    """Gives up on a cycle, which shows as a change in values that stops shrinking, or when half the time is gone."""
    game, objective, deadline = request.game, request.game.objective, request.deadline
    steps = min(3 * cut_steps(game, TAIL_SHARE * request.eps) + _PATIENCE, max(1, _MOST_CELLS // game.num_states))
    reserve = deadline.remaining / 2
    # Were the backup a contraction, the change would shrink by the discount each time. Far less is asked of it.
    shrinkage = float(objective.contraction.max()) ** (_PATIENCE / 8)
    record, since = np.inf, 0
    with Inductor(request, steps, STAGE_SHARE * request.eps / objective.effective_horizon) as inductor:
        while True:
            inductor.advance(min(steps - inductor.done, _TEST_EVERY - inductor.done % _TEST_EVERY))
            report_progress("solving (correlated iteration)", inductor.done)
            if inductor.done % _TEST_EVERY == 0:
                if solution := settled_solution(request, inductor):
                    return replace(solution, method=METHOD)
                change = inductor.last_change / request.eps
                residual = (abs(change) if game.can_terminate else change - change.min(axis=0)).max()
                record, since = (residual, inductor.done) if residual < shrinkage * record else (record, since)
            if inductor.done == steps or inductor.done - since >= _PATIENCE or deadline.remaining < reserve:
                return None


def solve_stationary_correlated(request: Request) -> Solution:
    """A Nash equilibrium is both a CCE and a CE, with the same gap."""
    if solution := _iterate(request):
        return solution
    from markovgames.solvers.nash.stationary import solve_stationary

    return solve_stationary(request)
