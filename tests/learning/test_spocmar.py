import pytest

import markovgames as mg
from markovgames.games.locks import combination_lock
from sample_games import random_game


def test_the_cover_of_a_lock_is_its_reachable_pairs():
    lock = combination_lock(horizon=10)
    run = mg.learn(lock, "spocmar", episodes=1_000_000)
    reachable = {(step, lock.states[step]) for step in range(10)} | {(step, "dead") for step in range(1, 10)}
    assert set(zip(run.cover["step"], run.cover["state"], strict=True)) == reachable
    assert run.value[0] > 0.9
    assert (run.ended_by, run.stages["episodes"].sum()) == ("test", run.episodes)
    assert run.cover["stage"].value_counts().to_dict() == run.stages.query("added > 0")["added"].to_dict()


def test_losses_scaled_by_rmax_do_not_open_it():
    run = mg.learn(combination_lock(horizon=10), "spocmar", episodes=100_000, scale="rmax")
    assert run.value[0] < 0.5 and "Rmax" in run.variant


def test_one_pair_a_stage_with_fixed_constants_stops_by_its_own_test():
    game = random_game(0, states=3, players=2, actions=2, horizon=2)
    run = mg.learn(game, "spocmar", episodes=10**6, add="one", rounds=200, test_episodes=500, threshold=0.01)
    assert run.stages["added"].tolist() == [1] * 6 + [0]
    assert run.stages["cover_policies"].tolist() == list(range(7))
    assert run.episodes == 7 * 500 + 2 * 200 * sum(range(7))
    assert run.ended_by == "test" and "one pair" in run.variant


def test_it_says_when_the_budget_ended_it():
    run = mg.learn(combination_lock(horizon=10), "spocmar", episodes=5000, add="one", rounds=100, test_episodes=100)
    assert run.ended_by == "budget" and run.episodes <= 5000 and run.stages["added"].iloc[-1] == 1


def test_a_budget_below_one_stage_is_refused():
    with pytest.raises(mg.InvalidInput, match="spocmar needs at least 10,200 episodes"):
        mg.learn(combination_lock(horizon=10), "spocmar", episodes=5000, rounds=1000, test_episodes=100)
