"""Three standard models of empirical work. They are meant to be played with private shocks, and estimated."""

from itertools import product

import numpy as np

from markovgames.games.parameters import as_real, bounded_power
from markovgames.games.tables import joint_actions, regular_layer, start_in
from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.parametric import ParametricGame
from markovgames.model.validation import as_whole_number

_MILEAGE_GAINS = (0.3919, 0.5953, 0.0128)  # the chances of 0, 1 and 2 bins in a month


def bus_engines(
    *, bins: int = 90, replacement_cost: float = 10.075, maintenance: float = 2.293, discount: float = 0.9999
) -> ParametricGame:
    """Each month, keep a bus's engine or replace it (after Rust 1987).

    The state is the mileage since the last replacement, in `bins`. Keeping the engine costs maintenance · state / 1000.
    Replacing it costs `replacement_cost` and sets the mileage to 0. The bus then gains 0, 1 or 2 bins, with chances
    0.3919, 0.5953 and 0.0128. It is played with logit shocks of scale 1.
    """
    bins = as_whole_number(bins, "bins", 1)
    require_table(2 * bins, 1, 6 * bins, copies=8)
    replaces = np.tile([0, 1], bins)[:, None]
    mileage = np.arange(bins).repeat(2)[:, None] * (1 - replaces)
    successors = np.minimum(mileage + np.arange(3), bins - 1)
    menus = [["keep", "replace"]]
    layer = regular_layer(range(bins), ["manager"], menus, np.zeros(2 * bins), successors, _MILEAGE_GAINS)
    features = {"replacement_cost": -1.0 * replaces, "maintenance": -mileage / 1000}
    params = {"replacement_cost": replacement_cost, "maintenance": maintenance}
    return ParametricGame.from_features(Game([layer], discount, None, start_in(0, bins)), features, params)


def entry_exit(
    *,
    firms: int = 5,
    sizes: int = 5,
    size_effect: float = 1.0,
    competition: float = 1.0,
    entry_cost: float = 1.0,
    discount: float = 0.95,
) -> ParametricGame:
    """Firms choose each period whether to be active in a market of changing size (after Aguirregabiria and Mira 2007).

    A state is the market's size, from 1 to `sizes`, and then each firm's last choice. The size moves up or down with
    chance 0.2 each, and stays at the ends. An active firm earns its own constant, which is −1.9 for the first and 0.1
    more for each next, plus size_effect · size, less competition · ln(1 + active rivals), less `entry_cost` if it was
    not active. It is played with logit shocks of scale 1.
    """
    firms, sizes = as_whole_number(firms, "firms", 1), as_whole_number(sizes, "sizes", 1)
    joints = bounded_power(2, firms, "joint actions")
    require_table(sizes * joints**2, firms, 3 * sizes * joints**2, copies=firms + 8)
    states = list(product(range(1, sizes + 1), *[(0, 1)] * firms))
    size, was_active = np.hsplit(np.array(states).repeat(joints, axis=0), [1])
    active = np.tile(joint_actions(2, firms), (len(states), 1)).astype(float)
    next_sizes = np.clip(size + np.arange(-1, 2), 1, sizes)
    successors = (next_sizes - 1) * joints + np.arange(len(active))[:, None] % joints
    players = [f"firm{number}" for number in range(1, firms + 1)]
    layer = regular_layer(states, players, [(0, 1)] * firms, np.zeros(active.shape), successors, (0.2, 0.6, 0.2))
    features = {f"constant_{name}": active * own for name, own in zip(players, np.eye(firms), strict=True)}
    params = {name: (firm - 19) / 10 for firm, name in enumerate(features)}
    features |= {
        "size_effect": active * size,
        "competition": -active * np.log1p(active.sum(axis=1, keepdims=True) - active),
        "entry_cost": -active * (1 - was_active),
    }
    params |= {"size_effect": size_effect, "competition": competition, "entry_cost": entry_cost}
    return ParametricGame.from_features(Game([layer], discount), features, params)


def entry_duopoly(
    *,
    profit: float = 1.2,
    competition: float = 2.4,
    entry_cost: float = 0.2,
    scrap: float = 0.1,
    discount: float = 0.9,
) -> ParametricGame:
    """Two firms enter and leave a market, with five equilibria (after Pesendorfer and Schmidt-Dengler 2008).

    A state is the two firms' last choices. An active firm earns `profit`, less `competition` if its rival is active,
    less `entry_cost` if it was not active itself. One that leaves gets `scrap`, which has no feature, since play
    cannot tell it from the other parameters. It is played with normal shocks of scale 1.
    """
    states = list(product((0, 1), repeat=2))
    was_active, active = np.array(states).repeat(4, axis=0), np.tile(states, (4, 1)).astype(float)
    rewards = as_real(scrap, "scrap") * was_active * (1 - active)
    layer = regular_layer(states, ["firm1", "firm2"], [(0, 1)] * 2, rewards, np.arange(16)[:, None] % 4)
    features = {"profit": active, "competition": -active * active[:, ::-1], "entry_cost": -active * (1 - was_active)}
    params = {"profit": profit, "competition": competition, "entry_cost": entry_cost}
    return ParametricGame.from_features(Game([layer], discount), features, params)
