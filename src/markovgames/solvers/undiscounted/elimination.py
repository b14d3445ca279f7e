"""A Markov chain's total rewards, by Grassmann, Taksar and Heyman's elimination on each of its components.

A state's chance of moving on is found as a sum, and not as 1 less the chance of staying. So nothing cancels, however
rare a move is. The order is that of depth-first search, in which the chains of protocols and board games fill little.
"""

from typing import NamedTuple

import numpy as np

from markovgames.model.graph import Search, find_components, new_search
from markovgames.runtime.compilation import inlined, int64, kernel, subroutine, uint64

SOLVED, ENDLESS, TOO_DENSE = range(3)
# The work allowed for one component: this much, and this much more for each state of the chain.
_FREE_WORK, _WORK_PER_STATE = 1_000_000, 1500
_BLOCK = 64


class Chain(NamedTuple):
    """State s moves by the entries from `firsts[s]` to `stops[s]`, none of which leads back to s."""

    firsts: np.ndarray
    stops: np.ndarray
    successors: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray  # (states,)
    ends: np.ndarray  # (states,)
    values: np.ndarray  # (states,) the result


class Factors(NamedTuple):
    """Each eliminated state's value, as a constant plus a weighted sum over later places in its component."""

    search: Search
    places: np.ndarray  # (states,) in the order of the search
    constants: np.ndarray  # by place, as are the next four
    ends: np.ndarray
    starts: np.ndarray  # into `later` and `weights`
    masses: np.ndarray  # of the row in work; 0 between rows
    is_used: np.ndarray  # by block of places: whether it may have a mass
    later: np.ndarray
    weights: np.ndarray


def new_factors(states: int) -> Factors:
    room = 200_000 + 40 * states if states > 400 else states * (states + 1)
    return Factors(
        new_search(states),
        np.empty(states, np.uint32),
        np.empty(states),
        np.empty(states),
        np.empty(states + 1, np.int64),
        np.zeros(states),
        np.zeros(states // _BLOCK + 1, np.bool_),
        np.empty(room, np.uint32),
        np.empty(room),
    )


@inlined
def backed_up(chain: Chain, state: int) -> float:
    total = chain.rewards[state]
    for entry in range(chain.firsts[state], chain.stops[state]):
        total += chain.probabilities[entry] * chain.values[chain.successors[entry]]
    return total


@inlined
def _add_mass(factors: Factors, own: int, place: int, mass: float, used: int) -> int:
    if place != own and mass > 0:
        if place < own:
            factors.is_used[uint64(place) // uint64(_BLOCK)] = True
        elif factors.masses[uint64(place)] == 0:
            factors.later[uint64(used)] = place
            used += 1
        factors.masses[uint64(place)] += mass
    return used


@subroutine
def _eliminate(chain: Chain, factors: Factors, first: int, stop: int, work: int) -> int:
    order, masses = factors.search.order, factors.masses
    used = 0
    for own in range(first, stop):
        if work < 0 or used + stop - own > len(factors.later):
            return TOO_DENSE
        state, place = order[own], own
        factors.starts[own], constant, ends = used, chain.rewards[state], chain.ends[state]
        for entry in range(chain.firsts[state], chain.stops[state]):
            successor, probability = chain.successors[entry], chain.probabilities[entry]
            target = int64(factors.places[successor])
            if target < first:
                constant, ends = constant + probability * chain.values[successor], ends + probability
            else:
                used, place = _add_mass(factors, own, target, probability, used), min(place, target)
        while place < own:
            block_end, work = min(own, (place // _BLOCK + 1) * _BLOCK), work - 1
            if factors.is_used[place // _BLOCK]:
                for earlier in range(uint64(place), uint64(block_end)):
                    mass = masses[earlier]
                    if mass > 0:
                        masses[earlier], begin, end = 0.0, factors.starts[earlier], factors.starts[earlier + uint64(1)]
                        constant += mass * factors.constants[earlier]
                        ends += mass * factors.ends[earlier]
                        for term in range(uint64(begin), uint64(end)):
                            used = _add_mass(
                                factors, own, int64(factors.later[term]), mass * factors.weights[term], used
                            )
                        work -= 2 + end - begin
                factors.is_used[place // _BLOCK] = False
            place = block_end
        moving = ends
        for term in range(uint64(factors.starts[own]), uint64(used)):
            moving += masses[factors.later[term]]
        for term in range(uint64(factors.starts[own]), uint64(used)):
            factors.weights[term], masses[factors.later[term]] = masses[factors.later[term]] / moving, 0.0
        if moving == 0:
            return ENDLESS
        factors.constants[own], factors.ends[own], factors.starts[own + 1] = constant / moving, ends / moving, used
    for own in range(stop - 1, first - 1, -1):
        for term in range(uint64(factors.starts[own]), uint64(factors.starts[own + 1])):
            factors.constants[own] += factors.weights[term] * factors.constants[factors.later[term]]
        chain.values[order[own]] = factors.constants[own]
    return SOLVED


@kernel
def evaluate(chain: Chain, count: int, factors: Factors) -> int:
    """Solve for the `values` of the first `count` states, unless the chain is ENDLESS or would fill TOO_DENSE."""
    order, bounds = factors.search.order, factors.search.bounds
    for component in range(find_components(chain.firsts, chain.stops, chain.successors, count, factors.search)):
        first, stop = int64(bounds[component]), int64(bounds[component + 1])
        for place in range(uint64(first), uint64(stop)):
            factors.places[order[place]] = place
        if stop - first == 1:
            chain.values[order[first]] = backed_up(chain, order[first])
        else:
            status = _eliminate(chain, factors, first, stop, _FREE_WORK + _WORK_PER_STATE * count)
            if status != SOLVED:
                return status
    return SOLVED
