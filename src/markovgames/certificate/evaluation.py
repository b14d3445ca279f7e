"""Values and best-response values of a policy, over a finite horizon or for ever."""

import sys
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovgames.certificate.backup import Question, Scratch, back_up, new_scratch
from markovgames.model.game import Game
from markovgames.model.layer import LayerArrays
from markovgames.model.objective import TotalReward, annuity
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import SupportArrays, Supports
from markovgames.model.runs import frozen, ranges
from markovgames.model.spaces import Spaces
from markovgames.runtime.progress import report_progress
from markovgames.runtime.threads import Sweeper, Tickets

_OWN_ORDER = frozen(np.empty(0, np.uint32))
_NO_RESPONSES, _NO_STARTS = np.empty(0, np.int32), frozen(np.empty(0, np.int64))

# The states' own order is kind to the cache. Successors first carries a gain along a whole path in one sweep.
_ROUNDS_IN_OWN_ORDER = 6

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


class Evaluation(NamedTuple):
    """(states, players) arrays at the step asked for."""

    values: np.ndarray
    gaps: np.ndarray
    next_values: np.ndarray
    error: np.ndarray  # (players,) how far iteration may have left `values` and `gaps` from the truth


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
) -> Evaluation:
    """Work back to `step`. `record` gets the best responses of each step, from the last to `step`."""
    spaces, players, objective = game.spaces, game.num_players, game.objective
    estimates = np.zeros((2, 2, game.num_states, players))
    question = Question(
        swaps,
        game.discount,
        objective.centre,
        _OWN_ORDER,
        _NO_RESPONSES,
        _NO_STARTS,
        np.array([-1 if game.horizon else sys.maxsize]),
    )
    end, error = game.horizon, np.zeros(players)
    if end is None:
        end = max(step, policy.num_steps - 1)
        estimates[0], error, responses = _evaluate_tail(game, policy, swaps)
        estimates[1] = estimates[0]
        error = error * objective.contraction ** (end - step)
        if record:
            record(responses)
    if record:
        question = question._replace(responses=obedient_responses(spaces), response_starts=spaces.action_starts)
    scratches: dict[int, Scratch] = defaultdict(lambda: new_scratch(spaces))
    stepwise = record or game.is_time_varying
    with Sweeper(spaces.row_starts, _worst_seconds(game), threads) as sweeper:
        while end > step:
            steps = 1 if stepwise else min(sweeper.sweeps_per_call, end - step)
            if not isinstance(policy.play, Supports):  # mixtures are expanded one step at a time
                steps = min(steps, max(1, end - policy.num_steps + 1))
            arrays = game.layer(end - 1).arrays, policy.play.supports(end - 1), question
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
    return Evaluation(values + shift, best - values, next_values + next_shift, error)


def _worst_seconds(game: Game) -> float:
    return 3e-9 * game.num_players * game.largest_layer


def _task(
    arrays: tuple[LayerArrays, SupportArrays, Question],
    scratches: dict[int, Scratch],
    estimates: np.ndarray,
    last_step: int,
) -> Callable[[int, Tickets], None]:
    return lambda worker, tickets: back_up(*arrays, scratches[worker], estimates, last_step, tickets)


def _evaluate_tail(game: Game, policy: Policy, swaps: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Estimates, their error and the best responses when the policy's last step repeats for ever.

    A best response solves an MDP, here by policy iteration. Its improvement sweep runs in place, and is a
    contraction whose change bounds the error. With successors first, it is exact at once in an acyclic game.
    """
    from markovgames.certificate.chains import discounted_sums, row_weights

    spaces, players, layer, objective = game.spaces, game.num_players, game.layers[0], game.objective
    last = policy.num_steps - 1
    question = Question(
        swaps,
        game.discount,
        objective.centre,
        game.backward_order if isinstance(game.objective, TotalReward) else _OWN_ORDER,
        obedient_responses(spaces),
        spaces.action_starts,
        np.array([sys.maxsize]),
    )
    estimates = np.zeros((1, 2, game.num_states, players))
    current = estimates[0]
    supports, scratches = policy.play.supports(last), {0: new_scratch(spaces)}

    def solve(entries: Entries, player: int, sums: np.ndarray, tolerance: float) -> None:
        weights = row_weights(spaces, *entries)
        rewards = weights @ (layer.rewards[:, player] - objective.centre[player])
        sums[:, player] = discounted_sums(
            weights @ layer.transitions, game.discount[player], rewards, sums[:, player], tolerance
        )

    with Sweeper(spaces.row_starts, _worst_seconds(game), 1) as sweeper:
        if isinstance(game.objective, TotalReward):
            sweeper.run(_task((layer.arrays, supports, question), scratches, estimates, last))
            return current, np.zeros(players), question.responses
        entries = policy.entries(last)
        for player in range(players):
            solve(entries, player, current[0], 0.0)
        current[1] = current[0]
        floor, previous, rounds = np.full(players, 2.0**-49), np.full(players, np.inf), 0
        while True:
            before = current.copy()
            sweeper.run(_task((layer.arrays, supports, question), scratches, estimates, last))
            change = abs(current - before).max(axis=1)
            size = np.maximum(abs(current).max(axis=(0, 1)), objective.spread)
            # Close to the floor, a change that no longer halves is rounding.
            floor[(change[1] > previous / 2) & (change[1] < 1e3 * floor * size)] *= 4
            unsettled = np.flatnonzero(change[1] > floor * size)
            if not len(unsettled):
                return (
                    current,
                    change.sum(axis=0) * objective.contraction * objective.effective_horizon,
                    question.responses,
                )
            for player in unsettled.tolist():
                slack = 1e-3 * change[1, player] / objective.effective_horizon[player]
                solve(deviate(spaces, entries, player, question.responses), player, current[1], slack)
            previous, rounds = change[1], rounds + 1
            if rounds == _ROUNDS_IN_OWN_ORDER:
                question = question._replace(order=game.backward_order)
            report_progress("finding best responses", rounds)
