"""The solver's own proof: bounds L ≤ V ≤ U that no backup moves outward, checked with outward rounding.

If no row raises U, no policy earns more than U. If a choice that ends play does not lower L, it earns at least L.
Both start at V ± ε·φ(size), with φ concave. Sizes do not grow on average along play, so every step that is random or
that pays leaves some slack. Sweeps then widen the bounds until that slack has taken up all rounding.
If only the end of play pays, φ need not rise, so it also bends near the largest size, where chances near 1 crowd.
"""

import math

import numpy as np

from markovgames.model.graph import Components
from markovgames.model.objective import DIGITS, ROUNDOFF, SMALLEST_VALUE
from markovgames.model.process import Process, ProcessArrays
from markovgames.runtime.compilation import inlined, kernel, uint64

# Sweeps of one component, and all the work in sweeps of the whole process.
_MOST_SWEEPS, _MOST_WORK, _FREE_WORK = 3000, 40, 3_000_000
_PLATEAU = 2.0**-40


@inlined
def _pushed(process: ProcessArrays, row: int, state: int, limits: np.ndarray, side: int, sign: float) -> float:
    """sign × the state's limit, raised as far as the row requires. Differences keep equal limits free of rounding."""
    own, reward, moving = sign * limits[state, side], sign * process.rewards[row], process.ends[row]
    drift, terms, highest = reward - moving * own, abs(reward) + moving * abs(own), 0.0 if moving else -np.inf
    first, stop = process.starts[row], process.starts[row + uint64(1)]
    for entry in range(first, stop):
        if process.successors[entry] != state:
            later = sign * limits[process.successors[entry], side]
            change = process.probabilities[entry] * (later - own)
            drift, terms, highest = drift + change, terms + abs(change), max(highest, later)
            moving += process.probabilities[entry]
    excess = drift + ROUNDOFF * (1 + (stop - first) / 4) * terms
    if excess <= 1e-310:
        return own
    raised = own + excess / moving
    raised += 2.0**-52 * abs(raised)
    # A row that pays nothing cannot lead above its highest successor. Going there at once levels a plateau quickly.
    return max(own, highest) if reward <= 0 and highest < raised + _PLATEAU * abs(raised) else raised


@inlined
def _pays_only_at_the_end(process: ProcessArrays, most: float) -> bool:
    row = 0
    while row < len(process.ends) and abs(process.rewards[row]) <= (1 + _PLATEAU) * most * process.ends[row]:
        row += 1
    return row == len(process.ends)


@kernel
def _widen(
    process: ProcessArrays,
    components: Components,
    choices: np.ndarray,
    values: np.ndarray,
    sizes: np.ndarray,
    share: float,
    limits: np.ndarray,
) -> float:
    """Write the (states, 2) `limits`. Returns their largest distance as a share of the size, or inf on failure."""
    order, bounds, least, largest = components.order, components.bounds, np.inf, SMALLEST_VALUE
    for size in sizes:
        least, largest = min(least, size if size > SMALLEST_VALUE else least), max(largest, size)
    top = 1 + math.log(largest)
    scale, size, margin = share / max(1.0, top - math.log(least)), 0.0, 0.0
    bend = share / 2 if _pays_only_at_the_end(process, largest) else 0.0
    for state in range(len(values)):
        if sizes[state] != size:
            size = sizes[state]
            margin = scale * size * (top - math.log(max(size, SMALLEST_VALUE)))
            margin += bend * size * math.sqrt(1 - size / largest + _PLATEAU)
        limits[state, 0], limits[state, 1] = values[state] - margin, values[state] + margin
    work = _FREE_WORK + _MOST_WORK * len(values)
    for component in range(len(bounds) - 1):
        for sweep in range(_MOST_SWEEPS + 1):
            if sweep == _MOST_SWEEPS or work < 0:
                return np.inf
            has_moved = False
            for place in range(bounds[component], bounds[component + 1]):
                state, work = order[place], work - 1
                lower = -_pushed(process, uint64(choices[state]), state, limits, 0, -1.0)
                has_moved |= lower != limits[state, 0]
                limits[state, 0] = lower
                for row in range(uint64(process.row_starts[state]), uint64(process.row_starts[state + 1])):
                    upper = _pushed(process, row, state, limits, 1, 1.0)
                    has_moved |= upper != limits[state, 1]
                    limits[state, 1] = upper
            if not has_moved or bounds[component + 1] - bounds[component] == 1:
                break
    worst = 0.0
    for state in range(len(values)):
        distance = (limits[state, 1] - limits[state, 0]) / max(sizes[state], SMALLEST_VALUE)
        worst = max(worst, distance) if distance < np.inf else np.inf
    return worst


def proved_bound(
    process: Process, components: Components, choices: np.ndarray, values: np.ndarray, sizes: np.ndarray, eps: float
) -> float | None:
    """A bound on the choice's gap and on the error of `values`, if it is within `eps` and six digits of each size."""
    largest = max(float(sizes.max()), SMALLEST_VALUE)
    allowed = min(DIGITS, eps / largest)
    share = _widen(process.arrays, components, choices, values, sizes, allowed / 4, np.empty((process.size, 2)))
    return share * largest if share <= allowed else None
