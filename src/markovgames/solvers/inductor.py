"""Running backups on threads, and gathering their stage answers into a policy."""

from array import array
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import TooLarge
from markovgames.model.game import Game
from markovgames.model.runs import frozen
from markovgames.model.scales import annuity
from markovgames.model.supports import Supports, list_entries, listed_arrays, support_arrays
from markovgames.runtime.memory import require_memory
from markovgames.runtime.threads import Sweeper
from markovgames.solvers.backups import ENTRIES, MIXED, SUPPLIED, Induction, Mixed, sweep, sweep_one_player
from markovgames.solvers.solution import Request
from markovgames.stage.gini import GiniRule, new_gini_rule
from markovgames.stage.linear import LinearRule, new_linear_rule
from markovgames.stage.matrix_game import Stage, new_stage

_OWN_ORDER = frozen(np.empty(0, np.uint32))
_MOST_CELLS = 2**32 - 2**31


class _Worker(NamedTuple):
    stage: Stage
    linear: LinearRule | None
    gini: GiniRule | None
    regrets: np.ndarray


class _Piece(NamedTuple):
    first: int
    stop: int
    mixed: Mixed
    fallbacks: int


class Inductor:
    """Up to `steps` backups of a game, each stage within `tolerances` (players,) of equilibrium.

    An acyclic game is backed up once, in place, with successors first.
    """

    def __init__(self, request: Request, steps: int, tolerances: np.ndarray) -> None:
        self._request, self._tolerances, self._steps = request, tolerances, steps
        self._game = game = request.game
        self.done = self.fallbacks = 0
        self._require_policy(4 * steps * game.num_states)
        first_mixed = game.spaces.most_joints
        self._induction = Induction(
            game.discount,
            game.scales.centre,
            game.backward_order if game.is_acyclic else _OWN_ORDER,
            np.zeros((1 if game.is_acyclic else 2, game.num_states, game.num_players)),
            np.empty((steps, game.num_states), np.uint32),
            first_mixed,
        )
        # Arrays from the standard library grow in place, so the policy never exists twice.
        self._starts, self._joints = array("q", range(first_mixed + 1)), array("I", range(first_mixed))
        self._probabilities = array("d", [1.0]) * first_mixed
        self._constraints = sum(count * (count - 1 if request.concept == "ce" else 1) for count in game.spaces.most_actions)
        self._one_player = game.num_players == 1 and request.select != "gini"
        self._workers: dict[int, _Worker] = {}
        self._checked_at = 0
        self.sweeper = Sweeper(game.spaces.row_starts, self._worst_seconds(), 1 if game.is_acyclic else request.threads)

    @property
    def values(self) -> np.ndarray:
        """(states, players) after the backups so far, with rewards centred."""
        return self._induction.values[self.done % len(self._induction.values)]

    @property
    def last_change(self) -> np.ndarray:
        return self.values - self._induction.values[(self.done - 1) % len(self._induction.values)]

    @property
    def worst_regrets(self) -> np.ndarray:
        regrets = np.zeros(self._game.num_players)
        for worker in self._workers.values():
            np.maximum(regrets, worker.regrets, out=regrets)
        return regrets

    def advance(self, most: int) -> None:
        """Do at least one and at most `most` more backups, in about the time that Ctrl-C may wait."""
        game = self._game
        stepwise = game.is_time_varying or (self._request.select == "egalitarian" and game.horizon)
        steps = 1 if stepwise else min(most, self.sweeper.sweeps_per_call)
        layer, done = game.layer(self._steps - 1 - self.done).arrays, self.done
        if self._one_player:
            self.sweeper.run(lambda _, first, stop: sweep_one_player(layer, self._induction, done, done + steps, first, stop), steps)
        else:
            for piece in self.sweeper.run(lambda worker, first, stop: self._sweep(layer, worker, steps, first, stop), steps):
                self._gather(piece, steps)
        self.done += steps
        if self.done >= 2 * self._checked_at and self.done < self._steps:  # project from the supports so far
            self._checked_at = self.done
            each = (8 * len(self._starts) + 12 * len(self._joints)) / self.done + 4 * game.num_states
            self._require_policy(each * (self._steps - self.done))

    def play(self, steps: int) -> Supports:
        """The latest backup as the first of `steps` steps. Steps before the backups so far repeat it."""
        choices, first = self._induction.choices, self._steps - self.done
        choices[self._steps - steps : first] = choices[first]
        table = (np.frombuffer(self._starts, np.int64), np.frombuffer(self._joints, np.uint32), np.frombuffer(self._probabilities))
        arrays = support_arrays(choices[self._steps - steps :] if steps >= self.done else choices[first : first + steps], *table)
        if steps < self.done:
            arrays = listed_arrays(self._game.num_states, *list_entries(arrays, arrays.choices))
        return Supports(self._game.spaces, arrays)

    def _require_policy(self, num_bytes: float) -> None:
        game = self._game
        what = f"a policy of {self._steps:,} steps and {game.num_states:,} states"
        advice = "shorten the horizon" if game.horizon else "raise eps, lower the discount or valid_for, or ask for stationary=True"
        require_memory(num_bytes, what, advice)
        if self._steps * game.num_states > _MOST_CELLS:
            raise TooLarge(f"{what} is past the limit of {_MOST_CELLS:,} (step, state) pairs; {advice}")

    def _worst_seconds(self) -> float:
        game = self._game
        seconds = 2e-9 * game.num_players * (game.num_rows + max(layer.transitions.nnz for layer in game.layers))
        if self._one_player:
            return seconds
        tight = 1 if game.spaces.is_turn_based else min(self._constraints, game.spaces.most_joints)
        return seconds + 1e-9 * tight * (game.num_rows * (tight + 10) + 100 * game.num_states)

    def _new_worker(self) -> _Worker:
        request, spaces = self._request, self._game.spaces
        actions, joints = max(spaces.most_actions), spaces.most_joints
        require_memory(joints * (20 * spaces.num_players + 64), f"a stage game of {joints:,} joint actions", "use fewer threads or actions")
        stage = new_stage(actions, joints, request.concept == "ce", self._tolerances)
        if request.select == "gini":
            return _Worker(stage, None, new_gini_rule(joints, self._constraints), np.zeros(spaces.num_players))
        linear = new_linear_rule(actions, joints, self._constraints, request.weights, request.select == "egalitarian")
        return _Worker(stage, linear, None, np.zeros(spaces.num_players))

    def _sweep(self, layer: Any, index: int, steps: int, first: int, stop: int) -> _Piece:
        game = self._game
        stage, linear, gini, regrets = self._workers.get(index) or self._workers.setdefault(index, self._new_worker())
        if linear and linear.egalitarian and not game.is_acyclic:
            linear.offsets[:] = game.scales.centre * annuity(game.scales.contraction, self.done + 1 if game.horizon else np.inf)
        rows = steps * (game.num_rows if game.is_acyclic else int(layer.row_starts[stop] - layer.row_starts[first]))
        mixed = Mixed(np.empty(steps * (stop - first), np.int64), np.empty(rows, np.uint32), np.empty(rows))
        cursor, fallbacks = np.array([self.done, first, 0, 0, 0]), 0
        while not sweep(layer, self._induction, stage, linear, gini, mixed, regrets, cursor, self.done + steps, first, stop):
            from markovgames.stage.fallback import solve_by_fallback

            cursor[SUPPLIED] = solve_by_fallback(stage, linear)
            fallbacks += 1
        entries = cursor[ENTRIES]
        return _Piece(first, stop, Mixed(mixed.ends[: cursor[MIXED]], mixed.joints[:entries], mixed.probabilities[:entries]), fallbacks)

    def _gather(self, piece: _Piece, steps: int) -> None:
        """Append a piece's mixed answers to the policy's list, and renumber its choices to match."""
        self.fallbacks += piece.fallbacks
        induction, (ends, joints, probabilities) = self._induction, piece.mixed
        if not len(ends):
            return
        if earlier := len(self._starts) - 1 - induction.first_mixed:
            rows = slice(self._steps - self.done - steps, self._steps - self.done)
            states = induction.order[piece.first : piece.stop] if len(induction.order) else slice(piece.first, piece.stop)
            induction.choices[rows, states] += (induction.choices[rows, states] >= induction.first_mixed) * np.uint32(earlier)
        self._starts.frombytes((ends + len(self._joints)).view(np.uint8))
        self._joints.frombytes(joints.view(np.uint8))
        self._probabilities.frombytes(probabilities.view(np.uint8))
