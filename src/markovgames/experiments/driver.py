"""`sweep`: run what is missing of a grid, and gather the rows."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from os import PathLike
from typing import Any

import pandas as pd

from markovgames.errors import InvalidInput
from markovgames.experiments.digests import digest, library_digest
from markovgames.experiments.grid import Parameters, as_cell, check_grid, combinations, read_grid, split
from markovgames.experiments.pools import Finished, Runs, run_here, run_locally, run_on_cluster
from markovgames.experiments.sources import Source, open_source
from markovgames.experiments.store import Store
from markovgames.experiments.trial import Outcome
from markovgames.model.validation import as_whole_number
from markovgames.runtime.progress import report_progress
from markovgames.runtime.threads import count_threads, usable_cores

_TABLE_SECONDS = 5.0
_COUNTS = ("policy_steps", "episodes_played", "steps")  # which a failed run's gap would turn into floats


def sweep(
    game: Any,
    task: str = "solve",
    grid: Mapping[str, Any] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
) -> pd.DataFrame:
    """Solve or learn once for every combination in `grid`. A row holds a run's parameters, gap, values and time.

    - `game`: a `Game`, a `Simulator`, a file, a gallery name, or a function that builds a game or simulator.
    - `grid`: lists of values for the arguments of the task, `discount`, `horizon`, and `game.NAME` for the game's own.
    - `out`: a folder that keeps each run as it ends, and results.csv. The same call again does only what is missing.
    - `workers`: local processes; by default one for each core. With 1, runs stay in this process.
    - `scheduler`: the address of a Dask scheduler, or a Dask cluster or client, to run there instead.

    A run that fails is a row with its `error`. `attrs["reused"]` counts the rows that were read from `out`.
    """
    if workers is not None and scheduler is not None:
        raise InvalidInput("workers counts local processes, so it cannot go with a scheduler")
    workers = min(count_threads(None), usable_cores()) if workers is None else as_whole_number(workers, "workers", 1)
    lists = read_grid(grid)
    source = open_source(game, lists)
    check_grid(task, lists, source.keywords)

    runs, store = combinations(lists), None if out is None else Store(out)
    cells = [{name: as_cell(value) for name, value in run.items()} for run in runs]
    # Runs of one game go together, so that a worker builds it once.
    games: dict[str, list[int]] = {}
    for index, run in enumerate(runs):
        games.setdefault(digest(split(run)[0]), []).append(index)
    order = [index for indices in games.values() for index in indices]

    keys = [digest([library_digest(), source.identity, task, sorted(run.items())]) for run in runs] if store else []
    stored = ((index, store.read(keys[index])) for index in order) if store else ()
    outcomes = {index: outcome for index, outcome in stored if outcome and _is_current(outcome, source, runs[index])}
    reused, missing = len(outcomes), {index: runs[index] for index in order if index not in outcomes}

    def table() -> pd.DataFrame:
        frame = _table(list(lists), [cells[index] | outcomes[index].measures for index in sorted(outcomes)])
        frame.attrs["reused"] = reused
        if store:
            store.write_table(frame)
        return frame

    due = 0.0
    with closing(_start(source, task, missing, workers, scheduler)) as finished:
        for result in finished:
            if result:
                index, outcomes[index] = result
                if store:
                    store.write(keys[index], cells[index], outcomes[index])
            if store and (started := time.monotonic()) > due:
                table()
                due = started + max(_TABLE_SECONDS, 20 * (time.monotonic() - started))
            report_progress("sweeping", len(outcomes), len(runs))
    return table()


def _is_current(outcome: Outcome, source: Source, parameters: Parameters) -> bool:
    """A user's function may read anything, so only building its game again shows whether that changed."""
    if outcome.game is None or source.identity is not None:
        return outcome.game is not None
    with suppress(Exception):  # the run will report it
        return source.build(split(parameters)[0])[1] == outcome.game
    return False


def _start(source: Source, task: str, runs: Runs, workers: int, scheduler: Any) -> Finished:
    if runs and scheduler is not None:
        return run_on_cluster(source, task, runs, scheduler)
    workers = max(1, min(workers, len(runs)))
    threads = max(1, min(count_threads(None), usable_cores()) // workers)
    return run_here(source, task, runs, threads) if workers == 1 else run_locally(source, task, runs, workers, threads)


def _table(parameters: list[str], rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows)
    frame = frame.astype({name: "Int64" for name in _COUNTS if name in frame and frame[name].hasnans})
    first, last = [*parameters, "gap", "gap_kind"], ["seconds", "error"]
    return frame.reindex(columns=[*first, *(name for name in frame if name not in first + last), *last])
