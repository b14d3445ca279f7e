"""`IndustryPolicy`: the one strategy that every firm of an industry follows."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidInput, InvalidPolicy
from markovgames.industry.model import LARGEST, Industry
from markovgames.industry.structures import ByFirm, Structures, make_structures
from markovgames.model.copies import Immutable
from markovgames.model.labels import label_text
from markovgames.model.policy.policy import Policy
from markovgames.model.runs import frozen
from markovgames.model.validation import Faults, normalise_runs
from markovgames.model.words import counted

if TYPE_CHECKING:
    import pandas as pd

_SLACK = 1e-12  # other solvers leave entries like -1e-17, which mean 0


class IndustryPolicy(Immutable):
    """A symmetric, stationary strategy, such as one from your own solver.

    Each table may be a constant, an array like `industry.states`, an array indexed by the firm's level and then by
    each rival's (with 0 for an empty slot), or a vectorised function of (level, rivals) like the profit function.

    Parameters
    ----------
    industry : Industry
    investment : array_like or callable, optional
        What a firm invests if it stays, where investment is continuous.
    actions : array_like or callable, optional
        Where actions are finite, the probability of each, in one more axis at the end.
    stay : array_like or callable, optional
        The chance that a firm stays, and at level 0 that an entrant enters. They do so at their lowest draws of the
        scrap value and the cost. It is needed if the industry has exit or entry.
    value : array_like or callable, optional
        A guess at the values. It shortens `certify`, which does not trust it.

    Attributes
    ----------
    investment, stay : ndarray, shape (states, firms)
    probabilities : ndarray, shape (states, firms, actions)
        In place of `investment`, where actions are finite.
    """

    num_steps, valid_for, is_stationary, is_correlated = 1, None, True, False

    def __init__(
        self,
        industry: Industry,
        investment: ByFirm | None = None,
        *,
        actions: ByFirm | None = None,
        stay: ByFirm | None = None,
        value: ByFirm | None = None,
    ) -> None:
        if not isinstance(industry, Industry):
            raise InvalidInput(f"expected an Industry, not {type(industry).__name__}")
        given, other = (actions, investment) if industry.actions else (investment, actions)
        if given is None or other is not None:
            kind = "finite actions, so give actions=" if industry.actions else "continuous investment, so give that"
            raise InvalidPolicy(f"this industry has {kind}, and not {'investment' if industry.actions else 'actions'}")
        if stay is None and (industry.scrap or industry.setup):
            raise InvalidPolicy("this industry has exit or entry, so give stay=, the chance of staying or entering")
        labels = None if industry.actions is None else tuple(map(label_text, industry.actions))
        self._read(industry.structures, labels, given, stay, value, entrants=industry.setup is not None)
        self.require_fit(industry)

    @classmethod
    def from_tables(
        cls, structures: Structures, labels: tuple[str, ...] | None, choices: ByFirm, stay: ByFirm, value: ByFirm | None
    ) -> Self:
        """A checked policy, for an industry that is not at hand."""
        policy = cls.__new__(cls)
        policy._read(structures, labels, choices, stay, value, entrants=True)
        return policy

    @classmethod
    def from_solver(cls, industry: Industry, choices: np.ndarray, stay: np.ndarray, value: np.ndarray) -> Self:
        """A policy from arrays that are valid by construction."""
        policy = cls.__new__(cls)
        labels = None if industry.actions is None else tuple(map(label_text, industry.actions))
        policy._keep(industry.structures, labels, choices, stay, value)
        return policy

    def _keep(
        self,
        structures: Structures,
        labels: tuple[str, ...] | None,
        choices: np.ndarray,
        stay: np.ndarray,
        guess: np.ndarray | None,
    ) -> None:
        self.firms, self.levels, self.labels = structures.firms, structures.levels, labels
        self.choices = frozen(choices)  # (states, firms, 1) investments, or (states, firms, actions) probabilities
        self.stay, self.guess = frozen(stay), None if guess is None else frozen(guess)

    def _read(
        self,
        structures: Structures,
        labels: tuple[str, ...] | None,
        given: ByFirm,
        stay: ByFirm | None,
        value: ByFirm | None,
        entrants: bool,
    ) -> None:
        faults, describe = Faults(InvalidPolicy), structures.describe
        if labels is None:
            choices = structures.tabulate(given, "investment", InvalidPolicy)[..., None]
            faults.add_where(
                choices < -_SLACK, lambda entry: f"investment is {choices.flat[entry]:g} for {describe(entry)}, below 0"
            )
            faults.add_where(choices > LARGEST, lambda entry: f"investment is past {LARGEST:g} for {describe(entry)}")
        else:
            choices = structures.tabulate(given, "actions", InvalidPolicy, each=[len(labels)])
            choices[structures.states == 0, 0] = 1
            normalise_runs(choices.ravel(), np.arange(0, choices.size + 1, len(labels)), describe, InvalidPolicy)
        chance = structures.tabulate(1 if stay is None else stay, "stay", InvalidPolicy, entrants=entrants)
        faults.add_where(
            abs(chance - 0.5) > 0.5 + _SLACK,
            lambda entry: f"stay is {chance.flat[entry]:g} for {describe(entry)}, which is not a probability",
        )
        faults.raise_any()
        guess = None if value is None else structures.tabulate(value, "value", InvalidPolicy, entrants=entrants)
        if guess is not None:  # a diverged solver's values would overflow the certificate
            guess = guess.clip(-LARGEST, LARGEST)
        self._keep(structures, labels, np.maximum(choices, 0), chance.clip(0, 1), guess)

    @property
    def structures(self) -> Structures:
        return make_structures(self.firms, self.levels)

    @property
    def investment(self) -> np.ndarray:
        if self.labels is not None:
            raise AttributeError("this policy has finite actions; see its probabilities")
        return self.choices[..., 0]

    @property
    def probabilities(self) -> np.ndarray:
        if self.labels is None:
            raise AttributeError("this policy has continuous investment; see its investment")
        return self.choices

    def require_shape(self, industry: Industry) -> None:
        """Refuse an industry with other states or actions."""
        labels = industry.actions and tuple(map(label_text, industry.actions))
        own, other = (self.firms, self.levels, self.labels), (industry.firms, industry.levels, labels)
        if own != other:
            raise InvalidPolicy(f"the policy is for {_shape(*own)}, but the industry has {_shape(*other)}")

    def require_fit(self, industry: Industry) -> None:
        """Refuse an industry in which this policy cannot be played."""
        self.require_shape(industry)
        faults, describe, is_active = Faults(InvalidPolicy), industry.structures.describe, industry.states > 0
        if industry.scrap is None:
            faults.add_where(
                is_active & (self.stay < 1), lambda entry: f"{describe(entry)} may leave, but the industry has no exit"
            )
        if industry.setup is None:
            faults.add_where(
                ~is_active & (self.stay > 0),
                lambda entry: f"{describe(entry)} may enter, but the industry has no entry",
            )
        if np.isinf(industry.rules.costs).any():
            faults.add_where(
                (np.isinf(industry.rules.costs)[industry.states] & (self.choices > 0)).any(axis=2),
                lambda entry: f"{describe(entry)} plays an action that is not available",
            )
        faults.raise_any()

    def columns(self, value: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """The (states, firms) tables, under the names that they have in a DataFrame."""
        names = ["investment"] if self.labels is None else [f"p_{label}" for label in self.labels]
        known = {} if value is None else {"value": value}
        return known | dict(zip(names, np.moveaxis(self.choices, 2, 0), strict=True)) | {"stay": self.stay}

    def at(self, levels: ArrayLike) -> pd.DataFrame:
        """What each of these firms does, when together they are the industry. 0 is an empty slot."""
        return frame_at(self.structures, self.columns(), levels)

    def to_frame(self) -> pd.DataFrame:
        """A row for each level of a firm and multiset of its rivals' levels, as `load_policy` reads it."""
        return whole_frame(self.structures, self.columns(self.guess))

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .zip file, or a table (.csv, .tsv, .xlsx or .dta), for `markovgames.load_policy`."""
        from markovgames.formats.files import save_policy

        save_policy(self, path)

    def to_policy(self, industry: Industry) -> Policy:
        """The same play as a `Policy` of `industry.to_game()`."""
        game = require_policy(industry, self).to_game()
        is_available = np.isfinite(industry.rules.costs)[industry.ordered_states()]
        return Policy.from_marginals(game, industry.by_ordered_state(self.choices)[is_available])

    def describe(self) -> str:
        return "symmetric, stationary"

    def __repr__(self) -> str:
        return f"IndustryPolicy({_shape(self.firms, self.levels, self.labels)})"


def _shape(firms: int, levels: int, labels: Any) -> str:
    choice = "continuous investment" if labels is None else f"the actions {list(labels)}"
    return f"{counted(firms, 'firm')}, {counted(levels, 'level')} and {choice}"


def require_policy(industry: Industry, policy: object) -> Industry:
    if not isinstance(industry, Industry):
        raise InvalidInput(f"expected an Industry, not {type(industry).__name__}")
    if not isinstance(policy, IndustryPolicy):
        raise InvalidPolicy(
            f"expected an IndustryPolicy, such as solution.policy, not {type(policy).__name__}; "
            "markovgames.IndustryPolicy(industry, investment, stay=...) makes one from arrays"
        )
    policy.require_fit(industry)
    return industry


def frame_at(structures: Structures, columns: dict[str, np.ndarray], levels: ArrayLike) -> pd.DataFrame:
    import pandas as pd

    state, slots = structures.locate(levels)
    index = pd.Index(structures.states[state, slots], name="level")
    return pd.DataFrame({name: table[state, slots] for name, table in columns.items()}, index)


def whole_frame(structures: Structures, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    import pandas as pd

    states, slots = np.nonzero(structures.is_first)
    own, rivals = structures.split(states, slots)
    place = {"level": own} | {f"rival{number}": levels for number, levels in enumerate(rivals.T, 1)}
    return pd.DataFrame(place | {name: table[states, slots] for name, table in columns.items()})
