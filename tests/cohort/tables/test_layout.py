import csv
import zipfile

import openpyxl
import pandas as pd
import pytest
from synthetic_tables import (
    REGIONS,
    assert_index_equals,
    build_settings,
    build_study,
    get_error,
    read_index,
    save_table,
)

from atrophygraph.cohort.tables import read_table
from atrophygraph.io import grid

STUDY = build_study()
CLEAN = STUDY.to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = CLEAN.splitlines()


def join_lines(*parts):
    return "\n".join(parts) + "\n"


RESAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": STUDY.to_csv(index=False, decimal=","),
    "all quoted": STUDY.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "stray spaces": CLEAN.replace(",", " \xa0, "),
    "titles": join_lines("Volumes, by visit", "# Exported: 2031-12-01", "", "Subject:,all", HEADER, *ROWS),
    "group names": join_lines("Details,,,,,Volumes,,", HEADER, *ROWS),
    "names on two rows": join_lines("subject,visit,date,age,sex,Volumes,,", ",,,,,A,B,X1", *ROWS),
    "units": join_lines(HEADER, ",,,years,,mm³,mm3,[mm^3]", *ROWS),
    "units in headers": join_lines("subject,visit,date,Age (years),sex,A (mm³),B [mm3],X1_mm3", *ROWS),
    "blank rows": join_lines(HEADER, "", *ROWS[:3], ",,,,,,,", "   ", *ROWS[3:], "", ",,,,,,,"),
    "totals and notes": join_lines(HEADER, *ROWS, "Mean,,,70,,1,2,3", ",,,9,,4,5,6", "n = 12", "Source: made up, 2031"),
    "subtotals": join_lines(HEADER, *ROWS[:2], "Total,,,,,1,2,3", *ROWS[2:]),
    "two files pasted": join_lines(HEADER, *ROWS[:4], "\ufeff" + HEADER, *ROWS[4:]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on data only": join_lines(HEADER, *(row + "," for row in ROWS)),
    "index of a data frame": STUDY.to_csv(),
    "index saved twice": STUDY.reset_index(names="Unnamed: 0").to_csv(),
    "row names from R": STUDY.to_csv(index_label=False),
    "numbered rows": STUDY.set_axis(range(1, 13)).to_csv(index_label="No."),
    "upper-case headers": join_lines(HEADER.upper(), *ROWS),
    "rows and columns reversed": STUDY.iloc[::-1, ::-1].to_csv(index=False),
    "a column twice": STUDY[[*STUDY, "A"]].to_csv(index=False),
    "remarks over two lines": STUDY.assign(remarks='moved,\n"twice"').to_csv(index=False),
    "semicolons in every description": STUDY.assign(description="MT1; GradWarp; N3m").to_csv(index=False),
    "a total that sums the IDs": join_lines("n," + HEADER, *("x," + row for row in ROWS), "Total,42,,,9,,1,2,3"),
    "a label typed differently": join_lines(HEADER, ROWS[0].replace("bl", "BL."), *ROWS[1:]),
    "one scan per column": STUDY.T.to_csv(header=False),
}


@pytest.mark.parametrize("form", RESAVED)
def test_read_volumes_resaved_file_returns_same_index(tmp_path, form):
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", RESAVED[form])), STUDY)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_volumes_spreadsheet_encodings_keep_accents(tmp_path, encoding):
    scan_index = read_index(save_table(tmp_path / "t.csv", STUDY.assign(site="Köln"), encoding=encoding))
    assert set(scan_index.scans["site"]) == {"Köln"}


def test_read_volumes_binary_file_raises(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(bytes(range(256)) * 4)
    assert "CSV UTF-8" in get_error(path)


def test_read_table_title_and_quotes_returns_trimmed_cells_by_line(tmp_path):
    table = read_table(
        save_table(tmp_path / "t.csv", 'Title\n\nid,note,x\n 007 ,"a\nb",1\n\n008,c,2\n'), build_settings()
    )
    assert table.cells.to_dict("index") == {
        4: {"id": "007", "note": "a b", "x": "1"},
        7: {"id": "008", "note": "c", "x": "2"},
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        (CLEAN[:-12], "line 13"),
        (join_lines(HEADER, ROWS[0], ROWS[1].replace(".", ","), *ROWS[2:]), "line 3 .*more fields"),
        (join_lines(HEADER, *(row.replace(".", ",") for row in ROWS)), "more fields"),
        (join_lines(HEADER, ROWS[0], ROWS[1].replace(",F", ""), *ROWS[2:]), "line 3 .*fewer fields"),
        (join_lines(HEADER, ROWS[0], ROWS[1].replace(",F", ',"F'), *ROWS[2:]), "line 3: a quote opens"),
        (join_lines(HEADER.replace("B", "A"), *ROWS), "both headed 'A'"),
        (join_lines(HEADER, ROWS[0], ROWS[1][3:], *ROWS[2:]), "line 3: has values but no subject"),
        (join_lines(HEADER.replace("subject", "Kennung"), *ROWS), "input.columns"),
    ],
    ids=lambda value: value[-20:],
)
def test_read_volumes_malformed_rows_names_file_and_line(tmp_path, text, message):
    path = save_table(tmp_path / "t.csv", text)
    with pytest.raises(ValueError, match=f"t.csv.*{message}"):
        read_index(path)


def test_read_volumes_missing_file_names_it(tmp_path):
    assert "gone.csv: cannot be read" in get_error(tmp_path / "gone.csv")


def test_read_volumes_subject_named_max_keeps_row(tmp_path):
    table = STUDY.replace({"subject": {"006": "Max"}})
    assert_index_equals(read_index(save_table(tmp_path / "t.csv", table)), table)


def test_read_volumes_workbook_with_title_and_notes_returns_index(tmp_path):
    table = STUDY.assign(A=STUDY["A"].round() / 1000 + 0.001, B=[987.0, 1.234] + [4.321] * 10)
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["made up"]}).to_excel(book, sheet_name="Notes", index=False)
        table.assign(date=pd.to_datetime(table["date"])).to_excel(book, startrow=3, startcol=2, index=False)
    assert read_table(path, build_settings()).parse_numbers(["B"])["B"].tolist() == table["B"].tolist()
    assert_index_equals(read_index(path, ignore=["B"]), table, ["A", "X1"])


def test_read_volumes_merged_cells_fill_their_rows(tmp_path):
    assert_index_equals(
        read_index(save_table(tmp_path / "t.xlsx", STUDY.set_index(["subject", "visit"]), index=True)), STUDY
    )


def test_read_volumes_two_worksheets_requires_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        STUDY.assign(**dict.fromkeys(REGIONS, 1)).to_excel(book, sheet_name="Old", index=False)
        STUDY.to_excel(book, sheet_name="New", index=False)
    assert "(Old, New). Set input.sheet" in get_error(path)
    assert_index_equals(read_index(path, sheet="new"), STUDY)


def test_read_volumes_damaged_workbook_raises(tmp_path):
    path = save_table(tmp_path / "t.xlsx", STUDY)
    path.write_bytes(path.read_bytes()[:-200])
    assert "cannot be opened as a workbook" in get_error(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("letter.txt", "no table")
    assert "cannot be opened as a workbook" in get_error(path)


def test_read_volumes_oversized_worksheet_raises_before_loading(tmp_path):
    book = openpyxl.load_workbook(path := save_table(tmp_path / "t.xlsx", STUDY))
    book.active["ZZ1000000"] = "x"
    book.save(path)
    assert "702,000,000 cells" in get_error(path)


@pytest.mark.parametrize(
    ("limit", "unit"), [("MAX_BYTES", "bytes"), ("MAX_CELLS", "cells"), ("MAX_COLUMNS", "columns")]
)
def test_read_volumes_over_limit_states_limit(tmp_path, monkeypatch, limit, unit):
    monkeypatch.setattr(grid, limit, 5)
    assert f"{unit}, and the limit is 5" in get_error(save_table(tmp_path / "t.csv", STUDY))
