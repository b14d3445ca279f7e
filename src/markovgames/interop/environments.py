"""A `Game` from a Gymnasium or PettingZoo environment: from its own table, or by setting its state and playing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidGame
from markovgames.model.building.functions import Outcome, refuse_more_states
from markovgames.model.game import Game
from markovgames.model.validation import as_whole_number
from markovgames.runtime.extras import require_extra
from markovgames.simulation.environments.adapters import IDLE, Adapter, Environment, borrowed, is_foreign, make_adapter
from markovgames.simulation.environments.toy_text import tabulate
from markovgames.simulation.environments.verification import Sampling, Step, TableMismatch, fit_horizon, verify_table

if TYPE_CHECKING:
    from gymnasium import Env

# How often each row of a deterministic environment is played, to check that claim.
_DETERMINISTIC_SAMPLES = 3

Menus = tuple[Sequence[Hashable], ...]


def from_gymnasium(env: Env[Any, Any] | str, *, discount: float | None = None, horizon: int | None = None) -> Game:
    """Read the table `P` of an environment such as FrozenLake or Taxi, and check it against real episodes.

    Parameters
    ----------
    env : gymnasium.Env or str
        An environment that has `P` and `initial_state_distrib`, or the id of one.
    discount : float, optional
        1 by default.
    horizon : int, optional
        The number of steps. Given neither this nor `discount`, it is the environment's time limit.

    Returns
    -------
    Game
        With one player, whose states and actions are labelled by the environment's numbers.

    Raises
    ------
    InvalidGame
        If there is no table, or if the environment or its wrappers do not play as it says.

    Examples
    --------
    >>> from_gymnasium("FrozenLake-v1").horizon
    100
    """
    gymnasium = require_extra("gymnasium", "gymnasium")
    if isinstance(env, str):
        try:
            env = gymnasium.make(env)
        except gymnasium.error.Error as cause:
            raise InvalidGame(f"Gymnasium cannot make {env!r}: {cause}") from None
    if not isinstance(env, gymnasium.Env):
        raise InvalidGame(f"expected a Gymnasium environment or its id, not {type(env).__name__}")
    try:
        game, limit = tabulate(env, discount, horizon)
    except TableMismatch as cause:
        raise InvalidGame(
            f"{cause}; interop.from_environment can sample an environment whose state can be read and set, and learn "
            "needs no table"
        ) from None
    return game.replace(horizon=fit_horizon(limit, discount, horizon))


def from_environment(
    env: Environment,
    get_state: Callable[[Any], object],
    set_state: Callable[[Any, Any], object],
    *,
    discount: ArrayLike | None = None,
    horizon: int | None = None,
    deterministic: bool = False,
    samples: int = 100,
    start: Hashable | list[Hashable] | Mapping[Hashable, float] | np.ndarray = None,
    resets: int = 1000,
    max_states: int = 20_000,
    seed: int = 0,
) -> Game:
    """Tabulate an environment by playing each state and joint action, and check the table against real episodes.

    Parameters
    ----------
    env : gymnasium.Env, pettingzoo.ParallelEnv or pettingzoo.AECEnv
        Play goes through its wrappers.
    get_state, set_state : callable
        `get_state(env)` and `set_state(env, state)` get the unwrapped environment. The state must hold all that the
        future depends on. It becomes a label, with lists and arrays turned into tuples.
    discount : float or array_like, optional
        One number, or one for each player; 1 by default.
    horizon : int, optional
        The number of steps. Given neither this nor `discount`, it is the environment's time limit.
    deterministic : bool
        Whether each state and joint action has only one result.
    samples : int
        How often each is played, unless `deterministic`.
    start : state, list of states or {state: probability}, optional
        By default, first states are counted over `resets` resets.
    resets : int
        How many resets are counted.
    max_states : int
        The search stops with `TooLarge` on finding more.
    seed : int
        Seeds the environment.

    Returns
    -------
    Game
        Marked `estimated`, unless the environment is `deterministic` and its start is fixed or given.

    Raises
    ------
    InvalidGame
        If real episodes contradict the table, as when a wrapper remembers something outside the state.
    """
    samples = _DETERMINISTIC_SAMPLES if deterministic else as_whole_number(samples, "samples", 1)
    max_states, seed = as_whole_number(max_states, "max_states", 1), as_whole_number(seed, "seed", 0)
    if not is_foreign(env):
        raise InvalidGame(f"expected a Gymnasium or PettingZoo environment, not {type(env).__name__}")
    with borrowed(env) as played:
        adapter = make_adapter(played)
        if is_stated := not (discount is None and horizon is None):
            adapter.lift_time_limit()
        sampler = _Sampler(adapter, get_state, set_state, samples, deterministic, max_states)
        firsts = sampler.first_states(as_whole_number(resets, "resets", 1), seed)
        game = Game.from_function(
            firsts if start is None else start,
            sampler.menus,
            sampler.outcomes,
            discount=1.0 if discount is None else discount,
            horizon=1 if horizon is None else horizon,
            players=adapter.players,
            max_states=max_states,
        )
        estimated = not deterministic or (start is None and len(firsts) > 1)
        try:
            limit = verify_table(
                game,
                _RealPlay(sampler, None if start is None else game),
                horizon=horizon,
                stated_limit=None if is_stated else adapter.time_limit,
                sampling=None if deterministic else Sampling(samples, sampler.draw),
                compare_start=not estimated,
                seed=seed,
            )
        except TableMismatch as mismatch:
            raise InvalidGame(
                f"the environment plays differently when its state is not set before each step: {mismatch}. The "
                f"environment or a wrapper {'is not deterministic, or ' * deterministic}remembers something that "
                "get_state and set_state leave out"
            ) from None
    return game.replace(horizon=fit_horizon(limit, discount, horizon), estimated=estimated)


class _Sampler:
    """The outcomes of any state and joint action, found by setting the state."""

    def __init__(
        self,
        adapter: Adapter,
        get_state: Callable[[Any], Any],
        set_state: Callable[[Any, Any], Any],
        samples: int,
        deterministic: bool,
        max_states: int,
    ) -> None:
        self.adapter, self._samples, self._deterministic, self._max_states = adapter, samples, deterministic, max_states
        self._core, self._get_state, self._set_state = adapter.env.unwrapped, get_state, set_state
        # Setting a state yields no observation, so masks and turns are noted when play arrives at it.
        self._menus: dict[Hashable, Menus] = {}

    def first_states(self, resets: int, seed: int) -> dict[Hashable, float]:
        counts: Counter[Hashable] = Counter()
        for count in range(resets):
            self.adapter.reset(None if count else seed)
            counts[self.arrive()] += 1
        return {state: count / resets for state, count in counts.items()}

    def menus(self, state: Hashable) -> Menus:
        if state in self._menus:
            return self._menus[state]
        if self.adapter.takes_turns or any(self.adapter.mask(player) is not None for player in self.adapter.seen):
            raise InvalidGame(f"no reset gave the start state {state!r}, so its turn and action masks are unknown")
        return tuple(self.adapter.actions)

    def outcomes(self, state: Hashable, joint: tuple[Any, ...]) -> list[Outcome]:
        counts = Counter(self.draw(state, joint) for _ in range(self._samples))
        if self._deterministic and len(counts) > 1:
            raise InvalidGame(
                f"state {state!r}, actions {joint}: the results differ, {' against '.join(map(str, counts))}; "
                "the environment is not deterministic, or get_state leaves something out"
            )
        return [Outcome(count / self._samples, *result) for result, count in counts.items()]

    def place(self, state: Hashable) -> None:
        # The reset turns back any clock outside the state, so only the state itself can cause a truncation.
        self.adapter.reset(None)
        self._set_state(self._core, state)
        if (found := self.read()) != state:
            raise InvalidGame(f"after set_state was given {state!r}, get_state returned {found!r}")
        self.adapter.resume(self.menus(state))

    def read(self) -> Hashable:
        return _hashable(self._get_state(self._core))

    def draw(self, state: Hashable, joint: Sequence[Hashable]) -> tuple[Hashable | None, tuple[float, ...]]:
        self.place(state)
        rewards, terminated, truncated = self.adapter.step(_of_movers(joint))
        return None if terminated or truncated else self.arrive(), tuple(rewards)

    def arrive(self) -> Hashable:
        state, adapter = self.read(), self.adapter
        if state is None:
            raise InvalidGame("get_state returned None; it must return the environment's state")
        players = range(len(adapter.players))
        menus = tuple(adapter.legal_actions(player) if player in adapter.seen else [IDLE] for player in players)
        if self._menus.setdefault(state, menus) != menus:
            raise InvalidGame(
                f"state {state!r} has had the actions {self._menus[state]} and {menus}; get_state leaves something out"
            )
        if len(self._menus) > self._max_states:
            raise refuse_more_states(self._max_states)
        return state


class _RealPlay:
    """Episodes in which the state is only read. If the caller chose the `game`'s start, that alone is set."""

    def __init__(self, sampler: _Sampler, game: Game | None) -> None:
        self._sampler, self._game = sampler, game

    def reset(self, rng: np.random.Generator) -> Hashable:
        if self._game is None:
            self._sampler.adapter.reset(None)
        else:
            self._sampler.place(self._game.states[rng.choice(self._game.num_states, p=self._game.initial)])
        return self._sampler.read()

    def step(self, actions: Sequence[Hashable]) -> Step:
        sampler = self._sampler
        rewards, terminated, truncated = sampler.adapter.step(_of_movers(actions))
        state = None if terminated else sampler.read() if truncated else sampler.arrive()
        return Step(rewards, state, terminated, truncated)


def _of_movers(joint: Sequence[Any]) -> dict[int, int]:
    return {player: action for player, action in enumerate(joint) if action != IDLE}


def _hashable(state: Any) -> Hashable:
    if isinstance(state, np.ndarray | np.generic):
        state = state.tolist()
    if isinstance(state, list | tuple):
        return tuple(map(_hashable, state))
    if not isinstance(state, Hashable):
        raise InvalidGame(f"get_state must return numbers, text, or tuples, lists or arrays of them, not {state!r}")
    return state
