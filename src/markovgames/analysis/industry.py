"""The analyses, for an industry. They work on the chain of market structures that play can reach from the start."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from markovgames.analysis import means, panels, paths
from markovgames.certificate.chains import discounted_sums
from markovgames.certificate.limits import time_shares
from markovgames.errors import InvalidInput, require_choice
from markovgames.industry.model import ByState, Industry
from markovgames.industry.policy import IndustryPolicy, require_policy
from markovgames.model.labels import label_array
from markovgames.model.sampler import draw_entries
from markovgames.model.validation import as_numbers, as_whole_number, normalise_runs
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress

_OUTCOMES_AT_ONCE = 1 << 22
_BYTES_PER_MOVE = 80  # of the chain, with the copies that its solvers make


def industry_statistics(game: Industry, policy: IndustryPolicy, *, start: ArrayLike | None = None) -> pd.Series:
    """An industry's long-run means for each period.

    Parameters
    ----------
    game : Industry
    policy : IndustryPolicy
    start : tuple of int or array_like, shape (states,), optional
        The firms' levels or a distribution; by default the industry's initial state.

    Returns
    -------
    Series
        The numbers of `firms`, `entries` and `exits`; total `investment` and `profit`; the industry's `quantities`;
        `entry_rate` and `exit_rate`, which are entries and exits for each firm; and if the industry has `sales`, the
        Herfindahl index `hhi`, from 0 to 1, over the periods in which something is sold.
    """
    return statistics_at(game, policy, long_run_distribution(game, policy, start))


def statistics_at(game: Industry, policy: IndustryPolicy, shares: np.ndarray) -> pd.Series:
    """`industry_statistics`, for a caller that already has the `long_run_distribution`."""
    found = pd.Series({name: _total(game, policy, name, shares) for name in _outcomes(game, policy)})
    with np.errstate(invalid="ignore", divide="ignore"):
        if game.sales is not None:
            found["hhi"] /= shares @ game.sales.any(axis=1)
        found["entry_rate"], found["exit_rate"] = found[["entries", "exits"]].to_numpy() / found["firms"]
    return found


def market_structures(game: Industry, policy: IndustryPolicy, *, start: ArrayLike | None = None) -> pd.DataFrame:
    """The states in which an industry spends the long run, from the likeliest down.

    Parameters
    ----------
    game : Industry
    policy : IndustryPolicy
    start : tuple of int or array_like, shape (states,), optional
        The firms' levels or a distribution; by default the industry's initial state.

    Returns
    -------
    DataFrame
        The levels `level1`, `level2`, …, the number of `firms`, and the `share` of time, indexed by `game.states`' row.
    """
    return structures_at(game, long_run_distribution(game, policy, start))


def structures_at(game: Industry, shares: np.ndarray) -> pd.DataFrame:
    """`market_structures`, for a caller that already has the `long_run_distribution`."""
    states = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    names = [f"level{slot + 1}" for slot in range(game.firms)]
    frame = pd.DataFrame(game.states[states], pd.Index(states, name="state"), names)
    return frame.assign(firms=np.count_nonzero(game.states[states], axis=1), share=shares[states])


@means.long_run_distribution.register(Industry)
def long_run_distribution(game: Industry, policy: IndustryPolicy, start: ArrayLike | None = None) -> np.ndarray:
    states, chain, masses = _reachable_chain(game, policy, start)
    return np.bincount(states, time_shares(chain, np.zeros(len(states)), masses), game.num_states)


@means.long_run_mean.register(Industry)
def long_run_mean(
    game: Industry, policy: IndustryPolicy, quantity: ByState | str, start: ArrayLike | None = None
) -> Any:
    return _total(game, policy, quantity, long_run_distribution(game, policy, start))


@means.discounted_sum.register(Industry)
def discounted_sum(
    game: Industry,
    policy: IndustryPolicy,
    quantity: ByState | str,
    discount: float | None = None,
    start: ArrayLike | None = None,
) -> Any:
    return _total(game, policy, quantity, _visits(game, policy, discount, start))


@means.discounted_mean.register(Industry)
def discounted_mean(
    game: Industry,
    policy: IndustryPolicy,
    quantity: ByState | str,
    discount: float | None = None,
    start: ArrayLike | None = None,
) -> Any:
    visits = _visits(game, policy, discount, start)
    return _total(game, policy, quantity, visits / visits.sum())


@paths.expected_path.register(Industry)
def expected_path(
    game: Industry,
    policy: IndustryPolicy,
    steps: int | None = None,
    start: ArrayLike | None = None,
    quantities: Mapping[str, ByState] | None = None,
) -> pd.DataFrame:
    steps = _check_steps(steps)
    if not isinstance(quantities, Mapping | None):
        raise InvalidInput('quantities must give each a name, as in quantities={"surplus": ...}')
    states, chain, masses = _reachable_chain(game, policy, start)
    named: dict[str, Any] = {name: name for name in _outcomes(game, policy)} | dict(quantities or {})
    columns = {name: _quantity(game, policy, quantity, states) for name, quantity in named.items()}
    for name, column in columns.items():
        if column.ndim != 1:
            raise InvalidInput(f"the quantity {name!r} must be one number for each state")
    selling = np.ones(len(states)) if game.sales is None else game.sales[states].any(axis=1)
    require_memory(16 * steps * (len(columns) + 1), f"a path of {steps:,} steps", "shorten it")
    table, path = np.column_stack([*columns.values(), selling]), np.empty((steps, len(columns) + 1))
    for step in range(steps):
        path[step], masses = masses @ table, masses @ chain
    frame = pd.DataFrame(path[:, :-1], pd.RangeIndex(steps, name="step"), list(columns))
    if isinstance(named.get("hhi"), str):  # over the paths on which something is sold, and 0 if there is none
        frame["hhi"] /= np.where(path[:, -1] > 0, path[:, -1], 1)
    return frame


@panels.simulate.register(Industry)
def simulate(
    game: Industry,
    policy: IndustryPolicy,
    steps: int | None = None,
    episodes: int = 1,
    start: ArrayLike | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """A line for each slot in each period. Firms keep their slots, and each new one gets the next number."""
    rules, steps = require_policy(game, policy).rules, _check_steps(steps)
    episodes, rng = as_whole_number(episodes, "episodes", 1), np.random.default_rng(as_whole_number(seed, "seed", 0))
    lines, shape = episodes * steps * game.firms, (steps + 1, episodes, game.firms)
    require_memory(300 * lines, f"a panel of {lines:,} lines", "play fewer episodes or steps")
    levels, places, actions, stays = (np.zeros(shape, kind) for kind in (np.int64, np.int64, np.int64, bool))
    levels[0] = game.states[rng.choice(game.num_states, episodes, p=_check_start(game, start))]
    for step in range(steps):
        now = levels[step]
        state, slot = game.structures.rank(now)[:, None], (now[:, None, :] > now[:, :, None]).sum(axis=2)
        places[step], stays[step] = state * game.firms + slot, rng.random(now.shape) < policy.stay[state, slot]
        actions[step] = _draw(_action_weights(game, policy.choices[state, slot]), rng)
        moved = stays[step] * rules.targets[now, _draw(rules.chances[now, actions[step]], rng)]
        levels[step + 1] = moved - ((moved > 1) & (rng.random((episodes, 1)) < rules.common_shock))
        report_progress("simulating", step + 1, steps)
    now, after, places, actions, stays = (
        array.swapaxes(0, 1) for array in (levels[:-1], levels[1:], places[:-1], actions[:-1], stays[:-1])
    )
    is_new = (now > 0) & (np.diff(now > 0, axis=1, prepend=False))
    numbers = np.maximum.accumulate(is_new * is_new.reshape(episodes, -1).cumsum(axis=1).reshape(now.shape), axis=1)
    invests = stays & (now > 0)
    columns: dict[str, Any] = dict(zip(("episode", "step", "slot"), np.indices(now.shape), strict=True))
    columns |= {"firm": numbers * (now > 0), "level": now, "profit": game.profits.flat[places], "stay": stays}
    if game.actions:
        columns["action"] = label_array([*game.actions, None])[np.where(invests, actions, -1)]
    spent = rules.costs[now, actions] if game.actions else policy.choices.flat[places]
    columns |= {"investment": np.where(invests, spent, 0), "next_level": after, "state": places // game.firms}
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()})


def _draw(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An index into the last axis for each of the other entries, and never one that has no chance."""
    firsts = np.arange(0, chances.size, chances.shape[-1])
    lasts = firsts + chances.shape[-1] - 1 - (chances[..., ::-1] > 0).argmax(axis=-1).ravel()
    return (draw_entries(np.ravel(chances).copy(), firsts, lasts, rng) - firsts).reshape(chances.shape[:-1])


def _action_weights(game: Industry, choices: np.ndarray) -> np.ndarray:
    """(..., actions) the chances of the actions of `game.rules`."""
    if game.efficiency is None:
        return choices
    odds = game.efficiency * choices
    return np.concatenate([np.ones_like(odds), odds], axis=-1) / (1 + odds)


def _check_steps(steps: int | None) -> int:
    if steps is None:
        raise InvalidInput("an industry has no horizon, so say how many steps to play: steps= (--steps)")
    return as_whole_number(steps, "steps", 1)


def _check_start(game: Industry, start: ArrayLike | None) -> np.ndarray:
    """(states,) from the firms' levels or a distribution."""
    given = as_numbers(game.initial if start is None else start, "start", InvalidInput)
    if given.shape == (game.num_states,):
        return normalise_runs(given, np.array([0, len(given)]), lambda _: "start", InvalidInput)
    if given.ndim != 1 or len(given) > game.firms:
        raise InvalidInput(
            f"start must be the firms' levels, such as {game.initial}, or a probability for each of the "
            f"{game.num_states:,} states, not shape {given.shape}"
        )
    state = game.initial_state if start is None else game.structures.locate(start, "start")[0]
    return 1.0 * (np.arange(game.num_states) == state)


def _reachable_chain(
    game: Industry, policy: IndustryPolicy, start: ArrayLike | None
) -> tuple[np.ndarray, sparse.csr_array, np.ndarray]:
    """The states that play can reach, the chain between them, and their chances at the start."""
    masses = _check_start(require_policy(game, policy), start)
    is_found, batch = masses > 0, max(1, _OUTCOMES_AT_ONCE // (4 * max(game.outcomes, default=1)))
    states, rows, moves = np.flatnonzero(is_found), [], 0
    done = 0
    while done < len(states):
        rows.append(_transitions(game, policy, states[done : done + batch]))
        done, moves = done + rows[-1].shape[0], moves + rows[-1].nnz
        require_memory(_BYTES_PER_MOVE * moves, "the chain of market structures", "use simulate")
        fresh = np.unique(rows[-1].indices[~is_found[rows[-1].indices]])
        is_found[fresh], states = True, np.concatenate([states, fresh])
        report_progress("finding the reachable states", done)
    return states, sparse.vstack(rows, "csr")[:, states], masses[states]


def _transitions(game: Industry, policy: IndustryPolicy, states: np.ndarray) -> sparse.csr_array:
    """These states' rows of the chain. The slots' moves join the multiset one at a time."""
    rules, structures = game.rules, game.structures
    rows, ranks, masses = np.arange(len(states)), np.zeros(len(states), np.int64), np.ones(len(states))

    def merged(chances: np.ndarray, successors: np.ndarray) -> sparse.csr_array:
        entry, move = np.nonzero(chances)
        places = rows[entry].astype(np.int32), successors[entry, move].astype(np.int32)
        return sparse.csr_array((chances[entry, move], places), (len(states), game.num_states))

    for slot in range(game.firms):
        levels, stay = game.states[states, slot], policy.stay[states, slot, None]
        moving = np.einsum("sa,sat->st", _action_weights(game, policy.choices[states, slot]), rules.chances[levels])
        chances, targets = np.hstack([1 - stay, stay * moving]), np.pad(rules.targets[levels], ((0, 0), (1, 0)))
        larger = structures.insertions[structures.offsets[slot] + ranks[:, None], targets[rows]]
        so_far = merged(masses[:, None] * chances[rows], larger).tocoo()
        rows, ranks, masses = so_far.row, so_far.col, so_far.data
    shock = np.array([1 - rules.common_shock, rules.common_shock])
    return merged(masses[:, None] * shock, np.column_stack([ranks, structures.lowered[ranks]]))


def _visits(game: Industry, policy: IndustryPolicy, discount: float | None, start: ArrayLike | None) -> np.ndarray:
    """(states,) the expected discounted number of periods in each."""
    discount = game.discount if discount is None else game.replace(discount=discount).discount
    states, chain, masses = _reachable_chain(game, policy, start)
    visits = np.maximum(discounted_sums(chain.T.tocsr(), discount, masses, masses), 0)
    return np.bincount(states, visits, game.num_states)


def _outcomes(game: Industry, policy: IndustryPolicy) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """The quantities that have names, as functions of rows of `game.states`."""

    def investment(states: np.ndarray) -> np.ndarray:
        costs = np.nan_to_num(game.rules.costs, posinf=0)[game.states[states]] if game.actions else 1
        return (policy.stay[states, :, None] * policy.choices[states] * costs).sum(axis=(1, 2))

    def hhi(states: np.ndarray) -> np.ndarray:
        sales = np.asarray(game.sales)[states]
        totals = sales.sum(axis=1, keepdims=True)
        return np.square(sales / np.where(totals > 0, totals, 1)).sum(axis=1)

    return {
        "firms": lambda states: (game.states[states] > 0).sum(axis=1),
        "entries": lambda states: policy.stay[states].sum(axis=1, where=game.states[states] == 0),
        "exits": lambda states: (1 - policy.stay[states]).sum(axis=1, where=game.states[states] > 0),
        "investment": investment,
        "profit": lambda states: game.profits[states].sum(axis=1),
        **({} if game.sales is None else {"hhi": hhi}),
        **{name: table.take for name, table in game.quantities.items()},
    }


def _quantity(game: Industry, policy: IndustryPolicy, quantity: ByState | str, states: np.ndarray) -> np.ndarray:
    if isinstance(quantity, str):
        require_choice("the quantity", quantity, outcomes := _outcomes(game, policy))
        return outcomes[quantity](states)
    given, count = (
        (quantity(game.states[states].astype(np.int64)), len(states)) if callable(quantity) else (quantity, 0)
    )
    table = as_numbers(given, "the quantity", InvalidInput, copy=False)
    if table.shape[:1] != (count or game.num_states,):
        raise InvalidInput(
            f"the quantity must have an entry for each of the {count or game.num_states:,} states"
            f"{' that it was given' * bool(count)}, not shape {table.shape}"
        )
    table = table if count else table[states]
    if len(faulty := np.nonzero(np.isnan(table))[0]):
        raise InvalidInput(f"the quantity is NaN in state {game.structures.describe_state(states[faulty[0]])}")
    return table


def _total(game: Industry, policy: IndustryPolicy, quantity: ByState | str, masses: np.ndarray) -> Any:
    """Only states that are visited count, so a quantity need not be defined in the others."""
    states = np.flatnonzero(masses)
    total = np.tensordot(masses[states], _quantity(game, policy, quantity, states), 1)
    return total if total.ndim else float(total)
