"""A policy's gap from the initial distribution, and how well it is known."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from markovgames.model.spaces import Spaces
from markovgames.model.summary import Facts, by_player
from markovgames.model.words import each_player

GapKind = Literal["exact", "upper bound", "estimate", "not measured"]


@dataclass(frozen=True, eq=False)
class MeasuredGap:
    """What each player earns, and would gain by its best deviation.

    Attributes
    ----------
    value : ndarray, shape (players,)
    player_gaps : ndarray, shape (players,)
        Signed, since a player can lose by leaving a correlated policy.
    gap_kind : {"exact", "upper bound", "estimate", "not measured"}
    interval : (float, float)
        Holds the largest gain of any player, or 0: for certain, or with some confidence if play was sampled.
    """

    value: np.ndarray
    player_gaps: np.ndarray
    gap_kind: GapKind
    interval: tuple[float, float]

    @staticmethod
    def exact(value: np.ndarray, player_gaps: np.ndarray, estimated: bool = False) -> "MeasuredGap":
        """Computed from a game's tables. If those are `estimated`, so is the gap."""
        gap = max(0.0, float(player_gaps.max()))
        return MeasuredGap(value, player_gaps, "estimate" if estimated else "exact", (gap, gap))

    @staticmethod
    def upper_bound(value: np.ndarray, player_gaps: np.ndarray, estimated: bool = False) -> "MeasuredGap":
        """As `exact`, where `player_gaps` are at least the true ones."""
        gap = max(0.0, float(player_gaps.max()))
        return MeasuredGap(value, player_gaps, "estimate" if estimated else "upper bound", (0.0, gap))

    @staticmethod
    def unknown(players: int) -> "MeasuredGap":
        return MeasuredGap(np.full(players, math.nan), np.full(players, math.nan), "not measured", (math.nan, math.nan))

    @property
    def gap(self) -> float:
        """The largest gain of any player, or 0."""
        return float(np.clip(self.player_gaps.max(), *self.interval))

    def facts(self, spaces: Spaces, title: str = "CCE gap", spec: str = ".7g") -> Facts:
        """A line for the gap and one for the values, in the format `spec`; none if they were not measured."""
        if self.gap_kind == "not measured":
            return []
        low, high = self.interval
        doubt = f", between {low:.3g} and {high:.3g}" if self.gap_kind == "estimate" and low < high else ""
        gap = f"{self.gap:.3g} from the start ({self.gap_kind}{doubt})"
        return [(title, gap), ("Value", each_player(spaces, self.value, spec))]

    def to_dict(self, spaces: Spaces) -> dict[str, Any]:
        return {"gap_kind": self.gap_kind, "gap": self.gap, "value": by_player(spaces, self.value)}
