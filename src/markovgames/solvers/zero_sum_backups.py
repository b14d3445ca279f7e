"""The kernels of zero-sum games: Shapley's backup, and the chain that strategies induce.

Values are the first player's. It maximises them, and the second minimises them.
"""

from typing import NamedTuple

import numpy as np

from markovgames.model.layer import LayerArrays
from markovgames.runtime.compilation import inlined, kernel, subroutine, uint32, uint64
from markovgames.runtime.threads import Tickets, finish_ticket, prefetch, take_ticket
from markovgames.runtime.vectors import add_multiple, first_smallest
from markovgames.solvers.backups import expected_value
from markovgames.solvers.chain_sweeps import Chain
from markovgames.stage.linear import LinearRule, solve_linear
from markovgames.stage.matrix_game import Stage, set_shape, solve_if_unique

# The rows of `Duel.residuals`: what the first strategy secures, what the two strategies give together, what the second
# concedes, and how much of the second row is owed to a change of strategies.
SECURED, TOGETHER, CONCEDED, SURPRISE = range(4)


class Duel(NamedTuple):
    discount: float
    centre: float  # taken off every reward
    action_starts: np.ndarray  # (2 × states + 1,) into `strategies`
    values: np.ndarray  # (states,)
    strategies: np.ndarray  # by state, player and action
    residuals: np.ndarray  # (4, states) stage payoffs less the values


@inlined
def _strategies_at(duel: Duel, state: int) -> tuple[np.ndarray, np.ndarray]:
    first, second, stop = (
        duel.action_starts[2 * state],
        duel.action_starts[2 * state + 1],
        duel.action_starts[2 * state + 2],
    )
    return duel.strategies[first:second], duel.strategies[second:stop]


@subroutine
def _form_stage(layer: LayerArrays, duel: Duel, discount: float, state: int, stage: Stage) -> None:
    set_shape(stage, layer.actions[state])
    first_row, value = uint64(layer.row_starts[state]), duel.values[state]
    for row in range(first_row, uint64(layer.row_starts[state + 1])):
        payoff = layer.rewards[row, 0] - duel.centre
        if discount > 0:
            payoff += discount * expected_value(layer, row, duel.values) - value
        stage.payoffs[0, row - first_row], stage.payoffs[1, row - first_row] = payoff, -payoff


@subroutine
def _measure(duel: Duel, state: int, stage: Stage) -> float:
    """Set the state's residuals, and return the duality gap."""
    (first, second), payoffs, against = _strategies_at(duel, state), stage.payoffs[0], stage.gains
    secured, together, conceded, joint = np.inf, 0.0, -np.inf, uint64(0)
    for action in range(len(first)):
        payoff = 0.0
        for reply in range(len(second)):
            payoff += second[reply] * payoffs[joint]
            against[reply] = (against[reply] if action else 0.0) + first[action] * payoffs[joint]
            joint += uint64(1)
        together += first[action] * payoff
        conceded = max(conceded, payoff)
    for reply in range(len(second)):
        secured = min(secured, against[reply])
    duel.residuals[SECURED, state], duel.residuals[TOGETHER, state] = secured, together
    duel.residuals[CONCEDED, state] = conceded
    return conceded - secured


@inlined
def _pick_cautious(stage: Stage) -> bool:
    """Make the answer each player's best pure action against the worst. Returns whether that is a saddle point."""
    actions, replies, payoffs, highest = stage.counts[0], stage.counts[1], stage.payoffs[0], stage.gains
    chosen, secured = 0, -np.inf
    for action in range(actions):
        least = np.inf
        for reply in range(replies):
            payoff = payoffs[uint64(action * replies + reply)]
            least = min(least, payoff)
            highest[reply] = max(highest[reply], payoff) if action else payoff
        chosen = action if least > secured else chosen
        secured = max(secured, least)
    reply = first_smallest(highest, replies)
    stage.joints[0], stage.probabilities[0] = chosen * replies + reply, 1.0
    return highest[reply] <= secured


@subroutine
def _adopt(duel: Duel, state: int, stage: Stage, size: int) -> float:
    """Make the marginals of the stage's answer the state's strategies, and return their duality gap."""
    first, second = _strategies_at(duel, state)
    total = 0.0
    for entry in range(size):
        total += max(stage.probabilities[entry], 0.0)
    if not 0 < total < np.inf:
        return _measure(duel, state, stage)
    for place in range(duel.action_starts[2 * state], duel.action_starts[2 * state + 2]):
        duel.strategies[uint64(place)] = 0.0
    for entry in range(size):
        joint, mass = stage.joints[entry], max(stage.probabilities[entry], 0.0) / total
        first[uint32(stage.own[0, joint])] += mass
        second[uint32(stage.own[1, joint])] += mass
    return _measure(duel, state, stage)


@inlined
def _solve_stage(duel: Duel, state: int, stage: Stage, rule: LinearRule, hint: np.ndarray, good_enough: float) -> None:
    size = 1 if _pick_cautious(stage) else solve_if_unique(stage)
    while True:
        hinted = size == 0 and hint[0, 1] > 0
        if _adopt(duel, state, stage, size if size else solve_linear(stage, rule, hint)) <= good_enough or not hinted:
            return
        hint[0, 1] = 0  # try once more, from scratch


@kernel
def back_up(
    layer: LayerArrays,
    duel: Duel,
    stage: Stage,
    rule: LinearRule,
    hints: np.ndarray,
    first: bool,
    good_enough: float,
    tickets: Tickets,
) -> int:
    """Shapley's backup, of values that are all 0 if it is the `first`. Returns how many stages this thread solved.

    Later backups keep strategies whose gap is still `good_enough`.
    """
    prefetch(tickets, duel.values)
    solved = 0
    while True:
        sweep, piece = take_ticket(tickets)
        if sweep < 0:
            return solved
        for state in range(tickets.edges[piece], tickets.edges[piece + 1]):
            _form_stage(layer, duel, 0.0 if first else duel.discount, state, stage)
            gap, expected = _measure(duel, state, stage), duel.residuals[TOGETHER, state]
            if first or gap > good_enough:
                _solve_stage(duel, state, stage, rule, hints[state], good_enough)
                solved += 1
            duel.residuals[SURPRISE, state] = duel.residuals[TOGETHER, state] - expected
        finish_ticket(tickets)


@inlined
def _mix_row(
    layer: LayerArrays, row: int, weight: float, chain: Chain, places: np.ndarray, begin: int, end: int
) -> int:
    """Add a row to the chain's run from `begin` to `end`, and return the new end."""
    for entry in range(uint64(layer.starts[row]), uint64(layer.starts[row + 1])):
        successor = layer.successors[entry]
        if places[successor] < begin:
            places[successor], chain.successors[uint64(end)], chain.probabilities[uint64(end)] = end, successor, 0.0
            end += 1
        chain.probabilities[uint64(places[successor])] += weight * layer.probabilities[entry]
    return end


@kernel
def mix_chain(
    layer: LayerArrays, duel: Duel, chain: Chain, places: np.ndarray, source: np.ndarray, damping: float, size: float
) -> None:
    """Write the strategies' chain, and divide it and `source` by 1 + damping × (|source| + size).

    `places` (states,) starts at -1, and holds where each successor was last written.
    """
    states, end = len(places), 0
    for state in range(states):
        (first, second), row, begin = _strategies_at(duel, state), layer.row_starts[state], end
        share = 1 / (1 + damping * (abs(source[state]) + size))
        source[state] *= share
        dense = layer.starts[layer.row_starts[state + 1]] - layer.starts[row] == len(first) * len(second) * states
        for successor in range(states if dense else 0):
            places[successor], chain.successors[uint64(end)], chain.probabilities[uint64(end)] = end, successor, 0.0
            end += 1
        for action in range(len(first)):
            for reply in range(len(second) if first[action] > 0 else 0):
                weight, played = share * first[action] * second[reply], row + action * len(second) + reply
                if weight > 0 and dense:
                    add_multiple(
                        chain.probabilities[begin:], weight, layer.probabilities[layer.starts[played] :], states
                    )
                elif weight > 0:
                    end = _mix_row(layer, played, weight, chain, places, begin, end)
        if end - begin == states and not dense:  # a run of that length would be read as listing the states in order
            chain.successors[end], chain.probabilities[end] = state, 0.0
            end += 1
        chain.starts[2 * state], chain.starts[2 * state + 1] = begin, end
        staying = chain.probabilities[places[state]] if places[state] >= begin else 0.0
        chain.dwell[state] = 1 / (1 - chain.discount * staying)
