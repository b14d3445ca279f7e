"""The checks that this package's functions share."""

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.certificate import require_game
from markovgames.errors import InvalidInput, InvalidPolicy
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.solvers.solution import Request
from markovgames.solvers.solve import SEARCH_SECONDS, make_request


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
