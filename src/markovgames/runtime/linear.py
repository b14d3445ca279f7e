"""Sparse systems (I − P)x = b by SciPy, for P ≥ 0 with row sums of at most 1. Callers check the residual."""

from typing import Any

import numpy as np
from scipy import sparse

_KRYLOV_STEPS, _ROUNDS = 50, 12
_FLOOR = 2.0**-49


class LibrarySolver:
    """BiCGSTAB while that converges, as it does where play mixes fast, and from then on LU, which suits the rest."""

    def __init__(self) -> None:
        self._uses_krylov = True

    @property
    def has_factors(self) -> bool:
        return not self._uses_krylov

    def set_moves(self, moves: sparse.csr_array) -> None:
        self._moves, self._system = moves, sparse.eye_array(moves.shape[0], format="csr") - moves
        self._factors: Any = None

    def solve(self, source: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """Aims at a residual that is rounding in each state's own terms. All NaN if the system is singular."""
        from scipy.sparse.linalg import bicgstab, splu

        sums = guess.copy()
        with np.errstate(all="ignore"):
            for _ in range(_ROUNDS * self._uses_krylov):
                residual = source - self._system @ sums
                noise = _FLOOR * (abs(source) + abs(sums) + self._moves @ abs(sums)) + 1e-300
                if not (is_open := abs(residual) > noise).any():
                    return sums
                # The noise of large sums must not reach small ones.
                residual *= is_open | (noise <= noise[is_open].max())
                scale = abs(residual).max()
                rtol = np.clip(noise[is_open].min() / scale / 8, 1e-9, 1e-2)
                step = bicgstab(self._system, residual / scale, rtol=rtol, maxiter=_KRYLOV_STEPS)[0]
                if not abs(residual / scale - self._system @ step).max() < 0.03:
                    break
                sums += scale * step
            self._uses_krylov = False
            try:  # without pivoting, the factors keep their signs and small sums their digits
                self._factors = self._factors or splu(
                    self._system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
                )
            except RuntimeError:
                return np.full(len(source), np.nan)
            return self._factors.solve(source)
