"""Playing a `Game` inside a kernel, from streams of random numbers.

A stream is one 64-bit counter (SplitMix64), so it saves and resumes exactly.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from markovgames.model.game import Game
from markovgames.model.layer import Layer
from markovgames.model.noise import Bernoulli, Gaussian, Outcomes
from markovgames.model.runs import starts_of
from markovgames.model.sampler import draw_by_thresholds, thresholds_of
from markovgames.model.validation import ROUNDING
from markovgames.runtime.compilation import inlined, int64, uint64
from markovgames.runtime.memory import require_memory

# The keys of a seed's streams. Player i's is `FIRST_PLAYER + i`.
GAME, EVALUATION, COMMON, FIRST_PLAYER = range(4)
_BERNOULLI, _GAUSSIAN = 1.0, 2.0


def seed_sequence(seed: int, key: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(key,))


def new_streams(seed: int, keys: Iterable[int]) -> np.ndarray:
    return np.concatenate([seed_sequence(seed, key).generate_state(1, np.uint64) for key in keys])


@inlined
def uniform(streams: np.ndarray, stream: int) -> float:
    bits = streams[uint64(stream)] + uint64(0x9E3779B97F4A7C15)
    streams[uint64(stream)] = bits
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64((bits ^ (bits >> uint64(31))) >> uint64(11)) * 2.0**-53


class OutcomeTable(NamedTuple):
    """The outcomes of each layer's rows, an early end among them."""

    actions: np.ndarray  # (states, players)
    row_starts: np.ndarray  # (states + 1,)
    starts: np.ndarray  # (layers, rows + 1) into the next two
    thresholds: np.ndarray  # (outcomes,)
    outcomes: np.ndarray  # (outcomes, 2) the successor, or -1, and the line of `rewards`
    rewards: np.ndarray  # (lines, players)
    stds: np.ndarray  # like `rewards`, or empty if no layer is Gaussian
    noise: np.ndarray  # (layers, 3) the kind, and Bernoulli's low and high


def empty_outcome_table() -> OutcomeTable:
    numbers, indices = np.empty((0, 0)), np.empty((0, 0), np.int64)
    return OutcomeTable(indices, np.empty(0, np.int64), indices, np.empty(0), indices, numbers, numbers, numbers)


def make_outcome_table(game: Game) -> OutcomeTable:
    require_memory(5 * len(game.layers) * game.layers[0].nbytes, "playing this game", "write it as a Simulator")
    starts, thresholds, outcomes, rewards = zip(*map(_list_outcomes, game.layers), strict=True)
    for listed, first_line in zip(outcomes, starts_of(np.array([len(lines) for lines in rewards])), strict=False):
        listed[:, 1] += first_line
    noises = [layer.noise for layer in game.layers]
    stds = [
        np.broadcast_to(noise.std if isinstance(noise, Gaussian) else 0.0, lines.shape)
        for noise, lines in zip(noises, rewards, strict=True)
    ]
    kinds = [
        (_BERNOULLI, noise.low, noise.high)
        if isinstance(noise, Bernoulli)
        else (_GAUSSIAN * isinstance(noise, Gaussian), 0, 0)
        for noise in noises
    ]
    return OutcomeTable(
        game.actions.astype(np.int64),
        game.spaces.row_starts.copy(),
        np.array(starts) + starts_of(np.array([len(listed) for listed in outcomes]))[:-1, None],
        np.concatenate(thresholds),
        np.concatenate(outcomes),
        np.concatenate(rewards),
        np.ascontiguousarray(np.concatenate(stds)) if game.has_unbounded_rewards else np.empty((0, 0)),
        np.array(kinds, float),
    )


def _list_outcomes(layer: Layer) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    source = layer.outcomes
    sizes: np.ndarray = np.diff(source.starts.astype(np.int64))
    rows = np.repeat(np.arange(len(sizes)), sizes)
    missing = 1 - np.bincount(rows, source.probabilities, len(sizes))
    is_short = missing > 2 * ROUNDING if layer.can_terminate else np.zeros(len(sizes), bool)
    short = np.flatnonzero(is_short)
    if isinstance(source, Outcomes):  # an end that is not listed pays nothing
        rewards = np.vstack([source.rewards, np.zeros(layer.spaces.num_players)])
        lines, last_lines = np.arange(len(rows)), np.full(len(short), len(rows))
    else:
        rewards, lines, last_lines = layer.rewards, rows, short
    starts, places = starts_of(sizes + is_short), source.starts[short + 1].astype(np.int64)
    successors = np.insert(source.successors.astype(np.int64), places, -1)
    thresholds = thresholds_of(np.insert(source.probabilities, places, missing[short]), starts)
    return starts, thresholds, np.stack([successors, np.insert(lines, places, last_lines)], axis=1), rewards


@inlined
def play_row(
    table: OutcomeTable, streams: np.ndarray, step: int, state: int, actions: np.ndarray, rewards: np.ndarray
) -> int:
    """Fill `rewards`, and return the successor or -1."""
    layer, joint = uint64(step if len(table.starts) > 1 else 0), 0
    for player in range(len(actions)):
        joint = joint * table.actions[uint64(state), player] + actions[player]
    row = table.row_starts[uint64(state)] + joint
    first, stop = table.starts[layer, uint64(row)], table.starts[layer, uint64(row + 1)]
    outcome = uint64(draw_by_thresholds(table.thresholds, first, stop, uniform(streams, 0)))
    line, kind = uint64(table.outcomes[outcome, 1]), table.noise[layer, 0]
    for player in range(len(actions)):
        reward = table.rewards[line, player]
        if kind == _BERNOULLI:
            low, high = table.noise[layer, 1], table.noise[layer, 2]
            reward = high if low + (high - low) * uniform(streams, 0) < reward else low
        elif kind == _GAUSSIAN:
            radius = math.sqrt(-2 * math.log(1 - uniform(streams, 0)))
            reward += table.stds[line, player] * radius * math.cos(2 * math.pi * uniform(streams, 0))
        rewards[player] = reward
    return int64(table.outcomes[outcome, 0])
