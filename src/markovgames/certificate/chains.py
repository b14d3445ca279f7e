"""The Markov chain that one step of a policy induces, and its discounted sums."""

import numpy as np
from scipy import sparse

from markovgames.model.graph import successors_first
from markovgames.model.runs import frozen
from markovgames.model.spaces import Spaces
from markovgames.runtime.compilation import kernel

_LARGEST_DENSE = 200
_KRYLOV_STEPS = 40


def row_weights(spaces: Spaces, starts: np.ndarray, joints: np.ndarray, probabilities: np.ndarray) -> sparse.csr_array:
    """(states, rows) the chance of playing each row. Times the transitions, it is the chain."""
    rows = joints + np.repeat(spaces.row_starts[:-1], np.diff(starts))
    return sparse.csr_array(
        (probabilities, rows.astype(np.int32), starts.astype(np.int32)), (spaces.num_states, spaces.num_rows)
    )


@kernel
def _gauss_seidel(
    starts: np.ndarray, successors: np.ndarray, weights: np.ndarray, source: np.ndarray, sums: np.ndarray
) -> None:
    for state in range(len(sums)):
        total, staying = source[state], 0.0
        for entry in range(starts[state], starts[state + 1]):
            if successors[entry] == state:
                staying += weights[entry]
            else:
                total += weights[entry] * sums[successors[entry]]
        sums[state] = total / (1 - staying)


def discounted_sums(
    chain: sparse.csr_array, discount: float, source: np.ndarray, guess: np.ndarray, tolerance: float = 0.0
) -> np.ndarray:
    """Solve x = source + discount · chain · x, until the residual is within `tolerance` or mere rounding.

    Large chains use BiCGSTAB, preconditioned by a Gauss–Seidel sweep with successors first. That sweep alone solves
    the acyclic parts, on which Krylov methods crawl, and repeating it always converges. Nothing fills in, as LU would.
    """
    size = len(source)
    if size <= _LARGEST_DENSE:
        return np.linalg.solve(np.eye(size) - discount * chain.toarray(), source)
    from scipy.sparse.linalg import LinearOperator, bicgstab

    order = successors_first(chain.indptr, chain.indices)
    rank = np.empty(size, np.int32)
    rank[order] = np.arange(size)
    chain = chain[order]
    chain = sparse.csr_array((discount * chain.data, rank[chain.indices], chain.indptr.astype(np.int32)), chain.shape)
    arrays = frozen(chain.indptr.view(np.uint32)), frozen(chain.indices.view(np.uint32)), chain.data

    def swept(source: np.ndarray, sums: np.ndarray) -> np.ndarray:
        _gauss_seidel(*arrays, source, sums)
        return sums

    system = LinearOperator(chain.shape, lambda sums: sums - chain @ sums, dtype=float)
    preconditioner = LinearOperator(chain.shape, lambda source: swept(source, np.zeros(size)), dtype=float)
    source = source[order]
    sums = swept(source, guess[order])
    floor, sweeps, previous = 2.0**-50, _KRYLOV_STEPS, np.inf
    while True:
        residual = source - system @ sums
        error = abs(residual).max()
        floor *= 4 if previous / 2 < error < 1e3 * floor * abs(sums).max() else 1  # long rows round more
        wanted = max(tolerance, floor * abs(sums).max())
        if error <= wanted:
            return sums[rank]
        previous = error
        with np.errstate(all="ignore"):
            step, _ = bicgstab(
                system,
                residual / error,
                rtol=max(1e-10, wanted / error / 4),
                maxiter=sweeps,
                M=preconditioner,
            )
            trial = swept(source, sums + error * step)
            improved = abs(source - system @ trial).max() < error / 2
        if improved:
            sums = trial
        else:
            for _ in range(sweeps):
                swept(source, sums)
            sweeps *= 2
