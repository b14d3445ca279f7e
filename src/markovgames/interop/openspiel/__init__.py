"""OpenSpiel's perfect-information games.

OpenSpiel has histories, not states. We merge the histories that look alike (`table`), and then try to tell them
apart by playing to each state along another route (`audit`). If that succeeds, we start again and merge less.
"""

from __future__ import annotations

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from markovgames.errors import InvalidGame
from markovgames.interop.openspiel.audit import Ending, Mismatch, RealPlay, audit
from markovgames.interop.openspiel.table import (
    Identify,
    PastHorizon,
    StateSearch,
    by_history,
    by_text,
    by_text_and_move,
)
from markovgames.model.game import Game
from markovgames.model.validation import as_whole_number
from markovgames.runtime.extras import require_extra
from markovgames.simulation.environments.verification import TableMismatch, verify_table

if TYPE_CHECKING:
    import pyspiel

# A limit on moves is dropped where discounting leaves less than this weight on all that would follow it.
_NEGLIGIBLE_WEIGHT = 1e-4
# The most steps of real play in the last check. They are few, since the audit has been through every state.
_REAL_STEPS = 300


def from_openspiel(
    game: pyspiel.Game | str,
    *,
    discount: ArrayLike | None = None,
    horizon: int | None = None,
    merge: bool = True,
    max_states: int = 100_000,
) -> Game:
    """Tabulate a perfect-information game. Each decision is a step, and chance is folded into the transitions.

    Parameters
    ----------
    game : pyspiel.Game or str
        A game, or a name such as "oshi_zumo(coins=10)".
    discount : float or array_like, optional
        One number, or one for each player; 1 by default.
    horizon : int, optional
        The number of steps, which also bounds the search of a large game. The game's own limit on moves shortens
        it, or becomes it unless discount ** limit is below 1e-4.
    merge : bool
        Whether histories that print and behave alike are one state.
    max_states : int
        The search stops with `TooLarge` on finding more.

    Returns
    -------
    Game
        Its states are labelled by `str(state)`, and its actions by OpenSpiel's numbers.

    Examples
    --------
    >>> from_openspiel("matrix_rps").actions
    array([[3, 3]], dtype=int32)
    """
    source = _load(game)
    max_states = as_whole_number(max_states, "max_states", 1)
    horizon = None if horizon is None else as_whole_number(horizon, "horizon", 1, InvalidGame)
    discount = 1.0 if discount is None else discount

    def tabulate(identify: Identify) -> Game:
        try:
            table = StateSearch(source, identify, max_states, horizon, cut=False)
        except PastHorizon:
            if identify is by_text:  # in a game that is cut, the state must say how many steps are left
                raise
            table = StateSearch(source, identify, max_states, horizon, cut=True)
        return _verified(table, None if identify is by_history else audit(table), discount, horizon)

    for identify in (by_text, by_text_and_move) if merge else ():
        with suppress(Mismatch, TableMismatch, PastHorizon):
            return tabulate(identify)
    try:
        return tabulate(by_history)
    except TableMismatch as mismatch:
        raise InvalidGame(f"{source} does not repeat itself after the same moves: {mismatch}") from None


def _load(game: Any) -> Any:
    pyspiel = require_extra("pyspiel", "openspiel")
    if isinstance(game, str):
        # OpenSpiel's own complaint prints every game that it has.
        if "python_" in game or game.partition("(")[0] not in pyspiel.registered_names():
            import_module("open_spiel.python.games")  # which registers the games that are written in Python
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


def _verified(table: StateSearch, ending: Ending | None, discount: ArrayLike, horizon: int | None) -> Game:
    game = _finish(table, ending, discount, horizon)
    # The audit has tried the last move in every state.
    steps = game.horizon if ending is None else min(ending.step, game.horizon or ending.step)
    budget = min(_REAL_STEPS, 10 * game.num_rows)
    limit = verify_table(game, RealPlay(table, game.states), horizon=steps, budget=budget)
    if limit is not None and limit.steps != game.horizon:
        raise TableMismatch(f"real episodes end after {limit.steps:,} steps, but the table goes on")
    return game


def _finish(table: StateSearch, ending: Ending | None, discount: ArrayLike, horizon: int | None) -> Game:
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
