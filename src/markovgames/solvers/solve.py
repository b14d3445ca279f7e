"""`solve`: check what is asked, and pick the method."""

from typing import Any

import numpy as np

from markovgames.certificate.certificate import CONCEPTS, require_game
from markovgames.errors import InvalidInput, require_choice
from markovgames.model.faults import as_numbers, as_whole_number
from markovgames.model.game import Game
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.threads import count_threads
from markovgames.solvers import backward
from markovgames.solvers.solution import Request, Solution, not_converged

SELECTIONS = ("welfare", "egalitarian", "gini")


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
    - `time_limit`: seconds, not counting compilation.
    - `valid_for`: without a horizon, the gap holds from each of this many first steps.

    Raises `NotConverged`, which carries the best solution found, rather than return an unproved answer.
    """
    require_game(game)
    require_choice("concept", concept, CONCEPTS)
    if method is not None:
        require_choice("method", method, [backward.METHOD])
    if stationary and (game.horizon or 1) > 1:
        raise InvalidInput(
            f"with a horizon of {game.horizon}, equilibria depend on the step; drop stationary=True or the horizon"
        )
    request = Request(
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
    if concept == "nash" and not (
        game.spaces.is_turn_based or (game.num_players == 2 and game.is_constant_sum and request.select != "gini")
    ):
        raise InvalidInput('concept="nash" needs a turn-based or two-player constant-sum game; use "ce" or "cce"')
    solution = backward.backward_induction(request)
    if stationary and not solution.policy.is_stationary:
        raise not_converged("the values did not settle", solution, "It is an equilibrium, but not a stationary one.")
    return solution


def _check_selection(select: Any, game: Game) -> tuple[str, np.ndarray]:
    if isinstance(select, str):
        require_choice("select", select, SELECTIONS)
        return select, np.ones(game.num_players)
    weights = as_numbers(select, "select's weights", InvalidInput)
    if weights.shape != (game.num_players,) or not np.isfinite(weights).all():
        raise InvalidInput(
            f"select must be one of {', '.join(SELECTIONS)}, or {game.num_players} finite weights, one for each player"
        )
    return "welfare", weights / (abs(weights).max() or 1)


def _check_eps(eps: Any, game: Game) -> np.ndarray:
    if eps is None:
        return game.scales.default_eps
    given = as_numbers(eps, "eps", InvalidInput)
    if given.shape not in ((), (game.num_players,)) or not (np.isfinite(given) & (given > 0)).all():
        raise InvalidInput(f"eps must be a positive number, or one for each player, not {eps!r}")
    each, least = np.full(game.num_players, given), game.scales.least_eps
    if (each < least).any():
        player = int((least / each).argmax())
        raise InvalidInput(
            f"eps = {each[player]:g} is below what floating point can certify: rounding in the values of "
            f"{game.spaces.describe_player(player)} may reach {least[player]:.2g}; raise eps above that"
        )
    return each
