"""Play that depends on the history through a finite automaton, and its product with a game."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from os import PathLike
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from markovgames.certificate.certificate import CONCEPTS, Certificate, certify, require_game
from markovgames.errors import InvalidInput, InvalidPolicy, TooLarge, require_choice
from markovgames.model.game import Game
from markovgames.model.labels import ActionLabels, Labels, label_text
from markovgames.model.layer import make_layer, require_table
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import ranges, starts_of
from markovgames.model.sampler import draw_entries
from markovgames.model.spaces import Spaces
from markovgames.model.summary import Summarized, Summary
from markovgames.model.validation import as_numbers, as_whole_number, normalise_runs

Actions = Sequence[Hashable]


class Advice(NamedTuple):
    """The joint actions that each node may recommend, as runs of the last two arrays."""

    starts: np.ndarray  # (nodes + 1,)
    joints: np.ndarray
    probabilities: np.ndarray


class Cases(NamedTuple):
    """All that can happen in one step: a case is a piece of advice, with each joint action of its node's state."""

    starts: np.ndarray  # (advice + 1,)
    advice: np.ndarray  # (cases,)
    nodes: np.ndarray
    joints: np.ndarray  # what is played
    rows: np.ndarray  # the same, in the game


def list_cases(spaces: Spaces, states: np.ndarray, advice: Advice) -> Cases:
    nodes = np.arange(len(states)).repeat(np.diff(advice.starts))
    sizes = np.diff(spaces.row_starts)[states[nodes]]
    require_table(sizes.sum(), spaces.num_players, sizes.sum(), copies=8)
    owners, joints = np.arange(len(nodes)).repeat(sizes), ranges(np.zeros_like(sizes), sizes)
    return Cases(starts_of(sizes), owners, nodes[owners], joints, spaces.row_starts[states[nodes[owners]]] + joints)


@dataclass(frozen=True, eq=False, repr=False)
class Automaton(Summarized):
    """A strategy for all players, which remembers the past as one of finitely many nodes.

    A node belongs to a state, and is known to all. It draws a joint action, and tells each player its own part. Once
    the actions and the next state are seen, a public lottery picks the next node.

    Attributes
    ----------
    nodes : sequence
        The nodes' labels.
    states : ndarray, shape (nodes,)
    advice : Advice
    moves : sparse array, shape (cases, nodes)
        The chance of each next node, given that its state comes next.
    initial : ndarray, shape (nodes,)
    game : Game or None
        What `value` and `gap` refer to. An automaton that was read from a file has none.
    """

    spaces: Spaces
    nodes: Labels
    states: np.ndarray
    advice: Advice
    moves: sparse.csr_array
    initial: np.ndarray
    game: Game | None = None
    num_steps: ClassVar[int] = 1  # it does not look at the step

    @classmethod
    def from_functions(
        cls,
        game: Game,
        start: Hashable,
        play: Callable[[Any, Any], Actions | Mapping[Actions, float]],
        move: Callable[[Any, Any, Any, Any], Hashable | Mapping[Hashable, float]],
        *,
        max_nodes: int = 100_000,
    ) -> Automaton:
        """The automaton of all memories that any play can lead to. States and actions are labels.

        Parameters
        ----------
        game : Game
        start : hashable
            The first memory.
        play : callable
            `play(memory, state)` returns an action for each player, or {actions: probability} to draw them in private.
        move : callable
            `move(memory, state, actions, next_state)` returns the next memory, or {memory: probability}.
        max_nodes : int
            Finding more pairs of a memory and a state than this raises `TooLarge`.

        Examples
        --------
        >>> grim = Automaton.from_functions(  # doctest: +SKIP
        ...     game,
        ...     "cooperate",
        ...     lambda memory, state: (memory, memory),
        ...     lambda memory, state, actions, after: "defect" if "defect" in (memory, *actions) else "cooperate",
        ... )
        """
        require_game(game)
        spaces, transitions, max_nodes = game.spaces, game.transitions, as_whole_number(max_nodes, "max_nodes", 1)
        found: list[tuple[Hashable, int]] = []
        numbers: dict[tuple[Hashable, int], int] = {}

        def number(memory: Hashable, state: int) -> int:
            if not isinstance(memory, Hashable):
                raise InvalidPolicy(f"a memory must be hashable, such as text, a number or a tuple, not {memory!r}")
            if numbers.setdefault((memory, state), len(found)) == len(found):
                found.append((memory, state))
            if len(found) > max_nodes:
                raise TooLarge(f"the automaton has more than {max_nodes:,} nodes; remember less, or raise max_nodes")
            return numbers[memory, state]

        firsts = [number(start, state) for state in np.flatnonzero(game.initial).tolist()]
        counts, advised, sizes, entries = [], [], [], []
        for memory, state in found:  # which grows meanwhile
            label, place = spaces.states[state], f"memory {memory!r} in {spaces.describe_state(state)}"
            menus = [spaces.menu(state, player) for player in range(spaces.num_players)]
            joints = {actions: joint for joint, actions in enumerate(product(*menus))}
            drawn = _lottery(play(memory, label), f"play, for {place}")
            for actions, chance in drawn:
                if not isinstance(actions, tuple | list) or tuple(actions) not in joints:
                    raise InvalidPolicy(
                        f"play, for {place}: expected an action's label for each player, such as "
                        f"{next(iter(joints))!r}, not {actions!r}"
                    )
                advised.append((joints[tuple(actions)], chance))
            lotteries = [
                [
                    (number(later, after), chance)
                    for after in transitions.indices[transitions.indptr[row] : transitions.indptr[row + 1]].tolist()
                    for later, chance in _lottery(
                        move(memory, label, actions, spaces.states[after]), f"move, for {place}"
                    )
                ]
                for row, actions in enumerate(joints, spaces.row_starts[state])
            ]
            counts.append(len(drawn))
            sizes += len(drawn) * [len(lottery) for lottery in lotteries]
            entries += len(drawn) * [entry for lottery in lotteries for entry in lottery]
        (played, chances), (targets, weights) = np.array(advised).T, np.array(entries).reshape(-1, 2).T
        return cls(
            spaces,
            [memory if spaces.num_states == 1 else (memory, spaces.states[state]) for memory, state in found],
            np.array([state for _, state in found]),
            Advice(starts_of(np.array(counts)), played.astype(np.int64), chances.copy()),
            sparse.csr_array(
                (weights.copy(), targets.astype(np.int64), starts_of(np.array(sizes))), (len(sizes), len(found))
            ),
            np.bincount(firsts, game.initial[game.initial > 0], len(found)),
            game,
        )

    @cached_property
    def cases(self) -> Cases:
        return list_cases(self.spaces, self.states, self.advice)

    @property
    def has_private_advice(self) -> bool:
        return len(self.advice.joints) > len(self.states)

    @cached_property
    def certificate(self) -> Certificate:
        """That of the product with the game, whose states are the nodes. See `unfold`."""
        if self.game is None:
            raise InvalidInput("this automaton was read without its game's rewards; use certify(game, automaton)")
        return certify(*self.unfold(self.game, "ce", self.initial))

    @property
    def value(self) -> np.ndarray:
        """(players,) from the start."""
        return self.certificate.value[: self.spaces.num_players]

    @property
    def gap(self) -> float:
        """The most that a player gains by deviating, from the start."""
        return self.certificate.gap

    @property
    def perfect_gap(self) -> float:
        """The most that a player gains by deviating, after any history."""
        return self.certificate.perfect_gap

    @property
    def first_states(self) -> np.ndarray:
        """(states,) the distribution of the state in which it starts."""
        return np.bincount(self.states, self.initial, self.spaces.num_states)

    def starting_from(self, distribution: np.ndarray) -> np.ndarray:
        """(nodes,) for this distribution of the first state, if it can start from there, and else `initial`."""
        own = self.first_states
        if distribution[own == 0].any():
            return self.initial
        return self.initial * np.divide(distribution, own, out=own, where=own > 0)[self.states]

    def require_concept(self, concept: str) -> None:
        require_choice("concept", concept, CONCEPTS)
        if concept == "stackelberg":
            raise InvalidPolicy("only a Markov policy can be certified as a Stackelberg equilibrium")
        if concept == "nash" and self.has_private_advice:
            raise InvalidPolicy('a Nash gap needs independent play, and this automaton gives private advice; use "ce"')

    def unfold(self, game: Game, concept: str, initial: np.ndarray | None = None) -> tuple[Game, Policy, str]:
        """The product game, in which the automaton is a stationary policy; that policy; and the concept that it needs.

        Public lotteries go into the transitions, since a deviator sees how they fall. If there is private advice, a
        last player without rewards picks it, so that the next node can depend on it.
        """
        require_game(game)
        self.spaces.require_same(game.spaces)
        self.require_concept(concept)
        cases, counts = self.cases, np.diff(self.advice.starts)
        choices = np.arange(len(self.advice.joints)) - self.advice.starts[:-1].repeat(counts)
        spaces = self._product_spaces(counts)
        places = spaces.row_starts[cases.nodes] + cases.joints * counts[cases.nodes] + choices[cases.advice]
        order, rewards = np.argsort(places), np.zeros((len(places), spaces.num_players))
        rewards[places, : game.num_players] = game.rewards[cases.rows]
        layer = make_layer(spaces, rewards, self._transitions(game)[order], terminating=game.can_terminate, copy=False)
        play = np.bincount(places[cases.starts[:-1] + self.advice.joints], self.advice.probabilities, len(places))
        initial = self.starting_from(game.initial) if initial is None else initial
        concept = "ce" if self.has_private_advice else "nash"
        discount = np.append(game.discount, game.discount[0])[: spaces.num_players]
        return (
            replace(game, layers=(layer,), discount=discount, initial=initial),
            Policy.correlated(spaces, play),
            concept,
        )

    def _product_spaces(self, counts: np.ndarray) -> Spaces:
        actions, players = self.spaces.actions[self.states], list(self.spaces.players)
        menus, menu_of = self.spaces.action_labels.menus, self.spaces.action_labels.menu_of[self.states]
        if self.has_private_advice:
            numbered = ActionLabels.numbered(counts)
            actions, menu_of = (
                np.column_stack([actions, counts]),
                np.column_stack([menu_of, len(menus) + numbered.menu_of]),
            )
            menus = (*menus, *numbered.menus)
            players.append("mediator" + "'" * sum(label_text(player).startswith("mediator") for player in players) * 2)
        return Spaces(actions, states=self.nodes, players=players, action_labels=ActionLabels(menus, menu_of))

    def _transitions(self, game: Game) -> sparse.csr_array:
        """(cases, nodes)"""
        moves, rows = self.moves, self.cases.rows
        require_table(len(rows), game.num_players, moves.nnz, copies=6)
        chances = game.transitions[rows.repeat(np.diff(moves.indptr)), self.states[moves.indices]] if moves.nnz else 0
        transitions = sparse.csr_array((moves.data * chances, moves.indices, moves.indptr), moves.shape)
        if (errors := abs(transitions.sum(axis=1) - game.transitions.sum(axis=1)[rows])).max() > 1e-9:
            row = game.spaces.describe_row(rows[errors.argmax()])
            raise InvalidPolicy(f"the automaton is for another game: it has no node for a state that can follow {row}")
        return transitions

    def begin(self, episodes: int, rng: np.random.Generator) -> np.ndarray:
        """The memory with which `episodes` episodes start."""
        return np.full(as_whole_number(episodes, "episodes", 0), -1)

    def act(
        self, step: int, states: np.ndarray, memory: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """One step of n episodes: the actions (n, players) in `states` (n,), and the memory if those are played."""
        states, lotteries = np.asarray(states), self._lotteries[np.asarray(memory)]
        episodes = np.arange(len(states)).repeat(np.diff(lotteries.indptr))
        chances = lotteries.data * (self.states[lotteries.indices] == states[episodes])
        if not (totals := np.bincount(episodes, chances, len(states))).all():
            state = self.spaces.describe_state(states[totals.argmin()])
            raise InvalidPolicy(f"the automaton has no node for {state} here; start it where it was made to start")
        possible = np.flatnonzero(chances)
        starts = np.searchsorted(possible, lotteries.indptr)
        drawn = draw_entries((chances / totals[episodes])[possible], starts[:-1], starts[1:] - 1, rng)
        nodes, advice = lotteries.indices[possible[drawn]], self.advice
        chosen = draw_entries(advice.probabilities, advice.starts[nodes], advice.starts[nodes + 1] - 1, rng)
        return self.spaces.split_joints(states, advice.joints[chosen]), self.cases.starts[chosen] + advice.joints[
            chosen
        ]

    def observe(self, memory: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The memory that `act` returned, once the players have played these `actions` (n, players) instead."""
        cases, actions = self.cases, np.asarray(actions)
        states = self.states[cases.nodes[memory]]
        counts = self.spaces.actions[states]
        if (
            actions.shape != counts.shape
            or actions.dtype.kind not in "iu"
            or ((actions < 0) | (actions >= counts)).any()
        ):
            raise InvalidInput(f"actions must have shape {counts.shape}, and be indices of the states' actions")
        return cases.starts[cases.advice[memory]] + self.spaces.join_actions(states, actions)

    @cached_property
    def _lotteries(self) -> sparse.csr_array:
        """`moves`, with the start as one more case."""
        return sparse.vstack([self.moves, sparse.csr_array(self.initial[None])], format="csr")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the automaton to a .zip file that `markovgames.load_policy` reads."""
        from markovgames.formats.files import save_policy

        save_policy(self, path)

    def describe(self) -> str:
        advice = "private advice" if self.has_private_advice else "pure actions"
        return f"{len(self.states):,} node{'s' * (len(self.states) != 1)}, {advice}"

    def summary(self, show: int = 8) -> Summary:
        """Its value and gaps, above the first `show` nodes of the path and of each player's punishment."""
        from markovgames.simulation.phases import summarize

        return summarize(self, show)

    def to_dict(self) -> dict[str, Any]:
        """Its value and gaps, and each node's play and moves. Labels appear as their text."""
        from markovgames.simulation.phases import document

        return document(self)

    def __repr__(self) -> str:
        return f"Automaton(states={self.spaces.num_states}, players={self.spaces.num_players}: {self.describe()})"


def _lottery(result: Any, place: str) -> list[tuple[Any, float]]:
    """The possible outcomes of what a user's function returned, with their probabilities."""
    if result is None:
        raise InvalidPolicy(f"{place}: the function returned None")
    if not isinstance(result, Mapping):
        return [(result, 1.0)]
    given = as_numbers(list(result.values()), f"{place}: the probabilities", InvalidPolicy)
    chances = normalise_runs(given, np.array([0, len(given)]), lambda _: place, InvalidPolicy)
    return [(outcome, chance) for outcome, chance in zip(result, chances.tolist(), strict=True) if chance > 0]
