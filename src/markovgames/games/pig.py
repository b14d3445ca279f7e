"""A dice game in which play can return to a state, and nothing is discounted."""

import numpy as np
from scipy import sparse

from markovgames.model.game import Game
from markovgames.model.labels import ActionLabels, Valuations
from markovgames.model.layer import require_table
from markovgames.model.runs import ranges, starts_of
from markovgames.model.validation import as_whole_number


def pig(*, goal: int = 100) -> Game:
    """Pig: roll a die to add to the turn's total, which a 1 forfeits, or hold to bank it; the first to `goal` wins.

    A turn starts with a roll, and a player who has enough to win holds. The second player pays the first 1 if the first
    wins, so the first's value is its chance of winning: 0.5306 in the game to 100, which has a million states.
    """
    goal = as_whole_number(goal, "goal", 2)
    require_table(2 * goal**3, 2, 8 * goal**3, copies=6)
    mover, own, other = np.indices((2, goal, goal)).reshape(3, -1)
    firsts = starts_of(goal - own)
    turn = ranges(np.zeros_like(own), goal - own)
    mover, own, other = (each.repeat(goal - own) for each in (mover, own, other))
    states, holds = np.arange(len(turn)), np.flatnonzero(turn > 0)
    rolls = starts_of(1 + (turn > 0))[:-1]

    def passed(among: np.ndarray, banked: np.ndarray) -> np.ndarray:
        return firsts[((1 - mover[among]) * goal + other[among]) * goal + banked[among]]

    rows, successors, wins = [rolls[holds] + 1, rolls], [passed(holds, own + turn), passed(states, own)], 0
    for face in range(2, 7):
        goes_on = own + turn + face < goal
        rows, successors, wins = [*rows, rolls[goes_on]], [*successors, states[goes_on] + face], wins + ~goes_on
    places = np.concatenate(rows), np.concatenate(successors)
    chances = np.where(np.arange(len(places[0])) < len(holds), 1, 1 / 6)
    rewards = np.zeros((len(states) + len(holds), 2))
    rewards[rolls] = np.outer((mover == 0) * wins / 6, (1, -1)) + 0.0
    menu_of = np.where(mover[:, None] == (0, 1), 1 + (turn[:, None] > 0), 0)
    scores = {"first": np.where(mover, other, own), "second": np.where(mover, own, other)}
    return Game.from_rows(
        menu_of.clip(1),
        rewards,
        sparse.csr_array((chances, places), (len(rewards), len(states))),
        initial=states == 0,
        terminating=True,
        states=Valuations({"mover": mover + 1, **scores, "turn": turn}),
        players=["first", "second"],
        action_labels=ActionLabels((("wait",), ("roll",), ("roll", "hold")), menu_of),
    )
