"""The best total reward of a process, by policy iteration on one strongly connected component at a time.

Iteration starts from a choice that ends play, or stays where that pays nothing, and changes it only for a strict gain.
So it never comes to wait for ever among tied actions.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames.model.graph import Components
from markovgames.model.process import (
    QUEUED,
    SETTLED,
    TIE,
    UNSEEN,
    Predecessors,
    Process,
    ProcessArrays,
    attract,
    confine,
    list_predecessors,
    new_predecessors,
)
from markovgames.model.runs import frozen, ranges, starts_of
from markovgames.runtime.compilation import inlined, int64, kernel, subroutine, uint64
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.linear import LibrarySolver
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress
from markovgames.solvers.undiscounted.elimination import (
    ENDLESS,
    SOLVED,
    Chain,
    Factors,
    backed_up,
    evaluate,
    new_factors,
)

# Why `_solve_in_order` returns, besides SOLVED and ENDLESS: a component is left to Python, or it has worked for long.
_HANDED_OVER, _PAUSED = 3, 4
_SMALL, _LARGEST_IN_KERNEL, _ROUNDS_IN_KERNEL, _MOST_ROUNDS = 1000, 20_000, 50, 10_000
_WORK_IN_A_CALL = 5_000_000
# Sweeps: between two eliminations, for each that improves the choice, and as many as cost about one sparse LU.
_SWEEPS, _BATCH, _WORTH_SWEEPING = 3, 5, 800
_BETWEEN_FACTORINGS = 40  # batches
_ROUGH, _SETTLED = 0.1, TIE / 16
_PASSES = 8


class Unbounded(Exception):
    """Some state can gain without end, or cannot be sure to stop losing."""


class Part(NamedTuple):
    """One component as a process of its own. Leaving it ends play, and pays the value found there."""

    process: ProcessArrays  # without moves from a state to itself
    origins: np.ndarray  # (rows,) each one's number in the whole
    numbers: np.ndarray  # (whole states,) 1 + each one's number in the part, or 0
    into: Predecessors
    kept: np.ndarray  # (rows,) scratch, as are the next two for states
    left: np.ndarray
    marks: np.ndarray
    choices: np.ndarray
    chain: Chain  # of the choices


def _new_part(whole: int, states: int, rows: int, entries: int) -> Part:
    require_memory(650 * states + 34 * rows + 16 * entries, "solving this game", "use fewer states")
    moves = np.empty(entries, np.uint32), np.empty(entries)
    return Part(
        ProcessArrays(np.zeros(states + 1, np.int64), np.zeros(rows + 1, np.uint32), *moves, *np.empty((2, rows))),
        np.empty(rows, np.uint32),
        np.zeros(whole, np.uint32),
        new_predecessors(states, rows, entries),
        np.empty(rows, np.bool_),
        np.empty(states, np.int64),
        np.empty(states, np.uint8),
        np.empty(states, np.int64),
        Chain(np.empty(states, np.uint32), np.empty(states, np.uint32), *moves, *np.empty((3, states))),
    )


@kernel
def _largest_part(whole: ProcessArrays, components: Components) -> tuple[int, int, int]:
    """The most states, rows and transitions in a component of several states."""
    states = most_rows = most_entries = 1
    for component in range(len(components.bounds) - 1):
        first, stop, rows, entries = int64(components.bounds[component]), int64(components.bounds[component + 1]), 0, 0
        for place in range(first, stop if stop - first > 1 else first):
            begin, end = whole.row_starts[components.order[place]], whole.row_starts[components.order[place] + 1]
            rows, entries = rows + end - begin, entries + int64(whole.starts[end]) - int64(whole.starts[begin])
        states, most_rows, most_entries = max(states, stop - first), max(most_rows, rows), max(most_entries, entries)
    return states, most_rows, most_entries


@inlined
def _solve_alone(whole: ProcessArrays, state: int, values: np.ndarray, choices: np.ndarray) -> bool:
    """A state that can return only to itself. Returns whether its value is finite."""
    best, choice = -np.inf, uint64(0)
    for row in range(uint64(whole.row_starts[state]), uint64(whole.row_starts[state + 1])):
        total, moving, loops = whole.rewards[row], whole.ends[row], False
        for entry in range(whole.starts[row], whole.starts[row + uint64(1)]):
            if whole.successors[entry] == state:
                loops = True
            else:
                total += whole.probabilities[entry] * values[whole.successors[entry]]
                moving += whole.probabilities[entry]
        if loops and total != 0:
            total /= moving
        if total > best:
            best, choice = total, row
    values[state], choices[state] = best, choice
    return abs(best) < np.inf


@subroutine
def _extract(whole: ProcessArrays, states: np.ndarray, values: np.ndarray, part: Part) -> bool:
    """Returns whether no row gains without end on the spot. Rows that lose without end on the spot are left out."""
    local, rows, entries, one = part.process, uint64(0), uint64(0), uint64(1)
    for number in range(len(states)):
        part.numbers[states[number]] = number + 1
    for number in range(len(states)):
        state = states[number]
        for row in range(uint64(whole.row_starts[state]), uint64(whole.row_starts[state + 1])):
            reward, ends, inside, first, loops = whole.rewards[row], whole.ends[row], 0.0, entries, False
            for entry in range(whole.starts[row], whole.starts[row + one]):
                successor, probability = whole.successors[entry], whole.probabilities[entry]
                if successor == state:
                    loops = True
                elif part.numbers[successor]:
                    local.successors[entries], local.probabilities[entries] = part.numbers[successor] - 1, probability
                    entries, inside = entries + one, inside + probability
                else:
                    reward, ends = reward + probability * values[successor], ends + probability
            moving = ends + inside
            if moving == 0 and reward > 0:
                return False
            if moving == 0 and reward < 0:
                continue
            if loops and moving > 0:
                reward, ends = reward / moving, ends / moving
                for place in range(first, entries):
                    local.probabilities[place] /= moving
            local.rewards[rows], local.ends[rows], part.origins[rows] = reward, ends, row
            rows += one
            local.starts[rows] = entries
        local.row_starts[number + 1] = rows
    for state in states:
        part.numbers[state] = 0
    return True


@inlined
def _choose(part: Part, state: int, row: int) -> None:
    local, chain = part.process, part.chain
    part.choices[state], chain.rewards[state], chain.ends[state] = row, local.rewards[row], local.ends[row]
    chain.firsts[state], chain.stops[state] = local.starts[row], local.starts[row + uint64(1)]


@subroutine
def _surest_prize(part: Part, count: int) -> float:
    """The most that a way out pays, if only they pay. The states that can be sure of it are SETTLED, and head there.

    Returns 0 if there is none, or if the graph does not show them in a few passes.
    """
    local, prize, rows = part.process, 0.0, part.process.row_starts[count]
    for row in range(rows):
        if local.rewards[row] > 0:
            if local.ends[row] == 0:
                return 0.0
            prize = max(prize, local.rewards[row] / local.ends[row])
    if not 0 < prize < np.inf:
        return 0.0
    for row in range(rows):
        part.kept[row] = local.rewards[row] / local.ends[row] == prize if local.ends[row] else local.rewards[row] == 0
    for _ in range(_PASSES):
        for state in range(count):
            part.left[state] = 0
        confine(local, count, part.into, part.kept, part.left)
        hopeful = 0
        for state in range(count):
            part.marks[state], hopeful = UNSEEN, hopeful + (part.left[state] > 0)
            for row in range(uint64(local.row_starts[state]), uint64(local.row_starts[state + 1])):
                if part.kept[row] and local.ends[row] > 0:
                    part.marks[state] = QUEUED
        sure = attract(local, count, part.into, part.kept, part.marks, part.choices)
        if sure == hopeful or sure == 0:
            return prize if sure else 0.0
        for row in range(rows):
            part.kept[row] &= part.marks[part.into.owners[row]] == SETTLED
    return 0.0


@subroutine
def _start(part: Part, count: int, must_ask_to_stay: bool) -> bool:
    """Choose to get the best prize for sure, or else to stay for nothing, or else to head out. Returns whether all can.

    Without negative rewards, staying is no better than any way out.
    """
    local, chain, rows = part.process, part.chain, part.process.row_starts[count]
    list_predecessors(local, count, part.into)
    prize, has_exit = _surest_prize(part, count), False
    for row in range(rows):
        part.kept[row] = local.ends[row] == 0 and local.rewards[row] == 0
        has_exit |= local.ends[row] > 0
    for state in range(count):
        part.left[state], chain.values[state] = 0, prize if part.marks[state] == SETTLED else 0.0
    if must_ask_to_stay or not has_exit:
        confine(local, count, part.into, part.kept, part.left)
    for state in range(count):
        part.left[state] += chain.values[state] > 0
        part.marks[state] = SETTLED if part.left[state] else UNSEEN
        for row in range(uint64(local.row_starts[state]), uint64(local.row_starts[state + 1])):
            if part.left[state] and part.kept[row] and chain.values[state] == 0:
                part.choices[state] = row
            elif not part.left[state] and local.ends[row] > 0:
                part.marks[state] = QUEUED
            part.kept[row] = True
    if attract(local, count, part.into, part.kept, part.marks, part.choices) < count:
        return False
    for state in range(count):
        _choose(part, state, uint64(part.choices[state]))
        if part.left[state]:
            chain.stops[state], chain.ends[state], chain.rewards[state] = chain.firsts[state], 1.0, chain.values[state]
    return True


@kernel
def _prepare(whole: ProcessArrays, states: np.ndarray, values: np.ndarray, has_costs: bool, part: Part) -> bool:
    """Make the part, with its first choice. `into.queue` then lists its states from the ways out inward."""
    return _extract(whole, states, values, part) and _start(part, len(states), has_costs)


@kernel
def _sweep(part: Part, count: int, floor: float, sweeps: int, improves: bool, backward: bool) -> tuple[int, float]:
    """Gauss–Seidel sweeps. If one `improves`, it takes each strictly better row.

    Returns how many changed the choice, and the largest change of a value in the last, as a share of that value.
    """
    local, values, changing, largest = part.process, part.chain.values, 0, 0.0
    for _ in range(sweeps):
        has_changed, largest = False, 0.0
        for place in range(count):
            state = uint64(count - 1 - place if backward else place)
            first, stop = uint64(local.row_starts[state]), uint64(local.row_starts[state + uint64(1)])
            best = backed_up(part.chain, state)
            needed, choice = best + TIE * (abs(best) + floor), stop
            for row in range(first, stop if improves else first):
                total = local.rewards[row]
                for entry in range(local.starts[row], local.starts[row + uint64(1)]):
                    total += local.probabilities[entry] * values[local.successors[entry]]
                if total > needed:
                    best, needed, choice = total, total, row
            if abs(best - values[state]) > largest * (abs(best) + floor):
                largest = abs(best - values[state]) / (abs(best) + floor)
            values[state] = best
            if choice != stop:
                _choose(part, state, choice)
                has_changed = True
        changing += has_changed
    return changing, largest


@kernel
def _improve(part: Part, count: int, floor: float) -> bool:
    """From exact values. A last sweep runs backward, so gains travel both ways. Returns whether a choice changed."""
    sweeps, yes = 0, count > 0  # a constant would be compiled for
    while sweeps < _SWEEPS and _sweep(part, count, floor, int64(yes), yes, sweeps == _SWEEPS - 1)[0]:
        sweeps += 1
    return sweeps > 0


@kernel
def _branches_widely(part: Part, count: int) -> bool:
    """Whether the chain is like that of a grid or a random graph, on which elimination fills in."""
    entries = 0
    for state in range(count):
        entries += int64(part.chain.stops[state]) - int64(part.chain.firsts[state])
    return count > _SMALL and entries > 1.8 * count


@kernel
def _solve_in_order(
    whole: ProcessArrays,
    components: Components,
    first: int,
    has_costs: bool,
    floor: float,
    part: Part,
    factors: Factors,
    values: np.ndarray,
    choices: np.ndarray,
) -> tuple[int, int]:
    """Solve the components from `first` on. Returns why it stopped, and at which."""
    order, bounds, work = components.order, components.bounds, 0
    for component in range(first, len(bounds) - 1):
        if work > _WORK_IN_A_CALL:
            return _PAUSED, component
        count = int64(bounds[component + 1]) - int64(bounds[component])
        work += 1
        if count == 1:
            if not _solve_alone(whole, order[bounds[component]], values, choices):
                return ENDLESS, component
            continue
        states = order[bounds[component] : bounds[component + 1]]
        if not _prepare(whole, states, values, has_costs, part):
            return ENDLESS, component
        for rounds in range(_ROUNDS_IN_KERNEL + 1):
            is_hard = rounds == _ROUNDS_IN_KERNEL or count > _LARGEST_IN_KERNEL
            if is_hard or (rounds == 0 and _branches_widely(part, count)) or evaluate(part.chain, count, factors):
                if rounds:  # Python needs a choice that is known to end play
                    _prepare(whole, states, values, has_costs, part)
                return _HANDED_OVER, component
            work += count
            if not _improve(part, count, floor):
                break
        for number in range(count):
            values[states[number]] = part.chain.values[number]
            choices[states[number]] = part.origins[part.choices[number]]
    return SOLVED, len(bounds) - 1


def best_totals(
    process: Process, deadline: Deadline, components: Components | None = None, is_bounded: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's best total reward, and a choice that earns it.

    Raises `Unbounded`. If the caller knows that the process `is_bounded`, a cycle that seems to gain is rounding.
    """
    components, rewards = components or process.components, process.rewards
    states, rows, entries = _largest_part(process.arrays, components)
    part, factors = _new_part(process.size, states, rows, entries), new_factors(states)
    has_costs = bool(rewards.min() < 0)
    # Where rewards cancel, a value carries the rounding of the terms that made it.
    floor = abs(rewards).min(where=rewards != 0, initial=np.inf) if has_costs and rewards.max() > 0 else 1e-290
    values, choices, done = np.empty(process.size), np.empty(process.size, np.int64), 0
    while done < components.number:
        deadline.check()
        status, done = _solve_in_order(
            process.arrays, components, done, has_costs, floor, part, factors, values, choices
        )
        if status == ENDLESS:
            raise Unbounded
        if status == _HANDED_OVER:
            members = components.order[components.bounds[done] : components.bounds[done + 1]]
            if _branches_widely(part, len(members)):  # in this order, one sweep carries the values all the way
                members = frozen(members[part.into.queue[: len(members)]])
                _prepare(process.arrays, members, values, has_costs, part)
            _iterate(part, len(members), factors, floor, deadline, is_bounded)
            values[members] = part.chain.values[: len(members)]
            choices[members], done = part.origins[part.choices[: len(members)]], done + 1
        report_progress("solving", int(components.bounds[done]), process.size)
    return values, choices


def _relax(part: Part, count: int, floor: float, deadline: Deadline, improves: bool, aim: float, most: int) -> bool:
    """Modified policy iteration, for at most `most` sweeps. Returns whether the changes fell to `aim`.

    It gives up early once the choice is steady and the values settle too slowly.
    """
    previous, batch = np.inf, min(_BATCH, 1 + 4 * _WORK_IN_A_CALL // count)
    for done in range(0, most, batch):
        deadline.check()
        _sweep(part, count, floor, batch - 1, False, False)
        changing, change = _sweep(part, count, floor, 1, improves, False)
        if change <= aim and not changing:
            return True
        is_steady = not changing or (done >= most // 40 and change < _ROUGH**2)
        if improves and is_steady and change * min(1, change / previous) ** ((most - done) / batch) > aim:
            break
        previous = change or np.inf
    return False


def _iterate(part: Part, count: int, factors: Factors, floor: float, deadline: Deadline, is_bounded: bool) -> None:
    """Policy iteration on a component that is large, or fills in, or seems to have a cycle that gains.

    Where play drifts to its end, sweeps alone are the fastest, so they go first unless elimination is cheap.
    """
    chain, library, values = part.chain, None, part.chain.values[:count]
    play = [array[:count] for array in (part.choices, chain.firsts, chain.stops, chain.rewards, chain.ends)]
    held, exact = [array.copy() for array in play], None

    def keep_ending() -> bool:
        """Go back to the held choice where play would never end. Returns whether that was needed."""
        is_endless = ~_chain_process(chain, count).attractor(np.zeros(count, bool), or_end=True)[0]
        for array, earlier in zip(play, held, strict=True):
            array[is_endless] = earlier[is_endless]
        return bool(is_endless.any())

    if _branches_widely(part, count):
        library = LibrarySolver() if count > _LARGEST_IN_KERNEL else None
        _relax(part, count, floor, deadline, False, _ROUGH, _WORTH_SWEEPING)
        is_settled = _relax(part, count, floor, deadline, True, _SETTLED, _WORTH_SWEEPING)
        if not keep_ending() and is_settled:
            return
    for rounds in range(_MOST_ROUNDS):
        deadline.check()
        if library or evaluate(chain, count, factors) != SOLVED:
            if keep_ending():
                if not is_bounded:
                    raise Unbounded
                if exact is not None and all(
                    (array == earlier).all() for array, earlier in zip(play, held, strict=True)
                ):
                    values[:] = exact
                    return
                continue
            library = library or LibrarySolver()
            library.set_moves(_chain_process(chain, count).transitions)
            if not np.isfinite(found := library.solve(chain.rewards[:count], values)).all():
                return
            values[:] = found
        # Evaluations err by more than a tie where play is long, so choices may change without any gain.
        if (
            exact is not None
            and (library or rounds > _ROUNDS_IN_KERNEL)
            and (values <= exact + 64 * TIE * (abs(values) + floor)).all()
        ):
            return
        held, exact = [array.copy() for array in play], values.copy()
        if not _improve(part, count, floor):
            return
        if library:
            for _ in range(_BETWEEN_FACTORINGS if library.has_factors else 2):
                deadline.check()
                _sweep(part, count, floor, _BATCH - 1, False, False)
                _sweep(part, count, floor, 1, True, False)


def _chain_process(chain: Chain, count: int) -> Process:
    sizes = (chain.stops[:count] - chain.firsts[:count]).astype(np.int64)
    entries = ranges(chain.firsts[:count].astype(np.int64), sizes)
    arrays = chain.probabilities[entries], chain.successors[entries].view(np.int32), starts_of(sizes).astype(np.int32)
    return Process(
        np.arange(count + 1), sparse.csr_array(arrays, (count, count)), chain.rewards[:count], chain.ends[:count]
    )
