"""`certify` for an industry: a firm's value under the policy, and under its best response to rivals who follow it.

Both are enclosed by interval iteration. If a backup moves no value by more than r, the truth is within βr/(1 − β) of
the result; and backups are monotone, so backing up a lower or an upper bound gives another. Each bound is rounded
outward at each step. So it holds in every state, and a state with little at stake gets an interval to match.

Nothing here is shared with the solver but the `Industry`'s own tables.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.certificate import certify
from markovgames.certificate.gap import MeasuredGap
from markovgames.errors import InvalidInput, require_choice
from markovgames.industry.model import Industry, Rules
from markovgames.industry.policy import IndustryPolicy, frame_at, require_policy, whole_frame
from markovgames.industry.structures import SMALLER, Structures
from markovgames.model.objective import DIGITS, ROUNDOFF
from markovgames.model.summary import Facts, Summarized, Summary, largest, left_out
from markovgames.model.validation import as_numbers
from markovgames.model.words import name
from markovgames.runtime.compilation import inlined, kernel, uint64
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress
from markovgames.runtime.threads import Sweeper, WorkQueue, count_threads, finish_piece, take_piece

if TYPE_CHECKING:
    import pandas as pd

# The last axis of an enclosure: bounds on the value of following the policy, and on that of the best response.
LOW, HIGH, BEST_LOW, BEST_HIGH = range(4)
SERVED_CONCEPTS = ("nash", "ce", "cce")
BYTES_PER_ENTRY = 150
_RESOLUTION = 1 / 64  # of its tolerance, to which a gap that is past it gets measured


class _Tables(NamedTuple):
    profits: np.ndarray
    choices: np.ndarray
    stay: np.ndarray
    later: np.ndarray  # (rivals, level, 4) the enclosure, averaged over the common shock
    enclosure: np.ndarray  # (states, firms, 4)
    sizes: np.ndarray  # (states, firms) of the terms of the policy's value


class _Scratch(NamedTuple):
    """Room for the distribution of the rivals' next levels."""

    weights: np.ndarray  # (firms, actions) each slot's chance of each action
    counts: np.ndarray  # (firms,)
    levels: np.ndarray  # (firms, width + 1)
    chances: np.ndarray  # (firms, width + 1)
    ranks: np.ndarray  # (2, outcomes) multisets
    masses: np.ndarray  # (2, outcomes) their chances
    totals: np.ndarray  # (multisets,) chances being added up, and 0 in between
    sums: np.ndarray  # (width, 4)


@dataclass(frozen=True, eq=False, repr=False)
class IndustryCertificate(Summarized):
    """A policy's values, and what one firm gains by its best deviation. Arrays are like `industry.states`.

    Attributes
    ----------
    values, gaps : ndarray, shape (states, firms)
        At an empty slot, they are the entrant's.
    error : ndarray, shape (states, firms)
        At least the error of both.
    bounds : ndarray, shape (states, firms)
        At least the true gaps, and the error of `values`, rounding included.
    sizes, tolerances : ndarray, shape (states, firms)
        What the firm has at stake, and the largest gap that an equilibrium may have: about a millionth of that.
    """

    game: Industry
    policy: IndustryPolicy
    _enclosure: np.ndarray
    sizes: np.ndarray
    tolerances: np.ndarray
    backups: int
    _threads: int
    concept = "nash"
    gap_kind = "exact"

    @cached_property
    def values(self) -> np.ndarray:
        stays_out = (self.game.states == 0) & (self.policy.stay == 0)  # and so gets exactly nothing
        return np.where(stays_out, 0.0, self._middle(LOW))

    def _middle(self, low: int) -> np.ndarray:
        return (self._enclosure[..., low] + self._enclosure[..., low + 1]) / 2

    @property
    def value(self) -> np.ndarray:
        """(firms,) in the initial state."""
        return self.values[self.game.initial_state]

    @cached_property
    def gaps(self) -> np.ndarray:
        return np.maximum(self._middle(BEST_LOW) - self._middle(LOW), 0)

    @property
    def best_values(self) -> np.ndarray:
        """(states, firms) each firm's value when it alone deviates best."""
        return self.values + self.gaps

    @property
    def error(self) -> np.ndarray:
        return (self._enclosure[..., 1::2] - self._enclosure[..., ::2]).sum(axis=2) / 2

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.maximum(self._enclosure[..., BEST_HIGH], self._enclosure[..., HIGH]) - self._enclosure[..., LOW]

    @property
    def measured(self) -> MeasuredGap:
        """The values and gaps in the initial state."""
        return MeasuredGap.exact(self.value, self.gaps[self.game.initial_state])

    @property
    def gap(self) -> float:
        """The largest gain of any firm from the initial state."""
        return self.measured.gap

    @property
    def perfect_gap(self) -> float:
        """The largest gain of any firm from any state."""
        return float(self.gaps.max())

    def verdict(self, eps: ArrayLike | None = None) -> IndustryVerdict:
        """Whether no firm gains more than `eps`, or by default its tolerance, and if one does, which and where."""
        if eps is None:
            return self._judge(self.tolerances)
        limit, proof = check_eps(eps), self
        if (self.gaps - self.error).max() <= limit < self.bounds.max():  # the intervals are too wide to tell
            proof = enclose(self.game, self.policy, limit, self._threads, Deadline(None))
        return proof._judge(np.maximum(limit, proof.error))

    def _judge(self, limits: np.ndarray) -> IndustryVerdict:
        if not (is_failing := ~(self.gaps <= limits)).any():
            within = (
                f"{limits.max():.3g}"
                if np.ptp(limits) == 0
                else f"{limits.min():.3g} to {limits.max():.3g} (by what is at stake)"
            )
            return IndustryVerdict(True, f"a Markov perfect equilibrium, to within {within}")
        worst = int((self.gaps * is_failing).argmax())
        return IndustryVerdict(
            False,
            f"not an equilibrium: {self.game.structures.describe(worst)} gains {self.gaps.flat[worst]:.4g} by "
            f"deviating (eps is {limits.flat[worst]:.3g} there)",
        )

    @property
    def _columns(self) -> dict[str, np.ndarray]:
        return self.policy.columns(self.values) | {"gap": self.gaps}

    def at(self, levels: ArrayLike) -> pd.DataFrame:
        """The value, play and gap of each of these firms, when together they are the industry."""
        return frame_at(self.game.structures, self._columns, levels)

    def to_frame(self) -> pd.DataFrame:
        """The value, play and gap, in a row for each level of a firm and multiset of its rivals' levels."""
        return whole_frame(self.game.structures, self._columns)

    def facts(self) -> Facts:
        """The industry, the policy's gaps and its value, in a line each."""
        start, values = self.game.structures.describe_state(self.game.initial_state), map("{:.7g}".format, self.value)
        is_rough = (self.error > self.game.tolerances(self.sizes)).any()  # as after a solve with a large eps
        error = f", each to within {self.error.max():.3g}" * bool(is_rough)
        return [
            ("Industry", self.game.describe()),
            ("Policy", self.policy.describe()),
            ("Nash gap", f"{self.gap:.3g} from the start, {self.perfect_gap:.3g} from the worst state{error}"),
            ("Value", f"{', '.join(values)} in state {start}{error}"),
        ]

    def rows(self, entries: np.ndarray, columns: dict[str, np.ndarray]) -> list[list[str]]:
        """A summary's table, for these flat indices into (states, firms)."""
        structures = self.game.structures
        return [["state", "level", *map(name, columns)]] + [
            [structures.describe_state(state), str(structures.states[state, slot])]
            + [f"{table[state, slot]:.7g}" for table in columns.values()]
            for state, slot in zip(*np.divmod(entries, self.game.firms), strict=True)
        ]

    def summary(self, show: int = 10) -> Summary:
        """The facts and the verdict, above the `show` situations with the largest gaps."""
        entries = np.flatnonzero(self.game.structures.is_first)
        table = self.rows(entries[largest(self.gaps.flat[entries], show)], self._columns)
        return Summary([*self.facts(), ("Verdict", self.verdict().line)], [table], left_out(len(entries), show, "row"))

    def to_dict(self) -> dict[str, Any]:
        """The gaps, and the columns of `to_frame`, as `markovgames certify --json` prints them."""
        return {
            "concept": self.concept,
            "discount": self.game.discount,
            "gap_kind": self.gap_kind,
            "gap": self.gap,
            "perfect_gap": self.perfect_gap,
            "initial": self.game.initial,
            "value": self.value.tolist(),
            "table": self.to_frame().to_dict("list"),
        }

    def __repr__(self) -> str:
        return f"IndustryCertificate({self.game.describe()}; gap={self.gap:.3g}, perfect_gap={self.perfect_gap:.3g})"


@dataclass(frozen=True)
class IndustryVerdict:
    holds: bool
    line: str

    def __str__(self) -> str:
        return f"This policy is {self.line}."


def check_eps(eps: ArrayLike) -> float:
    given = as_numbers(eps, "eps", InvalidInput)
    if given.shape or not 0 < given < np.inf:
        raise InvalidInput(f"eps must be one positive number for an industry, not {eps!r}")
    return float(given)


@certify.register(Industry)
def certify_industry(
    game: Industry, policy: IndustryPolicy, concept: str = "nash", threads: int | None = None
) -> IndustryCertificate:
    """Firms play independently, so every concept has the same test, which is Nash's."""
    require_choice("the concept for an industry", concept, SERVED_CONCEPTS)
    return enclose(require_policy(game, policy), policy, None, count_threads(threads), Deadline(None))


def enclose(
    industry: Industry, policy: IndustryPolicy, eps: float | None, threads: int, deadline: Deadline
) -> IndustryCertificate:
    """Narrow the intervals until each gap is proved within its tolerance, or measured. `bounds` hold at any time."""
    structures, rules, shape = industry.structures, industry.rules, industry.states.shape
    require_memory(BYTES_PER_ENTRY * industry.states.size, "the certificate", SMALLER)
    guess = industry.profits if policy.guess is None else policy.guess
    enclosure, later = guess[..., None].repeat(4, axis=2), np.empty((*structures.situations, 4))
    tables = _Tables(industry.profits, policy.choices, policy.stay, later, enclosure, np.zeros(shape))
    _, actions, width = rules.chances.shape

    def back_up(_: int, queue: WorkQueue) -> None:
        firms, moves = industry.firms, (industry.firms, width + 1)
        slots = np.zeros((firms, actions)), np.zeros(firms, np.int64), np.zeros(moves, np.uint32), np.zeros(moves)
        room = 2, max(industry.outcomes, default=1) + 1
        lists = np.zeros(room, np.uint32), np.zeros(room), np.zeros(len(later))
        _back_up(structures, rules, tables, _Scratch(*slots, *lists, np.zeros((width, 4))), queue)

    with Sweeper(np.arange(industry.num_states + 1), industry.worst_seconds, threads) as sweeper:
        sweeper.run(back_up, 2)
        _widen(enclosure, guess, industry.states, rules.discount)
        # What the first intervals leave after this many backups is below the rounding of the least payment.
        widest = float((enclosure[..., 1::2] - enclosure[..., ::2]).max())
        shrinkage = math.log(widest or 1) - math.log(ROUNDOFF) - math.log(industry.least_payment)
        most, backups = 1 + shrinkage / (1 - rules.discount), 1
        while True:
            sizes = np.maximum(tables.sizes, industry.least_payment)
            tolerances = industry.tolerances(sizes) if eps is None else np.broadcast_to(eps, shape)
            excess = _excess(enclosure, tolerances, sizes, 8 * float(industry.rounding_at(1.0)))
            if excess <= 1 or backups >= most or deadline.passed:
                return IndustryCertificate(industry, policy, enclosure, sizes, tolerances, backups, threads)
            batch = min(1 + backups // 8, sweeper.sweeps_per_call)
            sweeper.run(back_up, 2 * batch)
            backups += batch
            report_progress("certifying", backups)


@kernel
def _widen(enclosure: np.ndarray, guess: np.ndarray, states: np.ndarray, discount: float) -> None:
    """Turn the first backup of `guess` into bounds. No firm's future holds an entrant's value, so that is left out."""
    fall = rise = best_fall = best_rise = 0.0
    for state in range(len(states)):
        for slot in range(states.shape[1]):
            if states[state, slot]:
                old = guess[state, slot]
                fall, rise = max(fall, old - enclosure[state, slot, LOW]), max(rise, enclosure[state, slot, HIGH] - old)
                best_fall = max(best_fall, old - enclosure[state, slot, BEST_LOW])
                best_rise = max(best_rise, enclosure[state, slot, BEST_HIGH] - old)
    future = discount / (1 - discount) * (1 + ROUNDOFF)
    for state in range(len(states)):
        for slot in range(states.shape[1]):
            enclosure[state, slot, LOW] -= future * fall
            enclosure[state, slot, HIGH] += future * rise
            enclosure[state, slot, BEST_LOW] -= future * best_fall
            enclosure[state, slot, BEST_HIGH] += future * best_rise


@kernel
def _excess(enclosure: np.ndarray, tolerances: np.ndarray, sizes: np.ndarray, rounding: float) -> float:
    """At most 1 once every gap is either proved within its tolerance, or measured as well as matters."""
    worst = 0.0
    for state in range(len(sizes)):
        for slot in range(sizes.shape[1]):
            low, high = enclosure[state, slot, LOW], enclosure[state, slot, HIGH]
            best_low, best_high = enclosure[state, slot, BEST_LOW], enclosure[state, slot, BEST_HIGH]
            if not max(high, best_high) - low <= tolerances[state, slot]:
                fine = max(_RESOLUTION * tolerances[state, slot], rounding * sizes[state, slot])
                coarse = max(fine, _RESOLUTION * DIGITS * (best_low - high))
                worst = max(worst, (high - low) / fine, (best_high - best_low) / coarse)
    return worst


@kernel
def _back_up(structures: Structures, rules: Rules, tables: _Tables, scratch: _Scratch, queue: WorkQueue) -> None:
    """Even passes average the enclosure over the common shock, and odd ones back it up."""
    shock, enclosure = rules.common_shock, tables.enclosure
    while True:
        turn, piece = take_piece(queue)
        if turn < 0:
            return
        for state in range(queue.edges[piece], queue.edges[piece + 1]):
            if turn % 2:
                _back_up_state(structures, rules, tables, scratch, state)
                continue
            for slot in range(structures.states.shape[1]):
                rivals, level = structures.rivals[state, slot], structures.states[state, slot]
                for side in range(4):
                    kept, hit = enclosure[state, slot, side], enclosure[structures.lowered[state], slot, side]
                    outward = _outward(side) * ((1 - shock) * abs(kept) + shock * abs(hit))
                    tables.later[rivals, level, side] = (1 - shock) * kept + shock * hit + outward
        finish_piece(queue)


@inlined
def _outward(side: int) -> float:
    return ROUNDOFF / 2 if side % 2 else -ROUNDOFF / 2


@inlined
def _back_up_state(structures: Structures, rules: Rules, tables: _Tables, scratch: _Scratch, state: int) -> None:
    firms, actions = scratch.weights.shape
    for slot in range(firms):
        level, stay = structures.states[state, slot], tables.stay[state, slot]
        if rules.efficiency > 0:
            odds = rules.efficiency * tables.choices[state, slot, 0]
            scratch.weights[slot, 0], scratch.weights[slot, 1] = 1 / (1 + odds), odds / (1 + odds)
        else:
            for action in range(actions):
                scratch.weights[slot, action] = tables.choices[state, slot, action]
        count = 0
        for target in range(-1, rules.widths[level]):
            chance = 1 - stay if target < 0 else 0.0
            for action in range(actions if target >= 0 else 0):
                chance += stay * scratch.weights[slot, action] * rules.chances[level, action, target]
            if chance > 0:
                scratch.levels[slot, count] = 0 if target < 0 else rules.targets[level, target]
                scratch.chances[slot, count] = chance
                count += 1
        scratch.counts[slot] = count
    for slot in range(firms):
        level = structures.states[state, slot]
        if slot and level == structures.states[state, slot - 1]:
            tables.sizes[state, slot] = tables.sizes[state, slot - 1]
            for side in range(4):
                tables.enclosure[state, slot, side] = tables.enclosure[state, slot - 1, side]
        else:
            _sum_over_rivals(structures, rules, tables.later, scratch, slot, level)
            for side in range(4):
                _back_up_firm(rules, tables, scratch, state, slot, level, side)


@inlined
def _sum_over_rivals(
    structures: Structures, rules: Rules, later: np.ndarray, scratch: _Scratch, slot: int, level: int
) -> None:
    """Fill `scratch.sums` with the expected enclosure at each level that the firm can reach.

    The rivals' distribution grows by one rival at a time, passing between the two halves of `ranks` and `masses`.
    """
    rivals, half, count = len(scratch.counts) - 1, 0, uint64(1)
    scratch.ranks[0, 0], scratch.masses[0, 0] = 0, 1.0
    for size in range(rivals):
        rival, offset = uint64(size + (size >= slot)), uint64(structures.offsets[size])
        old, new, listed = uint64(half), uint64(1 - half), uint64(0)
        for move in range(uint64(scratch.counts[rival])):
            moved, chance = scratch.levels[rival, move], scratch.chances[rival, move]
            for entry in range(count):
                rank = structures.insertions[offset + scratch.ranks[old, entry], moved]
                so_far = scratch.totals[rank]
                scratch.ranks[new, listed] = rank
                scratch.totals[rank] = total = so_far + chance * scratch.masses[old, entry]
                listed += uint64((so_far == 0) & (total > 0))
        half, count = 1 - half, listed
        for entry in range(count):
            rank = scratch.ranks[new, entry]
            scratch.masses[new, entry], scratch.totals[rank] = scratch.totals[rank], 0.0
    for target in range(rules.widths[level]):
        reached, low, high, best_low, best_high = rules.targets[level, target], 0.0, 0.0, 0.0, 0.0
        for entry in range(count):
            rank, mass = scratch.ranks[uint64(half), entry], scratch.masses[uint64(half), entry]
            low += mass * later[rank, reached, LOW]
            high += mass * later[rank, reached, HIGH]
            best_low += mass * later[rank, reached, BEST_LOW]
            best_high += mass * later[rank, reached, BEST_HIGH]
        scratch.sums[target, LOW], scratch.sums[target, HIGH] = low, high
        scratch.sums[target, BEST_LOW], scratch.sums[target, BEST_HIGH] = best_low, best_high


@inlined
def _after(rules: Rules, scratch: _Scratch, level: int, action: int, side: int) -> float:
    """The discounted value that follows an action."""
    total = 0.0
    for target in range(rules.widths[level]):
        total += rules.chances[level, action, target] * scratch.sums[target, side]
    return rules.discount * total


@inlined
def _back_up_firm(
    rules: Rules, tables: _Tables, scratch: _Scratch, state: int, slot: int, level: int, side: int
) -> None:
    """Pick the play, which is the policy's or the best, and then add up its payments."""
    is_best, actions = side >= BEST_LOW, rules.costs.shape[1]
    if level == 0:
        cost, future = 0.0, _after(rules, scratch, level, 0, side)
    elif rules.efficiency > 0:
        failure, success = _after(rules, scratch, level, 0, side), _after(rules, scratch, level, 1, side)
        cost = tables.choices[state, slot, 0]
        if is_best:  # the payoff is concave in x, with slope α·(success − failure)/(1 + αx)² − 1
            slope = rules.efficiency * (success - failure)
            cost = (np.sqrt(slope) - 1) / rules.efficiency if slope > 1 else 0.0
        odds = rules.efficiency * cost
        future = failure / (1 + odds) + success * (odds / (1 + odds))
    else:
        cost, future = (np.inf if is_best else 0.0), 0.0
        for action in range(actions):
            price, after = rules.costs[level, action], _after(rules, scratch, level, action, side)
            weight = scratch.weights[slot, action]
            if is_best and after - price > future - cost:
                cost, future = price, after
            elif not is_best and weight > 0:
                cost, future = cost + weight * price, future + weight * after
    stay, (low, high) = tables.stay[state, slot], rules.scrap if level else rules.setup
    if is_best and (rules.can_exit if level else rules.can_enter):
        stay = 0.0 if future - cost <= low else 1.0 if future - cost >= high else (future - cost - low) / (high - low)
    # A firm keeps the highest draws of the scrap value, and an entrant pays the lowest draws of the cost.
    lump = (1 - stay) * (high - (1 - stay) * (high - low) / 2) if level else -stay * (low + stay * (high - low) / 2)
    profit = tables.profits[state, slot]
    size = abs(profit) + abs(lump) + stay * (abs(cost) + abs(future))
    tables.enclosure[state, slot, side] = profit + lump + stay * (future - cost) + _outward(side) * size
    if side == LOW:
        # An entrant that stays out still weighs its cost.
        tables.sizes[state, slot] = size if level else max(size, min(abs(future), abs(high)))
