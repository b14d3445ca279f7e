"""How learners fare: learning and regret curves over seeds, and SPoCMAR's cover."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from markovgames.errors import InvalidInput, require_choice
from markovgames.model.labels import label_text
from markovgames.model.words import counted
from markovgames.report.plots.axes import (
    MOST_ROWS,
    PLAIN,
    add_legend,
    axes_or_new,
    colours,
    height_of,
    label_rows,
    lighten,
    set_title,
    short,
)

if TYPE_CHECKING:
    from markovgames.learning.run import Run

    Runs = Run | Iterable[Run] | pd.DataFrame

_MOST_CURVES = 18
_MOST_STEPS = 100
_LOG_RATIO = 20


def plot_learning(
    runs: "Runs",
    y: str = "gap",
    *,
    x: str = "episodes",
    by: str | Sequence[str] = "method",
    ax: Axes | None = None,
) -> Axes:
    """The median over seeds of `y` against `x`, in a band from the lowest seed to the highest, for each of `by`.

    `runs` is a run, several runs, or a table such as `run.curve` or a sweep's results. A gap that is not exact is
    dashed, and the legend says what it is. An axis that spans a wide range is logarithmic.
    """
    keys = [by] if isinstance(by, str) else list(by)
    table = _measured(runs, x, y, keys)
    # A learner may stop short of its budget, at a point that depends on the seed.
    point = "budget" if x in ("episodes", "steps") and "budget" in table else x
    _require_replicates(table, [*keys, point])
    curves = table.groupby(keys, sort=False, dropna=False)
    if curves.ngroups > _MOST_CURVES:
        raise InvalidInput(f"by={by!r} makes {curves.ngroups:,} curves, and there is room for {_MOST_CURVES}")

    ax = axes_or_new(ax)
    handles, texts, seeds = [], [], 1
    for (key, rows), colour in zip(curves, colours(curves.ngroups), strict=True):
        points = rows.groupby(point)
        across, heights = points[x].median(), points[y]
        kinds = sorted(set(rows["gap_kind"]) - {"exact"}) if y == "gap" and "gap_kind" in rows else []
        handles += ax.plot(across, heights.median(), "o--" if kinds else "o-", color=colour, markersize=3.5)
        if (most := heights.size().max()) > 1:
            ax.fill_between(across, heights.min(), heights.max(), color=colour, alpha=0.18, linewidth=0)
        elif "estimate" in kinds and "gap_low" in rows:
            ax.vlines(across, points["gap_low"].min(), points["gap_high"].max(), colour, alpha=0.5)
        seeds = max(seeds, most)
        parts = [
            short(part) if isinstance(part, str) else f"{name} {short(part)}"
            for name, part in zip(keys, key, strict=True)
        ]
        texts.append(", ".join(parts) + "".join(f" ({short(kind)})" for kind in kinds))
    _choose_scales(ax, table[x].to_numpy(float), table[y].to_numpy(float))
    ax.set_xlabel(short(x), **PLAIN)
    ax.set_ylabel("cumulative regret" if y == "regret" else short(y), **PLAIN)
    lighten(ax)
    set_title(ax, "Regret" if y == "regret" else "Learning", f"median and range of {seeds} seeds" if seeds > 1 else "")
    add_legend(ax, handles, texts)
    return ax


def plot_regret(
    runs: "Runs", *, x: str = "episodes", by: str | Sequence[str] = "method", ax: Axes | None = None
) -> Axes:
    """A lone player's cumulative regret, drawn as by `plot_learning`."""
    return plot_learning(runs, "regret", x=x, by=by, ax=ax)


def _measured(runs: Any, x: str, y: str, keys: list[str]) -> pd.DataFrame:
    """The rows that have both coordinates. A sweep's failed runs have neither."""
    if not isinstance(runs, pd.DataFrame):
        runs = list(runs) if isinstance(runs, Iterable) else [runs]
        if not runs or not all(hasattr(run, "curve") for run in runs):
            raise InvalidInput("expected the result of markovgames.learn, a list of them, or a DataFrame")
        runs = pd.concat([run.curve for run in runs], ignore_index=True)
    for role, column in (("x", x), ("y", y), *(("by", key) for key in keys)):
        require_choice(role, column, list(map(str, runs.columns)))
    table = runs.dropna(subset=[x, y])
    if table.empty:
        cause = "; it is measured for one player in a game with a table" if y == "regret" else ""
        raise InvalidInput(f"no run has a {y} to plot{cause}")
    for column in (x, y):
        if not pd.api.types.is_numeric_dtype(table[column]):
            raise InvalidInput(f"the column {column!r} does not hold numbers")
    return table


def _require_replicates(table: pd.DataFrame, point: list[str]) -> None:
    """A band over runs that differ in more than their seed would pass for noise."""
    if "seed" in table and table.duplicated([*point, "seed"]).any():
        raise InvalidInput(
            f"several runs share their {', '.join(point)} and seed; add the column in which they differ to by=, or "
            "plot some of the rows"
        )


def _choose_scales(ax: Axes, across: np.ndarray, heights: np.ndarray) -> None:
    if 0 < _LOG_RATIO * across.min() <= across.max():
        ax.set_xscale("log")
    clear = heights[heights > 1e-9 * heights.max()]
    if heights.min() < 0 or not len(clear) or clear.max() < _LOG_RATIO * clear.min():
        return
    if len(clear) == len(heights):
        ax.set_yscale("log")
        if clear.max() < 300 * clear.min():  # powers of ten alone would be too few to read by
            ax.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
            ax.yaxis.set_major_formatter("{x:,g}")
    else:  # a gap of 0 is the best result, and must not fall off the axis
        linear = 10 ** np.floor(np.log10(clear.min()))
        ax.set_yscale("symlog", linthresh=linear, linscale=0.5)
        ax.set_ylim(-0.2 * linear, 1.5 * heights.max())


def plot_cover(run: "Run", *, ax: Axes | None = None) -> Axes:
    """The stage at which SPoCMAR found each (step, state) well visited. Past 24 states, their number by stage."""
    cover, stages = getattr(run, "cover", None), getattr(run, "stages", None)
    if cover is None or stages is None:
        raise InvalidInput('only a run of markovgames.learn(..., method="spocmar") has a cover')
    states, count = run.policy.spaces.states, len(stages)
    remark = f"{counted(len(cover), 'pair')} of {len(states) * run.horizon:,} in {counted(count, 'stage')}"
    if len(states) > MOST_ROWS or run.horizon > _MOST_STEPS:
        ax = axes_or_new(ax)
        ax.plot(stages["stage"], stages["well_visited"], "o-", color=colours(1)[0], markersize=3.5)
        ax.set(xlabel="stage", ylabel="well-visited (step, state) pairs", ylim=(0, 1.05 * len(cover) + 0.5))
        ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
        lighten(ax)
    else:
        ax = axes_or_new(ax, height_of(len(states)))
        _draw_cover(ax, cover, list(map(label_text, states)), run.horizon, count)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    set_title(ax, "SPoCMAR's cover", remark)
    return ax


def _draw_cover(ax: Axes, cover: pd.DataFrame, states: list[str], horizon: int, stages: int) -> None:
    found = np.full((len(states), horizon), np.nan)
    found[[states.index(label_text(state)) for state in cover["state"]], cover["step"]] = cover["stage"]
    shades = colormaps["viridis"].resampled(max(stages, 2)).with_extremes(bad="#eceef1")
    image = ax.imshow(found, shades, Normalize(-0.5, stages - 0.5), aspect="auto", interpolation="nearest")
    ticks = MaxNLocator("auto", integer=True, min_n_ticks=1)
    ax.figure.colorbar(image, ax=ax, label="stage (grey: never)", ticks=ticks)
    label_rows(ax, [short(state) for state in states])
    ax.set_xlabel("step")
