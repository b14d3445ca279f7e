"""A reward of −inf says that an action is not available, and so the game is built without that action.

The steps of a time-varying game share their spaces, which have every action that is available at any step. At a step
that lacks it, an action's rows are copies of those of the player's first available action, its stand-in. A copy is no
better a deviation than its original, and changes no scale, so values and gaps need no special case. Only the play
does: solvers work on each step's `available_part`, and no policy may play a copy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from markovgames.errors import InvalidGame, InvalidPolicy
from markovgames.model.labels import ActionLabels, label_text
from markovgames.model.noise import Gaussian, Outcomes
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import Supports
from markovgames.model.runs import frozen, ranges, run_of, starts_of
from markovgames.model.spaces import Spaces
from markovgames.model.validation import Faults
from markovgames.runtime.memory import require_memory

if TYPE_CHECKING:
    from markovgames.model.layer import Layer


def describe_reward(spaces: Spaces, rewards: np.ndarray, flat_index: int, describe_row: Callable[[int], str]) -> str:
    row, player = divmod(flat_index, spaces.num_players)
    return f"{describe_row(row)}: the reward of {spaces.describe_player(player)} is {rewards[row, player]}"


def remove_unavailable(
    spaces: Spaces, rewards: np.ndarray, describe_row: Callable[[int], str]
) -> tuple[Spaces, np.ndarray]:
    """The spaces without the unavailable actions, and the rows that are left, whose `rewards` are all finite.

    An action is unavailable if it pays its player −inf against all the available actions of the others. What it pays
    them does not count, nor does a row in which two players' actions are unavailable, where inf − inf is often NaN.
    Any other reward that is not finite is refused.
    """
    is_finite = np.isfinite(rewards).all(axis=1)
    rows = np.flatnonzero(~is_finite)
    available = np.zeros(spaces.action_starts[-1], bool)
    unavailable = np.empty((len(rows), spaces.num_players), bool)  # whose action is, in each of `rows`
    for player in range(spaces.num_players):
        entries = spaces.entries_of_rows(player)
        available[entries[is_finite]] = True
        unavailable[:, player] = ~available[entries[rows]]
    is_marked = rewards[rows] == -np.inf
    is_explained = (unavailable & is_marked).any(axis=1) | (unavailable.sum(axis=1) > 1)
    is_stuck = ~np.logical_or.reduceat(is_finite, spaces.row_starts[:-1])

    def bad_reward(row: int) -> str:
        player = int(np.argmax(rewards[row] == -np.inf if -np.inf in rewards[row] else ~np.isfinite(rewards[row])))
        fault = describe_reward(spaces, rewards, row * spaces.num_players + player, describe_row)
        if rewards[row, player] != -np.inf:
            return fault
        if is_stuck[run_of(spaces.row_starts, row)]:
            return f"{fault}, and the state has no available action left; if play ends there, give it a finite reward"
        return (
            f"{fault}, which removes an action only if it pays that player -inf whatever the others do; "
            "to discourage a combination of actions, give it a finite penalty"
        )

    faults = Faults(InvalidGame)
    faults.add(np.union1d(rows[~is_explained], spaces.row_starts[:-1][is_stuck]), bad_reward)
    faults.raise_any()
    return spaces.with_only(available), np.flatnonzero(is_finite)


def join_steps(layers: Sequence[Layer]) -> list[Layer]:
    """The layers on one `Spaces`. They may differ only in the actions that −inf has removed."""
    first, steps = layers[0].spaces, {id(layer.spaces): step for step, layer in reversed(list(enumerate(layers)))}
    distinct = {step: layers[step].spaces for step in sorted(steps.values())}
    if not any(spaces.difference(first) for spaces in distinct.values()):
        return [replace(layer, spaces=first) for layer in layers]
    union, available = _unite(distinct)
    require_memory(len(layers) * int(union.action_starts[-1]), "the actions of each step", "use fewer steps")
    union.available = frozen(np.array([available[steps[id(layer.spaces)]] for layer in layers]))
    widened: dict[int, Layer] = {}  # steps may share a layer
    for step, layer in enumerate(layers):
        if id(layer) not in widened:
            actions = _positions(union, union.available[step])
            widened[id(layer)] = _with_rows(layer, union, _rows_of(union, actions, layer.spaces))
    return [widened[id(layer)] for layer in layers]


def _unite(steps: dict[int, Spaces]) -> tuple[Spaces, dict[int, np.ndarray]]:
    """The spaces with all the steps' actions, which are known by their numbers before removal, and each step's mask."""
    first = steps[0]

    def mismatch(step: int) -> InvalidGame:
        other = next(other for other, spaces in steps.items() if spaces.difference(steps[step]))
        return InvalidGame(
            f"step {max(step, other)} differs from step {min(step, other)}: "
            f"{steps[max(step, other)].difference(steps[min(step, other)])}; give every step the same states, and the "
            "same actions in the same order, with a reward of -inf for those that it lacks"
        )

    keys, labels = {}, []
    for step, spaces in steps.items():
        if spaces.actions.shape != first.actions.shape:
            raise mismatch(step)
        choices, positions = np.arange(spaces.actions.size).repeat(spaces.actions.ravel()), _positions(spaces)
        keys[step] = choices << 32 | (positions if spaces.original_actions is None else spaces.original_actions)
        labels.append(spaces.action_labels.take(*np.divmod(choices, spaces.num_players), positions))
    united, sources = np.unique(np.concatenate(list(keys.values())), return_index=True)
    counts = np.bincount(united >> 32).reshape(first.actions.shape)
    names, edges = np.concatenate(labels)[sources].tolist(), starts_of(counts).tolist()
    menus: dict[tuple[object, ...], int] = {}
    menu_of = [menus.setdefault(tuple(names[start:stop]), len(menus)) for start, stop in pairwise(edges)]
    if any(len(set(map(label_text, menu))) < len(menu) for menu in menus):
        raise mismatch(0)
    action_labels = ActionLabels(tuple(menus), frozen(np.reshape(menu_of, counts.shape)))
    union = Spaces(counts, states=first.states, players=first.players, action_labels=action_labels)
    if ((numbers := united.astype(np.int32)) != _positions(union)).any():
        union.original_actions = frozen(numbers)
    available = {step: np.isin(united, own) for step, own in keys.items()}
    for step, spaces in steps.items():
        if spaces.difference(union if spaces.original_actions is None else union.with_only(available[step])):
            raise mismatch(step)
    return union, available


def available_part(layer: Layer, step: int) -> Layer:
    """The layer of a `step` without the actions that it lacks, and without labels."""
    spaces = layer.spaces
    if spaces.available is None or (available := spaces.available[step]).all():
        return layer
    counts = np.add.reduceat(available, spaces.action_starts[:-1], dtype=np.int64).reshape(spaces.actions.shape)
    return _with_rows(replace(layer, noise=None), Spaces(counts), np.flatnonzero(spaces.rows_within(available)))


def _stand_ins(spaces: Spaces, step: int) -> np.ndarray:
    """For each state, player and action, the index of the action that it counts as at this step."""
    own = _positions(spaces)
    if spaces.available is None:
        return own
    available = spaces.available[step]
    firsts = np.minimum.reduceat(np.where(available, own, own.max()), spaces.action_starts[:-1])
    return np.where(available, own, firsts.repeat(spaces.actions.ravel()))


def with_stand_ins(spaces: Spaces, step: int, actions: np.ndarray) -> np.ndarray:
    """`actions`, which holds an action's index for each state, player and action, with only available ones."""
    if spaces.available is None:
        return actions
    firsts = spaces.action_starts[:-1].repeat(spaces.actions.ravel())
    return _stand_ins(spaces, step)[firsts + actions].astype(actions.dtype)


def played_rows(spaces: Spaces, step: int) -> np.ndarray:
    """(rows,) the row that each counts as at this step."""
    return _rows_of(spaces, _stand_ins(spaces, step), spaces)


def as_played(policy: Policy, spaces: Spaces) -> Policy:
    """The policy that plays its stand-in wherever this one asks for an action that is not available."""
    return policy if spaces.available is None else _moved(policy, spaces, lambda step: played_rows(spaces, step))


def from_available_parts(policy: Policy) -> Policy:
    """The policy for the whole spaces, given one that numbers joint actions as each step's `available_part` does."""
    spaces, available = policy.spaces, policy.spaces.available
    if available is None:
        return policy
    states = np.arange(spaces.num_states).repeat(np.diff(spaces.row_starts))
    return _moved(policy, spaces, lambda step: np.lexsort((~spaces.rows_within(available[step]), states)))


def require_available(policy: Policy, spaces: Spaces) -> None:
    """Refuse a policy that plays an action at a step that lacks it."""
    for step, available in enumerate(() if spaces.available is None else spaces.available):
        if not available.all() and len(wrong := np.flatnonzero((policy.marginals(step) > 0) & ~available)):
            choice = run_of(spaces.action_starts, wrong[0])
            label = spaces.menu(*divmod(choice, spaces.num_players))[wrong[0] - spaces.action_starts[choice]]
            raise InvalidPolicy(
                f"step {step}, {spaces.describe_choice(choice)}: the policy plays {label!r}, which is not available at "
                "this step; give it a strategy for each step, among the actions in game.spaces.available"
            )


def _moved(policy: Policy, spaces: Spaces, destinations: Callable[[int], np.ndarray]) -> Policy:
    """The policy in which each row's probability has gone to the row of its state that `destinations(step)` names."""
    assert spaces.available is not None
    steps = []
    for step in range(len(spaces.available)):
        starts, joints, probabilities = policy.entries(step)
        firsts = spaces.row_starts[:-1].repeat(np.diff(starts))
        steps.append((starts, destinations(step)[firsts + joints] - firsts, probabilities))
    return Policy(Supports.from_steps(spaces, steps), policy.valid_for)


def _positions(spaces: Spaces, available: np.ndarray | None = None) -> np.ndarray:
    """For each state, player and action, its index among the player's `available` ones, or 0 if it is not one."""
    available = np.ones(spaces.action_starts[-1], bool) if available is None else available
    before = available.cumsum() - available
    return (before - before[spaces.action_starts[:-1]].repeat(spaces.actions.ravel())) * available


def _rows_of(spaces: Spaces, actions: np.ndarray, target: Spaces) -> np.ndarray:
    """(rows,) the row of `target` for each of `spaces`, given the index there of each state's and player's actions."""
    states = np.arange(spaces.num_states).repeat(np.diff(spaces.row_starts))
    own = np.stack([actions[spaces.entries_of_rows(player)] for player in range(spaces.num_players)], axis=1)
    return target.row_starts[states] + target.join_actions(states, own)


def _with_rows(layer: Layer, spaces: Spaces, rows: np.ndarray) -> Layer:
    noise = layer.noise
    if isinstance(noise, Outcomes):
        sizes = np.diff(noise.starts)[rows]
        taken = ranges(noise.starts[rows], sizes)
        noise = Outcomes(frozen(starts_of(sizes)), *(frozen(array[taken]) for array in noise[1:]))
    elif isinstance(noise, Gaussian) and np.ndim(noise.std) == 2:
        noise = Gaussian(frozen(np.asarray(noise.std)[rows]))
    transitions = layer.transitions[rows]
    transitions.indices, transitions.indptr = (
        frozen(array.astype(np.int32, copy=False)) for array in (transitions.indices, transitions.indptr)
    )
    frozen(transitions.data)
    return replace(layer, spaces=spaces, rewards=frozen(layer.rewards[rows]), transitions=transitions, noise=noise)
