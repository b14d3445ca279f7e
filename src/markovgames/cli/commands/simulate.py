"""`markovgames simulate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import markovgames as mg
from markovgames.cli import options, output
from markovgames.cli.terminal import note, with_progress

if TYPE_CHECKING:
    import pandas as pd


def simulate(
    game_file: options.GameFile,
    policy_file: options.PolicyFile,
    steps: Annotated[int | None, typer.Option(help="In each episode. By default, the horizon.")] = None,
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 1,
    shocks: options.Shocks = None,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    objective: options.Objective = None,
    reach: options.Reach = None,
    avoid: options.Avoid = None,
    terminating: options.Terminating = False,
    start: options.Start = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the panel as CSV, TSV, xlsx or Stata.")] = None,
) -> None:
    """Play a policy, and list each step's state, actions and rewards."""
    from markovgames.formats.files import check_results_destination, save_results

    if out:
        options.refuse_overwriting(out, game_file, policy_file)
        check_results_destination(out)

    def work() -> "pd.DataFrame":
        game = options.open_game(
            game_file, discount, horizon, terminating, start, objective, reach, avoid, industries=shocks is None
        )
        policy = options.open_policy(policy_file, game)
        private: dict[str, Any] = {} if shocks is None else {"shocks": options.parse_shocks(shocks)}
        panel = mg.simulate(game, policy, steps, episodes=episodes, seed=seed, **private)
        if out:
            save_results(panel, out)
        return panel

    print(output.frame_text(with_progress(work).drop(columns="row", errors="ignore")))
    if out:
        note(f"saved the panel to {out}")
