"""What `learn` returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.certificate.certificate import Certificate
from markovgames.model.labels import label_text
from markovgames.model.policy.policy import Policy
from markovgames.simulation.history import HistoryPolicy

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A learned policy, and what was measured outside the learner. Gaps are CCE gaps from the initial distribution.

    With one player, the gap is the policy's shortfall from the optimal value.
    """

    method: str
    seed: int
    horizon: int  # the most steps in an episode
    policy: Policy | HistoryPolicy
    episodes: int  # played, which is below the budget if the learner stopped
    steps: int
    gap: float
    gap_kind: str  # "exact", "upper bound", "estimate" or "not measured"
    gap_interval: tuple[float, float]  # certain, or for an estimate with 95% confidence
    value: np.ndarray  # (players,)
    regret: float | None  # cumulative, for one player who played whole episodes of a game with a table
    certificate: Certificate | None  # if the gap is exact
    points: list[dict[str, Any]]  # the curve's rows, with a list of values in each
    variant: str | None = None  # this and the next three are SPoCMAR's
    ended_by: str = "budget"  # or "test", or "agents" if Python agents stopped
    stages: pd.DataFrame | None = None
    cover: pd.DataFrame | None = None  # stage, step, state: the stage whose policy covers each well-visited pair
    agents: list[Any] | None = None  # if the method was given as agents

    @cached_property
    def curve(self) -> pd.DataFrame:
        """A row for each budget: method, seed, budget, episodes, steps, gap, gap_kind, gap_low, gap_high, regret, and
        `value_<player>`.
        """
        import pandas as pd

        frame = pd.DataFrame([{"method": self.method, "seed": self.seed, **point} for point in self.points])
        names = [f"value_{label_text(player)}" for player in self.policy.spaces.players]
        values = pd.DataFrame(frame.pop("value").tolist(), columns=names)
        return pd.concat([frame.astype({"regret": float}), values], axis=1)

    def __repr__(self) -> str:
        value = np.array2string(self.value, precision=4, separator=", ", threshold=8)
        return (
            f"Run({self.method}, {self.episodes:,} episodes; {self.policy.describe()}; "
            f"CCE gap={self.gap:.3g} ({self.gap_kind}), value={value})"
        )
