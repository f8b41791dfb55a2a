import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from atrophygraph.io.files import atomic_write, escape_cell, format_tsv, unescape_cell


def test_atomic_write_failure_keeps_earlier_file(tmp_path):
    (tmp_path / "a.tsv").write_text("earlier")
    with pytest.raises(OSError, match="full"), atomic_write(tmp_path / "a.tsv") as partial:
        partial.write_text("ha")
        raise OSError("full")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.tsv": "earlier"}


@given(st.text(alphabet="'=+-@1.e a"))
def test_escape_cell_any_text_round_trips(text):
    assert unescape_cell(escape_cell(text)) == text
    assert not escape_cell(text).startswith(("=", "+", "@"))


def test_format_tsv_escapes_formulas_but_not_numbers():
    table = pd.DataFrame({"=A1": ["=1+1", "-2+3", "tab\there"], "value": [-1.5, -2e-9, None]})
    read = pd.read_csv(io.StringIO(format_tsv(table)), sep="\t")
    assert read["'=A1"].tolist() == ["'=1+1", "'-2+3", "tab\there"]
    pd.testing.assert_series_equal(read["value"], table["value"])
