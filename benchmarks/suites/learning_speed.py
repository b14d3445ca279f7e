"""Steps per second against OpenSpiel's tabular Q-learner, and how time and memory grow with the players.

Our times are of the whole call to `learn`, with the building of the policy, and its certificate where there is a table.
"""

import time
import tracemalloc
from functools import partial

import numpy as np
from open_spiel.python import rl_environment
from open_spiel.python.algorithms.tabular_qlearner import QLearner

import markovgames as mg
from benchmarks.learning_games import FAMILIES
from benchmarks.measure import duration, header, ratio, row, timed
from markovgames.runtime.memory import format_bytes

METHODS = ["probing", "spocmar", "independent-q", "v-learning", "nash-vi", "correlated-q"]


def run(seed):
    theirs = _openspiel_speed(seed)
    print(f"OpenSpiel's two Q-learners on its markov_soccer: {theirs:,.0f} steps a second\n")
    soccer = mg.interop.from_openspiel("markov_soccer", discount=0.9)
    header("method", "markov_soccer, steps a second", "ratio", "game A, steps a second", "ratio")
    for method in METHODS:
        cells = []
        for game, episodes in ((soccer, 300_000), (FAMILIES["A"](seed), 1_000_000)):
            if game is soccer and method not in METHODS[:3]:  # their plans or bounds, not their steps, take the time
                cells += ["–", "–"]
                continue
            mg.learn(game, method, episodes=1000)
            seconds, result = timed(partial(mg.learn, game, method, episodes=episodes, seed=seed), warm_up=False)
            assert result.gap < mg.certify(game, mg.Policy.uniform(game)).gap or game is soccer
            cells += [f"{result.steps / seconds:,.0f}", ratio(result.steps / seconds / theirs)]
        row(method, *cells)

    print("\nThe congestion simulator, 20,000 episodes\n")
    header("players", "probing: a step", "memory", "spocmar: a step", "memory", "nash-vi: a step", "memory")
    for players in (2, 4, 6, 8, 9, 16, 32, 64):
        simulator, cells = mg.games.congestion_simulator(players=players), []
        for method in ("probing", "spocmar", "nash-vi"):
            work = partial(mg.learn, simulator, method, episodes=20_000, seed=seed, gap_episodes=0)
            if method == "nash-vi" and players > 9:
                cells += ["–", f"{20 * 3.0**players:.0e} rows"]
                continue
            memory = _peak_memory(work)
            seconds, result = timed(work, warm_up=False)
            cells += [duration(seconds / result.steps), format_bytes(memory)]
        row(players, *cells)


def _peak_memory(work):
    work(episodes=100)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _openspiel_speed(seed, seconds=3.0):
    np.random.seed(seed)  # noqa: NPY002 (OpenSpiel's learners draw from the global generator)
    environment = rl_environment.Environment("markov_soccer")
    agents = [QLearner(player, environment.action_spec()["num_actions"], discount_factor=0.9) for player in range(2)]
    steps, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        seen = environment.reset()
        while not seen.last():
            seen = environment.step([agent.step(seen).action for agent in agents])
            steps += 1
        for agent in agents:
            agent.step(seen)
    return steps / (time.perf_counter() - started)
