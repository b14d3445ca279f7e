import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovgames as mg

TOP = 4


def race(state, efforts):
    """Each runner advances by its effort; the pair may slip back to the start; play ends at the top."""
    ahead = tuple(place + effort for place, effort in zip(state, efforts, strict=True))
    rewards = [place - 0.5 * effort for place, effort in zip(ahead, efforts, strict=True)]
    if max(ahead) >= TOP:
        return rewards, None
    return rewards, {ahead: 0.75, (0, 0): 0.25} if any(ahead) else ahead


def batched_race(states, efforts):
    ahead = states + efforts
    going_on = ahead.max(axis=1, keepdims=True) < TOP
    return ahead - 0.5 * efforts, np.stack([ahead, 0 * ahead], axis=1), going_on * [0.75, 0.25]


def by_label(game):
    moves = game.transitions.toarray()
    table = {}
    for state, label in enumerate(game.states):
        for row in range(*game.spaces.row_starts[state : state + 2]):
            successors = {game.states[other]: moves[row, other] for other in np.flatnonzero(moves[row])}
            table[label, row - game.spaces.row_starts[state]] = game.rewards[row].tolist(), successors
    return table


def test_the_table_holds_what_the_function_says():
    game = mg.Game.from_function((0, 0), [2, 3], race, discount=0.9, players=["hare", "tortoise"])
    assert set(game.states) == set(np.ndindex(TOP, TOP))
    assert game.initial[0] == 1
    assert by_label(game)[(1, 0), 5] == ([1.5, 1], {(2, 2): 0.75, (0, 0): 0.25})
    assert by_label(game)[(3, 0), 3] == ([3.5, 0], {})


@pytest.mark.parametrize(
    ("actions", "batched_actions"),
    [([2, 3], [2, 3]), (lambda state: [2, 1 + state[0]], lambda states: [2, 1] + [0, 1] * states[:, :1])],
)
def test_the_batched_form_builds_the_same_game(actions, batched_actions):
    start = {(0, 0): 0.25, (0, 3): 0.75}
    plain = mg.Game.from_function(start, actions, race, discount=0.9)
    batched = mg.Game.from_function(start, batched_actions, batched_race, discount=0.9, batched=True)
    assert by_label(batched) == by_label(plain)
    assert_array_equal(batched.initial[:2], [0.25, 0.75])


def test_a_large_batched_model_takes_few_calls():
    calls = []

    def double(states, actions):
        calls.append(len(states))
        return actions * 1.0, (2 * states + actions[:, 0]) % 200_000

    game = mg.Game.from_function(1, [2], double, horizon=3, batched=True)
    assert (game.num_states, sum(calls)) == (200_000, 400_000)
    assert len(calls) < 40
    labels = np.array(game.states)
    assert_array_equal(labels[game.transitions.indices[1::2]], (2 * labels + 1) % 200_000)


def test_labels_outcomes_and_several_starts():
    def gamble(purse, actions):
        if actions == ("stop",):
            return len(purse), None
        return [mg.Outcome(0.5, purse | {len(purse)}, 1), mg.Outcome(0.5, None, -1), mg.Outcome(0, "never", 0)]

    def menu(purse):
        return [["stop", "bet"] if len(purse) < 2 else ["stop"]]

    game = mg.Game.from_function([frozenset(), frozenset({0})], menu, gamble)
    assert game.states == (frozenset(), frozenset({0}), frozenset({0, 1}))
    assert_allclose(game.initial, [0.5, 0.5, 0])
    assert_allclose(mg.solve(game).values[:, 0], [0.5, 1, 2])


@pytest.mark.parametrize("batched", [False, True])
def test_an_unbounded_state_stops_at_the_cap(batched):
    def count(state, _):
        return 0.0 * state, state + 1

    with pytest.raises(mg.TooLarge, match=r"more than 50 states .* max_states"):
        mg.Game.from_function(0, [1], count, horizon=1, batched=batched, max_states=50)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (5, r"state 'a', actions \('x', 'y'\): step must return"),
        (([1], "a"), "1 rewards for 2 players"),
        (([1, 1], ["a"]), "hashable"),
        (([1, np.nan], "a"), r"state 'a', actions \('x', 'y'\): the reward of player 1 is nan"),
        (([1, 1], {"a": 0.5}), r"state 'a', actions \('x', 'y'\): the probabilities sum to 0.5"),
        (([1, 1], {"a": 1.5, None: -0.5}), "-0.5 is not a probability"),
    ],
)
def test_a_bad_step_is_named_by_place(result, message):
    with pytest.raises(mg.InvalidGame, match=message):
        mg.Game.from_function("a", [["x"], ["y"]], lambda *_: result, horizon=1)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda states, actions: (actions, states + 0.5), "must be integers"),
        (lambda states, actions: (actions[:, 0], states), r"rewards must have shape \(rows, players\) = \(4, 2\)"),
        (lambda states, actions: (actions, states, [0.5, 0.5]), r"next states must have shape \(4, 2\)"),
        (lambda states, actions: (actions, states[:, None], [0.5]), r"state 7, actions \(0, 0\): .* sum to 0.5"),
    ],
)
def test_a_bad_batched_step_is_refused(step, message):
    with pytest.raises(mg.InvalidGame, match=message):
        mg.Game.from_function(7, [2, 2], step, horizon=1, batched=True)


@pytest.mark.parametrize(("starts", "successors", "most_rows"), [(1000, 1, 2**16), (100, 512, 2**13)])
def test_batches_stay_small_when_later_states_are_wider(starts, successors, most_rows):
    sizes = []

    def step(states, actions):
        sizes.append(len(states))
        return actions, np.broadcast_to(states[:, None], (len(states), successors)), np.eye(successors)[0]

    def counts(states):
        return np.where(states[:, None] == 0, [2, 2, 2], [6, 6, 6])

    game = mg.Game.from_function(range(starts), counts, step, discount=0.5, batched=True)
    assert sum(sizes) == game.num_rows == 8 + 216 * (starts - 1)
    assert most_rows - 216 < max(sizes) <= most_rows
    assert game.transitions.indices.tolist() == np.repeat(range(starts), game.actions.prod(axis=1)).tolist()
