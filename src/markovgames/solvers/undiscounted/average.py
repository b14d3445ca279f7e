"""The best average reward of any process, by Howard's policy iteration for chains with several closed classes."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from markovgames.model.process import STOP, TIE, Process
from markovgames.runtime.deadline import Deadline, OutOfTime
from markovgames.runtime.progress import report_progress
from markovgames.solvers.undiscounted.components import Unbounded, best_totals

# Policy iteration can take a round for each state, and meet policies that settle only after astronomical times. So it
# starts from the best choice under this chance of ending, or goes there after a few rounds.
_IMPATIENCE, _ROUNDS_FROM_A_GUESS = 1e-7, 4


class Gains(NamedTuple):
    """g = Pg and g + h = r + Ph, where h is 0 in one state of each closed class."""

    gains: np.ndarray
    relative_values: np.ndarray


def chain_gains(chain: Process, deadline: Deadline) -> Gains:
    anchors = chain.anchors()
    stopped = chain.chain(np.where(anchors, STOP, np.arange(chain.size)))

    def until_anchor(rewards: np.ndarray) -> np.ndarray:
        with suppress(Unbounded):
            if np.isfinite(sums := best_totals(stopped.paying(rewards), deadline, stopped.components, True)[0]).all():
                return sums
        return np.zeros(chain.size)  # past the range of floating point, which the certificate will show

    recurs = chain.closed_classes()[0] & ~anchors
    earned, steps = (
        each + chain.transitions @ until_anchor(each * recurs) for each in (chain.rewards, np.ones(chain.size))
    )
    gains = until_anchor(np.where(anchors, earned / steps, 0))
    return Gains(gains, until_anchor(np.where(anchors, 0, chain.rewards - gains)))


def average_advantages(process: Process, worth: Gains) -> np.ndarray:
    """(rows,) r + Ph − h − g, or 0 for a tie. Any change in the gain outweighs that."""
    (gains, relative), rewards = worth, process.rewards
    floor = abs(rewards).min(where=rewards != 0, initial=abs(rewards).max())
    rise, rise_noise = process.drifts(gains, TIE * (abs(gains) + floor))
    drift, noise = process.drifts(relative, TIE * (abs(relative) + floor))
    advantages = rewards - gains[process.owners] + drift
    advantages *= abs(advantages) > noise + TIE * (abs(rewards) + abs(gains[process.owners]))
    rise = np.sign(rise) * (abs(rise) > rise_noise) * (1 + abs(rise) / (abs(rise).max() or 1))
    return advantages + rise * 1e4 * (abs(advantages).max() or 1)


def best_gains(process: Process, deadline: Deadline, choices: np.ndarray | None = None) -> tuple[Gains, np.ndarray]:
    """From a guess at the choice, if there is one. Raises `OutOfTime` only before it has evaluated any."""

    def patient_choice() -> np.ndarray:
        return best_totals(process.impatient(_IMPATIENCE), deadline, process.components, is_bounded=True)[1]

    is_guess, seen = choices is not None, set()
    choices = patient_choice() if choices is None else choices
    worth = chain_gains(process.chain(choices), deadline)
    with suppress(OutOfTime):
        while True:
            advantages = average_advantages(process, worth)
            advantages[choices] = 0
            best = process.best_rows(advantages)
            proposed = np.where(advantages[best] > 0, best, choices)
            seen.add(hash(choices.tobytes()))
            if hash(proposed.tobytes()) in seen:
                break
            if is_guess and len(seen) == _ROUNDS_FROM_A_GUESS:
                proposed, is_guess, seen = patient_choice(), False, set()
            worth, choices = chain_gains(process.chain(proposed), deadline), proposed
            report_progress("solving", len(seen))
    return worth, choices
