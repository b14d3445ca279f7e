"""One self-contained HTML page: the verdict, plots, and a searchable table of states."""

import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.certificate.certificate import Certificate
from markovgames.certificate.verdict import Verdict
from markovgames.errors import InvalidInput
from markovgames.formats.atomic import replacing
from markovgames.industry.certificate import IndustryCertificate
from markovgames.industry.solution import IndustrySolution
from markovgames.model.escapes import printable
from markovgames.model.summary import largest
from markovgames.model.validation import as_whole_number
from markovgames.model.words import MOST_LISTED, MOST_PLAYERS, game_kind, listed, name, player_name
from markovgames.report.state_table import state_table
from markovgames.report.subjects import Result, verdict, visit_shares
from markovgames.runtime.extras import require_extra
from markovgames.runtime.memory import require_memory
from markovgames.solvers.solution import Solution

if TYPE_CHECKING:
    from markovgames.learning.run import Run

MAX_STATES = 10_000
_BYTES_PER_STATE = 5_000
_SAMPLED_START = "The start is the first state of an episode, as the game draws it."
_EXPONENTIAL = re.compile(r"(-?\b\d[\d.]*e-\d+)")


def require_libraries() -> None:
    for library in ("jinja2", "matplotlib"):
        require_extra(library, "plot")


def render_page(result: Result, *, title: str = "", eps: ArrayLike | None = None, max_states: int = MAX_STATES) -> str:
    """The report as HTML, which needs no network and no other file.

    Parameters
    ----------
    result : Solution, Certificate or Run
        What to report on.
    title : str
        Stands above the verdict.
    eps : float or array_like, optional
        The largest gap that passes, as for `verdict`.
    max_states : int
        The most states in the table: those with the largest gaps above `eps`, then the most visited.

    Returns
    -------
    str
    """
    require_libraries()
    from jinja2 import Environment, StrictUndefined

    content = _content(result, eps, as_whole_number(max_states, "max_states", 1))
    template, style, script = (
        files(__package__).joinpath("templates", f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["unbroken"] = _unbroken
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    return environment.from_string(template).render(
        title=printable(str(title)), style=style, script=script, script_hash=script_hash, **content
    )


def save_page(
    result: Result,
    path: str | PathLike[str],
    *,
    title: str = "",
    eps: ArrayLike | None = None,
    max_states: int = MAX_STATES,
) -> None:
    """Write the report to the file `path`. The other parameters are those of `render_page`."""
    with replacing(path) as file:
        file.write(render_page(result, title=title, eps=eps, max_states=max_states).encode())


def _content(result: Result, eps: ArrayLike | None, max_states: int) -> dict[str, Any]:
    from markovgames.report.figures import certificate_pictures, industry_pictures, run_pictures

    if isinstance(result, IndustrySolution | IndustryCertificate):
        judged, pictures = verdict(result, eps), [*industry_pictures(result)]
        mood = "holds" if judged.holds else "fails"
        return dict(mood=mood, headline=str(judged), sentences=[], facts=result.facts(), pictures=pictures, table=None)
    if isinstance(result, Solution | Certificate):
        facts, pictures = result.facts(), []
    elif hasattr(result, "curve"):
        facts, pictures = result.facts(), [*run_pictures(result)]
        if result.certificate is None:
            headline, sentence = _uncertified_verdict(result)
            return dict(
                mood="open",
                headline=headline,
                sentences=[sentence, _SAMPLED_START],
                facts=facts,
                pictures=pictures,
                table=None,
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
        facts=[
            facts[0],
            ("Kind", game_kind(game)),
            ("Start", _start(judged.certificate)),
            *facts[1:],
            ("eps", _eps(judged)),
        ],
        pictures=[*pictures, *certificate_pictures(judged, shares)],
        table=state_table(judged, shares, max_states),
    )


def _uncertified_verdict(run: "Run") -> tuple[str, str]:
    """A headline and a sentence for a run whose gap is not exact."""
    if run.gap_kind == "upper bound":
        return (
            f"No player gains more than {run.gap:.3g} by deviating from the start.",
            "This is an upper bound on the gap. The policy depends on the history of play, so it has no exact "
            "certificate, and the true gap may be much smaller.",
        )
    if run.gap_kind == "estimate":
        low, high = run.gap_interval
        return (
            f"The most that a player gains by deviating from the start is about {run.gap:.3g}.",
            f"This is an estimate from sampled play, between {low:.3g} and {high:.3g} with 95% confidence.",
        )
    return "It is not known whether this policy is an equilibrium.", "Its gap was not measured."


def _start(certificate: Certificate) -> str:
    """What "the start" means."""
    game, step = certificate.game, f", at step {certificate.step:,}" if certificate.step else ""
    count = int(np.count_nonzero(game.initial))
    states = largest(game.initial, min(count, MOST_LISTED)).tolist()
    if count == 1:
        return f"state {name(game.states[states[0]])}{step}"
    if count == game.num_states and np.ptp(game.initial) == 0:
        return f"any of the {count:,} states, with equal probability{step}"
    texts = [f"state {name(game.states[state])} with probability {game.initial[state]:.4g}" for state in states]
    return ", ".join(listed(texts, count)) + step


def _eps(judged: Verdict) -> str:
    spaces, spans = judged.certificate.game.spaces, []
    for low, high in zip(judged.tolerances.min(axis=0), judged.tolerances.max(axis=0), strict=True):
        spans.append(f"{low:.3g}" if f"{low:.3g}" == f"{high:.3g}" else f"{low:.3g} to {high:.3g} by state")
    each = [f"{span} for {player_name(spaces, player)}" for player, span in enumerate(spans[:MOST_PLAYERS])]
    return "the largest gap that passes: " + (spans[0] if len(set(spans)) == 1 else ", ".join(listed(each, len(spans))))


def _unbroken(text: str) -> str:
    """The text, marked up so that no line breaks at the minus of a number such as 2.68e-06."""
    if "e-" not in text:
        return text
    from markupsafe import Markup, escape

    return Markup(_EXPONENTIAL.sub(r'<span class="unbroken">\1</span>', str(escape(text))))
