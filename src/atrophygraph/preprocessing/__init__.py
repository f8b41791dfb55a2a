"""Select each subject's usable visits, and give a reason for every scan that is left out."""

from atrophygraph.preprocessing.scan_qc import validate_modulation
from atrophygraph.preprocessing.selection import (
    VisitPlan,
    VisitSelection,
    plan_visits,
    select_visits,
    validate_scan_index,
)
from atrophygraph.preprocessing.summary import format_summary

__all__ = [
    "VisitPlan",
    "VisitSelection",
    "format_summary",
    "plan_visits",
    "select_visits",
    "validate_modulation",
    "validate_scan_index",
]
