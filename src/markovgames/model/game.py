"""A finite stochastic game, and the ways to build one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from markovgames.errors import InvalidGame, InvalidInput, require_choice
from markovgames.model import words
from markovgames.model.availability import join_steps
from markovgames.model.building.arrays import ArraysByState, rows_from_arrays
from markovgames.model.building.functions import Actions, Start, explore, start_distribution
from markovgames.model.building.outcomes import layer_from_outcomes
from markovgames.model.copies import Immutable
from markovgames.model.graph import state_edges, successors_first
from markovgames.model.labels import Labels, label_text
from markovgames.model.layer import Layer, Matrix, make_layer
from markovgames.model.noise import Bernoulli, Gaussian, Outcomes
from markovgames.model.objective import OBJECTIVES, Objective, Undiscounted, check_discount, make_objective
from markovgames.model.runs import frozen
from markovgames.model.spaces import LabelOptions, Spaces
from markovgames.model.summary import Summarized, Summary, by_player, players_note
from markovgames.model.targets import Targets, mark_targets, paying_at_targets
from markovgames.model.validation import ROUNDING, Faults, as_numbers, as_whole_number, normalise_runs
from markovgames.runtime.memory import format_bytes

if TYPE_CHECKING:
    import pandas as pd


class GameOptions(LabelOptions, total=False):
    """The keywords of `Game.from_rows`."""

    discount: ArrayLike
    horizon: int | None
    objective: str
    initial: ArrayLike | None
    terminating: bool
    noise: Bernoulli | Gaussian | None


class GameChanges(TypedDict, total=False):
    """The keywords of `Game.replace`."""

    discount: ArrayLike
    horizon: int | None
    objective: str
    initial: ArrayLike | None
    estimated: bool


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Game(Summarized, Immutable):
    """An immutable stochastic game. Build one with a `from_` method or `markovgames.load`.

    A row is a (state, joint action). Rows run state by state, with the last player's action fastest.
    A reward of −inf for a player, whatever the others do, removes that player's action. The other actions keep their
    labels, and the transitions of the removed rows are not read.

    The `from_` methods share these parameters.

    Parameters
    ----------
    discount : float or array_like, shape (players,)
        In [0, 1].
    horizon : int, optional
        The number of steps, or None for no end.
    objective : {"total", "average"}
        The sum of the discounted rewards, or the reward of a step in the long run. The average has no discount and no
        horizon.
    initial : array_like, shape (states,), optional
        The distribution of the first state; uniform by default.
    terminating : bool
        Whether probability missing from a row ends the game, rather than being an error.
    noise : Bernoulli or Gaussian, optional
        What simulation draws rewards from.
    states, players, action_labels : optional
        Labels, as for `Spaces`.
    """

    layers: tuple[Layer, ...]  # one for all steps, or one for each
    discount: np.ndarray  # (players,)
    horizon: int | None
    initial: np.ndarray  # (states,)
    estimated: bool  # whether the tables were sampled, so that gaps are estimates of the true game's
    objective_name: str

    def __init__(
        self,
        layers: Sequence[Layer],
        discount: ArrayLike = 1.0,
        horizon: int | None = None,
        initial: ArrayLike | None = None,
        estimated: bool = False,
        objective_name: str = "total",
    ) -> None:
        require_choice("objective", objective_name, OBJECTIVES)
        spaces = layers[0].spaces
        if horizon is not None:
            horizon = as_whole_number(horizon, "horizon", 1, InvalidGame)
        vars(self).update(
            layers=tuple(layers),
            discount=check_discount(discount, spaces),
            horizon=horizon,
            initial=check_initial(initial, spaces),
            estimated=bool(estimated),
            objective_name=objective_name,
        )
        objective = self.objective  # which refuses a game whose values are not defined
        for layer in layers:
            if layer.rescaled and not isinstance(objective, Undiscounted):
                layer.rescaled.require_harmless(objective.effective_horizon.max())

    @classmethod
    def from_rows(
        cls,
        actions: ArrayLike,
        rewards: ArrayLike,
        transitions: Matrix,
        *,
        discount: ArrayLike = 1.0,
        horizon: int | None = None,
        objective: str = "total",
        initial: ArrayLike | None = None,
        terminating: bool = False,
        noise: Bernoulli | Gaussian | None = None,
        **labels: Unpack[LabelOptions],
    ) -> Game:
        """A game from the three arrays of the model. The keywords are described under `Game`.

        Parameters
        ----------
        actions : array_like, shape (states, players)
            The numbers of actions.
        rewards : array_like, shape (rows, players)
            With one player, the shape may be (rows,).
        transitions : array_like or sparse matrix, shape (rows, states)
            The probabilities of the next state.

        Examples
        --------
        >>> Game.from_rows([[2], [1]], [5, 10, -1], [[0.5, 0.5], [0, 1], [0, 1]], discount=0.95)
        Game(states=2, players=1, rows=3, discount=0.95, horizon=None)
        """
        layer = make_layer(Spaces(actions, **labels), rewards, transitions, terminating=terminating, noise=noise)
        return cls([layer], discount, horizon, initial, objective_name=objective)

    @classmethod
    def from_arrays(cls, rewards: ArraysByState, transitions: ArraysByState, **options: Unpack[GameOptions]) -> Game:
        """A game from dense arrays for each state. The keywords are described under `Game`.

        Parameters
        ----------
        rewards : sequence of array_like
            Indexed as `rewards[state][player, a1, ..., am]`.
        transitions : sequence of array_like
            Indexed as `transitions[state][a1, ..., am, next state]`.
        """
        return cls.from_rows(*rows_from_arrays(rewards, transitions), **options)

    @classmethod
    def from_outcomes(
        cls,
        actions: ArrayLike,
        rows: ArrayLike,
        successors: ArrayLike,
        probabilities: ArrayLike,
        rewards: ArrayLike,
        *,
        discount: ArrayLike = 1.0,
        horizon: int | None = None,
        objective: str = "total",
        initial: ArrayLike | None = None,
        terminating: bool = False,
        **labels: Unpack[LabelOptions],
    ) -> Game:
        """A game from a list of outcomes, each with its own rewards. The keywords are described under `Game`.

        Parameters
        ----------
        actions : array_like, shape (states, players)
            The numbers of actions.
        rows, successors, probabilities : array_like, shape (outcomes,)
            Row `rows[k]` leads with `probabilities[k]` to state `successors[k]`, or to the end if that is -1.
        rewards : array_like, shape (outcomes, players)
            What each outcome pays.
        """
        layer = layer_from_outcomes(Spaces(actions, **labels), rows, successors, probabilities, rewards, terminating)
        return cls([layer], discount, horizon, initial, objective_name=objective)

    @classmethod
    def from_steps(
        cls,
        games: Iterable[Game],
        *,
        discount: ArrayLike | None = None,
        horizon: int | None = None,
        objective: str = "total",
        initial: ArrayLike | None = None,
    ) -> Game:
        """A time-varying game whose step h has the rewards and transitions of `games[h]`.

        Parameters
        ----------
        games : iterable of Game
            They have the same states and actions, but -inf may remove different ones. Their horizons play no part.
        discount, initial : optional
            By default, the first game's.
        horizon : int, optional
            If given, it must be the number of games.
        objective : str
            Only "total", since the game has a horizon.
        """
        games = list(games)
        if not games:
            raise InvalidGame("a time-varying game needs at least one step")
        for step, game in enumerate(games):
            if not isinstance(game, Game) or game.is_time_varying:
                raise InvalidGame(f"step {step} must be a Game that does not itself vary with time")
            if discount is None and (game.discount != games[0].discount).any():
                raise InvalidGame(f"steps 0 and {step} have different discounts; pass one as discount=")
        first = games[0]
        if horizon not in (None, len(games)):
            raise InvalidGame(f"a time-varying game's horizon is its number of steps, {len(games)}, not {horizon}")
        layers = join_steps([game.layers[0] for game in games])
        return cls(
            layers,
            first.discount if discount is None else discount,
            len(games),
            first.initial if initial is None else initial,
            any(game.estimated for game in games),
            objective,
        )

    @classmethod
    def from_function(
        cls,
        start: Start,
        actions: Actions,
        step: Callable[[Any, Any], Any],
        *,
        discount: ArrayLike = 1.0,
        horizon: int | None = None,
        objective: str = "total",
        terminating: bool = False,
        noise: Bernoulli | Gaussian | None = None,
        players: Iterable[Hashable] | None = None,
        batched: bool = False,
        max_states: int = 2_000_000,
    ) -> Game:
        """A game of the states that can be reached from `start`. Other keywords are described under `Game`.

        Parameters
        ----------
        start : state, list of states, or {state: probability}
            States are any hashable values.
        actions : sequence or callable
            A list of labels or a count for each player, or a function from a state to that.
        step : callable
            `step(state, actions)` returns `(rewards, next state)`, `(rewards, {next state: probability})` or a list
            of `Outcome`. A next state of None ends the game.
        batched : bool
            Whether the functions take arrays. States are then integers or tuples of d integers. `step` gets states
            (n,) or (n, d) and action indices (n, players). It returns rewards (n, players) and either next states like
            those it got, or k next states (n, k) or (n, k, d) and their probabilities (n, k); a row of zeros ends the
            game. A function `actions` gets states and returns counts (n, players).
        max_states : int
            Finding more states than this raises `TooLarge`.
        """
        from markovgames.model.building.batched import explore_in_batches

        starts = start_distribution(start)
        max_states = as_whole_number(max_states, "max_states", 1)
        layer = (explore_in_batches if batched else explore)(
            starts,
            actions,
            step,
            players=players,
            terminating=terminating,
            noise=noise,
            max_states=max_states,
        )
        initial = np.zeros(layer.spaces.num_states)
        initial[: len(starts)] = as_numbers(list(starts.values()), "the start probabilities", InvalidGame)
        return cls([layer], discount, horizon, initial, objective_name=objective)

    def replace(self, **changes: Unpack[GameChanges]) -> Game:
        """The same game with another `discount`, `horizon`, `objective`, `initial` or `estimated`.

        It shares this one's arrays. `objective="average"` drops the discount and the horizon, and a new discount or
        horizon brings back the total.
        """
        fields: dict[str, Any] = dict(changes)
        is_summed = fields.get("horizon") is not None or "discount" in fields
        name = fields.pop("objective", "total" if is_summed else self.objective_name)
        if name == "average":
            fields = {"discount": 1.0, "horizon": None} | fields
        return replace(self, objective_name=name, **fields)

    def reaching(self, targets: Targets, player: int = 0) -> Game:
        """The game in which `player` maximises the chance of ever being in a target state, and the others minimise it.

        A target pays `player` 1 and the others −1, and ends play. Nothing else pays and nothing is discounted, so the
        player's value is the probability. A horizon of n allows n moves, and so becomes n + 1.

        Parameters
        ----------
        targets : iterable of labels, boolean array of shape (states,), or callable
            The target states. A function gets each state's label.
        player : int
            The index of the player who wants to get there.

        Examples
        --------
        >>> walk = Game.from_rows([[1]] * 3, [0, 0, 0], [[0.5, 0.2, 0.3], [0, 1, 0], [0, 0, 1]], discount=0.9)
        >>> walk.reaching([2]).rewards.ravel()
        array([0., 0., 1.])
        """
        return self._with_targets(targets, player, 1.0)

    def avoiding(self, targets: Targets, player: int = 0) -> Game:
        """As `reaching`, but the target costs `player` 1. Its chance of staying safe for ever is 1 plus its value."""
        return self._with_targets(targets, player, -1.0)

    def _with_targets(self, targets: Targets, player: int, prize: float) -> Game:
        prizes = np.where(np.arange(self.num_players) == self.spaces.check_player(player), prize, -prize)
        marks = mark_targets(self.spaces, targets)
        steps = (*self.layers, self.layers[-1]) if self.is_time_varying else self.layers
        if self.spaces.available is not None:
            (spaces := copy(self.spaces)).available = frozen(self.spaces.available[[*range(len(self.layers)), -1]])
            steps = tuple(replace(layer, spaces=spaces) for layer in steps)
        layers = [paying_at_targets(layer, marks, prizes) for layer in steps]
        return Game(layers, 1.0, self.horizon and self.horizon + 1, self.initial, self.estimated)

    def from_start(self, table: np.ndarray) -> np.ndarray:
        """The mean of (states, players) numbers under `initial`. States in which play cannot start may be infinite."""
        with np.errstate(invalid="ignore"):
            mean = self.initial @ table
            return mean if np.isfinite(mean).all() else self.initial[self.initial > 0] @ table[self.initial > 0]

    def save(self, path: str | PathLike[str], *, drop: Iterable[str] = (), layout: str | None = None) -> None:
        """Write a file that `markovgames.load` reads.

        Parameters
        ----------
        path : str or path-like
            Its suffix chooses the format: .zip, which holds everything, .csv, .tsv, .xlsx, .dta, .nfg or .umb.
        drop : iterable of str
            What the other formats may leave out: "labels", "noise", "estimated", "horizon" or "objective".
        layout : str, optional
            For a table, "to_state", "phi", or "sgamesolver" for one that sgamesolver is sure to read as the same game.
            For .nfg, "payoff", "outcome" or "counts".
        """
        from markovgames.formats.files import save_game

        save_game(self, path, drop=drop, layout=layout)

    def to_frame(self, *, drop: Iterable[str] = (), layout: str | None = None) -> pd.DataFrame:
        """The game table, which `markovgames.load` reads. The options are those of `save`."""
        from markovgames.formats.files import game_to_frame

        return game_to_frame(self, drop=drop, layout=layout)

    @cached_property
    def spaces(self) -> Spaces:
        return self.layers[0].spaces

    @cached_property
    def num_states(self) -> int:
        return self.spaces.num_states

    @cached_property
    def num_players(self) -> int:
        return self.spaces.num_players

    @cached_property
    def num_rows(self) -> int:
        return self.spaces.num_rows

    @property
    def states(self) -> Labels:
        return self.spaces.states

    @property
    def players(self) -> Labels:
        return self.spaces.players

    @property
    def actions(self) -> np.ndarray:
        """(states, players) numbers of actions."""
        return self.spaces.actions

    @property
    def rewards(self) -> np.ndarray:
        """(rows, players) mean rewards."""
        return self._only_layer().rewards

    @property
    def transitions(self) -> sparse.csr_array:
        """(rows, states) probabilities."""
        return self._only_layer().transitions

    @cached_property
    def is_time_varying(self) -> bool:
        return len(self.layers) > 1

    @cached_property
    def can_terminate(self) -> bool:
        return any(layer.can_terminate for layer in self.layers)

    @cached_property
    def num_ending_rows(self) -> int:
        """How many of the `num_rows` rows can end the game, with any probability and at any step."""
        ones = np.ones(self.num_states)
        ending = [layer.transitions @ ones < 1 - ROUNDING for layer in self.layers if layer.can_terminate]
        return int(np.any(ending, axis=0).sum())

    @cached_property
    def is_constant_sum(self) -> bool:
        """Whether the players' values add up to the same amount under every policy, but for rounding."""
        if self.discount.min() != self.discount.max():
            return False
        tolerance, ones = 1e-14 * np.abs(self.objective.reward_range).max(axis=0).sum(), np.ones(self.num_players)
        must_be_zero = self.objective.can_terminate and self.horizon != 1 and self.discount[0] > 0
        for layer in self.layers:
            totals = layer.rewards @ ones
            if (error := abs(totals).max() if must_be_zero else np.ptp(totals)) > tolerance:
                return False
            if error > 0:  # the rounding of huge rewards must not hide what small ones add up to
                sizes = abs(layer.rewards) @ ones
                errors = abs(totals - (0 if must_be_zero else totals[sizes.argmin()]))
                if (errors > 1e-11 * np.maximum(sizes, np.quantile(sizes[sizes > 0], 0.1, method="higher"))).any():
                    return False
        return True

    @property
    def nbytes(self) -> int:
        return sum({id(layer.rewards): layer.nbytes for layer in self.layers}.values())

    @cached_property
    def largest_layer(self) -> int:
        """The most rows and transition entries in one step, to which the time of a backup is proportional."""
        return self.num_rows + max(layer.transitions.nnz for layer in self.layers)

    @cached_property
    def objective(self) -> Objective:
        return make_objective(self.layers, self.discount, self.horizon, self.objective_name)

    @cached_property
    def backward_order(self) -> np.ndarray:
        """The states, each after all its successors except where that closes a cycle."""
        order = self.objective.order
        return order if len(order) else successors_first(*state_edges(self._only_layer()))

    @property
    def has_unbounded_rewards(self) -> bool:
        return any(isinstance(layer.noise, Gaussian) for layer in self.layers)

    def possible_rewards(self) -> np.ndarray:
        """(2, players) the least and most that a step can pay. Gaussian rewards have no bounds, so means stand in."""
        ends = []
        for layer in self.layers:
            noise = layer.noise
            table = noise.rewards if isinstance(noise, Outcomes) and len(noise.rewards) else layer.rewards
            ends += [table.min(axis=0), table.max(axis=0)]
            if isinstance(noise, Bernoulli):
                ends += [np.full(self.num_players, noise.low), np.full(self.num_players, noise.high)]
            elif isinstance(noise, Outcomes) and layer.can_terminate:
                ends.append(np.zeros(self.num_players))
        return np.array([np.min(ends, axis=0), np.max(ends, axis=0)])

    def layer(self, step: int = 0) -> Layer:
        """The rewards and transitions of a step."""
        return self.layers[self.check_step(step) if self.is_time_varying else 0]

    def check_step(self, step: int) -> int:
        if as_whole_number(step, "step", 0) >= (self.horizon or np.inf):
            raise InvalidInput(f"there is no step {step}: the horizon is {self.horizon}, and steps count from 0")
        return int(step)

    def sample(
        self, state: int, actions: Sequence[int], rng: np.random.Generator, step: int = 0
    ) -> tuple[np.ndarray, int | None]:
        """Play one joint action: the rewards drawn, and the next state, or None if the game ends."""
        rewards, successors = self.layer(step).draw(np.array([self.spaces.row(state, actions)]), rng)
        return rewards[0], int(successors[0]) if successors[0] >= 0 else None

    def _only_layer(self) -> Layer:
        if self.is_time_varying:
            raise InvalidInput("this game varies with time: use game.layer(step).rewards and .transitions")
        return self.layers[0]

    def summary(self) -> Summary:
        """The game's size and kind, and each player's actions and rewards, as `print` and Jupyter show them."""
        entries = sum(layer.transitions.nnz for layer in self.layers)
        size = [words.counted(self.num_rows, "row"), words.counted(entries, "transition"), format_bytes(self.nbytes)]
        states = words.listed([words.name(state) for state in self.states[: words.MOST_LISTED]], self.num_states)
        facts = [
            ("Game", words.game_line(self)),
            ("Kind", words.game_kind(self)),
            ("Size", ", ".join(size)),
            ("States", ", ".join(states)),
        ]
        table = [["player", "actions", "rewards", "default eps, at most"]]
        for player, counts in enumerate(self.actions.T[: words.MOST_PLAYERS]):
            rewards = np.array([end(layer.rewards[:, player]) for layer in self.layers for end in (np.min, np.max)])
            eps = self.objective.default_eps[player]
            table.append([words.name(self.players[player]), words.span(counts), words.span(rewards), f"{eps:.3g}"])
        return Summary(facts + players_note(self.spaces), [table])

    def to_dict(self) -> dict[str, Any]:
        """The game's size and kind, as `markovgames info --json` prints them. Labels appear as their text."""
        spaces = self.spaces
        return {
            "states": self.num_states,
            "players": [label_text(player) for player in self.players],
            "rows": self.num_rows,
            "transitions": sum(layer.transitions.nnz for layer in self.layers),
            "most_actions": by_player(spaces, spaces.most_actions),
            "discount": by_player(spaces, self.discount),
            "horizon": self.horizon,
            "objective": self.objective_name,
            "time_varying": self.is_time_varying,
            "can_terminate": self.can_terminate,
            "ending_rows": self.num_ending_rows,
            "estimated": self.estimated,
            "turn_based": spaces.is_turn_based,
            "constant_sum": self.is_constant_sum,
            "default_eps": by_player(spaces, self.objective.default_eps),
            "bytes": self.nbytes,
        }

    def __repr__(self) -> str:
        discount = self.discount[0] if self.discount.min() == self.discount.max() else self.discount.tolist()
        terms = f"discount={discount}, horizon={self.horizon}"
        terms = terms if self.objective_name == "total" else f"objective={self.objective_name!r}"
        return f"Game(states={self.num_states}, players={self.num_players}, rows={self.num_rows}, {terms})"


def check_initial(initial: ArrayLike | None, spaces: Spaces) -> np.ndarray:
    if initial is None:
        return frozen(np.full(spaces.num_states, 1 / spaces.num_states))
    given = as_numbers(initial, "initial", InvalidGame)
    if given.shape != (spaces.num_states,):
        raise InvalidGame(
            f"initial must be a probability for each of the {spaces.num_states:,} states, not shape {given.shape}"
        )
    faults = Faults(InvalidGame)
    faults.add_where(
        ~(given >= -1e-12),
        lambda state: f"initial: the probability of {spaces.describe_state(state)} is {given[state]:g}",
    )
    faults.raise_any()
    return frozen(normalise_runs(given, np.array([0, len(given)]), lambda _: "initial", InvalidGame))
