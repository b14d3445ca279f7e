"""Payoff sets: repeated games against QuantEcon's `equilibrium_payoffs`, and growth with states and patience.

QuantEcon stops at a change of 1e-7 in average payoffs, which is about our default, rather than at its own 1e-12.
"""

from functools import partial
from unittest.mock import patch

import numpy as np
from quantecon.game_theory import NormalFormGame, RepeatedGame, repeated_game

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, summary, timed

ANGLES = np.linspace(0, 2 * np.pi, 90, endpoint=False)


def cournot(size):
    own = np.linspace(0, 0.6, size)[:, None]
    profits = own * (np.maximum(1 - own - own.T, 0) - 0.1)
    return np.stack([profits, profits.T], axis=-1)


def bertrand(size):
    return mg.games.calvano(prices=size).rewards[: size**2].reshape(size, size, 2)


def tables(rng):
    yield from (("Cournot", cournot(size)) for size in (10, 15, 30, 60))
    yield from (("logit Bertrand", bertrand(size)) for size in (10, 15, 30))
    yield from (("random", rng.random((size, size, 2))) for size in (10, 20, 40))


def reach(points):
    return (points @ [np.cos(ANGLES), np.sin(ANGLES)]).max(axis=0)


def vertices(game, concept="pure"):
    return mg.equilibria.payoff_sets(game, concept).vertices(0)


def roomier(update=repeated_game._R):
    """QuantEcon's update with larger buffers. Where payoffs tie, it writes past the end of its own."""
    room = np.empty((1000, 2)), np.empty((100_000, 2))
    return lambda *given: update(*given[:-2], *room)


@patch.object(repeated_game, "_R", roomier())
def repeated_games(rng):
    ratios = []
    RepeatedGame(NormalFormGame(cournot(5)), 0.9).equilibrium_payoffs()
    header("game", "actions", "discount", "QuantEcon", "ours", "ratio", "difference")
    for name, table in tables(rng):
        for discount in (0.5, 0.9):
            stay = np.ones((*table.shape[:2], 1))
            game = mg.Game.from_arrays([table.transpose(2, 0, 1)], [stay], discount=discount)
            ours, found = timed(partial(vertices, game), 0.1)
            peer = partial(RepeatedGame(NormalFormGame(table), discount).equilibrium_payoffs, options={"tol": 1e-7})
            try:
                theirs, hull = timed(peer, 0.1, warm_up=False)
            except (ValueError, RuntimeError):  # the set has no interior
                row(name, len(table), discount, "fails", duration(ours), "-", "-")
                continue
            assert mg.equilibria.payoff_sets(game).gap <= game.objective.default_eps.max()
            difference = abs(reach((1 - discount) * found) - reach(hull.points)).max()
            ratios.append(theirs / ours)
            row(name, len(table), discount, duration(theirs), duration(ours), ratio(theirs / ours), f"{difference:.0e}")
    print()
    summary("over QuantEcon", ratios)


def stochastic_games(seed):
    random = partial(mg.games.random_game, seed=seed)
    for concept, sizes in ("pure", (10, 50, 500)), ("ce", (10, 100)):
        yield from ((concept, "random", random(states=states)) for states in sizes)
        yield from ((concept, "random", random(states=sizes[concept == "pure"], discount=d)) for d in (0.8, 0.95, 0.99))
        yield concept, "random, dense", random(states=sizes[concept == "pure"], successors=50)
        yield concept, "oligopoly", mg.games.oligopoly()
    yield "pure", "calvano", mg.games.calvano()


def run(seed):
    repeated_games(np.random.default_rng(seed))
    vertices(mg.games.random_game(states=2), "ce")
    print()
    header("concept", "game", "states", "discount", "time", "mean vertices", "certificate")
    for concept, name, game in stochastic_games(seed):
        seconds, sets = timed(partial(mg.equilibria.payoff_sets, game, concept), 0.2, warm_up=False)
        checking, gap = timed(lambda sets=sets: sets.gap, 1e-9, warm_up=False)
        assert gap <= sets.eps.max()
        count = np.mean([len(sets.vertices(state)) for state in range(game.num_states)])
        row(concept, name, game.num_states, game.discount[0], duration(seconds), f"{count:.0f}", duration(checking))
