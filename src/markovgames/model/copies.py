"""What lets games and policies be copied, and sent to other processes."""

from functools import cached_property
from typing import Any

import numpy as np

from markovgames.model.runs import frozen


class Immutable:
    """A copy leaves out what it can compute again. Its arrays are read-only, or kernels would compile anew for it."""

    def __getstate__(self) -> dict[str, Any]:
        derived = {name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)}
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            for part in value if hasattr(value, "_fields") else [value]:
                if isinstance(part, np.ndarray):
                    frozen(part)
        vars(self).update(state)
