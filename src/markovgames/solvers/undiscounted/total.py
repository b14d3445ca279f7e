"""The best total reward of any process, with infinite values where they are due."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from markovgames.model.graph import Components
from markovgames.model.infinities import find_fates
from markovgames.model.process import STOP, TIE, Process
from markovgames.runtime.deadline import Deadline
from markovgames.solvers.undiscounted.average import best_gains
from markovgames.solvers.undiscounted.bracket import proved_bound
from markovgames.solvers.undiscounted.components import Unbounded, best_totals


class Totals(NamedTuple):
    values: np.ndarray
    choices: np.ndarray
    bound: float | None  # on the choice's gap and the values' error; None if the solver could not prove one


def solve_total(
    process: Process, deadline: Deadline, eps: float = np.inf, components: Components | None = None
) -> Totals:
    """Most processes need no analysis of their cycles, so that is left until the plain way fails.

    Raises `UndefinedTotal`.
    """
    found = None
    with suppress(Unbounded):
        found = _proved_totals(process, deadline, eps, components or process.components, False)
        if found.bound is not None:
            return found

    def gains_of(part: Process) -> tuple[np.ndarray, np.ndarray]:
        worth, choices = best_gains(part, deadline)
        deadline.check()
        return choices, worth.gains

    values, choices, _ = find_fates(process, gains_of)
    is_infinite = values != 0
    if is_infinite.all():
        return Totals(values, choices, 0.0)
    rows = ~is_infinite[process.owners] & (process.transitions @ is_infinite == 0)
    part, states = process.closed_part(rows)
    if found is None or is_infinite.any():
        found = _proved_totals(part, deadline, eps, part.components, True)
    while found.bound is None and (bolder := _with_rare_gains(part, found, deadline)):
        found = bolder
    values[states], choices[states] = found.values, np.flatnonzero(rows)[found.choices]
    return Totals(values, choices, found.bound)


def _proved_totals(
    process: Process, deadline: Deadline, eps: float, components: Components, is_bounded: bool
) -> Totals:
    values, choices = best_totals(process, deadline, components, is_bounded)
    sizes, rewards = abs(values), process.rewards
    if rewards.min() < 0 < rewards.max():
        sizes = best_totals(process.paying(abs(rewards)).chain(choices), deadline, is_bounded=is_bounded)[0]
        sizes = sizes.clip(abs(rewards).min(where=rewards != 0, initial=np.inf))
    return Totals(values, choices, proved_bound(process, components, choices, values, sizes, eps))


def total_advantages(process: Process, values: np.ndarray) -> np.ndarray:
    """(rows,) r + Pv − v, or 0 for a tie. Infinite values count as very large ones."""
    large = 1e6 * (abs(values).max(where=np.isfinite(values), initial=0) + abs(process.rewards).max())
    values = values.clip(-large, large)
    drifts, noise = process.drifts(values, TIE / 4 * abs(values))
    advantages = process.rewards + drifts
    return advantages * (abs(advantages) > noise + TIE / 4 * abs(process.rewards))


def _with_rare_gains(process: Process, found: Totals, deadline: Deadline) -> Totals | None:
    """A gain of tiny probability is lost in the values' rounding, until play keeps coming back for it."""
    values, choices, _ = found
    advantages = total_advantages(process, values)
    advantages[choices] = 0
    best = process.best_rows(advantages)
    if not (is_source := advantages[best] > 0).any():
        return None
    heading = process.attractor(is_source, advantages >= 0)[1]
    proposed = np.where(is_source, best, np.where(heading == STOP, choices, heading))
    with suppress(Unbounded):
        is_better = best_totals(process.chain(proposed), deadline)[0] > values + 1e3 * TIE * abs(values)
        if is_better.any():
            choices = np.where(is_better, proposed, choices)
            return Totals(best_totals(process.chain(choices), deadline)[0], choices, None)
    return None
