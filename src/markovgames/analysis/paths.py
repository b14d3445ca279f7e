"""The expected course of play, with or without one deviation."""

from collections.abc import Mapping
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from markovgames.analysis.arguments import check_start, check_steps
from markovgames.certificate.certificate import require_markov
from markovgames.certificate.evaluation import Entries, deviate
from markovgames.certificate.occupancy import moments
from markovgames.errors import InvalidInput
from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.model.policy.policy import Policy
from markovgames.model.quantities import Quantity, check_quantity
from markovgames.model.validation import Faults
from markovgames.runtime.dispatch import extensible
from markovgames.runtime.memory import require_memory


@extensible
def expected_path(
    game: Game,
    policy: Policy,
    steps: int | None = None,
    *,
    start: ArrayLike | None = None,
    quantities: Mapping[str, Quantity] | None = None,
) -> pd.DataFrame:
    """Exact expectations at each step.

    Parameters
    ----------
    game : Game or Industry
        For an industry, `start` is the firms' levels, and quantities are by state; see the manual's Industries.
    policy : Policy
    steps : int, optional
        By default the horizon.
    start : int or array_like, shape (states,), optional
        A state's index or a distribution; by default the game's initial one.
    quantities : mapping, optional
        Further columns by name: an entry for each state or row, or a function of the state's and actions' labels.

    Returns
    -------
    DataFrame
        The rewards `u_<player>`, the actions `a_<player>` of players whose action labels are all numbers, and the
        `quantities`. All count 0 once play has ended, and if it can end, `playing` is the chance that it has not.
    """
    require_markov(game, policy)
    return _path(game, policy, steps, check_start(game, start), quantities, None)


def deviation_path(
    game: Game,
    policy: Policy,
    player: int,
    action: ArrayLike,
    steps: int | None = None,
    *,
    start: ArrayLike | None = None,
    quantities: Mapping[str, Quantity] | None = None,
) -> pd.DataFrame:
    """`expected_path` when `player` plays `action` at step 0, unforeseen by the others, and then follows the policy.

    Parameters
    ----------
    game : Game
    policy : Policy
    player : int
    action : int or array_like, shape (states,)
        An index, or one for each state.
    steps, start, quantities
        As for `expected_path`.

    Returns
    -------
    DataFrame
        Subtract `expected_path` for the deviation's effect.
    """
    require_markov(game, policy)
    spaces, player, start = game.spaces, game.spaces.check_player(player), check_start(game, start)
    actions = np.asarray(action)
    if actions.shape not in ((), (game.num_states,)) or actions.dtype.kind not in "iu":
        raise InvalidInput(
            f"action must be an action's index, or one for each state, not {action!r}; "
            "game.spaces.menu(state, player).index(label) finds it"
        )
    actions = np.where(start > 0, actions, 0)
    faults = Faults(InvalidInput)
    faults.add_where(
        (actions < 0) | (actions >= game.actions[:, player]),
        lambda state: (
            f"{spaces.describe_choice(state * game.num_players + player)}: there is no action {actions[state]}, and "
            "play may start there; choose another action or start="
        ),
    )
    faults.raise_any()
    if spaces.available is not None:
        faults.add_where(
            (start > 0) & ~spaces.available[0, spaces.action_starts[player : -1 : game.num_players] + actions],
            lambda state: f"{spaces.describe_state(state)}: action {actions[state]} is not available at step 0",
        )
    faults.raise_any()
    opening = deviate(spaces, policy.entries(0), player, np.repeat(actions, game.actions.sum(axis=1)))
    return _path(game, policy, steps, start, quantities, opening)


def _path(
    game: Game,
    policy: Policy,
    steps: int | None,
    start: np.ndarray,
    quantities: Mapping[str, Quantity] | None,
    opening: Entries | None,
) -> pd.DataFrame:
    steps = check_steps(game, steps, policy.valid_for)
    if not isinstance(quantities, Mapping | None):
        raise InvalidInput('quantities must give each a name, as in quantities={"surplus": ...}')
    named = _numeric_actions(game) | ({"playing": np.ones(game.num_states)} if game.can_terminate else {})
    named |= quantities or {}
    measures = [check_quantity(game, quantity, f"the quantity {name!r}") for name, quantity in named.items()]
    columns = [*(f"u_{label_text(player)}" for player in game.players), *named]
    require_memory(8 * (steps * len(columns) + game.num_rows * len(named)), f"a path of {steps:,} steps", "shorten it")
    path = np.empty((steps, len(columns)))
    table, known = np.zeros((game.num_rows, len(named))), np.zeros(game.num_rows, bool)
    for step, moment in enumerate(islice(moments(game, policy, start, 0, opening), steps)):
        masses = moment.masses
        rows, masses = moment.rows[masses > 0], masses[masses > 0]
        if len(fresh := rows[~known[rows]]):  # a function is called once for each row played, and for no other
            for column, (name, measure) in enumerate(zip(named, measures, strict=True)):
                if (found := measure(fresh)).ndim != 1:
                    raise InvalidInput(f"the quantity {name!r} must be one number for each state or row")
                table[fresh, column] = found
            known[fresh] = True
        path[step] = np.concatenate([masses @ game.layer(step).rewards[rows], masses @ table[rows]])
    return pd.DataFrame(path, pd.RangeIndex(steps, name="step"), columns)


def _numeric_actions(game: Game) -> dict[str, Any]:
    """(rows,) the action's label, for each player whose labels are all numbers."""
    spaces, labels = game.spaces, game.spaces.action_labels
    numeric = np.array([all(isinstance(label, Real) for label in menu) for menu in labels.menus])
    states = np.repeat(np.arange(game.num_states), np.diff(spaces.row_starts))
    actions = spaces.split_joints(states, np.arange(game.num_rows) - spaces.row_starts[states])
    return {
        f"a_{label_text(name)}": labels.take(states, player, actions[:, player]).astype(float)
        for player, name in enumerate(game.players)
        if numeric[labels.menu_of[:, player]].all()
    }
