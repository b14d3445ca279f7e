"""The checks that this package's functions share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.certificate import require_game
from markovgames.equilibria.symmetry import Swap, find_orbits
from markovgames.errors import InvalidInput, InvalidPolicy
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.shocks import Shocks, ShocksLike, check_shocks
from markovgames.solvers.solution import Request
from markovgames.solvers.solve import SEARCH_SECONDS, make_request


class Task(NamedTuple):
    request: Request
    shocks: Shocks | None


def make_task(
    game: Game,
    shocks: ShocksLike | None,
    symmetric: bool | Swap,
    eps: ArrayLike | None,
    time_limit: float | None,
    seed: int,
) -> Task:
    request = nash_request(game, eps, time_limit, seed)
    checked = None if shocks is None else check_shocks(shocks, game.spaces)
    if symmetric and checked and np.ptp(checked.scale) > 0:
        raise InvalidInput(f"the players are not symmetric: their shocks' scales are {checked.scale.tolist()}")
    orbits = find_orbits(game, symmetric if callable(symmetric) else None) if symmetric else None
    return Task(request._replace(orbits=orbits), checked)


def nash_request(game: Game, eps: ArrayLike | None, time_limit: float | None, seed: int = 0) -> Request:
    require_game(game)
    if (game.horizon or 1) > 1:
        raise InvalidInput(
            f"with a horizon of {game.horizon}, equilibria depend on the step, and these methods find stationary ones; "
            'use solve(game, "nash"), or drop the horizon'
        )
    seconds = SEARCH_SECONDS if time_limit is None else time_limit
    return make_request(game, "nash", True, "welfare", eps, seconds, None, seed, 1)


def strategy_of(game: Game, policy: Policy) -> np.ndarray:
    """The marginals of the policy's first step."""
    if not isinstance(policy, Policy):
        raise InvalidPolicy(f"expected a Policy, such as solution.policy, not {type(policy).__name__}")
    policy.spaces.require_same(game.spaces)
    return np.array(policy.marginals())
