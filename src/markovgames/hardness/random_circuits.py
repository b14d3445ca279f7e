"""Seeded circuits for tests and benchmarks."""

import numpy as np

from markovgames.hardness.circuit import Circuit
from markovgames.hardness.gates import Assignment, Comparison, Gate, Sum
from markovgames.model.validation import as_whole_number
from markovgames.runtime.memory import require_memory

_SUMS, _COMPARISONS = 0.6, 0.25
_BYTES_PER_GATE = 1_000


def random_circuit(gates: int, *, seed: int = 0) -> Circuit:
    """About 60% sums, 25% comparisons and 15% assignments, with inputs drawn from all wires, so full of cycles.

    A sum has one weight in [0, 1] and one in [-1, 1].
    """
    count = as_whole_number(gates, "gates", 2)
    require_memory(_BYTES_PER_GATE * count, f"a circuit of {count:,} gates", "use fewer")
    rng = np.random.default_rng(as_whole_number(seed, "seed", 0))
    firsts = rng.integers(count, size=count)
    seconds = (firsts + rng.integers(1, count, size=count)) % count
    draws = zip(firsts.tolist(), seconds.tolist(), *rng.random((3, count)).tolist(), strict=True)
    made: list[Gate] = []
    for output, (first, second, kind, one, other) in enumerate(draws):
        if kind < _SUMS:
            made.append(Sum(f"x{output}", {f"x{first}": one, f"x{second}": 2 * other - 1}))
        elif kind < _SUMS + _COMPARISONS:
            made.append(Comparison(f"x{output}", f"x{first}", f"x{second}"))
        else:
            made.append(Assignment(f"x{output}", one))
    return Circuit(made)
