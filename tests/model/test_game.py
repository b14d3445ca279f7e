import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import markovgames as mg
from markovgames.runtime import memory
from sample_games import random_game, seeds

LABELS = {"states": ["calm", "war"], "players": ["ann", "bob"], "action_labels": lambda state: ["ud", "lr"[state:]]}


def build(*, reward=None, move=None, **options):
    """A small labelled game, with a reward or a transition row of (war, actions (d, r)) replaced."""
    rewards, moves = np.arange(12.0).reshape(6, 2), np.full((6, 2), 0.5)
    rewards[5, 1] = 11 if reward is None else reward
    moves[5] = 0.5 if move is None else move
    return mg.Game.from_rows([[2, 2], [2, 1]], rewards, moves, **{"discount": 0.9} | LABELS | options)


def test_rows_run_with_the_last_players_action_fastest():
    rewards = np.arange(24.0).reshape(2, 2, 2, 3)
    moves = np.random.default_rng(0).dirichlet([1, 1], (2, 2, 3))
    for arrays in ((rewards, moves), (list(rewards), moves.tolist())):
        game = mg.Game.from_arrays(*arrays, horizon=2)
        row = game.spaces.row(1, (1, 0))
        assert row == 9
        assert_array_equal(game.rewards[row], rewards[1, :, 1, 0])
        assert_array_equal(game.transitions.toarray()[row], moves[1, 1, 0])


def test_a_game_neither_shares_nor_changes_the_callers_arrays():
    rewards, moves = np.zeros((2, 1)), sparse.csr_array([[0.999999], [1.0]])
    game = mg.Game.from_rows([[2]], rewards, moves, discount=0.5)
    rewards[0] = 7
    assert (game.rewards[0, 0], game.transitions[0, 0], moves[0, 0]) == (0, 1, 0.999999)
    for array in (game.rewards, game.transitions.data, game.discount, game.initial, game.actions):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reward": np.nan}, r"state 'war', actions \('d', 'r'\): the reward of player 'bob' is nan"),
        ({"reward": -np.inf}, "the reward of player 'bob' is -inf"),
        ({"move": [1.5, -0.5]}, r"state 'war', actions \('d', 'r'\): the probability of state 'war' is -0.5"),
        ({"move": [np.nan, 1]}, "the probability of state 'calm' is nan"),
        ({"move": [0.33, 0.66]}, r"\('d', 'r'\): the probabilities sum to 0.99, not 1.*terminating=True"),
        ({"move": [0.6, 0.6], "terminating": True}, "sum to 1.2, not 1$"),
        ({"discount": [0.5, 1.5]}, r"discount of player 'bob' must be in \[0, 1\]"),
        ({"discount": np.nan}, "discount must be in"),
        ({"discount": [0.5] * 3}, "one number or 2"),
        ({"objective": "average"}, "average reward has no discount and no horizon, but this game has discount"),
        ({"horizon": 0}, "horizon must be at least 1"),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"initial": [0.5, 0.4]}, "initial: the probabilities sum to 0.9"),
        ({"initial": [2, -1]}, "the probability of state 'war' is -1"),
        ({"initial": [1]}, "each of the 2 states"),
        ({"states": ["calm", "calm"]}, "'calm' occurs twice"),
        ({"states": [1, "1"]}, "occurs twice"),
        ({"action_labels": ["ud", "lr"]}, "state 'war', player 'bob': 2 labels for 1 actions"),
        ({"noise": mg.Bernoulli(0, 10)}, r"\('d', 'r'\): the rewards .* cannot be means"),
        ({"noise": mg.Gaussian(-1)}, "at least 0"),
    ],
)
def test_faults_are_named_by_place(change, message):
    with pytest.raises(mg.InvalidGame, match=message):
        build(**change)


def test_several_faults_come_in_one_error():
    with pytest.raises(mg.InvalidGame) as caught:
        build(reward=np.nan, move=[2, -1])
    assert len(caught.value.faults) == 2


@pytest.mark.parametrize(
    ("actions", "rewards", "moves", "message"),
    [
        ([2], [0, 0], [[1], [1]], r"shape \(states, players\)"),
        ([[0]], [], np.zeros((0, 1)), "0 is not a number of actions"),
        ([[2]], [0, 0, 0], [[1], [1]], r"rewards must have shape \(rows, players\) = \(2, 1\)"),
        ([[2]], [0, 0], [[1]], r"transitions must have shape \(rows, states\) = \(2, 1\)"),
        ([[2]], ["a", "b"], [[1], [1]], "real numbers"),
        ([[2]], [1j, 0], [[1], [1]], "real numbers"),
        ([[2]], [0, 0], sparse.csr_array(([1.0, 1.0], [0, 5], [0, 1, 2]), (2, 1)), "unknown state"),
    ],
)
def test_wrong_shapes_are_refused(actions, rewards, moves, message):
    with pytest.raises(mg.InvalidGame, match=message):
        mg.Game.from_rows(actions, rewards, moves, horizon=1)


def test_arrays_that_disagree_name_the_state():
    with pytest.raises(mg.InvalidGame, match=r"transitions\[1\] has shape \(3, 2\)"):
        mg.Game.from_arrays([[[0, 0]], [[0, 0]]], [np.eye(2), np.ones((3, 2)) / 2], horizon=1)


def test_short_rows_of_a_terminating_game_stay_short():
    game = build(move=[0.5, 0.499999], terminating=True)
    assert game.can_terminate
    assert game.transitions[5, 1] == 0.499999
    assert not build(move=[0.5, 0.499999]).can_terminate


def test_no_discount_is_needed_if_every_row_may_end():
    game = mg.Game.from_rows([[1]], [1], [[0.75]], terminating=True)
    assert mg.solve(game).value == pytest.approx([4], abs=1e-6)


def test_a_constant_sum_must_be_zero_if_play_can_end():
    def game(total, going_on, discount=0.9):
        rewards = [[0, total], [1, total - 1]]
        return mg.Game.from_rows([[2, 1]], rewards, [[1], [going_on]], discount=discount, terminating=True)

    assert game(5, 1).is_constant_sum
    assert game(0, 0.5).is_constant_sum
    assert not game(5, 0.5).is_constant_sum
    assert not game(0, 1, [0.9, 0.8]).is_constant_sum


def test_default_eps_follows_each_players_range():
    rewards = [[10, 3], [12, 3]]
    assert_allclose(mg.Game.from_rows([[2, 1]], rewards, [[1], [1]], horizon=2).objective.default_eps, [2e-6, 1e-6])
    ending = mg.Game.from_rows([[2, 1]], rewards, [[1], [0]], horizon=2, terminating=True)
    assert_allclose(ending.objective.default_eps, [12e-6, 3e-6])


def test_steps_must_share_their_spaces():
    with pytest.raises(mg.InvalidGame, match="step 1 differs from step 0: state 'peace' against 'calm'"):
        mg.Game.from_steps([build(), build(states=["peace", "war"])])
    game = mg.Game.from_steps([build(), build(reward=-1)])
    assert (game.horizon, game.layer(1).rewards[5, 1]) == (2, -1)
    with pytest.raises(mg.InvalidInput, match=r"layer\(step\)"):
        _ = game.rewards
    with pytest.raises(mg.InvalidGame, match="its number of steps, 2"):
        game.replace(horizon=3)


@pytest.mark.parametrize("noise", [None, mg.Bernoulli(-1, 2), mg.Gaussian([0.5, 1])])
def test_draws_have_the_stated_means(noise):
    game = random_game(4, states=3, players=2, actions=2, horizon=1, terminating=True, noise=noise)
    rng, count = np.random.default_rng(0), 20_000
    for row in range(game.num_rows):
        rewards, successors = game.layer().draw(np.full(count, row), rng)
        assert_allclose(rewards.mean(axis=0), game.rewards[row], atol=0.05)
        assert_allclose(
            np.bincount(successors + 1, minlength=4)[1:] / count, game.transitions[row].toarray(), atol=0.02
        )
    assert (rewards.std() > 0.4) == (noise is not None)


def test_rewards_can_depend_on_the_successor():
    game = mg.Game.from_outcomes([[1]], [0, 0], [0, -1], [0.75, 0.25], [4, -4])
    rng = np.random.default_rng(0)
    assert (game.rewards[0, 0], game.transitions[0, 0]) == (2, 0.75)
    assert {(reward[0], state) for reward, state in (game.sample(0, [0], rng) for _ in range(50))} == {
        (4, 0),
        (-4, None),
    }


@given(seeds)
def test_replace_checks_what_it_is_given(seed):
    game = random_game(seed, discount=0.5)
    assert game.replace(discount=1, horizon=3).rewards is game.rewards
    with pytest.raises(mg.InvalidGame, match="discount"):
        game.replace(discount=2)


def test_games_that_cannot_fit_are_refused_at_once(monkeypatch):
    with pytest.raises(mg.TooLarge, match=r"1\.84e\+19 .* rows"):
        mg.Game.from_rows([[2] * 64], [], [], horizon=1)
    monkeypatch.setattr(memory, "free_memory", lambda: 10**8)
    with pytest.raises(mg.TooLarge, match=r"100,000,000 rows .* needs 4\.4 GB"):
        mg.Game.from_rows([[10**4] * 2], [], sparse.coo_array((10**8, 1)), horizon=1)


def test_rows_that_can_end_the_game_are_counted():
    def game(*sums):
        return mg.Game.from_rows([[3]], [1, 2, 3], np.array(sums)[:, None], discount=0.9, terminating=True)

    assert game(1, 1, 1).num_ending_rows == 0
    assert game(1, 0.5, 0).num_ending_rows == 2
    assert mg.Game.from_steps([game(1, 1, 0), game(1, 1, 1), game(0, 1, 0)]).num_ending_rows == 2
