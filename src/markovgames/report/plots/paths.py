"""Paths of equilibria: along the precision of logit play, or along a parameter of the game."""

from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from markovgames.errors import InvalidInput
from markovgames.model.runs import run_of
from markovgames.model.spaces import Spaces
from markovgames.model.summary import largest
from markovgames.report.plots.axes import (
    GREY,
    MOST_COLOURS,
    PLAIN,
    add_legend,
    axes_or_new,
    colours,
    label_ticks,
    lighten,
    set_title,
    short,
    short_player,
    spread,
)

if TYPE_CHECKING:
    from markovgames.equilibria import Branch, LogitPath

_MOST_POINTS = 2000
_DASHES = ["-", "--", ":", "-."]


def plot_logit_path(path: "LogitPath", state: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Action probabilities against precision, in `state` or in all.

    Of a choice between two actions it shows the one that ends likelier, and of many actions the 9 that move most.
    """
    if not hasattr(path, "precisions"):
        raise InvalidInput(f"expected the result of markovgames.equilibria.logit_path, not {type(path).__name__}")
    points, ax = spread(len(path.precisions), _MOST_POINTS), axes_or_new(ax)
    pieces = [(path.precisions[points], path.probabilities[points])]
    shown = _plot_probabilities(ax, path.end.game.spaces, pieces, state, "Logit path")
    _stretch_start(ax, path.precisions, abs(path.probabilities[:, shown] - path.probabilities[0, shown]))
    ax.set_xlabel("precision")
    return ax


def plot_branch(
    branch: "Branch", state: int | None = None, *, label: str = "parameter", ax: Axes | None = None
) -> Axes:
    """Action probabilities against the parameter, with a dot for each equilibrium listed and a ring at each fold.

    Parameters
    ----------
    branch : Branch
        From `markovgames.equilibria.follow`.
    state : int, optional
        By default all. Of two actions it shows the one that ends likelier, and of many the 9 that move most.
    label : str
        The parameter's name.
    ax : Axes, optional
    """
    if not (hasattr(branch, "folds") and branch):
        raise InvalidInput(f"expected equilibria from markovgames.equilibria.follow, not {branch!r:.40}")
    pieces, places, ax = branch.pieces(), branch.parameters, axes_or_new(ax)
    if not all(isinstance(place, Real) for place in places):
        label_ticks(ax.xaxis, [short(place, 12) for place in places])
        places = list(range(len(places)))
        pieces = [(places, pieces[0][1])]
    shown = _plot_probabilities(ax, branch[0].game.spaces, pieces, state, "Branch of equilibria")
    for place, each in zip(places, branch, strict=True):
        ax.scatter([place] * len(shown), each.policy.marginals()[shown], 12, colours(len(shown)), zorder=3)
    for place, each in branch.folds:
        ax.axvline(place, color=GREY, linewidth=0.8)
        ax.annotate("fold", (place, 1), (3, -10), ax.get_xaxis_transform(), "offset points", color=GREY, size="small")
        heights = each.policy.marginals()[shown]
        ax.scatter([place] * len(shown), heights, 36, "white", edgecolors=colours(len(shown)).tolist(), zorder=3)
    ax.set_xlabel(label, **PLAIN)
    return ax


def _plot_probabilities(
    ax: Axes, spaces: Spaces, pieces: Sequence[tuple[ArrayLike, np.ndarray]], state: int | None, title: str
) -> np.ndarray:
    """Draw pieces of a path, each as (places, probabilities). Returns the entries shown."""
    counts, probabilities = spaces.actions.ravel(), np.vstack([table for _, table in pieces])
    wanted = counts > 1
    if state is not None:
        wanted &= np.arange(len(counts)) // spaces.num_players == spaces.check_state(state)
    entries, wanted_actions = np.flatnonzero(wanted.repeat(counts)), counts[wanted].sum()
    # Of two actions, the one that fades only mirrors the other.
    pairs = spaces.action_starts[:-1][wanted & (counts == 2)]
    entries = np.setdiff1d(entries, pairs + (probabilities[-1, pairs] >= 0.5))
    shown = np.sort(entries[largest(np.ptp(probabilities, axis=0)[entries], MOST_COLOURS)])

    handles, texts = [], []
    for entry, colour in zip(shown, colours(len(shown)), strict=True):
        cell = run_of(spaces.action_starts, entry)
        place, player = divmod(cell, spaces.num_players)
        dashes = _DASHES[player % len(_DASHES)]
        lines = [ax.plot(places, table[:, entry], dashes, color=colour)[0] for places, table in pieces]
        handles.append(lines[0])
        prefix = f"state {short(spaces.states[place], 16)}, " if state is None and spaces.num_states > 1 else ""
        action = spaces.menu(place, player)[entry - spaces.action_starts[cell]]
        texts.append(f"{prefix}{short_player(spaces, player)}: {short(action, 16)}")
    ax.set(ylabel="probability", ylim=(-0.03, 1.03))
    lighten(ax)
    remark = f"the {len(shown)} of {wanted_actions:,} actions that move most" if len(shown) < len(entries) else ""
    set_title(ax, title if state is None else f"{title} in state {short(spaces.states[state])}", remark)
    add_legend(ax, handles, texts)
    return shown


def _stretch_start(ax: Axes, precisions: np.ndarray, changes: np.ndarray) -> None:
    """Use a logarithmic axis if play changes mostly at low precisions."""
    early = precisions[(changes.max(axis=1, initial=0) > 0.3 * changes.max(initial=0)).argmax()]
    if 0 < early < precisions.max() / 20:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(early)), linscale=0.5)
    ax.set_xlim(left=0)
