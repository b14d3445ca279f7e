"""What the scaling suite times. Each group yields (name, work) for inputs of a given size."""

import io
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import markovgames as mg
from benchmarks.workloads import random_game, random_rows
from markovgames import analysis, equilibria, hardness, interop, report
from markovgames.cli.main import run as run_command

SHAPE = (3, 4)


def sample(seed, states, shape=SHAPE, family="competitive", **timing):
    return random_game(np.random.default_rng(seed), states, shape, 4, family, **(timing or {"discount": 0.9}))


def constructors(seed, states, folder):
    arrays, game = random_rows(np.random.default_rng(seed), states, SHAPE, 4), sample(seed, states)
    moves, policy = game.transitions.tocoo(), mg.Policy.uniform(game)

    def step(state, actions):
        return actions, {(state + 1) % states: 0.5, state * (2 + actions[0]) % states: 0.5}

    def batch(states_, actions):
        return actions, np.column_stack([states_ + 1, states_ * (2 + actions[:, 0])]) % states, [0.5, 0.5]

    outcomes = game.actions, moves.row, moves.col, moves.data, game.rewards[moves.row]
    dense = sample(seed, int((50 * states) ** 0.5))
    tables = dense.rewards.reshape(-1, *SHAPE, 2), dense.transitions.toarray().reshape(dense.num_states, *SHAPE, -1)
    yield "Game.from_rows", partial(mg.Game.from_rows, *arrays, discount=0.9)
    yield "Game.from_outcomes", partial(mg.Game.from_outcomes, *outcomes, discount=0.9)
    yield "Game.from_arrays", partial(mg.Game.from_arrays, np.moveaxis(tables[0], -1, 1), tables[1], discount=0.9)
    yield "Game.from_steps", partial(mg.Game.from_steps, [game, sample(seed + 1, states)] * 5)
    yield "Game.from_function", partial(mg.Game.from_function, 0, SHAPE, step, discount=0.9, terminating=True)
    yield "Game.from_function, batched", partial(mg.Game.from_function, 0, SHAPE, batch, discount=0.9, batched=True)
    yield "games.random_game", partial(mg.games.random_game, states=states)
    strategies = [[np.ones(3) / 3, np.ones(4) / 4]] * states
    yield "Policy.product", partial(mg.Policy.product, game, strategies)
    yield "Policy.mixture", partial(mg.Policy.mixture, game, [0.5, 0.5], [strategies] * 2)
    yield "Policy.correlated", partial(mg.Policy.correlated, game, np.full(game.num_rows, 1 / 12))
    yield "Policy.pure", partial(mg.Policy.pure, game, game.actions - 1)
    yield "policy.to_frame", policy.to_frame
    yield "policy.marginal_frame", policy.marginal_frame
    q_tables = [np.random.default_rng(seed).random((states, count)) for count in SHAPE]
    yield "interop.policy_from_q", partial(interop.policy_from_q, game, q_tables, play="greedy")
    mdp = sample(seed, states, (4,))
    pairs = mdp.rewards[:, 0], mdp.transitions, 0.9, *np.divmod(np.arange(mdp.num_rows), 4)
    yield "interop.from_quantecon", partial(interop.from_quantecon, *pairs)
    by_action = [mdp.transitions[action::4] for action in range(4)], mdp.rewards.reshape(-1, 4), 0.9
    yield "interop.from_mdptoolbox", partial(interop.from_mdptoolbox, *by_action)


def files(seed, states, folder):
    game = sample(seed, states)
    policy = mg.solve(game.replace(horizon=3)).policy
    yield "game.to_frame", game.to_frame
    yield "load a DataFrame", partial(mg.load, game.to_frame())
    for suffix in ("zip", "csv", "dta", "xlsx"):
        if suffix == "xlsx":
            game = sample(seed, states // 10)
            policy = mg.solve(game.replace(horizon=3)).policy
        remark = " (a tenth of the size)" * (suffix == "xlsx")
        for kind, thing, read in (("game", game, mg.load), ("policy", policy, partial(mg.load_policy, game=game))):
            yield f"save a {kind} as .{suffix}{remark}", partial(thing.save, folder / f"{kind}.{suffix}")
            yield f"load a {kind} from .{suffix}{remark}", partial(read, folder / f"{kind}.{suffix}")
    matrix = sample(seed, 1, (states // 10, 120), horizon=1)
    yield "save .nfg", partial(matrix.save, folder / "game.nfg")
    yield "load .nfg", partial(mg.load, folder / "game.nfg")


def solvers(seed, states, folder):
    game, finite = sample(seed, states), sample(seed, states, horizon=10)
    for concept in ("cce", "ce"):
        for select in ("welfare", "egalitarian", "gini"):
            yield f"solve {concept}, {select}, horizon 10", partial(mg.solve, finite, concept, select=select)
    yield "solve nash, horizon 10", partial(mg.solve, finite, "nash")
    yield "solve cce, discounted", partial(mg.solve, game)
    yield "solve an MDP", partial(mg.solve, sample(seed, states, (12,)))
    yield "solve zero-sum", partial(mg.solve, sample(seed, states, family="zero-sum"))
    for name, subject, policy in (("horizon 10", finite, mg.solve(finite).policy), ("discounted", game, None)):
        policy = policy or mg.Policy.uniform(game)
        for concept in ("cce", "ce"):
            yield f"certify {concept}, {name}", partial(mg.certify, subject, policy, concept)
        certificate = mg.certify(subject, policy)
        yield f"occupancy, {name}", certificate.occupancy
        yield f"certify with a deviation, {name}", lambda: mg.certify(subject, policy).deviation(0).policy  # noqa: B023


def stationary(seed, states, folder):
    game = sample(seed, states, family="random")
    yield "solve nash, stationary", partial(mg.solve, game, "nash", stationary=True)
    yield "solve cce, stationary", partial(mg.solve, game, stationary=True)
    yield (
        "equilibria.follow, 3 values",
        partial(equilibria.follow, lambda d: game.replace(discount=d), [0.8, 0.81, 0.82]),
    )
    yield "equilibria.with_shocks", partial(equilibria.with_shocks, game, 0.2)
    yield "equilibria.symmetric", partial(equilibria.symmetric, mg.games.oligopoly(levels=int(states**0.5)))
    yield (
        "solve by mip",
        partial(mg.solve, mg.games.random_game(states=states, turn_based=True, seed=seed), method="mip"),
    )


def paths(seed, states, folder):
    game = sample(seed, states, family="random")
    for method in ("newton", "tracing", "logit"):
        yield f"solve by {method}", partial(mg.solve, game, "nash", method=method)
    yield "equilibria.search, 2 priors", partial(equilibria.search, game, 2)
    yield "equilibria.logit", partial(equilibria.logit, game, 10)


def analyses(seed, states, folder):
    game = sample(seed, states, family="zero-sum")
    policy = mg.solve(game).policy
    yield "long_run_distribution", partial(analysis.long_run_distribution, game, policy)
    yield "long_run_mean", partial(analysis.long_run_mean, game, policy, game.rewards)
    yield "discounted_mean of a function", partial(analysis.discounted_mean, game, policy, lambda state, actions: state)
    yield "deviation_path, 20 steps", partial(analysis.deviation_path, game, policy, 0, 1, 20)
    yield "simulate, 100 steps a state", partial(mg.simulate, game, policy, 100, episodes=states)


def learners(seed, episodes, folder):
    game, mdp = sample(seed, 30, horizon=6), sample(seed, 30, (5,), horizon=6)
    for method, kind in mg.learning.METHODS.items():
        yield f"learn by {method}", partial(mg.learn, mdp if kind.for_several else game, method, episodes=episodes)
    policy, history = (mg.learn(game, method, episodes=episodes).policy for method in ("probing", "v-learning"))
    yield "learning.compress", partial(mg.learning.compress, policy, 16)
    yield "learning.estimate_gap", partial(mg.learning.estimate_gap, game, policy, episodes=episodes)
    yield "simulate a HistoryPolicy", partial(mg.simulate, game, history, episodes=episodes // 10)
    yield (
        "learn by Python agents (a hundredth)",
        partial(mg.learn, game, mg.learning.make_agent, episodes=episodes // 100),
    )


def learners_by_states(seed, states, folder):
    game = sample(seed, states, horizon=6)
    for method in ("probing", "spocmar", "v-learning", "independent-q", "nash-vi", "correlated-q"):
        yield f"learn by {method}, 50,000 episodes", partial(mg.learn, game, method, episodes=50_000)


def pictures(seed, states, folder):
    game = sample(seed, states, horizon=10)
    solution, failing = mg.solve(game), mg.certify(game, mg.Policy.uniform(game))

    def draw(plot):
        plot(solution, ax=Figure().add_subplot()).figure.savefig(io.BytesIO())

    for name in ("policy", "joint", "values", "gaps", "occupancy", "graph"):
        yield f"plot_{name}", partial(draw, getattr(report, f"plot_{name}"))
    yield "print a solution", solution.__str__
    yield "verdict on a failing policy", lambda: str(report.verdict(failing))
    yield "render_page", partial(report.render_page, solution)


def circuits(seed, gates, folder):
    circuit = hardness.random_circuit(gates, seed=seed)
    compiled = hardness.compile_circuit(circuit)
    policy = mg.Policy.uniform(compiled.game)
    yield "decode and check a circuit", lambda: circuit.errors(compiled.decode(policy))
    yield "hardness.well_supported", partial(hardness.well_supported, compiled.game, policy)
    yield (
        "hardness.compile_bimatrix",
        partial(hardness.compile_bimatrix, np.random.default_rng(seed).random((2, gates // 20, 20))),
    )


def commands(seed, states, folder):
    """In this process, so without the time to import."""
    game, policy = folder / "game.csv", folder / "policy.zip"
    sample(seed, states, family="zero-sum").save(game)

    def command(*arguments):
        assert run_command(list(map(str, arguments))) == 0

    yield "command: info", partial(command, "info", game)
    yield "command: solve", partial(command, "solve", game, "--out", policy)
    yield "command: solve --json", partial(command, "solve", game, "--json")
    yield "command: certify", partial(command, "certify", game, policy)
    yield "command: convert", partial(command, "convert", game, folder / "game.zip")
    yield "command: analyze", partial(command, "analyze", game, policy)
    yield (
        "command: simulate",
        partial(command, "simulate", game, policy, "--steps", 10 * states, "--out", folder / "p.csv"),
    )
    yield "command: report", partial(command, "report", game, policy, "--out", folder / "page.html")


def sweeps(seed, runs, folder):
    grid, calls = {"seed": range(runs)}, iter(range(10**9))
    yield "sweep of tiny runs, stored", lambda: mg.sweep("chicken", "solve", grid, out=folder / f"{runs}-{next(calls)}")
    yield "sweep that is already done", partial(mg.sweep, "chicken", "solve", grid, out=folder / f"{runs}-0")


GROUPS = [
    (constructors, "states", 5_000),
    (files, "states", 3_000),
    (solvers, "states", 3_000),
    (stationary, "states", 40),
    (paths, "states", 10),
    (analyses, "states", 5_000),
    (learners, "episodes", 100_000),
    (learners_by_states, "states", 200),
    (pictures, "states", 10_000),
    (circuits, "gates", 5_000),
    (commands, "states", 5_000),
    (sweeps, "runs", 200),
]
