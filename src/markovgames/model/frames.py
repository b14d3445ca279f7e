"""Policies as labelled tables."""

import numpy as np
import pandas as pd

from markovgames.model.labels import label_array, label_text
from markovgames.model.mixtures import Mixtures
from markovgames.model.runs import ranges
from markovgames.model.supports import Supports, list_entries
from markovgames.runtime.memory import require_memory


def joint_frame(play: Supports | Mixtures) -> pd.DataFrame:
    spaces = play.spaces
    if isinstance(play, Mixtures):
        rows = play.num_steps * spaces.joint_counts.sum()
    else:
        rows = np.diff(play.arrays.starts)[play.arrays.choices].sum()
    require_memory(
        rows * (64 + 24 * spaces.num_players), f"a table of {rows:,.0f} joint actions", "use marginal_frame()"
    )
    if isinstance(play, Mixtures):
        play = Supports.from_steps(spaces, [play.supports(step)[1:] for step in range(play.num_steps)])
    starts, joints, probabilities = list_entries(play.arrays, play.arrays.choices)
    steps, states = np.divmod(np.repeat(np.arange(len(starts) - 1), np.diff(starts)), spaces.num_states)
    actions = spaces.split_joints(states, joints)
    columns = {"step": steps, "state": label_array(spaces.states)[states]}
    for player, label in enumerate(spaces.players):
        columns[f"a_{label_text(label)}"] = spaces.action_labels.take(states, player, actions[:, player])
    return pd.DataFrame({**columns, "probability": probabilities}, copy=False).infer_objects()


def marginal_frame(play: Supports | Mixtures) -> pd.DataFrame:
    spaces, counts = play.spaces, play.spaces.actions.ravel()
    rows = play.num_steps * int(spaces.action_starts[-1])
    require_memory(rows * 80, f"a table of {rows:,} actions", "use policy.marginals(step)")
    states, players = np.divmod(np.repeat(np.arange(len(counts)), counts), spaces.num_players)
    labels = {
        "state": label_array(spaces.states)[states],
        "player": label_array(spaces.players)[players],
        "action": spaces.action_labels.take(states, players, ranges(np.zeros_like(counts), counts)),
    }
    columns = {
        "step": np.repeat(np.arange(play.num_steps), len(states)),
        **{name: np.tile(column, play.num_steps) for name, column in labels.items()},
        "probability": np.concatenate([play.marginals(step) for step in range(play.num_steps)]),
    }
    return pd.DataFrame(columns, copy=False).infer_objects()
