"""One self-contained HTML page: the verdict, plots, and a searchable table of states."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from os import PathLike
from typing import TYPE_CHECKING, Any

from markovgames.certificate.certificate import Certificate
from markovgames.errors import InvalidInput
from markovgames.formats.atomic import replacing
from markovgames.model.escapes import printable
from markovgames.model.validation import as_whole_number
from markovgames.model.words import game_kind
from markovgames.report.runs import uncertified_verdict
from markovgames.report.state_table import state_table
from markovgames.report.subjects import verdict, visit_shares
from markovgames.runtime.extras import require_extra
from markovgames.runtime.memory import require_memory
from markovgames.solvers.solution import Solution

if TYPE_CHECKING:
    from markovgames.learning.run import Run

MAX_STATES = 10_000
_BYTES_PER_STATE = 5_000


def require_libraries() -> None:
    for library in ("jinja2", "matplotlib"):
        require_extra(library, "plot")


def render_page(
    result: "Solution | Certificate | Run", *, title: str = "", eps: Any = None, max_states: int = MAX_STATES
) -> str:
    """The page as text. `eps` is as for `verdict`, and the table lists at most `max_states` states."""
    require_libraries()
    from jinja2 import Environment, StrictUndefined

    content = _content(result, eps, as_whole_number(max_states, "max_states", 1))
    template, style, script = (
        files(__package__).joinpath("templates", f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    return environment.from_string(template).render(
        title=printable(str(title)), style=style, script=script, script_hash=script_hash, **content
    )


def save_page(
    result: "Solution | Certificate | Run",
    path: str | PathLike[str],
    *,
    title: str = "",
    eps: Any = None,
    max_states: int = MAX_STATES,
) -> None:
    """Write `render_page` to a file, which needs no network and no other file."""
    with replacing(path) as file:
        file.write(render_page(result, title=title, eps=eps, max_states=max_states).encode())


def _content(result: Any, eps: Any, max_states: int) -> dict[str, Any]:
    from markovgames.report.figures import certificate_pictures, run_pictures

    if isinstance(result, Solution | Certificate):
        facts, pictures = result.facts(), []
    elif hasattr(result, "curve"):
        facts, pictures = result.facts(), [*run_pictures(result)]
        if result.certificate is None:
            headline, sentence = uncertified_verdict(result)
            return dict(
                mood="open", headline=headline, sentences=[sentence], facts=facts, pictures=pictures, table=None
            )
    else:
        raise InvalidInput(f"a page shows the result of solve, certify or learn, not a {type(result).__name__}")
    judged = verdict(result, eps)
    game = judged.certificate.game
    rows = min(max_states, game.num_states)
    require_memory(_BYTES_PER_STATE * rows, f"a page of {rows:,} states", "lower max_states (--max-states)")
    shares = visit_shares(judged.certificate)
    return dict(
        mood="holds" if judged.holds else "open" if judged.holds_from_start else "fails",
        headline=judged.headline,
        sentences=judged.sentences,
        facts=[facts[0], ("Kind", game_kind(game)), *facts[1:]],
        pictures=[*pictures, *certificate_pictures(judged, shares)],
        table=state_table(judged, shares, max_states),
    )
