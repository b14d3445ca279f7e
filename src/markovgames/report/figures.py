"""Which plots the page shows, and turning them into pictures."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from markovgames.certificate.verdict import Verdict
from markovgames.errors import require_choice
from markovgames.formats.atomic import replacing, require_folder
from markovgames.model.policy.policy import Policy
from markovgames.model.summary import largest
from markovgames.report.plots.axes import MOST_ROWS, SUMMARY_ROWS, WIDTH, height_of, set_title
from markovgames.report.plots.graph import plot_graph
from markovgames.report.plots.industry import IndustryResult, plot_industry, plot_market_structure
from markovgames.report.plots.network import MOST_NODES
from markovgames.report.plots.policy import plot_joint, plot_policy
from markovgames.report.plots.states import plot_gaps, plot_shares, plot_values
from markovgames.report.state_table import leading_players
from markovgames.report.subjects import likeliest_start

if TYPE_CHECKING:
    from markovgames.learning.run import Run

_WIDTH = 6.0
_MOST_POLICIES = 4
# Text stays text, so that the browser finds a font for any script. The salt makes the picture the same every time.
_STYLE: list[Any] = ["default", {"svg.fonttype": "none", "svg.hashsalt": "markovgames"}]

Plot = Callable[..., Axes]


class Picture(NamedTuple):
    source: str  # a data URL
    description: str


def draw(plot: Plot, height: float) -> Picture:
    """Without pyplot, which would open windows and keep the figure alive."""
    with style.context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure, file = Figure((_WIDTH, height), layout="constrained"), BytesIO()
        ax = plot(ax=figure.add_subplot())
        figure.savefig(file, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return Picture(f"data:image/svg+xml;base64,{b64encode(file.getvalue()).decode()}", ax.get_title("left"))


def industry_pictures(result: IndustryResult) -> Iterator[Picture]:
    industry = result.game
    play = [name for name in result.policy.columns() if name != "stay"][:_MOST_POLICIES]
    has_turnover = bool(industry.scrap or industry.setup)
    for what in ["value", *play, *["stay"] * has_turnover]:
        yield draw(partial(plot_industry, result, what), 4.5)
    if has_turnover:
        yield draw(partial(plot_market_structure, result), 4.5)


def check_picture(path: Path) -> None:
    require_choice(f"the suffix of {path}", path.suffix.lower(), (".png", ".svg", ".pdf"))
    require_folder(path)


def save_picture(plot: Plot, path: Path) -> None:
    figure = Figure((WIDTH, 4), dpi=110, layout="constrained")
    plot(ax=figure.add_subplot())
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix.lower()[1:])


def certificate_pictures(verdict: Verdict, shares: np.ndarray) -> Iterator[Picture]:
    certificate = verdict.certificate
    game, policy = certificate.game, certificate.policy
    height = max(2.8, height_of(game.num_states))
    turn = verdict.start_departure or verdict.worst_departure
    step, state = (turn.step, turn.state) if turn else (certificate.step, likeliest_start(game))
    movers = [player for player in leading_players(verdict, _MOST_POLICIES) if game.spaces.most_actions[player] > 1]
    yield draw(partial(plot_values, certificate), height)
    yield draw(partial(plot_gaps, certificate), height)
    for player in movers:
        yield draw(partial(_plot_visited_policy, policy, shares, player), height)
    if (game.actions[state] > 1).sum() > 1:
        yield draw(partial(plot_joint, policy, state, step=step), max(height, 3.4))
    if game.num_states > 1:
        yield draw(partial(plot_shares, game, shares, 0), max(height, 3.4))
    if hasattr(game, "board"):
        from markovgames.report.plots.board import plot_board

        for player in movers:
            yield draw(partial(plot_board, certificate, likeliest_start(game), player), 5)
    elif 1 < game.num_states <= MOST_NODES:
        yield draw(partial(plot_graph, certificate), 3.4 if game.num_states <= 4 else 5)


def _plot_visited_policy(policy: Policy, shares: np.ndarray, player: int, ax: Axes) -> Axes:
    choosing = np.flatnonzero(policy.spaces.actions[:, player] > 1)
    if len(choosing) <= MOST_ROWS:
        return plot_policy(policy, player, ax=ax)
    plot_policy(policy, player, states=choosing[largest(shares[choosing], SUMMARY_ROWS)], ax=ax)
    set_title(ax, ax.get_title("left"), f"in the {SUMMARY_ROWS} most visited of {len(choosing):,} states")
    return ax


def run_pictures(run: "Run") -> Iterator[Picture]:
    from markovgames.report.plots.learning import plot_cover, plot_learning, plot_regret

    if len(run.points) > 1 and run.gap_kind != "not measured":
        yield draw(partial(plot_learning, run), 3.6)
    if len(run.points) > 1 and run.regret is not None:
        yield draw(partial(plot_regret, run), 3.6)
    if run.cover is not None:
        yield draw(partial(plot_cover, run), 3.6)
    if run.certificate is None and isinstance(run.policy, Policy):
        spaces = run.policy.spaces
        for player in range(min(spaces.num_players, _MOST_POLICIES)):
            yield draw(partial(plot_policy, run.policy, player), height_of(spaces.num_states))
