"""One player's best way to leave a policy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from markovgames.certificate.evaluation import deviate
from markovgames.errors import InvalidInput
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import Supports
from markovgames.model.validation import as_whole_number


@dataclass(frozen=True, eq=False, repr=False)
class Deviation:
    """A best response from step `start` on. It is optimal from every state at once."""

    followed: Policy  # what the others keep playing
    player: int
    start: int
    swaps: bool  # whether it depends on the recommendation
    gains: np.ndarray  # (states,)
    gain: float  # from the initial distribution
    responses: tuple[np.ndarray, ...]  # for each step from `start`; the last repeats

    def action(self, state: int, step: int | None = None, recommended: int | None = None) -> int:
        """What the deviator plays. `step` defaults to `start`; a CE deviation needs the `recommended` action."""
        spaces = self.followed.spaces
        cell = spaces.check_state(state) * spaces.num_players + self.player
        step = self.start if step is None else as_whole_number(step, "step", self.start)
        if self.swaps and recommended is None:
            raise InvalidInput("a CE deviation depends on the recommendation: pass recommended=")
        signal = as_whole_number(recommended or 0, "recommended", 0)
        if signal >= spaces.actions.flat[cell]:
            raise InvalidInput(f"{spaces.describe_choice(cell)}: there is no action {recommended}")
        return int(self.responses[min(step - self.start, len(self.responses) - 1)][spaces.action_starts[cell] + signal])

    @cached_property
    def policy(self) -> Policy:
        """The play that results: the others follow, and from `start` on the player deviates."""
        spaces = self.followed.spaces
        steps = [self.followed.entries(step) for step in range(self.start)]
        for step, responses in enumerate(self.responses, self.start):
            steps.append(deviate(spaces, self.followed.entries(step), self.player, responses))
        return Policy(Supports.from_steps(spaces, steps))

    def __repr__(self) -> str:
        return f"Deviation({self.followed.spaces.describe_player(self.player)}, gain={self.gain:.6g})"
