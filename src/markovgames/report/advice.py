"""A player's best deviation written out for the page, and what it earns when followed as written.

A gap is earned only by deviating in every state and at every step. So where the page has no room for all of that,
the part that it holds is evaluated afresh, with the policy followed elsewhere.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from markovgames.certificate.certificate import Certificate, certify
from markovgames.certificate.chains import row_weights
from markovgames.certificate.deviation import Deviation
from markovgames.certificate.evaluation import deviate, obedient_responses
from markovgames.model.runs import ranges
from markovgames.model.words import name, player_name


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
    widths = counts if deviation.swaps else np.ones_like(counts)
    played = _played(deviation, signals if deviation.swaps else firsts, most_changes)
    is_cut = len(played) < len(deviation.responses)
    end = deviation.start + len(played) if is_cut else game.horizon
    cells = [
        _describe(deviation, state, own, end, is_cut)
        for state, own in zip(states.tolist(), np.split(played, widths.cumsum()[:-1], axis=1), strict=True)
    ]

    who = player_name(game.spaces, player)
    if len(states) == game.num_states and not is_cut:
        gains = _gains(certificate, player, certificate.gaps[:, player])
        return Advice(who, cells, f"By following its column throughout, {who} {gains}.")
    earned = _earned(certificate, _restricted(deviation, signals, len(played))) - certificate.values[:, player]
    limits = {"in these states": len(states) < game.num_states, f"before step {end}": is_cut}
    reach, gains = " and ".join(limit for limit, holds in limits.items() if holds), _gains(certificate, player, earned)
    promise = (
        f"By following its column {reach}, and the policy elsewhere, {who} {gains}. "
        "To gain its full gaps it needs the whole deviation, for which a larger --max-states makes room."
    )
    return Advice(who, cells, promise)


def _played(deviation: Deviation, signals: np.ndarray, most_changes: int) -> np.ndarray:
    """(steps, signals) the deviator's actions, with -1 where a CE deviation has nothing to swap."""
    policy, rows, changes = deviation.followed, list[np.ndarray](), 0
    told = obedient_responses(policy.spaces)[signals]
    for step, responses in enumerate(deviation.responses, deviation.start):
        row = responses[signals].astype(np.int32)
        if deviation.swaps:
            if not rows or step < policy.num_steps:
                unheard = policy.marginals(step)[signals] == 0
            row[unheard | (row == told)] = -1
        changes += int((row != rows[-1]).sum()) if rows else 0
        if changes > most_changes:
            break
        rows.append(row)
    return np.array(rows)


def _describe(deviation: Deviation, state: int, played: np.ndarray, end: int | None, is_cut: bool) -> list[str]:
    """A line for each action or swap in one state, with its steps. The last of `played` lasts until `end`."""
    menu = deviation.followed.spaces.menu(state, deviation.player)
    if len(menu) == 1:
        return ["no choice"]
    lines = []
    for told, actions in enumerate(played.T):
        firsts = np.append(0, np.flatnonzero(actions[1:] != actions[:-1]) + 1)
        starts = (firsts + deviation.start).tolist()
        spans = defaultdict(list)
        for action, first, stop in zip(actions[firsts].tolist(), starts, [*starts[1:], end], strict=True):
            spans[action].append(_steps(first, stop))
        spans.pop(-1, None)
        for action, texts in spans.items():
            cue = f" when told {name(menu[told])}" if deviation.swaps else ""
            steps = f" at {'step' if len(texts) == 1 and texts[0].isdigit() else 'steps'} {', '.join(texts)}"
            lines.append(f"{name(menu[action])}{cue}{steps if len(firsts) > 1 or is_cut else ''}")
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
    if game.horizon is None:
        values = certify(game, deviation.policy, step=deviation.start, threads=certificate.threads).values[:, player]
        return certificate.unit[player] * values
    # One step at a time, since `deviation.policy` would hold a copy of a stationary policy for every step.
    values = np.zeros(game.num_states)
    for step in reversed(range(deviation.start, game.horizon)):
        layer, responses = game.layer(step), deviation.responses[step - deviation.start]
        weights = row_weights(game.spaces, *deviate(game.spaces, deviation.followed.entries(step), player, responses))
        values = weights @ (layer.rewards[:, player] + game.discount[player] * (layer.transitions @ values))
    return certificate.unit[player] * values


def _gains(certificate: Certificate, player: int, gains: np.ndarray) -> str:
    """The (states,) `gains` from the start, and from the state with the player's largest gap."""
    game, state = certificate.game, int(certificate.gaps[:, player].argmax())
    gains = np.where(abs(gains) <= certificate.rounding[:, player], 0.0, gains)
    amounts = [(game.initial @ gains, "the start")]
    if game.initial[state] < 1:
        amounts.append((gains[state], f"state {name(game.states[state])}"))
    return " and ".join(f"{'loses' if gain < 0 else 'gains'} {abs(gain):.4g} from {place}" for gain, place in amounts)
