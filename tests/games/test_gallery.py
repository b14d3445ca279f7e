"""Each game against its rules, written again one row at a time, or against a published value."""

from collections import Counter
from itertools import product
from math import exp, floor, sqrt

import numpy as np
import pytest

import markovgames as mg
from markovgames.games import GALLERY


def rows(game):
    """(state label, action labels, rewards, {next label: probability})"""
    moves, row = game.transitions.tolil(), 0
    for state, label in enumerate(game.states):
        for joint in product(*(game.spaces.menu(state, player) for player in range(game.num_players))):
            successors = {game.states[k]: mass for k, mass in zip(moves.rows[row], moves.data[row], strict=True)}
            yield label, joint, game.rewards[row].tolist(), successors
            row += 1


def assert_follows(game, outcomes):
    """`outcomes(state, actions)` yields (probability, rewards, next state or None)."""
    for state, joint, rewards, successors in rows(game):
        mean, moves = np.zeros(game.num_players), Counter()
        for probability, paid, successor in outcomes(state, joint):
            mean += probability * np.array(paid)
            if probability and successor is not None:
                moves[successor] += probability
        assert moves.keys() == successors.keys(), (state, joint)
        assert max([*abs(mean - rewards), *(abs(moves[k] - successors[k]) for k in moves)]) < 1e-12, (state, joint)


def landings(cells, actions, picture, slip):
    """(probability, each player's cell)"""
    steps = {"north": (-1, 0), "south": (1, 0), "east": (0, 1), "west": (0, -1), "stay": (0, 0)}
    options = []
    for (row, column), action in zip(cells, actions, strict=True):
        down, across = row + steps[action][0], column + steps[action][1]
        is_open = 0 <= down < len(picture) and 0 <= across < len(picture[0]) and picture[down][across] != "#"
        options.append([(1 - slip, (down, across) if is_open else (row, column)), (slip, (row, column))])
    for chosen in product(*options):
        yield np.prod([chance for chance, _ in chosen]), tuple(cell for _, cell in chosen)


@pytest.mark.parametrize("name", GALLERY)
def test_every_game_builds_with_its_defaults_and_describes_itself(name):
    game = GALLERY[name]()
    assert getattr(mg.games, name) is GALLERY[name] and name in mg.games.__all__
    assert isinstance(game, mg.Game | mg.Industry) and GALLERY[name].__doc__.splitlines()[0].endswith(".")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("prisoners_dilemma", 2),
        ("stag_hunt", 8),
        ("chicken", 10.5),
        ("battle_of_the_sexes", 5),
        ("matching_pennies", 0),
        ("rock_paper_scissors", 0),
        ("shapley", 1),
    ],
)
def test_best_welfare_of_the_matrix_games(name, value):
    assert mg.solve(GALLERY[name](), "ce").value.sum() == pytest.approx(value)


def test_calvanos_prices_and_profits():
    game = mg.games.calvano()
    prices = game.spaces.menu(0, 0)
    assert mg.games.calvano_prices() == pytest.approx((1.472927, 1.924981), abs=1e-6)
    assert (len(prices), prices[0], prices[-1], game.discount[0]) == (15, 1.427721, 1.970186, 0.95)
    profits = game.rewards[:225, 0].reshape(15, 15)
    best = profits == profits.max(axis=0)
    assert [prices[own] for own, _ in np.argwhere(best & best.T)] == [1.466469, 1.505216]
    for _, joint, rewards, successors in rows(mg.games.calvano(firms=3, prices=2, cost=0.5)):
        appeal = [exp((2 - price) / 0.25) for price in joint]
        expected = [(price - 0.5) * own / (1 + sum(appeal)) for price, own in zip(joint, appeal, strict=True)]
        assert (rewards, successors) == (pytest.approx(expected, rel=1e-4), {joint: 1})


@pytest.mark.parametrize("memory", [0, 1, 3])
def test_repeated_games_remember_the_last_rounds(memory):
    def outcomes(state, joint):
        history = [*([] if state == "start" else state.split(" > ")), "/".join(joint)]
        paid = {"hh": (3, 3), "hs": (3, 0), "sh": (0, 3), "ss": (4, 4)}[joint[0][0] + joint[1][0]]
        yield 1, paid, " > ".join(history[-memory:]) if memory else "start"

    game = mg.games.repeated("stag_hunt", memory=memory)
    assert (game.num_states, game.initial[0]) == (sum(4**length for length in range(memory + 1)), 1)
    assert_follows(game, outcomes)


@pytest.mark.parametrize(("discount", "gap"), [(0.6, 0), (0.4, 5 + 0.4 / 0.6 - 3 / 0.6)])
def test_grim_trigger_needs_patience(discount, gap):
    game = mg.games.repeated(mg.games.prisoners_dilemma(), discount=discount)
    grim = mg.Policy.pure(game, [2 * [int("defect" in state)] for state in game.states])
    assert mg.certify(game, grim).perfect_gap == pytest.approx(gap, abs=1e-6)


def test_fishery():
    def outcomes(stock, asked):
        catches = [own * min(1, stock / sum(asked)) if own else 0 for own in asked]
        left = max(0, stock - sum(asked))
        grown = min(7, left + 1.5 * left * (1 - left / 7))
        yield 1 - grown % 1, list(map(sqrt, catches)), floor(grown)
        yield grown % 1, list(map(sqrt, catches)), floor(grown) + 1

    assert_follows(mg.games.fishery(boats=3, capacity=7, largest_catch=2, growth=1.5), outcomes)


def test_forest_has_pymdptoolboxs_values():
    assert mg.solve(mg.games.forest()).values.ravel() == pytest.approx([26.244, 29.484, 33.484], abs=1e-4)
    assert mg.solve(mg.games.forest(horizon=3)).values.ravel() == pytest.approx([2.6973, 5.9373, 9.9373])


def test_river_swim():
    table = {(state, *joint): (rewards, moves) for state, joint, rewards, moves in rows(mg.games.river_swim(states=3))}
    assert table == {
        (0, "left"): ([0.005], {0: 1}),
        (0, "right"): ([0], {0: 0.4, 1: 0.6}),
        (1, "left"): ([0], {0: 1}),
        (1, "right"): ([0], {0: 0.05, 1: 0.6, 2: 0.35}),
        (2, "left"): ([0], {1: 1}),
        (2, "right"): ([1], {1: 0.4, 2: 0.6}),
    }


@pytest.mark.parametrize("slip", [0, 0.25])
def test_patrol(slip):
    picture = ["A.B", "...", "C.D"]

    def outcomes(state, joint):
        for chance, (guard, intruder) in landings(state, joint, picture, slip):
            gain = -{"A": 0.25, "B": 0.5, "C": 0.75, "D": 1, ".": 0}[picture[intruder[0]][intruder[1]]]
            if guard == intruder or (intruder, guard) == state:
                gain = 2
                intruder = max(product([0, 2], repeat=2), key=lambda corner: np.abs(np.subtract(corner, guard)).sum())
            yield chance, (gain, -gain), (guard, intruder)

    game = mg.games.patrol(size=3, slip=slip)
    assert game.is_constant_sum and game.board.rows == tuple(picture)
    assert_follows(game, outcomes)


def test_grid_crossing():
    def outcomes(state, joint):
        for chance, cells in landings(state, joint, ["B.A", "..#"], 0.1):
            if cells[0] == cells[1] or cells[::-1] == state:
                yield chance, (-1, -1), state
            else:
                paid = 100 * (cells[0] == (0, 2)), 100 * (cells[1] == (0, 0))
                yield chance, paid, None if any(paid) else cells

    assert_follows(mg.games.grid_crossing(layout="B2A/1.#", slip=0.1), outcomes)
    # Both can arrive on their fourth move.
    assert mg.solve(mg.games.grid_crossing(horizon=6)).value == pytest.approx(2 * [100 * 0.9**3])


def test_grid_meeting():
    def outcomes(state, joint):
        for chance, cells in landings(state, joint, ["A.B", "#.#"], 0.1):
            prize = {2 * ((0, 0),): 1, 2 * ((0, 2),): 5}.get(cells, 0)
            yield chance, 2 * [prize], None if prize else cells

    assert_follows(mg.games.grid_meeting(layout="A1B/#2#", prizes=[1, 5]), outcomes)
    assert mg.games.grid_meeting(layout="A12/3#B", prizes=[1, 5]).num_states == 5**3 - 2
    assert mg.solve(mg.games.grid_meeting(slip=0, horizon=5)).value == pytest.approx(2 * [2 * 0.9**3])


def test_a_board_shows_each_state_and_outlives_a_change_of_horizon():
    game = mg.games.grid_meeting().replace(horizon=3)
    board = game.board
    assert board.draw(game.initial.argmax()) == "1.A.2\n.###.\n..B.."
    assert board.draw(0).startswith("*.A..")
    assert (board.shape, board.marks, board.walls.sum()) == ((3, 5), {"A": [(0, 2)], "B": [(2, 2)]}, 3)
    assert [tuple(map(tuple, cells)) for cells in board.positions.tolist()] == list(game.states)


def test_random_games():
    game = mg.games.random_game(states=7, players=3, successors=5, payoffs="zero-sum", seed=4)
    assert game.is_constant_sum and set(np.diff(game.transitions.indptr)) == {5}
    for seed, same in ((4, True), (5, False)):
        other = mg.games.random_game(states=7, players=3, successors=5, payoffs="zero-sum", seed=seed)
        assert np.array_equal(game.rewards, other.rewards) == same
    assert np.ptp(mg.games.random_game(payoffs="common").rewards, axis=1).max() == 0
    assert mg.games.random_game(states=3, turn_based=True).actions.tolist() == [[3, 1], [1, 3], [3, 1]]


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("patrol", {"size": 1}, "size must be at least 2"),
        ("patrol", {"slip": 1.5}, r"slip must be in \[0, 1\]"),
        ("patrol", {"size": 10**6}, "more than a table's"),
        ("calvano", {"firms": 10**9}, "more than a table's"),
        ("calvano", {"prices": 1000}, "past the limit"),
        ("calvano", {"cost": float("nan")}, "cost must be a finite number"),
        ("repeated", {"memory": 100}, "more than a table's"),
        ("repeated", {"stage": "chiken"}, "did you mean 'chicken'"),
        ("repeated", {"stage": mg.games.forest()}, "must have one state"),
        ("fishery", {"boats": 2.5}, "boats must be a whole number"),
        ("forest", {"states": 10**12}, "past the limit"),
        ("random_game", {"players": 1, "payoffs": "zero-sum"}, "at least two players"),
        ("grid_meeting", {"layout": "1A/2"}, "rows of equal length"),
        ("grid_meeting", {"layout": "1AB3"}, "each player's start once"),
        ("grid_meeting", {"layout": "1AB2?"}, "layout has '\\?'"),
        ("grid_meeting", {"prizes": [1]}, "for each letter"),
        ("grid_crossing", {"layout": "1A2"}, "the goals A and B"),
    ],
)
def test_bad_parameters_are_refused(name, parameters, message):
    with pytest.raises(mg.InvalidInput, match=message):
        GALLERY[name](**parameters)
