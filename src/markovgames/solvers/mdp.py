"""Discounted MDPs, by policy iteration that evaluates each policy only as well as the next improvement needs.

A row's Q-value rises by at most discount × the largest rise in the values. `Greedy.ceilings` plus the sum of those
rises is therefore a bound on it, and rows that cannot win are not evaluated (Hastings's test). That is why the backup
here is a kernel of its own; the suite `kernels` shows what it gains.
"""

from typing import NamedTuple

import numpy as np

from markovgames.bellman.backup import first_q_value
from markovgames.bellman.chains import Chain, expected_next, least_and_most, new_chain
from markovgames.bellman.linear import ChainSolver, require_chain
from markovgames.model.layer import LayerArrays
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import Supports, support_arrays
from markovgames.runtime.compilation import inlined, int64, kernel, uint32, uint64
from markovgames.runtime.threads import Sweeper, WorkQueue, finish_piece, prefetch, take_piece
from markovgames.solvers.newton import solve_bellman
from markovgames.solvers.solution import Request, Solution

METHOD = "policy-iteration"

_ROUGHEST = 0.2  # the share of its residual that an evaluation may leave
_ROUGHNESS_PER_SWITCH = 3  # the same, as a multiple of the share of states that have just switched actions


class Greedy(NamedTuple):
    centre: float  # taken off every reward
    values: np.ndarray  # (states,)
    residuals: np.ndarray  # (states,) the best payoff less the value
    choices: np.ndarray  # (states,) the best action
    rewards: np.ndarray  # (states,) its reward
    ceilings: np.ndarray  # (rows,)
    runners_up: np.ndarray  # (states,) the highest ceiling of the actions not chosen


@kernel
def _reserve_rows(layer: LayerArrays, starts: np.ndarray) -> int:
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
    ceilings, best_row, second = greedy.ceilings, held, -np.inf
    for row in range(uint64(layer.row_starts[state]), uint64(layer.row_starts[state + 1])):
        payoff = ceilings[row] + rise
        if payoff > best:
            payoff = first_q_value(layer, discount, greedy.centre, row, greedy.values)
            ceilings[row] = payoff - rise
        second = max(second, min(payoff, best))
        best_row = row if payoff > best else best_row
        best = max(best, payoff)
    greedy.runners_up[state] = second - rise
    return best_row, best


@kernel
def _start_myopic(layer: LayerArrays, greedy: Greedy, chain: Chain, queue: WorkQueue) -> None:
    """The backup of values that are all 0, which needs no transitions but those chosen."""
    rewards = layer.rewards.reshape(-1)
    while True:
        sweep, piece = take_piece(queue)
        if sweep < 0:
            return
        for position in range(queue.edges[piece], queue.edges[piece + 1]):
            state = uint32(position)
            best_row, best, second = uint64(0), -np.inf, -np.inf
            for row in range(uint64(layer.row_starts[state]), uint64(layer.row_starts[state + 1])):
                payoff = greedy.ceilings[row] = rewards[row] - greedy.centre
                second = max(second, min(payoff, best))
                best_row = row if payoff > best else best_row
                best = max(best, payoff)
            greedy.residuals[state], greedy.runners_up[state] = best, second
            _choose(layer, greedy, chain, state, best_row)
        finish_piece(queue)


@kernel
def _improve(layer: LayerArrays, greedy: Greedy, chain: Chain, rise: float, queue: WorkQueue) -> int:
    """One backup, which also rewrites the chain. Returns in how many states this thread switched actions."""
    prefetch(queue, greedy.values)
    switches = 0
    while True:
        sweep, piece = take_piece(queue)
        if sweep < 0:
            return switches
        for position in range(queue.edges[piece], queue.edges[piece + 1]):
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
        finish_piece(queue)


@kernel
def _spread_gains(layer: LayerArrays, discount: float, centre: float, order: np.ndarray, values: np.ndarray) -> None:
    """Back up in place, in `order` and then back, so that a gain travels along a whole path at once."""
    for position in range(2 * len(order)):
        state = order[min(position, 2 * len(order) - 1 - position)]
        best = -np.inf
        for row in range(uint64(layer.row_starts[state]), uint64(layer.row_starts[state + 1])):
            best = max(best, first_q_value(layer, discount, centre, row, values))
        values[state] = best


def solve_mdp(request: Request) -> Solution:
    game = request.game
    with Sweeper(game.spaces.row_starts, 2e-9 * game.largest_layer, request.threads) as sweeper:
        return solve_bellman(request, _Optimality(request, sweeper), METHOD)


class _Optimality:
    """Bellman's optimality equation, for which Newton's method is policy iteration."""

    imbalance = 0.0

    def __init__(self, request: Request, sweeper: Sweeper) -> None:
        self._game = game = request.game
        self._layer, self._sweeper, states = game.layers[0].arrays, sweeper, game.num_states
        starts = np.empty(2 * states + 1, np.uint32)
        entries = _reserve_rows(self._layer, starts)
        require_chain(states, entries, 8 * game.num_rows)
        self._chain = new_chain(float(game.discount[0]), starts, entries)
        self._solver = ChainSolver(self._chain, request.deadline)
        self._greedy = Greedy(
            float(game.objective.centre[0]),
            np.zeros(states),
            np.empty(states),
            np.empty(states, np.uint32),
            np.empty(states),
            np.empty(game.num_rows),
            np.empty(states),
        )
        self.values, self._unit = self._greedy.values, game.objective.unit.item(0)
        self._rise, self._steps, self._switches = 0.0, 0, states

    def back_up(self) -> tuple[float, float, float]:
        arrays, counts = (self._layer, self._greedy, self._chain), []
        if self._steps == 0:
            self._sweeper.run(lambda _, queue: _start_myopic(*arrays, queue))
        else:
            self._sweeper.run(lambda _, queue: counts.append(_improve(*arrays, self._rise, queue)))
            self._switches = sum(counts)
        return (*least_and_most(self._greedy.residuals), 0.0)

    def take_newton_step(self, needed: float) -> None:
        greedy = self._greedy
        roughness = min(_ROUGHEST, _ROUGHNESS_PER_SWITCH * self._switches / len(greedy.values))
        # Squares of the residuals must neither overflow nor vanish.
        np.divide(greedy.residuals, self._unit, out=greedy.residuals)
        step = self._solver.solve(greedy.residuals, max(roughness, needed / 5))
        step *= self._unit
        if self._solver.mixes_slowly and self._switches and self._steps > 3:
            step += greedy.values
            _spread_gains(self._layer, self._chain.discount, greedy.centre, self._game.backward_order, step)
            step -= greedy.values
        self._move(step)

    def take_plain_step(self) -> None:
        self._move(self._greedy.residuals)

    def _move(self, step: np.ndarray) -> None:
        np.add(self._greedy.values, step, out=self._greedy.values)
        largest = least_and_most(step)[1]
        self._rise += self._chain.discount * (max(largest, 0.0) if self._game.can_terminate else largest)
        self._rise += 2.0**-50 * abs(self._rise)  # rounding must not lower a ceiling
        self._steps += 1

    def copy_play(self) -> np.ndarray:
        return self._greedy.choices.copy()

    def policy(self, play: np.ndarray) -> Policy:
        spaces = self._game.spaces
        starts = np.arange(spaces.most_joints + 1)
        return Policy(Supports(spaces, support_arrays(play[None], starts, starts[:-1], np.ones(spaces.most_joints))))

    def backed_up_values(self, shift: float) -> np.ndarray:
        return (self._greedy.values + self._greedy.residuals + shift)[:, None]

    def stats(self) -> dict[str, int]:
        return {"sweeps": self._solver.sweeps}
