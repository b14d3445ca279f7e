"""`solve`: check what is asked, and pick the method."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from markovgames.certificate.certificate import CONCEPTS, require_game
from markovgames.errors import InvalidInput, require_choice
from markovgames.model.game import Game
from markovgames.model.objective import Discounted
from markovgames.model.runs import frozen
from markovgames.model.validation import as_numbers, as_whole_number
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.threads import count_threads
from markovgames.solvers.solution import Request, Solution, not_converged

SELECTIONS = ("welfare", "egalitarian", "gini")

# Default time limits: for methods that may never finish, and for those that converge but have no fixed length.
SEARCH_SECONDS = 60.0
_CONVERGING_SECONDS = 600.0

_NASH_METHODS = ("iteration", "newton", "tracing", "logit")
METHODS = ("backward-induction", "policy-iteration", "zero-sum-newton", *_NASH_METHODS, "mip")

Solver = Callable[[Request], Solution]


def solve(
    game: Game,
    concept: str = "cce",
    *,
    stationary: bool = False,
    select: Any = "welfare",
    eps: Any = None,
    method: str | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    seed: int = 0,
    valid_for: int = 1,
) -> Solution:
    """A Markov equilibrium whose gap is proved to be at most `eps` in every state.

    - `concept`: "cce", "ce" or "nash".
    - `stationary`: whether the policy must be the same at every step.
    - `select`: which equilibrium of each stage game: "welfare", "egalitarian", "gini", or a weight for each player.
    - `eps`: one number or one for each player; by default 1e-6 × that player's range of rewards.
    - `method`: one of `METHODS`; by default the best for the game.
    - `time_limit`: seconds, not counting compilation. By default 60 for general-sum Nash and stationary equilibria,
      600 for discounted MDPs and zero-sum games, and no limit for other backward induction.
    - `valid_for`: without a horizon, the gap holds from each of this many first steps.

    Raises `NotConverged`, which carries the best solution found, rather than return an unproved answer.
    """
    request = make_request(game, concept, stationary, select, eps, time_limit, threads, seed, valid_for)
    if method is not None:
        require_choice("method", method, METHODS)
    if (stationary or method in _NASH_METHODS) and (game.horizon or 1) > 1:
        wish = "stationary=True" if stationary else f"method={method!r}"
        raise InvalidInput(
            f"with a horizon of {game.horizon}, equilibria depend on the step; drop {wish} or the horizon"
        )
    solver, seconds = _route(request, method)
    solution = solver(request._replace(deadline=Deadline(seconds)) if seconds and time_limit is None else request)
    if stationary and not solution.policy.is_stationary:
        raise not_converged("the values did not settle", solution, "It is an equilibrium, but not a stationary one.")
    return solution


def make_request(
    game: Game,
    concept: str,
    stationary: bool,
    select: Any,
    eps: Any,
    time_limit: float | None,
    threads: int | None,
    seed: int,
    valid_for: int,
) -> Request:
    require_game(game)
    require_choice("concept", concept, CONCEPTS)
    return Request(
        game,
        concept,
        stationary,
        *_check_selection(select, game),
        _check_eps(eps, game),
        as_whole_number(valid_for, "valid_for", 1),
        Deadline(time_limit),
        count_threads(threads),
        as_whole_number(seed, "seed", 0),
    )


def _route(request: Request, method: str | None) -> tuple[Solver, float | None]:
    """The solver, and its default time limit."""
    game, nash, spreads = request.game, request.concept == "nash", request.select == "gini"
    endless = isinstance(game.objective, Discounted)
    free = method is None and endless
    if method == "policy-iteration" or (free and not spreads and game.num_players == 1):
        return _load("mdp", "solve_mdp"), _CONVERGING_SECONDS
    if method == "zero-sum-newton" or (free and not spreads and _is_duel(game)):
        return _load("zero_sum", "solve_zero_sum"), _CONVERGING_SECONDS
    if method == "mip":
        return _load("turn_based", "solve_turn_based"), SEARCH_SECONDS
    searches = method in _NASH_METHODS or (free and request.stationary)
    # In these games, the marginals of a stage game's correlated equilibrium are a Nash equilibrium.
    if not searches and (not nash or game.spaces.is_turn_based or (_is_duel(game) and not spreads)):
        return _load("backward", "backward_induction"), None
    if not nash and method is None:
        return _load("nash.correlated", "solve_stationary_correlated"), SEARCH_SECONDS
    if request.select != "welfare":
        raise InvalidInput(
            f"select={request.select!r} needs linear programs, and this search for a Nash equilibrium has none; "
            'use "welfare" or weights, or concept="cce" or "ce" with the default method'
        )
    if searches or free:
        return partial(_load("nash.stationary", "solve_stationary"), method=method), SEARCH_SECONDS
    return _load("nash.induction", "induce_nash"), SEARCH_SECONDS


def _is_duel(game: Game) -> bool:
    return game.num_players == 2 and game.is_constant_sum


@cache
def _load(module: str, function: str) -> Any:
    """Importing only the solver that runs keeps a small solve quick."""
    return getattr(import_module(f"markovgames.solvers.{module}"), function)


@cache
def _equal_weights(players: int) -> np.ndarray:
    return frozen(np.ones(players))


def _check_selection(select: Any, game: Game) -> tuple[str, np.ndarray]:
    if isinstance(select, str):
        require_choice("select", select, SELECTIONS)
        return select, _equal_weights(game.num_players)
    weights = as_numbers(select, "select's weights", InvalidInput)
    if weights.shape != (game.num_players,) or not np.isfinite(weights).all():
        raise InvalidInput(
            f"select must be one of {', '.join(SELECTIONS)}, or {game.num_players} finite weights, one for each player"
        )
    return "welfare", weights / (abs(weights).max() or 1)


def _check_eps(eps: Any, game: Game) -> np.ndarray:
    if eps is None:
        return game.objective.default_eps
    given = as_numbers(eps, "eps", InvalidInput)
    if given.shape not in ((), (game.num_players,)) or not (np.isfinite(given) & (given > 0)).all():
        raise InvalidInput(f"eps must be a positive number, or one for each player, not {eps!r}")
    each, least = np.full(game.num_players, given), game.objective.least_eps
    if (each < least).any():
        player = int((least / each).argmax())
        raise InvalidInput(
            f"eps = {each[player]:g} is below what floating point can certify: rounding in the values of "
            f"{game.spaces.describe_player(player)} may reach {least[player]:.2g}; raise eps above that"
        )
    return each
