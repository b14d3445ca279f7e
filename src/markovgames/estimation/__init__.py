"""From a panel of play to the rewards that explain it."""

from markovgames.estimation.estimate import estimate
from markovgames.estimation.result import Estimate

__all__ = ["Estimate", "estimate"]
