"""The evidence for a graph, measured on the cohort that gave it, and the analyses that accompany the graph."""

lazy from atrophygraph.evidence.collect import compute_evidence
lazy from atrophygraph.evidence.connectome_matrix import read_connectome
lazy from atrophygraph.evidence.groups import select_groups
lazy from atrophygraph.evidence.onset_order import estimate_onset_order
lazy from atrophygraph.evidence.power import compute_power_table, describe_detectable_effect
lazy from atrophygraph.evidence.replication import replicate_edges
lazy from atrophygraph.evidence.results import Evidence, OnsetOrder
lazy from atrophygraph.evidence.tables import EVIDENCE_TABLES, list_evidence_tables

__all__ = [
    "EVIDENCE_TABLES",
    "Evidence",
    "OnsetOrder",
    "compute_evidence",
    "compute_power_table",
    "describe_detectable_effect",
    "estimate_onset_order",
    "list_evidence_tables",
    "read_connectome",
    "replicate_edges",
    "select_groups",
]
