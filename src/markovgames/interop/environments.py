"""A `Game` as an environment. The classes are imported late, since their base classes are optional."""

from typing import Any

from markovgames.model.game import Game
from markovgames.runtime.extras import require_extra


def to_pettingzoo(
    game: Game, *, max_steps: int | None = None, observe_step: bool = False, render_mode: str | None = None
) -> Any:
    """The game as a PettingZoo `ParallelEnv`.

    Every agent observes the state's index, or with `observe_step` the pair (state, step). Its info holds
    `action_mask` and `step`; a masked action is played as action 0. An episode terminates where the game ends or
    at its horizon. It is truncated after `max_steps`: by default, when discounting leaves a weight of 0.01.
    `reset(options={"state": index})` chooses the first state.
    """
    require_extra("pettingzoo", "pettingzoo")
    from markovgames.interop.pettingzoo_env import ParallelGameEnv

    return ParallelGameEnv(game, max_steps, observe_step, render_mode)


def to_gymnasium(
    game: Game, *, max_steps: int | None = None, observe_step: bool = False, render_mode: str | None = None
) -> Any:
    """A one-player game as a Gymnasium `Env`, which behaves as described for `to_pettingzoo`."""
    gymnasium = require_extra("gymnasium", "gymnasium")
    from markovgames.interop.gymnasium_env import GameEnv

    env = GameEnv(game, max_steps, observe_step, render_mode)
    options = {"game": game, "max_steps": max_steps, "observe_step": observe_step, "render_mode": render_mode}
    env.spec = gymnasium.envs.registration.EnvSpec("markovgames/Game-v0", GameEnv, kwargs=options)
    return env
