import json
import threading
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import markovgames as mg
from learning_aids import PlayedGame, Recorder, same_policy
from markovgames.learning import compress, make_agent
from markovgames.learning.engine import learner
from sample_games import random_game, seeds

METHODS = ["probing", "spocmar", "v-learning", "nash-vi", "correlated-q", "independent-q"]


@pytest.fixture(scope="module")
def game():
    return random_game(7, states=3, players=2, actions=[2, 3], horizon=3, noise=mg.Bernoulli())


@pytest.mark.parametrize("method", METHODS)
def test_each_point_of_a_curve_is_what_a_run_of_that_budget_gives(game, method):
    curve = mg.learn(game, method, episodes=1000, curve=[100, 300], seed=3).curve
    assert curve["budget"].tolist() == [100, 300, 1000]
    for point in curve.itertuples():
        run = mg.learn(game, method, episodes=point.budget, seed=3)
        assert (point.gap, point.gap_kind, point.steps, point.value_1) == (
            run.gap,
            run.gap_kind,
            run.steps,
            run.value[1],
        )


def test_a_count_of_points_is_spread_geometrically(game):
    assert mg.learn(game, episodes=10_000, curve=3).curve["episodes"].tolist() == [100, 1000, 10_000]


@pytest.mark.parametrize("method", ["probing", "spocmar"])
def test_a_count_of_points_starts_where_the_method_can_run(game, method):
    assert len(mg.learn(game, method, episodes=200, curve=4).curve) == 4


class Interrupter:
    def __init__(self, share):
        self.share, self.first = share, None

    def advanced(self, task, done, total):
        if task == "learning":
            self.first = self.first or done / total
            if done / total > self.share:
                raise KeyboardInterrupt

    def compiling(self):
        pass


@pytest.mark.parametrize("method", [*METHODS, make_agent, partial(make_agent, method="spocmar")])
def test_an_interrupted_run_resumes_to_the_same_result(game, method, tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "_COMPILED_BATCH", 200)
    monkeypatch.setattr(learner, "_PYTHON_BATCH", 200)
    options = {"replan": 0.2} if method in METHODS[3:5] else {}
    call = partial(mg.learn, game, method, episodes=400, curve=[100], seed=1, **options)
    resume = partial(call, checkpoint=tmp_path / "run.zip", checkpoint_seconds=0)
    for share in (0.1, 0.6):
        with pytest.raises(KeyboardInterrupt), mg.observe(Interrupter(share)):
            resume()
    with mg.observe(watcher := Interrupter(1)):
        resumed = resume()
    assert watcher.first > 0.6
    whole = call()
    for run in (resumed, resume()):
        assert same_policy(run.policy, whole.policy) and run.curve.equals(whole.curve)


def test_a_python_simulator_resumes_from_the_middle_of_an_episode(game, tmp_path):
    call = partial(mg.learn, method="independent-q", episodes=700, checkpoint_seconds=0)
    with pytest.raises(KeyboardInterrupt):
        call(PlayedGame(game, patience=1501), checkpoint=tmp_path / "run.zip")
    resumed = call(simulator := PlayedGame(game), checkpoint=tmp_path / "run.zip")
    assert same_policy(resumed.policy, call(PlayedGame(game)).policy) and simulator.played < 1500


def test_a_checkpoint_of_another_run_is_refused_and_kept(game, tmp_path):
    path = tmp_path / "run.zip"
    mg.learn(game, episodes=100, checkpoint=path)
    saved = path.read_bytes()
    other = random_game(8, states=3, players=2, actions=[2, 3], horizon=3, noise=mg.Bernoulli())
    for changes, name in (({"seed": 1}, "seed"), ({"rate": 2}, "set of options"), ({"game": other}, "game")):
        with pytest.raises(mg.InvalidInput, match=f"a run with another {name}"):
            mg.learn(**{"game": game, "episodes": 100, "checkpoint": path, **changes})
    assert path.read_bytes() == saved
    path.write_bytes(saved[: len(saved) // 2])
    with pytest.raises(mg.InvalidInput, match="truncated or damaged"):
        mg.learn(game, episodes=100, checkpoint=path)
    with pytest.raises(mg.InvalidInput, match="needs Recorder to define get_state"):
        mg.learn(game, Recorder, episodes=100, checkpoint=tmp_path / "other.zip")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"episodes": 0}, "episodes must be at least 1"),
        ({"episodes": 1e4}, "episodes must be a whole number"),
        ({"episodes": 5}, "probing needs at least 6 episodes at horizon 3"),
        ({"method": "vlearning"}, "did you mean 'v-learning'"),
        ({"method": "ucbvi"}, "ucbvi is for one player, and this game has 2; try nash-vi"),
        ({"method": [Recorder]}, "a list of 2"),
        ({"method": lambda seat: 3}, "must make an mg.Agent"),
        ({"rates": 1}, "an option of probing must be one of rate, probe_rate"),
        ({"probe_rate": 1}, "probe_rate must be a finite number in"),
        ({"horizon": 2}, "the game's horizon is 3"),
        ({"curve": [2000]}, "above episodes=1,000"),
        ({"curve": 0}, "curve must be at least 1"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"gap_episodes": 5}, "at least 100"),
    ],
)
def test_bad_arguments_are_refused(game, arguments, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.learn(game, **{"episodes": 1000, **arguments})


@settings(max_examples=20)
@given(seeds, st.integers(1, 12))
def test_compression_keeps_marginals_within_the_number_of_components(seed, components):
    policy = mg.learn(random_game(seed, horizon=2), episodes=300).policy
    small = compress(policy, components)
    assert np.diff(small.play.arrays.starts).max() <= components
    assert small.marginals(1) == pytest.approx(policy.marginals(1))
    assert compress(policy, 10_000).joint(0) == pytest.approx(policy.joint(0))


def test_a_compressed_policy_keeps_the_correlation_that_matters(tmp_path):
    wins = np.roll(np.eye(3), 1, axis=1)
    shapley = mg.Game.from_arrays([[wins, wins.T * [1, 0.8, 0.6]]], [np.ones((3, 3, 1))], horizon=1)
    run = mg.learn(shapley, episodes=100_000)
    compress(run.policy, 64).save(tmp_path / "small.zip")
    small = mg.load_policy(tmp_path / "small.zip", shapley)
    assert small.nbytes < run.policy.nbytes / 10
    assert mg.certify(shapley, small).gap < run.gap + 0.01
    assert mg.certify(shapley, compress(run.policy, 1)).gap > run.gap + 0.05


def orchard(**timing):
    """Maintain it for 1 a step, or strip it for 2 and ruin it."""
    return mg.Game.from_rows([[2], [1]], [1, 2, 0], [[1, 0], [0, 1], [0, 1]], initial=[1, 0], **timing)


@pytest.mark.parametrize("method", [*METHODS[:2], *METHODS[3:], "rmax", make_agent])
def test_a_policy_that_was_cut_serves_one_episode_and_has_no_long_run(method, tmp_path):
    game = orchard(discount=0.9)
    mg.learn(game, method, episodes=1000).policy.save(tmp_path / "policy.csv")
    policy = mg.load_policy(tmp_path / "policy.csv", game)
    assert policy.valid_for == len(mg.simulate(game, policy, 44)) == 44
    for analyse in (
        partial(mg.analysis.long_run_mean, quantity=game.rewards),
        partial(mg.analysis.discounted_mean, quantity=game.rewards, discount=0.99),
        partial(mg.analysis.expected_path, steps=45),
        partial(mg.simulate, steps=45),
    ):
        with pytest.raises(mg.InvalidPolicy, match="was cut"):
            analyse(game, policy)


def test_a_policy_is_marked_only_if_the_game_goes_on_beyond_it():
    ladder = mg.Game.from_function(0, [2], lambda state, actions: ([actions[0]], state + 1 if state < 3 else None))
    for source, method, horizon, valid_for in (
        (orchard(horizon=3), "probing", None, None),
        (orchard(discount=0), "probing", None, None),
        (orchard(discount=0.9), Recorder, None, None),
        (orchard(discount=0.9), "probing", 1, 1),
        (PlayedGame(orchard(discount=0.1), (0, 2), reveal=False), "probing", None, 2),
        (ladder, "probing", None, None),
        (ladder, "probing", 3, 3),
    ):
        assert mg.learn(source, method, episodes=20, horizon=horizon).policy.valid_for == valid_for


def test_a_run_describes_itself():
    run = mg.learn(orchard(discount=0.5), "ucbvi", episodes=200, curve=[50])
    facts, document = dict(run.facts()), json.loads(json.dumps(run.to_dict()))
    assert facts["Played"] == "200 episodes, cut after 7 steps each; 1,400 steps in all"
    assert facts["Shortfall"] == f"{run.gap:.3g} from the start (exact)" and facts["Played"] in str(run)
    assert (document["value"], [point["steps"] for point in document["curve"]]) == ({"0": run.value[0]}, [350, 1400])
    assert "grows myopic toward the cut" in " ".join(mg.report.verdict(run).sentences)


class Scheduled(Recorder):
    def __init__(self, seat, schedule=None, lock=None):
        super().__init__(seat)

    def get_state(self):
        return {}

    def set_state(self, state):
        pass


def test_a_checkpoint_is_refused_after_a_change_of_code(game, tmp_path):
    def constant(rate):
        return lambda step: rate

    def paying(prize):
        def transition(parameters, step, state, actions, draws, rewards):
            rewards[0] = prize * actions[0]
            return 0

        return {"game": mg.learning.CompiledSimulator([[2]], transition, reward_range=(0, 1), horizon=1)}

    def stepping(step):
        return {"game": type("Played", (PlayedGame,), {"step": step})(game, reveal=False)}

    other = random_game(8, states=3, players=2, actions=[2, 3], horizon=3, noise=mg.Bernoulli())
    for name, make, first, second in (
        ("transition function", paying, 1, 0.5),
        ("value of the option schedule", lambda rate: {"method": Scheduled, "schedule": constant(rate)}, 1, 2),
        ("agent for player 0", lambda name: {"method": partial(make_agent, method=name)}, "probing", "spocmar"),
        ("simulator", stepping, lambda *_: ([0, 0], 0), lambda *_: ([1, 1], 0)),
        ("table of the game", lambda table: {"game": PlayedGame(table)}, game, other),
    ):
        call = partial(mg.learn, game=game, episodes=100, gap_episodes=0, checkpoint=tmp_path / f"{name}.zip")
        assert same_policy(call(**make(first)).policy, call(**make(first)).policy)
        with pytest.raises(mg.InvalidInput, match=f"a run with another {name}"):
            call(**make(second))


def test_an_option_that_cannot_be_examined_does_not_stop_a_run_from_resuming(game, tmp_path):
    call = partial(mg.learn, game, Scheduled, episodes=10, checkpoint=tmp_path / "run.zip")
    assert [len(call(lock=threading.Lock()).agents[0].seen) for _ in range(2)] == [30, 0]
