"""Solve many seeded games by every method, and check each answer and certificate against a reference.

Half of the games have penalties, unreachable states or rewards of mixed sizes, and are checked in exact fractions.
"""

import argparse
import multiprocessing
import sys
import warnings
from collections import Counter, defaultdict

import numpy as np

import exact
import markovgames as mg
import naive
from markovgames.model.objective import Discounted, TotalReward
from sample_games import FAMILIES, POLICY_KINDS, WIDENINGS, acyclic_game, random_game, random_policy, widened

OUTCOMES = ("solved", "warned", "not selected", "not converged", "wrong")


def pick(rng, choices, weights=None):
    return choices[rng.choice(len(choices), p=weights)]


def draw_game(rng):
    seed, players = rng.integers(2**32), pick(rng, [1, 2, 3], [0.15, 0.6, 0.25])
    if rng.random() < 0.04:
        return acyclic_game(seed, players)
    horizon = pick(rng, [None, 1, 2, 7], [0.7, 0.1, 0.1, 0.1])
    discounts = [0, 0.5, 0.9, 0.99, 0.999] if horizon is None else [0, 0.5, 0.9, 1, 1]
    return random_game(
        seed,
        pick(rng, FAMILIES),
        players=players,
        actions=pick(rng, [None, 1, 2, 5], [0.8, 0.03, 0.1, 0.07]),
        turn_based=rng.random() < 0.2,
        terminating=rng.random() < 0.2,
        horizon=horizon,
        discount=rng.choice(discounts, players if rng.random() < 0.2 else None, p=[0.05, 0.35, 0.45, 0.1, 0.05]),
    )


def draw_options(rng, game):
    concept = pick(rng, ["cce", "ce", "nash"])
    options = {"concept": concept, "stationary": game.horizon is None and rng.random() < 0.5, "time_limit": 10}
    if concept != "nash":
        options["select"] = pick(rng, ["welfare", "egalitarian", "gini"], [0.6, 0.2, 0.2])
    if isinstance(game.objective, Discounted) and rng.random() < 0.25:
        methods = ["iteration", "newton", "tracing", "logit", "backward-induction"]
        methods += ["mip"] * 3 * (game.num_players == 2 and game.spaces.is_turn_based)
        options = {"concept": concept, "method": pick(rng, methods), "time_limit": 2}
    return options


def naive_evaluation(game, policy, concept):
    """With an offset taken off the rewards where that is harmless, or the reference's own rounding would swamp eps."""
    if game.can_terminate or isinstance(game.objective, TotalReward) or game.is_time_varying:
        return naive.evaluate(game, policy, concept)
    offset = game.rewards.min(axis=0)
    shifted = mg.Game.from_rows(
        game.actions, game.rewards - offset, game.transitions, discount=game.discount, horizon=game.horizon
    )
    values, gaps = naive.evaluate(shifted, policy, concept)
    steps = (game.discount ** np.arange(game.horizon)[:, None]).sum(axis=0) if game.horizon else 1 / (1 - game.discount)
    return values + offset * steps, gaps


def faults(game, policy, concept, solution=None):
    # If the playable rewards are all but equal, eps is finer than the naive reference's own rounding.
    needs_fractions = game.objective.playable is not None and policy.num_steps < 500
    values, gaps = (exact.evaluate if needs_fractions else naive_evaluation)(game, policy, concept)[:2]
    certificate, eps = mg.certify(game, policy, concept), game.objective.default_eps
    checks = {
        "certified values": abs(certificate.values - values) <= eps,
        "certified gaps": abs(certificate.gaps - gaps) <= eps / 20 + 1e-14 * abs(gaps),
    }
    if solution is not None:
        checks["gap within the bound"] = gaps <= solution.bounds + eps / 100
        checks["bound within eps"] = solution.bounds <= eps
        checks["solution's values"] = abs(solution.values - values) <= eps
    return [name for name, holds in checks.items() if not holds.all()]


def exact_faults(game, policy, concept, solution=None):
    """Six digits of each state's own size. A state that pays nothing is held to the least reward of the game."""
    values, gaps, sizes = exact.evaluate(game, policy, concept)
    rewards = abs(np.vstack([layer.rewards for layer in game.layers]))
    allowed = 1e-6 * np.maximum(sizes, rewards.min(axis=0, where=rewards > 0, initial=1e300))
    certificate = mg.certify(game, policy, concept)
    checks = {
        "certified values": abs(certificate.values - values) <= allowed / 20,
        "certified gaps": abs(certificate.gaps - gaps) <= allowed / 20 + 1e-8 * abs(gaps),
        "verdict": np.array(not certificate.verdict().holds or (gaps <= 1.1 * allowed).all()),
    }
    if solution is not None:
        checks["six digits of gap"] = gaps <= allowed
        checks["gap within the bound"] = gaps <= solution.bounds + allowed / 1e4
        checks["bound within eps"] = solution.bounds <= solution.eps
        checks["solution's values"] = abs(solution.values - values) <= allowed
        checks["solution's verdict"] = np.array(mg.report.verdict(solution).holds)
    return [name for name, holds in checks.items() if not holds.all()]


def trial(seed):
    """(the method, the kind of game, one of OUTCOMES, a description of any fault)"""
    rng = np.random.default_rng(seed)
    game, kind, check = draw_game(rng), "ordinary", faults
    if seed % 2:
        # A cut policy has thousands of steps at higher discounts, which is too many for fractions.
        game = game.replace(discount=np.where(game.discount < 1, np.minimum(game.discount, 0.9), 1))
        kind, check = pick(rng, WIDENINGS), exact_faults
        # Without a discount, a penalty in the absorbing state would make values infinite.
        game = widened(
            game, seed, "state" if kind in ("joint", "penalty") and isinstance(game.objective, TotalReward) else kind
        )
    options, outcome = draw_options(rng, game), "solved"
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", mg.AccuracyWarning)
            solution = mg.solve(game, threads=1, **options)
    except mg.NotConverged as error:
        solution, outcome = error.solution, "not selected" if "not a selected one" in str(error) else "not converged"
    found = check(game, solution.policy, options["concept"], solution if outcome == "solved" else None)
    found += check(game, random_policy(seed, game, pick(rng, POLICY_KINDS), 2), pick(rng, ["cce", "ce"]))
    if options.get("stationary") and outcome == "solved" and not solution.policy.is_stationary:
        found.append("stationarity")
    outcome = "wrong" if found else "warned" if caught and outcome == "solved" else outcome
    method = f"{options['method']}, on request" if "method" in options else solution.method
    return method, kind, outcome, f"seed {seed}: {outcome} {', '.join(found)}: {kind} {game!r} {options}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=20_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int)
    arguments = parser.parse_args()
    counts = defaultdict(Counter)
    with multiprocessing.Pool(arguments.processes) as pool:
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.games)
        for method, kind, outcome, description in pool.imap_unordered(trial, seeds, 10):
            counts[method][outcome] += 1
            counts[f"all {kind} games"][outcome] += 1
            if outcome in OUTCOMES[3:]:
                print(description, flush=True)
    for method, count in sorted(counts.items()):
        print(f"{method}: " + ", ".join(f"{count[outcome]:,} {outcome}" for outcome in OUTCOMES))
    return any(count["wrong"] for count in counts.values())


if __name__ == "__main__":
    sys.exit(main())
