"""Measure the regions, and select the visits. For a table, planning has already done both."""


rule extract:
    """The shard's name covers its scans, the settings and the code."""
    input:
        scans=ancient(lambda wildcards: PLAN.scan_list_files[wildcards.shard]),
        sources=list_shard_sources,
    output:
        shard=paths.SHARD,
    log:
        get_log("extract/{shard}/{batch}"),
    params:
        python=get_python,
        root=lambda wildcards, output: str(SESSION.root),
        atlases=list_atlas_sources,
        config=select_settings(extraction=True, input={"space"}),
    resources:
        mem_mb=600 + 200 * len(PLAN.atlases),
        runtime=30,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step extract_shard --scans {input.scans:q} --shard-file {output.shard:q}"
        " --root={params.root:q} {params.atlases:q} --config={params.config:q} 2>&1 | tee {log:q} >&2"


rule volumes:
    input:
        scans=get_index_file,
        shards=lambda wildcards: PLAN.shard_files[wildcards.atlas],
    output:
        measurements=paths.MEASUREMENTS,
    log:
        get_log("{atlas}/volumes"),
    params:
        python=get_python,
        atlas=get_atlas_source,
        atlas_digest=track_atlas,
        config=select_settings(extraction=True, input={"space"}),
        version=track_version("join_shards"),
    resources:
        mem_mb=estimate_cohort_memory,
        runtime=10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step join_shards --index {input.scans:q} --shards {input.shards:q}"
        " --measurements-file {output.measurements:q} --atlas={params.atlas:q} --config={params.config:q}"
        " 2>&1 | tee {log:q} >&2"


rule volume_table:
    input:
        measurements=lambda wildcards: PLAN.get_measurement_file(wildcards.atlas),
        scans=paths.SCANS,
    output:
        table=paths.VOLUMES,
    log:
        get_log("{atlas}/volume_table"),
    params:
        python=get_python,
        version=track_version("write_volume_table", restorable=True),
    resources:
        mem_mb=estimate_cohort_memory,
        runtime=10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step write_volume_table --measurements {input.measurements:q}"
        " --table-file {output.table:q} 2>&1 | tee {log:q} >&2"


rule pair:
    input:
        measurements=lambda wildcards: PLAN.get_measurement_file(wildcards.atlas),
    output:
        study=paths.STUDY,
    log:
        get_log("{atlas}/pair"),
    params:
        python=get_python,
        config=select_settings(**execution_plan.PAIRING_SETTINGS),
        version=track_version("prepare_study"),
    resources:
        mem_mb=estimate_cohort_memory,
        runtime=10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step prepare_study --measurements {input.measurements:q}"
        " --study-file {output.study:q} --config={params.config:q} 2>&1 | tee {log:q} >&2"


rule pairing_tables:
    input:
        study=get_study_file,
        volumes=paths.VOLUMES,
    output:
        paths.PAIRS,
        paths.VISITS,
        paths.EXCLUDED,
    log:
        get_log("{atlas}/pairing_tables"),
    params:
        python=get_python,
        directory=get_output_directory,
        version=track_version("write_pairing_tables", restorable=True),
    resources:
        mem_mb=estimate_cohort_memory,
        runtime=10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step write_pairing_tables --study {input.study:q}"
        " --directory={params.directory:q} 2>&1 | tee {log:q} >&2"
