import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from markovgames.runtime import threads
from markovgames.runtime.compilation import kernel
from markovgames.runtime.threads import Sweeper, count_threads, finish_piece, take_piece


@kernel
def pass_round(counts, queue):
    """Each piece adds 1 to its neighbour's count of the sweep before."""
    while True:
        sweep, piece = take_piece(queue)
        if sweep < 0:
            return
        counts[(sweep + 1) % 2, piece] = counts[sweep % 2, piece - 1] + 1
        finish_piece(queue)


def new_queue(sweeps, pieces):
    return threads._new_queue(sweeps, np.arange(pieces + 1), np.arange(pieces + 1))


def test_more_threads_than_cores_keep_the_sweeps_in_order():
    counts, queue = np.zeros((2, 8), np.int64), new_queue(2000, 8)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(pass_round, [counts] * 8, [queue] * 8))
    assert counts[0].tolist() == [2000] * 8


def test_only_a_thread_that_is_kept_waiting_yields_the_processor(monkeypatch):
    queue, yields = new_queue(2, 1), []
    monkeypatch.setattr(threads, "_fetch_add", threads._plain_fetch_add)
    monkeypatch.setattr(threads, "_yield_processor", lambda: yields.append(finish_piece.py_func(queue)))
    assert (take_piece.py_func(queue), len(yields)) == ((0, 0), 0)
    assert (take_piece.py_func(queue), len(yields)) == ((1, 0), 1)


@pytest.mark.parametrize("quota", [1, 2])
def test_a_sweep_keeps_to_a_containers_quota(monkeypatch, quota):
    monkeypatch.setattr("markovgames.runtime.threads._count_cores", threads._count_cores.__wrapped__)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda _: quota)
    workers = set()
    with Sweeper(np.arange(1000), 1.0, count_threads(None)) as sweeper:
        sweeper.run(lambda worker, _: workers.add(worker))
    assert workers == set(range(quota))


def test_a_small_solve_does_not_import_the_process_pool():
    code = "import sys, markovgames as mg; mg.solve(mg.games.forest(horizon=3)); sys.exit('loky' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
