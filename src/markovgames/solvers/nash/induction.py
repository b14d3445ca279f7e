"""Backward induction on Nash equilibria of the stage games. The bound is proved as for correlated play."""

import numpy as np

from markovgames.errors import NotConverged
from markovgames.model.objective import Discounted, TotalReward
from markovgames.model.policy.policy import Policy
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress
from markovgames.solvers.backward import METHOD, TAIL_SHARE, cut_steps
from markovgames.solvers.nash.driver import Driver
from markovgames.solvers.nash.linear import OutOfTime
from markovgames.solvers.nash.sweeps import StageSweeper
from markovgames.solvers.solution import Request, Solution, make_solution, not_converged


def induce_nash(request: Request) -> Solution:
    game, objective, driver = request.game, request.game.objective, Driver(request)
    problem, sweeper = driver.problem, StageSweeper(driver)
    endless = isinstance(game.objective, Discounted)
    cut = cut_steps(game, TAIL_SHARE * request.eps) if endless else game.horizon or 1
    steps = cut + request.valid_for - 1 if endless else cut
    require_memory(
        steps * (24 * problem.size + 64 * game.num_states),
        f"a policy of {steps:,} steps and {game.num_states:,} states",
        "shorten the horizon" if game.horizon else "ask for stationary=True",
    )
    strategies, values, regrets = np.empty((steps, problem.size)), problem.zero_values(), np.zeros(game.num_players)

    def solution(proved: tuple[np.ndarray, np.ndarray] | None) -> Solution:
        policy = Policy(Policy.from_marginals(game, strategies).play, request.valid_for if endless else None)
        return make_solution(request, policy, METHOD, proved, **driver.counts)

    for step in reversed(range(steps)):
        arena = problem.arena._replace(layer=game.layer(step).arrays) if game.is_time_varying else problem.arena
        # An acyclic game is backed up in place, with successors first.
        later, values = values, values if isinstance(game.objective, TotalReward) else np.empty_like(values)
        try:
            regrets = np.maximum(regrets, sweeper.sweep(arena, later, values))
        except OutOfTime:
            strategies = np.vstack([sweeper.strategy] * (1 if endless else step + 1) + [strategies[step + 1 :]])
            raise NotConverged(
                f"the time limit of {request.deadline.seconds:g} s passed after {steps - 1 - step:,} of {steps:,} "
                'steps; raise time_limit, or use concept="cce" or "ce", whose stage games are linear programs',
                solution(None),
            ) from None
        strategies[step] = sweeper.strategy
        report_progress("solving", steps - step, steps)

    bounds = regrets * objective.effective_horizon + objective.rounding
    if endless:
        bounds += objective.contraction**cut * (objective.spread) * objective.effective_horizon
    if (bounds <= request.eps).all():
        return solution((values + problem.value_offset, bounds))
    unproved = solution(None)
    if request.valid_for > 1 or not unproved.is_within_eps:
        advice = 'Raise eps, or use concept="cce" or "ce".'
        raise not_converged("some stage games were not solved to this eps", unproved, advice)
    return unproved
