"""The best response under each undiscounted objective, as a problem of when to stop."""

from functools import partial

import numpy as np

from markovgames.certificate.undiscounted.stopping import (
    Response,
    best_stopping,
    iterate_policies,
    row_errors,
    row_gains,
)
from markovgames.certificate.undiscounted.sums import ERROR, SIZE, VALUE, LongRun
from markovgames.model.infinities import find_fates
from markovgames.model.penalties import with_mild_penalties
from markovgames.model.process import STOP, TIE, Process
from markovgames.runtime.progress import report_progress

_MOST_ROUNDS, _IMPATIENCE = 1000, 1e-7


def best_total(process: Process, usual: np.ndarray, least_size: float) -> Response:
    """Where play can stay for ever without any reward, it may stop for 0. The search starts from the `usual` choice."""
    fates = find_fates(process, lambda part: _best_gains(part, part.best_rows(part.rewards))[:2])
    choices, sums, doubt = fates.choices.copy(), np.zeros((process.size, 3)), np.zeros(process.size)
    sums[:, VALUE], is_finite = fates.values, fates.values == 0
    if not is_finite.any():
        return Response(choices, sums, doubt)
    is_safe = is_finite[process.owners] & (process.transitions @ ~is_finite == 0)
    part, states = (process, np.arange(process.size)) if is_safe.all() else process.closed_part(is_safe)
    numbers, can_stay = is_safe.cumsum() - 1, fates.can_stay[states]
    sure = np.where(can_stay, STOP, numbers[choices[states]])
    start = part.ending_choice(np.where(is_safe[usual[states]], numbers[usual[states]], sure), sure)
    found, sums[states], doubt[states] = best_stopping(part, np.where(can_stay, 0.0, -np.inf), start, least_size)
    choices[states[found != STOP]] = np.flatnonzero(is_safe)[found[found != STOP]]
    return Response(choices, sums, doubt)


def best_average(process: Process, usual: np.ndarray, least_size: float) -> Response:
    """Play ends or settles in an end component, where it stops for that component's best gain."""
    inner, settled = process.end_components()[0], np.full(process.size, STOP)
    payoffs, slack = np.full(process.size, -np.inf), np.zeros(process.size)
    if inner.any():
        part, states = process.closed_part(inner)
        start = np.where(inner[usual[states]], (inner.cumsum() - 1)[usual[states]], part.best_rows(part.rewards))
        found, payoffs[states], slack[states] = with_mild_penalties(part, partial(_best_gains, choices=start))
        settled[states] = np.flatnonzero(inner)[found]
    free = process.paying(np.zeros(len(process.ends)))
    choices, sums, doubt = best_stopping(free, payoffs, np.where(settled == STOP, usual, STOP), least_size)
    shares = slack / np.maximum(abs(payoffs), least_size)
    if shares.max() < 1e-9:  # then each total is off by at most that share of its own terms
        doubt = doubt + shares.max() * (sums[:, SIZE] + least_size)
    else:
        upper = best_stopping(free, (payoffs + slack).clip(None, 1e300), choices, least_size)
        doubt = doubt + upper.doubt + abs(upper.sums - sums)[:, VALUE]
    return Response(np.where(choices == STOP, settled, choices), sums, doubt)


def _best_gains(process: Process, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In a union of end components: the best choice, each state's gain, and how far off the best can be.

    Policy iteration keeps one closed class in each component. For any h, no policy's gain in a component is above the
    largest of reward + E[next h] − h there.
    """
    labels, seen = process.components.labels(), set()

    def highest(numbers: np.ndarray, places: np.ndarray) -> np.ndarray:
        maxima = np.full(process.components.number, -np.inf)
        np.maximum.at(maxima, places, numbers)
        return maxima[labels]

    for rounds in range(_MOST_ROUNDS):
        chain = process.chain(choices)
        run, (closed, classes) = LongRun(chain), chain.closed_classes()
        if len(np.unique(classes[closed])) > process.components.number:
            gains = np.where(closed, run.gains[:, VALUE], -np.inf)
            best = highest(np.where(gains == highest(gains, labels), classes, -1.0), labels)
            is_sure = ~chain.attractor(closed & (classes != best))[0]
            choices = np.where(is_sure, choices, process.attractor(is_sure)[1])
            run = LongRun(process.chain(choices))
        gains, relative = run.gains[:, VALUE], run.relative_values()
        plain = row_gains(process, relative[:, VALUE]) - gains[process.owners]
        noise = row_errors(process, TIE * abs(relative[:, VALUE])) + TIE * run.gains[process.owners, SIZE]
        margins = plain - noise - TIE * abs(process.rewards)
        margins[choices] = 0
        best = process.best_rows(margins)
        proposed = np.where(margins[best] > 0, best, choices)
        seen.add(hash(choices.tobytes()))
        if hash(proposed.tobytes()) in seen or rounds == _MOST_ROUNDS - 1:
            break
        if rounds == 0:  # a discounted best response is a far better start, and settles in a time that floats can hold
            proposed = iterate_policies(process.impatient(_IMPATIENCE), np.full(process.size, -np.inf), proposed)[0]
            seen.clear()
        choices = proposed
        report_progress("finding best responses", rounds)
    # Against the exact relative values, the choice's own rows earn just its gain.
    exact = plain + row_errors(process, relative[:, ERROR])
    exact[choices] = 0
    slack = np.fmin(*(highest(excess, labels[process.owners]) for excess in (plain, exact)))
    return choices, gains, slack.clip(0) + 2 * run.gains[:, ERROR]
