"""The graph of which state leads to which."""

from collections.abc import Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch
from scipy import sparse

from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.words import name
from markovgames.report.plots.axes import GREY, MOST_COLOURS, add_legend, axes_or_new, colours, set_title, short_player
from markovgames.report.plots.network import MOST_NODES, draw_network
from markovgames.report.subjects import Result, check_states, game_and_policy, likeliest_start, step_of

_NEIGHBOURHOOD = 16
_LEAST_CHANCE = 1e-6


def plot_graph(
    subject: "Game | Result", *, states: Iterable[int] | None = None, step: int | None = None, ax: Axes | None = None
) -> Axes:
    """States and transitions: all possible ones for a game, and those of its policy for a solution or certificate.

    In a turn-based game, a state has its mover's colour. Past 30 states, it shows those that play is likeliest to
    reach from the start, unless `states` picks others.
    """
    (game, policy), step = game_and_policy(subject), step_of(subject, step)
    if states is not None:
        nodes = check_states(game.spaces, states, MOST_NODES)
    else:
        nodes = np.arange(game.num_states) if game.num_states <= MOST_NODES else _near_start(game, policy, step)
    chances = np.array([next_states(game, policy, state, step)[:, nodes].toarray()[0] for state in nodes])
    if policy is not None:
        chances[chances < _LEAST_CHANCE] = 0

    ax = axes_or_new(ax, 3.5 if len(nodes) <= 4 else 5)
    labels, tints = [name(game.states[state]) for state in nodes], colour_by_mover(ax, game, nodes)
    remarks = [
        f"{len(nodes)} of {game.num_states:,} states" if len(nodes) < game.num_states else "",
        draw_network(ax, chances, labels, tints, numbered=policy is not None),
    ]
    timeless = not game.is_time_varying and (policy is None or policy.is_stationary)
    title = "Possible transitions" if policy is None else "Transitions under the policy"
    set_title(ax, title if timeless else f"{title} at step {step}", "; ".join(filter(None, remarks)))
    return ax


def next_states(game: Game, policy: Policy | None, state: int, step: int) -> sparse.csr_array:
    """(1, states) the chance of each successor, with uniform play standing in for no policy."""
    first, count = game.spaces.row_starts[state], int(game.spaces.joint_counts[state])
    joint = np.full(count, 1 / count) if policy is None else policy.joint(state, step).ravel()
    return sparse.csr_array(joint[None]) @ game.layer(step).transitions[first : first + count]


def _near_start(game: Game, policy: Policy | None, step: int) -> np.ndarray:
    """Grow a set from the start, each time by the state that it sends the most probability to."""
    nodes: list[int] = []
    inflow = {likeliest_start(game): 1.0}
    while inflow and len(nodes) < _NEIGHBOURHOOD:
        nodes.append(max(inflow, key=inflow.__getitem__))
        mass, onward = inflow.pop(nodes[-1]), next_states(game, policy, nodes[-1], step)
        for successor, chance in zip(onward.indices.tolist(), onward.data.tolist(), strict=True):
            if successor not in nodes:
                inflow[successor] = inflow.get(successor, 0.0) + mass * chance
    return np.array(nodes)


def colour_by_mover(ax: Axes, game: Game, nodes: np.ndarray) -> np.ndarray:
    if not (1 < game.num_players <= MOST_COLOURS and game.spaces.is_turn_based):
        return colours(1).repeat(len(nodes), axis=0)
    palette, counts = colours(game.num_players), game.actions[nodes]
    handles = [Patch(facecolor=0.7 + 0.3 * tint[:3], edgecolor=tint) for tint in palette]
    add_legend(ax, handles, [short_player(game.spaces, player) for player in range(game.num_players)], "mover")
    return np.where(counts.max(axis=1, keepdims=True) > 1, palette[counts.argmax(axis=1)], to_rgba(GREY))
