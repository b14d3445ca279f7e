"""Reading what a plot is asked to show."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.spaces import Spaces


def policy_of(result: Any) -> Policy:
    """A policy, or that of a solution, a certificate or a run."""
    policy = getattr(result, "policy", result)
    if not isinstance(policy, Policy):
        raise InvalidInput(f"expected a Markov Policy, or a result that has one, not {type(policy).__name__}")
    return policy


def game_and_policy(subject: Any) -> tuple[Game, Policy | None]:
    """A game alone, or the game and policy of a solution, a certificate or a run."""
    if isinstance(subject, Game):
        return subject, None
    game = getattr(subject, "game", None) or getattr(getattr(subject, "certificate", None), "game", None)
    if not isinstance(game, Game):
        raise InvalidInput(f"expected a Game, a Solution or a Certificate, not {type(subject).__name__}")
    return game, policy_of(subject)


def step_of(result: Any, step: int | None) -> int:
    """`step`, or else the step that the result starts from."""
    return getattr(result, "step", 0) if step is None else step


def check_states(spaces: Spaces, states: Iterable[int], most: int) -> np.ndarray:
    if isinstance(states, str) or not isinstance(states, Iterable):
        raise InvalidInput(f"states must be a list of indices, such as [0, 2], not {states!r}")
    chosen = list(dict.fromkeys(map(spaces.check_state, states)))
    if not 0 < len(chosen) <= most:
        raise InvalidInput(f"this plot has room for 1 to {most} states, not {len(chosen):,}")
    return np.array(chosen)


def likeliest_start(game: Game) -> int:
    return int(game.initial.argmax())
