"""The game of a list of tests, at discount 1/2.

With n wires, state z is wire z, state n + z is its helper, and state 2n is a sink that pays nothing. Each state's
owner has actions 0 and 1, so the row of (state, action) is 2 × state + action. The helper reads the wire's test and
advises 1 if it is negative; the wire follows that advice.

    wire z, 0     to the sink
    wire z, 1     to helper z with probability `link`; pays each reader of z the sign of z's coefficient
    helper z, 0   to wire u with probability |coefficient| / L; pays the wire's owner −1, its own −threshold / 2L
    helper z, 1   to the sink; pays the wire's owner 1
"""

import numpy as np
from scipy import sparse

from markovgames.hardness.circuit import GateTests
from markovgames.hardness.colouring import Colouring
from markovgames.model.game import Game
from markovgames.model.validation import ROUNDING
from markovgames.runtime.memory import require_memory

DISCOUNT = 0.5
_BYTES_PER_STATE_AND_PLAYER = 64


def two_player_game(colouring: Colouring) -> Game:
    """A owns the wires and the sink, and B the helpers. It simulates the circuit only if the colouring is valid."""
    count = len(colouring.colours)
    owners = np.repeat([0, 1, 0], [count, count, 1])
    rewards = _helper_rewards(colouring.tests, owners)
    rewards[:count, 1, 1] = colouring.colours
    return _assemble(colouring.tests, 1.0, owners, rewards, ("A", "B"))


def per_state_game(tests: GateTests, link: float) -> Game:
    """Each state has its own player, so no rewards conflict. A small `link` keeps readers out of other gadgets."""
    count = len(tests.wires)
    states = 2 * count + 1
    require_memory(
        _BYTES_PER_STATE_AND_PLAYER * states**2, f"a game of {states:,} players", "compile it for two players"
    )
    owners = np.arange(states)
    rewards = _helper_rewards(tests, owners)
    terms = tests.coefficients.tocoo()
    rewards[terms.col, 1, count + terms.row] = np.sign(terms.data)
    return _assemble(tests, link, owners, rewards, _state_labels(tests))


def reading_probabilities(tests: GateTests) -> sparse.csr_array:
    """(wires, wires) the chance that action 0 of each helper leads to each wire."""
    return sparse.diags_array(1 / _scales(tests), format="csr") @ abs(tests.coefficients)


def _scales(tests: GateTests) -> np.ndarray:
    """(wires,) L: the largest of 1, the total size of the test's coefficients, and the most that |T| can be."""
    sizes, totals = abs(tests.coefficients).sum(axis=1), tests.coefficients.sum(axis=1)
    return np.maximum(np.maximum(sizes, 1), sizes / 2 + abs(totals / 2 - tests.thresholds))


def _helper_rewards(tests: GateTests, owners: np.ndarray) -> np.ndarray:
    """(states, actions, players), filled in for the helper states."""
    wires = np.arange(len(tests.wires))
    helpers = wires + len(wires)
    rewards = np.zeros((len(owners), 2, owners.max() + 1))
    rewards[helpers, 0, owners[wires]] = -1
    rewards[helpers, 1, owners[wires]] = 1
    rewards[helpers, 0, owners[helpers]] -= tests.thresholds / (2 * _scales(tests))
    return rewards


def _assemble(tests: GateTests, link: float, owners: np.ndarray, rewards: np.ndarray, players: tuple[str, ...]) -> Game:
    count, states = len(tests.wires), len(owners)
    wires, reads = np.arange(count), reading_probabilities(tests).tocoo()
    rows = np.concatenate([2 * wires + 1, 2 * (count + reads.row)])
    successors = np.concatenate([count + wires, reads.col])
    moves = sparse.csr_array(
        (np.concatenate([np.full(count, link), reads.data]), (rows, successors)), (2 * states, states)
    )
    actions = np.ones((states, len(players)), np.int32)
    actions[np.arange(states), owners] = 2
    return Game.from_rows(
        actions,
        rewards.reshape(2 * states, -1),
        completed(moves, states - 1),
        discount=DISCOUNT,
        states=_state_labels(tests),
        players=players,
    )


def completed(moves: sparse.csr_array, sink: int) -> sparse.csr_array:
    """`moves` with the probability that each row lacks sent to `sink`."""
    lacking = 1 - moves.sum(axis=1)
    rows = np.flatnonzero(lacking > ROUNDING)
    return moves + sparse.csr_array((lacking[rows], (rows, np.full(len(rows), sink))), moves.shape)


def _state_labels(tests: GateTests) -> tuple[str, ...]:
    return (*[f"wire {wire}" for wire in tests.wires], *[f"helper {wire}" for wire in tests.wires], "sink")
