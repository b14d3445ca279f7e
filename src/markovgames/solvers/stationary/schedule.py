"""Stationary Nash equilibria. The problem is PPAD-hard, so cheap methods go first and paths last."""

from collections.abc import Iterable, Iterator

import numpy as np

from markovgames.solvers.solution import Request, Solution
from markovgames.solvers.stationary.driver import Candidate, Driver
from markovgames.solvers.stationary.homotopy.tracker import CAUTIONS
from markovgames.solvers.stationary.iteration import StageIteration
from markovgames.solvers.stationary.problem import Problem

Plan = Iterator[Iterator[Candidate]]

_ROUNDS = 30
_PATIENCE = 8
_DAMPINGS = (0.5, 0.25, 0.125)
# With more cells than this, a path costs as much as many fresh starts of Newton's method.
_CELLS_FOR_PATHS = 1500
_CELLS_FOR_PATIENCE = 200


def solve_stationary(request: Request, method: str | None = None) -> Solution:
    """By one of "iteration", "newton", "tracing" and "logit", or by default each in turn."""
    driver = Driver(request)
    if solution := driver.attempt(_full_plan(driver) if method is None else _plan_of(driver, method)):
        return solution
    raise driver.failure(method or "default")


def suits_paths(problem: Problem) -> bool:
    return len(problem.counts) <= _CELLS_FOR_PATHS


def _full_plan(driver: Driver) -> Plan:
    """All the methods, first from the request's start if it has one."""
    problem, small = driver.problem, suits_paths(driver.problem)
    start = None if driver.request.start is None else problem.mirror(driver.request.start)
    # Stage games are solved one by one, which would break symmetry and forget the start.
    iteration = StageIteration(driver) if start is None and problem.orbits is None else None
    if iteration:
        yield iteration.run(1.0, _PATIENCE)
    # Most games are solved by now, and never load the rest.
    from markovgames.solvers.stationary.methods import damped_newton, logit, newton, polish, support_newton, tracing

    def best_values() -> np.ndarray:
        return driver.best.values if driver.best else problem.zero_values()

    # The more states, the cheaper a sweep is beside a step of Newton's method, so the longer sweeps get to settle.
    tiny = len(problem.counts) < _CELLS_FOR_PATIENCE

    def iterate(shares: Iterable[float]) -> Plan:
        if iteration is None:
            return
        for share in shares:
            yield iteration.run(share, _PATIENCE * (1 if tiny else 3) / share)
            yield support_newton(driver, iteration.strategy.copy(), iteration.values)
            yield newton(driver, *iteration.centre(), patience=2)

    if start is not None:
        yield polish(driver, start)
        yield newton(driver, start, problem.zero_values())
        yield tracing(driver, start) if small else damped_newton(driver, start, best_values())
    elif iteration and iteration.is_calm:
        yield support_newton(driver, iteration.strategy.copy(), iteration.values)
    for round_ in range(_ROUNDS):
        damping = _DAMPINGS[round_ % len(_DAMPINGS)]
        if small:
            yield from iterate([damping] if tiny else _DAMPINGS)
        yield damped_newton(driver, problem.random_strategy(driver.rng), best_values(), _caution(round_))
        if not small:
            yield from iterate([damping])
        if round_ >= (1 if small else _ROUNDS // 3):
            yield tracing(driver, problem.random_strategy(driver.rng), CAUTIONS[round_ // 4 % 2])
        if small and round_ == 3:
            yield logit(driver)


def _plan_of(driver: Driver, method: str) -> Plan:
    from markovgames.solvers.stationary.methods import damped_newton, logit_limit, tracing

    problem = driver.problem
    if method == "iteration":
        iteration, patience = StageIteration(driver), _PATIENCE + 2 * problem.game.objective.effective_horizon.max()
        yield from (iteration.run(share, patience / share) for share in (1.0, *_DAMPINGS))
    elif method == "logit":
        yield from (logit_limit(driver, caution) for caution in CAUTIONS)
    elif method == "tracing":
        yield tracing(driver, problem.uniform())
        for round_ in range(_ROUNDS):
            yield tracing(driver, problem.random_strategy(driver.rng), CAUTIONS[round_ % len(CAUTIONS)])
    else:
        for round_ in range(_ROUNDS):
            yield damped_newton(driver, problem.random_strategy(driver.rng), problem.zero_values(), _caution(round_))


def _caution(round_: int) -> float:
    return 4.0 ** (round_ % 4)
