"""Policies as labelled tables."""

from typing import Any

import numpy as np
import pandas as pd

from markovgames.model.labels import label_array, label_text
from markovgames.model.policy.mixtures import Mixtures
from markovgames.model.policy.supports import Supports, list_entries
from markovgames.model.runs import ranges
from markovgames.model.spaces import Spaces
from markovgames.runtime.memory import require_memory


def label_column(labels: np.ndarray, codes: np.ndarray) -> pd.Series:
    """`labels[codes]` with the type that pandas would infer, which it then need not do row by row."""
    used = np.zeros(len(labels), bool)
    used[codes] = True
    distinct = pd.Series(labels[used]).infer_objects()
    return pd.Series(distinct.array.take((used.cumsum() - 1)[codes]), dtype=distinct.dtype, copy=False)


def action_columns(spaces: Spaces, states: np.ndarray, joints: np.ndarray) -> dict[str, pd.Series]:
    actions = spaces.split_joints(states, joints)
    return {
        f"a_{label_text(label)}": label_column(*spaces.action_labels.coded(states, player, actions[:, player]))
        for player, label in enumerate(spaces.players)
    }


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
    columns = {"state": label_column(label_array(spaces.states), states), **action_columns(spaces, states, joints)}
    return _frame({"step": steps, **columns, "probability": probabilities}, play.num_steps)


def marginal_frame(play: Supports | Mixtures) -> pd.DataFrame:
    spaces, counts = play.spaces, play.spaces.actions.ravel()
    rows = play.num_steps * int(spaces.action_starts[-1])
    require_memory(rows * 80, f"a table of {rows:,} actions", "use policy.marginals(step)")
    states, players = np.divmod(np.repeat(np.arange(len(counts)), counts), spaces.num_players)
    labels = {
        "state": (label_array(spaces.states), states),
        "player": (label_array(spaces.players), players),
        "action": spaces.action_labels.coded(states, players, ranges(np.zeros_like(counts), counts)),
    }
    columns = {
        "step": np.repeat(np.arange(play.num_steps), len(states)),
        **{name: label_column(pool, np.tile(codes, play.num_steps)) for name, (pool, codes) in labels.items()},
        "probability": np.concatenate([play.marginals(step) for step in range(play.num_steps)]),
    }
    return _frame(columns, play.num_steps)


def _frame(columns: dict[str, Any], num_steps: int) -> pd.DataFrame:
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs["num_steps"] = num_steps  # by which `load_policy` knows that no steps were cut off
    return frame
