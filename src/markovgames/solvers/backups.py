"""The kernels of backward induction: form each state's stage game, solve it, and record the play and its value."""

from typing import NamedTuple

import numpy as np

from markovgames.model.layer import LayerArrays
from markovgames.runtime.compilation import inlined, kernel
from markovgames.stage.gini import GiniRule, solve_gini
from markovgames.stage.linear import LinearRule, find_pure, solve_linear
from markovgames.stage.matrix_game import Stage, check_answer, is_within_tolerance, set_shape

# The fields of a sweep's cursor.
DONE, POSITION, SUPPLIED, MIXED, ENTRIES = range(5)


class Induction(NamedTuple):
    discount: np.ndarray  # (players,)
    centre: np.ndarray  # (players,) taken off every reward
    order: np.ndarray  # the states in the order to visit them; empty for their own order
    values: np.ndarray  # (copies, states, players); after n backups, copy n mod copies. One copy means in place.
    choices: np.ndarray  # (steps, states), filled from the last step: a joint action, or `first_mixed` + an index
    first_mixed: int


class Mixed(NamedTuple):
    """The mixed stage answers of one kernel call."""

    ends: np.ndarray
    joints: np.ndarray
    probabilities: np.ndarray


@inlined
def _state_at(induction: Induction, position: int) -> np.uint32:
    return induction.order[position] if len(induction.order) else np.uint32(position)


@kernel
def sweep_one_player(layer: LayerArrays, induction: Induction, done: int, stop_done: int, first: int, stop: int) -> None:
    """Value iteration: backups number `done` to `stop_done`, of positions `first` to `stop` of the order."""
    discount, centre, copies = induction.discount[0], induction.centre[0], len(induction.values)
    starts, successors, probabilities = layer.starts, layer.successors, layer.probabilities
    for backup in range(done, stop_done):
        later, now = induction.values[backup % copies], induction.values[(backup + 1) % copies]
        later, rewards = later.reshape(-1), layer.rewards.reshape(-1)
        choices = induction.choices[len(induction.choices) - 1 - backup]
        for position in range(np.uint32(first), np.uint32(stop)):
            state = _state_at(induction, position)
            first_row = np.uint64(layer.row_starts[state])
            best, best_row = -np.inf, first_row
            for row in range(first_row, np.uint64(layer.row_starts[state + 1])):
                expected = 0.0
                for entry in range(starts[row], starts[row + np.uint64(1)]):
                    expected += probabilities[entry] * later[successors[entry]]
                payoff = (rewards[row] - centre) + discount * expected
                best_row = row if payoff > best else best_row
                best = payoff if payoff > best else best
            now[state, 0], choices[state] = best, best_row - first_row


@inlined
def form_stage(layer: LayerArrays, discount: np.ndarray, centre: np.ndarray, later: np.ndarray, state: int, stage: Stage) -> None:
    """Make `stage` the state's game of reward plus discounted `later` (states, players)."""
    set_shape(stage, layer.actions[state])
    first_row, players = np.uint64(layer.row_starts[state]), len(discount)
    # Two players share each pass over the transitions, which is what the time goes on.
    for one in range(0, players, 2):
        other = min(one + 1, players - 1)
        payoffs, other_payoffs = stage.payoffs[one], stage.payoffs[other]
        for row in range(first_row, np.uint64(layer.row_starts[state + 1])):
            expected = other_expected = 0.0
            for entry in range(layer.starts[row], layer.starts[row + np.uint64(1)]):
                probability, successor = layer.probabilities[entry], layer.successors[entry]
                expected += probability * later[successor, np.uint64(one)]
                other_expected += probability * later[successor, np.uint64(other)]
            payoffs[row - first_row] = (layer.rewards[row, one] - centre[one]) + discount[one] * expected
            other_payoffs[row - first_row] = (layer.rewards[row, other] - centre[other]) + discount[other] * other_expected


@kernel
def sweep(
    layer: LayerArrays,
    induction: Induction,
    stage: Stage,
    linear: LinearRule | None,
    gini: GiniRule | None,
    mixed: Mixed,
    worst_regrets: np.ndarray,
    cursor: np.ndarray,
    stop_done: int,
    first: int,
    stop: int,
) -> bool:
    """Back up from `cursor` to backup `stop_done`. Exactly one rule is given, and only its solver is compiled.

    Returns False at a stage whose answer fails its check. The caller then writes its own answer into `stage` and the
    size into `cursor[SUPPLIED]`, and calls again.
    """
    copies, players = len(induction.values), len(induction.discount)
    for backup in range(cursor[DONE], stop_done):
        later, now = induction.values[backup % copies], induction.values[(backup + 1) % copies]
        choices = induction.choices[len(induction.choices) - 1 - backup]
        for position in range(cursor[POSITION], stop):
            state = _state_at(induction, position)
            size, joint = cursor[SUPPLIED], -1
            if size == 0:
                form_stage(layer, induction.discount, induction.centre, later, state, stage)
                if linear is not None:
                    joint = find_pure(stage, linear)
                    size = 1 if joint >= 0 else solve_linear(stage, linear)
                if gini is not None:
                    size = solve_gini(stage, gini)
            if joint < 0:
                size = check_answer(stage, size)
                if cursor[SUPPLIED] == 0 and (size == 0 or not is_within_tolerance(stage)):
                    cursor[DONE], cursor[POSITION] = backup, position
                    return False
                cursor[SUPPLIED], joint = 0, stage.joints[0]
            for player in range(players):
                worst_regrets[player] = max(worst_regrets[player], stage.regrets[player])
                now[state, player] = stage.payoffs[player, joint]
            if size == 1:
                choices[state] = joint
            else:
                choices[state] = induction.first_mixed + cursor[MIXED]
                _record_mixed(stage, size, mixed, cursor, now[state])
        cursor[POSITION] = first
    return True


@inlined
def _record_mixed(stage: Stage, size: int, mixed: Mixed, cursor: np.ndarray, values: np.ndarray) -> None:
    used = cursor[ENTRIES]
    for player in range(len(values)):
        value = 0.0
        for entry in range(size):
            value += stage.probabilities[entry] * stage.payoffs[player, stage.joints[entry]]
        values[player] = value
    for entry in range(size):
        mixed.joints[used + entry], mixed.probabilities[used + entry] = stage.joints[entry], stage.probabilities[entry]
    mixed.ends[cursor[MIXED]] = cursor[ENTRIES] = used + size
    cursor[MIXED] += 1
