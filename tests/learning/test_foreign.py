import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo import ParallelEnv
from pettingzoo.classic.rps import rps
from pettingzoo.classic.tictactoe import tictactoe

import markovgames as mg
from markovgames.interop import ForeignSimulator, from_gymnasium, to_gymnasium, to_pettingzoo
from markovgames.simulation.environments.observations import Numbering
from sample_games import acyclic_game, random_game


def play(simulator, choose, steps, seed=0):
    """(states, total rewards) of one episode."""
    rng = np.random.default_rng(seed)
    states, total = [simulator.reset(rng)], 0
    while states[-1] is not None and len(states) <= steps:
        rewards, state = simulator.step(len(states) - 1, states[-1], choose(len(states) - 1, states[-1]), rng)
        states.append(state)
        total += np.array(rewards)
    return states, total.tolist()


def test_a_lake_is_learned_and_certified_exactly():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=7)
    run = mg.learn(env, episodes=3000)
    certificate = mg.certify(from_gymnasium(env), run.policy)
    assert (run.horizon, run.gap_kind) == (7, "exact")
    assert run.gap == pytest.approx(certificate.gap)
    assert certificate.value[0] > 0.9


def test_blackjack_is_learned_without_a_table():
    env = gymnasium.make("Blackjack-v1")
    run = mg.learn(env, horizon=2, reward_range=(-1, 1), episodes=4000, gap_episodes=500)
    state = ForeignSimulator(env, horizon=2, reward_range=(-1, 1)).index((20, 10, 0))
    assert run.gap_kind == "estimate"
    assert run.policy.marginal(state, 0)[0] > 0.8  # it sticks on 20


@pytest.mark.parametrize(("players", "export"), [(1, to_gymnasium), (3, to_pettingzoo)])
def test_a_game_is_learned_through_its_environment(players, export):
    game = random_game(3, states=3, players=players, horizon=2)
    run, again = (mg.learn(export(game), episodes=2500, seed=1) for _ in range(2))
    assert mg.certify(game, run.policy).gap == run.gap == again.gap
    assert run.gap < mg.certify(game, mg.Policy.uniform(game)).gap / 3


def test_an_environment_that_truncates_early_is_another_game():
    game = random_game(3, states=3, players=2, discount=0.9)
    assert ForeignSimulator(to_pettingzoo(game)).game.horizon is None
    assert ForeignSimulator(to_pettingzoo(game, max_steps=5)).game.horizon == 5
    assert ForeignSimulator(to_pettingzoo(game), discount=0.999).game.horizon == 44


def test_an_undiscounted_game_that_ends_by_itself():
    game = acyclic_game(1)
    run = mg.learn(to_pettingzoo(game), episodes=200)
    assert run.gap == pytest.approx(mg.certify(game, run.policy).gap)


def test_a_stated_discount_replaces_the_time_limit():
    simulator = ForeignSimulator(gymnasium.make("CliffWalking-v1", max_episode_steps=3), discount=0.9)
    assert play(simulator, lambda step, state: [3], 6) == ([36] * 7, [-6])


def test_wrapped_rewards_are_not_taken_from_the_table():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("CliffWalking-v1"), lambda reward: 2 * reward)
    simulator = ForeignSimulator(env, horizon=2, reward_range=(-200, 0))
    assert (simulator.game, play(simulator, lambda step, state: [3], 2)[1]) == (None, [-4])


def test_turns_and_masks():
    simulator = ForeignSimulator(tictactoe.env(), horizon=9, reward_range=(-1, 1))
    # Each asks for the first square, and gets the first free one. The first player completes 2, 4, 6.
    states, total = play(simulator, lambda step, state: [0, 0], 9)
    assert (len(states), total) == (8, [1, -1])
    assert simulator.spaces.actions[states[:3]].tolist() == [[9, 1], [1, 9], [9, 1]]


def test_agents_that_see_different_things():
    options = {"horizon": 3, "reward_range": (-1, 1)}
    with pytest.raises(mg.InvalidGame, match="joint_observation=True"):
        play(ForeignSimulator(rps.env(max_cycles=3), **options), lambda step, state: [0, 1], 3)
    simulator = ForeignSimulator(rps.env(max_cycles=3), joint_observation=True, **options)
    # Each sees the other's last move, or 3 before the first. Paper beats rock.
    assert play(simulator, lambda step, state: [0, 1], 5) == ([15, 4, 4, None], [-3, 3])


class Relay(ParallelEnv):
    """The first agent leaves after one step, and the second after two. Each step pays the action played."""

    possible_agents = ("first", "second")

    def observation_space(self, agent):
        return spaces.Discrete(3, start=10)

    def action_space(self, agent):
        return spaces.Discrete(2, start=5)

    def reset(self, seed=None, options=None):
        self.agents, self.clock = list(self.possible_agents), 10
        return dict.fromkeys(self.agents, 10), {}

    def step(self, actions):
        assert list(actions) == self.agents
        self.clock, leaving = self.clock + 1, self.agents.pop(0)
        ended = {agent: agent == leaving for agent in actions}
        return dict.fromkeys(actions, self.clock), actions, ended, dict.fromkeys(actions, False), {}


def test_agents_may_leave_and_spaces_may_start_anywhere():
    simulator = ForeignSimulator(Relay(), horizon=4, reward_range=(0, 6))
    assert play(simulator, lambda step, state: [0, 1], 4) == ([0, 1, None], [5, 12])
    assert (list(simulator.spaces.states), list(simulator.spaces.menu(0, 1))) == ([10, 11, 12], [5, 6])


@given(st.integers(0, 10**6))
def test_observations_are_numbered_as_digits(seed):
    parts = (spaces.Discrete(3, start=-1), spaces.MultiBinary(2), spaces.Box(4, 5, (2, 1), np.int8))
    space = spaces.Dict(action_mask=spaces.MultiBinary(9), a=spaces.MultiDiscrete([2, 3]), b=spaces.Tuple(parts))
    space.seed(seed)
    seen = space.sample()
    digits = [*seen["a"], seen["b"][0] + 1, *seen["b"][1], *(seen["b"][2].ravel() - 4)]
    assert Numbering(space).index(seen) == np.ravel_multi_index(digits, (2, 3, 3, 2, 2, 2, 2))


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: "FrozenLake-v1", {}, "expected a Game, a Simulator"),
        (lambda: gymnasium.make("CartPole-v1"), {}, "whole numbers"),
        (lambda: gymnasium.make("Blackjack-v1"), {}, "pass horizon= or discount="),
        (lambda: gymnasium.make("CliffWalking-v1"), {}, "give a horizon, or a discount below 1"),
        (lambda: gymnasium.make("Blackjack-v1"), {"horizon": 3}, "pass reward_range="),
        (lambda: gymnasium.wrappers.FlattenObservation(gymnasium.make("Taxi-v4")), {}, "more than 1,000,000 states"),
    ],
)
def test_refusals(make, options, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.learn(make(), episodes=1000, **options)
