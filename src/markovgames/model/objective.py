"""What the players maximise, and all that follows from it: validity, scales, truncation and error bounds.

Solvers, certificates and learners ask a game's objective, and do not branch on its horizon or discount.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidGame
from markovgames.model.graph import longest_play, revisited_state, state_edges, successors_first
from markovgames.model.layer import Layer
from markovgames.model.runs import frozen
from markovgames.model.spaces import Spaces
from markovgames.model.validation import Faults, as_numbers

# A backup errs by about this share of the numbers that it adds up: four unit roundoffs.
ROUNDOFF = 2.0**-51
_LARGEST_VALUE = 1e290
_ANY_ORDER = frozen(np.empty(0, np.uint32))


class Residual(NamedTuple):
    """What one backup of some values V found for a policy, over all states. Each is a number or (players,)."""

    low: np.ndarray | float  # the least that following the policy adds to V
    high: np.ndarray | float  # the most that any deviation adds to V
    regret: np.ndarray | float  # the most that a deviation gains over the policy within the step


class Objective(ABC):
    """The expected sum of discounted rewards. Arrays have an entry for each player."""

    description: ClassVar[str]
    horizon: int | None = None

    def __init__(self, layers: Sequence[Layer], discount: np.ndarray) -> None:
        self._layers, self.discount = layers, discount
        self.can_terminate = any(layer.can_terminate for layer in layers)
        self.contraction = frozen(discount * max(layer.largest_sum for layer in layers))

    @property
    @abstractmethod
    def longest_play(self) -> float:
        """The most steps in which anything is earned."""

    @abstractmethod
    def truncation(self, allowed: np.ndarray) -> int:
        """The backups after which `tail` is within `allowed`."""

    def tail(self, backups: int) -> np.ndarray | float:
        """The most that is at stake beyond this many backups, which are at least a `truncation`."""
        return 0.0

    @property
    def order(self) -> np.ndarray:
        """The order in which a backup must visit the states, in place; empty if they are independent."""
        return _ANY_ORDER

    @property
    def has_stationary_equilibria(self) -> bool:
        return True

    @cached_property
    def effective_horizon(self) -> np.ndarray:
        """At least the discounted number of steps played; equal to it if play cannot end."""
        return frozen(annuity(self.contraction, self.longest_play))

    @cached_property
    def reward_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the largest reward, counting 0 if play can end."""
        low = np.min([[column.min() for column in layer.rewards.T] for layer in self._layers], axis=0)
        high = np.max([[column.max() for column in layer.rewards.T] for layer in self._layers], axis=0)
        if (largest := max(-low.min(), high.max())) > _LARGEST_VALUE / self.effective_horizon.max():
            raise InvalidGame(f"rewards as large as {largest:g} would overflow; rescale them")
        if self.can_terminate:
            low, high = np.minimum(low, 0), np.maximum(high, 0)
        return frozen(low), frozen(high)

    @cached_property
    def spread(self) -> np.ndarray:
        """The width of `reward_range`."""
        return frozen(self.reward_range[1] - self.reward_range[0])

    @cached_property
    def unit(self) -> np.ndarray:
        """What to divide rewards by: their spread, or 1 if they are all equal."""
        return frozen(np.where(self.spread > 0, self.spread, 1.0))

    @cached_property
    def centre(self) -> np.ndarray:
        """A constant that is taken off all rewards, which changes nobody's choices."""
        low, high = self.reward_range
        return frozen((low + high) / 2 * (not self.can_terminate))

    @cached_property
    def offset(self) -> np.ndarray:
        """What centring takes off the values at the first step."""
        return frozen(self.centre * self.effective_horizon)

    @cached_property
    def rounding(self) -> np.ndarray:
        """An allowance for floating-point error in any gap."""
        return frozen(ROUNDOFF * self.spread * self.effective_horizon**2)

    @cached_property
    def least_eps(self) -> np.ndarray:
        return frozen(2 * self.rounding + ROUNDOFF * abs(self.offset))

    @cached_property
    def default_eps(self) -> np.ndarray:
        return frozen(np.maximum(1e-6 * self.unit, 2 * self.least_eps))


class FiniteHorizon(Objective):
    description = "games with a horizon"
    horizon: int

    def __init__(self, layers: Sequence[Layer], discount: np.ndarray, horizon: int) -> None:
        super().__init__(layers, discount)
        self.horizon = horizon

    @property
    def longest_play(self) -> float:
        return self.horizon

    def truncation(self, allowed: np.ndarray) -> int:
        return self.horizon

    @property
    def has_stationary_equilibria(self) -> bool:
        return self.horizon == 1


class Discounted(Objective):
    """No horizon, and every step shrinks the future: by a discount below 1, or by a chance that play ends."""

    description = "discounted games without a horizon"

    @property
    def longest_play(self) -> float:
        return math.inf

    def truncation(self, allowed: np.ndarray) -> int:
        needed = zip(allowed.tolist(), self.tail(0).tolist(), self.contraction.tolist(), strict=True)
        return max(
            math.ceil(math.log(tail / stake) / math.log(rate)) if stake > tail and rate > 0 else 1
            for tail, stake, rate in needed
        )

    def tail(self, backups: int) -> np.ndarray:
        return self.contraction**backups * self.spread * self.effective_horizon


class TotalReward(Objective):
    """No horizon and no discount. Values are finite because play never returns to a state, unless it is absorbing."""

    description = "undiscounted games whose play never returns to a state"

    def __init__(self, layers: Sequence[Layer], discount: np.ndarray) -> None:
        super().__init__(layers, discount)
        self.can_terminate, spaces = True, layers[0].spaces
        self._order = successors_first(*state_edges(layers[0]))
        if (state := revisited_state(layers[0], self._order)) is not None:
            raise InvalidGame(
                f"play can return to {spaces.describe_state(state)} without end, and "
                f"{spaces.describe_player(int(discount.argmax()))} has discount 1, so values may be "
                "infinite; give a discount below 1 or a horizon"
            )

    @cached_property
    def longest_play(self) -> float:
        return longest_play(self._layers[0], self._order)

    def truncation(self, allowed: np.ndarray) -> int:
        return 1

    @property
    def order(self) -> np.ndarray:
        return self._order


def make_objective(layers: Sequence[Layer], discount: np.ndarray, horizon: int | None) -> Objective:
    if len(layers) > 1 and horizon != len(layers):
        raise InvalidGame(f"a time-varying game's horizon is its number of steps, {len(layers)}, not {horizon}")
    if horizon is not None:
        return FiniteHorizon(layers, discount, horizon)
    return (Discounted if discount.max() * layers[0].largest_sum < 1 else TotalReward)(layers, discount)


def annuity(discount: np.ndarray, steps: float | np.ndarray) -> np.ndarray:
    """1 + γ + … over `steps` terms."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(discount == 1, steps, -np.expm1(steps * np.log(discount)) / (1 - discount))


def check_discount(discount: ArrayLike, spaces: Spaces) -> np.ndarray:
    given = as_numbers(discount, "discount", InvalidGame)
    if given.shape not in ((), (1,), (spaces.num_players,)):
        raise InvalidGame(
            f"discount must be one number or {spaces.num_players}, one for each player, not shape {given.shape}"
        )
    each = np.full(spaces.num_players, given)
    faults = Faults(InvalidGame)
    owner = (lambda player: f" of {spaces.describe_player(player)}") if given.size > 1 else lambda _: ""
    faults.add_where(
        ~((given >= 0) & (given <= 1)),
        lambda player: f"the discount{owner(player)} must be in [0, 1], not {each[player]:g}",
    )
    faults.raise_any()
    return frozen(each)
