"""One step of policy evaluation and of every player's best response, in a single pass over the states.

A step's estimates are (2, states, players): the values of following the policy, and of deviating best.
"""

from typing import NamedTuple

import numpy as np

from markovgames.model.layer import LayerArrays
from markovgames.model.policy.supports import SupportArrays
from markovgames.model.spaces import Spaces
from markovgames.runtime.compilation import inlined, int64, kernel, subroutine, uint32, uint64
from markovgames.runtime.threads import WorkQueue, finish_piece, prefetch, take_piece
from markovgames.runtime.vectors import dot


class Question(NamedTuple):
    swaps: bool  # whether a deviator sees its recommendation
    discount: np.ndarray  # (players,)
    centre: np.ndarray  # (players,) taken off every reward
    order: np.ndarray  # the states in the order to visit them; empty for their own order
    responses: np.ndarray  # written: what to play for each state, player and recommended action; empty to skip
    response_starts: np.ndarray
    last_loss: np.ndarray  # (1,) with one player: a step after which following is known to be best


class Scratch(NamedTuple):
    """A profile of the other players is named by the joint action in which the deviator plays its action 0."""

    profiles: np.ndarray  # those that the policy plays
    weights: np.ndarray  # by profile; zero between uses
    masses: np.ndarray  # by joint action; zero between uses
    payoffs: np.ndarray  # by joint action
    gains: np.ndarray  # by the deviator's action


def new_scratch(spaces: Spaces) -> Scratch:
    size = spaces.most_joints
    return Scratch(np.empty(size, np.uint32), np.zeros(size), np.zeros(size), np.empty(size), np.empty(size))


@inlined
def _expected(layer: LayerArrays, row: int, later: np.ndarray, player: int) -> float:
    entry, stop = uint64(layer.starts[uint64(row)]), uint64(layer.starts[uint64(row + 1)])
    one, place = uint64(1), uint64(player)
    if later.shape[1] == 1 and stop - entry == uint64(len(later)):
        return dot(layer.probabilities[entry:], later.reshape(-1), len(later))
    even = odd = 0.0  # two sums do not wait for each other
    while entry + one < stop:
        even += layer.probabilities[entry] * later[layer.successors[entry], place]
        odd += layer.probabilities[entry + one] * later[layer.successors[entry + one], place]
        entry += one + one
    if entry < stop:
        even += layer.probabilities[entry] * later[layer.successors[entry], place]
    return even + odd


@inlined
def _payoff(layer: LayerArrays, question: Question, row: int, player: int, later: np.ndarray) -> float:
    reward = layer.rewards[uint64(row), uint64(player)] - question.centre[uint64(player)]
    return reward + question.discount[uint64(player)] * _expected(layer, row, later, player)


@inlined
def _respond(question: Question, cell: int, first: int, stop: int, action: int) -> None:
    if len(question.responses):
        for recommended in range(first, stop):
            question.responses[question.response_starts[cell] + recommended] = action


@inlined
def _best_swaps(question: Question, scratch: Scratch, profiles: int, cell: int, count: int, stride: int) -> float:
    """The value of the best answer to each recommendation, given `masses` and `payoffs`."""
    total = 0.0
    for recommended in range(count):
        seen = False
        for profile in scratch.profiles[:profiles]:
            mass = scratch.masses[uint64(profile + recommended * stride)]
            if mass > 0:
                for action in range(count):
                    earlier = scratch.gains[action] if seen else 0.0
                    scratch.gains[action] = earlier + mass * scratch.payoffs[uint64(profile + action * stride)]
                seen = True
        best = recommended
        if seen:
            for action in range(count):
                if scratch.gains[action] > scratch.gains[best]:
                    best = action
            total += scratch.gains[best]
        _respond(question, cell, recommended, recommended + 1, best)
    return total


@inlined
def _best_against_mix(
    layer: LayerArrays,
    policy: SupportArrays,
    question: Question,
    scratch: Scratch,
    later: np.ndarray,
    state: int,
    choice: int,
    player: int,
    stride: int,
) -> float:
    count, players = int64(layer.actions[state, player]), len(question.discount)
    first, stop = policy.starts[choice], policy.starts[choice + 1]
    profiles = 0
    for entry in range(first, stop):
        joint = policy.joints[entry]
        profile = uint32(joint - uint32(joint // uint32(stride)) % uint32(count) * uint32(stride))
        scratch.profiles[profiles] = profile
        profiles += scratch.weights[profile] == 0
        scratch.weights[profile] += policy.probabilities[entry]
    best, best_action = -np.inf, 0
    for action in range(count):
        total = 0.0
        for index in range(profiles):
            joint_action = scratch.profiles[index] + action * stride
            payoff = _payoff(layer, question, layer.row_starts[state] + joint_action, player, later[1])
            scratch.payoffs[uint64(joint_action)] = payoff
            total += scratch.weights[scratch.profiles[index]] * payoff
        if total > best:
            best, best_action = total, action
    for index in range(profiles):
        scratch.weights[scratch.profiles[index]] = 0.0
    if question.swaps:
        return _best_swaps(question, scratch, profiles, state * players + player, count, stride)
    _respond(question, state * players + player, 0, count, best_action)
    return best


@inlined
def _best_against_pure(
    layer: LayerArrays,
    question: Question,
    later: np.ndarray,
    state: int,
    row: int,
    own: int,
    player: int,
    stride: int,
) -> float:
    count, players = layer.actions[state, player], len(question.discount)
    best, best_action = -np.inf, own
    for action in range(count):
        payoff = _payoff(layer, question, row + (action - own) * stride, player, later[1])
        if len(question.responses) and (payoff > best or (payoff == best and action == own)):
            best_action = action
        best = payoff if payoff > best else best
    _respond(question, state * players + player, 0, count, best_action)
    return best


@inlined
def _back_up_state(
    layer: LayerArrays,
    policy: SupportArrays,
    question: Question,
    scratch: Scratch,
    later: np.ndarray,
    now: np.ndarray,
    state: int,
    choice: int,
) -> None:
    players, first_row = len(question.discount), layer.row_starts[state]
    first, stop = policy.starts[choice], policy.starts[choice + 1]
    stride = 1
    if stop - first == 1:
        rest, row = policy.joints[first], first_row + policy.joints[first]
        for player in range(players - 1, -1, -1):
            count = uint32(layer.actions[state, player])
            own = rest
            if player > 0:
                own, rest = uint32(rest % count), uint32(rest // count)
            best = _best_against_pure(layer, question, later, state, row, int64(own), player, stride)
            now[0, state, player] = _payoff(layer, question, row, player, later[0])
            now[1, state, player] = best
            stride *= count
        return
    for entry in range(first, stop):
        scratch.masses[policy.joints[entry]] = policy.probabilities[entry]
    for player in range(players - 1, -1, -1):
        value = 0.0
        for entry in range(first, stop):
            value += policy.probabilities[entry] * _payoff(
                layer, question, first_row + policy.joints[entry], player, later[0]
            )
        now[1, state, player] = _best_against_mix(
            layer, policy, question, scratch, later, state, choice, player, stride
        )
        now[0, state, player] = value
        stride *= layer.actions[state, player]
    for entry in range(first, stop):
        scratch.masses[policy.joints[entry]] = 0.0


@subroutine
def _back_up_alone(
    layer: LayerArrays,
    policy: SupportArrays,
    question: Question,
    later: np.ndarray,
    now: np.ndarray,
    choices: np.ndarray,
    step: int,
    first: int,
    stop: int,
) -> None:
    """With one player there is nobody to correlate with, and the best deviation is the best row."""
    discount, centre, rewards = question.discount[0], question.centre[0], layer.rewards.reshape(-1)
    # While both kinds of values are equal, reading only one halves the cache misses.
    values, best_values = (
        later[0 if question.last_loss[0] > step else 1].reshape(-1, 1),
        later[1].reshape(-1, 1),
    )
    loses = False
    for state in range(first, stop):
        first_row, choice = uint32(layer.row_starts[state]), choices[state]
        best, value = -np.inf, 0.0
        for row in range(first_row, uint32(layer.row_starts[state + 1])):
            payoff = (rewards[row] - centre) + discount * _expected(layer, row, best_values, 0)
            best = payoff if payoff > best else best
        for entry in range(uint64(policy.starts[choice]), uint64(policy.starts[choice + 1])):
            played = first_row + policy.joints[entry]
            value += policy.probabilities[entry] * (
                (rewards[played] - centre) + discount * _expected(layer, played, values, 0)
            )
        now[0, state, 0], now[1, state, 0] = value, best
        loses |= value != best
    if loses and question.last_loss[0] < step:
        question.last_loss[0] = step


@kernel
def back_up(
    layer: LayerArrays,
    policy: SupportArrays,
    question: Question,
    scratch: Scratch,
    estimates: np.ndarray,
    last_step: int,
    queue: WorkQueue,
) -> None:
    """Each sweep of `queue` backs up one step, down from `last_step`.

    `estimates` is (copies, 2, states, players), and step h lives in copy h mod copies. One copy means in place.
    """
    sweep = -1
    while True:
        previous, (sweep, piece) = sweep, take_piece(queue)
        if sweep < 0:
            return
        step = last_step - sweep
        later, now = estimates[(step + 1) % len(estimates)], estimates[step % len(estimates)]
        if sweep != previous:
            prefetch(queue, later)
        choices = policy.choices[min(step, len(policy.choices) - 1)]
        first, stop = uint32(queue.edges[piece]), uint32(queue.edges[piece + 1])
        if len(question.discount) == 1 and len(question.order) == len(question.responses) == 0:
            _back_up_alone(layer, policy, question, later, now, choices, step, first, stop)
        else:
            for position in range(first, stop):
                state = int64(question.order[position] if len(question.order) else uint32(position))
                _back_up_state(layer, policy, question, scratch, later, now, state, int64(choices[state]))
        finish_piece(queue)
