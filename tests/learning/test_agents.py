import multiprocessing
from functools import partial

import numpy as np
import pytest

import markovgames as mg
from learning_aids import PlayedGame, Recorder, Remote, same_policy, serve
from markovgames.learning import make_agent
from sample_games import matrix_game, random_game

DECENTRALISED = ["probing", "spocmar", "v-learning", "independent-q"]


@pytest.fixture(scope="module")
def pipes():
    context = multiprocessing.get_context("spawn")
    pairs = [context.Pipe() for _ in range(2)]
    processes = [context.Process(target=serve, args=(theirs,), daemon=True) for _, theirs in pairs]
    for process, (_, theirs) in zip(processes, pairs, strict=True):
        process.start()
        theirs.close()
    yield [ours for ours, _ in pairs]
    for process, (ours, _) in zip(processes, pairs, strict=True):
        ours.send(None)
        process.join()


@pytest.mark.parametrize("method", DECENTRALISED)
def test_step_by_step_agents_match_the_compiled_loop_on_a_python_simulator(method):
    game = random_game(3, states=3, players=3, terminating=True, horizon=3, discount=[0.9, 1, 0.5])
    together = mg.learn(PlayedGame(game), method, episodes=300, seed=2)
    apart = mg.learn(PlayedGame(game), partial(make_agent, method=method), episodes=300, seed=2)
    assert same_policy(together.policy, apart.policy)
    assert (together.episodes, together.steps, together.gap) == (apart.episodes, apart.steps, apart.gap)


@pytest.mark.parametrize("method", DECENTRALISED)
def test_agents_in_their_own_processes_learn_the_same_policy_bit_for_bit(method, pipes):
    game = random_game(1, states=3, players=2, actions=[[2, 3], [3, 2], [1, 4]], horizon=3, noise=mg.Bernoulli())
    together = mg.learn(game, method, episodes=600, seed=5)
    assert same_policy(together.policy, mg.learn(game, Remote, episodes=600, seed=5, pipes=pipes, name=method).policy)
    assert not same_policy(together.policy, mg.learn(game, method, episodes=600, seed=6).policy)


def test_an_agent_is_told_only_its_own_actions_and_rewards():
    payoffs = np.arange(12.0).reshape(2, 2, 3)
    first, second = mg.learn(matrix_game(payoffs), Recorder, episodes=50).agents
    for (_, _, row, reward, _), (_, _, column, other, _) in zip(first.seen, second.seen, strict=True):
        assert [reward, other] == payoffs[:, row, column].tolist()
    assert (first.seat.actions.tolist(), first.seat.reward_range) == ([2], (0, 5))
    assert (second.seat.actions.tolist(), second.seat.reward_range) == ([3], (6, 11))
    assert first.seat.common_rng().random() == second.seat.common_rng().random()
    assert first.seat.own_rng().random() != second.seat.own_rng().random()


def test_a_users_agent_gets_curves_and_certificates_beside_a_built_in_one():
    game = matrix_game([[[0, 0], [0, 0]], [[0, 1], [0.5, 1]]])
    run = mg.learn(game, [Recorder, partial(make_agent, method="independent-q")], episodes=200, curve=[10, 50])
    assert run.curve["episodes"].tolist() == [10, 50, 200]
    assert (run.gap, run.gap_kind, run.policy.joint(0).tolist()) == (0, "exact", [[0, 0.5], [0, 0.5]])


class Mixer(Recorder):
    weights = (0.25, 0.75)

    def policy(self):
        return mg.Policy.mixture(self.seat.spaces, self.weights, [[[[1, 0]]], [[[0, 1]]]])


def test_mixtures_are_drawn_together_and_other_parts_independently():
    run = mg.learn(matrix_game(np.zeros((3, 2, 2, 2))), [Mixer, Recorder, Mixer], episodes=1)
    assert run.policy.joint(0) == pytest.approx(np.einsum("ac,b->abc", np.diag([0.25, 0.75]), [0.5, 0.5]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"act": lambda *_: 2}, "step 0, state 0: the agent of player 1 played 2, but its actions are 0 to 1"),
        ({"act": lambda *_: 0.0}, "played 0.0"),
        ({"begin_episode": lambda _: 0}, "all agents must ask for the same number of steps"),
        ({"policy": lambda _: [0.5, 0.5]}, "player 1 must return a Policy"),
        ({"weights": (0.5, 0.5)}, "must agree on their steps, components and weights"),
    ],
)
def test_an_agent_that_breaks_the_protocol_is_named(changes, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.learn(matrix_game(np.zeros((2, 2, 2))), [Mixer, type("Faulty", (Mixer,), changes)], episodes=3)


def test_a_built_in_agent_refuses_calls_out_of_turn():
    seat = mg.learn(matrix_game(np.zeros((2, 2, 2))), Recorder, episodes=10).agents[0].seat
    agent = make_agent(seat)
    with pytest.raises(mg.InvalidInput, match="out of turn"):
        agent.act(0, 0)
    agent.begin_episode()
    with pytest.raises(mg.InvalidInput, match="observe must follow act"):
        agent.observe(0, 0, 0, 0.0, None)
    with pytest.raises(mg.InvalidInput, match="no state 1"):
        agent.act(0, 1)
    with pytest.raises(mg.InvalidInput, match="centralised"):
        make_agent(seat, "nash-vi")
