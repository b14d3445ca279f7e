"""A generalized circuit: gates that may form cycles, so that it is a fixed-point problem and not a computation."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidInput, TooLarge
from markovgames.hardness.gates import Comparison, Gate, InvalidCircuit, quoted
from markovgames.hardness.parser import parse_gates
from markovgames.model.runs import run_of
from markovgames.model.validation import Faults, as_numbers
from markovgames.runtime.memory import require_memory

_BYTES_PER_CHARACTER = 150


class GateTests(NamedTuple):
    """One affine test for each wire: T = coefficients @ values − thresholds.

    The gate of wire z holds exactly when z > 0 implies T ≤ 0, and z < 1 implies T ≥ 0.
    """

    wires: tuple[str, ...]
    coefficients: sparse.csr_array  # (wires, wires), with no stored zeros
    thresholds: np.ndarray  # (wires,)


class Circuit:
    """Gates in any order, with cycles, self-inputs and any fan-out. Each wire is the output of exactly one.

    `lines` gives each gate's line in a file, for error messages.
    """

    def __init__(self, gates: Iterable[Gate], *, lines: Sequence[int] | None = None) -> None:
        if isinstance(gates, str):
            raise InvalidCircuit("Circuit takes a list of gates; use Circuit.parse for text, Circuit.load for a file")
        self.gates = tuple(gates)
        self._lines = lines
        if not self.gates:
            raise InvalidCircuit("a circuit needs at least one gate, such as a = 0.5")
        for index, gate in enumerate(self.gates):
            if not isinstance(gate, Gate):
                raise InvalidCircuit(
                    f"{self._place(index)}: expected a Sum, Comparison or Assignment, not {quoted(gate)}"
                )
        self.wires = tuple(gate.output for gate in self.gates)
        self._compares = np.array([isinstance(gate, Comparison) for gate in self.gates])
        self._weights, self._constants = self._connect()

    @classmethod
    def parse(cls, text: str) -> "Circuit":
        """From one gate a line, such as `a = 0.5`, `z = 0.75*a - k/4` and `k = z < a`, with `#` comments."""
        if not isinstance(text, str):
            raise InvalidCircuit(f"expected text, not {type(text).__name__}; use Circuit.load for a file")
        require_memory(_BYTES_PER_CHARACTER * len(text), "reading this circuit", "use a smaller one")
        gates, lines = parse_gates(text)
        return cls(gates, lines=lines)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Circuit":
        """From a file in the text form."""
        from markovgames.formats.text import read_text

        try:
            with Path(path).expanduser().open("rb") as file:
                return cls.parse(read_text(file))
        except TooLarge:
            raise
        except InvalidInput as cause:
            raise InvalidCircuit(*(f"{path}: {fault}" for fault in cause.faults)) from None

    @property
    def largest_weight(self) -> float:
        """W: the most that the sizes of one sum's weights and constant add up to, and at least 1."""
        totals = abs(self._weights).sum(axis=1) + abs(self._constants)
        return float(totals[~self._compares].max(initial=1))

    @property
    def tests(self) -> GateTests:
        """Output less signal for a sum or an assignment, and left less right for a comparison."""
        outputs = sparse.diags_array(1.0 - self._compares, format="csr")
        return GateTests(self.wires, outputs - self._weights, self._constants.copy())

    def errors(self, values: Mapping[str, float]) -> dict[str, float]:
        """For each gate, by its output, the least ε within which `values` satisfies it."""
        outputs = self.as_array(values)
        signals = self._weights @ outputs + self._constants
        # A comparison is excused by a near tie, or else by an output near the right end.
        compared = np.minimum(abs(signals), np.where(signals > 0, 1 - outputs, outputs))
        errors = np.where(self._compares, compared, abs(outputs - signals.clip(0, 1)))
        return dict(zip(self.wires, errors.tolist(), strict=True))

    def as_array(self, values: Mapping[str, float]) -> np.ndarray:
        """{wire: value} in the order of `wires`, checked."""
        if not isinstance(values, Mapping):
            raise InvalidInput(f"expected the wires' values as {{wire: value}}, not {type(values).__name__}")
        faults = Faults(InvalidInput)
        faults.add([wire for wire in self.wires if wire not in values], lambda wire: f"no value for {quoted(wire)}")
        faults.raise_any()
        array = as_numbers([values[wire] for wire in self.wires], "the wires' values", InvalidInput)
        if array.ndim != 1:
            raise InvalidInput("each wire's value must be one number")
        faults.add_where(
            ~((array >= 0) & (array <= 1)),
            lambda wire: f"the value of {quoted(self.wires[wire])} must be in [0, 1], not {array[wire]}",
        )
        faults.raise_any()
        return array

    def _connect(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The gates' signals, as (wires, wires) weights and (wires,) constants."""
        gate_of: dict[str, int] = {}
        repeated = [index for index, wire in enumerate(self.wires) if gate_of.setdefault(wire, index) != index]
        inputs: list[str] = []
        weights: list[float] = []
        starts, constants = [0], []
        for gate in self.gates:
            terms, constant = gate.signal()
            inputs += terms.keys()
            weights += terms.values()
            constants.append(constant)
            starts.append(len(inputs))
        sources = np.array([gate_of.get(wire, -1) for wire in inputs], np.int64)

        def defined_twice(index: int) -> str:
            wire = self.wires[index]
            return f"{self._place(index)}: the wire {quoted(wire)} is already defined at {self._place(gate_of[wire])}"

        def undefined(entry: int) -> str:
            return f"{self._place(run_of(np.array(starts), entry))}: no gate defines the wire {quoted(inputs[entry])}"

        faults = Faults(InvalidCircuit)
        faults.add(repeated, defined_twice)
        faults.add_where(sources < 0, undefined)
        faults.raise_any()
        shape = len(self.wires), len(self.wires)
        return sparse.csr_array((np.array(weights, float), sources, starts), shape), np.array(constants, float)

    def _place(self, index: int) -> str:
        return f"line {self._lines[index]}" if self._lines else f"gates[{index}]"

    def __len__(self) -> int:
        return len(self.gates)

    def __str__(self) -> str:
        """The text form, which `parse` reads back exactly."""
        return "\n".join(map(str, self.gates))

    def __repr__(self) -> str:
        return f"Circuit(gates={len(self)})"


def require_circuit(circuit: object) -> None:
    if not isinstance(circuit, Circuit):
        raise InvalidCircuit(f"expected a Circuit, not {type(circuit).__name__}; build one with Circuit.parse(text)")
