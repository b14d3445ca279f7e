"""Our own zip files."""

import io
import json
import os
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import markovgames as mg
from sample_games import policy_kinds, random_game, random_policy, seeds, timings

noises = st.sampled_from([None, mg.Bernoulli(-1, 2), mg.Gaussian(0.5)])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "file.zip"


def assert_same_game(loaded, game):
    assert loaded.spaces.difference(game.spaces) is None
    assert (loaded.horizon, loaded.can_terminate, loaded.estimated) == (
        game.horizon,
        game.can_terminate,
        game.estimated,
    )
    assert_array_equal(loaded.discount, game.discount)
    assert_array_equal(loaded.initial, game.initial)
    for ours, theirs in zip(loaded.layers, game.layers, strict=True):
        draws = (layer.draw(np.arange(game.num_rows), np.random.default_rng(0)) for layer in (ours, theirs))
        for one, other in (*zip(ours.arrays, theirs.arrays, strict=True), *zip(*draws, strict=True)):
            assert_array_equal(one, other)


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        entries = {entry: archive.read(entry) for entry in archive.namelist()}
    entries[name] = change(entries[name])
    with zipfile.ZipFile(path, "w") as archive:
        for entry, data in entries.items():
            archive.writestr(entry, data)


def npy_bytes(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


@given(seed=seeds, timing=timings, noise=noises, estimated=st.booleans())
def test_games_round_trip_exactly(path, seed, timing, noise, estimated):
    game = random_game(seed, noise=noise, **timing).replace(estimated=estimated)
    game.save(path)
    assert_same_game(mg.load(path), game)


def test_steps_outcomes_and_structured_labels_round_trip(path):
    labels = {"states": [(1, ("a", None)), "007"], "players": ["é"], "action_labels": [[0.5]]}
    first, second = (
        mg.Game.from_outcomes([[1], [1]], [0, 0, 1], [0, 1, -1], [0.3, 0.7, 1], [1, 2, last], horizon=1, **labels)
        for last in (3, 4)
    )
    game = mg.Game.from_steps([first, second, first], initial=[0.1, 0.9])
    game.save(path)
    assert_same_game(mg.load(path), game)
    assert mg.load(path).states == game.states


@given(seed=seeds, kind=policy_kinds)
def test_policies_round_trip_exactly(path, seed, kind):
    game = random_game(seed, discount=0.5)
    for policy in (random_policy(seed, game, kind, 3), mg.solve(game).policy):
        policy.save(path)
        loaded = mg.load_policy(path, game)
        assert loaded.to_frame().equals(policy.to_frame())
        assert loaded.valid_for == policy.valid_for


def test_a_file_of_the_wrong_kind_or_game_is_refused(path):
    game = random_game(0, states=2, horizon=1)
    mg.Policy.uniform(game).save(path)
    with pytest.raises(mg.InvalidGame, match="holds a policy, not a game"):
        mg.load(path)
    with pytest.raises(mg.InvalidPolicy, match=r"file\.zip: the policy is for another game"):
        mg.load_policy(path, random_game(0, states=3, horizon=1))


def test_a_newer_format_asks_for_an_upgrade(path):
    random_game(0, horizon=1).save(path)
    rewrite(path, "header.json", lambda text: json.dumps(json.loads(text) | {"version": 99}))
    with pytest.raises(mg.InvalidGame, match=r"format version 99.*upgrade"):
        mg.load(path)


@pytest.mark.parametrize("kind", ["game", "policy"])
def test_a_damaged_file_is_refused_or_reads_as_before(path, kind):
    game = random_game(1, states=2, players=2, actions=2, horizon=2)
    saved, load = (game, mg.load) if kind == "game" else (mg.solve(game).policy, mg.load_policy)
    saved.save(path)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(4, len(whole), 150):
        path.write_bytes(whole[:place])
        with pytest.raises(mg.InvalidInput, match=r"file\.zip.* truncated or damaged"):
            load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            loaded = load(path)
        except mg.InvalidInput:
            continue
        loaded.save(path)
        assert path.read_bytes() == whole


@pytest.mark.parametrize(
    "change",
    [
        lambda _: npy_bytes(np.array([{}], object)),
        lambda data: npy_bytes(np.load(io.BytesIO(data)) + np.uint32(10**6)),
        lambda data: data.replace(b"(2, 2), }" + b" " * 10, b"(2, 20000000000), }"),
    ],
    ids=["pickle", "index out of range", "claims a huge array"],
)
def test_arrays_that_are_not_what_they_should_be_are_refused(path, change):
    game = random_game(1, states=2, players=2, actions=2, horizon=2)
    mg.solve(game).policy.save(path)
    rewrite(path, "choices.npy", change)
    with pytest.raises(mg.InvalidPolicy, match=r"choices\.npy"):
        mg.load_policy(path, game)


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "game.zip"
    random_game(0, horizon=1).save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left on device: .*game\.zip"):
        random_game(1, horizon=2).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
