"""Stationary Nash equilibria. The problem is PPAD-hard, so cheap methods go first and paths last."""

from collections.abc import Iterator

import numpy as np

from markovgames.solvers.nash.driver import Candidate, Driver
from markovgames.solvers.nash.problem import Problem
from markovgames.solvers.nash.sweeps import iterate_stages
from markovgames.solvers.solution import Request, Solution

Plan = Iterator[Iterator[Candidate]]

_ROUNDS = 30
# With more cells than this, a path costs as much as many fresh starts of Newton's method.
_CELLS_FOR_PATHS = 2000


def solve_stationary(request: Request, method: str | None = None) -> Solution:
    """By one of "iteration", "newton", "tracing" and "logit", or by default each in turn."""
    driver = Driver(request)
    if solution := driver.attempt(full_plan(driver) if method is None else _plan_of(driver, method)):
        return solution
    raise driver.failure(method or "stationary")


def suits_paths(problem: Problem) -> bool:
    return len(problem.counts) <= _CELLS_FOR_PATHS


def full_plan(driver: Driver, start: np.ndarray | None = None) -> Plan:
    """All the methods, first from the strategy `start` if there is one."""
    problem = driver.problem
    if start is None and problem.twins is None:
        yield iterate_stages(driver)
    # Most games are solved by now, and never load the rest.
    from markovgames.solvers.nash.methods import damped_newton, logit, newton, tracing

    def best_values() -> np.ndarray:
        return driver.best.values if driver.best else problem.zero_values()

    small = suits_paths(problem)
    if start is not None:
        yield newton(driver, start, problem.zero_values())
        yield tracing(driver, start) if small else damped_newton(driver, start, best_values())
    elif driver.best and small:
        yield newton(driver, driver.best.strategy, driver.best.values)
    for round_ in range(_ROUNDS):
        yield damped_newton(driver, problem.random_strategy(driver.rng), best_values(), 4.0 ** (round_ % 4))
        if small or round_ >= _ROUNDS // 3:
            yield tracing(driver, problem.random_strategy(driver.rng), 1 + round_ % 3)
        if small and round_ == 1:
            yield logit(driver)


def _plan_of(driver: Driver, method: str) -> Plan:
    from markovgames.solvers.nash.methods import CAUTIONS, damped_newton, logit, tracing

    problem = driver.problem
    if method == "iteration":
        yield iterate_stages(driver, patience=int(8 + 4 * problem.game.scales.duration.max()))
    elif method == "logit":
        yield from (logit(driver, caution) for caution in CAUTIONS)
    elif method == "tracing":
        yield tracing(driver, problem.uniform())
        yield from (tracing(driver, problem.random_strategy(driver.rng), 1 + round_ % 3) for round_ in range(_ROUNDS))
    else:
        for round_ in range(_ROUNDS):
            yield damped_newton(driver, problem.random_strategy(driver.rng), problem.zero_values(), 4.0 ** (round_ % 4))
