"""Two-player constant-sum games, by Newton's method on Shapley's equation V = val(r + γ·P·V).

Newton's own step (Pollatschek and Avi-Itzhak) evaluates the stage games' minimax strategies for ever, and cycles
where play mixes slowly. So each state discounts by a further 1/(1 + μ), where μ is proportional to the residual
there and at large. That is an implicit Euler step along V' = val(…) − V, which is stable, and it turns into
Newton's step as the residual vanishes.
"""

import math

import numpy as np

from markovgames.errors import InvalidInput
from markovgames.model.objective import TotalReward
from markovgames.model.policy.policy import Policy
from markovgames.runtime.threads import Sweeper
from markovgames.solvers.backward import backward_induction
from markovgames.solvers.bellman import Residual, reward_unit, solve_bellman
from markovgames.solvers.chain_solver import ChainSolver, require_chain
from markovgames.solvers.chain_sweeps import least_and_most, new_chain, squared_length
from markovgames.solvers.solution import Request, Solution
from markovgames.solvers.zero_sum_backups import CONCEDED, SECURED, SURPRISE, TOGETHER, mix_chain
from markovgames.solvers.zero_sum_stages import StageGames, worst_seconds

METHOD = "zero-sum-newton"

_STAGE_SHARE = 0.1  # of eps
_FIRST_ROUGHNESS, _ROUGHEST = 0.02, 0.1  # the share of its residual that an evaluation may leave
# The damping adapts, within these factors a step, so that changes of strategy undo this share of the residual.
_EASING, _STIFFENING, _SURPRISE = 0.7, 2.0, 0.7
_FIRST_DAMPING = 0.15


def solve_zero_sum(request: Request) -> Solution:
    game = request.game
    if game.num_players != 2 or not game.is_constant_sum:
        raise InvalidInput(
            f'method="{METHOD}" needs two players with the same discount, whose rewards always add up to the same '
            "amount (to 0, if play can end)"
        )
    if game.horizon or isinstance(game.objective, TotalReward):
        return backward_induction(request)
    with Sweeper(game.spaces.row_starts, worst_seconds(game), request.threads) as sweeper:
        return solve_bellman(request, _Shapley(request, sweeper), METHOD)


class _Shapley:
    def __init__(self, request: Request, sweeper: Sweeper) -> None:
        self._game = game = request.game
        states, objective = game.num_states, game.objective
        entries = min(game.transitions.nnz, states * states) + states
        require_chain(states, entries, 16 * (game.num_rows + game.spaces.action_starts[-1]))
        tolerance = float(_STAGE_SHARE * request.eps.min() / objective.effective_horizon[0])
        self._stages = StageGames(game, tolerance, sweeper, request.deadline)
        self._chain = new_chain(float(game.discount[0]), np.zeros(2 * states + 1, np.uint32), entries)
        self._solver = ChainSolver(self._chain, request.deadline)
        self._source = np.empty(states)
        # A game counts as constant-sum even if its rewards' sums differ by rounding.
        low, high = least_and_most(
            game.rewards[:, 0] - objective.centre[0] + (game.rewards[:, 1] - objective.centre[1])
        )
        if game.can_terminate and game.discount[0] > 0:
            low, high = min(low, 0.0), max(high, 0.0)
        self._total, self.imbalance = (low + high) / 2, high - low
        self._unit = reward_unit(game)
        self._damping, self._size, self._good_enough = _FIRST_DAMPING, 0.0, 0.0

    def back_up(self) -> Residual:
        slack, residuals = self._stages.back_up(self._good_enough), self._stages.duel.residuals
        return Residual(least_and_most(residuals[SECURED])[0], least_and_most(residuals[CONCEDED])[1], slack)

    def take_newton_step(self, needed: float) -> None:
        duel, source = self._stages.duel, self._source
        np.divide(duel.residuals[TOGETHER], self._unit, out=source)
        if not self._game.can_terminate:  # then the values matter only up to a constant
            source -= source.sum() / len(source)
        previous, self._size, roughness = self._size, _root_mean_square(source), _FIRST_ROUGHNESS
        if previous > 0:
            surprise = _root_mean_square(duel.residuals[SURPRISE] / self._unit) / previous
            self._damping *= min(max(surprise / _SURPRISE, _EASING), _STIFFENING)
            roughness = min(_ROUGHEST, (self._size / previous) ** 2)
        roughness = max(roughness, needed / 5)
        self._good_enough = roughness * self._size * self._unit / 2
        places = np.full(len(source), -1)
        mix_chain(self._game.layers[0].arrays, duel, self._chain, places, source, self._damping, self._size)
        np.add(duel.values, self._unit * self._solver.solve(source, roughness), out=duel.values)

    def take_plain_step(self) -> None:
        duel = self._stages.duel
        np.add(duel.values, duel.residuals[TOGETHER], out=duel.values)
        self._size = self._good_enough = 0.0

    def copy_play(self) -> np.ndarray:
        return self._stages.duel.strategies.copy()

    def policy(self, play: np.ndarray) -> Policy:
        return Policy.from_marginals(self._game, play)

    def values(self, tail: float) -> np.ndarray:
        duel = self._stages.duel
        first = duel.values + duel.residuals[TOGETHER] + tail
        return np.stack([first, self._total * self._game.objective.effective_horizon[0] - first], axis=1)

    def stats(self) -> dict[str, int]:
        return {"stages": self._stages.solved, "fallbacks": self._stages.fallbacks, "sweeps": self._solver.sweeps}


def _root_mean_square(vector: np.ndarray) -> float:
    return math.sqrt(squared_length(vector) / len(vector))
