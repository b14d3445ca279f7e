"""The values and gaps of choice probabilities in a game with private shocks.

A player who follows a threshold rule with probabilities p expects a shock that depends on p alone (Hotz and Miller).
Adding that to the rewards gives its values. Its best response solves an MDP, here by policy iteration.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse, special

from markovgames.certificate.certificate import require_markov
from markovgames.certificate.chains import discounted_sums
from markovgames.certificate.gap import GapKind, MeasuredGap
from markovgames.errors import InvalidPolicy
from markovgames.model.game import Game
from markovgames.model.graph import absorbing_states
from markovgames.model.objective import DIGITS, ROUNDOFF, TotalReward
from markovgames.model.policy.play import first_step, play_summary
from markovgames.model.policy.policy import Policy
from markovgames.model.shocks import Shocks
from markovgames.model.summary import Facts, Summarized, Summary, by_state
from markovgames.model.words import each_player, game_line

if TYPE_CHECKING:
    import pandas as pd

_MOST_IMPROVEMENTS = 100


@dataclass(frozen=True, eq=False, repr=False)
class ShockCertificate(Summarized):
    """Choice probabilities, with their values and gaps in the game with shocks.

    Attributes
    ----------
    game : Game
    policy : Policy
        The choice probabilities, as the other players and an observer see them.
    shocks : Shocks
    gaps : ndarray, shape (states, players)
        What the best response to the shocks and to the others gains.
    residuals : ndarray, shape (states, players)
        The most that a probability differs from the chance that its action is the best.
    sizes : ndarray, shape (states, players)
        What play has at stake: the values if each centred reward and each expected shock counted by its size.
    errors : ndarray, shape (states, players)
        A bound on what iteration and rounding left in `values` and `gaps`.
    stats : dict
        What the method that found the policy counted.
    """

    game: Game
    policy: Policy
    shocks: Shocks
    centred_values: np.ndarray
    centred_choice_values: np.ndarray
    gaps: np.ndarray
    residuals: np.ndarray
    sizes: np.ndarray
    errors: np.ndarray
    stats: dict[str, Any] = field(default_factory=dict)

    @property
    def certificate(self) -> ShockCertificate:
        """Itself, so that it can stand where a `Solution` does."""
        return self

    @property
    def scale(self) -> np.ndarray:
        """(players,) the shocks' scale."""
        return self.shocks.scale

    @property
    def values(self) -> np.ndarray:
        """(states, players) including the expected shocks."""
        return self.centred_values + self.game.objective.offset

    @property
    def choice_values(self) -> np.ndarray:
        """(entries,) each action's Q-value before its own shock, laid out like `policy.marginals()`."""
        offsets = np.tile(self.game.objective.offset, self.game.num_states)
        return self.centred_choice_values + offsets.repeat(self.game.actions.ravel())

    @cached_property
    def measured(self) -> MeasuredGap:
        initial = self.game.initial
        return MeasuredGap.exact(initial @ self.values, initial @ self.gaps, self.game.estimated)

    @property
    def value(self) -> np.ndarray:
        """(players,) from the initial distribution."""
        return self.measured.value

    @property
    def gap(self) -> float:
        """The largest gain of any player from the initial distribution."""
        return self.measured.gap

    @property
    def gap_kind(self) -> GapKind:
        """Either "exact", or "estimate" if the game's tables were sampled."""
        return self.measured.gap_kind

    @property
    def perfect_gap(self) -> float:
        """The largest gain of any player from any state."""
        return max(0.0, float(self.gaps.max()))

    @property
    def bounds(self) -> np.ndarray:
        """(states, players) at least the true gaps and the error of `values`."""
        return np.maximum(self.gaps, 0) + self.errors

    @property
    def tolerances(self) -> np.ndarray:
        """(states, players) the largest gap that an equilibrium may have by default: about a millionth of `sizes`."""
        return np.maximum(self.game.objective.tolerances(self.sizes), DIGITS * self.scale)

    def to_frame(self) -> pd.DataFrame:
        """A row for each action of each player, with columns state, player, action, probability and choice_value."""
        return self.policy.marginal_frame().drop(columns="step").assign(choice_value=self.choice_values)

    def facts(self) -> Facts:
        """The game, the shocks, the policy, its gaps and its value, in a line each."""
        gaps = f"{self.gap:.3g} from the start, {self.perfect_gap:.3g} from the worst state"
        return [
            ("Game", game_line(self.game)),
            ("Shocks", f"{self.shocks.describe(self.game.spaces)}; values include them"),
            ("Policy", self.policy.describe()),
            ("Nash gap", f"{gaps} ({self.gap_kind}, in the game with shocks)"),
            ("Value", each_player(self.game, self.value)),
        ]

    def summary(self, show: int = 10) -> Summary:
        """The facts, above the values and play of the first `show` states."""
        return play_summary(self.facts(), self.policy, self.values, show)

    def to_dict(self) -> dict[str, Any]:
        """The shocks, gaps, values and play, as `markovgames equilibria --shocks --json` prints them."""
        spaces = self.game.spaces
        return {
            "concept": "nash",
            **self.shocks.to_dict(spaces),
            **self.measured.to_dict(spaces),
            "perfect_gap": self.perfect_gap,
            "values": by_state(spaces, self.values),
            "policy": first_step(self.policy),
        }

    def __repr__(self) -> str:
        value = np.array2string(self.value, precision=6, separator=", ")
        return (
            f"ShockCertificate(Nash with {self.shocks.law} shocks; {self.policy.describe()}; "
            f"value={value}, {self.gap_kind} perfect_gap={self.perfect_gap:.3g})"
        )


def choice_probabilities(game: Game, policy: Policy) -> np.ndarray:
    """(entries,) the policy's marginals, if they are all there is to it."""
    require_markov(game, policy)
    if policy.is_correlated or not policy.is_stationary:
        raise InvalidPolicy(
            f"choice probabilities are stationary and independent, and this policy is {policy.describe()}"
        )
    return policy.marginals()


def has_shocks(game: Game) -> np.ndarray:
    """(states,) all but those in which undiscounted play is absorbed, and so has ended."""
    if isinstance(game.objective, TotalReward):
        return ~absorbing_states(game.layer())
    return np.ones(game.num_states, bool)


def shock_if_chosen(law: str, probabilities: np.ndarray) -> np.ndarray:
    """The mean shock of an action when it is chosen, at scale 1 and mean 0. It is 0 for one that never is."""
    chances = np.where(probabilities > 0, probabilities, 1.0)
    if law == "logit":
        return -np.log(chances)
    return np.exp(-(special.ndtri(chances) ** 2) / 2 - np.log(chances)) / np.sqrt(8 * np.pi)


class Decisions:
    """The MDP that one player faces, in centred rewards. Its choices are the player's actions, state by state."""

    def __init__(self, game: Game, strategy: np.ndarray, entries_of_rows: list[np.ndarray], player: int) -> None:
        spaces, (self._layer, discounts) = game.spaces, game.objective.stationary_form
        self._row_starts, self._discount = spaces.row_starts, discounts[player]
        self.entries, self._choice_of_rows = _renumbered(entries_of_rows[player], len(strategy))
        self.probabilities, self._counts = strategy[self.entries], spaces.actions[:, player]
        self.firsts = self._counts.cumsum() - self._counts
        self._others = np.ones(game.num_rows)  # the chance that the others play their part of each row
        for entries in entries_of_rows[:player] + entries_of_rows[player + 1 :]:
            self._others *= strategy[entries]
        self.rewards = self._layer.rewards[:, player] - game.objective.centre[player]

    def by_choice(self, by_row: np.ndarray) -> np.ndarray:
        return np.bincount(self._choice_of_rows, self._others * by_row)

    def by_state(self, by_choice: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_choice, self.firsts)

    def choice_values(self, values: np.ndarray) -> np.ndarray:
        return self.by_choice(self.rewards + self._discount * (self._layer.transitions @ values))

    def best_probabilities(self, law: str, choice_values: np.ndarray, precision: float) -> np.ndarray:
        """The chance that each action is the best, under shocks of scale 1 / `precision`."""
        shortfalls = precision * (np.maximum.reduceat(choice_values, self.firsts).repeat(self._counts) - choice_values)
        if law == "logit":
            return np.exp(-shortfalls) / self.by_state(np.exp(-shortfalls)).repeat(self._counts)
        leads = self.by_state(shortfalls).repeat(self._counts) - 2 * shortfalls
        return np.where(self._counts.repeat(self._counts) > 1, special.ndtr(leads), 1.0)

    def residuals(self, best_probabilities: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(abs(best_probabilities - self.probabilities), self.firsts)

    def discounted(self, probabilities: np.ndarray, flows: list[np.ndarray], least: float) -> list[np.ndarray]:
        """The discounted sums of each of `flows`, which are by choice, when the player has these probabilities."""
        masses = probabilities[self._choice_of_rows] * self._others
        chain = sparse.csr_array((masses, np.arange(len(masses)), self._row_starts)) @ self._layer.transitions
        sources = (self.by_state(probabilities * flow) for flow in flows)
        return [discounted_sums(chain, self._discount, source, source, 0.0, least) for source in sources]


def _renumbered(entries: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    is_used = np.bincount(entries, minlength=size) > 0
    return np.flatnonzero(is_used), (is_used.cumsum() - 1)[entries]


def each_players_decisions(game: Game, strategy: np.ndarray) -> list[Decisions]:
    entries_of_rows = [game.spaces.entries_of_rows(player) for player in range(game.num_players)]
    return [Decisions(game, strategy, entries_of_rows, player) for player in range(game.num_players)]


def certify_shocks(game: Game, policy: Policy, shocks: Shocks) -> ShockCertificate:
    """`shocks` has a scale for each player."""
    strategy, objective = choice_probabilities(game, policy), game.objective
    choice_values, tables = np.empty(len(strategy)), np.empty((5, *game.actions.shape))
    for player, decisions in enumerate(each_players_decisions(game, strategy)):
        choice_values[decisions.entries], tables[..., player] = _evaluate(
            decisions, shocks.law, shocks.scale[player], shocks.mean[player], objective.effective_horizon[player]
        )
    values, gaps, residuals, sizes, errors = tables
    values *= has_shocks(game)[:, None]
    errors += objective.rounding_at(sizes)
    return ShockCertificate(game, policy, shocks, values, choice_values, gaps, residuals, sizes, errors)


def _evaluate(
    decisions: Decisions, law: str, scale: float, mean: float, horizon: float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """One player's choice values; and by state its values, gaps, residuals, sizes and errors of iteration."""

    def shock(probabilities: np.ndarray) -> np.ndarray:
        return mean + scale * shock_if_chosen(law, probabilities)

    def earnings(probabilities: np.ndarray, choice_values: np.ndarray) -> np.ndarray:
        return decisions.by_state(probabilities * (choice_values + shock(probabilities)))

    own, rewards = decisions.probabilities, decisions.by_choice(decisions.rewards)
    flows = [rewards + shock(own), decisions.by_choice(abs(decisions.rewards)) + shock(own)]
    values, sizes = decisions.discounted(own, flows, scale)
    sizes, choice_values = np.maximum(sizes, scale), decisions.choice_values(values)
    response = decisions.best_probabilities(law, choice_values, 1 / scale)
    residuals, best, gains = decisions.residuals(response), values, earnings(response, choice_values) - values
    for _ in range(_MOST_IMPROVEMENTS):
        if (abs(gains) <= 16 * ROUNDOFF * (sizes + abs(best))).all():
            break
        previous, (best,) = best, decisions.discounted(response, [rewards + shock(response)], scale)
        best_choice_values = decisions.choice_values(best)
        response = decisions.best_probabilities(law, best_choice_values, 1 / scale)
        gains = earnings(response, best_choice_values) - best
        if (abs(best - previous) <= 64 * ROUNDOFF * horizon * (sizes + abs(best))).all():
            break
    # What one more backup would change counts again at each later step, in proportion to the sizes there.
    changes, stakes = abs(earnings(own, choice_values) - values) + abs(gains), sizes + abs(best - values)
    errors = horizon * np.minimum(changes.max(), (changes / stakes).max() * stakes)
    return choice_values, [values, best - values, residuals, sizes, errors]
