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
    ((6, 7), 5, 2_000, 200),
    ((10, 10), 3, 1_000, 20),
    ((30, 25), 3, 50, None),
    ((3, 3, 3), 3, 3_000, 1_000),
    ((4, 3, 4, 3), 4, 300, 100),
    ((2, 2, 2, 2, 2), 2, 2_000, 2_000),
    ((3, 3, 3, 3, 3, 3), 3, 50, 20),
]


def baseline_verdict(game, concept, play, failures, eps):
    try:
        gap = mg.certify(game, mg.Policy.correlated(game, play), concept).perfect_gap
    except mg.InvalidPolicy:
        return f"invalid ({failures} failed)"
    return "ok" if gap <= eps else f"gap {gap:.1g}"


def run(seed):
    rng = np.random.default_rng(seed)
    ratios = defaultdict(list)
    for concept in ("cce", "ce"):
        solve_with_quantecon(random_game(rng, 2, (2, 2), horizon=1), concept)
    header("concept", "payoffs", "actions", "states", "baseline", "its answer", "1 thread", "all threads", "to HiGHS", "certify / solve")
    for concept in ("cce", "ce"):
        for family in ("random", "competitive", "tied"):
            for shape, successors, *sizes in CASES:
                if (states := sizes[concept == "ce"]) is None or (family == "tied" and len(shape) > 3):
                    continue
                game = random_game(rng, states, shape, successors, family, horizon=10)
                theirs, answer = timed(partial(solve_with_quantecon, game, concept), 0.2, warm_up=False)
                single, _ = timed(partial(mg.solve, game, concept, threads=1), 0.2)
                ours, solution = timed(partial(mg.solve, game, concept), 0.2)
                checking, certificate = timed(partial(mg.certify, game, solution.policy, concept), 0.1)
                assert certificate.perfect_gap <= solution.bound <= solution.eps.max()
                verdict = baseline_verdict(game, concept, *answer, solution.eps.max())
                speeds = ratio(theirs / single), ratio(theirs / ours)
                row(concept.upper(), family, shape_text(shape), f"{states:,}", duration(theirs), verdict, *speeds, solution.stats["fallbacks"], ratio(checking / ours))
                # A baseline that ran into its cap would flatter us.
                if verdict == "ok":
                    group = f"{concept.upper()}, {'tied' if family == 'tied' else 'random and competitive'}"
                    ratios[f"{group}, all threads"].append(theirs / ours)
                    ratios[f"{group}, 1 thread"].append(theirs / single)
                ratios["certify's time over solve's"].append(checking / ours)
    print("\nSpeed-ups count only the cases that the baseline solved.\n")
    for name, values in sorted(ratios.items()):
        summary(name, values)
