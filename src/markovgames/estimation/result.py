"""What `estimate` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from markovgames.certificate.shocks import ShockCertificate
from markovgames.errors import InvalidInput
from markovgames.model.parametric import ParametricGame
from markovgames.model.shocks import Shocks
from markovgames.model.summary import Facts, Summarized, Summary
from markovgames.model.words import counted, game_line, name

_TITLES = {
    "two-step": "two-step pseudo-likelihood",
    "npl": "nested pseudo-likelihood (NPL)",
    "epl": "maximum likelihood, by efficient pseudo-likelihood (EPL)",
    "nfxp": "maximum likelihood, by nested fixed point (NFXP)",
}


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Summarized):
    """Estimated parameters, and the game that they make.

    Attributes
    ----------
    params : Series
    covariance : DataFrame
    log_likelihood : float
        Of the actions given the states, in `equilibrium`.
    game : ParametricGame
        With the estimated rewards. `game.at(name=value)` changes them for a counterfactual.
    equilibrium : ShockCertificate
        Of `game`: the fitted probabilities, or for the two-step method one that is reached from them.
    method : str
    iterations : int
    observations : float
        The panel's lines, or the sum of their weights.
    cluster : str or None
        The column by which the standard errors are clustered.
    clusters : int or None
        How many there are.
    is_near_fork : bool
        Whether the equilibrium folds or forks within sampling error. The maximum of the likelihood is then far from
        normal, and `covariance` is the two-step method's, which is wider.
    """

    params: pd.Series
    covariance: pd.DataFrame
    log_likelihood: float
    game: ParametricGame
    equilibrium: ShockCertificate
    method: str
    iterations: int
    observations: float
    cluster: str | None
    clusters: int | None
    is_near_fork: bool

    @property
    def standard_errors(self) -> pd.Series:
        """By name."""
        return pd.Series(np.sqrt(np.diag(self.covariance)), self.params.index)

    @property
    def shocks(self) -> Shocks:
        """Those that were assumed."""
        return self.equilibrium.shocks

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns lower and upper of normal intervals, each of which misses its parameter with chance `alpha`."""
        if not 0 < alpha < 1:
            raise InvalidInput(f"alpha must be between 0 and 1, not {alpha}")
        margins = -ndtri(alpha / 2) * self.standard_errors
        return pd.DataFrame({"lower": self.params - margins, "upper": self.params + margins})

    def to_frame(self) -> pd.DataFrame:
        """A row for each parameter, with columns coef, std_err, z, p_value, and the 95% interval's lower and upper."""
        z = self.params / self.standard_errors
        columns = {"coef": self.params, "std_err": self.standard_errors, "z": z, "p_value": 2 * ndtr(-abs(z))}
        return pd.DataFrame(columns).join(self.conf_int())

    def facts(self) -> Facts:
        """The model, the method, the fit and the check of its equilibrium, in a line each."""
        clustered = f"clustered by {name(self.cluster)} ({counted(self.clusters or 0, 'cluster')})"
        widened = "; the two-step method's, since the equilibrium is near a fold or fork" if self.is_near_fork else ""
        equilibrium = self.equilibrium
        return [
            ("Game", game_line(self.game)),
            ("Shocks", self.shocks.describe(self.game.spaces)),
            ("Method", f"{_TITLES[self.method]}, in {counted(self.iterations, 'iteration')}"),
            ("No. Observations", f"{self.observations:,.10g}"),
            ("Log-Likelihood", f"{self.log_likelihood:,.3f}"),
            ("Covariance Type", (clustered if self.cluster else "nonrobust") + widened),
            ("Nash gap", f"{equilibrium.perfect_gap:.3g} from the worst state ({equilibrium.gap_kind}, with shocks)"),
        ]

    def summary(self) -> Summary:
        """The facts, above the table of coefficients."""
        table = [["", "coef", "std err", "z", "P>|z|", "[0.025", "0.975]"]]
        specs = " #.5g", "#.3g", " .3f", ".3f", " #.4g", " #.4g"
        for label, row in zip(self.params.index, self.to_frame().to_numpy(), strict=True):
            table.append([name(label), *map(format, row, specs)])
        return Summary(self.facts(), [table])

    def to_dict(self) -> dict[str, Any]:
        """The method, the fit, the estimates and their standard errors."""
        fields = "method", "iterations", "observations", "log_likelihood", "cluster", "clusters", "is_near_fork"
        return {
            **{field: getattr(self, field) for field in fields},
            **self.shocks.to_dict(self.game.spaces),
            "params": self.params.to_dict(),
            "standard_errors": self.standard_errors.to_dict(),
            "perfect_gap": self.equilibrium.perfect_gap,
        }

    def __repr__(self) -> str:
        params = ", ".join(f"{name(label)}={value:.6g}" for label, value in self.params.items())
        return f"Estimate({self.method}; {params}; log_likelihood={self.log_likelihood:.6g})"
