"""Each specialised kernel against the general one that could take its place, on one thread."""

from functools import partial
from unittest.mock import patch

import numpy as np

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, timed
from benchmarks.workloads import random_game, shape_text
from markovgames.bellman.backup import Backup
from markovgames.bellman.operator import BellmanOperator
from markovgames.runtime.deadline import Deadline
from markovgames.solvers import induction, mdp, zero_sum
from markovgames.stage.matrix_game import absolute_accuracy
from markovgames.stage.solve import CorrelatedStages


def general_stages(game):
    players = game.num_players
    weights = np.ones(players)
    weights.setflags(write=False)
    return CorrelatedStages(game.spaces, absolute_accuracy(players, 1e-9), "cce", "welfare", weights, warm=True)


def minimax_stages(game):
    stages = zero_sum.MinimaxStages(game)
    stages.accuracy.absolute.fill(1e-9)
    return stages


def back_up(game, make_stages):
    objective = game.objective
    with BellmanOperator(game, make_stages(game), 1, 1, Deadline(None)) as operator:
        operator.apply(Backup(game.layers[0].arrays, game.discount, objective.centre, objective.order), 10)
        return operator.values


def solve(game):
    return mg.solve(game, threads=1).values


def solve_by_stages(game):
    with patch.object(induction, "correlated_stages", lambda request: general_stages(request.game)):
        return solve(game)


def solve_without_skipping(game):
    def improve(layer, greedy, chain, rise, queue, real=mdp._improve):
        greedy.ceilings.fill(np.inf), greedy.runners_up.fill(np.inf)
        return real(layer, greedy, chain, rise, queue)

    with patch.object(mdp, "_improve", improve):
        return solve(game)


def run(seed):
    make = partial(random_game, np.random.default_rng(seed))
    minimax = partial(back_up, make_stages=minimax_stages), partial(back_up, make_stages=general_stages)
    cases = [
        ("an MDP's backup", make(10_000, (4,), horizon=20), solve, solve_by_stages),
        ("an MDP's backup", make(2_000, (30,), 10, horizon=20), solve, solve_by_stages),
        ("Hastings's test", make(50_000, (3,), 1, discount=0.99), solve, solve_without_skipping),
        ("Hastings's test", make(300, (10,), 300, discount=0.95), solve, solve_without_skipping),
        ("the minimax rule", make(2_000, (3, 3), family="zero-sum", discount=0.9), *minimax),
        ("the minimax rule", make(100, (30, 30), family="zero-sum", discount=0.9), *minimax),
    ]
    header("kernel", "states", "actions", "time", "over the general one")
    for name, game, special, general in cases:
        (ours, values), (theirs, expected) = timed(partial(special, game)), timed(partial(general, game))
        assert np.allclose(values, expected, rtol=0, atol=1e-5)
        row(name, f"{game.num_states:,}", shape_text(game.actions[0]), duration(ours), ratio(theirs / ours))
