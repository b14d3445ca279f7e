"""Names that other libraries need and a game may lack, or the other way round."""

from numbers import Integral

from markovgames.model.labels import label_text
from markovgames.model.policy import HasSpaces, spaces_of
from markovgames.model.spaces import Spaces

# The one action of a player who is not to move.
IDLE = "idle"


def agent_names(game: HasSpaces | Spaces) -> list[str]:
    """The players' names in PettingZoo, where they are text."""
    return [
        f"player_{label}" if isinstance(label, Integral) else label_text(label) for label in spaces_of(game).players
    ]
