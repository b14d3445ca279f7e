"""How threads inside kernels share out several sweeps over the states without returning to Python.

A ticket is one piece of one sweep. Whoever is free takes the next, and waits only for pieces of the sweep before
that another thread is busy with. So a thread that starts late, or never, holds nobody up.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import config, types
from numba.extending import intrinsic

from markovgames.runtime.compilation import inlined

# Places in `Tickets.counters`, a cache line apart.
_TAKEN, _FINISHED, _CANCELLED, _SINK = 0, 8, 9, 16
_LARGEST_PREFETCH = 1 << 19


class Tickets(NamedTuple):
    sweeps: int
    edges: np.ndarray  # (pieces + 1,) positions in the order of states
    row_edges: np.ndarray  # (pieces + 1,) how many rows come before each edge
    counters: np.ndarray


def new_tickets(sweeps: int, edges: np.ndarray, row_edges: np.ndarray) -> Tickets:
    return Tickets(sweeps, edges, row_edges, np.zeros(_SINK + 1, np.int64))


def cancel(tickets: Tickets) -> None:
    """Make every thread stop after its present piece."""
    tickets.counters[_CANCELLED] = 1


@intrinsic
def _atomic_fetch_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [arguments[1]]), arguments[2], "acq_rel")

    return types.int64(counters, types.int64, types.int64), generate


def _plain_fetch_add(counters: np.ndarray, index: int, amount: int) -> int:
    """For debuggers, which `Sweeper` gives a single thread."""
    counters[index] += amount
    return counters[index] - amount


_fetch_add = _plain_fetch_add if config.DISABLE_JIT else _atomic_fetch_add


@inlined
def take_ticket(tickets: Tickets) -> tuple[int, int]:
    """The next (sweep, piece), once all earlier sweeps are complete. The sweep is -1 when none is left."""
    pieces = len(tickets.edges) - 1
    sweep, piece = divmod(_fetch_add(tickets.counters, _TAKEN, 1), pieces)
    while sweep < tickets.sweeps and _fetch_add(tickets.counters, _CANCELLED, 0) == 0:
        if _fetch_add(tickets.counters, _FINISHED, 0) >= sweep * pieces:
            return sweep, piece
    return -1, 0


@inlined
def finish_ticket(tickets: Tickets) -> None:
    _fetch_add(tickets.counters, _FINISHED, 1)


@inlined
def prefetch(tickets: Tickets, values: np.ndarray) -> None:
    """Read what other threads wrote in order, which is many times faster than missing the cache at random."""
    if len(tickets.edges) > 2 and values.size <= _LARGEST_PREFETCH:
        flat, total = values.reshape(-1), 0
        for line in range(values.size // 8):
            total += flat[8 * line] > 0
        tickets.counters[_SINK] = total  # or the compiler would drop the loop
