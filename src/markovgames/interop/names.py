"""What PettingZoo calls a game's players."""

from numbers import Integral

from markovgames.model.labels import label_text
from markovgames.model.policy.policy import HasSpaces, spaces_of
from markovgames.model.spaces import Spaces


def agent_names(game: HasSpaces | Spaces) -> list[str]:
    """The players' names in PettingZoo, where they are text."""
    return [
        f"player_{label}" if isinstance(label, Integral) else label_text(label) for label in spaces_of(game).players
    ]
