"""Causal discovery from one long time series. The cohort workflow does not use it."""

from atrophygraph.discovery.time_series.methods import SERIES_METHODS, discover_series

__all__ = ["SERIES_METHODS", "discover_series"]
