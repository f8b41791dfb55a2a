"""Property tests: a valid table is read exactly, and any other input gives a valid result or names its file."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic_tables import REGIONS, assert_index_equals, build_study, read_index, read_rows, save_table

from atrophygraph.core.errors import InputError

STUDY = build_study(3)
FORMS = [
    STUDY.to_csv(index=False),
    STUDY.melt(list(STUDY)[:5]).to_csv(index=False),
    "subject,A_bl,A_m06,B_bl,B_m06\ns1,1.5,1.4,2.5,2.4\ns2,1.6,1.5,2.6,2.5\n",
    "Measure:volume,a.long.s,b.long.s\nLeft-Hippocampus,4000.5,3900\nRight-Hippocampus,4100,0\n",
]
TOKENS = (
    "subject scan image_id path visit date days age sex ICV WM GM reason version RUNDATE OVERALLQC TEMPQC region value "
    "hemi measure tesla ST29SV A B A_bl A_m06 lh.aparc.volume Total Fail mm3 NA 0 -1 -4 1 1.5 1,234 1e999 1e308 1e-320 "
    "² ٣ 2031-02-03 2/3/31 99999 a.long.b # ' \" = ~x p25011_i2 25012-3.0 MUSE_Volume_702 smri_vol_cdk_pclh thickness"
)
CELLS = st.sampled_from(["", *TOKENS.split()]) | st.text(max_size=4)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def assert_valid_or_located(*paths):
    for reader, arguments in ((read_rows, paths[:1]), (read_index, paths)):
        try:
            result = reader(*arguments)
        except InputError as error:
            assert str(paths[0].parent) in str(error)
        else:
            if reader is read_index:
                assert result.scans["scan"].is_unique
                assert ((result.scans["reason"] == "") == (result.scans["exclusion_code"] == "")).all()
                assert all(len(volumes.values) == len(result.scans) for volumes in result.volumes.values())


@st.composite
def draw_edited_table(draw):
    rows = [line.split(",") for line in draw(st.sampled_from(FORMS)).splitlines()]
    for header, cell in draw(st.lists(st.tuples(CELLS, CELLS), max_size=2)):
        rows = [[*row, cell if index else header] for index, row in enumerate(rows)]
    for row, column, cell in draw(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 9), CELLS), max_size=3)):
        rows[row % len(rows)][column % len(rows[0])] = cell
    return "\n".join(map(draw(st.sampled_from(",;\t")).join, rows[: draw(st.sampled_from([2, 3, 99, 99]))]))


@settings(max_examples=30)
@given(
    rows=st.permutations(range(len(STUDY))),
    columns=st.permutations(list(STUDY)),
    dialect=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|."]),
    is_long=st.booleans(),
    title=st.sampled_from(["", "Volumes, by visit\n\n"]),
)
def test_read_volumes_any_order_and_dialect_returns_same_index(directory, rows, columns, dialect, is_long, title):
    table = STUDY.iloc[rows][columns]
    table = table.melt([name for name in columns if name not in REGIONS]) if is_long else table
    text = title + table.to_csv(index=False, sep=dialect[0], decimal=dialect[1])
    assert_index_equals(read_index(save_table(directory / "t.csv", text)), STUDY)


@settings(max_examples=60)
@given(st.lists(draw_edited_table(), min_size=1, max_size=2))
def test_read_volumes_edited_tables_returns_index_or_names_file(directory, texts):
    assert_valid_or_located(*(save_table(directory / f"{index}.csv", text) for index, text in enumerate(texts)))


@settings(max_examples=60)
@given(st.lists(st.lists(CELLS, max_size=5), max_size=5))
def test_read_volumes_any_rows_returns_index_or_names_file(directory, rows):
    assert_valid_or_located(save_table(directory / "t.csv", "\n".join(map(",".join, rows))))


@given(st.binary(max_size=60), st.sampled_from(["t.csv", "t.xlsx", "t.xls", "catROI_t.xml"]))
def test_read_volumes_any_bytes_returns_index_or_names_file(directory, content, name):
    (directory / name).write_bytes(content)
    assert_valid_or_located(directory / name)
