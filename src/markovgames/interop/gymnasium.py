"""Gymnasium's tabular environments, such as FrozenLake, Taxi and CliffWalking."""

from typing import Any

from markovgames.errors import InvalidGame
from markovgames.model.game import Game
from markovgames.runtime.extras import require_extra
from markovgames.simulation.environments.toy_text import tabulate


def from_gymnasium(env: Any, *, discount: float | None = None, horizon: int | None = None) -> Game:
    """From an environment, or the id of one, that lists its transitions in `P`.

    Given neither `discount` nor `horizon`, the horizon is the environment's time limit.
    """
    gymnasium = require_extra("gymnasium", "gymnasium")
    if isinstance(env, str):
        try:
            env = gymnasium.make(env)
        except gymnasium.error.Error as cause:
            raise InvalidGame(f"Gymnasium cannot make {env!r}: {cause}") from None
    if not isinstance(env, gymnasium.Env):
        raise InvalidGame(f"expected a Gymnasium environment or its id, not {type(env).__name__}")
    return tabulate(env, discount, horizon)
