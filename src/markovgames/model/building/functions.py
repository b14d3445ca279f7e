"""Finding the states that a Python model reaches, one row at a time."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import product
from math import isfinite, prod
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from markovgames.errors import InvalidGame, TooLarge
from markovgames.model.building.outcomes import layer_from_outcomes
from markovgames.model.labels import ActionLabels
from markovgames.model.layer import Layer, make_layer, require_table
from markovgames.model.noise import Noise
from markovgames.model.runs import starts_of
from markovgames.model.spaces import Spaces
from markovgames.runtime.progress import report_progress

Start = Hashable | list[Any] | Mapping[Any, float] | np.ndarray  # a state, equally likely states, or a distribution
Actions = Iterable[int | Iterable[Hashable]] | Callable[[Any], Iterable[Any]]  # for each player, a count or labels

_ROWS_BETWEEN_CHECKS = 100_000


class Outcome(NamedTuple):
    """One result of a joint action, with rewards of its own. A `state` of None ends the game."""

    probability: float
    state: Hashable | None
    rewards: ArrayLike


def start_distribution(start: Start) -> Mapping[Hashable, float]:
    """`start` is a state, a list of equally likely states, or a mapping from states to probabilities."""
    if isinstance(start, np.ndarray):
        start = list(map(tuple, start.tolist())) if start.ndim == 2 else start.tolist()
    if not isinstance(start, Mapping):
        states = dict.fromkeys(start if isinstance(start, list | range) else [start])
        start = {state: 1 / len(states) for state in states}
    if not start:
        raise InvalidGame("there must be at least one start state")
    return start


def refuse_more_states(max_states: int) -> TooLarge:
    return TooLarge(f"more than {max_states:,} states are reachable; bound the state, or raise max_states")


class _Rows:
    """The rows found so far. Rewards are kept for each outcome, and a successor of -1 is the end of play."""

    def __init__(self, starts: Iterable[Hashable], max_states: int) -> None:
        self.max_states = max_states
        self.states = list(starts)
        self.numbers: dict[Hashable, int] = {None: -1} | {state: number for number, state in enumerate(self.states)}
        self.sizes, self.successors, self.probabilities = array("q"), array("i"), array("d")
        self.rewards, self.shares = array("d"), array("q")  # how many outcomes share each vector of rewards
        self.has_outcomes = False

    def add_row(self, result: Any, players: int) -> None:
        if isinstance(result, list) and result and isinstance(result[0], Outcome):
            self.has_outcomes = True
            known, first = len(self.states), len(self.rewards)
            for probability, successor, rewards in result:
                self._add(rewards, {successor: probability}, players)
            if len(self.states) > known:
                paid: Any = self.rewards[first:]
                if not isfinite(sum(paid)):  # an outcome that cannot happen does not count
                    paid = np.reshape(paid, (-1, players))[[outcome.probability != 0 for outcome in result]].ravel()
                self._forget_if_unavailable(paid, known, len(result))
            self.sizes.append(len(result))
        else:
            rewards, successors = result
            if type(successors) is not dict and not isinstance(successors, Mapping):
                successors = {successors: 1.0}
            known = len(self.states)
            self.sizes.append(self._add(rewards, successors or {None: 1.0}, players))
            if len(self.states) > known:
                self._forget_if_unavailable(self.rewards[-players:], known, self.sizes[-1])

    def _forget_if_unavailable(self, rewards: Iterable[float], known: int, outcomes: int) -> None:
        """A row whose rewards are not finite will be removed or refused, so the states that it found do not count."""
        if not all(map(isfinite, rewards)):
            while len(self.states) > known:
                del self.numbers[self.states.pop()]
            self.successors[-outcomes:] = array("i", [-1] * outcomes)

    def _add(self, rewards: Any, successors: Mapping[Hashable, float], players: int) -> int:
        rewards = (rewards,) if players == 1 and np.ndim(rewards) == 0 else rewards
        if len(rewards) != players:
            raise ValueError(f"{len(rewards)} rewards for {players} players")
        self.rewards.extend(rewards)
        self.shares.append(len(successors))
        self.probabilities.extend(successors.values())
        for successor, probability in successors.items():
            number = self.numbers.get(successor)
            if number is None and probability != 0:
                number = self.numbers[successor] = len(self.states)
                self.states.append(successor)
            self.successors.append(-1 if number is None else number)
        return len(successors)

    def layer(self, spaces: Spaces, terminating: bool, noise: Noise | None) -> Layer:
        rows = np.repeat(np.arange(len(self.sizes)), self.sizes)
        successors, probabilities = np.asarray(self.successors), np.asarray(self.probabilities)
        rewards = np.asarray(self.rewards).reshape(-1, spaces.num_players)
        if self.has_outcomes and noise is not None:
            raise InvalidGame("rewards are either given for each Outcome or drawn from noise, not both")
        if self.has_outcomes:
            return layer_from_outcomes(
                spaces, rows, successors, probabilities, np.repeat(rewards, self.shares, axis=0), terminating
            )
        goes_on = successors >= 0
        starts = starts_of(np.bincount(rows[goes_on], minlength=spaces.num_rows))
        shape = (spaces.num_rows, spaces.num_states)
        transitions = sparse.csr_array((probabilities[goes_on], successors[goes_on], starts), shape)
        ends = np.bincount(rows[~goes_on], probabilities[~goes_on], spaces.num_rows)
        return make_layer(spaces, rewards, transitions, terminating=terminating, ends=ends, noise=noise)


def explore(
    starts: Iterable[Hashable],
    actions: Actions,
    step: Callable[[Any, tuple[Any, ...]], Any],
    *,
    players: Iterable[Hashable] | None,
    terminating: bool,
    noise: Noise | None,
    max_states: int,
) -> Layer:
    """Breadth-first search from `starts`, which become the first states."""
    table = _Rows(starts, max_states)
    menus_by_state: list[Sequence[Any]] = []
    known_menus: dict[Any, Any] = {}
    rows = next_check = 0
    for state in table.states:
        if len(table.states) > max_states:
            raise refuse_more_states(max_states)
        menus = _read_menus(actions(state) if callable(actions) else actions, state)
        menus_by_state.append(known_menus.setdefault(menus, menus))
        if len(menus) != len(menus_by_state[0]):
            raise InvalidGame(
                f"state {state!r} has actions for {len(menus)} players, and the first state for "
                f"{len(menus_by_state[0])}"
            )
        rows += prod(map(len, menus))
        if rows > next_check:
            require_table(rows, len(menus), max(rows, len(table.successors)), copies=4)
            report_progress("exploring states", len(menus_by_state), len(table.states))
            next_check = rows + _ROWS_BETWEEN_CHECKS
        for joint in product(*menus):
            result = step(state, joint)
            try:
                table.add_row(result, len(menus))
            except (TypeError, ValueError) as cause:
                raise InvalidGame(
                    f"state {state!r}, actions {joint}: step must return (rewards, next state), (rewards, "
                    f"{{state: probability}}) or a list of Outcome, with hashable states ({cause})"
                ) from None
    labels = ActionLabels.collect(menus_by_state, len(menus_by_state[0]))
    counts = np.array([len(menu) for menu in labels.menus])[labels.menu_of]
    return table.layer(Spaces(counts, states=table.states, players=players, action_labels=labels), terminating, noise)


def _read_menus(given: Any, state: Hashable) -> tuple[Sequence[Hashable], ...]:
    try:
        if any(isinstance(menu, str) for menu in given):
            raise TypeError
        menus = tuple(range(int(menu)) if isinstance(menu, Integral) else tuple(menu) for menu in given)
        hash(menus)
    except TypeError:
        raise InvalidGame(
            f"state {state!r}: actions must give a list of labels or a count for each player, not {given!r}"
        ) from None
    if not menus or not all(menus):
        raise InvalidGame(f"state {state!r}: every player needs an action (an idle player has one), but got {given!r}")
    return menus
