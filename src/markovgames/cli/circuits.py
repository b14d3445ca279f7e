"""What `markovgames circuit` prints."""

from collections import Counter
from textwrap import shorten
from typing import Any

from markovgames.hardness import CircuitSolution, CompiledCircuit
from markovgames.model.words import columns, counted, game_line

_GATE_WIDTH = 72


def summary(compiled: CompiledCircuit, solved: CircuitSolution | None, show: int) -> str:
    circuit = compiled.circuit
    kinds = Counter(type(gate).__name__.lower() for gate in circuit.gates)
    facts = [
        ("Circuit", ", ".join(counted(count, kind) for kind, count in kinds.most_common())),
        ("Game", f"{game_line(compiled.game)}, turn-based"),
        ("Needs", f"a gap of at most {compiled.eps:.3g} in every state, for gates within {compiled.circuit_eps:g}"),
    ]
    if solved is None:
        return columns(facts)
    equilibrium = solved.equilibrium
    certificate = equilibrium.certificate
    facts += [
        ("Policy", f"{equilibrium.policy.describe()}, by {equilibrium.method}"),
        ("Nash gap", f"{certificate.perfect_gap:.3g} from the worst state ({certificate.gap_kind})"),
        ("Check", f"every gate holds; the largest error is {solved.error:.3g}"),
    ]
    rows = [
        (
            gate.output,
            f"{solved.values[gate.output]:.6f}",
            f"{solved.errors[gate.output]:.2g}",
            shorten(str(gate), _GATE_WIDTH, placeholder=" ..."),
        )
        for gate in circuit.gates[:show]
    ]
    table = f"\n\n{columns([('wire', 'value', 'error', 'gate'), *rows])}" if rows else ""
    hidden = len(circuit) - len(rows)
    return (
        columns(facts) + table + (f"\n... and {counted(hidden, 'more wire')}; see --show and --json" if hidden else "")
    )


def document(compiled: CompiledCircuit, solved: CircuitSolution | None) -> dict[str, Any]:
    facts = {
        "gates": len(compiled.circuit),
        "eps": compiled.circuit_eps,
        "game": compiled.game.to_dict(),
        "game_eps": compiled.eps,
    }
    if solved is None:
        return facts
    certificate = solved.equilibrium.certificate
    return facts | {
        "method": solved.equilibrium.method,
        "gap_kind": certificate.gap_kind,
        "gap": certificate.gap,
        "perfect_gap": certificate.perfect_gap,
        "error": solved.error,
        "values": solved.values,
        "errors": solved.errors,
    }
