"""Correlated-Q (Greenwald and Hall 2003): Q-learning over joint actions, valued at a best-welfare CE.

Where two players' Q-values have a constant sum, the stage solver plays minimax, and this is Littman's minimax-Q.
"""

from typing import NamedTuple

import numpy as np

from markovgames.learning.algorithms.centralised import Centralised, JointPlay, draw_joint, own_part
from markovgames.learning.algorithms.independent_q import step_size
from markovgames.learning.engine.learner import as_option
from markovgames.learning.engine.loop import Cue, Frame, Move, Visit, compile_loop, new_frame
from markovgames.learning.engine.setting import Setting
from markovgames.model.policy.policy import Policy
from markovgames.runtime.compilation import inlined, uint64


class Memory(NamedTuple):
    frame: Frame
    joint: JointPlay
    counts: np.ndarray  # (steps × rows,)
    q_values: np.ndarray  # (steps × rows, players)
    values: np.ndarray  # (steps + 1, states + 1, players) as of the latest plan


@inlined
def _depart(memory: Memory, visit: Visit, cue: Cue, successor: int) -> tuple[int, float]:
    memory.counts[uint64(cue[0])] += 1
    return cue[0], step_size(memory.counts[uint64(cue[0])])


@inlined
def _record(memory: Memory, visit: Visit, note: tuple[int, float], move: Move) -> None:
    entry, seat = uint64(note[0]), uint64(move.seat)
    later = memory.values[uint64(visit.step + 1), uint64(move.successor), seat]
    error = move.reward + memory.frame.discount[seat] * later - memory.q_values[entry, seat]
    memory.q_values[entry, seat] += note[1] * error


class CorrelatedQ(Centralised):
    loop = compile_loop(draw_joint, own_part, _depart, _record)

    def __init__(self, setting: Setting, *, epsilon: float = 0.5, replan: float = 0.01) -> None:
        super().__init__(setting, True, replan)
        self._epsilon = as_option(epsilon, "epsilon", 0, 1)
        # Starting halfway up keeps the Q-values of a constant-sum game constant-sum.
        q_values = np.repeat(setting.ceilings[:-1] / 2, self._rows, axis=0)
        self.memory = Memory(
            new_frame(setting), self.new_joint_play(), np.zeros(len(q_values)), q_values, setting.new_values(0.5)
        )

    def _greedy(self) -> tuple[np.ndarray, np.ndarray]:
        """The equilibria (steps, rows) of the Q-values (steps, rows, players), and those."""
        q_values = self.memory.q_values.reshape(self.setting.horizon, self._rows, -1)
        return np.array(list(map(self.equilibria, q_values, self.memory.counts.reshape(len(q_values), -1)))), q_values

    def behaviour(self, done: int) -> np.ndarray:
        play, q_values = self._greedy()
        self.memory.values[:-1, :-1] = list(map(self.expectation, play, q_values))
        return (1 - self._epsilon) * play + self._epsilon * self._uniform

    def policy(self, done: int) -> Policy:
        return Policy.correlated(self.setting.spaces, self._greedy()[0])
