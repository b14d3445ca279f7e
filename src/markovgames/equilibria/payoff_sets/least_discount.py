"""`least_discount`: how patient the players must be to sustain an outcome."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.certificate import require_game, require_markov
from markovgames.equilibria.payoff_sets.sets import CONCEPTS, DEFAULT_DIGITS, PayoffSets, check_pair, find_sets
from markovgames.errors import InvalidInput, InvalidPolicy, NotConverged, require_choice
from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.model.policy.policy import Policy
from markovgames.model.summary import Summarized, Summary
from markovgames.model.validation import as_numbers
from markovgames.runtime.deadline import Deadline, OutOfTime
from markovgames.simulation.automaton import Automaton
from markovgames.solvers.solve import SEARCH_SECONDS

# In a repeated game, what one discount sustains so does any higher one. With several states, that can fail.
_PATIENT = [1 - 2.0**-power for power in range(1, 11)]
_GRID = sorted({*(step / 32 for step in range(32)), *_PATIENT})
_FINEST = 1e-9
_EXACT, _REFINEMENT = 1e-10, 30  # a gap's share of the payoffs that counts as none, and how much finer each round is


@dataclass(frozen=True, eq=False, repr=False)
class LeastDiscount(Summarized):
    """The least discount that sustains an outcome lies between `below` and `discount`.

    Attributes
    ----------
    discount : float or None
        The least that was found to sustain it, or None if none did.
    below : float or None
        The largest lower discount that is proved not to, or None if even 0 sustains it.
    automaton : Automaton or None
        The certified equilibrium at `discount`.
    concept : {"pure", "ce"}
    """

    discount: float | None
    below: float | None
    automaton: Automaton | None
    concept: str

    @property
    def certificate(self) -> Any:
        """The automaton's, if there is one."""
        return self.automaton and self.automaton.certificate

    def summary(self, show: int = 8) -> Summary:
        """The discount, above the summary of the automaton."""
        facts = [("Equilibria", f"subgame-perfect, in {CONCEPTS[self.concept]}"), ("Least discount", self._finding)]
        if self.automaton is None:
            return Summary(facts)
        rest = self.automaton.summary(show)
        return rest._replace(facts=facts + rest.facts)

    @property
    def _finding(self) -> str:
        if self.discount is None:
            return f"none that was tried, up to {self.below or 0:.4g}, sustains this"
        return f"{self.discount:.10g}" + ("" if self.below is None else f"; {self.below:.10g} is too low")

    def to_dict(self) -> dict[str, Any]:
        """As `markovgames payoffs --json` prints it."""
        automaton = self.automaton and self.automaton.to_dict()
        return {"concept": self.concept, "discount": self.discount, "below": self.below, "automaton": automaton}

    def __repr__(self) -> str:
        return f"LeastDiscount({self._finding})"


def least_discount(
    game: Game,
    path: Policy | Sequence[Hashable] | None = None,
    *,
    payoffs: ArrayLike | None = None,
    state: int | None = None,
    concept: str = "pure",
    accuracy: float = 1e-4,
    time_limit: float | None = None,
) -> LeastDiscount:
    """The least discount at which a subgame-perfect equilibrium has a given path of play, or given average payoffs.

    It tries ever higher discounts, up to 0.999, and bisects below the first that works. With several states, a higher
    discount can fail where a lower one works, so it tries every multiple of 1/32, and can miss a window between two.

    Parameters
    ----------
    game : Game
        Of two players. Its own discount plays no part, and a game of horizon 1 is repeated.
    path : Policy or sequence of labels, optional
        A stationary policy to follow for ever, or each player's action for all states.
    payoffs : array_like, shape (players,), optional
        Instead of a path: the values multiplied by 1 − discount.
    state : int, optional
        Where play starts, by default where the game does.
    concept : {"pure", "ce"}
        As for `payoff_sets`.
    accuracy : float
        The most by which the result's `discount` may exceed its `below`.
    time_limit : float, optional
        Seconds in all, not counting compilation. By default 60.

    Returns
    -------
    LeastDiscount

    Raises
    ------
    NotConverged
        If time or memory ran out. Its `solution` holds the range so far.
    """
    require_game(game)
    if (path is None) == (payoffs is None):
        raise InvalidInput("give the outcome as either a path or payoffs")
    if (given := as_numbers(accuracy, "accuracy", InvalidInput)).shape or not given >= _FINEST:
        raise InvalidInput(f"accuracy must be a number of at least {_FINEST:g}, not {accuracy!r}")
    policy, averages = (
        None if path is None else _as_policy(game, path),
        None if payoffs is None else check_pair(payoffs, "payoffs"),
    )
    deadline, horizon = Deadline(SEARCH_SECONDS if time_limit is None else time_limit), game.horizon
    require_choice("concept", concept, CONCEPTS)
    best, digits = LeastDiscount(None, None, None, concept), DEFAULT_DIGITS[concept]
    # Both are multiples of the default eps: what the sets aim at, and by how much `best.automaton` falls short.
    fineness = shortfall = 1.0

    def attempt(discount: float) -> None:
        nonlocal best, shortfall
        patient = game.replace(discount=discount, horizon=None if horizon == 1 else horizon)
        try:
            deadline.check()
            sets = find_sets(patient, concept, None, deadline, fineness)
            automaton, error = _sustain(sets, policy, None if averages is None else averages / (1 - discount), state)
        except (NotConverged, OutOfTime) as failure:
            late = f"the time limit of {deadline.seconds:g} s passed; so far: {best._finding}"
            raise NotConverged(late if deadline.passed else f"at discount {discount:g}, {failure}", best) from None
        if automaton is not None:
            best, shortfall = LeastDiscount(discount, best.below, automaton, concept), fineness * min(error, 1)
        elif discount == best.discount:
            best = LeastDiscount(None, discount, None, concept)
        else:
            best = replace(best, below=discount)

    def search(ladder: list[float]) -> float | None:
        for discount in ladder:
            if best.discount is None:
                attempt(discount)
        while best.discount is not None and best.below is not None and best.discount - best.below > accuracy:
            attempt((best.discount + best.below) / 2)
        return best.discount

    grid = [0.0, *_PATIENT] if game.num_states == 1 and (averages is None or not game.can_terminate) else _GRID
    found = search(grid)
    # A gap within eps may be real, and is worth much discount where little is at stake in a deviation. So an answer
    # that is not exact must withstand finer sets.
    while found is not None and shortfall * digits > _EXACT:
        fineness = max(min(shortfall / _REFINEMENT, accuracy / 10 / digits), _EXACT / digits / 2)
        attempt(found)
        steps = found + 0.9 * accuracy * 4.0 ** np.arange(15)
        before, found = found, search(sorted(each for each in {*grid, *steps.tolist()} if found < each <= grid[-1]))
        if found is not None and found - before <= accuracy:
            break
    return best


def _sustain(
    sets: PayoffSets, policy: Policy | None, values: np.ndarray | None, state: int | None
) -> tuple[Automaton | None, float]:
    """The automaton that sustains an outcome to within eps, if there is one, and its error as a share of eps."""
    if policy is not None:
        starts = np.flatnonzero(sets.game.initial) if state is None else sets.check_state(state)
        if sets.is_empty[starts].any() or not sets.is_within_eps(automaton := sets.enforce(policy, state)):
            return None, np.inf
        error = 0.0
    elif values is not None and sets.contains(values, state):
        automaton = sets.attain(values, state)
        error = (abs(automaton.value - values) / sets.eps[sets.check_state(state)]).max()
    else:
        return None, np.inf
    return automaton, max(error, (automaton.certificate.gaps[:, :2] / sets.eps[automaton.states]).max())


def _as_policy(game: Game, path: Policy | Sequence[Hashable]) -> Policy:
    if not isinstance(path, list | tuple):
        require_markov(game, path)
        return path  # type: ignore[return-value]
    if len(path) != game.num_players:
        raise InvalidPolicy(f"a path must be a Policy or an action's label for each player, not {path!r}")
    menus, menu_of = game.spaces.action_labels
    actions = np.empty(game.actions.shape, np.int64)
    for player, label in enumerate(map(label_text, path)):
        texts = [list(map(label_text, menu)) for menu in menus]
        actions[:, player] = np.array([each.index(label) if label in each else -1 for each in texts])[
            menu_of[:, player]
        ]
        if actions[state := int(actions[:, player].argmin()), player] < 0:
            place, example = (
                game.spaces.describe_choice(state * game.num_players + player),
                texts[menu_of[state, player]][0],
            )
            raise InvalidPolicy(f"{place}: there is no action {label!r}; the first is {example!r}")
    return Policy.pure(game, actions)
