"""Solving a game to its own accuracy in every state, when its rewards are of very different sizes.

A solver's bound is one number for each player, so the largest rewards set it. Here the solver is given games in which
those are gone. Penalised actions go before it starts. If its answer then fails in some states, by the certificate,
those are solved again as a game of their own, in which leaving them pays the values already found.
"""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from markovgames.certificate.occupancy import visited_states
from markovgames.errors import AccuracyWarning, InvalidInput, NotConverged
from markovgames.model.game import Game
from markovgames.model.objective import DIGITS, FEWEST_DIGITS, ROUNDOFF
from markovgames.model.policy.policy import Policy
from markovgames.runtime.deadline import Deadline
from markovgames.solvers.accuracy import Target
from markovgames.solvers.restriction import Restriction
from markovgames.solvers.solution import Request, Solution, not_converged

Solver = Callable[[Request], Solution]

_ROUNDS = 16
# Rewards are capped at this multiple of the values at stake, and at a far larger one if play then seeks them out.
_CAPS = (30.0, 1e5, np.inf)
# The eps of a smaller game, as a share of the values at stake.
_AIMS = (1e-8, 1e-15)
# A solver that stops within this multiple of the default eps has run into rounding, and not lost its way.
_NEAR = 100


def without_penalties(request: Request, solver: Solver) -> Solution:
    """`solver`'s answer to the game without its penalised actions, as an answer to the whole game."""
    if request.game.objective.playable is None:
        return solver(request)
    rest = Restriction(request.game, request.game.objective.playable)
    with rest.lifting_failure():
        return rest.lift(solver(rest.request(request, rest.game(), request.target.asked)))


def refine(request: Request, solver: Solver, is_stationary: bool = True, solution: Solution | None = None) -> Solution:
    """`solver`'s answer, proved to the request's accuracy in every state. `solution` is its first, if it has run.

    Unless it `is_stationary`, the solver must take a second argument, as `backward_induction` does `cut_at`.
    """
    objective, target = request.game.objective, request.target
    if target.asked is not None:
        least = objective.rounding_at(objective.least_reward) if (target.asked < objective.rounding).any() else 0
        _require_provable(request.game, target.asked, np.maximum(least, ROUNDOFF * abs(objective.offset)))
    try:
        solution = solution or solver(request)
    except NotConverged as failure:
        solution = failure.solution
        near = _NEAR * np.maximum(objective.default_eps, objective.rounding)
        if request.deadline.passed or not is_stationary or (solution.bounds > near).any():
            raise
    if target.is_met:
        return solution
    solution = _certified(request, solution)
    solution = _solve_by_parts(request, solver, solution) if is_stationary else _cut_later(request, solver, solution)
    return _accepted(solution, request.deadline)


def _certified(request: Request, solution: Solution, policy: Policy | None = None) -> Solution:
    """With the certificate for its proof, unless that cannot speak for all the steps at which the gap must hold.

    A state that play never visits keeps the default accuracy, if its values are too large for the caller's eps.
    """
    if policy is not None or (solution.proved and (solution.policy.valid_for or 1) == 1):
        solution = replace(solution, policy=policy or solution.policy, proved=None)
    if (asked := request.target.asked) is None:
        return solution
    if (too_large := 4 * solution.certificate.rounding > asked).any():
        too_large &= ~visited_states(solution.game, solution.policy)[:, None]
        asked = np.maximum(asked, solution.certificate.tolerances * too_large)
    return solution.updated(asked=asked)


def _excess(solution: Solution) -> np.ndarray:
    """(states, players) each gap's bound, as a multiple of its tolerance."""
    return solution.certificate.bounds / solution.tolerances


def _cut_later(request: Request, solver: Callable[..., Solution], solution: Solution) -> Solution:
    """Backward induction is accurate in each stage, so only the cut can be too early."""
    for _ in range(_ROUNDS * request.game.objective.is_truncated):
        if _excess(solution).max() <= 1:
            break
        before, allowed = solution, solution.tolerances.min(axis=0) / 10
        solution = _certified(
            request, solver(request._replace(target=Target(request.game, request.target.asked)), allowed)
        )
        if solution.stats["backups"] <= before.stats["backups"]:
            break
    return solution


def _solve_by_parts(request: Request, solver: Solver, solution: Solution) -> Solution:
    attempts = iter([(cap, aim) for cap in _CAPS for aim in _AIMS])
    cap, aim = next(attempts)
    best, record = solution, (np.inf, np.inf)
    for _ in range(_ROUNDS):
        excess, certificate = _excess(solution), solution.certificate
        # States that barely pass would leave no room for those that lead to them.
        is_open = ((excess > 0.5) & (certificate.bounds > 3 * certificate.rounding)).any(axis=1)
        if excess.max() <= 1 or not is_open.any():
            return solution
        stakes = (certificate.sizes + np.maximum(certificate.gaps, 0))[is_open].max(axis=0)
        if not ((standing := (np.log(stakes).sum(), is_open.sum()))[0] < record[0] - 1 or standing[1] < record[1]):
            cap, aim = next(attempts, (0.0, 0.0))
        if not cap or request.deadline.passed:
            break
        record = min(standing[0], record[0]), min(standing[1], record[1])
        part = Restriction.of_states(request.game, is_open, request.orbits)
        game = part.game(certificate.centred_values, cap * stakes)
        inner = part.request(request, game, None)._replace(target=Target(game, aim * stakes, stakes))
        try:
            found = solver(
                inner._replace(start=None if request.start is None else solution.policy.marginals()[part.entries])
            )
        except NotConverged as failure:
            found = failure.solution
        solution = _certified(request, solution, part.merge(found.policy, solution.policy)).updated(method=found.method)
        best = min(best, solution, key=lambda each: _excess(each).max())
    return best


def _accepted(solution: Solution, deadline: Deadline) -> Solution:
    """The solution with the eps that it meets, if it meets its tolerances."""
    game, certificate, excess = solution.game, solution.certificate, _excess(solution)
    if solution.asked is None and excess.max() > 1 and game.objective.plateau:
        plain = game.objective.tolerances(certificate.sizes)
        if (certificate.bounds <= plain).all():
            _warn("the values are proved to six digits, but not the differences between rewards that are nearly equal")
            return solution.updated(asked=plain, eps=plain.max(axis=0))
    state, player = divmod(worst := int(excess.argmax()), game.num_players)
    shares = certificate.bounds / certificate.sizes
    if solution.asked is not None:
        _require_provable(game, solution.asked, certificate.rounding)
    elif (certificate.rounding > FEWEST_DIGITS * certificate.sizes).any():
        raise not_converged(
            f"floating point cannot prove three digits of the values: each step's rounding error counts "
            f"{game.objective.effective_horizon.max():.3g} times over",
            solution,
            "Lower the discount, or shorten the horizon.",
        )
    if not excess.max() <= 1 or (
        solution.proved and solution.asked is not None and (solution.bounds > solution.tolerances.min(axis=0)).any()
    ):
        raise not_converged(
            f"the answer could not be proved to within {solution.tolerances[state, player]:.3g} for "
            f"{game.spaces.describe_choice(worst)}",
            solution,
            "Raise time_limit." if deadline.passed else "Raise eps, or try another method.",
        )
    if solution.asked is None and shares.max() > DIGITS:
        _warn(
            f"floating point proves only {-np.log10(shares.max()):.0f} digits of the values, since each step's "
            f"rounding error counts {game.objective.effective_horizon.max():.3g} times over"
        )
    return solution.updated(eps=np.maximum(solution.tolerances.max(axis=0), solution.bounds))


def _warn(message: str) -> None:
    """The warning points at the caller's own line, whichever way led here."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals["__name__"].startswith("markovgames."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, AccuracyWarning, stacklevel=level)


def _require_provable(game: Game, eps: np.ndarray, rounding: np.ndarray) -> None:
    """`rounding` is (states, players), or the same for all states."""
    if (excess := rounding / eps).max() > 1:
        cell = int(excess.argmax())
        raise InvalidInput(
            f"eps = {np.broadcast_to(eps, excess.shape).flat[cell]:g} is below what floating point can certify: "
            f"rounding in the value of {game.spaces.describe_choice(cell)} may reach {rounding.flat[cell]:.2g}; "
            "raise eps above that"
        )
