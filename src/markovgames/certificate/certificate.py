"""`certify`: how far a policy is from an equilibrium."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.commitment import check_leader, evaluate_commitment
from markovgames.certificate.evaluation import Evaluation, evaluate
from markovgames.errors import InvalidInput, InvalidPolicy, require_choice
from markovgames.model.availability import require_available, with_stand_ins
from markovgames.model.game import Game
from markovgames.model.objective import DIGITS, Undiscounted
from markovgames.model.policy.policy import Policy
from markovgames.model.summary import Facts, Summarized, Summary, by_player, by_state, largest, left_out, players_note
from markovgames.model.validation import as_whole_number
from markovgames.model.words import MOST_PLAYERS, each_player, game_line, name, player_name
from markovgames.runtime.dispatch import extensible
from markovgames.runtime.memory import require_memory
from markovgames.runtime.threads import count_threads

if TYPE_CHECKING:
    from markovgames.certificate.deviation import Deviation
    from markovgames.certificate.verdict import Verdict

CONCEPTS = {"cce": "CCE", "ce": "CE", "nash": "Nash", "stackelberg": "Stackelberg"}


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Summarized):
    """A policy's exact values, and what each player gains by its best deviation, from `step` on."""

    game: Game
    policy: Policy
    concept: str
    step: int
    _evaluation: Evaluation
    threads: int
    leader: int | None = None  # for Stackelberg

    @property
    def gap_kind(self) -> str:
        """Either "exact", or "estimate" if the game's tables were sampled."""
        return "estimate" if self.game.estimated else "exact"

    @property
    def values(self) -> np.ndarray:
        """(states, players) expected discounted sums, or for average reward the gains."""
        return self._evaluation.values

    @property
    def value(self) -> np.ndarray:
        """(players,) from the initial distribution."""
        return self.game.from_start(self.values)

    @cached_property
    def bias(self) -> np.ndarray:
        """(states, players) for average reward: the expected sum of each step's reward less the gain."""
        raise InvalidInput('only average reward has a bias; use objective="average"')

    @property
    def value_interval(self) -> tuple[float, float] | None:
        """In a zero-sum game, the first player's value from the start is between what the two strategies guarantee."""
        if (
            self.game.num_players != 2
            or not self.game.is_constant_sum
            or self.policy.is_correlated
            or self.leader is not None
        ):
            return None
        upper, conceded = self.game.from_start(self.best_values).tolist()
        return (float(self.value.sum()) if np.isfinite(self.value).all() else 0.0) - conceded, upper

    @property
    def gaps(self) -> np.ndarray:
        """(states, players) best-response value less value. A CCE gap can be negative."""
        return self._evaluation.gaps

    @property
    def best_values(self) -> np.ndarray:
        """(states, players) each player's value when it alone deviates best."""
        return self._evaluation.best_values

    @property
    def player_gaps(self) -> np.ndarray:
        """(players,) from the initial distribution, signed."""
        return self.game.from_start(self.gaps)

    @property
    def gap(self) -> float:
        """The largest gain of any player from the initial distribution, or 0."""
        return max(0.0, float(self.player_gaps.max()))

    @property
    def perfect_gap(self) -> float:
        """The largest gain of any player from any state, or 0."""
        return max(0.0, float(self.gaps.max()))

    @property
    def error(self) -> np.ndarray:
        """(players,) a bound on what iteration left in `values` and `gaps`; 0 where nothing iterated."""
        return self._evaluation.error

    @property
    def centred_values(self) -> np.ndarray:
        """`values` for the rewards less `game.objective.centre`, with the digits that a large offset would swamp."""
        return self._evaluation.centred_values

    @cached_property
    def sizes(self) -> np.ndarray:
        """(states, players) what play has at stake: the values if every centred reward counted by its size.

        None is less than the least reward that is not 0.
        """
        game, objective, sizes = self.game, self.game.objective, abs(self.centred_values)
        if not objective.is_one_signed:
            sizes = self.unit * evaluate(game, self.policy, False, self.step, self.threads, in_size=True).centred_values
        return np.maximum(sizes, self.unit * objective.least_reward)

    @cached_property
    def tolerances(self) -> np.ndarray:
        """(states, players) the largest gap that an equilibrium may have by default: about a millionth of `sizes`."""
        objective, sizes = self.game.objective, self.sizes / self.unit
        tolerances = objective.tolerances(sizes)
        if objective.plateau:
            stakes = objective.stakes_on_plateau(self.centred_values / self.unit, self.step)
            tolerances = objective.at_least_provable(np.minimum(tolerances, DIGITS * stakes), sizes)
        return self.unit * tolerances

    @cached_property
    def rounding(self) -> np.ndarray:
        """(states, players) an allowance for floating-point error in `values` and `gaps`."""
        return self.game.objective.rounding_at(self.sizes)

    @cached_property
    def bounds(self) -> np.ndarray:
        """(states, players) at least the true gaps and the error of `values`, iteration and rounding included."""
        errors = self.error, self.error  # of the values, and of the gaps
        if self.policy.is_stationary:  # then each state's errors are in proportion to its own sizes
            scales = np.array([self.sizes, self.sizes + abs(self.gaps)])
            shares = (self._evaluation.changes / scales).max(axis=1, keepdims=True)
            own, best = shares * self.game.objective.effective_horizon * scales
            errors = np.minimum(self.error, own), np.minimum(self.error, own + best)
        return np.maximum(errors[0], self.gaps + errors[1]) + self.rounding

    @property
    def normalized(self) -> "Certificate":
        """The same certificate with values and gaps multiplied by 1 − discount."""
        return _Normalized(**{field: getattr(self, field) for field in self.__dataclass_fields__})._scaled()

    @cached_property
    def q_values(self) -> np.ndarray:
        """(rows, players) the value of playing each row at `step` and following the policy afterwards."""
        return self.unit * self.game.layer(self.step).q_values(
            self.game.discount, self._evaluation.next_values / self.unit
        )

    def occupancy(self, player: int = 0) -> np.ndarray:
        """(states,) expected visits from the initial distribution, discounted as `player` does."""
        from markovgames.certificate.occupancy import discounted_moments

        discount = self.game.discount[self.game.spaces.check_player(player)]
        flow = discounted_moments(self.game, self.policy, self.game.initial, self.step, discount)
        return self.unit[player] * sum(moment.states for moment in flow)

    def state_distribution(self, step: int) -> np.ndarray:
        """(states,) the chance of being in each state at `step`. What is missing from 1 has ended."""
        from markovgames.certificate.occupancy import moment_at

        step = as_whole_number(self.game.check_step(step), "step", self.step)
        return moment_at(self.game, self.policy, self.game.initial, self.step, step).states

    def deviation(self, player: int) -> "Deviation":
        """The player's best response."""
        from markovgames.certificate.deviation import Deviation

        player = self.game.spaces.check_player(player)
        if player == self.leader:
            raise InvalidInput("a leader gains by another commitment, and not by a best response; see gaps")
        gains, gain = self.gaps[:, player], float(self.player_gaps[player])
        return Deviation(self.policy, player, self.step, self.concept == "ce", gains, gain, self._responses)

    @cached_property
    def _responses(self) -> tuple[np.ndarray, ...]:
        spaces = self.game.spaces
        compact = np.min_scalar_type(max(spaces.most_actions))
        steps = (self.game.horizon or self.policy.num_steps) - self.step
        require_memory(
            steps * int(spaces.action_starts[-1]) * compact.itemsize,
            "the deviation",
            "certify from a later step",
        )
        recorded: list[np.ndarray] = []
        evaluate(
            self.game,
            self.policy,
            self.concept == "ce",
            self.step,
            self.threads,
            lambda step: recorded.append(step.astype(compact)),
        )
        return tuple(with_stand_ins(spaces, now, own) for now, own in enumerate(reversed(recorded), self.step))

    @property
    def unit(self) -> np.ndarray:
        """(players,) what plain values are multiplied by: 1, or 1 − discount if normalized."""
        return np.ones(self.game.num_players)

    def verdict(self, eps: ArrayLike | None = None) -> "Verdict":
        """Whether the policy is an equilibrium, and if not, who gains by deviating, where and how.

        Parameters
        ----------
        eps : float or array_like, optional
            The largest gap that passes: one number, one for each player, or (states, players).
            By default, `tolerances`.
        """
        from markovgames.certificate.verdict import Verdict, check_eps

        return Verdict(
            self, self.tolerances if eps is None else np.maximum(check_eps(eps, self.game.spaces), self.rounding)
        )

    @property
    def _noise(self) -> np.ndarray:
        """(states, players) what may be only rounding. Backups of rewards with one sign keep a tiny chance's digits."""
        objective = self.game.objective
        keeps_digits = objective.is_one_signed and not objective.centre.any() and not objective.is_truncated
        is_pure = self.game.spaces.is_turn_based  # a mixture can have weights that are only rounding
        return np.minimum(self.rounding, DIGITS * abs(self.values)) if keeps_digits and is_pure else self.rounding

    def without_rounding(self, table: np.ndarray) -> np.ndarray:
        """(states, players) values or gaps, with 0 for those that may be only rounding."""
        return np.where(abs(table) <= self._noise, 0.0, table)

    def facts(self) -> Facts:
        """The game, the policy, its gaps and its value, in a line each."""
        game, start = self.game, f"step {self.step}" if self.step else "the start"
        gaps = f"{self.gap:.3g} from {start}, {self.perfect_gap:.3g} from the worst state"
        value = np.where(abs(self.value) <= game.from_start(self._noise), 0.0, self.value)
        return [
            ("Game", game_line(game)),
            ("Policy", self.policy.describe()),
            *([] if self.leader is None else [("Leader", player_name(game.spaces, self.leader))]),
            (f"{CONCEPTS[self.concept]} gap", f"{gaps} ({self.gap_kind})"),
            ("Value", each_player(game, value)),
        ]

    def summary(self, show: int = 10) -> Summary:
        """The facts and the verdict, above all the states, or the `show` that have the largest gaps."""
        game, values, gaps = self.game, self.without_rounding(self.values), self.without_rounding(self.gaps)
        players = np.sort(largest(self.gaps.max(axis=0), MOST_PLAYERS))
        names = [player_name(game.spaces, player) for player in players]
        table = [["state", *(f"{kind} of {player}" for kind in ("value", "gap") for player in names)]]
        for state in largest(self.gaps.max(axis=1), show) if game.num_states > show else range(game.num_states):
            numbers = *map("{:.7g}".format, values[state, players]), *map("{:.4g}".format, gaps[state, players])
            table.append([name(game.states[state]), *numbers])
        facts = [*self.facts(), ("Verdict", self.verdict().line), *players_note(game.spaces, "by their gaps, the top")]
        return Summary(facts, [table], left_out(game.num_states, show))

    def to_dict(self) -> dict[str, Any]:
        """The values and gaps, as `markovgames certify --json` prints them. Labels appear as their text."""
        spaces, policy = self.game.spaces, self.policy
        return {
            "concept": self.concept,
            **({} if self.leader is None else {"leader": name(spaces.players[self.leader])}),
            "stationary": policy.is_stationary,
            "correlated": policy.is_correlated,
            "policy_steps": policy.num_steps,
            "valid_for": policy.valid_for,
            "discount": by_player(spaces, self.game.discount),
            "horizon": self.game.horizon,
            "objective": self.game.objective_name,
            "step": self.step,
            "gap_kind": self.gap_kind,
            "gap": self.gap,
            "perfect_gap": self.perfect_gap,
            "value": by_player(spaces, self.value),
            "values": by_state(spaces, self.values),
            "gaps": by_state(spaces, self.gaps),
        }

    def __repr__(self) -> str:
        return (
            f"Certificate({CONCEPTS[self.concept]}; {self.policy.describe()}; {self.gap_kind} gap={self.gap:.3g}, "
            f"perfect_gap={self.perfect_gap:.3g})"
        )


class _Normalized(Certificate):
    @property
    def normalized(self) -> Certificate:
        return self

    @property
    def unit(self) -> np.ndarray:
        return normalizer(self.game)

    def _scaled(self) -> Certificate:
        return replace(self, _evaluation=Evaluation(*(self.unit * array for array in self._evaluation)))


def normalizer(game: Game) -> np.ndarray:
    """(players,) what turns discounted sums into averages."""
    if game.discount.max() == 1:
        raise InvalidInput("normalized values are multiplied by 1 − discount, so they need every discount below 1")
    return 1 - game.discount


def require_game(game: object) -> None:
    if not isinstance(game, Game):
        raise InvalidInput(
            f"expected a Game, not {type(game).__name__}; build one with markovgames.load or a Game.from_ method"
        )


def require_markov(game: Game, policy: object) -> None:
    require_game(game)
    if not isinstance(policy, Policy):
        advice = "; a policy that remembers the past can only be simulated" if hasattr(policy, "act") else ""
        raise InvalidPolicy(f"expected a Markov Policy, such as solution.policy, not {type(policy).__name__}{advice}")
    policy.spaces.require_same(game.spaces)
    require_available(policy, game.spaces)


@extensible
def certify(
    game: Game,
    policy: Policy,
    concept: str = "cce",
    *,
    step: int = 0,
    threads: int | None = None,
    leader: int | None = None,
) -> Certificate:
    """Evaluate `policy` and solve each player's best-response problem, from `step` on.

    For "cce" the deviator sees the state and step. For "ce" it also sees its own recommended action.
    "nash" is the CCE gap of a policy without correlation, and refuses any other.
    For "stackelberg" the `leader`, by default the first player, may commit to another mixed action at any stage.
    An `Automaton` is certified on its product with the game, whose states are its nodes.
    """
    require_choice("concept", concept, CONCEPTS)
    if hasattr(policy, "unfold"):
        game, policy, concept = policy.unfold(game, concept)
    if hasattr(policy, "bound") and hasattr(policy, "spaces"):
        raise InvalidPolicy("a history-dependent policy has no exact certificate; policy.bound(game) bounds its gap")
    require_markov(game, policy)
    step, threads = game.check_step(step), count_threads(threads)
    leader = check_leader(game, concept, leader)
    if concept in ("nash", "stackelberg") and policy.is_correlated:
        raise InvalidPolicy(
            f"a {CONCEPTS[concept]} gap needs independent play, and this policy is correlated; "
            'certify it as "cce" or "ce"'
        )
    if isinstance(game.objective, Undiscounted):
        from markovgames.certificate.undiscounted.certificate import certify_undiscounted

        return certify_undiscounted(game, policy, concept, step, threads)
    require_memory(56 * game.num_states * game.num_players, "the certificate", "use a smaller game")
    if leader is not None:
        evaluation = evaluate_commitment(game, policy, leader, step, threads)
        return Certificate(game, policy, concept, step, evaluation, threads, leader)
    return Certificate(game, policy, concept, step, evaluate(game, policy, concept == "ce", step, threads), threads)
