"""`markovgames circuit`"""

from collections import Counter
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Any

import typer

import markovgames as mg
from markovgames.cli import options, output
from markovgames.cli.terminal import note, with_progress

if TYPE_CHECKING:
    from markovgames.hardness import CircuitSolution, CompiledCircuit
    from markovgames.model.summary import Summary

_GATE_WIDTH = 72


def circuit(
    circuit_file: Annotated[
        Path, typer.Argument(metavar="FILE", help="One gate a line, such as z = a - k/4.", show_default=False)
    ],
    eps: Annotated[float, typer.Option(help="The largest error of any gate.")] = 0.01,
    players: Annotated[str, typer.Option(metavar="two|per-state", help="Two players, or one for each state.")] = "two",
    discount: Annotated[float, typer.Option(help="The game's discount: at least 0.5, and below 1.")] = 0.5,
    method: Annotated[str | None, typer.Option(help="As for solve. With two players, mip by default.")] = None,
    time_limit: Annotated[float | None, typer.Option(metavar="SECONDS", help="For solving. 60 by default.")] = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the game, before solving it.")] = None,
    no_solve: Annotated[bool, typer.Option("--no-solve", help="Only compile.")] = False,
    as_json: options.AsJson = False,
    show: Annotated[int, typer.Option(min=0, help="The most wires to list in the summary.")] = 20,
) -> None:
    """Compile a generalized circuit to a game, solve that, and decode and check the wires' values."""
    from markovgames.formats.files import check_destination

    if out:
        options.refuse_overwriting(out, circuit_file)
        check_destination(out)

    def work() -> str:
        source = mg.hardness.Circuit.load(circuit_file)
        compiled = mg.hardness.compile_circuit(source, eps, players=players.lower(), discount=discount)
        if out:
            compiled.game.save(out)
            note(f"saved the game to {out}")
        solved = None if no_solve else compiled.solve(method=method, time_limit=time_limit, seed=seed)
        if as_json:
            return output.json_text(_document(compiled, solved))
        return output.summary_text(_summary(compiled, solved, show))

    print(with_progress(work))


def _summary(compiled: "CompiledCircuit", solved: "CircuitSolution | None", show: int) -> "Summary":
    from markovgames.model.summary import Summary, left_out
    from markovgames.model.words import counted, game_line

    circuit = compiled.circuit
    kinds = Counter(type(gate).__name__.lower() for gate in circuit.gates)
    facts = [
        ("Circuit", ", ".join(counted(count, kind) for kind, count in kinds.most_common())),
        ("Game", f"{game_line(compiled.game)}, turn-based"),
        ("Needs", f"a gap of at most {compiled.eps:.3g} in every state, for gates within {compiled.circuit_eps:g}"),
    ]
    if solved is None:
        return Summary(facts)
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
    return Summary(facts, [[("wire", "value", "error", "gate"), *rows]], left_out(len(circuit), show, "wire"))


def _document(compiled: "CompiledCircuit", solved: "CircuitSolution | None") -> dict[str, Any]:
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
