"""Reading what a plot or the page is asked to show."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.certificate import Certificate
from markovgames.certificate.verdict import Verdict
from markovgames.errors import InvalidInput
from markovgames.industry.certificate import IndustryCertificate
from markovgames.industry.solution import IndustrySolution
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.spaces import Spaces
from markovgames.solvers.solution import Solution

if TYPE_CHECKING:
    from markovgames.learning.run import Run

Result: TypeAlias = "Solution | Certificate | Run"


def verdict(result: Result, eps: ArrayLike | None = None) -> Verdict:
    """Judge whether a result's policy is an equilibrium, and if not, who gains by deviating, where and how.

    Parameters
    ----------
    result : Solution, Certificate or Run
        A run needs an exact gap.
    eps : float or array_like, optional
        The largest gap that passes: one number, or one for each player. By default, the `eps` that a solver was
        given, or else the certificate's `tolerances`.

    Returns
    -------
    Verdict
        `holds` and `holds_from_start` answer, and `str` explains.
    """
    if isinstance(result, IndustrySolution):
        result, eps = result.certificate, result.asked if eps is None else eps
    if isinstance(result, IndustryCertificate):
        return result.verdict(eps)
    return certificate_of(result).verdict(result.asked if eps is None and isinstance(result, Solution) else eps)


def certificate_of(result: Result) -> Certificate:
    """A certificate, or that of a solution or a learner's run."""
    certificate = getattr(result, "certificate", result)
    if not isinstance(certificate, Certificate):
        raise InvalidInput(
            f"expected a Solution, a Certificate or a run with an exact gap, not {type(result).__name__}; "
            "markovgames.certify(game, policy) makes a certificate"
        )
    return certificate


def policy_of(result: "Policy | Result") -> Policy:
    """A policy, or that of a solution, a certificate or a run."""
    policy = getattr(result, "policy", result)
    if not isinstance(policy, Policy):
        raise InvalidInput(f"expected a Markov Policy, or a result that has one, not {type(policy).__name__}")
    return policy


def game_and_policy(subject: "Game | Result") -> tuple[Game, Policy | None]:
    """A game alone, or the game and policy of a solution, a certificate or a run."""
    if isinstance(subject, Game):
        return subject, None
    game = getattr(subject, "game", None) or getattr(getattr(subject, "certificate", None), "game", None)
    if not isinstance(game, Game):
        raise InvalidInput(f"expected a Game, a Solution or a Certificate, not {type(subject).__name__}")
    return game, policy_of(subject)


def step_of(result: "Game | Policy | Result", step: int | None) -> int:
    """`step`, or else the step that the result starts from."""
    return getattr(result, "step", 0) if step is None else step


def check_states(spaces: Spaces, states: Iterable[int], most: int) -> np.ndarray:
    if isinstance(states, str) or not isinstance(states, Iterable):
        raise InvalidInput(f"states must be a list of indices, such as [0, 2], not {states!r}")
    chosen = list(dict.fromkeys(map(spaces.check_state, states)))
    if not 0 < len(chosen) <= most:
        raise InvalidInput(f"this plot has room for 1 to {most} states, not {len(chosen):,}")
    return np.array(chosen)


def likeliest_start(game: Game) -> int:
    return int(game.initial.argmax())


def visit_shares(certificate: Certificate, player: int = 0) -> np.ndarray:
    """(states,) the occupancy as shares of its total, or zeros if play ends before it starts."""
    visits = certificate.occupancy(player)
    return visits / (visits.sum() or 1)
