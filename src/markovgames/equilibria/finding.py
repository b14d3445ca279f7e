"""Stationary Nash equilibria other than the one that `solve` happens to find."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.shocks import ShockCertificate
from markovgames.equilibria.requests import Task, make_task, strategy_of
from markovgames.equilibria.shocks import Proposer, ShockSolver, solve_with_shocks
from markovgames.equilibria.smoothing import Part
from markovgames.equilibria.symmetry import Swap
from markovgames.errors import InvalidInput, NotConverged
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.shocks import Shocks, ShocksLike
from markovgames.model.validation import as_whole_number
from markovgames.runtime.progress import report_progress
from markovgames.solvers.refinement import refine, without_penalties
from markovgames.solvers.restriction import Restriction
from markovgames.solvers.solution import Request, Solution
from markovgames.solvers.stationary.driver import Driver
from markovgames.solvers.stationary.methods import damped_newton, newton, tracing
from markovgames.solvers.stationary.problem import Problem
from markovgames.solvers.stationary.schedule import solve_stationary, suits_paths

Found = TypeVar("Found", Solution, ShockCertificate)


def from_policy(
    game: Game,
    policy: Policy,
    *,
    shocks: ShocksLike | None = None,
    eps: ArrayLike | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> Solution | ShockCertificate:
    """A stationary Nash equilibrium reached from a policy.

    It is the policy itself if that is one, and else one near it if Newton's method finds any.

    Parameters
    ----------
    game : Game
    policy : Policy
    shocks, eps, time_limit, seed
        As for `search`.

    Returns
    -------
    Solution, or with shocks ShockCertificate
        `stats["distance"]` is the probability that moved, on average over states and players.
    """
    return solve_from(make_task(game, shocks, False, eps, time_limit, seed), strategy_of(game, policy))


def symmetric(
    game: Game,
    swap: Swap | None = None,
    *,
    start: Policy | None = None,
    shocks: ShocksLike | None = None,
    eps: ArrayLike | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> Solution | ShockCertificate:
    """A stationary Nash equilibrium in which players in the same position play alike.

    Parameters
    ----------
    game : Game
        It is refused unless it is symmetric under `swap`.
    swap : callable, optional
        `swap(state, i, j)` takes a state's label and two players' indices, and gives the label of the state in which
        they have changed places. By default, tuples with an entry for each player swap those, and other states stay.
    start : Policy, optional
        Where to look first.
    shocks, eps, time_limit, seed
        As for `search`.

    Returns
    -------
    Solution, or with shocks ShockCertificate
    """
    task = make_task(game, shocks, swap or True, eps, time_limit, seed)
    return solve_from(task, None if start is None else strategy_of(game, start))


def solve_from(task: Task, start: np.ndarray | None) -> Solution | ShockCertificate:
    request = task.request._replace(start=start)
    found = (
        solve_with_shocks(request, task.shocks)
        if task.shocks
        else without_penalties(request, lambda rest: refine(rest, solve_stationary))
    )
    if start is not None:
        found.stats["distance"] = distance(found.policy, start)
    return found


def distance(policy: Policy, start: np.ndarray) -> float:
    """The probability that has moved since the strategy `start`, on average over states and players."""
    return float(abs(policy.marginals() - start).sum() / policy.spaces.actions.size / 2)


def search(
    game: Game,
    priors: int = 50,
    *,
    shocks: ShocksLike | None = None,
    symmetric: bool | Swap = False,
    tolerance: float = 1e-3,
    eps: ArrayLike | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> list[Solution] | list[ShockCertificate]:
    """The distinct stationary Nash equilibria reached from random priors. There may be others.

    Parameters
    ----------
    game : Game
    priors : int
        How many to try. Fewer are tried if the time limit passes.
    shocks : Shocks, str, float or array_like, optional
        Private shocks to add to the game. A law's name stands for that law at scale 1, and numbers for the scale of
        logit shocks.
    symmetric : bool or callable
        Whether players in the same position must play alike, or the `swap` of the function `symmetric`.
    tolerance : float
        Equilibria whose probabilities all agree within this are merged.
    eps : float or array_like, optional
        The largest gap, as for `solve`.
    time_limit : float, optional
        Seconds, by default 60.
    seed : int

    Returns
    -------
    list of Solution, or with shocks of ShockCertificate
        The best total value comes first. In each one's `stats`, "hits" counts the attempts that reached it, and
        "priors" those tried.
    """
    priors = as_whole_number(priors, "priors", 1)
    if not 0 <= tolerance < 1:
        raise InvalidInput(f"tolerance must be at least 0 and below 1, not {tolerance}")
    request, checked_shocks = make_task(game, shocks, symmetric, eps, time_limit, seed)
    if checked_shocks:
        return _search_with_shocks(request, checked_shocks, priors, tolerance)
    if game.objective.playable is None:
        return _search(request, priors, tolerance)
    rest = Restriction(game, game.objective.playable)
    with rest.lifting_failure():
        return list(
            map(rest.lift, _search(rest.request(request, rest.game(), request.target.asked), priors, tolerance))
        )


def _search(request: Request, priors: int, tolerance: float) -> list[Solution]:
    driver = Driver(request)
    problem, rng = driver.problem, driver.rng

    def attempts(tried: int, _: list[np.ndarray]) -> Iterator[Solution]:
        # Tracing ends at stable equilibria only. Newton's method also finds the others, if it starts on their support.
        prior, values = problem.random_strategy(rng, (1, 0.2)[tried % 2]), problem.zero_values()
        likely = prior >= rng.choice([0, rng.random()]) * problem.maxima(prior)[problem.cells]
        methods = [damped_newton(driver, prior, values)]
        if suits_paths(problem):
            methods = [tracing(driver, prior), newton(driver, problem.normalise(prior * likely), values)]
        for method in methods:
            if solution := driver.attempt([method]):
                with suppress(NotConverged):
                    start = solution.policy.marginals()
                    yield refine(request._replace(start=start), solve_stationary, solution=solution)

    if not (found := _distinct(request, attempts, priors, tolerance)):
        raise driver.failure("search")
    return found


def _search_with_shocks(request: Request, shocks: Shocks, priors: int, tolerance: float) -> list[ShockCertificate]:
    problem, rng = Problem(request.game, request.deadline, request.orbits), np.random.default_rng(request.seed)

    def propose(iterates: bool, part: Part) -> Iterator[np.ndarray]:
        """Iteration ends at stable equilibria only, and Newton's method at any."""
        solver, start = ShockSolver.of_part(part, shocks), part.request.start
        assert start is not None
        point, is_settled = solver.newton(solver.point_of(solver.iterate(start)[0] if iterates else start))
        if is_settled:
            yield solver.path.strategy(point)

    def attempts(tried: int, known: list[np.ndarray]) -> Iterator[ShockCertificate]:
        prior, by_newton = problem.random_strategy(rng), partial(propose, False)
        starts: list[tuple[np.ndarray | None, Proposer | None]] = [(prior, by_newton), (prior, partial(propose, True))]
        if not tried:  # the default ends on a path that seldom fails
            starts.insert(0, (None, None))
        if len(known) > 1:  # an unstable equilibrium tends to lie between two others
            starts.append((rng.dirichlet([2, 2]) @ rng.choice(known, 2, replace=False), by_newton))
        for start, method in starts:
            with suppress(NotConverged):
                yield solve_with_shocks(request._replace(start=start), shocks, method)

    return _distinct(request, attempts, priors, tolerance) or [solve_with_shocks(request, shocks)]


def _distinct(
    request: Request, attempts: Callable[[int, list[np.ndarray]], Iterable[Found]], priors: int, tolerance: float
) -> list[Found]:
    found: list[tuple[Found, np.ndarray]] = []
    hits: list[int] = []
    tried = 0
    while tried < priors and not request.deadline.passed:
        for each in attempts(tried, [strategy for _, strategy in found]):
            strategy = each.policy.marginals()
            same = (index for index, (_, known) in enumerate(found) if abs(known - strategy).max() <= tolerance)
            if (index := next(same, len(found))) == len(found):
                found.append((each, strategy))
                hits.append(0)
            hits[index] += 1
        tried += 1
        report_progress("trying priors", tried, priors)
    counted = [replace(each, stats={"hits": n, "priors": tried}) for (each, _), n in zip(found, hits, strict=True)]
    return sorted(counted, key=lambda each: -each.value.sum())
