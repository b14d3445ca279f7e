"""Following a curve H(x, τ) = 0 by arc length. A point is x with τ appended. Nothing here knows of games."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

# From a point to the two solutions d of H_x·d = −H and H_x·d = −H_τ.
Linearisation = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

CAUTIONS = (1, 3, 10)  # with which to try a curve again
_CORRECTIONS = 5
_SHORTEST_STEP = 1e-10
_LARGEST_ERROR = 1e-4


def follow_curve(
    linearise: Linearisation,
    start: np.ndarray,
    stop: float,
    most_steps: int,
    caution: float = 1.0,
    resolution: float = np.inf,
) -> Iterator[np.ndarray]:
    """Points along the curve from `start`, where τ rises, until τ is `stop`. τ may fall on the way.

    Ends early if the curve is lost or `most_steps` are used. A greater `caution` takes shorter steps at bends.
    No step is longer than `resolution` times 1 plus the distance from the origin.
    """
    return (point for point, _ in follow_tangents(linearise, start, stop, most_steps, caution, resolution))


def follow_tangents(
    linearise: Linearisation, start: np.ndarray, stop: float, most_steps: int, caution: float, resolution: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As `follow_curve`, with each point's unit tangent."""
    point, tangent = start, _unit_tangent(linearise(start)[1], None)
    step, bend = 0.1, 0.3 / caution
    yield point, tangent
    for _ in range(most_steps):
        if point[-1] >= stop or point[-1] < start[-1] or not step > _SHORTEST_STEP:
            return
        step = min(step, resolution * (1 + float(np.linalg.norm(point))))
        landing = point[-1] + step * tangent[-1] >= stop
        if landing:
            step = (stop - point[-1]) / tangent[-1]
        guess = point + step * tangent
        guess[-1] = stop if landing else guess[-1]
        corrected = _correct(linearise, guess, tangent, step, bend, landing)
        if corrected is None or corrected[0][-1] > stop:
            step *= 0.4
            continue
        point, tangent, strain = corrected
        step *= min(2.5, max(0.7, 0.6 / max(strain, 1e-3)))
        yield point, tangent


def settle(linearise: Linearisation, point: np.ndarray, most_steps: int = 12) -> np.ndarray:
    """Newton's method at a fixed τ, for as long as its steps shrink."""
    previous = np.inf
    for _ in range(most_steps):
        correction = linearise(point)[0]
        if not (size := abs(correction).max()) < previous:
            break
        point, previous = point + np.append(correction, 0), size
        if size < 1e-11:
            break
    return point


def _unit_tangent(direction: np.ndarray, previous: np.ndarray | None) -> np.ndarray:
    tangent = np.append(direction, 1)
    tangent /= np.sqrt(tangent @ tangent)
    return -tangent if previous is not None and tangent @ previous < 0 else tangent


def _correct(
    linearise: Linearisation, point: np.ndarray, heading: np.ndarray, step: float, bend: float, landing: bool
) -> tuple[np.ndarray, np.ndarray, float] | None:
    """The nearby point of the curve, its tangent, and how close the step came to being refused, from 0 to 1.

    None if the curve is too far or turns too much, since the point might then lie on another branch.
    """
    allowed, strain = bend * step + _SHORTEST_STEP, 0.0
    for _ in range(_CORRECTIONS):
        with np.errstate(all="ignore"):
            correction, direction = linearise(point)
            tangent, correction = _unit_tangent(direction, heading), np.append(correction, 0)
            if not landing:
                correction -= (correction @ tangent) * tangent
            size, turn = np.linalg.norm(correction), np.linalg.norm(tangent - heading)
        if not (size <= allowed and turn <= 2 * bend):
            return None
        point, strain = point + correction, max(strain, float(size / allowed), float(turn / (2 * bend)))
        if size <= min(_LARGEST_ERROR, 1e-2 * step):
            return point, tangent, strain
        allowed = 0.5 * float(size)
    return None


def find_fold(linearise: Linearisation, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The point between two neighbours on the curve at which τ turns back."""
    return _find_between(linearise, before, after, lambda _, tangent: tangent[-1])


def find_crossing(linearise: Linearisation, before: np.ndarray, after: np.ndarray, parameter: float) -> np.ndarray:
    """The point between two neighbours on the curve at which τ is `parameter`."""
    point = _find_between(linearise, before, after, lambda point, _: point[-1] - parameter)
    point = np.append(point[:-1], parameter)
    settled = settle(linearise, point, 2)
    return settled if abs(settled - point).max() <= _LARGEST_ERROR else point  # at a fold, Newton's step is wild


def _find_between(
    linearise: Linearisation, before: np.ndarray, after: np.ndarray, test: Callable[[np.ndarray, np.ndarray], float]
) -> np.ndarray:
    """Where `test` of a point and its tangent is 0, or the nearer end if rounding hides the change of sign."""
    from scipy.optimize import brentq

    chord = after - before

    @cache
    def project(share: float) -> tuple[np.ndarray, np.ndarray]:
        point = before + share * chord
        for _ in range(2 * _CORRECTIONS):
            correction, direction = linearise(point)
            tangent, correction = _unit_tangent(direction, chord), np.append(correction, 0)
            correction -= tangent * (correction @ chord) / (tangent @ chord)
            point = point + correction
            if abs(correction).max() < 1e-7:
                break
        return point, tangent

    first, last = test(*project(0.0)), test(*project(1.0))
    if first * last >= 0:
        return project(float(abs(last) < abs(first)))[0]
    return project(brentq(lambda share: test(*project(share)), 0, 1, xtol=1e-6))[0]
