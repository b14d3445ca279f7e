"""The built-in learners by name."""

from collections.abc import Mapping
from importlib import import_module
from inspect import signature
from typing import NamedTuple, TypedDict, Unpack

from markovgames.errors import InvalidInput, require_choice
from markovgames.learning.agent import Agent, Seat
from markovgames.learning.engine.agents import SoloAgent
from markovgames.learning.engine.learner import Learner


class _Method(NamedTuple):
    module: str
    name: str
    for_several: str | None = None  # if it serves one player only, the method to use instead


class AgentOptions(TypedDict, total=False):
    """The options of the decentralised learners, each of which takes some of them."""

    rate: float
    probe_rate: float
    bonus: float
    epsilon: float
    add: str
    scale: str
    rounds: int | None
    test_episodes: int | None
    threshold: float | None


METHODS = {
    "probing": _Method("probing", "Probing"),
    "spocmar": _Method("spocmar", "Spocmar"),
    "v-learning": _Method("v_learning", "VLearning"),
    "nash-vi": _Method("optimism", "NashVI"),
    "independent-q": _Method("independent_q", "IndependentQ"),
    "correlated-q": _Method("correlated_q", "CorrelatedQ"),
    "ucbvi": _Method("optimism", "NashVI", "nash-vi"),
    "rmax": _Method("optimism", "Rmax", "nash-vi"),
    "epsilon-greedy": _Method("independent_q", "IndependentQ", "independent-q"),
}


def learner_class(method: str, options: Mapping[str, object], players: int) -> type[Learner]:
    """The class of a method that can take these options and this many players."""
    require_choice("method", method, METHODS)
    module, name, for_several = METHODS[method]
    if for_several and players > 1:
        raise InvalidInput(f"{method} is for one player, and this game has {players}; try {for_several}")
    kind = getattr(import_module(f"markovgames.learning.algorithms.{module}"), name)
    for option in options:
        require_choice(f"an option of {method}", option, list(signature(kind).parameters)[1:])
    return kind


def make_agent(seat: Seat, method: str = "probing", **options: Unpack[AgentOptions]) -> Agent:
    """A built-in decentralised learner in one seat, to run step by step.

    Parameters
    ----------
    seat : Seat
        What the player knows.
    method : str
        "probing", "spocmar", "v-learning" or "independent-q".
    **options
        Passed to the method.

    Returns
    -------
    Agent
    """
    kind = learner_class(method, options, seat.num_players)
    if kind.is_centralised:
        raise InvalidInput(f"{method} is centralised: it sees all players' actions and rewards, so it has no agents")
    return SoloAgent(seat, kind, **options)
