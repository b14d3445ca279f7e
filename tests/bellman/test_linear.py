"""Each way of solving x = source + feedback · x, against NumPy's dense solver."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse import linalg

from markovgames.bellman import linear
from markovgames.bellman.chains import Chain
from markovgames.runtime import deadline
from markovgames.runtime.deadline import Deadline, OutOfTime

SIZE = 40
LIMITS = {
    "dense": {},
    "sparse LU": {"_ALWAYS_DENSE": 0, "_LARGEST_DENSE": 0},
    "iteration": {"_ALWAYS_DENSE": 0, "_LARGEST_DENSE": 0, "_MOST_FACTOR_WORK": 0},
}


@pytest.fixture(params=LIMITS)
def route(request, monkeypatch):
    """Sends a small system the way of a large one, and checks that it went there."""
    for name, limit in LIMITS[request.param].items():
        monkeypatch.setattr(linear, name, limit)
    taken = set()
    for name, module, function in [("sparse LU", linalg, "splu"), ("iteration", linear, "_iterate")]:
        real = getattr(module, function)
        monkeypatch.setattr(
            module, function, lambda *given, _=name, real=real, **named: taken.add(_) or real(*given, **named)
        )
    yield
    assert taken == {request.param} - {"dense"}


def random_chain(seed, reach):
    rng = np.random.default_rng(seed)
    successors = (np.arange(SIZE).repeat(3) + rng.integers(-reach, reach + 1, 3 * SIZE)) % SIZE
    return sparse.csr_array(
        (rng.dirichlet([1, 1, 1], SIZE).ravel(), (np.arange(SIZE).repeat(3), successors)), (SIZE, SIZE)
    )


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("reach", "discount", "signed"), [(SIZE, 0.9, False), (1, 0.999, False), (SIZE, 1.5, True)])
def test_the_solution_is_numpys(route, reach, discount, signed, transposed):
    rng, feedback = np.random.default_rng(1), discount * random_chain(0, reach)
    feedback.data *= rng.choice([-1, 1], feedback.nnz) if signed else 1
    source, system = rng.normal(size=(SIZE, 3)) * [1e-200, 0, 1e200], np.eye(SIZE) - feedback.toarray()
    expected = np.linalg.solve(system.T if transposed else system, source)
    assert_allclose(linear.factorise(feedback, Deadline(None))(source, transposed), expected, rtol=1e-6)


def test_a_singular_system_gives_no_finite_answer(route):
    cycle = sparse.csr_array(np.roll(np.eye(SIZE), 1, axis=1))
    with np.errstate(all="ignore"):
        assert not np.isfinite(linear.factorise(cycle, Deadline(None))(np.ones(SIZE))).all()


def test_iteration_stops_at_the_deadline(monkeypatch):
    monkeypatch.setattr(deadline, "working_time", itertools.count().__next__)
    with pytest.raises(OutOfTime):
        linear._iterate(0.999 * random_chain(0, 1), np.arange(SIZE) - 7.0, Deadline(1.5))


def test_plain_sweeps_take_over_when_bicgstab_diverges(monkeypatch):
    def diverge(chain, order, sums, work, wanted, most):
        sums[:] = work[0] = np.nan
        return 1

    monkeypatch.setattr(linear, "bicgstab", diverge)
    matrix, source = random_chain(0, 1), np.random.default_rng(0).normal(size=SIZE)
    runs = matrix.indptr.repeat(2)[1:].astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data
    solver = linear.ChainSolver(Chain(0.98, *runs, 1 / (1 - 0.98 * matrix.diagonal())), Deadline(None))
    sums = solver.solve(source, 1e-9)
    assert solver.mixes_slowly
    assert_allclose(sums, np.linalg.solve(np.eye(SIZE) - 0.98 * matrix.toarray(), source), atol=1e-6)
