"""Stationary Nash equilibria other than the one that `solve` happens to find."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from markovgames.equilibria.requests import nash_request, strategy_of
from markovgames.equilibria.symmetry import Swap, find_orbits
from markovgames.errors import InvalidInput, NotConverged
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.validation import as_whole_number
from markovgames.runtime.progress import report_progress
from markovgames.solvers.refinement import refine, without_penalties
from markovgames.solvers.restriction import Restriction
from markovgames.solvers.solution import Request, Solution
from markovgames.solvers.stationary.driver import Driver
from markovgames.solvers.stationary.methods import damped_newton, newton, tracing
from markovgames.solvers.stationary.schedule import solve_stationary, suits_paths

Parameter = TypeVar("Parameter")


def from_policy(
    game: Game, policy: Policy, *, eps: ArrayLike | None = None, time_limit: float | None = None, seed: int = 0
) -> Solution:
    """A stationary Nash equilibrium reached from `policy`: the policy itself if it is one, and else one near it if
    Newton's method finds any. `stats["distance"]` is the probability that moved, on average over states and players.
    """
    return _solve_from(nash_request(game, eps, time_limit, seed), strategy_of(game, policy))


def symmetric(
    game: Game,
    swap: Swap | None = None,
    *,
    start: Policy | None = None,
    eps: ArrayLike | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> Solution:
    """A stationary Nash equilibrium in which players in the same position play alike.

    `swap(state, i, j)` takes a state's label and two players' indices, and gives the label of the state in which they
    have changed places. By default, tuples with an entry for each player swap those, and other states stay as they
    are. A game that is not symmetric under `swap` is refused.
    """
    return _solve_from(
        _request(game, swap or True, eps, time_limit, seed), None if start is None else strategy_of(game, start)
    )


def follow(
    make_game: Callable[[Parameter], Game],
    parameters: Iterable[Parameter],
    *,
    start: Policy | None = None,
    symmetric: bool | Swap = False,
    eps: ArrayLike | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> list[Solution]:
    """An equilibrium of `make_game(parameter)` for each parameter, each reached from the one before.

    Where a branch of equilibria ends, the answer jumps to another, which shows in `stats["distance"]`. `symmetric` is
    True or a swap, as for the function `symmetric`. `time_limit` is for each game.
    """
    solutions: list[Solution] = []
    parameters = list(parameters)
    for parameter in parameters:
        game = make_game(parameter)
        request = _request(game, symmetric, eps, time_limit, seed)
        if solutions and not np.array_equal(game.actions, solutions[0].game.actions):
            raise InvalidInput(f"the game at {parameter!r} has other states or actions than at {parameters[0]!r}")
        # Labels may change with the parameter, as those of a grid of prices do.
        first = None if start is None or solutions else strategy_of(game, start)
        try:
            solutions.append(_solve_from(request, solutions[-1].policy.marginals() if solutions else first))
        except NotConverged as failure:
            raise NotConverged(f"at the parameter {parameter!r}, {failure}", failure.solution) from None
        report_progress("following the parameter", len(solutions), len(parameters))
    return solutions


def search(
    game: Game,
    priors: int = 50,
    *,
    symmetric: bool | Swap = False,
    tolerance: float = 1e-3,
    eps: ArrayLike | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> list[Solution]:
    """The distinct stationary Nash equilibria reached from random priors, best total value first. There may be others.

    Equilibria whose probabilities all agree within `tolerance` are merged. In each one's `stats`, "hits" counts the
    attempts that reached it, and "priors" those tried, which is fewer than asked if the time limit passed.
    """
    priors = as_whole_number(priors, "priors", 1)
    if not 0 <= tolerance < 1:
        raise InvalidInput(f"tolerance must be at least 0 and below 1, not {tolerance}")
    request = _request(game, symmetric, eps, time_limit, seed)
    if game.objective.playable is None:
        return _search(request, priors, tolerance)
    rest = Restriction(game, game.objective.playable)
    with rest.lifting_failure():
        return list(
            map(rest.lift, _search(rest.request(request, rest.game(), request.target.asked), priors, tolerance))
        )


def _search(request: Request, priors: int, tolerance: float) -> list[Solution]:
    driver, tried = Driver(request), 0
    problem, rng = driver.problem, driver.rng
    found: list[tuple[Solution, np.ndarray]] = []
    hits: list[int] = []
    while tried < priors and not driver.request.deadline.passed:
        # Tracing ends at stable equilibria only. Newton's method also finds the others, if it starts on their support.
        prior, values = problem.random_strategy(rng, (1, 0.2)[tried % 2]), problem.zero_values()
        likely = prior >= rng.choice([0, rng.random()]) * problem.maxima(prior)[problem.cells]
        methods = [damped_newton(driver, prior, values)]
        if suits_paths(problem):
            methods = [tracing(driver, prior), newton(driver, problem.normalise(prior * likely), values)]
        for method in methods:
            if solution := _refined(request, driver.attempt([method])):
                strategy = solution.policy.marginals()
                same = (index for index, (_, known) in enumerate(found) if abs(known - strategy).max() <= tolerance)
                if (index := next(same, len(found))) == len(found):
                    found.append((solution, strategy))
                    hits.append(0)
                hits[index] += 1
        tried += 1
        report_progress("trying priors", tried, priors)
    if not found:
        raise driver.failure("search")
    solutions = [
        replace(each, stats={"hits": count, "priors": tried}) for (each, _), count in zip(found, hits, strict=True)
    ]
    return sorted(solutions, key=lambda solution: -solution.value.sum())


def _refined(request: Request, solution: Solution | None) -> Solution | None:
    with suppress(NotConverged):
        return solution and refine(
            request._replace(start=solution.policy.marginals()), solve_stationary, solution=solution
        )
    return None


def _request(game: Game, symmetric: bool | Swap, eps: ArrayLike | None, time_limit: float | None, seed: int) -> Request:
    request = nash_request(game, eps, time_limit, seed)
    return request._replace(orbits=find_orbits(game, symmetric if callable(symmetric) else None) if symmetric else None)


def _solve_from(request: Request, start: np.ndarray | None) -> Solution:
    solution = without_penalties(request._replace(start=start), lambda rest: refine(rest, solve_stationary))
    if start is not None:
        solution.stats["distance"] = float(
            abs(solution.policy.marginals() - start).sum() / request.game.actions.size / 2
        )
    return solution
