"""One state's matrix game, a distribution over its joint actions, and what deviating from that gains.

An incentive constraint (player, signal, action) says that the player gains nothing by playing `action` on
seeing `signal`. In a CE the signal is the recommended action; in a CCE it is always 0.
"""

from typing import NamedTuple

import numpy as np

from markovgames.model.runs import frozen
from markovgames.runtime.compilation import inlined, int64, subroutine, uint64
from markovgames.runtime.vectors import extremes, fill, first_largest

# Gains below this share of a player's payoff spread never count as a violation...
FINEST = 4e-15
# ...and gains above this share always do, however loose the caller's tolerance.
_COARSEST = 1e-10


class Accuracy(NamedTuple):
    """The regret that an answer may have: `absolute`, and `relative` to the size of the payoffs that it plays.

    Each is (players,). Sizes below `floor` count as that, so an infinite floor leaves the absolute limit alone.
    """

    absolute: np.ndarray
    relative: np.ndarray
    floor: np.ndarray


def absolute_accuracy(players: int, regret: float = 0.0, floor: np.ndarray | None = None) -> Accuracy:
    """With a `floor`, payoffs that are far above it and not played do not excuse a regret as their rounding."""
    return Accuracy(
        np.full(players, regret), np.ones(players), frozen(np.full(players, np.inf if floor is None else floor))
    )


class Stage(NamedTuple):
    """A matrix game and its answer, in buffers that one thread reuses from state to state."""

    swaps: bool  # CE rather than CCE
    accuracy: Accuracy
    payoffs: np.ndarray  # (2 × players, joint actions); the second half keeps the originals while they are capped
    counts: np.ndarray  # (players,) numbers of actions
    strides: np.ndarray  # (players,) how far one's next action moves the joint action
    own: np.ndarray  # (players, joint actions) each player's part of a joint action
    tolerances: np.ndarray  # (players,) the regret to aim at in the present attempt
    caps: np.ndarray  # (players,) the size at which payoffs are cut off in the present attempt
    scales: np.ndarray  # (players,) 1 / spread of payoffs
    leeway: np.ndarray  # (players,) the gain above which a constraint is violated
    joints: np.ndarray  # the answer's support
    probabilities: np.ndarray
    values: np.ndarray  # (players,) of the answer
    regrets: np.ndarray  # (players,) of the answer
    gains: np.ndarray  # (actions,) scratch
    first_entry: np.ndarray  # (actions,) scratch: the support as one linked list for each signal
    next_entry: np.ndarray


def new_stage(most_actions: int, most_joints: int, swaps: bool, accuracy: Accuracy) -> Stage:
    players = len(accuracy.absolute)
    return Stage(
        swaps,
        accuracy,
        np.empty((2 * players, most_joints)),
        np.zeros(players, np.int64),
        np.empty(players, np.int64),
        np.empty((players, most_joints), np.uint32),
        np.empty(players),
        np.empty(players),
        np.empty(players),
        np.empty(players),
        np.empty(most_joints + 1, np.uint32),
        np.empty(most_joints + 1),
        np.empty(players),
        np.empty(players),
        np.empty(most_actions),
        np.zeros(most_actions, np.uint32),
        np.empty(most_joints + 2, np.uint32),
    )


@inlined
def count_joints(stage: Stage) -> int:
    return stage.counts[0] * stage.strides[0]


@inlined
def set_shape(stage: Stage, counts: np.ndarray) -> None:
    same = True
    for player in range(len(counts)):
        same &= counts[player] == stage.counts[player]
    if same:
        return
    joints = 1
    for player in range(len(counts) - 1, -1, -1):
        stage.counts[player] = counts[player]
        stage.strides[player] = joints
        joints *= counts[player]
    for player in range(len(counts)):
        action = run = 0
        for joint in range(joints):
            stage.own[player, joint] = action
            run += 1
            if run == stage.strides[player]:
                run = 0
                action = action + 1 if action + 1 < counts[player] else 0


@inlined
def measure_scales(stage: Stage) -> float:
    """Set `scales` and `leeway`, and return the smallest leeway as a share of its player's spread."""
    finest = _COARSEST
    for player in range(len(stage.counts)):
        low, high = extremes(stage.payoffs[player], count_joints(stage))
        scale = 1 / (high - low) if high - low > 1e-300 else 0.0
        signals = stage.counts[player] if stage.swaps else 1
        share = _COARSEST
        if scale > 0:
            share = max(FINEST, min(_COARSEST, stage.tolerances[player] * scale / (4 * signals)))
        stage.scales[player] = scale
        stage.leeway[player] = share * (high - low)
        finest = min(finest, share)
    return finest


@inlined
def is_pure_equilibrium(stage: Stage, joint: int) -> bool:
    """Whether nobody gains anything by leaving `joint`."""
    for player in range(len(stage.counts)):
        payoffs, stride = stage.payoffs[player], stage.strides[player]
        first = joint - stage.own[player, joint] * stride
        stable = True
        for action in range(stage.counts[player]):
            stable &= payoffs[uint64(first + action * stride)] <= payoffs[joint]
        if not stable:
            return False
    return True


@inlined
def solve_if_unique(stage: Stage) -> int:
    """Write the answer of a 2×2 game that plainly has only one, and return its size; else return 0.

    That is when a strictly dominant action has a strict best reply, or when best replies go round in a circle.
    """
    if len(stage.counts) != 2 or stage.counts[0] != 2 or stage.counts[1] != 2:
        return 0
    first, second = stage.payoffs[0], stage.payoffs[1]
    # What each gains by its action 1 over its action 0, against the other's 0 and 1.
    first_0, first_1 = first[2] - first[0], first[3] - first[1]
    second_0, second_1 = second[1] - second[0], second[3] - second[2]
    if first_0 * first_1 * second_0 * second_1 == 0:
        return 0
    if (first_0 > 0) == (first_1 > 0):
        row = first_0 > 0
        column = (second_1 if row else second_0) > 0
    elif (second_0 > 0) == (second_1 > 0):
        column = second_0 > 0
        row = (first_1 if column else first_0) > 0
    elif (first_0 > 0) == (second_0 > 0):
        return 0
    else:
        rows, columns = 1 / abs(second_0 - second_1), 1 / abs(first_0 - first_1)
        for joint in range(4):
            stage.joints[joint] = joint
            stage.probabilities[joint] = (
                abs(second_0 if joint >= 2 else second_1) * rows * (abs(first_0 if joint % 2 else first_1) * columns)
            )
        return 4
    stage.joints[0], stage.probabilities[0] = 2 * row + column, 1.0
    return 1


@subroutine
def assess(stage: Stage, size: int) -> tuple[float, int, int, int]:
    """Set `regrets` for the answer's first `size` entries, from the original payoffs.

    Returns the most violated constraint as (scaled gain, player, signal, action), with gain 0 if there is none.
    """
    worst = (0.0, 0, 0, 0)
    gains = stage.gains
    for player in range(len(stage.counts)):
        payoffs, own = stage.payoffs[player], stage.own[player]
        count, stride = stage.counts[player], stage.strides[player]
        for entry in range(size):  # links count from 1, and 0 ends a list
            signal = own[stage.joints[entry]] * stage.swaps
            stage.next_entry[entry + 1] = stage.first_entry[signal]
            stage.first_entry[signal] = entry + 1
        regret = 0.0
        for entry in range(size if stage.swaps else 1):
            signal = own[stage.joints[entry]] * stage.swaps
            link = stage.first_entry[signal]
            if link == 0:
                continue
            stage.first_entry[signal] = 0
            fill(gains, 0.0, count)
            while link != 0:
                joint, probability = stage.joints[link - 1], stage.probabilities[link - 1]
                first, payoff = joint - own[joint] * stride, payoffs[joint]
                for action in range(count):
                    gains[action] += probability * (payoffs[uint64(first + action * stride)] - payoff)
                link = stage.next_entry[link]
            action = first_largest(gains, count)
            regret += gains[action]
            if gains[action] > stage.leeway[player] and gains[action] * stage.scales[player] > worst[0]:
                worst = (gains[action] * stage.scales[player], player, int64(signal), action)
        stage.regrets[player] = regret
    return worst


@inlined
def write_constraint(stage: Stage, player: int, signal: int, action: int, row: np.ndarray) -> None:
    """Fill `row` with the deviation's scaled gain at each joint action."""
    payoffs, own = stage.payoffs[player], stage.own[player]
    stride, scale = stage.strides[player], stage.scales[player]
    for joint in range(count_joints(stage)):
        gain = payoffs[uint64(joint + (action - int64(own[joint])) * stride)] - payoffs[joint]
        row[joint] = gain * scale if own[joint] * stage.swaps == signal else 0.0


@inlined
def check_answer(stage: Stage, size: int) -> int:
    """Make the answer a distribution, and measure its values and regrets. Returns its size, or 0 if it has no mass."""
    total = 0.0
    for entry in range(size):
        total += max(stage.probabilities[entry], 0.0)
    if not 0 < total < np.inf:
        return 0
    kept = 0
    for entry in range(size):
        if stage.probabilities[entry] > 0:
            stage.joints[kept] = stage.joints[entry]
            stage.probabilities[kept] = stage.probabilities[entry] / total
            kept += 1
    for player in range(len(stage.counts)):
        value = 0.0
        for entry in range(kept):
            value += stage.probabilities[entry] * stage.payoffs[player, stage.joints[entry]]
        stage.values[player] = value
    assess(stage, kept)
    return kept


@inlined
def drop_noise(stage: Stage, size: int) -> None:
    """Zero the probabilities that are no more than the rounding error of pivoting."""
    for entry in range(size):
        stage.probabilities[entry] *= stage.probabilities[entry] > 1e-16


@subroutine
def take_marginals(stage: Stage, size: int, strategies: np.ndarray) -> None:
    """Write the answer's marginals into `strategies`, one player after another."""
    first, total = 0, 0.0
    for entry in range(size):
        total += max(stage.probabilities[entry], 0.0)
    for player in range(len(stage.counts)):
        strategy = strategies[first:]
        fill(strategy, 0.0, stage.counts[player])
        for entry in range(size):
            strategy[stage.own[player, stage.joints[entry]]] += max(stage.probabilities[entry], 0.0) / total
        first += stage.counts[player]
