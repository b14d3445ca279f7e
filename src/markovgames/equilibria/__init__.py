"""More than one stationary equilibrium: searching, starting from a policy, following a parameter, and logit play."""

from markovgames.certificate.shocks import ShockCertificate
from markovgames.equilibria.branch import Branch, Fold, follow
from markovgames.equilibria.finding import from_policy, search, symmetric
from markovgames.equilibria.payoff_sets.least_discount import LeastDiscount, least_discount
from markovgames.equilibria.payoff_sets.sets import PayoffSets, payoff_sets
from markovgames.equilibria.quantal import LogitEquilibrium, LogitPath, logit, logit_path
from markovgames.equilibria.shocks import certify_with_shocks, with_shocks

__all__ = [
    "Branch",
    "Fold",
    "LeastDiscount",
    "LogitEquilibrium",
    "LogitPath",
    "PayoffSets",
    "ShockCertificate",
    "certify_with_shocks",
    "follow",
    "from_policy",
    "least_discount",
    "logit",
    "logit_path",
    "payoff_sets",
    "search",
    "symmetric",
    "with_shocks",
]
