"""Reachability as total reward: a target state pays once, and ends play."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidInput
from markovgames.model.labels import label_text
from markovgames.model.layer import Layer, make_layer
from markovgames.model.spaces import Spaces

Targets = Iterable[Hashable] | np.ndarray | Callable[[Any], bool]


def mark_targets(spaces: Spaces, targets: Targets) -> np.ndarray:
    """(states,) whether each is a target. Labels are matched by their text, as in files."""
    if callable(targets):
        return np.fromiter((bool(targets(state)) for state in spaces.states), bool, spaces.num_states)
    if isinstance(targets, str) or not isinstance(targets, Iterable):
        targets = [targets]
    given: Any = targets.tolist() if isinstance(targets, np.ndarray) else list(targets)
    is_mask = given and set(map(type, given)) <= {bool, np.bool_}
    if is_mask and not isinstance(spaces.states[0], bool):
        if np.shape(given) != (spaces.num_states,):
            raise InvalidInput(f"a mask of targets must have shape ({spaces.num_states},), not {np.shape(given)}")
        return np.asarray(given)
    numbers = {label_text(state): number for number, state in enumerate(spaces.states)}
    marks = np.zeros(spaces.num_states, bool)
    for text in map(label_text, given):
        if text not in numbers:
            raise InvalidInput(
                f"the target {text!r} is not a state; targets are a list of labels like {next(iter(numbers))!r}"
            )
        marks[numbers[text]] = True
    return marks


def ending_at(layer: Layer, stops: np.ndarray, rewards: np.ndarray) -> Layer:
    """The layer with these (rows, players) rewards, in which play ends after a step in one of the states `stops`."""
    goes_on, matrix = ~stops.repeat(np.diff(layer.spaces.row_starts)), layer.transitions
    kept = matrix.data * goes_on.repeat(np.diff(matrix.indptr))
    transitions = sparse.csr_array((kept, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    made = make_layer(layer.spaces, rewards, transitions, terminating=True, copy=False)
    return replace(made, rescaled=layer.rescaled)


def paying_at_targets(layer: Layer, targets: np.ndarray, prizes: np.ndarray) -> Layer:
    """The layer in which only the states marked in `targets` pay, and `prizes` (players,) is what they pay."""
    return ending_at(layer, targets, np.where(targets.repeat(np.diff(layer.spaces.row_starts))[:, None], prizes, 0.0))
