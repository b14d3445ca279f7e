import re
import zipfile

import openpyxl
import pandas as pd
import pytest

import markovgames as mg

ROWS = [
    ["state", "a_firm", "u_firm", "to_state"],
    ["delta", None, 0.5, None],
    [1, "in", 1.125, 2],
    [1, "out", "1/4", "1: 0,5; 2: 0,5"],
    [2, None, 3, None],
]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


@pytest.fixture
def path(tmp_path):
    return tmp_path / "game.xlsx"


def assert_is_the_game(path):
    game = mg.load(path)
    assert game.states == ("1", "2")
    assert game.rewards.ravel().tolist() == [1.125, 0.25, 3]
    assert game.transitions.toarray().tolist() == [[0, 1], [0.5, 0.5], [0, 0]]


def test_the_table_is_found_among_sheets_titles_and_margins(path):
    rows = [["Our model"], [], *([None, *row, None, None] for row in ROWS), [], [None, "Source: our estimates"]]
    policy = [["state", "a_firm"], [1, "out"]]
    workbook(notes=[["read me"]], model=rows, policy=policy).save(path)
    assert_is_the_game(path)
    assert mg.load_policy(path, mg.load(path)).marginal(0, 0).tolist() == [0, 1]


def test_two_tables_are_ambiguous_unless_one_is_hidden(path):
    book = workbook(old=ROWS[:3], new=ROWS)
    book.save(path)
    with pytest.raises(mg.InvalidGame, match="the sheets 'old', 'new' each hold such a table"):
        mg.load(path)
    book["old"].sheet_state = "hidden"
    book.save(path)
    assert_is_the_game(path)


def test_merged_labels_belong_to_each_of_their_rows(path):
    pd.DataFrame(ROWS[1:], columns=ROWS[0]).set_index(["state", "a_firm"]).to_excel(path)
    assert openpyxl.load_workbook(path).active.merged_cells.ranges
    assert_is_the_game(path)


def test_a_formula_stands_for_its_saved_result(path, tmp_path):
    workbook(model=[*ROWS[:2], [1, "in", 1.125, "=A5"], *ROWS[3:]]).save(tmp_path / "fresh.xlsx")
    with pytest.raises(mg.InvalidGame, match="the formula in cell D3 has no result yet"):
        mg.load(tmp_path / "fresh.xlsx")
    with zipfile.ZipFile(tmp_path / "fresh.xlsx") as fresh, zipfile.ZipFile(path, "w") as computed:
        for name in fresh.namelist():
            computed.writestr(name, re.sub(rb"</f>(<v ?/>|<v></v>)", b"</f><v>2</v>", fresh.read(name)))
    assert_is_the_game(path)


@pytest.mark.parametrize("cell", ["#DIV/0!", True, pd.Timestamp("2024-01-03")])
def test_faults_name_the_sheets_row(path, cell):
    workbook(model=[["title"], *ROWS[:4], [2, None, cell, None]]).save(path)
    with pytest.raises(mg.InvalidGame, match=r"row 6, column u_firm: .* is not a finite number"):
        mg.load(path)


def test_labels_are_written_as_text_and_rewards_as_numbers(path):
    mg.Game.from_rows([[1]], [0.1 + 0.2], [[1]], discount=0.5, states=["=1+1"], action_labels=[["007"]]).save(path)
    cells = [(cell.value, cell.data_type) for cell in openpyxl.load_workbook(path).active[3]]
    assert cells == [("=1+1", "s"), ("007", "s"), (0.1 + 0.2, "n"), ("=1+1", "s")]


def test_a_cell_that_excel_would_cut_is_refused(path):
    with pytest.raises(mg.TooLarge, match="holds 32,767 characters"):
        mg.Game.from_rows([[1]], [0], [[1]], discount=0.5, states=[40_000 * "x"]).save(path)


def test_other_spreadsheet_formats_are_named(tmp_path):
    (tmp_path / "game.ods").write_bytes(b"PK\x03\x04")
    with pytest.raises(mg.InvalidGame, match=r"\.ods files cannot be read; save the table as one of \.csv"):
        mg.load(tmp_path / "game.ods")
