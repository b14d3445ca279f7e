"""One step of policy evaluation and of every player's best response, in a single pass over the states.

`estimates[state]` holds each player's value of following the policy, then each player's value of deviating best.
"""

from typing import NamedTuple

import numpy as np

from markovgames.model.layer import LayerArrays
from markovgames.model.spaces import Spaces
from markovgames.model.supports import SupportArrays
from markovgames.runtime.compilation import inlined, kernel


class Question(NamedTuple):
    swaps: bool  # whether a deviator sees its recommendation
    discount: np.ndarray  # (players,)
    centre: np.ndarray  # (players,) taken off every reward
    order: np.ndarray  # the states in the order to visit them; empty for their own order
    responses: np.ndarray  # written: what to play for each state, player and recommended action; empty to skip
    response_starts: np.ndarray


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
def _expected(layer: LayerArrays, row: int, later: np.ndarray, column: int) -> float:
    total = 0.0
    for entry in range(layer.starts[np.uint64(row)], layer.starts[np.uint64(row + 1)]):
        total += layer.probabilities[entry] * later[layer.successors[entry], np.uint64(column)]
    return total


@inlined
def _payoff(layer: LayerArrays, question: Question, row: int, player: int, later: np.ndarray, column: int) -> float:
    reward = layer.rewards[np.uint64(row), np.uint64(player)] - question.centre[np.uint64(player)]
    return reward + question.discount[np.uint64(player)] * _expected(layer, row, later, column)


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
            mass = scratch.masses[np.uint64(profile + recommended * stride)]
            if mass > 0:
                for action in range(count):
                    earlier = scratch.gains[action] if seen else 0.0
                    scratch.gains[action] = earlier + mass * scratch.payoffs[np.uint64(profile + action * stride)]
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
    layer: LayerArrays, policy: SupportArrays, question: Question, scratch: Scratch, later: np.ndarray, state: int, choice: int, player: int, stride: int
) -> float:
    count, players = np.int64(layer.actions[state, player]), len(question.discount)
    first, stop = policy.starts[choice], policy.starts[choice + 1]
    profiles = 0
    for entry in range(first, stop):
        joint = policy.joints[entry]
        profile = np.uint32(joint - np.uint32(joint // np.uint32(stride)) % np.uint32(count) * np.uint32(stride))
        scratch.profiles[profiles] = profile
        profiles += scratch.weights[profile] == 0
        scratch.weights[profile] += policy.probabilities[entry]
    best, best_action = -np.inf, 0
    for action in range(count):
        total = 0.0
        for index in range(profiles):
            joint_action = scratch.profiles[index] + action * stride
            payoff = _payoff(layer, question, layer.row_starts[state] + joint_action, player, later, players + player)
            scratch.payoffs[np.uint64(joint_action)] = payoff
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
def _best_against_pure(layer: LayerArrays, question: Question, later: np.ndarray, state: int, row: int, own: int, player: int, stride: int) -> float:
    count, players = layer.actions[state, player], len(question.discount)
    best, best_action = -np.inf, own
    for action in range(count):
        payoff = _payoff(layer, question, row + (action - own) * stride, player, later, players + player)
        if len(question.responses) and (payoff > best or (payoff == best and action == own)):
            best_action = action
        best = payoff if payoff > best else best
    _respond(question, state * players + player, 0, count, best_action)
    return best


@inlined
def _back_up_state(layer: LayerArrays, policy: SupportArrays, question: Question, scratch: Scratch, later: np.ndarray, now: np.ndarray, state: int, choice: int) -> None:
    players, first_row = len(question.discount), layer.row_starts[state]
    first, stop = policy.starts[choice], policy.starts[choice + 1]
    stride = 1
    if stop - first == 1:
        rest, row = policy.joints[first], first_row + policy.joints[first]
        for player in range(players - 1, -1, -1):
            count = np.uint32(layer.actions[state, player])
            own = rest
            if player > 0:
                own, rest = np.uint32(rest % count), np.uint32(rest // count)
            best = _best_against_pure(layer, question, later, state, row, np.int64(own), player, stride)
            now[state, player] = _payoff(layer, question, row, player, later, player)
            now[state, players + player] = best
            stride *= count
        return
    for entry in range(first, stop):
        scratch.masses[policy.joints[entry]] = policy.probabilities[entry]
    for player in range(players - 1, -1, -1):
        value = 0.0
        for entry in range(first, stop):
            value += policy.probabilities[entry] * _payoff(layer, question, first_row + policy.joints[entry], player, later, player)
        now[state, players + player] = _best_against_mix(layer, policy, question, scratch, later, state, choice, player, stride)
        now[state, player] = value
        stride *= layer.actions[state, player]
    for entry in range(first, stop):
        scratch.masses[policy.joints[entry]] = 0.0


@kernel
def back_up(layer: LayerArrays, policy: SupportArrays, question: Question, scratch: Scratch, estimates: np.ndarray, last_step: int, steps: int, first: int, stop: int) -> None:
    """Back up positions `first` to `stop` of the order, through `steps` steps down from `last_step`.

    `estimates` is (copies, states, 2 × players), and step h lives in copy h mod copies. One copy means in place.
    """
    for step in range(last_step, last_step - steps, -1):
        later, now = estimates[(step + 1) % len(estimates)], estimates[step % len(estimates)]
        choices = policy.choices[min(step, len(policy.choices) - 1)]
        for position in range(np.uint32(first), np.uint32(stop)):
            state = np.int64(question.order[position] if len(question.order) else np.uint32(position))
            _back_up_state(layer, policy, question, scratch, later, now, state, np.int64(choices[state]))
