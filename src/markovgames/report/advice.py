"""A player's best deviation written out for the page, and what it earns when followed as written.

A gap is earned only by deviating in every state and at every step. So where the page has no room for all of that,
the part that it holds is evaluated afresh, with the policy followed elsewhere.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from markovgames.certificate.certificate import Certificate, certify
from markovgames.certificate.chains import row_weights
from markovgames.certificate.deviation import Deviation
from markovgames.certificate.evaluation import deviate, difference, obedient_responses
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import ranges, starts_of
from markovgames.model.words import name, player_name

_Turns = list[tuple[int, int]]  # (step, action) at the first step, and whenever the action changes


class Advice(NamedTuple):
    player: str
    cells: list[list[str]]  # the lines of each state asked for
    promise: str  # what following them gains


def advise(certificate: Certificate, player: int, states: np.ndarray, most_changes: int) -> Advice:
    """The deviation in `states`, up to the step by which its actions have changed `most_changes` times in all.

    A signal is a state together with the action that the policy recommends there. Only a CE deviation heeds the
    recommendation, so for any other the first signal of a state speaks for all.
    """
    game, deviation = certificate.game, certificate.deviation(player)
    firsts, counts = game.spaces.action_starts[states * game.num_players + player], game.actions[states, player]
    signals = ranges(firsts, counts)
    turns, steps = _turns(deviation, signals if deviation.swaps else firsts, most_changes)
    is_cut = steps < len(deviation.responses)
    end = deviation.start + steps if is_cut else game.horizon
    edges = starts_of(counts if deviation.swaps else np.ones_like(counts)).tolist()
    cells = [
        _describe(deviation, state, turns[first:stop], end, is_cut)
        for state, (first, stop) in zip(states.tolist(), pairwise(edges), strict=True)
    ]

    who = player_name(game.spaces, player)
    if len(states) == game.num_states and not is_cut:
        gains = _gains(certificate, player, certificate.gaps[:, player])
        return Advice(who, cells, f"By following its column throughout, {who} {gains}.")
    earned = difference(_earned(certificate, _restricted(deviation, signals, steps)), certificate.values[:, player])
    limits = {"in these states": len(states) < game.num_states, f"before step {end}": is_cut}
    reach, gains = " and ".join(limit for limit, holds in limits.items() if holds), _gains(certificate, player, earned)
    promise = (
        f"By following its column {reach}, and the policy elsewhere, {who} {gains}. "
        "To gain its full gaps it needs the whole deviation, for which a larger --max-states makes room."
    )
    return Advice(who, cells, promise)


def _turns(deviation: Deviation, signals: np.ndarray, most_changes: int) -> tuple[list[_Turns], int]:
    """The turns of each signal, and how many steps they cover. The action is -1 where a CE deviation swaps nothing."""
    policy, told = deviation.followed, obedient_responses(deviation.followed.spaces)[signals]
    turns: list[_Turns] = [[] for _ in signals]
    before, room = np.full(len(signals), -2), most_changes + len(signals)
    for step, responses in enumerate(deviation.responses, deviation.start):
        actions = responses[signals].astype(np.int64)
        if deviation.swaps:
            if step == deviation.start or step < policy.num_steps:
                unheard = policy.marginals(step)[signals] == 0
            actions[unheard | (actions == told)] = -1
        changed = np.flatnonzero(actions != before)
        if len(changed) > room:
            return turns, step - deviation.start
        for signal, action in zip(changed.tolist(), actions[changed].tolist(), strict=True):
            turns[signal].append((step, action))
        before, room = actions, room - len(changed)
    return turns, len(deviation.responses)


def _describe(deviation: Deviation, state: int, turns: list[_Turns], end: int | None, is_cut: bool) -> list[str]:
    """A line for each action or swap in one state, with its steps. Each signal's last turn lasts until `end`."""
    menu = deviation.followed.spaces.menu(state, deviation.player)
    if len(menu) == 1:
        return ["no choice"]
    lines = []
    for told, own in enumerate(turns):
        spans = defaultdict(list)
        for (first, action), stop in zip(own, [*(step for step, _ in own[1:]), end], strict=True):
            spans[action].append(_steps(first, stop))
        spans.pop(-1, None)
        for action, texts in spans.items():
            cue = f" when told {name(menu[told])}" if deviation.swaps else ""
            steps = f" at {'step' if len(texts) == 1 and texts[0].isdigit() else 'steps'} {', '.join(texts)}"
            lines.append(f"{name(menu[action])}{cue}{steps if len(own) > 1 or is_cut else ''}")
    return [*lines, "otherwise as told" if lines else "as told"] if deviation.swaps else lines


def _steps(first: int, stop: int | None) -> str:
    if stop is None:
        return f"{first} onward"
    return f"{first}–{stop - 1}" if stop > first + 1 else str(first)


def _restricted(deviation: Deviation, signals: np.ndarray, steps: int) -> Deviation:
    """The deviation at `signals` in its first `steps` steps, and the policy elsewhere."""
    obedient = obedient_responses(deviation.followed.spaces).astype(deviation.responses[0].dtype)
    kept = np.zeros(len(obedient), bool)
    kept[signals] = True
    responses = (
        np.where(kept, own, obedient) if ahead < steps else obedient for ahead, own in enumerate(deviation.responses)
    )
    return replace(deviation, responses=tuple(responses))


def _earned(certificate: Certificate, deviation: Deviation) -> np.ndarray:
    """(states,) the deviator's values, in the certificate's units."""
    game, player = certificate.game, deviation.player
    values, discount = np.zeros(game.num_states), game.discount[player]
    for step, responses in reversed(list(enumerate(deviation.responses, deviation.start))):
        layer = game.layer(step)
        weights = row_weights(game.spaces, *deviate(game.spaces, deviation.followed.entries(step), player, responses))
        if game.horizon is None and step == deviation.start + len(deviation.responses) - 1:
            # The last step repeats for ever. As a game without choices, it costs no search for best responses.
            rows = np.ones((game.num_states, 1), int), weights @ layer.rewards[:, player], weights @ layer.transitions
            chain = Game.from_rows(
                *rows, discount=discount, objective=game.objective_name, terminating=game.can_terminate
            )
            values = certify(chain, Policy.uniform(chain)).values[:, 0]
        else:  # to an average, no single step matters
            rewards = layer.rewards[:, player] * (game.objective_name == "total")
            values = weights @ (rewards + discount * (layer.transitions @ values))
    return certificate.unit[player] * values


def _gains(certificate: Certificate, player: int, gains: np.ndarray) -> str:
    """The (states,) `gains` from the start, and from the state with the player's largest gap."""
    game, state = certificate.game, int(certificate.gaps[:, player].argmax())
    gains = np.where(abs(gains) <= certificate.rounding[:, player], 0.0, gains)
    amounts = [(game.from_start(gains), "the start")]
    if game.initial[state] < 1:
        amounts.append((gains[state], f"state {name(game.states[state])}"))
    return " and ".join(f"{'loses' if gain < 0 else 'gains'} {abs(gain):.4g} from {place}" for gain, place in amounts)
