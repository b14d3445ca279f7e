"""`estimate`: checks the arguments, runs a method on the part of the game that matters, and certifies its answer."""

import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ContextDecorator
from os import PathLike

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import ArpackError
from threadpoolctl import ThreadpoolController

from markovgames.certificate.shocks import ShockCertificate, certify_shocks
from markovgames.equilibria.requests import nash_request
from markovgames.equilibria.shocks import ShockSolver, solve_with_shocks
from markovgames.equilibria.smoothing import Part
from markovgames.errors import AccuracyWarning, InvalidInput, NotConverged, require_choice
from markovgames.estimation.first_stage import first_stage, label_numbers
from markovgames.estimation.likelihood import Likelihood, NoEstimate
from markovgames.estimation.methods import METHODS, set_out
from markovgames.estimation.model import Model
from markovgames.estimation.result import Estimate
from markovgames.formats.files import load_panel
from markovgames.formats.tables.panel import Panel
from markovgames.model.game import Game
from markovgames.model.parametric import ParametricGame
from markovgames.model.policy.policy import Policy
from markovgames.model.quantities import Quantity
from markovgames.model.shocks import Shocks, ShocksLike, check_shocks
from markovgames.model.validation import Faults
from markovgames.runtime.deadline import OutOfTime
from markovgames.solvers.restriction import Restriction
from markovgames.solvers.solution import Request
from markovgames.solvers.stationary.problem import Problem

# Shortfalls of an action under the known rewards, in scales of the shocks. Past the first, the first stage gives it
# no chance unless it was seen. Past the second, no parameter is expected to make up for it.
_UNLIKELY, _FORBIDDEN = 500, 1e8


class _OneBlasThread(ContextDecorator):
    """NumPy and SciPy each have a pool of BLAS threads. Used in turn on small systems, they spin against each other.

    The limit is the whole process's, so of calls that overlap, the first sets it and the last lifts it.
    """

    def __init__(self) -> None:
        self._pools, self._lock, self._calls = ThreadpoolController().select(user_api="blas"), threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._limit = self._pools.limit(limits=1)
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._limit.restore_original_limits()


@_OneBlasThread()
def estimate(
    game: Game,
    features: Mapping[str, Quantity],
    panel: pd.DataFrame | str | PathLike[str],
    method: str = "epl",
    *,
    shocks: ShocksLike = "logit",
    cluster: str | None = None,
    weights: str | None = None,
    time_limit: float | None = None,
) -> Estimate:
    """Estimate rewards from a panel of equilibrium play with private shocks.

    The rewards are `game.rewards` plus each parameter times its feature. Transitions and discounts are taken as known.

    Parameters
    ----------
    game : Game
        If it is a `ParametricGame`, a feature replaces its own term of the same name, and its other terms stay.
    features : dict
        For each parameter's name, an array of shape (rows, players), or a function of a state's label and the actions'
        labels that gives a number for each player. With one player, the last axis may be left out.
    panel : DataFrame, str or path-like
        With the columns state and `a_<player>`, as from `simulate`. A file may be CSV, TSV, .xlsx or .dta.
    method : {"epl", "nfxp", "npl", "two-step"}
        The first two both find the maximum of the likelihood.
    shocks : Shocks, str, float or array_like
        Or a law's name, or the scale of logit shocks. Their scale is the unit of the estimates.
    cluster : str, optional
        A column within whose groups, such as markets, choices may be correlated.
    weights : str, optional
        A column that says how many times each line occurred.
    time_limit : float, optional
        Seconds, by default without limit.

    Returns
    -------
    Estimate

    Raises
    ------
    InvalidInput
        If a line has an unknown label or a missing cell, or the data cannot identify some parameters. It names them.
    NotConverged
        If the method did not converge, or is NPL and its fixed point may be unstable.

    Examples
    --------
    >>> import markovgames as mg
    >>> game = mg.games.entry_exit()
    >>> panel = mg.simulate(game, mg.equilibria.with_shocks(game).policy, 20, episodes=500)
    >>> round(float(mg.estimate(game, game.features, panel).params["entry_cost"]))
    1
    """
    request = nash_request(game, None, np.inf if time_limit is None else time_limit)
    require_choice("method", method, METHODS)
    shocks, known = check_shocks(shocks, game.spaces), ParametricGame.from_features(game, features)
    names = list(features)
    lines = load_panel(panel, game.spaces, weights, cluster)
    entries_of_rows = np.array([game.spaces.entries_of_rows(player) for player in range(game.num_players)])
    row_counts = np.bincount(lines.rows, lines.weights, game.num_rows)
    counts = np.bincount(entries_of_rows.ravel(), np.tile(row_counts, game.num_players))

    shortfalls = _shortfalls(nash_request(known, None, time_limit), shocks)
    _refuse_forbidden(game, (row_counts > 0) & (shortfalls > _FORBIDDEN)[entries_of_rows].any(axis=0))
    kept = _within_reach(game, shortfalls <= _FORBIDDEN, entries_of_rows, counts)
    part: Game = known
    rows = kept[entries_of_rows].all(axis=0)
    if not kept.all():
        part = Restriction(known, kept).game(np.zeros(game.actions.shape), np.full(game.num_players, np.inf), False)
    model = Model(Problem(part, request.deadline), shocks, np.stack([known.features[name][rows] for name in names]))
    likelihood = Likelihood(model.problem, model.law, counts[kept], names)

    def widened(strategy: np.ndarray) -> np.ndarray:
        whole = np.where(shortfalls <= _FORBIDDEN, 1.0, 0.0)
        whole[kept] = strategy
        return whole / np.add.reduceat(whole, game.spaces.action_starts[:-1]).repeat(game.actions.ravel())

    try:
        with np.errstate(all="ignore"):
            labels = label_numbers(game)[np.logical_or.reduceat(rows, game.spaces.row_starts[:-1])]
            regressors = model.expected_features(model.strategy)
            start = set_out(
                model, likelihood, first_stage(likelihood, labels, regressors, shortfalls[kept] <= _UNLIKELY)
            )
            fit, influence, iterations, is_near_fork = METHODS[method](model, likelihood, start)
    except (NoEstimate, OutOfTime, np.linalg.LinAlgError, ArpackError) as failure:
        reason = str(failure) or f"the time limit of {time_limit:g} s passed"
        last = known.at(dict(zip(names, model.params.tolist(), strict=True)))
        found = certify_shocks(last, Policy.from_marginals(game, widened(model.strategy)), shocks)
        raise NotConverged(f"the {method} method gave no estimate: {reason}", found) from None

    fitted = known.at(dict(zip(names, fit.params.tolist(), strict=True)))
    strategy = widened(fit.choices.strategy)
    equilibrium = _equilibrium(request._replace(game=fitted, start=strategy), shocks)
    chances = equilibrium.policy.marginals()
    if method != "two-step" and abs(chances - strategy)[kept].max() > 1e-5:
        raise NotConverged(f"the {method} method's probabilities are not an equilibrium at its estimate", equilibrium)
    if lines.clusters is None:
        covariance, clusters = likelihood.expected_products(fit.choices, influence, influence), None
    else:
        by_entry = np.zeros((len(kept), len(names)))
        by_entry[kept] = influence
        covariance, clusters = _clustered(lines, by_entry[entries_of_rows].sum(axis=0))
    return Estimate(
        pd.Series(fit.params, names),
        pd.DataFrame(covariance, names, names),
        float(counts @ np.log(np.maximum(chances, 1e-300))) if method == "two-step" else fit.log_likelihood,
        fitted,
        equilibrium,
        method,
        iterations,
        float(row_counts.sum()),
        cluster,
        clusters,
        is_near_fork,
    )


def _shortfalls(request: Request, shocks: Shocks) -> np.ndarray:
    """(entries,) how many scales each action is behind the best under the known rewards; 0 if none are large."""
    game = request.game
    if (np.ptp(game.rewards, axis=0) <= _UNLIKELY * shocks.scale).all():
        return np.zeros(game.spaces.action_starts[-1])
    try:
        with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
            found = solve_with_shocks(request, shocks)
    except NotConverged as failure:
        found = failure.solution
    values = found.centred_choice_values / np.tile(shocks.scale, game.num_states).repeat(game.actions.ravel())
    return np.maximum.reduceat(values, game.spaces.action_starts[:-1]).repeat(game.actions.ravel()) - values


def _refuse_forbidden(game: Game, is_forbidden: np.ndarray) -> None:
    faults = Faults(InvalidInput)
    faults.add_where(
        is_forbidden,
        lambda row: f"the panel has {game.spaces.describe_row(row)}, which the game's rewards rule out by a penalty",
    )
    faults.raise_any()


def _within_reach(game: Game, is_allowed: np.ndarray, entries_of_rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(entries,) the allowed ones in states to which allowed play can lead from those of the panel."""
    spaces = game.spaces
    is_seen = np.add.reduceat(counts, spaces.action_starts[: -1 : game.num_players]) > 0
    if not is_seen.all():
        rows = is_allowed[entries_of_rows].all(axis=0) * 1.0
        graph = sparse.csr_array((rows, np.arange(len(rows)), spaces.row_starts)) @ game.transitions
        is_seen = np.isfinite(dijkstra(graph, indices=np.flatnonzero(is_seen), unweighted=True, min_only=True))
    return is_allowed & is_seen.repeat(game.actions.sum(axis=1))


def _equilibrium(request: Request, shocks: Shocks) -> ShockCertificate:
    """The fitted probabilities themselves if they pass, and else an equilibrium reached from them."""

    def propose(part: Part) -> Iterator[np.ndarray]:
        if part.request.start is not None:
            yield part.request.start
        yield from ShockSolver.of_part(part, shocks).proposals(part.request.start)

    return solve_with_shocks(request, shocks, propose)


def _clustered(lines: Panel, influence: np.ndarray) -> tuple[np.ndarray, int]:
    """The covariance and the number of clusters, from the `influence` (rows, parameters) of each row of the game."""
    weights = np.ones(len(lines.rows)) if lines.weights is None else lines.weights
    assert lines.clusters is not None
    if (count := int(np.count_nonzero(np.bincount(lines.clusters, weights)))) < 2:
        raise InvalidInput("clustered standard errors need at least two clusters, and the panel has one")
    shape = lines.clusters.max() + 1, len(influence)
    totals = sparse.coo_array((weights, (lines.clusters, lines.rows)), shape) @ influence
    return totals.T @ totals * count / (count - 1), count
