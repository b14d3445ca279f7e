"""Reading independent strategies as users write them: nested lists or padded arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidPolicy
from markovgames.model.spaces import Spaces
from markovgames.model.validation import Faults, as_numbers

Strategies = Sequence[Sequence[ArrayLike]] | np.ndarray  # [state][player], or a list of those by step


def flatten_strategies(spaces: Spaces, strategies: Strategies) -> np.ndarray:
    """(steps, entries), laid out by `spaces.action_starts`, from `strategies[state][player]` or a list of those."""
    inner: Any = strategies
    depth = 0
    while (
        not isinstance(inner, str)
        and (np.ndim(inner) if isinstance(inner, np.ndarray) else hasattr(inner, "__len__"))
        and len(inner)
    ):
        depth, inner = depth + 1, inner[0]
    if depth not in (3, 4):
        raise InvalidPolicy(
            "strategies must be indexed [state][player][action] or [step][state][player][action], but "
            f"have {depth} levels"
        )
    steps = strategies if depth == 4 else [strategies]
    return np.stack(
        [_flatten_step(spaces, step, f"step {index}, " if depth == 4 else "") for index, step in enumerate(steps)]
    )


def _flatten_step(spaces: Spaces, strategies: Any, place: str) -> np.ndarray:
    if len(strategies) != spaces.num_states:
        raise InvalidPolicy(
            f"{place}there are strategies for {len(strategies):,} states, and the game has {spaces.num_states:,}"
        )
    try:
        padded = np.asarray(strategies, dtype=np.float64)
    except (TypeError, ValueError):
        return _flatten_ragged(spaces, strategies, place)
    if padded.shape[:2] != spaces.actions.shape or padded.ndim != 3 or padded.shape[2] < max(spaces.most_actions):
        return _flatten_ragged(spaces, strategies, place)
    exists = np.arange(padded.shape[2]) < spaces.actions[..., None]
    faults = Faults(InvalidPolicy)
    faults.add_where(
        (~exists & (padded != 0) & ~np.isnan(padded)).any(axis=2),
        lambda cell: (
            f"{place}{spaces.describe_choice(cell)}: probability on more than its {spaces.actions.flat[cell]} actions"
        ),
    )
    faults.raise_any()
    return padded[exists]


def _flatten_ragged(spaces: Spaces, strategies: Any, place: str) -> np.ndarray:
    flat = []
    for state, (profile, counts) in enumerate(zip(strategies, spaces.actions.tolist(), strict=True)):
        if len(profile) != len(counts):
            raise InvalidPolicy(
                f"{place}{spaces.describe_state(state)}: {len(profile)} strategies for {len(counts)} players"
            )
        for player, count in enumerate(counts):
            flat.append(as_numbers(profile[player], "each strategy", InvalidPolicy, copy=False))
            if flat[-1].shape != (count,):
                choice = spaces.describe_choice(state * len(counts) + player)
                raise InvalidPolicy(f"{place}{choice}: expected {count} probabilities, got shape {flat[-1].shape}")
    return np.concatenate(flat)
