"""Textbook and published values, and the cases that defeat plain iteration."""

import numpy as np
import pytest
from scipy import sparse

import markovgames as mg

pytestmark = pytest.mark.filterwarnings("error")
approx = pytest.approx


def mdp(table, start, **options):
    """`table[state][action]` is (reward, next state or distribution)."""
    return mg.Game.from_function(start, lambda s: [list(table[s])], lambda s, a: table[s][a[0]], **options)


def proved(game, *arguments, **options):
    solution = mg.solve(game, *arguments, **options)
    assert solution.is_within_eps and solution.values == approx(solution.certificate.values, rel=1e-6, abs=1e-12)
    return solution


def slippery(size, ahead, holes=None):
    """A walk to the far corner, which pays 1 if there are `holes` and else costs 1 a step."""
    x, y = np.divmod(np.arange(size**2).repeat(4), size)
    moves, turn = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)]), np.tile(np.arange(4), size**2)
    targets = [
        (x + dx).clip(0, size - 1) * size + (y + dy).clip(0, size - 1)
        for dx, dy in (moves[(turn + k) % 4].T for k in (0, 1, 3))
    ]
    is_goal = x * size + y == size**2 - 1
    goes_on = ~is_goal & (True if holes is None else ~holes.repeat(4))
    chances = np.outer([ahead, (1 - ahead) / 2, (1 - ahead) / 2], goes_on).ravel()
    moves = sparse.csr_array((chances, (np.tile(np.arange(len(x)), 3), np.concatenate(targets))))
    rewards = -1.0 * goes_on if holes is None else 1.0 * is_goal
    return mg.Game.from_rows(np.full((size**2, 1), 4), rewards, moves, terminating=True)


def iterated(game, sweeps):
    values = np.zeros(game.num_states)
    for _ in range(sweeps):
        values = np.maximum.reduceat(game.rewards[:, 0] + game.transitions @ values, game.spaces.row_starts[:-1])
    return values


def ladder(rungs, players, prize, falls_to):
    """A climb succeeds with 0.1 or 0.2. A fall leads to the state `falls_to`, or ends play."""
    moves, rewards = np.zeros((rungs + 2, 2, rungs + 2)), np.zeros((rungs + 2, 2, players))
    for rung in range(rungs):
        moves[rung, :, rung + 1] = 0.1, 0.2
        if falls_to is not None:
            moves[rung, :, falls_to] += 0.9, 0.8
    rewards[rungs] = [prize, -prize][:players]
    actions, start = [[2, 1][:players]] * (rungs + 2), np.eye(rungs + 2)[0]
    tables = rewards.reshape(-1, players), moves.reshape(-1, rungs + 2)
    return mg.Game.from_rows(actions, *tables, terminating=True, initial=start)


@pytest.mark.parametrize("players", [1, 2])
@pytest.mark.parametrize(("prize", "value"), [(1, 0.2**60), (-1, -(0.1**60))])
@pytest.mark.parametrize("falls_to", [None, -1])
def test_tiny_chances_keep_their_digits_where_play_ends_soon(players, prize, value, falls_to):
    game = ladder(60, players, prize, falls_to)
    solution = mg.solve(game)
    assert solution.game is game and solution.is_within_eps
    assert [solution.value[0], mg.certify(game, solution.policy).value[0]] == approx([value] * 2, rel=1e-6, abs=0)
    assert str(solution.summary(1)).count(f"{value:.7g}") >= 2


@pytest.mark.parametrize("seed", range(4))
def test_a_lake_is_worth_exactly_1_where_the_goal_is_sure(seed):
    holes = np.random.default_rng(seed).random(144) < 0.06
    holes[-1] = False
    game = slippery(12, 0.6, holes)
    steps, sure = game.transitions.toarray().reshape(144, 4, 144) > 0, ~holes
    for _ in range(144):
        is_safe, found = ~steps[:, :, ~sure].any(axis=2), np.arange(144) == 143
        for _ in range(30):
            found = found | (is_safe & steps[:, :, found].any(axis=2)).any(axis=1)
        sure = found
    solution = proved(game)
    assert solution.proved and sure.sum() > 10 and (solution.values[sure, 0] == 1).all()


def test_the_gambler_never_stakes_nothing():
    solution = proved(mg.games.gambler())
    assert solution.values[[20, 25, 50, 75], 0] == approx([64 / 589, 4 / 25, 2 / 5, 16 / 25])
    assert all(solution.policy.marginal(capital, 0)[0] == 0 for capital in range(1, 100))
    timid = mg.certify(solution.game, mg.Policy.pure(solution.game, np.zeros((101, 1), int)))
    assert timid.value[0] == 0 and timid.gap == approx(0.4) and "it plays" in str(timid.verdict())


def test_russell_and_norvigs_grid():
    def step(cell, action):
        if cell in ((4, 3), (4, 2)):
            return 1 if cell == (4, 3) else -1, None
        (dx, dy), chances = action[0], {}
        for (x, y), chance in (((dx, dy), 0.8), ((dy, dx), 0.1), ((-dy, -dx), 0.1)):
            to = cell[0] + x, cell[1] + y
            to = to if 1 <= to[0] <= 4 and 1 <= to[1] <= 3 and to != (2, 2) else cell
            chances[to] = chances.get(to, 0) + chance
        return -0.04, chances

    game = mg.Game.from_function((1, 1), [[(0, 1), (1, 0), (0, -1), (-1, 0)]], step)
    values = proved(game).values[[game.states.index(cell) for cell in ((1, 1), (3, 3), (4, 1))], 0]
    assert values == approx([4119 / 5840, 67 / 73, 3823 / 9855])


@pytest.mark.parametrize(("name", "value"), [("FrozenLake-v1", 14 / 17), ("CliffWalking-v1", -13), ("Taxi-v4", 7.93)])
def test_gymnasiums_toy_games(name, value):
    pytest.importorskip("gymnasium")
    assert proved(mg.interop.from_gymnasium(name).replace(horizon=None, discount=1)).value[0] == approx(value)


@pytest.mark.compiled
def test_pig_against_iteration_on_its_rules():
    goal, wins = 12, {}
    states = [(i, j, k) for i in range(goal) for j in range(goal) for k in range(goal - i)][::-1]
    for _ in range(40):
        for i, j, k in states:
            rolls = sum(1 if i + k + face >= goal else wins.get((i, j, k + face), 0) for face in range(2, 7))
            wins[i, j, k] = max((rolls + 1 - wins.get((j, i, 0), 0)) / 6, (k > 0) * (1 - wins.get((j, i + k, 0), 0)))
    game = mg.games.pig(goal=goal)
    assert proved(game).value[0] == approx(wins[0, 0, 0])
    ends = 1 - game.transitions.sum(axis=1)
    prizes = np.stack([game.rewards[:, 0], np.where(ends > 1e-9, ends - game.rewards[:, 0], 0).round(15)], axis=1)
    shared = proved(mg.Game.from_rows(game.actions, prizes, game.transitions, terminating=True, initial=game.initial))
    assert shared.method == "strategy-iteration" and shared.value == approx([wins[0, 0, 0], 1 - wins[0, 0, 0]])


@pytest.mark.parametrize("size", [20, 100, 300])
def test_haddad_and_monmeges_chain(size):
    def step(x, _):
        if abs(x) == size:
            return x < 0, None
        return 0, {-1: 0.7, 1: 0.3} if x == 0 else {x + (1 if x > 0 else -1): 0.5, 0: 0.5}

    assert proved(mg.Game.from_function(0, [1], step)).value[0] == approx(0.7, rel=1e-9)


def test_a_tie_that_is_met_a_billion_times_leaves_fewer_digits():
    def step(x, _):
        if abs(x) == 32:
            return x < 0, None
        return 0, {-1: 0.7, 1: 0.3} if x == 0 else {x + (1 if x > 0 else -1): 0.5, 0: 0.5}

    with pytest.warns(mg.AccuracyWarning, match="proves only [345] digits"):
        assert mg.solve(mg.Game.from_function(0, lambda x: [1 + (x == 0)], step)).value[0] == approx(0.7)


def test_what_floating_point_cannot_prove_is_refused():
    def step(x, actions):
        if abs(x) == 100:
            return x < 0, None
        left = (0.6, 0.7)[actions[0]]
        return 0, {-1: left, 1: 1 - left} if x == 0 else {x + (1 if x > 0 else -1): 0.5, 0: 0.5}

    with pytest.raises(mg.NotConverged, match="floating point bounds the gap") as failure:
        mg.solve(mg.Game.from_function(0, lambda x: [1 + (x == 0)], step))
    certificate = failure.value.solution.certificate
    assert certificate.gap_kind == "estimate" and certificate.bounds[0, 0] >= 0.7 - certificate.value[0]


@pytest.mark.parametrize("chance", [1e-9, 1e-13, 1e-20, 1e-200])
def test_a_tiny_chance_that_can_be_repeated_is_a_certainty(chance):
    table = {
        "a": {"leave": (0.5, None), "on": (0, "b")},
        "b": {"leave": (0.5, None), "try": (0, {"a": 1 - chance, "won": chance})},
        "won": {"collect": (1, None)},
    }
    game = mdp(table, "a")
    assert proved(game).value[0] == approx(1)
    assert mg.certify(game, mg.Policy.pure(game, np.zeros((3, 1), int))).gap == approx(0.5)


def test_tiny_values_keep_their_digits():
    game = mg.Game.from_function(
        1, [[0.05, 0.1]], lambda x, a: (x == 200, None) if x in (0, 200) else (0, {x + 1: a[0], x - 1: 1 - a[0]})
    )
    assert proved(game).value[0] == approx(8 / (9.0**200 - 1), rel=1e-6, abs=0)


@pytest.mark.compiled
@pytest.mark.parametrize("ahead", [0.8, 0.4])
def test_grids_that_fill_in(ahead):
    game = slippery(45, ahead)
    assert proved(game).values[:, 0] == approx(iterated(game, 1500), rel=1e-6)


@pytest.mark.compiled
@pytest.mark.parametrize("seed", range(3))
def test_lakes_on_which_tied_moves_can_linger_almost_for_ever(seed):
    game = slippery(50, 0.6, np.random.default_rng(seed).random(2500) < 1 / 9)
    assert (proved(game).values[:, 0] >= iterated(game, 3000) * (1 - 1e-6)).all()


@pytest.mark.compiled
def test_a_random_mdp_with_rewards_of_both_signs():
    rng, states = np.random.default_rng(0), 3000
    places = np.arange(2 * states).repeat(4), rng.integers(states, size=8 * states)
    moves = sparse.csr_array((np.full(8 * states, 0.2475), places))
    moves = sparse.diags_array(np.append(1 / 0.99, np.ones(2 * states - 1))) @ moves
    game = mg.Game.from_rows(np.full((states, 1), 2), rng.normal(size=2 * states), moves, terminating=True)
    assert proved(game).values[:, 0] == approx(iterated(game, 2500), rel=1e-6)


def test_infinite_values_are_reported_and_undefined_ones_refused():
    table = {
        "start": {"pit": (9, "pit"), "end": (1, None)},
        "pit": {"struggle": (-1, "pit")},
        "well": {"draw": (2, "home"), "end": (5, None)},
        "home": {"back": (-1, "well")},
    }
    assert proved(mdp(table, ["start", "pit", "well"])).values[:, 0].tolist() == [1, -np.inf, np.inf, np.inf]
    assert mg.solve(mdp(table, "start")).value[0] == 1
    with pytest.raises(mg.InvalidGame, match="cycle through states well, home, whose rewards are not all 0 but"):
        mg.solve(mdp(table | {"home": {"back": (-2, "well")}}, "well"))
    with pytest.raises(mg.InvalidGame, match=r"gain without end .* well, home and lose without end .* state pit"):
        mg.solve(mdp(table | {"start": {"toss": (0, {"pit": 0.5, "well": 0.5})}}, "start"))


def test_everetts_game_has_only_nearly_optimal_strategies():
    game = mg.Game.from_rows([[2, 2]], [[0, 0], [1, -1], [1, -1], [0, 0]], [[1], [0], [0], [0]], terminating=True)
    assert proved(game, "nash").value[0] == approx(1, rel=1e-6)
    for miss, secured in ((0.01, 0.99), (0, 0)):
        policy = mg.Policy.product(game, [[[1 - miss, miss], [0.5, 0.5]]])
        assert mg.certify(game, policy).value_interval == approx((secured, 1))


def test_gain_and_bias_with_periods_and_several_classes():
    cycle = proved(mg.Game.from_rows([[1], [1]], [1, 0], [[0, 1], [1, 0]], objective="average"))
    assert cycle.values.ravel() == approx([0.5, 0.5]) and cycle.bias.ravel() == approx([0.25, -0.25])
    table = {
        "A": {"stay": (3, "A"), "go": (100, "B")},
        "B": {"stay": (0, "B"), "go": (1, "C")},
        "C": {"stay": (2, "C")},
    }
    solution = proved(mdp(table, "A", objective="average"))
    assert solution.values.ravel() == approx([3, 2, 2]) and solution.bias.ravel() == approx([0, -1, 0])


@pytest.mark.parametrize(
    "game",
    [
        mg.games.river_swim(states=600),
        mg.games.forest(states=30),
        mg.games.nosde(),
        mg.games.river_swim(),
        mg.games.random_game(seed=1),
    ],
    ids=repr,
)
def test_the_gain_is_the_long_run_mean_and_the_bias_solves_its_equation(game):
    solution = proved(game := game.replace(objective="average"), "nash")
    assert solution.value == approx(mg.analysis.long_run_mean(game, solution.policy, game.rewards), abs=1e-9)
    for state in range(0, game.num_states, 7):
        rows = slice(*game.spaces.row_starts[state : state + 2])
        played = solution.policy.joint(state).ravel() @ solution.certificate.q_values[rows]
        assert played == approx(solution.bias[state], abs=1e-8)


def test_the_big_match_has_no_stationary_answer():
    with pytest.raises(mg.NotConverged, match=r"value lies in \[0, 0.5") as failure:
        mg.solve(game := mg.games.big_match().replace(objective="average"))
    assert failure.value.interval == approx((0, 0.5), abs=1e-6)
    assert failure.value.gap == mg.certify(game, failure.value.solution.policy).perfect_gap >= 0.25


@pytest.mark.parametrize("concept", ["cce", "ce", "nash"])
def test_a_general_sum_game_that_ends_is_its_discounted_twin(concept):
    twin = mg.games.random_game(seed=3, discount=0.75)
    # Every other step is idle, so no row bounds the number of steps alone.
    size = twin.num_states
    moves = sparse.block_array([[None, twin.transitions], [0.75 * sparse.eye_array(size), None]])
    rows = np.vstack([twin.actions, np.ones_like(twin.actions)]), np.vstack([twin.rewards, np.zeros((size, 2))]), moves
    solution = proved(mg.Game.from_rows(*rows, terminating=True), concept, stationary=True)
    policy = mg.Policy.correlated(twin, np.concatenate([solution.policy.joint(state).ravel() for state in range(size)]))
    certificate = mg.certify(twin, policy, concept)
    assert certificate.perfect_gap < 1e-5 and certificate.values == approx(solution.values[:size])
    assert proved(solution.game, concept).certificate.perfect_gap < 1e-5


def test_a_policy_that_changes_with_the_step():
    game = mdp({"s": {"wait": (0, "s"), "earn": (1, "s"), "end": (5, None)}}, "s")
    certificate = mg.certify(game, mg.Policy.pure(game, [[[1]], [[1]], [[2]]]))
    assert (certificate.value[0], certificate.gap) == (7, np.inf)
    average = mg.certify(game.replace(objective="average"), mg.Policy.pure(game, [[[1]], [[1]], [[0]]]))
    assert (average.value[0], average.gap, average.bias[0, 0]) == (0, 1, 2)


@pytest.mark.parametrize(
    "game", [mg.games.gambler(), mg.games.pig(goal=10), mg.games.random_game().replace(objective="average")], ids=repr
)
def test_a_time_limit_leaves_a_policy_and_its_gap(game):
    with pytest.raises(mg.NotConverged, match="time limit") as failure:
        mg.solve(game, time_limit=1e-9)
    assert failure.value.gap > 0
