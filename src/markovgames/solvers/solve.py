"""`solve`: check what is asked, and pick a method from the table."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.certificate import CONCEPTS, require_game
from markovgames.certificate.commitment import check_leader
from markovgames.errors import InvalidInput, require_choice
from markovgames.model.game import Game
from markovgames.model.objective import Discounted, Objective, Undiscounted
from markovgames.model.runs import frozen
from markovgames.model.validation import as_numbers, as_whole_number
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.dispatch import extensible
from markovgames.runtime.threads import count_threads
from markovgames.solvers import induction, mdp, mip, zero_sum
from markovgames.solvers.accuracy import Target
from markovgames.solvers.commitment import solve_stackelberg
from markovgames.solvers.refinement import refine, without_penalties
from markovgames.solvers.solution import Request, Solution, not_converged
from markovgames.solvers.stationary.iteration import NashStages
from markovgames.solvers.stationary.schedule import solve_stationary
from markovgames.solvers.undiscounted import answers, discounting
from markovgames.solvers.undiscounted import zero_sum as strategy_iteration

SELECTIONS = ("welfare", "egalitarian", "gini")

# Default time limits: for methods that may never finish, and for those that converge but have no fixed length.
SEARCH_SECONDS, _CONVERGING_SECONDS = 60.0, 600.0


class Method(NamedTuple):
    """A solver, and what it serves. Unequal weights count as the selection "weights"; "welfare" is the default."""

    name: str | None  # None for a schedule of several, which runs only by default
    solver: Callable[..., Solution]
    objective: type[Objective] | None = None  # None for any that has an effective horizon
    selections: tuple[str, ...] = ("welfare",)
    fits: Callable[[Request], bool] = lambda _: True  # what else it asks of the game and the concept
    needs: str = ""  # the same in words
    is_stationary: bool = True  # whether it looks for stationary policies only
    is_default: Callable[[Request], bool] = lambda _: True
    seconds: float | None = SEARCH_SECONDS
    commits: bool = False  # whether it serves Stackelberg, and so no other concept

    def refusal(self, request: Request) -> str:
        """Why it cannot serve this request; empty if it can."""
        game, name = request.game, f"method={self.name!r}"
        if self.commits != (request.concept == "stackelberg"):
            return f"{name} does not solve for concept={request.concept!r}; leave the method out"
        if self.objective is None and isinstance(game.objective, Undiscounted):
            return str(game.objective.refusal(name))
        if self.objective and not isinstance(game.objective, self.objective):
            return f"{name} solves {self.objective.description}, not {game.objective.description}; leave the method out"
        if self.is_stationary and not game.objective.has_stationary_equilibria:
            return f"with a horizon of {game.horizon}, equilibria depend on the step; drop {name} or the horizon"
        if not self.fits(request):
            return f"{name} needs {self.needs}; leave the method out to have one chosen"
        if request.select not in self.selections:
            return (
                f"{name} cannot select equilibria of this game by {request.select}; leave select out, or use "
                'concept="cce" or "ce" with the default method'
            )
        return ""


def _is_zero_sum(request: Request) -> bool:
    return request.game.num_players == 2 and request.game.is_constant_sum


def _stages_are_programs(request: Request) -> bool:
    """For Nash, whether the marginals of a stage game's correlated equilibrium are a Nash equilibrium."""
    is_minimax = request.concept == "nash" and request.select != "gini" and _is_zero_sum(request)
    return request.concept != "nash" or request.game.spaces.is_turn_based or is_minimax


def _induce_correlated(request: Request, cut_at: np.ndarray | None = None) -> Solution:
    return induction.backward_induction(request, induction.correlated_stages(request), cut_at)


def _induce_nash(request: Request, cut_at: np.ndarray | None = None) -> Solution:
    return induction.backward_induction(request, NashStages(request, induction.stage_accuracy(request)), cut_at)


def _stationary_correlated(request: Request) -> Solution:
    """A Nash equilibrium is both a CCE and a CE, with the same gap."""
    return induction.correlated_iteration(request) or solve_stationary(request)


def _is_undiscounted(request: Request) -> bool:
    return isinstance(request.game.objective, Undiscounted)


def _never(_: Request) -> bool:
    return False


_WEIGHTED = ("welfare", "weights")
# Where all equilibria have the same values, any of them is the best by every rule that goes by values.
_BY_VALUES = (*_WEIGHTED, "egalitarian")
_ALL = (*_BY_VALUES, "gini")

# By default, the first that serves the request runs.
_TABLE = (
    Method(induction.METHOD, solve_stackelberg, is_stationary=False, seconds=None, commits=True),
    Method(
        mdp.METHOD,
        mdp.solve_mdp,
        Discounted,
        _BY_VALUES,
        lambda request: request.game.num_players == 1,
        "one player",
        seconds=_CONVERGING_SECONDS,
    ),
    Method(
        zero_sum.METHOD,
        zero_sum.solve_zero_sum,
        Discounted,
        _BY_VALUES,
        _is_zero_sum,
        "two players with the same discount, whose rewards always add up to the same amount (to 0, if play can end)",
        seconds=_CONVERGING_SECONDS,
    ),
    Method(
        induction.METHOD,
        _induce_correlated,
        selections=_ALL,
        fits=_stages_are_programs,
        is_stationary=False,
        is_default=lambda request: not (request.stationary and request.game.objective.is_truncated),
        seconds=None,
    ),
    Method(None, _stationary_correlated, Discounted, _ALL, lambda request: request.concept != "nash"),
    Method(None, solve_stationary, Discounted, _WEIGHTED),
    Method(induction.METHOD, _induce_nash, selections=_WEIGHTED, is_stationary=False),
    Method("iteration", partial(solve_stationary, method="iteration"), selections=_WEIGHTED, is_default=_never),
    *(
        Method(name, partial(solve_stationary, method=name), is_default=_never)
        for name in ("newton", "tracing", "logit")
    ),
    Method(
        mip.METHOD,
        mip.solve_turn_based,
        Discounted,
        fits=lambda request: request.game.num_players == 2 and request.game.spaces.is_turn_based,
        needs="a turn-based game of two players",
        is_default=_never,
    ),
    Method(
        answers.MDP_METHOD,
        answers.solve_mdp,
        Undiscounted,
        _BY_VALUES,
        lambda request: request.game.num_players == 1,
        "one player",
        is_default=_is_undiscounted,
        seconds=_CONVERGING_SECONDS,
    ),
    Method(
        strategy_iteration.METHOD,
        strategy_iteration.solve_zero_sum,
        Undiscounted,
        _BY_VALUES,
        lambda request: strategy_iteration.is_zero_sum(request.game),
        "two players whose rewards add up to 0",
        is_default=_is_undiscounted,
        seconds=_CONVERGING_SECONDS,
    ),
    Method(discounting.METHOD, discounting.solve_general_sum, Undiscounted, _ALL, is_default=_is_undiscounted),
)
METHODS = tuple(dict.fromkeys(method.name for method in _TABLE if method.name))


@extensible
def solve(
    game: Game,
    concept: str = "cce",
    *,
    stationary: bool = False,
    select: str | ArrayLike = "welfare",
    eps: ArrayLike | None = None,
    method: str | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    seed: int = 0,
    valid_for: int = 1,
    leader: int | None = None,
) -> Solution:
    """Find a Markov equilibrium whose gap, and the error of whose values, are proved to be within `eps` in every state.

    Parameters
    ----------
    game : Game or Industry
        An industry also takes `start`, a solution or policy to start from, and gives an `IndustrySolution`.
    concept : {"cce", "ce", "nash", "stackelberg"}
        Coarse correlated, correlated, Nash or feedback Stackelberg equilibrium.
    stationary : bool
        Whether the policy must be the same at every step.
    select : {"welfare", "egalitarian", "gini"} or array_like
        Which equilibrium of each stage game to play, or each player's weight in the welfare.
    eps : float or array_like, optional
        One number or one for each player. By default, in each state, a millionth of the rewards that play meets from
        there, and at most a millionth of their range.
    method : str, optional
        One of `METHODS`. By default, the best for the game.
    time_limit : float, optional
        Seconds, not counting compilation. By default 60 for general-sum Nash and stationary equilibria, 600 for
        MDPs and zero-sum games without a horizon, and no limit for other backward induction.
    threads : int, optional
        By default, all usable cores. The result does not depend on it.
    seed : int
        For the methods that draw random numbers.
    valid_for : int
        Without a horizon, the gap holds from each of this many first steps.
    leader : int, optional
        For Stackelberg, the player who commits. By default, the first.

    Returns
    -------
    Solution

    Raises
    ------
    NotConverged
        If no answer was proved. It carries the best solution found.
    InvalidInput
        If the method does not serve this game, concept or selection, or floating point cannot prove this `eps`.
    """
    request = make_request(game, concept, stationary, select, eps, time_limit, threads, seed, valid_for)
    request = request._replace(leader=check_leader(game, concept, leader))
    if stationary and not game.objective.has_stationary_equilibria:
        raise InvalidInput(
            f"with a horizon of {game.horizon}, equilibria depend on the step; drop stationary=True or the horizon"
        )
    if request.leader is not None and request.select != "welfare":
        raise InvalidInput("a Stackelberg leader selects the equilibrium itself; leave select out")
    if method is not None:
        require_choice("method", method, METHODS)
    return solve_request(request, method)


def solve_request(request: Request, method: str | None = None) -> Solution:
    return without_penalties(request, partial(_solve_by, method, request.deadline.seconds is None))


def _solve_by(name: str | None, has_no_limit: bool, request: Request) -> Solution:
    """The method is chosen only here, since a game may be zero-sum once its penalised actions are gone."""
    method = _choose(name, request)
    if has_no_limit and method.seconds:
        request = request._replace(deadline=Deadline(method.seconds))
    if method.objective is Undiscounted:  # these hold their own answers to each state's accuracy
        return method.solver(request)
    solution = refine(request, method.solver, method.is_stationary)
    if request.stationary and not solution.policy.is_stationary:
        raise not_converged("the values did not settle", solution, "It is an equilibrium, but not a stationary one.")
    if method.name is None and request.select != "welfare":
        finder = next((each for each in _TABLE if each.name == solution.method), method)
        if request.select not in finder.selections or (finder.name and request.concept != "nash"):
            advice = "It is an equilibrium, but not a selected one; leave select out to accept it."
            raise not_converged(f"stage equilibria selected by {request.select} did not settle", solution, advice)
    if name is None and method.solver in (mdp.solve_mdp, zero_sum.solve_zero_sum):
        return answers.with_tiny_values(request, solution, partial(_solve_by, None, False))
    return solution


def _choose(name: str | None, request: Request) -> Method:
    if request.leader is not None and isinstance(request.game.objective, Undiscounted):
        raise request.game.objective.refusal("a Stackelberg equilibrium")
    refusal = ""
    for method in _TABLE:
        if (method.name == name if name else method.is_default(request)) and not (refusal := method.refusal(request)):
            return method
    raise InvalidInput(refusal)


def make_request(
    game: Game,
    concept: str,
    stationary: bool,
    select: str | ArrayLike,
    eps: ArrayLike | None,
    time_limit: float | None,
    threads: int | None,
    seed: int,
    valid_for: int,
) -> Request:
    require_game(game)
    require_choice("concept", concept, CONCEPTS)
    return Request(
        game,
        concept,
        stationary,
        *_check_selection(select, game),
        Target(game, None if eps is None else check_eps(eps, game)),
        as_whole_number(valid_for, "valid_for", 1),
        Deadline(time_limit),
        count_threads(threads),
        as_whole_number(seed, "seed", 0),
    )


@cache
def _equal_weights(players: int) -> np.ndarray:
    return frozen(np.ones(players))


def _check_selection(select: str | ArrayLike, game: Game) -> tuple[str, np.ndarray]:
    if isinstance(select, str):
        require_choice("select", select, SELECTIONS)
        return select, _equal_weights(game.num_players)
    weights = as_numbers(select, "select's weights", InvalidInput)
    if weights.shape != (game.num_players,) or not np.isfinite(weights).all():
        raise InvalidInput(
            f"select must be one of {', '.join(SELECTIONS)}, or {game.num_players} finite weights, one for each player"
        )
    weights /= abs(weights).max() or 1
    return "welfare" if (weights == 1).all() else "weights", frozen(weights)


def check_eps(eps: ArrayLike, game: Game) -> np.ndarray:
    given = as_numbers(eps, "eps", InvalidInput)
    if given.shape not in ((), (game.num_players,)) or not (np.isfinite(given) & (given > 0)).all():
        raise InvalidInput(f"eps must be a positive number, or one for each player, not {eps!r}")
    return np.full(game.num_players, given)
