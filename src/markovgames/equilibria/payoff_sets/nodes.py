"""From polygons to automata.

Each vertex is a node that plays what it remembers. Its promise is a lottery over up to three vertices of its row's
polygon, each of which names a vertex of every successor. A deviation leads to the deviator's worst vertex.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames.certificate.certificate import require_markov
from markovgames.equilibria.payoff_sets.driver import Iteration, state_graph
from markovgames.equilibria.payoff_sets.iteration import Sets, sum_row
from markovgames.equilibria.payoff_sets.polygons import find_lottery, vertex_before
from markovgames.errors import InvalidPolicy
from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import ranges, starts_of
from markovgames.runtime.compilation import kernel
from markovgames.simulation.automaton import Advice, Automaton, list_cases
from markovgames.simulation.phases import follow

_PROMISES_PER_CALL = 1024


class Nodes(NamedTuple):
    states: np.ndarray  # (nodes,)
    advice: Advice
    obeyed: sparse.csr_array  # (advice, nodes) as `Automaton.moves`
    punishments: np.ndarray  # (states, players) the node that follows a deviation


def count_vertices(sets: Sets) -> np.ndarray:
    """(states,) without the one that closes each polygon."""
    return sets.inner_sizes - (sets.inner_sizes > 1)


@kernel
def _split_promises(
    sets: Sets,
    chosen: np.ndarray,
    states: np.ndarray,
    rows: np.ndarray,
    payoffs: np.ndarray,
    starts: np.ndarray,
    vertices: np.ndarray,
    weights: np.ndarray,
) -> None:
    """For the `chosen` advice, write (advice, 3) `weights`, and `vertices` (advice × successors, 3) from `starts`."""
    summed, size, corners = -1, 0, sets.hull_tags
    for index in chosen:
        row, aim = rows[index], sets.aims[states[index]]
        if row != summed:
            summed, size = row, sum_row(sets, sets.inner, row)
        payoff = payoffs[index, 0], payoffs[index, 1]
        find_lottery(sets.sums[0], size, payoff, (aim[0] / 2, aim[1] / 2), corners, weights[index])
        for place in range(starts[index + 1] - starts[index]):
            after = sets.layer.successors[sets.layer.starts[row] + place]
            for corner in range(3):
                vertex = vertex_before(sets.inner[after], sets.inner_sizes[after], sets.sums[0, corners[corner], 2])
                vertices[starts[index] + place, corner] = vertex if vertex < sets.inner_sizes[after] - 1 else 0


def list_nodes(iteration: Iteration) -> Nodes:
    """The vertices of all inner polygons, state by state."""
    sets, game, counts = iteration.sets, iteration.game, count_vertices(iteration.sets)
    firsts, states = starts_of(counts), np.arange(game.num_states).repeat(counts)
    own = ranges(np.zeros_like(counts), counts)
    points, owners = sets.inner[states, own, :2], np.arange(len(states))
    joints, chances, payoffs = sets.tags[states, own].astype(np.int64), np.ones(len(states)), points.copy()
    if iteration.correlated:
        lines = sets.advice[states, own]
        owners, lines = np.nonzero(lines[..., 1])[0], lines[lines[..., 1] > 0]
        joints, chances, payoffs = lines[:, 0].astype(np.int64), lines[:, 1], lines[:, 2:].copy()
    sizes = np.bincount(owners, minlength=len(states))
    advice = Advice(starts_of(sizes), joints, chances / np.bincount(owners, chances)[owners])

    rows = game.spaces.row_starts[states[owners]] + joints
    successors = game.transitions[rows]
    require_table(len(rows), 2, 3 * successors.nnz, copies=4)
    starts, order = successors.indptr.astype(np.int64), np.argsort(rows, kind="stable")
    vertices, weights = np.empty((successors.nnz, 3), np.int64), np.empty((len(rows), 3))
    for first in range(0, len(rows), _PROMISES_PER_CALL):
        chosen = order[first : first + _PROMISES_PER_CALL]
        _split_promises(sets, chosen, states[owners], rows, payoffs, starts, vertices, weights)
    targets, weights = vertices + firsts[successors.indices, None], weights.repeat(np.diff(starts), axis=0)
    obeyed = sparse.csr_array((weights.ravel(), targets.ravel(), 3 * starts), (len(rows), len(states)))
    obeyed.sum_duplicates()
    obeyed.eliminate_zeros()

    # Of the worst vertices, the lowest for the other player is often the simplest, such as a one-shot equilibrium.
    punishments, solvable = np.full((game.num_states, 2), -1), np.flatnonzero(counts)
    for player, (payoff, other) in enumerate([points.T, points.T[::-1]]):
        worst = np.minimum.reduceat(payoff, firsts[solvable]).repeat(counts[solvable])
        is_milder = payoff > worst + sets.aims[states, player] / 2
        punishments[solvable, player] = np.lexsort((other, is_milder, states))[firsts[solvable]]
    return Nodes(states, advice, obeyed, punishments)


def assemble(game: Game, nodes: Nodes, initial: np.ndarray) -> Automaton:
    """The automaton of the nodes that `initial` (nodes,) needs, numbered from the path on."""
    counts, firsts = np.diff(nodes.advice.starts), np.flatnonzero(initial)
    obeyed = nodes.obeyed
    graph = sparse.csr_array((obeyed.data, obeyed.indices, obeyed.indptr[nodes.advice.starts]), (len(counts),) * 2)
    game_graph = state_graph(game)
    later = follow(game_graph, np.unique(game_graph[np.unique(nodes.states[firsts])].indices))
    found = np.concatenate([follow(graph, each) for each in (firsts, *nodes.punishments[later].T)])
    kept = found[np.sort(np.unique(found, return_index=True)[1])]
    numbers = np.zeros(len(counts), np.int64)
    numbers[kept] = np.arange(len(kept))

    pieces, states = ranges(nodes.advice.starts[kept], counts[kept]), nodes.states[kept]
    advice = Advice(starts_of(counts[kept]), nodes.advice.joints[pieces], nodes.advice.probabilities[pieces])
    cases = list_cases(game.spaces, states, advice)
    advised, replies = advice.joints[cases.advice], game.actions[states[cases.nodes], 1]
    strayed = np.flatnonzero(cases.joints != advised)
    deviators = (cases.joints // replies == advised // replies)[strayed].astype(np.int64)  # the first, if both
    require_table(len(advised), 2, np.diff(game.transitions.indptr)[cases.rows].sum(), copies=8)
    punished, promised = game.transitions[cases.rows[strayed]].tocoo(), obeyed[pieces].tocoo()
    rows = np.append(strayed[punished.row], (cases.starts[:-1] + advice.joints)[promised.row])
    targets = np.append(nodes.punishments[punished.col, deviators[punished.row]], promised.col)
    chances = np.append(np.ones(punished.nnz), promised.data)
    moves = sparse.csr_array((chances, (rows, numbers[targets])), (len(advised), len(kept)))
    return Automaton(game.spaces, range(len(kept)), states, advice, moves, initial[kept], game)


def with_path(game: Game, nodes: Nodes, path: Policy, starts: np.ndarray, is_public: bool) -> tuple[Nodes, np.ndarray]:
    """`nodes` and new ones that follow a policy, and their distribution if the states' is `starts`.

    There is a new node for each state, or if the draw `is_public`, for each joint action that the policy plays there.
    """
    require_markov(game, path)
    if not path.is_stationary:
        raise InvalidPolicy(f"the path must be stationary, and this policy has {path.num_steps:,} steps")
    runs, joints, chances = path.entries()
    states, old = np.arange(game.num_states), len(nodes.states)
    owners = states.repeat(np.diff(runs))
    if is_public:
        states, runs, entering, chances = owners, np.arange(len(joints) + 1), chances, np.ones(len(joints))
    else:
        entering = np.ones(len(states))
    count = old + len(states)
    lotteries = sparse.csr_array((entering, (states, np.arange(old, count))), (game.num_states, count))
    successors = game.transitions[game.spaces.row_starts[owners] + joints].sign()
    before = sparse.csr_array(
        (nodes.obeyed.data, nodes.obeyed.indices, nodes.obeyed.indptr), (len(nodes.advice.joints), count)
    )
    new = nodes.advice.starts[-1] + runs[1:], joints, chances
    advice = Advice(*map(np.append, nodes.advice, new))
    obeyed = sparse.vstack([before, successors @ lotteries], format="csr")
    return Nodes(np.append(nodes.states, states), advice, obeyed, nodes.punishments), starts.astype(float) @ lotteries
