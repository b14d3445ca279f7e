"""Whether a certified policy is an equilibrium, and if not, who gains by deviating, where and how."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.certificate import Certificate
from markovgames.certificate.departure import Departure, find_departure
from markovgames.certificate.deviation import Deviation
from markovgames.errors import InvalidInput
from markovgames.model.policy.play import strategy
from markovgames.model.spaces import Spaces
from markovgames.model.validation import as_numbers
from markovgames.model.words import MOST_LISTED, counted, listed, name, player_name

_WIDE = 100  # the ratio between a player's tolerances past which the largest alone would mislead
_SHORT_NAMES = {"cce": "a CCE", "ce": "a CE", "nash": "a Nash equilibrium", "stackelberg": "a Stackelberg equilibrium"}
_LONG_NAMES = {**_SHORT_NAMES, "cce": "a coarse correlated equilibrium", "ce": "a correlated equilibrium"}


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """A certificate held against its tolerances. `str` gives it in plain words."""

    certificate: Certificate
    tolerances: np.ndarray  # (states, players) the largest gaps that pass

    @cached_property
    def failing_gaps(self) -> np.ndarray:
        """(states, players) the gaps that are above their tolerance, and 0 for the rest."""
        return np.where(self.certificate.gaps > self.tolerances, self.certificate.gaps, 0)

    @cached_property
    def holds(self) -> bool:
        """Whether no player gains more than its tolerance, from any state."""
        return not self.failing_gaps.any()

    @cached_property
    def _start_limits(self) -> np.ndarray:
        """(states, players) `tolerances`, at most those of the failing start states, which no larger state excuses."""
        failing = (self.failing_gaps > 0) & (self.certificate.game.initial > 0)[:, None]
        return np.minimum(
            self.tolerances, np.where(failing.any(axis=0), (self.tolerances * failing).max(axis=0), np.inf)
        )

    @cached_property
    def start_tolerances(self) -> np.ndarray:
        """(players,) the largest gaps from the initial distribution that pass."""
        return self.certificate.game.initial @ self._start_limits

    @cached_property
    def _fails_from_start(self) -> np.ndarray:
        """(players,) A state that passes counts for no more than its limit."""
        gaps, starts = self.certificate.gaps, self.certificate.game.initial > 0
        counted = np.where(self.failing_gaps > 0, gaps, np.minimum(gaps, self._start_limits))
        return ~(self.certificate.game.initial[starts] @ counted[starts] <= self.start_tolerances)

    @property
    def holds_from_start(self) -> bool:
        """Whether no player gains more than its tolerance from the initial distribution."""
        return self.holds or not self._fails_from_start.any()

    @cached_property
    def worst(self) -> tuple[int, int]:
        """(state, player) with the largest gap, among those that fail if there are any."""
        gaps = self.certificate.gaps if self.holds else self.failing_gaps
        return divmod(int(gaps.argmax()), gaps.shape[1])

    @cached_property
    def worst_departure(self) -> Departure | None:
        """Where the `worst` deviation first pays, or None if the policy `holds` or has a leader."""
        if self.holds or self.certificate.leader is not None:
            return None
        state, player = self.worst
        return find_departure(self.certificate, player, np.arange(self.certificate.game.num_states) == state)

    @cached_property
    def start_departure(self) -> Departure | None:
        """Where the deviation that gains most from the start first pays, or None if the policy `holds_from_start`."""
        if self.holds_from_start or self.certificate.leader is not None:
            return None
        gains = self.certificate.player_gaps
        player = int(np.where(self._fails_from_start, gains, -np.inf).argmax())
        return find_departure(self.certificate, player, self.certificate.game.initial)

    @property
    def line(self) -> str:
        """The verdict in brief. Unlike `sentences`, it costs nothing beyond the certificate."""
        kind = self._kind(_SHORT_NAMES)
        if self.holds:
            return f"{kind} from every state, to within {self._tolerance}"
        judgement = f"{kind} from the start only" if self.holds_from_start else f"not {kind}"
        return f"{judgement}: {self._gain} (eps is {self.tolerances[self.worst]:.3g} there)"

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
        elif self.worst_departure is None:
            told = [f"At worst, {self._gain}, summed over the stages from there."]
        else:
            limit = f"An equilibrium allows it a gain of eps = {self.tolerances[self.worst]:.3g} there."
            told = [
                f"At worst, {self._gain}, {self._rise}. {limit}",
                self._how(self.worst_departure),
                *self._from_start,
            ]
        if certificate.step:
            told.append(f"Play counts from step {certificate.step:,} on.")
        if (steps := certificate.policy.valid_for) is not None and game.horizon is None:
            told.append(
                f"The policy was computed for play from its first {counted(steps, 'step')}, and grows myopic later."
                if steps < certificate.policy.num_steps
                else f"The policy was cut after {counted(steps, 'step')}, and grows myopic toward the cut."
            )
        if game.estimated:
            told.append("The game's tables were sampled, so every figure is an estimate for the true game.")
        return told

    def _kind(self, names: dict[str, str]) -> str:
        return "optimal" if self.certificate.game.num_players == 1 else names[self.certificate.concept]

    @property
    def _tolerance(self) -> str:
        least, most = self.tolerances.min(axis=0), self.tolerances.max(axis=0)
        if (most > _WIDE * least).any():
            return f"{least.min():.3g} to {most.max():.3g} (by what is at stake in each state)"
        return f"{most.max():.3g}"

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
        if not np.isfinite(gain):
            best = self.certificate.best_values[self.worst]
            return f"which raises its value there from {value + 0:.4g} to {best + 0:.4g}"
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
        return f"Part of that deviation comes {place}: it plays {_deviating_play(deviation, state, step)}{contrast}."

    @property
    def _from_start(self) -> list[str]:
        if (turn := self.start_departure) is None:
            return [f"From the start, no player gains more than {self.start_tolerances.max():.3g}."]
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


def check_eps(eps: ArrayLike, spaces: Spaces) -> np.ndarray:
    given, players = as_numbers(eps, "eps", InvalidInput), spaces.num_players
    if given.shape not in ((), (1,), (players,), (spaces.num_states, players)) or not (given > 0).all():
        raise InvalidInput(f"eps must be one positive number or {players}, one for each player, not {eps!r}")
    return given


def _deviating_play(deviation: Deviation, state: int, step: int) -> str:
    policy, player = deviation.followed, deviation.player
    menu = policy.spaces.menu(state, player)
    if not deviation.swaps:
        return name(menu[deviation.action(state, step)])
    advised = np.flatnonzero(policy.marginal(state, player, step) > 0).tolist()
    answers = ((told, deviation.action(state, step, told)) for told in advised)
    swaps = [f"{name(menu[action])} when told {name(menu[told])}" for told, action in answers if action != told]
    return ", ".join(listed(swaps[:MOST_LISTED], len(swaps))) or "as told"
