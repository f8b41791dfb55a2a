"""Draw the figures, and write the report, the private quality page and the provenance record."""


rule draw:
    input:
        results=list_figure_inputs,
    output:
        list_figure_files(paths.FIGURE),
    log:
        get_log("{atlas}/{figure}"),
    params:
        python=get_python,
        directory=get_output_directory,
        atlas=get_atlas_source,
        methods=lambda wildcards: report.FIGURES[wildcards.figure].select_methods(PLAN.methods),
        atlas_digest=track_atlas,
        config=select_settings(figures=True),
        version=track_version("draw_figure", restorable=True),
    resources:
        mem_mb=1000,
        runtime=10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step draw_figure --results {input.results:q} --figure {wildcards.figure}"
        " --directory={params.directory:q} --atlas={params.atlas:q} --config={params.config:q} 2>&1 | tee {log:q} >&2"


rule report:
    input:
        **SESSION.get_report_inputs(PLAN.atlases),
        recovery=[paths.RECOVERY] if IS_SCORED_DEMO else [],
        agreement=[paths.ATLAS_AGREEMENT] if len(PLAN.atlases) > 1 else [],
    output:
        report=paths.REPORT,
        quality=paths.QUALITY_PAGE,
        provenance=paths.PROVENANCE,
    log:
        get_log("report"),
    params:
        python=get_python,
        atlases=list_atlas_sources,
        atlas_digests=list(PLAN.atlas_digests.values()),
        libraries=lambda wildcards: compute_digest(get_library_versions()),
        settings=get_report_settings,
        version=track_version("write_report", restorable=True),
    resources:
        mem_mb=lambda wildcards: 400 + estimate_cohort_memory(wildcards),
        runtime=20,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step write_report --measurements {input.measurements:q}"
        " --studies {input.studies:q} --results {input.results:q} --recovery {input.recovery:q}"
        " --agreement {input.agreement:q} --report-file {output.report:q} --quality-file {output.quality:q}"
        " --provenance-file {output.provenance:q} {params.atlases:q} --settings={params.settings:q}"
        " 2>&1 | tee {log:q} >&2"
