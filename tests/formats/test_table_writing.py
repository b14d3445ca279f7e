import csv
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import markovgames as mg
from sample_games import families, random_game, seeds, timings

SUFFIXES = [".csv", ".tsv", ".xlsx", ".dta"]
AWKWARD = [
    *["=1+1", "+cmd", "-x", "@SUM(A1)", "'=1+1", "''@a", "-1", "+2", "'a'", "it's", '"q"', "{a}", "a: 1, b: 0", "x;y"],
    *[
        "NA",
        "nan",
        "007",
        "7",
        "7.0",
        "1e3",
        "TRUE",
        "#N/A",
        "(1, 2)",
        "two\nlines",
        "a\tb",
        "Zoë 丁",
        "Delta",
        "Total",
    ],
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def assert_same(game, other):
    assert game.spaces.difference(other.spaces) is None
    assert game.rewards.tolist() == other.rewards.tolist()
    assert (game.transitions != other.transitions).nnz == 0
    assert (game.discount.tolist(), game.horizon) == (other.discount.tolist(), other.horizon)
    assert game.initial.tolist() == other.initial.tolist()


def labelled(states, actions=("a", "b"), players=("p",)):
    """The first action goes to the next state, and the others to every state."""
    size = len(states)
    moves = np.full((size, len(actions), size), 1 / size)
    moves[:, 0] = np.roll(np.eye(size), 1, axis=1)
    rewards = np.arange(size * len(actions), dtype=float).reshape(size, 1, -1)
    return mg.Game.from_arrays(rewards, moves, discount=0.5, states=states, players=players, action_labels=[actions])


@given(seeds, families, timings, st.sampled_from([*SUFFIXES, None]), st.sampled_from(["to_state", "phi"]))
def test_games_round_trip_exactly(folder, seed, family, timing, suffix, layout):
    game = random_game(seed, family, **timing)
    if seed % 2:
        game = game.replace(initial=np.random.default_rng(seed).multinomial(4, game.initial) / 4)
    if suffix:
        game.save(folder / f"game{suffix}", layout=layout)
    assert_same(game, mg.load(folder / f"game{suffix}" if suffix else game.to_frame(layout=layout)))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_awkward_labels_read_back_unchanged(tmp_path, suffix):
    game = labelled(AWKWARD, AWKWARD)
    game.save(tmp_path / f"game{suffix}")
    assert_same(game, mg.load(tmp_path / f"game{suffix}"))


@settings(max_examples=100)
@given(st.lists(st.text("ab1 .,;:'\"{}=-\né\u0301\x00", max_size=4), min_size=1, max_size=4, unique=True))
def test_any_label_reads_back_or_is_refused(folder, labels):
    game = labelled(labels, labels, labels[:1])
    try:
        game.save(folder / "game.csv")
    except mg.InvalidInput as error:
        assert "cannot hold the label" in str(error)
        game.save(folder / "game.csv", drop=["labels"])
        assert (mg.load(folder / "game.csv").transitions != game.transitions).nnz == 0
    else:
        assert_same(game, mg.load(folder / "game.csv"))


def test_no_cell_of_a_csv_file_is_a_formula(tmp_path):
    labelled(AWKWARD, AWKWARD).save(tmp_path / "game.csv")
    with (tmp_path / "game.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} == {"-1", "+2"}
    assert "'=1+1" in cells


def test_a_plain_game_is_written_in_sgamesolvers_layout(tmp_path, duopoly_file):
    mg.load(duopoly_file).save(tmp_path / "game.csv")
    assert (tmp_path / "game.csv").read_text().splitlines()[:4] == [
        "state,a_north,a_south,u_north,u_south,to_state",
        "delta,,,0.9,0.9,",
        'south_leads,regular,regular,9.0,21.0,"south_leads: 0.8, level: 0.2"',
        "south_leads,regular,sale,3.0,18.0,south_leads",
    ]


def test_lists_of_successors_are_quoted_as_sgamesolver_unquotes_them():
    cells = labelled(["-1", "{a}"]).to_frame().to_state.tolist()
    assert cells[1:4] == ['"{a}": 1.0', '"-1": 0.5, "{a}": 0.5', "-1"]


@pytest.mark.parametrize("label", [(0, 1), "t:1", 'a "b"'])
def test_states_that_sgamesolver_cannot_read_in_a_list_get_phi_columns(tmp_path, label):
    game, path = labelled([label, "other"]), tmp_path / "game.csv"
    game.save(path)
    assert pd.read_csv(path).columns[-2:].tolist() == [f"phi_{label}", "phi_other"]
    assert_same(game, mg.load(path))
    game.save(path, layout="to_state")
    assert pd.read_csv(path).columns[-1] == "to_state"
    assert_same(game, mg.load(path))


def test_a_large_table_gets_phi_columns_only_for_sgamesolver(tmp_path):
    states = [(0, number) for number in range(501)]
    game = mg.Game.from_rows(np.ones((501, 1)), np.zeros(501), np.eye(501), discount=0.5, states=states)
    for layout, columns in ((None, 4), ("sgamesolver", 504)):
        game.save(tmp_path / "game.csv", layout=layout)
        assert pd.read_csv(tmp_path / "game.csv", nrows=0).shape[1] == columns


def test_the_layout_for_sgamesolver_refuses_what_it_would_misread(tmp_path):
    game, path = labelled(["=a", "b"]).replace(horizon=3), tmp_path / "game.csv"
    with pytest.raises(mg.InvalidInput, match="for sgamesolver cannot hold the label '=a', nor a horizon"):
        game.save(path, layout="sgamesolver")
    game.save(path, layout="sgamesolver", drop=["labels", "horizon"])
    assert (mg.load(path).states, mg.load(path).horizon) == (("0", "1"), None)


LOSSES = {
    "noise": lambda: random_game(0, horizon=2, noise=mg.Gaussian(1.0)),
    "estimated": lambda: random_game(0, horizon=2).replace(estimated=True),
    "labels": lambda: labelled(["delta", "padded "]),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_what_a_table_cannot_hold_is_refused_by_name_or_dropped(tmp_path, loss):
    game, path = LOSSES[loss](), tmp_path / "game.csv"
    with pytest.raises(mg.InvalidInput, match=f"cannot hold .* --drop {loss}"):
        game.save(path)
    assert not path.exists()
    game.save(path, drop=[loss])
    assert mg.load(path).rewards.tolist() == game.rewards.tolist()


def test_outcomes_count_as_noise_only_if_their_rewards_differ():
    def game(rewards):
        return mg.Game.from_outcomes([[1]], [0, 0], [0, -1], [0.5, 0.5], rewards, discount=0.5)

    assert mg.load(game([3, 3]).to_frame()).rewards.tolist() == [[3]]
    with pytest.raises(mg.InvalidInput, match="noise"):
        game([2, 4]).to_frame()


def test_stata_keeps_the_labels_that_it_can(tmp_path):
    game = labelled(["x", "y"], players=["Player 1"])
    with pytest.raises(mg.InvalidInput, match="a Stata file cannot hold the label 'Player 1'"):
        game.save(tmp_path / "game.dta")
    game.save(tmp_path / "game.dta", drop="labels")
    loaded = mg.load(tmp_path / "game.dta")
    assert (loaded.players, loaded.states) == (("0",), ("x", "y"))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("game.xls", {}, r"cannot be saved as \.xls; use one of \.zip, \.csv"),
        *((f"game.{end}", {}, f"cannot be saved as .{end}") for end in ("npz", "mat", "pkl", "h5", "bz2")),
        ("game.tsv", {"layout": "sgamesolver"}, "sgamesolver does not read"),
        ("game.csv", {"layout": "payoff"}, "layout must be one of to_state, phi"),
        ("game.zip", {"layout": "phi"}, r"not for \.zip"),
        ("game.csv", {"drop": ["nose"]}, "did you mean 'noise'"),
        ("game.csv", {"drop": ["horizon"]}, "cannot hold a time-varying game"),
    ],
)
def test_refusals(tmp_path, name, options, message):
    game = mg.Game.from_steps(2 * [labelled(["x"])])
    with pytest.raises(mg.InvalidInput, match=message):
        game.save(tmp_path / name, **options)


def test_a_dataframe_with_numbers_dictionaries_and_an_index():
    frame = pd.DataFrame(
        {
            "state": ["delta", 1, 1, 2],
            "a_firm": [None, 0, 1, 0],
            "u_firm": [0.5, "1/4", 1.125, 3],
            "to_state": [None, {1: np.float64(0.5), 2: 0.5}, 2.0, None],
        }
    )
    game = mg.load(frame.set_index(["state", "a_firm"]))
    assert (game.states, game.spaces.menu(0, 0)) == (("1", "2"), ("0", "1"))
    assert game.rewards.ravel().tolist() == [0.25, 1.125, 3]
    assert game.transitions.toarray().tolist() == [[0.5, 0.5], [0, 1], [0, 0]]
    with pytest.raises(mg.InvalidGame, match=r"^row 3, column u_firm: the number is missing"):
        mg.load(frame.assign(u_firm=[0.5, 1, 2, np.nan]))
    with pytest.raises(mg.InvalidGame, match="a file's path or a pandas DataFrame, not a list"):
        mg.load([])


def test_pandas_own_reading_of_a_table_loads(duopoly_file):
    assert_same(mg.load(duopoly_file), mg.load(pd.read_csv(duopoly_file)))
    assert_same(mg.load(duopoly_file), mg.load(pd.read_csv(duopoly_file).convert_dtypes()))
    assert_same(mg.load(duopoly_file), mg.load(pd.read_csv(duopoly_file, dtype="category")))


def test_stata_floats_and_value_labels(tmp_path, duopoly_file):
    frame = pd.read_csv(duopoly_file, dtype={"u_north": "float32", "u_south": "float32", "a_north": "category"})
    frame.fillna({"a_south": "", "to_state": ""}).to_stata(tmp_path / "game.dta", write_index=False)
    assert_same(mg.load(duopoly_file), mg.load(tmp_path / "game.dta"))


def test_stata_value_labels_may_repeat_only_in_notes(tmp_path, duopoly_file):
    frame, path = mg.load(duopoly_file).to_frame(), tmp_path / "game.dta"
    codes, labels = np.arange(len(frame)) % 2, {0: "unknown", 1: "unknown"}
    frame.assign(source=codes).to_stata(path, write_index=False, value_labels={"source": labels})
    assert_same(mg.load(duopoly_file), mg.load(path))
    frame.assign(a_north=codes).to_stata(path, write_index=False, value_labels={"a_north": labels})
    with pytest.raises(mg.InvalidGame, match="two codes of the column a_north share a value label"):
        mg.load(path)


@pytest.mark.parametrize("suffix", [".dta", ".xlsx"])
def test_a_truncated_binary_table_is_refused(tmp_path, duopoly_file, suffix):
    path = tmp_path / f"game{suffix}"
    mg.load(duopoly_file).save(path)
    whole = path.read_bytes()
    for size in range(0, len(whole) - 200, 97):
        path.write_bytes(whole[:size])
        with pytest.raises(mg.InvalidGame, match="truncated"):
            mg.load(path)


def test_reading_runs_no_python_for_each_row(tmp_path):
    def calls(actions):
        mg.games.random_game(states=20, actions=actions).save(tmp_path / "game.csv")
        mg.load(tmp_path / "game.csv")
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            mg.load(tmp_path / "game.csv")
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(30) - calls(4) < 20 * 30**2 / 10
