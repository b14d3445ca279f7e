"""A turn-based game with no stationary deterministic equilibrium."""

from markovgames.model.game import Game

_MOVES = {
    (1, "keep"): ((1, 0), 1),
    (1, "send"): ((0, 3), 2),
    (2, "keep"): ((3, 1), 2),
    (2, "send"): ((0, 0), 1),
}


def nosde(*, discount: float = 0.75) -> Game:
    """Two players keep or send the turn, and value iteration cycles (after Zinkevich, Greenwald and Littman 2005).

    Player 1 moves in state 1 and player 2 in state 2. At the default discount the only stationary equilibrium sends
    with probabilities 2/3 and 5/12.
    """
    return Game.from_function(
        [1, 2],
        lambda state: [["keep", "send"] if player == state else ["wait"] for player in (1, 2)],
        lambda state, actions: _MOVES[state, actions[state - 1]],
        discount=discount,
        players=[1, 2],
    )
