"""The target `benchmark`: the default method's accuracy on simulations. Each job takes a few seeds."""

from itertools import batched

from atrophygraph.benchmark.scenarios import FIRST_SEED

SEEDS_PER_JOB = 5
SEED_BATCHES = list(batched(range(FIRST_SEED, FIRST_SEED + SETTINGS.benchmark.seeds), SEEDS_PER_JOB))


rule benchmark_seeds:
    input:
        get_metadata_marker,
    output:
        scores=paths.BENCHMARK_SHARD,
    log:
        get_log("benchmark/{first_seed}-{last_seed}"),
    params:
        python=get_python,
        version=track_version("score_benchmark_seeds"),
    resources:
        mem_mb=2500,
        runtime=60,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step score_benchmark_seeds --first-seed {wildcards.first_seed}"
        " --last-seed {wildcards.last_seed} --scores-file {output.scores:q} 2>&1 | tee {log:q} >&2"


rule benchmark:
    input:
        scores=[paths.BENCHMARK_SHARD.format(first_seed=seeds[0], last_seed=seeds[-1]) for seeds in SEED_BATCHES],
    output:
        table=paths.BENCHMARK,
    log:
        get_log("benchmark/table"),
    params:
        python=get_python,
        version=track_version("tabulate_benchmark"),
    resources:
        mem_mb=600,
        runtime=10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step tabulate_benchmark --scores {input.scores:q}"
        " --table-file {output.table:q} 2>&1 | tee {log:q} >&2"
