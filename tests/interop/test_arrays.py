"""sgamesolver, QuantEcon and pymdptoolbox."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mdptoolbox import example, mdp
from quantecon.markov import DiscreteDP, backward_induction
from scipy import sparse

import markovgames as mg
from markovgames import interop


def product_form(seed):
    """About a third of the actions are infeasible, and their rows of Q are rubbish."""
    rng = np.random.default_rng(seed)
    states, actions = rng.integers(1, 6, 2)
    rewards, moves = rng.normal(size=(states, actions)), rng.dirichlet(np.ones(states), (states, actions))
    infeasible = rng.random(rewards.shape) < 0.4
    infeasible[np.arange(states), rng.integers(actions, size=states)] = False
    rewards[infeasible], moves[infeasible] = -np.inf, 7.0
    return rewards, moves


@given(st.integers(0, 10**6), st.sampled_from(["object", "arrays", "pair object", "dense pairs", "sparse pairs"]))
def test_quantecon_models_have_its_values(seed, form):
    rewards, moves = product_form(seed)
    model = DiscreteDP(rewards, moves, 0.9)
    theirs = model.solve("policy_iteration")
    pairs = tuple(np.random.default_rng(seed).permutation(np.argwhere(np.isfinite(rewards))).T)
    arguments = {
        "object": [model],
        "arrays": [rewards, moves, 0.9],
        "pair object": [DiscreteDP(rewards[pairs], moves[pairs], 0.9, *pairs)],
        "dense pairs": [rewards[pairs], moves[pairs], 0.9, *pairs],
        "sparse pairs": [rewards[pairs], sparse.csr_matrix(moves[pairs]), 0.9, *pairs],
    }
    game = interop.from_quantecon(*arguments[form])
    assert mg.solve(game, eps=1e-9).values[:, 0] == pytest.approx(theirs.v, abs=1e-8)
    for state, row in enumerate(rewards):
        assert list(game.spaces.menu(state, 0)) == np.flatnonzero(np.isfinite(row)).tolist()
    assert mg.certify(game, interop.policy_from_quantecon(game, theirs)).perfect_gap < 1e-8


def test_quantecon_backward_induction():
    model = DiscreteDP(*product_form(4), 0.9)
    values, sigmas = backward_induction(model, 4)
    game = interop.from_quantecon(model, horizon=4)
    assert mg.certify(game, interop.policy_from_quantecon(game, sigmas)).values[:, 0] == pytest.approx(values[0])


def test_the_certificate_sees_quantecons_early_stop():
    model = DiscreteDP([[5, 10], [-1, -np.inf]], [[(0.5, 0.5), (0, 1)], [(0, 1), (0.5, 0.5)]], 0.999)
    game = interop.from_quantecon(model)
    assert mg.solve(game).values[:, 0] == pytest.approx([-988.0, -1000], abs=0.05)
    with pytest.raises(mg.InvalidPolicy, match="state 1 has no action 1"):
        interop.policy_from_quantecon(game, [0, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.zeros((2, 3))], "expected a DiscreteDP"),
        ([np.zeros((2, 3)), np.ones((3, 2, 2)) / 2, 0.9], r"Q \(states, actions, states\)"),
        ([[[0], [-np.inf]], np.ones((2, 1, 2)) / 2, 0.9], "state 1 has no feasible action"),
        ([[[0], [np.nan]], np.ones((2, 1, 2)) / 2, 0.9], "state 1.* is nan"),
        ([[0, 0], np.eye(2), 0.9, [0, 2], [0, 0]], "pair 1: there is no state 2"),
        ([[0, 0], np.ones((2, 1)), 0.9, [0, 0], [3, 3]], "label 3 occurs twice"),
        ([[0, 0], np.eye(2), 0.9, [0, 1]], r"must be \(pairs,\)"),
        ([[[0]], [[[1]]]], "give a discount or a horizon"),
    ],
)
def test_quantecon_faults(arguments, message):
    with pytest.raises(mg.InvalidGame, match=message):
        interop.from_quantecon(*arguments)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("is_sparse", [False, True])
def test_forest(is_sparse):
    moves, rewards = example.forest(is_sparse=is_sparse)
    for game in (
        interop.from_mdptoolbox(moves, rewards, 0.9),
        interop.from_mdptoolbox(mdp.PolicyIteration(moves, rewards, 0.9)),
    ):
        assert mg.solve(game).values[:, 0] == pytest.approx([26.244, 29.484, 33.484], abs=1e-5)
    game = interop.from_mdptoolbox(mdp.FiniteHorizon(moves, rewards, 0.9, 3))
    assert mg.solve(game).values[:, 0] == pytest.approx([2.6973, 5.9373, 9.9373])


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(2, 4), st.integers(1, 3), st.booleans())
def test_mdptoolbox_models_have_its_values(seed, states, actions, reward_axes, as_sparse):
    rng = np.random.default_rng(seed)
    moves = rng.dirichlet(np.ones(states), (actions, states))
    rewards = rng.normal(size=[(states,), (states, actions), (actions, states, states)][reward_axes - 1])
    # Its own check of shapes fails on a vector of rewards when there are as many actions as states.
    theirs = mdp.PolicyIteration(moves, np.tile(rewards, (actions, 1)).T if reward_axes == 1 else rewards, 0.8)
    theirs.run()
    if as_sparse:
        moves = list(map(sparse.csr_matrix, moves))
        rewards = list(map(sparse.csr_matrix, rewards)) if reward_axes == 3 else rewards.tolist()
    game = interop.from_mdptoolbox(moves, rewards, 0.8)
    assert mg.solve(game, eps=1e-9).values[:, 0] == pytest.approx(theirs.V, abs=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.ones((3, 2, 3)) / 3, np.zeros((3, 2)), 0.9], r"P\[0\] must be \(states, states\)"),
        ([np.eye(3), np.zeros(3), 0.9], "a matrix for each action"),
        ([np.ones((2, 3, 3)) / 3, np.zeros((2, 3)), 0.9], r"R must be \(3,\), \(3, 2\)"),
        ([np.ones((2, 3, 3)) / 3, np.zeros((1, 3, 3)), 0.9], "R is for 1 actions"),
        ([np.ones((2, 3, 3)) / 4, np.zeros(3), 0.9], "sum to 0.75"),
        ([np.ones((2, 2, 2)) / 2, [np.arange(2), np.zeros(2)], 0.9], "one for each state or one for each action"),
        ([mdp.FiniteHorizon(*example.forest(), 0.9, 3, h=[0, 1, 2])], "terminal rewards"),
    ],
)
def test_mdptoolbox_faults(arguments, message):
    with pytest.raises(mg.InvalidGame, match=message):
        interop.from_mdptoolbox(*arguments)


@pytest.mark.parametrize("states", [2, 3])
def test_solvers_keep_rewards_in_either_order(states):
    moves, rewards = example.small() if states == 2 else example.forest()
    solver = mdp.PolicyIteration(moves, rewards, 0.9)
    solver.run()
    for arguments in ([solver], [mdp.QLearning(moves, rewards, 0.9)], [solver.P, solver.R, 0.9]):
        game = interop.from_mdptoolbox(*arguments)
        assert mg.solve(game).values[:, 0] == pytest.approx(solver.V, abs=1e-4)
        assert states == 3 or pytest.approx([42.44, 36.05], abs=0.005) == solver.V


@pytest.mark.parametrize("by_successor", [False, True])
@pytest.mark.parametrize("junk", [[1, 0], [0, 0], [np.nan, np.nan]])
def test_mdptoolbox_actions_that_are_not_available(by_successor, junk):
    moves = np.array([[junk, [1, 0]], np.eye(2), [[0.8, 0.2], [0.6, 0.4]]])
    rewards = np.array([[-np.inf, 2, 5], [0, 2, 0.2]])
    game = interop.from_mdptoolbox(moves, rewards.T[..., None].repeat(2, 2) if by_successor else rewards, 0.9)
    assert game.spaces.menu(0, 0) == (1, 2)
    certificate = mg.certify(game, interop.policy_from_quantecon(game, (2, 0)))
    assert certificate.values[:, 0] == pytest.approx([42.372881, 38.135593]) and certificate.perfect_gap < 1e-9


NOSDE = (
    [[[[1], [0]], [[0], [3]]], [[[3, 0]], [[1, 0]]]],
    [[[[1, 0]], [[0, 1]]], [[[0, 1], [1, 0]]]],
)


def padded_nosde(action_labels):
    """The attributes of sgamesolver 1.0.2's `SGame`. That library needs NumPy 1, and so cannot be imported here."""
    u, phi = np.zeros((2, 2, 2, 2)), np.zeros((2, 2, 2, 2))
    u[0, :, :, :1], u[1, :, :1, :] = NOSDE[0]
    phi[0, :, :1], phi[1, :1, :] = NOSDE[1]
    return SimpleNamespace(
        u=u,
        phi=phi,
        delta=np.array([0.75, 0.75]),
        nums_actions=np.array([[2, 1], [1, 2]]),
        state_labels=["left", "right"],
        player_labels=["one", "two"],
        action_labels=action_labels,
    )


@pytest.mark.parametrize(
    "arguments",
    [
        [*NOSDE, 0.75],
        [padded_nosde([[["keep", "send"]] * 2] * 2)],
        [padded_nosde([[["keep", "send"], [""]], [[""], ["keep", "send"]]])],
    ],
)
def test_sgamesolver_games_and_strategies(arguments):
    game = interop.from_sgamesolver(*arguments)
    strategies = np.array([[[1 / 3, 2 / 3], [1, np.nan]], [[1, np.nan], [7 / 12, 5 / 12]]])
    for profile in (strategies, SimpleNamespace(strategies=strategies)):
        certificate = mg.certify(game, interop.policy_from_sgamesolver(game, profile), "nash")
        assert certificate.values == pytest.approx(np.array([[4, 16 / 3], [16 / 3, 4]]))
        assert certificate.perfect_gap < 1e-9
    if len(arguments) == 1:
        assert (game.states, game.spaces.menu(1, 1)) == (("left", "right"), ("keep", "send"))


def test_sgamesolver_strategies_may_list_unavailable_actions(tmp_path):
    model = SimpleNamespace(
        u=np.array([[[-np.inf, 1, 2]]]),
        phi=np.ones((1, 3, 1)),
        delta=np.array([0.5]),
        nums_actions=np.array([[3]]),
        state_labels=["only"],
        player_labels=["me"],
        action_labels=[[["a", "b", "c"]]],
    )
    interop.from_sgamesolver(model).save(tmp_path / "game.zip")
    for game in (interop.from_sgamesolver(model), mg.load(tmp_path / "game.zip")):
        for strategy in ([0, 1, 0], [1, 0, np.nan], [1, 0]):
            assert interop.policy_from_sgamesolver(game, [[strategy]]).to_frame().a_me.tolist() == ["b"]
        with pytest.raises(mg.InvalidPolicy, match="plays action number 0, which is not available"):
            interop.policy_from_sgamesolver(game, [[[1, 0, 0]]])


def test_sgamesolver_zero_rows_end_the_game_and_short_rows_need_asking_for():
    payoffs = [[[1.0, 2.0]]]
    assert mg.solve(interop.from_sgamesolver(payoffs, [[[0.0], [0.0]]], 0.9)).value == pytest.approx([2])
    with pytest.raises(mg.InvalidGame, match="terminating=True"):
        interop.from_sgamesolver(payoffs, [[[0.0], [0.5]]], 0.9)
    game = interop.from_sgamesolver(payoffs, [[[0.0], [0.5]]], 0.9, terminating=True)
    assert mg.solve(game).value == pytest.approx([2 / 0.55], abs=1e-5)
