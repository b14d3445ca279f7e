"""The states of a process whose best total reward is infinite, or is not defined."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovgames.errors import InvalidGame
from markovgames.model.penalties import with_mild_penalties
from markovgames.model.process import STOP, Process
from markovgames.model.spaces import Spaces
from markovgames.model.words import MOST_LISTED, listed, name

# A cycle whose mean reward is within this share of the mean size of its rewards counts as balanced.
_BALANCE = 1e-11

# From a union of end components: the best choice for average reward, and each state's gain.
BestGains = Callable[[Process], tuple[np.ndarray, np.ndarray]]


class UndefinedTotal(Exception):
    """`cycles` holds the states of a balanced cycle, or those of a gaining one and of a losing one."""

    def __init__(self, *cycles: np.ndarray) -> None:
        self.cycles = cycles

    def refusal(self, spaces: Spaces, player: int, states: np.ndarray | None = None) -> InvalidGame:
        """`states` holds the game's state for each of the process's, if they differ."""
        first, *second = (
            _named(spaces, cycle if states is None else np.unique(states[cycle])) for cycle in self.cycles
        )
        cause = (
            f"by chance, play can both gain without end in the cycle through {first} and lose without end in the "
            f"cycle through {second[0]}"
            if second
            else f"play can stay for ever in the cycle through {first}, whose rewards are not all 0 but average 0"
        )
        return InvalidGame(
            f"the total reward of {spaces.describe_player(player)} is not defined: {cause}; give a discount below 1, "
            'a horizon or objective="average"'
        )


def _named(spaces: Spaces, states: np.ndarray) -> str:
    names = listed([name(spaces.states[state]) for state in states[:MOST_LISTED]], len(states))
    return f"state{'s' * (len(states) > 1)} {', '.join(names)}"


class Fates(NamedTuple):
    """(states,) arrays."""

    values: np.ndarray  # +inf, -inf, or 0 where the best total is finite
    choices: np.ndarray  # earns +inf where that can be had. In finite states it ends play, or stays for nothing
    can_stay: np.ndarray  # whether play can go on for ever without any reward


def find_fates(process: Process, best_gains: BestGains) -> Fates:
    """Raises `UndefinedTotal` if some state can keep to a balanced cycle, or gets +inf only at the risk of -inf."""
    stays = process.confined((process.ends == 0) & (process.rewards == 0))
    can_stay = process.having(stays)
    gaining, balanced = _gaining_states(process, best_gains)
    is_gaining = gaining != STOP
    safe, choices, safe_rows = process.sure_attractor(can_stay | is_gaining)
    choices = np.where(can_stay, process.best_rows(1.0 * stays), choices)
    values = np.where(safe, 0.0, -np.inf)
    if not safe.all():
        hopeful = process.attractor(safe, or_end=True)[1]
        choices = np.where(safe, choices, np.where(hopeful == STOP, process.best_rows(process.rewards), hopeful))
    if is_gaining.any():
        rich, heading = process.attractor(is_gaining, safe_rows)
        values[rich], choices[rich] = np.inf, np.where(is_gaining, gaining, heading)[rich]
    if (doubtful := (balanced != STOP) & (values < np.inf)).any():
        raise UndefinedTotal(_cycle(process, balanced, doubtful))
    if is_gaining.any() and (process.attractor(is_gaining)[0] != rich).any():
        losing = process.confined((process.ends == 0) & ~safe[process.owners])
        held = np.where(process.having(losing), process.best_rows(1.0 * losing), STOP)
        raise UndefinedTotal(_cycle(process, gaining, is_gaining), _cycle(process, held, ~safe))
    return Fates(values, choices, can_stay & (values == 0))


def _cycle(process: Process, choices: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The states of a closed class of the choice."""
    closed, labels = process.chain(choices).closed_classes()
    return np.flatnonzero(labels == labels[(closed & among).argmax()])


def _gaining_states(process: Process, best_gains: BestGains) -> tuple[np.ndarray, np.ndarray]:
    """Two choices, which stay in the end components of positive gain and in the balanced ones, and are else STOP."""
    gaining, balanced, rewards = np.full(process.size, STOP), np.full(process.size, STOP), process.rewards
    if not (rewards[process.ends == 0] > 0).any():
        return gaining, balanced
    inner, labels = process.end_components()
    if (paying := inner & (rewards > 0)).any():
        free = process.end_components(inner & (rewards >= 0))[0]
        pays = process.having(free & paying)
        is_inside, heading = process.attractor(pays, free)
        gaining = np.where(is_inside, heading, process.attractor(is_inside, inner)[1])
        gaining[pays] = process.best_rows(1.0 * (free & paying))[pays]
    is_mixed = np.isin(labels, labels[process.having(paying)]) & (gaining == STOP)
    for choices, tilt in ((gaining, -_BALANCE), (balanced, _BALANCE)):
        if (rows := inner & (is_mixed & (gaining == STOP))[process.owners]).any():
            part, states = process.closed_part(rows)
            best, gains = with_mild_penalties(part.paying(part.rewards + tilt * abs(part.rewards)), best_gains)
            choices[states[gains > 0]] = np.flatnonzero(rows)[best[gains > 0]]
    return gaining, balanced
