"""Running the iteration: its start, its memory and its time limit."""

from typing import Any

import numpy as np
from scipy import sparse

from markovgames.equilibria.payoff_sets import iteration
from markovgames.equilibria.payoff_sets.correlated import Programs, iterate_correlated, new_programs
from markovgames.equilibria.payoff_sets.iteration import ROUNDING, SETTLED, VERTICES, Sets
from markovgames.equilibria.payoff_sets.pure import back_up_minmax, iterate_pure
from markovgames.errors import TooLarge
from markovgames.model.game import Game
from markovgames.model.graph import state_edges
from markovgames.model.objective import DIGITS, FEWEST_DIGITS
from markovgames.model.runs import frozen
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress
from markovgames.simulation.phases import follow

# A residual r lets a deviator gain up to this many times r at each step, through promises, threats and values.
GAIN_PER_RESIDUAL = 6
_FIRST_VERTICES = 64
_FAILURES_PER_STATE = 30
TOO_UNEVEN = 'bring the rewards of joint actions within five orders of magnitude, or use concept="pure"'


def state_graph(game: Game) -> sparse.csr_array:
    """(states, states) where some joint action can lead."""
    starts, successors = state_edges(game.layers[0])
    return sparse.csr_array((np.ones(len(successors)), successors, starts), (game.num_states,) * 2)


class Iteration:
    """The polygons of all states, from the hull of the rewards on. Payoffs are `offset` + `scale` × theirs.

    It aims at gaps of `eps`, or else at the share `digits` of the size of each state's payoffs, times `fineness`.
    Unless it `enforces` incentives, it finds the feasible payoffs.
    """

    def __init__(
        self,
        game: Game,
        correlated: bool,
        digits: float,
        eps: np.ndarray | None = None,
        enforces: bool = True,
        fineness: float = 1.0,
    ) -> None:
        objective, spaces, states = game.objective, game.spaces, game.num_states
        self.game, self.correlated, self.horizon = game, correlated, float(objective.effective_horizon[0])
        self.offset, self.scale = objective.offset, np.ldexp(1.0, np.frexp(objective.unit)[1])
        default = objective.default_eps if digits == DIGITS else np.full(2, np.inf)
        self.digits = fineness * digits if eps is None else np.inf
        self.largest_eps: np.ndarray = fineness * default if eps is None else eps
        self._enforces, gain = enforces, GAIN_PER_RESIDUAL * self.horizon
        accuracy = (
            np.full(2, self.digits / gain),
            objective.least_reward / self.scale,
            self.largest_eps / self.scale / gain,
        )
        layer = game.layers[0].arrays._replace(rewards=frozen((game.rewards - objective.centre) / self.scale))
        playable = (
            np.ones(game.num_rows, bool) if objective.playable is None else spaces.rows_within(objective.playable)
        )
        self._successors = int((layer.starts[1:] - layer.starts[:-1]).max())
        self._room = [_FIRST_VERTICES, 2 * game.num_rows // states * 16 + 1024, 2 if correlated else 0]
        by_state, by_joint = np.zeros((4, states, 2)), np.empty((2, spaces.most_joints, 2))
        self.sets = Sets(
            layer,
            float(game.discount[0]),
            playable,
            playable.copy(),
            np.array(accuracy),
            np.where(np.arange(iteration.FAILURES + 1) == iteration.THINNING, np.inf, 0.0),
            by_state[0],
            by_state[1],
            by_state[2],
            by_state[3],
            np.ones(states, np.int64),
            np.ones(states, np.int64),
            punished=by_joint[0],
            roundings=by_joint[1],
            ends=np.empty(self._successors + 2, np.int64),
            box=np.empty((5, 3)),
            **self._allocate(),
        )

    @property
    def sweeps(self) -> int:
        return int(self.sets.progress[iteration.SWEEPS])

    @property
    def eps(self) -> np.ndarray:
        """(states, players) the gaps that the aims allow."""
        return self.sets.aims * (GAIN_PER_RESIDUAL * self.horizon * self.scale)

    @property
    def provable_share(self) -> float:
        """The share of the payoffs' size below which rounding keeps `eps` from going."""
        return GAIN_PER_RESIDUAL * self.horizon * iteration.FINEST_AIM * ROUNDING

    @property
    def is_blurred(self) -> bool:
        """Whether outlying rewards left some `eps` large beside both its set and an ordinary reward."""
        ordinary = [np.median(sizes[sizes > 0]) if sizes.any() else 1.0 for sizes in abs(self.sets.layer.rewards.T)]
        return bool((self.eps > FEWEST_DIGITS * self.scale * np.maximum(self.sets.extents, ordinary)).any())

    @property
    def _is_hopeless(self) -> bool:
        """Whether programs keep failing, or have begun to where the default accuracy is out of reach anyway."""
        failures = self.sets.progress[iteration.FAILURES]
        is_too_coarse = failures > 0 and self.digits < np.inf and self.is_blurred
        return bool(is_too_coarse or failures > _FAILURES_PER_STATE * self.game.num_states)

    def vertices(self, state: int) -> np.ndarray:
        """(vertices, players) the rows of a state's inner polygon, in the game's units."""
        return self.offset + self.scale * self.sets.inner[state, : self.sets.inner_sizes[state], :2]

    def run(self, deadline: Deadline) -> str:
        """Iterate until every residual is within its aim. Returns what stopped it short of that, if anything did."""
        programs = new_programs(self.game.spaces) if self.correlated else None
        self._begin()
        while (status := self._iterate(programs)) != SETTLED:
            report_progress("finding payoff sets", self.sweeps)
            if self._is_hopeless:
                return self._stop(f"the linear programs could not be solved accurately; {TOO_UNEVEN}")
            if deadline.passed:
                return self._stop(f"the time limit of {deadline.seconds:g} s passed; raise time_limit or eps")
            try:
                if status != iteration.PAUSED:
                    self._grow(status)
            except TooLarge as error:
                return self._stop(str(error))
        return ""

    def _iterate(self, programs: Programs | None) -> int:
        if programs is None:
            return iterate_pure(self.sets, self._enforces)
        return iterate_correlated(
            self.sets, programs, np.empty_like(self.sets.hull), np.empty_like(self.sets.advice[0])
        )

    def _begin(self) -> None:
        """Give every state the hull of the rewards, as if each were earned for ever."""
        sets, can_end = self.sets, self.game.can_terminate
        floor = self._least_minmax() if self._enforces and not self.correlated else -np.inf
        rewards = sets.layer.rewards[sets.playable]
        points = np.zeros((len(rewards) + can_end, 3))
        points[: len(rewards), :2] = self.horizon * rewards
        sets.extents[0] = abs(points[:, 0]).max(), abs(points[:, 1]).max()
        while iteration.begin(self.sets._replace(points=points), len(points)) == VERTICES:
            self._grow(VERTICES)
        sets = self.sets
        for array in (
            sets.extents,
            sets.aims,
            sets.margins,
            sets.inner_sizes,
            sets.outer_sizes,
            sets.inner,
            sets.outer,
        ):
            array[1:] = array[0]
        sets.threats[:], sets.advice[:, :, :1, 1] = np.maximum(sets.threats[0], floor), 1.0

    def _stop(self, reason: str) -> str:
        """Empty the sets of the states that can lead to an empty one, as later sweeps would."""
        sizes = self.sets.inner_sizes
        sizes[follow(sparse.csr_array(state_graph(self.game).T), np.flatnonzero(sizes == 0))] = 0
        return reason

    def pure_minmax(self) -> np.ndarray:
        """(states, players) the payoffs to which pure actions can hold each player."""
        values, least = self._least_minmax(), self.sets.accuracy[iteration.LEAST_SIZE]
        while True:
            before, values = values, self._back_up(values)
            if (
                abs(values - before) <= max(1e-3 * DIGITS / self.horizon, ROUNDING) * np.maximum(abs(values), least)
            ).all():
                return self.offset + self.scale * values

    def _least_minmax(self) -> np.ndarray:
        """(states, players) as if the worst stage game were repeated, which is exact if there is only one."""
        zeros = np.zeros_like(self.sets.threats)
        least = self._back_up(zeros).min(axis=0, initial=0 if self.game.can_terminate else np.inf)
        return zeros + self.horizon * least

    def _back_up(self, later: np.ndarray) -> np.ndarray:
        values = np.empty_like(later)
        back_up_minmax(self.sets._replace(threats=later, extents=np.zeros_like(later)), values)
        return values

    def _allocate(self) -> dict[str, Any]:
        states, (vertices, points, advice) = self.game.num_states, self._room
        points, sums = max(points, vertices), (self._successors + 1) * (vertices + 4)
        require_memory(
            states * vertices * (52 + 32 * advice) + 24 * points + 48 * sums,
            f"room for {states:,} polygons of {vertices:,} vertices",
            "raise eps, or use fewer states",
        )
        return {
            "inner": np.empty((states, vertices, 3)),
            "outer": np.empty((states, vertices + 4, 3)),
            "tags": np.zeros((states, vertices), np.int32),
            "advice": np.zeros((states, vertices, advice, 4)),
            "points": np.empty((points, 3)),
            "sums": np.empty((2, sums, 3)),
            "hull": np.empty((vertices, 3)),
            "hull_tags": np.empty(vertices, np.int32),
            "stack": np.empty((vertices, 5)),
        }

    def _grow(self, what: int) -> None:
        self._room[what] *= 2
        old, new = self.sets, self._allocate()
        for name in ("inner", "outer", "tags", "advice"):
            array = getattr(old, name)
            new[name][tuple(map(slice, array.shape))] = array
        self.sets = old._replace(**new)
