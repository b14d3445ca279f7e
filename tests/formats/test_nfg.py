import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import markovgames as mg
from markovgames.formats.nfg import read_nfg
from sample_games import families, payoffs, seeds

PAYOFF = """NFG 1 R "Entry" { "Firm \\"A\\"" "Firm B" } { 3 2 }
"a comment, with { braces }"
1 -1  2 -2  3/4 .5
0 0  1e1 -5  1 -1
"""
OUTCOME = """NFG 1 D "Entry" { "Firm \\"A\\"" "Firm B" }
{ { "1" "2" "3" }
{ "1" "2" }
}
""
{
{ "win" 1, -1 }
{ "" 2 -2 }
{ "" 3/4,0.5 }
{ "" 10, -5 }
}
1 2 3 0 4 1
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("nfg") / "game.nfg"


@pytest.mark.parametrize("text", [PAYOFF, OUTCOME])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_first_player_varies_fastest(path, text, encoding):
    path.write_text(text, encoding, newline="\r\n")
    game = mg.load(path)
    assert (game.players, game.spaces.menu(0, 0), game.horizon) == (('Firm "A"', "Firm B"), ("1", "2", "3"), 1)
    assert game.rewards.tolist() == [[1, -1], [0, 0], [2, -2], [10, -5], [0.75, 0.5], [1, -1]]


def test_a_longer_horizon_repeats_the_game(path):
    mg.games.prisoners_dilemma().save(path)
    assert mg.solve(mg.load(path, horizon=3, discount=0.5)).value.tolist() == [1.75, 1.75]


def test_repeated_names_are_numbered():
    game = read_nfg('NFG 1 R "" { "" "" } { { "x" "x" } { "" } } 1 2 3 4')
    assert (game.players, game.spaces.menu(0, 0)) == (("1", "2"), ("x 1", "x 2"))


FAULTY = [
    ("", "line 1: expected NFG at the start, but found the end of the file"),
    ('EFG 2 R "tree"', "it is an extensive-form game"),
    (PAYOFF.replace("NFG 1", "NFG 2"), "line 1: expected 1 as the version"),
    (PAYOFF.replace("{ 3 2 }", "{ 3 }"), "line 1: expected 'Firm B' to have a list of actions or a count"),
    (PAYOFF.replace("{ 3 2 }", "{ 3 0 }"), "line 1: expected .* a count from 1"),
    (PAYOFF.replace("{ 3 2 }", "{ 3 2 2 }"), "line 1: expected } after the actions of the 2 players"),
    (PAYOFF.replace("{ 3 2 }", "{ 2000000000 2000000000 }"), "found 12 payoffs, and the actions need far more"),
    (PAYOFF.replace('braces }"', "braces }"), "line 2: a quote is never closed"),
    (PAYOFF.replace("3/4", "3/0"), "line 3: expected a payoff, but found '3/0'"),
    (PAYOFF.replace("1e1", "nan"), "line 4: expected a payoff, but found 'nan'"),
    (PAYOFF.replace("1e1", "1e999"), "line 4: expected a payoff, but found '1e999'"),
    (PAYOFF.replace(".5", "0,5"), "line 4: found 13 payoffs, and the actions need 12"),
    (PAYOFF[:-4], "line 4: found 11 payoffs, and the actions need 12"),
    (OUTCOME.replace("2 -2", "2"), "line 8: expected a payoff, but found '}'"),
    (OUTCOME.replace("2 -2", "2 -2 0"), "line 8: expected } after the payoffs of the 2 players"),
    (OUTCOME.replace("0 4", "0 5"), "line 12: expected an outcome from 0 to 4, but found '5'"),
    (OUTCOME.replace("0 4", "4"), "line 12: found 5 outcome numbers, and the actions need 6"),
]


@pytest.mark.parametrize(("text", "message"), FAULTY, ids=[message for _, message in FAULTY])
def test_faults_name_their_line(path, text, message):
    path.write_text(text)
    with pytest.raises(mg.InvalidGame, match=f"game.nfg: .*{message}"):
        mg.load(path)


def test_fuzzing_gives_a_game_or_a_fault_with_its_line():
    rng = random.Random(0)
    junk = ["{", "}", '"', '""', "\\", ",", "/", "-", "0", "7", "1e400", 30 * "9", "\x00", "٣", "\n", " ", "nan", ""]
    loaded = 0
    for _ in range(4000):
        parts = re.findall(r"\w+|\W", rng.choice([PAYOFF, OUTCOME]))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(parts) + 1)
            parts[at : at + rng.choice([0, 1, 1, 3, 200])] = [rng.choice(junk + parts[:at][-9:])]
        try:
            game = read_nfg("".join(parts))
        except mg.InvalidGame as error:
            assert re.match(r"line \d+: ", str(error))
        else:
            loaded += 1
            assert np.isfinite(game.rewards).all() and game.num_rows == game.actions.prod()
    assert 100 < loaded < 2000


@given(
    seeds,
    families,
    st.lists(st.lists(st.text(max_size=4), min_size=1, max_size=3, unique=True), min_size=1, max_size=4),
    st.sampled_from(["payoff", "outcome"]),
    st.text(max_size=4),
)
def test_round_trip(path, seed, family, menus, layout, state):
    table = payoffs(np.random.default_rng(seed), list(map(len, menus)), family)
    game = mg.Game.from_arrays(
        [table], [np.ones((*table.shape[1:], 1))], horizon=1, action_labels=menus, states=[state]
    )
    try:
        game.save(path, layout=layout)
    except mg.InvalidInput as error:
        assert "which Gambit would not read back" in str(error)
        game.save(path, layout=layout, drop=["labels"])
    else:
        assert game.spaces.difference(mg.load(path).spaces) is None
    loaded = mg.load(path)
    assert loaded.rewards.tolist() == game.rewards.tolist()


def with_action(label):
    return mg.Game.from_rows([[2]], [1, 2], [[1], [1]], horizon=1, players=["me"], action_labels=[[label, "other"]])


@pytest.mark.parametrize(
    ("label", "written"), [("a\\b", r'"a\b"'), ('say "a"', r'"say \"a\""'), ("Zoë 丁", '"Zoë 丁"')]
)
def test_only_quotes_are_escaped_since_gambit_unescapes_nothing_else(path, label, written):
    with_action(label).save(path)
    assert f'{{ {written} "other" }}' in path.read_text()
    assert mg.load(path).spaces.menu(0, 0) == (label, "other")


@pytest.mark.parametrize("label", ["a\\", "a\\\\b", 'a\\"b', " a", "a\xa0", "a  b", "a\nb", "a\tb", ""])
def test_labels_that_gambit_would_misread_are_refused_or_numbered(path, label):
    with pytest.raises(mg.InvalidInput, match=re.escape(f"cannot hold the label {label!r}")):
        with_action(label).save(path)
    with_action(label).save(path, drop=["labels"])
    assert (mg.load(path).players, mg.load(path).spaces.menu(0, 0)) == (("me",), ("1", "2"))


def test_openspiel_reads_what_we_write(path):
    pyspiel = pytest.importorskip("pyspiel")
    read_nfg(OUTCOME.replace('\\"', "")).save(path, layout="counts")
    assert pyspiel.load_nfg_game(path.read_text()).row_utilities().tolist() == [[1, 0], [2, 10], [0.75, 1]]


def test_what_the_format_cannot_hold(path):
    with pytest.raises(mg.InvalidInput, match="holds one state, and this game has 3"):
        mg.games.forest().save(path)
    with pytest.raises(mg.InvalidInput, match=r"beyond one round, nor the actions' labels.*--drop horizon,labels"):
        mg.games.chicken().replace(horizon=2).save(path, layout="counts")
    mg.games.chicken().replace(horizon=2).save(path, layout="counts", drop=["horizon", "labels"])
    assert mg.load(path).rewards.tolist() == [[6, 6], [2, 7], [7, 2], [0, 0]]
