"""Numbers and dates."""

import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic_tables import assert_index_equals, build_settings, build_study, get_error, read_index, save_table

from atrophygraph.cohort.tables import read_table
from atrophygraph.core.errors import InputError
from atrophygraph.io.dates import parse_dates
from atrophygraph.io.numbers import parse_numbers

STUDY = build_study()


def read_column(tmp_path, cells, other="x", delimiter=";", **overrides):
    rows = "".join(f"s{index}{delimiter}{other}{delimiter}{cell}\n" for index, cell in enumerate(cells))
    return read_table(
        save_table(tmp_path / "t.csv", delimiter.join(["id", "other", "v\n"]) + rows), build_settings(**overrides)
    )


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234.5", "987", "1,234"], {}, [1234.5, 987, 1234]),
        (["1.234,5", "987", "1.234"], {}, [1234.5, 987, 1234]),
        (["1\xa0234,5", "1\u202f234", "1'234.5", "1 234"], {}, [1234.5, 1234, 1234.5, 1234]),
        (["1,234", "0,987"], {}, [1.234, 0.987]),
        (["1.234.567", "987.654"], {}, [1234567, 987654]),
        (["1,234", "2,345"], {"other": "71.5"}, [1234, 2345]),
        (["1,234", "2,345"], {"other": "71,5"}, [1.234, 2.345]),
        (["1,234", "2,345"], {"decimal": ","}, [1.234, 2.345]),
        (["1.234", "987"], {"decimal": ","}, [1234, 987]),
        (["1.234", "2.345"], {"delimiter": ","}, [1.234, 2.345]),
        (["4,5", "4.25"], {}, [4.5, 4.25]),
        (["1.5E+03", "1,5e3", "\u22122", "(2)", "2-", "\uff11\uff12"], {}, [1500, 1500, -2, -2, -2, 12]),
        (["4.5 mL", "4.25ml", "4"], {}, [4.5, 4.25, 4]),
        (["1", "", "NA", "n/a", "NaN", ".", "-", "#N/A", "#DIV/0!", "null", "Inf"], {}, [1] + [np.nan] * 10),
    ],
)
def test_parse_numbers_any_format_returns_values(tmp_path, cells, options, expected):
    np.testing.assert_array_equal(read_column(tmp_path, cells, **options).parse_numbers(["v"])["v"], expected)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1,234", "2,345"], {}, r"line 2 \('1,234'\).*input.decimal"),
        (["1.234", "2.345"], {}, "input.decimal"),
        (["1.234", "987"], {"delimiter": "\t", "other": "1.5"}, "input.decimal"),
        (["4,5", "4.25", "4.125"], {}, r"line 4 \('4.125'\).*input.decimal"),
        (["4.5", "about 4", "1_000", "1.2.3", "<5"], {}, "line 3.*line 4.*line 5.*line 6.*not a number"),
        (["4.5 mL", "4500 mm3"], {}, "line 3.*mixes units"),
    ],
)
def test_parse_numbers_ambiguous_or_invalid_raises(tmp_path, cells, options, message):
    with pytest.raises(InputError, match=message):
        read_column(tmp_path, cells, **options).parse_numbers(["v"])


@given(
    st.lists(st.integers(0, 10**10), min_size=1), st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]), st.integers(0, 4)
)
def test_parse_numbers_any_separators_returns_value_or_flags_ambiguity(integers, separators, decimals):
    numbers = [integer / 10**decimals for integer in integers]
    cells = [f"{number:,.{decimals}f}".translate(str.maketrans(",.", separators)) for number in numbers]
    result = parse_numbers(cells, None, None, ";")
    assert not result.unreadable
    assert all(value == numbers[index] or index in result.ambiguous for index, value in enumerate(result.values))
    assert parse_numbers(cells, separators[1], None, ";").values.tolist() == numbers


FORMATS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%d-%b-%y", "%d%b%Y"]
FORMATS += ["%B %d, %Y", "%A, %d %B %Y", "%Y-%m-%dT23:30:00.5-05:00", "%Y-%m-%d 00:00:00", "%m/%d/%Y 9:05 PM"]
FORMATS += ["%Y-%m-%d_10_15_00.0"]


@pytest.mark.parametrize("date_format", [*FORMATS, "serial", "unpadded"])
def test_read_volumes_any_date_format_returns_same_dates(tmp_path, date_format):
    dates = [datetime.date.fromisoformat(date) for date in STUDY["date"]]
    special = {
        "serial": [(date - datetime.date(1900, 1, 1)).days + 2 for date in dates],
        "unpadded": [f"{date.month}/{date.day}/{date.year % 100}" for date in dates],
    }
    scan_index = read_index(
        save_table(
            tmp_path / "t.csv", STUDY.assign(date=special.get(date_format) or [d.strftime(date_format) for d in dates])
        )
    )
    assert_index_equals(scan_index, STUDY)
    assert set(np.diff(scan_index.scans["days"])[::2]) == {183}


@given(
    st.lists(st.dates(datetime.date(1970, 1, 1), datetime.date(2068, 1, 1)), min_size=1, max_size=5),
    st.sampled_from([*FORMATS, "%y-%m-%d", "%y/%m/%d", "%m/%d/%y"]),
)
def test_parse_dates_any_format_returns_date_or_raises(dates, date_format):
    written = {date.strftime(date_format): date for date in dates}
    try:
        assert parse_dates(written, None, str) == written
    except InputError:
        assert "%b" not in date_format.lower() and not date_format.startswith("%Y")


@pytest.mark.parametrize(
    ("cells", "day_first", "expected"),
    [
        (["02/03/2031", "-4", ""], True, ["2031-03-02", "", ""]),
        (["02/03/2031", "2031-09-21"], False, ["2031-02-03", "2031-09-21"]),
        (["3. März 2031", "3 août 2031", "1901-01-01"], None, ["2031-03-03", "2031-08-03", "1901-01-01"]),
    ],
)
def test_parse_dates_order_or_month_name_returns_iso(tmp_path, cells, day_first, expected):
    assert read_column(tmp_path, cells, day_first=day_first).parse_dates("v").tolist() == expected


@pytest.mark.parametrize(
    ("cells", "day_first", "message"),
    [
        (["02/03/2031", "04/05/2031"], None, r"line 2 \('02/03/2031'\).*input.day_first"),
        (["25/03/2031", "03/25/2031"], None, "line 2.*line 3.*one date is day-first"),
        (["03/25/2031"], True, "at odds with input.day_first"),
        (["2031-03-02", "25/03/2031"], True, "mixes date formats"),
        (["15-02-03", "15-08-04"], None, "year could be first or last"),
        (["2031-02-30", "soon", "183", "2031"], None, "line 2.*line 3.*line 4.*line 5.*not a date"),
    ],
)
def test_parse_dates_ambiguous_or_invalid_raises(tmp_path, cells, day_first, message):
    with pytest.raises(InputError, match=message):
        read_column(tmp_path, cells, day_first=day_first).parse_dates("v")


def test_read_volumes_several_invalid_cells_lists_all(tmp_path):
    table = STUDY.astype(str)
    table.loc[0, "date"], table.loc[1, "age"], table.loc[2, "A"], table.loc[3, "B"] = "soon", "old", "big", "small"
    message = get_error(save_table(tmp_path / "t.csv", table))
    for location in (
        "'date', line 2 ('soon')",
        "'age', line 3 ('old')",
        "'A', line 4 ('big')",
        "'B', line 5 ('small')",
    ):
        assert f"t.csv, column {location}" in message


@pytest.mark.parametrize("date_format", ["%y.%m.%d", "%y-%m-%d", "%y/%m/%d", "%y-%b-%d", "%d.%m.%y", "%d/%m/%y"])
def test_parse_dates_two_digit_year_finds_its_position(date_format):
    dates = [datetime.date(2021, 1, 1) + datetime.timedelta(days) for days in range(0, 900, 7)]
    expected = {date.strftime(date_format): date for date in dates}
    assert parse_dates(expected, None, str) == expected


def test_parse_dates_few_two_digit_years_names_both_readings():
    cells = ["21.10.01", "22.04.02"]
    with pytest.raises(InputError, match="2021-10-01 or 2001-10-21"):
        parse_dates(cells, None, str)
    assert parse_dates(cells, True, str)["21.10.01"] == datetime.date(2001, 10, 21)
