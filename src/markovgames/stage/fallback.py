"""Slow solvers for the rare stage game whose compiled answer fails its check: SciPy's, and an exact simplex method."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import numpy as np
from scipy import sparse
from scipy.optimize import linprog, nnls

from markovgames.runtime.compilation import kernel
from markovgames.stage.lp.selection import LinearRule
from markovgames.stage.matrix_game import Stage, check_answer
from markovgames.stage.solve import Rule, excess_regret

_TIGHTEST = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
_LARGEST_EXACT = 1500  # constraints × joint actions, which take up to about a second


@kernel
def _check(stage: Stage, size: int) -> float:
    return excess_regret(stage, size) if check_answer(stage, size) else np.inf


def solve_by_fallback(stage: Stage, rule: Rule) -> int:
    """Write the best correlated equilibrium found into `stage`, and return its size."""
    joints = int(np.prod(stage.counts))

    def write(answer: np.ndarray) -> int:
        support = np.flatnonzero(answer > 0)
        stage.joints[: len(support)], stage.probabilities[: len(support)] = (
            support,
            answer[support] / answer[support].sum(),
        )
        return len(support)

    best, least = np.full(joints, 1 / joints), np.inf
    for answer in _candidates(stage.payoffs[: len(stage.counts), :joints], stage, rule):
        if (excess := _check(stage, write(answer))) < least:
            best, least = answer, excess
        if least <= 1:
            break
    return write(best)


def _deviations(payoffs: np.ndarray, counts: np.ndarray, swaps: bool) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each player and action: the player, and by joint action its signal and what it gains by that action."""
    for player, own in enumerate(np.unravel_index(np.arange(payoffs.shape[1]), counts)):
        table = payoffs[player].reshape(counts)
        for action in range(counts[player]):
            yield player, own * swaps, (table.take([action], axis=player) - table).ravel()


def _incentive_constraints(payoffs: np.ndarray, counts: np.ndarray, swaps: bool) -> sparse.csr_array:
    """(constraints, joint actions): each deviation's gain, as a share of that player's spread."""
    blocks = [
        sparse.csr_array((gains / (np.ptp(payoffs[player]) or 1.0), (signals, np.arange(len(gains)))))
        for player, signals, gains in _deviations(payoffs, counts, swaps)
    ]
    return sparse.vstack(blocks, format="csr")


def _candidates(payoffs: np.ndarray, stage: Stage, rule: Rule) -> Iterator[np.ndarray]:
    """Answers from ever more forgiving formulations. The last ones give up the selection for feasibility."""
    joints, constraints = payoffs.shape[1], _incentive_constraints(payoffs, stage.counts, stage.swaps)
    if isinstance(rule, LinearRule):
        egalitarian = payoffs + (rule.offsets - rule.offsets.min())[:, None]
        floors = egalitarian if rule.egalitarian else (rule.weights @ payoffs)[None]
        scaled = (floors - floors.max(axis=1).min()) / (np.ptp(floors, axis=1).max() or 1.0)
        # HiGHS drops coefficients below 1e-9 and allows violations of 1e-10; magnified rows shrink both.
        for magnification in (1e3, 1e6, 1.0):
            yield from _maximise_least(scaled, magnification * constraints)
    else:
        floors = -np.eye(joints)  # the least peak of probability stands in for the least sum of squares
        normals = np.hstack([constraints.toarray().T, floors])
        with suppress(RuntimeError):  # out of iterations
            yield 1 - normals @ nnls(normals, np.ones(joints), maxiter=100 * normals.shape[1])[0]
    # Fractions are slow, so they go first only where they keep the selection.
    is_small = (constraints.shape[0] + len(floors)) * joints <= _LARGEST_EXACT
    if is_small and isinstance(rule, LinearRule):
        yield maximise_exactly(floors, payoffs, stage.counts, stage.swaps)
    for magnification in (1e6, 1e3, 1.0):
        yield from _maximise_least(-magnification * constraints, sparse.csr_array((0, joints)))
    if is_small and not isinstance(rule, LinearRule):
        yield maximise_exactly(floors, payoffs, stage.counts, stage.swaps)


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


def maximise_exactly(floors: np.ndarray, payoffs: np.ndarray, counts: np.ndarray, swaps: bool) -> np.ndarray:
    """The same in fractions, by Bland's rule, for payoffs of so many sizes that no tolerance suits them all.

    With positive floors, it maximises t ≤ floors·x over equilibria x that sum to at most 1, so it can start from 0.
    """
    exact, joints = np.vectorize(Fraction, otypes=[object]), payoffs.shape[1]
    deviations = _deviations(exact(payoffs), counts, swaps)
    rows = [[*gains * (signals == signal), 0, 0] for _, signals, gains in deviations for signal in np.unique(signals)]
    rows += [[*floor, 1, 0] for floor in Fraction(floors.min()) - 1 - exact(floors)]
    # Each row is a basic variable: its last entry less the others times the nonbasic ones. The last row is t's gain.
    table = exact(np.array([*rows, [1] * joints + [0, 1], [0] * joints + [-1, 0]], object))
    nonbasic, basic = list(range(joints + 1)), list(range(joints + 1, joints + len(table)))
    while improving := [column for column in range(joints + 1) if table[-1, column] < 0]:
        column = min(improving, key=nonbasic.__getitem__)
        blocking = (row for row in range(len(basic)) if table[row, column] > 0)
        row = min(blocking, key=lambda row: (table[row, -1] / table[row, column], basic[row]))
        pivot, factors = table[row, column], table[:, column].copy()
        table[:, column], table[row, column], factors[row] = 0, 1, 0
        table[row] /= pivot
        table -= np.outer(factors, table[row])
        basic[row], nonbasic[column] = nonbasic[column], basic[row]
    return np.bincount(basic, table[:-1, -1].astype(float), joints)[:joints]
