"""`markovgames sweep`"""

from pathlib import Path
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import output
from markovgames.cli.terminal import note, with_progress
from markovgames.errors import InvalidInput
from markovgames.runtime.extras import require_extra


def sweep(
    spec_file: Annotated[
        Path, typer.Argument(metavar="SPEC", help="A TOML file with game, task and [grid].", show_default=False)
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Keeps each run, and results.csv.", show_default=False)],
    workers: Annotated[int | None, typer.Option(help="Local processes. By default, one for each core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the gap against episodes, as .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Solve or learn for every combination of some parameters. After a kill, it does only what is missing."""
    from markovgames.experiments.store import TABLE
    from markovgames.model.words import counted

    spec = mg.experiments.read_spec(spec_file)
    if plot:
        require_extra("matplotlib", "plot")
        from markovgames.report.figures import check_picture, save_picture

        if spec.task != "learn":
            raise InvalidInput('--plot draws learning curves, so it needs task = "learn"')
        check_picture(plot)

    table = with_progress(lambda: mg.sweep(*spec, out=out, workers=workers, scheduler=scheduler))
    print(output.frame_text(table.drop(columns=["error", "gap_low", "gap_high"], errors="ignore")))
    errors = table["error"].dropna()
    if len(errors):
        note(f"{counted(len(errors), 'run')} failed; the first error: {errors.iloc[0]}")
    note(f"saved {counted(len(table), 'run')} to {out / TABLE}; {table.attrs['reused']:,} were there already")
    if plot:
        parameters = table.columns[: table.columns.tolist().index("gap")].drop(["episodes", "seed"], errors="ignore")
        by = [name for name in parameters if table[name].nunique() > 1] or ["gap_kind"]
        save_picture(lambda ax: mg.report.plot_learning(table, by=by, ax=ax), plot)
        note(f"saved the plot to {plot}")
