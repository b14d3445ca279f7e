"""A `Game` from an environment whose state can be read and set."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from markovgames.errors import InvalidGame
from markovgames.model.building.functions import Outcome, refuse_more_states
from markovgames.model.game import Game
from markovgames.model.validation import as_whole_number
from markovgames.simulation.environments.adapters import IDLE, Driver, drive

# How often each row of a deterministic environment is played, to check that claim.
_DETERMINISTIC_SAMPLES = 3

Menus = tuple[Sequence[Hashable], ...]


def from_environment(
    env: Any,
    get_state: Callable[[Any], Any],
    set_state: Callable[[Any, Any], Any],
    *,
    discount: Any = None,
    horizon: int | None = None,
    deterministic: bool = False,
    samples: int = 100,
    start: Any = None,
    resets: int = 1000,
    max_states: int = 20_000,
    seed: int = 0,
) -> Game:
    """Explore a Gymnasium or PettingZoo environment, playing each state and joint action `samples` times.

    `get_state(env)` and `set_state(env, state)` get the unwrapped environment. States become labels, with lists
    and arrays turned into tuples. First states are counted over `resets` resets, unless `start` gives them as for
    `Game.from_function`. Given neither `discount` nor `horizon`, the horizon is Gymnasium's time limit.

    The game is marked `estimated`, unless the environment is `deterministic` and its start is fixed or given.
    """
    samples = _DETERMINISTIC_SAMPLES if deterministic else as_whole_number(samples, "samples", 1)
    max_states = as_whole_number(max_states, "max_states", 1)
    sampler = _Sampler(drive(env), get_state, set_state, samples, deterministic, max_states)
    firsts = sampler.first_states(as_whole_number(resets, "resets", 1), as_whole_number(seed, "seed", 0))
    if discount is None and horizon is None:
        horizon = sampler.driver.time_limit
    game = Game.from_function(
        firsts if start is None else start,
        sampler.menus,
        sampler.outcomes,
        discount=1.0 if discount is None else discount,
        horizon=horizon,
        players=sampler.driver.players,
        max_states=max_states,
    )
    return game.replace(estimated=not deterministic or (start is None and len(firsts) > 1))


class _Sampler:
    def __init__(
        self,
        driver: Driver,
        get_state: Callable[[Any], Any],
        set_state: Callable[[Any, Any], Any],
        samples: int,
        deterministic: bool,
        max_states: int,
    ) -> None:
        self.driver, self._samples, self._deterministic, self._max_states = driver, samples, deterministic, max_states
        self._core, self._get_state, self._set_state = driver.env.unwrapped, get_state, set_state
        # Setting a state yields no observation, so masks and turns are noted when play arrives at it.
        self._menus: dict[Hashable, Menus] = {}

    def first_states(self, resets: int, seed: int) -> dict[Hashable, float]:
        counts: Counter[Hashable] = Counter()
        for count in range(resets):
            self.driver.reset(None if count else seed)
            counts[self._arrive()] += 1
        return {state: count / resets for state, count in counts.items()}

    def menus(self, state: Hashable) -> Menus:
        if state in self._menus:
            return self._menus[state]
        if self.driver.takes_turns or any(self.driver.mask(player) is not None for player in self.driver.seen):
            raise InvalidGame(f"no reset gave the start state {state!r}, so its turn and action masks are unknown")
        return tuple(self.driver.actions)

    def outcomes(self, state: Hashable, joint: tuple[Any, ...]) -> list[Outcome]:
        actions = {player: action for player, action in enumerate(joint) if action != IDLE}
        counts = Counter(self._play(state, actions) for _ in range(self._samples))
        if self._deterministic and len(counts) > 1:
            raise InvalidGame(
                f"state {state!r}, actions {joint}: the results differ, {' against '.join(map(str, counts))}; "
                "the environment is not deterministic, or get_state leaves something out"
            )
        return [Outcome(count / self._samples, *result) for result, count in counts.items()]

    def _play(self, state: Hashable, actions: dict[int, int]) -> tuple[Hashable | None, tuple[float, ...]]:
        # The reset turns back any clock outside the state, so only the state itself can cause a truncation.
        self.driver.reset(None)
        self._set_state(self._core, state)
        if (found := self._read()) != state:
            raise InvalidGame(f"after set_state was given {state!r}, get_state returned {found!r}")
        rewards, terminated, truncated = self.driver.step(actions)
        return None if terminated or truncated else self._arrive(), tuple(rewards)

    def _read(self) -> Hashable:
        return _hashable(self._get_state(self._core))

    def _arrive(self) -> Hashable:
        state, driver = self._read(), self.driver
        if state is None:
            raise InvalidGame("get_state returned None; it must return the environment's state")
        players = range(len(driver.players))
        menus = tuple(driver.legal_actions(player) if player in driver.seen else [IDLE] for player in players)
        if self._menus.setdefault(state, menus) != menus:
            raise InvalidGame(
                f"state {state!r} has had the actions {self._menus[state]} and {menus}; get_state leaves something out"
            )
        if len(self._menus) > self._max_states:
            raise refuse_more_states(self._max_states)
        return state


def _hashable(state: Any) -> Hashable:
    if isinstance(state, np.ndarray | np.generic):
        state = state.tolist()
    if isinstance(state, list | tuple):
        return tuple(map(_hashable, state))
    if not isinstance(state, Hashable):
        raise InvalidGame(f"get_state must return numbers, text, or tuples, lists or arrays of them, not {state!r}")
    return state
