"""Games that can be played but not tabulated: in plain Python, or compiled."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from inspect import isfunction
from typing import Required, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidGame, InvalidInput
from markovgames.model.game import Game, check_initial
from markovgames.model.graph import longest_play
from markovgames.model.objective import AverageReward, TotalReward, annuity, check_discount
from markovgames.model.spaces import Spaces
from markovgames.model.validation import as_numbers, as_whole_number

# An endless game is cut at the first step whose discount is at most this.
_TAIL = 0.01

RewardRange = Sequence[ArrayLike] | np.ndarray  # (low, high), each one number or one for each player


class SimulatorOptions(TypedDict, total=False):
    """The keywords of `Simulator`."""

    reward_range: Required[RewardRange]
    horizon: int | None
    discount: ArrayLike
    terminating: bool
    game: Game | None


class Simulator(ABC):
    """A game given by `reset` and `step`, which subclasses write. States and actions are indices.

    Calls come in the order of play, so a subclass may keep an environment of its own. An episode may be abandoned
    at any step. Runs repeat and resume exactly if each episode's randomness comes from `rng`.

    Parameters
    ----------
    spaces : Spaces or array_like, shape (states, players)
        The numbers of actions.
    reward_range : (low, high)
        Each is one number or one for each player. A reward outside the range is an error.
    horizon, discount
        As for a `Game`.
    terminating : bool
        Whether an episode can end early. Learners then count 0 as a possible reward.
    game : Game, optional
        The same game as a table. Learners never see it, but gaps are then exact.
    """

    def __init__(
        self,
        spaces: Spaces | ArrayLike,
        *,
        reward_range: RewardRange,
        horizon: int | None = None,
        discount: ArrayLike = 1.0,
        terminating: bool = True,
        game: Game | None = None,
    ) -> None:
        self.spaces = spaces if isinstance(spaces, Spaces) else Spaces(spaces)
        self.reward_range = check_reward_range(reward_range, self.spaces.num_players)
        self.horizon = None if horizon is None else as_whole_number(horizon, "horizon", 1, InvalidGame)
        self.discount = check_discount(discount, self.spaces)
        self.terminating = terminating
        self.game = game
        if game is not None:
            if difference := self.spaces.difference(game.spaces):
                raise InvalidGame(f"the simulator and its game differ: {difference}")
            if game.horizon != self.horizon or (game.discount != self.discount).any():
                raise InvalidGame("the simulator and its game must have the same horizon and discount")

    @abstractmethod
    def reset(self, rng: np.random.Generator) -> int:
        """Start an episode, and return its first state."""

    @abstractmethod
    def step(
        self, step: int, state: int, actions: Sequence[int], rng: np.random.Generator
    ) -> tuple[ArrayLike, int | None]:
        """Play one action for each player. Returns their rewards, and the next state or None if the game ends."""

    def __repr__(self) -> str:
        size = f"states={self.spaces.num_states}, players={self.spaces.num_players}"
        return f"{type(self).__name__}({size}, horizon={self.horizon})"


class CompiledSimulator(Simulator):
    """A simulator that runs inside the learners' compiled loop.

    Parameters
    ----------
    spaces : Spaces or array_like, shape (states, players)
        The numbers of actions.
    transition : callable
        ``transition(parameters, step, state, actions, draws, rewards)`` fills `rewards` (players,) and returns the
        next state, or -1 if the game ends. Numba compiles it, and again whenever a global that it reads has changed.
    parameters : array_like
        Passed on as a flat array of floats.
    num_draws : int
        How many fresh uniform numbers `draws` holds.
    initial : array_like, shape (states,), optional
        The first state's distribution, uniform by default.
    **setting
        As for `Simulator`.
    """

    def __init__(
        self,
        spaces: Spaces | ArrayLike,
        transition: Callable[..., int],
        *,
        parameters: ArrayLike = (),
        num_draws: int = 1,
        initial: ArrayLike | None = None,
        **setting: Unpack[SimulatorOptions],
    ) -> None:
        super().__init__(spaces, **setting)
        self.transition = transition
        if not isfunction(getattr(transition, "py_func", transition)):
            raise InvalidGame(f"transition must be a function that Numba can compile, not {transition!r}")
        self.parameters = as_numbers(parameters, "parameters", InvalidGame).ravel()
        self.num_draws = as_whole_number(num_draws, "num_draws", 0, InvalidGame)
        self.initial = check_initial(initial, self.spaces)

    def reset(self, rng: np.random.Generator) -> int:
        return int(rng.choice(len(self.initial), p=self.initial))

    def step(
        self, step: int, state: int, actions: Sequence[int], rng: np.random.Generator
    ) -> tuple[ArrayLike, int | None]:
        counts, played = self.spaces.actions[self.spaces.check_state(state)], np.array(actions, np.int64)
        if played.shape != counts.shape or ((played < 0) | (played >= counts)).any():
            raise InvalidGame(
                f"{self.spaces.describe_state(state)} has {counts.tolist()} actions, so {actions} is illegal"
            )
        rewards = np.zeros(len(counts))
        successor = self.transition(self.parameters, step, state, played, rng.random(self.num_draws), rewards)
        return rewards, None if successor == -1 else int(successor)


def check_reward_range(given: RewardRange, players: int) -> np.ndarray:
    """(2, players) the least and the greatest reward."""
    try:
        low, high = (np.broadcast_to(as_numbers(end, "reward_range", InvalidGame), players) for end in given)
    except (TypeError, ValueError):
        raise InvalidGame(
            f"reward_range must be (low, high), each one number or one for each of {players} players, not {given!r}"
        ) from None
    if not (np.isfinite(low) & np.isfinite(high) & (low <= high)).all():
        raise InvalidGame(f"reward_range must be finite, with low at most high, not {given!r}")
    return np.array([low, high])


def episode_length(source: Game | Simulator, horizon: int | None) -> int:
    """The most steps in an episode: the game's own, or where `horizon` or the discount cuts a game that has none."""
    if isinstance(source, Game) and isinstance(source.objective, AverageReward):
        raise source.objective.refusal("play in episodes")
    if horizon is not None:
        horizon = as_whole_number(horizon, "horizon", 1)
        if source.horizon not in (None, horizon):
            raise InvalidInput(
                f"the game's horizon is {source.horizon}, and horizon={horizon} can only cut a game that has none"
            )
        return horizon
    if source.horizon is not None:
        return source.horizon
    if isinstance(source, Game) and isinstance(source.objective, TotalReward):
        return longest_play(source.layers[0], source.objective.order, source.initial > 0)
    rate = float(_contraction(source).max())
    if rate == 1:
        raise InvalidInput("episodes need an end: give a horizon, or a discount below 1")
    return max(1, math.ceil(math.log(_TAIL) / math.log(rate) - 1e-9)) if rate > 0 else 1


def steps_past_cut(source: Game | Simulator, length: int) -> np.ndarray:
    """(players,) at least the discounted number of steps that play lasts beyond episodes of this `length`."""
    acyclic = isinstance(source, Game) and isinstance(source.objective, TotalReward)
    left = (episode_length(source, None) if source.horizon or acyclic else math.inf) - length
    rate = _contraction(source)
    return rate**length * annuity(rate, left) if left > 0 else np.zeros(len(rate))


def _contraction(source: Game | Simulator) -> np.ndarray:
    return source.objective.contraction if isinstance(source, Game) else source.discount
