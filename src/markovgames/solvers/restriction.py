"""A game with only some of its states or actions, and the way back from its policies to the whole game's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from markovgames.errors import NotConverged
from markovgames.model.game import Game
from markovgames.model.layer import Layer, make_layer
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import Supports, support_arrays
from markovgames.model.runs import ranges, starts_of
from markovgames.model.spaces import Spaces
from markovgames.solvers.accuracy import Target
from markovgames.solvers.solution import Request, Solution


class Restriction:
    """`entries` marks the kept actions, by state and player. A state keeps some of each player's, or none at all."""

    def __init__(self, whole: Game, entries: np.ndarray) -> None:
        self._whole, self.entries, spaces = whole, entries, whole.spaces
        counts = np.add.reduceat(entries, spaces.action_starts[:-1], dtype=np.int64).reshape(spaces.actions.shape)
        self._states = counts[:, 0] > 0
        self._rows = np.flatnonzero(spaces.rows_within(entries))
        self._spaces = spaces.with_only(entries) if self._states.all() else Spaces(counts[self._states])

    @classmethod
    def of_states(cls, whole: Game, states: np.ndarray, orbits: np.ndarray | None) -> Restriction:
        """Keeps the mask `states`, and all that `orbits` makes equal to them."""
        entries = states.repeat(whole.actions.sum(axis=1))
        return cls(whole, entries if orbits is None else np.bincount(orbits, entries)[orbits] > 0)

    def game(self, values: np.ndarray | None = None, cap: np.ndarray | None = None, keeps_sum: bool = True) -> Game:
        """Moving to a state that is left out ends play, and pays its centred `values`. Rewards stay within ±`cap`."""
        whole, objective = self._whole, self._whole.objective

        def restrict(layer: Layer) -> Layer:
            rewards, transitions = layer.rewards[self._rows], layer.transitions[self._rows]
            if values is not None and cap is not None:
                exits = transitions @ (values * ~self._states[:, None])
                rewards = (rewards - objective.centre + objective.stationary_form[1] * exits).clip(-cap, cap)
                transitions = transitions[:, self._states]
                if keeps_sum and whole.num_players == 2 and whole.is_constant_sum:
                    rewards[:, 1] = -rewards[:, 0]
            return make_layer(self._spaces, rewards, transitions, terminating=True, copy=False)

        initial = whole.initial if self._states.all() else None
        return Game(
            [restrict(layer) for layer in whole.layers], whole.discount, whole.horizon, initial, whole.estimated
        )

    def request(self, request: Request, game: Game, eps: np.ndarray | None) -> Request:
        start, orbits = request.start, request.orbits
        if start is not None:  # a start that plays nothing but what is left out becomes uniform
            start, firsts = start[self.entries] + 1e-300, self._spaces.action_starts[:-1]
            start /= np.add.reduceat(start, firsts).repeat(self._spaces.actions.ravel())
            start *= start > 1e-200
        if orbits is not None:
            orbits = (self.entries.cumsum() - 1)[orbits[self.entries]]
        return request._replace(game=game, target=Target(game, eps), start=start, orbits=orbits)

    def lift(self, solution: Solution) -> Solution:
        """A solution of a game with all the states, as one of the whole game."""
        spaces, policy = self._whole.spaces, solution.policy
        firsts, pure = spaces.row_starts[:-1], np.arange(spaces.most_joints)
        choices, count = np.empty((policy.num_steps, spaces.num_states), np.uint32), len(pure)
        mixed = [(np.ones_like(pure), pure, np.ones(len(pure)))]
        for step in range(policy.num_steps):
            starts, joints, probabilities = policy.entries(step)
            sizes = np.diff(starts)
            joints = self._rows[joints + self._spaces.row_starts[:-1].repeat(sizes)] - firsts.repeat(sizes)
            states = np.flatnonzero(sizes > 1)
            choices[step], choices[step, states] = joints[starts[:-1]], count + np.arange(len(states))
            places, count = ranges(starts[states], sizes[states]), count + len(states)
            mixed.append((sizes[states], joints[places], probabilities[places]))
        sizes, joints, probabilities = map(np.concatenate, zip(*mixed, strict=True))
        play = Supports(spaces, support_arrays(choices, starts_of(sizes), joints, probabilities))
        return replace(solution, game=self._whole, policy=Policy(play, policy.valid_for))

    @contextmanager
    def lifting_failure(self) -> Iterator[None]:
        try:
            yield
        except NotConverged as failure:
            raise NotConverged(str(failure), self.lift(failure.solution)) from None

    def merge(self, inside: Policy, outside: Policy) -> Policy:
        """The stationary policy that plays `inside` in the states that are kept."""
        probabilities = _row_probabilities(outside)
        probabilities[self._rows] = _row_probabilities(inside)
        return Policy.correlated(self._whole, probabilities)


def _row_probabilities(policy: Policy) -> np.ndarray:
    starts, joints, probabilities = policy.entries()
    rows = joints + policy.spaces.row_starts[:-1].repeat(np.diff(starts))
    return np.bincount(rows, probabilities, policy.spaces.num_rows)
