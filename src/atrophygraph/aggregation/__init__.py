"""Aggregate a region graph into a meta-region graph, with its sources, order and agreement."""

from atrophygraph.aggregation.compare import MetaComparison, compare_meta_graphs
from atrophygraph.aggregation.reference import resolve_reference_order
from atrophygraph.aggregation.summary import aggregate_graph

__all__ = ["MetaComparison", "aggregate_graph", "compare_meta_graphs", "resolve_reference_order"]
