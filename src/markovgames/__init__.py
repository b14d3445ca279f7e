"""Compute, learn and certify equilibria of finite stochastic games.

Names are imported on first use, so that `markovgames --help` does not wait for Numba or pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markovgames import analysis as analysis
    from markovgames import equilibria as equilibria
    from markovgames import experiments as experiments
    from markovgames import games as games
    from markovgames import hardness as hardness
    from markovgames import interop as interop
    from markovgames import learning as learning
    from markovgames import report as report
    from markovgames.analysis import simulate as simulate
    from markovgames.certificate.certificate import Certificate as Certificate
    from markovgames.certificate.certificate import certify as certify
    from markovgames.certificate.deviation import Deviation as Deviation
    from markovgames.errors import InvalidGame as InvalidGame
    from markovgames.errors import InvalidInput as InvalidInput
    from markovgames.errors import InvalidPolicy as InvalidPolicy
    from markovgames.errors import NotConverged as NotConverged
    from markovgames.errors import TooLarge as TooLarge
    from markovgames.experiments import sweep as sweep
    from markovgames.formats.files import load as load
    from markovgames.formats.files import load_policy as load_policy
    from markovgames.learning import Agent as Agent
    from markovgames.learning import HistoryPolicy as HistoryPolicy
    from markovgames.learning import Simulator as Simulator
    from markovgames.learning import learn as learn
    from markovgames.model.building.functions import Outcome as Outcome
    from markovgames.model.game import Game as Game
    from markovgames.model.noise import Bernoulli as Bernoulli
    from markovgames.model.noise import Gaussian as Gaussian
    from markovgames.model.policy.policy import Policy as Policy
    from markovgames.model.spaces import Spaces as Spaces
    from markovgames.runtime.progress import observe as observe
    from markovgames.solvers.solution import Solution as Solution
    from markovgames.solvers.solve import solve as solve

_NAMES_BY_MODULE = {
    "analysis": ["simulate"],
    "certificate.certificate": ["Certificate", "certify"],
    "certificate.deviation": ["Deviation"],
    "errors": ["InvalidGame", "InvalidInput", "InvalidPolicy", "NotConverged", "TooLarge"],
    "experiments": ["sweep"],
    "formats.files": ["load", "load_policy"],
    "learning": ["Agent", "HistoryPolicy", "Simulator", "learn"],
    "model.building.functions": ["Outcome"],
    "model.game": ["Game"],
    "model.noise": ["Bernoulli", "Gaussian"],
    "model.policy.policy": ["Policy"],
    "model.spaces": ["Spaces"],
    "runtime.progress": ["observe"],
    "solvers.solution": ["Solution"],
    "solvers.solve": ["solve"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_SUBPACKAGES = ["analysis", "equilibria", "experiments", "games", "hardness", "interop", "learning", "report"]

__all__ = sorted([*_MODULE_OF, *_SUBPACKAGES])


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
