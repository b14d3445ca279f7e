"""The value of a `HistoryPolicy`, and a bound on its gap: the gain of a deviator who is shown the pointer.

Both come from dynamic programming over (step, state, pointer). A cell's numbers change only at its own visits, so one
pass over a step's visits, in the order of play, gives them all.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from markovgames.certificate.certificate import certify, require_game
from markovgames.certificate.gap import MeasuredGap
from markovgames.errors import InvalidPolicy
from markovgames.model.game import Game
from markovgames.model.layer import LayerArrays
from markovgames.model.policy.policy import Policy
from markovgames.runtime.compilation import inlined, kernel, uint64
from markovgames.runtime.progress import report_progress

if TYPE_CHECKING:
    from markovgames.simulation.history import HistoryPolicy

_WORK_PER_CALL = 1 << 25


class _Visits(NamedTuple):
    times: np.ndarray  # rising
    states: np.ndarray
    places: np.ndarray  # in the strategies
    results: np.ndarray  # (visits, 2, players) the value and the deviator's, once the pointer is past the visit


class _Pass(NamedTuple):
    horizon: int
    discount: np.ndarray
    action_starts: np.ndarray
    taken: np.ndarray  # (1,) how many of the next step's visits `later` includes
    later: np.ndarray  # (states, 2, players)
    counts: np.ndarray  # (states,)
    values: np.ndarray  # (states, players) weighted averages over visits
    deviations: np.ndarray  # likewise, for each state, player and action
    own: np.ndarray  # (players,) scratch: the joint action
    totals: np.ndarray  # (players,) scratch: the sums of float32 strategies, which are not quite 1
    products: np.ndarray  # (players + 1,) scratch


@inlined
def _add_visit(layer: LayerArrays, work: _Pass, state: int, strategies: np.ndarray, weight: float) -> None:
    """Add `weight` × the payoffs of playing `strategies`, and of each deviation from them."""
    players, own, products = len(work.own), work.own, work.products
    starts = work.action_starts[state * players :]
    for row in range(layer.row_starts[state], layer.row_starts[state + 1]):
        products[0] = weight
        for player in range(players):
            chance = strategies[uint64(starts[player] - starts[0] + own[player])] / work.totals[player]
            products[player + 1] = products[player] * chance
        after, carry = 1.0, 1
        for player in range(players - 1, -1, -1):
            value = best = 0.0
            for entry in range(layer.starts[row], layer.starts[row + 1]):
                value += layer.probabilities[entry] * work.later[layer.successors[entry], 0, uint64(player)]
                best += layer.probabilities[entry] * work.later[layer.successors[entry], 1, uint64(player)]
            reward, slot = layer.rewards[row, player], starts[player] + own[player]
            work.values[state, player] += products[players] * (reward + work.discount[player] * value)
            work.deviations[uint64(slot)] += products[player] * after * (reward + work.discount[player] * best)
            after *= strategies[uint64(slot - starts[0])] / work.totals[player]
            own[player] += carry
            carry = own[player] == layer.actions[state, player]
            own[player] *= 1 - carry


@kernel
def _pass_over(
    layer: LayerArrays, work: _Pass, strategies: np.ndarray, now: _Visits, ahead: _Visits, first: int, stop: int
) -> None:
    players = len(work.own)
    for visit in range(first, stop):
        while work.taken[0] < len(ahead.times) and ahead.times[work.taken[0]] < now.times[visit]:
            for kind in range(2):
                for player in range(players):
                    work.later[ahead.states[work.taken[0]], kind, player] = ahead.results[work.taken[0], kind, player]
            work.taken[0] += 1
        state, played = now.states[visit], strategies[now.places[visit] :]
        starts = work.action_starts[state * players :]
        work.counts[state] += 1
        weight = (work.horizon + 1) / (work.horizon + work.counts[state])
        for player in range(players):
            work.values[state, player] *= 1 - weight
            work.totals[player] = 0.0
            for slot in range(starts[player], starts[player + 1]):
                work.deviations[slot] *= 1 - weight
                work.totals[player] += played[slot - starts[0]]
        _add_visit(layer, work, state, played, weight)
        for player in range(players):
            best = -np.inf
            for slot in range(starts[player], starts[player + 1]):
                best = max(best, work.deviations[slot])
            now.results[visit, 0, player], now.results[visit, 1, player] = work.values[state, player], best


def bound_gap(game: Game, policy: "HistoryPolicy") -> MeasuredGap:
    require_game(game)
    spaces, horizon = game.spaces, policy.num_steps
    policy.spaces.require_same(spaces)
    if game.horizon not in (None, horizon):
        raise InvalidPolicy(f"the policy has {horizon} steps, and the game's horizon is {game.horizon}")
    states, players = np.arange(game.num_states), game.num_players

    def visits_of(times: np.ndarray, visited: np.ndarray, places: np.ndarray) -> _Visits:
        return _Visits(times, visited, places, np.empty((len(times), 2, players)))

    def back_up(step: int, strategies: np.ndarray, now: _Visits, ahead: _Visits, unvisited: np.ndarray) -> None:
        sums = np.zeros(len(states)), np.zeros((len(states), players)), np.zeros(spaces.action_starts[-1])
        scratch = np.zeros(players, np.int64), np.empty(players), np.empty(players + 1)
        work = _Pass(
            horizon, game.discount, spaces.action_starts, np.zeros(1, np.int64), unvisited.copy(), *sums, *scratch
        )
        batch = max(1, _WORK_PER_CALL * len(states) // (players * game.largest_layer))
        for first in range(0, len(now.times), batch):
            _pass_over(game.layer(step).arrays, work, strategies, now, ahead, first, min(first + batch, len(now.times)))
            report_progress("bounding the gap", horizon - 1 - step + first / len(now.times), horizon)

    unvisited = np.zeros((len(states), 2, players))
    if game.horizon is None:
        tail = certify(game, Policy.uniform(game))
        unvisited[:, 0], unvisited[:, 1] = tail.values, tail.best_values
    uniform = np.repeat(1 / spaces.actions.ravel(), spaces.actions.ravel()).astype(np.float32)
    ahead = nothing = visits_of(states[:0], states[:0], states[:0])
    order = np.argsort((policy.cells // len(states)).astype(np.min_scalar_type(horizon)), kind="stable")
    by_step = np.split(order, np.bincount(policy.cells // len(states), minlength=horizon).cumsum()[:-1])
    for step in reversed(range(horizon)):
        times = by_step[step]
        now = visits_of(times, policy.cells[times] - step * len(states), policy.places[times])
        back_up(step, policy.strategies, now, ahead, unvisited)
        at_random = visits_of(states, states, spaces.action_starts[:-1:players].copy())
        back_up(step, uniform, at_random, nothing, unvisited)
        ahead, unvisited = now, at_random.results
    visited, latest = np.unique(ahead.states[::-1], return_index=True)
    unvisited[visited] = ahead.results[::-1][latest]
    value, best = np.tensordot(game.initial, unvisited, 1)
    return MeasuredGap.upper_bound(value, best - value, game.estimated)
