"""Whether a certified policy is an equilibrium, and if not, who gains by deviating, where and how."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.certificate.certificate import Certificate
from markovgames.errors import InvalidInput
from markovgames.model.validation import as_numbers
from markovgames.report.departures import Departure, find_departure
from markovgames.report.play import deviating_play, strategy
from markovgames.report.words import counted, name, player_name
from markovgames.solvers.solution import Solution

if TYPE_CHECKING:
    from markovgames.learning.run import Run

_SHORT_NAMES = {"cce": "a CCE", "ce": "a CE", "nash": "a Nash equilibrium"}
_LONG_NAMES = {"cce": "a coarse correlated equilibrium", "ce": "a correlated equilibrium", "nash": "a Nash equilibrium"}


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """A certificate held against `eps`. `str` gives it in plain words."""

    certificate: Certificate
    eps: np.ndarray  # (players,)

    @cached_property
    def holds(self) -> bool:
        """Whether no player gains more than its eps, from any state."""
        return bool((self.certificate.gaps <= self.eps).all())

    @property
    def holds_from_start(self) -> bool:
        """Whether no player gains more than its eps from the initial distribution."""
        return self.holds or bool((self.certificate.player_gaps <= self.eps).all())

    @cached_property
    def worst(self) -> tuple[int, int]:
        """(state, player) with the largest gap, among those above eps if there are any."""
        gaps = self.certificate.gaps
        return divmod(int((gaps if self.holds else np.where(gaps > self.eps, gaps, 0)).argmax()), gaps.shape[1])

    @cached_property
    def worst_departure(self) -> Departure | None:
        """Where the `worst` deviation first pays, or None if the policy `holds`."""
        if self.holds:
            return None
        state, player = self.worst
        return find_departure(self.certificate, player, np.arange(self.certificate.game.num_states) == state)

    @cached_property
    def start_departure(self) -> Departure | None:
        """Where the deviation that gains most from the start first pays, or None if the policy `holds_from_start`."""
        if self.holds_from_start:
            return None
        gains = self.certificate.player_gaps
        return find_departure(
            self.certificate, int(np.where(gains > self.eps, gains, 0).argmax()), self.certificate.game.initial
        )

    @property
    def line(self) -> str:
        """The verdict in brief. Unlike `sentences`, it costs nothing beyond the certificate."""
        kind = self._kind(_SHORT_NAMES)
        if self.holds:
            return f"{kind} from every state, to within {self._tolerance}"
        return f"{f'{kind} from the start only' if self.holds_from_start else f'not {kind}'}: {self._gain}"

    @property
    def headline(self) -> str:
        kind = self._kind(_LONG_NAMES)
        lead = "In the sampled game, this policy" if self.certificate.game.estimated else "This policy"
        if self.holds:
            return f"{lead} is {kind}."
        return (
            f"{lead} is {kind} from the start, but not from every state."
            if self.holds_from_start
            else f"{lead} is not {kind}."
        )

    @property
    def sentences(self) -> list[str]:
        """What follows the headline."""
        certificate, game = self.certificate, self.certificate.game
        if self.worst_departure is None:
            told = [f"No player gains more than {self._tolerance} by deviating, from any state."]
        else:
            told = [f"At worst, {self._gain}, {self._rise}. {self._how(self.worst_departure)}", *self._from_start]
        if certificate.step:
            told.append(f"Play counts from step {certificate.step:,} on.")
        if (steps := certificate.policy.valid_for) is not None and game.horizon is None:
            told.append(
                f"The policy was computed for play from its first {counted(steps, 'step')}, and grows myopic later."
            )
        if game.estimated:
            told.append("The game's tables were sampled, so every figure is an estimate for the true game.")
        return told

    def _kind(self, names: dict[str, str]) -> str:
        return "optimal" if self.certificate.game.num_players == 1 else names[self.certificate.concept]

    @property
    def _tolerance(self) -> str:
        return f"{self.eps.max():.3g}"

    @property
    def _gain(self) -> str:
        game, (state, player) = self.certificate.game, self.worst
        return (
            f"{player_name(game.spaces, player)} gains {self.certificate.gaps[state, player]:.4g} by deviating from "
            f"state {name(game.states[state])}"
        )

    @property
    def _rise(self) -> str:
        value, gain = self.certificate.values[self.worst], self.certificate.gaps[self.worst]
        digits = int(np.clip(np.log10(max(abs(value), gain)) - np.log10(gain) + 3, 4, 16))
        return f"which raises its value there from {value + 0:.{digits}g} to {value + gain:.{digits}g}"

    def _how(self, turn: Departure) -> str:
        certificate, (player, step, state) = self.certificate, turn
        deviation = certificate.deviation(player)
        timeless = (
            certificate.policy.is_stationary if certificate.game.horizon is None else certificate.game.horizon == 1
        )
        place = f"in state {name(certificate.game.states[state])}{'' if timeless else f' at step {step:,}'}"
        usual = strategy(certificate.policy, state, player, step, ".3g")
        contrast = "" if deviation.swaps else f", where the policy plays {usual}"
        return f"It leaves the policy {place}: it plays {deviating_play(deviation, state, step)}{contrast}."

    @property
    def _from_start(self) -> list[str]:
        if (turn := self.start_departure) is None:
            return [f"From the start, no player gains more than {self._tolerance}."]
        game = self.certificate.game
        if turn.player == self.worst[1] and game.initial[self.worst[0]] == 1:
            return []
        most = self.certificate.player_gaps[turn.player]
        gain = f"From the start, {player_name(game.spaces, turn.player)} gains the most, {most:.4g}."
        return [gain if turn == self.worst_departure else f"{gain} {self._how(turn)}"]

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.sentences])

    def __repr__(self) -> str:
        return f"Verdict({self.line})"


def verdict(result: "Solution | Certificate | Run", eps: Any = None) -> Verdict:
    """Judge a solution or certificate. `eps` is one number or one for each player; by default the solution's."""
    certificate = certificate_of(result)
    if eps is None:
        eps = result.eps if isinstance(result, Solution) else certificate.game.objective.default_eps * certificate.unit
    given, players = as_numbers(eps, "eps", InvalidInput), certificate.game.num_players
    if given.shape not in ((), (1,), (players,)) or not (given > 0).all():
        raise InvalidInput(f"eps must be one positive number or {players}, one for each player, not {eps!r}")
    return Verdict(certificate, np.maximum(given, certificate.game.objective.rounding * certificate.unit))


def uncertified_verdict(run: "Run") -> tuple[str, str]:
    """A headline and a sentence for a run whose gap is not exact."""
    if run.gap_kind == "upper bound":
        return (
            f"No player gains more than {run.gap:.3g} by deviating from the start.",
            "This is an upper bound on the gap. The policy depends on the history of play, so it has no exact "
            "certificate, and the true gap may be much smaller.",
        )
    if run.gap_kind == "estimate":
        low, high = run.gap_interval
        return (
            f"The most that a player gains by deviating from the start is about {run.gap:.3g}.",
            f"This is an estimate from sampled play, between {low:.3g} and {high:.3g} with 95% confidence.",
        )
    return "It is not known whether this policy is an equilibrium.", "Its gap was not measured."


def certificate_of(result: Any) -> Certificate:
    """A certificate, or that of a solution or a learner's run."""
    certificate = getattr(result, "certificate", result)
    if not isinstance(certificate, Certificate):
        raise InvalidInput(
            f"expected a Solution, a Certificate or a run with an exact gap, not {type(result).__name__}; "
            "markovgames.certify(game, policy) makes a certificate"
        )
    return certificate
