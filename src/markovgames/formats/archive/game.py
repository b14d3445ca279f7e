"""A game in our own container."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidGame
from markovgames.formats.archive.container import Archive, read_archive, write_archive
from markovgames.model.building.outcomes import layer_from_outcomes
from markovgames.model.game import Game
from markovgames.model.layer import Layer, Rescaled, make_layer
from markovgames.model.noise import Bernoulli, Gaussian, Noise, Outcomes
from markovgames.model.runs import frozen
from markovgames.model.spaces import Spaces


def write_game(game: Game, path: str | PathLike[str]) -> None:
    distinct = {id(layer.rewards): layer for layer in game.layers}  # steps may share a layer
    numbers = {key: number for number, key in enumerate(distinct)}
    arrays = {"discount": game.discount, "initial": game.initial}
    noises = []
    for number, layer in enumerate(distinct.values()):
        noise, layer_arrays = _split_layer(layer)
        noises.append(noise)
        arrays |= {f"layer{number}/{name}": array for name, array in layer_arrays.items()}
    steps = [numbers[id(layer.rewards)] for layer in game.layers]
    header: dict[str, Any] = {"horizon": game.horizon, "steps": steps, "noises": noises, "estimated": game.estimated}
    if game.objective_name != "total":
        header["objective"] = game.objective_name
    if any(layer.rescaled for layer in game.layers):
        header["rescaled"] = [layer.rescaled for layer in distinct.values()]
    if game.spaces.original_actions is not None:
        arrays["original_actions"] = game.spaces.original_actions
    if game.spaces.available is not None:
        arrays["available"] = game.spaces.available.astype(np.int32)
    write_archive(path, "game", game.spaces, header, arrays)


def read_game(path: str | PathLike[str]) -> Any:
    """The `Game` or `Industry`."""
    with read_archive(path, ("game", "industry"), InvalidGame) as archive:
        if archive.header["kind"] == "industry":
            from markovgames.formats.archive.industry import read_industry

            return read_industry(archive)
        spaces, header = archive.spaces(), archive.header
        if archive.has("original_actions"):
            spaces.original_actions = frozen(archive.array("original_actions", np.int32).reshape(spaces.actions.sum()))
        if archive.has("available"):
            available = archive.array("available", np.int32, 2).reshape(len(header["steps"]), spaces.actions.sum()) > 0
            if not np.logical_or.reduceat(available, spaces.action_starts[:-1], axis=1).all():
                raise ValueError("a player has no available action")
            spaces.available = frozen(available)
        layers = [
            _read_layer(archive, f"layer{number}/", spaces, noise) for number, noise in enumerate(header["noises"])
        ]
        if any(layer.spaces is not spaces for layer in layers):
            raise ValueError("a reward is not finite")
        for number, row in enumerate(header.get("rescaled", [])):
            layers[number] = replace(layers[number], rescaled=row and Rescaled(str(row[0]), float(row[1])))
        discount, initial = archive.array("discount", np.float64), archive.array("initial", np.float64)
        steps = [layers[number] for number in header["steps"]]
        return Game(steps, discount, header["horizon"], initial, header["estimated"], header.get("objective", "total"))


def _split_layer(layer: Layer) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    noise, matrix = layer.noise, layer.transitions
    if isinstance(noise, Outcomes):
        return {"kind": "outcomes"}, noise._asdict()
    arrays = {
        "starts": matrix.indptr.astype(np.int64),
        "successors": matrix.indices,
        "probabilities": matrix.data,
        "rewards": layer.rewards,
    }
    if isinstance(noise, Gaussian):
        return {"kind": "gaussian"}, {**arrays, "std": np.asarray(noise.std)}
    if isinstance(noise, Bernoulli):
        return {"kind": "bernoulli", "low": float(noise.low), "high": float(noise.high)}, arrays
    return {"kind": "none"}, arrays


def _read_layer(archive: Archive, folder: str, spaces: Spaces, stored_noise: dict[str, Any]) -> Layer:
    successors, probabilities = (
        archive.array(folder + "successors", np.int32),
        archive.array(folder + "probabilities", np.float64),
    )
    starts, rewards = (
        archive.starts(folder + "starts", len(successors)),
        archive.array(folder + "rewards", np.float64, 2),
    )
    if len(starts) != spaces.num_rows + 1:
        raise ValueError(f"{folder}starts.npy does not fit the actions")
    noise: Noise | None = None
    match stored_noise["kind"]:
        case "outcomes":
            rows = np.repeat(np.arange(spaces.num_rows), np.diff(starts))
            return layer_from_outcomes(spaces, rows, successors, probabilities, rewards, terminating=True)
        case "gaussian":
            noise = Gaussian(archive.array(folder + "std", np.float64, None))
        case "bernoulli":
            noise = Bernoulli(stored_noise["low"], stored_noise["high"])
    transitions = sparse.csr_array(
        (probabilities, successors, starts.astype(np.int32)), (spaces.num_rows, spaces.num_states)
    )
    return make_layer(spaces, rewards, transitions, terminating=True, noise=noise, copy=False)
