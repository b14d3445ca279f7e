"""Checking that merged histories behave alike.

The table expanded each state after a shortest history. Here each is expanded again after a longest one, which is
where a hidden score, move counter or repetition rule shows. Random plays then follow the table, and in a small game
they cover every history. One hidden thing is allowed: a limit on moves that ends every play at the same step, since
a horizon expresses that.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from markovgames.interop.openspiel.table import Expansion, StateSearch, follow, menus_at, play, same_rewards
from markovgames.model.runs import starts_of
from markovgames.runtime.progress import report_progress
from markovgames.simulation.environments.verification import END, Step

_LONGEST_PLAY = 20_000
# Random plays make this many moves, or one for each state if that is more.
_RANDOM_MOVES = 3_000

Route = list[dict[int, int]]  # for each step, the states to reach and the state that each is reached from


class Mismatch(Exception):
    """Two histories of one state behave differently."""

    def __init__(self, step: int) -> None:
        self.step = step


class Ending(NamedTuple):
    """A limit on moves: the last step, and what happens then in each state that can occur."""

    step: int
    expansions: dict[int, Expansion]


def audit(table: StateSearch) -> Ending | None:
    """The game's limit on moves, if the table would let play go past one. Raises `Mismatch` on anything else."""
    graph = _Graph(table)
    last_step = _find_last_step(table, graph)
    if last_step is not None and last_step <= table.depth:
        raise Mismatch(last_step)  # the limit has already shaped part of the table
    _play_at_random(table, min(last_step or len(graph.reachable), 2 * table.depth + 2))
    deepest = np.zeros(len(table.expansions), np.int64)
    for step, reachable in enumerate(graph.reachable[:last_step]):
        deepest[reachable] = step
    targets: list[list[int]] = [[] for _ in range(deepest.max() + 1)]
    for state, step in enumerate(deepest.tolist()):
        targets[step].append(state)
    if last_step is not None:
        targets.append(np.flatnonzero(graph.reachable[last_step]).tolist())

    for step, nodes in enumerate(_replay(table, graph.route(targets))):
        report_progress("checking merged states", step, len(targets))
        if step == last_step:
            ending = Ending(step, {state: table.expand(node, table.state_of) for state, node in nodes.items()})
            for state, found in ending.expansions.items():
                if set(found.successors) != {END} or found.menus != table.expansions[state].menus:
                    raise Mismatch(step)
            return ending
        if not all(table.expand(nodes[s], table.state_of).matches(table.expansions[s]) for s in targets[step]):
            raise Mismatch(step)
    return None


class RealPlay:
    """Episodes of the OpenSpiel game, in the labels `states` of its table."""

    def __init__(self, table: StateSearch, states: Sequence[Hashable]) -> None:
        self._table, self._states = table, states

    def reset(self, rng: np.random.Generator) -> Hashable:
        self._rng = rng
        state, _, self._node = self._table.starts[self._draw([odds for _, odds, _ in self._table.starts])]
        return self._states[state]

    def step(self, actions: Sequence[Hashable]) -> Step:
        table, node = self._table, self._node
        results = play(node, tuple(actions))
        _, self._node, mover = results[self._draw([odds for odds, _, _ in results])]
        rewards, state = table.rewards(node, self._node, mover), table.state_of(self._node, mover)
        # A state with other actions is not the table's, and OpenSpiel may abort the process on an illegal one.
        if state is None or state == END or menus_at(self._node) != table.expansions[state].menus:
            return Step(rewards, None, state == END)
        return Step(rewards, self._states[state], False)

    def _draw(self, odds: list[float]) -> int:
        return 0 if len(odds) == 1 else int(np.cumsum(odds).searchsorted(self._rng.random() * sum(odds)))


class _Graph:
    """Which states lead to which, and which can occur at each step."""

    def __init__(self, table: StateSearch) -> None:
        self.predecessors: list[list[int]] = [[] for _ in table.expansions]
        for state, expansion in enumerate(table.expansions):
            for successor in set(expansion.successors) - {END}:
                self.predecessors[successor].append(state)
        count, sizes = len(self.predecessors), [0, *map(len, self.predecessors)]
        sources = np.array([state for states in self.predecessors for state in states], np.int64)
        enters = sparse.csr_array((np.ones(len(sources), bool), sources, np.cumsum(sizes)), (count, count))

        current = np.zeros(count, bool)
        current[[state for state, _, _ in table.starts]] = True
        stated = table.source.max_game_length()
        most_steps = max(min(stated, _LONGEST_PLAY), 2 * table.depth) + 2
        seen: dict[bytes, np.ndarray] = {}  # the sets soon repeat, and then share their memory
        self.reachable: list[np.ndarray] = []
        while current.any() and len(self.reachable) < most_steps:
            self.reachable.append(seen.setdefault(current.tobytes(), current))
            current = enters @ current

    def route(self, targets: list[list[int]]) -> Route:
        """A tree of plays that is in each of `targets[step]` at that step.

        Targets are entered from their last predecessor, as the table entered them from their first. On the way
        there, first predecessors make the plays run together.
        """
        route: Route = []
        needed: Iterable[int] = ()
        for step in range(len(targets) - 1, 0, -1):
            possible = self.reachable[step - 1].__getitem__
            sources = {state: next(filter(possible, self.predecessors[state])) for state in needed}
            sources |= {state: next(filter(possible, reversed(self.predecessors[state]))) for state in targets[step]}
            route.append(sources)
            needed = set(sources.values())
        return route[::-1]


def _find_last_step(table: StateSearch, graph: _Graph) -> int | None:
    """The step at which the game leaves one of the table's longest plays."""
    targets: list[list[int]] = [[] for _ in graph.reachable]
    targets[-1].append(int(graph.reachable[-1].argmax()))
    try:
        for _ in _replay(table, graph.route(targets)):
            pass
    except Mismatch as mismatch:
        return mismatch.step
    return None


def _replay(table: StateSearch, route: Route) -> Iterator[dict[int, Any]]:
    """For each step from 0, a node for each state on the route."""
    nodes = {state: node for state, _, node in reversed(table.starts)}
    yield nodes
    for step, sources in enumerate(route):
        reached = {}
        for state, source in sources.items():
            expansion = table.expansions[source]
            outcome = len(expansion.successors) - 1 - expansion.successors[::-1].index(state)
            reached[state] = _checked_move(table, nodes[source], source, outcome, step)
        yield (nodes := reached)


def _play_at_random(table: StateSearch, steps: int) -> None:
    """Follow every outcome from each node, or as many as the step's share of the moves allows."""
    rng, moves_left = np.random.default_rng(0), max(_RANDOM_MOVES, len(table.expansions))
    plays = [(state, node) for state, _, node in table.starts]
    for step in range(steps):
        starts = starts_of(np.array([len(table.expansions[state].joints) for state, _ in plays], np.int64))
        chosen = rng.choice(starts[-1], min(starts[-1], moves_left // (steps - step)), replace=False)
        moves_left -= len(chosen)
        owners = starts.searchsorted(chosen, side="right") - 1
        continued = []
        for owner, outcome in zip(owners.tolist(), (chosen - starts[owners]).tolist(), strict=True):
            state, node = plays[owner]
            child = _checked_move(table, node, state, outcome, step)
            if (successor := table.expansions[state].successors[outcome]) != END:
                continued.append((successor, child))
        plays = continued


def _checked_move(table: StateSearch, node: Any, state: int, outcome: int, step: int) -> Any:
    """The node after one of a state's outcomes, if the game does there what the table says."""
    expansion = table.expansions[state]
    if menus_at(node) != expansion.menus:  # first, since OpenSpiel may abort the process on an illegal action
        raise Mismatch(step)
    try:
        child, mover = follow(node, expansion, outcome)
    except IndexError:
        raise Mismatch(step) from None
    if table.state_of(child, mover) != expansion.successors[outcome]:
        raise Mismatch(step)
    if not same_rewards(table.rewards(node, child, mover), expansion.rewards[outcome]):
        raise Mismatch(step)
    return child
