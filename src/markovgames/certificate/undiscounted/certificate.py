"""A policy's values and gaps where nothing bounds the number of steps. Values and gaps may be infinite."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from markovgames.certificate.certificate import Certificate
from markovgames.certificate.evaluation import Entries, Evaluation, difference, obedient_responses
from markovgames.certificate.occupancy import followed, long_run_shares
from markovgames.certificate.undiscounted.responses import best_average, best_total
from markovgames.certificate.undiscounted.stopping import Response
from markovgames.certificate.undiscounted.sums import ERROR, SIZE, VALUE, LongRun, exact_terms, totals
from markovgames.errors import InvalidGame
from markovgames.model.game import Game
from markovgames.model.infinities import UndefinedTotal
from markovgames.model.objective import DIGITS, ROUNDOFF, AverageReward, Undiscounted
from markovgames.model.policy.policy import Policy
from markovgames.model.process import STOP, Process
from markovgames.model.runs import ranges, starts_of
from markovgames.model.spaces import Spaces
from markovgames.model.summary import Facts, by_state
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UndiscountedCertificate(Certificate):
    """For average reward, values are gains."""

    _sizes: np.ndarray
    _rounding: np.ndarray  # of the values
    _doubt: np.ndarray  # of the best values
    _answers: tuple[np.ndarray, ...]

    @property
    def gap_kind(self) -> str:
        """Also "estimate" if floating point cannot prove the gaps to within their tolerances."""
        return super().gap_kind if self._is_sharp else "estimate"

    @cached_property
    def _is_sharp(self) -> bool:
        return bool((self._doubt + self.rounding <= DIGITS * (self.sizes + abs(self.gaps))).all())

    @cached_property
    def sizes(self) -> np.ndarray:
        return self._sizes

    @cached_property
    def rounding(self) -> np.ndarray:
        return self._rounding

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.maximum(self.gaps, 0) + self._doubt + self.rounding

    @cached_property
    def _responses(self) -> tuple[np.ndarray, ...]:
        return self._answers

    @property
    def _noise(self) -> np.ndarray:
        return np.minimum(self.rounding, DIGITS * self.sizes)

    @cached_property
    def bias(self) -> np.ndarray:
        if not isinstance(self.game.objective, AverageReward):
            return super().bias
        game, last = self.game, self.policy.num_steps - 1
        columns = []
        for player in range(game.num_players):
            whole = Process.of_player(game.layers[0], player)
            run = LongRun(followed(whole, self.policy.entries(last)))
            bias, gains = run.bias(), run.gains[:, VALUE]
            for step in range(last - 1, self.step - 1, -1):
                chain = followed(whole, self.policy.entries(step))
                gains = chain.transitions @ gains
                bias = chain.rewards - gains + chain.transitions @ bias
            columns.append(bias)
        return np.stack(columns, axis=1)

    @cached_property
    def q_values(self) -> np.ndarray:
        """For average reward, the reward less the gain that follows, plus the bias that follows."""
        if not isinstance(self.game.objective, AverageReward):
            return super().q_values
        later: Certificate = self
        if self.step < self.policy.num_steps - 1:
            later = certify_undiscounted(self.game, self.policy, self.concept, self.step + 1, self.threads)
        return self.game.layers[0].q_values(self.game.discount, later.bias - later.values)

    def occupancy(self, player: int = 0) -> np.ndarray:
        """For average reward, the long-run shares of time. Else the visits until play ends or settles for good."""
        if not isinstance(self.game.objective, AverageReward):
            return super().occupancy(player)
        self.game.spaces.check_player(player)
        return long_run_shares(self.game, self.policy, self.game.initial, self.step)

    def facts(self) -> Facts:
        note = f"floating point proves only that no gap is above {self.bounds.max():.3g}, as play can last so long"
        return super().facts() + [("Note", note)] * (not self._is_sharp)

    def to_dict(self) -> dict[str, Any]:
        is_average = isinstance(self.game.objective, AverageReward)
        return super().to_dict() | ({"bias": by_state(self.game.spaces, self.bias)} if is_average else {})


class _Options(NamedTuple):
    """What one player can do while the others follow. A signal is a state, with the player's recommendation if seen."""

    process: Process  # from signals to states
    signals: sparse.csr_array | None  # (states, signals) their chances; None if they are the states
    states: np.ndarray  # (signals,)
    usual: np.ndarray  # (signals,) a row that the policy plays

    def by_state(self, by_signal: np.ndarray) -> np.ndarray:
        return by_signal if self.signals is None else self.signals @ by_signal

    def record(self, spaces: Spaces, player: int, choices: np.ndarray, responses: np.ndarray) -> None:
        firsts, own = spaces.action_starts[self.states * spaces.num_players + player], self.process.row_starts[:-1]
        if self.signals is None:
            counts = spaces.actions[:, player]
            responses[ranges(firsts, counts)] = (choices - own).repeat(counts)
        else:
            responses[firsts + self.usual - own] = choices - own


def _options(spaces: Spaces, whole: Process, entries: Entries, player: int, swaps: bool) -> _Options:
    starts, joints, chances = entries
    states = np.arange(spaces.num_states)
    if spaces.num_players == 1:
        return _Options(whole, None, states, whole.row_starts[:-1] + joints[starts[:-1]])
    sources = states.repeat(np.diff(starts))
    counts, strides = spaces.actions[sources, player], spaces.actions[:, player + 1 :].prod(axis=1)[sources]
    own, signal_of, signals = joints // strides % counts, sources, None
    if swaps:
        _, firsts, signal_of = np.unique(sources * counts.max() + own, return_index=True, return_inverse=True)
        states, masses = sources[firsts], np.bincount(signal_of, chances)
        signals = sparse.csr_array((masses, (states, np.arange(len(states)))), (spaces.num_states, len(states)))
        chances = chances / masses[signal_of]
    row_starts, actions = starts_of(spaces.actions[states, player]), ranges(np.zeros_like(counts), counts)
    rows = (spaces.row_starts[sources] + joints - own * strides).repeat(counts) + actions * strides.repeat(counts)
    places = row_starts[signal_of].repeat(counts) + actions, rows
    weights = sparse.csr_array((chances.repeat(counts), places), (row_starts[-1], spaces.num_rows))
    usual = np.empty(len(states), np.int64)
    usual[signal_of] = row_starts[signal_of] + own
    return _Options(whole.mixed(weights, row_starts), signals, states, usual)


def _total_of(chain: Process, least_size: float) -> np.ndarray:
    closed = chain.closed_classes()[0]
    if chain.rewards[closed].any():
        return best_total(chain, np.arange(chain.size), least_size).sums
    return totals(chain.chain(np.where(closed, STOP, np.arange(chain.size))))


def _judge_player(
    game: Game, policy: Policy, player: int, swaps: bool, step: int, responses: list[np.ndarray]
) -> tuple[np.ndarray, ...]:
    """The policy's (states, 3) sums, its values a step later, the best values and their doubt."""
    spaces, objective, last = game.spaces, game.objective, policy.num_steps - 1
    assert isinstance(objective, Undiscounted)
    is_average, least = isinstance(objective, AverageReward), objective.least_size[player]
    whole, entries = Process.of_player(game.layers[0], player, game.discount[player]), policy.entries(last)
    options, states = _options(spaces, whole, entries, player, swaps), None
    try:
        sums = LongRun(followed(whole, entries)).gains if is_average else _total_of(followed(whole, entries), least)
        process, states = options.process, options.states
        if options.signals is not None:
            process = Process(process.row_starts, process.transitions @ options.signals, process.rewards, process.ends)
        response = Response(options.usual, sums, sums[:, ERROR])
        if (spaces.actions[:, player] > 1).any() or options.signals is not None:
            response = (best_average if is_average else best_total)(process, options.usual, least)
    except UndefinedTotal as cause:
        raise cause.refusal(spaces, player, states) from None
    options.record(spaces, player, response.choices, responses[-1])
    best, doubt, later = options.by_state(response.sums[:, VALUE]), options.by_state(response.doubt), sums[:, VALUE]
    if is_average:  # what the first steps pay does not count
        whole = whole.paying(np.zeros(spaces.num_rows))
    for now in range(last - 1, step - 1, -1):
        chain, options = (
            followed(whole, entries := policy.entries(now)),
            _options(spaces, whole, entries, player, swaps),
        )
        later, sums = sums[:, VALUE], exact_terms(chain.rewards) + chain.transitions @ sums
        sums[:, ERROR] += ROUNDOFF * sums[:, SIZE]
        process = options.process
        low, high = (process.rewards + process.transitions @ each for each in (best, best + doubt))
        if np.isnan(low).any():
            raise InvalidGame(
                f"the total reward of {spaces.describe_player(player)} is not defined: at step {now:,}, play can lead "
                "both to gains and to losses without end"
            )
        options.record(spaces, player, choices := process.best_rows(low), responses[now - step])
        best = options.by_state(low[choices])
        doubt = (
            difference(options.by_state(high[process.best_rows(np.nan_to_num(high))]), best) + ROUNDOFF * sums[:, SIZE]
        )
        report_progress("certifying", last - now, last - step)
    return sums, later, best, doubt


def certify_undiscounted(game: Game, policy: Policy, concept: str, step: int, threads: int) -> Certificate:
    objective, steps = game.objective, max(1, policy.num_steps - step)
    assert isinstance(objective, Undiscounted)
    obedient = obedient_responses(game.spaces).astype(np.min_scalar_type(max(game.spaces.most_actions)))
    require_memory(150 * game.largest_layer + steps * obedient.nbytes, "the certificate", "use a smaller game")
    responses = [obedient.copy() for _ in range(steps)]
    swaps = concept == "ce" and policy.is_correlated  # independent advice tells nothing of the others' play
    each = [_judge_player(game, policy, player, swaps, step, responses) for player in range(game.num_players)]
    sums, later, best, doubt = (np.stack(arrays, axis=-1) for arrays in zip(*each, strict=True))
    values, sizes = sums[:, VALUE].copy(), np.maximum(sums[:, SIZE], objective.least_size)
    sizes = np.where(np.isinf(values), objective.least_reward, sizes)
    if np.isnan(best).any():
        raise InvalidGame("the total reward is not defined: advice can lead both to gains and to losses without end")
    evaluation = Evaluation(values, values, best, difference(best, values), later, doubt, doubt.max(axis=0))
    return UndiscountedCertificate(
        *(game, policy, concept, step, evaluation, threads),
        _sizes=sizes,
        _rounding=sums[:, ERROR] + ROUNDOFF * sizes,
        _doubt=doubt,
        _answers=tuple(responses),
    )
