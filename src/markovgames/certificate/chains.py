"""The Markov chain that one step of a policy induces, and its discounted sums."""

import numpy as np
from scipy import sparse

from markovgames.model.graph import successors_first
from markovgames.model.runs import frozen
from markovgames.model.spaces import Spaces
from markovgames.runtime.compilation import kernel

_LARGEST_DENSE = 200
_KRYLOV_STEPS, _DENSE_ROUNDS = 40, 40
_FLOOR = 2.0**-50
_FAR_SMALLER = 1e3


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


def noise_scale(sizes: np.ndarray, largest: np.ndarray | float, least: np.ndarray | float) -> np.ndarray:
    """What rounding is measured against: the `largest` size, except in states whose own `sizes` are far smaller."""
    return np.minimum(largest, _FAR_SMALLER * np.maximum(sizes, least))


def discounted_sums(
    chain: sparse.csr_array,
    discount: float,
    source: np.ndarray,
    guess: np.ndarray,
    tolerance: float = 0.0,
    least: float = np.inf,
) -> np.ndarray:
    """Solve x = source + discount · chain · x, until each residual is within `tolerance` or mere rounding.

    Rounding is that of the state's own terms, down to the size `least`. Each round corrects only the residuals that are
    more than that, so the noise of large sums never reaches small ones.

    Large chains use BiCGSTAB, preconditioned by a Gauss–Seidel sweep with successors first. That sweep alone solves
    the acyclic parts, on which Krylov methods crawl, and repeating it always converges. Nothing fills in, as LU would.
    """
    size = len(source)
    if size <= _LARGEST_DENSE:
        moves = discount * chain.toarray()
        system = np.eye(size) - moves
        sums = np.linalg.solve(system, source)
        if _FAR_SMALLER * max(abs(sums).min(), least) >= abs(sums).max():
            return sums
        for _ in range(_DENSE_ROUNDS):
            residual = _significant(moves, source, sums, _FLOOR, 0.0, least)[0]
            if not residual.any():
                break
            sums += np.linalg.solve(system, residual)
        return sums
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

    operator = LinearOperator(chain.shape, lambda sums: sums - chain @ sums, dtype=float)
    preconditioner = LinearOperator(chain.shape, lambda source: swept(source, np.zeros(size)), dtype=float)
    source = source[order]
    sums = swept(source, guess[order])
    floor, sweeps, previous = _FLOOR, _KRYLOV_STEPS, np.inf
    while True:
        residual, wanted = _significant(chain, source, sums, floor, tolerance, least)
        error = abs(residual).max()
        if error == 0:
            return sums[rank]
        if previous / 2 < error < 1e3 * wanted:  # long rows round more
            floor, previous = 4 * floor, np.inf
            continue
        previous = error
        with np.errstate(all="ignore"):
            rtol = max(1e-10, wanted / error / 4)
            step, _ = bicgstab(operator, residual / error, rtol=rtol, maxiter=sweeps, M=preconditioner)
            trial = swept(source, sums + error * step)
            improved = abs(_significant(chain, source, trial, floor, tolerance, least)[0]).max() < error / 2
        if improved:
            sums = trial
        else:
            for _ in range(sweeps):
                swept(source, sums)
            sweeps *= 2


def _significant(
    moves: np.ndarray | sparse.csr_array,
    source: np.ndarray,
    sums: np.ndarray,
    floor: float,
    tolerance: float,
    least: float,
) -> tuple[np.ndarray, float]:
    """The residual to correct, which is 0 once every state has its due; and what is due where it is worst.

    States whose own noise is more than that get 0.
    """
    residual, sizes = source + moves @ sums - sums, abs(sums)
    if _FAR_SMALLER * max(sizes.min(), least) < (largest := sizes.max()):
        sizes += abs(source) + moves @ sizes
    due = np.maximum(tolerance, floor * noise_scale(sizes, largest, least))
    excess = abs(residual) * (abs(residual) > due)
    wanted = due[worst := excess.argmax()]
    return residual * ((excess > 0) | (due <= wanted)) * (excess[worst] > 0), float(wanted)
