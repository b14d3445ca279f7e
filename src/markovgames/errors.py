"""The errors that bad input and unfinished work raise."""

from __future__ import annotations

from collections.abc import Collection
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markovgames.model.summary import Summarized


class InvalidInput(ValueError):
    """Something the caller gave cannot be used. `faults` holds one sentence for each cause."""

    def __init__(self, *faults: str) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return self.faults[0]
        return "\n".join(["several faults:", *(f"  - {fault}" for fault in self.faults)])


class InvalidGame(InvalidInput):
    """The arrays, function or file do not describe a game."""


class InvalidPolicy(InvalidInput):
    """The arrays or file do not describe a policy for this game."""


class TooLarge(InvalidInput, MemoryError):
    """The job is past the free memory or a stated limit of size."""


class MissingExtra(ImportError):
    """An optional library is not installed."""


class AccuracyWarning(RuntimeWarning):
    """Floating point could prove at least three digits of an answer, but not the default six."""


class NotConverged(RuntimeError):
    """A solver could not prove its answer. `solution` is the best that it found."""

    branch: Any = None  # if `equilibria.follow` failed, the `Branch` that it had found

    def __init__(self, reason: str, solution: Summarized) -> None:
        super().__init__(reason)
        self.solution: Any = solution

    @property
    def gap(self) -> float:
        """The true gap of `solution`, in its worst state."""
        return self.solution.certificate.perfect_gap

    @property
    def interval(self) -> tuple[float, float] | None:
        """In a zero-sum game, the least and the most that its value can be for the first player, from the start."""
        return getattr(getattr(self.solution, "certificate", None), "value_interval", None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.solution), vars(self)


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not among `choices`, and suggest the nearest."""
    if isinstance(value, str) and value in choices:
        return
    nearest = get_close_matches(str(value).lower(), choices, n=1)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    raise InvalidInput(f"{name} must be one of {', '.join(choices)}, not {value!r}{hint}")
