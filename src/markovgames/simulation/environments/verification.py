"""Comparing an imported table with real episodes of its environment.

Each real step must be an outcome that the table lists, and outcomes must come about as often as it says. The table
steers play toward the rows that have been tried least, and then keeps play going, to find a limit on time.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np
from scipy.special import bdtrc

from markovgames.errors import InvalidGame
from markovgames.model.game import Game
from markovgames.model.noise import Outcomes
from markovgames.model.runs import run_of

END = -1
# The chance that a test of frequencies refuses a correct table.
_FALSE_ALARM = 1e-9
# How strongly each rival to an exact table expects the table's own probabilities, in pseudo-counts.
_PRIOR_STRENGTHS = (2, 30)
# A sampled table is judged by this many visits to each row, and by how many have p-values below each of these.
_VISITS_JUDGED, _SURPRISE_LEVELS = 20, (0.01, 0.03, 0.1)
# The most samples that are drawn in search of a real outcome which the first ones lack.
_MOST_NEW_SAMPLES = 10_000
# Without a horizon or a stated limit, episodes stop here.
_LONGEST_EPISODE = 1_000
# An ending that the table rules out counts as this likely, so that a few are needed to show a limit on time.
_LEAST_ENDING = 5e-4
_MOST_SURVIVAL_EPISODES = 30
_RANDOM_SHARE, _PLANNING_DISCOUNT, _MOST_BACKUPS = 0.1, 0.97, 200

_Result = tuple[int | None, tuple[float, ...]]  # the successor, END, or None for a state not in the table; the rewards


class TableMismatch(InvalidGame):
    """The environment does something that its table does not say."""


class Step(NamedTuple):
    """What an environment did. `state` is a label of the table, and is not read after a termination."""

    rewards: Sequence[float]
    state: Hashable
    terminated: bool
    truncated: bool = False


class RealPlay(Protocol):
    """An environment that speaks in the labels of its table."""

    def reset(self, rng: np.random.Generator) -> Hashable: ...

    def step(self, actions: Sequence[Hashable]) -> Step: ...


class Sampling(NamedTuple):
    """How a table was estimated: `draw(state, actions)` gave (next state or None, rewards) `samples` times a row."""

    samples: int
    draw: Callable[[Hashable, Sequence[Hashable]], tuple[Hashable, tuple[float, ...]]]


class TimeLimit(NamedTuple):
    """Every episode ends after this many steps, wherever it is: by truncation, or else by termination."""

    steps: int
    truncates: bool


class _Move(NamedTuple):
    step: int
    row: int
    successor: int | None  # as read, even at a truncation
    rewards: tuple[float, ...]
    real: Step

    @property
    def outcome(self) -> _Result:
        return END if self.real.truncated else self.successor, self.rewards


def verify_table(
    game: Game,
    environment: RealPlay,
    *,
    horizon: int | None,
    stated_limit: int | None = None,
    sampling: Sampling | None = None,
    compare_start: bool = True,
    budget: int | None = None,
    seed: int = 0,
) -> TimeLimit | None:
    """Raise `TableMismatch` unless real episodes agree with `game`. Returns the environment's time limit.

    Episodes last up to `horizon` steps; the game's own horizon plays no part. `stated_limit` stands unless play
    contradicts it. `sampling` is given if the table is an estimate. `budget` is the number of steps spent on exploring.
    """
    rng, table = np.random.default_rng(seed), _Predictions(game, sampling.samples if sampling else None)
    budget = min(2_000 + game.num_rows, 10_000) if budget is None else budget
    longest = min(horizon or max(_LONGEST_EPISODE, (stated_limit or 0) + 1), 10 * _LONGEST_EPISODE)
    episodes = _Episodes(table, environment, rng)
    episodes.explore(budget, longest)
    episodes.survive(longest)

    limit = episodes.time_limit(stated_limit)
    last_step = None if limit is None else limit.steps - 1
    moves = [move for move in episodes.moves if move.step != last_step]
    if compare_start:
        _compare_start(game, episodes.starts + [environment.reset(rng) for _ in range(budget // 10)])
    if sampling is not None:
        _compare_with_samples(table, moves, sampling.samples, rng)
        _seek_missing_outcome(table, moves, sampling)
        return limit
    for move in episodes.moves:
        if table.match(move.row, move.outcome) is None and not (move.step == last_step and table.fits_limit(move)):
            raise TableMismatch(f"at step {move.step} of a real episode, {table.contrast(move)}")
    _compare_frequencies(table, moves)
    return limit


class _Predictions:
    """A game's outcomes, row by row."""

    def __init__(self, game: Game, samples: int | None) -> None:
        self._samples, self.spaces, self.layer = samples, game.spaces, game.layers[0]
        self.numbers = {label: state for state, label in enumerate(game.states)}
        self._outcomes: dict[int, dict[_Result, float]] = {}
        self._actions: dict[int, list[Hashable]] = {}

    def outcomes(self, row: int) -> dict[_Result, float]:
        if row not in self._outcomes:
            starts, *columns = cast(Outcomes, self.layer.noise)
            listed = (column[starts[row] : starts[row + 1]].tolist() for column in columns)
            found = self._outcomes[row] = defaultdict(float)
            for successor, probability, rewards in zip(*listed, strict=True):
                if probability > 0:
                    found[successor, tuple(rewards)] += probability
        return self._outcomes[row]

    def actions(self, state: int, row: int) -> list[Hashable]:
        if row not in self._actions:
            (menus, menu_of), joint = self.spaces.action_labels, row - int(self.spaces.row_starts[state])
            labels = self._actions[row] = []
            for menu in menu_of[state, ::-1].tolist():
                joint, action = divmod(joint, len(menus[menu]))
                labels.insert(0, menus[menu][action])
        return self._actions[row]

    def match(self, row: int, outcome: _Result) -> _Result | None:
        """The listed outcome that this one is, but for rounding."""
        if outcome in (listed := self.outcomes(row)):
            return outcome
        return next((each for each in listed if each[0] == outcome[0] and _pay_alike(each[1], outcome[1])), None)

    def chance_of_ending(self, move: _Move) -> float:
        """How well the table explains that a move ended its episode."""
        chance = sum(odds for (successor, _), odds in self.outcomes(move.row).items() if successor == END)
        if move.real.terminated:
            return max(chance, 1 / self._samples if self._samples else _LEAST_ENDING)
        # A state can cause a truncation, but an exact table then always ends there.
        return max(chance if self._samples or math.isclose(chance, 1) else 0, _LEAST_ENDING)

    def fits_limit(self, move: _Move) -> bool:
        """Whether a listed outcome explains a move, given that time ran out. A termination hides the successor."""
        return any(
            move.successor in (END, successor) and _pay_alike(rewards, move.rewards)
            for successor, rewards in self.outcomes(move.row)
        )

    def describe(self, outcome: _Result) -> str:
        successor, rewards = outcome
        paid = ", ".join(f"{reward:.7g}" for reward in rewards)
        if successor is None:
            return f"pays {paid} and leads out of the table"
        return f"pays {paid} and " + (
            "ends" if successor == END else f"leads to {self.spaces.describe_state(successor)}"
        )

    def contrast(self, move: _Move) -> str:
        listed = [self.describe(outcome) for outcome in self.outcomes(move.row)]
        real = self.describe(move.outcome)
        if move.real.truncated:
            real = f"{self.describe((move.successor, move.rewards))}, with a truncation"
        claimed = ", or ".join(listed[:4]) + ", or …" * (len(listed) > 4)
        return f"{self.spaces.describe_row(move.row)} {real}, but in the table it {claimed}"


def _pay_alike(rewards: Sequence[float], others: Sequence[float]) -> bool:
    """An environment may pay in single precision."""
    return all(
        math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-12) for one, other in zip(rewards, others, strict=True)
    )


class _Episodes:
    """Real episodes, played greedily by Q-values that are planned on the table."""

    def __init__(self, table: _Predictions, environment: RealPlay, rng: np.random.Generator) -> None:
        self._table, self._environment, self._rng = table, environment, rng
        self._row_starts = table.spaces.row_starts
        self.starts: list[Hashable] = []
        self.moves: list[_Move] = []
        self._survived = 0  # the most steps after which an episode was still going on
        self._endings: dict[int, list[_Move]] = defaultdict(list)  # by step

    def explore(self, budget: int, longest: int) -> None:
        """Seek the rows that were tried least. Rare rewards, such as a goal's, come first."""
        table, rng, stop = self._table, self._rng, len(self.moves) + budget
        _, kinds, counts = np.unique(table.layer.rewards[:, 0], return_inverse=True, return_counts=True)
        noise, visits = 1 + rng.random(len(kinds)) / 100, np.zeros(len(kinds))
        interval, next_plan = max(100, table.layer.transitions.nnz // 20), 0
        state, step = None, 0
        while len(self.moves) < stop and len(self.starts) < budget:
            if len(self.moves) >= next_plan:
                # A rare reward may be out of reach, so it attracts play only for a while.
                appeal = noise / np.sqrt(counts[kinds]) if len(self.moves) < budget / 4 else noise
                q_values, values = self._plan(appeal / (1 + visits) ** 2)
                next_plan = len(self.moves) + interval
            if state is None or step == min(longest, budget // 5):
                state, step = self._reset(), 0
                continue
            first, last = self._row_starts[state : state + 2].tolist()
            greedy = rng.random() > _RANDOM_SHARE
            row = first + int(q_values[first:last].argmax() if greedy else rng.integers(last - first))
            successor = self._play(step, state, row)
            visits[row] += 1
            onward = sum(odds * values[after] for (after, _), odds in table.outcomes(row).items() if after != END)
            q_values[row] = max(appeal[row] / (1 + visits[row]) ** 2, _PLANNING_DISCOUNT * onward)
            values[state] = q_values[first:last].max()
            state, step = successor, step + 1

    def survive(self, longest: int) -> None:
        """Keep episodes going, until one lasts `longest` steps or enough are cut short at the same step."""
        transitions, lifetimes = self._table.layer.transitions, np.zeros(self._table.spaces.num_states)
        for _ in range(min(longest, _MOST_BACKUPS)):
            q_values = 1 + transitions @ lifetimes
            lifetimes, before = np.maximum.reduceat(q_values, self._row_starts[:-1]), lifetimes
            if np.array_equal(lifetimes, before):
                break
        for _ in range(_MOST_SURVIVAL_EPISODES):
            if self._survived == longest or self.time_limit(None):
                return
            state, step = self._reset(), 0
            while state is not None and step < longest:
                first, last = self._row_starts[state : state + 2].tolist()
                state, step = self._play(step, state, first + int(q_values[first:last].argmax())), step + 1

    def time_limit(self, stated: int | None) -> TimeLimit | None:
        """Where the longest episodes all ended, if the table cannot explain that; or else the stated limit."""
        chances = [(self._table.chance_of_ending(move), move) for move in self._endings[self._survived]]
        if math.prod(chance for chance, _ in chances) < _FALSE_ALARM:
            return TimeLimit(self._survived + 1, any(move.real.truncated for _, move in chances))
        return TimeLimit(stated, True) if stated is not None and stated > self._survived else None

    def _plan(self, novelty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(Q, V) for Q = max(novelty, γ P V): the most novelty within reach."""
        transitions, firsts = self._table.layer.transitions, self._row_starts[:-1]
        values = np.maximum.reduceat(novelty, firsts)
        for _ in range(_MOST_BACKUPS):
            q_values = np.maximum(novelty, _PLANNING_DISCOUNT * (transitions @ values))
            values, before = np.maximum.reduceat(q_values, firsts), values
            if (values <= 1.05 * before).all():
                break
        return q_values, values

    def _reset(self) -> int | None:
        self.starts.append(self._environment.reset(self._rng))
        return self._table.numbers.get(self.starts[-1])

    def _play(self, step: int, state: int, row: int) -> int | None:
        """The next state, or None if play cannot go on."""
        table = self._table
        real = self._environment.step(table.actions(state, row))
        successor = END if real.terminated else table.numbers.get(real.state)
        self.moves.append(move := _Move(step, row, successor, tuple(real.rewards), real))
        if not (real.terminated or real.truncated):
            self._survived = max(self._survived, step + 1)
            return successor
        self._endings[step].append(move)
        return None


def _compare_start(game: Game, starts: list[Hashable]) -> None:
    listed = {game.states[state]: float(game.initial[state]) for state in np.flatnonzero(game.initial).tolist()}
    counts = Counter(starts)
    if counts.keys() <= listed.keys() and max(_evidence(listed, counts)) < math.log(
        len(_PRIOR_STRENGTHS) / _FALSE_ALARM
    ):
        return
    state = max(counts, key=lambda state: (state not in listed, counts[state] / len(starts) - listed.get(state, 0)))
    raise TableMismatch(
        f"{counts[state]:,} of {len(starts):,} real episodes start in state {state!r}, but the table gives that the "
        f"probability {listed.get(state, 0):.3g}"
    )


def _evidence(probabilities: dict, counts: Counter) -> list[float]:
    """The log-likelihood ratio of the counts, for each Dirichlet mixture against the stated probabilities.

    If those are right, the ratio is a martingale with mean 1, and so is its product over rows. By Ville's inequality
    it passes 1/δ with a chance of at most δ, however the rows were chosen.
    """
    return [
        math.lgamma(strength)
        - math.lgamma(strength + counts.total())
        + sum(
            math.lgamma(strength * probabilities[outcome] + count)
            - math.lgamma(strength * probabilities[outcome])
            - count * math.log(probabilities[outcome])
            for outcome, count in counts.items()
        )
        for strength in _PRIOR_STRENGTHS
    ]


def _compare_frequencies(table: _Predictions, moves: list[_Move]) -> None:
    """Test each random row alone, which finds one that is far off, and all together, which finds many slightly off."""
    counts: dict[int, Counter] = defaultdict(Counter)
    for move in moves:
        if len(table.outcomes(move.row)) > 1:
            counts[move.row][table.match(move.row, move.outcome)] += 1
    if not counts:
        return
    evidence = np.array([_evidence(table.outcomes(row), seen) for row, seen in counts.items()])
    tests = len(_PRIOR_STRENGTHS) * (table.spaces.num_rows + 1)
    if max(evidence.max(), evidence.sum(axis=0).max()) < math.log(tests / _FALSE_ALARM):
        return
    row = list(counts)[evidence.max(axis=1).argmax()]
    listed, seen = table.outcomes(row), counts[row]
    outcome = max(listed, key=lambda outcome: abs(seen[outcome] / seen.total() - listed[outcome]))
    raise TableMismatch(
        f"in real episodes, {table.spaces.describe_row(row)} {table.describe(outcome)} {seen[outcome]:,} times in "
        f"{seen.total():,}, but the table gives that the probability {listed[outcome]:.3g}"
    )


def _compare_with_samples(table: _Predictions, moves: list[_Move], samples: int, rng: np.random.Generator) -> None:
    """A sampled table misses rare outcomes, so ask instead whether real steps are rare ones too often.

    If a row's real steps and samples are exchangeable, each step's rank among them by rarity, with ties broken at
    random, is uniform: a conformal p-value. The samples also steered play, so twice the due surprises are allowed.
    """
    pools: dict[int, Counter] = {}
    judged, p_values = [], []
    for move in moves:
        if move.row not in pools:
            pools[move.row] = Counter({each: round(odds * samples) for each, odds in table.outcomes(move.row).items()})
        if (pool := pools[move.row]).total() < samples + _VISITS_JUDGED:
            pool[move.outcome] += 1
            own = pool[move.outcome]
            rarer, tied = sum(n for n in pool.values() if n < own), sum(n for n in pool.values() if n == own)
            judged.append(move)
            p_values.append((rarer + rng.random() * tied) / pool.total())
    for level in _SURPRISE_LEVELS:
        surprises = [move for move, p_value in zip(judged, p_values, strict=True) if p_value < level]
        if surprises and bdtrc(len(surprises) - 1, len(judged), 2 * level) < _FALSE_ALARM / len(_SURPRISE_LEVELS):
            example = min(surprises, key=lambda move: table.outcomes(move.row).get(move.outcome, 0))
            raise TableMismatch(
                f"{len(surprises):,} of {len(judged):,} real steps were rare or absent in the samples; at step "
                f"{example.step}, {table.contrast(example)}"
            )


def _seek_missing_outcome(table: _Predictions, moves: list[_Move], sampling: Sampling) -> None:
    """The commonest real outcome that the samples lack must turn up in more of them.

    The chance that any outcome comes c times in m visits, and never in n samples, is at most
    C(m, c) ((c - 1) / (e n)) ** (c - 1).
    """
    missing = [move for move in moves if move.successor is not None and move.outcome not in table.outcomes(move.row)]
    counts = Counter((move.row, move.outcome) for move in missing)
    if max(counts.values(), default=0) < 2:
        return
    move = max(missing, key=lambda move: counts[move.row, move.outcome])
    count, visits = counts[move.row, move.outcome], sum(other.row == move.row for other in moves)
    log_odds = math.log(math.comb(visits, count)) + math.log(len(moves) / _FALSE_ALARM)
    if (needed := math.ceil((count - 1) * math.exp(log_odds / (count - 1) - 1))) > _MOST_NEW_SAMPLES:
        return
    state = run_of(table.spaces.row_starts, move.row)
    for _ in range(needed):
        successor, rewards = sampling.draw(table.spaces.states[state], table.actions(state, move.row))
        if (END if successor is None else table.numbers.get(successor), rewards) == move.outcome:
            return
    raise TableMismatch(
        f"{count:,} times in {visits:,} real steps, and never in {sampling.samples + needed:,} samples, "
        f"{table.contrast(move)}"
    )


def fit_horizon(limit: TimeLimit | None, discount: object, horizon: int | None) -> int | None:
    """A truncation gives way to a discount or horizon that the caller states. A termination is a rule of the game."""
    if limit is None or (limit.truncates and not (discount is None and horizon is None)):
        return horizon
    return min(limit.steps, horizon or limit.steps)
