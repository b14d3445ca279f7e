import pytest

import markovgames as mg
from markovgames.games.locks import combination_lock


@pytest.mark.parametrize(
    ("shape", "players", "passwords", "states"),
    [("chain", 1, 1, 7), ("chain", 3, 1, 7), ("tree", 2, 5, 64), ("chain", 1, 64, 64)],
)
def test_random_play_opens_a_lock_as_often_as_it_guesses_a_password(shape, players, passwords, states):
    lock = combination_lock(horizon=6, players=players, shape=shape, passwords=passwords)
    assert lock.num_states == states
    assert mg.certify(lock, mg.Policy.uniform(lock)).value == pytest.approx([passwords / 2 ** (6 * players)] * players)
    assert mg.solve(lock).value == pytest.approx([1] * players)


def test_impossible_locks_are_refused():
    with pytest.raises(mg.InvalidInput, match="only 8 strings"):
        combination_lock(horizon=3, passwords=9)
    for options in ({"horizon": 60, "shape": "tree"}, {"players": 64}, {"horizon": 10**6}):
        with pytest.raises(mg.TooLarge):
            combination_lock(**options)
