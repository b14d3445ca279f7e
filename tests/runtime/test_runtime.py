import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import markovgames as mg
from sample_games import random_game


def solved_values(seed):
    game = random_game(seed, "competitive", states=100, players=2, actions=3, horizon=100)
    return mg.solve(game, threads=2).certificate.values


def test_callers_on_several_threads_get_their_own_answers():
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(solved_values, range(8))), list(map(solved_values, range(8))))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_solve():
    expected = solved_values(0)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert_array_equal(pool.submit(solved_values, 0).result(60), expected)


def test_a_copy_sent_to_another_process_is_no_larger_and_needs_no_new_kernels():
    from markovgames.certificate.backup import back_up

    game = random_game(0, states=300, players=2, actions=3, horizon=3, action_labels=["abc", "def"])
    solution = mg.solve(game)
    gaps, compiled = solution.certificate.gaps, len(back_up.signatures)
    copied, policy = pickle.loads(pickle.dumps((game, solution.policy), protocol=4))
    assert_array_equal(mg.certify(copied, policy).gaps, gaps)
    assert (len(back_up.signatures), copied.spaces.menu(0, 1)) == (compiled, ("d", "e", "f"))
    assert len(pickle.dumps(game)) < 1.2 * game.nbytes


def test_an_observer_hears_of_progress_and_can_stop_the_work():
    class Impatient:
        def advanced(self, task, done, total):
            raise KeyboardInterrupt(task, done, total)

        def compiling(self):
            pass

    with mg.observe(Impatient()), pytest.raises(KeyboardInterrupt) as caught:
        mg.solve(random_game(0, states=5, players=2, horizon=10**6))
    task, done, total = caught.value.args
    assert (task, total) == ("solving", 10**6)
    assert 0 < done < total
