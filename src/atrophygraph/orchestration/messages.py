"""What the main process reports during and after a run."""

import csv
import logging
import math
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any

from atrophygraph.core.errors import PREFIX, format_count
from atrophygraph.io.files import read_json, read_pickle
from atrophygraph.orchestration import paths
from atrophygraph.orchestration.execution_plan import ExecutionPlan

POLL_SECONDS = 2

logger = logging.getLogger(__name__)


def format_results(plan: ExecutionPlan, atlases: Iterable[str]) -> str:
    """Summarize the scans and graphs of `atlases`, with a warning for failed scans."""
    lines = ["", "Synthetic cohort." if plan.config.input.synthetic else ""]
    for atlas in atlases:
        summary = read_pickle(Path(plan.get_study_file(atlas))).pairing.summary
        lines.append(
            f"{atlas}: {format_count(summary['scans_used'], 'scan')} of "
            f"{format_count(summary['subjects_used'], 'subject')} used; "
            f"{summary['scans_excluded']:,} excluded, with reasons in {paths.EXCLUDED.format(atlas=atlas)}"
        )
        if summary["failed"]:
            lines.append(f"  WARNING: {format_count(summary['failed'], 'scan')} unreadable or failing quality checks.")
        for method in plan.methods:
            lines.extend(format_graph_summary(read_json(Path(paths.DETAILS.format(atlas=atlas, method=method)))))
    if plan.is_demo and Path(paths.RECOVERY).exists():
        template = "{method} recovered {recovered} of the {planted} planted edges, with {false} false: F1 {f1}"
        rows = csv.DictReader(Path(paths.RECOVERY).read_text().splitlines(), delimiter="\t")
        lines.extend(template.format(**row) for row in rows)
    return "\n".join([*lines, f"Open {Path(paths.REPORT).absolute()}"])


def format_graph_summary(details: dict[str, Any]) -> list[str]:
    """Return the lines for one method's details.json, with a warning if it failed its negative control."""
    lines = [f"  {details['summary']}"]
    if (details["evidence"] or {}).get("fails_negative_control"):
        lines.append("    WARNING: this method failed its negative control, so these edges may all be false.")
    return lines


def format_job_errors(logs: Iterable[Path]) -> str:
    """Collect the error messages from the `logs` of failed jobs, since Snakemake's own output hides them."""
    texts = (log.read_text(errors="replace") for log in logs if log.exists())
    matches = (re.search(f"^{PREFIX}.*", text, re.MULTILINE | re.DOTALL) for text in texts)
    return "\n" + "".join(dict.fromkeys(match[0] for match in matches if match))


def log_segmentation_progress(records: Sequence[Path], stop: Event) -> None:
    """Log the subject count and the remaining time whenever `records` appear. It works for any executor."""
    start, pending, is_stopped = time.monotonic(), set(records), False
    while pending and not is_stopped:
        is_stopped = stop.wait(POLL_SECONDS)
        with suppress(OSError):
            if finished := {record for record in pending if record.exists()}:
                pending -= finished
                finished_count = len(records) - len(pending)
                minutes = math.ceil((time.monotonic() - start) / finished_count * len(pending) / 60)
                remaining = f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min"
                logger.info("Segmented %d of %d subjects, about %s left.", finished_count, len(records), remaining)
