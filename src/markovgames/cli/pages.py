"""The HTML page, for `markovgames report` and the `--report` option of other commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from markovgames.cli.terminal import note, with_progress
from markovgames.errors import InvalidInput

ReportFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML page with plots.")]


def check(path: Path | None, *other_files: str | Path | None) -> None:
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


def save(result: Any, path: Path | None, *sources: str | Path | None, **options: Any) -> None:
    """The page is headed by the names of `sources`, without the folders that a reader need not learn of."""
    if path is None:
        return
    from markovgames.report.page import save_page

    title = ", ".join(Path(source).name for source in sources if source)
    with_progress(lambda: save_page(result, path, title=title, **options))
    note(f"saved the report to {path}")
