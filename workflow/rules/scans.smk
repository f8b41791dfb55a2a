"""List the scans, and segment those that are raw T1."""

if PLAN.is_demo:

    rule write_demo:
        input:
            get_demo_input,
        output:
            record=paths.DEMO_RECORD,
        log:
            get_log("write_demo"),
        params:
            python=get_python,
            directory=lambda wildcards, output: str(SESSION.root / paths.DEMO_DIRECTORY),
            config=select_settings(demo=True),
            version=track_version("write_demo"),
        resources:
            mem_mb=800,
            runtime=10,
        conda:
            "../envs/analysis.yaml"
        shell:
            "{params.python:q} -m atrophygraph step write_demo --record-file {output.record:q}"
            " --directory={params.directory:q} --config={params.config:q} 2>&1 | tee {log:q} >&2"

    rule find_scans:
        input:
            paths.DEMO_RECORD,
        output:
            paths.DEMO_INDEX,
        log:
            get_log("find_scans"),
        params:
            python=get_python,
            config=select_settings(input=True, covariates=True, pairing={"keep"}, evidence={"compare"}),
            edits=PLAN.input_digest,
            version=track_version("index_demo"),
        resources:
            mem_mb=estimate_cohort_memory,
            runtime=10,
        conda:
            "../envs/analysis.yaml"
        shell:
            "{params.python:q} -m atrophygraph step index_demo --index-file {output:q} --config={params.config:q}"
            " 2>&1 | tee {log:q} >&2"


rule scan_table:
    input:
        get_index_file,
    output:
        table=paths.SCANS,
    log:
        get_log("scan_table"),
    params:
        python=get_python,
        version=track_version("write_scan_table", restorable=True),
    resources:
        mem_mb=estimate_cohort_memory,
        runtime=10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step write_scan_table --index {input:q} --table-file {output.table:q}"
        " 2>&1 | tee {log:q} >&2"


rule segment:
    """The digest in the output's name covers the subject's scans, the settings and the code."""
    input:
        scans=ancient(lambda wildcards: PLAN.subject_jobs[wildcards.subject].scans_file),
    output:
        record=paths.SEGMENTATION,
    log:
        get_log("segment/{subject}/{digest}"),
    params:
        python=get_python,
        config=select_settings(segmentation=True),
    threads: 1
    resources:
        mem_mb=lambda wildcards: 2000 + 200 * count_t1_scans(wildcards),
        runtime=lambda wildcards: 10 + 3 * count_t1_scans(wildcards),
    conda:
        "../envs/segmentation.yaml"
    shell:
        "{params.python:q} -m atrophygraph step segment_subject --scans {input.scans:q}"
        " --record-file {output.record:q} --threads {threads} --config={params.config:q} 2>&1 | tee {log:q} >&2"
