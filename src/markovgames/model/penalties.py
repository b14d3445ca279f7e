"""Seeing past outlying rewards, so that they set no scale: the actions that they forbid, and the offset they hide."""

from collections.abc import Callable, Sequence

import numpy as np

from markovgames.model.layer import Layer
from markovgames.model.process import Process

# A penalty is this many times the range of the other rewards, so that no CCE can put more than its inverse on it.
_LEAST_RATIO = 1e3
_SAMPLE = 256


def playable_entries(
    layers: Sequence[Layer], extremes: np.ndarray, effective_horizon: np.ndarray, can_terminate: bool
) -> np.ndarray | None:
    """For each state, player and action, whether it is left once the penalised ones go; None if there are none.

    An action goes only if this is proved: against all that the others have left, at every step, it costs more at once
    than the rewards that are left could ever make up. An equilibrium of the rest is then one of the whole game.
    `extremes` is (2, players), the least and the largest rewards.
    """
    spaces = layers[0].spaces
    sample = np.concatenate([extremes, _sample([layer.rewards for layer in layers])])
    if not (suspects := _players_with_outliers(sample)):
        return None
    rewards = np.stack([layer.rewards for layer in layers])
    entries = np.array([spaces.entries_of_rows(player) for player in range(spaces.num_players)])
    cells = np.repeat(np.arange(spaces.actions.size), spaces.actions.ravel())
    strides, kept, proved = spaces.strides().ravel(), np.ones(len(cells), bool), None

    def is_proved(player: int) -> bool:
        own, rest = kept[entries[player]], np.delete(kept[entries], player, axis=0).all(axis=0)
        if not (lost := rest & ~own).any():
            return True
        column = rewards[..., player]
        low, high = column[:, rest & own].min(), column[:, rest & own].max()
        low, high = (min(low, 0), max(high, 0)) if can_terminate else (low, high)
        ratio = max(_LEAST_RATIO, 2 * effective_horizon[player])
        return bool(low - column[:, lost].max() > ratio * (high - low or abs(high) or np.inf))

    # Each round drops the actions that are always far down the range that is left. The last proved result counts.
    while True:
        before = kept.sum()
        for player in suspects:
            rows = np.flatnonzero(kept[entries].all(axis=0))
            column, own = rewards[:, rows, player], entries[player, rows]
            if (far := np.ptp(column) / 8) == 0:
                continue
            profiles = rows - (own - spaces.action_starts[cells[own]]) * strides[cells[own]]
            best_replies = np.full((len(layers), spaces.num_rows), -np.inf)
            for best, step in zip(best_replies, column, strict=True):
                np.maximum.at(best, profiles, step)
            is_bad = ((column < column.min() + far) | (column < best_replies[:, profiles] - far)).all(axis=0)
            has_merit = np.bincount(own[~is_bad], minlength=len(kept)) > 0
            kept &= has_merit | ~np.logical_or.reduceat(has_merit, spaces.action_starts[:-1])[cells]
            if kept.sum() < before and all(map(is_proved, suspects)):
                proved = kept.copy()
        left = rewards[:, kept[entries].all(axis=0)].reshape(-1, spaces.num_players)
        if kept.sum() == before or not _players_with_outliers(np.vstack([left.min(0), left.max(0), _sample([left])])):
            return proved


def find_plateau(
    rewards: Sequence[np.ndarray], centre: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """For each player, the level and width of the largest cluster of centred rewards that is far narrower than both
    its own level and their whole `spread`. A false find only makes the accuracy of values near that level finer.
    """
    sample = np.sort(_sample(rewards) - centre, axis=0)
    if (steps := sample[1:] - sample[:-1]).min(where=steps > 0, initial=np.inf) > spread.max() / _LEAST_RATIO:
        return None
    is_apart = steps > np.maximum(abs(sample[1:]), abs(sample[:-1])) / 3
    levels, widths = np.zeros(len(centre)), np.full(len(centre), np.inf)
    for player in range(len(centre)):
        clusters = np.split(sample[:, player], np.flatnonzero(is_apart[:, player]) + 1)
        for cluster in sorted((each for each in clusters if 4 * len(each) >= len(sample)), key=len):
            level, width = cluster[0], cluster[-1] - cluster[0]
            if 1e-13 * abs(level) < width < min(abs(level) / 10, spread[player] / _LEAST_RATIO):
                levels[player], widths[player] = level, width
    return (levels, widths) if np.isfinite(widths).any() else None


def _sample(steps: Sequence[np.ndarray]) -> np.ndarray:
    """Some rows of the rewards of some of the steps."""
    places = np.arange(_SAMPLE) * 1_000_003
    some = steps[:: 1 + len(steps) // 8]
    return np.concatenate([each if len(each) <= _SAMPLE else each[places % len(each)] for each in some])


def _players_with_outliers(sample: np.ndarray) -> list[int]:
    """A quick look that spares ordinary games: whose rewards show a wide gap, and detail far finer than it?"""
    sample = np.sort(sample, axis=0)
    steps, spread = sample[1:] - sample[:-1], sample[-1] - sample[0]
    detail = np.concatenate([steps, abs(sample)])
    finest = detail.min(axis=0, where=detail > 0, initial=np.inf)
    return np.flatnonzero((steps.max(axis=0) > spread / 8) & (finest < spread / _LEAST_RATIO)).tolist()


def with_mild_penalties(process: Process, solver: Callable[[Process], tuple[np.ndarray, ...]]) -> list[np.ndarray]:
    """What `solver` finds for average reward: arrays by state, of which the first is its choice.

    A huge penalty that is paid once leaves the gain alone, but swamps the relative values. Lowering it can only raise
    gains. So a choice that is best under milder penalties is best outright, wherever it pays none of them for ever.
    """
    sizes = np.unique(abs(process.rewards[process.rewards != 0]))
    caps = _LEAST_RATIO * sizes[:-1][sizes[1:] > _LEAST_RATIO**2 * sizes[:-1]]
    results = list(solver(process))
    for cap in caps[caps < -process.rewards.min()][::-1]:
        found = solver(process.paying(process.rewards.clip(-cap)))
        chain = process.chain(found[0])
        is_penalised = chain.attractor(chain.closed_classes()[0] & (chain.rewards < -cap))[0]
        results = [np.where(is_penalised, *pair) for pair in zip(results, found, strict=True)]
    return results
