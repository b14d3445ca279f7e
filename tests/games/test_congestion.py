import numpy as np
import pytest

import markovgames as mg
from markovgames.games.congestion import congestion, congestion_simulator


def test_a_row_by_hand():
    game = congestion(players=4, routes=2)
    row = game.spaces.row(game.states.index("repairs on route 2"), [0, 1, 1, 1])
    assert game.rewards[row] == pytest.approx([0.9, 0.3, 0.3, 0.3])
    assert game.transitions.toarray()[row] == pytest.approx([6 / 16, 1 / 16, 9 / 16])


def test_the_simulator_plays_the_table():
    game, simulator, rng = congestion(players=3), congestion_simulator(players=3), np.random.default_rng(0)
    for state, actions in ((0, [0, 0, 1]), (2, [1, 2, 1]), (3, [0, 1, 2])):
        rewards, successors = zip(*(simulator.step(0, state, actions, rng) for _ in range(1500)), strict=True)
        row = game.spaces.row(state, actions)
        assert rewards[0] == pytest.approx(game.rewards[row])
        assert np.bincount(successors, minlength=4) / 1500 == pytest.approx(game.transitions.toarray()[row], abs=0.05)


def test_what_is_learned_on_the_simulator_holds_on_the_table():
    run = mg.learn(congestion_simulator(players=4), episodes=20_000)
    exact = mg.certify(congestion(players=4), run.policy)
    assert run.gap_interval[0] <= exact.gap <= run.gap_interval[1] < 0.05
    assert run.value == pytest.approx(exact.value, abs=0.02)


def test_sixty_four_players_learn_without_a_table():
    with pytest.raises(mg.TooLarge):
        congestion(players=64)
    simulator = congestion_simulator(players=64, horizon=2)
    uniform = mg.learning.estimate_gap(simulator, mg.Policy.uniform(simulator), episodes=2000)
    assert mg.learn(simulator, episodes=20_000, gap_episodes=2000).gap_interval[1] < uniform.interval[0]
