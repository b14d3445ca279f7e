"""An industry's values and play for two firms, and its market structure over time."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from markovgames.analysis.paths import expected_path
from markovgames.errors import InvalidInput, require_choice
from markovgames.industry.certificate import IndustryCertificate
from markovgames.industry.solution import IndustrySolution
from markovgames.model.words import counted
from markovgames.report.plots.axes import PLAIN, add_legend, axes_or_new, colours, lighten, set_title, short

IndustryResult = IndustrySolution | IndustryCertificate


def _certificate_of(result: Any) -> IndustryCertificate:
    if not isinstance(result, IndustryResult):
        raise InvalidInput(f"expected the solution or certificate of an industry, not {type(result).__name__}")
    return result.certificate if isinstance(result, IndustrySolution) else result


def plot_industry(
    result: IndustryResult, what: str = "value", *, others: ArrayLike = (), ax: Axes | None = None
) -> Axes:
    """A firm's value or play, by its own level and one rival's. Level 0 is an empty slot.

    Parameters
    ----------
    result : IndustrySolution or IndustryCertificate
    what : str
        "value", "investment" (or "p_<action>"), "stay", "gap" or "profit".
    others : sequence of int
        The levels of any further firms. By default, their slots are empty.
    ax : Axes, optional
    """
    certificate = _certificate_of(result)
    industry, structures = certificate.game, certificate.game.structures
    tables = certificate.policy.columns(certificate.values) | {"gap": certificate.gaps, "profit": industry.profits}
    require_choice("what", what, tables)
    further = structures.states[structures.locate(others, "others")[0]]
    if (count := int(np.count_nonzero(further))) > max(industry.firms - 2, 0):
        raise InvalidInput(f"others has {counted(count, 'firm')}, but only {max(industry.firms - 2, 0)} can join these")
    levels = np.arange(0 if industry.setup else 1, industry.levels + 1)
    table, ax = structures.by_situation(tables[what])[:, levels], axes_or_new(ax, 4.8)
    if industry.firms == 1:
        ax.plot(levels, table[0], "o-", color=colours(1)[0], markersize=4)
        ax.set_ylabel(short(what), **PLAIN)
        lighten(ax)
    else:
        rival = np.arange(industry.levels + 1)
        rows = structures.rank(np.column_stack([rival, np.tile(further[:-2], (len(rival), 1))]))
        limits: dict[str, Any] = {"vmin": 0, "vmax": 1} if what == "stay" or what.startswith("p_") else {}
        ax.figure.colorbar(ax.pcolormesh(levels, rival, table[rows], rasterized=True, **limits), ax=ax)
        ax.set_ylabel("the rival's level")
        ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set_xlabel("the firm's level")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    title = "The chance of staying, or at level 0 of entering" if what == "stay" else f"A firm's {short(what)}"
    remark = f"with other firms at {further[:count].tolist()}" if count else "with no other firm" * (industry.firms > 2)
    set_title(ax, title, remark)
    return ax


def plot_market_structure(
    result: IndustryResult, steps: int = 100, *, start: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """The exact chance of each number of firms, period by period.

    Parameters
    ----------
    result : IndustrySolution or IndustryCertificate
    steps : int
    start : tuple of int or array_like, shape (states,), optional
        The firms' levels or a distribution; by default the industry's initial state.
    ax : Axes, optional
    """
    certificate = _certificate_of(result)
    firms = np.count_nonzero(certificate.game.states, axis=1)
    counts = {counted(count, "firm"): firms == count for count in range(certificate.game.firms + 1)}
    path = expected_path(certificate.game, certificate.policy, steps, start=start, quantities=counts)[list(counts)]
    path, ax = path.loc[:, path.max() > 1e-4], axes_or_new(ax)
    heights = np.vstack([path, path[-1:]]).T
    areas = ax.stackplot(np.arange(steps + 1), heights, colors=colours(len(heights)), step="post")
    ax.set(xlim=(0, steps), ylim=(0, 1), xlabel="period", ylabel="probability")
    add_legend(ax, areas[::-1], list(path)[::-1])
    set_title(ax, "The number of firms")
    return ax


def plot_firms(panel: pd.DataFrame, episode: int = 0, *, ax: Axes | None = None) -> Axes:
    """Each firm's level over one simulated episode. A dot marks an entry, and a cross an exit.

    Parameters
    ----------
    panel : DataFrame
        From `markovgames.simulate` on an industry.
    episode : int
    ax : Axes, optional
    """
    if not isinstance(panel, pd.DataFrame) or not {"episode", "step", "slot", "firm", "level", "stay"} <= set(panel):
        raise InvalidInput("expected a panel from markovgames.simulate(industry, policy, steps)")
    if (lines := panel[panel["episode"] == episode]).empty:
        raise InvalidInput(f"the panel has no episode {episode!r}")
    slots, ax = int(lines["slot"].max()) + 1, axes_or_new(ax)
    palette = colours(slots)
    for _, life in lines[lines["level"] > 0].groupby("firm"):
        slot = int(life["slot"].iloc[0])
        # Slots sit a little apart, so that firms at one level do not hide each other.
        steps, levels = life["step"].to_numpy(), life["level"].to_numpy() + 0.3 * (slot - (slots - 1) / 2) / slots
        ax.plot(steps, levels, color=palette[slot], linewidth=1.3)
        if steps[0] > lines["step"].min():
            ax.plot(steps[0], levels[0], "o", color=palette[slot], markersize=4)
        if not life["stay"].iloc[-1]:
            ax.plot(steps[-1], levels[-1], "x", color=palette[slot], markersize=6)
    ax.set(xlabel="period", ylabel="level", ylim=(0, None))
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    lighten(ax)
    set_title(ax, "The firms' levels", "● enters, × leaves")
    return ax
