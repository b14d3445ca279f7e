"""Seeded games and policies for the tests."""

import numpy as np
from hypothesis import strategies as st

import markovgames as mg

FAMILIES = [
    "uniform",
    "tied",
    "zero-sum",
    "tied zero-sum",
    "competitive",
    "near-tied",
    "duplicate",
    "negative",
    "huge",
    "tiny",
    "offset",
]

seeds = st.integers(0, 2**32 - 1)
families = st.sampled_from(FAMILIES)
correlated_concepts = st.sampled_from(["cce", "ce"])


def payoffs(rng, shape, family):
    """(players, each player's actions...)"""
    size = (len(shape), *shape)
    table = rng.integers(0, 3, size).astype(float) if "tied" in family else rng.random(size)
    if family in ("zero-sum", "tied zero-sum", "competitive") and len(shape) > 1:
        table[-1] = -table[:-1].sum(axis=0)
    if family == "competitive":
        table += 0.05 * rng.random(size)
    if family == "near-tied":
        table += 10.0 ** rng.integers(-13, -5) * rng.random(size)
    if family == "duplicate":
        for player, count in enumerate(shape):
            table = table.take(np.arange(count) // 2, axis=player + 1)
    return table * {"huge": 1e9, "tiny": 1e-9}.get(family, 1) + {"negative": -7, "offset": 1e6}.get(family, 0)


def matrix_game(table):
    table = np.asarray(table, dtype=float)
    return mg.Game.from_arrays([table], [np.ones((*table.shape[1:], 1))], horizon=1)


def random_game(
    seed,
    family="uniform",
    *,
    states=None,
    players=None,
    actions=None,
    turn_based=False,
    terminating=False,
    **options,
):
    """Action counts vary by state unless `actions` fixes them."""
    rng = np.random.default_rng(seed)
    states, players = states or rng.integers(1, 6), players or rng.integers(1, 4)
    counts = np.broadcast_to(rng.integers(1, 5, (states, players)) if actions is None else actions, (states, players))
    if turn_based:
        counts = np.where(np.arange(players) == rng.integers(players, size=(states, 1)), counts, 1)
    rewards, transitions = [], []
    for shape in counts:
        rewards.append(payoffs(rng, shape, family))
        moves = np.zeros((np.prod(shape), states))
        for weights in rng.dirichlet([1, 1], len(moves)).T if family != "tied" else [1.0]:
            moves[np.arange(len(moves)), rng.integers(states, size=len(moves))] += weights
        if terminating:
            moves *= rng.choice([0, 0.5, 1, 1], (len(moves), 1))
        transitions.append(moves.reshape(*shape, states))
    return mg.Game.from_arrays(rewards, transitions, terminating=terminating, **options)


def cycling_game():
    """NoSDE, after Zinkevich, Greenwald and Littman (2005). Each state's mover keeps (0) or sends (1)."""
    rewards, moves = [[1, 0], [0, 3], [3, 1], [0, 0]], [[1, 0], [0, 1], [0, 1], [1, 0]]
    return mg.Game.from_rows([[2, 1], [1, 2]], rewards, moves, discount=0.75)


def acyclic_game(seed, players=2):
    """Undiscounted and endless: in a shuffled order, each state leads to later ones, and the last absorbs."""
    rng = np.random.default_rng(seed)
    states = rng.integers(2, 7)
    ranks, counts = rng.permutation(states), rng.integers(1, 4, (states, players))
    rewards, transitions = [], []
    for rank, shape in zip(ranks, counts, strict=True):
        moves = rng.random((*shape, states)) * (ranks >= min(rank + 1, states - 1))
        rewards.append(rng.normal(size=(players, *shape)) * (rank < states - 1))
        transitions.append(moves / moves.sum(axis=-1, keepdims=True))
    return mg.Game.from_arrays(rewards, transitions)


def random_strategies(rng, game):
    return [[rng.dirichlet(np.ones(count)) for count in counts] for counts in game.actions]


def random_policy(seed, game, kind, steps):
    rng = np.random.default_rng(seed)
    if kind == "product":
        return mg.Policy.product(game, [random_strategies(rng, game) for _ in range(steps)])
    if kind == "pure":
        return mg.Policy.pure(game, rng.integers(game.actions, size=(steps, *game.actions.shape)))
    if kind == "mixture":
        components = [[random_strategies(rng, game) for _ in range(steps)] for _ in range(3)]
        return mg.Policy.mixture(game, rng.dirichlet(np.ones(3), (steps, game.num_states)), components)
    table = [
        np.concatenate([sparse_distribution(rng, size) for size in game.actions.prod(axis=1)]) for _ in range(steps)
    ]
    return mg.Policy.correlated(game, table)


def sparse_distribution(rng, size):
    mass = rng.random(size) * (rng.random(size) < 0.5)
    mass[rng.integers(size)] += 0.1
    return mass / mass.sum()


POLICY_KINDS = ["product", "pure", "mixture", "correlated"]
policy_kinds = st.sampled_from(POLICY_KINDS)
timings = st.sampled_from(
    [
        {"horizon": 1},
        {"horizon": 4},
        {"horizon": 3, "discount": 0.9},
        {"discount": 0.0},
        {"discount": 0.6},
        {"discount": 0.8, "terminating": True},
    ]
)


def rebuilt(game, rewards, transitions=None, actions=None):
    actions, transitions = (
        game.actions if actions is None else actions,
        game.transitions if transitions is None else transitions,
    )
    return mg.Game.from_rows(
        actions, rewards, transitions, discount=game.discount, horizon=game.horizon, terminating=True
    )


def dense_tables(game):
    """For each state, rewards (players, actions...) and transitions (actions..., states)."""
    ends = game.spaces.row_starts[1:-1]
    rewards = [
        part.T.reshape(-1, *counts) for part, counts in zip(np.split(game.rewards, ends), game.actions, strict=True)
    ]
    moves = np.split(game.transitions.toarray(), ends)
    return rewards, [part.reshape(*counts, -1) for part, counts in zip(moves, game.actions, strict=True)]


def _from_tables(game, rewards, moves):
    return mg.Game.from_arrays(rewards, moves, discount=game.discount, horizon=game.horizon, terminating=True)


def with_penalised_actions(game, seed, penalty):
    """Some movers get a last action that pays them `penalty` more, and the others the same, 0 or its opposite."""
    rng, (rewards, moves) = np.random.default_rng(seed), dense_tables(game)
    others = rng.choice([1, 0, -1])
    for state in {int(rng.integers(game.num_states)), int(rng.integers(game.num_states))}:
        for player in range(game.num_players):
            if game.actions[state, player] == game.actions[state].max() or (
                not game.spaces.is_turn_based and rng.random() < 0.5
            ):
                extra = rewards[state].take([0], axis=player + 1)
                extra += penalty * np.where(np.arange(game.num_players) == player, 1, others).reshape(
                    -1, *[1] * game.num_players
                )
                rewards[state] = np.concatenate([rewards[state], extra], axis=player + 1)
                moves[state] = np.concatenate([moves[state], moves[state].take([-1], axis=player)], axis=player)
                if game.spaces.is_turn_based:
                    break
    return _from_tables(game, rewards, moves)


def with_unreachable_state(game, seed, size):
    """A last state like one of the others, with rewards `size` times as large, to which only itself leads."""
    rng, (rewards, moves) = np.random.default_rng(seed), dense_tables(game)
    model, staying = (
        rng.integers(game.num_states),
        rng.choice([0, 0.5, 1]) * (game.horizon is not None or game.discount.max() < 1),
    )
    moves = [np.pad(table, [(0, 0)] * game.num_players + [(0, 1)]) for table in moves]
    extra = moves[model] * (1 - staying)
    extra[..., -1] = staying
    return _from_tables(game, [*rewards, rewards[model] * size], [*moves, extra])


def with_a_trap(game, seed, penalty):
    """In one state, the busiest player gets a last action that leads to a new state, which pays `penalty` to all."""
    rng, (rewards, moves) = np.random.default_rng(seed), dense_tables(game)
    state, players = rng.integers(game.num_states), game.num_players
    player = game.actions[state].argmax()
    moves = [np.pad(table, [(0, 0)] * players + [(0, 1)]) for table in moves]
    extra = moves[state].take([0], axis=player) * 0
    extra[..., -1] = 1
    moves[state] = np.concatenate([moves[state], extra], axis=player)
    rewards[state] = np.concatenate([rewards[state], rewards[state].take([0], axis=player + 1)], axis=player + 1)
    shape = (1,) * players
    return _from_tables(
        game, [*rewards, np.full((players, *shape), penalty)], [*moves, np.zeros((*shape, game.num_states + 1))]
    )


def with_mixed_sizes(game, seed, kind):
    """Rewards scaled over up to 24 orders of magnitude by "state" or "row", or with some "joint" actions penalised."""
    rng, rows = np.random.default_rng(seed), game.num_rows
    if kind == "joint":
        return rebuilt(game, game.rewards - 10.0 ** rng.integers(4, 31) * (rng.random((rows, 1)) < 0.2))
    owners = (
        np.repeat(np.arange(game.num_states), np.diff(game.spaces.row_starts)) if kind == "state" else np.arange(rows)
    )
    return rebuilt(game, game.rewards * 10.0 ** (rng.choice([3, 6, 12]) * rng.uniform(-1, 1, (rows, 1)))[owners])


WIDENINGS = ["penalty", "unreachable", "trap", "joint", "state", "row"]


def widened(game, seed, kind):
    """The game with rewards of very different sizes, in one of the ways that people write them."""
    size = 10.0 ** np.random.default_rng(seed).uniform(2, 30) * (abs(game.rewards).max() or 1)
    if kind == "unreachable":
        return with_unreachable_state(game, seed, [size, -size, 1 / size][seed % 3])
    if kind in ("penalty", "trap"):
        return (with_penalised_actions if kind == "penalty" else with_a_trap)(game, seed, -size)
    return with_mixed_sizes(game, seed, kind)
