from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import markovgames as mg
from sample_games import policy_kinds, random_game, random_policy, seeds

GAME = mg.Game.from_function(
    "open",
    lambda state: {"open": [["low", "high"], [1.0, 2.5]], "solo": [["=go", "stop"], ["idle"]], "shut": [1, 1]}[state],
    lambda state, actions: ((0, 0), {"solo": 0.5, "shut": 0.5}),
    discount=0.5,
    players=["Ann", "Bo"],
)
JOINT = """state,a_Ann,a_Bo,probability
open,low,1.0,0.25
open,high,1.0,0.75
solo,stop,,1
"""
MARGINAL = """state,player,action,probability
open,Ann,low,1/4
open,Ann,high,3/4
open,Bo,1.0,1
solo,Ann,'=go,0
solo,Ann,stop,1
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("policies")


@pytest.fixture
def load(folder):
    def load(text, game=GAME):
        (folder / "policy.csv").write_text(text)
        return mg.load_policy(folder / "policy.csv", game)

    return load


def joints(policy):
    steps, states = range(policy.num_steps), range(policy.spaces.num_states)
    return np.concatenate([policy.joint(state, step).ravel() for step in steps for state in states])


@pytest.mark.parametrize(
    "text",
    [
        JOINT,
        MARGINAL,
        "Mine\n\nA_BO;Probability; State ;a_ann;q\n1;25%;Open;LOW;7\n;;;;\n1;0,75;open;high;8\nidle;1;solo;stop;9\n",
    ],
)
def test_layouts_and_spellings(load, text):
    assert joints(load(text)).tolist() == [0.25, 0, 0.75, 0, 0, 1, 1]


def test_columns_that_say_nothing_may_be_absent(load):
    assert joints(load("state,a_Ann,a_Bo\nopen,high,2.5\nsolo,=go,\n")).tolist() == [0, 0, 0, 1, 1, 0, 1]
    assert joints(load("state,action\n0,wait\n1,cut\n2,cut\n", mg.games.forest())).tolist() == [1, 0, 0, 1, 0, 1]
    assert joints(load("a_row,a_column\ndare,yield\n", mg.games.chicken())).tolist() == [0, 0, 1, 0]


FAULTY = [
    (JOINT.replace("0.75", "0.7"), r"line 2 \(state 'open'\): the probabilities sum to 0.95, not 1"),
    (JOINT.replace("0.25", "-0.25"), "line 2, column probability: -0.25 is not a probability"),
    (JOINT.replace("0.75", "nan"), "line 3, column probability: 'nan' is not a finite number"),
    (JOINT.replace("high", "low"), "line 3: state 'open' is already on line 2 with the same actions"),
    (JOINT.replace("probability", "p"), "line 3: .* there is no probability column"),
    (JOINT.replace("stop", "low"), "line 4: state 'solo', player 'Ann' has no action 'low'; it has '=go', 'stop'"),
    (JOINT.replace("high,1.0", "high,"), "line 3: state 'open', player 'Bo' has no action ''"),
    (JOINT.replace("solo", "alone"), "line 4: the game has no state 'alone'; it has 'open'"),
    (JOINT.replace("solo,stop,,1\n", ""), "there are no rows for state 'solo'"),
    (JOINT.replace("a_Bo", "a_Cy"), "need the columns a_Ann, a_Bo, but the header has a_Ann, a_Cy"),
    (JOINT.replace("state", "s"), "no column named state"),
    (JOINT.splitlines()[0], "no rows under its header"),
    (MARGINAL.replace("open,Bo,1.0,1\n", ""), "there are no rows for state 'open', player 'Bo'"),
    (MARGINAL.replace("Bo", "Cy"), "line 4: the game has no player 'Cy'"),
    (MARGINAL.replace("3/4", "1/2"), r"line 2 \(state 'open', player 'Ann'\): the probabilities sum to 0.75"),
    ("step,state,a_Ann,a_Bo\n1,open,low,1\n", "no rows for step 0; steps count from 0"),
    ("step,state,a_Ann,a_Bo\n0,open,low,1\n1e15,open,low,1\n", "no rows for step 1"),
    ("step,state,a_Ann,a_Bo\n0.5,open,low,1\n", "line 2, column step: 0.5 is not a whole number"),
    ("step,state,a_Ann,a_Bo\n0,open,low,1\n0,solo,stop,\n1,open,low,1\n", "no rows for step 1, state 'solo'"),
    (JOINT.replace("probability", "Prob."), "the column 'Prob.' resembles probability"),
    ("state,a_Ann,a_Bo,valid for (steps)\nopen,low,1,3\nsolo,stop,,\n", "resembles valid_for"),
    ("state,a_Ann,u_Ann,to_state\nopen,low,1,open\n", "found no header; a policy table has"),
]


@pytest.mark.parametrize(("text", "message"), FAULTY, ids=[message for _, message in FAULTY])
def test_faults(load, text, message):
    with pytest.raises(mg.InvalidPolicy, match=f"policy.csv: .*{message}"):
        load(text)


@pytest.mark.parametrize("horizon", [4, None])
@pytest.mark.parametrize("steps", [1, 2, 3])
def test_a_file_cut_between_steps_is_refused(folder, load, horizon, steps):
    game = GAME.replace(horizon=horizon)
    random_policy(0, game, "pure", 4).save(folder / "whole.csv")
    lines = (folder / "whole.csv").read_text().splitlines(keepends=True)
    with pytest.raises(mg.InvalidPolicy, match=f"num_steps is 4, but the last rows are for step {steps - 1}"):
        load("".join(lines[: 1 + steps * game.num_states]), game)


def test_a_policy_stops_before_the_horizon_only_if_it_says_so(folder, load):
    game, policy = GAME.replace(horizon=4), random_policy(0, GAME, "product", 2)
    frame = policy.to_frame()
    for unsaid in (frame.to_csv(), random_policy(0, GAME, "product", 4).to_frame().query("step < 2")):
        with pytest.raises(mg.InvalidPolicy, match=r"for step 1, and the horizon is 4.*num_steps that says 2"):
            load(unsaid, game) if isinstance(unsaid, str) else mg.load_policy(unsaid, game)
    policy.save(folder / "short.csv")
    for said in (frame, folder / "short.csv"):
        assert joints(mg.load_policy(said, game)).tolist() == joints(policy).tolist()
    assert load(frame.assign(num_steps=2).to_csv(), game).num_steps == 2
    assert load(frame.query("step == 0").to_csv(), game).is_stationary


def test_rows_of_probability_zero_may_name_unavailable_actions(load):
    for text in (JOINT + "open,gone,1.0,0\nopen,low,9,0\n", MARGINAL + "open,Ann,gone,0\nopen,Ann,lost,0\n"):
        assert joints(load(text)).tolist() == [0.25, 0, 0.75, 0, 0, 1, 1]


def test_a_table_needs_its_game(load):
    with pytest.raises(mg.InvalidPolicy, match="needs its game"):
        load(JOINT, None)


@given(seeds, policy_kinds, st.integers(1, 3), st.sampled_from([".csv", ".tsv", ".xlsx", ".dta"]), st.booleans())
def test_policies_round_trip(folder, seed, kind, steps, suffix, marginal):
    game = random_game(seed, horizon=3)
    policy = replace(random_policy(seed, game, kind, steps), valid_for=[None, 2][seed % 2])
    marginal &= kind in ("product", "pure")
    policy.save(folder / f"policy{suffix}", layout="marginal" if marginal else None)
    loaded = mg.load_policy(folder / f"policy{suffix}", game)
    assert joints(loaded).tolist() == joints(policy).tolist()
    assert (loaded.valid_for, loaded.is_correlated) == (policy.valid_for, policy.is_correlated)


def test_a_policys_own_frames_load():
    policy = random_policy(1, GAME, "product", 2)
    for frame in (policy.to_frame(), policy.marginal_frame()):
        assert joints(mg.load_policy(frame, GAME)).tolist() == joints(policy).tolist()


def test_labels_stay_text(tmp_path):
    mg.Policy.uniform(GAME).save(tmp_path / "policy.csv")
    assert "'=go" in pd.read_csv(tmp_path / "policy.csv").a_Ann.tolist()
    assert mg.load_policy(tmp_path / "policy.csv", GAME).marginal(1, 0).tolist() == [0.5, 0.5]


def test_many_independent_players_are_listed_one_by_one(tmp_path):
    spaces = mg.Spaces(np.full((2, 64), 3))
    mg.Policy.uniform(spaces).save(tmp_path / "policy.csv")
    assert len(pd.read_csv(tmp_path / "policy.csv")) == 2 * 64 * 3
    assert mg.load_policy(tmp_path / "policy.csv", spaces).marginal(1, 63).tolist() == 3 * [1 / 3]


def test_refusals_to_write(tmp_path):
    correlated = mg.Policy.correlated(mg.games.chicken(), [0.5, 0.25, 0.25, 0])
    with pytest.raises(mg.InvalidInput, match="cannot hold this policy's correlation"):
        correlated.save(tmp_path / "policy.csv", layout="marginal")
    with pytest.raises(mg.InvalidInput, match=r"a policy cannot be saved as \.nfg"):
        correlated.save(tmp_path / "policy.nfg")
    with pytest.raises(mg.InvalidInput, match="cannot hold the label 'a'"):
        mg.Policy.uniform(mg.Spaces([[1], [1]], states=["a", "a "])).save(tmp_path / "policy.csv")
    with pytest.raises(mg.InvalidInput, match="cannot name a column after 'firm 1'; use the marginal layout"):
        mg.Policy.uniform(mg.Spaces([[1]], players=["firm 1"])).save(tmp_path / "policy.dta")
