"""A circuit whose solutions are the Nash equilibria of a two-player matrix game.

Each player has a bar. An action is played if its payoff is above the bar, and dropped if it is below. The bar rises
if the probabilities add up to more than 1, and falls if to less. docs/hardness-proof.md bounds the error.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidGame, InvalidInput
from markovgames.hardness.circuit import Circuit
from markovgames.hardness.equivalences import check_eps
from markovgames.hardness.gates import Comparison, Gate, Sum
from markovgames.model.game import Game
from markovgames.model.validation import as_numbers
from markovgames.runtime.memory import require_memory

_BYTES_PER_PAYOFF = 200


@dataclass(frozen=True, eq=False, repr=False)
class CompiledBimatrix:
    """Values that satisfy every gate of `circuit` within `eps` decode to an equilibrium of `game` within `game_eps`."""

    game: Game
    game_eps: float
    circuit: Circuit
    eps: float

    def decode(self, values: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
        """The row player's and the column player's mixed strategies."""
        wires = self.circuit.as_array(values)
        rows, columns = self.game.actions[0]
        row, column = wires[:rows], wires[rows : rows + columns]
        if not (row.any() and column.any()):
            raise InvalidInput("these values do not solve the circuit: one player's probabilities are all 0")
        return row / row.sum(), column / column.sum()

    def __repr__(self) -> str:
        rows, columns = self.game.actions[0]
        return f"CompiledBimatrix({rows}×{columns}, gates={len(self.circuit)}, eps={self.eps:.3g})"


def compile_bimatrix(game: Game | ArrayLike, eps: float = 0.01) -> CompiledBimatrix:
    """The Nash problem of a matrix game as a circuit, to a gap of `eps` in the game's own payoffs.

    `game` is a pair of (rows, columns) matrices, the row player's payoffs and the column player's, or a `Game` with
    two players, one state and a horizon of 1.
    """
    game, eps = _matrix_game(game), check_eps(eps, np.inf)
    require_memory(_BYTES_PER_PAYOFF * game.rewards.size, "this game's circuit", "use fewer actions")
    spreads = np.ptp(game.rewards, axis=0)
    scaled = ((game.rewards - game.rewards.min(axis=0)) / np.where(spreads, spreads, 1)).reshape(*game.actions[0], 2)
    sides = ("row", "column", scaled[..., 0]), ("column", "row", scaled[..., 1].T)
    gates: list[Gate] = [
        Comparison(f"{player}_{action}", f"{player}_bar", f"{player}_payoff_{action}")
        for player, _, payoffs in sides
        for action in range(len(payoffs))
    ]
    gates += [gate for side in sides for gate in _payoffs_and_bar(*side)]
    share = eps / max(eps, float(spreads.max()))
    return CompiledBimatrix(game, eps, Circuit(gates), share / (18 * int(game.actions.max()) + 10))


def _payoffs_and_bar(player: str, rival: str, payoffs: np.ndarray) -> Iterator[Gate]:
    """`payoffs` is (own actions, rival's actions), in [0, 1]. The payoff wires always lie in [1/4, 3/4]."""
    actions, replies = payoffs.shape
    for action, weights in enumerate((payoffs / (2 * replies)).tolist()):
        yield Sum(f"{player}_payoff_{action}", {f"{rival}_{reply}": weights[reply] for reply in range(replies)}, 0.25)
    yield Sum(f"{player}_half_total", {f"{player}_{action}": 0.5 for action in range(actions)})
    yield Comparison(f"{player}_bar", 0.5, f"{player}_half_total")


def _matrix_game(game: Game | ArrayLike) -> Game:
    if isinstance(game, Game):
        if (game.num_states, game.num_players, game.horizon) != (1, 2, 1):
            raise InvalidGame(f"a matrix game has one state, two players and a horizon of 1, unlike {game!r}")
        return game
    payoffs = as_numbers(game, "the payoffs", InvalidGame)
    if payoffs.ndim != 3 or len(payoffs) != 2 or not payoffs.size:
        raise InvalidGame(f"the payoffs must be two matrices of one shape, (2, rows, columns), not {payoffs.shape}")
    return Game.from_arrays([payoffs], [np.ones((*payoffs.shape[1:], 1))], horizon=1, players=("row", "column"))
