"""The loop that an economist would compile for the Pakes–McGuire model: undamped Gauss–Seidel on anonymous states.

Values are stored by (multiset of rivals' levels, own level). The rivals' distribution is built through an insertion
table, with no sorting, and outcomes of probability 0 and firms at a level already done are skipped.
"""

import numba
import numpy as np

_UNSIGNED = np.uint64


def gauss_seidel(industry, tolerance):
    """(value, investment, stay, sweeps), from V = profit/(1 − β) until no value changes by more than `tolerance`."""
    structures = industry.structures
    places = structures.rivals, structures.states
    profit = np.zeros(structures.situations)
    profit[places] = industry.profits
    lowered = np.empty(len(profit), np.uint32)
    lowered[structures.rivals] = structures.rivals[structures.lowered]
    value, investment, stay = profit / (1 - industry.discount), np.zeros_like(profit), np.ones_like(profit)
    stay[:, 0] = 0
    tables = *places, structures.insertions, structures.offsets, lowered, profit
    rules = industry.discount, industry.efficiency, industry.depreciation, industry.entry_level
    sweeps = 1
    while _sweep(*tables, *rules, industry.scrap, industry.setup, value, investment, stay) > tolerance:
        sweeps += 1
    return value[places], investment[places], stay[places], sweeps


@numba.njit(cache=True, error_model="numpy")
def _sweep(
    rivals, states, insertions, offsets, lowered, profit, beta, alpha, delta, entry, scrap, setup, value, invest, stay
):
    firms, top, change = states.shape[1], value.shape[1] - 1, 0.0
    ranks, masses = np.zeros(2 * 3**firms, np.uint32), np.ones(2 * 3**firms)
    moves, chances = np.zeros((firms, 3), np.uint32), np.zeros((firms, 3))
    for state in range(len(states)):
        for slot in range(firms):
            _set_moves(moves, chances, slot, rivals[state, slot], states[state, slot], alpha, entry, top, invest, stay)
        for slot in range(firms):
            level, own = states[state, slot], rivals[state, slot]
            if slot and level == states[state, slot - 1]:
                _set_moves(moves, chances, slot, own, level, alpha, entry, top, invest, stay)
                continue
            first, stop, size = _UNSIGNED(0), _UNSIGNED(1), 0
            for rival in range(firms):
                if rival != slot:
                    end, offset = stop, _UNSIGNED(offsets[size])
                    for move in range(3):
                        chance, moved = chances[rival, move], moves[rival, move]
                        if chance > 0:
                            for k in range(first, stop):
                                ranks[end], masses[end] = insertions[offset + ranks[k], moved], masses[k] * chance
                                end += _UNSIGNED(1)
                    first, stop, size = stop, end, size + 1
            same, up = moves[slot, 1], moves[slot, 2]
            same_hit, up_hit, failure, success = _UNSIGNED(max(same - 1, 1)), _UNSIGNED(max(up - 1, 1)), 0.0, 0.0
            for k in range(first, stop):
                kept, hit = ranks[k], lowered[ranks[k]]
                failure += masses[k] * ((1 - delta) * value[kept, same] + delta * value[hit, same_hit])
                success += masses[k] * ((1 - delta) * value[kept, up] + delta * value[hit, up_hit])
            x = (np.sqrt(max(beta * alpha * (success - failure), 1.0)) - 1) / alpha
            staying = beta * (failure + alpha * x / (1 + alpha * x) * (success - failure)) - x
            low, high = scrap if level else setup
            chance = min(max((staying - low) / (high - low), 0.0), 1.0)
            if level:
                new = profit[own, level] + chance * staying + (1 - chance) * (high - (1 - chance) * (high - low) / 2)
            else:
                new = chance * (staying - low - chance * (high - low) / 2)
            change = max(change, abs(new - value[own, level]))
            value[own, level], invest[own, level], stay[own, level] = new, x, chance
            _set_moves(moves, chances, slot, own, level, alpha, entry, top, invest, stay)
    return change


@numba.njit(inline="always")
def _set_moves(moves, chances, slot, own, level, alpha, entry, top, invest, stay):
    """A slot is next empty, at its level, or one higher."""
    success = alpha * invest[own, level] / (1 + alpha * invest[own, level])
    moves[slot, 1], moves[slot, 2] = level if level else entry, min(level + 1, top) if level else entry
    chances[slot, 0] = 1 - stay[own, level]
    chances[slot, 1], chances[slot, 2] = stay[own, level] * (1 - success), stay[own, level] * success
