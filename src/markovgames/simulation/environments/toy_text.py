"""Reading the table `P` of Gymnasium's toy environments: to solve them, and to certify what was learned in them."""

from typing import Any

import numpy as np

from markovgames.errors import InvalidGame
from markovgames.model.game import Game
from markovgames.simulation.environments.adapters import gymnasium_time_limit, gymnasium_wrappers

_ADVICE = "interop.from_environment can sample an environment whose state can be read and set, and learn needs no table"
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


def tabulate(env: Any, discount: Any, horizon: int | None) -> Game:
    """Given neither `discount` nor `horizon`, the horizon is the environment's time limit."""
    if cause := why_no_table(env):
        raise InvalidGame(f"{cause}; {_ADVICE}")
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


def why_no_table(env: Any) -> str | None:
    """What keeps `P` from describing a Gymnasium environment, if anything does."""
    import gymnasium

    core = env.unwrapped
    name = core.spec.id if core.spec else type(core).__name__
    if not hasattr(core, "P"):
        return f"{name} has no table of transitions `P`"
    if not hasattr(core, "initial_state_distrib"):
        return f"{name} has no `initial_state_distrib`, the probability of each first state"
    if not all(isinstance(space, gymnasium.spaces.Discrete) for space in (core.observation_space, core.action_space)):
        return f"the observations and actions of {name} are not Discrete"
    if getattr(core, "fickle_passenger", False):
        return f"the fickle passenger of {name} changes destination outside `P`"
    for wrapper in gymnasium_wrappers(env):
        if type(wrapper).__name__ not in _HARMLESS_WRAPPERS and not isinstance(wrapper, gymnasium.ObservationWrapper):
            return f"the wrapper {type(wrapper).__name__} may change what `P` says (pass env.unwrapped to ignore it)"
    return None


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
