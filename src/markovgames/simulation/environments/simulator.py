"""Gymnasium and PettingZoo environments as simulators, so that `learn` can play them."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from markovgames.errors import InvalidGame, InvalidInput, TooLarge
from markovgames.model.game import Game
from markovgames.model.labels import ActionLabels
from markovgames.model.spaces import Spaces
from markovgames.simulation.environments.adapters import IDLE, Driver, drive, gymnasium_wrappers, is_foreign
from markovgames.simulation.environments.observations import Numbering
from markovgames.simulation.environments.toy_text import tabulate, why_no_table
from markovgames.simulation.simulator import Simulator

MOST_STATES = 1_000_000


def adapt(environment: Any, *, horizon: int | None, discount: Any, reward_range: Any) -> Simulator:
    if not is_foreign(environment):
        raise InvalidInput(
            f"expected a Game, a Simulator, or a Gymnasium or PettingZoo environment, not {type(environment).__name__}"
        )
    return ForeignSimulator(environment, horizon=horizon, discount=discount, reward_range=reward_range)


class ForeignSimulator(Simulator):
    """A Gymnasium or PettingZoo environment whose discrete observation is the state.

    All agents must observe the same, unless `joint_observation` makes the state all their observations together.
    Where agents take turns, the state is the mover and its observation. A masked action is played as the first legal
    one. Given neither `discount` nor `horizon`, the horizon is Gymnasium's time limit.

    An environment that lists its transitions, or was made from a `Game`, needs no `reward_range` and gets exact gaps.
    """

    def __init__(
        self,
        env: Any,
        *,
        reward_range: Any = None,
        horizon: int | None = None,
        discount: Any = None,
        joint_observation: bool = False,
    ) -> None:
        self._driver = driver = drive(env)
        self._numberings = [Numbering(space) for space in driver.observation_spaces]
        self._joint = joint_observation and not driver.takes_turns
        game = None if self._joint else _known_game(driver, discount, horizon)
        if game is not None:
            horizon, discount = game.horizon, game.discount
            if reward_range is None and not game.has_unbounded_rewards:
                reward_range = game.possible_rewards()
        elif discount is None and horizon is None:
            horizon = driver.time_limit
        spaces = self._make_spaces() if game is None else game.spaces
        if discount is None and horizon is None:
            raise InvalidInput("this environment states no time limit: pass horizon= or discount=")
        if reward_range is None:
            raise InvalidInput("this environment does not state its rewards: pass reward_range=(low, high)")
        super().__init__(
            spaces,
            reward_range=reward_range,
            horizon=horizon,
            discount=1.0 if discount is None else discount,
            terminating=game is None or game.can_terminate,
            game=game,
        )

    def reset(self, rng: np.random.Generator) -> int:
        self._driver.reset(int(rng.random() * 2**31))
        return self._state()

    def step(self, step: int, state: int, actions: Sequence[int], rng: np.random.Generator) -> tuple[Any, int | None]:
        driver, played = self._driver, {}
        for player in driver.seen:
            action, legal = driver.actions[player][actions[player]], driver.legal_actions(player)
            played[player] = action if action in legal else legal[0]
        rewards, terminated, truncated = driver.step(played)
        # Gymnasium's time limit only raises a flag, and the caller's discount or horizon has taken its place.
        timed_out = driver.time_limit is not None and step + 1 >= driver.time_limit
        ended = self.terminating and (terminated or (truncated and not timed_out))
        return rewards, None if ended else self._state()

    def index(self, observation: Any, player: int = 0) -> int:
        """The state in which `player` observes this. With `joint_observation`, give a list of all the observations."""
        if self._joint:
            index = 0
            for numbering, each in zip(self._numberings, observation, strict=True):
                index = index * numbering.size + numbering.index(each)
            return index
        earlier = self._numberings[: player if self._driver.takes_turns else 0]
        return sum(numbering.size for numbering in earlier) + self._numberings[player].index(observation)

    def _state(self) -> int:
        seen = self._driver.seen
        if self._joint:
            if len(seen) < len(self._numberings):
                raise InvalidGame("joint_observation needs every agent to stay until the episode ends")
            return self.index([seen[player][0] for player in sorted(seen)])
        states = {self.index(observation, player) for player, (observation, _) in seen.items()}
        if len(states) != 1:
            raise _different_views({self._driver.players[player]: view for player, (view, _) in seen.items()})
        return states.pop()

    def _make_spaces(self) -> Spaces:
        driver, numberings = self._driver, self._numberings
        sizes, players = [numbering.size for numbering in numberings], np.arange(len(numberings))
        if not (self._joint or driver.takes_turns) and any(each.digits != numberings[0].digits for each in numberings):
            raise _different_views(dict(zip(driver.players, driver.observation_spaces, strict=True)))
        count = prod(sizes) if self._joint else sum(sizes) if driver.takes_turns else sizes[0]
        if count > MOST_STATES:
            raise TooLarge(
                f"the observation spaces allow more than {MOST_STATES:,} states; wrap the environment so that it "
                "observes fewer, or build a Game of the reachable ones with interop.from_environment"
            )
        moves = np.repeat(players, sizes)[:, None] == players if driver.takes_turns else np.ones((count, 1), bool)
        labels = ActionLabels((*driver.actions, (IDLE,)), np.where(moves, players, len(players)))
        is_one_number = [len(digit) for digit in numberings[0].digits] == [count]
        return Spaces(
            np.array([*map(len, labels.menus)])[labels.menu_of],
            states=numberings[0].digits[0] if is_one_number else None,
            players=driver.players,
            action_labels=labels,
        )


def _different_views(views: dict[Any, Any]) -> InvalidGame:
    return InvalidGame(
        f"the observation must be the state, but the agents see different things: {views}. If together they make up "
        "the state, learn from interop.ForeignSimulator(env, joint_observation=True, ...)"
    )


def _known_game(driver: Driver, discount: Any, horizon: int | None) -> Game | None:
    """The environment as a table whose states are its observations, if there is one."""
    from gymnasium import Env, ObservationWrapper

    env, core = driver.env, driver.env.unwrapped
    if env is core and isinstance(getattr(core, "game", None), Game) and hasattr(core, "episodes"):
        return None if core.episodes.observe_step else core.episodes.played_game(discount, horizon)
    if not isinstance(env, Env) or why_no_table(env):
        return None
    if any(isinstance(wrapper, ObservationWrapper) for wrapper in gymnasium_wrappers(env)):
        return None
    return tabulate(env, discount, horizon)
