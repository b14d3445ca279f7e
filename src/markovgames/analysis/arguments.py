"""Checks of the arguments that the analyses share."""

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidInput, InvalidPolicy
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.validation import as_numbers, as_whole_number, normalise_runs


def require_uncut(policy: Policy, job: str) -> None:
    if policy.valid_for is not None:
        raise InvalidPolicy(
            f"{job} needs a policy that holds for ever, and this one was cut after {policy.num_steps:,} steps and "
            "grows myopic toward the cut; solve with stationary=True"
        )


def check_steps(game: Game, steps: int | None, valid_for: int | None) -> int:
    """How many steps to play, by default the horizon. `valid_for` is the policy's."""
    if steps is None and game.horizon is None:
        raise InvalidInput("this game has no horizon, so say how many steps to play: steps= (--steps)")
    steps = as_whole_number(game.horizon if steps is None else steps, "steps", 1)
    if game.horizon and steps > game.horizon:
        raise InvalidInput(f"steps = {steps:,} is past the game's horizon of {game.horizon:,}")
    if valid_for is not None and steps > valid_for:
        raise InvalidPolicy(
            f"this policy was cut short, and serves only the first {valid_for:,} of the {steps:,} steps asked for; "
            f"solve with valid_for={steps} or stationary=True, or learn with a horizon well above {steps}"
        )
    return steps


def check_start(game: Game, start: ArrayLike | None) -> np.ndarray:
    """(states,) from a state's index or a distribution; by default the game's initial distribution."""
    if start is None:
        return game.initial
    if np.isscalar(start) or isinstance(start, tuple):
        return np.bincount([game.spaces.check_state(start)], minlength=game.num_states).astype(float)  # type: ignore[arg-type]
    given = as_numbers(start, "start", InvalidInput)
    if given.shape != (game.num_states,):
        raise InvalidInput(
            f"start must be a state's index, or a probability for each of the {game.num_states:,} states, not shape "
            f"{given.shape}"
        )
    return normalise_runs(given, np.array([0, len(given)]), lambda _: "start", InvalidInput)
