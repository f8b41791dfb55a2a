"""The paper's other figures: 5, 6 and 9 from its simulation, and 10 to 12 from the configured cohort."""


rule paper_scores:
    input:
        get_metadata_marker,
    output:
        scores=paths.PAPER_SHARD,
    log:
        get_log("paper/{size}-{method}"),
    params:
        python=get_python,
        version=track_version("score_paper_method"),
    resources:
        mem_mb=1000,
        runtime=lambda wildcards: 120 if wildcards.size == "full" else 10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step score_paper_method --method {wildcards.method}"
        " --size {wildcards.size} --scores-file {output.scores:q} 2>&1 | tee {log:q} >&2"


rule paper_figures:
    input:
        scores=expand(paths.PAPER_SHARD, size=SETTINGS.benchmark.paper, method=METHODS),
    output:
        table=paths.PAPER_SCORES,
        figures=expand(
            paths.PAPER_FIGURE, figure=["figure5", "figure6", "figure9"], suffix=SETTINGS.figures.formats
        ),
    log:
        get_log("paper/figures"),
    params:
        python=get_python,
        config=select_settings(figures=True),
        version=track_version("draw_paper_figures"),
    resources:
        mem_mb=1000,
        runtime=10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step draw_paper_figures --scores {input.scores:q}"
        " --table-file {output.table:q} --config={params.config:q} 2>&1 | tee {log:q} >&2"


rule paper:
    input:
        rules.paper_figures.output,
        expand(list_figure_files(paths.FIGURE), atlas=PLAN.atlases, figure=["figure10", "figure11", "figure12"]),
