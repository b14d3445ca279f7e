"""OpenSpiel's perfect-information games.

OpenSpiel has histories, not states. We merge the histories that look alike (`table`), and then try to tell them
apart by playing to each state along another route (`audit`). If that succeeds, we start again and merge less.
"""

from contextlib import suppress
from typing import Any

from markovgames.errors import InvalidGame
from markovgames.interop.openspiel.audit import Ending, Mismatch, audit
from markovgames.interop.openspiel.table import Table, by_history, by_text, by_text_and_move
from markovgames.model.game import Game
from markovgames.model.validation import as_whole_number
from markovgames.runtime.extras import require_extra

# A limit on moves is dropped where discounting leaves less than this weight on all that would follow it.
_NEGLIGIBLE_WEIGHT = 1e-4


def from_openspiel(
    game: Any, *, discount: Any = None, horizon: int | None = None, merge: bool = True, max_states: int = 100_000
) -> Game:
    """From a perfect-information `pyspiel.Game`, or a name such as "oshi_zumo(coins=10)".

    Each decision is a step, and chance is folded into the transitions. States are labelled by `str(state)`, and
    actions by OpenSpiel's numbers. A limit on moves becomes the horizon, unless discount ** limit is below 1e-4.
    With `merge=False` every history is a state of its own.
    """
    source = _load(game)
    max_states = as_whole_number(max_states, "max_states", 1)
    discount = 1.0 if discount is None else discount
    for identify in (by_text, by_text_and_move) if merge else ():
        with suppress(Mismatch):
            table = Table(source, identify, max_states)
            return _finish(table, audit(table), discount, horizon)
    return _finish(Table(source, by_history, max_states), None, discount, horizon)


def _load(game: Any) -> Any:
    pyspiel = require_extra("pyspiel", "openspiel")
    if isinstance(game, str):
        # OpenSpiel's own complaint prints every game that it has.
        if game.partition("(")[0] not in pyspiel.registered_names():
            raise InvalidGame(f"OpenSpiel has no game {game!r}; pyspiel.registered_names() lists them")
        try:
            game = pyspiel.load_game(game)
        except pyspiel.SpielError as cause:
            raise InvalidGame(f"OpenSpiel cannot load {game!r}: {cause}") from None
    if not isinstance(game, pyspiel.Game):
        raise InvalidGame(f"expected a pyspiel.Game or its name, not {type(game).__name__}")
    kind, kinds = game.get_type(), pyspiel.GameType
    for refused, reason in (
        (kind.information == kinds.Information.IMPERFECT_INFORMATION, "has imperfect information"),
        (kind.dynamics == kinds.Dynamics.MEAN_FIELD, "is a mean-field game"),
        (kind.chance_mode == kinds.ChanceMode.SAMPLED_STOCHASTIC, "does not list its chance outcomes"),
    ):
        if refused:
            raise InvalidGame(
                f"{kind.short_name} {reason}; a Markov game needs finitely many players, who all see the state, "
                "and known probabilities"
            )
    return game


def _finish(table: Table, ending: Ending | None, discount: Any, horizon: int | None) -> Game:
    game = table.game(table.expansions).replace(discount=discount, horizon=1 if horizon is None else horizon)
    if ending is None or (horizon is not None and horizon <= ending.step):
        return game.replace(horizon=horizon or (1 if table.is_one_shot else None))
    if horizon is None and game.discount.max() ** ending.step < _NEGLIGIBLE_WEIGHT:
        return game.replace(horizon=None)
    if all(last.pays_like(table.expansions[state]) for state, last in ending.expansions.items()):
        return game.replace(horizon=ending.step + 1)
    if not any(last.mean_rewards().any() for last in ending.expansions.values()):
        return game.replace(horizon=ending.step)
    last_step = table.game([ending.expansions.get(state, usual) for state, usual in enumerate(table.expansions)])
    return Game.from_steps([*[game] * ending.step, last_step], discount=discount)
