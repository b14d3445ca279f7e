"""The path of logit equilibria, from uniform play toward a Nash equilibrium."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from markovgames.errors import InvalidInput
from markovgames.model.runs import run_of
from markovgames.model.summary import largest
from markovgames.report.plots.axes import (
    MOST_COLOURS,
    add_legend,
    axes_or_new,
    colours,
    lighten,
    set_title,
    short,
    short_player,
    spread,
)

if TYPE_CHECKING:
    from markovgames.equilibria import LogitPath

_MOST_POINTS = 2000
_DASHES = ["-", "--", ":", "-."]


def plot_logit_path(path: "LogitPath", state: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Action probabilities against precision, in `state` or in all.

    Of a choice between two actions it shows the one that ends likelier, and of many actions the 9 that move most.
    """
    if not hasattr(path, "precisions"):
        raise InvalidInput(f"expected the result of markovgames.equilibria.logit_path, not {type(path).__name__}")
    spaces, points = path.end.game.spaces, spread(len(path.precisions), _MOST_POINTS)
    counts = spaces.actions.ravel()
    wanted = counts > 1
    if state is not None:
        wanted &= np.arange(len(counts)) // spaces.num_players == spaces.check_state(state)
    entries, wanted_actions = np.flatnonzero(wanted.repeat(counts)), counts[wanted].sum()
    # Of two actions, the one that fades only mirrors the other.
    pairs = spaces.action_starts[:-1][wanted & (counts == 2)]
    entries = np.setdiff1d(entries, pairs + (path.probabilities[-1, pairs] >= 0.5))
    moved = np.ptp(path.probabilities, axis=0)[entries]
    shown = np.sort(entries[largest(moved, MOST_COLOURS)])

    ax = axes_or_new(ax)
    handles, texts = [], []
    for entry, colour in zip(shown, colours(len(shown)), strict=True):
        cell = run_of(spaces.action_starts, entry)
        place, player = divmod(cell, spaces.num_players)
        dashes = _DASHES[player % len(_DASHES)]
        handles += ax.plot(path.precisions[points], path.probabilities[points, entry], dashes, color=colour)
        prefix = f"state {short(spaces.states[place], 16)}, " if state is None and spaces.num_states > 1 else ""
        action = spaces.menu(place, player)[entry - spaces.action_starts[cell]]
        texts.append(f"{prefix}{short_player(spaces, player)}: {short(action, 16)}")
    _stretch_start(ax, path.precisions, abs(path.probabilities[:, shown] - path.probabilities[0, shown]))
    ax.set(xlabel="precision", ylabel="probability", ylim=(-0.03, 1.03))
    lighten(ax)
    title = "Logit path" if state is None else f"Logit path in state {short(spaces.states[state])}"
    remark = f"the {len(shown)} of {wanted_actions:,} actions that move most" if len(shown) < len(entries) else ""
    set_title(ax, title, remark)
    add_legend(ax, handles, texts)
    return ax


def _stretch_start(ax: Axes, precisions: np.ndarray, changes: np.ndarray) -> None:
    """Use a logarithmic axis if play changes mostly at low precisions."""
    early = precisions[(changes.max(axis=1, initial=0) > 0.3 * changes.max(initial=0)).argmax()]
    if 0 < early < precisions.max() / 20:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(early)), linscale=0.5)
    ax.set_xlim(left=0)
