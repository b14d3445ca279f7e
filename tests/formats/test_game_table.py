import re

import numpy as np
import pandas as pd
import pytest

import markovgames as mg

CLEAN = """state,a_Zoë,a_Bo,u_Zoë,u_Bo,to_state
delta,,,0.9,0.85,
café,low,low,1250.5,-2.25,"café: 0.25, port: 0.75"
café,low,high,1200,0.125,port
café,high,low,-1500,3,café
café,high,high,0.5,12000,
port,,wait,1,2.5,"café: 0.5, port: 0.5"
port,,go,3.125,4,café
"""
REWARDS = [[1250.5, -2.25], [1200, 0.125], [-1500, 3], [0.5, 12000], [1, 2.5], [3.125, 4]]
TRANSITIONS = [[0.25, 0.75], [0, 1], [1, 0], [0, 0], [0.5, 0.5], [1, 0]]
GERMAN = """state;a_Zoë;a_Bo;u_Zoë;u_Bo;to_state
delta;;;0,9;0,85;
café;low;low;1.250,5;-2,25;café: 0,25, port: 0,75
café;low;high;1.200;0,125;port
café;high;low;-1.500;3;café
café;high;high;0,5;12 000;
port;;wait;1;2,5;"café: 0,5; port: 0,5"
port;;go;3,125;4;café
"""
PHI = """state,a_Zoë,a_Bo,u_Zoë,u_Bo,phi_port,PHI_CAFÉ
café,low,low,1250.5,-2.25,3/4,25%
port,,wait,1,2.5,0.5,0.5
café,high,high,0.5,12000,0,0
delta,,,0.9,0.85,,
café,low,high,1200,0.125,1,
café,high,low,-1500,3,0,1
port,,go,3.125,4,,1
"""


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "game.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return mg.load(tmp_path / "game.csv", **options)

    return load


def edited(old, new, text=CLEAN):
    assert old in text
    return text.replace(old, new, 1)


SAME_GAME = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": GERMAN.replace(";", "\t").replace("\t port", "; port").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "decimal commas": GERMAN,
    "phi columns, rows in any order": PHI,
    "titles": 'sep=,\n"Our model, draft 2"\n\n' + CLEAN,
    "empty rows": edited("port,,wait", "\n,,,,,\n  \nport,,wait") + ",,,,,\n\n",
    "notes below": CLEAN + "\nSource: our estimates\n",
    "header case and spaces": edited(
        "state,a_Zoë,a_Bo,u_Zoë,u_Bo,to_state", " State ,A_Zoë, a_Bo ,U_ZOË,u_bo,To State"
    ),
    "Delta": edited("delta", "Delta"),
    "spaces": CLEAN.replace(",low,", ", low ,").replace(",port\n", ", port \n"),
    "separate accents": edited("café,high,low", "cafe\u0301,high,low"),
    "other columns": "".join(f"note,{line},\n" for line in CLEAN.splitlines()),
    "as displayed": edited("1250.5,-2.25", '"$1,250.50",(2.25)', edited(",1200,", ',"1,200",')),
    "typographic minus": edited("-1500", "−1.5e3"),
    "a dictionary": edited("café: 0.25, port: 0.75", "{'café': 1/4, 'port':75%}"),
    "repeated successors": edited("café: 0.25, port: 0.75", "port:0.5,café:0.25,port:0.25,"),
}


@pytest.mark.parametrize("variant", SAME_GAME)
def test_files_as_people_save_them(load, variant):
    game = load(SAME_GAME[variant])
    assert (game.states, game.players) == (("café", "port"), ("Zoë", "Bo"))
    assert [game.spaces.menu(1, player) for player in (0, 1)] == [("",), ("wait", "go")]
    assert game.rewards.tolist() == REWARDS
    assert game.transitions.toarray().tolist() == TRANSITIONS
    assert (game.discount.tolist(), game.horizon) == ([0.9, 0.85], None)


FAULTY = [
    (edited("1200", "NaN"), "line 4, column u_Zoë: 'NaN' is not a finite number"),
    (edited("1200", "-inf"), r"line 4 \(state 'café'.*'Zoë' is -inf, which removes an action only if"),
    (edited("1200", "inf"), "line 4, column u_Zoë: 'inf' is not a finite number"),
    (edited("1200", "1/0"), "line 4, column u_Zoë: '1/0' is not a finite number"),
    (edited("1200", ""), "line 4, column u_Zoë: the number is missing"),
    (edited("1200", '"1,200"', edited("0.125", '"0,125"')), "line 4, column u_Zoë: '1,200' is ambiguous"),
    (edited("café: 0.5", "café: nan"), "line 7, column to_state: 'nan' is not a finite number"),
    (edited("0.5,0.5", "inf,0.5", PHI), "line 3, column phi_port: 'inf' is not a finite number"),
    (edited("café: 0.5, port: 0.5", "café: 1.5, port: -0.5"), r"line 7 \(state 'port'.*of state 'port' is -0.5"),
    (edited("café: 0.5, port: 0.5", "café: 0.5, port: -0.5"), r"line 7 .*of state 'port' is -0.5"),
    (edited("café: 0.5", "café: 0.49"), "line 7 .*sum to 0.99, not 1.*terminating=True"),
    (edited("café: 0.5", "café: 0.6"), "line 7 .*sum to 1.1, not 1$"),
    (edited("0.5,0.5", "0.5,0.4", PHI), "line 3 .*sum to 0.9, not 1"),
    (edited("port: 0.5", "port"), "line 7, column to_state: the number is missing"),
    (edited("café,high,low,-1500,3,café\n", ""), r"no row for state 'café', actions \('high', 'low'\).*line 3"),
    (edited("high,high", "low,high"), r"line 6: state 'café', actions \('low', 'high'\) is already on line 4"),
    (CLEAN + "port,,go,0,0,\n", "line 9: .* is already on line 8"),
    (edited(",port\n", ",prot\n"), "line 4, column to_state: unknown state 'prot'"),
    (edited("port: 0.5", "Port: 0.5"), "line 7, column to_state: unknown state 'Port'"),
    (edited("phi_port", "phi_harbour", PHI), "column phi_harbour: no rows have that state"),
    (edited("port,,go", ",,go"), "line 8: the state is empty"),
    (edited("café,high,low", "café,,low"), "line 5, column a_Zoë: the cell is empty"),
    (edited('"café: 0.5, port: 0.5"', "café: 0.5, port: 0.5"), "line 7 has more cells than the header"),
    (CLEAN + 300 * "\n" + "far,,,1,1,café: 0.5, port: 0.5\n", "line 309 has more cells than the header"),
    (CLEAN[: CLEAN.index("port: 0.5")], "line 7: a quote is never closed"),
    (CLEAN[: CLEAN.rindex(",4,")], "line 8 stops short"),
    (CLEAN + "Total,,,956,12009,\n", "line 9: 'Total' looks like a row of totals"),
    (CLEAN + "Horizon,,,10,10,\n", "line 9: 'Horizon' looks like a setting"),
    (edited("delta", "discount factor"), "line 2: 'discount factor' looks like a setting"),
    (edited("0.85", "-inf"), r"line 2: a discount must be in \[0, 1\], not -inf"),
    (edited("1200", "x", edited("1,2.5", "1,-inf")), "line 4, column u_Zoë: 'x' is not a finite number"),
    (edited("1,2.5", "1,-inf") + "the end\n", "line 9, column u_Zoë: the number is missing"),
    (edited("phi_port", "phi port", PHI), "the column 'phi port' would be ignored; name it phi_port"),
    (CLEAN + "delta,,,0.5,0.5,\n", "line 9: a second delta row, after line 2"),
    (edited("0.85", "85"), r"line 2: a discount must be in \[0, 1\], not 85"),
    (edited("delta,,,0.9,0.85,\n", ""), "there is no delta row"),
    (edited("4,café", "x,café", CLEAN.replace(",low,low", ',"low",low').replace("wait", '"wait\na bit"')), "line 9, "),
    (edited("u_Bo", "u_Bob"), "the header has a_Bo but no u_Bo"),
    (edited("a_Bo", "a_Zoë"), "the column 'a_Zoë' twice"),
    (edited("to_state", "next"), "either a to_state column or phi_<state> columns"),
    (CLEAN.splitlines()[0], "no rows of states"),
    ("x,y\n1,2\n", "found no header; a game table has the columns"),
    ("", "the file is empty"),
    (bytes(range(256)), "not text"),
]


@pytest.mark.parametrize(("content", "message"), FAULTY, ids=[message for _, message in FAULTY])
def test_faults_name_their_line(load, content, message):
    with pytest.raises(mg.InvalidGame, match=f"game.csv: .*{message}"):
        load(content)


def test_a_file_cut_inside_a_line_is_refused(load, duopoly_file):
    text = duopoly_file.read_text()
    for size in range(text.index("south_leads") + 1, len(text) - 1, 3):
        # Whole lines can make a smaller game, and a line that stops after its last separator ends the game.
        if "\n" not in text[size - 1 : size + 1] and not re.search(r"\d,$", text[:size]):
            with pytest.raises(mg.InvalidGame):
                load(text[:size])


def test_short_rows_need_a_flag_or_a_stated_chance_of_ending(load):
    short = edited("café: 0.5", "café: 0.25")
    assert load(short, terminating=True).transitions[[4]].sum() == 0.75
    stated = edited("to_state", "to_state,end_probability", edited('port: 0.5"', 'port: 0.5",0.25', short))
    assert load(stated).transitions[[4]].sum() == 0.75
    with pytest.raises(mg.InvalidGame, match=r"line 7: with end_probability, the probabilities sum to 0\.95"):
        load(edited('",0.25', '",0.2', stated))


def test_the_caller_overrides_the_delta_row(load):
    timed = edited("to_state", "to_state,horizon", edited("0.85,", "0.85,,7"))
    assert (load(timed).horizon, load(timed, horizon=2).horizon) == (7, 2)
    assert load(timed, discount=0.5).discount.tolist() == [0.5, 0.5]
    assert load(edited("delta,,,0.9,0.85,\n", ""), horizon=3).discount.tolist() == [1, 1]


def test_labels_stay_as_typed(load):
    labels = ["NA", "None", "007", "7", "(1, 2)", "t:1", "α", "a: 1"]
    rows = [f'"{label}",x,0,"{label}"' for label in labels]
    rows.append('mix,x,0,"007: 0.25,7: 0.125, (1, 2): 0.125, t:1: 0.25, ""a: 1"": 0.25"')
    game = load("\n".join(["state,a_p,u_p,to_state", *rows]), discount=0.5)
    assert game.states == (*labels, "mix")
    assert (game.transitions.toarray()[:-1] == np.eye(8, 9)).all()
    assert game.transitions.toarray()[-1].tolist() == [0, 0, 0.25, 0.125, 0.125, 0.25, 0, 0.25, 0]


def test_a_column_of_grouped_thousands_beside_decimal_commas(load):
    game = load("state;a_p;a_q;u_p;u_q;to_state\ns;x;x;1.200;0,5;\ns;x;y;950;1;\n", horizon=1)
    assert game.rewards.tolist() == [[1200, 0.5], [950, 1]]


def test_a_short_file_in_utf8_is_not_taken_for_windows_text(load):
    assert load("state,a_x,u_x,to_state\nα,a,1,\n", horizon=1).states == ("α",)


def test_a_long_table_is_read_as_one_whatever_blocks_pandas_cuts_it_into(tmp_path):
    def load(changes):
        rows = [f"s;{action};1.200;s" for action in range(140_000)]
        for row, text in changes.items():
            rows[row] = text
        (tmp_path / "long.csv").write_text("\n".join(["state;a_me;u_me;to_state", *rows, ""]))
        return mg.load(tmp_path / "long.csv", horizon=1)

    assert load({-1: "s;last;0,5;s"}).rewards[[0, -1], 0].tolist() == [1200, 0.5]
    with pytest.raises(mg.InvalidGame, match="line 131074 has more cells"):
        load({2**17: "s;long;1;s;2"})


@pytest.mark.parametrize("rows", [[0], [1], [5], range(1, 13), range(13)])
def test_the_horizon_may_be_on_any_rows(duopoly_file, rows):
    frame = pd.read_csv(duopoly_file)
    frame.loc[rows, "horizon"] = 5
    assert mg.load(frame).horizon == 5
    frame.loc[3, "horizon"] = 4
    with pytest.raises(mg.InvalidGame, match=r"column horizon: . differs from . on row ., and a table has one horizon"):
        mg.load(frame)


def test_a_horizon_in_a_row_of_its_own_counts(load):
    assert load(edited("to_state", "to_state,horizon") + "\n,,,,,,7\n").horizon == 7


@pytest.mark.parametrize(
    ("name", "row", "cell", "message"),
    [
        *(
            (name, 0, cell, "resembles horizon")
            for name in ("Horizon (years)", "horizn", "time_horizon", "PlanningHorizon")
            for cell in (5, "5 years")
        ),
        *(
            (name, 1, 1, "resembles initial_probability")
            for name in ("initial_prob", "initial_probabilty", "initialprobability", "P(start)", "initial")
        ),
        *((name, 1, 0.5, "resembles end_probability") for name in ("end_prob", "prob. of ending", "termination")),
        *((name, 1, 0.5, "list the next states") for name in ("probability", "transition_prob")),
        *((name, 1, cell, "resembles horizon") for name in ("num_steps", "steps", "n_periods") for cell in (5, "five")),
        *(
            (name, 1, cell, "resembles initial_probability")
            for name in ("initial_state", "Start State", "is_initial", "start")
            for cell in (1, True, "yes", "x", "even")
        ),
        *(
            (name, 1, cell, "resembles end_probability")
            for name in ("terminal", "done", "is_terminal", "game over")
            for cell in (1, True, "yes")
        ),
        *(
            (name, 1, cell, "differs from the delta row")
            for name in ("gamma", "beta", "discount_factor", "β")
            for cell in (0.3, "high")
        ),
        ("discount", 1, 0.8, "differs from the delta row"),
        *(("prob", 1, cell, "list the next states") for cell in (0.5, 0, "0.4 or 0.6", "half")),
        ("initial_probability", 0, 1, "belongs on the rows of states"),
        ("end_probability", 0, 0.1, "belongs on the rows of states"),
    ],
)
def test_columns_that_would_be_ignored_by_mistake_are_refused_by_name(duopoly_file, name, row, cell, message):
    frame = pd.read_csv(duopoly_file).assign(**{name: pd.Series({row: cell})})
    with pytest.raises(mg.InvalidGame, match=f"{re.escape(name)}.*{message}"):
        mg.load(frame)


def test_columns_of_notes_load(duopoly_file):
    notes = {
        "horizon notes": "open-ended",
        "initial prob source": "our guess",
        "initial_stock": 0.5,
        "start": 2024,
        "end_year": 2030,
        "horizontal": 3,
        "state_id": 1,
        "discount": 0.2,
        "rain probability": 0.3,
        "p": 0.5,
        "prob": 1,
        "done": False,
        "end": "2030-12-31",
        "first": "drafted in May",
        "step": 3,
        "next steps": "check the prices",
        "start_time": 9,
        "final price": 0.5,
        "delta_price": -2,
        "terminal value": 0,
        "a note": 1,
        "Unnamed: 9": np.nan,
    }
    game, plain = mg.load(pd.read_csv(duopoly_file).assign(**notes)), mg.load(duopoly_file)
    assert game.to_frame().equals(plain.to_frame())


def test_a_table_of_several_steps_is_refused_and_a_repeated_discount_is_not(load):
    with pytest.raises(mg.InvalidGame, match=r"the column 'step' would be ignored.*from_steps"):
        load("step,state,a_p,u_p,to_state\n0,s,hold,0,s\n1,s,sell,1,s\n", horizon=2)
    with pytest.raises(mg.InvalidGame, match="the column 'beta' would be ignored, and there is no delta row"):
        load("state,a_p,u_p,to_state,beta\ns,x,1,s,0.9\n", horizon=3)
    assert load("state,a_p,u_p,to_state,gamma\ndelta,,0.9,,\ns,x,1,s,0.9\n").discount == 0.9


def test_a_discount_or_a_player_is_not_dropped_for_a_wrong_header(load):
    with pytest.raises(mg.InvalidGame, match="the column 'discount' would be ignored, and there is no delta row"):
        load("state,a_p,u_p,to_state,discount\ns,x,1,s,0.9\n", horizon=3)
    with pytest.raises(mg.InvalidGame, match="the column 'u q' would be ignored; name it u_q"):
        load("state,a_p,a q,u_p,u q,to_state\ns,x,,1,2,s\n", horizon=3)
