"""Holding an answer against its certificate, and the methods for one player."""

import warnings
from collections.abc import Callable
from functools import wraps

import numpy as np

from markovgames.errors import AccuracyWarning
from markovgames.model.infinities import UndefinedTotal
from markovgames.model.objective import (
    DIGITS,
    FEWEST_DIGITS,
    SMALLEST_VALUE,
    AverageReward,
    CyclicTotalReward,
    Discounted,
    Undiscounted,
)
from markovgames.model.penalties import with_mild_penalties
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import Supports, support_arrays
from markovgames.model.process import Process
from markovgames.model.spaces import Spaces
from markovgames.runtime.deadline import OutOfTime
from markovgames.solvers.accuracy import Target
from markovgames.solvers.solution import Request, Solution, make_solution, not_converged
from markovgames.solvers.undiscounted.average import best_gains
from markovgames.solvers.undiscounted.total import solve_total

MDP_METHOD = "undiscounted-policy-iteration"


def shortfall(solution: Solution) -> float:
    """The largest bound on a gap, as a multiple of its tolerance."""
    with np.errstate(over="ignore"):
        return float((solution.certificate.bounds / solution.tolerances).max())


def accepted(request: Request, solution: Solution, advice: str = "") -> Solution:
    """The solution, if its certificate proves it. `advice` is for a policy that is no equilibrium."""
    certificate, game = solution.certificate, request.game
    if shortfall(solution) > 1:
        if request.deadline.passed:
            raise not_converged(
                f"the time limit of {request.deadline.seconds:g} s passed", solution, "Raise time_limit."
            )
        if (certificate.gaps > solution.tolerances + certificate.rounding).any():
            reason = f"no {'optimal policy' if game.num_players == 1 else 'stationary equilibrium'} was found"
            raise not_converged(reason, solution, advice or "Raise eps.")
        with np.errstate(over="ignore"):
            shares = certificate.bounds / certificate.sizes
        if solution.asked is not None or not shares.max() <= FEWEST_DIGITS:
            cell = int(shares.argmax())
            reason = (
                f"floating point bounds the gap of {game.spaces.describe_choice(cell)} only by "
                f"{certificate.bounds.flat[cell]:.3g}, since rounding errors add up for as long as play can last"
            )
            raise not_converged(reason, solution, "Raise eps, or give a discount below 1.")
        warnings.warn(
            f"floating point proves only {-np.log10(shares.max()):.0f} digits of the values, since each step's "
            "rounding error counts as often as play can last",
            AccuracyWarning,
            stacklevel=7,
        )
    return solution.updated(eps=np.maximum(solution.tolerances.max(axis=0), solution.bounds))


def within_time(solver: Callable[[Request], Solution]) -> Callable[[Request], Solution]:
    """A solver whose time runs out before it has any policy offers the uniform one."""

    @wraps(solver)
    def limited(request: Request) -> Solution:
        try:
            return solver(request)
        except OutOfTime:
            return accepted(request, make_solution(request, Policy.uniform(request.game), "uniform"))

    return limited


def with_tiny_values(request: Request, solution: Solution, solver: Callable[[Request], Solution]) -> Solution:
    """A game in which every step can end play is solved as a discounted one, to an accuracy that has a floor.

    Where a value lies below that, and total reward has no floor, `solver` gets the game again as an undiscounted one.
    """
    game, layer = request.game, request.game.layers[0]
    if not isinstance(game.objective, Discounted) or game.discount.min() < 1 or request.target.asked is not None:
        return solution
    is_faint = (solution.bounds > DIGITS * abs(solution.values)).any(axis=1)
    if not is_faint.any() or not game.objective.is_one_signed:
        return solution
    whole = Process.of_player(layer, 0)
    objective = CyclicTotalReward(game.layers, game.discount, whole.components)
    can_earn = whole.attractor(whole.having(whole.rewards != 0))[0] | solution.values.any(axis=1)
    if objective.least_size.max() > SMALLEST_VALUE or not (is_faint & can_earn).any():
        return solution
    vars(undiscounted := game.replace())["objective"] = objective
    found = solver(request._replace(game=undiscounted, target=Target(undiscounted, None)))
    return accepted(request, found).updated(game=game)


def _pure_policy(spaces: Spaces, choices: np.ndarray) -> Policy:
    joints = np.arange(spaces.most_joints + 1)
    played = np.subtract(choices, spaces.row_starts[:-1], out=np.empty(len(choices), np.uint32), casting="unsafe")
    return Policy(Supports(spaces, support_arrays(played[None], joints, joints[:-1], np.ones(spaces.most_joints))))


@within_time
def solve_mdp(request: Request) -> Solution:
    game, objective, asked = request.game, request.game.objective, request.target.asked
    assert isinstance(objective, Undiscounted)
    process = Process.of_player(game.layers[0], 0)
    if isinstance(objective, AverageReward):
        (choices,) = with_mild_penalties(process, lambda each: best_gains(each, request.deadline)[1:])
        return accepted(request, make_solution(request, _pure_policy(game.spaces, choices), MDP_METHOD))
    try:
        found = solve_total(process, request.deadline, np.inf if asked is None else asked[0], objective.components)
    except UndefinedTotal as cause:
        raise cause.refusal(game.spaces, 0) from None
    policy = _pure_policy(game.spaces, found.choices)
    if found.bound is None:
        return accepted(request, make_solution(request, policy, MDP_METHOD))
    solution = make_solution(request, policy, MDP_METHOD, (found.values[:, None] + 0.0, np.array([found.bound])))
    largest = abs(found.values).max(where=np.isfinite(found.values), initial=0)
    return solution if asked is not None else solution.updated(eps=np.array([max(DIGITS * largest, found.bound)]))
