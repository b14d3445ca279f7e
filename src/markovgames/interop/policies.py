"""Policies from what training leaves behind: Q-tables, or functions such as networks."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidInput, InvalidPolicy, require_choice
from markovgames.interop.exports import agent_names
from markovgames.model.policy.policy import HasSpaces, Policy, spaces_of
from markovgames.model.runs import ranges, starts_of
from markovgames.model.spaces import Spaces
from markovgames.model.validation import Faults, as_numbers, as_whole_number
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress

# A softmax in half precision sums to 1 no better than this.
_SUM_TOLERANCE = 1e-2

Network = Callable[..., ArrayLike]


def policy_from_q(
    game: HasSpaces | Spaces,
    tables: ArrayLike | Sequence[ArrayLike] | Mapping[Any, ArrayLike],
    *,
    play: Literal["greedy", "sampled"],
    temperature: float = 1.0,
    epsilon: float = 0.0,
    by_label: bool | None = None,
    obeys_mask: bool | None = None,
) -> Policy:
    """Independent play from each player's Q-table.

    Parameters
    ----------
    game : Game, Simulator or Spaces
        What the policy is for.
    tables : list or mapping of array_like
        For each player, or by player or agent name, a table (states, actions) or (steps, states, actions). With one
        player, just its table.
    play : {"greedy", "sampled"}
        Take the first best action, or draw from a softmax of Q / `temperature`.
    temperature : float
        Divides the Q-values in sampled play.
    epsilon : float
        The chance of a uniformly random action instead.
    by_label : bool, optional
        Whether an action's column is its label or its position. Needed only where labels are whole numbers that
        differ from positions, as in games from OpenSpiel and QuantEcon, or where -inf has removed actions. A named
        action's label then means its number before the removal.
    obeys_mask : bool, optional
        Whether the agent chooses only among the actions that a state has. If not, a masked action is played as action
        0, as in `to_gymnasium` and `to_pettingzoo`. The default is True with `by_label=True`, and otherwise False.

    Returns
    -------
    Policy

    Examples
    --------
    >>> game = Game.from_rows([[2]], [0, 1], [[1], [1]], discount=0.9)
    >>> policy_from_q(game, [[9.0, 10.0]], play="greedy").marginal(0, 0)
    array([0., 1.])
    """
    spaces, rule = spaces_of(game), _Rule.checked(play, "logits", temperature, epsilon)
    given: Any = tables
    if spaces.num_players == 1 and not isinstance(given, Mapping) and len(given) != 1:
        given = [given]
    arrays = []
    for player, table in enumerate(_for_each_player(spaces, given, "Q-table")):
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

    marginals, states = np.empty((_policy_steps(spaces, steps), spaces.action_starts[-1])), np.arange(spaces.num_states)
    for player, array in enumerate(arrays):
        layout = _Columns(spaces, player, by_label, obeys_mask, array.shape[2])
        each = layout.by_step(states, len(marginals))
        by_step = [(array[min(step, len(array) - 1)], choices) for step, choices in enumerate(each)]
        if obeys_mask is None:
            _refuse_untried_actions(by_step, rule)
        marginals[:, each[0].entries] = [rule.probabilities(table, choices) for table, choices in by_step]
    return Policy.from_marginals(spaces, marginals)


def policy_from_function(
    game: HasSpaces | Spaces,
    functions: Network | Sequence[Network] | Mapping[Any, Network],
    *,
    play: Literal["greedy", "sampled"],
    outputs: Literal["probabilities", "logits"],
    features: Literal["one-hot"] | ArrayLike | Callable[[Hashable], ArrayLike] | None = None,
    steps: int | None = None,
    temperature: float = 1.0,
    epsilon: float = 0.0,
    by_label: bool | None = None,
    obeys_mask: bool | None = None,
    num_actions: int | None = None,
    batch_size: int = 1024,
) -> Policy:
    """Independent play from `function(observations, masks)`, which returns (batch, actions) for a batch of states.

    Parameters
    ----------
    game : Game, Simulator or Spaces
        What the policy is for.
    functions : callable, or list or mapping of callables
        One that all players share, or one for each player or agent name.
    play, temperature, epsilon, by_label, obeys_mask
        As for `policy_from_q`.
    outputs : {"probabilities", "logits"}
        What the functions return. Logits cover Q-values too.
    features : "one-hot", array_like or callable, optional
        The observations, as float32: from an array with a row for each state, or a function of a state's label.
        By default they are the states' indices.
    steps : int, optional
        The number of steps, for play that depends on time. The function then gets the step as a third argument.
    num_actions : int, optional
        The width of the outputs and of the boolean `masks`, if more than the game needs.
    batch_size : int
        States in each call.

    Returns
    -------
    Policy
    """
    spaces, rule = spaces_of(game), _Rule.checked(play, outputs, temperature, epsilon)
    each = _for_each_player(spaces, [functions] * spaces.num_players if callable(functions) else functions, "function")
    width = None if num_actions is None else as_whole_number(num_actions, "num_actions", 1)
    columns = [_Columns(spaces, player, by_label, obeys_mask, width) for player in range(spaces.num_players)]
    observe, batch_size = _observer(spaces, features), as_whole_number(batch_size, "batch_size", 1)
    known_steps = 1 if steps is None else as_whole_number(steps, "steps", 1)
    shape = _policy_steps(spaces, known_steps), int(spaces.action_starts[-1])
    require_memory(32 * shape[0] * shape[1], "the policy", "use fewer steps")

    marginals = np.empty(shape)
    for first in range(0, spaces.num_states, batch_size):
        report_progress("evaluating the policy", first, spaces.num_states)
        states = np.arange(first, min(first + batch_size, spaces.num_states))
        observations = observe(states)
        for function, layout in zip(each, columns, strict=True):
            for step, choices in enumerate(layout.by_step(states, len(marginals))):
                clock = [] if steps is None else [min(step, known_steps - 1)]
                # Copies, since a function may write to its arguments.
                result = function(observations.copy(), choices.masks.copy(), *clock)
                scores = as_numbers(result, "the function's result", InvalidPolicy, copy=False)
                if scores.shape != choices.masks.shape:
                    raise InvalidPolicy(
                        f"the function of {spaces.describe_player(layout.player)} returned shape {scores.shape}, not "
                        f"(batch, actions) = {choices.masks.shape}; if it has spare actions, pass num_actions"
                    )
                marginals[step, choices.entries] = rule.probabilities(scores, choices)
    return Policy.from_marginals(spaces, marginals)


def _policy_steps(spaces: Spaces, steps: int) -> int:
    """Play depends on the step wherever the masks do."""
    return steps if spaces.available is None else len(spaces.available)


class _Choices(NamedTuple):
    """One player's actions in some states, and where they are in its outputs and in a policy's marginals."""

    masks: np.ndarray  # (states, columns)
    cells: tuple[np.ndarray, np.ndarray]  # each action's row and column in `masks`
    entries: np.ndarray
    masked: np.ndarray  # (states, columns) the actions that the agent may ask for, though the state lacks them
    firsts: np.ndarray  # (states,) the column of the action that is then played
    describe: Callable[[int], str]  # a row


class _Columns:
    """Which column of a player's outputs belongs to each of its actions."""

    def __init__(
        self, spaces: Spaces, player: int, by_label: bool | None, obeys_mask: bool | None, width: int | None
    ) -> None:
        self.spaces, self.player = spaces, player
        counts, who = spaces.actions[:, player], spaces.describe_player(player)
        self._starts, positions = starts_of(counts), ranges(np.zeros_like(counts), counts)
        numbers, meaning = _action_numbers(spaces, player, positions)
        if by_label and numbers is None:
            raise InvalidPolicy(f"by_label=True needs actions labelled by whole numbers, and those of {who} are not")
        if by_label is None and numbers is not None:
            differ = ((numbers != positions) & (counts > 1).repeat(counts)).any()
            if differ and (width is None or width > numbers.max()):
                raise InvalidPolicy(
                    f"the actions of {who} have numbers that are not their positions; pass by_label=True if column k "
                    f"is {meaning}, or by_label=False if it is the state's k-th action"
                )
        self._flat = numbers if by_label and numbers is not None else positions
        self.width = int(self._flat.max()) + 1 if width is None else width
        if self.width <= self._flat.max():
            raise InvalidPolicy(f"{who} needs {self._flat.max() + 1} columns of actions, and there are {self.width}")
        # An environment of ours rejects the columns past the player's action space, so they were never played.
        self._askable = np.arange(self.width) <= self._flat.max()
        self._askable &= not (by_label if obeys_mask is None else obeys_mask)

    def by_step(self, states: np.ndarray, steps: int) -> list[_Choices]:
        if self.spaces.available is None:
            return steps * [self._choices(states, None)]
        return [self._choices(states, available) for available in self.spaces.available]

    def _choices(self, states: np.ndarray, available: np.ndarray | None) -> _Choices:
        spaces = self.spaces
        counts, cells = spaces.actions[states, self.player], states * spaces.num_players + self.player
        places = np.arange(len(states)).repeat(counts), self._flat[ranges(self._starts[states], counts)]
        masks = np.zeros((len(states), self.width), bool)
        entries = ranges(spaces.action_starts[cells], counts)
        masks[places] = True if available is None else available[entries]
        offered = np.flatnonzero(masks[places])
        firsts = places[1][offered[np.searchsorted(offered, starts_of(counts)[:-1])]]
        masked = self._askable & ~masks & (masks.sum(axis=1) > 1)[:, None]
        return _Choices(masks, places, entries, masked, firsts, lambda row: spaces.describe_choice(cells[row]))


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
        with np.errstate(divide="ignore", invalid="ignore"):
            logits = scores if self.from_logits else np.log(_as_distributions(scores, choices))
        # An agent rules a masked action out by giving it -inf, NaN or no probability.
        offered = masks | (choices.masked & (logits > -np.inf))
        counts = offered.sum(axis=1, keepdims=True)
        logits = np.where(offered, np.where(counts > 1, logits, 0.0), -np.inf)
        best = logits.max(axis=1, keepdims=True)
        faults = Faults(InvalidPolicy)
        faults.add_where(
            ~np.isfinite(best),
            lambda row: f"{choices.describe(row)}: {scores[row, offered[row]]} does not choose among its actions",
        )
        faults.raise_any()
        if self.greedy:
            weights = np.arange(masks.shape[1]) == logits.argmax(axis=1, keepdims=True)
        else:
            weights = np.exp((logits - best) / self.temperature)
        mixed = (1 - self.epsilon) * weights / weights.sum(axis=1, keepdims=True) + self.epsilon * offered / counts
        mixed[np.arange(len(mixed)), choices.firsts] += mixed.sum(axis=1, where=~masks)
        return (mixed * masks)[choices.cells]


def _refuse_untried_actions(by_step: list[tuple[np.ndarray, _Choices]], rule: _Rule) -> None:
    """Masked actions that all kept a Q-value of 0 suggest an agent that never tried them. Ask, if it matters."""
    if any(table[choices.masked].any() for table, choices in by_step) or not any(table.any() for table, _ in by_step):
        return
    for table, choices in by_step:
        if not choices.masked.any():
            continue
        obedient = choices._replace(masked=np.zeros_like(choices.masked))
        differs = ~np.isclose(rule.probabilities(table, choices), rule.probabilities(table, obedient))
        if differs.any():
            raise InvalidPolicy(
                f"{choices.describe(choices.cells[0][differs.argmax()])}: the Q-table would play a masked action, but "
                "all of those have the Q-value 0, as if never tried; pass obeys_mask=True if the agent chooses only "
                "among unmasked actions, or obeys_mask=False to play a masked one as action 0"
            )


def _as_distributions(scores: np.ndarray, choices: _Choices) -> np.ndarray:
    """Probabilities may sum to 1 over all columns, or else over the state's own actions, and then the rest are 0."""
    sums = np.stack([scores.sum(axis=1), scores.sum(axis=1, where=choices.masks)])
    over_all, over_own = abs(sums - 1) <= _SUM_TOLERANCE
    wrong = ~(over_all | over_own) | (scores < 0).any(axis=1, where=choices.masks)
    faults = Faults(InvalidPolicy)
    faults.add_where(
        wrong & (choices.masks.sum(axis=1) > 1),
        lambda row: f'{choices.describe(row)}: {scores[row]} are not probabilities; is it outputs="logits"?',
    )
    faults.raise_any()
    return np.where(choices.masks | over_all[:, None], scores, 0.0)


def _action_numbers(spaces: Spaces, player: int, positions: np.ndarray) -> tuple[np.ndarray | None, str]:
    """The numbers by which a player's actions are known apart from their `positions`, if any, and what those are."""
    counts = spaces.actions[:, player]
    used, menu_of = np.unique(spaces.action_labels.menu_of[:, player], return_inverse=True)
    menus = [spaces.action_labels.menus[menu] for menu in used]
    # Without a choice the column does not matter, and an idle player's label need not be a number.
    labels: list[Any] = [menu if len(menu) > 1 or _are_numbers(menu) else [0] for menu in menus]
    if all(map(_are_numbers, labels)):
        firsts = np.cumsum([0, *map(len, labels)])[menu_of].repeat(counts)
        return np.concatenate(labels).astype(np.int64)[firsts + positions], "the action labelled k"
    if spaces.original_actions is None:
        return None, ""
    firsts = spaces.action_starts[player : -1 : spaces.num_players].repeat(counts)
    return spaces.original_actions[firsts + positions], "the k-th action as it was given, before -inf removed some"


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
