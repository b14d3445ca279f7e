"""Importing and solving OpenSpiel's games, against its own `value_iteration`."""

from functools import partial

import numpy as np
import pyspiel
from open_spiel.python.algorithms.value_iteration import value_iteration

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, timed

COMPARED = ["oshi_zumo(coins=10,size=2,min_bid=1)", "oshi_zumo(coins=14,size=3,min_bid=1)", "tic_tac_toe"]
TOO_LARGE = ["connect_four", "chess", "go", "backgammon", "kuhn_poker"]


def import_and_solve(source, **options):
    return mg.solve(mg.interop.from_openspiel(source, **options), "nash")


def refusal(name):
    try:
        mg.interop.from_openspiel(name)
    except mg.InvalidInput as error:
        return error
    raise AssertionError(f"{name} was not refused")


def run(seed):
    """The games are fixed, so the seed plays no part."""
    header("game", "states", "OpenSpiel", "import and solve", "of which import", "ratio")
    for name in COMPARED:
        source = pyspiel.load_game(name)
        # `cyclic_game` spares OpenSpiel from walking every history, and is its faster setting.
        theirs, values = timed(partial(value_iteration, source, -1, 1e-6, cyclic_game=True), warm_up=False)
        ours, solution = timed(partial(import_and_solve, source))
        importing, game = timed(partial(mg.interop.from_openspiel, source))
        assert np.allclose(solution.values[:, 0], [values[text] for text in game.states], rtol=0, atol=1e-4)
        assert solution.certificate.perfect_gap <= solution.bound
        row(name, f"{game.num_states:,}", duration(theirs), duration(ours), duration(importing), ratio(theirs / ours))

    print()
    header("markov_soccer", "states", "import", "solve", "gap")
    for setting, options in (("discount 0.9", {"discount": 0.9}), ("its own limit on moves", {})):
        importing, game = timed(partial(mg.interop.from_openspiel, "markov_soccer", **options), warm_up=False)
        solving, solution = timed(partial(mg.solve, game, "nash"))
        assert solution.certificate.perfect_gap <= solution.bound
        assert abs(solution.value).max() < 1e-5  # the pitch is symmetric
        gap = f"{solution.certificate.perfect_gap:.1e}"
        row(setting, f"{game.num_states:,}", duration(importing), duration(solving), gap)

    print()
    header("refused", "after", "as")
    for name in TOO_LARGE:
        seconds, error = timed(partial(refusal, name), warm_up=False)
        row(name, duration(seconds), type(error).__name__)
