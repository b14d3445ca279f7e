"""A state's set of equilibrium payoffs, among the feasible ones."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from markovgames.certificate.certificate import certify
from markovgames.errors import InvalidInput
from markovgames.model.policy.policy import Policy
from markovgames.model.validation import as_numbers
from markovgames.report.plots.axes import (
    GREY,
    PLAIN,
    add_legend,
    axes_or_new,
    colours,
    lighten,
    set_title,
    short,
    short_player,
)

if TYPE_CHECKING:
    from markovgames.equilibria import PayoffSets

_MARKERS = "osD^vP*X"


def plot_payoff_set(
    sets: "PayoffSets", state: int | None = None, points: Mapping[str, Any] | None = None, *, ax: Axes | None = None
) -> Axes:
    """The equilibrium payoffs from a state, beside the feasible payoffs and the minmax values.

    Parameters
    ----------
    sets : PayoffSets
    state : int, optional
        As for `sets.vertices`.
    points : mapping, optional
        What else to mark, by name: a solution, a policy, a learner's run, an automaton or a pair of values.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if not hasattr(sets, "feasible"):
        raise InvalidInput(f"expected the result of markovgames.equilibria.payoff_sets, not {type(sets).__name__}")
    if not isinstance(points, Mapping | None):
        raise InvalidInput('points must name what it marks, as in {"learned": policy}')
    state, spaces = sets.check_state(state), sets.game.spaces
    marks = {short(label): _values(sets, state, subject) for label, subject in (points or {}).items()}
    vertices, (blue, *others) = sets.vertices(state), colours(len(marks) + 1)

    ax = axes_or_new(ax, 4.6)
    handles: list[Artist] = [*ax.fill(*sets.feasible(state).T, facecolor=(GREY, 0.15), edgecolor=GREY)]
    style: Any = {"color": "#444444", "linestyle": "--", "linewidth": 0.8}
    ax.axvline(sets.minmax[state, 0], **style)
    handles.append(ax.axhline(sets.minmax[state, 1], **style))
    texts = ["feasible", "minmax"]
    if len(vertices):
        handles += ax.fill(*vertices.T, facecolor=(blue, 0.35), edgecolor=blue, linewidth=1.5)
        ax.plot(*vertices.T, "o", color=blue, markersize=7 if len(vertices) < 3 else 3 * (len(vertices) <= 20))
        texts.append("equilibria")
    for index, ((label, values), colour) in enumerate(zip(marks.items(), others, strict=True)):
        handles += ax.plot(
            *values, _MARKERS[index % len(_MARKERS)], color=colour, markeredgecolor="white", markersize=8
        )
        texts.append(label)
    ax.set_xlabel(f"value of {short_player(spaces, 0)}", **PLAIN)
    ax.set_ylabel(f"value of {short_player(spaces, 1)}", **PLAIN)
    lighten(ax)
    remark = f"{'correlated' if sets.concept == 'ce' else 'pure'} actions, discount {sets.game.discount[0]:g}"
    remark += ": there are none" if not len(vertices) else "" if sets.converged else "; an outer bound only"
    set_title(
        ax, "Subgame-perfect payoffs" + f" from state {short(spaces.states[state])}" * (spaces.num_states > 1), remark
    )
    add_legend(ax, handles, texts)
    return ax


def _values(sets: "PayoffSets", state: int, subject: Any) -> np.ndarray:
    """(players,) in the sets' game, whatever game the subject came from."""
    game, policy = sets.game, getattr(subject, "policy", subject)
    if isinstance(policy, Policy):
        return certify(game, policy).values[state]
    if hasattr(policy, "unfold"):
        if not policy.initial[policy.states == state].any():
            raise InvalidInput(f"the automaton does not start in {game.spaces.describe_state(state)}")
        return certify(game.replace(initial=np.arange(game.num_states) == state), policy).value[:2]
    if hasattr(policy, "spaces"):
        return policy.bound(game.replace(initial=np.arange(game.num_states) == state)).value
    values = as_numbers(subject, "a point to mark", InvalidInput)
    if values.shape != (2,):
        raise InvalidInput(f"a point to mark must be a policy, a result that has one, or two values, not {subject!r}")
    return values
