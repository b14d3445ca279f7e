"""The methods that work on all states at once, each as a stream of candidates for the driver."""

from collections.abc import Iterator

import numpy as np

from markovgames.solvers.stationary.driver import Candidate, Driver
from markovgames.solvers.stationary.expectations import damped_sweep
from markovgames.solvers.stationary.homotopy.elimination import Conditions, Eliminator
from markovgames.solvers.stationary.homotopy.paths import Logit, Tracing
from markovgames.solvers.stationary.homotopy.tracker import follow_curve
from markovgames.solvers.stationary.newton import Evaluated, newton_steps
from markovgames.solvers.stationary.problem import Problem

# Long strides at first break the ties between like players, around which short ones would circle.
_RATES = np.geomspace(1e4, 300, 160)
_NEAR = 0.01  # in probability
_NEARLY_AN_EQUILIBRIUM = 1e-2  # regret, as a share of the range of rewards


def newton(
    driver: Driver, strategy: np.ndarray, values: np.ndarray, patience: int = 8, name: str = "newton"
) -> Iterator[Candidate]:
    steps = newton_steps(driver.problem, strategy, values, patience, driver.rng, driver.counts)
    for point in steps:
        if 1e-12 < point.regrets.max() < 1e-6:  # one more cheap step doubles the digits of the probabilities
            point = min(point, next(steps, point), key=lambda each: each.total_regret)
        yield driver.candidate(name, point.strategy, point.values, point.q_values)


def support_newton(driver: Driver, strategy: np.ndarray, values: np.ndarray) -> Iterator[Candidate]:
    """Newton's method in the values alone, for a support that is nearly right, however many states mix."""
    problem, eliminator = driver.problem, Eliminator(driver.problem)
    gains, record, idle = 1 / problem.units[problem.players], np.inf, 0
    while idle < 3:
        q_values = problem.q_values(strategy, values)
        yield (candidate := driver.candidate("newton", strategy, values, q_values))
        driver.counts["newton_steps"] += 1
        excess, leads = candidate.followed - values.ravel(), q_values - candidate.followed[problem.cells]
        regret, played = (gains * leads).max(), strategy > 0
        residual = regret + abs(excess * gains[problem.firsts]).max()
        record, idle = (residual, 0) if residual < record / 2 else (record, idle + 1)
        # An action's coordinate is its probability if it is played, and otherwise its lead.
        conditions = Conditions(
            strategy,
            played.astype(float),
            np.where(played, 0.1 * regret + 1e-10, 1.0),
            gains,
            np.column_stack([gains * leads, np.zeros(problem.size)]),
            np.zeros(len(excess)),
            leads,
            np.column_stack([excess, np.zeros(len(excess))]),
            problem.policy_jacobian(strategy, values, q_values),
            problem.value_jacobian(strategy),
        )
        with np.errstate(all="ignore"):
            step, value_step = eliminator.solve(conditions)
            strategy = problem.normalise(np.maximum(strategy + step[:, 0], 0))
        if not np.isfinite(strategy).all():
            return
        values = values + value_step[:, 0].reshape(values.shape)


def _relax(problem: Problem, strategy: np.ndarray, values: np.ndarray, rates: np.ndarray) -> None:
    """One sweep in place for each of `rates`: the probability that moves for a gain of one range of rewards."""
    q_values = np.empty(problem.size)
    for sweep, rate in enumerate(rates):
        problem.deadline.check()
        damped_sweep(*problem.arrays, rate / problem.units, strategy, values, q_values, sweep % 2 == 1)
        if problem.orbits is not None:
            strategy[:] = strategy[problem.orbits]
            values[:] = problem.mirror_cells(values.ravel()).reshape(values.shape)


def polish(driver: Driver, strategy: np.ndarray) -> Iterator[Candidate]:
    """For a strategy that is nearly an equilibrium. Where actions tie, pivoting could jump to a distant one."""
    point = Evaluated(driver.problem, strategy, driver.problem.zero_values())
    if point.regrets.max() < _NEARLY_AN_EQUILIBRIUM:
        for candidate in support_newton(driver, strategy, point.values):
            if abs(candidate.strategy - strategy).max() <= _NEAR:
                yield candidate


def damped_newton(
    driver: Driver, strategy: np.ndarray, values: np.ndarray, caution: float = 1.0
) -> Iterator[Candidate]:
    """Pakes and McGuire's damped sweeps, then Newton's method. A greater `caution` takes shorter strides."""
    problem, strategy, values = driver.problem, strategy.copy(), values.copy()
    for rates in np.split(_RATES / caution, 4):
        _relax(problem, strategy, values, rates)
        driver.counts["sweeps"] += len(rates)
        yield driver.candidate("newton", strategy.copy(), values.copy(), problem.q_values(strategy, values))
    yield from newton(driver, strategy, values)


def tracing(driver: Driver, prior: np.ndarray, caution: float = 1.0) -> Iterator[Candidate]:
    return _along(driver, "tracing", Tracing(driver.problem, prior), np.arange(4.0, 32, 2), caution)


def logit(driver: Driver, caution: float = 1.0) -> Iterator[Candidate]:
    """Any equilibrium that a logit path leads near. Each player's precision is in its own units, which is easier."""
    path = Logit(driver.problem, 1 / driver.problem.units)
    return _along(driver, "logit", path, np.geomspace(1e2, 1e11, 13), caution)


def logit_limit(driver: Driver, caution: float = 1.0) -> Iterator[Candidate]:
    """The end of the branch on which all players have the same precision, and no other equilibrium."""
    problem, spread = driver.problem, driver.problem.game.objective.spread
    unit = spread.min(where=spread > 0, initial=problem.units.max())
    path = Logit(problem, np.full(len(spread), 1 / unit))
    return _along(driver, "logit", path, np.geomspace(1e4, 1e11, 8), caution, _NEAR)


def most_steps(size: int) -> int:
    """The steps after which a path through `size` probabilities counts as going round in circles."""
    return 3000 + 100 * size


def _along(
    driver: Driver, name: str, path: Logit | Tracing, marks: np.ndarray, caution: float, reach: float = np.inf
) -> Iterator[Candidate]:
    """Follow a path, and each time its parameter passes a mark, try to jump to its end by Newton's method.

    A jump counts only if it moves no probability by more than `reach`.
    """
    problem, passed = driver.problem, 0

    def finish(point: np.ndarray, patience: int) -> Iterator[Candidate]:
        strategy, values = path.strategy(point), path.values(point)
        q_values = problem.q_values(strategy, values)
        yield driver.candidate(name, strategy, values, q_values)
        # Near the end, an action outside the support has less probability than shortfall.
        shortfalls = (problem.maxima(q_values)[problem.cells] - q_values) / problem.units[problem.players]
        jumps = newton(driver, problem.normalise(strategy * (strategy >= shortfalls)), values, patience, name)
        yield from (jump for jump in jumps if abs(jump.strategy - strategy).max() <= reach)

    for point in follow_curve(path.linearise, path.start(), marks[-1], most_steps(problem.size), caution):
        driver.counts["path_steps"] += 1
        if (reached := int(np.searchsorted(marks, point[-1], "right"))) > passed:
            passed = reached
            yield from finish(point, 1)
    yield from finish(point, 8)
