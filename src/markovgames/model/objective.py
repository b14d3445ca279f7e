"""What the players maximise, and all that follows from it: validity, scales, truncation and error bounds.

Solvers, certificates and learners ask a game's objective, and do not branch on its horizon or discount.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidGame, InvalidInput
from markovgames.model.graph import (
    Components,
    absorbing_states,
    is_acyclic,
    longest_play,
    state_edges,
    strong_components,
)
from markovgames.model.layer import Layer
from markovgames.model.penalties import find_plateau, playable_entries
from markovgames.model.runs import frozen
from markovgames.model.spaces import Spaces
from markovgames.model.validation import Faults, as_numbers

# A backup errs by about this share of the numbers that it adds up: four unit roundoffs.
ROUNDOFF = 2.0**-51
# By default, answers are right to this share of their size. If rounding exceeds the second share, none is given.
DIGITS, FEWEST_DIGITS = 1e-6, 1e-3
_LARGEST_VALUE, SMALLEST_VALUE = 1e290, 1e-290
_ANY_ORDER = frozen(np.empty(0, np.uint32))


Bound = TypeVar("Bound", float, np.ndarray)


class Objective(ABC):
    """The expected sum of discounted rewards. Arrays have an entry for each player."""

    description: ClassVar[str]
    name: ClassVar[str] = "total"  # as the keyword `objective` of a game has it
    is_truncated: ClassVar[bool] = False  # whether backward induction must cut it short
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

    @property
    def stationary_form(self) -> tuple[Layer, np.ndarray]:
        """The layer and the discount under which a stationary policy's values are the one solution of V = r + γPV."""
        return self._layers[0], self.discount

    @cached_property
    def playable(self) -> np.ndarray | None:
        """For each state, player and action, whether no penalty forbids it; None if none is forbidden."""
        return playable_entries(self._layers, self._extremes, self.effective_horizon, self.can_terminate)

    @cached_property
    def _extremes(self) -> np.ndarray:
        return self._extremes_within(_LARGEST_VALUE / self.effective_horizon.max())

    def _extremes_within(self, limit: float) -> np.ndarray:
        extremes = _extremes([layer.rewards for layer in self._layers])
        if (largest := abs(extremes).max()) > limit:
            raise InvalidGame(f"rewards as large as {largest:g} would overflow; rescale them")
        return extremes

    @cached_property
    def _playable_rewards(self) -> list[np.ndarray]:
        rows = slice(None) if self.playable is None else self._layers[0].spaces.rows_within(self.playable)
        return [layer.rewards[rows] for layer in self._layers]

    @cached_property
    def reward_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the largest reward of playable actions, counting 0 if play can end."""
        low, high = self._extremes if self.playable is None else _extremes(self._playable_rewards)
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
        """A constant that is taken off all rewards, which changes nobody's choices.

        It is the point of their range nearest 0, so it removes an offset but never swamps a small reward.
        """
        return frozen(np.maximum(self.reward_range[0], np.minimum(self.reward_range[1], 0)))

    @cached_property
    def is_one_signed(self) -> bool:
        """Whether each player's centred rewards all have one sign, so that none cancels another."""
        low, high = self.reward_range
        return self.playable is None and bool(((low >= 0) | (high <= 0)).all())

    @cached_property
    def least_reward(self) -> np.ndarray:
        """The finest scale on which a value must be accurate, from the least reward that is not 0, centred or not."""
        least = np.where(self.centre == 0, self.unit, np.minimum(self.unit, abs(self.centre)))
        for rewards in self._playable_rewards:
            for player, column in enumerate(rewards.T):
                sizes = abs(column - self.centre[player])
                least[player] = sizes.min(where=sizes > 0, initial=least[player])
        return frozen(np.maximum(self._faintest * least, self._resolution / DIGITS))

    @property
    def _faintest(self) -> float:
        """The share of the least reward that must still count, when it is far off or unlikely."""
        return 1.0

    @cached_property
    def plateau(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The level and the width of a tight cluster of centred rewards: an offset that outliers hid from `centre`.

        The width is infinite for a player who has no such cluster. None if nobody has one.
        """
        return None if self.can_terminate else find_plateau(self._playable_rewards, self.centre, self.spread)

    @cached_property
    def _resolution(self) -> np.ndarray:
        """What it takes to show in a value, once the offset is added back."""
        return np.maximum(2 * ROUNDOFF * abs(self.offset), SMALLEST_VALUE)

    @cached_property
    def offset(self) -> np.ndarray:
        """What centring takes off the values at the first step."""
        return frozen(self.centre * self.effective_horizon)

    @cached_property
    def rounding(self) -> np.ndarray:
        """An allowance for floating-point error in the gap of any policy of playable actions."""
        return frozen(ROUNDOFF * self.spread * self.effective_horizon**2)

    @cached_property
    def default_eps(self) -> np.ndarray:
        """The default accuracy in the states whose rewards are the largest."""
        return frozen(np.maximum(DIGITS * self.unit, self._resolution))

    def rounding_at(self, sizes: np.ndarray) -> np.ndarray:
        """An allowance for floating-point error in values and gaps whose terms have these sizes, (..., players)."""
        return ROUNDOFF * self.effective_horizon * sizes

    def tolerances(self, sizes: np.ndarray) -> np.ndarray:
        """The default accuracy, from `sizes` (states, players): the discounted sums of |centred reward| in play."""
        return self.at_least_provable(np.minimum(DIGITS * sizes, self.default_eps), sizes)

    def at_least_provable(self, tolerances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.maximum(tolerances, np.minimum(16 * self.rounding_at(sizes), FEWEST_DIGITS * sizes))

    def stakes_on_plateau(self, values: np.ndarray, step: int = 0) -> np.ndarray:
        """What centred `values` (states, players) have at stake beyond the `plateau`, to twelve digits of their own."""
        level, width = self.plateau or (0.0, np.inf)
        beyond = abs(values - level * annuity(self.discount, self.longest_play - step))
        return np.maximum(np.maximum(beyond, width), DIGITS * abs(values))

    @cached_property
    def _future(self) -> np.ndarray:
        """The discounted number of steps after the first."""
        return frozen(
            self.contraction * self.effective_horizon
            if self.is_truncated
            else np.maximum(self.effective_horizon - 1, 0)
        )

    def residual_bound(self, low: Bound, high: Bound, regret: Bound) -> tuple[Bound, Bound]:
        """What one backup of any values V proves of a stationary policy. Numbers stand for the first player.

        In every state, following the policy adds at least `low` to V, deviating adds at most `high`, and deviating
        gains at most `regret` over following. Each later step then adds between `low` and `high` again, discounted,
        or nothing if play has ended. Returns what to add to the backed-up values, and a bound on both their error and
        the gap.
        """
        future = self._future if isinstance(low, np.ndarray) else self._future.item(0)
        if self.can_terminate:
            low, high = low * (low < 0), high * (high > 0)
        return (low * (low > 0) + high * (high < 0)) * future, regret + (high - low) * future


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

    @property
    def stationary_form(self) -> tuple[Layer, np.ndarray]:
        return self._layers[0], frozen(np.zeros_like(self.discount))


class Discounted(Objective):
    """No horizon, and every step shrinks the future: by a discount below 1, or by a chance that play ends."""

    description = "discounted games without a horizon"
    is_truncated = True

    @property
    def longest_play(self) -> float:
        return math.inf

    @property
    def _faintest(self) -> float:
        """A lone player needs no mixing, so it can be held to rounding. It then heads even for a distant goal."""
        return DIGITS if len(self.discount) == 1 else 1.0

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

    def __init__(self, layers: Sequence[Layer], discount: np.ndarray, components: Components) -> None:
        super().__init__(layers, discount)
        self.can_terminate, self.components, self._order = True, components, components.order

    @cached_property
    def longest_play(self) -> float:
        return longest_play(self._layers[0], self._order)

    def truncation(self, allowed: np.ndarray) -> int:
        return 1

    @property
    def order(self) -> np.ndarray:
        return self._order

    @cached_property
    def stationary_form(self) -> tuple[Layer, np.ndarray]:
        """Play ends where it would be absorbed."""
        transitions = self._layers[0].transitions.copy()
        transitions.data[absorbing_states(self._layers[0])[transitions.indices]] = 0
        return replace(self._layers[0], transitions=transitions, can_terminate=True), self.discount


class Undiscounted(Objective):
    """No horizon and no discount, and play can return to a state. Nothing bounds the number of steps.

    So a small residual proves nothing. These objectives have their own solvers and certificate, and whatever asks for
    an effective horizon is refused.
    """

    description = "games without a discount whose play can return to a state"

    def __init__(self, layers: Sequence[Layer], discount: np.ndarray, components: Components) -> None:
        super().__init__(layers, discount)
        self.components = components

    @cached_property
    def _extremes(self) -> np.ndarray:
        return self._extremes_within(_LARGEST_VALUE)

    @property
    def longest_play(self) -> float:
        return math.inf

    def refusal(self, what: str = "this") -> InvalidInput:
        return InvalidInput(
            f"{what} needs a discount below 1 or a horizon, and is not defined for {self.description}; give one with "
            "game.replace (--discount, --horizon)"
        )

    def truncation(self, allowed: np.ndarray) -> int:
        raise self.refusal()

    @cached_property
    def effective_horizon(self) -> np.ndarray:
        raise self.refusal()

    @cached_property
    def playable(self) -> np.ndarray | None:
        """The solvers compare actions to each state's own accuracy, so penalties need no treatment."""
        return None

    @cached_property
    def centre(self) -> np.ndarray:
        return frozen(np.zeros_like(self.discount))

    @cached_property
    def offset(self) -> np.ndarray:
        return self.centre

    @cached_property
    def rounding(self) -> np.ndarray:
        """Each answer has its own allowance, which follows the steps that play takes."""
        return self.centre

    @cached_property
    def least_size(self) -> np.ndarray:
        """The finest scale on which a value must be accurate."""
        return self.least_reward

    def tolerances(self, sizes: np.ndarray) -> np.ndarray:
        return DIGITS * sizes


class CyclicTotalReward(Undiscounted):
    """The expected sum of all rewards, which may be infinite. A cycle that pays nothing is worth 0."""

    description = "total reward in games whose play can return to a state"

    def __init__(self, layers: Sequence[Layer], discount: np.ndarray, components: Components) -> None:
        super().__init__(layers, discount, components)
        self.can_terminate = True

    @cached_property
    def least_size(self) -> np.ndarray:
        """Where no reward cancels another and optimal play is pure, even the least probabilities keep their digits."""
        layer = self._layers[0]
        is_duel = len(self.discount) == 2 and layer.spaces.is_turn_based and not layer.rewards.sum(axis=1).any()
        if self.is_one_signed and (len(self.discount) == 1 or is_duel):
            return frozen(np.full(len(self.discount), SMALLEST_VALUE))
        return self.least_reward


class AverageReward(Undiscounted):
    """The gain: the expected reward of a step in the long run. Play that has ended earns 0 in each step."""

    description = "average reward"
    name = "average"


OBJECTIVES = (Objective.name, AverageReward.name)


def make_objective(layers: Sequence[Layer], discount: np.ndarray, horizon: int | None, name: str) -> Objective:
    if len(layers) > 1 and horizon != len(layers):
        raise InvalidGame(f"a time-varying game's horizon is its number of steps, {len(layers)}, not {horizon}")
    if name == AverageReward.name and (horizon is not None or discount.min() < 1):
        given = f"discount {discount.min():g}" if horizon is None else f"horizon {horizon:,}"
        raise InvalidGame(f"average reward has no discount and no horizon, but this game has {given}")
    if horizon is not None:
        return FiniteHorizon(layers, discount, horizon)
    if name != AverageReward.name and discount.max() * layers[0].largest_sum < 1:
        return Discounted(layers, discount)
    components = strong_components(*state_edges(layers[0]))
    if name == AverageReward.name:
        return AverageReward(layers, discount, components)
    return (TotalReward if is_acyclic(layers[0], components) else CyclicTotalReward)(layers, discount, components)


def annuity(discount: np.ndarray, steps: float | np.ndarray) -> np.ndarray:
    """1 + γ + … over `steps` terms."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((discount == 1) | (steps == 0), steps, -np.expm1(steps * np.log(discount)) / (1 - discount))


def _extremes(tables: Sequence[np.ndarray]) -> np.ndarray:
    """(2, players) the least and the largest of each column."""
    each = np.array([[(column.min(), column.max()) for column in table.T] for table in tables])
    return np.array([each[..., 0].min(axis=0), each[..., 1].max(axis=0)])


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
