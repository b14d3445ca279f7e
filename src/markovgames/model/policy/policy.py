"""A Markov policy: what the players do together at each step and state."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidInput, InvalidPolicy, TooLarge
from markovgames.model.policy.mixtures import Mixtures, describe_cell
from markovgames.model.policy.strategies import Strategies, flatten_strategies
from markovgames.model.policy.supports import Supports, list_entries, listed_arrays
from markovgames.model.runs import ranges, starts_of
from markovgames.model.spaces import Spaces
from markovgames.model.validation import Faults, as_numbers, as_whole_number, normalise_runs

if TYPE_CHECKING:
    import pandas as pd

_LARGEST_JOINT = 1 << 26


class HasSpaces(Protocol):
    @property
    def spaces(self) -> Spaces: ...


def spaces_of(game: HasSpaces | Spaces) -> Spaces:
    if not isinstance(spaces := getattr(game, "spaces", game), Spaces):
        raise InvalidInput(f"expected a Game, a Simulator or Spaces, not {type(game).__name__}")
    return spaces


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A distribution over joint actions for each step and state. The last step repeats for ever.

    `valid_for` is None unless an endless game was cut short. Then the policy grows myopic toward the cut, and may be
    played for this many steps only. A solver's is an equilibrium from each of them; a learner's lasts one episode.
    """

    play: Supports | Mixtures
    valid_for: int | None = None

    @classmethod
    def uniform(cls, game: HasSpaces | Spaces) -> Policy:
        """Every player picks among its available actions at random."""
        spaces = spaces_of(game)
        sizes, available = spaces.actions.ravel(), spaces.available
        if available is None:
            return cls.from_marginals(spaces, np.repeat(1 / sizes, sizes))
        counts = np.add.reduceat(available, spaces.action_starts[:-1], axis=1, dtype=np.int64)
        return cls.from_marginals(spaces, available / counts.repeat(sizes, axis=1))

    @classmethod
    def product(cls, game: HasSpaces | Spaces, strategies: Strategies) -> Policy:
        """Independent play.

        Parameters
        ----------
        game : Game, Simulator or Spaces
        strategies : nested sequence or array
            `strategies[state][player]` is a distribution over that player's actions. Arrays may be padded with NaN or
            0. An extra first axis gives one such table for each step.
        """
        return cls.from_marginals(game, flatten_strategies(spaces_of(game), strategies))

    @classmethod
    def from_marginals(cls, game: HasSpaces | Spaces, marginals: ArrayLike) -> Policy:
        """Independent play, from one flat array.

        Parameters
        ----------
        game : Game, Simulator or Spaces
        marginals : array_like, shape (entries,) or (steps, entries)
            A probability for each state, player and action, in that order.
        """
        spaces = spaces_of(game)
        flat = np.atleast_2d(as_numbers(marginals, "marginals", InvalidPolicy))
        components = np.ones((len(flat), spaces.num_states), np.int64)
        return cls(Mixtures.checked(spaces, components, np.ones(components.size), flat.ravel()))

    @classmethod
    def mixture(cls, game: HasSpaces | Spaces, weights: ArrayLike, components: Iterable[Strategies]) -> Policy:
        """At each visit, draw one of `components` in secret, and play it independently.

        Parameters
        ----------
        game : Game, Simulator or Spaces
        weights : array_like, shape (components,), (states, components) or (steps, states, components)
            The probability of each component.
        components : iterable
            Each is like the `strategies` of `product`.
        """
        spaces = spaces_of(game)
        tables = [flatten_strategies(spaces, component) for component in components]
        given = as_numbers(weights, "weights", InvalidPolicy)
        try:
            steps = max(len(given) if given.ndim == 3 else 1, *map(len, tables))
            spread = np.broadcast_to(given, (steps, spaces.num_states, len(tables)))
            stacked = np.hstack([np.broadcast_to(table, (steps, table.shape[1])) for table in tables])
        except (TypeError, ValueError):
            raise InvalidPolicy(
                f"weights of shape {given.shape} and components of {[len(table) for table in tables]} steps do not "
                f"fit {spaces.num_states:,} states"
            ) from None
        places = spaces.action_starts[:: spaces.num_players]
        by_state = ranges(
            (places[:-1, None] + places[-1] * np.arange(len(tables))).ravel(),
            np.diff(places).repeat(len(tables)),
        )
        return cls(
            Mixtures.checked(
                spaces, np.full(spread.shape[:2], len(tables)), spread.flatten(), stacked[:, by_state].ravel()
            )
        )

    @classmethod
    def correlated(cls, game: HasSpaces | Spaces, probabilities: ArrayLike) -> Policy:
        """Any joint distribution in each state.

        Parameters
        ----------
        game : Game, Simulator or Spaces
        probabilities : array_like, shape (rows,) or (steps, rows)
            The probability of each row in its state.
        """
        spaces = spaces_of(game)
        table = np.atleast_2d(as_numbers(probabilities, "probabilities", InvalidPolicy))
        if table.shape[1:] != (spaces.num_rows,) or len(table) == 0:
            raise InvalidPolicy(
                f"probabilities must have shape ({spaces.num_rows},) or (steps, {spaces.num_rows}), not "
                f"{np.shape(probabilities)}"
            )
        cells = starts_of(np.tile(np.diff(spaces.row_starts), len(table)))
        flat = normalise_runs(table.ravel(), cells, lambda cell: describe_cell(spaces, cell, len(table)), InvalidPolicy)
        entries = np.flatnonzero(flat)
        starts = np.searchsorted(entries, cells)
        joints = entries - np.repeat(cells[:-1], np.diff(starts))
        return cls(Supports(spaces, listed_arrays(spaces.num_states, starts, joints, flat[entries])))

    @classmethod
    def pure(cls, game: HasSpaces | Spaces, actions: ArrayLike) -> Policy:
        """Play without randomness.

        Parameters
        ----------
        game : Game, Simulator or Spaces
        actions : array_like of int, shape (states, players) or (steps, states, players)
            The index of each player's action.
        """
        spaces = spaces_of(game)
        table = np.asarray(actions)
        if (
            table.ndim not in (2, 3)
            or table.shape[-2:] != spaces.actions.shape
            or table.dtype.kind not in "iu"
            or not table.size
        ):
            raise InvalidPolicy(
                f"actions must be integers of shape {spaces.actions.shape}, with or without a first axis of steps"
            )
        faults = Faults(InvalidPolicy)
        faults.add_where(
            (table < 0) | (table >= spaces.actions),
            lambda cell: f"{spaces.describe_choice(cell % spaces.actions.size)}: there is no action {table.flat[cell]}",
        )
        faults.raise_any()
        cells = table.reshape(-1, spaces.actions.size).astype(np.int64) + spaces.action_starts[:-1]
        marginals = np.zeros((len(cells), spaces.action_starts[-1]))
        np.put_along_axis(marginals, cells, 1.0, axis=1)
        return cls.from_marginals(spaces, marginals)

    @property
    def spaces(self) -> Spaces:
        return self.play.spaces

    @property
    def num_steps(self) -> int:
        return self.play.num_steps

    @property
    def is_stationary(self) -> bool:
        return self.num_steps == 1

    @cached_property
    def is_correlated(self) -> bool:
        """Whether play anywhere differs from the product of its marginals."""
        return self.play.is_correlated()

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.play.arrays)

    def joint(self, state: int, step: int = 0) -> np.ndarray:
        """The probability of each joint action, with one axis for each player."""
        size = self.spaces.joint_counts[self.spaces.check_state(state)]
        if size > _LARGEST_JOINT:
            raise TooLarge(
                f"{self.spaces.describe_state(state)} has {size:.3g} joint actions, above the limit of "
                f"{_LARGEST_JOINT:,}; use marginal or sample"
            )
        return self.play.joint(state, self._stored_step(step))

    def marginal(self, state: int, player: int, step: int = 0) -> np.ndarray:
        """The probability of each of one player's actions."""
        return self.play.marginal(
            self.spaces.check_state(state), self.spaces.check_player(player), self._stored_step(step)
        )

    def marginals(self, step: int = 0) -> np.ndarray:
        """Every marginal, in one flat array: by state, player and action."""
        return self.play.marginals(self._stored_step(step))

    def sample(self, state: int, rng: np.random.Generator, step: int = 0) -> tuple[int, ...]:
        """One action for each player."""
        return self.play.sample(self.spaces.check_state(state), rng, self._stored_step(step))

    def entries(self, step: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(starts, joints, probabilities): state s plays the joint actions `joints[starts[s]:starts[s + 1]]`."""
        arrays = self.play.supports(step := self._stored_step(step))
        return list_entries(arrays, arrays.choices[min(step, len(arrays.choices) - 1)])

    def to_frame(self) -> pd.DataFrame:
        """A row for each joint action played, with columns step, state, `a_<player>` and probability."""
        from markovgames.model.policy.frames import joint_frame

        return joint_frame(self.play)

    def marginal_frame(self) -> pd.DataFrame:
        """A row for each action of each player, with columns step, state, player, action and probability."""
        from markovgames.model.policy.frames import marginal_frame

        return marginal_frame(self.play)

    def save(self, path: str | PathLike[str], *, layout: str | None = None) -> None:
        """Write a file that `markovgames.load_policy` reads. A table's `layout` is "joint" or "marginal"."""
        from markovgames.formats.files import save_policy

        save_policy(self, path, layout=layout)

    def describe(self) -> str:
        timing = "stationary" if self.is_stationary else f"nonstationary ({self.num_steps:,} steps)"
        return f"{timing}, {'correlated' if self.is_correlated else 'not correlated'}"

    def _stored_step(self, step: int) -> int:
        return min(as_whole_number(step, "step", 0), self.num_steps - 1)

    def __repr__(self) -> str:
        return f"Policy(states={self.spaces.num_states}, players={self.spaces.num_players}: {self.describe()})"
