"""Where a profitable deviation first pays.

Comparing the best response with the policy would not tell: it breaks ties at will, and its gain may come from acting
differently only much later. But along the policy's own path,

    gap(step) = the gain from that step's action + discount × E[gap(step + 1)],

so the discounted expected gap falls just where departing pays, and bisection finds such a step.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from markovgames.certificate.certificate import Certificate, certify
from markovgames.certificate.limits import reachable
from markovgames.certificate.occupancy import moment_at, moments
from markovgames.model.objective import Undiscounted

# The share of the gain that must have been won by a departure, which passes over ties and rounding.
_TELLING_SHARE = 1e-3


class Departure(NamedTuple):
    player: int
    step: int
    state: int


def find_departure(certificate: Certificate, player: int, origin: np.ndarray) -> Departure:
    """For a player whose gap is positive from the distribution `origin` over states."""
    if isinstance(certificate.game.objective, Undiscounted):
        return _first_difference(certificate, player, origin)
    policy, start, discount = certificate.policy, certificate.step, certificate.game.discount[player]
    game = certificate.game.replace(initial=origin)

    @cache
    def gaps_at(step: int) -> np.ndarray:
        if step == start:
            return certificate.gaps[:, player] / certificate.unit[player]
        if step >= (game.horizon or np.inf):
            return np.zeros(game.num_states)
        if game.horizon is None and step >= policy.num_steps:
            return gaps_at(max(start, policy.num_steps - 1))
        return certify(game, policy, certificate.concept, step=step).gaps[:, player]

    def chances_at(step: int) -> np.ndarray:
        return moment_at(game, policy, game.initial, start, step).states

    def is_past(step: int) -> bool:
        if step >= (game.horizon or np.inf):
            return True
        left = discount ** (step - start) * (chances_at(step) @ gaps_at(step))
        return bool(left < (1 - _TELLING_SHARE) * (game.initial @ gaps_at(start)))

    before, after = start, start + 1
    while not is_past(after):
        before, after = after, 2 * after - start
    while after - before > 1:
        middle = (before + after) // 2
        before, after = (before, middle) if is_past(middle) else (middle, after)
    moment = moment_at(game, policy, game.initial, start, before)
    immediate = gaps_at(before) - discount * (moment.chain @ gaps_at(after))
    return Departure(player, before, int((moment.states * immediate).argmax()))


def _first_difference(certificate: Certificate, player: int, origin: np.ndarray) -> Departure:
    """Without a discount the gap need never fall, as when the policy waits for ever.

    So this is a place on the policy's path with a gap, at which the best response differs from the policy the most.
    """
    game, policy, deviating = certificate.game, certificate.policy, certificate.deviation(player).policy
    gaps = certificate.gaps[:, player].clip(0, 1e300)
    for step, moment in enumerate(moments(game, policy, origin, certificate.step), certificate.step):
        is_last = step >= policy.num_steps - 1
        is_met = reachable(moment.chain, moment.states) if is_last and moment.states.any() else moment.states > 0
        changes = abs(next(moments(game, deviating, origin, step)).weights - moment.weights).sum(axis=1)
        if (scores := is_met * gaps * changes * (changes > _TELLING_SHARE)).any() or is_last:
            break
    return Departure(player, step, int((scores if scores.any() else is_met * gaps * changes).argmax()))
