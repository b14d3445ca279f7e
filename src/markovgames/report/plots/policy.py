"""What a policy plays: by state and step, and jointly in one state."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from markovgames.model.labels import label_text
from markovgames.model.policy.play import joint_names, likeliest
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import ranges, starts_of
from markovgames.model.spaces import Spaces
from markovgames.report.plots.axes import (
    GREY,
    MOST_COLOURS,
    MOST_ROWS,
    PLAIN,
    SUMMARY_ROWS,
    add_legend,
    axes_or_new,
    colours,
    height_of,
    label_rows,
    label_ticks,
    lighten,
    set_title,
    short,
    short_player,
    spread,
)
from markovgames.report.subjects import Result, check_states, policy_of, step_of

_MOST_STEPS = 120
_MOST_STATE_STEPS = 5_000_000
_MOST_ACTIONS = 64
_MOST_NUMBERED = 10
_ROW_HEIGHT = 0.84


def plot_policy(
    result: "Policy | Result", player: int = 0, *, states: Iterable[int] | None = None, ax: Axes | None = None
) -> Axes:
    """One player's action probabilities, with a row for each state in which it has a choice.

    Steps run across, unless the policy is stationary. Past 24 such states, each row is the mean of a block of
    consecutive ones; `states` picks single states instead.
    """
    policy = policy_of(result)
    spaces, player = policy.spaces, policy.spaces.check_player(player)
    if states is None:
        choosing = np.flatnonzero(spaces.actions[:, player] > 1)
        chosen = choosing if len(choosing) else np.arange(spaces.num_states)
        blocks = np.array_split(chosen, len(chosen) if len(chosen) <= MOST_ROWS else SUMMARY_ROWS)
    else:
        blocks = list(check_states(spaces, states, MOST_ROWS)[:, None])
    single = len(blocks[0]) == 1
    steps = spread(policy.num_steps, _MOST_STEPS if single else np.clip(_MOST_STATE_STEPS // spaces.num_states, 2, 40))
    shares, actions = _shares(policy, player, blocks, steps)
    palette = colours(len(actions))

    ax = axes_or_new(ax, height_of(len(blocks)))
    if policy.is_stationary:
        _draw_bars(ax, shares[0], palette)
    else:
        _draw_bands(ax, shares, palette, np.append(steps, policy.num_steps) - 0.5)
        holds = f"an equilibrium from the first {policy.valid_for or 0:,} only"
        note = "myopic toward the cut" if policy.valid_for == policy.num_steps else holds
        cut = "" if policy.valid_for is None else f" ({note})"
        ax.set_xlabel(f"step{cut}")
    label_rows(ax, [short(spaces.states[block[0]]) for block in blocks], "state" if single else "first state of block")
    ax.spines[["top", "right", "left"]].set_visible(False)
    remark = "" if single else f"means over {sum(map(len, blocks)):,} states, in {len(blocks)} blocks"
    set_title(ax, f"Play of {short_player(spaces, player)}", remark)
    listed = spread(len(actions), MOST_COLOURS)
    title = "action" if len(listed) == len(actions) else f"action ({len(listed)} of {len(actions)})"
    add_legend(ax, [Patch(color=palette[index]) for index in listed], [actions[index] for index in listed], title)
    return ax


def _shares(policy: Policy, player: int, blocks: list[np.ndarray], steps: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """(steps, blocks, actions) mean probabilities, and the actions' names. An action is known by its label."""
    spaces, states, sizes = policy.spaces, np.concatenate(blocks), np.array(list(map(len, blocks)))
    menus, menu_of = np.unique(spaces.action_labels.menu_of[states, player], return_inverse=True)
    labels = [list(map(label_text, spaces.action_labels.menus[menu])) for menu in menus]
    numbers: dict[str, int] = {}
    codes = np.array([numbers.setdefault(label, len(numbers)) for menu in labels for label in menu])
    counts = spaces.actions[states, player]
    actions = codes[ranges(starts_of(np.array(list(map(len, labels))))[menu_of], counts)]
    names = [short(label, 20) for label in numbers]

    if len(states) == len(blocks):
        tables = (np.concatenate([policy.marginal(state, player, step) for state in states]) for step in steps)
    else:
        entries = ranges(spaces.action_starts[states * spaces.num_players + player], counts)
        tables = (policy.marginals(step)[entries] for step in steps)
    rows = np.arange(len(blocks)).repeat(sizes).repeat(counts)
    cells = rows * len(names) + actions, np.arange(len(rows))
    means = sparse.csc_array((1 / sizes[rows], cells), (len(blocks) * len(names), len(rows)))
    shares = np.array([means @ table for table in tables]).reshape(len(steps), len(blocks), len(names))
    if len(names) <= MOST_COLOURS:
        return shares, names
    kept, played = likeliest(shares.max(axis=(0, 1)), _MOST_ACTIONS)
    shares, names = shares[..., kept], [names[index] for index in kept]
    if played == len(kept):
        return shares, names
    return np.dstack([shares, 1 - shares.sum(axis=2)]), [*names, f"{played - len(kept):,} others"]


def _draw_bars(ax: Axes, shares: np.ndarray, palette: np.ndarray) -> None:
    rows, actions = np.nonzero(shares > 0)
    lefts = (shares.cumsum(axis=1) - shares)[rows, actions]
    ax.barh(rows, shares[rows, actions], _ROW_HEIGHT, lefts, color=palette[actions])
    ax.set(xlim=(0, 1), xlabel="probability")


def _draw_bands(ax: Axes, shares: np.ndarray, palette: np.ndarray, edges: np.ndarray) -> None:
    """Each row is a stacked chart of its own, whose full height is probability 1."""
    tops = shares.cumsum(axis=2).repeat(2, axis=0)
    bottoms, across = tops - shares.repeat(2, axis=0), edges.repeat(2)[1:-1]
    rows, actions = np.nonzero(shares.any(axis=0))
    outlines = [
        np.column_stack(
            [
                np.append(across, across[::-1]),
                row + _ROW_HEIGHT * (np.append(tops[:, row, action], bottoms[::-1, row, action]) - 0.5),
            ]
        )
        for row, action in zip(rows, actions, strict=True)
    ]
    ax.add_collection(PolyCollection(outlines, facecolors=palette[actions], linewidths=0))
    ax.set_xlim(edges[0], edges[-1])
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def plot_joint(result: "Policy | Result", state: int = 0, *, step: int | None = None, ax: Axes | None = None) -> Axes:
    """The distribution of joint actions in a state: a matrix if two players have a choice, else the likeliest."""
    policy, step = policy_of(result), step_of(result, step)
    spaces, joint = policy.spaces, policy.joint(state, step)
    movers = np.flatnonzero(spaces.actions[state] > 1)
    title = f"Joint play in state {short(spaces.states[state])}{'' if policy.is_stationary else f', step {step}'}"
    if len(movers) == 2:
        ax = axes_or_new(ax)
        _draw_matrix(ax, spaces, state, movers.tolist(), joint.squeeze())
        set_title(ax, title)
        return ax
    shown, played = likeliest(joint.ravel(), MOST_ROWS)
    ax = axes_or_new(ax, height_of(len(shown)))
    ax.bar_label(ax.barh(range(len(shown)), joint.ravel()[shown], color=colours(1)), fmt="%.3g", padding=3)
    label_rows(ax, [short(text, 40) for text in joint_names(policy, state, shown)], "joint action")
    ax.set_xlabel("probability")
    ax.margins(x=0.12)
    lighten(ax, "x")
    set_title(ax, title, f"the {len(shown)} likeliest of {played:,} joint actions" if played > len(shown) else "")
    return ax


def _draw_matrix(ax: Axes, spaces: Spaces, state: int, movers: list[int], joint: np.ndarray) -> None:
    image = ax.imshow(joint, cmap="Blues", vmin=0, aspect="auto", interpolation="nearest")
    down, across = ([short(label, 20) for label in spaces.menu(state, player)] for player in movers)
    crowded = min(len(across), MOST_ROWS) * max(map(len, across)) > 48
    label_ticks(ax.xaxis, across, **({"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}))
    label_ticks(ax.yaxis, down)
    ax.set_ylabel(short_player(spaces, movers[0]), **PLAIN)
    ax.set_xlabel(short_player(spaces, movers[1]), **PLAIN)
    if max(joint.shape) > _MOST_NUMBERED:
        ax.figure.colorbar(image, ax=ax, label="probability")
        return
    for (row, column), chance in np.ndenumerate(joint):
        colour = "white" if chance > 0.6 * joint.max() else "black" if chance else GREY
        ax.text(column, row, f"{round(chance, 3):g}", ha="center", va="center", color=colour, fontsize="small")
