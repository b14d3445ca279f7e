"""Discounted MDPs, by policy iteration that evaluates each policy only as well as the next improvement needs."""

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.model.objective import TotalReward
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import Supports, support_arrays
from markovgames.runtime.threads import Sweeper
from markovgames.solvers.backward import backward_induction
from markovgames.solvers.bellman import Residual, reward_unit, solve_bellman
from markovgames.solvers.chain_solver import ChainSolver, require_chain
from markovgames.solvers.chain_sweeps import least_and_most, new_chain
from markovgames.solvers.mdp_backups import Greedy, improve, reserve_rows, spread_gains, start_myopic
from markovgames.solvers.solution import Request, Solution

METHOD = "policy-iteration"

_ROUGHEST = 0.2  # the share of its residual that an evaluation may leave
_ROUGHNESS_PER_SWITCH = 3  # the same, as a multiple of the share of states that have just switched actions


def solve_mdp(request: Request) -> Solution:
    game = request.game
    if game.num_players != 1:
        raise InvalidInput(f'method="{METHOD}" needs one player, and this game has {game.num_players}')
    if game.horizon or isinstance(game.objective, TotalReward):
        return backward_induction(request)
    with Sweeper(game.spaces.row_starts, 2e-9 * game.largest_layer, request.threads) as sweeper:
        return solve_bellman(request, _Optimality(request, sweeper), METHOD)


class _Optimality:
    """Bellman's optimality equation, for which Newton's method is policy iteration."""

    imbalance = 0.0

    def __init__(self, request: Request, sweeper: Sweeper) -> None:
        self._game = game = request.game
        self._layer, self._sweeper, states = game.layers[0].arrays, sweeper, game.num_states
        starts = np.empty(2 * states + 1, np.uint32)
        entries = reserve_rows(self._layer, starts)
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
        self._unit = reward_unit(game)
        self._rise, self._steps, self._switches = 0.0, 0, states

    def back_up(self) -> Residual:
        arrays, counts = (self._layer, self._greedy, self._chain), []
        if self._steps == 0:
            self._sweeper.run(lambda _, tickets: start_myopic(*arrays, tickets))
        else:
            self._sweeper.run(lambda _, tickets: counts.append(improve(*arrays, self._rise, tickets)))
            self._switches = sum(counts)
        return Residual(*least_and_most(self._greedy.residuals), 0.0)

    def take_newton_step(self, needed: float) -> None:
        greedy = self._greedy
        roughness = min(_ROUGHEST, _ROUGHNESS_PER_SWITCH * self._switches / len(greedy.values))
        np.divide(greedy.residuals, self._unit, out=greedy.residuals)
        step = self._solver.solve(greedy.residuals, max(roughness, needed / 5))
        step *= self._unit
        if self._solver.mixes_slowly and self._switches and self._steps > 3:
            step += greedy.values
            spread_gains(self._layer, self._chain.discount, greedy.centre, self._game.backward_order, step)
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

    def values(self, tail: float) -> np.ndarray:
        return (self._greedy.values + self._greedy.residuals + tail)[:, None]

    def stats(self) -> dict[str, int]:
        return {"sweeps": self._solver.sweeps}
