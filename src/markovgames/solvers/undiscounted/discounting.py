"""Undiscounted games by way of discounted ones: an equivalent one if every policy ends play, and else their limit."""

import warnings
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy import sparse

from markovgames.errors import AccuracyWarning, InvalidGame, NotConverged
from markovgames.model.game import Game
from markovgames.model.layer import make_layer
from markovgames.model.objective import DIGITS, AverageReward, Discounted
from markovgames.model.policy.policy import Policy
from markovgames.model.process import Process
from markovgames.runtime.deadline import Deadline
from markovgames.solvers.accuracy import Target
from markovgames.solvers.solution import Request, Solution, make_solution
from markovgames.solvers.undiscounted.answers import accepted, shortfall, within_time
from markovgames.solvers.undiscounted.components import Unbounded, best_totals

METHOD = "discounted-reduction"
NO_EQUILIBRIUM = "Without a discount there may be none, not even an approximate one. Raise eps, or give a discount."

_IMPATIENCE = (1e-2, 1e-4, 1e-6, 1e-7, 1e-8)
# A discounted game gets at most a third of the time left, and at most this many seconds for each row and transition.
_LEAST_SECONDS, _SECONDS_PER_ENTRY = 5.0, 1e-3


def _solve_instead(request: Request, game: Game, eps: np.ndarray | None, deadline: Deadline) -> Policy:
    """The best policy that the default method finds for another game with the same spaces."""
    from markovgames.solvers.solve import solve_request

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AccuracyWarning)
        try:
            return solve_request(request._replace(game=game, target=Target(game, eps), deadline=deadline)).policy
        except NotConverged as failure:
            if request.select != "welfare" and failure.solution.is_within_eps:  # an equilibrium, but not a selected one
                raise NotConverged(str(failure), make_solution(request, failure.solution.policy, METHOD)) from None
            return failure.solution.policy


def patient_policies(request: Request, games: list[Game]) -> Iterator[Policy]:
    """Stationary equilibria of `games` at discounts ever nearer 1."""
    for impatience in _IMPATIENCE:
        for game in games:
            if (left := request.deadline.remaining) <= 0:
                return
            patient = game.replace(discount=np.minimum(game.discount, 1 - impatience))
            is_average = isinstance(game.objective, AverageReward)
            eps = DIGITS / 4 * patient.objective.unit / impatience if is_average else None
            seconds = min(left / 3, _LEAST_SECONDS + _SECONDS_PER_ENTRY * game.largest_layer)
            yield _solve_instead(request._replace(stationary=True), patient, eps, Deadline(seconds))


def most_steps(game: Game, deadline: Deadline) -> np.ndarray | None:
    """(states,) the most steps, on average, until nothing more can be earned. None if play can go on for ever."""
    whole = Process.of_player(game.layers[0], 0)
    is_live = whole.attractor(whole.having(abs(game.rewards).sum(axis=1) > 0))[0]
    with suppress(Unbounded):
        return best_totals(whole.paying(1.0 * is_live[whole.owners]), deadline)[0]
    return None


def _rescaled(game: Game, steps: np.ndarray) -> Game:
    """Each state's values divided by its `most_steps`, so that every row has a chance of ending (Hoffman and Veinott).

    Each stage game is the old one times a constant, so the equilibria are the same.
    """
    shares = (1 / steps.clip(1)).repeat(np.diff(game.spaces.row_starts))
    transitions = sparse.diags_array(shares) @ game.transitions @ sparse.diags_array(steps)
    layer = make_layer(game.spaces, shares[:, None] * game.rewards, transitions, terminating=True, copy=False)
    return Game([layer], game.discount)


def _candidates(request: Request) -> Iterator[Policy]:
    game, asked = request.game, request.target.asked
    steps = None if isinstance(game.objective, AverageReward) else most_steps(game, request.deadline)
    if steps is None or not isinstance((rescaled := _rescaled(game, steps)).objective, Discounted):
        yield from patient_policies(request, [game])
        return
    eps = None if asked is None else asked / steps.max()
    yield _solve_instead(request, rescaled, eps, request.deadline)
    if not request.deadline.passed:
        finer = DIGITS / 10 * game.objective.least_reward / steps.max()
        yield _solve_instead(request, rescaled, np.maximum(finer, 4 * rescaled.objective.rounding), request.deadline)


@within_time
def solve_general_sum(request: Request) -> Solution:
    best, refusal = None, None
    for policy in _candidates(request):
        solution = make_solution(request, policy, METHOD)
        try:
            best = solution if shortfall(solution) <= (shortfall(best) if best else np.inf) else best
        except InvalidGame as undefined:
            refusal = undefined
        if best and shortfall(best) <= 1:
            break
    if best is None and refusal:
        raise refusal
    return accepted(request, best or make_solution(request, Policy.uniform(request.game), METHOD), NO_EQUILIBRIUM)
