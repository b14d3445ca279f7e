"""How large each player's rewards and values are: what eps, centring and error bounds are measured against."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from markovgames.errors import InvalidGame
from markovgames.model.layer import Layer
from markovgames.model.runs import frozen

_UNIT_ROUNDOFF = 2.0**-53
_LARGEST_VALUE = 1e290


class Scales(NamedTuple):
    """Arrays with one entry for each player."""

    low: np.ndarray  # least reward, counting 0 if play can terminate
    high: np.ndarray
    centre: np.ndarray  # a constant that can be taken off all rewards without changing anyone's choices
    contraction: np.ndarray  # discount × largest row sum
    duration: np.ndarray  # at least the discounted number of steps played; equal to it if `centre` is not 0
    offset: np.ndarray  # what centring takes off the values
    rounding: np.ndarray  # an allowance for floating-point error in a gap
    least_eps: np.ndarray
    default_eps: np.ndarray


def annuity(discount: np.ndarray, steps: float) -> np.ndarray:
    """1 + γ + … over `steps` terms."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(discount == 1, steps, -np.expm1(steps * np.log(discount)) / (1 - discount))


def measure(layers: Sequence[Layer], discount: np.ndarray, horizon: int | None) -> Scales:
    low = np.min([[column.min() for column in layer.rewards.T] for layer in layers], axis=0)
    high = np.max([[column.max() for column in layer.rewards.T] for layer in layers], axis=0)
    contraction = discount * max(layer.largest_sum for layer in layers)
    acyclic = horizon is None and contraction.max() == 1
    duration = annuity(contraction, horizon or (layers[0].spaces.num_states if acyclic else np.inf))
    if max(-low.min(), high.max()) > _LARGEST_VALUE / duration.max():
        raise InvalidGame(f"rewards as large as {max(-low.min(), high.max()):g} would overflow; rescale them")
    if acyclic or any(layer.can_terminate for layer in layers):
        low, high, centre = np.minimum(low, 0), np.maximum(high, 0), np.zeros(len(low))
    else:
        centre = (low + high) / 2
    spread = high - low
    # Each step's backup errs by a few roundoffs of the values. The number of states overstates an acyclic
    # game's length by too much to be of use, so the allowance there is for at most 1,000 steps.
    steps = np.minimum(duration, 1000) if acyclic else duration
    rounding = 4 * _UNIT_ROUNDOFF * spread * steps * steps
    least_eps = 2 * rounding + 4 * _UNIT_ROUNDOFF * abs(centre) * steps
    default_eps = np.maximum(1e-6 * np.where(spread > 0, spread, 1), 2 * least_eps)
    sizes = low, high, centre, contraction, duration, centre * duration
    return Scales(*map(frozen, (*sizes, rounding, least_eps, default_eps)))
