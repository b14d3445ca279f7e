"""Numbering the values of a discrete observation space."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np

from markovgames.errors import InvalidGame


class Numbering:
    """An observation's whole numbers, in order, are the digits of its index. Action masks are left out."""

    def __init__(self, space: Any) -> None:
        self.space = space
        self.digits = list(_digits(space))
        self.size = prod(digit.stop - digit.start for digit in self.digits)  # len() overflows on an unbounded Box

    def index(self, observation: Any) -> int:
        index = 0
        try:
            for digit, value in zip(self.digits, _values(self.space, observation), strict=True):
                index = index * len(digit) + digit.index(value)
        except (LookupError, TypeError, ValueError):
            raise InvalidGame(f"the observation {observation!r} is outside its space, {self.space}") from None
        return index


def _parts(space: Any) -> list[tuple[Any, Any]] | None:
    """(key, space) for each part of a Dict or Tuple."""
    from gymnasium import spaces

    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return None
    parts = space.spaces.items() if isinstance(space.spaces, Mapping) else enumerate(space.spaces)
    return [(key, part) for key, part in parts if key != "action_mask"]


def _digits(space: Any) -> Iterator[range]:
    from gymnasium import spaces

    if (parts := _parts(space)) is not None:
        for _, part in parts:
            yield from _digits(part)
        return
    if isinstance(space, spaces.Discrete):
        low, high = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    elif isinstance(space, spaces.Box) and space.dtype is not None and space.dtype.kind in "iub":
        low, high = space.low, space.high
    else:
        raise InvalidGame(f"the observation must be the state, and made of whole numbers, but it has the space {space}")
    yield from (range(int(first), int(last) + 1) for first, last in zip(np.ravel(low), np.ravel(high), strict=True))


def _values(space: Any, observation: Any) -> list[int]:
    if (parts := _parts(space)) is None:
        return np.ravel(observation).tolist()
    return [value for key, part in parts for value in _values(part, observation[key])]
