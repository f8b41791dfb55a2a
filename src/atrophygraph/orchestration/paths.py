"""The workflow's paths, relative to its output directory. The fields in braces are Snakemake wildcards."""

from pathlib import Path

lazy from atrophygraph.core.settings import Config

RESULTS = "results"
PRIVATE = "private"
RESERVED_ATLAS_NAMES = ("benchmark", "demo", "earlier", "logs", "paper", "private", "t1", "work")

REPORT = "results/report.html"
PROVENANCE = "results/provenance.json"
RECOVERY = "results/demo_recovery.tsv"
ATLAS_AGREEMENT = "results/atlas_agreement.tsv"
METHOD_DIRECTORY = "results/{atlas}/{method}"
DETAILS = "results/{atlas}/{method}/details.json"
ONSET_ORDER = "results/{atlas}/onset_order.tsv"
FIGURE = "results/{atlas}/figures/{figure}"
BENCHMARK = "results/benchmark/accuracy.tsv"
PAPER_SCORES = "results/paper/scores.tsv"
PAPER_FIGURE = "results/paper/{figure}.{suffix}"

GITIGNORE = "private/.gitignore"
QUALITY_PAGE = "private/quality.html"
SCANS = "private/scans.tsv"
VOLUMES = "private/{atlas}/volumes.tsv"
PAIRS = "private/{atlas}/pairs.tsv"
VISITS = "private/{atlas}/visits.tsv"
EXCLUDED = "private/{atlas}/excluded.tsv"
DEMO_DIRECTORY = "private/demo/download"
DEMO_RECORD = "private/demo/planted.json"
SEGMENTATION = "private/t1/{subject}/result-{digest}.json"
EARLIER = "private/earlier"
LOGS = "private/logs"

# Intermediate values. A new release recomputes them, so they have no stable format.
WORK = "private/work"
DEMO_INDEX = "private/work/cohort.pkl"
SHARDS = "private/work/shards"
SHARD = "private/work/shards/{shard}/{batch}.pkl"
MEASUREMENTS = "private/work/atlases/{atlas}/measured.pkl"
STUDY = "private/work/atlases/{atlas}/paired.pkl"
GRAPH = "private/work/atlases/{atlas}/{method}/graph.pkl"
EVIDENCE = "private/work/atlases/{atlas}/{method}/evidence.pkl"
RESULT = "private/work/atlases/{atlas}/{method}/result.pkl"
BENCHMARK_SHARD = "private/work/benchmark/{first_seed}-{last_seed}.pkl"
PAPER_SHARD = "private/work/paper/{size}-{method}.pkl"

# Written outside any job.
STATE = ".snakemake/atrophygraph"
PLAN = ".snakemake/atrophygraph/plan.pkl"
PLANNED_INPUT = ".snakemake/atrophygraph/inputs/{digest}.pkl"
METADATA_MARKER = ".snakemake/atrophygraph/records"
STUDY_DIGEST = ".snakemake/atrophygraph/study"
JOURNAL = ".snakemake/atrophygraph/journal"
RESTORE_TOKEN = ".snakemake/atrophygraph/restored"


def list_input_paths(config: Config) -> list[Path]:
    """Return every file or directory that a study reads."""
    source = config.input
    atlases = [path for path in map(Path, config.atlases or ()) if path.is_absolute()]
    candidates = (source.path, *source.metadata, source.dictionary, config.evidence.connectome, *atlases)
    return [path for path in candidates if path]
