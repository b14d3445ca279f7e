"""`solve` for an industry: iterate until the certificate accepts a policy."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import AccuracyWarning, InvalidInput, NotConverged, require_choice
from markovgames.industry.certificate import BYTES_PER_ENTRY, SERVED_CONCEPTS, IndustryCertificate, check_eps, enclose
from markovgames.industry.iteration import MEMORY, Iteration
from markovgames.industry.model import Industry
from markovgames.industry.policy import IndustryPolicy, frame_at, whole_frame
from markovgames.industry.structures import SMALLER
from markovgames.model.objective import DIGITS
from markovgames.model.summary import Facts, Summarized, Summary, left_out
from markovgames.runtime.deadline import Deadline
from markovgames.runtime.memory import require_memory
from markovgames.runtime.threads import count_threads
from markovgames.solvers.solve import SEARCH_SECONDS, solve

if TYPE_CHECKING:
    import pandas as pd

_SECONDS_PER_STATE = 1e-3  # of the default time limit, for large industries


@dataclass(frozen=True, eq=False, repr=False)
class IndustrySolution(Summarized):
    """A symmetric Markov perfect equilibrium, with its values and a proved bound on its gap in every state.

    Attributes
    ----------
    game : Industry
    policy : IndustryPolicy
    stats : dict
        The number of `sweeps`, and whether they cycled and had to be `damped`.
    """

    game: Industry
    policy: IndustryPolicy
    stats: dict[str, Any]
    asked: float | None  # `eps`, if the caller gave it
    threads: int
    _proof: IndustryCertificate  # whose bounds hold, though a deadline may have left them loose
    _is_cut_short: bool
    concept = "nash"
    method = "gauss-seidel"

    @cached_property
    def certificate(self) -> IndustryCertificate:
        """The policy's values and gaps, as `certify` finds them."""
        if self._is_cut_short:
            return enclose(self.game, self.policy, self.asked, self.threads, Deadline(None))
        return self._proof

    @property
    def values(self) -> np.ndarray:
        """(states, firms) like `game.states`. At an empty slot, it is the entrant's."""
        return self.certificate.values

    @property
    def value(self) -> np.ndarray:
        """(firms,) in the initial state."""
        return self.certificate.value

    @property
    def bound(self) -> float:
        """No firm gains more than this by deviating, from any state, and no value errs by more."""
        return float(self._proof.bounds.max())

    @property
    def tolerances(self) -> np.ndarray:
        """(states, firms) the accuracy of each value and gap: `eps` if that was given, and else the default there."""
        return self.certificate.tolerances

    @property
    def is_within_eps(self) -> bool:
        """Whether the certificate proves every gap to be within its tolerance."""
        return bool((self._proof.bounds <= self._proof.tolerances).all())

    def at(self, levels: ArrayLike) -> pd.DataFrame:
        """The value and play of each of these firms, when together they are the industry.

        Parameters
        ----------
        levels : sequence of int
            In any order. 0 is an empty slot, and so are the slots that are left out.

        Returns
        -------
        DataFrame
            A row for each level given, with `value`, `investment` (or `p_<action>`) and `stay`. For an empty slot,
            `value` is what the option to enter is worth, and `stay` is the chance of entry.
        """
        return frame_at(self.game.structures, self.policy.columns(self.values), levels)

    def to_frame(self) -> pd.DataFrame:
        """The columns of `at`, in a row for each `level` of a firm and multiset of levels `rival1`, `rival2`, …."""
        return whole_frame(self.game.structures, self.policy.columns(self.values))

    def facts(self) -> Facts:
        """The certificate's facts, and the method."""
        return [*self.certificate.facts(), ("Method", f"{self.method}, which proves a gap of at most {self.bound:.3g}")]

    def summary(self, show: int = 10) -> Summary:
        """The facts, above the values and play of `show` situations, from the initial state on."""
        entries = np.flatnonzero(self.game.structures.is_first)
        shown = np.roll(entries, -np.searchsorted(entries, self.game.initial_state * self.game.firms))[:show]
        table = self.certificate.rows(shown, self.policy.columns(self.values))
        return Summary(self.facts(), [table], left_out(len(entries), show, "row"))

    def to_dict(self) -> dict[str, Any]:
        """The method and the certificate, as `markovgames solve --json` prints them."""
        return {"method": self.method, "bound": self.bound, **self.certificate.to_dict()}

    def __repr__(self) -> str:
        return f"IndustrySolution({self.game.describe()}; gap at most {self.bound:.3g})"


@solve.register(Industry)
def solve_industry(
    game: Industry,
    concept: str = "nash",
    stationary: bool = True,
    eps: ArrayLike | None = None,
    method: str | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    start: IndustrySolution | IndustryPolicy | None = None,
) -> IndustrySolution:
    """The answer is a stationary Nash equilibrium, and so it meets every `concept`, whether `stationary` or not."""
    require_choice("the concept for an industry", concept, SERVED_CONCEPTS)
    if method is not None:
        require_choice("the method for an industry", method, [IndustrySolution.method])
    asked, threads = None if eps is None else check_eps(eps), count_threads(threads)
    deadline = Deadline(max(SEARCH_SECONDS, _SECONDS_PER_STATE * game.num_states) if time_limit is None else time_limit)
    layers = 2 + len(game.actions or [None])
    size = game.states.size * (8 * (MEMORY + 6 * layers) + BYTES_PER_ENTRY)
    require_memory(size, f"solving {game.num_states:,} states", SMALLER)
    iteration = Iteration(game, _check_start(game, start), threads, deadline)
    for policy in iteration.candidates(asked):
        proof = enclose(game, policy, asked, threads, deadline)
        stats = {"sweeps": iteration.sweeps, "damped": iteration.is_damped}
        is_proved = bool((proof.bounds <= proof.tolerances).all())
        solution = IndustrySolution(game, policy, stats, asked, threads, proof, deadline.passed and not is_proved)
        if is_proved:
            _warn_of_few_digits(solution)
            return solution
        _require_provable(solution, proof)
        if deadline.passed:
            break
    raise NotConverged(
        f"no equilibrium was proved in {deadline.seconds:g} s and {iteration.sweeps:,} sweeps; the best policy "
        f"found has a gap of at most {solution.bound:.3g}. Raise time_limit, or start from a nearby solution.",
        solution,
    )


def _check_start(industry: Industry, start: object) -> IndustryPolicy | None:
    if start is None:
        return None
    if not isinstance(policy := getattr(start, "policy", start), IndustryPolicy):
        raise InvalidInput(f"start must be a solution or a policy of an industry, not {type(start).__name__}")
    policy.require_shape(industry)
    return policy


def _warn_of_few_digits(solution: IndustrySolution) -> None:
    proof = solution.certificate
    if solution.asked is None and (share := (proof.bounds / proof.sizes).max()) > DIGITS:
        message = f"floating point proves only {-np.log10(share):.0f} digits of the values at this discount"
        warnings.warn(message, AccuracyWarning, stacklevel=4)


def _require_provable(solution: IndustrySolution, proof: IndustryCertificate) -> None:
    """Raise if rounding alone is why the proof failed, since more sweeps would not help."""
    rounding = 4 * solution.game.rounding_at(proof.sizes)
    if (excess := rounding / proof.tolerances).max() <= 1 or solution._is_cut_short:
        return
    place = solution.game.structures.describe(worst := int(excess.argmax()))
    if solution.asked is None:
        raise NotConverged(f"floating point cannot prove three digits for {place}. Lower the discount.", solution)
    raise InvalidInput(
        f"floating point cannot prove eps = {solution.asked:g} for {place}; use at least {2 * rounding.flat[worst]:.1g}"
    )
