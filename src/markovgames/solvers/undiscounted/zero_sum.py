"""Two-player zero-sum games without a discount, by improving what each player's strategy guarantees.

A guarantee is the value against a best response, which solves an MDP. A player takes a new strategy only in the states
where that guarantees more, so it never settles for a tied action that makes no progress. New strategies come from the
stage games under its own guarantee (Hoffman and Karp), under the other's, under Newton's estimate of the value, and
last from discounted games. Play is an equilibrium once the two guarantees meet.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames.bellman.backup import Backup
from markovgames.bellman.operator import BellmanOperator
from markovgames.model.game import Game
from markovgames.model.graph import absorbing_states
from markovgames.model.infinities import UndefinedTotal
from markovgames.model.objective import DIGITS, AverageReward, Undiscounted
from markovgames.model.policy.policy import Policy
from markovgames.model.process import STOP, TIE, Process, ending_chances
from markovgames.model.runs import frozen, ranges, starts_of
from markovgames.runtime.deadline import Deadline, OutOfTime
from markovgames.runtime.progress import report_progress
from markovgames.solvers.solution import Request, Solution, make_solution
from markovgames.solvers.undiscounted.answers import accepted
from markovgames.solvers.undiscounted.average import Gains, average_advantages, best_gains, chain_gains
from markovgames.solvers.undiscounted.discounting import NO_EQUILIBRIUM, most_steps, patient_policies
from markovgames.solvers.undiscounted.total import solve_total, total_advantages
from markovgames.solvers.zero_sum import MinimaxStages

METHOD = "strategy-iteration"

# Simultaneous games: give up on a start once the guarantees' distance has not fallen to this share in so many rounds.
_SHRINKAGE, _PATIENCE = 0.9, 12
_MOST_IMPROVEMENTS = 1000


def is_zero_sum(game: Game) -> bool:
    """Also if every policy ends play, and the players then share a fixed prize, such as 1 for the winner."""
    if game.num_players != 2 or game.is_constant_sum:
        return game.num_players == 2
    if isinstance(game.objective, AverageReward) or game.discount.min() < 1:
        return False
    is_over = absorbing_states(game.layers[0])
    rows = ~is_over.repeat(np.diff(game.spaces.row_starts))
    ends, shared = (ending_chances(game.layers[0]) + game.transitions @ is_over)[rows], game.rewards[rows].sum(axis=1)
    prize = shared.sum() / ends.sum() if ends.any() else 0.0
    return np.allclose(shared, prize * ends, rtol=1e-12, atol=0) and most_steps(game, Deadline(None)) is not None


class _Guarantee(NamedTuple):
    values: np.ndarray  # (states,) to the player who has it
    relative_values: np.ndarray  # for average reward; else 0
    reply: np.ndarray  # the other's best response, as a choice among its actions


class _Side:
    """One player. Its strategy has an entry for each state and action of its own."""

    def __init__(self, request: Request, whole: Process, player: int) -> None:
        spaces, self._deadline = request.game.spaces, request.deadline
        self.whole, self._is_average = whole, isinstance(request.game.objective, AverageReward)
        self.counts, others = spaces.actions[:, player], spaces.actions[:, 1 - player]
        self.starts, self._reply_starts = starts_of(self.counts), starts_of(others)
        self.places = ranges(spaces.action_starts[player:-1:2], self.counts)  # in an array for both players
        joints = np.arange(spaces.num_rows) - spaces.row_starts[whole.owners]
        actions = np.divmod(joints, spaces.actions[whole.owners, 1])
        self.entries = self.starts[whole.owners] + actions[player]  # (rows,)
        replies = self._reply_starts[whole.owners] + actions[1 - player]
        self._by_reply = sparse.csr_array((np.ones(len(joints)), (replies, np.arange(len(joints)))))
        self._against = whole.paying(-whole.rewards)
        self.strategy = np.repeat(1 / self.counts, self.counts)
        self.guarantee: _Guarantee | None = None

    @property
    def values(self) -> np.ndarray:
        return np.full(len(self.counts), -np.inf) if self.guarantee is None else self.guarantee.values

    def pure(self, entries: np.ndarray) -> np.ndarray:
        return 1.0 * (np.bincount(entries, minlength=self.starts[-1]) > 0)

    def _weights(self, strategy: np.ndarray) -> sparse.csr_array:
        """(the other's entries, rows) the chance of each row."""
        weights = self._by_reply.copy()
        weights.data = strategy[self.entries[weights.indices]]
        weights.eliminate_zeros()
        return weights

    def _evaluate(self, strategy: np.ndarray) -> _Guarantee | None:
        process = self._against.mixed(self._weights(strategy), self._reply_starts)
        if self._is_average:
            worth, reply = best_gains(process, self._deadline, self.guarantee.reply if self.guarantee else None)
            self._deadline.check()
            return _Guarantee(-worth.gains, -worth.relative_values, reply)
        with suppress(UndefinedTotal):
            values, reply, _ = solve_total(process, self._deadline)
            return _Guarantee(-values, np.zeros(len(values)), reply)
        return None

    def advantages(self, values: np.ndarray, relative_values: np.ndarray) -> np.ndarray:
        if self._is_average:
            return average_advantages(self.whole, Gains(values, relative_values))
        return total_advantages(self.whole, values)

    def secured(self, strategy: np.ndarray, advantages: np.ndarray) -> np.ndarray:
        """(states,) the least that a strategy gets in the stage games, less rounding."""
        lowered = advantages - 2.0**-50 * abs(advantages)
        return np.minimum.reduceat(self._weights(strategy) @ lowered, self._reply_starts[:-1])

    def offer(self, strategy: np.ndarray, takes_ties: bool = False) -> bool:
        """Take the strategy where it guarantees more, or everywhere if it `takes_ties` and is nowhere worse."""
        if (self.guarantee and (strategy == self.strategy).all()) or not (found := self._evaluate(strategy)):
            return False
        if self.guarantee:
            old, new = self.values, found.values
            noise = 4 * TIE * np.nan_to_num(np.minimum(abs(old), abs(new)), posinf=0)
            is_better, is_worse = new > old + noise, (new < old - noise).any()
            if not is_better.any() and (is_worse or not takes_ties):
                return False
            if is_worse:
                strategy = np.where(is_better.repeat(self.counts), strategy, self.strategy)
                if not (found := self._evaluate(strategy)):
                    return False
        self.strategy, self.guarantee = strategy, found
        return True


class _Duel:
    def __init__(self, request: Request) -> None:
        self._request, self._game, self.rounds = request, request.game, 0
        whole = Process.of_player(request.game.layers[0], 0)
        self.sides = _Side(request, whole, 0), _Side(request, whole.paying(-whole.rewards), 1)
        self._is_turn_based = request.game.spaces.is_turn_based
        self._stages = None if self._is_turn_based else MinimaxStages(request.game)

    def policy(self) -> Policy:
        marginals = np.empty(self._game.spaces.action_starts[-1])
        for side in self.sides:
            marginals[side.places] = side.strategy
        return Policy.from_marginals(self._game, marginals)

    def distances(self) -> np.ndarray:
        """(states,) between the two guarantees, as multiples of the aim."""
        lower, upper = self.sides[0].values, -self.sides[1].values
        objective, asked = self._game.objective, self._request.target.asked
        assert isinstance(objective, Undiscounted)
        floor = (
            1e-290
            if objective.is_one_signed and not isinstance(objective, AverageReward)
            else objective.least_size.min()
        )
        with np.errstate(invalid="ignore", over="ignore"):
            aim = DIGITS * np.minimum(abs(lower), abs(upper)).clip(floor, 1e300) if asked is None else asked.min()
            return np.where(lower == upper, 0, 4 * (upper - lower) / aim)

    def _minimax(self, advantages: np.ndarray) -> list[np.ndarray]:
        """Both players' strategies in the stage games that pay the first these (rows,) amounts."""
        game, whole = self._game, self.sides[0].whole
        if self._stages is None:
            rows = whole.best_rows(np.where(game.actions[whole.owners, 0] > 1, advantages, -advantages))
            return [side.pure(side.entries[rows]) for side in self.sides]
        scales = np.maximum.reduceat(abs(advantages), whole.row_starts[:-1])[whole.owners]
        payoffs = np.divide(advantages, scales, out=np.zeros(len(scales)), where=scales > 0)
        layer, zeros = game.layers[0].arrays._replace(rewards=frozen(np.outer(payoffs, (1, -1)))), frozen(np.zeros(2))
        with BellmanOperator(game, self._stages, 1, self._request.threads, self._request.deadline) as operator:
            operator.apply(Backup(layer, zeros, zeros, game.objective.order))
        marginals = np.where(self._stages.strategy > 1e-15, self._stages.strategy, 0)
        return [marginals[side.places] for side in self.sides]

    def _improve(self, player: int) -> bool:
        """Hoffman and Karp's step: change play only where the stage game under the guarantee offers more."""
        side, self.rounds = self.sides[player], self.rounds + 1
        report_progress("solving", self.rounds)
        if side.guarantee is None:
            return False
        advantages = side.advantages(*side.guarantee[:2])
        proposed = self._minimax(-advantages if player else advantages)[player]
        is_better = side.secured(proposed, advantages) > side.secured(side.strategy, advantages).clip(0)
        return side.offer(np.where(is_better.repeat(side.counts), proposed, side.strategy), takes_ties=True)

    def _answer(self, player: int) -> bool:
        """Offer the player what is best under the other's guarantee."""
        side, other = self.sides[player], self.sides[1 - player]
        if other.guarantee is None:
            return False
        if self._is_turn_based:
            return side.offer(side.pure(other.guarantee.reply))
        advantages = other.advantages(*other.guarantee[:2])
        return side.offer(self._minimax(advantages if player else -advantages)[player])

    def start(self) -> None:
        """With turns, play heads for an end. Otherwise it is uniform."""
        first, whole = self.sides[0], self.sides[0].whole
        if self._is_turn_based:
            rows = whole.attractor(absorbing_states(self._game.layers[0]), or_end=True)[1]
            for side in self.sides:
                side.strategy = side.pure(
                    side.entries[np.where(rows == STOP, whole.best_rows(side.whole.rewards), rows)]
                )
        for side in [first] if self._is_turn_based else self.sides:
            side.offer(side.strategy)

    def close_in(self) -> bool:
        """Improve both sides while that helps. Returns whether their guarantees meet."""
        return self._alternate() if self._is_turn_based else self._converge()

    def _alternate(self) -> bool:
        has_changed = True
        while has_changed:
            has_changed = False
            for player in (0, 1):
                for _ in range(_MOST_IMPROVEMENTS):
                    if self.distances().max() <= 1 or not self._improve(player):
                        break
                before = self.distances()
                if before.max() <= 1:
                    return True
                has_changed |= self._answer(1 - player)
        return self.distances().max() <= 1

    def _converge(self) -> bool:
        first, second = self.sides
        estimate, record, idle = first.guarantee[:2] if first.guarantee else None, np.inf, 0
        while (distances := self.distances()).max() > 1 and idle < _PATIENCE:
            with np.errstate(invalid="ignore"):
                distance = np.nan_to_num(-second.values - first.values, posinf=1e200)[distances > 1].sum()
            record, idle = (distance, 0) if distance < _SHRINKAGE * record else (record, idle + 1)
            estimate = self._newton_step(*estimate) if estimate else None
            for player in (0, 1):
                self._improve(player)
                self._answer(1 - player)
        return distances.max() <= 1

    def _newton_step(self, values: np.ndarray, relative_values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Offer the stage games' strategies, and return what the two earn against each other."""
        (first, second), deadline = self.sides, self._request.deadline
        strategies = self._minimax(first.advantages(values, relative_values))
        for side, strategy in zip(self.sides, strategies, strict=True):
            side.offer(strategy)
        chances, whole = strategies[0][first.entries] * strategies[1][second.entries], first.whole
        weights = sparse.csr_array((chances, np.arange(len(chances)), whole.row_starts), copy=True)
        weights.eliminate_zeros()
        chain = whole.mixed(weights, np.arange(whole.size + 1))
        if isinstance(self._game.objective, AverageReward):
            return chain_gains(chain, deadline)
        with suppress(UndefinedTotal):
            return solve_total(chain, deadline).values.clip(first.values, -second.values), relative_values
        return None

    def discounted_games(self) -> list[Game]:
        """The game as zero-sum. Tiny rewards can make a value infinite, so then also the game of their signs."""
        game, rewards = self._game, self.sides[0].whole.rewards
        has_infinities = not all(np.isfinite(side.values).all() for side in self.sides)
        tables = (frozen(np.outer(each, (1, -1))) for each in [np.sign(rewards)] * has_infinities + [rewards])
        layers = (replace(game.layers[0], rewards=table, noise=None) for table in tables)
        return [Game([layer], objective_name=game.objective_name) for layer in layers]


def solve_zero_sum(request: Request) -> Solution:
    duel = _Duel(request)
    with suppress(OutOfTime):
        duel.start()
        if not duel.close_in():
            for policy in patient_policies(request._replace(concept="nash", select="welfare"), duel.discounted_games()):
                is_new = [side.offer(policy.marginals()[side.places]) for side in duel.sides]
                if any(is_new) and duel.close_in():
                    break
    return accepted(request, make_solution(request, duel.policy(), METHOD, rounds=duel.rounds), NO_EQUILIBRIUM)
