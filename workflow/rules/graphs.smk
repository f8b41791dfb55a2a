"""Discover each graph, compute its evidence and export it."""


rule discover:
    input:
        study=get_discovery_input,
    output:
        graph=paths.GRAPH,
    log:
        get_log("{atlas}/{method}/discover"),
    params:
        python=get_python,
        config=get_discovery_settings,
        version=track_version("discover_graph"),
    resources:
        mem_mb=estimate_cohort_memory,
        runtime=lambda wildcards: estimate_method_minutes(wildcards, 1),
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step discover_graph --study {input.study:q} --graph-file {output.graph:q}"
        " --config={params.config:q} 2>&1 | tee {log:q} >&2"


rule evidence:
    input:
        study=get_study_file,
        graph=paths.GRAPH,
    output:
        evidence=paths.EVIDENCE,
    log:
        get_log("{atlas}/{method}/evidence"),
    params:
        python=get_python,
        label="{atlas}, {method}",
        config=get_evidence_settings,
        connectome=track_connectome,
        version=track_version("compute_evidence"),
    threads: 4
    resources:
        mem_mb=lambda wildcards, threads: (threads + 1) * estimate_cohort_memory(wildcards),
        runtime=lambda wildcards: estimate_method_minutes(wildcards, 50),
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step compute_evidence --study {input.study:q} --graph {input.graph:q}"
        " --evidence-file {output.evidence:q} --threads {threads} --label={params.label:q} --config={params.config:q}"
        " 2>&1 | tee {log:q} >&2"


# A method that only the paper's figures need gets no evidence, and so has fewer output files.
OTHER_METHODS = [method for method in METHODS if method not in PLAN.methods]

for rule_name, methods in (("export", PLAN.methods), ("export_other_method", OTHER_METHODS)):
    if not methods:
        continue

    rule:
        name:
            rule_name
        wildcard_constraints:
            method="|".join(methods),
        input:
            study=get_study_file,
            graph=paths.GRAPH,
            evidence=paths.EVIDENCE,
            pairs=paths.PAIRS,
        output:
            list_export_files(methods[0]),
            result=paths.RESULT,
        log:
            get_log("{atlas}/{method}/export"),
        params:
            python=get_python,
            directory=get_output_directory,
            config=select_settings(seed=True, aggregation=True, input={"synthetic"}),
            version=track_version("export_result", restorable=True),
        resources:
            mem_mb=estimate_cohort_memory,
            runtime=10,
        conda:
            "../envs/analysis.yaml"
        shell:
            "{params.python:q} -m atrophygraph step export_result --study {input.study:q} --graph {input.graph:q}"
            " --evidence {input.evidence:q} --result-file {output.result:q} --directory={params.directory:q}"
            " --config={params.config:q} 2>&1 | tee {log:q} >&2"


rule onset_order:
    """It is the same in every method's result."""
    input:
        result=expand(paths.RESULT, method=PLAN.methods[0], allow_missing=True),
    output:
        table=paths.ONSET_ORDER,
    log:
        get_log("{atlas}/onset_order"),
    params:
        python=get_python,
        version=track_version("write_onset_order", restorable=True),
    resources:
        mem_mb=600,
        runtime=10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step write_onset_order --result {input.result:q}"
        " --table-file {output.table:q} 2>&1 | tee {log:q} >&2"


rule compare_atlases:
    input:
        results=expand(paths.RESULT, atlas=PLAN.atlases, method=PLAN.methods),
    output:
        agreement=paths.ATLAS_AGREEMENT,
    log:
        get_log("compare_atlases"),
    params:
        python=get_python,
        order=[*PLAN.atlases, *PLAN.methods],
        version=track_version("compare_atlases", restorable=True),
    resources:
        mem_mb=600,
        runtime=10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step compare_atlases --results {input.results:q}"
        " --agreement-file {output.agreement:q} 2>&1 | tee {log:q} >&2"


rule score_demo:
    input:
        record=paths.DEMO_RECORD,
        graphs=expand(paths.GRAPH, atlas="aal90", method=PLAN.methods),
    output:
        recovery=paths.RECOVERY,
    log:
        get_log("score_demo"),
    params:
        python=get_python,
        version=track_version("score_demo", restorable=True),
    resources:
        mem_mb=600,
        runtime=10,
    conda:
        "../envs/analysis.yaml"
    shell:
        "{params.python:q} -m atrophygraph step score_demo --record {input.record:q} --graphs {input.graphs:q}"
        " --recovery-file {output.recovery:q} 2>&1 | tee {log:q} >&2"
