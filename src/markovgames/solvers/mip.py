"""Stationary Nash equilibria of two-player turn-based games, exactly, by mixed-integer programs on HiGHS.

The owner of a state gets its best Q-value. By mixing two of its best actions, a low and a high one, it can give the
other player any value between theirs. So once binaries choose those two, the conditions on the values are linear, and
the probabilities follow by interpolation. A third player would need the same mixture, which is not linear.

Most actions of most games are never played. So each round solves the game restricted to some candidate actions, and
then admits those that would do better. The candidates only grow, so the rounds end.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import starts_of
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress
from markovgames.solvers.solution import Request, Solution, make_solution, not_converged

if TYPE_CHECKING:
    import highspy

METHOD = "mip"

_WARM_UP_SWEEPS = 100
_WATCHED_SWEEPS = 50
_FULL_STEPS = 20
_BOUNDING_SWEEPS = 300
# In units of each player's range of rewards.
_TIE = 1e-11
_TOLERANCE = 1e-9
_MARGIN = 1e-4
_BYTES_PER_ENTRY = 1_000
# Past this share of all rows, leaving out the rest saves less than another round costs.
_NEARLY_ALL = 0.75
# An equilibrium always exists, so when HiGHS finds the program infeasible, rounding has misled it.
_ATTEMPTS: tuple[dict[str, Any], ...] = (
    {"mip_feasibility_tolerance": _TOLERANCE},
    {"mip_feasibility_tolerance": _TOLERANCE, "presolve": "off"},
    {"presolve": "off"},
)


class _Turns(NamedTuple):
    """A game, or some of its rows, as Q = rewards + moves @ V.

    V holds each state's value to its owner, then each state's value to the other player. Q does the same for rows.
    A row that can stay in its state is repeated until it leaves. That multiplies Q − V by 1 / `leaving` and so keeps
    its sign, while absorbing states get their exact values in one sweep, whatever the discount.
    """

    states: np.ndarray  # (rows,) ascending, with every state present
    firsts: np.ndarray  # (states,) each state's first row
    rewards: np.ndarray  # (2 × rows,) centred, and scaled to a range of 1
    moves: sparse.csr_array  # (2 × rows, 2 × states) discounted
    leaving: np.ndarray  # (2, rows) 1 − discount × the probability of staying
    reach: float  # no value is larger in size

    def q_values(self, values: np.ndarray) -> np.ndarray:
        """(2, rows) from (2, states)."""
        return (self.rewards + self.moves @ values.ravel()).reshape(2, -1)

    def largest(self, numbers: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(numbers, self.firsts, axis=-1)

    def best_rows(self, numbers: np.ndarray, slack: float = 0.0) -> np.ndarray:
        """(states,) each state's first row within `slack` of its largest number."""
        best = np.flatnonzero(numbers >= self.largest(numbers)[self.states] - slack)
        return best[np.searchsorted(best, self.firsts)]

    def choice_rows(self) -> np.ndarray:
        """The rows of the states that have more than one."""
        return np.flatnonzero(np.bincount(self.states)[self.states] > 1)

    def relative_to(self, values: np.ndarray) -> "_Turns":
        """The same equations for V − `values`, which keeps large common parts out of HiGHS's arithmetic."""
        return self._replace(rewards=(self.q_values(values) - values[:, self.states]).ravel())

    def restricted(self, rows: np.ndarray) -> "_Turns":
        both, states = np.concatenate([rows, rows + len(self.states)]), self.states[rows]
        firsts = starts_of(np.bincount(states))[:-1]
        return _Turns(states, firsts, self.rewards[both], self.moves[both], self.leaving[:, rows], self.reach)


class _Program(NamedTuple):
    """Find x within `box`, whose last `binaries` entries are 0 or 1, with `matrix @ x` within `limits`."""

    matrix: sparse.csc_array
    limits: np.ndarray  # (2, conditions)
    box: np.ndarray  # (2, unknowns)
    binaries: int


def solve_turn_based(request: Request) -> Solution:
    game, deadline = request.game, request.deadline
    require_memory(_BYTES_PER_ENTRY * game.largest_layer, "the mixed-integer program", "use another method")
    stats = {"programs": 0, "binaries": 0, "nodes": 0}
    nearest: list[Solution] = []
    for rows, probabilities in _rounds(_turns(game), request, stats):
        policy = Policy.correlated(game, np.bincount(rows.ravel(), probabilities.ravel(), game.num_rows))
        solution = make_solution(request, policy, METHOD, **stats)
        if request.target.review(solution):
            return solution
        nearest = [min([*nearest, solution], key=lambda each: (each.bounds / request.target.eps).max())]
    best = replace(nearest[0], stats=stats)
    if deadline.passed:
        raise not_converged(f"the time limit of {deadline.seconds:g} s passed", best, "Raise time_limit.")
    raise not_converged("the program is too ill-conditioned for this eps", best, "Raise eps, or use another method.")


def _rounds(turns: _Turns, request: Request, stats: dict[str, int]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Policies as (rows, probabilities): value iteration's, then an equilibrium of each restricted game."""
    values, candidates = _warm_up(turns, request.deadline)
    yield turns.best_rows(turns.q_values(values)[0], _TIE), np.ones(len(turns.firsts))
    while not request.deadline.passed:
        candidates |= candidates.mean() > _NEARLY_ALL
        rows, centre, radius = _undominated(turns, np.flatnonzero(candidates), request.deadline)
        restricted = turns.restricted(rows).relative_to(centre)
        if (unknowns := _solve(_program(restricted, radius), request, stats)) is None:
            return
        values = centre + unknowns[: values.size].reshape(2, -1)
        picked = np.ones((2, len(rows)))
        picked[:, restricted.choice_rows()] = unknowns[values.size :].reshape(2, -1)
        pairs = rows[[restricted.best_rows(side) for side in picked]]
        q_values = turns.q_values(values)
        yield pairs, _mixture(turns.leaving[1, pairs] * (q_values[1, pairs] - values[1]))
        better = ~candidates & (q_values[0] > values[0, turns.states] + _TIE)
        if not better.any():
            return
        candidates |= better


def _turns(game: Game) -> _Turns:
    objective, count = game.objective, game.num_states
    owners = game.actions.argmax(axis=1)
    states = np.repeat(np.arange(count), np.diff(game.spaces.row_starts))
    middle = objective.centre if game.can_terminate else np.mean(objective.reward_range, axis=0)
    rewards = (game.rewards - middle) / objective.unit
    stays = game.transitions.multiply(_members(states))
    leaving = 1 - np.outer(game.discount, stays.sum(axis=1))
    moves = sparse.block_diag([discount * (game.transitions - stays) for discount in game.discount], format="csr")
    # From one player after the other, to the owner before the other player.
    roles = np.stack([owners, 1 - owners])
    rows = (roles[:, states] * game.num_rows + np.arange(game.num_rows)).ravel()
    columns = (roles * count + np.arange(count)).ravel()
    leaving = leaving.ravel()[rows]
    return _Turns(
        states,
        game.spaces.row_starts[:-1],
        rewards.T.ravel()[rows] / leaving,
        sparse.diags_array(1 / leaving, format="csr") @ moves[rows][:, columns],
        leaving.reshape(2, -1),
        abs(rewards).max() * objective.effective_horizon.max(),
    )


def _members(states: np.ndarray) -> sparse.csr_array:
    """(rows, states) with a 1 at each row's state."""
    return sparse.csr_array((np.ones(len(states)), (np.arange(len(states)), states)))


def _warm_up(turns: _Turns, deadline: Deadline) -> tuple[np.ndarray, np.ndarray]:
    """Value iteration with shrinking steps, which need not settle: its last values, and the rows still in play."""
    values = np.zeros((2, len(turns.firsts)))
    played = np.zeros(len(turns.states), bool)
    for sweep in range(_WARM_UP_SWEEPS + _WATCHED_SWEEPS):
        q_values = turns.q_values(values)
        rows = turns.best_rows(q_values[0], _TIE)
        values += (q_values[:, rows] - values) * min(1, _FULL_STEPS / (sweep + 1))
        played[rows] |= sweep >= _WARM_UP_SWEEPS
        if deadline.passed:
            break
    return values, played


def _undominated(turns: _Turns, rows: np.ndarray, deadline: Deadline) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those of `rows` that an equilibrium of their game may play, and the centre and radius of its values."""
    game = turns.restricted(rows)
    lower = np.full((2, len(game.firsts)), -game.reach)
    upper, kept = -lower, np.ones(len(rows), bool)
    for _ in range(_BOUNDING_SWEEPS):
        width = upper - lower
        least, most = game.q_values(lower), game.q_values(upper)
        assured = game.largest(least[0])
        kept &= most[0] >= assured[game.states] - _TOLERANCE
        lower = np.stack([assured, -game.largest(np.where(kept, -least[1], -np.inf))])
        upper = game.largest(np.where(kept, most, -np.inf))
        if (width - (upper - lower)).max() < _MARGIN or deadline.passed:
            break
    return rows[kept], (lower + upper) / 2, (upper - lower) / 2 + _MARGIN


def _program(turns: _Turns, radius: np.ndarray) -> _Program:
    """The unknowns are V, then for each of `choice_rows` whether it is the low one, then whether it is the high one.

    A condition whose binary is 0 is slackened by the most that V and Q can differ while |V| is within `radius`.
    """
    count, free = len(turns.states), turns.choice_rows()
    settled = np.setdiff1d(np.arange(2 * count), [free, count + free])
    members = _members(turns.states)
    excess = sparse.block_diag([members, members], format="csr") - turns.moves  # V − Q = excess @ V − rewards
    own, other = excess[free], excess[count + free]
    own_rewards, other_rewards = turns.rewards[free], turns.rewards[count + free]
    own_above, other_above = (radius[:, turns.states] - turns.q_values(-radius))[:, free].clip(0)
    other_below = (turns.q_values(radius) + radius[:, turns.states])[1, free].clip(0)
    picks = members[free][:, np.unique(turns.states[free])].T
    ones, diagonal = np.ones(picks.shape[0]), sparse.diags_array
    conditions: list[tuple[list[Any], Any, Any]] = [
        ([excess[settled], None, None], turns.rewards[settled], turns.rewards[settled]),
        # The owner gets at least every Q-value, and no more than the low row's or the high row's.
        ([own, None, None], own_rewards, np.inf),
        ([own, diagonal(own_above), None], -np.inf, own_rewards + own_above),
        ([own, None, diagonal(own_above)], -np.inf, own_rewards + own_above),
        # The other player gets at least the low row's, and at most the high row's.
        ([other, diagonal(-other_below), None], other_rewards - other_below, np.inf),
        ([other, None, diagonal(other_above)], -np.inf, other_rewards + other_above),
        ([None, picks, None], ones, ones),
        ([None, None, picks], ones, ones),
    ]
    return _Program(
        sparse.block_array([blocks for blocks, _, _ in conditions], format="csc"),
        np.hstack([np.broadcast_arrays(low, high) for _, low, high in conditions]),
        np.hstack([np.outer([-1, 1], radius), np.repeat([[0.0], [1.0]], 2 * len(free), axis=1)]),
        2 * len(free),
    )


def _solve(program: _Program, request: Request, stats: dict[str, int]) -> np.ndarray | None:
    """A solution, or None if HiGHS finds none in time."""
    import highspy

    matrix = program.matrix
    model = highspy.HighsLp()
    model.num_row_, model.num_col_ = matrix.shape
    model.a_matrix_.start_, model.a_matrix_.index_, model.a_matrix_.value_ = matrix.indptr, matrix.indices, matrix.data
    model.row_lower_, model.row_upper_ = program.limits
    model.col_lower_, model.col_upper_ = program.box
    model.col_cost_ = np.zeros(model.num_col_)
    kinds = highspy.HighsVarType
    model.integrality_ = [kinds.kContinuous] * (model.num_col_ - program.binaries) + [kinds.kInteger] * program.binaries
    stats["binaries"] = program.binaries
    for attempt in _ATTEMPTS:
        highs = highspy.Highs()
        highs.silent()
        limits = {"time_limit": max(request.deadline.remaining, 0.0), "random_seed": request.seed % 2**31}
        for option, value in (limits | attempt).items():
            highs.setOptionValue(option, value)
        # Calling back into Python also lets Ctrl-C in.
        highs.cbMipInterrupt.subscribe(lambda event: report_progress("branching", event.data_out.mip_node_count))
        highs.passModel(model)
        _run(highs)
        stats["programs"] += 1
        stats["nodes"] += max(highs.getInfo().mip_node_count, 0)
        if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            return _polished(highs, program.binaries)
        if request.deadline.passed:
            break
    return None


def _run(highs: "highspy.Highs") -> None:
    """HiGHS keeps its threads between runs, and a forked child would wait for them for ever. So they go each time."""
    highs.resetGlobalScheduler(False)
    try:
        highs.run()
    finally:
        highs.resetGlobalScheduler(True)


def _polished(highs: "highspy.Highs", binaries: int) -> np.ndarray:
    """The solution, solved again with its binaries rounded, since slackening magnifies what they are off by."""
    unknowns = np.array(highs.getSolution().col_value)
    columns = np.arange(len(unknowns) - binaries, len(unknowns), dtype=np.int32)
    highs.changeColsBounds(binaries, columns, unknowns[columns].round(), unknowns[columns].round())
    highs.setOptionValue("solve_relaxation", True)
    highs.setOptionValue("primal_feasibility_tolerance", _TOLERANCE / 10)
    _run(highs)
    solved = highs.getModelStatus().name == "kOptimal"
    return np.array(highs.getSolution().col_value) if solved else unknowns


def _mixture(advantages: np.ndarray) -> np.ndarray:
    """(2, states) the probabilities with which the other player's Q − V in the low and high rows average to 0."""
    low, high = advantages
    share = np.divide(low, low - high, out=np.zeros(len(low)), where=high > low).clip(0, 1)
    return np.stack([1 - share, share])
