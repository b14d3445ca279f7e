"""A grid game on its board."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.lines import Line2D
from matplotlib.path import Path

from markovgames.errors import InvalidInput
from markovgames.games.board import MOVES, Board, Cell
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.report.plots.axes import GREY, PLAIN, add_legend, axes_or_new, colours, set_title, short, short_player
from markovgames.report.subjects import Result, certificate_of, game_and_policy, likeliest_start

_SHADES = LinearSegmentedColormap.from_list("value", ["#fbfbf6", "#8fcfae"])
_MOST_CELLS_WITH_ARROWS = 1600
_LEAST_CHANCE = 0.02
_REACH = 0.46
_INK = "#222222"
_ARROW = Path([(-1, -0.1), (0.3, -0.1), (0.3, -0.4), (1, 0), (0.3, 0.4), (0.3, 0.1), (-1, 0.1), (-1, -0.1)])

_Key = list[tuple[Line2D, str]]


def plot_board(
    subject: "Game | Result",
    state: int | None = None,
    player: int = 0,
    *,
    board: Board | None = None,
    moves: Mapping[Hashable, Cell] = MOVES,
    ax: Axes | None = None,
) -> Axes:
    """The players on their board in `state`, by default the start.

    For a solution or certificate, arrows show each player's moves, the likelier the darker. They also show what
    `player` would do on each other cell while the rest stand still, over shades of its value there.
    `board` defaults to the game's own, and `moves` holds each action label's change of (row, column).
    """
    game, _ = game_and_policy(subject)
    board = _check_board(game, board or getattr(game, "board", None))
    state = likeliest_start(game) if state is None else game.spaces.check_state(state)
    player, palette = game.spaces.check_player(player), colours(game.num_players)
    ax = axes_or_new(ax, float(np.clip(1.2 + 5 * board.shape[0] / board.shape[1], 3, 5.2)))
    _draw_floor(ax, board)
    title = f"State {short(game.states[state], 40)}"
    key: _Key = []
    if not isinstance(subject, Game):
        certificate, elsewhere = certificate_of(subject), _states_by_cell(board, state, player)
        values = np.full(board.shape, np.nan)
        values[tuple(board.positions[elsewhere, player].T)] = certificate.values[elsewhere, player]
        image = ax.imshow(values, cmap=_SHADES, interpolation="nearest")
        bar = ax.figure.colorbar(image, ax=ax, location="bottom", shrink=0.6, aspect=30, pad=0.04)
        bar.set_label(f"value of {short_player(game.spaces, player)} on each cell", **PLAIN)
        bar.ax.locator_params(nbins=4)
        stills: list[bool] = []
        for mover in range(game.num_players):
            everywhere = mover == player and len(elsewhere) <= _MOST_CELLS_WITH_ARROWS
            states = elsewhere.tolist() if everywhere else [state]
            stills += _draw_moves(ax, certificate.policy, certificate.step, board, moves, states, mover, palette[mover])
        key = _moves_key(
            stills, short_player(game.spaces, player) if 1 < len(elsewhere) <= _MOST_CELLS_WITH_ARROWS else ""
        )
        title += "" if certificate.policy.is_stationary else f", step {certificate.step}"
    key = _draw_players(ax, game, board, state, palette) + key
    add_legend(ax, [handle for handle, _ in key], [text for _, text in key])
    set_title(ax, title)
    return ax


def _check_board(game: Game, board: Board | None) -> Board:
    if board is None:
        raise InvalidInput("this game has no board; build a grid game from markovgames.games, or pass board=")
    if np.shape(board.positions) != (shape := (game.num_states, game.num_players, 2)):
        raise InvalidInput(f"the board's positions must have shape {shape}, not {np.shape(board.positions)}")
    if not ((board.positions >= 0) & (board.positions < board.shape)).all():
        raise InvalidInput(f"the board's positions must lie within its {board.shape[0]} × {board.shape[1]} cells")
    if board.ball is not None and not (
        np.shape(board.ball) == (game.num_states,) and np.isin(board.ball, range(game.num_players)).all()
    ):
        raise InvalidInput(f"the board's ball must be a player's index for each of the {game.num_states:,} states")
    return board


def _states_by_cell(board: Board, state: int, player: int) -> np.ndarray:
    """The states that differ from `state` only in where `player` stands.

    Where states share all positions, and differ in who has the ball, say, they are matched in their order.
    """
    others = np.delete(board.positions, player, axis=1)
    states = np.flatnonzero((others == others[state]).all(axis=(1, 2)))
    cells = np.ravel_multi_index(tuple(board.positions[states, player].T), board.shape)
    order = np.argsort(cells, kind="stable")
    states, cells = states[order], cells[order]
    ranks = np.arange(len(cells)) - np.searchsorted(cells, cells)
    return states[ranks == ranks[states == state]]


def _draw_floor(ax: Axes, board: Board) -> None:
    height, width = board.shape
    ax.imshow(np.where(board.walls, 1, np.nan), cmap=ListedColormap(["#4a505a"]), interpolation="nearest")
    ax.hlines(np.arange(1, height) - 0.5, -0.5, width - 0.5, GREY, linewidth=0.4)
    ax.vlines(np.arange(1, width) - 0.5, -0.5, height - 0.5, GREY, linewidth=0.4)
    size = min(12, 90 / max(board.shape))
    for letter, cells in board.marks.items():
        for row, column in cells if size >= 3 else []:
            ax.text(column - 0.44, row - 0.44, letter, va="top", size=size, weight="bold", color="#333333", **PLAIN)
    ax.set(xticks=[], yticks=[])


def _draw_moves(
    ax: Axes,
    policy: Policy,
    step: int,
    board: Board,
    moves: Mapping[Hashable, Cell],
    states: list[int],
    player: int,
    colour: np.ndarray,
) -> list[bool]:
    """An arrow for each move, and a ring for staying or for an action that is no move. Returns which are rings."""
    played = [
        (*board.positions[state, player], *moves.get(label, (0, 0)), chance)
        for state in states
        for label, chance in zip(policy.spaces.menu(state, player), policy.marginal(state, player, step), strict=True)
        if chance >= _LEAST_CHANCE
    ]
    rows, columns, down, across, chances = np.reshape(played, (-1, 5)).T
    still = (down == 0) & (across == 0)
    shades = np.column_stack([np.tile(colour[:3], (len(chances), 1)), 0.1 + 0.9 * chances])
    arrows = (part[~still] for part in (columns, rows, across * _REACH, down * _REACH))
    ax.quiver(*arrows, color=shades[~still], angles="xy", units="xy", scale=1, width=0.045, headwidth=3.5, zorder=3)
    area = (1.3 * _marker_size(board)) ** 2
    ax.scatter(columns[still], rows[still], area, facecolors="none", edgecolors=shades[still], zorder=3)
    return still.tolist()


def _moves_key(stills: list[bool], roaming: str) -> _Key:
    """`roaming` names the player whose moves are drawn on the other cells too, if there is one."""
    key: _Key = []
    if not all(stills):
        key.append((_symbol(_ARROW, _INK, markersize=13, markeredgewidth=0), "moves"))
    if any(stills):
        key.append((_symbol("o", _INK, markersize=10, fillstyle="none"), "stays"))
    key.append((_symbol(_ARROW, _INK, markersize=13, markeredgewidth=0, alpha=0.3), "paler: less likely"))
    return [*key, (_symbol("", _INK), f"on other cells:\nwhat {roaming}\nwould do there")] if roaming else key


def _symbol(marker: str | Path, colour: str | tuple[float, float, float, float], **style: Any) -> Line2D:
    return Line2D([], [], marker=marker, linestyle="", color=colour, **style)


def _marker_size(board: Board) -> float:
    return float(np.clip(80 / max(board.shape), 6, 18))


def _draw_players(ax: Axes, game: Game, board: Board, state: int, palette: np.ndarray) -> _Key:
    """Where several share a cell, each later one is a smaller disc on top."""
    cells = board.positions[state].tolist()
    for player, (row, column) in enumerate(cells):
        size = _marker_size(board) * 0.65 ** cells[:player].count([row, column])
        ax.plot(column, row, "o", color=palette[player], markersize=size, markeredgecolor=_INK, zorder=4)
    key = [(_symbol("o", tuple(colour)), short_player(game.spaces, player)) for player, colour in enumerate(palette)]
    if board.ball is not None:
        row, column = cells[board.ball[state]]
        ax.scatter(column, row, (0.45 * _marker_size(board)) ** 2, "white", edgecolors=_INK, zorder=5, label="ball")
        key.append((_symbol("o", "white", markeredgecolor=_INK), "ball"))
    ax.set(xlim=(-0.5, board.shape[1] - 0.5), ylim=(board.shape[0] - 0.5, -0.5))
    return key
