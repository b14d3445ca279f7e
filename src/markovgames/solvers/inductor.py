"""Running backups on threads, and gathering their stage answers into a policy."""

from array import array
from functools import reduce
from typing import NamedTuple

import numpy as np

from markovgames.errors import TooLarge
from markovgames.model.layer import LayerArrays
from markovgames.model.objective import TotalReward, annuity
from markovgames.model.policy.supports import Supports, list_entries, listed_arrays, support_arrays
from markovgames.model.runs import frozen, starts_of
from markovgames.runtime.memory import require_memory
from markovgames.runtime.threads import Sweeper, Tickets
from markovgames.solvers.backups import SUPPLIED, Induction, Mixed, collect, sweep, sweep_one_player
from markovgames.solvers.solution import Request
from markovgames.stage.gini import GiniRule, new_gini_rule
from markovgames.stage.linear import LinearRule, new_linear_rule
from markovgames.stage.matrix_game import Stage, new_stage
from markovgames.stage.program import new_hints
from markovgames.stage.simplex import row_capacity

_OWN_ORDER = frozen(np.empty(0, np.uint32))
_MOST_CELLS = 2**31
# Rows × sweeps in one call: the mixed answers' buffer must have room for all.
_MOST_BUFFERED = 1 << 18


_Buffers = tuple[Stage, LinearRule | None, GiniRule | None]
# The last small job's buffers, for the next of its kind: making them is a fifth of a small solve.
_spare_buffers: dict[tuple[object, ...], _Buffers] = {}
_LARGEST_SPARE = 100


class _Worker(NamedTuple):
    stage: Stage
    linear: LinearRule | None
    gini: GiniRule | None
    regrets: np.ndarray
    fallbacks: list[int]  # the size of each answer that the fallback solver gave


class Inductor:
    """Up to `steps` backups of a game, each stage within `tolerances` (players,) of equilibrium.

    An acyclic game is backed up once, in place, with successors first.
    """

    def __init__(self, request: Request, steps: int, tolerances: np.ndarray) -> None:
        self._request, self._tolerances, self._steps = request, tolerances, steps
        self._game = game = request.game
        self.done = 0
        self._require_policy(4 * steps * game.num_states)
        first_mixed = game.spaces.most_joints
        self._induction = Induction(
            game.discount,
            game.objective.centre,
            game.backward_order if isinstance(game.objective, TotalReward) else _OWN_ORDER,
            np.zeros((1 if isinstance(game.objective, TotalReward) else 2, game.num_states, game.num_players)),
            np.empty((steps, game.num_states), np.uint32),
            first_mixed,
        )
        # Arrays from the standard library grow in place, so the policy never exists twice.
        self._starts, self._joints = array("q", range(first_mixed + 1)), array("I", range(first_mixed))
        self._probabilities = array("d", [1.0]) * first_mixed
        self._constraints = sum(
            count * (count - 1 if request.concept == "ce" else 1) for count in game.spaces.most_actions
        )
        self._one_player = game.num_players == 1 and request.select != "gini"
        self._workers: dict[int, _Worker] = {}
        self._buffer_kind = (game.spaces.most_actions, first_mixed, request.concept, request.select)
        self._checked_at = 0
        row_starts = (
            starts_of(np.diff(game.spaces.row_starts)[game.backward_order])
            if isinstance(game.objective, TotalReward)
            else game.spaces.row_starts
        )
        self._sweeper = Sweeper(
            row_starts, self._worst_seconds(), 1 if isinstance(game.objective, TotalReward) else request.threads
        )
        self._most_sweeps = steps
        if not self._one_player:
            rows, states = game.num_rows, game.num_states
            self._most_sweeps = sweeps = min(steps, max(1, _MOST_BUFFERED // rows))
            self._mixed = Mixed(
                np.empty(sweeps * rows, np.uint32),
                np.empty(sweeps * rows),
                np.empty(sweeps * states, np.int64),
            )
            # A few large states must not make every state's hint large.
            width = min(row_capacity(self._constraints, first_mixed) - 2, 8 + 2 * rows // states)
            self._hints = new_hints(states, width if steps > 1 and not game.spaces.is_turn_based else 1)

    def __enter__(self) -> "Inductor":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._sweeper.__exit__()
        if failure is None and 0 in self._workers and self._induction.first_mixed <= _LARGEST_SPARE:
            _spare_buffers.clear()
            _spare_buffers[self._buffer_kind] = self._workers[0][:3]

    @property
    def values(self) -> np.ndarray:
        """(states, players) after the backups so far, with rewards centred."""
        return self._induction.values[self.done % len(self._induction.values)]

    @property
    def last_change(self) -> np.ndarray:
        return self.values - self._induction.values[(self.done - 1) % len(self._induction.values)]

    @property
    def worst_regrets(self) -> np.ndarray:
        regrets = [worker.regrets for worker in self._workers.values()]
        return reduce(np.maximum, regrets) if regrets else np.zeros(self._game.num_players)

    @property
    def fallbacks(self) -> int:
        return sum(len(worker.fallbacks) for worker in self._workers.values())

    def advance(self, most: int) -> None:
        """Do at least one and at most `most` more backups, in about the time that Ctrl-C may wait."""
        game = self._game
        stepwise = game.is_time_varying or (self._request.select == "egalitarian" and game.horizon)
        steps = 1 if stepwise else min(most, self._most_sweeps, self._sweeper.sweeps_per_call)
        layer, done = game.layer(self._steps - 1 - self.done).arrays, self.done
        if self._one_player:
            self._sweeper.run(lambda _, tickets: sweep_one_player(layer, self._induction, done, tickets), steps)
        else:
            self._gather(self._sweeper.run(lambda worker, tickets: self._sweep(layer, worker, tickets), steps))
        self.done += steps
        if self.done >= 2 * self._checked_at and self.done < self._steps:  # project from the supports so far
            self._checked_at = self.done
            each = (8 * len(self._starts) + 12 * len(self._joints)) / self.done + 4 * game.num_states
            self._require_policy(each * (self._steps - self.done))

    def play(self, steps: int) -> Supports:
        """The latest backup as the first of `steps` steps. Steps before the backups so far repeat it."""
        choices, first = self._induction.choices, self._steps - self.done
        choices[self._steps - steps : first] = choices[first]
        table = (
            np.frombuffer(self._starts, np.int64),
            np.frombuffer(self._joints, np.uint32),
            np.frombuffer(self._probabilities),
        )
        arrays = support_arrays(
            choices[self._steps - steps :] if steps >= self.done else choices[first : first + steps], *table
        )
        if steps < self.done:
            arrays = listed_arrays(self._game.num_states, *list_entries(arrays, arrays.choices))
        return Supports(self._game.spaces, arrays)

    def _require_policy(self, num_bytes: float) -> None:
        game = self._game
        what = f"a policy of {self._steps:,} steps and {game.num_states:,} states"
        advice = (
            "shorten the horizon"
            if game.horizon
            else "raise eps, lower the discount or valid_for, or ask for stationary=True"
        )
        require_memory(num_bytes, what, advice)
        if self._steps * game.num_states > _MOST_CELLS:
            raise TooLarge(f"{what} is past the limit of {_MOST_CELLS:,} (step, state) pairs; {advice}")

    def _worst_seconds(self) -> float:
        game = self._game
        seconds = 2e-9 * game.num_players * game.largest_layer
        if self._one_player:
            return seconds
        tight = 1 if game.spaces.is_turn_based else min(self._constraints, game.spaces.most_joints)
        return seconds + 1e-9 * tight * (game.num_rows * (tight + 10) + 100 * game.num_states)

    def _new_worker(self) -> _Worker:
        request, spaces = self._request, self._game.spaces
        spare = _spare_buffers.pop(self._buffer_kind, None)
        stage, linear, gini = spare or self._new_buffers()
        stage.tolerances[:] = self._tolerances
        if linear:
            linear.weights[:] = request.weights
        return _Worker(stage, linear, gini, np.zeros(spaces.num_players), [])

    def _new_buffers(self) -> _Buffers:
        request, spaces = self._request, self._game.spaces
        actions, joints, players = max(spaces.most_actions), spaces.most_joints, spaces.num_players
        what = f"a stage game of {joints:,} joint actions"
        require_memory(joints * (20 * players + 64), what, "use fewer threads or actions")
        stage = new_stage(actions, joints, request.concept == "ce", np.empty(players))
        if request.select == "gini":
            return stage, None, new_gini_rule(joints, self._constraints)
        egalitarian = request.select == "egalitarian"
        return (
            stage,
            new_linear_rule(actions, joints, self._constraints, np.empty(players), egalitarian),
            None,
        )

    def _sweep(self, layer: LayerArrays, index: int, tickets: Tickets) -> None:
        game = self._game
        stage, linear, gini, regrets, fallbacks = self._workers.get(index) or self._workers.setdefault(
            index, self._new_worker()
        )
        if linear and linear.egalitarian:
            linear.offsets[:] = game.objective.centre * (
                annuity(game.discount, self.done + 1) if game.horizon else game.objective.effective_horizon
            )
        cursor = np.array((-1, 0, 0, 0, 0))
        while not sweep(
            layer,
            self._induction,
            stage,
            linear,
            gini,
            self._hints,
            self._mixed,
            regrets,
            cursor,
            self.done,
            tickets,
        ):
            from markovgames.stage.fallback import solve_by_fallback

            cursor[SUPPLIED] = solve_by_fallback(stage, linear)
            fallbacks.append(cursor[SUPPLIED])

    def _gather(self, tickets: Tickets) -> None:
        """Append the mixed answers of a call to the policy's list."""
        joints, probabilities, ends = self._mixed
        if count := collect(self._induction, self._mixed, self.done, tickets, len(self._starts) - 1, len(self._joints)):
            entries = ends[count - 1] - len(self._joints)
            self._starts.frombytes(ends[:count].data.cast("B"))
            self._joints.frombytes(joints[:entries].data.cast("B"))
            self._probabilities.frombytes(probabilities[:entries].data.cast("B"))
