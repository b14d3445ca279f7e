"""A zero-sum game in which one choice of the first player ends all choice."""

from markovgames.model.game import Game

_MATCH = {
    ("top", "left"): (1, "open"),
    ("top", "right"): (0, "open"),
    ("bottom", "left"): (0, "lost"),
    ("bottom", "right"): (1, "won"),
}


def big_match(*, discount: float = 0.9) -> Game:
    """The Big Match: top plays on, and bottom repeats its payoff for ever (after Blackwell and Ferguson 1968).

    The row player wins 1 from the column player at (top, left) and at (bottom, right). Its normalized value is 1/2
    at every discount γ: the column player mixes evenly, and it plays bottom with probability (1 − γ)/(2 − γ).
    """

    def step(state: str, actions: tuple[str, str]) -> tuple[tuple[int, int], str]:
        payoff, successor = _MATCH[actions] if state == "open" else (int(state == "won"), state)
        return (payoff, -payoff), successor

    return Game.from_function(
        "open",
        lambda state: [["top", "bottom"], ["left", "right"]] if state == "open" else [["wait"], ["wait"]],
        step,
        discount=discount,
        players=["row", "column"],
    )
