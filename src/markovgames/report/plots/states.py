"""A certificate's numbers by state: values, gaps and occupancy."""

from collections.abc import Iterable

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from markovgames.certificate.certificate import CONCEPTS, Certificate
from markovgames.model.game import Game
from markovgames.model.summary import largest
from markovgames.report.plots.axes import (
    GREY,
    MOST_ROWS,
    SUMMARY_ROWS,
    add_legend,
    axes_or_new,
    colours,
    height_of,
    label_rows,
    lighten,
    set_title,
    short,
    short_player,
)
from markovgames.report.subjects import Result, certificate_of, check_states, visit_shares

_MARKERS = "osD^vP"
_BARS, _LEAST_BINS = 40, 10
_MOST_LINEAR = 200


def plot_values(result: Result, *, states: Iterable[int] | None = None, ax: Axes | None = None) -> Axes:
    """Each player's value in each state. Past 24 states it is a histogram, unless `states` picks some."""
    certificate = certificate_of(result)
    players = np.arange(min(certificate.game.num_players, len(_MARKERS)))
    quantity = "average reward" if certificate.game.objective_name == "average" else "value"
    return _plot_table(certificate, certificate.values, players, states, "Values", quantity, ax)


def plot_gaps(result: Result, *, states: Iterable[int] | None = None, ax: Axes | None = None) -> Axes:
    """What each player gains by deviating from each state. Past 24 states it is a histogram, as for `plot_values`."""
    certificate = certificate_of(result)
    game, title = certificate.game, f"{CONCEPTS[certificate.concept]} gaps ({certificate.gap_kind})"
    players = np.sort(largest(certificate.gaps.max(axis=0), len(_MARKERS)))
    # Gaps far below eps are noise, which a tight axis would blow up into a pattern.
    reach = certificate.tolerances.max() if (abs(certificate.gaps) <= certificate.tolerances).all() else 0
    ax = _plot_table(certificate, certificate.gaps, players, states, title, "gain from the best deviation", ax, reach)
    if states is None and game.num_states > _MOST_LINEAR:  # the few states that stand out matter most
        ax.set(yscale="log", ylim=(0.6, 1.5 * game.num_states))
    ax.axvline(0, color=GREY, linewidth=1, zorder=1)
    return ax


def _plot_table(
    certificate: Certificate,
    table: np.ndarray,
    players: np.ndarray,
    states: Iterable[int] | None,
    title: str,
    quantity: str,
    ax: Axes | None,
    reach: float = 0,
) -> Axes:
    """With a `reach`, the axis runs that far to either side of 0."""
    game, table, palette = certificate.game, certificate.without_rounding(table)[:, players], colours(len(players))
    remarks = [f"{len(players)} of {game.num_players:,} players"] if len(players) < game.num_players else []
    if infinite := int(np.isinf(table).sum()):
        remarks.append(f"without {infinite:,} that {'is' if infinite == 1 else 'are'} infinite")
        table = np.where(np.isinf(table), np.nan, table)
    if states is None and game.num_states > MOST_ROWS:
        ax = axes_or_new(ax)
        handles = _draw_histograms(ax, table, palette, reach)
        remarks.insert(0, f"over {game.num_states:,} states")
    else:
        rows = np.arange(game.num_states) if states is None else check_states(game.spaces, states, MOST_ROWS)
        ax = axes_or_new(ax, height_of(len(rows)))
        handles = _draw_dots(ax, table[rows], palette)
        label_rows(ax, [short(game.states[state]) for state in rows.tolist()])
    if reach:
        ax.set_xlim(-1.05 * reach, 1.05 * reach)
    ax.set_xlabel(quantity)
    ax.locator_params(axis="x", nbins=6)
    lighten(ax)
    set_title(ax, title, ", ".join(remarks))
    if game.num_players > 1:
        add_legend(ax, handles, [short_player(game.spaces, player) for player in players])
    return ax


def _draw_dots(ax: Axes, table: np.ndarray, palette: np.ndarray) -> list[Artist]:
    """Players sit a little apart within a row, so that equal numbers do not hide each other."""
    players = table.shape[1]
    shifts = (np.arange(players) - (players - 1) / 2) * min(0.22, 0.7 / players)
    return [
        ax.plot(column, np.arange(len(table)) + shift, marker, color=colour, markersize=5.5)[0]
        for column, shift, marker, colour in zip(table.T, shifts, _MARKERS, palette, strict=False)
    ]


def _draw_histograms(ax: Axes, table: np.ndarray, palette: np.ndarray, reach: float) -> list[Artist]:
    """The players' bars stand side by side in each bin, so that none hides another."""
    finite = table[np.isfinite(table)]
    low, high = (-reach, reach) if reach or not finite.size else (finite.min(), finite.max())
    margin = 1e-9 * max(abs(low), abs(high)) or 1e-12
    players = table.shape[1]
    bins = max(_BARS // players, _LEAST_BINS) | 1  # odd, so that a symmetric range has no edge at 0
    edges = np.linspace(low - margin, high + margin, bins + 1)
    width = 0.85 * (edges[1] - edges[0]) / players
    middles, shifts = (edges[:-1] + edges[1:]) / 2, (np.arange(players) - (players - 1) / 2) * width
    ax.set_ylabel("states")
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return [
        ax.bar(middles + shift, np.histogram(column[np.isfinite(column)], edges)[0], width, color=colour)[0]
        for column, shift, colour in zip(table.T, shifts, palette, strict=True)
    ]


def plot_occupancy(result: Result, player: int = 0, *, ax: Axes | None = None) -> Axes:
    """Each state's share of play from the start, discounted as `player` does. Past 24 states, the most visited."""
    certificate = certificate_of(result)
    return plot_shares(certificate.game, visit_shares(certificate, player), player, ax)


def plot_shares(game: Game, shares: np.ndarray, player: int, ax: Axes | None) -> Axes:
    rows, remark = np.arange(game.num_states), ""
    if game.num_states > MOST_ROWS:
        rows = largest(shares, int(np.clip(np.count_nonzero(shares > 1e-12), 1, SUMMARY_ROWS)))
        remark = f"the top {len(rows)} of {game.num_states:,} states, with {100 * shares[rows].sum():.3g}% of play"
    ax = axes_or_new(ax, height_of(len(rows)))
    ax.barh(range(len(rows)), shares[rows], color=colours(1))
    label_rows(ax, [short(game.states[state]) for state in rows.tolist()])
    visits = "visits" if game.discount[player] == 1 else "discounted visits"
    ax.set_xlabel("long-run share of time" if game.objective_name == "average" else f"share of {visits}")
    ax.set_xlim(left=0)
    ax.locator_params(axis="x", nbins=6)
    lighten(ax, "x")
    set_title(ax, "Where play goes", remark)
    return ax
