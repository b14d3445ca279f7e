"""Gymnasium and PettingZoo environments as simulators, so that `learn` can play them."""

from collections.abc import Sequence
from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidGame, InvalidInput, TooLarge
from markovgames.model.game import Game
from markovgames.model.labels import ActionLabels
from markovgames.model.spaces import Spaces
from markovgames.simulation.environments.adapters import IDLE, Environment, is_foreign, layers, make_adapter
from markovgames.simulation.environments.observations import Numbering
from markovgames.simulation.environments.toy_text import tabulate
from markovgames.simulation.environments.verification import TableMismatch
from markovgames.simulation.simulator import RewardRange, Simulator

MOST_STATES = 1_000_000


def adapt(
    environment: Any, *, horizon: int | None, discount: ArrayLike | None, reward_range: RewardRange | None
) -> Simulator:
    if not is_foreign(environment):
        raise InvalidInput(
            f"expected a Game, a Simulator, or a Gymnasium or PettingZoo environment, not {type(environment).__name__}"
        )
    return ForeignSimulator(environment, horizon=horizon, discount=discount, reward_range=reward_range)


class ForeignSimulator(Simulator):
    """A Gymnasium or PettingZoo environment whose discrete observation is the state.

    Where agents take turns, the state is the mover and its observation. A masked action is played as the first legal
    one.

    Parameters
    ----------
    env : gymnasium.Env, pettingzoo.ParallelEnv or pettingzoo.AECEnv
        If it was made from a `Game`, or has a table `P` that real episodes bear out, gaps are exact.
    reward_range : (low, high), optional
        Each is one number or one for each player. It is needed unless gaps are exact.
    horizon : int, optional
        The number of steps. Given neither this nor `discount`, it is the environment's time limit.
    discount : float or array_like, optional
        One number, or one for each player.
    joint_observation : bool
        Whether the state is all the agents' observations together. Otherwise they must all observe the same.
    """

    def __init__(
        self,
        env: Environment,
        *,
        reward_range: RewardRange | None = None,
        horizon: int | None = None,
        discount: ArrayLike | None = None,
        joint_observation: bool = False,
    ) -> None:
        self._adapter = adapter = make_adapter(env)
        self._numberings = [Numbering(space) for space in adapter.observation_spaces]
        self._joint = joint_observation and not adapter.takes_turns
        if not (discount is None and horizon is None):
            adapter.lift_time_limit()
        game, why_no_table = None, ""
        try:
            game = None if self._joint else _known_game(adapter.env, discount, horizon)
        except TableMismatch as mismatch:
            why_no_table = f" ({mismatch})"
        rewards: Any = reward_range
        if game is not None:
            horizon, discount = game.horizon, game.discount
            if rewards is None and not game.has_unbounded_rewards:
                rewards = game.possible_rewards()
        elif discount is None and horizon is None:
            horizon = adapter.time_limit
        spaces = self._make_spaces() if game is None else game.spaces
        if discount is None and horizon is None:
            raise InvalidInput("this environment states no time limit: pass horizon= or discount=")
        if rewards is None:
            raise InvalidInput(
                f"this environment does not state its rewards{why_no_table}: pass reward_range=(low, high)"
            )
        # A table `P` leaves out the actions that pay -inf, so there a position is not the environment's number.
        self._plays_labels = game is not None and not _is_own(adapter.env)
        super().__init__(
            spaces,
            reward_range=rewards,
            horizon=horizon,
            discount=1.0 if discount is None else discount,
            terminating=game is None or game.can_terminate,
            game=game,
        )

    def reset(self, rng: np.random.Generator) -> int:
        self._adapter.reset(int(rng.random() * 2**31))
        return self._state()

    def step(self, step: int, state: int, actions: Sequence[int], rng: np.random.Generator) -> tuple[Any, int | None]:
        adapter, played = self._adapter, dict[int, Any]()
        for player in adapter.seen:
            if self._plays_labels:
                menus, menu_of = self.spaces.action_labels
                played[player] = menus[menu_of[state, player]][actions[player]]
            else:
                action, legal = adapter.actions[player][actions[player]], adapter.legal_actions(player)
                played[player] = action if action in legal else legal[0]
        rewards, terminated, truncated = adapter.step(played)
        return rewards, None if self.terminating and (terminated or truncated) else self._state()

    def index(self, observation: object, player: int = 0) -> int:
        """The state in which `player` observes this. With `joint_observation`, give a list of all the observations."""
        if self._joint:
            index = 0
            for numbering, each in zip(self._numberings, cast(Sequence[object], observation), strict=True):
                index = index * numbering.size + numbering.index(each)
            return index
        earlier = self._numberings[: player if self._adapter.takes_turns else 0]
        return sum(numbering.size for numbering in earlier) + self._numberings[player].index(observation)

    def _state(self) -> int:
        seen = self._adapter.seen
        if self._joint:
            if len(seen) < len(self._numberings):
                raise InvalidGame("joint_observation needs every agent to stay until the episode ends")
            return self.index([seen[player][0] for player in sorted(seen)])
        states = {self.index(observation, player) for player, (observation, _) in seen.items()}
        if len(states) != 1:
            raise _different_views({self._adapter.players[player]: view for player, (view, _) in seen.items()})
        return states.pop()

    def _make_spaces(self) -> Spaces:
        adapter, numberings = self._adapter, self._numberings
        sizes, players = [numbering.size for numbering in numberings], np.arange(len(numberings))
        if not (self._joint or adapter.takes_turns) and any(each.digits != numberings[0].digits for each in numberings):
            raise _different_views(dict(zip(adapter.players, adapter.observation_spaces, strict=True)))
        count = prod(sizes) if self._joint else sum(sizes) if adapter.takes_turns else sizes[0]
        if count > MOST_STATES:
            raise TooLarge(
                f"the observation spaces allow more than {MOST_STATES:,} states; wrap the environment so that it "
                "observes fewer, or build a Game of the reachable ones with interop.from_environment"
            )
        moves = np.repeat(players, sizes)[:, None] == players if adapter.takes_turns else np.ones((count, 1), bool)
        labels = ActionLabels((*adapter.actions, (IDLE,)), np.where(moves, players, len(players)))
        is_one_number = [len(digit) for digit in numberings[0].digits] == [count]
        return Spaces(
            np.array([*map(len, labels.menus)])[labels.menu_of],
            states=numberings[0].digits[0] if is_one_number else None,
            players=adapter.players,
            action_labels=labels,
        )


def _different_views(views: dict[Any, Any]) -> InvalidGame:
    return InvalidGame(
        f"the observation must be the state, but the agents see different things: {views}. If together they make up "
        "the state, learn from interop.ForeignSimulator(env, joint_observation=True, ...)"
    )


def _is_own(env: Any) -> bool:
    """Whether it is an environment of ours, as it was made. A subclass may have changed the rules."""
    return type(env).__module__.startswith("markovgames.")


def _known_game(env: Any, discount: ArrayLike | None, horizon: int | None) -> Game | None:
    """The environment as a table whose states are its observations, if there is one."""
    from gymnasium import Env, ObservationWrapper

    if _is_own(env):
        return None if env.episodes.observe_step else env.episodes.played_game(discount, horizon)
    if not isinstance(env, Env) or not hasattr(env.unwrapped, "P"):
        return None
    if any(isinstance(wrapper, ObservationWrapper) for wrapper in layers(env)):
        return None
    game, limit = tabulate(env, discount, horizon)
    if limit is not None and horizon is not None and limit.steps < horizon:
        raise TableMismatch(f"its episodes end after {limit.steps:,} steps, which its table `P` does not show")
    return game.replace(horizon=horizon if limit is None else limit.steps)
