"""What a format cannot hold. A writer refuses each such thing by name, unless its caller lets it be dropped."""

from collections.abc import Iterable

import numpy as np

from markovgames.errors import InvalidInput, require_choice
from markovgames.model.game import Game
from markovgames.model.layer import Layer
from markovgames.model.noise import Outcomes

DROPPABLE = ("labels", "noise", "estimated", "horizon", "objective")


def check_drop(drop: str | Iterable[str]) -> set[str]:
    names = {drop} if isinstance(drop, str) else set(drop)
    for name in names:
        require_choice("each of drop", name, DROPPABLE)
    return names


def refuse_losses(game: Game, holder: str, drop: set[str], **losses: str | None) -> None:
    """`losses` describes, under their names in `DROPPABLE`, those that are particular to the format `holder`."""
    if game.is_time_varying:
        raise InvalidInput(f"{holder} cannot hold a time-varying game; save it as .zip")
    if _has_random_rewards(game.layers[0]):
        losses["noise"] = "the rewards' noise, only their means"
    if game.objective_name != "total":
        losses.setdefault("objective", f"the objective {game.objective_name!r}")
    if game.estimated:
        losses["estimated"] = "the mark that the game was estimated from samples"
    if refused := {name: loss for name, loss in losses.items() if loss and name not in drop}:
        names = sorted({*refused, *drop})
        raise InvalidInput(
            f"{holder} cannot hold {', nor '.join(refused.values())}; "
            f"save as .zip, or pass drop={names} (convert --drop {','.join(names)})"
        )


def _has_random_rewards(layer: Layer) -> bool:
    if isinstance(noise := layer.noise, Outcomes):
        means = np.repeat(layer.rewards, np.diff(noise.starts), axis=0)
        return not np.allclose(noise.rewards, means, rtol=1e-12, atol=0)
    return noise is not None
