"""Two-player constant-sum games, by Newton's method on Shapley's equation V = val(r + γ·P·V).

Newton's own step (Pollatschek and Avi-Itzhak) evaluates the stage games' minimax strategies for ever, and cycles
where play mixes slowly. So each state discounts by a further 1/(1 + μ), where μ is proportional to the residual
there and at large. That is an implicit Euler step along V' = val(…) − V, which is stable, and it turns into
Newton's step as the residual vanishes.
"""

import math

import numpy as np

from markovgames.bellman.backup import Backup
from markovgames.bellman.chains import Chain, least_and_most, new_chain, squared_length
from markovgames.bellman.linear import ChainSolver, require_chain
from markovgames.bellman.operator import BellmanOperator
from markovgames.model.game import Game
from markovgames.model.layer import LayerArrays
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import frozen
from markovgames.runtime.compilation import inlined, kernel, uint64
from markovgames.runtime.vectors import add_multiple
from markovgames.solvers.accuracy import STAGE_SHARE
from markovgames.solvers.newton import solve_bellman
from markovgames.solvers.solution import Request, Solution
from markovgames.stage.lp.program import new_bases
from markovgames.stage.lp.selection import new_linear_rule
from markovgames.stage.matrix_game import absolute_accuracy
from markovgames.stage.minimax import MinimaxRule
from markovgames.stage.solve import StageSolver

METHOD = "zero-sum-newton"

_FIRST_ROUGHNESS, _ROUGHEST = 0.02, 0.1  # the share of its residual that an evaluation may leave
# The damping adapts, within these factors a step, so that changes of strategy undo this share of the residual.
_EASING, _STIFFENING, _SURPRISE = 0.7, 2.0, 0.7
_FIRST_DAMPING = 0.15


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
def _mix_chain(
    layer: LayerArrays,
    strategy: np.ndarray,
    action_starts: np.ndarray,
    chain: Chain,
    places: np.ndarray,
    source: np.ndarray,
    damping: float,
    size: float,
) -> None:
    """Write the strategies' chain, and divide it and `source` by 1 + damping × (|source| + size).

    `places` (states,) starts at -1, and holds where each successor was last written.
    """
    states, end = len(places), 0
    for state in range(states):
        first = strategy[action_starts[2 * state] : action_starts[2 * state + 1]]
        second = strategy[action_starts[2 * state + 1] : action_starts[2 * state + 2]]
        row, begin = layer.row_starts[state], end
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


class MinimaxStages(StageSolver):
    def __init__(self, game: Game, stakes: np.ndarray | None = None) -> None:
        super().__init__(spaces := game.spaces, absolute_accuracy(2, floor=stakes))
        counts, states = spaces.actions.ravel(), spaces.num_states
        self.strategy, self.kept_values = np.repeat(1 / counts, counts), np.empty(states)
        # A few large states must not make every state's basis large.
        self._bases = new_bases(states, min(min(spaces.most_actions) + 1, 8 + spaces.num_rows // states))

    def new_rule(self) -> MinimaxRule:
        actions, joints = self.spaces.most_actions, self.spaces.most_joints
        linear = new_linear_rule(max(actions), joints, sum(actions), frozen(np.ones(2)), None, self._bases)
        return MinimaxRule(self.strategy, self.spaces.action_starts, self.kept_values, linear)

    @property
    def worst_seconds(self) -> float:
        return 1e-8 * min(self.spaces.most_actions) * (self.spaces.num_rows + 20 * self.spaces.num_states)


def solve_zero_sum(request: Request) -> Solution:
    stages = MinimaxStages(request.game, request.target.stakes)
    with BellmanOperator(request.game, stages, 1, request.threads, request.deadline) as operator:
        return solve_bellman(request, _Shapley(request, stages, operator), METHOD)


class _Shapley:
    """Values are the first player's."""

    def __init__(self, request: Request, stages: MinimaxStages, operator: BellmanOperator) -> None:
        self._game, self._target, self._stages, self._operator = request.game, request.target, stages, operator
        game, states, objective = request.game, request.game.num_states, request.game.objective
        entries = min(game.transitions.nnz, states * states) + states
        require_chain(states, entries, 16 * (game.num_rows + game.spaces.action_starts[-1]))
        self._chain = new_chain(game.discount.item(0), np.zeros(2 * states + 1, np.uint32), entries)
        self._solver = ChainSolver(self._chain, request.deadline)
        self._backup = Backup(game.layers[0].arrays, game.discount, objective.centre, objective.order)
        self.values, self._residuals = np.zeros(states), np.empty(states)
        # A game counts as constant-sum even if its rewards' sums differ by rounding.
        centre = objective.centre
        low, high = least_and_most(game.rewards[:, 0] - centre[0] + (game.rewards[:, 1] - centre[1]))
        if game.can_terminate and game.discount[0] > 0:
            low, high = min(low, 0.0), max(high, 0.0)
        self._total, self.imbalance, self._unit = (low + high) / 2, high - low, objective.unit.item(0)
        self._damping, self._size, self._good_enough = _FIRST_DAMPING, 0.0, 0.0

    def back_up(self) -> tuple[float, float, float]:
        operator, steps = self._operator, self._game.objective.effective_horizon.item(0)
        finest = STAGE_SHARE * min(self._target.eps.tolist()) / steps
        self._stages.accuracy.absolute.fill(max(self._good_enough, finest) / 2)
        operator.values[:, 0] = self.values
        # The first values are all 0, so that backup need not read the transitions.
        operator.apply(self._backup if operator.done else self._backup._replace(discount=frozen(np.zeros(2))))
        low, high = least_and_most(np.subtract(operator.values[:, 0], self.values, out=self._residuals))
        first, second = operator.worst_regrets.tolist()
        operator.forget_regrets()
        return low - second, high + first, first + second

    def take_newton_step(self, needed: float) -> None:
        stages, source = self._stages, self._residuals / self._unit
        if not self._game.can_terminate:  # then the values matter only up to a constant
            source -= source.sum() / len(source)
        previous, self._size, roughness = self._size, _root_mean_square(source), _FIRST_ROUGHNESS
        if previous > 0:
            surprise = _root_mean_square((self._operator.values[:, 0] - stages.kept_values) / self._unit) / previous
            self._damping *= min(max(surprise / _SURPRISE, _EASING), _STIFFENING)
            roughness = min(_ROUGHEST, (self._size / previous) ** 2)
        roughness = max(roughness, needed / 5)
        self._good_enough = roughness * self._size * self._unit / 2
        play, places = (stages.strategy, stages.spaces.action_starts), np.full(len(source), -1)
        _mix_chain(self._backup.layer, *play, self._chain, places, source, self._damping, self._size)
        self.values += self._unit * self._solver.solve(source, roughness)

    def take_plain_step(self) -> None:
        self.values += self._residuals
        self._size = self._good_enough = 0.0

    def copy_play(self) -> np.ndarray:
        return self._stages.strategy.copy()

    def policy(self, play: np.ndarray) -> Policy:
        return Policy.from_marginals(self._game, play)

    def backed_up_values(self, shift: float) -> np.ndarray:
        first = self._operator.values[:, 0] + shift
        return np.stack([first, self._total * self._game.objective.effective_horizon[0] - first], axis=1)

    def stats(self) -> dict[str, int]:
        operator = self._operator
        return {
            "stages": operator.done * len(self.values),
            "fallbacks": len(operator.fallbacks),
            "sweeps": self._solver.sweeps,
        }


def _root_mean_square(vector: np.ndarray) -> float:
    return math.sqrt(squared_length(vector) / len(vector))
