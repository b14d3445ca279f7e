"""Where play spends its time, and the means of quantities that follow."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.analysis.arguments import check_start, require_uncut
from markovgames.certificate.certificate import require_markov
from markovgames.certificate.occupancy import Moment, discounted_moments, long_run_shares, moments
from markovgames.errors import InvalidInput
from markovgames.model.game import Game
from markovgames.model.graph import absorbing_states
from markovgames.model.objective import AverageReward, Undiscounted
from markovgames.model.policy.policy import Policy
from markovgames.model.quantities import Quantity, check_quantity
from markovgames.runtime.dispatch import extensible


@extensible
def long_run_distribution(game: Game, policy: Policy, *, start: ArrayLike | None = None) -> np.ndarray:
    """Each state's long-run share of time.

    It depends on `start` if play can settle in several places, and averages over a cycle if play goes round.

    Parameters
    ----------
    game : Game or Industry
        For an industry, `start` is the firms' levels, and quantities are by state; see the manual's Industries.
    policy : Policy
    start : int or array_like, shape (states,), optional
        A state's index or a distribution; by default the game's initial one.

    Returns
    -------
    ndarray, shape (states,)
        What is missing from 1 is the chance that play ends.
    """
    require_markov(game, policy)
    if game.horizon:
        raise InvalidInput(
            f"a game with a horizon of {game.horizon:,} has no long run; use expected_path or discounted_mean"
        )
    require_uncut(policy, "the long run")
    return long_run_shares(game, policy, check_start(game, start))


@extensible
def long_run_mean(game: Game, policy: Policy, quantity: Quantity, *, start: ArrayLike | None = None) -> Any:
    """A quantity's long-run average for each step. Once play has ended, it counts as 0.

    Parameters
    ----------
    game : Game or Industry
        For an industry, `start` is the firms' levels, and quantities are by state; see the manual's Industries.
    policy : Policy
    quantity : array_like or callable
        An entry for each state or each row, or a function of a state's label and the actions' labels. Entries may
        themselves be arrays, as with `game.rewards`.
    start : int or array_like, shape (states,), optional
        A state's index or a distribution; by default the game's initial one.

    Returns
    -------
    float or ndarray
    """
    return mean_at_shares(game, policy, quantity, long_run_distribution(game, policy, start=start))


def mean_at_shares(game: Game, policy: Policy, quantity: Quantity, shares: np.ndarray) -> Any:
    """`long_run_mean`, for a caller that already has the `long_run_distribution`."""
    if not shares.any():
        raise InvalidInput("play is sure to end, so it has no long-run mean; use discounted_mean or discounted_sum")
    repeated = next(moments(game, policy, shares, policy.num_steps - 1))
    return _total(check_quantity(game, quantity), _by_row(game, [repeated]))


@extensible
def discounted_sum(
    game: Game, policy: Policy, quantity: Quantity, *, discount: float | None = None, start: ArrayLike | None = None
) -> Any:
    """A quantity's expected discounted sum over all play.

    Parameters
    ----------
    game : Game or Industry
        For an industry, `start` is the firms' levels, and quantities are by state; see the manual's Industries.
    policy : Policy
    quantity : array_like or callable
        An entry for each state or each row, or a function of a state's label and the actions' labels. Entries may
        themselves be arrays, as with `game.rewards`.
    discount : float, optional
        By default the one that the players share.
    start : int or array_like, shape (states,), optional
        A state's index or a distribution; by default the game's initial one.

    Returns
    -------
    float or ndarray
    """
    visits = _discounted_rows(game, policy, discount, start)
    return _total(check_quantity(game, quantity), visits)


@extensible
def discounted_mean(
    game: Game, policy: Policy, quantity: Quantity, *, discount: float | None = None, start: ArrayLike | None = None
) -> Any:
    """`discounted_sum` over the discounted number of steps played, which is 1/(1 − discount) if play is endless.

    Parameters
    ----------
    game : Game or Industry
        For an industry, `start` is the firms' levels, and quantities are by state; see the manual's Industries.
    policy : Policy
    quantity : array_like or callable
        An entry for each state or each row, or a function of a state's label and the actions' labels. Entries may
        themselves be arrays, as with `game.rewards`.
    discount : float, optional
        By default the one that the players share.
    start : int or array_like, shape (states,), optional
        A state's index or a distribution; by default the game's initial one.

    Returns
    -------
    float or ndarray
    """
    visits = _discounted_rows(game, policy, discount, start)
    return _total(check_quantity(game, quantity), visits / visits.sum())


def _by_row(game: Game, flow: Iterable[Moment]) -> np.ndarray:
    """(rows,) the total mass in each."""
    masses = np.zeros(game.num_rows)
    for moment in flow:
        masses[moment.rows] += moment.masses
    return masses


def _total(quantity: Callable[[np.ndarray], np.ndarray], masses: np.ndarray) -> Any:
    """Only rows that are played count, so a quantity need not be defined on the others."""
    rows = np.flatnonzero(masses)
    total = np.tensordot(masses[rows], quantity(rows), 1)
    return total if total.ndim else float(total)


def _discounted_rows(game: Game, policy: Policy, discount: float | None, start: ArrayLike | None) -> np.ndarray:
    """(rows,) the expected discounted number of times that each is played."""
    require_markov(game, policy)
    discount = _check_discount(game, policy, discount)
    if isinstance(game.objective, AverageReward) and discount == 1:
        raise InvalidInput("average reward has no discounted sums; use long_run_mean, or pass a discount below 1")
    game = game.replace(discount=discount) if discount == 1 and game.discount.max() < 1 else game
    start = check_start(game, start)
    if isinstance(game.objective, Undiscounted) and discount == 1:
        is_endless = (long_run_shares(game, policy, start) > 0) & ~absorbing_states(game.layers[0])
        if (states := np.flatnonzero(is_endless)).size:
            raise InvalidInput(
                f"play returns to {game.spaces.describe_state(states[0])} without end, so a sum over all play may be "
                "infinite; use long_run_mean, or pass a discount below 1"
            )
    return _by_row(game, discounted_moments(game, policy, start, 0, discount))


def _check_discount(game: Game, policy: Policy, discount: float | None) -> float:
    if discount is None:
        if game.discount.min() != game.discount.max():
            raise InvalidInput(f"the players' discounts differ, {game.discount.tolist()}; pass one as discount=")
        return float(game.discount[0])
    if np.ndim(discount):
        raise InvalidInput(f"discount must be one number, not {discount!r}")
    discount = float(game.replace(discount=discount).discount[0])  # which checks it
    if discount > game.discount.max():
        require_uncut(policy, "a discount above the players'")
    return discount
