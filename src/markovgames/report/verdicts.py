"""Whether a certified policy is an equilibrium, and if not, who gains by deviating, where and how."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.certificate.certificate import Certificate, certify
from markovgames.certificate.occupancy import chain_at, state_distributions
from markovgames.errors import InvalidInput
from markovgames.model.faults import as_numbers
from markovgames.report.play import departure, strategy
from markovgames.report.words import counted, name, player_name
from markovgames.solvers.solution import Solution

if TYPE_CHECKING:
    from markovgames.learning.run import Run

_SHORT_NAMES = {"cce": "a CCE", "ce": "a CE", "nash": "a Nash equilibrium"}
_LONG_NAMES = {"cce": "a coarse correlated equilibrium", "ce": "a correlated equilibrium", "nash": "a Nash equilibrium"}
# A step counts as the departure once this share of the gain has been won, which passes over ties and rounding.
_TELLING_SHARE = 1e-3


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
    def turning_point(self) -> tuple[int, int] | None:
        """(step, state) at which the `worst` deviation starts to pay, or None if the policy `holds`."""
        return None if self.holds else _find_turning_point(self.certificate, *self.worst)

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
        if self.holds:
            told = [f"No player gains more than {self._tolerance} by deviating, from any state."]
        else:
            told = [f"The largest gain: {self._gain}, {self._rise}.", self._how, self._from_start]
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

    @property
    def _how(self) -> str:
        assert self.turning_point is not None
        certificate, (step, state), player = self.certificate, self.turning_point, self.worst[1]
        deviation = certificate.deviation(player)
        timeless = certificate.game.horizon is None and certificate.policy.is_stationary
        place = f"in state {name(certificate.game.states[state])}{'' if timeless else f' at step {step:,}'}"
        usual = strategy(certificate.policy, state, player, step, ".3g")
        contrast = "" if deviation.swaps else f", where the policy plays {usual}"
        return f"How: {place} it plays {departure(deviation, state, step)}{contrast}; then it goes on at its best."

    @property
    def _from_start(self) -> str:
        if self.holds_from_start:
            return f"From the start, no player gains more than {self._tolerance}."
        gains = self.certificate.player_gaps
        leader = player_name(self.certificate.game.spaces, int(gains.argmax()))
        return f"From the start, {leader} gains the most, {gains.max():.4g}."

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.sentences])

    def __repr__(self) -> str:
        return f"Verdict({self.line})"


def verdict(result: "Solution | Certificate | Run", eps: Any = None) -> Verdict:
    """Judge a solution or certificate. `eps` is one number or one for each player; by default the solution's."""
    certificate = certificate_of(result)
    if eps is None:
        eps = result.eps if isinstance(result, Solution) else certificate.game.scales.default_eps * certificate.unit
    given, players = as_numbers(eps, "eps", InvalidInput), certificate.game.num_players
    if given.shape not in ((), (1,), (players,)) or not (given > 0).all():
        raise InvalidInput(f"eps must be one positive number or {players}, one for each player, not {eps!r}")
    return Verdict(certificate, np.maximum(given, certificate.game.scales.rounding * certificate.unit))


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


def _find_turning_point(certificate: Certificate, origin: int, player: int) -> tuple[int, int]:
    """The gain from `origin` may come from acting differently only later, and a best response breaks ties at will.

    Along the policy's own path, gap(step) = the gain from that step's action + discount × E[gap(step + 1)]. So the
    discounted expected gap falls just where departing pays, and bisection finds such a step.
    """
    policy, start, discount = certificate.policy, certificate.step, certificate.game.discount[player]
    game = certificate.game.replace(initial=np.arange(certificate.game.num_states) == origin)

    @cache
    def gaps_at(step: int) -> np.ndarray:
        if step >= (game.horizon or np.inf):
            return np.zeros(game.num_states)
        if game.horizon is None and step >= policy.num_steps:
            return gaps_at(policy.num_steps - 1)
        return certify(game, policy, certificate.concept, step=step).gaps[:, player]

    def chances_at(step: int) -> np.ndarray:
        return next(islice(state_distributions(game, policy, start), step - start, None))

    def is_past(step: int) -> bool:
        if step >= (game.horizon or np.inf):
            return True
        left = discount ** (step - start) * (chances_at(step) @ gaps_at(step))
        return bool(left < (1 - _TELLING_SHARE) * gaps_at(start)[origin])

    before, after = start, start + 1
    while not is_past(after):
        before, after = after, 2 * after - start
    while after - before > 1:
        middle = (before + after) // 2
        before, after = (before, middle) if is_past(middle) else (middle, after)
    immediate = gaps_at(before) - discount * (chain_at(game, policy, before) @ gaps_at(after))
    return before, int((chances_at(before) * immediate).argmax())
