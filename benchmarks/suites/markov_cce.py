"""Best-welfare Markov CCE and CE at horizon 10, against QuantEcon's simplex in a compiled loop."""

from collections import defaultdict
from functools import partial

import numpy as np

import markovgames as mg
from benchmarks.compiled_simplex import solve_with_quantecon
from benchmarks.measure import duration, header, ratio, row, summary, timed
from benchmarks.workloads import random_game, shape_text

# (actions, successors, states for CCE, states for CE). A CE takes the baseline far longer.
CASES = [
    ((2, 2), 3, 10, 10),
    ((2, 2), 3, 100_000, 100_000),
    ((3, 3), 3, 20_000, 10_000),
    ((4, 5), 100, 100, 100),
    ((6, 7), 5, 2_000, 100),
    ((10, 10), 3, 1_000, 10),
    ((30, 25), 3, 50, None),
    ((3, 3, 3), 3, 3_000, 1_000),
    ((4, 3, 4, 3), 4, 300, 100),
    ((2, 2, 2, 2, 2), 2, 2_000, 2_000),
    ((3, 3, 3, 3, 3, 3), 3, 50, 20),
]


def baseline_gap(game, concept, play):
    """The gap of the baseline's policy, once its stage answers are clipped and rescaled into distributions."""
    play = np.nan_to_num(play, posinf=0).clip(1e-300).reshape(game.horizon, game.num_states, -1)
    play /= play.sum(axis=2, keepdims=True)
    return mg.certify(game, mg.Policy.correlated(game, play.reshape(game.horizon, -1)), concept).perfect_gap


def run(seed):
    rng = np.random.default_rng(seed)
    ratios = defaultdict(list)
    for concept in ("cce", "ce"):
        solve_with_quantecon(random_game(rng, 2, (2, 2), horizon=1), concept)
    header(
        "concept",
        "payoffs",
        "actions",
        "states",
        "baseline",
        "its gap",
        "1 thread",
        "all threads",
        "to HiGHS",
        "certify / solve",
    )
    for concept in ("cce", "ce"):
        for family in ("random", "competitive", "tied"):
            for shape, successors, *sizes in CASES:
                if (states := sizes[concept == "ce"]) is None or (family == "tied" and len(shape) > 3):
                    continue
                game = random_game(rng, states, shape, successors, family, horizon=10)
                theirs, (play, capped) = timed(partial(solve_with_quantecon, game, concept), 0.2, warm_up=False)
                single, _ = timed(partial(mg.solve, game, concept, threads=1), 0.2)
                ours, solution = timed(partial(mg.solve, game, concept), 0.2)
                checking, certificate = timed(partial(mg.certify, game, solution.policy, concept), 0.1)
                assert certificate.perfect_gap <= solution.bound <= solution.eps.max()
                verdict = f"{baseline_gap(game, concept, play):.0e}" + (f", {capped} cycled" if capped else "")
                speeds = ratio(theirs / single), ratio(theirs / ours)
                row(
                    concept.upper(),
                    family,
                    shape_text(shape),
                    f"{states:,}",
                    duration(theirs),
                    verdict,
                    *speeds,
                    solution.stats["fallbacks"],
                    ratio(checking / ours),
                )
                # A baseline that ran into its cap would flatter us.
                if capped <= game.num_states * game.horizon / 1000:
                    group = f"{concept.upper()}, {'tied' if family == 'tied' else 'random and competitive'}"
                    ratios[f"{group}, all threads"].append(theirs / ours)
                    ratios[f"{group}, 1 thread"].append(theirs / single)
                ratios["certify's time over solve's"].append(checking / ours)
    print("\nSpeed-ups count only the cases in which the baseline cycled on at most one stage in 1,000.\n")
    for name, values in sorted(ratios.items()):
        summary(name, values)
