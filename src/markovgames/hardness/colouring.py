"""The valid colouring, which lets one player read every gate's test.

The reader of a test must earn the sign of u's coefficient when wire u plays 1. With one reader for all tests there is
one such reward for each wire, its colour, and two tests may demand opposite ones.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames.hardness.circuit import Circuit, GateTests, require_circuit
from markovgames.hardness.gates import quoted
from markovgames.model.runs import run_of


class Conflict(NamedTuple):
    """The test of `gate` demands the colour `demand` of `wire`, which has the other. `rival` demands that one."""

    wire: str
    gate: str
    demand: int
    rival: str | None

    def __str__(self) -> str:
        other = f"the gate of {quoted(self.rival)} demands" if self.rival else "its colour is"
        return (
            f"wire {quoted(self.wire)}: the gate of {quoted(self.gate)} demands the reward {self.demand:+d}, "
            f"but {other} {-self.demand:+d}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Colouring:
    """Tests, and for each of their wires a colour: what player B earns when that wire plays 1."""

    tests: GateTests
    colours: np.ndarray  # (wires,) each 1 or -1

    def conflict(self) -> Conflict | None:
        """The first demand that the colours do not meet, or None if the colouring is valid."""
        wires, coefficients, _ = self.tests
        demands = np.sign(coefficients.data)
        unmet = demands != self.colours[coefficients.indices]
        if not unmet.any():
            return None
        entry = int(unmet.argmax())
        wire = coefficients.indices[entry]
        opposed = np.flatnonzero((coefficients.indices == wire) & (demands != demands[entry]))
        rival = wires[run_of(coefficients.indptr, opposed[0])] if len(opposed) else None
        return Conflict(wires[wire], wires[run_of(coefficients.indptr, entry)], int(demands[entry]), rival)

    def __repr__(self) -> str:
        return f"Colouring(wires={len(self.colours)}: {self.conflict() or 'valid'})"


def colour_circuit(circuit: Circuit, *, complements: bool = True) -> Colouring:
    """A valid colouring: complement wires make every coefficient positive, and then every colour is 1.

    Without `complements`, each wire takes the colour that most of its tests demand, which is seldom valid.
    """
    require_circuit(circuit)
    tests = _with_complements(circuit.tests) if complements else circuit.tests
    votes = tests.coefficients.sign().sum(axis=0)
    return Colouring(tests, np.where(votes < 0, -1, 1))


def _with_complements(tests: GateTests) -> GateTests:
    """Give each wire u with a negative coefficient a wire ~u with test ~u + u − 1, and write −k·u as k·~u − k."""
    positive, negative = tests.coefficients.maximum(0), (-tests.coefficients).maximum(0)
    for part in (positive, negative):
        part.eliminate_zeros()
    negated = np.flatnonzero(negative.sum(axis=0))
    originals = sparse.eye_array(len(tests.wires), format="csr")[negated]
    blocks = [[positive, negative[:, negated]], [originals, sparse.eye_array(len(negated), format="csr")]]
    return GateTests(
        (*tests.wires, *(f"~{tests.wires[wire]}" for wire in negated.tolist())),
        sparse.block_array(blocks, format="csr"),
        np.concatenate([tests.thresholds + negative.sum(axis=1), np.ones(len(negated))]),
    )
