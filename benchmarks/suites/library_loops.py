"""Best-welfare Markov CCE and CE, against Python loops over HiGHS and over OpenSpiel's `jpsro` solvers."""

from collections import defaultdict
from functools import partial

import highspy
import numpy as np
from open_spiel.python.algorithms import jpsro

import markovgames as mg
from benchmarks.compiled_simplex import count_constraints, write_incentives
from benchmarks.measure import duration, header, ratio, row, summary, timed
from benchmarks.suites.markov_cce import baseline_gap
from benchmarks.workloads import random_game, shape_text

SHAPES = [(2, 2), (4, 5), (10, 10), (3, 3, 3)]
STATES, HORIZON = 20, 10

highs = highspy.Highs()
highs.setOptionValue("output_flag", False)
highs.setOptionValue("presolve", "off")  # it only slows programs this small


def highs_stage(payoffs, shape, concept):
    joints = payoffs.shape[1]
    rows = np.zeros((count_constraints(shape, concept) + 1, joints))
    write_incentives(payoffs, shape, concept == "ce", rows)
    rows[-1] = 1
    lower, upper = np.full(len(rows), -np.inf), np.zeros(len(rows))
    lower[-1] = upper[-1] = 1
    starts, columns = np.arange(len(rows)) * joints, np.tile(np.arange(joints), len(rows))
    highs.clearModel()
    highs.addCols(joints, -payoffs.sum(axis=0), np.zeros(joints), np.ones(joints), 0, [], [], [])
    highs.addRows(len(rows), lower, upper, rows.size, starts, columns, rows.ravel())
    highs.run()
    return np.array(highs.getSolution().col_value)


def jpsro_stage(payoffs, shape, concept):
    repeats = [np.ones(count) for count in shape]
    return jpsro.FLAG_TO_FUNC[f"mw{concept}"](payoffs.reshape(-1, *shape), repeats)[0].ravel()


def induce(game, concept, solve_stage):
    """The probability of each row at each step."""
    shape, values, play = game.actions[0].astype(np.int64), np.zeros((game.num_states, game.num_players)), []
    for _ in range(game.horizon):
        tables = (game.rewards + game.discount * (game.transitions @ values)).reshape(game.num_states, -1, len(shape))
        play.insert(0, np.array([solve_stage(table.T.copy(), shape, concept) for table in tables]))
        values = np.einsum("sj,sjp->sp", play[0], tables)
    return np.array(play)


def run(seed):
    rng, ratios = np.random.default_rng(seed), defaultdict(list)
    loops = {"HiGHS": highs_stage, "jpsro": jpsro_stage}
    for solve_stage in loops.values():
        induce(random_game(rng, 2, (2, 2), horizon=1), "cce", solve_stage)
    header("concept", "payoffs", "actions", "ours", "over HiGHS", "its gap", "over jpsro", "its gap")
    for concept in ("cce", "ce"):
        for family in ("random", "competitive"):
            for shape in SHAPES:
                game = random_game(rng, STATES, shape, 3, family, horizon=HORIZON)
                ours, solution = timed(partial(mg.solve, game, concept), 0.1)
                assert solution.certificate.perfect_gap <= solution.bound
                cells = []
                for name, solve_stage in loops.items():
                    theirs, play = timed(partial(induce, game, concept, solve_stage), 0.1, warm_up=False)
                    ratios[name].append(theirs / ours)
                    cells += [ratio(theirs / ours), f"{baseline_gap(game, concept, play):.0e}"]
                row(concept.upper(), family, shape_text(shape), duration(ours), *cells)
    print()
    for name, values in ratios.items():
        summary(name, values)
