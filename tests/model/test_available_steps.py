"""Actions that only some steps of a time-varying game have."""

import pickle

import numpy as np
import pytest

import markovgames as mg
from markovgames.interop import policy_from_function, policy_from_q, to_gymnasium

INF, STATES, STEPS, DISCOUNT = np.inf, 3, 5, 0.9


def seasons(seed, kind):
    """A random game for each step, from which −inf has removed some actions."""
    rng, players = np.random.default_rng(seed), {"mdp": 1, "three players": 3}.get(kind, 2)
    shape, games = (3,) * players, []
    for _ in range(STEPS):
        rewards = rng.normal(size=(STATES, players, *shape))
        if kind == "constant-sum":
            rewards[:, 1] = 1 - rewards[:, 0]
        for state, player in np.ndindex(STATES, players):
            lacking = rng.choice(3, rng.integers(3), replace=False)
            np.moveaxis(rewards[state, player], player, 0)[lacking] = -INF
        moves = rng.dirichlet(np.ones(STATES), (STATES, *shape))
        games.append(mg.Game.from_arrays(rewards, moves, discount=DISCOUNT))
    return games


def step_by_step(games, concept, select):
    """Backward induction over one-shot games that have only their own actions."""
    values = np.zeros((STATES, games[0].num_players))
    for game in reversed(games):
        payoffs = game.rewards + DISCOUNT * game.transitions @ values
        values = mg.solve(mg.Game.from_rows(game.actions, payoffs, game.transitions, horizon=1), concept, select=select)
        values = values.values
    return values


def season(*rewards, labels=("harvest", "tend", "rest")):
    return mg.Game.from_rows([[len(rewards)]], rewards, [[1]] * len(rewards), horizon=1, action_labels=[labels])


@pytest.fixture
def farm():
    return mg.Game.from_steps([season(-INF, 1, 2), season(5, -INF, 0), season(-INF, -INF, 3)])


@pytest.mark.parametrize(
    ("kind", "concept", "select"),
    [
        *(("mdp", "cce", select) for select in ("welfare", "gini")),
        *(("constant-sum", concept, "welfare") for concept in ("nash", "ce")),
        *(
            ("general", concept, select)
            for concept in ("cce", "ce")
            for select in ("welfare", "egalitarian", "gini", [1, 3])
        ),
        ("general", "nash", "welfare"),
        ("general", "stackelberg", "welfare"),
        ("three players", "ce", "welfare"),
    ],
)
def test_solving_skips_what_a_step_lacks(kind, concept, select):
    for seed in range(6):
        games = seasons(seed, kind)
        game = mg.Game.from_steps(games)
        solution = mg.solve(game, concept, select=select)
        assert game.is_constant_sum == (kind == "constant-sum")
        np.testing.assert_allclose(solution.values, step_by_step(games, concept, select), atol=1e-6)
        np.testing.assert_allclose(solution.certificate.values, solution.values, atol=1e-9)
        assert solution.is_within_eps
        for step, state, player in np.ndindex(STEPS, STATES, game.num_players):
            played = np.flatnonzero(solution.policy.marginal(state, player, step))
            assert {game.spaces.menu(state, player)[k] for k in played} <= set(games[step].spaces.menu(state, player))


def test_a_penalty_and_an_action_that_no_step_has():
    labels = ("burn", "never", "harvest", "tend")
    game = mg.Game.from_steps([season(-1e30, -INF, crop, 1, labels=labels) for crop in (-INF, 5, -INF)])
    assert game.spaces.menu(0, 0) == ("burn", "harvest", "tend")
    solution = mg.solve(game)
    assert solution.value == pytest.approx([7]) and solution.is_within_eps


def test_copies_and_files_keep_what_is_available(farm, tmp_path):
    farm.save(tmp_path / "farm.zip")
    mg.solve(farm).policy.save(tmp_path / "policy.csv")
    for game in (mg.load(tmp_path / "farm.zip"), pickle.loads(pickle.dumps(farm)), farm.replace(initial=[1])):
        assert game.spaces.available.tolist() == [[0, 1, 1], [1, 0, 1], [0, 0, 1]]
        assert mg.solve(game).value == mg.certify(game, mg.load_policy(tmp_path / "policy.csv", game)).value == 10


def test_uniform_play_and_its_deviation_keep_to_what_is_available(farm):
    certificate = mg.certify(farm, mg.Policy.uniform(farm))
    assert (certificate.value, certificate.gap) == (7, 3)
    deviation = certificate.deviation(0)
    assert [deviation.action(0, step) for step in range(3)] == [2, 0, 2]
    assert mg.certify(farm, deviation.policy).value == 10


def test_a_policy_that_plays_what_a_step_lacks_is_refused(farm):
    policy = mg.Policy.pure(farm, [[1]])
    for use in (mg.certify, mg.analysis.simulate, mg.analysis.expected_path, mg.learning.estimate_gap):
        with pytest.raises(mg.InvalidPolicy, match=r"step 1, .*plays 'tend', which is not available"):
            use(farm, policy)
    with pytest.raises(mg.InvalidInput, match="action 0 is not available at step 0"):
        mg.analysis.deviation_path(farm, mg.Policy.uniform(farm), 0, 0)


def test_learners_play_what_is_available(farm):
    assert mg.learn(farm, "independent-q", episodes=2000).certificate.value == pytest.approx([10], abs=0.5)
    panel = mg.analysis.simulate(farm, mg.learn(farm, "v-learning", episodes=50).policy, episodes=50)
    assert farm.spaces.available[panel["step"], panel["row"]].all()


def test_environments_and_their_agents_mask_it(farm):
    env = to_gymnasium(farm)
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [0, 1, 1]
    _, reward, *_, info = env.step(0)
    assert reward == 1 and info["action_mask"].tolist() == [1, 0, 1]
    for obeys_mask, value in ((False, 1 + 5 + 3), (True, 2 + 5 + 3)):
        options = {"play": "greedy", "obeys_mask": obeys_mask}
        by_table = policy_from_q(farm, [[9.0, 1.0, 2.0]], **options)
        by_function = policy_from_function(farm, lambda *_: [[9.0, 1.0, 2.0]], outputs="logits", **options)
        assert mg.certify(farm, by_table).value == mg.certify(farm, by_function).value == value


def test_columns_of_named_actions_that_were_removed_are_not_guessed():
    game, scores = season(-INF, 1, 2), [[0.0, 9.0, 1.0]]
    with pytest.raises(mg.InvalidPolicy, match="before -inf removed some"):
        policy_from_q(game, scores, play="greedy")
    with pytest.raises(mg.InvalidPolicy, match="before -inf removed some"):
        policy_from_function(game, lambda *_: scores, play="greedy", outputs="logits")
    by_function = policy_from_function(game, lambda *_: scores, play="greedy", outputs="logits", by_label=True)
    for policy in (policy_from_q(game, scores, play="greedy", by_label=True), by_function):
        assert policy.marginal(0, 0).tolist() == [1, 0]
    assert policy_from_q(game, [[0.0, 9.0]], play="greedy").marginal(0, 0).tolist() == [0, 1]


def test_random_rewards_follow_their_rows():
    def step(first):
        return mg.Game.from_outcomes([[2]], [0, 1, 1], [0, 0, 0], [1, 0.5, 0.5], [first, 0, 4], horizon=1)

    game = mg.Game.from_steps([step(-INF), step(3)])
    panel = mg.analysis.simulate(game, mg.solve(game).policy, episodes=40)
    assert panel.groupby("step")["u_0"].agg(set).tolist() == [{0, 4}, {3}]


@pytest.mark.parametrize("labels", [("harvest", "rest", "tend"), ("harvest", "tend", "sleep"), ("harvest", "tend")])
def test_other_differences_between_steps_are_refused(labels):
    with pytest.raises(mg.InvalidGame, match=r"step 1 differs from step 0.*same actions in the same order"):
        mg.Game.from_steps([season(-INF, 1, 2), season(*[1] * len(labels), labels=labels)])
