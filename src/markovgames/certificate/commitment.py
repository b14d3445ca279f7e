"""The check of a feedback Stackelberg equilibrium, in which the leader commits to a mixed action at every stage.

In each stage game under the policy's own later values, the follower must play a best reply, and no other commitment may
pay the leader more. A commitment x with the best reply j has x·(F[:, k] − F[:, j]) ≤ 0 for all k, so for any y ≥ 0 it
pays at most the largest entry of L[:, j] − Σ y[k]·(F[:, k] − F[:, j]). HiGHS only proposes y.
"""

import numpy as np
from scipy import sparse

from markovgames.certificate.chains import row_weights
from markovgames.certificate.evaluation import Evaluation, evaluate
from markovgames.errors import InvalidInput
from markovgames.model.game import Game
from markovgames.model.objective import DIGITS, Undiscounted
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import ranges
from markovgames.runtime.progress import report_progress

_ENTRIES_PER_PROGRAM = 1 << 14
# A gain below this share of what is at stake needs no multipliers, and one above this multiple is cut off for HiGHS.
_NEGLIGIBLE, _LARGEST = 1e-13, 1e8


def check_leader(game: Game, concept: str, leader: int | None) -> int | None:
    """The leader's index, by default the first player's, or None for a concept without one."""
    if concept != "stackelberg":
        if leader is not None:
            raise InvalidInput(f'only concept="stackelberg" has a leader, not {concept!r}')
        return None
    if game.num_players != 2:
        raise InvalidInput(f"Stackelberg needs a leader and one follower, and this game has {game.num_players} players")
    if isinstance(game.objective, Undiscounted):
        raise game.objective.refusal("a Stackelberg equilibrium")
    return game.spaces.check_player(0 if leader is None else leader)


def evaluate_commitment(game: Game, policy: Policy, leader: int, step: int, threads: int) -> Evaluation:
    """The policy's values, with gaps that add up the discounted gains of all its stages from `step` on.

    The follower's is at least its ordinary gap. Stages off the path count too, unless they are right to six digits.
    """
    objective, spaces = game.objective, game.spaces
    ordinary = evaluate(game, policy, False, step, threads)
    end = game.horizon or max(step + 1, policy.num_steps)
    values, sizes, gaps = np.zeros((3, game.num_states, 2))
    if game.horizon is None:
        values = evaluate(game, policy, False, end, threads).centred_values
        sizes = evaluate(game, policy, False, end, threads, in_size=True).centred_values
    for now in reversed(range(step, end)):
        layer, weights = game.layer(now), row_weights(spaces, *policy.entries(now))
        rewards, moves = layer.rewards - objective.centre, layer.transitions
        payoffs = rewards + game.discount * (moves @ values)
        later_stakes = np.maximum(sizes, objective.least_reward)
        values, sizes = weights @ payoffs, weights @ (abs(rewards) + game.discount * (moves @ sizes))
        stakes = np.maximum(sizes, objective.least_reward)
        gains = _stage_gains(game, payoffs, weights.sum(axis=0), values, stakes, leader)
        while True:  # more than once only where the last step repeats for ever
            strays = moves @ np.where(gaps > np.minimum(DIGITS * later_stakes, objective.default_eps), gaps, 0)
            ahead = np.maximum(weights @ (moves @ gaps), np.maximum.reduceat(strays, spaces.row_starts[:-1]))
            before, gaps = gaps, gains + game.discount * ahead
            if game.horizon or now < end - 1 or (gaps - before <= DIGITS * gaps + _NEGLIGIBLE * stakes).all():
                break
        report_progress("certifying", end - now, end - step)
    gaps[:, 1 - leader] = np.maximum(gaps[:, 1 - leader], ordinary.gaps[:, 1 - leader])
    return ordinary._replace(gaps=gaps, best_values=ordinary.values + gaps)


def _stage_gains(
    game: Game, payoffs: np.ndarray, play: np.ndarray, values: np.ndarray, stakes: np.ndarray, leader: int
) -> np.ndarray:
    """(states, players) what the best commitment gains the leader, and the best reply the follower."""
    spaces, follower, gains = game.spaces, 1 - leader, np.empty_like(values)
    playable = game.objective.playable
    for shape in np.unique(game.actions, axis=0):
        states = np.flatnonzero((game.actions == shape).all(axis=1))
        rows = ranges(spaces.row_starts[states], np.full(len(states), shape.prod())).reshape(-1, *shape)
        rows = rows.swapaxes(1, 2) if leader else rows
        excess = (payoffs[rows] - values[states, None, None]) / stakes[states, None, None]
        commitment = play[rows].sum(axis=2)
        gains[states, follower] = np.einsum("si,sij->sj", commitment, excess[..., follower]).max(axis=1)
        if playable is not None:  # an action that a penalty forbids is no commitment
            allowed = playable[spaces.action_starts[2 * states + leader, None] + np.arange(shape[leader])]
            substitutes = np.where(allowed, np.arange(shape[leader]), allowed.argmax(axis=1)[:, None])
            excess = np.take_along_axis(excess, substitutes[..., None, None], axis=1)
        gains[states, leader] = _commitment_ceilings(excess[..., leader], excess[..., follower])
    return np.maximum(gains, 0) * stakes


def _commitment_ceilings(leader: np.ndarray, follower: np.ndarray) -> np.ndarray:
    """(states,) at least the pay of the best commitment if that is positive, from tables (states, actions, replies)."""
    ceilings = leader.max(axis=1)
    open_states, open_replies = np.nonzero(ceilings > _NEGLIGIBLE)
    count = max(1, _ENTRIES_PER_PROGRAM // leader[0].size)
    for first in range(0, len(open_states), count):
        states, replies = open_states[first : first + count], open_replies[first : first + count]
        pay, temptations = leader[states, :, replies], follower[states] - follower[states, :, replies][..., None]
        proved = (pay - np.einsum("bik,bk->bi", temptations, _multipliers(pay, temptations))).max(axis=1)
        ceilings[states, replies] = np.minimum(ceilings[states, replies], proved)
    return ceilings.max(axis=1)


def _multipliers(pay: np.ndarray, temptations: np.ndarray) -> np.ndarray:
    """(blocks, replies) the y ≥ 0 that minimises t ≥ 0 subject to pay − temptations·y ≤ t in each block, or else 0."""
    from scipy.optimize import linprog

    blocks, actions, replies = temptations.shape
    # HiGHS drops small entries, and where the follower is nearly indifferent they are all that there is.
    units = np.clip(abs(temptations).max(axis=1), _NEGLIGIBLE, 1)
    entries = np.dstack([(temptations / units[:, None]).clip(-_LARGEST, _LARGEST), np.ones((blocks, actions))])
    result = linprog(
        np.tile(np.arange(replies + 1) == replies, blocks),
        A_ub=sparse.bsr_array((-entries, np.arange(blocks), np.arange(blocks + 1))).tocsr(),
        b_ub=-pay.clip(-_LARGEST, _LARGEST).ravel(),
        method="highs-ds",
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    if result.status == 0:
        return np.maximum(result.x.reshape(blocks, -1)[:, :-1], 0) / units
    if blocks == 1:
        return np.zeros((1, replies))
    return np.vstack([_multipliers(pay[half], temptations[half]) for half in np.array_split(np.arange(blocks), 2)])
