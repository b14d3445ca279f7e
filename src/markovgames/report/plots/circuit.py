"""A generalized circuit beside the game that it compiles to."""

import re
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.sparse.csgraph import breadth_first_order

from markovgames.errors import InvalidInput
from markovgames.hardness import CircuitSolution, CompiledCircuit
from markovgames.report.plots.axes import WIDTH, colours, set_title
from markovgames.report.plots.graph import colour_by_mover, next_states
from markovgames.report.plots.network import MOST_NODES, draw_network

_MOST_GATES = MOST_NODES // 4  # a gate has up to four states
_DECIMAL = re.compile(r"\d+\.\d+(e[-+]\d+)?")


def plot_circuit(compiled: CompiledCircuit | CircuitSolution, *, ax: Sequence[Axes] | None = None) -> tuple[Axes, Axes]:
    """A compiled circuit's gates on the first of two axes, and its game's states on the second.

    A solved one also shows each wire's value, which is the probability of action 1 in the wire's state. Of a large
    circuit it shows 7 connected gates.
    """
    solved = compiled if isinstance(compiled, CircuitSolution) else None
    compiled = compiled.compiled if isinstance(compiled, CircuitSolution) else compiled
    if not isinstance(compiled, CompiledCircuit):
        raise InvalidInput(f"expected the result of compile_circuit or of its solve, not {type(compiled).__name__}")
    left, right = _two_axes(ax)
    _draw_game(right, compiled, solved, _draw_gates(left, compiled, solved))
    return left, right


def _two_axes(ax: Sequence[Axes] | None) -> Sequence[Axes]:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(1, 2, figsize=(1.8 * WIDTH, 5.5), width_ratios=[2, 3], layout="constrained")[1]
    if isinstance(ax, Axes) or len(ax) != 2:
        raise InvalidInput("ax must be two axes, one for the circuit and one for its game")
    return ax


def _draw_gates(ax: Axes, compiled: CompiledCircuit, solved: CircuitSolution | None) -> list[int]:
    """Returns the gates drawn."""
    circuit = compiled.circuit
    shown = _connected_gates(compiled)
    gates = [circuit.gates[index] for index in shown]
    weights = np.array([[reader.signal()[0].get(gate.output, 0.0) for reader in gates] for gate in gates])
    labels = [_DECIMAL.sub(lambda number: f"{float(number[0]):.3g}", str(gate)) for gate in gates]
    if solved:
        labels = [f"{label}\n→ {solved.values[gate.output]:.3g}" for label, gate in zip(labels, gates, strict=True)]
    draw_network(ax, weights, labels, colours(3)[[2] * len(gates)], numbered=False)
    part = f"{len(gates)} of {len(circuit):,} gates; " if len(gates) < len(circuit) else ""
    set_title(ax, "Circuit", f"{part}a dashed input counts negatively")
    return shown


def _connected_gates(compiled: CompiledCircuit) -> list[int]:
    if len(compiled.circuit) <= _MOST_GATES:
        return list(range(len(compiled.circuit)))
    links = abs(compiled.circuit.tests.coefficients)
    return sorted(breadth_first_order(links, len(compiled.circuit) - 1, False, False)[:_MOST_GATES].tolist())


def _draw_game(ax: Axes, compiled: CompiledCircuit, solved: CircuitSolution | None, gates: list[int]) -> None:
    """States run through the wires, then their complements, then a helper for each of both, then the sink."""
    game, originals = compiled.game, len(compiled.circuit)
    count = game.num_states // 2
    helpers = (next_states(game, None, count + wire, 0).indices for wire in gates)
    read = {int(wire) for successors in helpers for wire in successors if originals <= wire < count}
    wires = np.array([*gates, *sorted(read)[: MOST_NODES // 2 - len(gates)]])
    nodes = np.concatenate([wires, count + wires])
    chances = np.array([next_states(game, None, state, 0)[:, nodes].toarray()[0] for state in nodes])
    labels = [str(game.states[state]) for state in nodes]
    if solved:
        joints = (solved.equilibrium.policy.joint(state).ravel() for state in nodes)
        labels = [f"{label}\n→ {joint[1]:.3g}" for label, joint in zip(labels, joints, strict=True)]
    draw_network(ax, chances, labels, colour_by_mover(ax, game, nodes), numbered=False)
    remark = f"{len(nodes)} of {game.num_states:,} states; moves to the sink are left out"
    set_title(ax, "Its game, with each state's probability of action 1" if solved else "Its game", remark)
