"""Games as environments, and environments back to games."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo.classic.tictactoe import tictactoe
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.utils import parallel_to_aec

import markovgames as mg
from markovgames.interop import from_environment, from_gymnasium, to_gymnasium, to_pettingzoo
from sample_games import acyclic_game, cycling_game, random_game

KINDS = {
    "discounted": lambda players: random_game(1, states=4, players=players, discount=0.9),
    "terminating": lambda players: random_game(2, states=4, players=players, terminating=True, horizon=6),
    "noisy": lambda players: random_game(3, states=3, players=players, horizon=3, noise=mg.Gaussian(0.1)),
    "one shot": lambda players: random_game(4, states=1, players=players, horizon=1),
    "time-varying": lambda players: mg.Game.from_steps(
        random_game(seed, states=3, actions=2, players=players, horizon=1) for seed in range(3)
    ),
    "acyclic": lambda players: acyclic_game(5, players),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observe_step", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_the_libraries_own_checks_pass(kind, observe_step):
    game = KINDS[kind](3)
    parallel_api_test(to_pettingzoo(game, observe_step=observe_step), num_cycles=50)
    parallel_seed_test(lambda: to_pettingzoo(game, observe_step=observe_step), num_cycles=50)
    check_env(to_gymnasium(KINDS[kind](1), observe_step=observe_step, render_mode="ansi"))


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice, such as to observe arrays
def test_it_converts_to_pettingzoos_turn_taking_form():
    api_test(parallel_to_aec(to_pettingzoo(cycling_game())), num_cycles=30)
    seed_test(lambda: parallel_to_aec(to_pettingzoo(cycling_game())), num_cycles=30)


@pytest.mark.parametrize("kind", ["terminating", "time-varying"])
def test_returns_average_to_the_certified_value(kind):
    game, rng = KINDS[kind](2), np.random.default_rng(0)
    env, solution = to_pettingzoo(game), mg.solve(game)
    returns = np.zeros((1500, 2))
    env.reset(seed=0)
    for total in returns:
        observations, infos = env.reset()
        while env.agents:
            actions = solution.policy.sample(observations["player_0"], rng, infos["player_0"]["step"])
            observations, rewards, _, _, infos = env.step(dict(zip(env.agents, actions, strict=True)))
            total += list(rewards.values())
    assert (abs(returns.mean(axis=0) - solution.value) < 4 * returns.std(axis=0) / np.sqrt(len(returns))).all()


def test_masks_truncation_and_misuse():
    env = to_pettingzoo(cycling_game(), max_steps=2)
    with pytest.raises(mg.InvalidInput, match="call reset"):
        env.step({})
    _, infos = env.reset(options={"state": 0})
    assert [info["action_mask"].tolist() for info in infos.values()] == [[1, 1], [1, 0]]
    for actions, message in (({"player_0": 0}, "an action for each"), ({"player_0": 2, "player_1": 0}, "0 to 1")):
        with pytest.raises(mg.InvalidInput, match=message):
            env.step(actions)
    observations, rewards, *_ = env.step({"player_0": 1, "player_1": 1})
    assert (observations["player_1"], rewards) == (1, {"player_0": 0, "player_1": 3})
    _, _, terminations, truncations, _ = env.step({"player_0": 0, "player_1": 0})
    assert (terminations["player_0"], truncations["player_0"], env.agents) == (False, True, [])
    assert to_pettingzoo(cycling_game()).max_steps == 17  # 0.75¹⁷ < 0.01 < 0.75¹⁶
    with pytest.raises(mg.InvalidInput, match="use to_pettingzoo"):
        to_gymnasium(cycling_game())


def test_vector_environments_take_it():
    game = KINDS["terminating"](1)
    envs = gymnasium.vector.SyncVectorEnv([lambda: copy.deepcopy(to_gymnasium(game))] * 3)
    envs.reset(seed=0)
    assert sum(envs.step(envs.action_space.sample())[2].sum() for _ in range(20)) >= 6


def lake_state(env):
    return env.s


def set_lake_state(env, state):
    env.s = state


def test_a_sampled_lake_is_close_and_says_that_it_is_an_estimate(tmp_path):
    env = gymnasium.make("FrozenLake-v1", max_episode_steps=30)
    game = from_environment(env, lake_state, set_lake_state, samples=300)
    exact = from_gymnasium(env)
    rows = (4 * np.array(game.states)[:, None] + np.arange(4)).ravel()
    assert game.transitions.toarray() == pytest.approx(exact.transitions.toarray()[rows][:, game.states], abs=0.11)
    game.save(tmp_path / "lake.game")
    certificate = mg.solve(mg.load(tmp_path / "lake.game")).certificate
    assert (game.horizon, certificate.gap_kind) == (30, "estimate")
    again = from_environment(env, lake_state, set_lake_state, samples=300)
    assert (again.transitions != game.transitions).nnz == 0


def test_a_deterministic_environment_is_exact_and_keeps_its_wrappers():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("CliffWalking-v1"), lambda reward: 2 * reward)
    game = from_environment(env, lake_state, set_lake_state, deterministic=True, horizon=30)
    assert (game.estimated, mg.solve(game).value[0]) == (False, -26)


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_a_game_survives_the_round_trip_through_pettingzoo(seed):
    game = random_game(seed, "tied", states=4, players=2, discount=0.5)
    back = from_environment(
        to_pettingzoo(game),
        lambda env: env.episodes.state,
        lambda env, state: setattr(env.episodes, "state", state),
        deterministic=True,
        start=range(4),
        resets=100,
        discount=0.5,
    )
    assert not back.estimated
    assert np.array_equal(back.rewards, game.rewards)
    assert (back.transitions != game.transitions).nnz == 0


def test_turns_and_masks():
    """An endgame of PettingZoo's tic-tac-toe, which the second player is to move in and has lost."""

    class Endgame(tictactoe.raw_env):
        def reset(self, seed=None, options=None):
            super().reset(seed, options)
            for square in (0, 1, 4, 8, 6):
                self.step(square)

    def set_state(env, state):
        env.board.squares = list(state[0])
        if env.agent_selection != state[1]:
            env.agent_selection = env._agent_selector.next()

    game = from_environment(
        Endgame(), lambda env: (env.board.squares, env.agent_selection), set_state, deterministic=True, resets=2
    )
    assert game.spaces.is_turn_based
    assert game.spaces.menu(0, 1) == (2, 3, 5, 7)
    assert mg.solve(game).value.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("FrozenLake-v1", {"deterministic": True}, mg.InvalidGame, "not deterministic"),
        ("FrozenLake-v1", {"set_state": lambda env, state: None}, mg.InvalidGame, "after set_state"),
        ("FrozenLake-v1", {"get_state": lambda env: {}}, mg.InvalidGame, "get_state must return"),
        ("CartPole-v1", {"get_state": lambda env: env.state, "max_states": 50}, mg.TooLarge, "more than 50 states"),
        ("Pendulum-v1", {}, mg.InvalidGame, "must be Discrete"),
    ],
)
def test_sampling_refusals(name, options, error, message):
    with pytest.raises(error, match=message):
        from_environment(gymnasium.make(name), **{"get_state": lake_state, "set_state": set_lake_state, **options})
