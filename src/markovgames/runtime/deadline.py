"""Time limits."""

import math

from markovgames.errors import InvalidInput
from markovgames.runtime.compilation import working_time


class OutOfTime(Exception):
    """The deadline passed. The caller still holds the best answer so far."""


class Deadline:
    """A limit of `seconds` from now, not counting compilation. None never passes."""

    def __init__(self, seconds: float | None) -> None:
        if seconds is not None and not seconds > 0:
            raise InvalidInput(f"time_limit must be a positive number of seconds, not {seconds}")
        self.seconds = seconds
        self._end = math.inf if seconds is None else working_time() + seconds

    @property
    def remaining(self) -> float:
        return self._end - working_time()

    @property
    def passed(self) -> bool:
        return self.remaining <= 0

    def check(self) -> None:
        if self.passed:
            raise OutOfTime
