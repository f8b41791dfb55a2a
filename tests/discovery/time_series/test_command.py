import numpy as np
import pandas as pd
import pytest
from processes import CHAIN, simulate_series

import atrophygraph
from atrophygraph.cli import main

TABLE = pd.DataFrame(simulate_series(CHAIN, np.random.default_rng(0).laplace(size=(400, 3))) + 20, columns=list("abc"))
MONTHS, HOURS = (pd.date_range("1986-01-01", periods=300, freq=step) for step in ("MS", "h"))


def run_command(table, directory, method="granger", **csv_options):
    table.to_csv(directory / "series.csv", **{"index": False, **csv_options})
    return main(["discover-series", str(directory / "series.csv"), "--method", method, "--out", str(directory / "out")])


@pytest.mark.parametrize(
    ("table", "csv_options"),
    [
        (TABLE, {"index": True}),
        (TABLE, {"sep": ";", "decimal": ","}),
        (TABLE.assign(date=MONTHS.strftime("%d %b %Y"))[::-1], {}),
        (TABLE.assign(date=MONTHS.strftime("%Y-%m"))[::-1], {}),
        (TABLE.assign(month=MONTHS.strftime("%Y-%m"))[::-1], {}),
        (TABLE.assign(date=HOURS)[::-1], {}),
        (TABLE.assign(subject="s1", time=HOURS)[::-1], {}),
    ],
)
def test_series_command_csv_variants_match_api(table, csv_options, tmp_path):
    assert run_command(table, tmp_path, **csv_options) == 0
    edges = pd.read_csv(tmp_path / "out" / "edges.tsv", sep="\t")
    pd.testing.assert_frame_equal(edges, atrophygraph.discover_series(TABLE, method="granger").edges, check_dtype=False)


@pytest.mark.parametrize("method", ["aggregated", "hidden-var", "pnl"])
def test_series_command_paired_visits_reports_error(method, tmp_path, capsys):
    visits = TABLE.assign(subject=np.arange(300) // 2, visit=["bl", "m06"] * 150)
    assert run_command(visits, tmp_path, method) != 0
    assert "150 subjects" in capsys.readouterr().err
    with pytest.raises(ValueError, match="not two visits"):
        atrophygraph.discover(TABLE, TABLE[::-1], method=method)
