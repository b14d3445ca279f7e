"""What centralised learners share: one mind plays a table of joint actions, which it plans again from time to time."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from markovgames.learning.engine.learner import Learner, as_option
from markovgames.learning.engine.loop import Cue, Visit, common_draw
from markovgames.learning.engine.setting import Setting
from markovgames.model.runs import frozen, starts_of
from markovgames.model.sampler import draw_by_thresholds, thresholds_of
from markovgames.runtime.compilation import inlined, kernel, uint32, uint64
from markovgames.runtime.memory import require_memory
from markovgames.stage.matrix_game import (
    Stage,
    absolute_accuracy,
    set_shape,
)
from markovgames.stage.solve import CorrelatedStages, begin_stages, solve_stage

_TOLERANCE = 1e-7  # of a stage's regret, in scaled rewards


class JointPlay(NamedTuple):
    actions: np.ndarray  # (states, players)
    strides: np.ndarray  # (states, players)
    row_starts: np.ndarray
    thresholds: np.ndarray  # (steps × rows,)


@inlined
def draw_joint(memory: Any, visit: Visit) -> Cue:
    """The cue is (step × rows + row, joint action)."""
    starts = memory.joint.row_starts
    first = visit.step * starts[len(starts) - 1] + starts[uint64(visit.state)]
    stop = first + starts[uint64(visit.state + 1)] - starts[uint64(visit.state)]
    entry = draw_by_thresholds(memory.joint.thresholds, first, stop, common_draw(memory.frame))
    return entry, entry - first


@inlined
def own_part(memory: Any, visit: Visit, cue: Cue, seat: int) -> int:
    state = uint64(visit.state)
    return uint32(uint32(cue[1]) // uint32(memory.joint.strides[state, seat])) % uint32(
        memory.joint.actions[state, seat]
    )


@kernel
def _solve_states(
    joint: JointPlay, stage: Stage, rule: Any, payoffs: np.ndarray, states: np.ndarray, supplied: int, play: np.ndarray
) -> int:
    """Write an equilibrium of each of `states` into `play` (rows,), and return how many passed their check.

    The first that fails is left in `stage`. With no `rule` there is one player, who shares its play among ties.
    """
    begin_stages(stage)
    for solved in range(len(states)):
        first, stop = joint.row_starts[states[solved]], joint.row_starts[states[solved] + 1]
        best, size = -np.inf, 0
        for row in range(first, stop):
            play[row], best = 0.0, max(best, payoffs[row, 0])
        if rule is None:
            for row in range(first, stop):
                size += payoffs[row, 0] == best
            for row in range(first, stop):
                play[row] = (payoffs[row, 0] == best) / size
        else:
            set_shape(stage, joint.actions[states[solved]])
            for player in range(payoffs.shape[1]):
                for row in range(first, stop):
                    stage.payoffs[player, row - first] = payoffs[row, player]
            rule.bases[states[solved], 0, 1] = 0  # a resumed run must not depend on a basis that it did not save
            size, supplied = solve_stage(stage, rule, states[solved], supplied), 0
            if size == 0:
                return solved
            for entry in range(size):
                play[first + stage.joints[entry]] = stage.probabilities[entry]
    return len(states)


class Centralised(Learner):
    """Plans again once the episodes have grown by the share `replan`; 0 plans before every episode."""

    is_centralised = True

    def __init__(self, setting: Setting, swaps: bool, replan: float) -> None:
        spaces, players = setting.spaces, setting.num_players
        super().__init__(setting, 16 * players, 0)
        self._rows, self._replan = spaces.num_rows, as_option(replan, "replan")
        what = f"a centralised learner's table of {setting.horizon * self._rows:,} (step, state, joint action) rows"
        require_memory((setting.horizon + 2) * self._rows * (64 + 16 * players), what, "use a decentralised method")
        sizes, accuracy = np.diff(spaces.row_starts), absolute_accuracy(players, _TOLERANCE)
        self._stages = CorrelatedStages(
            spaces, accuracy, "ce" if swaps else "cce", "weights", frozen(setting.spread.copy()), warm=False
        )
        self._stage = self._stages.new_stage()
        self._rule: Any = self._stages.new_rule() if players > 1 else None
        self._cell_starts = starts_of(np.tile(sizes, setting.horizon))
        self._uniform = np.repeat(1 / sizes, sizes)
        self.records["next_plan"] = np.array(0)

    def new_joint_play(self) -> JointPlay:
        actions = self.setting.spaces.actions.astype(np.int64)
        strides = self.setting.spaces.strides()
        return JointPlay(actions, strides, self.setting.spaces.row_starts.copy(), np.zeros(self._cell_starts[-1]))

    @abstractmethod
    def behaviour(self, done: int) -> np.ndarray:
        """(steps, rows) the probabilities to play until the next plan."""

    def plan(self, done: int, most: int) -> tuple[int, int]:
        if done == self.records["next_plan"]:
            self.memory.joint.thresholds[:] = thresholds_of(self.behaviour(done).ravel(), self._cell_starts)
            self.records["next_plan"] = np.array(done + max(1, int(min(self._replan * done, 2**62))))
        return min(most, int(self.records["next_plan"]) - done), self.setting.horizon

    def equilibria(self, payoffs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """(rows,) the best-welfare equilibrium of `payoffs` (rows, players), or uniform play where `counts` are 0."""
        play, stage, joint = self._uniform.copy(), self._stage, self.memory.joint
        states = np.add.reduceat(counts, joint.row_starts[:-1]).nonzero()[0]
        supplied = 0
        while (solved := _solve_states(joint, stage, self._rule, payoffs, states, supplied, play)) < len(states):
            states, supplied = states[solved:], self._stages.fall_back(stage, self._rule)
        return play

    def expectation(self, play: np.ndarray, payoffs: np.ndarray) -> np.ndarray:
        """(states, players)"""
        return np.add.reduceat(play[:, None] * payoffs, self.memory.joint.row_starts[:-1])
