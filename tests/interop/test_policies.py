import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import markovgames as mg
from markovgames.interop import from_openspiel, policy_from_function, policy_from_q, to_gymnasium
from sample_games import cycling_game, random_game


@given(st.integers(0, 10**6), st.sampled_from(["greedy", "sampled"]), st.sampled_from([None, 3]))
def test_tables_and_functions_play_as_written_out(seed, play, steps):
    game, rng = random_game(seed, horizon=3), np.random.default_rng(seed)
    tables = rng.normal(size=(game.num_players, steps or 1, game.num_states, 4)).astype(np.float32)
    options = {"play": play, "temperature": 0.5, "epsilon": 0.25, "obeys_mask": True}

    def network(table, finish):
        def call(observations, masks, step=0):
            assert (observations.dtype, masks.dtype, len(observations) <= 2) == (np.float32, bool, True)
            return finish(observations @ table[step], masks)

        return call

    policies = [policy_from_q(game, list(tables if steps else tables[:, 0]), **options)]
    for outputs, finish in (
        ("logits", lambda logits, masks: np.where(masks, logits, np.nan)),
        ("probabilities", lambda logits, masks: softmax(logits, axis=1)),
        ("probabilities", lambda logits, masks: softmax(np.where(masks, logits, -np.inf), axis=1)),
    ):
        networks = {f"player_{player}": network(table, finish) for player, table in enumerate(tables)}
        shapes = {"features": "one-hot", "steps": steps, "num_actions": 4, "batch_size": 2}
        policies.append(policy_from_function(game, networks, outputs=outputs, **shapes, **options))
    for player, step, state in np.ndindex(tables.shape[:3]):
        values = tables[player, step, state, : game.actions[state, player]]
        chosen = values == values.max() if play == "greedy" else softmax(values / 0.5)
        for policy in policies:
            assert policy.marginal(state, player, step) == pytest.approx(0.75 * chosen + 0.25 / len(values), abs=1e-5)


@given(st.integers(0, 10**6), st.sampled_from(["greedy", "sampled"]))
def test_a_masked_action_earns_in_the_audit_what_it_earns_in_training(seed, play):
    game, rng = random_game(seed, players=1, horizon=1), np.random.default_rng(seed)
    env, options = to_gymnasium(game), {"play": play, "epsilon": 0.25}
    table = rng.normal(size=(game.num_states, env.action_space.n))
    chosen = softmax(table, axis=1) if play == "sampled" else table == table.max(axis=1, keepdims=True)
    earned = np.zeros(table.shape)
    for state, action in np.ndindex(table.shape):
        env.reset(options={"state": state})
        earned[state, action] = env.step(action)[1]
    expected = ((0.75 * chosen + 0.25 / table.shape[1]) * earned).sum(axis=1) @ game.initial
    for policy in (
        policy_from_q(game, [np.c_[table, np.full(len(table), 9)]], **options),  # no environment takes a spare action
        policy_from_function(game, lambda states, masks: table[states], outputs="logits", **options),
        policy_from_function(game, lambda states, masks: softmax(table[states], 1), outputs="probabilities", **options),
    ):
        assert mg.certify(game, policy).value[0] == pytest.approx(expected)


def masked_choice():
    """State 0 has the first two of three actions."""
    return mg.Game.from_rows([[2], [3]], [10, 2, 0, 0, 0], np.full((5, 2), 0.5), horizon=1, initial=[1, 0])


@pytest.mark.parametrize(
    ("outputs", "result", "options", "expected"),
    [
        ("probabilities", [0, 0.01, 0.99], {}, [0.99, 0.01]),
        ("probabilities", [0, 0.01, 0.99], {"obeys_mask": True}, [0, 1]),
        ("probabilities", [0, 0.01, 0.99], {"by_label": True}, [0, 1]),
        ("probabilities", [0.25, 0.75, 7], {}, [0.25, 0.75]),
        ("probabilities", [0, 1, 0], {"epsilon": 0.5}, [0.25, 0.75]),
        ("logits", [0, 0, -np.inf], {"epsilon": 0.5}, [0.5, 0.5]),
        ("logits", [0, 0, np.nan], {}, [0.5, 0.5]),
    ],
)
def test_an_agent_may_rule_masked_actions_out(outputs, result, options, expected):
    def network(states, masks):
        return [result, [1, 0, 0]]

    policy = policy_from_function(masked_choice(), network, play="sampled", outputs=outputs, **options)
    assert policy.marginal(0, 0) == pytest.approx(expected)


def test_a_masked_action_that_was_never_tried_is_not_guessed():
    game, table = masked_choice(), np.array([[-2.0, -1, 0], [1, 2, 3]])
    with pytest.raises(mg.InvalidPolicy, match=r"state 0, player 0: .* obeys_mask=True"):
        policy_from_q(game, table, play="greedy")
    assert policy_from_q(game, table, play="greedy", obeys_mask=True).marginal(0, 0).tolist() == [0, 1]
    assert policy_from_q(game, table, play="greedy", obeys_mask=False).marginal(0, 0).tolist() == [1, 0]
    assert policy_from_q(game, abs(table), play="greedy").marginal(0, 0).tolist() == [1, 0]


def test_greedy_and_sampled_play_get_different_certificates():
    game = mg.Game.from_rows([[2]], [0, 1], [[1], [1]], discount=0.99)
    table = np.array([[0.0, np.log(3)]])
    assert mg.certify(game, policy_from_q(game, table, play="greedy")).gap == pytest.approx(0, abs=1e-6)
    assert mg.certify(game, policy_from_q(game, table, play="sampled")).gap == pytest.approx(25)
    assert mg.certify(game, policy_from_q(game, np.zeros((1, 2)), play="greedy")).gap == pytest.approx(100)


def test_features_from_labels_or_an_array():
    game = mg.Game.from_rows([[2], [2]], np.zeros(4), np.ones((4, 2)) / 2, horizon=1, states=[(0, 5), (5, 0)])
    for features in (lambda label: label, game.states):
        policy = policy_from_function(
            game, lambda seen, masks: seen, play="greedy", outputs="logits", features=features
        )
        assert policy.marginals().tolist() == [0, 1, 1, 0]


def test_numbered_actions_are_never_guessed():
    game = from_openspiel("mnk(m=2,n=2,k=2)")
    tables = [np.tile([0.0, 3, 1, 2], (game.num_states, 1))] * 2
    with pytest.raises(mg.InvalidPolicy, match="by_label=True"):
        policy_from_q(game, tables, play="greedy")
    state = next(state for state in range(game.num_states) if game.spaces.menu(state, 1) == (1, 2, 3))
    assert policy_from_q(game, tables, play="greedy", by_label=True).marginal(state, 1).tolist() == [1, 0, 0]
    assert policy_from_q(game, tables, play="greedy", by_label=False).marginal(state, 1).tolist() == [0, 1, 0]
    prices = mg.Game.from_rows([[2]], [0, 1], [[1], [1]], horizon=1, action_labels=[[10, 20]])
    assert policy_from_q(prices, [[0, 1]], play="greedy").marginals().tolist() == [0, 1]


ZEROS = np.zeros((2, 2))


@pytest.mark.parametrize(
    ("tables", "options", "message"),
    [
        ([ZEROS], {}, "each of 2 players, not 1"),
        ({"a": ZEROS, "b": ZEROS}, {}, "player_0"),
        ([ZEROS, np.zeros((3, 2))], {}, r"player 1 must be \(2, actions\)"),
        ([ZEROS, np.zeros((2, 1))], {}, "needs 2 columns"),
        ([ZEROS, ZEROS + np.nan], {}, "state 1, player 1: .*nan"),
        ([[ZEROS] * 2, [ZEROS] * 3], {}, "different numbers of steps"),
        ([ZEROS] * 2, {"play": "best"}, "play must be one of"),
        ([ZEROS] * 2, {"temperature": 0}, "temperature"),
        ([ZEROS] * 2, {"epsilon": 2}, "epsilon"),
    ],
)
def test_table_faults(tables, options, message):
    with pytest.raises(mg.InvalidInput, match=message):
        policy_from_q(cycling_game(), tables, **{"play": "greedy", **options})


@pytest.mark.parametrize(
    ("result", "message"), [(ZEROS + 2, 'outputs="logits"'), (np.zeros(2), r"returned shape \(2,\)"), ("a", "numbers")]
)
def test_function_faults(result, message):
    with pytest.raises(mg.InvalidPolicy, match=message):
        policy_from_function(cycling_game(), lambda states, masks: result, play="sampled", outputs="probabilities")
