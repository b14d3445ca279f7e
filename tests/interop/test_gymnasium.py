import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.wrappers import FlattenObservation, TimeLimit, TransformReward

import markovgames as mg
from markovgames.interop import from_gymnasium


def test_frozen_lake():
    assert mg.solve(from_gymnasium("FrozenLake-v1", discount=0.99), eps=1e-9).value == pytest.approx(0.542025932)
    game = from_gymnasium(gymnasium.make("FrozenLake-v1"))
    assert (game.horizon, game.discount[0]) == (100, 1)
    assert mg.solve(game).value == pytest.approx(0.744190288)


def test_termination_belongs_to_the_transition():
    assert mg.solve(from_gymnasium("Taxi-v4", discount=0.99)).value == pytest.approx(6.33, abs=0.005)
    assert mg.solve(from_gymnasium("CliffWalking-v1", horizon=50)).value == pytest.approx(-13)


def test_the_solved_policy_earns_its_value_in_the_environment():
    env, rng = gymnasium.make("Taxi-v4", is_rainy=True, max_episode_steps=16), np.random.default_rng(0)
    solution, returns = mg.solve(from_gymnasium(env)), np.zeros(400)
    for episode in range(len(returns)):
        state, _ = env.reset(seed=episode)
        for step in range(16):
            state, reward, terminated, _, _ = env.step(solution.policy.sample(state, rng, step)[0])
            returns[episode] += reward
            if terminated:
                break
    assert abs(returns.mean() - solution.value[0]) < 4 * returns.std() / np.sqrt(len(returns))


def test_a_time_limit_put_on_by_hand():
    assert from_gymnasium(FlattenObservation(TimeLimit(FrozenLakeEnv(), 7))).horizon == 7


def broken_lake(outcomes):
    env = FrozenLakeEnv()
    env.P[2][1] = outcomes
    return env


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "Blackjack-v1", "Blackjack-v1 has no table"),
        (lambda: "FrozenPond-v1", "cannot make 'FrozenPond-v1'"),
        (lambda: [], "expected a Gymnasium environment"),
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle passenger"),
        (lambda: TransformReward(FrozenLakeEnv(), lambda reward: -reward), "wrapper TransformReward"),
        (lambda: broken_lake([(1.0, 16, 0, False)]), r"P\[2\]\[1\]"),
        (lambda: broken_lake([]), r"P\[2\]\[1\]"),
        (lambda: broken_lake([(0.9, 3, 0, False)]), r"state 2, actions \(1\).* sum to 0.9"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(mg.InvalidGame, match=message):
        from_gymnasium(make(), discount=0.9)
