import numpy as np
import pytest
from synthetic_tables import build_settings, build_study, get_error, read_rows, save_table

from atrophygraph.cohort.tables import is_path_sheet

COLLECTION = (
    '\ufeff"Image Data ID","Subject","Group","Sex","Age","Visit","Modality","Description","Type","Acq Date"\r\n'
    '"I9000011","999_S_9001","AD","F","71","sc","MRI","MT1; GradWarp; N3m","Processed","2/03/2031"\r\n'
    '"9000012","999_S_90012","CN","M","72","m06","MRI","MPR; ; N3; Scaled","Processed","8/25/2031"\r\n'
)


def test_read_scan_rows_ida_collection_returns_roles(tmp_path):
    rows = read_rows(save_table(tmp_path / "c.csv", COLLECTION))
    assert rows.loc[2].to_dict() == {
        "subject": "999_S_9001",
        "image_id": "9000011",
        "visit": "sc",
        "date": "2031-02-03",
        "days": 61 * 365 + 15 + 33,
        "age": 71,
        "sex": "F",
        "diagnosis": "AD",
        "sequence": "MT1; GradWarp; N3m",
        "modality": "MRI",
        "Group": "AD",
        "Type": "Processed",
    }
    assert rows.loc[3, ["image_id", "date"]].tolist() == ["9000012", "2031-08-25"]
    assert "'Acq Date' as date" in rows.attrs["notes"][-1]


def test_read_scan_rows_ambiguous_dates_require_day_first(tmp_path):
    path = save_table(tmp_path / "c.csv", COLLECTION.replace("8/25", "8/05"))
    assert "input.day_first" in get_error(path, reader=read_rows)
    assert read_rows(path, day_first=False)["date"].tolist() == ["2031-02-03", "2031-08-05"]


def test_read_scan_rows_adni_table_drops_missing_codes(tmp_path):
    text = (
        "RID,PTID,VISCODE,EXAMDATE,DX_bl,DX,PTGENDER,FLDSTRENG,ICV,Month\n"
        "42,999_S_0042,bl,2031-02-03,LMCI,MCI,Female,1.5 Tesla MRI,1500000,0\n"
        "42,999_S_0042,m06,-4,LMCI,-4,female,3 Tesla MRI,-1,6\n"
    )
    rows = read_rows(save_table(tmp_path / "ADNIMERGE_01Jan2035.csv", text))
    assert rows[["subject", "RID", "diagnosis", "sex", "field_strength"]].to_numpy().tolist() == [
        ["999_S_0042", "42", "MCI", "F", 1.5],
        ["999_S_0042", "42", "", "F", 3],
    ]
    assert rows.loc[3, ["days", "head_size"]].isna().all()


def test_read_scan_rows_oasis2_returns_days(tmp_path):
    text = (
        "Subject ID,MRI ID,Group,Visit,MR Delay,M/F,Age,EDUC,SES,eTIV\n"
        "OAS2_9001,OAS2_9001_MR1,Demented,1,0,M,87,14,2,1987\nOAS2_9001,OAS2_9001_MR2,Demented,2,457,M,88,14,2,2004\n"
    )
    row = read_rows(save_table(tmp_path / "t.csv", text)).loc[3]
    assert row[["scan", "visit", "days", "sex", "head_size", "SES"]].tolist() == [
        "OAS2_9001_MR2",
        "2",
        457,
        "M",
        2004,
        "2",
    ]


@pytest.mark.parametrize(("header", "days"), [("days", 6), ("Months", 182.625), ("Years_bl", 2191.5)])
def test_read_scan_rows_elapsed_time_converts_to_days(tmp_path, header, days):
    assert read_rows(save_table(tmp_path / "t.csv", f"id,{header}\na,0\na,6\n"))["days"].tolist() == [0, days]


def test_read_scan_rows_bids_tables_return_entities(tmp_path):
    text = "session_id\tacq_time\nses-01\t1925-01-01T23:59:00.123+01:00\nses-02\t1925-07-03T00:01:00Z\nses-03\tn/a\n"
    rows = read_rows(save_table(tmp_path / "sub-007_sessions.tsv", text))
    assert set(rows["subject"]) == {"sub-007"}
    np.testing.assert_array_equal(rows["days"] - rows["days"].iloc[0], [0, 183, np.nan])
    text = "filename\tacq_time\nanat/sub-007_ses-02_T1w.nii.gz\t1925-07-03T10:00:00\n"
    row = read_rows(save_table(tmp_path / "sub-007_ses-02_scans.tsv", text)).loc[2]
    assert row[["subject", "visit", "date"]].tolist() == ["sub-007", "ses-02", "1925-07-03"]
    assert row["path"] == str(tmp_path / "anat" / "sub-007_ses-02_T1w.nii.gz")


def test_read_scan_rows_path_sheet_resolves_paths(tmp_path):
    text = "ID;Datum;File\n007;25.02.2031;maps\\Zoë's scan.nii\n007;26.08.2031;/data/b.nii.gz\n"
    path = save_table(tmp_path / "t.csv", text)
    assert read_rows(path)["path"].tolist() == [str(tmp_path / "maps" / "Zoë's scan.nii"), "/data/b.nii.gz"]
    assert read_rows(path)["subject"].tolist() == ["007", "007"]
    assert is_path_sheet(path, build_settings())
    assert not is_path_sheet(save_table(path, build_study().assign(file="elsewhere.nii")), build_settings())


def test_read_scan_rows_path_per_visit_unpivots(tmp_path):
    rows = read_rows(save_table(tmp_path / "t.csv", "subject,path_bl,path_m06\na,/a0.nii,/a1.nii\nb,/b0.nii,\n"))
    assert sorted(zip(rows["subject"], rows["visit"], rows["path"], strict=True)) == [
        ("a", "bl", "/a0.nii"),
        ("a", "m06", "/a1.nii"),
        ("b", "bl", "/b0.nii"),
    ]


def test_read_scan_rows_spreadsheet_ids_are_restored(tmp_path):
    rows = read_rows(save_table(tmp_path / "t.csv", "id,visit,dx\n12.0,1.0,AD\n12,2,ad\n013,1,AD\n"))
    assert rows[["subject", "visit", "diagnosis"]].T.to_numpy().tolist() == [
        ["12", "12", "013"],
        list("121"),
        ["AD"] * 3,
    ]
    assert read_rows(save_table(tmp_path / "t.csv", "RID;visit\n42;1\n9,001;1\n"))["subject"].tolist() == ["42", "9001"]
    assert "rounded the ID" in get_error(save_table(tmp_path / "t.csv", "id,visit\n1.23457E+11,1\n"), reader=read_rows)
