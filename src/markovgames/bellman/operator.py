"""Running backups on threads, under a time limit, with the stage solver's fallback."""

from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from markovgames.bellman.backup import FAILED, SUPPLIED, Backup, Record, back_up
from markovgames.model.game import Game
from markovgames.model.runs import starts_of
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.threads import Sweeper, WorkQueue
from markovgames.stage.matrix_game import Stage
from markovgames.stage.solve import Rule, StageSolver

_LONG_SWEEP = 0.1  # seconds, past which the clock is read after each piece of a sweep


class _Worker(NamedTuple):
    stage: Stage
    rule: Rule
    regrets: np.ndarray  # (players,) the worst so far


class BellmanOperator:
    """Applies backups to `values`, which start at 0 and have `columns` for the first players.

    Without `stages`, the owner runs a kernel of its own on `sweeper`. If the game's objective orders its states, a
    backup works in place.
    """

    def __init__(self, game: Game, stages: StageSolver | None, columns: int, threads: int, deadline: Deadline) -> None:
        self._stages, self._deadline = stages, deadline
        self._workers: dict[int, _Worker] = {}
        row_starts, order = game.spaces.row_starts, game.objective.order
        if in_place := len(order) > 0:
            row_starts, threads = starts_of(np.diff(row_starts)[order]), 1
        seconds = 2e-9 * columns * game.largest_layer + (stages.worst_seconds if stages else 0)
        self.sweeper, self._pauses = Sweeper(row_starts, seconds, threads), seconds > _LONG_SWEEP
        self.copies = np.zeros((1 if in_place else 2, game.num_states, columns))
        self.done, self._players = 0, game.num_players
        self.fallbacks: list[int] = []  # the size of each answer that the fallback gave

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.sweeper.__exit__()

    @property
    def values(self) -> np.ndarray:
        """(states, columns) for centred rewards. The next backup reads whatever is written here."""
        return self.copies[self.done % len(self.copies)]

    @property
    def previous_values(self) -> np.ndarray:
        return self.copies[(self.done - 1) % len(self.copies)]

    @property
    def worst_regrets(self) -> np.ndarray:
        """(players,) in any stage since `forget_regrets`."""
        regrets = [worker.regrets for worker in self._workers.values()]
        return reduce(np.maximum, regrets) if regrets else np.zeros(self._players)

    def forget_regrets(self) -> None:
        for worker in self._workers.values():
            worker.regrets.fill(0)

    def apply(self, backup: Backup, sweeps: int = 1, record: Record | None = None) -> WorkQueue:
        """Raises `OutOfTime` if the deadline passes within a long backup, which then does not count as `done`."""
        stages, done = self._stages, self.done
        assert stages is not None

        def work(index: int, queue: WorkQueue) -> None:
            if index not in self._workers:
                self._workers[index] = _Worker(stages.new_stage(), stages.new_rule(), np.zeros(self._players))
            stage, rule, regrets = self._workers[index]
            cursor, pauses = np.array((-1, 0, 0, 0, 0)), self._pauses and sweeps == 1
            while status := back_up(backup, self.copies, stage, rule, record, regrets, cursor, pauses, done, queue):
                if sweeps == 1:
                    self._deadline.check()
                if status == FAILED:
                    cursor[SUPPLIED] = stages.fall_back(stage, rule)
                    self.fallbacks.append(cursor[SUPPLIED])

        queue = self.sweeper.run(work, sweeps)
        self.done += sweeps
        return queue
