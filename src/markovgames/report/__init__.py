"""Plots, the HTML report, and the verdict.

Names are imported on first use, since the verdict needs no Matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from markovgames.certificate.verdict import Verdict as Verdict
    from markovgames.report.page import render_page as render_page
    from markovgames.report.page import save_page as save_page
    from markovgames.report.plots.board import plot_board as plot_board
    from markovgames.report.plots.circuit import plot_circuit as plot_circuit
    from markovgames.report.plots.graph import plot_graph as plot_graph
    from markovgames.report.plots.learning import plot_cover as plot_cover
    from markovgames.report.plots.learning import plot_learning as plot_learning
    from markovgames.report.plots.learning import plot_regret as plot_regret
    from markovgames.report.plots.logit import plot_logit_path as plot_logit_path
    from markovgames.report.plots.policy import plot_joint as plot_joint
    from markovgames.report.plots.policy import plot_policy as plot_policy
    from markovgames.report.plots.states import plot_gaps as plot_gaps
    from markovgames.report.plots.states import plot_occupancy as plot_occupancy
    from markovgames.report.plots.states import plot_values as plot_values
    from markovgames.report.subjects import verdict as verdict

_NAMES_BY_MODULE = {
    "page": ["render_page", "save_page"],
    "plots.board": ["plot_board"],
    "plots.circuit": ["plot_circuit"],
    "plots.graph": ["plot_graph"],
    "plots.learning": ["plot_cover", "plot_learning", "plot_regret"],
    "plots.logit": ["plot_logit_path"],
    "plots.policy": ["plot_joint", "plot_policy"],
    "plots.states": ["plot_gaps", "plot_occupancy", "plot_values"],
    "subjects": ["Verdict", "verdict"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
