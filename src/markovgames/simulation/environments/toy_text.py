"""Reading the table `P` of Gymnasium's toy environments: to solve them, and to certify what was learned in them."""

from collections.abc import Callable, Hashable, Sequence
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidGame
from markovgames.model.game import Game
from markovgames.simulation.environments.adapters import RENDERING_WRAPPERS, borrowed, layers, make_adapter
from markovgames.simulation.environments.verification import Step, TableMismatch, TimeLimit, verify_table

# They change neither the rewards nor the transitions within an episode.
_HARMLESS_WRAPPERS = (
    "TimeLimit",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "Autoreset",
    *RENDERING_WRAPPERS,
)


def tabulate(env: Any, discount: ArrayLike | None, horizon: int | None) -> tuple[Game, TimeLimit | None]:
    """One step of `P`, and the time limit that real episodes meet. Raises `TableMismatch` if `P` is not how they go.

    Gymnasium's own time limit is lifted if there is a `discount` or a `horizon`.
    """
    core = env.unwrapped
    name = core.spec.id if core.spec else type(core).__name__
    if cause := _why_no_table(env, name):
        raise TableMismatch(cause)
    states, actions = (range(int(s.start), int(s.start + s.n)) for s in (core.observation_space, core.action_space))
    game = Game.from_outcomes(
        np.full((len(states), 1), len(actions)),
        *zip(*_list_outcomes(core.P, states, actions), strict=True),
        discount=1.0 if discount is None else discount,
        horizon=1 if horizon is None else horizon,
        initial=core.initial_state_distrib,
        states=states,
        action_labels=[actions],
    )
    with borrowed(env) as played:
        real = _RealPlay(played)
        if is_stated := not (discount is None and horizon is None):
            real.adapter.lift_time_limit()
        try:
            limit = verify_table(
                game, real, horizon=horizon, stated_limit=None if is_stated else real.adapter.time_limit
            )
        except TableMismatch as mismatch:
            raise TableMismatch(f"{name} does not play as its table `P` says: {mismatch}") from None
        except NotImplementedError:
            raise TableMismatch(f"{name} has no `step`, so its table `P` cannot be checked by playing") from None
    return game, limit


class _RealPlay:
    """Play through the wrappers of a borrowed environment, and overhear the state, which they may disguise."""

    def __init__(self, env: Any) -> None:
        self.adapter, core = make_adapter(env), env.unwrapped
        core.reset, core.step = self._overheard(core.reset), self._overheard(core.step)
        self._state: Hashable = None
        self._is_seeded = False

    def _overheard(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(*arguments: Any, **options: Any) -> Any:
            result = method(*arguments, **options)
            self._state = int(result[0])
            return result

        return call

    def reset(self, rng: np.random.Generator) -> Hashable:
        self.adapter.reset(None if self._is_seeded else int(rng.integers(2**31)))
        self._is_seeded = True
        return self._state

    def step(self, actions: Sequence[Any]) -> Step:
        rewards, terminated, truncated = self.adapter.step({0: actions[0]})
        return Step(rewards, self._state, terminated, truncated)


def _why_no_table(env: Any, name: str) -> str | None:
    """What keeps `P` from describing a Gymnasium environment, if anything does."""
    import gymnasium

    core = env.unwrapped
    if not hasattr(core, "P"):
        return f"{name} has no table of transitions `P`"
    if not hasattr(core, "initial_state_distrib"):
        return f"{name} has no `initial_state_distrib`, the probability of each first state"
    if not all(isinstance(space, gymnasium.spaces.Discrete) for space in (core.observation_space, core.action_space)):
        return f"the observations and actions of {name} are not Discrete"
    if getattr(core, "fickle_passenger", False):
        return f"the fickle passenger of {name} changes destination outside `P`"
    for wrapper in layers(env)[:-1]:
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
