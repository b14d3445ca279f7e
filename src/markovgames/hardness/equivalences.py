"""The steps that carry hardness from one notion of equilibrium to the others. All are in plain units."""

import math
from numbers import Real

import numpy as np

from markovgames.certificate.certificate import certify, require_game, require_markov
from markovgames.certificate.chains import row_weights
from markovgames.errors import InvalidInput, InvalidPolicy
from markovgames.hardness.gadgets import completed
from markovgames.model.game import Game
from markovgames.model.graph import absorbing_states
from markovgames.model.layer import make_layer
from markovgames.model.policy.policy import Policy


def as_nash(game: Game, policy: Policy) -> Policy:
    """The product of a policy's marginals. In a turn-based game it is the same play, so its Nash gap is the CCE gap."""
    _require_turns(game, "a CCE need not be a Nash equilibrium")
    require_markov(game, policy)
    product = Policy.from_marginals(game, [policy.marginals(step) for step in range(policy.num_steps)])
    return Policy(product.play, policy.valid_for)


def initial_eps(game: Game, eps: float) -> float:
    """The gap from the initial distribution that proves a gap of at most `eps` in every state: eps / n if uniform.

    No gap of a turn-based game is negative, so no state's gap can hide behind another's.
    """
    _require_turns(game, "a negative gap in one state can hide a large gap in another")
    return check_eps(eps, math.inf) * float(game.initial.min())


def support_regret(game: Game, policy: Policy) -> float:
    """The least δ for which a stationary policy is δ-well-supported: the worst loss of any action that it plays."""
    losses, probabilities = _losses(game, policy)
    return float(losses[probabilities > 0].max())


def well_supported(game: Game, policy: Policy) -> Policy:
    """Move all play from clearly worse actions to the best. The result is 2√(Kη)-well-supported.

    η is the largest one-step regret, which is at most the perfect gap. K = 2γ × reward range / (1 − γ)², which is 8
    in a circuit's game at γ = 1/2.
    """
    losses, probabilities = _losses(game, policy)
    spaces, objective = game.spaces, game.objective
    firsts = spaces.row_starts[:-1]
    regret = np.add.reduceat(probabilities * losses, firsts).max()
    sensitivity = (2 * objective.contraction * (objective.spread) * objective.effective_horizon**2).max()
    dropped = np.where(losses > math.sqrt(sensitivity * regret), probabilities, 0)
    best = np.minimum.reduceat(np.where(losses == 0, np.arange(game.num_rows), game.num_rows), firsts)
    probabilities -= dropped
    probabilities[best] += np.add.reduceat(dropped, firsts)
    return Policy.correlated(game, probabilities)


def raise_discount(game: Game, discount: float) -> Game:
    """A game with a higher discount, in which every policy has the same values and gaps.

    Each step goes on with probability old / new discount. Otherwise play moves to an absorbing state that pays
    nothing, or ends if there is none. Only mean rewards are kept.
    """
    require_game(game)
    if game.is_time_varying or np.ptp(game.discount):
        raise InvalidInput("raising the discount needs a game with one discount, and the same rules at every step")
    old = float(game.discount[0])
    if not (isinstance(discount, Real) and old <= discount < 1):
        raise InvalidInput(f"discount must be at least {old:g} and below 1, not {discount!r}")
    if discount == old:
        return game
    moves = game.transitions * (old / discount)
    if len(sinks := np.flatnonzero(absorbing_states(game.layer()))):
        moves = completed(moves, sinks[0])
    return Game([make_layer(game.spaces, game.rewards, moves, terminating=True)], discount, game.horizon, game.initial)


def check_eps(eps: float, largest: float) -> float:
    if not (isinstance(eps, Real) and 0 < eps <= largest):
        limit = f" and at most {largest:g}" if largest < math.inf else ""
        raise InvalidInput(f"eps must be a number above 0{limit}, not {eps!r}")
    return float(eps)


def stationary_rows(game: Game, policy: Policy) -> np.ndarray:
    """(rows,) the probability with which a stationary policy plays each row."""
    require_markov(game, policy)
    if not policy.is_stationary:
        raise InvalidPolicy(
            "this needs a stationary policy: a nonstationary equilibrium is easy to find, and solves no circuit; "
            "pass stationary=True to solve"
        )
    return row_weights(game.spaces, *policy.entries()).sum(axis=0)


def _losses(game: Game, policy: Policy) -> tuple[np.ndarray, np.ndarray]:
    """For each row: how far its Q-value is below the best for the state's owner, and its probability."""
    _require_turns(game, "no one player owns each state")
    if game.horizon is not None:
        raise InvalidInput("well-supported equilibria are defined here for games without a horizon")
    probabilities = stationary_rows(game, policy)
    counts = np.diff(game.spaces.row_starts)
    q_values = certify(game, policy).q_values[np.arange(game.num_rows), game.actions.argmax(axis=1).repeat(counts)]
    return np.maximum.reduceat(q_values, game.spaces.row_starts[:-1]).repeat(counts) - q_values, probabilities


def _require_turns(game: Game, otherwise: str) -> None:
    require_game(game)
    if not game.spaces.is_turn_based:
        state = game.spaces.describe_state(int(((game.actions > 1).sum(axis=1) > 1).argmax()))
        raise InvalidInput(f"this needs a turn-based game, but several players move in {state}, so {otherwise}")
