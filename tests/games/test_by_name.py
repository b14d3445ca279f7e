import numpy as np
import pytest

import markovgames as mg
from markovgames.games.by_name import as_text, build, parameters


@pytest.mark.parametrize("name", mg.games.GALLERY)
def test_the_listed_defaults_read_back_as_the_default_game(name):
    function = mg.games.GALLERY[name]
    settings = ",".join(f"{key}={as_text(parameter.default)}" for key, parameter in parameters(function).items())
    game, expected = build(f"{name}:{settings}"), function()
    if isinstance(game, mg.Industry):
        assert game.settings == expected.settings and np.array_equal(game.profits, expected.profits)
        return
    assert np.array_equal(game.layer().rewards, expected.layer().rewards)
    assert (game.discount.tolist(), game.horizon) == (expected.discount.tolist(), expected.horizon)


def test_values_are_read_by_type():
    assert build("Random-Game:states=4, turn-based=yes,payoffs=zero-sum").spaces.is_turn_based
    assert build("grid_meeting:prizes=1,7.5,slip=0").rewards.max() == 7.5


def test_the_callers_discount_and_horizon_win():
    assert build("forest:discount=0.5", discount=1, horizon=3).discount.tolist() == [1]
    assert build("fishery", discount=[1, 0.5], horizon=3).discount.tolist() == [1, 0.5]
    assert build("chicken", horizon=3).horizon == 3
    assert build("combination_lock", discount=0.9, horizon=3).num_states == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patrl", "no file or gallery game named 'patrl'; did you mean patrol"),
        ("patrol:sise=3", "did you mean 'size'"),
        ("patrol:3", "write parameters as patrol:parameter=value"),
        ("patrol:size=3,size=4", "size is given twice"),
        ("patrol:size=2+2", "size must be a whole number, not '2\\+2'"),
        ("patrol:slip=0,5", "slip must be a number, not '0,5'"),
        ("patrol:horizon=x", "horizon must be a whole number or none"),
        ("grid_meeting:prizes=1,x", "prizes must be a list with commas, each a number"),
        ("random_game:turn_based=maybe", "turn_based must be true or false"),
        ("chicken:size=3", "chicken has no parameters"),
    ],
)
def test_faults(text, message):
    with pytest.raises(mg.InvalidInput, match=message):
        build(text)
