from collections import defaultdict

import numba
import numpy as np
import pytest

import markovgames as mg
from learning_aids import PlayedGame, Recorder
from markovgames.learning import CompiledSimulator
from sample_games import matrix_game, random_game


def test_episodes_follow_each_steps_rewards_noise_and_transitions():
    def step(seed, **options):
        return random_game(seed, states=2, players=1, actions=2, terminating=True, horizon=1, **options)

    by_outcome = mg.Game.from_outcomes(
        [[2], [2]],
        [0, 0, 1, 2, 3],
        [0, -1, 1, 0, 1],
        [0.5, 0.25, 1, 1, 0.5],
        [1, 3, 2, 4, 6],
        terminating=True,
        horizon=1,
    )
    steps = [by_outcome, step(4, noise=mg.Bernoulli(-1, 2)), step(5, noise=mg.Gaussian(0.5)), step(6)]
    game, seen = mg.Game.from_steps(steps, initial=[0.25, 0.75]), defaultdict(list)
    for time, state, action, *outcome in mg.learn(game, Recorder, episodes=8000).agents[0].seen:
        seen[time, 2 * state + action].append(outcome)
    assert len(seen[0, 0] + seen[0, 1]) == pytest.approx(2000, abs=160)
    assert {tuple(outcome) for outcome in seen[0, 0]} == {(1, 0), (3, None), (0, None)}
    assert {time for time, _ in seen} == {0, 1, 2, 3}
    for (time, row), outcomes in seen.items():
        (rewards, successors), layer = zip(*outcomes, strict=True), game.layer(time)
        noise = 4 / np.sqrt(len(rewards))
        assert np.mean(rewards) == pytest.approx(layer.rewards[row, 0], abs=noise * np.std(rewards) + 1e-9)
        shares = [successors.count(state) / len(rewards) for state in range(2)]
        assert shares == pytest.approx(layer.transitions.toarray()[row], abs=noise / 2)
        assert time != 1 or set(rewards) == {-1, 2}
        assert time != 2 or np.std(rewards) == pytest.approx(0.5, abs=noise / 2)


@pytest.mark.parametrize(("options", "steps"), [({"discount": 0.9}, 44), ({"discount": 0.1}, 2), ({"discount": 0}, 1)])
def test_an_endless_game_is_cut_where_the_discount_falls_to_a_hundredth(options, steps):
    game = random_game(0, **options)
    assert mg.learn(game, episodes=100).horizon == steps
    assert mg.learn(game, "independent-q", episodes=10, horizon=7).steps == 70


def test_an_acyclic_game_is_played_to_its_end():
    game = mg.Game.from_function(0, [2], lambda state, actions: ([actions[0]], state + 1 if state < 3 else None))
    run = mg.learn(game, episodes=2000)
    assert (run.horizon, run.value[0]) == (4, pytest.approx(4, abs=0.01))


def test_a_reward_outside_the_stated_range_is_named():
    game = matrix_game([[[0, 0], [0, 0]], [[0, 0], [7, 0]]])
    message = r"step 0, state 0, actions \(1, 0\): player 1 got the reward 7, outside the stated reward_range \[0, 1\]"
    for source, method, options in (
        (game, "probing", {"reward_range": (0, 1)}),
        (game, Recorder, {"reward_range": (0, 1)}),
        (PlayedGame(game), "probing", {}),
    ):
        with pytest.raises(mg.InvalidGame, match=message):
            mg.learn(source, method, episodes=100, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reset": lambda *_: 1}, "the first state: the simulator gave state 1, but the last is 0"),
        ({"reset": lambda *_: None}, "reset gave the state None"),
        ({"step": lambda *_: ([0, 0], 5)}, "the simulator gave state 5"),
        ({"step": lambda *_: ([0, 0], -1)}, "step gave the state -1"),
        ({"step": lambda *_: ([0, 0], "a")}, "step gave the state 'a'"),
        ({"step": lambda *_: (0.5, 0)}, r"must return \(2 rewards, next state\)"),
        ({"step": lambda *_: None}, r"must return \(2 rewards, next state\)"),
        ({"step": lambda *_: ([0, np.nan], 0)}, "player 1 got the reward nan"),
    ],
)
def test_a_faulty_simulator_is_named(changes, message):
    with pytest.raises(mg.InvalidGame, match=message):
        mg.learn(type("Faulty", (PlayedGame,), changes)(matrix_game(np.zeros((2, 2, 2)))), episodes=10)


def test_a_simulators_own_exception_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        mg.learn(PlayedGame(random_game(0, horizon=2), patience=5, failure=ZeroDivisionError), episodes=10)


def gamble(parameters, step, state, actions, draws, rewards):
    rewards[0] = draws[0] < parameters[actions[0]]
    return int(parameters[2])


def test_a_compiled_simulator_gets_its_parameters_and_draws():
    def simulator(successor):
        return CompiledSimulator([[2]], gamble, parameters=[0.3, 0.8, successor], reward_range=(0, 1), horizon=4)

    run = mg.learn(simulator(-1), episodes=3000)
    assert (run.steps, run.gap_kind) == (3000, "estimate")
    assert run.value[0] == pytest.approx(0.8, abs=0.03)
    assert simulator(-1).step(0, 0, [1], np.random.default_rng(0))[1] is None
    with pytest.raises(mg.InvalidGame, match="gave state 3"):
        mg.learn(simulator(3), episodes=10)


@pytest.mark.parametrize("reward_range", [1, (1, 0), (0, np.inf), (0, [1, 2, 3]), "ab"])
def test_a_bad_reward_range_is_refused(reward_range):
    with pytest.raises(mg.InvalidGame, match="reward_range must be"):
        PlayedGame(matrix_game(np.zeros((2, 2, 2))), reward_range)


PRIZE = 0.25


def prize_game(parameters, step, state, actions, draws, rewards):
    rewards[0] = PRIZE
    return 0


@numba.njit
def prize():
    return PRIZE


@numba.njit
def jitted_prize_game(parameters, step, state, actions, draws, rewards):
    rewards[0] = prize()
    return 0


@pytest.mark.parametrize("transition", [prize_game, jitted_prize_game])
def test_a_compiled_simulator_plays_with_the_current_globals(transition, monkeypatch):
    for amount in (0.25, 0.75):
        monkeypatch.setitem(globals(), "PRIZE", amount)
        simulator = CompiledSimulator([[1]], transition, reward_range=(0, 1), horizon=1)
        assert mg.learn(simulator, episodes=100).value == pytest.approx([amount])


def test_a_transition_that_is_no_function_is_refused():
    with pytest.raises(mg.InvalidGame, match="transition must be a function"):
        CompiledSimulator([[1]], 3, reward_range=(0, 1), horizon=1)
