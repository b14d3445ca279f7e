"""The proof that stationary equilibria are PPAD-hard, as a compiler from generalized circuits to two-player games."""

from markovgames.hardness.bimatrix import CompiledBimatrix, compile_bimatrix
from markovgames.hardness.circuit import Circuit
from markovgames.hardness.colouring import Colouring, Conflict, colour_circuit
from markovgames.hardness.compiler import CircuitSolution, CompiledCircuit, compile_circuit
from markovgames.hardness.equivalences import as_nash, initial_eps, raise_discount, support_regret, well_supported
from markovgames.hardness.gadgets import two_player_game
from markovgames.hardness.gates import Assignment, Comparison, InvalidCircuit, Sum
from markovgames.hardness.random_circuits import random_circuit

__all__ = [
    "Assignment",
    "Circuit",
    "CircuitSolution",
    "Colouring",
    "Comparison",
    "CompiledBimatrix",
    "CompiledCircuit",
    "Conflict",
    "InvalidCircuit",
    "Sum",
    "as_nash",
    "colour_circuit",
    "compile_bimatrix",
    "compile_circuit",
    "initial_eps",
    "raise_discount",
    "random_circuit",
    "support_regret",
    "two_player_game",
    "well_supported",
]
