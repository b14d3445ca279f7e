"""Distributions of rewards around their means. Simulation draws from them; solvers use only the means."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Bernoulli:
    """Each player's reward is `low` or `high`, independently, with the odds that give its mean."""

    low: float = 0.0
    high: float = 1.0


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Independent normal noise. `std` is a number, one for each player, or (rows, players)."""

    std: ArrayLike = 1.0


class Outcomes(NamedTuple):
    """Rewards that depend on the successor: each row's outcomes are a run of these arrays."""

    starts: np.ndarray  # (rows + 1,)
    successors: np.ndarray  # -1 ends the game
    probabilities: np.ndarray
    rewards: np.ndarray  # (outcomes, players)


Noise = Bernoulli | Gaussian | Outcomes
