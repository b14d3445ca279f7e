"""Backward induction, on whichever kind of stage equilibrium it is given.

If every stage's regret is at most ρ, a deviator gains at most ρ for each discounted step. That and the tail beyond a
cut are the proof of the bound.
"""

from array import array
from contextlib import suppress
from typing import Self

import numpy as np

from markovgames.bellman.backup import Backup, Record, back_up_one_player, collect, measure_residual
from markovgames.bellman.operator import BellmanOperator
from markovgames.errors import NotConverged, TooLarge
from markovgames.model.availability import available_part, from_available_parts
from markovgames.model.objective import DIGITS, annuity
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import Supports, list_entries, listed_arrays, support_arrays
from markovgames.runtime.deadline import OutOfTime
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress
from markovgames.solvers.accuracy import STAGE_SHARE, TAIL_SHARE
from markovgames.solvers.solution import Request, Solution, make_solution
from markovgames.stage.matrix_game import Accuracy
from markovgames.stage.solve import CorrelatedStages, StageSolver

METHOD, ITERATION_METHOD = "backward-induction", "correlated-iteration"

_MOST_CELLS = 2**31
# Rows × sweeps in one call: the mixed answers' buffer must have room for all.
_MOST_BUFFERED = 1 << 18
# Correlated iteration, in backups, and in backups × states.
_TEST_EVERY, _PATIENCE, _MOST_ITERATED_CELLS = 4, 48, 1 << 26


def stage_accuracy(request: Request) -> Accuracy:
    """Regrets that add up to a share of the caller's eps, and of the default for each stage's own size."""
    objective, asked = request.game.objective, request.target.asked
    share = STAGE_SHARE / objective.effective_horizon
    relative = share * DIGITS
    if objective.plateau:
        level, width = objective.plateau
        relative = relative * np.maximum(1 / (1 + abs(level) * objective.effective_horizon / width), DIGITS)
    return Accuracy(share * (objective.default_eps if asked is None else asked), relative, objective.least_reward)


def correlated_stages(request: Request) -> CorrelatedStages | None:
    """None for an MDP, whose stages need no solver."""
    game = request.game
    if game.num_players == 1 and request.select != "gini":
        return None
    warm = game.objective.longest_play > 1 and not len(game.objective.order)
    return CorrelatedStages(
        game.spaces, stage_accuracy(request), request.concept, request.select, request.weights, warm
    )


def backward_induction(request: Request, stages: StageSolver | None, cut_at: np.ndarray | None = None) -> Solution:
    """A game without an end is cut where the rest is within the target, unless its values settle first.

    With `cut_at`, (players,), it is cut where the rest is within that, and not before.
    """
    game, objective, target = request.game, request.game.objective, request.target
    # Tests for settled values come at fixed counts, so that the result does not depend on timing.
    test_every = max(1, min(16, 100_000 // game.num_rows)) if objective.is_truncated else _MOST_CELLS
    with _Induction(request, stages) as induction:
        while True:
            eps = target.eps
            cut = objective.truncation(TAIL_SHARE * eps if cut_at is None else cut_at)
            steps = induction.reserve(cut + (request.valid_for - 1) * objective.is_truncated)
            while induction.done < steps:
                induction.advance(min(steps - induction.done, test_every - induction.done % test_every))
                report_progress("solving", induction.done, steps)
                is_due = objective.is_truncated and (induction.done % test_every == 0 or induction.done == steps)
                if is_due and (solution := induction.settled(METHOD, cut_at)):
                    return solution
            if eps is target.eps and (solution := induction.finished(cut)):
                return solution


def correlated_iteration(request: Request) -> Solution | None:
    """A stationary CCE or CE, if the backups settle.

    Gives up on a cycle, which shows as a change in values that stops shrinking, or when half the time is gone.
    """
    game, objective, target, deadline = request.game, request.game.objective, request.target, request.deadline
    steps = min(3 * objective.truncation(TAIL_SHARE * target.eps) + _PATIENCE, _MOST_ITERATED_CELLS // game.num_states)
    # Were the backup a contraction, the change would shrink by the discount each time. Far less is asked of it.
    shrinkage = float(objective.contraction.max()) ** (_PATIENCE / 8)
    record, since, reserve = np.inf, 0, deadline.remaining / 2
    with suppress(NotConverged), _Induction(request, correlated_stages(request)) as induction:
        induction.reserve(max(steps, 1))
        while induction.done < steps and induction.done - since < _PATIENCE and deadline.remaining >= reserve:
            induction.advance(min(steps - induction.done, _TEST_EVERY - induction.done % _TEST_EVERY))
            report_progress("solving (correlated iteration)", induction.done)
            if induction.done % _TEST_EVERY == 0:
                if solution := induction.settled(ITERATION_METHOD):
                    return solution
                change = induction.last_change / objective.unit
                residual = (abs(change) if game.can_terminate else change - change.min(axis=0)).max()
                record, since = (residual, induction.done) if residual < shrinkage * record else (record, since)
    return None


class _Induction:
    """Backups from the last step toward the first, and the policy that their stage answers make up."""

    def __init__(self, request: Request, stages: StageSolver | None) -> None:
        self._request, self._stages, self._game = request, stages, (game := request.game)
        self._operator = BellmanOperator(game, stages, game.num_players, request.threads, request.deadline)
        self._checked_at = 0
        self._choices, first_mixed = np.empty((0, game.num_states), np.uint32), game.spaces.most_joints
        # Arrays from the standard library grow in place, so the policy never exists twice.
        self._starts, self._joints = array("q", range(first_mixed + 1)), array("I", range(first_mixed))
        self._probabilities = array("d", [1.0]) * first_mixed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._operator.__exit__()

    @property
    def done(self) -> int:
        return self._operator.done

    @property
    def last_change(self) -> np.ndarray:
        return self._operator.values - self._operator.previous_values

    def reserve(self, steps: int) -> int:
        """Make room for this many backups in all, and return how many there is room for."""
        game, made = self._game, self._choices[len(self._choices) - self.done :]
        if steps > len(self._choices):
            self._require_policy(steps, 4 * steps * game.num_states)
            self._choices = np.empty((steps, game.num_states), np.uint32)
            self._choices[steps - len(made) :] = made
            if self._stages:
                self._most_sweeps = sweeps = min(steps, max(1, _MOST_BUFFERED // game.num_rows))
                rows, cells = sweeps * game.num_rows, sweeps * game.num_states
                buffers = np.empty(rows, np.uint32), np.empty(rows), np.empty(cells, np.int64)
                self._record = Record(self._choices, game.spaces.most_joints, *buffers)
        return len(self._choices)

    def advance(self, most: int) -> None:
        """Do at least one and at most `most` more backups, in about the time that Ctrl-C may wait."""
        game, objective, operator, done = self._game, self._game.objective, self._operator, self.done
        if done and self._request.deadline.passed:
            raise self._out_of_time()
        layer = available_part(game.layers[-1 - done], -1 - done) if game.is_time_varying else game.layers[0]
        if self._stages and game.spaces.available is not None:
            self._stages.change_actions(layer.spaces)
        backup = Backup(layer.arrays, game.discount, objective.centre, objective.order)
        sweeps = 1 if game.is_time_varying else min(most, operator.sweeper.sweeps_per_call)
        if self._stages is None:
            arguments = backup, operator.copies, self._choices, done
            operator.sweeper.run(lambda _, queue: back_up_one_player(*arguments, queue), sweeps)
            operator.done += sweeps
            return
        if isinstance(self._stages, CorrelatedStages) and self._stages.offsets is not None:
            steps, sweeps = (np.inf, sweeps) if objective.is_truncated else (done + 1, 1)
            self._stages.offsets[:] = objective.centre * annuity(objective.contraction, steps)
        try:
            queue = operator.apply(backup, min(sweeps, self._most_sweeps), self._record)
        except OutOfTime:
            raise self._out_of_time() from None
        record, held = self._record, len(self._joints)
        if count := collect(backup, record, done, queue, len(self._starts) - 1, held):
            self._starts.frombytes(record.ends[:count].data.cast("B"))
            self._joints.frombytes(record.joints[: self._starts[-1] - held].data.cast("B"))
            self._probabilities.frombytes(record.probabilities[: self._starts[-1] - held].data.cast("B"))
        if 2 * self._checked_at <= self.done < (steps := len(self._choices)):  # project from the supports so far
            self._checked_at = self.done
            each = (8 * len(self._starts) + 12 * len(self._joints)) / self.done + 4 * game.num_states
            self._require_policy(steps, each * (steps - self.done))

    def settled(self, method: str, allowed: np.ndarray | None = None) -> Solution | None:
        """The latest backup as a stationary policy, if its Bellman residual proves it an equilibrium."""
        objective, target, values = self._game.objective, self._request.target, self._operator.values
        regrets = self._operator.worst_regrets * (allowed is None)  # a caller who sets `allowed` uses the certificate
        low, high, _ = residual = np.empty((3, len(regrets)))
        measure_residual(self._operator.previous_values.ravel(), values.ravel(), values.ravel(), residual)
        shift, error = objective.residual_bound(low, high + regrets, regrets)
        if (error > (target.allowed(values) if allowed is None else allowed)).any():
            return None
        bounds = error + target.rounding + (self._operator.worst_regrets - regrets) * objective.effective_horizon
        solution = self._solution(Policy(self._play(1)), method, (values + (shift + objective.offset), bounds))
        return solution if allowed is not None or target.review(solution) else None

    def finished(self, cut: int) -> Solution | None:
        """All the backups as a policy, unless the target needs more."""
        objective, request = self._game.objective, self._request
        bounds = self._operator.worst_regrets * objective.effective_horizon + objective.tail(cut) + objective.rounding
        policy = from_available_parts(
            Policy(self._play(self.done), request.valid_for if objective.is_truncated else None)
        )
        solution = self._solution(policy, METHOD, (self._operator.values + objective.offset, bounds))
        return solution if request.target.review(solution) or not objective.is_truncated else None

    def _play(self, steps: int) -> Supports:
        """The latest backup as the first of `steps` steps. Steps before the backups so far repeat it."""
        choices, first = self._choices, len(self._choices) - self.done
        choices[len(choices) - steps : first] = choices[first]
        arrays = support_arrays(
            choices[len(choices) - steps :] if steps >= self.done else choices[first : first + steps],
            np.frombuffer(self._starts, np.int64),
            np.frombuffer(self._joints, np.uint32),
            np.frombuffer(self._probabilities),
        )
        if steps < self.done:
            arrays = listed_arrays(self._game.num_states, *list_entries(arrays, arrays.choices))
        return Supports(self._game.spaces, arrays)

    def _solution(self, policy: Policy, method: str, proved: tuple[np.ndarray, np.ndarray] | None) -> Solution:
        stats = {"backups": self.done, "stages": self.done * self._game.num_states}
        return make_solution(self._request, policy, method, proved, **stats, fallbacks=len(self._operator.fallbacks))

    def _out_of_time(self) -> NotConverged:
        game, is_cut = self._game, self._game.objective.is_truncated
        policy = Policy.uniform(game)
        if self.done and game.spaces.available is None:
            policy = Policy(self._play(self.done), 1) if is_cut else Policy(self._play(len(self._choices)))
        easier = (
            ""
            if self._stages is None or isinstance(self._stages, CorrelatedStages)
            else ', or use concept="cce" or "ce", whose stage games are linear programs'
        )
        return NotConverged(
            f"the time limit of {self._request.deadline.seconds:g} s passed after {self.done:,} of "
            f"{len(self._choices):,} steps; raise time_limit{easier}",
            self._solution(policy, METHOD, None),
        )

    def _require_policy(self, steps: int, num_bytes: float) -> None:
        game = self._game
        what, advice = f"a policy of {steps:,} steps and {game.num_states:,} states", "shorten the horizon"
        if game.objective.is_truncated:
            advice = "raise eps, lower the discount or valid_for, or ask for stationary=True"
        require_memory(num_bytes, what, advice)
        if steps * game.num_states > _MOST_CELLS:
            raise TooLarge(f"{what} is past the limit of {_MOST_CELLS:,} (step, state) pairs; {advice}")
