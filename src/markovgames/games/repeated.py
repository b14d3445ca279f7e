"""Repeated games whose state is the recent history."""

from itertools import product

import numpy as np

from markovgames.errors import InvalidInput, require_choice
from markovgames.games.matrix import MATRIX_GAMES
from markovgames.games.parameters import bounded_power
from markovgames.games.tables import regular_layer, start_in
from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.model.layer import require_table
from markovgames.model.runs import starts_of
from markovgames.model.validation import as_whole_number


def repeated(
    stage: str | Game = "prisoners_dilemma", *, memory: int = 1, discount: float = 0.95, horizon: int | None = None
) -> Game:
    """A matrix game played again and again, by players who remember the last rounds.

    `stage` is the name of a matrix game of the gallery, or any game with one state. Play begins in `start`, and
    later states list up to `memory` joint actions, oldest first, as in `cooperate/defect > defect/defect`.
    """
    if not isinstance(stage, Game):
        require_choice("stage", stage, MATRIX_GAMES)
        stage = MATRIX_GAMES[stage]()
    if stage.num_states > 1 or stage.num_rows == 1:
        raise InvalidInput(f"stage must have one state and a choice of actions, unlike {stage}")
    memory, joints = as_whole_number(memory, "memory", 0), stage.num_rows
    rows = 2 * bounded_power(joints, memory + 1, "histories")
    require_table(rows, stage.num_players, rows, copies=2 + memory)  # labels grow with the memory

    # Histories are numbered by length, and then as numerals whose digits are joint actions.
    sizes = joints ** np.arange(memory + 1)
    firsts = starts_of(sizes)
    successors = [
        firsts[min(length + 1, memory)] + np.arange(size * joints) % sizes[-1] for length, size in enumerate(sizes)
    ]
    menus = [stage.spaces.menu(0, player) for player in range(stage.num_players)]
    rounds = ["/".join(map(label_text, joint)) for joint in product(*menus)]
    states = ["start", *(" > ".join(past) for length in range(memory) for past in product(rounds, repeat=length + 1))]
    rewards = np.tile(stage.rewards, (len(states), 1))
    layer = regular_layer(states, stage.players, menus, rewards, np.concatenate(successors)[:, None])
    return Game([layer], discount, horizon, start_in(0, len(states)))
