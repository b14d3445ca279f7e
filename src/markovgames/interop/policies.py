"""Policies from what training leaves behind: Q-tables, or functions such as networks."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import InvalidInput, InvalidPolicy, require_choice
from markovgames.interop.names import agent_names
from markovgames.model.policy.policy import HasSpaces, Policy, spaces_of
from markovgames.model.runs import ranges
from markovgames.model.spaces import Spaces
from markovgames.model.validation import Faults, as_numbers, as_whole_number
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress

# A softmax in half precision sums to 1 no better than this.
_SUM_TOLERANCE = 1e-2


def policy_from_q(
    game: HasSpaces | Spaces,
    tables: Any,
    *,
    play: str,
    temperature: float = 1.0,
    epsilon: float = 0.0,
    by_label: bool | None = None,
) -> Policy:
    """Independent play from each player's Q-table: (states, actions) or (steps, states, actions).

    - `tables`: a list, or a mapping by player or agent name; with one player, just its table.
    - `play`: "greedy" takes the first best action, and "sampled" a softmax of Q / `temperature`.
    - `epsilon`: the chance of a uniformly random action instead.
    - `by_label`: whether an action's column is its label or its position. Needed only where labels are whole
      numbers that differ from positions, as in games from OpenSpiel and QuantEcon.

    Columns of actions that a state does not have are ignored.
    """
    spaces, rule = spaces_of(game), _Rule.checked(play, "logits", temperature, epsilon)
    if spaces.num_players == 1 and not isinstance(tables, Mapping) and len(tables) != 1:
        tables = [tables]
    arrays = []
    for player, table in enumerate(_for_each_player(spaces, tables, "Q-table")):
        array = as_numbers(table, f"the Q-table of {spaces.describe_player(player)}", InvalidPolicy, copy=False)
        array = array[None] if array.ndim == 1 and spaces.num_states == 1 else array
        if array.ndim not in (2, 3) or array.shape[-2] != spaces.num_states or not array.size:
            raise InvalidPolicy(
                f"the Q-table of {spaces.describe_player(player)} must be ({spaces.num_states}, actions), "
                f"with or without a first axis of steps, not {array.shape}"
            )
        arrays.append(array.reshape(-1, *array.shape[-2:]))
    steps = max(map(len, arrays))
    if any(len(array) not in (1, steps) for array in arrays):
        raise InvalidPolicy(f"the Q-tables have different numbers of steps: {list(map(len, arrays))}")

    marginals, states = np.empty((steps, spaces.action_starts[-1])), np.arange(spaces.num_states)
    for player, array in enumerate(arrays):
        choices = _Columns(spaces, player, by_label, array.shape[2]).choices(states)
        for step in range(steps):
            marginals[step, choices.entries] = rule.probabilities(array[min(step, len(array) - 1)], choices)
    return Policy.from_marginals(spaces, marginals)


def policy_from_function(
    game: HasSpaces | Spaces,
    functions: Any,
    *,
    play: str,
    outputs: str,
    features: Any = None,
    steps: int | None = None,
    temperature: float = 1.0,
    epsilon: float = 0.0,
    by_label: bool | None = None,
    num_actions: int | None = None,
    batch_size: int = 1024,
) -> Policy:
    """Independent play from `function(observations, masks)`, which returns (batch, actions) for a batch of states.

    - `functions`: one that all players share, a list, or a mapping by player or agent name.
    - `outputs`: "probabilities", or "logits", which covers Q-values too.
    - `features`: the observations. None gives state indices. "one-hot", an array with a row for each state, or a
      function of a state's label give float32.
    - `steps`: for play that depends on time. The function then gets the step as a third argument.
    - `num_actions`: the width of the boolean `masks`, if more than the game needs.

    The other options are as for `policy_from_q`. Outputs for masked actions are ignored.
    """
    spaces, rule = spaces_of(game), _Rule.checked(play, outputs, temperature, epsilon)
    each = _for_each_player(spaces, [functions] * spaces.num_players if callable(functions) else functions, "function")
    width = None if num_actions is None else as_whole_number(num_actions, "num_actions", 1)
    columns = [_Columns(spaces, player, by_label, width) for player in range(spaces.num_players)]
    observe, batch_size = _observer(spaces, features), as_whole_number(batch_size, "batch_size", 1)
    shape = 1 if steps is None else as_whole_number(steps, "steps", 1), int(spaces.action_starts[-1])
    require_memory(32 * shape[0] * shape[1], "the policy", "use fewer steps")

    marginals = np.empty(shape)
    for first in range(0, spaces.num_states, batch_size):
        report_progress("evaluating the policy", first, spaces.num_states)
        states = np.arange(first, min(first + batch_size, spaces.num_states))
        observations = observe(states)
        for function, layout in zip(each, columns, strict=True):
            choices = layout.choices(states)
            for step in range(len(marginals)):
                # Copies, since a function may write to its arguments.
                result = function(observations.copy(), choices.masks.copy(), *[step] * (steps is not None))
                scores = as_numbers(result, "the function's result", InvalidPolicy, copy=False)
                if scores.shape != choices.masks.shape:
                    raise InvalidPolicy(
                        f"the function of {spaces.describe_player(layout.player)} returned shape {scores.shape}, not "
                        f"(batch, actions) = {choices.masks.shape}; if it has spare actions, pass num_actions"
                    )
                marginals[step, choices.entries] = rule.probabilities(scores, choices)
    return Policy.from_marginals(spaces, marginals)


class _Choices(NamedTuple):
    """One player's actions in some states, and where they are in its outputs and in a policy's marginals."""

    masks: np.ndarray  # (states, columns)
    cells: tuple[np.ndarray, np.ndarray]  # each action's row and column in `masks`
    entries: np.ndarray
    describe: Callable[[int], str]  # a row


class _Columns:
    """Which column of a player's outputs belongs to each of its actions."""

    def __init__(self, spaces: Spaces, player: int, by_label: bool | None, width: int | None) -> None:
        self.spaces, self.player = spaces, player
        used, self._menu_of = np.unique(spaces.action_labels.menu_of[:, player], return_inverse=True)
        menus = [spaces.action_labels.menus[menu] for menu in used]
        # Without a choice the column does not matter, and an idle player's label need not be a number.
        labels: list[Any] = [menu if len(menu) > 1 or _are_numbers(menu) else [0] for menu in menus]
        positions = [range(len(menu)) for menu in menus]
        numbered, who = all(map(_are_numbers, labels)), spaces.describe_player(player)
        if by_label and not numbered:
            raise InvalidPolicy(f"by_label=True needs actions labelled by whole numbers, and those of {who} are not")
        if by_label is None and numbered:
            differ = any(len(menu) > 1 and list(menu) != list(range(len(menu))) for menu in labels)
            if differ and (width is None or width > max(map(max, labels))):
                raise InvalidPolicy(
                    f"the actions of {who} are labelled by numbers that are not their positions; pass by_label=True "
                    "if column k is the action labelled k, or by_label=False if it is the state's k-th action"
                )
        chosen: Sequence[Any] = labels if by_label else positions
        self._flat = np.concatenate(chosen).astype(np.int64)
        self._firsts = np.cumsum([0, *map(len, chosen)])
        self.width = int(self._flat.max()) + 1 if width is None else width
        if self.width <= self._flat.max():
            raise InvalidPolicy(f"{who} needs {self._flat.max() + 1} columns of actions, and there are {self.width}")

    def choices(self, states: np.ndarray) -> _Choices:
        spaces = self.spaces
        counts, cells = spaces.actions[states, self.player], states * spaces.num_players + self.player
        places = np.arange(len(states)).repeat(counts), self._flat[ranges(self._firsts[self._menu_of[states]], counts)]
        masks = np.zeros((len(states), self.width), bool)
        masks[places] = True
        entries = ranges(spaces.action_starts[cells], counts)
        return _Choices(masks, places, entries, lambda row: spaces.describe_choice(cells[row]))


class _Rule(NamedTuple):
    """How outputs become play."""

    greedy: bool
    from_logits: bool
    temperature: float
    epsilon: float

    @classmethod
    def checked(cls, play: str, outputs: str, temperature: float, epsilon: float) -> "_Rule":
        require_choice("play", play, ("greedy", "sampled"))
        require_choice("outputs", outputs, ("logits", "probabilities"))
        if not (isinstance(temperature, Real) and 0 < temperature < np.inf):
            raise InvalidInput(f"temperature must be a positive number, not {temperature!r}")
        if not (isinstance(epsilon, Real) and 0 <= epsilon <= 1):
            raise InvalidInput(f"epsilon must be in [0, 1], not {epsilon!r}")
        return cls(play == "greedy", outputs == "logits", temperature, epsilon)

    def probabilities(self, scores: np.ndarray, choices: _Choices) -> np.ndarray:
        """The probability of each of `choices`."""
        masks = choices.masks
        counts = masks.sum(axis=1, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            logits = scores if self.from_logits else np.log(_require_distributions(scores, choices))
        logits = np.where(masks, np.where(counts > 1, logits, 0.0), -np.inf)
        best = logits.max(axis=1, keepdims=True)
        faults = Faults(InvalidPolicy)
        faults.add_where(
            ~np.isfinite(best),
            lambda row: f"{choices.describe(row)}: {scores[row, masks[row]]} does not choose among its actions",
        )
        faults.raise_any()
        if self.greedy:
            weights = np.arange(masks.shape[1]) == logits.argmax(axis=1, keepdims=True)
        else:
            weights = np.exp((logits - best) / self.temperature)
        mixed = (1 - self.epsilon) * weights / weights.sum(axis=1, keepdims=True) + self.epsilon / counts
        return mixed[choices.cells]


def _require_distributions(scores: np.ndarray, choices: _Choices) -> np.ndarray:
    """Probabilities may sum to 1 over all columns, or over the state's own actions."""
    sums = np.stack([scores.sum(axis=1), scores.sum(axis=1, where=choices.masks)])
    wrong = ~(abs(sums - 1) <= _SUM_TOLERANCE).any(axis=0) | (scores < 0).any(axis=1, where=choices.masks)
    faults = Faults(InvalidPolicy)
    faults.add_where(
        wrong & (choices.masks.sum(axis=1) > 1),
        lambda row: f'{choices.describe(row)}: {scores[row]} are not probabilities; is it outputs="logits"?',
    )
    faults.raise_any()
    return scores


def _are_numbers(labels: Sequence[Any]) -> bool:
    return all(isinstance(label, Integral) and not isinstance(label, bool) and int(label) >= 0 for label in labels)


def _for_each_player(spaces: Spaces, given: Any, what: str) -> Sequence[Any]:
    if isinstance(given, Mapping):
        for names in (spaces.players, agent_names(spaces)):
            if given.keys() == set(names):
                return [given[name] for name in names]
        raise InvalidPolicy(f"expected a {what} for each of {agent_names(spaces)}, but the keys are {list(given)[:8]}")
    if len(given) != spaces.num_players:
        raise InvalidPolicy(f"expected a {what} for each of {spaces.num_players} players, not {len(given)}")
    return given


def _observer(spaces: Spaces, features: Any) -> Callable[[np.ndarray], np.ndarray]:
    """From state indices to a batch of observations."""
    if features is None:
        return lambda states: states
    if isinstance(features, str):
        require_choice("features", features, ["one-hot"])
        return lambda states: np.eye(len(states), spaces.num_states, states[0], np.float32)
    if callable(features):
        return lambda states: np.array([features(spaces.states[state]) for state in states.tolist()], np.float32)
    table = np.asarray(features, np.float32)
    if table.shape[:1] != (spaces.num_states,):
        raise InvalidInput(f"features must have a row for each of {spaces.num_states:,} states, not {table.shape}")
    return table.__getitem__
