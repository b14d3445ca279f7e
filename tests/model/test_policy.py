import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import markovgames as mg
from sample_games import policy_kinds, random_game, random_policy, seeds

SPACES = mg.Spaces([[2, 3], [1, 2]], states=["low", "high"], players=["ann", "bob"])


@given(seeds, policy_kinds)
def test_marginals_entries_and_frames_agree_with_the_joint(seed, kind):
    game = random_game(seed, horizon=3)
    policy = random_policy(seed, game, kind, 2)
    frame, rebuilt = policy.to_frame(), {}
    for step, state, *actions, probability in frame.itertuples(index=False):
        rebuilt.setdefault((step, state), np.zeros(game.actions[state]))[tuple(actions)] += probability
    marginals, independent = [], True
    for (step, state), table in rebuilt.items():
        assert_allclose(policy.joint(state, step), table, atol=1e-15)
        own = [
            np.moveaxis(table, player, -1).reshape(-1, count).sum(axis=0) for player, count in enumerate(table.shape)
        ]
        for player, marginal in enumerate(own):
            assert_allclose(policy.marginal(state, player, step), marginal, atol=1e-15)
        marginals += own
        independent &= np.allclose(table, np.prod(np.meshgrid(*own, indexing="ij"), axis=0), atol=1e-9, rtol=0)
    assert len(rebuilt) == 2 * game.num_states
    assert_allclose(policy.marginal_frame()["probability"], np.concatenate(marginals), atol=1e-15)
    assert policy.is_correlated != independent
    assert_allclose(policy.joint(0, step=9), policy.joint(0, step=1))


@settings(max_examples=8)
@given(seeds, policy_kinds)
def test_samples_follow_the_joint(seed, kind):
    game = random_game(seed, players=2, actions=(2, 3), horizon=1)
    policy, rng, counts = random_policy(seed, game, kind, 1), np.random.default_rng(seed), np.zeros((2, 3))
    for _ in range(2000):
        counts[policy.sample(0, rng)] += 1
    assert_allclose(counts / 2000, policy.joint(0), atol=0.05)
    assert not counts[policy.joint(0) == 0].any()


def test_a_mixture_weighs_its_components():
    first, second = [[[1, 0], [0, 0, 1]], [[1], [1, 0]]], [[[0, 1], [0.5, 0.5, 0]], [[1], [0, 1]]]
    policy = mg.Policy.mixture(SPACES, [[0.2, 0.8], [1, 0]], [first, second])
    assert_allclose(policy.joint(0), [[0, 0, 0.2], [0.4, 0.4, 0]])
    assert_allclose(policy.joint(1), [[1, 0]])


def test_sixty_four_players_need_no_table():
    spaces = mg.Spaces([[2] * 64])
    policy = mg.Policy.mixture(spaces, [0.5, 0.5], [[[[1, 0]] * 64], [[[0, 1]] * 64]])
    assert policy.nbytes < 4000
    assert set(policy.sample(0, np.random.default_rng(0))) in ({0}, {1})
    assert policy.marginal(0, 63).tolist() == [0.5, 0.5]
    for expand in (lambda: policy.joint(0), policy.to_frame):
        with pytest.raises(mg.TooLarge, match="joint actions"):
            expand()


@pytest.mark.parametrize("padding", [0, np.nan])
def test_strategies_may_be_padded(padding):
    padded = np.array([[[0.5, 0.5, padding], [0, 0, 1]], [[1, padding, padding], [0.25, 0.75, padding]]])
    assert mg.Policy.product(SPACES, padded).marginals().tolist() == [0.5, 0.5, 0, 0, 1, 1, 0.25, 0.75]


@pytest.mark.parametrize(
    ("make", "given", "message"),
    [
        ("product", [[[1, 0], [1, 0, 0]]], "strategies for 1 states, and the game has 2"),
        ("product", [[[1, 0], [1, 0, 0]], [[1], [1]]], "state 'high', player 'bob': expected 2 probabilities"),
        ("product", [[[1, 0], [1, 0, 0]], [[1], [0.7, 0.7]]], "state 'high', player 'bob': .* sum to 1.4"),
        ("product", [[[2, -1], [1, 0, 0]], [[1], [1, 0]]], "state 'low', player 'ann': -1 is not a probability"),
        ("product", np.full((2, 2, 3), 1 / 3), "state 'low', player 'ann': probability on more than its 2 actions"),
        ("product", [0.5, 0.5], "have 1 levels"),
        ("correlated", [1, 0, 0, 0, 0, 0, np.nan, 1], "state 'high': nan is not a probability"),
        ("correlated", [1, 0], r"shape \(8,\)"),
        ("pure", [[0, 0], [1, 0]], "state 'high', player 'ann': there is no action 1"),
    ],
)
def test_faults_are_named_by_place(make, given, message):
    with pytest.raises(mg.InvalidPolicy, match=message):
        getattr(mg.Policy, make)(SPACES, given)


@pytest.mark.parametrize(
    ("state", "message"), [("low", r"game.states.index\('low'\)"), (2, "no state 2"), (-1, "least 0")]
)
def test_methods_take_indices_in_range(state, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.Policy.uniform(SPACES).joint(state)
