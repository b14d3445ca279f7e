"""Enumerating an OpenSpiel game breadth first. A node is OpenSpiel's state, and stands for one whole history."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import InvalidGame, TooLarge
from markovgames.model.game import Game
from markovgames.model.labels import ActionLabels
from markovgames.model.layer import require_table
from markovgames.runtime.progress import report_progress
from markovgames.simulation.environments.adapters import IDLE
from markovgames.simulation.environments.verification import END

# OpenSpiel's codes for who moves, and for no move.
_CHANCE, _SIMULTANEOUS, _TERMINAL = -1, -2, -4
_NO_ACTION = -1
_ROWS_BETWEEN_CHECKS = 20_000
# A game with no more states than this is tabulated whole, however short the horizon.
_SMALL_GAME = 2_000

Joint = tuple[Any, ...]
Identify = Callable[[Any, int], tuple[Hashable, ...]]


def by_text(node: Any, mover: int) -> tuple[Hashable, ...]:
    return str(node), mover


def by_text_and_move(node: Any, mover: int) -> tuple[Hashable, ...]:
    return str(node), mover, sum(move.player != _CHANCE for move in node.full_history())


def by_history(node: Any, mover: int) -> tuple[Hashable, ...]:
    return str(node), mover, tuple(node.history())


class PastHorizon(Exception):
    """The whole game has more states than the game that is cut at the horizon can have."""


class Expansion(NamedTuple):
    """What can happen at a node. The lists have an entry for each outcome of each joint action."""

    menus: tuple[Joint, ...]
    joints: list[int]
    successors: list[int]
    probabilities: list[float]
    rewards: list[Sequence[float]]

    def matches(self, other: "Expansion") -> bool:
        return self[:-1] == other[:-1] and same_rewards(self.rewards, other.rewards)

    def pays_like(self, other: "Expansion") -> bool:
        return same_rewards(self.mean_rewards().tolist(), other.mean_rewards().tolist())

    def mean_rewards(self) -> np.ndarray:
        """(joint actions, players)"""
        firsts = np.unique(self.joints, return_index=True)[1]
        return np.add.reduceat(np.array(self.probabilities)[:, None] * self.rewards, firsts)


def same_rewards(rewards: Sequence[Any], others: Sequence[Any]) -> bool:
    """Rewards are differences of running totals, and so carry their rounding."""
    return rewards == others or np.allclose(rewards, others, rtol=1e-9, atol=1e-9)


def menus_at(node: Any) -> tuple[Joint, ...]:
    mover = node.current_player()
    return tuple(
        (tuple(node.legal_actions(player)) if mover in (player, _SIMULTANEOUS) else ()) or (IDLE,)
        for player in range(node.num_players())
    )


def play(node: Any, joint: Joint) -> list[tuple[float, Any, int]]:
    """(probability, node, mover) for each decision or end that a joint action can lead to."""
    mover = node.current_player()
    if mover != _SIMULTANEOUS:
        return _resolve_chance(node.child(joint[mover]))
    child = node.clone()
    child.apply_actions([_NO_ACTION if action == IDLE else action for action in joint] if IDLE in joint else joint)
    return _resolve_chance(child)


def _resolve_chance(node: Any) -> list[tuple[float, Any, int]]:
    pending, resolved = [(1.0, node)], []
    while pending:
        reach, node = pending.pop()
        mover = _TERMINAL if node.is_terminal() else node.current_player()
        if mover == _CHANCE:
            pending += [(reach * odds, node.child(move)) for move, odds in reversed(node.chance_outcomes()) if odds > 0]
        else:
            resolved.append((reach, node, mover))
    return resolved


class StateSearch:
    """The states that `identify` tells apart, each expanded at the first node that reached it.

    With `cut`, moves at the last step of the `horizon` end the game. Without, the search may raise `PastHorizon`.
    """

    def __init__(self, source: Any, identify: Identify, max_states: int, horizon: int | None, cut: bool) -> None:
        self.source, self.identify = source, identify
        self._horizon, self._cut = horizon, cut
        kind = source.get_type()
        self._pays_only_at_end = kind.reward_model == kind.RewardModel.TERMINAL
        self._nothing = [0.0] * source.num_players()
        self._max_states = max_states
        self._is_past_horizon = False
        self.numbers: dict[tuple[Hashable, ...], int] = {}
        self.starts: list[tuple[int, float, Any]] = []  # state, probability, node
        self.expansions: list[Expansion] = []
        self.depth = 0  # the most steps that it takes to first reach a state
        self._search()

    @property
    def is_one_shot(self) -> bool:
        return all(max(expansion.successors) == END for expansion in self.expansions)

    def state_of(self, node: Any, mover: int) -> int | None:
        return END if mover == _TERMINAL else self.numbers.get(self.identify(node, mover), END if self._cut else None)

    def expand(self, node: Any, number: Callable[[Any, int], Any]) -> Expansion:
        """`number` gives the state of a node that play goes on from."""
        if self._pays_only_at_end and any(node.rewards()):
            raise InvalidGame(
                f"{self.source} declares that it pays only at the end, but it pays {node.rewards()} after the moves "
                f"{node.history()}, so its declared type cannot be trusted"
            )
        menus = menus_at(node)
        require_table(prod(map(len, menus)), len(menus), prod(map(len, menus)), copies=20)
        found = Expansion(menus, [], [], [], [])
        for index, joint in enumerate(product(*menus)):
            for probability, child, mover in play(node, joint):
                found.joints.append(index)
                found.successors.append(END if mover == _TERMINAL else number(child, mover))
                found.probabilities.append(probability)
                found.rewards.append(self.rewards(node, child, mover))
        return found

    def rewards(self, node: Any, child: Any, mover: int) -> Sequence[float]:
        """What is paid on the way from a node to its child, at which `mover` is to move."""
        if self._pays_only_at_end:
            return child.returns() if mover == _TERMINAL else self._nothing
        return [now - before for now, before in zip(child.returns(), node.returns(), strict=True)]

    def game(self, expansions: Sequence[Expansion]) -> Game:
        """One step of the game."""
        menus, joints, successors, probabilities, rewards = zip(*expansions, strict=True)
        counts = np.array([list(map(len, menu)) for menu in menus])
        sizes = counts.prod(axis=1)
        rows = np.repeat(sizes.cumsum() - sizes, list(map(len, joints))) + _joined(joints, np.int64)
        texts = [key[0] for key in self.numbers]
        first_states, odds, _ = zip(*self.starts, strict=True)
        return Game.from_outcomes(
            counts,
            rows,
            _joined(successors, np.int64),
            _joined(probabilities, np.float64),
            _joined(chain.from_iterable(rewards), np.float64).reshape(len(rows), -1),
            horizon=1,
            initial=np.bincount(first_states, odds, len(counts)),
            states=texts if len(set(texts)) == len(texts) else self.numbers,
            action_labels=ActionLabels.collect(menus, counts.shape[1]),
        )

    def _search(self) -> None:
        for probability, node, mover in _resolve_chance(self.source.new_initial_state()):
            if mover == _TERMINAL:
                raise InvalidGame(f"{self.source} can end before anyone moves")
            self.starts.append((self._number(node, mover), probability, node))
        self._refuse_hidden_deal()
        level = list({state: node for state, _, node in self.starts}.values())
        outcomes = next_check = 0
        while True:
            first_new = len(self.numbers)
            is_last_step = self.depth + 1 == self._horizon
            if is_last_step:
                self._is_past_horizon = True
                self._max_states = min(self._max_states, max(_SMALL_GAME, first_new * (self.depth + 1)))
            for node in level:
                self.expansions.append(self.expand(node, self.state_of if is_last_step and self._cut else self._number))
                outcomes += len(self.expansions[-1].joints)
                if outcomes > next_check:
                    require_table(outcomes, len(self._nothing), outcomes, copies=4)
                    report_progress("exploring states", len(self.expansions), len(self.numbers))
                    next_check = outcomes + _ROWS_BETWEEN_CHECKS
            if len(self.numbers) == first_new:
                return
            level = list(self._next_level(level, first_new))
            self.depth += 1

    def _refuse_hidden_deal(self) -> None:
        """A game may declare perfect information, and yet keep from its first mover what chance has dealt."""
        if len(self.starts) == 1 or not self.source.get_type().provides_observation_string:
            return
        seen: dict[tuple[int, str], str] = {}
        for _, _, node in self.starts:
            mover = node.current_player()
            if (other := seen.setdefault((mover, node.observation_string(max(mover, 0))), str(node))) != str(node):
                raise InvalidGame(
                    f"{self.source} declares perfect information, but its first mover observes the same in the states "
                    f"{other!r} and {str(node)!r}; a Markov game needs players who all see the state"
                )

    def _next_level(self, level: list[Any], state: int) -> Iterator[Any]:
        """The nodes that first reached `state` and its followers.

        Nodes can be far larger than their text, so they are made again only once their level is known to fit.
        """
        for node, expansion in zip(level, self.expansions[-len(level) :], strict=True):
            for outcome, successor in enumerate(expansion.successors):
                if successor == state:
                    yield follow(node, expansion, outcome)[0]
                    state += 1

    def _number(self, node: Any, mover: int) -> int:
        state = self.numbers.setdefault(self.identify(node, mover), len(self.numbers))
        if state == self._max_states:
            if self._is_past_horizon:
                raise PastHorizon
            cause = "" if self.identify is by_text else ", counting apart histories that print alike"
            raise TooLarge(
                f"{self.source} has more than {state:,} states{cause}; shrink it by its parameters, or raise max_states"
            )
        return state


def follow(node: Any, expansion: Expansion, outcome: int) -> tuple[Any, int]:
    """(node, mover) after one outcome of an expansion. Raises IndexError if chance offers too few."""
    index = expansion.joints[outcome]
    draw = outcome - expansion.joints.index(index)
    joint = []
    for menu in reversed(expansion.menus):
        index, position = divmod(index, len(menu))
        joint.append(menu[position])
    return play(node, tuple(reversed(joint)))[draw][1:]


def _joined(lists: Any, dtype: type) -> np.ndarray:
    return np.fromiter(chain.from_iterable(lists), dtype)
