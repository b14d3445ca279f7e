"""Estimating a game from a panel, against SciPy's BFGS around `with_shocks`; then a long panel, and a large game."""

import time
import tracemalloc
from functools import partial
from itertools import product

import numpy as np
from scipy.optimize import minimize

import markovgames as mg
from benchmarks.measure import duration, header, ratio, row, summary, timed


def bfgs(actions, transitions, discount, features, counts):
    """The mean log-likelihood's maximum, from 0.1 for each parameter, with differences for the gradient."""

    def loss(params):
        game = mg.Game.from_rows(actions, np.tensordot(params, features, 1), transitions, discount=discount)
        return -counts @ np.log(mg.equilibria.with_shocks(game).policy.marginals()) / counts.sum()

    return minimize(loss, np.full(len(features), 0.1), method="BFGS").x


def steady_panel(game, seed, markets, steps=1):
    policy = mg.equilibria.with_shocks(game).policy
    start = mg.analysis.long_run_distribution(game, policy)
    return mg.simulate(game, policy, steps, episodes=markets, start=start, seed=seed)


def arrays_for_bfgs(game, panel):
    entries = [game.spaces.entries_of_rows(player)[panel["row"]] for player in range(game.num_players)]
    counts = np.bincount(np.concatenate(entries), minlength=game.spaces.action_starts[-1])
    return game.actions, game.transitions, game.discount, np.array(list(game.features.values())), counts


def ladder(levels=100):
    """Two firms may each invest to climb a level, and each may slip one. There are levels² states."""

    def step(states, actions):
        moves = np.array(list(product((-1, 0, 1), repeat=2)))
        chances = np.where(actions[..., None], [0.1, 0.4, 0.5], [0.4, 0.6, 0.0])
        both = (chances[:, 0, :, None] * chances[:, 1, None]).reshape(-1, 9)
        return np.zeros(actions.shape), (states[:, None] + moves).clip(0, levels - 1), both

    game = mg.Game.from_function(list(product(range(levels), repeat=2)), [2, 2], step, discount=0.95, batched=True)
    own, invests = np.array(game.states).repeat(4, axis=0), np.tile(list(product((0, 1), repeat=2)), (levels**2, 1))
    features = {"level": np.log1p(own), "lead": np.tanh((own - own[:, ::-1]) / 10), "cost": -1.0 * invests}
    params = {"level": 2.0, "lead": 1.0, "cost": 1.0}
    rewards = sum(params[name] * features[name] for name in params)
    truth = mg.Game.from_rows(game.actions, rewards, game.transitions, discount=0.95, states=game.states)
    return game, features, params, mg.equilibria.with_shocks(truth).policy


def worst_z(fit, params):
    return max(abs(fit.params[name] - value) / fit.standard_errors[name] for name, value in params.items())


def run(seed):
    speeds = []
    header("competition", "BFGS", "its distance from the maximum", "EPL", "speed-up", "two-step", "NFXP")
    for competition in (1, 2.5, 4):
        game = mg.games.entry_exit(competition=competition)
        fit_by = partial(mg.estimate, game, game.features, panel := steady_panel(game, seed, 1600))
        (ours, fit), (two_step, _), (nested, check) = (timed(partial(fit_by, m)) for m in ("epl", "two-step", "nfxp"))
        assert abs(fit.params - check.params).max() < 1e-5
        theirs, params = timed(partial(bfgs, *arrays_for_bfgs(game, panel)), warm_up=False)
        speeds.append(theirs / ours)
        distance = f"{abs(params - fit.params).max():.0e}"
        row(
            competition,
            duration(theirs),
            distance,
            duration(ours),
            ratio(speeds[-1]),
            *map(duration, (two_step, nested)),
        )
    print()
    summary("entry_exit, 1,600 markets", speeds)

    panel = steady_panel(game, seed, 100_000, 100)
    for cluster in (None, "episode"):
        seconds, fit = timed(partial(mg.estimate, game, game.features, panel, cluster=cluster), warm_up=False)
        assert worst_z(fit, game.params) < 5
        print(f"- {len(panel):,} lines{', clustered' if cluster else ''}: {duration(seconds)}")

    game, features, params, policy = ladder()
    panel = mg.simulate(game, policy, 20, episodes=10_000, seed=seed)
    tracemalloc.start()
    started, fit = time.perf_counter(), mg.estimate(game, features, panel)
    seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert worst_z(fit, params) < 5 and peak < 8 * game.num_states**2 / 4
    print(f"- {game.num_states:,} states, {len(panel):,} lines: {duration(seconds)}, arrays of {peak / 1e6:.0f} MB")
