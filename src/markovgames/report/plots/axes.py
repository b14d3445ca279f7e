"""What the plots share: new axes, colours, and labels that stay text."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba_array

from markovgames.model.spaces import Spaces
from markovgames.model.words import name, player_name

# Without these, Matplotlib typesets what lies between two dollar signs in a user's label, or fails on it.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_ROWS = 24
SUMMARY_ROWS = 12  # in place of more than MOST_ROWS
WIDTH = 7.0
GREY = "#8a8f98"

# Okabe and Ito's colours, which stay distinct with colour blindness, and two more.
_PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#6a3d9a", "#444444"]
MOST_COLOURS = len(_PALETTE)


def axes_or_new(ax: Axes | None, height: float = 4.0) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(WIDTH, height), layout="constrained").add_subplot()


def height_of(rows: int) -> float:
    """Inches for a chart with a row for each of several things, or for its summary."""
    return 1.9 + 0.2 * (rows if rows <= MOST_ROWS else SUMMARY_ROWS)


def colours(count: int) -> np.ndarray:
    """(count, 4) distinct colours, or a ramp if there are too many to tell apart."""
    return to_rgba_array(_PALETTE[:count]) if count <= MOST_COLOURS else colormaps["viridis"](np.linspace(0, 1, count))


def short(label: Hashable, most: int = 28) -> str:
    """A label cut in the middle, since long ones tend to differ at one end."""
    text = name(label)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def short_player(spaces: Spaces, player: int) -> str:
    return short(player_name(spaces, player), 20)


def spread(count: int, most: int) -> np.ndarray:
    """Up to `most` evenly spaced indices below `count`, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def set_title(ax: Axes, title: str, remark: str = "") -> None:
    ax.set_title(f"{title}\n{remark}" if remark else title, loc="left", fontsize="medium", **PLAIN)


def label_ticks(axis: Axis, texts: Sequence[str], **style: Any) -> None:
    """Name the positions 0, 1, …, or as many of them as fit."""
    shown = range(0, len(texts), -(-len(texts) // (MOST_ROWS + 1)))
    axis.set_ticks(shown, [texts[index] for index in shown], **style, **PLAIN)


def label_rows(ax: Axes, texts: Sequence[str], kind: str = "state") -> None:
    """Name the rows of a chart that reads from the top down."""
    label_ticks(ax.yaxis, texts)
    ax.set_ylim(len(texts) - 0.5, -0.5)
    ax.set_ylabel(kind)
    ax.tick_params(axis="y", length=0)


def add_legend(ax: Axes, handles: Sequence[Artist], texts: Sequence[str], title: str | None = None) -> None:
    """A legend to the right of the axes, where it hides nothing."""
    # Older versions of Matplotlib drop a label that starts with an underscore, so the texts are set afterwards.
    legend = ax.legend(
        handles,
        len(texts) * [" "],
        title=title,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        fontsize="small",
    )
    for entry, text in zip(legend.get_texts(), texts, strict=True):
        entry.set(text=text, **PLAIN)
    legend.get_title().set(fontsize="small", **PLAIN)


def lighten(ax: Axes, grid: Any = "both") -> None:
    """Drop the box, and put a faint grid behind the marks."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color=GREY, alpha=0.2)
    ax.set_axisbelow(True)
