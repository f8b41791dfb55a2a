import pytest

from atrophygraph.core.labels import match_label


@pytest.mark.parametrize(
    ("column", "value", "requested", "expected"),
    [
        ("diagnosis", "EMCI", ["AD", "MCI"], "MCI"),
        ("DX_bl", "Late MCI", ["AD", "mci"], "mci"),
        ("diagnosis", "MCI-nc", ["MCI"], "MCI"),
        ("diagnosis", "early MCI", ["MCI", "EMCI"], "EMCI"),
        ("diagnosis", "MCI", ["EMCI"], None),
        ("diagnosis", "LMCI", ["EMCI"], None),
        ("diagnosis", "non-MCI", ["MCI"], None),
        ("diagnosis", "NL", ["AD", "CN"], "CN"),
        ("diagnosis", "SMC", ["CN", "MCI"], None),
        ("diagnosis", "", ["CN"], None),
        ("site", "NL", ["CN"], None),
        ("field_strength", 3.0, ["1.5", "3T"], "3T"),
    ],
)
def test_match_label_subtype_or_alias_returns_most_specific_label(column, value, requested, expected):
    assert match_label(column, value, requested) == expected
