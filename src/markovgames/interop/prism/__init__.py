"""PRISM, JANI and UMB models, with a property for their objective."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from markovgames.errors import InvalidInput, require_choice
from markovgames.formats.umb.read import Model, read_umb
from markovgames.interop.prism import storm
from markovgames.interop.prism.properties import Property, parse_property, satisfying
from markovgames.model.game import Game
from markovgames.model.layer import Layer
from markovgames.model.process import Process
from markovgames.model.runs import frozen
from markovgames.model.targets import ending_at

# What a step that could be repeated for ever pays, as a share of the least reward, where missing the target costs ∞.
WAITING_COST = 2.0**-200


def from_prism(path: str | PathLike[str], property: str, constants: storm.Constants = "") -> Game:
    """The game of a `dtmc`, `mdp` or `smg` model and a property. PRISM and JANI files need the `prism` extra.

    The first player's value is the property's, negated if that is minimised. In an `smg` the first player is the
    property's coalition, and the second is everybody else. States are labelled by their variables, and actions by
    their names.

    Parameters
    ----------
    path : str or path-like
        A PRISM model, a .jani file, or a .umb file, whose properties can name only its labels.
    property : str
        `P=? [F a]`, `P=? [a U b]`, `R=? [F a]`, `R=? [C]`, `R=? [S]`, `T=? [F a]` or `S=? [a]`, with `min` or `max`
        unless the model is a chain; or the name of a property in a JANI file. As in PRISM, the reward or the time
        until `a` is infinite if `a` can be missed.
    constants : str or mapping
        The values of the model's open constants, as "N=20,p=0.7" or {"N": 20, "p": 0.7}.

    Raises
    ------
    InvalidInput
        For any other type of model or property, or if Storm cannot build the model.
    """
    return read_query(path, property, constants)[0]


def read_query(path: str | PathLike[str], text: str, constants: storm.Constants) -> tuple[Game, Property]:
    if (path := Path(path).expanduser()).suffix.lower() != ".umb":
        model, text = storm.build(path, text, constants)
    elif constants:
        raise InvalidInput("a .umb model is already built, and has no constants")
    else:
        with path.open("rb") as file:
            model = read_umb(file)
    query = parse_property(text, model.set_names)
    counts = np.diff(model.row_starts)
    if query.direction is None and counts.max() > 1:
        raise InvalidInput(f"{text}: the model has choices, so the property needs min or max, as in Pmax=?")

    def states(formula: str | None, default: bool) -> np.ndarray:
        return satisfying(formula or str(default).lower(), model.set_names, model.marked, model.size)

    targets, (sides, movers) = states(query.target, False), _sides(model, query)
    paid = model.rewards(query.reward) if query.paid == "reward" else (targets | (query.paid == "step")).repeat(counts)
    signs = query.sign * np.array([1, -1])[: len(sides)]
    layer = model.layer(sides, movers, np.outer(paid, signs) + 0.0)
    if query.kind == "probability":
        layer = ending_at(layer, targets | ~states(query.within, True), layer.rewards.copy())
    elif query.kind == "until":
        if paid.min() < 0:
            raise InvalidInput(f"{text}: rewards until a target must not be negative; R=? [C] sums any")
        layer = ending_at(layer, targets, np.where(targets.repeat(counts)[:, None], 0.0, layer.rewards))
        layer = _charging_for_waiting(layer, signs)
    return Game([layer], initial=model.initial, objective_name="average" if query.kind == "average" else "total"), query


def _sides(model: Model, query: Property) -> tuple[list[str], np.ndarray]:
    """The players' labels, and (states,) which of them chooses."""
    players = [name for name in model.players if not name.startswith("unnamed_player")]
    if query.coalition is None:
        if len(players) > 1:
            raise InvalidInput(f"a game's property starts with a coalition of its players, such as <<{players[0]}>>")
        return ["scheduler"], np.zeros(model.size, int)
    named = [
        players[int(each) - 1] if each.isdigit() and 0 < int(each) <= len(players) else each for each in query.coalition
    ]
    for name in named:
        require_choice("each player of the coalition", name, players)
    others = [name for name in players if name not in named]
    movers = np.isin(model.owners, [model.players.index(name) for name in others]).astype(int)
    return ["+".join(named) or "nobody", *["+".join(others)] * bool(others)], movers


def _charging_for_waiting(layer: Layer, signs: np.ndarray) -> Layer:
    """Total reward is 0 for waiting for ever at no cost, where PRISM has ∞. Any cost at all makes the two agree."""
    process = Process.of_player(layer, 0)
    is_free = process.rewards == 0
    if not (waits := process.end_components(is_free)[0]).any():
        return layer
    cost = WAITING_COST * abs(process.rewards).min(where=~is_free, initial=1.0)
    return replace(layer, rewards=frozen(np.where(waits[:, None], cost * signs, layer.rewards)))
