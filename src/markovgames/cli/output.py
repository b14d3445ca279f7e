"""What the commands put out: summaries, JSON, DataFrames and the HTML page."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import markovgames as mg
from markovgames.cli.terminal import note, with_progress
from markovgames.errors import InvalidInput

if TYPE_CHECKING:
    import pandas as pd

    from markovgames.model.summary import Summary
    from markovgames.report.subjects import Result

ReportFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML page with plots.")]


def json_text(document: dict[str, Any]) -> str:
    """JSON has no infinite numbers, so they become the texts "Infinity" and "-Infinity", which most languages parse."""
    try:
        return json.dumps(document, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(document), parse_constant=str))


def summary_text(summary: "Summary") -> str:
    """With a pointer to the options that show what it leaves out."""
    return f"{summary}; see --show and --json" if summary.remark else str(summary)


def frame_text(frame: "pd.DataFrame", most_rows: int = 40) -> str:
    import pandas as pd

    from markovgames.model.summary import Summary, left_out
    from markovgames.model.words import name

    def cell(value: Any) -> str:
        if pd.isna(value) is True:
            return "-"
        return f"{value:.6g}" if isinstance(value, float) else name(value)

    rows = [list(map(cell, row)) for row in frame.head(most_rows).itertuples(index=False, name=None)]
    return str(Summary([], [[list(map(name, frame.columns)), *rows]], left_out(len(frame), most_rows, "row")))


def check_page(path: Path | None, *other_files: str | Path | None) -> None:
    """Refuse before the work starts what could not be written after it."""
    if path is None:
        return
    from markovgames.report.page import require_libraries

    target = path.expanduser().resolve()
    if any(Path(other).expanduser().resolve() == target for other in other_files if other):
        raise InvalidInput(f"the page would overwrite {path}, which this command also uses; choose another name")
    if path.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput(f"{path}: the report is an HTML page; use a name like {path.stem or 'report'}.html")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    require_libraries()


def save_page(result: "Result", path: Path | None, *sources: str | Path | None, **options: Any) -> None:
    """The page is headed by the names of `sources`, without the folders that a reader need not learn of."""
    if path is None:
        return
    title = ", ".join(Path(source).name for source in sources if source)
    with_progress(lambda: mg.report.save_page(result, path, title=title, **options))
    note(f"saved the report to {path}")
