"""Feedback Stackelberg equilibria: backward induction in which the leader commits anew at every stage."""

import numpy as np

from markovgames.model.spaces import Spaces
from markovgames.solvers.induction import backward_induction, stage_accuracy
from markovgames.solvers.solution import Request, Solution
from markovgames.stage.matrix_game import Stage
from markovgames.stage.solve import CorrelatedStages, Rule, StageSolver
from markovgames.stage.stackelberg import StackelbergRule


class StackelbergStages(StageSolver):
    swaps = True

    def __init__(self, request: Request) -> None:
        super().__init__(request.game.spaces, stage_accuracy(request))
        self._leader = request.leader or 0
        self._programs = CorrelatedStages(self.spaces, self.accuracy, "ce", "welfare", request.weights, True)

    def new_rule(self) -> StackelbergRule:
        return StackelbergRule(self._leader, self._programs.new_rule())  # type: ignore[arg-type]  # it is linear

    def change_actions(self, spaces: Spaces) -> None:
        self._programs.change_actions(spaces)

    @property
    def worst_seconds(self) -> float:
        return self._programs.worst_seconds

    def fall_back(self, stage: Stage, rule: Rule) -> int:
        """The same program in fractions. A leader without payoffs has no incentive constraints."""
        from markovgames.stage.fallback import maximise_exactly

        payoffs = stage.payoffs[:2, : stage.counts.prod()]
        follower = payoffs * (np.arange(2) != self._leader)[:, None]
        answer = maximise_exactly(payoffs[[self._leader]], follower, stage.counts, True)
        support = np.flatnonzero(answer > 0)
        stage.joints[: len(support)], stage.probabilities[: len(support)] = support, answer[support]
        return len(support)


def solve_stackelberg(request: Request, cut_at: np.ndarray | None = None) -> Solution:
    """The best commitment can jump with the later values, so only the certificate vouches for a game that was cut."""
    solution = backward_induction(request, StackelbergStages(request), cut_at)
    request.target.is_met &= not request.game.objective.is_truncated
    return solution
