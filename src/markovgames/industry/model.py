"""`Industry`: the rules of an Ericson–Pakes game."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import product
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from markovgames.errors import InvalidGame, InvalidInput, require_choice
from markovgames.industry.structures import SMALLER, ByFirm, Structures, check_size, make_structures
from markovgames.model.copies import Immutable
from markovgames.model.game import Game
from markovgames.model.labels import label_text, plain_label
from markovgames.model.objective import DIGITS, FEWEST_DIGITS, ROUNDOFF
from markovgames.model.runs import frozen
from markovgames.model.summary import Summarized, Summary
from markovgames.model.validation import Faults, as_numbers, as_whole_number, normalise_runs
from markovgames.model.words import counted, name
from markovgames.runtime.memory import require_memory

SHOCKS = ("common", "independent")
STATISTICS = ("firms", "entries", "exits", "investment", "profit", "hhi", "entry_rate", "exit_rate")
LARGEST = 1e140  # of any payment or parameter, so that the product of two cannot overflow
_APART = 1e3  # a payment this many times the range of the others is a penalty or a prize
_SECONDS_PER_OUTCOME = 4e-9

Actions = Mapping[Hashable, tuple[ArrayLike, ArrayLike]]
ByState = ArrayLike | Callable[[np.ndarray], ArrayLike]


class Rules(NamedTuple):
    """An industry's dynamics, for kernels. Level 0 is an entrant.

    Continuous investment has two "actions", failure and success. Independent depreciation is part of `chances`.
    """

    discount: float
    efficiency: float  # 0 with finite actions
    common_shock: float
    can_exit: bool
    can_enter: bool
    scrap: tuple[float, float]
    setup: tuple[float, float]
    costs: np.ndarray  # (levels + 1, actions), inf where an action is not available
    widths: np.ndarray  # (levels + 1,) how many levels a firm can reach in a period
    targets: np.ndarray  # (levels + 1, width) those levels
    chances: np.ndarray  # (levels + 1, actions, width)


class Industry(Immutable, Summarized):
    """Up to `firms` firms on a ladder of levels, which earn profits, invest, leave and enter.

    A state is the multiset of the firms' levels, with 0 for an empty slot. In each period:

    1. Each firm earns its profit.
    2. It privately draws a scrap value, and either takes that and leaves for good, or stays and invests.
    3. Each empty slot has a short-lived entrant, who privately draws a cost and may pay it to start at `entry_level`.
    4. Depreciation may lower levels by one, entrants' included, but not below 1.

    Parameters
    ----------
    profit : callable or array_like
        `profit(level, rivals)` gets n levels and an (n, firms − 1) array of rivals' levels, from the highest down and
        with 0 for empty slots, and returns n profits. An array is indexed like `states`, or by the firm's level and
        then by each rival's.
    firms, levels : int
        The number of slots, and the highest level.
    discount : float
        At least 0, and below 1.
    efficiency : float, optional
        α: an investment x costs x, and raises the level by one with probability αx/(1 + αx), except at the top.
    actions : mapping, optional
        In place of `efficiency`, {label: (cost, transitions)}. The cost is one number or one for each level, and inf
        where the action is not available. Row l − 1 of the (levels, levels) transitions holds the chances of each
        next level from level l, before depreciation.
    depreciation : float
        The chance of losing a level.
    shocks : {"common", "independent"}
        Whether depreciation hits all firms at once.
    scrap, setup : (float, float) or float, optional
        The range of the uniform scrap value and entry cost. Without them, there is no exit and no entry.
    entry_level : int
    initial : sequence of int, optional
        The levels at the start. By default, every slot has a firm at `entry_level`.
    sales : callable or array_like, optional
        Like `profit`. The analyses measure concentration by it.
    quantities : mapping, optional
        Further outcomes for the analyses to report, such as consumer surplus, by name. Each is an array with an entry
        for each state, or a function from the (states, firms) levels to one.

    Attributes
    ----------
    states : ndarray, shape (states, firms)
        Each state's levels, from the highest down. Profits, values and policies are arrays of the same shape.
    profits : ndarray, shape (states, firms)

    Examples
    --------
    >>> def profit(level, rivals):
    ...     return level / (1 + level + rivals.sum(axis=1))
    >>> Industry(profit, firms=3, levels=5, discount=0.9, efficiency=8, depreciation=0.3)
    Industry(3 firms, 5 levels, 56 states, discount 0.9)
    """

    horizon = None

    def __init__(
        self,
        profit: ByFirm,
        *,
        firms: int,
        levels: int,
        discount: float,
        efficiency: float | None = None,
        actions: Actions | None = None,
        depreciation: float = 0.0,
        shocks: str = "common",
        scrap: Sequence[float] | float | None = None,
        setup: Sequence[float] | float | None = None,
        entry_level: int = 1,
        initial: Sequence[int] | None = None,
        sales: ByFirm | None = None,
        quantities: Mapping[str, ByState] | None = None,
    ) -> None:
        self.firms, self.levels = check_size(firms, levels)
        self.discount = _number(discount, "discount", "at least 0 and below 1", lambda x: 0 <= x < 1)
        self.depreciation = _number(depreciation, "depreciation", "a probability", lambda x: 0 <= x <= 1)
        require_choice("shocks", shocks, SHOCKS)
        self.shocks, self.scrap, self.setup = shocks, _interval(scrap, "scrap"), _interval(setup, "setup")
        self.entry_level = as_whole_number(entry_level, "entry_level", 1, InvalidGame)
        if self.entry_level > self.levels:
            raise InvalidGame(f"entry_level must be at most levels = {levels}, not {entry_level}")
        if (efficiency is None) == (actions is None):
            raise InvalidGame("give either efficiency, for continuous investment, or a finite list of actions")
        self.efficiency = None if efficiency is None else _number(efficiency, "efficiency", "positive", lambda x: x > 0)
        self.actions = None if actions is None else _check_actions(actions, self.levels)
        structures = self.structures
        self.initial_state = structures.locate([entry_level] * firms if initial is None else initial, "initial")[0]
        self.profits = frozen(structures.tabulate(profit, "profit", InvalidGame))
        if abs(self.profits).max() > LARGEST:
            place = structures.describe(int(abs(self.profits).argmax()))
            raise InvalidGame(f"profit is past ±{LARGEST:g} for {place}, so values would overflow")
        self.sales = None if sales is None else frozen(structures.tabulate(sales, "sales", InvalidGame))
        if self.sales is not None and self.sales.min() < 0:
            raise InvalidGame(f"sales are negative for {structures.describe(int(self.sales.argmin()))}")
        if not isinstance(quantities, Mapping | None):
            raise InvalidGame('quantities must give each a name, as in quantities={"surplus": ...}')
        self.quantities = {key: self._check_quantity(key, given) for key, given in (quantities or {}).items()}

    def _check_quantity(self, key: str, given: ByState) -> np.ndarray:
        if not isinstance(key, str) or key in STATISTICS:
            raise InvalidGame(f"a quantity's name must be text other than {', '.join(STATISTICS)}, not {key!r}")
        what, faults = f"the quantity {key!r}", Faults(InvalidGame)
        table = as_numbers(given(self.states.astype(np.int64)) if callable(given) else given, what, InvalidGame)
        if table.shape != (self.num_states,):
            raise InvalidGame(f"{what} needs a number for each of {self.num_states:,} states, not shape {table.shape}")
        faults.add_where(
            ~np.isfinite(table), lambda state: f"{what} is {table[state]} in {self.structures.describe_state(state)}"
        )
        faults.raise_any()
        return frozen(table)

    @cached_property
    def structures(self) -> Structures:
        return make_structures(self.firms, self.levels)

    @property
    def states(self) -> np.ndarray:
        return self.structures.states

    @property
    def num_states(self) -> int:
        return len(self.states)

    @property
    def initial(self) -> tuple[int, ...]:
        """The levels at the start."""
        return tuple(self.states[self.initial_state].tolist())

    def index(self, levels: ArrayLike) -> int:
        """The row of `states` with these levels, in any order. Slots that are left out are empty."""
        return self.structures.locate(levels)[0]

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that are not tables."""
        names = "firms levels discount efficiency depreciation shocks scrap setup entry_level initial"
        return {key: getattr(self, key) for key in names.split()}

    def replace(self, **changes: Any) -> Industry:
        """A copy with other arguments. Profits are kept as a table, so other `firms` or `levels` need a new one."""
        tables = {"profit": self.profits, "actions": self.actions, "sales": self.sales, "quantities": self.quantities}
        arguments: dict[str, Any] = self.settings | tables
        if changes.pop("horizon", None) is not None:
            raise InvalidGame("an industry has no horizon; leave it out")
        for key in changes:
            require_choice("an argument of an industry", key, arguments)
        if any(changes.get(key, arguments[key]) != arguments[key] for key in ("firms", "levels")):
            raise InvalidGame("replace cannot change firms or levels, which the profits depend on; build it anew")
        if changes.keys() & {"efficiency", "actions"}:
            arguments |= {"efficiency": None, "actions": None}
        return Industry(**arguments | changes)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .zip file for `markovgames.load`. It holds the table of profits, and no code."""
        from markovgames.formats.files import save_game

        save_game(self, path)

    @cached_property
    def rules(self) -> Rules:
        size, active = self.levels + 1, np.arange(1, self.levels + 1)

        def moving_to(levels: np.ndarray) -> sparse.csr_array:
            return sparse.csr_array((np.ones(self.levels), (active - 1, levels - 1)), (self.levels, self.levels))

        if self.actions is None:
            costs, moves = np.zeros((self.levels, 2)), [moving_to(active), moving_to(active + (active < self.levels))]
        else:
            costs = np.column_stack([cost for cost, _ in self.actions.values()])
            moves = [sparse.csr_array(transitions) for _, transitions in self.actions.values()]
        own = self.depreciation * (self.shocks == "independent")
        wear = (1 - own) * moving_to(active) + own * moving_to(active - (active > 1))
        entering = moving_to(active)[[self.entry_level - 1]]
        moves = [sparse.vstack([entering, move], "csr") @ wear for move in moves]
        reach = reduce(lambda left, right: left + right, moves).sorted_indices()
        widths = np.diff(reach.indptr).astype(np.int64)
        rows = np.arange(size).repeat(widths)
        columns = np.arange(reach.nnz) - reach.indptr[rows]
        targets, chances = np.zeros((size, widths.max()), np.uint32), np.zeros((size, len(moves), widths.max()))
        targets[rows, columns] = reach.indices + 1
        for action, move in enumerate(moves):
            chances[rows, action, columns] = move[rows, reach.indices]
        return Rules(
            self.discount,
            self.efficiency or 0.0,
            self.depreciation - own,
            self.scrap is not None,
            self.setup is not None,
            self.scrap or (0.0, 0.0),
            self.setup or (0.0, 0.0),
            *map(frozen, (np.vstack([np.zeros(len(moves)), costs]), widths, targets, chances)),
        )

    @cached_property
    def outcomes(self) -> list[int]:
        """The most multisets of levels to which one rival, two rivals, … can move in a period."""
        rules, counts = self.rules, np.diff(self.structures.offsets).tolist()
        each = max(int(rules.widths[1:].max()) + rules.can_exit, int(rules.widths[0]) * rules.can_enter + 1)
        return [min(each**size, counts[size]) for size in range(1, self.firms)]

    @property
    def worst_seconds(self) -> float:
        """A pessimistic guess at the time of one pass over the states."""
        work = sum(self.outcomes) * self.rules.targets.shape[1] + self.rules.chances[0].size + 20
        return _SECONDS_PER_OUTCOME * math.prod(self.structures.situations) * work

    @cached_property
    def _stakes(self) -> tuple[float, float]:
        """The least size of any payment but 0, and the range of the payments."""
        costs = self.rules.costs[np.isfinite(self.rules.costs)]
        payments = np.concatenate([self.profits[self.states > 0], costs, self.rules.scrap, self.rules.setup])
        least = abs(payments).min(where=payments != 0, initial=abs(payments).max() or 1.0)
        spread = _ordinary_range(self.profits[self.states > 0])
        extras = (self.rules.costs[1:] - self.rules.costs[1:].min(axis=1, keepdims=True)).ravel()
        lumps = np.ptp([*self.rules.scrap, *self.rules.setup])
        # A prohibitive cost must not widen the range, or a constant added to profits would excuse a poor policy.
        most = _APART * (spread or extras.min(where=extras > 0, initial=lumps or least))
        spread += extras.max(where=extras <= most, initial=0) + lumps * (lumps <= most)
        return float(least), float(spread or least)

    @property
    def least_payment(self) -> float:
        return self._stakes[0]

    def rounding_at(self, sizes: np.ndarray | float) -> np.ndarray:
        """An allowance for floating-point error in values whose terms have these sizes."""
        return np.multiply(sizes, ROUNDOFF / (1 - self.discount))

    def tolerances(self, sizes: np.ndarray | float) -> np.ndarray:
        """The default accuracy, as for a `Game`: a millionth of what is at stake, and of the payments' range."""
        provable = np.minimum(16 * self.rounding_at(sizes), FEWEST_DIGITS * sizes)
        return np.maximum(DIGITS * np.minimum(sizes, self._stakes[1]), provable)

    def to_game(self) -> Game:
        """The same game with named firms and a table of joint actions. It needs finite actions, and no exit or entry.

        Its states are the tuples of all firms' levels, none of them 0, and its players are firm1, firm2, ….
        """
        if self.actions is None or self.scrap or self.setup or 0 in self.initial:
            raise InvalidInput(
                "only an industry with finite actions, no scrap or setup, and no empty slot at the start is a Game"
            )
        rules, firms, count = self.rules, self.firms, len(self.actions)
        rows = (self.levels * count) ** firms
        size = min(rows * (100 * firms + 64 * int(rules.widths.max()) ** firms), 2**80)
        require_memory(size, "this industry as a Game", SMALLER)
        ordered = self.ordered_states()
        # Kronecker products list each firm's level and action in turn; a Game lists the state and then the actions.
        order = np.arange(rows).reshape((self.levels, count) * firms)
        order = order.transpose(*range(0, 2 * firms, 2), *range(1, 2 * firms, 2)).ravel()
        level, action, column = np.nonzero(rules.chances[1:])
        places = level * count + action, rules.targets[level + 1, column] - 1
        single = sparse.csr_array(
            (rules.chances[level + 1, action, column], places), (self.levels * count, self.levels)
        )
        moves = sparse.csr_array(reduce(sparse.kron, [single] * firms))[order]
        lowered = np.ravel_multi_index(tuple(np.maximum(ordered - 2, 0).T), (self.levels,) * firms)
        same = sparse.eye_array(len(ordered), format="csr")
        joint = np.array(list(product(range(count), repeat=firms)))
        rewards = self.by_ordered_state(self.profits)[:, None] - rules.costs[ordered[:, None], joint]
        return Game.from_rows(
            np.full(ordered.shape, count),
            rewards.reshape(rows, firms),
            moves @ ((1 - rules.common_shock) * same + rules.common_shock * same[lowered]),
            discount=self.discount,
            initial=(ordered == self.initial).all(axis=1),
            states=list(map(tuple, ordered.tolist())),
            players=[f"firm{firm + 1}" for firm in range(firms)],
            action_labels=[list(self.actions)] * firms,
        )

    def ordered_states(self) -> np.ndarray:
        """(levels ** firms, firms) the states of `to_game`."""
        return np.indices((self.levels,) * self.firms).reshape(self.firms, -1).T + 1

    def by_ordered_state(self, table: np.ndarray) -> np.ndarray:
        """A (states, firms, ...) table, for the states and players of `to_game`."""
        ordered = self.ordered_states()
        return table[self.structures.rank(ordered)[:, None], (ordered[:, None, :] > ordered[:, :, None]).sum(axis=2)]

    def describe(self) -> str:
        sizes = counted(self.firms, "firm"), counted(self.levels, "level"), counted(self.num_states, "state")
        return f"{', '.join(sizes)}, discount {self.discount:g}"

    def summary(self) -> Summary:
        """The size and the rules, in a line each."""

        def drawn(interval: tuple[float, float]) -> str:
            return (
                f"{interval[0]:g}" if interval[0] == interval[1] else f"uniform on [{interval[0]:g}, {interval[1]:g}]"
            )

        investment = ", ".join(map(name, self.actions or ())) or f"continuous, with efficiency {self.efficiency:g}"
        profits = self.profits[self.states > 0]
        return Summary(
            [
                ("Industry", self.describe()),
                ("Profits", f"{profits.min():g} to {profits.max():g}"),
                ("Investment", investment),
                ("Depreciation", f"{self.depreciation:g}, {self.shocks}"),
                ("Exit", f"scrap value {drawn(self.scrap)}" if self.scrap else "none"),
                ("Entry", f"at level {self.entry_level}, cost {drawn(self.setup)}" if self.setup else "none"),
                ("Start", self.structures.describe_state(self.initial_state)),
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        """The size and the rules, as `markovgames info --json` prints them."""
        actions = self.actions and list(map(label_text, self.actions))
        return {"states": self.num_states, **self.settings, "actions": actions, "quantities": list(self.quantities)}

    def __repr__(self) -> str:
        return f"Industry({self.describe()})"


def _ordinary_range(profits: np.ndarray) -> float:
    """The range of the profits; but if most lie close around a constant, without those that stand far apart."""
    sample = np.sort(profits[:: 1 + len(profits) // 4096])
    centre = sample[len(sample) // 2]
    if len(offsets := abs(sample[sample != centre] - centre)):
        distances = abs(profits - centre)
        is_near = distances <= _APART * np.median(offsets)
        width = np.ptp(profits[is_near])
        if width < abs(centre) and not (distances[~is_near] < _APART * width).any():
            return float(width)
    return float(np.ptp(profits))


def _number(given: Any, what: str, wanted: str, is_valid: Callable[[float], bool]) -> float:
    number = np.asarray(given)
    if number.shape or number.dtype.kind not in "fiu" or not (abs(number) <= LARGEST and is_valid(float(number))):
        raise InvalidGame(f"{what} must be one finite number that is {wanted}, not {given!r}")
    return float(number)


def _interval(given: Sequence[float] | float | None, what: str) -> tuple[float, float] | None:
    if given is None:
        return None
    ends = as_numbers(given, what, InvalidGame).ravel()
    if len(ends) not in (1, 2) or not -LARGEST <= ends[0] <= ends[-1] <= LARGEST:
        raise InvalidGame(f"{what} must be a finite range (low, high) with low ≤ high, or one number, not {given!r}")
    return float(ends[0]), float(ends[-1])


def _check_actions(actions: Actions, levels: int) -> dict[Hashable, tuple[np.ndarray, np.ndarray]]:
    if not isinstance(actions, Mapping) or not actions:
        raise InvalidGame("actions must be a dictionary {label: (cost, transitions)} with at least one entry")
    checked = {plain_label(label): _check_action(f"action {label!r}", pair, levels) for label, pair in actions.items()}
    if len(set(map(label_text, checked))) < len(actions):
        raise InvalidGame(f"two of the actions {list(actions)} have the same text")
    if (is_stuck := np.isinf([cost for cost, _ in checked.values()]).all(axis=0)).any():
        raise InvalidGame(f"no action is available at level {is_stuck.argmax() + 1}: every cost there is inf")
    return checked


def _check_action(what: str, pair: tuple[ArrayLike, ArrayLike], levels: int) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(pair, Sequence) or len(pair) != 2:
        raise InvalidGame(f"{what} must be a pair (cost, transitions)")
    cost = as_numbers(pair[0], f"the cost of {what}", InvalidGame)
    if cost.shape not in ((), (levels,)) or not ((abs(cost) <= LARGEST) | (cost == np.inf)).all():
        raise InvalidGame(f"the cost of {what} must be a number, or one for each of {levels} levels, not {pair[0]!r}")
    moves = as_numbers(pair[1], f"the transitions of {what}", InvalidGame)
    if moves.shape != (levels, levels):
        raise InvalidGame(f"the transitions of {what} must have shape {(levels, levels)}, not {moves.shape}")
    starts = levels * np.arange(levels + 1)
    normalise_runs(moves.ravel(), starts, lambda row: f"{what} at level {row + 1}", InvalidGame)
    return frozen(np.full(levels, cost)), frozen(moves)
