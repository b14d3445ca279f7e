"""Feedback Stackelberg equilibria, against one linear program for each reply."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import markovgames as mg
from sample_games import acyclic_game, matrix_game, random_game, seeds, widened

TEXTBOOK = matrix_game([[[2, 4], [1, 3]], [[1, 0], [0, 1]]])


def best_commitment(leader, follower):
    """Both values, from tables (the leader's actions, replies). The leader's ties favour the follower."""
    ones = np.ones((1, len(leader)))

    def most(pay, reply, least):
        rows = np.vstack([(follower - follower[:, [reply]]).T, -leader[:, reply]])
        found = linprog(-pay[:, reply], rows, np.append(np.zeros(len(rows) - 1), -least), ones, [1])
        return -found.fun if found.status == 0 else -np.inf

    value = max(most(leader, reply, leader.min() - 1) for reply in range(leader.shape[1]))
    return value, max(most(follower, reply, value - 1e-11) for reply in range(leader.shape[1]))


def test_the_leader_mixes_in_the_textbook_game():
    solution = mg.solve(TEXTBOOK, "stackelberg")
    assert solution.value == pytest.approx([3.5, 0.5])
    assert solution.policy.joint(0) == pytest.approx(np.array([[0, 0.5], [0, 0.5]]))


def test_the_duopoly(duopoly_file):
    game = mg.load(duopoly_file, horizon=10)
    solution = mg.solve(game, "stackelberg", leader=game.players.index("north"))
    assert solution.values[game.states.index("level")] == pytest.approx([96.075008, 77.755597], abs=1e-6)
    assert solution.certificate.verdict().holds


@pytest.mark.parametrize("level", [100, 10_000])
def test_the_leaders_ties_favour_the_follower_by_little(level):
    """In state 1, both actions pay the leader the same, and the last pays the follower 1 more."""
    rewards = level + np.array([[1, 2], [1, 2], [0, 1], [0, 0], [2, 2], [0, 2], [2, 0], [1, 1]])
    moves = np.eye(3)[[1, 1, 0, 2, 2, 0, 2, 2], :2]
    game = mg.Game.from_rows([[2, 1], [2, 3]], rewards, moves, discount=1, horizon=2, terminating=True)
    assert mg.solve(game, "stackelberg").values[1] - 2 * level == pytest.approx([1, 4])


@settings(max_examples=25)
@given(seeds, st.sampled_from(["uniform", "tied", "duplicate", "zero-sum"]), st.integers(0, 1))
def test_induction_agrees_with_a_program_for_each_reply(seed, family, leader):
    game = random_game(seed, family, players=2, states=2, horizon=2, discount=[0.9, 0.5])
    values = np.zeros((2, 2))
    for _ in range(2):
        tables = np.split(game.layer().q_values(game.discount, values), game.spaces.row_starts[1:-1])
        tables = [table.T.reshape(2, *shape) for table, shape in zip(tables, game.actions, strict=True)]
        values = np.array(
            [best_commitment(*each[::-1].mT)[::-1] if leader else best_commitment(*each) for each in tables]
        )
    solution = mg.solve(game, "stackelberg", leader=leader)
    assert solution.values == pytest.approx(values, abs=1e-6)
    assert solution.is_within_eps and not solution.policy.is_correlated


@pytest.mark.parametrize("kind", ["penalty", "unreachable", "trap"])
@pytest.mark.parametrize("seed", range(4))
def test_huge_rewards_leave_the_other_states_accurate(kind, seed):
    game = random_game(seed, players=2, states=3, horizon=3)
    solution = mg.solve(widened(game, seed, kind), "stackelberg")
    assert solution.is_within_eps
    if kind != "trap":  # a leader may use a trap as a threat
        assert solution.values[:3] == pytest.approx(mg.solve(game, "stackelberg").values, rel=1e-6)


def test_the_exact_fallback_sees_past_a_penalty():
    solution = mg.solve(matrix_game([[[2, 4, -1e30], [1, 3, 0]], [[1, 0, 0], [0, 1, -1]]]), "stackelberg")
    assert solution.stats["fallbacks"] == 1
    assert solution.value == pytest.approx([3.5, 0.5]) and solution.is_within_eps


@pytest.mark.parametrize("seed", range(4))
def test_games_without_a_horizon(seed):
    for game in (random_game(seed, players=2, discount=0.6), acyclic_game(seed)):
        assert mg.solve(game, "stackelberg", leader=1).certificate.verdict().holds


def test_the_check_finds_a_better_commitment_and_a_better_reply():
    nash = mg.certify(TEXTBOOK, mg.Policy.pure(TEXTBOOK, [[0, 0]]), "stackelberg")
    assert nash.gaps[0] == pytest.approx([1.5, 0])
    assert "not a Stackelberg equilibrium" in str(nash.verdict())
    assert mg.certify(TEXTBOOK, mg.Policy.pure(TEXTBOOK, [[0, 1]]), "stackelberg").gaps[0] == pytest.approx([0, 1])
    assert mg.certify(TEXTBOOK, nash.policy, "stackelberg", leader=1).verdict().holds
    repeated = TEXTBOOK.replace(horizon=None, discount=0.5)
    assert mg.certify(repeated, nash.policy, "stackelberg").gap == pytest.approx(3, rel=1e-5)


def test_the_check_rejects_a_threat_that_the_leader_would_not_carry_out():
    """The follower stays out only because the leader would fight, which costs it 1."""
    rewards, moves = [[2, 0], [0, 0], [0, -1], [1, 1]], [[0, 0], [0, 1], [0, 0], [0, 0]]
    game = mg.Game.from_rows([[1, 2], [2, 1]], rewards, moves, horizon=2, terminating=True, initial=[1, 0])
    bluff = mg.Policy.pure(game, [[0, 0], [0, 0]])
    assert mg.certify(game, bluff, "nash").gap == 0
    assert mg.certify(game, bluff, "stackelberg").gap == pytest.approx(1)


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        (random_game(0, players=3, horizon=1), {}, "has 3 players"),
        (TEXTBOOK.replace(objective="average"), {}, "not defined for average reward"),
        (TEXTBOOK, {"leader": 2}, "no player 2"),
        (TEXTBOOK, {"concept": "nash", "leader": 0}, "has a leader"),
        (TEXTBOOK, {"select": "gini"}, "leave select out"),
        (TEXTBOOK, {"method": "tracing"}, "does not solve for"),
    ],
)
def test_refusals(game, options, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.solve(game, **{"concept": "stackelberg", **options})


def test_the_commands(cli, duopoly_file, tmp_path):
    options = "--concept", "stackelberg", "--horizon", 10, "--json", "--leader"
    files = "--out", tmp_path / "policy.csv", "--report", tmp_path / "page.html"
    solved = json.loads(cli("solve", duopoly_file, *options, "south", *files)[1])
    assert solved["leader"] == "south" and solved["values"]["level"]["south"] == pytest.approx(96.075008)
    assert json.loads(cli("certify", duopoly_file, files[1], *options, "south")[1])["perfect_gap"] < 1e-6
    status, text, _ = cli("certify", duopoly_file, files[1], *options, "north", *files[2:])
    assert status == 0 and json.loads(text)["perfect_gap"] > 1
    assert "not a Stackelberg equilibrium" in files[3].read_text("utf-8")
    assert "did you mean 'south'" in cli("solve", duopoly_file, *options, "sout")[2]
