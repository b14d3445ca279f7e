"""Rows that nearly sum to 1 are rescaled only where that cannot matter."""

import pandas as pd
import pytest

import markovgames as mg


def table(cell, **columns):
    return pd.DataFrame([{"state": "s", "a_p": "x", "u_p": 1, "to_state": cell, **columns}])


ROUTES = {
    "rows": lambda p, **options: mg.Game.from_rows([[1]], [1], [[p]], **options),
    "arrays": lambda p, **options: mg.Game.from_arrays([[[1]]], [[[p]]], **options),
    "outcomes": lambda p, **options: mg.Game.from_outcomes([[1]], [0], [0], [p], [1], **options),
    "function": lambda p, **options: mg.Game.from_function(0, [1], lambda *_: (1, {0: p}), **options),
    "batched": lambda p, **options: mg.Game.from_function(
        0, [1], lambda states, _: (states + 1, states[:, None], [p]), batched=True, **options
    ),
    "table": lambda p, **options: mg.load(table(f"s: {p}"), **options),
    "mdptoolbox": lambda p, **options: mg.interop.from_mdptoolbox([[[p]]], [1], **options),
    "quantecon": lambda p, **options: mg.interop.from_quantecon([[1]], [[[p]]], **options),
    "sgamesolver": lambda p, **options: mg.interop.from_sgamesolver([[[1]]], [[[p]]], **options),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("total", [0.999995, 1.000005])
def test_a_small_error_is_refused_at_a_long_horizon_however_that_comes_about(tmp_path, route, total):
    game = ROUTES[route](total, discount=0.9)
    assert game.transitions.sum() == 1
    game.save(tmp_path / "game.zip")
    for attempt in (
        lambda: ROUTES[route](total, discount=0.999999),
        lambda: game.replace(discount=0.999999),
        lambda: game.replace(discount=1, horizon=10**6),
        lambda: mg.Game.from_steps(1000 * [game], discount=1),
        lambda: mg.load(tmp_path / "game.zip", discount=0.999999),
    ):
        with pytest.raises(mg.InvalidGame, match=f"state .*sum to {total}, not 1, which matters"):
            attempt()
    assert game.replace(discount=0.999999, horizon=10).horizon == 10


@pytest.mark.parametrize("route", ROUTES)
def test_the_rest_ends_the_game_if_that_is_asked_for(route):
    game = ROUTES[route](0.999995, discount=0.999999, terminating=True)
    assert 1 / (1 - 0.999999 * game.transitions.sum()) == pytest.approx(166_667, abs=1)


@pytest.mark.parametrize(("third", "discount"), [("0.33333", 0.99), ("0.333333", 0.999), ("1/3", 1 - 1e-9)])
def test_typed_thirds_load_at_ordinary_discounts(third, discount):
    assert mg.load(table(", ".join(3 * [f"s: {third}"])), discount=discount).transitions.sum() == pytest.approx(
        1, 1e-15
    )


def test_a_stated_chance_of_ending_counts_in_the_sum():
    assert mg.load(table("s: 0.999995", end_probability=5e-6), discount=0.999999).transitions.sum() == 0.999995
    with pytest.raises(mg.InvalidGame, match=r"sum to 1\.000005, not 1, which matters"):
        mg.load(table("s", end_probability=5e-6), discount=0.999999)
