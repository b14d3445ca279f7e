"""`compile_circuit`: a turn-based game whose stationary equilibria solve a circuit.

docs/hardness-proof.md proves the accuracies.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from markovgames.errors import InvalidInput, NotConverged, require_choice
from markovgames.hardness.circuit import Circuit, GateTests, require_circuit
from markovgames.hardness.colouring import colour_circuit
from markovgames.hardness.equivalences import check_eps, initial_eps, raise_discount, stationary_rows
from markovgames.hardness.gadgets import DISCOUNT, per_state_game, reading_probabilities, two_player_game
from markovgames.hardness.gates import quoted
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.validation import ROUNDING
from markovgames.solvers import mip
from markovgames.solvers.solution import Solution
from markovgames.solvers.solve import solve

VERSIONS = ("two", "per-state")


@dataclass(frozen=True, eq=False, repr=False)
class CompiledCircuit:
    """Any stationary policy of `game` with a perfect gap of at most `eps` satisfies each gate within `circuit_eps`."""

    circuit: Circuit
    circuit_eps: float
    players: str  # "two" or "per-state"
    game: Game
    eps: float  # in the game's plain units, as `solve` and `certify` use
    _tests: GateTests

    @property
    def initial_eps(self) -> float:
        """The gap from the uniform start that is enough for decoding: `eps` over the number of states."""
        return initial_eps(self.game, self.eps)

    def decode(self, policy: Policy) -> dict[str, float]:
        """{wire: the probability of action 1 in that wire's state}, from a stationary policy."""
        ones = stationary_rows(self.game, policy)[1 : 2 * len(self.circuit) : 2]
        return dict(zip(self.circuit.wires, ones.clip(0, 1).tolist(), strict=True))

    def encode(self, values: Mapping[str, float], *, tolerance: float = 1e-9) -> Policy:
        """The policy that decodes to `values`, which must satisfy every gate within `tolerance`.

        With two players, an exact solution gives an exact equilibrium. With one player per state, equilibria are
        slightly off the exact solutions, and the perfect gap is at most `circuit_eps` / 4.
        """
        wire, error = _worst(self.circuit.errors(values))
        if not error <= tolerance:
            raise InvalidInput(f"only a solution can be encoded, and the gate of {quoted(wire)} is off by {error:.3g}")
        _, coefficients, thresholds = self._tests
        given = self.circuit.as_array(values)
        # A complement's test reads itself and one original wire.
        wires = np.concatenate([given, 1 - coefficients[len(given) :, : len(given)] @ given])
        tests = coefficients @ wires - thresholds
        tie = tolerance + ROUNDING * self.circuit.largest_weight
        negative, positive = tests < -tie, tests > tie
        # A wire held at 1 is worth 1/4 to its owner, who with two players also owns the wires that read it.
        onward = reading_probabilities(self._tests) @ negative / 4 if self.players == "two" else 0.0
        helpers = np.select([negative, positive], [1.0, 0.0], (1 - onward) / (2 - onward))
        ones = np.concatenate([wires, helpers, [0.0]])
        return Policy.correlated(self.game, np.column_stack([1 - ones, ones]).ravel())

    def solve(self, *, method: str | None = None, time_limit: float | None = None, seed: int = 0) -> "CircuitSolution":
        """Solve the game without looking at the circuit, decode the equilibrium, and check every gate.

        `method` is as for `markovgames.solve`. With two players it defaults to the exact "mip".
        """
        if method is None and self.players == "two":
            method = mip.METHOD
        solution = solve(
            self.game, "nash", stationary=True, eps=self.eps, method=method, time_limit=time_limit, seed=seed
        )
        values = self.decode(solution.policy)
        errors = self.circuit.errors(values)
        wire, error = _worst(errors)
        if error > self.circuit_eps:
            raise NotConverged(f"the game's equilibrium leaves the gate of {quoted(wire)} off by {error:.3g}", solution)
        return CircuitSolution(self, solution, values, errors)

    def __repr__(self) -> str:
        return f"CompiledCircuit(gates={len(self.circuit)}, eps={self.eps:.3g}: {self.game!r})"


@dataclass(frozen=True, eq=False, repr=False)
class CircuitSolution:
    """An equilibrium of a circuit's game, the wires' values that it decodes to, and each gate's error."""

    compiled: CompiledCircuit
    equilibrium: Solution
    values: dict[str, float]
    errors: dict[str, float]

    @property
    def error(self) -> float:
        """The largest error of any gate."""
        return max(self.errors.values())

    def __repr__(self) -> str:
        return f"CircuitSolution(wires={len(self.values)}, error={self.error:.3g})"


def compile_circuit(
    circuit: Circuit, eps: float = 0.01, *, players: str = "two", discount: float = DISCOUNT
) -> CompiledCircuit:
    """A turn-based game with two actions a state, whose stationary equilibria satisfy every gate within `eps`.

    - `players`: "two", with at most 4 states a gate, or "per-state", with 2 states and 2 players a gate.
    - `discount`: in [1/2, 1). Values, gaps and equilibria are the same for all.

    The result's own `eps` is the gap that the game must be solved to. It does not depend on the circuit's size.
    """
    require_circuit(circuit)
    require_choice("players", players, VERSIONS)
    eps, weight = check_eps(eps, 1), circuit.largest_weight
    if players == "two":
        colouring = colour_circuit(circuit)
        tests, game, needed = colouring.tests, two_player_game(colouring), eps / (12 * (1 + 3 * weight))
    else:
        tests = circuit.tests
        game, needed = per_state_game(tests, eps / (2 * (1 + weight))), eps**2 / (16 * (1 + weight))
    game = raise_discount(game, discount)
    if needed < 2 * game.objective.rounding.max():
        raise InvalidInput(
            f"gates within {eps:g} need a gap of {needed:.2g}, which is below what floating point can certify; "
            f"raise eps, or lower the discount ({discount:g}) or the largest total of a sum's weights ({weight:g})"
        )
    return CompiledCircuit(circuit, eps, players, game, needed, tests)


def _worst(errors: dict[str, float]) -> tuple[str, float]:
    return max(errors.items(), key=lambda item: item[1])
