"""What `learn` returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.certificate.certificate import Certificate
from markovgames.certificate.gap import GapKind, MeasuredGap
from markovgames.learning.agent import Agent
from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.model.policy.policy import Policy
from markovgames.model.summary import Facts, Summarized, Summary, by_player, players_note
from markovgames.model.words import MOST_PLAYERS, counted, game_line, name, size_line
from markovgames.simulation.history import HistoryPolicy

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Run(Summarized):
    """A learned policy, and what was measured outside the learner. Gaps are CCE gaps from the initial distribution.

    With one player, the gap is the policy's shortfall from the optimal value.
    """

    method: str
    seed: int
    game: Game | None  # the table of what was played, if there is one
    horizon: int  # the most steps in an episode
    is_cut: bool  # whether the game goes on beyond them
    policy: Policy | HistoryPolicy
    measured: MeasuredGap
    certificate: Certificate | None  # if the gap is exact
    points: list[dict[str, Any]]  # the curve's rows, with a list of values in each
    variant: str | None = None  # this and the next three are SPoCMAR's
    ended_by: str = "budget"  # or "test", or "agents" if Python agents stopped
    stages: pd.DataFrame | None = None
    cover: pd.DataFrame | None = None  # stage, step, state: the stage whose policy covers each well-visited pair
    agents: list[Agent] | None = None  # if the method was given as agents

    @property
    def gap(self) -> float:
        return self.measured.gap

    @property
    def gap_kind(self) -> GapKind:
        return self.measured.gap_kind

    @property
    def gap_interval(self) -> tuple[float, float]:
        """Holds the gap for certain, or for an estimate with 95% confidence."""
        return self.measured.interval

    @property
    def value(self) -> np.ndarray:
        """(players,) from the initial distribution."""
        return self.measured.value

    @property
    def episodes(self) -> int:
        """How many were played, which is below the budget if the learner stopped."""
        return self.points[-1]["episodes"]

    @property
    def steps(self) -> int:
        return self.points[-1]["steps"]

    @property
    def regret(self) -> float | None:
        """Cumulative, for one player who played whole episodes of a game with a table."""
        return self.points[-1]["regret"]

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

    def facts(self) -> Facts:
        """The game, the method, what was played and what was measured, in a line each."""
        spaces, cut = self.policy.spaces, f", cut after {counted(self.horizon, 'step')} each" if self.is_cut else ""
        facts = [
            ("Game", game_line(self.game) if self.game else size_line(spaces)),
            ("Method", f"{self.method}, seed {self.seed}" + (f" ({self.variant})" if self.variant else "")),
            ("Played", f"{counted(self.episodes, 'episode')}{cut}; {counted(self.steps, 'step')} in all"),
            ("Policy", self.policy.describe()),
            *self.measured.facts(spaces, "CCE gap" if spaces.num_players > 1 else "Shortfall", ".5g"),
        ]
        if self.regret is not None:
            facts.append(("Regret", f"{self.regret:,.5g} over all episodes"))
        if self.stages is not None:
            ending = "its own test" if self.ended_by == "test" else "the budget, before its test passed"
            facts.append(("Ended by", ending))
        return facts

    def summary(self) -> Summary:
        """The facts, above SPoCMAR's stages and a curve of several budgets."""
        tables = []
        if self.stages is not None:
            stages = [[f"{count:,}" for count in stage] for stage in self.stages.to_numpy().tolist()]
            tables.append([[str(title).replace("_", " ") for title in self.stages], *stages])
        if len(self.points) > 1:
            regret, players = [] if self.regret is None else ["regret"], self.policy.spaces.players[:MOST_PLAYERS]
            curve = [["episodes", "steps", "gap", *regret, *(f"value of {name(player)}" for player in players)]]
            for point in self.points:
                numbers = [*(point[key] for key in regret), *point["value"][:MOST_PLAYERS]]
                played = f"{point['episodes']:,}", f"{point['steps']:,}"
                curve.append([*played, f"{point['gap']:.3g}", *(f"{number:,.5g}" for number in numbers)])
            return Summary(self.facts() + players_note(self.policy.spaces), [*tables, curve])
        return Summary(self.facts(), tables)

    def to_dict(self) -> dict[str, Any]:
        """The run without its policy, as `markovgames learn --json` prints it. Labels appear as their text."""
        spaces, fields = self.policy.spaces, ("method", "seed", "horizon", "episodes", "steps", "regret", "ended_by")
        result = {
            "concept": "cce",
            **{field: getattr(self, field) for field in fields},
            "policy": self.policy.describe(),
            **self.measured.to_dict(spaces),
            "curve": [{**point, "value": by_player(spaces, point["value"])} for point in self.points],
        }
        if self.stages is not None and self.cover is not None:
            cover = self.cover.assign(state=self.cover["state"].map(label_text)).to_dict("records")
            result |= {"variant": self.variant, "stages": self.stages.to_dict("records"), "cover": cover}
        return result

    def __repr__(self) -> str:
        value = np.array2string(self.value, precision=4, separator=", ", threshold=8)
        return (
            f"Run({self.method}, {self.episodes:,} episodes; {self.policy.describe()}; "
            f"CCE gap={self.gap:.3g} ({self.gap_kind}), value={value})"
        )
