"""What `markovgames analyze` prints."""

import numpy as np

from markovgames import analysis
from markovgames.analysis.means import mean_at_shares
from markovgames.cli import output
from markovgames.errors import InvalidInput, require_choice
from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.model.policy.policy import Policy
from markovgames.model.summary import Summary, by_player, largest, left_out
from markovgames.model.words import each_player, game_line, name

_DEFAULT_STEPS = 10


def long_run(game: Game, policy: Policy, as_json: bool, show: int) -> str:
    shares = analysis.long_run_distribution(game, policy)
    rewards = mean_at_shares(game, policy, game.rewards, shares)
    if as_json:
        distribution = dict(zip(map(label_text, game.states), shares.tolist(), strict=True))
        return output.json_text({"distribution": distribution, "rewards": by_player(game.spaces, rewards)})
    facts = [("Game", game_line(game)), ("Policy", policy.describe()), ("Mean reward", each_player(game, rewards))]
    rows = [[name(game.states[state]), f"{shares[state]:.6g}"] for state in largest(shares, show).tolist()]
    return str(Summary(facts, [[["state", "long-run share"], *rows]], left_out(game.num_states, show)))


def path(game: Game, policy: Policy, steps: int | None, deviation: str | None, as_json: bool) -> str:
    steps = game.horizon or _DEFAULT_STEPS if steps is None else steps
    if deviation is None:
        frame = analysis.expected_path(game, policy, steps)
    else:
        frame = analysis.deviation_path(game, policy, *_read_deviation(game, deviation), steps)
    return (
        output.json_text({"path": frame.to_dict("list")}) if as_json else output.frame_text(frame.reset_index(), steps)
    )


def _read_deviation(game: Game, text: str) -> tuple[int, np.ndarray]:
    """The player, and its action's index in each state where play may start."""
    players, (who, equals, action) = list(map(label_text, game.players)), text.partition("=")
    if not equals:
        raise InvalidInput(f"--deviate takes PLAYER=ACTION, not {text!r}")
    require_choice("the player", who, players)
    player, actions = players.index(who), np.zeros(game.num_states, int)
    for state in np.flatnonzero(game.initial).tolist():
        menu = list(map(label_text, game.spaces.menu(state, player)))
        require_choice(f"the action in {game.spaces.describe_state(state)} (see --start)", action, menu)
        actions[state] = menu.index(action)
    return player, actions
