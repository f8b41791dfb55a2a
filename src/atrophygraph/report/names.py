"""The names of output files, methods and columns. Cheap to import, so the workflow can read it while planning."""

EXPORT_FILES = (
    "edges.tsv",
    "meta_edges.tsv",
    "severity_edges.tsv",
    "nodes.tsv",
    "adjacency.tsv",
    "graph.graphml",
    "graph.gexf",
    "graph.dot",
    "cytoscape.json",
    "brainnet.node",
    "brainnet.edge",
    "edges.tex",
    "conventions.txt",
)

KIND_DESCRIPTIONS = {
    "directed": "Cause to effect",
    "partial": "Cause or latent confounder",
    "undirected": "Direction unknown",
    "bidirected": "Latent confounder",
}
_METHOD_TITLES = {
    "proxy": "Proxy method",
    "proxy-published": "Proxy method, as published",
    "dynotears": "Dynotears",
    "svar-fci": "SVAR-FCI",
    "ng-em": "NG-EM",
    "pc-gce": "PC-GCE",
    "granger": "Granger",
    "temporal-pc": "Temporal PC",
    "var-lingam": "VAR-LiNGAM",
    "mvpc": "MVPC",
}
_COLUMN_TITLES = {
    "ci_low": "95% CI from",
    "ci_high": "95% CI to",
    "percent_ci_low": "95% CI from",
    "percent_ci_high": "95% CI to",
    "q_value": "q-value",
    "p_value": "p-value",
    "effect_percent_per_year": "Effect",
    "z": "z",
    "f1": "F1",
    "rule": "Decided by",
    "count": "Region edges",
    "swapped_share": "Found in the negative control",
    "interval_days": "Days",
    "followup": "Follow-up",
    "jaccard": "Overlap (Jaccard)",
    "order_tau": "Order (Kendall's tau)",
}


def get_method_title(method: str) -> str:
    """Return a method's name as a paper would print it. Any other text comes back as it is."""
    return _METHOD_TITLES.get(method, method)


def get_column_title(name: str) -> str:
    """Return the heading of a column, for a reader."""
    title = name.replace("_", " ") if name.isidentifier() else name
    return _COLUMN_TITLES.get(name, title[:1].upper() + title[1:])
