"""SciPy's solvers, for the rare stage game whose compiled answer fails its check."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.optimize import linprog, nnls

from markovgames.stage.linear import LinearRule
from markovgames.stage.matrix_game import Stage

_TIGHTEST = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def solve_by_fallback(stage: Stage, rule: LinearRule | None) -> int:
    """Write the best answer found into `stage`, and return its size. No `rule` means maximum Gini.

    The caller measures the answer's regrets, which count against eps like any other stage's.
    """
    joints = int(np.prod(stage.counts))
    payoffs = stage.payoffs[:, :joints]
    constraints = _incentive_constraints(payoffs, stage.counts, stage.swaps)
    best, least = np.full(joints, 1 / joints), np.inf
    enough = (stage.tolerances / np.maximum(np.ptp(payoffs, axis=1), stage.tolerances) / stage.counts).min()
    for answer in _candidates(payoffs, constraints, rule):
        answer = np.maximum(answer, 0) / np.maximum(answer, 0).sum()
        violation = (constraints @ answer).max()
        if violation < least:
            best, least = answer, violation
        if least <= enough:
            break
    support = np.flatnonzero(best)
    stage.joints[: len(support)] = support
    stage.probabilities[: len(support)] = best[support]
    return len(support)


def _incentive_constraints(payoffs: np.ndarray, counts: np.ndarray, swaps: bool) -> sparse.csr_array:
    """(constraints, joint actions): each deviation's gain, as a share of that player's spread."""
    joints = np.arange(payoffs.shape[1])
    blocks = []
    for player, own in enumerate(np.unravel_index(joints, counts)):
        table = payoffs[player].reshape(counts)
        signals = own * swaps
        for action in range(counts[player]):
            gains = (table.take([action], axis=player) - table).ravel() / (np.ptp(table) or 1.0)
            blocks.append(sparse.csr_array((gains, (signals, joints))))
    return sparse.vstack(blocks, format="csr")


def _candidates(payoffs: np.ndarray, constraints: sparse.csr_array, rule: LinearRule | None) -> Iterator[np.ndarray]:
    """Answers from ever more forgiving formulations. The last ones give up the selection for feasibility."""
    joints = payoffs.shape[1]
    if rule is None:
        normals = np.hstack([constraints.toarray().T, -np.eye(joints)])
        try:
            projection = 1 - normals @ nnls(normals, np.ones(joints), maxiter=100 * normals.shape[1])[0]
        except RuntimeError:  # out of iterations
            projection = np.zeros(joints)
        if projection.max() > 0:
            yield projection
    else:
        floors = (
            payoffs + (rule.offsets - rule.offsets.min())[:, None]
            if rule.egalitarian
            else (rule.weights @ payoffs)[None]
        )
        floors = floors - floors.max(axis=1).min()
        floors = floors / (np.ptp(floors, axis=1).max() or 1.0)
        # HiGHS drops coefficients below 1e-9 and allows violations of 1e-10; magnified rows shrink both.
        for magnification in (1e3, 1e6, 1.0):
            yield from _maximise_least(floors, magnification * constraints)
    for magnification in (1e6, 1e3, 1.0):
        yield from _maximise_least(-magnification * constraints, sparse.csr_array((0, joints)))


def _maximise_least(floors: np.ndarray | sparse.csr_array, constraints: sparse.csr_array) -> Iterator[np.ndarray]:
    """The distribution x with constraints·x ≤ 0 that maximises the least of floors·x, if HiGHS finds it."""
    joints = floors.shape[1]
    rows = sparse.block_array([[constraints, None], [-sparse.csr_array(floors), np.ones((floors.shape[0], 1))]])
    result = linprog(
        np.append(np.zeros(joints), -1.0),
        A_ub=rows,
        b_ub=np.zeros(rows.shape[0]),
        A_eq=np.append(np.ones(joints), 0.0)[None],
        b_eq=[1.0],
        bounds=[(0, None)] * joints + [(None, None)],
        method="highs-ds",
        options={**_TIGHTEST, "maxiter": 1000 + 50 * sum(rows.shape)},
    )
    if result.status == 0:
        yield result.x[:joints]
