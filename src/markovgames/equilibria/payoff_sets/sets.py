"""`payoff_sets`, and what it returns."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.certificate import Certificate, require_game
from markovgames.equilibria.payoff_sets.driver import TOO_UNEVEN, Iteration
from markovgames.equilibria.payoff_sets.nodes import Nodes, assemble, count_vertices, list_nodes, with_path
from markovgames.equilibria.payoff_sets.polygons import find_corners, find_lottery
from markovgames.errors import AccuracyWarning, InvalidInput, NotConverged, require_choice
from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.model.objective import DIGITS, FEWEST_DIGITS, Discounted
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import starts_of
from markovgames.model.summary import Summarized, Summary, by_player, left_out
from markovgames.model.validation import as_numbers
from markovgames.model.words import counted, game_line, name, player_name
from markovgames.runtime.compilation import kernel
from markovgames.runtime.deadline import Deadline
from markovgames.simulation.automaton import Automaton
from markovgames.solvers.solve import SEARCH_SECONDS, check_eps, solve

CONCEPTS = {"pure": "pure actions with public randomisation", "ce": "correlated actions"}
# Correlated sets can be curved, so that two more digits take ten times the vertices.
DEFAULT_DIGITS = {"pure": DIGITS, "ce": 1e-4}
_FEASIBLE_DIGITS = 1e-4
_SMOOTHING = 0.5  # the share of eps by which a vertex must stand out to be reported


@kernel
def _locate(polygon: np.ndarray, point: np.ndarray, unit: np.ndarray, corners: np.ndarray, weights: np.ndarray) -> None:
    find_lottery(polygon, len(polygon), (point[0], point[1]), (unit[0], unit[1]), corners, weights)


@dataclass(frozen=True, eq=False, repr=False)
class PayoffSets(Summarized):
    """Each state's set of subgame-perfect payoffs, as a convex polygon in the units of `Solution.values`.

    Two things are proved. No equilibrium pays more than `bounds` outside the polygon. And each point of the polygon is,
    to within `eps`, the value of an automaton from which no deviation gains more than `eps`.

    Attributes
    ----------
    game : Game
    concept : {"pure", "ce"}
    converged : bool
        False for the sets that `NotConverged` carries, of which only the first claim holds.
    """

    game: Game
    concept: str
    converged: bool
    _iteration: Iteration

    @cached_property
    def eps(self) -> np.ndarray:
        """(states, players) the accuracy of each set."""
        return self._iteration.eps

    @cached_property
    def bounds(self) -> np.ndarray:
        """(states, players) how far, in each coordinate, an equilibrium's payoff can lie outside `vertices`."""
        iteration, lost = self._iteration, np.array([[error] for _, error in self._corners])
        margins = iteration.sets.margins * iteration.scale + np.spacing(abs(iteration.offset))
        return np.where(self.is_empty[:, None], 0.0, margins + lost * _SMOOTHING * self.eps)

    @property
    def bound(self) -> float:
        return float(self.bounds.max())

    @property
    def is_empty(self) -> np.ndarray:
        """(states,) whether there is no equilibrium from each state."""
        return self._iteration.sets.inner_sizes == 0

    @cached_property
    def automaton(self) -> Automaton:
        """One automaton with a node for every vertex of every state, which starts at any of them."""
        if self.is_empty.all():
            raise InvalidInput("every set is empty, so there is no automaton to certify")
        count = len(self._nodes.states)
        return assemble(self.game, self._nodes, np.full(count, 1 / count))

    @property
    def certificate(self) -> Certificate:
        """That of `automaton`, computed on first use."""
        return self.automaton.certificate

    @property
    def gap(self) -> float:
        """The most that a player gains by deviating from the automaton of any vertex, after any history."""
        return 0.0 if self.is_empty.all() else self.certificate.perfect_gap

    def vertices(self, state: int | None = None) -> np.ndarray:
        """(k, players) anticlockwise: none for an empty set, one for a point and two for a segment.

        A game of one state, or that always starts in the same one, needs no `state`.
        """
        state = self.check_state(state)
        return self._iteration.vertices(state)[self._corners[state][0]]

    def feasible(self, state: int | None = None) -> np.ndarray:
        """(k, players) the vertices of the payoffs of all play, in equilibrium or not, to four digits."""
        return self._feasible.vertices(state)

    @cached_property
    def minmax(self) -> np.ndarray:
        """(states, players) the value to which the other can hold each player: by pure actions, or for "ce" mixed."""
        if self.concept == "pure":
            return self._iteration.pure_minmax()
        game, values, entries, rows = self.game, [], self.game.objective.playable, self._iteration.sets.playable
        actions = game.actions if entries is None else game.spaces.with_only(entries).actions
        for player, signs in enumerate([(1, -1), (-1, 1)]):
            rewards = game.rewards[rows, player, None] * signs
            duel = Game.from_rows(actions, rewards, game.transitions[rows], discount=game.discount, terminating=True)
            values.append(solve(duel, "nash").values[:, player])
        return np.column_stack(values)

    def contains(self, payoffs: ArrayLike, state: int | None = None) -> bool:
        """Whether these payoffs are within `eps` of the set. If they are not, no equilibrium has them."""
        state, payoffs = self.check_state(state), check_pair(payoffs, "payoffs")
        return not self.is_empty[state] and bool((abs(self.nearest(payoffs, state) - payoffs) <= self.eps[state]).all())

    def nearest(self, payoffs: ArrayLike, state: int | None = None) -> np.ndarray:
        """(players,) the point of the set that is nearest to `payoffs`, with each player's in units of its `eps`."""
        state = self.check_state(state)
        corners, weights = self._lottery(check_pair(payoffs, "payoffs"), state)
        return weights @ self._iteration.vertices(state)[corners]

    def best(self, weights: ArrayLike = (1, 1), state: int | None = None) -> Automaton:
        """The equilibrium with the largest weighted sum of values. Ties go to the largest plain sum.

        Parameters
        ----------
        weights : array_like, shape (players,)
            Negative ones ask for the worst.
        state : int, optional
            Where play starts. By default it follows the game's initial distribution.

        Returns
        -------
        Automaton
            It has passed its certificate, which gives its `value`, `gap` and `perfect_gap`.
        """
        weights = check_pair(weights, "weights")
        if not weights.any():
            raise InvalidInput("weights must not both be 0")
        starts = self.game.initial if state is None else np.arange(self.game.num_states) == self.check_state(state)
        initial = np.zeros(self._firsts[-1])
        for each in np.flatnonzero(starts).tolist():
            self._require_equilibrium(each)
            vertices, corners = self.vertices(each), self._corners[each][0]
            scores = vertices @ weights
            is_best = scores >= scores.max() - abs(weights) @ self.eps[each] / 4
            initial[self._firsts[each] + corners[np.where(is_best, vertices.sum(axis=1), -np.inf).argmax()]] = starts[
                each
            ]
        return self._checked(assemble(self.game, self._nodes, initial))

    def attain(self, payoffs: ArrayLike, state: int | None = None) -> Automaton:
        """An equilibrium with these values, which starts with a public lottery over up to three vertices.

        Parameters
        ----------
        payoffs : array_like, shape (players,)
            A point that the set `contains`.
        state : int, optional
            As for `vertices`.

        Returns
        -------
        Automaton
        """
        state, payoffs = self.check_state(state), check_pair(payoffs, "payoffs")
        corners, weights = self._lottery(payoffs, state)
        if not self.contains(payoffs, state):
            raise InvalidInput(
                f"no equilibrium from {self.game.spaces.describe_state(state)} pays {_pair_text(payoffs)}; the nearest "
                f"pays {_pair_text(self.nearest(payoffs, state))}, as discounted sums"
            )
        initial = np.bincount(self._firsts[state] + corners, weights, self._firsts[-1])
        return self._checked(assemble(self.game, self._nodes, initial))

    def enforce(self, path: Policy, state: int | None = None) -> Automaton:
        """The automaton that follows a stationary policy, and meets a deviation with the deviator's worst equilibrium.

        Parameters
        ----------
        path : Policy
            Where it mixes, the draw is public for "pure", and private for "ce".
        state : int, optional
            As for `best`.

        Returns
        -------
        Automaton
            If its `perfect_gap` is above `eps`, then no threat can sustain the path.
        """
        starts = self.game.initial if state is None else np.arange(self.game.num_states) == self.check_state(state)
        for each in np.flatnonzero(starts).tolist():
            self._require_equilibrium(each)
        return assemble(self.game, *with_path(self.game, self._nodes, path, starts, self.concept == "pure"))

    def is_within_eps(self, automaton: Automaton) -> bool:
        """Whether no deviation from an automaton gains more than `eps`, or than the like share of what is at stake."""
        certificate, iteration = automaton.certificate, self._iteration
        allowed = np.minimum(iteration.digits * certificate.sizes[:, :2], iteration.largest_eps)
        return bool((certificate.gaps[:, :2] <= np.maximum(self.eps[automaton.states], allowed)).all())

    def check_state(self, state: int | None) -> int:
        if state is not None:
            return self.game.spaces.check_state(state)
        if np.count_nonzero(self.game.initial) > 1:
            raise InvalidInput("this game can start in several states, so say which: state= (--start)")
        return int(self.game.initial.argmax())

    def _require_equilibrium(self, state: int) -> None:
        if self.is_empty[state]:
            raise InvalidInput(
                f"there is no equilibrium in pure actions from {self.game.spaces.describe_state(state)}; "
                'concept="ce" always has one'
            )

    def _checked(self, automaton: Automaton) -> Automaton:
        if self.converged and not self.is_within_eps(automaton):
            raise NotConverged(f"the automaton's gap of {automaton.perfect_gap:.3g} is above eps; raise eps", automaton)
        return automaton

    def _lottery(self, payoffs: np.ndarray, state: int) -> tuple[np.ndarray, np.ndarray]:
        self._require_equilibrium(state)
        iteration, corners, weights = self._iteration, np.empty(3, np.int32), np.empty(3)
        ring = np.append(self._corners[state][0], self._corners[state][0][0])
        unit = self.eps[state] / iteration.scale / 64
        _locate(
            iteration.sets.inner[state, ring], (payoffs - iteration.offset) / iteration.scale, unit, corners, weights
        )
        return ring[corners], weights

    @cached_property
    def _corners(self) -> list[tuple[np.ndarray, float]]:
        """For each state, the vertices that stand out, and how far the others lie from their polygon."""
        iteration, found = self._iteration, []
        units = _SMOOTHING * self.eps / iteration.scale
        for state, count in enumerate(count_vertices(iteration.sets).tolist()):
            kept = np.empty(count, np.int64)
            size, error = find_corners(iteration.sets.inner[state], count, tuple(units[state]), kept)
            found.append((kept[:size], error))
        return found

    @cached_property
    def _firsts(self) -> np.ndarray:
        return starts_of(count_vertices(self._iteration.sets))

    @cached_property
    def _nodes(self) -> Nodes:
        return list_nodes(self._iteration)

    @cached_property
    def _feasible(self) -> "PayoffSets":
        iteration = Iteration(self.game, False, _FEASIBLE_DIGITS, enforces=False)
        return PayoffSets(self.game, "pure", not iteration.run(Deadline(SEARCH_SECONDS)), iteration)

    def summary(self, show: int = 10) -> Summary:
        """The bound and the gap, above the extent of the first `show` states' sets."""
        game = self.game
        facts = [
            ("Game", game_line(game)),
            ("Equilibria", f"subgame-perfect, in {CONCEPTS[self.concept]}"),
            ("Outer bound", f"no equilibrium pays more than {self.bound:.3g} outside these sets"),
        ]
        if not self.converged:
            facts.append(("Note", "the work stopped early, so the sets may be far too large"))
        elif not self.is_empty.all():
            facts.append(("Gap", f"{self.gap:.3g} at the worst of all vertices ({self.certificate.gap_kind})"))
        if self.is_empty.any():
            empty = counted(int(self.is_empty.sum()), "state")
            facts.append(("Note", f'no such equilibrium exists from {empty}; concept="ce" always has one'))
        if game.objective.playable is not None:
            facts.append(("Note", "actions that a huge penalty forbids count as not available"))
        players = [player_name(game.spaces, player) for player in range(2)]
        table = [["state", "set", *(f"values of {player}" for player in players), "best sum at"]]
        table += [[name(game.states[state]), *self._extent(state)] for state in range(min(show, game.num_states))]
        return Summary(facts, [table], left_out(game.num_states, show))

    def _extent(self, state: int) -> list[str]:
        vertices = self.vertices(state)
        if not len(vertices):
            return ["empty", "-", "-", "-"]
        steps = 10 ** np.ceil(np.log10(self.eps[state]))
        shown = (vertices / steps).round() * steps + 0
        ranges = [" to ".join(dict.fromkeys(f"{end(column):.7g}" for end in (min, max))) for column in shown.T]
        kind = {1: "a point", 2: "a segment"}.get(len(vertices), f"{len(vertices):,} vertices")
        return [kind, *ranges, _pair_text(shown[vertices.sum(axis=1).argmax()])]

    def to_dict(self) -> dict[str, Any]:
        """Each state's vertices and bounds, as `markovgames payoffs --json` prints them."""
        spaces = self.game.spaces
        return {
            "concept": self.concept,
            "converged": self.converged,
            "players": [label_text(player) for player in spaces.players],
            "bound": self.bound,
            "gap": self.gap if self.converged else None,
            "sets": {
                label_text(label): {
                    "vertices": self.vertices(state).tolist(),
                    "bounds": by_player(spaces, self.bounds[state]),
                    "eps": by_player(spaces, self.eps[state]),
                }
                for state, label in enumerate(spaces.states)
            },
        }

    def __repr__(self) -> str:
        return f"PayoffSets({CONCEPTS[self.concept]}; {counted(self.game.num_states, 'state')}, bound={self.bound:.3g})"


def _pair_text(pair: np.ndarray) -> str:
    return f"({pair[0]:.7g}, {pair[1]:.7g})"


def check_pair(given: ArrayLike, what: str) -> np.ndarray:
    pair = as_numbers(given, what, InvalidInput)
    if pair.shape != (2,) or not np.isfinite(pair).all():
        raise InvalidInput(f"{what} must be two finite numbers, one for each player, not {given!r}")
    return pair


def _require_supported(game: Game) -> None:
    require_game(game)
    if game.num_players != 2:
        raise InvalidInput(f"payoff sets need two players, and this game has {counted(game.num_players, 'player')}")
    if not isinstance(game.objective, Discounted):
        raise InvalidInput(
            f"payoff sets are for {Discounted.description}, not {game.objective.description}; to repeat a game "
            "for ever, use game.replace(horizon=None, discount=0.9) (--discount)"
        )
    if game.discount[0] != game.discount[1]:
        raise InvalidInput(f"payoff sets need equal discounts, not {game.discount[0]:g} and {game.discount[1]:g}")


def payoff_sets(
    game: Game, concept: str = "pure", *, eps: ArrayLike | None = None, time_limit: float | None = None
) -> PayoffSets:
    """The payoffs of all subgame-perfect equilibria from each state, threats and promises included.

    Parameters
    ----------
    game : Game
        Of two players with the same discount, and without a horizon.
    concept : {"pure", "ce"}
        Pure actions with public randomisation, of which there may be no equilibrium; or correlated actions, which are
        recommended in private and become public after each step.
    eps : float or array_like, optional
        The largest gap and outer bound: one number, or one for each player. By default a millionth of the size of each
        state's payoffs and at most a millionth of the rewards' range, and for "ce" a ten-thousandth of that size.
    time_limit : float, optional
        Seconds, not counting compilation. By default 60.

    Returns
    -------
    PayoffSets

    Raises
    ------
    NotConverged
        If time or memory ran out. Its `solution` holds the sets so far, which still bound all equilibria.

    Examples
    --------
    >>> from markovgames.games import prisoners_dilemma
    >>> sets = payoff_sets(prisoners_dilemma().replace(horizon=None, discount=0.9))
    >>> sets.best([1, 1]).value.round(6)
    array([30., 30.])
    """
    return find_sets(game, concept, eps, Deadline(SEARCH_SECONDS if time_limit is None else time_limit))


def find_sets(game: Game, concept: str, eps: ArrayLike | None, deadline: Deadline, fineness: float = 1.0) -> PayoffSets:
    """`payoff_sets`, with the default accuracy multiplied by `fineness`."""
    _require_supported(game)
    require_choice("concept", concept, CONCEPTS)
    asked, digits = None if eps is None else check_eps(eps, game), DEFAULT_DIGITS[concept]
    iteration = Iteration(game, concept == "ce", digits, asked, fineness=fineness)
    if (provable := iteration.provable_share) > FEWEST_DIGITS:
        raise InvalidInput(
            f"floating point cannot prove three digits of the sets: each step's rounding error counts "
            f"{iteration.horizon:.3g} times over; lower the discount"
        )
    obstacle = iteration.run(deadline)
    sets = PayoffSets(game, concept, not obstacle, iteration)
    if obstacle:
        raise NotConverged(f"{obstacle}. The sets after {counted(iteration.sweeps, 'sweep')} are an outer bound.", sets)
    if asked is not None and (excess := sets.eps / asked * ~sets.is_empty[:, None]).max() > 1 + 1e-9:
        raise InvalidInput(
            f"eps = {asked.min():g} is below what floating point can prove: for "
            f"{game.spaces.describe_choice(cell := int(excess.argmax()))}, raise it to {1.1 * sets.eps.flat[cell]:.2g}"
        )
    if asked is None and concept == "ce" and iteration.is_blurred:
        reason = f"floating point cannot prove three digits of the sets; {TOO_UNEVEN}"
        raise NotConverged(reason, replace(sets, converged=False))
    if asked is None and provable > digits:
        warnings.warn(f"floating point proves only {-np.log10(provable):.0f} digits of the sets", AccuracyWarning, 3)
    return sets
