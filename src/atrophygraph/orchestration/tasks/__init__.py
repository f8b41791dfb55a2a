"""One function per workflow rule: it reads its input files, calls a stage and writes its output files."""

lazy from atrophygraph.orchestration.tasks.benchmarks import (
    draw_paper_figures,
    score_benchmark_seeds,
    score_paper_method,
    tabulate_benchmark,
)
lazy from atrophygraph.orchestration.tasks.graphs import (
    compare_atlases,
    compute_evidence,
    discover_graph,
    export_result,
    score_demo,
    write_onset_order,
)
lazy from atrophygraph.orchestration.tasks.images import (
    extract_shard,
    index_demo,
    join_shards,
    segment_subject,
    write_demo,
)
lazy from atrophygraph.orchestration.tasks.presentation import draw_figure, write_report
lazy from atrophygraph.orchestration.tasks.tables import (
    prepare_study,
    write_pairing_tables,
    write_scan_table,
    write_volume_table,
)

__all__ = [
    "compare_atlases",
    "compute_evidence",
    "discover_graph",
    "draw_figure",
    "draw_paper_figures",
    "export_result",
    "extract_shard",
    "index_demo",
    "join_shards",
    "prepare_study",
    "score_benchmark_seeds",
    "score_demo",
    "score_paper_method",
    "segment_subject",
    "tabulate_benchmark",
    "write_demo",
    "write_onset_order",
    "write_pairing_tables",
    "write_report",
    "write_scan_table",
    "write_volume_table",
]
