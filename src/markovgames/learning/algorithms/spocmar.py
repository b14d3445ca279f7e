"""SPoCMAR (Daskalakis, Golowich and Zhang): stage-based policy cover for multi-agent learning with Rmax.

A stage has a phase for each step, from the last to the first, and then a test. In a phase, episodes follow the cover's
policies up to that step, where adversarial bandits play. The test plays the bandits' average, and looks for
(step, state) pairs outside the well-visited set.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import require_choice
from markovgames.learning.engine.learner import Learner, as_option
from markovgames.learning.engine.loop import (
    Cue,
    Frame,
    Move,
    Visit,
    actions_before,
    common_draw,
    compile_loop,
    new_frame,
    own_draw,
    own_slots,
)
from markovgames.learning.engine.records import (
    Ledger,
    new_ledger,
    open_entry,
    uniform_strategies,
    widest_state,
    with_room,
)
from markovgames.learning.engine.setting import Setting
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import starts_of
from markovgames.model.sampler import draw_action, draw_by_thresholds, thresholds_of
from markovgames.model.validation import as_whole_number
from markovgames.runtime.compilation import inlined, int64, uint64

# The entries of `Memory.status`: the stage whose policy is followed; the bandits' step, which is -1 in a test; the
# episodes played in this phase; and how many each policy of the cover gets.
_FOLLOWED, _STEP, _PLAYED, _EACH = range(4)
# The columns of `Memory.rounds`.
_COUNT, _LEFT, _ENTRY = range(3)
# The columns of `Memory.targets`.
_SUM, _LOW, _HIGH = range(3)
# The columns of the record of stages.
_START, _ROUNDS, _COVERS, _FIRST_ENTRY, _STOP_ENTRY, _ADDED = range(6)
# The second half of a cue. The first is the place in the ledger of the strategies to play, or -1 for uniform ones.
_FOLLOW, _LEARN, _OPEN_BLOCK = range(3)

_BLOCK = 0.1  # a bandit holds its strategy for this many rounds × √rounds, which keeps the output small
_TEST_SHARE = 0.1


class Memory(NamedTuple):
    frame: Frame
    rate: float
    observed_scale: bool
    status: np.ndarray  # (4,)
    ceilings: np.ndarray  # (steps + 1, seats)
    covered_by: np.ndarray  # (cells,) the stage whose policy covers a well-visited cell, else -1
    tested: np.ndarray  # (cells,) visits in the latest test
    ledger: Ledger  # the policies of all stages
    runs: np.ndarray  # (stages, cells, 2) a cell's first and stop in the next two
    thresholds: np.ndarray
    places: np.ndarray  # in the ledger's strategies
    rounds: np.ndarray  # (states, 3) this and the next two are the bandits of the current phase
    targets: np.ndarray  # (states, seats, 3)
    estimates: np.ndarray  # (2, slots of a step) importance-weighted sums of 1 and of the target
    values: np.ndarray  # (steps + 1, states + 1, seats)


@inlined
def _arrive(memory: Memory, visit: Visit) -> Cue:
    if visit.step == 0 and memory.status[_STEP] >= 0:
        memory.status[_FOLLOWED] = memory.status[_PLAYED] // memory.status[_EACH]
        memory.status[_PLAYED] += 1
    if visit.step != memory.status[_STEP]:
        memory.tested[uint64(visit.cell)] += memory.status[_STEP] < 0
        run = memory.runs[uint64(memory.status[_FOLLOWED]), uint64(visit.cell)]
        if run[0] == run[1]:
            return -1, _FOLLOW
        return memory.places[
            uint64(draw_by_thresholds(memory.thresholds, run[0], run[1], common_draw(memory.frame)))
        ], _FOLLOW
    if memory.covered_by[uint64(visit.cell)] < 0:  # a bandit that is paid Rmax whatever it does stays uniform
        return -1, _FOLLOW
    rounds, task = memory.rounds[uint64(visit.state)], _LEARN
    if rounds[_LEFT] <= 0:
        rounds[_ENTRY] = open_entry(memory.ledger, visit.cell, actions_before(memory.frame, visit, memory.frame.seats))
        rounds[_LEFT], task = int64(_BLOCK * math.sqrt(rounds[_COUNT])), _OPEN_BLOCK
    rounds[_COUNT] += 1
    rounds[_LEFT] -= 1
    memory.ledger.weights[uint64(rounds[_ENTRY])] += 1
    return memory.ledger.entries[uint64(rounds[_ENTRY]), 1], task


@inlined
def _learning_rate(memory: Memory, visit: Visit, count: int) -> float:
    return memory.rate * math.sqrt(2 * math.log(count) / (count * memory.rounds[uint64(visit.state), _COUNT]))


@inlined
def _write_strategy(memory: Memory, visit: Visit, seat: int, place: int) -> None:
    """EXP3-IX, with losses measured down from the greatest target, as a share of the targets' range."""
    first, count = own_slots(memory.frame, Visit(0, visit.state, 0), seat)
    low, high = 0.0, memory.ceilings[visit.step, seat]
    if memory.observed_scale:
        low, high = memory.targets[visit.state, seat, _LOW], memory.targets[visit.state, seat, _HIGH]
    sharpness = _learning_rate(memory, visit, count) / (high - low) if high - low > 1e-12 else 0.0
    masses, sums, least, total = memory.estimates[0], memory.estimates[1], np.inf, 0.0
    for slot in range(first, first + count):
        least = min(least, high * masses[slot] - sums[slot])
    for action in range(count):
        loss = high * masses[first + action] - sums[first + action] - least
        memory.ledger.strategies[place + action] = math.exp(max(-sharpness * loss, -50.0))
        total += memory.ledger.strategies[place + action]
    for action in range(count):
        memory.ledger.strategies[place + action] /= total


@inlined
def _choose(memory: Memory, visit: Visit, cue: Cue, seat: int) -> int:
    count, draw = own_slots(memory.frame, visit, seat)[1], own_draw(memory.frame, seat)
    if cue[0] < 0:
        return int64(draw * count)
    place = cue[0] + actions_before(memory.frame, visit, seat)
    if cue[1] == _OPEN_BLOCK:
        _write_strategy(memory, visit, seat, place)
    return draw_action(memory.ledger.strategies, place, count, draw)


@inlined
def _depart(memory: Memory, visit: Visit, cue: Cue, successor: int) -> Cue:
    return cue


@inlined
def _record(memory: Memory, visit: Visit, cue: Cue, move: Move) -> None:
    if cue[1] == _FOLLOW:
        return
    frame, seat = memory.frame, uint64(move.seat)
    target = move.reward + frame.discount[seat] * memory.values[uint64(visit.step + 1), uint64(move.successor), seat]
    targets, fresh = memory.targets[uint64(visit.state), seat], memory.rounds[uint64(visit.state), _COUNT] == 1
    targets[_SUM] += target
    targets[_LOW] = target if fresh else min(targets[_LOW], target)
    targets[_HIGH] = target if fresh else max(targets[_HIGH], target)
    first, count = own_slots(frame, Visit(0, visit.state, 0), move.seat)
    played = memory.ledger.strategies[uint64(cue[0] + actions_before(frame, visit, move.seat) + move.action)]
    mass = 1 / (played + _learning_rate(memory, visit, count) / 2)
    memory.estimates[0, uint64(first + move.action)] += mass
    memory.estimates[1, uint64(first + move.action)] += mass * target


class Spocmar(Learner):
    """Options, which are described in docs/learning-methods.md, follow from the budget where they are None."""

    plans_by_budget = cuts_episodes = learns_mixtures = True
    loop = compile_loop(_arrive, _choose, _depart, _record)

    def __init__(
        self,
        setting: Setting,
        *,
        add: str = "all",
        scale: str = "observed",
        rounds: int | None = None,
        test_episodes: int | None = None,
        threshold: float | None = None,
        rate: float = 1.0,
    ) -> None:
        spaces, horizon, budget = setting.spaces, setting.horizon, setting.episodes
        super().__init__(setting, 80 + 8 * spaces.num_players, 8)
        require_choice("add", add, ("all", "one"))
        require_choice("scale", scale, ("observed", "rmax"))
        cells = horizon * spaces.num_states
        self._add, self._scale, self._width = add, scale, widest_state(spaces)
        self._rounds = None if rounds is None else as_whole_number(rounds, "rounds", 1)
        # Half the budget would pay for the most stages that the cover is likely to need.
        self._scouting = budget // (2 * (2 * horizon + 1 if add == "all" else cells + 1))
        self._test = max(1, int(_TEST_SHARE * self._scouting))
        if test_episodes is not None:
            self._test = as_whole_number(test_episodes, "test_episodes", 1)
        self._threshold = min(0.01, 3 / self._test) if threshold is None else as_option(threshold, "threshold", 0, 1)
        self.require_budget(max(20 * horizon, 2 * (test_episodes or 0) + horizon * (self._rounds or 1)), "spocmar")
        self.memory = Memory(
            new_frame(setting),
            as_option(rate, "rate"),
            scale == "observed",
            np.array([0, -1, 0, 1]),
            setting.ceilings,
            np.full(cells, -1),
            np.zeros(cells, np.int64),
            new_ledger(),
            np.zeros((1, cells, 2), np.int64),
            np.zeros(0),
            np.zeros(0, np.int64),
            np.zeros((spaces.num_states, 3), np.int64),
            np.zeros((spaces.num_states, spaces.num_players, 3)),
            np.zeros((2, spaces.action_starts[-1])),
            setting.new_values(),
        )
        # The first stage has no cover, so its policy is uniform and it only tests.
        self.records = {"stages": np.zeros((1, 6), np.int64), "finished": np.array(False)}

    def plan(self, done: int, most: int) -> tuple[int, int]:
        self._catch_up(done)
        if self.records["finished"]:
            return 0, 0
        memory, stages, horizon = self.memory, self.records["stages"], self.setting.horizon
        start, rounds, covers = stages[-1, [_START, _ROUNDS, _COVERS]].tolist()
        if (step := int(memory.status[_STEP])) < 0:
            memory.status[_FOLLOWED] = len(stages) - 1
            return min(most, start + horizon * covers * rounds + self._test - done), horizon
        played = (done - start) % (covers * rounds)
        memory.status[[_PLAYED, _EACH]] = played, rounds
        episodes = min(most, covers * rounds - played)
        self.memory = memory._replace(ledger=memory.ledger.with_room(episodes, self._width))
        return episodes, step + 1

    def _catch_up(self, done: int) -> None:
        """Close the phase or the stage that `done` episodes complete, if any."""
        start, rounds, covers = self.records["stages"][-1, [_START, _ROUNDS, _COVERS]].tolist()
        step, horizon = int(self.memory.status[_STEP]), self.setting.horizon
        if step >= 0 and done == start + (horizon - step) * covers * rounds:
            self._close_phase(step)
        elif step < 0 and done == start + horizon * covers * rounds + self._test and not self.records["finished"]:
            self._close_stage(done)

    def _close_phase(self, step: int) -> None:
        """Average the targets into values, and index the phase's strategies by cell."""
        memory, stage, states = self.memory, self.records["stages"][-1], self.memory.frame.states
        counts = memory.rounds[:, _COUNT, None]
        means = memory.targets[:, :, _SUM] / np.maximum(counts, 1)
        memory.values[step, :-1] = np.where(counts > 0, means, memory.ceilings[step])

        first, stop = stage[_STOP_ENTRY], memory.ledger.used[0]
        order = first + np.argsort(memory.ledger.entries[first:stop, 0], kind="stable")
        visited = memory.ledger.entries[order, 0] - step * states
        starts = starts_of(np.bincount(visited, minlength=states))
        thresholds, places = with_room(memory.thresholds, stop), with_room(memory.places, stop)
        thresholds[first:stop] = thresholds_of(memory.ledger.weights[order], starts) / counts[visited, 0]
        places[first:stop] = memory.ledger.entries[order, 1]
        runs = memory.runs[len(self.records["stages"]) - 1, step * states : (step + 1) * states]
        runs[:, 0], runs[:, 1] = first + starts[:-1], first + starts[1:]
        stage[_STOP_ENTRY], memory.status[_STEP] = stop, step - 1
        memory.rounds[:] = memory.targets[:] = memory.estimates[:] = 0
        self.memory = memory._replace(thresholds=thresholds, places=places)

    def _close_stage(self, done: int) -> None:
        memory, stages, horizon = self.memory, self.records["stages"], self.setting.horizon
        outside = np.where(memory.covered_by < 0, memory.tested, 0)
        found = np.flatnonzero(outside >= max(1, self._threshold * self._test - 1e-9))
        if self._add == "one" and len(found):
            found = np.array([outside.argmax()])
        memory.covered_by[found], stages[-1, _ADDED] = len(stages) - 1, len(found)
        memory.tested[:] = 0

        covers, left = len(stages), self.setting.episodes - done - self._test
        affordable = left // (horizon * covers)
        rounds = self._rounds or affordable
        if self._rounds is None and len(found) and 2 * done < self.setting.episodes:
            rounds = max(1, (self._scouting - self._test) // (horizon * covers))
        # Without fixed rounds, a small stage that passes joins the cover, and is run again with all that is left.
        passed = not len(found) and (self._rounds is not None or rounds <= stages[-1, _ROUNDS])
        if passed or not 1 <= rounds <= affordable:
            self.records["finished"] = np.array(True)
            return
        entries = memory.ledger.used[0]
        self.records["stages"] = np.vstack([stages, [done, rounds, covers, entries, entries, 0]])
        memory.status[_STEP] = horizon - 1
        self.memory = memory._replace(runs=with_room(memory.runs, len(stages) + 1))

    def policy(self, done: int) -> Policy:
        self._catch_up(done)
        setting, (first, stop) = self.setting, self.records["stages"][-1, [_FIRST_ENTRY, _STOP_ENTRY]]
        return self.memory.ledger.mixture(
            setting.spaces, uniform_strategies(setting.spaces, setting.horizon), first, stop
        )

    def details(self) -> dict[str, Any]:
        import pandas as pd

        stages, covered_by = self.records["stages"], self.memory.covered_by
        cells = np.flatnonzero(covered_by >= 0)
        cells = cells[np.argsort(covered_by[cells], kind="stable")]
        steps, states = np.divmod(cells, self.memory.frame.states)
        labels = [self.setting.spaces.states[state] for state in states.tolist()]
        table = {
            "stage": np.arange(len(stages)),
            "episodes": self.setting.horizon * stages[:, _COVERS] * stages[:, _ROUNDS] + self._test,
            "cover_policies": stages[:, _COVERS],
            "rounds": stages[:, _ROUNDS],
            "added": stages[:, _ADDED],
            "well_visited": stages[:, _ADDED].cumsum(),
        }
        adding = "every new pair in a stage" if self._add == "all" else "one pair in a stage"
        scaling = "the observed range" if self._scale == "observed" else "Rmax"
        return {
            "variant": f"adds {adding}; scales losses by {scaling}",
            "ended_by": "budget" if stages[-1, _ADDED] else "test",
            "stages": pd.DataFrame(table),
            "cover": pd.DataFrame({"stage": covered_by[cells], "step": steps, "state": labels}),
        }
