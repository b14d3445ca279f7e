"""Runs stored by version 0.1.0. Those that none of its faults can have touched are still true, and are reused."""

from typing import Any

import numpy as np

from markovgames.experiments.grid import Parameters, has_code
from markovgames.experiments.sources import GameSource, digest
from markovgames.model.game import Game

_LIBRARY_DIGEST = "cafae4807b22b6449bd02546525e11e3"
_LARGEST_REWARD_OVER_VALUE = 1e3


def version1_key(source: GameSource, task: str, parameters: Parameters) -> str:
    return digest([_LIBRARY_DIGEST, source.identity, task, sorted(parameters.items())])


def still_holds(measures: dict[str, Any], game: object, source: GameSource, options: Parameters) -> bool:
    """Whether a stored row is free of that version's faults.

    It misread some tables, missed some changes in users' code, ignored `select` in searches, could leave the logit
    branch, and set its accuracy by the largest reward, even one that is never collected.
    """
    searches = options.get("stationary") or options.get("concept") == "nash" or "method" in options
    if source.is_parsed or not isinstance(game, Game) or has_code(options):
        return False
    if options.get("method") == "logit" or ("select" in options and searches):
        return False
    sizes = np.abs([value for name, value in measures.items() if name.startswith("value_")])
    largest = np.max([np.abs(layer.rewards).max(axis=0) for layer in game.layers], axis=0)
    if sizes.shape != largest.shape or (largest > _LARGEST_REWARD_OVER_VALUE * sizes).any():
        return False
    return options.get("eps") is not None or measures.get("perfect_gap", 0) <= 1e-6 * sizes.min()
