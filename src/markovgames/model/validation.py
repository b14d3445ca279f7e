"""Checking arrays, and collecting what is wrong with them by place."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.model.runs import run_of

# Probabilities that sum to within this of 1 may be rescaled.
SUM_TOLERANCE = 1e-5
# Sums this close to 1 are 1 but for rounding, and are left alone so that rescaling twice changes nothing.
ROUNDING = 1e-14
_SHOWN = 5


class Faults:
    """Gathers faults of several kinds, so that one error can list them all."""

    def __init__(self, error: type[InvalidInput]) -> None:
        self._error = error
        self._found: list[str] = []

    def add(self, places: np.ndarray | Sequence[Any], describe: Callable[[Any], str]) -> None:
        """Record the first few of `places`, and count the rest."""
        self._found.extend(describe(place) for place in places[:_SHOWN])
        if (more := len(places) - _SHOWN) > 0:
            self._found.append(f"and {more:,} more like that")

    def add_where(self, mask: np.ndarray, describe: Callable[[Any], str]) -> None:
        """Record the flat indices at which `mask` holds."""
        if mask.any():
            self.add(np.flatnonzero(mask), describe)

    def error(self) -> InvalidInput:
        return self._error(*self._found)

    def raise_any(self) -> None:
        if self._found:
            raise self.error()


def as_numbers(values: Any, name: str, error: type[InvalidInput], copy: bool = True) -> np.ndarray:
    """`values` as a contiguous float array."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        return np.array(values, dtype=np.float64, order="C", copy=copy or None)
    except (TypeError, ValueError) as cause:
        raise error(f"{name} must be a rectangular array of real numbers: {cause}") from None


def as_whole_number(value: Any, name: str, least: int, error: type[InvalidInput] = InvalidInput) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise error(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise error(f"{name} must be at least {least}, not {value}")
    return int(value)


def normalise_runs(
    probabilities: np.ndarray, starts: np.ndarray, describe: Callable[[int], str], error: type[InvalidInput]
) -> np.ndarray:
    """Check that each run `probabilities[starts[k]:starts[k + 1]]` is a distribution, and rescale it in place."""
    faults = Faults(error)
    sizes = np.diff(starts)
    faults.add_where(sizes == 0, lambda run: f"{describe(run)}: the probabilities sum to 0, not 1")
    # Other solvers leave entries like -1e-17, which mean 0.
    faults.add_where(
        ~(np.isfinite(probabilities) & (probabilities >= -1e-12)),
        lambda entry: f"{describe(run_of(starts, entry))}: {probabilities[entry]:g} is not a probability",
    )
    faults.raise_any()
    np.maximum(probabilities, 0, out=probabilities)
    sums = np.add.reduceat(probabilities, starts[:-1])
    excess = abs(sums - 1)
    faults.add_where(
        excess > SUM_TOLERANCE,
        lambda run: f"{describe(run)}: the probabilities sum to {sums[run]:.9g}, not 1",
    )
    faults.raise_any()
    if excess.max() > ROUNDING:
        probabilities /= np.repeat(np.where(excess > ROUNDING, sums, 1.0), sizes)
    return probabilities
