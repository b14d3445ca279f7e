"""Learners that plan optimistically in an estimated model: Multi-Nash-VI, which is UCBVI for one player, and Rmax."""

import math
from typing import NamedTuple

import numpy as np

from markovgames.learning.algorithms.centralised import Centralised, JointPlay, draw_joint, own_part
from markovgames.learning.engine.learner import as_option
from markovgames.learning.engine.loop import Cue, Frame, Move, Visit, compile_loop, new_frame
from markovgames.learning.engine.records import PLACE, SIBLING, SUCCESSOR, Edges, find_edge, new_edges
from markovgames.learning.engine.setting import Setting
from markovgames.model.policy.policy import Policy
from markovgames.model.validation import as_whole_number
from markovgames.runtime.compilation import inlined, kernel, uint64


class Memory(NamedTuple):
    frame: Frame
    joint: JointPlay
    starts: np.ndarray  # (states,) how many episodes began there
    counts: np.ndarray  # (steps × rows,)
    rewards: np.ndarray  # (steps × rows, players, 2) sums of rewards and of their squares
    edges: Edges  # from step × rows + row, with one count each


@inlined
def _depart(memory: Memory, visit: Visit, cue: Cue, successor: int) -> int:
    memory.starts[uint64(visit.state)] += visit.step == 0
    memory.counts[uint64(cue[0])] += 1
    memory.edges.sums[uint64(find_edge(memory.edges, cue[0], successor, 1))] += 1
    return cue[0]


@inlined
def _record(memory: Memory, visit: Visit, entry: int, move: Move) -> None:
    memory.rewards[uint64(entry), move.seat, 0] += move.reward
    memory.rewards[uint64(entry), move.seat, 1] += move.reward * move.reward


@kernel
def _bound_rows(
    memory: Memory,
    step: int,
    known: int,
    confidence: float,
    ceiling: np.ndarray,
    values: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Fill `bounds` (2, rows, players) with upper and lower Q, from `values` (2, steps + 1, states + 1, players)."""
    edges, rows = memory.edges, bounds.shape[1]
    for row in range(rows):
        entry = step * rows + row
        count = memory.counts[entry]
        for player in range(len(ceiling)):
            if count < known:
                bounds[0, row, player], bounds[1, row, player] = ceiling[player] * (1 + confidence), 0.0
                continue
            upper = lower = square = 0.0
            edge = uint64(edges.latest[entry])
            while edge:
                share, successor = edges.sums[edges.links[edge, PLACE]] / count, edges.links[edge, SUCCESSOR]
                high = memory.frame.discount[player] * values[0, step + 1, successor, player]
                low = memory.frame.discount[player] * values[1, step + 1, successor, player]
                upper, lower, square = upper + share * high, lower + share * low, square + share * (high + low) ** 2 / 4
                edge = uint64(edges.links[edge, SIBLING])
            reward = memory.rewards[entry, player, 0] / count
            variance = memory.rewards[entry, player, 1] / count - reward**2 + square - (upper + lower) ** 2 / 4
            bonus = math.sqrt(2 * max(variance, 0.0) * confidence / count) + ceiling[player] * confidence / count
            bounds[0, row, player], bounds[1, row, player] = reward + upper + bonus, reward + lower - bonus


class NashVI(Centralised):
    """Plays a CCE of the upper Q, with Bernstein bonuses, and outputs the plan whose interval was narrowest."""

    loop = compile_loop(draw_joint, own_part, _depart, _record)
    _known = 1

    def __init__(self, setting: Setting, *, bonus: float = 0.05, replan: float = 0.01) -> None:
        super().__init__(setting, False, replan)
        self._bonus, entries, spaces = as_option(bonus, "bonus"), setting.horizon * self._rows, setting.spaces
        self.memory = Memory(
            new_frame(setting),
            self.new_joint_play(),
            np.zeros(spaces.num_states, np.int64),
            np.zeros(entries, np.int64),
            np.zeros((entries, spaces.num_players, 2)),
            new_edges(entries, spaces.num_states + 1),
        )
        self._values, self._ceilings = np.array([setting.new_values(), setting.new_values(0)]), setting.ceilings
        self._bounds = np.empty((2, self._rows, spaces.num_players))
        self.records |= {"output": np.tile(self._uniform, (setting.horizon, 1)), "narrowest": np.array(np.inf)}

    def plan(self, done: int, most: int) -> tuple[int, int]:
        episodes, steps = super().plan(done, most)
        self.memory = self.memory._replace(edges=self.memory.edges.with_room(episodes * steps, 1))
        return episodes, steps

    def behaviour(self, done: int) -> np.ndarray:
        memory, values, bounds = self.memory, self._values, self._bounds
        play, confidence = np.empty((self.setting.horizon, self._rows)), self._bonus * math.log(2 + done)
        for step, ceiling in reversed(list(enumerate(self._ceilings[:-1]))):
            _bound_rows(memory, step, self._known, confidence, ceiling, values, bounds)
            play[step] = self.equilibria(bounds[0], memory.counts[step * self._rows : (step + 1) * self._rows])
            np.minimum(self.expectation(play[step], bounds[0]), ceiling, out=values[0, step, :-1])
            np.maximum(self.expectation(play[step], bounds[1]), 0, out=values[1, step, :-1])
        width = (memory.starts @ (values[0, 0, :-1] - values[1, 0, :-1])).max() / done if done else np.inf
        if width <= self.records["narrowest"] or not self._bonus:
            self.records |= {"output": play, "narrowest": np.array(width)}
        return play

    def policy(self, done: int) -> Policy:
        return Policy.correlated(self.setting.spaces, self.records["output"])


class Rmax(NashVI):
    """Takes an action to be worth Rmax until it has been tried `known` times, and outputs its latest plan."""

    def __init__(self, setting: Setting, *, known: int = 20, replan: float = 0.01) -> None:
        super().__init__(setting, bonus=0.0, replan=replan)
        self._known = as_whole_number(known, "known", 1)
