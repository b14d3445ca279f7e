"""The accuracy that a solver aims at, and the quick proof that an answer has it.

By default each value and gap must be right to a millionth of its own size (`Objective.tolerances`), which is known only
once there is a policy. So a solver works to one number for each player, and shows its answer to `Target.review`. That
accepts it, lowers the number, or leaves the answer to `refinement`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from markovgames.model.game import Game
from markovgames.model.layer import LayerArrays
from markovgames.model.objective import DIGITS
from markovgames.model.policy.supports import SupportArrays
from markovgames.model.runs import ranges
from markovgames.runtime.compilation import kernel, uint64

if TYPE_CHECKING:
    from markovgames.solvers.solution import Solution

# The shares of eps that go to the stage games' regrets, and to what lies beyond a cut. Rounding may take half.
STAGE_SHARE, TAIL_SHARE = 0.1, 0.35
# Rather than aim lower than this share of the first eps, solve the small states apart from the large.
_LOWEST_AIM = 1e-3
_STEPS_AHEAD = 6
_FEW_STATES = 1000  # below which a look at all the rewards, once, is quicker than one at the values each time


class Target:
    """`asked` is the caller's eps, (players,), or None for the default. `eps` is the present aim.

    A caller who goes by the certificate may give the `stakes` that play is expected to meet, in place of the range of
    rewards, so that the solver does not stop at the rounding of a reward that it will avoid.
    """

    def __init__(self, game: Game, asked: np.ndarray | None, stakes: np.ndarray | None = None) -> None:
        self._game, self.asked, self.stakes = game, asked, stakes
        self.eps = game.objective.default_eps if asked is None else asked
        self.rounding = game.objective.rounding  # the allowance that goes with the latest `allowed`
        self.is_met = False
        self._allowed: np.ndarray | None = None

    def allowed(self, values: np.ndarray, noise: float = 1.0) -> np.ndarray:
        """(players,) the error at which to offer an answer with about these centred values. Sets `rounding`.

        Where rounding leaves no room, it is `noise` times that: the least that the solver can be expected to reach.
        """
        if self._allowed is not None:
            return self._allowed
        objective = self._game.objective
        if not any((4 * objective.rounding > self.eps).tolist()):  # then the values need no look
            self._allowed = self.eps - self.rounding
            return self._allowed
        rewards = objective.spread if self.stakes is None else self.stakes
        self.rounding = objective.rounding_at(abs(values).max(axis=0) + rewards)
        return np.where(2 * self.rounding <= self.eps, self.eps - self.rounding, noise * self.rounding)

    def review(self, solution: Solution, lowest_aim: float = _LOWEST_AIM) -> bool:
        """Whether the solver should return this solution. If not, it should go on to a lower `eps`.

        That is never below the share `lowest_aim` of the first.
        """
        if solution.proved is None:
            self.is_met = solution.is_within_eps
            return self.is_met or bool((solution.bounds <= self.eps).all())
        values, bounds = solution.proved
        if not all((bounds <= self.eps).tolist()):  # NumPy's own `all` would be a thirtieth of a small solve
            return True
        needed, objective = bounds / DIGITS, self._game.objective
        is_small = len(values) < _FEW_STATES and not objective.plateau
        if self.asked is not None or (is_small and all((needed <= objective.least_reward).tolist())):
            self.is_met = True
            return True
        supported = DIGITS * _least_sizes(solution, abs(values - objective.offset), needed)
        if objective.plateau:
            supported = np.minimum(
                supported, DIGITS * objective.stakes_on_plateau(values - objective.offset).min(axis=0)
            )
        self.is_met = all((bounds <= supported).tolist())
        if (
            self.is_met
            or (supported < np.maximum(lowest_aim * self._game.objective.default_eps, 8 * self.rounding)).any()
        ):
            return True
        self.eps, self._allowed = np.minimum(self.eps, supported / 2), None
        return False


def _least_sizes(solution: Solution, sizes: np.ndarray, needed: np.ndarray) -> np.ndarray:
    """(players,) at most the least of `Certificate.sizes`, with only the work that it takes to reach `needed`.

    `sizes` starts as the sizes of the centred values, which gains and losses may have cancelled.
    """
    game, objective, policy = solution.game, solution.game.objective, solution.policy

    def least() -> np.ndarray:
        return np.array([column.min() for column in sizes.T])

    if all(((found := least()) >= needed).tolist()):
        return found
    np.maximum(sizes, objective.least_reward, out=sizes)
    if not (least() >= needed).all() and not objective.is_one_signed:
        steps = min(_STEPS_AHEAD, game.horizon or _STEPS_AHEAD)
        is_timeless = policy.is_stationary and game.horizon is None
        ahead = abs(solution.values - objective.offset) if is_timeless else np.zeros_like(sizes)
        enough = 4 * needed if is_timeless else np.full_like(needed, np.inf)
        for step in reversed(range(steps)):
            later, arrays = (
                ahead if is_timeless else ahead.copy(),
                policy.play.supports(min(step, policy.num_steps - 1)),
            )
            choices = arrays.choices[min(step, len(arrays.choices) - 1)]
            _add_step(game.layer(step).arrays, arrays, choices, game.discount, objective.centre, enough, later, ahead)
            if is_timeless and (ahead >= needed).all():
                break
        np.maximum(sizes, ahead, out=sizes)
    for player in np.flatnonzero((least() < needed) & (not game.is_time_varying)).tolist():
        barren = _barren_states(game, player, np.flatnonzero(sizes[:, player] < needed[player]))
        sizes[barren, player], solution.values[barren, player] = np.inf, objective.offset[player]
    return least()


@kernel
def _add_step(
    layer: LayerArrays,
    play: SupportArrays,
    choices: np.ndarray,
    discount: np.ndarray,
    centre: np.ndarray,
    enough: np.ndarray,
    later: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Where `sizes` is below `enough`, make it the mean size of the reward plus the discounted `later` sizes."""
    for state in range(len(sizes)):
        for player in range(len(discount)):
            if sizes[state, player] < enough[player]:
                size = 0.0
                for entry in range(play.starts[choices[state]], play.starts[choices[state] + 1]):
                    row, ahead = uint64(layer.row_starts[state] + play.joints[entry]), 0.0
                    for move in range(layer.starts[row], layer.starts[row + uint64(1)]):
                        ahead += layer.probabilities[move] * later[layer.successors[move], player]
                    reward = abs(layer.rewards[row, player] - centre[player])
                    size += play.probabilities[entry] * (reward + discount[player] * ahead)
                sizes[state, player] = size


def _barren_states(game: Game, player: int, states: np.ndarray) -> np.ndarray:
    """`states` if no play from them earns the player anything, as after an exit, and otherwise none of them.

    Every policy has the same value there, and a gap of exactly 0.
    """
    rows = ranges(game.spaces.row_starts[states], np.diff(game.spaces.row_starts)[states])
    is_barren = (game.rewards[rows, player] == game.objective.centre[player]).all()
    return states if is_barren and np.isin(game.transitions[rows].indices, states).all() else states[:0]
