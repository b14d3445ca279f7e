"""What every solver is asked, and what it returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from markovgames.certificate.certificate import CONCEPTS, Certificate, certify, normalizer
from markovgames.errors import NotConverged
from markovgames.model.game import Game
from markovgames.model.objective import Undiscounted
from markovgames.model.policy.play import first_step, play_summary
from markovgames.model.policy.policy import Policy
from markovgames.model.summary import Facts, Summarized, Summary, by_player
from markovgames.model.words import counted
from markovgames.runtime.deadline import Deadline
from markovgames.solvers.accuracy import Target


class Request(NamedTuple):
    """The arguments of `solve`, checked."""

    game: Game
    concept: str
    stationary: bool
    select: str  # "welfare", "weights", "egalitarian" or "gini"
    weights: np.ndarray  # (players,) in the welfare
    target: Target
    valid_for: int
    deadline: Deadline
    threads: int
    seed: int
    # For the stationary Nash methods, with an entry for each state, player and action:
    start: np.ndarray | None = None  # the strategy to start from
    orbits: np.ndarray | None = None  # the first entry whose probability symmetry makes equal to this one's
    leader: int | None = None  # for Stackelberg


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Summarized):
    """A policy with its values and a proved bound on its gap in every state.

    Without `proved` values and bounds, the certificate supplies both.
    """

    game: Game
    policy: Policy
    concept: str
    method: str
    eps: np.ndarray  # (players,) the accuracy asked for, or by default the loosest in any state
    proved: tuple[np.ndarray, np.ndarray] | None = None
    stats: dict[str, Any] = field(default_factory=dict)  # what the method counted
    threads: int | None = None
    asked: np.ndarray | None = None  # the caller's eps, if any: (players,), or (states, players) if it was refined
    leader: int | None = None  # for Stackelberg

    @cached_property
    def certificate(self) -> Certificate:
        """The policy's exact values and gaps, computed on first use."""
        return certify(self.game, self.policy, self.concept, threads=self.threads, leader=self.leader)

    @property
    def values(self) -> np.ndarray:
        """(states, players) at the first step."""
        return self.proved[0] if self.proved else self.certificate.values

    @property
    def value(self) -> np.ndarray:
        """(players,) from the initial distribution."""
        return self.game.from_start(self.values)

    @property
    def bias(self) -> np.ndarray:
        """(states, players) for average reward, whose `values` are the gains: see `Certificate.bias`."""
        return self.certificate.bias

    @property
    def normalized_values(self) -> np.ndarray:
        """`values` multiplied by 1 − discount."""
        return self.values * normalizer(self.game)

    @property
    def bounds(self) -> np.ndarray:
        """(players,) no player gains more than this by deviating, from any state."""
        return self.proved[1] if self.proved else self.certificate.bounds.max(axis=0)

    @property
    def bound(self) -> float:
        return float(self.bounds.max())

    @property
    def tolerances(self) -> np.ndarray:
        """(states, players) the accuracy of each value and gap: `eps` if that was given, and else the default there."""
        return self.certificate.tolerances if self.asked is None else np.broadcast_to(self.asked, self.values.shape)

    @property
    def is_within_eps(self) -> bool:
        """Whether the certificate proves every gap to be within its tolerance."""
        return bool((self.certificate.bounds <= self.tolerances).all())

    def updated(self, **changes: Any) -> "Solution":
        """A copy with the same game and policy, which keeps the certificate if there is one."""
        copy = replace(self, **changes)
        vars(copy).update({name: value for name, value in vars(self).items() if name == "certificate"})
        return copy

    def facts(self) -> Facts:
        """The certificate's facts, and the method."""
        return [*self.certificate.facts(), ("Method", f"{self.method}, which proves a gap of at most {self.bound:.3g}")]

    def summary(self, show: int = 10) -> Summary:
        """The facts, above the values and play of the first `show` states."""
        facts = self.facts()
        if self.policy.valid_for is not None:
            steps = counted(self.policy.valid_for, "step")
            facts.append(("Note", f"an equilibrium from the first {steps} only; see valid_for (--valid-for)"))
        return play_summary(facts, self.policy, self.certificate.without_rounding(self.certificate.values), show)

    def to_dict(self) -> dict[str, Any]:
        """The method, the certificate and the play at step 0, as `markovgames solve --json` prints them."""
        return {
            "method": self.method,
            "eps": by_player(self.game.spaces, self.eps),
            "bound": self.bound,
            **self.certificate.to_dict(),
            "policy": first_step(self.policy),
        }

    def __repr__(self) -> str:
        value = np.array2string(self.value, precision=6, separator=", ")
        return (
            f"Solution({CONCEPTS[self.concept]}; {self.policy.describe()}; value={value}, gap at most {self.bound:.3g})"
        )


def make_solution(
    request: Request,
    policy: Policy,
    method: str,
    proved: tuple[np.ndarray, np.ndarray] | None = None,
    /,
    **stats: Any,
) -> Solution:
    game, target = request.game, request.target
    return Solution(
        game, policy, request.concept, method, target.eps, proved, stats, request.threads, target.asked, request.leader
    )


def not_converged(reason: str, best: Solution, advice: str) -> NotConverged:
    interval = best.certificate.value_interval if isinstance(best.game.objective, Undiscounted) else None
    value = f", and the game's value lies in [{interval[0]:.7g}, {interval[1]:.7g}]" if interval else ""
    gap = best.certificate.perfect_gap
    return NotConverged(f"{reason}; the best policy found has gap {gap:.3g}{value}. {advice}", best)
