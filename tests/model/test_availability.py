"""A reward of −inf removes an action, however the game is given."""

from itertools import product

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import markovgames as mg
from sample_games import seeds

INF = np.inf


class Model:
    """A random game with unavailable actions, as a user of one `habit` writes it, and as it is without them."""

    def __init__(self, seed, habit):
        rng = np.random.default_rng(seed)
        self.states, self.players = int(rng.integers(1, 4)), 2 if habit == "zero-sum" else int(rng.integers(1, 4))
        self.counts = rng.integers(1, 4, (self.states, self.players))
        self.menus = [
            [sorted(rng.choice(count, rng.integers(count) + 1, replace=False).tolist()) for count in counts]
            for counts in self.counts
        ]
        self.rewards, self.moves, self.kept_rewards, self.kept_moves = [], [], [], []
        for counts, menus in zip(self.counts, self.menus, strict=True):
            rewards, moves = rng.normal(size=(self.players, *counts)), rng.dirichlet(np.ones(self.states), counts)
            for joint in product(*map(range, counts)):
                barred = np.array([action not in menu for action, menu in zip(joint, menus, strict=True)])
                paid = rewards[:, *joint]
                if not barred.any():
                    self.kept_rewards.append(paid)
                    self.kept_moves.append(moves[joint])
                    continue
                moves[joint] = rng.choice([0, np.nan, 7, -1, 1 / self.states])
                if habit == "zero-sum":
                    paid[:] = np.nan if barred.all() else np.where(barred, -INF, INF)
                else:
                    paid[{"own": barred, "all": slice(None), "first": barred.argmax()}[habit]] = -INF
            self.rewards.append(rewards)
            self.moves.append(moves)
        self.rows = [(state, joint) for state, own in enumerate(self.counts) for joint in product(*map(range, own))]
        self.row_rewards = np.array([self.rewards[state][:, *joint] for state, joint in self.rows])
        self.row_moves = np.array([self.moves[state][joint] for state, joint in self.rows])

    def from_rows(self):
        noise = mg.Gaussian(abs(self.row_rewards))
        game = mg.Game.from_rows(self.counts, self.row_rewards, self.row_moves, discount=0.9, noise=noise)
        assert game.layer().noise.std.tolist() == abs(game.rewards).tolist()
        return game

    def from_arrays(self):
        return mg.Game.from_arrays(self.rewards, self.moves, discount=0.9)

    def from_sgamesolver(self):
        return mg.interop.from_sgamesolver(self.rewards, self.moves, 0.9)

    def from_steps(self):
        return mg.Game.from_steps([self.from_arrays(), self.from_outcomes()])

    def from_outcomes(self):
        rows, successors = np.indices(self.row_moves.shape).reshape(2, -1)
        outcomes = rows, successors, self.row_moves.ravel(), self.row_rewards[rows]
        return mg.Game.from_outcomes(self.counts, *outcomes, discount=0.9)

    def explored(self, step, **options):
        return mg.Game.from_function(range(self.states), self.counts.__getitem__, step, discount=0.9, **options)

    def from_function(self):
        return self.explored(lambda s, joint: (self.rewards[s][:, *joint], dict(enumerate(self.moves[s][joint]))))

    def from_function_with_outcomes(self):
        return self.explored(
            lambda s, joint: [
                mg.Outcome(p, to, self.rewards[s][:, *joint]) for to, p in enumerate(self.moves[s][joint])
            ]
        )

    def from_batches(self):
        def step(states, joints):
            rows = [self.rows.index((state, tuple(joint))) for state, joint in zip(states, joints, strict=True)]
            return self.row_rewards[rows], np.tile(np.arange(self.states), (len(rows), 1)), self.row_moves[rows]

        return self.explored(step, batched=True)

    def from_table(self):
        columns = ["state", *(f"{kind}_{player}" for kind in "au" for player in range(self.players)), "to_state"]
        cells = [
            [state, *joint, *rewards, dict(enumerate(moves))]
            for (state, joint), rewards, moves in zip(self.rows, self.row_rewards, self.row_moves, strict=True)
        ]
        return mg.load(pd.DataFrame(cells, columns=columns), discount=0.9)


@pytest.mark.parametrize("route", [name for name in vars(Model) if name.startswith("from_")])
@given(seeds, st.sampled_from(["own", "all", "first", "zero-sum"]))
def test_every_route_gives_the_game_without_those_actions(route, seed, habit):
    model = Model(seed, habit)
    game = getattr(model, route)()
    menus = [[list(map(int, game.spaces.menu(s, p))) for p in range(model.players)] for s in range(model.states)]
    assert menus == model.menus
    for layer in game.layers:
        assert layer.rewards == pytest.approx(np.array(model.kept_rewards))
        assert layer.transitions.toarray() == pytest.approx(np.array(model.kept_moves))


def matrix_game(rows, columns):
    return mg.Game.from_arrays([[rows, columns]], [np.ones((2, 2, 1))], horizon=1, action_labels=["ab", "xy"])


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        ([[0, -INF], [0, 0]], [[0, 0], [0, 0]], r"\('a', 'y'\): the reward of player 0 is -inf, which removes"),
        ([[0, -INF], [-INF, 0]], [[0, -INF], [-INF, 0]], r"(?s)\('a', 'y'\).*\('b', 'x'\).*finite penalty"),
        ([[0, 0], [0, 0]], [[0, 0], [-INF, -INF]], r"\('b', 'x'\): the reward of player 1 is -inf, which removes"),
        ([[0, 0], [INF, INF]], [[0, 0], [0, 0]], r"\('b', 'x'\): the reward of player 0 is inf"),
        ([[0, 0], [-INF, np.nan]], [[0, 0], [0, 0]], r"\('b', 'y'\): the reward of player 0 is nan"),
        ([[-INF, -INF], [-INF, -INF]], [[0, 0], [0, 0]], "^state 0, .* the state has no available action left"),
    ],
)
def test_other_infinities_are_refused_by_their_row(rows, columns, message):
    with pytest.raises(mg.InvalidGame, match=message):
        matrix_game(rows, columns)


@pytest.mark.parametrize("form", ["plain", "outcomes", "batched"])
def test_states_behind_unavailable_actions_are_never_explored(form):
    def eat(cake, bite):
        rewards = np.where(bite <= cake, bite, -INF)
        if form == "outcomes":
            return [mg.Outcome(0.5, cake - bite - 100 * (bite > cake), 0), mg.Outcome(0.5, cake - bite, rewards)]
        return rewards, cake - bite

    def step(cake, actions):
        return eat(cake, actions[:, 0] if form == "batched" else actions[0])

    game = mg.Game.from_function(2, [4], step, discount=0.5, batched=form == "batched", max_states=3)
    assert (game.states, game.actions.ravel().tolist()) == ((2, 1, 0), [3, 2, 1])


def test_an_outcome_that_cannot_happen_removes_nothing():
    def step(state, _):
        return [mg.Outcome(0, "never", -INF), mg.Outcome(1, "next", 3)]

    game = mg.Game.from_function("first", [1], step, discount=0.5)
    assert (game.states, game.rewards.tolist()) == (("first", "next"), [[3], [3]])


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".dta"])
@pytest.mark.parametrize("typed", ["-inf", "-Inf", "-Infinity", "-INF", "−∞", "'-inf"])
def test_infinity_as_people_type_it(tmp_path, suffix, typed):
    cells = [
        ["s", "bad", "", typed, "", "n/a"],
        ["s", "worse", "", typed, "+inf", ""],
        ["s", "ok", "", "1,5", "2", "s"],
    ]
    frame, path = (
        pd.DataFrame(cells, columns=["state", "a_p", "a_q", "u_p", "u_q", "to_state"]),
        tmp_path / f"g{suffix}",
    )
    {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".dta": lambda to: frame.to_stata(to, version=118)}[suffix](path)
    game = mg.load(path, discount=0.5)
    assert (game.spaces.menu(0, 0), game.rewards.tolist(), game.num_ending_rows) == (("ok",), [[1.5, 2]], 0)


def test_the_formula_that_excel_makes_of_a_typed_infinity(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["state", "a_p", "u_p", "to_state"], ["s", "bad", "=-inf", "s"], ["s", "ok", 1, "s"]):
        workbook.active.append(row)
    workbook.save(tmp_path / "game.xlsx")
    assert mg.load(tmp_path / "game.xlsx", discount=0.5).spaces.menu(0, 0) == ("ok",)
