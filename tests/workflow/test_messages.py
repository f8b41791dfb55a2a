import pytest

from atrophygraph.orchestration.messages import format_graph_summary


@pytest.mark.parametrize(
    ("evidence", "has_warning"),
    [(None, False), ({"fails_negative_control": False}, False), ({"fails_negative_control": True}, True)],
)
def test_format_graph_summary_warns_only_of_failed_negative_control(evidence, has_warning):
    text = "\n".join(format_graph_summary({"summary": "Dynotears: 27 edges", "evidence": evidence}))
    assert "27 edges" in text
    assert ("failed its negative control" in text) == has_warning
