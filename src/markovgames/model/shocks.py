"""Private shocks to the rewards: what they are, and in which games they make sense."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidInput, require_choice
from markovgames.model.runs import frozen
from markovgames.model.spaces import Spaces
from markovgames.model.summary import by_player
from markovgames.model.validation import as_numbers
from markovgames.model.words import each_player

LAWS = ("logit", "normal")


@dataclass(frozen=True, eq=False, init=False)
class Shocks:
    """At each step, each player alone sees an independent shock to the reward of each of its actions.

    Parameters
    ----------
    law : {"logit", "normal"}
        Logit shocks are Gumbel, for any number of actions. Normal shocks serve players with at most two actions.
    scale : float or array_like, shape (players,)
        The Gumbel scale, or the standard deviation of the difference between a player's two normal shocks.
    mean_zero : bool
        Whether logit shocks have mean 0, and not `scale` times Euler's constant. Normal shocks always have mean 0.

    Examples
    --------
    >>> Shocks("normal", scale=0.5).law
    'normal'
    """

    law: str
    scale: np.ndarray
    mean_zero: bool

    def __init__(self, law: str = "logit", scale: ArrayLike = 1.0, mean_zero: bool = False) -> None:
        require_choice("the shocks' law", law, LAWS)
        given = as_numbers(scale, "scale", InvalidInput)
        if given.ndim > 1 or not (np.isfinite(given) & (given > 0)).all():
            raise InvalidInput(f"scale must be a positive number, or one for each player, not {scale!r}")
        vars(self).update(law=law, scale=frozen(given), mean_zero=bool(mean_zero))

    @property
    def mean(self) -> np.ndarray:
        """The mean of each shock, shaped like `scale`."""
        return self.scale * (np.euler_gamma if self.law == "logit" and not self.mean_zero else 0.0)

    def describe(self, spaces: Spaces) -> str:
        scale = f"{self.scale.max():g}" if np.ptp(self.scale) == 0 else each_player(spaces, self.scale, "g")
        return f"{self.law}, of scale {scale}"

    def to_dict(self, spaces: Spaces) -> dict[str, Any]:
        return {"shock_law": self.law, "shock_scale": by_player(spaces, self.scale)}


# A law's name stands for that law at scale 1, and numbers stand for logit shocks of that scale.
ShocksLike: TypeAlias = Shocks | str | ArrayLike


def check_shocks(shocks: ShocksLike, spaces: Spaces) -> Shocks:
    """The shocks, with a scale for each player."""
    if not isinstance(shocks, Shocks):
        shocks = Shocks(shocks) if isinstance(shocks, str) else Shocks(scale=shocks)
    if shocks.scale.shape not in ((), (spaces.num_players,)):
        raise InvalidInput(
            f"scale must be a positive number, or one for each of the {spaces.num_players} players, not "
            f"{shocks.scale.tolist()}"
        )
    if shocks.law == "normal" and (most := spaces.actions.max()) > 2:
        raise InvalidInput(
            f"normal shocks need at most two actions, and {spaces.describe_choice(int(spaces.actions.argmax()))} has "
            f"{most}; use logit shocks"
        )
    return Shocks(shocks.law, np.full(spaces.num_players, shocks.scale), shocks.mean_zero)
