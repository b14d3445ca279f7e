"""Values and best-response values of a policy, over a finite horizon or for ever."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovgames.certificate.backup import Question, back_up, new_scratch
from markovgames.model.game import Game
from markovgames.model.policy import Policy
from markovgames.model.runs import frozen, ranges
from markovgames.model.scales import annuity
from markovgames.model.spaces import Spaces
from markovgames.model.supports import Supports
from markovgames.runtime.progress import report_progress
from markovgames.runtime.threads import Sweeper

_OWN_ORDER = frozen(np.empty(0, np.uint32))
_NO_RESPONSES, _NO_STARTS = np.empty(0, np.int32), frozen(np.empty(0, np.int64))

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


def evaluate(game: Game, policy: Policy, swaps: bool, step: int, threads: int, record: Callable[[np.ndarray], None] | None = None) -> Evaluation:
    """Work back to `step`. `record` gets the best responses of each step, from the last to `step`."""
    spaces, players, scales = game.spaces, game.num_players, game.scales
    estimates = np.zeros((2, game.num_states, 2 * players))
    question = Question(swaps, game.discount, scales.centre, _OWN_ORDER, _NO_RESPONSES, _NO_STARTS)
    end, error = game.horizon, np.zeros(players)
    if end is None:
        end = max(step, policy.num_steps - 1)
        estimates[0], error, responses = _evaluate_tail(game, policy, swaps)
        estimates[1] = estimates[0]
        error = error * scales.contraction ** (end - step)
        if record:
            record(responses)
    if record:
        question = question._replace(responses=obedient_responses(spaces), response_starts=spaces.action_starts)
    scratches = [new_scratch(spaces)]
    stepwise = record or game.is_time_varying
    with Sweeper(spaces.row_starts, _worst_seconds(game), threads) as sweeper:
        while end > step:
            steps = 1 if stepwise else min(sweeper.sweeps_per_call, end - step)
            if not isinstance(policy.play, Supports):  # mixtures are expanded one step at a time
                steps = min(steps, max(1, end - policy.num_steps + 1))
            arrays = game.layer(end - 1).arrays, policy.play.supports(end - 1), question
            scratches.extend(new_scratch(spaces) for _ in range(len(scratches), threads if steps == 1 else 1))
            sweeper.run(_task(arrays, scratches, estimates, end - 1, steps), steps)
            end -= steps
            if record:
                record(question.responses)
            total = (game.horizon or policy.num_steps) - step
            report_progress("certifying", total - (end - step), total)

    remaining = game.horizon - step if game.horizon else np.inf
    now, later = estimates[step % 2], estimates[(step + 1) % 2]
    shift = scales.centre * annuity(game.discount, remaining) if scales.centre.any() else scales.centre
    next_shift = np.divide(shift - scales.centre, game.discount, out=np.zeros(players), where=game.discount > 0)
    return Evaluation(now[:, :players] + shift, now[:, players:] - now[:, :players], later[:, :players] + next_shift, error)


def _worst_seconds(game: Game) -> float:
    return 5e-9 * game.num_players * (game.num_rows + max(layer.transitions.nnz for layer in game.layers))


def _task(arrays: tuple, scratches: list, estimates: np.ndarray, last_step: int, steps: int) -> Callable[[int, int, int], None]:
    return lambda worker, first, stop: back_up(*arrays, scratches[worker], estimates, last_step, steps, first, stop)


def _evaluate_tail(game: Game, policy: Policy, swaps: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Estimates, their error and the best responses when the policy's last step repeats for ever.

    A best response solves an MDP, here by policy iteration. Its improvement sweep runs in place with successors first,
    so it is a contraction whose change bounds the error, and in an acyclic game it is exact at once.
    """
    from markovgames.certificate.chains import discounted_sums, row_weights

    spaces, players, layer, scales = game.spaces, game.num_players, game.layers[0], game.scales
    last = policy.num_steps - 1
    question = Question(swaps, game.discount, scales.centre, game.backward_order, obedient_responses(spaces), spaces.action_starts)
    estimates = np.zeros((1, game.num_states, 2 * players))
    current = estimates[0]
    sweep = _task((layer.arrays, policy.play.supports(last), question), [new_scratch(spaces)], estimates, last, 1)

    def solve(entries: Entries, column: int, tolerance: float) -> None:
        weights, player = row_weights(spaces, *entries), column % players
        rewards = weights @ (layer.rewards[:, player] - scales.centre[player])
        current[:, column] = discounted_sums(weights @ layer.transitions, game.discount[player], rewards, current[:, column], tolerance)

    with Sweeper(spaces.row_starts, _worst_seconds(game), 1) as sweeper:
        if game.is_acyclic:
            sweeper.run(sweep)
            return current, np.zeros(players), question.responses
        entries = policy.entries(last)
        for player in range(players):
            solve(entries, player, 0.0)
        current[:, players:] = current[:, :players]
        floor, previous, rounds = np.full(players, 2.0**-49), np.full(players, np.inf), 0
        while True:
            before = current.copy()
            sweeper.run(sweep)
            change = abs(current - before).max(axis=0).reshape(2, players)
            size = np.maximum(abs(current).max(axis=0).reshape(2, players).max(axis=0), scales.high - scales.low)
            # Close to the floor, a change that no longer halves is rounding.
            floor[(change[1] > previous / 2) & (change[1] < 1e3 * floor * size)] *= 4
            unsettled = np.flatnonzero(change[1] > floor * size)
            if not len(unsettled):
                return current, change.sum(axis=0) * scales.contraction * scales.duration, question.responses
            for player in unsettled:
                slack = 1e-3 * change[1, player] / scales.duration[player]
                solve(deviate(spaces, entries, player, question.responses), players + player, slack)
            previous, rounds = change[1], rounds + 1
            report_progress("finding best responses", rounds)
