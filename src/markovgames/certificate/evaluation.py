"""Values and best-response values of a policy, over a finite horizon or for ever."""

import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from markovgames.certificate.backup import Question, Scratch, back_up, new_scratch
from markovgames.certificate.chains import discounted_sums, noise_scale, row_weights
from markovgames.model.game import Game
from markovgames.model.layer import Layer, LayerArrays
from markovgames.model.objective import annuity
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import SupportArrays, Supports
from markovgames.model.runs import frozen, ranges
from markovgames.model.spaces import Spaces
from markovgames.runtime.progress import report_progress
from markovgames.runtime.threads import Sweeper, WorkQueue

_OWN_ORDER = frozen(np.empty(0, np.uint32))
_NO_RESPONSES, _NO_STARTS = np.empty(0, np.int32), frozen(np.empty(0, np.int64))

# The states' own order is kind to the cache. Successors first carries a gain along a whole path in one sweep.
_ROUNDS_IN_OWN_ORDER = 6

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


class Evaluation(NamedTuple):
    """(states, players) arrays at the step asked for."""

    values: np.ndarray
    centred_values: np.ndarray
    best_values: np.ndarray
    gaps: np.ndarray
    next_values: np.ndarray
    changes: np.ndarray  # (2, states, players) what a last sweep changed in the values and the best values
    error: np.ndarray  # (players,) how far iteration may have left `values` and `gaps` from the truth


def difference(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`values` less `others`, which is 0 between equal infinities."""
    return np.subtract(values, others, out=np.zeros_like(values), where=values != others)


def obedient_responses(spaces: Spaces) -> np.ndarray:
    counts = spaces.actions.ravel()
    return ranges(np.zeros_like(counts), counts).astype(np.int32)


def deviate(spaces: Spaces, entries: Entries, player: int, responses: np.ndarray) -> Entries:
    """One step's play once `player` answers each recommendation as `responses` says. Joint actions may repeat."""
    starts, joints, probabilities = entries
    states = np.repeat(np.arange(spaces.num_states), np.diff(starts))
    strides = spaces.actions[:, player + 1 :].prod(axis=1)[states]
    own = joints // strides % spaces.actions[states, player]
    played = responses[spaces.action_starts[states * spaces.num_players + player] + own]
    return starts, joints + (played - own) * strides, probabilities


def evaluate(
    game: Game,
    policy: Policy,
    swaps: bool,
    step: int,
    threads: int,
    record: Callable[[np.ndarray], None] | None = None,
    in_size: bool = False,
) -> Evaluation:
    """Work back to `step`. `record` gets the best responses of each step, from the last to `step`.

    If `in_size`, each centred reward counts by its absolute value, and only `centred_values` means anything.
    """
    spaces, players, objective = game.spaces, game.num_players, game.objective
    estimates = np.zeros((2, 2, game.num_states, players))
    centre = frozen(np.zeros(players)) if in_size else objective.centre
    last_loss = np.array([-1 if game.horizon else sys.maxsize])
    question = Question(swaps, game.discount, centre, _OWN_ORDER, _NO_RESPONSES, _NO_STARTS, last_loss)

    @lru_cache(1)
    def counted(layer: Layer) -> Layer:
        return replace(layer, rewards=frozen(abs(layer.rewards - objective.centre))) if in_size else layer

    end, error, changes = game.horizon, np.zeros(players), np.broadcast_to(0.0, estimates[0].shape)
    if end is None:
        end = max(step, policy.num_steps - 1)
        tail = question._replace(
            order=objective.order, responses=obedient_responses(spaces), response_starts=spaces.action_starts
        )
        estimates[:], changes = _evaluate_tail(game, counted(game.layers[0]), policy, tail, not in_size)
        weight = objective.contraction ** (end - step + 1) * objective.effective_horizon
        error = changes.max(axis=1).sum(axis=0) * weight
        if record:
            record(tail.responses)
    if record:
        question = question._replace(responses=obedient_responses(spaces), response_starts=spaces.action_starts)
    scratches: dict[int, Scratch] = defaultdict(lambda: new_scratch(spaces))
    stepwise = record or game.is_time_varying
    with Sweeper(spaces.row_starts, _worst_seconds(game), threads) as sweeper:
        while end > step:
            steps = 1 if stepwise else min(sweeper.sweeps_per_call, end - step)
            if not isinstance(policy.play, Supports):  # mixtures are expanded one step at a time
                steps = min(steps, max(1, end - policy.num_steps + 1))
            arrays = counted(game.layer(end - 1)).arrays, policy.play.supports(end - 1), question
            sweeper.run(_task(arrays, scratches, estimates, end - 1), steps)
            end -= steps
            if record:
                record(question.responses)
            total = (game.horizon or policy.num_steps) - step
            report_progress("certifying", total - (end - step), total)

    remaining = game.horizon - step if game.horizon else np.inf
    (values, best), (next_values, _) = estimates[step % 2], estimates[(step + 1) % 2]
    shift = objective.centre * annuity(game.discount, remaining) if objective.centre.any() else objective.centre
    next_shift = np.divide(shift - objective.centre, game.discount, out=np.zeros(players), where=game.discount > 0)
    return Evaluation(values + shift, values, best + shift, best - values, next_values + next_shift, changes, error)


def _worst_seconds(game: Game) -> float:
    return 3e-9 * game.num_players * game.largest_layer


def _task(
    arrays: tuple[LayerArrays, SupportArrays, Question],
    scratches: dict[int, Scratch],
    estimates: np.ndarray,
    last_step: int,
) -> Callable[[int, WorkQueue], None]:
    return lambda worker, queue: back_up(*arrays, scratches[worker], estimates, last_step, queue)


def _evaluate_tail(
    game: Game, layer: Layer, policy: Policy, question: Question, responds: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Estimates, and what a last sweep changed in them, when the policy's last step repeats for ever.

    A best response solves an MDP, here by policy iteration. Its improvement sweep runs in place, and is a
    contraction whose change bounds the error. With successors first, it is exact at once in an acyclic game.
    """
    spaces, players, objective, last = game.spaces, game.num_players, game.objective, policy.num_steps - 1
    estimates = np.zeros((1, 2, game.num_states, players))
    current, supports, scratches = estimates[0], policy.play.supports(last), {0: new_scratch(spaces)}

    def solve(entries: Entries, player: int, sums: np.ndarray, tolerance: float) -> None:
        weights = row_weights(spaces, *entries)
        rewards = weights @ (layer.rewards[:, player] - question.centre[player])
        sums[:, player] = discounted_sums(
            weights @ layer.transitions, game.discount[player], rewards, sums[:, player], tolerance, least[player]
        )

    def terms(player: int) -> np.ndarray:
        """(states,) the sizes of what the best response adds up, which may have cancelled in its values."""
        weights = row_weights(spaces, *deviate(spaces, entries, player, question.responses))
        rewards = abs(layer.rewards[:, player] - question.centre[player])
        return weights @ (rewards + layer.transitions @ abs(current[1, :, player]))

    with Sweeper(spaces.row_starts, _worst_seconds(game), 1) as sweeper:
        if len(question.order):
            sweeper.run(_task((layer.arrays, supports, question), scratches, estimates, last))
            return current, np.zeros_like(current)
        entries, least = policy.entries(last), objective.least_reward
        for player in range(players):
            solve(entries, player, current[0], 0.0)
        current[1] = current[0]
        floor, previous, change = np.full(players, 2.0**-49), np.full(players, np.inf), np.zeros_like(current)
        for rounds in count(1) if responds else ():
            before = current.copy()
            sweeper.run(_task((layer.arrays, supports, question), scratches, estimates, last))
            change, sizes = abs(current - before), abs(current[1])
            settled = True
            for player in range(players):
                largest = max(abs(current[..., player]).max(), objective.unit[player])
                moved, scale = change[1, :, player], noise_scale(sizes[:, player], largest, least[player])
                if moved.max() <= 1e3 * floor[player] * largest and (moved > floor[player] * scale).any():
                    scale = noise_scale(terms(player), largest, least[player]) if scale.min() < largest else scale
                # Close to the floor, a change that no longer halves is rounding.
                if previous[player] / 2 < (share := (moved / scale).max()) < 1e3 * floor[player]:
                    floor[player] *= 4
                previous[player] = share
                if share > floor[player]:
                    slack = 1e-3 * moved[moved > floor[player] * scale].max() / objective.effective_horizon[player]
                    solve(deviate(spaces, entries, player, question.responses), player, current[1], slack)
                    settled = False
            if settled:
                break
            if rounds == _ROUNDS_IN_OWN_ORDER:
                question = question._replace(order=game.backward_order)
            report_progress("finding best responses", rounds)
    return current, change
