"""`markovgames analyze`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import markovgames as mg
from markovgames.cli import options, output
from markovgames.cli.terminal import with_progress
from markovgames.errors import InvalidInput, require_choice

if TYPE_CHECKING:
    import numpy as np

_DEFAULT_STEPS = 10


def analyze(
    game_file: options.GameFile,
    policy_file: options.PolicyFile,
    steps: Annotated[int | None, typer.Option(help="Print the expected path over this many steps instead.")] = None,
    deviate: Annotated[
        str | None, typer.Option(metavar="PLAYER=ACTION", help="The path after this deviation at step 0.")
    ] = None,
    shocks: options.Shocks = None,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    objective: options.Objective = None,
    reach: options.Reach = None,
    avoid: options.Avoid = None,
    terminating: options.Terminating = False,
    start: options.Start = None,
    as_json: options.AsJson = False,
    show: options.Show = 10,
) -> None:
    """Print where a policy spends the long run and what it earns there, or its expected path."""

    def work() -> str:
        game = options.open_game(
            game_file, discount, horizon, terminating, start, objective, reach, avoid, industries=shocks is None
        )
        policy = options.open_policy(policy_file, game)
        if deviate is not None and not isinstance(game, mg.Game):
            raise InvalidInput("--deviate is not served for an industry, whose firms have no names; see --start")
        if steps is None and deviate is None and game.horizon is None:
            if isinstance(game, mg.Game):
                return _long_run(game, policy, options.parse_shocks(shocks), as_json, show)
            return _industry_long_run(game, policy, as_json, show)
        if shocks is not None:
            raise InvalidInput("--shocks counts the expected shocks in the long run, and not along a path")
        return _path(game, policy, steps, deviate, as_json)

    print(with_progress(work))


def _long_run(game: "mg.Game", policy: "mg.Policy", shocks: "mg.Shocks | None", as_json: bool, show: int) -> str:
    from markovgames.analysis.means import mean_at_shares
    from markovgames.model.labels import label_text
    from markovgames.model.summary import Summary, by_player, largest, left_out
    from markovgames.model.words import each_player, game_line, name

    shares = mg.analysis.long_run_distribution(game, policy)
    expected = mg.analysis.expected_shocks(game, policy, shocks) if shocks else 0
    rewards = mean_at_shares(game, policy, game.rewards + expected, shares)
    if as_json:
        distribution = dict(zip(map(label_text, game.states), shares.tolist(), strict=True))
        return output.json_text({"distribution": distribution, "rewards": by_player(game.spaces, rewards)})
    facts = [("Game", game_line(game)), ("Policy", policy.describe()), ("Mean reward", each_player(game, rewards))]
    rows = [[name(game.states[state]), f"{shares[state]:.6g}"] for state in largest(shares, show).tolist()]
    return str(Summary(facts, [[["state", "long-run share"], *rows]], left_out(game.num_states, show)))


def _industry_long_run(industry: Any, policy: Any, as_json: bool, show: int) -> str:
    from markovgames.analysis.industry import statistics_at, structures_at
    from markovgames.model.summary import Summary, left_out
    from markovgames.model.words import name

    shares = mg.analysis.long_run_distribution(industry, policy)
    means, table = statistics_at(industry, policy, shares).dropna().to_dict(), structures_at(industry, shares)
    if as_json:
        return output.json_text({"means": means, "distribution": table.to_dict("list")})
    tables = [
        [["long-run mean", ""], *([name(key), f"{mean:.6g}"] for key, mean in means.items())],
        [
            ["firms", "long-run share"],
            *([str(n), f"{x:.6g}"] for n, x in table.groupby("firms")["share"].sum().items()),
        ],
        [
            ["state", "long-run share"],
            *([industry.structures.describe_state(s), f"{shares[s]:.6g}"] for s in table.index[:show]),
        ],
    ]
    return str(Summary([("Industry", industry.describe())], tables, left_out(len(table), show)))


def _path(game: "mg.Game", policy: "mg.Policy", steps: int | None, deviation: str | None, as_json: bool) -> str:
    steps = game.horizon or _DEFAULT_STEPS if steps is None else steps
    if deviation is None:
        frame = mg.analysis.expected_path(game, policy, steps)
    else:
        frame = mg.analysis.deviation_path(game, policy, *_read_deviation(game, deviation), steps)
    return (
        output.json_text({"path": frame.to_dict("list")}) if as_json else output.frame_text(frame.reset_index(), steps)
    )


def _read_deviation(game: "mg.Game", text: str) -> tuple[int, "np.ndarray"]:
    """The player, and its action's index in each state where play may start."""
    import numpy as np

    from markovgames.model.labels import label_text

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
