"""From scans to graphs, figures and a report. The library does the work; these rules only schedule it."""

from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"
include: "workflow/rules/scans.smk"
include: "workflow/rules/volumes.smk"
include: "workflow/rules/graphs.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/benchmark.smk"
include: "workflow/rules/paper.smk"


rule all:
    default_target: True
    input:
        list_final_outputs(),


onstart:
    SESSION.start()


onsuccess:
    SESSION.finish()


onerror:
    SESSION.fail()
