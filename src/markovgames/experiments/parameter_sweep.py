"""`sweep`: run what is missing of a grid, and gather the rows."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from markovgames.errors import InvalidInput
from markovgames.experiments.grid import as_entries, check_grid, combinations, read_grid, split
from markovgames.experiments.pools import Finished, Runs, run_here, run_locally, run_on_cluster
from markovgames.experiments.sources import GameSource, digest, open_source
from markovgames.experiments.store import Store
from markovgames.model.validation import as_whole_number
from markovgames.runtime.progress import report_progress
from markovgames.runtime.threads import count_threads, usable_cores

if TYPE_CHECKING:
    import distributed
    import gymnasium
    import pettingzoo

    from markovgames.industry.model import Industry
    from markovgames.model.game import Game
    from markovgames.simulation.simulator import Simulator

    Playable: TypeAlias = (
        Game | Industry | Simulator | gymnasium.Env[Any, Any] | pettingzoo.ParallelEnv | pettingzoo.AECEnv
    )
    Scheduler: TypeAlias = str | distributed.Client | distributed.deploy.Cluster

_TABLE_SECONDS = 5.0
_COUNTS = ("policy_steps", "episodes_played", "steps")  # which a failed run's gap would turn into floats


def sweep(
    game: "Playable | str | PathLike[str] | Callable[..., Playable]",
    task: str = "solve",
    grid: Mapping[str, object] | None = None,
    *,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: "Scheduler | None" = None,
) -> pd.DataFrame:
    """Solve or learn once for every combination of the values in `grid`.

    Parameters
    ----------
    game : Game, Industry, Simulator, environment, path, str or callable
        What to play: a game, a file, a gallery name, or a function that builds a game or a simulator.
    task : {"solve", "learn"}
        The function to call in each run.
    grid : mapping, optional
        Lists of values for the task's arguments, for `discount` and `horizon`, and as `game.NAME` for the game's own
        parameters. One value stands for a list of one.
    out : path, optional
        A folder that keeps each run as it ends, and results.csv. The same call again does only what is missing.
    workers : int, optional
        The number of local processes; by default one for each usable core. With 1, runs stay in this process.
    scheduler : str, Client or Cluster, optional
        A Dask scheduler's address, client or cluster, to run there instead.

    Returns
    -------
    DataFrame
        A row for each run, with its parameters, gap, values and time, or with its `error` if it failed.
        `attrs["reused"]` counts the rows that were read from `out`.

    Examples
    --------
    >>> table = mg.sweep("forest", "solve", {"discount": [0.9, 0.99]}, workers=1)
    >>> table["discount"].tolist()
    [0.9, 0.99]
    """
    if workers is not None and scheduler is not None:
        raise InvalidInput("workers counts local processes, so it cannot go with a scheduler")
    cores = min(count_threads(None), usable_cores())
    workers = cores if workers is None else as_whole_number(workers, "workers", 1)
    lists = read_grid(grid)
    source = open_source(game, lists)
    check_grid(task, lists, source.keywords)

    runs = combinations(lists)
    store = None if out is None else Store(out, source, task, runs)
    entries = list(map(as_entries, runs))
    # Runs of one game go together, so that a worker builds it once.
    games: dict[str, list[int]] = {}
    for index, run in enumerate(runs):
        games.setdefault(digest(split(run)[0]), []).append(index)
    order = [index for indices in games.values() for index in indices]

    results = {index: result for index in order if store and (result := store.read(index))}
    reused, missing = len(results), {index: runs[index] for index in order if index not in results}

    def table() -> pd.DataFrame:
        frame = _table(list(lists), [entries[index] | results[index].measures for index in sorted(results)])
        frame.attrs["reused"] = reused
        if store:
            store.write_table(frame)
        return frame

    due = 0.0
    with closing(_start(source, task, missing, workers, cores, scheduler)) as finished:
        for news in finished:
            if news:
                index, results[index] = news
                if store:
                    store.write(index, results[index])
            if store and (started := time.monotonic()) > due:
                table()
                due = started + max(_TABLE_SECONDS, 20 * (time.monotonic() - started))
            report_progress("sweeping", len(results), len(runs))
    return table()


def _start(
    source: GameSource, task: str, runs: Runs, workers: int, cores: int, scheduler: "Scheduler | None"
) -> Finished:
    if runs and scheduler is not None:
        return run_on_cluster(source, task, runs, scheduler)
    workers = max(1, min(workers, len(runs)))
    threads = max(1, cores // workers)
    return run_here(source, task, runs, threads) if workers == 1 else run_locally(source, task, runs, workers, threads)


def _table(parameters: list[str], rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows)
    frame = frame.astype({name: "Int64" for name in _COUNTS if name in frame and frame[name].hasnans})
    first, last = [*parameters, "gap", "gap_kind"], ["seconds", "error"]
    return frame.reindex(columns=[*first, *(name for name in frame if name not in first + last), *last])
