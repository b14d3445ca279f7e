"""`solve_stage`, the one way to solve a stage game: propose an answer by some rule, check it, and try again.

A rule is a NamedTuple with a function `propose(stage, rule, state, warm, size)`. That writes an equilibrium into
`stage` with its values and regrets, and returns its size, or 0 if it found none. If `warm`, it may start from the
state's last answer. If `size` is not 0, it adopts and measures the answer of that size which is already in `stage`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from markovgames.model.spaces import Spaces
from markovgames.runtime.compilation import INLINED_OPTIONS, inlined, spliced, subroutine
from markovgames.runtime.memory import require_memory
from markovgames.runtime.vectors import extremes, set_multiple
from markovgames.stage.gini import GiniRule, new_gini_rule, propose_gini
from markovgames.stage.lp.program import new_bases
from markovgames.stage.lp.selection import LinearRule, new_linear_rule, propose_linear
from markovgames.stage.lp.simplex import row_capacity
from markovgames.stage.matrix_game import FINEST, Accuracy, Stage, count_joints, new_stage
from markovgames.stage.minimax import MinimaxRule, propose_minimax
from markovgames.stage.nash import NashRule, propose_nash
from markovgames.stage.stackelberg import StackelbergRule, propose_stackelberg

Rule = LinearRule | GiniRule | MinimaxRule | NashRule | StackelbergRule

_PROPOSERS: dict[type, Callable[..., int]] = {
    LinearRule: propose_linear,
    GiniRule: propose_gini,
    MinimaxRule: propose_minimax,
    NashRule: propose_nash,
    StackelbergRule: propose_stackelberg,
}
_ATTEMPTS = 10
# Payoffs that are this many times smaller than the largest are lost in a tableau. The cap then falls to a multiple
# of their size, which still deters all that the larger ones did.
_LOST, _HEADROOM = 1e7, 1e5


def _propose(stage: Stage, rule: Rule, state: int, warm: bool, size: int) -> int:
    return _PROPOSERS[type(rule)](stage, rule, state, warm, size)


@overload(_propose, strict=False, inline="always", jit_options=INLINED_OPTIONS)
def _compile_propose(stage: Any, rule: Any, state: Any, warm: Any, size: Any) -> Callable[..., int]:
    """Only the rule that is used gets compiled."""
    return _PROPOSERS[rule.instance_class]


@inlined
def begin_stages(stage: Stage) -> None:
    """Call before the first stage, and whenever the accuracy has changed."""
    for player in range(len(stage.counts)):
        stage.tolerances[player], stage.caps[player] = stage.accuracy.absolute[player], np.inf


@subroutine
def _allowed_regret(stage: Stage, player: int, size: int) -> float:
    """What the accuracy allows the answer, or rounding forces on it. Also makes the former the next tolerance."""
    accuracy, payoffs, played = stage.accuracy, stage.payoffs[player], 0.0
    for entry in range(size):
        played += stage.probabilities[entry] * abs(payoffs[stage.joints[entry]])
    scale = max(played, abs(stage.values[player]), accuracy.floor[player])
    stage.tolerances[player] = min(accuracy.absolute[player], accuracy.relative[player] * scale)
    low, high = extremes(payoffs, count_joints(stage))
    return max(stage.tolerances[player], 2 * FINEST * min(max(high - low, high, -low), 1e3 * scale))


@inlined
def _is_plainly_accurate(stage: Stage) -> bool:
    accuracy = stage.accuracy
    for player in range(len(stage.counts)):
        regret = stage.regrets[player]
        if not regret <= 0:
            scale = max(abs(stage.values[player]), accuracy.floor[player])
            if not regret <= min(accuracy.absolute[player], accuracy.relative[player] * scale):
                return False
    return True


@subroutine
def excess_regret(stage: Stage, size: int) -> float:
    """The largest regret of a measured answer, as a multiple of what is allowed."""
    worst = 0.0
    for player in range(len(stage.counts)):
        excess = stage.regrets[player] / max(_allowed_regret(stage, player, size), 1e-300)
        worst = worst if excess <= worst else excess
    return worst


@subroutine
def _cap_payoffs(stage: Stage, size: int) -> bool:
    """Cut off the payoffs, lower than before for players whom the last answer failed. Returns whether any is cut."""
    players, joints, capped = len(stage.counts), count_joints(stage), False
    for player in range(players):
        payoffs, floor = stage.payoffs[player], stage.accuracy.floor[player]
        # In a zero-sum game, each strategy is found from the first player's payoffs.
        is_opposed = players == 2 and stage.values[0] == -stage.values[1]
        if size == 0 or not stage.regrets[player] <= _allowed_regret(stage, player, size) or is_opposed:
            low, high = extremes(payoffs, joints)
            visible, lost = min(max(high, -low), stage.caps[player]) / _LOST, floor
            for joint in range(joints):
                lost = max(lost, abs(payoffs[joint])) if abs(payoffs[joint]) < visible else lost
            if lost < visible:
                stage.caps[player] = _HEADROOM * lost
                stage.tolerances[player] = min(stage.tolerances[player], stage.accuracy.relative[player] * lost)
        capped |= stage.caps[player] < np.inf
    for player in range(players if capped else 0):
        payoffs, cap = stage.payoffs[player], stage.caps[player]
        set_multiple(stage.payoffs[players + player], 1.0, payoffs, joints)
        for joint in range(joints):
            payoffs[joint] = max(-cap, min(payoffs[joint], cap))
    return capped


@subroutine
def _restore_payoffs(stage: Stage) -> None:
    players = len(stage.counts)
    for player in range(players):
        set_multiple(stage.payoffs[player], 1.0, stage.payoffs[players + player], count_joints(stage))


@spliced
def solve_stage(stage: Stage, rule: Rule, state: int, supplied: int) -> int:
    """Write an equilibrium that passes its check into `stage`, and return its size; or return 0.

    The attempts are warm, then cold, then with outlying payoffs capped ever lower. Every answer is checked against the
    original payoffs. After a 0, the caller gets an answer from `StageSolver.fall_back`, and calls again with its size
    as `supplied`. That answer is only measured: its regrets count against the caller's bound like any other's.
    """
    size, attempt, capped = supplied, 0, False
    while True:
        size = _propose(stage, rule, state, attempt == 0, size)
        if attempt == 0 and size > 0 and (supplied > 0 or _is_plainly_accurate(stage)):
            return size
        if capped:
            capped = False
            _restore_payoffs(stage)
            if size > 0:
                continue
        if size > 0 and excess_regret(stage, size) <= 1:
            begin_stages(stage)
            return size
        attempt += 1
        capped = 1 < attempt < _ATTEMPTS and _cap_payoffs(stage, size)
        if attempt > 1 and not capped:
            return 0
        size = 0


class StageSolver(ABC):
    """A kind of stage equilibrium, for the states of `spaces`: each thread's buffers, and a fallback in Python."""

    swaps = False

    def __init__(self, spaces: Spaces, accuracy: Accuracy) -> None:
        self.spaces, self.accuracy = spaces, accuracy

    def new_stage(self) -> Stage:
        joints, players = self.spaces.most_joints, self.spaces.num_players
        require_memory(
            joints * (28 * players + 64), f"a stage game of {joints:,} joint actions", "use fewer threads or actions"
        )
        return new_stage(max(self.spaces.most_actions), joints, self.swaps, self.accuracy)

    @abstractmethod
    def new_rule(self) -> Rule: ...

    def change_actions(self, spaces: Spaces) -> None:  # noqa: B027  # some kinds keep nothing between backups
        """Prepare for a backup in which the states have only as many actions as in `spaces`."""

    @property
    @abstractmethod
    def worst_seconds(self) -> float:
        """A pessimistic guess at the time that all the states' games take."""

    def fall_back(self, stage: Stage, rule: Rule) -> int:
        """Write the best answer that slower methods find into `stage`, and return its size."""
        from markovgames.stage.fallback import solve_by_fallback

        return solve_by_fallback(stage, rule.linear if isinstance(rule, MinimaxRule) else rule)


class CorrelatedStages(StageSolver):
    """Equilibria by linear programs, chosen by `select`. If `warm`, there is room to remember each state's basis.

    `concept` may be "nash" only where the marginals of a CCE are one: in turn-based and zero-sum games.
    """

    def __init__(
        self, spaces: Spaces, accuracy: Accuracy, concept: str, select: str, weights: np.ndarray, warm: bool
    ) -> None:
        super().__init__(spaces, accuracy)
        self.swaps, self._select, self._weights = concept == "ce", select, weights
        self._independent = concept == "nash" and not spaces.is_turn_based
        self.offsets = np.zeros(spaces.num_players) if select == "egalitarian" else None  # what the payoffs leave out
        self._constraints = sum(count * (count - 1 if self.swaps else 1) for count in spaces.most_actions)
        # A few large states must not make every state's basis large.
        width = min(
            row_capacity(self._constraints, spaces.most_joints) - 2, 8 + 2 * spaces.num_rows // spaces.num_states
        )
        self._bases = new_bases(spaces.num_states, width if warm and not spaces.is_turn_based else 1)

    def new_rule(self) -> LinearRule | GiniRule:
        actions, joints = max(self.spaces.most_actions), self.spaces.most_joints
        if self._select == "gini":
            return new_gini_rule(joints, self._constraints)
        return new_linear_rule(
            actions, joints, self._constraints, self._weights, self.offsets, self._bases, self._independent
        )

    def change_actions(self, spaces: Spaces) -> None:
        self._bases.fill(0)

    @property
    def worst_seconds(self) -> float:
        spaces = self.spaces
        tight = 1 if spaces.is_turn_based else min(self._constraints, spaces.most_joints)
        return 1e-9 * tight * (spaces.num_rows * (tight + 10) + 100 * spaces.num_states)
