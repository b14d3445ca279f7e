"""Gymnasium's tabular environments, such as FrozenLake, Taxi and CliffWalking."""

from typing import Any

import numpy as np

from markovgames.errors import InvalidGame
from markovgames.learning.foreign_drivers import gymnasium_time_limit, gymnasium_wrappers
from markovgames.model.game import Game
from markovgames.runtime.extras import require_extra

_ADVICE = "from_environment samples an environment whose state can be read and set, and learn needs no table"
# They change neither rewards nor transitions.
_HARMLESS_WRAPPERS = (
    "TimeLimit",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
)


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
    _require_table(env, gymnasium)
    if discount is None and horizon is None:
        horizon = gymnasium_time_limit(env)
    core = env.unwrapped
    states, actions = (range(int(s.start), int(s.start + s.n)) for s in (core.observation_space, core.action_space))
    outcomes = _list_outcomes(core.P, states, actions)
    return Game.from_outcomes(
        np.full((len(states), 1), len(actions)),
        *zip(*outcomes, strict=True),
        discount=1.0 if discount is None else discount,
        horizon=horizon,
        initial=core.initial_state_distrib,
        states=states,
        action_labels=[actions],
    )


def _require_table(env: Any, gymnasium: Any) -> None:
    if not isinstance(env, gymnasium.Env):
        raise InvalidGame(f"expected a Gymnasium environment or its id, not {type(env).__name__}")
    core = env.unwrapped
    name = core.spec.id if core.spec else type(core).__name__
    if not hasattr(core, "P"):
        raise InvalidGame(f"{name} has no table of transitions `P`; {_ADVICE}")
    if not hasattr(core, "initial_state_distrib"):
        raise InvalidGame(f"{name} has no `initial_state_distrib`; set it to the probability of each first state")
    if not all(isinstance(space, gymnasium.spaces.Discrete) for space in (core.observation_space, core.action_space)):
        raise InvalidGame(f"{name} must have Discrete observations and actions; {_ADVICE}")
    if getattr(core, "fickle_passenger", False):
        raise InvalidGame(f"{name}'s fickle passenger changes destination outside `P`; {_ADVICE}")
    for wrapper in gymnasium_wrappers(env):
        if type(wrapper).__name__ not in _HARMLESS_WRAPPERS and not isinstance(wrapper, gymnasium.ObservationWrapper):
            raise InvalidGame(
                f"the wrapper {type(wrapper).__name__} may change what `P` says of {name}; pass env.unwrapped to "
                f"ignore it. Otherwise, {_ADVICE}"
            )


def _list_outcomes(table: Any, states: range, actions: range) -> list[tuple[int, int, float, float]]:
    """(row, successor, probability, reward). Termination belongs to the transition, not to the state reached."""
    outcomes = []
    for row in range(len(states) * len(actions)):
        state, action = states[row // len(actions)], actions[row % len(actions)]
        try:
            listed = [
                (row, -1 if terminated else states.index(int(successor)), probability, reward)
                for probability, successor, reward, terminated in table[state][action]
            ]
            if not listed:
                raise ValueError("it is empty")
        except (LookupError, TypeError, ValueError) as cause:
            raise InvalidGame(
                f"P[{state}][{action}] must list (probability, next state, reward, terminated): {cause!r}"
            ) from None
        outcomes += listed
    return outcomes
