"""Smoothed equilibria to each state's own accuracy, when the rewards are of very different sizes.

Penalised actions go first. What is left is solved with a smoothing no finer than floating point can follow beside its
largest rewards. If that fails the check only in states with far less at stake, those are solved again as a game of
their own, in which leaving them pays the values already found.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from markovgames.certificate.certificate import Certificate
from markovgames.certificate.shocks import ShockCertificate
from markovgames.errors import AccuracyWarning
from markovgames.model.game import Game
from markovgames.model.objective import DIGITS
from markovgames.solvers.restriction import Restriction
from markovgames.solvers.solution import Request

_FINEST = 1e-9  # the least scale that a solver is given, as a share of its range of rewards
_UNRESOLVED = 1e-7  # below this share of a state's stake, rounding may move the response by more than DIGITS
_UNDERFLOW = 2000  # scales, beyond which an action's probability is 0 in floating point
_CAP = 30  # times the stakes, at which a part's rewards are cut off


class Part(NamedTuple):
    """Some of a game's states and actions, to be solved alone."""

    request: Request
    scale: np.ndarray  # (players,) of the smoothing
    entries: np.ndarray  # which of the whole game's it has
    offset: np.ndarray | float  # what its values lack


Proof = TypeVar("Proof", Certificate, ShockCertificate)


class Checked(NamedTuple, Generic[Proof]):
    certificate: Proof
    residuals: np.ndarray  # (states, players) the most that a probability differs from its smoothed response


def _unpenalised(game: Game, scale: np.ndarray) -> np.ndarray:
    """(entries,) all but the actions whose penalty is far beyond both the other rewards and the `scale`."""
    spaces, objective = game.spaces, game.objective
    kept = np.ones(spaces.action_starts[-1], bool)
    if objective.playable is not None:
        entries = np.array([spaces.entries_of_rows(player) for player in range(game.num_players)])
        reach = scale * (_UNDERFLOW + 4 * objective.effective_horizon * np.log(2 * spaces.actions.max()))
        kept = objective.playable.copy()
        for player, own in enumerate(entries):
            is_met = np.delete(objective.playable[entries], player, axis=0).all(axis=0)
            kept[own[is_met & (game.rewards[:, player] >= objective.reward_range[0][player] - reach[player])]] = True
    return kept


def first_part(request: Request, scale: np.ndarray) -> Part:
    if not (kept := _unpenalised(request.game, scale)).all():
        rest = Restriction(request.game, kept)
        request = rest.request(request, rest.game(), None)
    return Part(request, np.maximum(scale, _FINEST * request.game.objective.unit), kept, 0.0)


def candidates(
    request: Request,
    scale: np.ndarray,
    propose: Callable[[Part], Iterable[np.ndarray]],
    check: Callable[[np.ndarray], tuple[Checked[Proof], np.ndarray]],
) -> Iterator[tuple[Checked[Proof], bool]]:
    """Each strategy that `propose` leads to, checked, and whether it passes. The caller stops when one does.

    `check` also marks the (states, players) whose gaps are too large.
    """
    whole = first_part(request, scale)

    def solve(part: Part, strategy: np.ndarray) -> Iterator[tuple[Checked[Proof], bool]]:
        for found in propose(part):
            if np.isfinite(found).all():
                strategy[part.entries] = found
                result, fails = check(strategy.copy())
                is_resolved = scale >= _UNRESOLVED * result.certificate.sizes
                fails = (fails | (is_resolved & ~(result.residuals <= DIGITS))).any(axis=1)
                yield result, not fails.any()
                smaller = _smaller_part(request, scale, whole.entries, result.certificate, fails)
                shrinking = smaller.request.game.objective.unit / part.request.game.objective.unit
                if shrinking.min() < 0.25 and shrinking.max() <= 1:
                    yield from solve(smaller, strategy.copy())

    return solve(whole, np.zeros(len(whole.entries)))


def _smaller_part(request: Request, scale: np.ndarray, kept: np.ndarray, result: Proof, fails: np.ndarray) -> Part:
    game, stakes = request.game, result.sizes + abs(result.gaps)
    cap = _CAP * stakes[fails].max(axis=0) + _UNDERFLOW * scale
    entries = kept & Restriction.of_states(game, (stakes <= cap).all(axis=1), request.orbits).entries
    rest = Restriction(game, entries)
    inner = rest.request(request, rest.game(result.centred_values, cap, keeps_sum=False), None)
    return Part(inner, np.maximum(scale, _FINEST * inner.game.objective.unit), entries, game.objective.offset)


def warn_if_unresolved(result: Checked) -> None:
    if result.residuals.max() > DIGITS:
        place = result.certificate.game.spaces.describe_choice(int(result.residuals.argmax()))
        warnings.warn(
            f"for {place}, the rewards are too large beside the smoothing for floating point to check the "
            "probabilities; only their gap is proved there",
            AccuracyWarning,
            stacklevel=4,
        )
