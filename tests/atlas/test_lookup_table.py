import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.atlas.lookup_table import read_regions
from atrophygraph.core.errors import InputError

LAYOUTS = {
    "mricron": "17 Insula_L 3001\r\n2001 Insula_R 3002\r\n\r\n",
    "spm": "ING\tInsula_L\t17\nIND\tInsula_R\t2001\n",
    "spm xml": "<atlas><label><index>17</index><name>Insula_L</name></label>"
    "<label><index>2001</index><name>Insula_R</name></label></atlas>",
    "fsl xml": '<atlas><label index="17" x="1">Insula_L</label><label index="2001">Insula_R</label></atlas>',
    "fsl probabilistic": "<atlas><header><type>Probabilistic</type></header>"
    '<label index="16">Insula_L</label><label index="2000">Insula_R</label></atlas>',
    "bids": "index\tname\tcolor\n2001\tInsula_R\t#ff0000\n17\tInsula_L\t#00ff00\n",
    "clinica": "roi_value\troi_name\n0\tBackground\n17\tInsula_L \n2001\tInsula_R\n",
    "cat12": "ROIid;ROIabbr;ROIname;ROIcolor\n17;lINS;Insula_L;1 2 3\n2001;rINS;Insula_R;4 5 6\n",
    "freesurfer": "#No. Label Name: R G B A\n\n0  Unknown 0 0 0 0\n# it's the insula\n17\tInsula_L  1 2 3 0\n"
    "2001 Insula_R\t4\t5\t6\t0 2\n",
    "itk-snap": '# ITK-SnAP\n 0 0 0 0 0 0 0 "Clear"\n 17 255 0 0 1 1 1 "Insula_L"\n 2001 0 9 0 1 1 1 "Insula_R"\n',
    "sides apart": "id,label,hemisphere\n17,Insula,L\n2001,Insula,R\n",
    "title and row numbers": "My atlas;;\n;;\nNo.; Name ;LABEL\n1;Insula_R;2.001\n;;\n2;Insula_L;17,0\n",
    "rows numbered under #": "#,name,label\n1,Insula_L,17\n2,Insula_R,2001\n",
    "quoted": '"","index","name"\n"1","17","Insula_L"\n"2","2,001","Insula_R"\n',
}


def read_content(tmp_path, content):
    path = tmp_path / "regions.tsv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_regions(path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_regions_every_layout_same_regions(tmp_path, layout):
    regions = read_content(tmp_path, LAYOUTS[layout])
    assert regions[["label", "name"]].to_numpy().tolist() == [[17, "Insula_L"], [2001, "Insula_R"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_regions_any_encoding_keeps_spaces_and_accents(tmp_path, encoding):
    regions = read_content(tmp_path, "1 Gyrus précentral gauche\r\n2 Région 4 droite\r\n3 NA\r\n".encode(encoding))
    assert regions["name"].tolist() == ["Gyrus précentral gauche", "Région 4 droite", "NA"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig"),
        lambda table, path: table.to_csv(path, sep="\t", encoding="utf-16", lineterminator="\r\n"),
        lambda table, path: table.sort_values("name").iloc[:, ::-1].to_csv(path, quoting=1),
        lambda table, path: table.rename(columns=lambda title: title.title().replace("_", " ")).to_csv(path),
        lambda table, path: table.replace({"Other": "", "Temporal": "temporal "}).to_csv(path, sep="\t"),
    ],
)
def test_read_regions_saved_by_spreadsheet_unchanged(tmp_path, resave):
    original = load_atlas("aal90").regions
    resave(original, tmp_path / "regions.tsv")
    pd.testing.assert_frame_equal(read_regions(tmp_path / "regions.tsv"), original)


def test_read_regions_workbook_with_title_and_notes_unchanged(tmp_path):
    original = load_atlas("aal90").regions
    with pd.ExcelWriter(path := tmp_path / "regions.xlsx") as book:
        pd.DataFrame({"About": ["made up"]}).to_excel(book, sheet_name="Notes", index=False)
        original.to_excel(book, index=False, startrow=2)
    pd.testing.assert_frame_equal(read_regions(path), original)


@pytest.mark.parametrize("x", ["\u221236.1", "-36,1", "(36.1)"])
def test_read_regions_formatted_coordinates_parsed(tmp_path, x):
    regions = read_content(tmp_path, f"label\tname\tx\tremarks\n-\t\t-\t\n1\t\u7396\u4ea2\u51fb\u6296\t{x}\tchecked\n")
    assert regions.loc[0, ["name", "x"]].tolist() == ["\u7396\u4ea2\u51fb\u6296", -36.1] and "remarks" not in regions


def test_read_regions_extra_column_is_grouping(tmp_path):
    regions = read_content(tmp_path, "label\tname\tBraak stage\n1\ta\t1\n2\tb\t\n3\tc\t5\n")
    assert regions["braak_stage"].tolist() == ["1", "Other", "5"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lists no regions"),
        ("Insula_L\nInsula_R\n", "lists no regions"),
        ("1\n2\n", "no column of names"),
        ("label,name\n1,Insula\n2,insula\n", "names repeat: insula"),
        ("label,name\n1,a\n1,b\n", "labels repeat: 1"),
        ("label,name\n1,a\n2.5,b\n3,c\n", "line 3"),
        ("label,name\n1,a\n#N/A,b\n3,c\n", "line 3"),
        ("label,name\n1,a\n2,\n", "line 3"),
        ("label,name,x\n1,a,3-Feb\n", "x is '3-Feb'"),
        ("<atlas><label>", "not valid XML"),
        (bytes(range(256)) * 3, "is not text"),
        pytest.param("".join(f"{code} r{code}\n" for code in range(1, 5002)), "1 to 5,000", id="many regions"),
        pytest.param("1 a\n" * 1_300_000, "the limit is 5,000,000", id="large file"),
    ],
)
def test_read_regions_invalid_table_rejected_with_file_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as error:
        read_content(tmp_path, content)
    assert "regions.tsv" in str(error.value)


FRAGMENTS = [*'\t\n\r ,;"#<>-.0x\x00\u00b2\u0663', "label", "name", "index", "lobe", "hemi", "1e400", "9" * 30, "'=1"]


@st.composite
def generate_damaged_tables(draw):
    text = draw(st.sampled_from(list(LAYOUTS.values())))
    for _ in range(draw(st.integers(1, 5))):
        index = draw(st.integers(0, len(text)))
        text = text[:index] + draw(st.sampled_from(FRAGMENTS)) + text[index + draw(st.integers(0, 6)) :]
    return text


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    generate_damaged_tables() | st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join) | st.binary(max_size=40)
)
def test_read_regions_damaged_content_valid_table_or_input_error(tmp_path_factory, content):
    try:
        regions = read_content(tmp_path_factory.getbasetemp(), content)
    except InputError as error:
        assert "regions.tsv" in str(error)
    else:
        assert (regions["label"] > 0).all() and (regions["name"] != "").all()
        assert all(regions[column].is_unique for column in ("label", "name", "abbreviation"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.integers(1, 9999), st.sampled_from(["Gyrus", "aire é", "S_oc-temp", "G&S (lat)"]), min_size=1),
    st.sampled_from("\t,;"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([["label", "name"], ["name", "label"]]),
    st.booleans(),
)
def test_read_regions_any_valid_table_round_trips(tmp_path_factory, stems, delimiter, newline, columns, has_header):
    rows = [[code, f"{stem} x{code}"] for code, stem in stems.items()]
    table = pd.DataFrame(rows, columns=["label", "name"])[columns]
    content = table.to_csv(sep=delimiter, lineterminator=newline, header=has_header, index=False)
    regions = read_content(tmp_path_factory.getbasetemp(), content)
    assert regions[["label", "name"]].to_numpy().tolist() == sorted(rows)
