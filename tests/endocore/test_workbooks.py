import datetime

import pytest
from support.layouts import put, refusal
from support.workbooks import write_workbook

from endocore.io.tables import find_table, read_table, workbook

COLUMNS = {"video_id": str, "frame": int, "score": float}
HEADER = list(COLUMNS)


def test_a_sheet_is_read_as_it_is_shown(tmp_path):
    def finish(book):
        sheet = book["Data"]
        sheet["B4"].number_format = sheet["C4"].number_format = "0000"
        sheet["D4"].number_format = "0.0"
        sheet.merge_cells("B6:B7")
        sheet["XFD1048576"].number_format = "0"
        book["Old"].sheet_state = "hidden"

    rows = [["Study A"], [], [None, "Video ID", "FRAME", "score", "seen"]]
    rows += [[None, 42, 1200, 0.125, datetime.date(2024, 3, 1)], []]
    rows += [[None, 7.0, "3", "0,5", "#N/A"], [None, None, 4.0, 1, "=1/0"]]
    sheets = {"Notes": [["video_id", "the file's name"]], "Data": rows, "Old": [HEADER]}
    table = read_table(write_workbook(tmp_path / "t.xlsx", sheets, finish), COLUMNS)
    assert table[HEADER].to_numpy().tolist() == [["0042", 1200, 0.125], ["7", 3, 0.5], ["7", 4, 1]]
    assert table.columns.tolist() == [*HEADER, "seen"]
    assert table["seen"].tolist()[:2] == ["2024-03-01", ""]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([datetime.date(2024, 1, 2), 1, 1], "`video_id`: '2024-01-02' was made a date"),
        ([1234567890123456800, 1, 1], "more digits than Excel keeps"),
        (["a", 1, datetime.time(1, 30)], "`score`: '01:30:00' was made a date or time"),
        (["a", 1, "=B2*2"], "formula without a result"),
        (["#REF!", 1, 1], "formula's error"),
        (["a", None, 1], "`frame`: an empty cell"),
    ],
)
def test_cells_that_excel_spoilt_are_refused_by_sheet_and_row(tmp_path, row, cause):
    path = write_workbook(tmp_path / "t.xlsx", {"Data": [HEADER, row]})
    message = refusal(read_table, path, COLUMNS)
    assert "t.xlsx#Data, row 2" in message
    assert cause in message


def test_of_several_fitting_sheets_one_is_named_or_all_are_joined(tmp_path):
    sheets = {"Site A": [HEADER, ["a", 1, 1]], "Key": [["x"]], "Site B": [HEADER, ["b", 1, 1]]}
    path = write_workbook(tmp_path / "t.xlsx", sheets)
    assert "Site A, Site B could each be" in refusal(read_table, path, COLUMNS)
    assert read_table(f"{path}#site b", COLUMNS)["video_id"].tolist() == ["b"]
    assert read_table(f"{path}#*", COLUMNS)["video_id"].tolist() == ["a", "b"]
    assert "no sheet `C`" in refusal(read_table, f"{path}#C", COLUMNS)
    assert "no column `time_s`" in refusal(read_table, path, COLUMNS | {"time_s": float})


def test_damaged_empty_and_oversized_workbooks_are_refused(tmp_path, monkeypatch):
    assert "password" in refusal(read_table, put(tmp_path / "a.xlsx", "PK"), COLUMNS)
    path = write_workbook(tmp_path / "t.xlsx", {"Data": []})
    assert "empty" in refusal(read_table, path, COLUMNS)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 100)
    assert "limit" in refusal(read_table, path, COLUMNS)


def test_a_csv_file_comes_before_the_workbook_beside_it(tmp_path):
    book = put(tmp_path / "videos.xlsx", "")
    assert find_table(tmp_path, "videos") == book
    saved = put(tmp_path / "videos.csv", "")
    assert find_table(tmp_path, "videos") == saved
