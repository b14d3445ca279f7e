"""Laying out and drawing a small directed graph."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, ScaledTranslation
from scipy.sparse.csgraph import shortest_path

from markovgames.report.plots.axes import PLAIN, short

MOST_NODES = 30
_MOST_EDGES = 120
_MOST_NUMBERED_EDGES = 14
_RELAXATIONS = 200
_INK = "#4a505a"


def lay_out(weights: np.ndarray) -> np.ndarray:
    """(nodes, 2) in the unit square, so that distances are close to those in the graph (stress majorization)."""
    count = len(weights)
    hops = shortest_path((weights != 0).astype(float), directed=False, unweighted=True)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
    # A long chain reads better bent round than squeezed into a line.
    hops = np.minimum(hops, max(4, count**0.5) + 0.3 * hops - 1)
    pulls = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.pinv(np.diag(pulls.sum(axis=1)) - pulls)
    angles = np.pi - 2 * np.pi * np.arange(count) / count
    places = np.column_stack([np.cos(angles), np.sin(angles)]) * (1 + 0.1 * np.cos(np.arange(count)))[:, None]
    for _ in range(_RELAXATIONS):
        ratios = pulls * hops / np.maximum(np.linalg.norm(places[:, None] - places, axis=2), 1e-9)
        places = inverse @ (np.diag(ratios.sum(axis=1)) - ratios) @ places
    places = places @ np.linalg.eigh(places.T @ places)[1][:, ::-1]  # the longest way runs across
    places *= np.where(places[0] > 0, -1, 1) * [1, -1]  # and the first node is up on the left
    span = np.ptp(places, axis=0)
    return 0.5 + (places - places.min(axis=0) - span / 2) / max(span.max(), 1e-9) * [1, _stretch(span)]


def _stretch(span: np.ndarray) -> float:
    """How much to heighten a flat layout, short of blowing up a line's wobble."""
    return min(span[0] / max(span[1], 1e-9), 2.5)


def _box_sizes(ax: Axes, texts: list[str], size: float) -> np.ndarray:
    """(nodes, 2) about how much of the axes each box takes, with room around it for arrows."""
    letters = np.array([(max(map(len, text.split("\n"))), text.count("\n") + 1) for text in texts])
    return (letters * [0.6, 1.2] + 2.6) * size / (72 * np.asarray(ax.bbox.size) / ax.figure.dpi)


def _keep_apart(places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Fit the boxes into the unit square, below a margin for loops, and push apart those that overlap."""
    low, high = sizes / 2, 1 - sizes / 2 - [0, 0.08]
    places, reach = low + places * (high - low), (sizes[:, None] + sizes) / 2
    for _ in range(_RELAXATIONS):
        offsets = (places[:, None] - places) / reach
        distances = np.maximum(np.linalg.norm(offsets, 4, axis=2, keepdims=True), 1e-9)
        pushes = offsets / distances * np.maximum(1.1 - distances, 0) * reach
        places = np.clip(places + pushes.sum(axis=1) / 4, low, high)
    return places


def draw_network(ax: Axes, weights: np.ndarray, labels: Sequence[str], tints: np.ndarray, numbered: bool = True) -> str:
    """Boxes joined by arrows, which are as thick as `weights` (nodes, nodes) is large, and dashed where it is negative.

    Returns a remark on any edges left out.
    """
    edges = np.argwhere(weights)
    drawn = edges[np.argsort(-abs(weights[tuple(edges.T)]), kind="stable")[:_MOST_EDGES]]
    kept = np.zeros_like(weights)
    kept[tuple(drawn.T)] = weights[tuple(drawn.T)]
    size = float(np.clip(12 - 0.3 * len(labels), 6.5, 10))
    texts = ["\n".join(fill(short(line, 40), 18) for line in label.split("\n")) for label in labels]
    places = _keep_apart(lay_out(kept), _box_sizes(ax, texts, size))
    boxes = []
    for (across, up), lines, tint in zip(places, texts, tints, strict=True):
        style = {"boxstyle": "round,pad=0.35", "facecolor": 0.7 + 0.3 * np.asarray(tint[:3]), "edgecolor": tint}
        text = ax.text(across, up, lines, ha="center", va="center", size=size, color="black", bbox=style, **PLAIN)
        boxes.append(text)
    for source, target in drawn:
        weight = weights[source, target]
        style = {
            "arrowstyle": "-|>",
            "mutation_scale": size + 1,
            "color": _INK,
            "alpha": 0.35 + 0.55 * min(abs(weight), 1),
            "linewidth": 0.5 + 1.3 * min(abs(weight), 1),
            "linestyle": "solid" if weight > 0 else (0, (3, 2)),
        }
        number = f"{weight:.2g}" if numbered and len(edges) <= _MOST_NUMBERED_EDGES else ""
        if source == target:
            _draw_loop(ax, boxes[source], number, style)
        else:
            _draw_arrow(ax, boxes[source], boxes[target], 0.16 if kept[target, source] else 0.04, number, style)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.set_axis_off()
    return f"the {len(drawn)} heaviest of {len(edges)} edges" if len(drawn) < len(edges) else ""


def _draw_arrow(ax: Axes, source: Text, target: Text, bend: float, number: str, style: dict[str, Any]) -> None:
    start, end = np.array(source.get_position()), np.array(target.get_position())
    # The boxes take their size as they are drawn, so the arrows that stop at them are drawn later.
    ends: dict[str, Any] = {"patchA": source.get_bbox_patch(), "patchB": target.get_bbox_patch(), "zorder": 4}
    ax.add_artist(
        FancyArrowPatch(tuple(start), tuple(end), connectionstyle=f"arc3,rad={bend}", in_layout=False, **ends, **style)
    )
    if number:

        def middle(_: Any) -> Affine2D:
            """The arc bends in pixels, which are known only when it is drawn."""
            first, last = ax.transData.transform([start, end])
            return Affine2D().translate(*(first + last + bend * (last - first)[::-1] * [1, -1]) / 2)

        backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none"}
        ax.annotate(
            number, (0, 0), xycoords=middle, ha="center", va="center", size=8, color=_INK, bbox=backing, zorder=5
        )


def _draw_loop(ax: Axes, box: Text, number: str, style: dict[str, Any]) -> None:
    """A loop of fixed size on top of the box, measured in inches from the box's centre."""
    size, lines = float(box.get_fontsize()) / 72, box.get_text().count("\n") + 1
    across, up = box.get_position()
    inches = ax.figure.dpi_scale_trans + ScaledTranslation(across, up, ax.transData)  # type: ignore[arg-type]
    corners = size * (np.array([(-0.5, 0), (-2, 2.4), (2, 2.4), (0.5, 0)]) + np.array([0, 0.35 + 0.58 * lines]))
    path = Path(corners, [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4])
    ax.add_artist(FancyArrowPatch(path=path, transform=inches, in_layout=False, **style))
    if number:
        ax.text(0, corners[0, 1] + 2 * size, number, ha="center", va="bottom", size=8, color=_INK, transform=inches)
