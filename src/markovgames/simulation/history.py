"""V-learning's output, which depends on the history of play."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from markovgames.model.runs import starts_of
from markovgames.model.sampler import draw_entries
from markovgames.model.spaces import Spaces
from markovgames.model.validation import as_whole_number

if TYPE_CHECKING:
    from markovgames.certificate.gap import MeasuredGap
    from markovgames.model.game import Game


@dataclass(frozen=True, eq=False, repr=False)
class HistoryPolicy:
    """Replays a record of learning, under a pointer that the players share.

    The pointer starts after the last episode. In a (step, state) with t visits before the pointer, draw visit i with
    V-learning's weight αᵢ·∏(1 − αⱼ) over i < j ≤ t, play the strategies of that visit, and move the pointer to it.
    If t is 0, and after `num_steps`, play uniformly from then on.
    """

    spaces: Spaces
    num_steps: int
    cells: np.ndarray  # (visits,) step × states + state, in the order of play
    strategies: np.ndarray  # flat float32: by visit, player and action

    @cached_property
    def places(self) -> np.ndarray:
        """(visits + 1,) each visit's place in `strategies`."""
        return starts_of(self.spaces.actions.sum(axis=1)[self.cells % self.spaces.num_states])

    @cached_property
    def _keys(self) -> np.ndarray:
        """cell × (visits + 1) + visit, sorted."""
        return np.sort(self.cells * (len(self.cells) + 1) + np.arange(len(self.cells)))

    @cached_property
    def _log_survival(self) -> np.ndarray:
        """The chance of drawing one of the first i among t visits is exp(entry i − 1 less entry t − 1)."""
        earlier = np.arange(1, np.bincount(self.cells).max())
        return np.concatenate([[0], np.cumsum(np.log1p((self.num_steps + 1) / earlier))])

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes + self.strategies.nbytes

    def begin(self, episodes: int, rng: np.random.Generator) -> np.ndarray:
        """The pointers with which `episodes` episodes start."""
        return np.full(as_whole_number(episodes, "episodes", 0), len(self.cells))

    def act(
        self, step: int, states: np.ndarray, pointers: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """One step of n episodes: the actions (n, players) in `states` (n,), and the new pointers."""
        counts, stride = self.spaces.actions[states], len(self.cells) + 1
        lowest = (step * self.spaces.num_states + np.asarray(states, np.int64)) * stride
        first = np.searchsorted(self._keys, lowest)
        earlier = np.searchsorted(self._keys, lowest + pointers) - first
        known = np.flatnonzero(earlier)
        levels = self._log_survival[earlier[known] - 1] - rng.exponential(size=len(known))
        visits = self._keys[first[known] + np.searchsorted(self._log_survival, levels)] % stride

        actions, pointers, sizes = rng.integers(counts), np.zeros(len(counts), np.int64), counts[known]
        stops = (self.places[visits, None] + sizes.cumsum(axis=1)).ravel()
        firsts = stops - sizes.ravel()
        actions[known] = (draw_entries(self.strategies, firsts, stops - 1, rng) - firsts).reshape(sizes.shape)
        pointers[known] = visits
        return actions, pointers

    def bound(self, game: Game) -> MeasuredGap:
        """Evaluate the policy against a deviator who is shown the pointer.

        Parameters
        ----------
        game : Game
            With the policy's states and actions, and its number of steps or no horizon.

        Returns
        -------
        MeasuredGap
            The exact `value`, and upper bounds on the CCE `gap` and on `player_gaps`.
        """
        from markovgames.certificate.history_bound import bound_gap

        return bound_gap(game, self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the policy to a file that `markovgames.load_policy` reads."""
        from markovgames.formats.files import save_policy

        save_policy(self, path)

    def describe(self) -> str:
        return f"history-dependent ({self.num_steps:,} steps, {len(self.cells):,} recorded visits), correlated"

    def __repr__(self) -> str:
        return f"HistoryPolicy(states={self.spaces.num_states}, players={self.spaces.num_players}: {self.describe()})"
