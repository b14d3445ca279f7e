"""A `Game` as an environment. The classes are imported late, since their base classes are optional."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING

from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.model.policy.policy import HasSpaces, spaces_of
from markovgames.model.spaces import Spaces
from markovgames.runtime.extras import require_extra

if TYPE_CHECKING:
    from markovgames.interop.gymnasium_env import GameEnv
    from markovgames.interop.pettingzoo_env import ParallelGameEnv


def to_pettingzoo(
    game: Game, *, max_steps: int | None = None, observe_step: bool = False, render_mode: str | None = None
) -> ParallelGameEnv:
    """The game as a PettingZoo `ParallelEnv`.

    Each agent's info holds `action_mask` and `step`. A masked action is played as action 0. An episode terminates
    where the game ends or at its horizon. `reset(options={"state": index})` chooses the first state.

    Parameters
    ----------
    game : Game
        Its rewards are paid undiscounted.
    max_steps : int, optional
        When to truncate an episode; by default, when discounting leaves a weight of 0.01.
    observe_step : bool
        Whether agents observe the pair (state, step), rather than the state's index alone.
    render_mode : {None, "ansi"}
        With "ansi", `render` returns the step and the state's label.

    Returns
    -------
    pettingzoo.ParallelEnv
    """
    require_extra("pettingzoo", "pettingzoo")
    from markovgames.interop.pettingzoo_env import ParallelGameEnv

    return ParallelGameEnv(game, max_steps, observe_step, render_mode)


def to_gymnasium(
    game: Game, *, max_steps: int | None = None, observe_step: bool = False, render_mode: str | None = None
) -> GameEnv:
    """A one-player game as a Gymnasium `Env`.

    Parameters
    ----------
    game, max_steps, observe_step, render_mode
        As for `to_pettingzoo`, which also describes the episodes.

    Returns
    -------
    gymnasium.Env
    """
    gymnasium = require_extra("gymnasium", "gymnasium")
    from markovgames.interop.gymnasium_env import GameEnv

    env = GameEnv(game, max_steps, observe_step, render_mode)
    options = {"game": game, "max_steps": max_steps, "observe_step": observe_step, "render_mode": render_mode}
    env.spec = gymnasium.envs.registration.EnvSpec("markovgames/Game-v0", GameEnv, kwargs=options)
    return env


def agent_names(game: HasSpaces | Spaces) -> list[str]:
    """The players' names in PettingZoo, where they are text."""
    return [
        f"player_{label}" if isinstance(label, Integral) else label_text(label) for label in spaces_of(game).players
    ]
