"""PRISM, JANI and UMB models, against Storm and published values."""

import io
import json
import tarfile

import numpy as np
import pytest

import markovgames as mg
from enumeration import tangled_game
from markovgames.interop import from_prism

DOOR = """mdp
module m
  x : [-1..1] init 0; lit : bool;
  [wait] x=0 -> true;
  [exit] x=0 -> (x'=1);
  [] x=0 & !lit -> (lit'=true);
  [] x=0 & !lit -> 0.5:(x'=-1) + 0.5:(x'=1);
endmodule
label "out" = x=1;
rewards "cost" [exit] true : 5; endrewards
rewards "dark" !lit : 1; endrewards
"""
DUEL = """smg
player hider [left], [right] endplayer
player seeker [look], [rest] endplayer
module m
  s : [0..3];
  [left] s=0 -> 0.5:(s'=1) + 0.5:(s'=2);
  [right] s=0 -> 0.2:(s'=1) + 0.1:(s'=2) + 0.7:(s'=3);
  [look] s=1 -> 0.5:(s'=0) + 0.5:(s'=3);
  [rest] s=1 -> (s'=0);
endmodule
"""


@pytest.fixture
def storm():
    return pytest.importorskip("stormpy")


@pytest.fixture
def write(tmp_path, storm):
    def save(text, name="model.prism"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('Pmax=? [ F "out" ]', 1),
        ('Pmin=? [ F "out" ]', 0),
        ("Pmax=? [ !lit U x=-1 ]", 0.5),
        ('R{"cost"}min=? [ F "out" ]', -5),
        ('R{"cost"}max=? [ F "out" ]', np.inf),
        ('R{"cost"}max=? [ C ]', 5),
        ('Tmin=? [ F "out" & lit ]', -2),
        ('R{"dark"}max=? [ S ]', 1),
        ("LRAmax=? [ x=-1 ]", 0.5),
    ],
)
def test_each_kind_of_property(write, text, value):
    assert mg.solve(from_prism(write(DOOR), text)).value[0] == pytest.approx(value)


def test_labels_and_coalitions(write):
    game = from_prism(write("\ufeff" + DOOR.replace("\n", "\r\n")), 'Pmax=? [ F "out" ]')
    assert game.states[0] == "lit=false,x=0" and game.states.variables["x"].min() == -1
    assert {"wait", "exit"} < set(game.spaces.menu(0, 0))
    for text, players, value in (
        ("<<hider>> Pmax=? [ F s=2 ]", ("hider", "seeker"), 2 / 3),
        ("<<seeker>> Pmin=? [ F s=2 ]", ("seeker", "hider"), -2 / 3),
        ("<<1,2>> Pmax=? [ F s=2 ]", ("hider+seeker",), 1),
    ):
        game = from_prism(write(DUEL), text)
        assert game.players == players and mg.solve(game).value[0] == pytest.approx(value)


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        (DOOR, 'P=? [ F "out" ]', "needs min or max"),
        (DOOR, 'Pmax=? [ F<=3 "out" ]', "step-bounded"),
        (DOOR, 'P>0.5 [ F "out" ]', "threshold"),
        (DOOR, 'Pmax=? [ G "out" ]', "globally"),
        (DOOR, 'Pmax=? [ F P>0.5 [ F "out" ] ]', "nested"),
        (DOOR, 'multi(Pmax=? [ F "out" ], Pmax=? [ F lit ])', "multi-objective"),
        (DOOR, 'Pmax=? [ F "in" ]', "in"),
        (DOOR, 'R{"fuel"}min=? [ F "out" ]', "fuel"),
        (DOOR.replace("mdp", "ctmc"), 'P=? [ F "out" ]', "type ctmc"),
        (DOOR.replace("mdp", "mdp const int N;").replace("..1]", "..N]"), 'Pmax=? [ F "out" ]', "needs values for N"),
        (DOOR.replace("endmodule", ""), 'Pmax=? [ F "out" ]', "model.prism"),
        (DUEL, "Pmax=? [ F s=2 ]", "coalition"),
        (DUEL, "<<hidr>> Pmax=? [ F s=2 ]", "hider"),
    ],
    ids=lambda value: value[:20],
)
def test_the_rest_is_refused_by_name(write, model, text, message):
    with pytest.raises(mg.InvalidInput, match=message):
        from_prism(write(model), text)


def test_the_command_prints_the_propertys_own_sign(write, cli):
    assert cli("prism", write(DOOR), 'R{"cost"}min=? [ F "out" ]')[1].split()[-2:] == ["Result", "5"]
    assert json.loads(cli("prism", write(DOOR), 'R{"cost"}min=? [ F lit ]', "--json")[1])["result"] == 0
    assert "markovgames prism" in cli("solve", write(DOOR))[2]


@pytest.mark.parametrize("seed", range(12))
def test_storm_agrees_on_random_models_that_we_wrote(storm, tmp_path, seed):
    tangled_game(seed, states=25, ending=0.08).save(path := tmp_path / "game.umb")
    model = storm.build_model_from_umb(path)
    for direction, sign in (("max", 1), ("min", -1)):
        for text in ('P{}=? [ F "end" ]', 'R{}=? [ F "end" ]', 'T{}=? [ F "end" ]', "R{}=? [ S ]"):
            result = storm.model_checking(model, storm.parse_property(text := text.format(direction)))
            values = sign * mg.solve(from_prism(path, text)).values[:, 0]
            assert values == pytest.approx([result.get_value(s) for s in range(model.nr_states)], rel=1e-5, abs=1e-9), (
                text
            )


@pytest.mark.parametrize(
    "game", [mg.games.pig(goal=4), mg.games.nosde(), mg.games.forest(horizon=3), mg.games.gambler(goal=5)], ids=repr
)
def test_a_game_comes_back_from_umb(tmp_path, game):
    game.save(tmp_path / "game.umb")
    back = mg.load(tmp_path / "game.umb")
    assert back.spaces.difference(game.spaces) is None and repr(back) == repr(game)
    assert (back.rewards == game.rewards).all() and (back.transitions != game.transitions).nnz == 0
    assert (back.initial == game.initial).all()


def test_storms_own_umb_files_open(write, storm, tmp_path):
    storm.io.export_to_umb(storm.build_model(storm.parse_prism_program(write(DOOR))), path := tmp_path / "door.umb")
    assert mg.solve(mg.load(path, reward="cost")).value[0] == 5
    with pytest.raises(mg.InvalidGame, match="cost, dark; name one"):
        mg.load(path)


def test_bad_umb_files_are_refused(tmp_path):
    with pytest.raises(mg.InvalidInput, match="simultaneous moves"):
        mg.games.big_match().save(tmp_path / "game.umb")
    mg.games.gambler(goal=5).save(path := tmp_path / "game.umb")
    with tarfile.open(path) as archive:
        members = [(member, archive.extractfile(member).read()) for member in archive]
    for damaged in ("index.json", "branch-to-target.bin", "state-to-choices.bin", "markovgames.json"):
        with tarfile.open(path, "w:gz") as archive:
            for member, data in members:
                member.size = len(data) - 8 * (member.name == damaged)
                archive.addfile(member, io.BytesIO(data))
        with pytest.raises(mg.InvalidGame, match=r"game\.umb: this is not a whole \.umb model"):
            mg.load(path)


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("name", "constants", "text", "value"),
    [
        ("consensus.4.prism", "K=4", 'Pmax=? [ F "finished"&!"agree" ]', 0.15607306399),
        ("consensus.4.jani", {"K": 4}, "steps_max", 1083),
        ("haddad-monmege.pm", "N=100, p=0.7", 'P=? [ F "Target" ]', 0.7),
        ("dice.prism", "N=50", '<<P1>> Pmax=? [ F "p1win" ]', 0.5353067693),
        ("avoid.prism", "X_MAX=10,Y_MAX=10", '<<p1>> Pmax=? [ F "found_item" ]', 1),
        ("investors2.prism", "vmax=10", '<<investor1>> Pmax=? [ F ("done1"&v>5) ]', 0.480298005),
    ],
)
def test_public_models(storm, samples, name, constants, text, value):
    assert mg.solve(from_prism(samples / "prism" / name, text, constants)).value[0] == pytest.approx(value, rel=1e-6)
