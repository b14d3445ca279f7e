from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from markovgames.hardness import Assignment, Circuit, Comparison, InvalidCircuit, Sum, random_circuit
from sample_games import seeds

PIECES = [*"abz=<>+-*/#(),. \t\n\r\0é", "0.5", "1e999", "1e-999", "0", "2", "a = ", "z = ", "nan", "__import__"]


def test_the_text_form():
    gates = Circuit.parse("# any order\nk = z > 0.5\n\nz = -a/4 + 2*k*0.5 + a  # note\r\na=1/2").gates
    assert gates == (Comparison("k", 0.5, "z"), Sum("z", {"a": 0.75, "k": 1}), Assignment("a", 0.5))


@given(seeds)
def test_a_circuit_reads_back_from_its_text(seed):
    circuit = random_circuit(10, seed=seed)
    assert Circuit.parse(str(circuit)).gates == circuit.gates


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("z = a +", "expected a wire or a number"),
        ("z = b", "no gate defines the wire 'b'"),
        ("a = 1", "the wire 'a' is already defined at line 1"),
        ("z = a * a", "no gate multiplies two wires"),
        ("z = 1.5", "must be in \\[0, 1\\]"),
        ("z = a / 0", "division by zero"),
        ("z = 2*a < a", "one wire or one number"),
        ("z = exit(1)", "but found '\\('"),
    ],
)
def test_a_fault_gets_its_line(line, message):
    with pytest.raises(InvalidCircuit, match=f"^line 3: .*{message}"):
        Circuit.parse(f"a = 0.5\n\n{line}")


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join), st.sampled_from(["", "z = a", "z = 0.5*"]))
def test_any_text_is_read_or_refused(text, opening):
    with suppress(InvalidCircuit):
        circuit = Circuit.parse(f"a = 0.5\n{opening}{text}")
        assert Circuit.parse(str(circuit)).gates == circuit.gates
