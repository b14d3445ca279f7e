"""Checks of the parameters that gallery games take."""

from math import inf, isfinite
from numbers import Real

from markovgames.errors import InvalidInput, TooLarge
from markovgames.model.spaces import MOST_ROWS


def as_real(value: object, name: str, low: float = -inf, high: float = inf) -> float:
    if not isinstance(value, Real) or not isfinite(value):
        raise InvalidInput(f"{name} must be a finite number, not {value!r}")
    if not low <= float(value) <= high:
        bounds = f"at least {low:g}" if high == inf else f"in [{low:g}, {high:g}]"
        raise InvalidInput(f"{name} must be {bounds}, not {value}")
    return float(value)


def bounded_power(base: int, exponent: int, what: str) -> int:
    """`base ** exponent`, refused without being computed if no table could have that many rows."""
    if base > 1 and (exponent > MOST_ROWS.bit_length() or base**exponent > MOST_ROWS):
        raise TooLarge(f"{base}^{exponent} {what} are more than a table's {MOST_ROWS:,} rows; use smaller parameters")
    return int(base**exponent)
