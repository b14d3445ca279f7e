"""A confidence interval for a policy's CCE gap, from episodes alone.

Against the others' play, a player faces an MDP whose actions are its own and "obey". A batch of episodes estimates that
MDP. Its best value is too high on average, as a maximum of estimates, while its value for a deviation that was chosen
beforehand is unbiased. Whatever the batch has not tried counts against the bound in question. So each batch gives one
number whose mean is above the gap and one whose mean is below, and Student's t over the batches does the rest.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from markovgames.certificate.gap import MeasuredGap
from markovgames.errors import InvalidInput, InvalidPolicy
from markovgames.learning.engine.environment import Environment
from markovgames.learning.engine.learner import as_option
from markovgames.learning.engine.loop import (
    Cue,
    Frame,
    Move,
    Visit,
    actions_before,
    common_draw,
    compile_loop,
    new_frame,
    own_draw,
    own_slots,
)
from markovgames.learning.engine.records import PLACE, SIBLING, SUCCESSOR, Edges, find_edge, new_edges
from markovgames.learning.engine.setting import Setting
from markovgames.model.availability import require_available
from markovgames.model.game import Game
from markovgames.model.policy.mixtures import MixtureArrays, Mixtures
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import starts_of
from markovgames.model.sampler import draw_action, draw_by_thresholds, thresholds_of
from markovgames.model.validation import as_whole_number
from markovgames.runtime.compilation import inlined, int64, kernel, uint64
from markovgames.runtime.progress import report_progress
from markovgames.simulation.play import EVALUATION
from markovgames.simulation.simulator import Simulator, steps_past_cut

_BATCHES = 8
_PILOTS = 2  # batches' worth of episodes that find the deviation, in many small rounds
_STEPS_PER_CALL = 1 << 15
LEAST_EPISODES = 100


@dataclass(frozen=True, eq=False, repr=False)
class GapEstimate(MeasuredGap):
    """`player_gaps` are what the best deviations found gain. `interval` holds the gap with probability `confidence`."""

    confidence: float

    def __repr__(self) -> str:
        low, high = self.interval
        return f"GapEstimate(gap={self.gap:.3g}, {self.confidence:.0%} interval {low:.3g} to {high:.3g})"


class Memory(NamedTuple):
    """An option is one of the deviator's actions in a cell, or after them, to obey."""

    frame: Frame
    policy: MixtureArrays
    thresholds: np.ndarray  # of the policy's weights
    deviator: int
    exploration: float
    option_starts: np.ndarray  # (cells + 1,)
    guide: np.ndarray  # (cells,) the best option so far
    deviating: np.ndarray  # (1,) whether this episode follows the guide
    starts: np.ndarray  # (states,) how many episodes began there
    counts: np.ndarray  # (options,)
    edges: Edges  # from options; the sums are a count and a reward


@inlined
def _arrive(memory: Memory, visit: Visit) -> Cue:
    """The cue is the place of the component's strategies, and the deviator's option."""
    frame, policy = memory.frame, memory.policy
    stored = uint64(min(visit.cell, len(policy.starts) - 1 - frame.states + visit.state))
    component = draw_by_thresholds(
        memory.thresholds, policy.starts[stored], policy.starts[stored + uint64(1)], common_draw(frame)
    )
    place = policy.offsets[stored] + (component - policy.starts[stored]) * actions_before(frame, visit, frame.seats)
    if visit.step == 0:
        memory.starts[visit.state] += 1
        memory.deviating[0] = common_draw(frame) < 0.5
    first, stop = memory.option_starts[visit.cell], memory.option_starts[visit.cell + 1]
    option = stop - 1
    if memory.deviating[0]:
        option = memory.guide[visit.cell]
    if common_draw(frame) < memory.exploration:
        option = first + int64(common_draw(frame) * (stop - first))
    for untried in range(first, stop):
        if memory.counts[untried] == 0 and memory.counts[option] > 0:
            option = untried
    return place, option


@inlined
def _choose(memory: Memory, visit: Visit, cue: Cue, seat: int) -> int:
    frame = memory.frame
    count, action = own_slots(frame, visit, seat)[1], cue[1] - memory.option_starts[visit.cell]
    if seat == memory.deviator and action < count:
        return action
    return draw_action(
        memory.policy.strategies, cue[0] + actions_before(frame, visit, seat), count, own_draw(frame, seat)
    )


@inlined
def _depart(memory: Memory, visit: Visit, cue: Cue, successor: int) -> int:
    memory.counts[cue[1]] += 1
    return find_edge(memory.edges, cue[1], successor, 2)


@inlined
def _record(memory: Memory, visit: Visit, place: int, move: Move) -> None:
    if move.seat == memory.deviator:
        memory.edges.sums[place] += 1
        memory.edges.sums[place + 1] += move.reward


_LOOP = compile_loop(_arrive, _choose, _depart, _record)


@inlined
def _q_value(memory: Memory, option: int, later: np.ndarray) -> float:
    """The mean of reward + discount × `later[successor]` over the times that an option was tried."""
    edges, discount, total = memory.edges, memory.frame.discount[memory.deviator], 0.0
    edge = uint64(edges.latest[option])
    while edge:
        place = edges.links[edge, PLACE]
        total += edges.sums[place + 1] + edges.sums[place] * discount * later[edges.links[edge, SUCCESSOR]]
        edge = uint64(edges.links[edge, SIBLING])
    return total / memory.counts[option]


@kernel
def _respond(memory: Memory, untried: np.ndarray, values: np.ndarray, chosen: np.ndarray) -> None:
    """Fill `values` (steps + 1, states + 1) and `chosen` (cells,) with the best response in the estimated MDP.

    An option that was never tried is worth `untried[step]`.
    """
    for cell in range(len(chosen) - 1, -1, -1):
        (step, state), best = divmod(cell, memory.frame.states), -np.inf
        for option in range(memory.option_starts[cell], memory.option_starts[cell + 1] - 1):
            q_value = _q_value(memory, option, values[step + 1]) if memory.counts[option] else untried[step]
            if q_value > best:
                best, chosen[cell] = q_value, option
        values[step, state] = best


@kernel
def _follow(memory: Memory, untried: np.ndarray, values: np.ndarray, chosen: np.ndarray, by_average: bool) -> None:
    """As `_respond`, for options already `chosen`. `by_average` values the untried like the others of their step."""
    states = memory.frame.states
    for step in range(len(values) - 2, -1, -1):
        total, tries = 0.0, 0.0
        for state in range(states):
            option = chosen[step * states + state]
            if memory.counts[option]:
                values[step, state] = _q_value(memory, option, values[step + 1])
                total += memory.counts[option] * values[step, state]
                tries += memory.counts[option]
        for state in range(states):
            if not memory.counts[chosen[step * states + state]]:
                values[step, state] = total / tries if by_average and tries > 0 else untried[step]


class _Deviator:
    """One player's estimated MDP, from a batch of episodes."""

    def __init__(self, setting: Setting, environment: Environment, blank: Memory, player: int) -> None:
        self._setting, self._environment = setting, environment
        option_starts = starts_of(np.tile(setting.spaces.actions[:, player] + 1, setting.horizon))
        self._memory = blank._replace(deviator=player, option_starts=option_starts, guide=option_starts[1:] - 1)
        self._least, self._most = np.multiply.outer(setting.bounds[:, player], setting.ceilings[:, player])
        self._values = np.zeros((setting.horizon + 1, setting.spaces.num_states + 1))

    def forget(self) -> None:
        options, states = int(self._memory.option_starts[-1]), self._memory.frame.states
        self._memory = self._memory._replace(
            starts=np.zeros(states, np.int64), counts=np.zeros(options, np.int64), edges=new_edges(options, states + 1)
        )

    def play(self, episodes: int) -> None:
        horizon = self._setting.horizon
        for done in range(0, episodes, most := 1 + _STEPS_PER_CALL // horizon):
            batch = min(most, episodes - done)
            self._memory = self._memory._replace(edges=self._memory.edges.with_room(batch * horizon, 2))
            if not _LOOP.play_episodes(self._memory, self._environment.arrays, batch, horizon):
                self._environment.raise_fault()

    def improve_guide(self) -> None:
        """Make it the best deviation when untried options are worth the most that they could be."""
        _respond(self._memory, self._most, self._values, self._memory.guide)

    def values(self) -> list[float]:
        """The values of the best response and of obeying at most, then of the guide and obeying at least and likely."""
        memory, values = self._memory, self._values
        starts, obey = memory.starts / memory.starts.sum(), memory.option_starts[1:] - 1

        def value_of(options: np.ndarray, untried: np.ndarray, by_average: bool = False) -> float:
            _follow(memory, untried, values, options, by_average)
            return values[0, :-1] @ starts

        best, neutral = np.empty_like(obey), np.clip(0, self._least, self._most)
        _respond(memory, self._most, values, best)
        return [
            *(value_of(options, self._most) for options in (best, obey)),
            *(value_of(options, self._least) for options in (memory.guide, obey)),
            *(value_of(options, neutral, by_average=True) for options in (memory.guide, obey)),
        ]


def estimate_gap(
    source: Game | Simulator,
    policy: Policy,
    *,
    episodes: int = 20_000,
    confidence: float = 0.95,
    horizon: int | None = None,
    seed: int = 0,
) -> GapEstimate:
    """Estimate the CCE gap of a Markov policy from sampled play.

    Parameters
    ----------
    source : Game or Simulator
    policy : Policy
    episodes : int
        How many to play for each player, at least 100.
    confidence : float
        The chance that the interval holds the gap.
    horizon : int, optional
        Where to cut a game that has none, as for `learn`. The interval allows for all that lies beyond.
    seed : int

    Returns
    -------
    GapEstimate
        With the `gap`, its `interval`, and each player's `value` and `player_gaps` over the steps played.
    """
    if not isinstance(source, Game | Simulator):
        raise InvalidInput(f"expected a Game or a Simulator, not {type(source).__name__}")
    if not isinstance(policy, Policy):
        raise InvalidPolicy(f"a sampled gap needs a Markov Policy, not {type(policy).__name__}")
    policy.spaces.require_same(source.spaces)
    require_available(policy, source.spaces)
    episodes, risk = (
        as_whole_number(episodes, "episodes", LEAST_EPISODES),
        1 - as_option(confidence, "confidence", 0.5, 0.9999),
    )
    setting = Setting.of_source(source, horizon, None, episodes, as_whole_number(seed, "seed", 0))
    environment, players = Environment(source, setting, True, EVALUATION), setting.num_players
    arrays, unset = _as_mixtures(policy).arrays, np.zeros(0, np.int64)
    frame = new_frame(setting)
    frame.streams[:] = np.random.default_rng([seed, EVALUATION]).bit_generator.random_raw(
        players + 1
    )  # not the learners'
    frame.units[:] = [[0.0], [1.0]]  # scaling by a range that a penalty widens would round the other rewards away
    thresholds, exploration = thresholds_of(arrays.weights, arrays.starts), min(0.5, 2 / setting.horizon)
    blank = Memory(
        frame, arrays, thresholds, 0, exploration, unset, unset, np.zeros(1, bool), unset, unset, new_edges(0, 0)
    )

    size, results = episodes // (_BATCHES + _PILOTS), np.empty((players, _BATCHES, 6))
    rounds = min(size, max(4, setting.horizon // 2), 32)
    for player in range(players):
        deviator = _Deviator(setting, environment, blank, player)
        deviator.forget()
        for _ in range(rounds):
            deviator.play(_PILOTS * size // rounds)
            deviator.improve_guide()
        for batch in range(_BATCHES):
            deviator.forget()
            deviator.play(size)
            results[player, batch] = deviator.values()
            report_progress("sampling the gap", player * _BATCHES + batch + 1, players * _BATCHES)

    best, obeying_high, guided_low, obeying_low, guided, obeying = results.T
    # A simulator with neither horizon nor discount has no values beyond the cut to allow for.
    tail = setting.spread * np.nan_to_num(steps_past_cut(source, setting.horizon), posinf=0.0)
    # Something rare enough to be missing from every batch leaves no trace in their variance (the rule of three).
    unseen = tail + setting.ceilings[0] * setting.spread * -np.log(risk) / (_BATCHES * size)
    # Any player could lift the lower end by chance, but only the one with the largest gap can sink the upper end.
    low = (_limit(guided_low - obeying_high, risk / 2 / players) - unseen).max()
    high = (_limit(best - obeying_low, 1 - risk / 2) + unseen).max()
    value, interval = obeying.mean(axis=0), (max(0.0, float(low)), max(0.0, float(high)))
    return GapEstimate(value, guided.mean(axis=0) - value, "estimate", interval, confidence)


def _limit(samples: np.ndarray, level: float) -> np.ndarray:
    """(players,) the confidence limit at `level` for the means of `samples` (batches, players)."""
    return samples.mean(axis=0) + stdtrit(_BATCHES - 1, level) * samples.std(axis=0, ddof=1) / np.sqrt(_BATCHES)


def _as_mixtures(policy: Policy) -> Mixtures:
    """A policy stored by its support becomes a mixture of pure components."""
    if isinstance(policy.play, Mixtures):
        return policy.play
    spaces, entries = policy.spaces, [policy.entries(step) for step in range(policy.num_steps)]
    components = np.array([np.diff(starts) for starts, _, _ in entries])
    states = np.repeat(np.arange(components.size) % spaces.num_states, components.ravel())
    joints, weights = (np.concatenate([entry[part] for entry in entries]) for part in (1, 2))
    places = starts_of(spaces.actions[states])
    strategies = np.zeros(places[-1])
    strategies[places[:-1] + spaces.split_joints(states, joints).ravel()] = 1
    return Mixtures.checked(spaces, components, weights, strategies)
