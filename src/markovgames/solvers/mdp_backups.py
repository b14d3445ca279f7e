"""The kernels of policy iteration.

A row's payoff rises by at most discount × the largest rise in the values. `Greedy.ceilings` plus the sum of those
rises is therefore a bound on it, and rows that cannot win are not evaluated (Hastings's test).
"""

from typing import NamedTuple

import numpy as np

from markovgames.model.layer import LayerArrays
from markovgames.runtime.compilation import inlined, int64, kernel, uint32, uint64
from markovgames.runtime.threads import Tickets, finish_ticket, prefetch, take_ticket
from markovgames.solvers.backups import expected_value
from markovgames.solvers.chain_sweeps import Chain, expected_next


class Greedy(NamedTuple):
    centre: float  # taken off every reward
    values: np.ndarray  # (states,)
    residuals: np.ndarray  # (states,) the best payoff less the value
    choices: np.ndarray  # (states,) the best action
    rewards: np.ndarray  # (states,) its reward
    ceilings: np.ndarray  # (rows,)
    runners_up: np.ndarray  # (states,) the highest ceiling of the actions not chosen


@kernel
def reserve_rows(layer: LayerArrays, starts: np.ndarray) -> int:
    """Give each state room in a chain for its longest row, and return the total."""
    used = starts[0] = 0
    for state in range(len(layer.actions)):
        longest = 0
        for row in range(uint64(layer.row_starts[state]), uint64(layer.row_starts[state + 1])):
            longest = max(longest, int64(layer.starts[row + uint64(1)] - layer.starts[row]))
        used += longest
        starts[2 * state + 2] = used
    return used


@inlined
def _choose(layer: LayerArrays, greedy: Greedy, chain: Chain, state: int, row: int) -> None:
    greedy.choices[state] = row - uint64(layer.row_starts[state])
    greedy.rewards[state] = layer.rewards[row, 0] - greedy.centre
    place, staying = uint64(chain.starts[2 * state]), 0.0
    for entry in range(uint64(layer.starts[row]), uint64(layer.starts[row + uint64(1)])):
        chain.successors[place], chain.probabilities[place] = layer.successors[entry], layer.probabilities[entry]
        staying += layer.probabilities[entry] * (layer.successors[entry] == state)
        place += uint64(1)
    chain.starts[2 * state + 1] = place
    chain.dwell[state] = 1 / (1 - chain.discount * staying)


@inlined
def _challenge(
    layer: LayerArrays, greedy: Greedy, discount: float, rise: float, state: int, held: int, best: float
) -> tuple[int, float]:
    """The best row and its payoff, given that the row `held` pays `best`."""
    rewards, ceilings, best_row, second = layer.rewards.reshape(-1), greedy.ceilings, held, -np.inf
    for row in range(uint64(layer.row_starts[state]), uint64(layer.row_starts[state + 1])):
        payoff = ceilings[row] + rise
        if payoff > best:
            payoff = (rewards[row] - greedy.centre) + discount * expected_value(layer, row, greedy.values)
            ceilings[row] = payoff - rise
        second = max(second, min(payoff, best))
        best_row = row if payoff > best else best_row
        best = max(best, payoff)
    greedy.runners_up[state] = second - rise
    return best_row, best


@kernel
def start_myopic(layer: LayerArrays, greedy: Greedy, chain: Chain, tickets: Tickets) -> None:
    """The backup of values that are all 0, which needs no transitions but those chosen."""
    rewards = layer.rewards.reshape(-1)
    while True:
        sweep, piece = take_ticket(tickets)
        if sweep < 0:
            return
        for position in range(tickets.edges[piece], tickets.edges[piece + 1]):
            state = uint32(position)
            best_row, best, second = uint64(0), -np.inf, -np.inf
            for row in range(uint64(layer.row_starts[state]), uint64(layer.row_starts[state + 1])):
                payoff = greedy.ceilings[row] = rewards[row] - greedy.centre
                second = max(second, min(payoff, best))
                best_row = row if payoff > best else best_row
                best = max(best, payoff)
            greedy.residuals[state], greedy.runners_up[state] = best, second
            _choose(layer, greedy, chain, state, best_row)
        finish_ticket(tickets)


@kernel
def improve(layer: LayerArrays, greedy: Greedy, chain: Chain, rise: float, tickets: Tickets) -> int:
    """One backup, which also rewrites the chain. Returns in how many states this thread switched actions."""
    prefetch(tickets, greedy.values)
    switches = 0
    while True:
        sweep, piece = take_ticket(tickets)
        if sweep < 0:
            return switches
        for position in range(tickets.edges[piece], tickets.edges[piece + 1]):
            state = uint32(position)
            best = greedy.rewards[state] + chain.discount * expected_next(chain, state, greedy.values)
            if greedy.runners_up[state] + rise > best:
                held = uint64(layer.row_starts[state] + greedy.choices[state])
                greedy.ceilings[held] = -np.inf  # so that it is not its own runner-up
                best_row, payoff = _challenge(layer, greedy, chain.discount, rise, state, held, best)
                if best_row != held:
                    _choose(layer, greedy, chain, state, best_row)
                    greedy.ceilings[held], best = best - rise, payoff
                    switches += 1
            greedy.residuals[state] = best - greedy.values[state]
        finish_ticket(tickets)


@kernel
def spread_gains(layer: LayerArrays, discount: float, centre: float, order: np.ndarray, values: np.ndarray) -> None:
    """Back up in place, in `order` and then back, so that a gain travels along a whole path at once."""
    for position in range(2 * len(order)):
        state = order[min(position, 2 * len(order) - 1 - position)]
        best = -np.inf
        for row in range(uint64(layer.row_starts[state]), uint64(layer.row_starts[state + 1])):
            best = max(best, (layer.rewards[row, 0] - centre) + discount * expected_value(layer, row, values))
        values[state] = best
