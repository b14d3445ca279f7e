"""Commuters choose among routes, and crowding one today may leave it under repair tomorrow."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.spaces import Spaces
from markovgames.model.validation import as_whole_number
from markovgames.simulation.simulator import CompiledSimulator


@register_jitable
def _reward(state: Any, route: Any, routes: int, share: Any) -> Any:
    """Later routes are longer, and repairs double the delay from the `share` of players on a route."""
    return 1 - (0.5 * route / routes + share * (1 + (state == route + 1))) / 2.5


@register_jitable
def _repair_chance(share: Any) -> Any:
    return share * share


def _transition(
    parameters: np.ndarray, step: int, state: int, actions: np.ndarray, draws: np.ndarray, rewards: np.ndarray
) -> int:
    routes, draw, successor = int(parameters[0]), draws[0], 0
    for route in range(routes):
        load = 0
        for action in actions:
            load += action == route
        reward = _reward(state, route, routes, load / len(actions))
        for player in range(len(actions)):
            rewards[player] = reward if actions[player] == route else rewards[player]
        chance = _repair_chance(load / len(actions))
        successor = route + 1 if 0 <= draw < chance else successor
        draw -= chance
    return successor


def _spaces(players: int, routes: int) -> Spaces:
    players, routes = as_whole_number(players, "players", 1), as_whole_number(routes, "routes", 1)
    names = [f"route {route + 1}" for route in range(routes)]
    states = ["clear", *(f"repairs on {name}" for name in names)]
    return Spaces(np.full((routes + 1, players), routes), states=states, action_labels=[names] * players)


def congestion(*, players: int = 4, routes: int = 3, horizon: int = 5) -> Game:
    """Commuters choose routes, whose crowding costs time today and may bring repairs tomorrow.

    A route taken by a share x of the players is under repair at the next step with probability x². The table grows as
    routes^players; `congestion_simulator` is the same game without one.
    """
    spaces = _spaces(players, routes)
    rows = spaces.joint_counts.sum()
    require_table(rows, players, rows * (routes + 1), copies=5)
    states, joints = np.divmod(np.arange(spaces.num_rows), spaces.most_joints)
    actions = spaces.split_joints(states, joints)
    shares = np.stack([(actions == route).mean(axis=1) for route in range(routes)], axis=1)
    repairs = _repair_chance(shares)
    return Game.from_rows(
        spaces.actions,
        _reward(states[:, None], actions, routes, np.take_along_axis(shares, actions, axis=1)),
        np.column_stack([1 - repairs.sum(axis=1), repairs]),
        horizon=horizon,
        initial=np.arange(routes + 1) == 0,
        states=spaces.states,
        action_labels=spaces.action_labels,
    )


def congestion_simulator(*, players: int = 64, routes: int = 3, horizon: int = 5) -> CompiledSimulator:
    """`congestion` for any number of players, with time per step linear in them."""
    return CompiledSimulator(
        _spaces(players, routes),
        _transition,
        parameters=[routes],
        initial=np.arange(routes + 1) == 0,
        reward_range=(0, 1),
        horizon=horizon,
        terminating=False,
    )
