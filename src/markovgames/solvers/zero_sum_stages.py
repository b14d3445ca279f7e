"""Solving all of a zero-sum game's stage games on threads, each from where its last solution ended."""

import numpy as np

from markovgames.model.game import Game
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.threads import Sweeper, Tickets
from markovgames.solvers.chain_sweeps import least_and_most
from markovgames.solvers.zero_sum_backups import CONCEDED, SECURED, Duel, back_up
from markovgames.stage.linear import LinearRule, new_linear_rule
from markovgames.stage.matrix_game import Stage, new_stage
from markovgames.stage.program import new_hints

# The fallback solver cannot better a duality gap below this share of the payoffs' spread.
_ROUNDING = 1e-13


def worst_seconds(game: Game) -> float:
    """A pessimistic guess at the time of one backup."""
    return 2e-9 * game.largest_layer + 1e-8 * min(game.spaces.most_actions) * (game.num_rows + 20 * game.num_states)


class StageGames:
    """Every state's matrix game at `duel.values`. None is solved beyond a duality gap of `tolerance`."""

    def __init__(self, game: Game, tolerance: float, sweeper: Sweeper, deadline: Deadline) -> None:
        self._game, self._tolerance, self._sweeper, self._deadline = game, tolerance, sweeper, deadline
        spaces, states = game.spaces, game.num_states
        self.duel = Duel(
            float(game.discount[0]),
            float(game.objective.centre[0]),
            spaces.action_starts,
            np.zeros(states),
            np.repeat(1 / spaces.actions.ravel(), spaces.actions.ravel()),
            np.empty((4, states)),
        )
        # A few large states must not make every state's hint large.
        self._hints = new_hints(states, min(min(spaces.most_actions) + 1, 8 + game.num_rows // states))
        self._buffers: dict[int, tuple[Stage, LinearRule]] = {}
        self.solved = self.fallbacks = 0

    def back_up(self, good_enough: float) -> float:
        """Bring every state's duality gap within `good_enough`, or as near as can be. Returns the largest."""
        good_enough = max(good_enough, self._tolerance)
        gaps = self._sweep(good_enough)
        if least_and_most(gaps)[1] > good_enough:
            objective = self._game.objective
            noise = _ROUNDING * (np.ptp(self.duel.values) + objective.spread[0])
            failed = np.flatnonzero(gaps > max(good_enough, noise))
            for state in failed:
                if not self._deadline.passed:
                    self._solve_by_fallback(int(state))
            gaps = self._sweep(np.inf) if len(failed) else gaps
        return least_and_most(gaps)[1]

    def _sweep(self, good_enough: float) -> np.ndarray:
        layer, first, counts = self._game.layers[0].arrays, self.solved == 0, []

        def task(worker: int, tickets: Tickets) -> None:
            counts.append(
                back_up(layer, self.duel, *self._buffers_of(worker), self._hints, first, good_enough, tickets)
            )

        self._sweeper.run(task)
        self.solved += sum(counts)
        return self.duel.residuals[CONCEDED] - self.duel.residuals[SECURED]

    def _buffers_of(self, worker: int) -> tuple[Stage, LinearRule]:
        if worker not in self._buffers:
            spaces = self._game.spaces
            actions, joints = max(spaces.most_actions), spaces.most_joints
            self._buffers[worker] = (
                new_stage(actions, joints, False, np.full(2, self._tolerance / 2)),
                new_linear_rule(actions, joints, sum(spaces.most_actions), np.ones(2), False),
            )
        return self._buffers[worker]

    def _solve_by_fallback(self, state: int) -> None:
        """The marginals of a zero-sum game's coarse correlated equilibrium are minimax strategies."""
        from markovgames.stage.fallback import solve_by_fallback

        game, duel, (stage, rule) = self._game, self.duel, self._buffers_of(0)
        rows = slice(*game.spaces.row_starts[state : state + 2])
        payoffs = game.rewards[rows, 0] - duel.centre + duel.discount * (game.transitions[rows] @ duel.values)
        size = solve_by_fallback(
            stage._replace(payoffs=np.stack([payoffs, -payoffs]), counts=game.actions[state]), rule
        )
        joint = np.bincount(stage.joints[:size], stage.probabilities[:size], len(payoffs)).reshape(game.actions[state])
        first, _, stop = duel.action_starts[2 * state : 2 * state + 3]
        duel.strategies[first:stop] = np.concatenate([joint.sum(axis=1), joint.sum(axis=0)])
        self.fallbacks += 1
