"""Report progress on standard error: tqdm for long loops, and the package's log."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy from tqdm import tqdm

DELAY_SECONDS = 2
LOG_INTERVAL_SECONDS = 10


class Progress:
    """A callback `(label, completed_count, total_count)`. A new total, or a count that restarts, opens a new bar.

    On a terminal the bar is redrawn in place. Elsewhere, as in a job's log, each update is a line.
    """

    def __init__(self, prefix: str = "") -> None:
        self.prefix = f"{prefix}: " if prefix else ""
        self.bar: tqdm | None = None

    def __call__(self, label: str, completed_count: int, total_count: int) -> None:
        if self.bar is None or self.bar.total != total_count or completed_count < self.bar.n:
            self.bar = _open_bar(total_count)
        self.bar.set_description(self.prefix + label, refresh=False)
        self.bar.update(completed_count - self.bar.n)
        if completed_count >= total_count:
            self.bar.close()
            self.bar = None


def _open_bar(total_count: int) -> tqdm:
    if sys.stderr.isatty():
        return tqdm(total=total_count, delay=DELAY_SECONDS, leave=False)
    line = "{desc}{n:,} of {total:,}, {remaining} left\n"
    return tqdm(total=total_count, delay=LOG_INTERVAL_SECONDS, mininterval=LOG_INTERVAL_SECONDS, bar_format=line)


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Show the package's log records from INFO upwards on standard error, with a prefix on warnings."""
    logger, handler = logging.getLogger("atrophygraph"), logging.StreamHandler()
    handler.addFilter(_add_prefix)
    handler.setFormatter(logging.Formatter("%(prefix)s%(message)s"))
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def _add_prefix(record: logging.LogRecord) -> bool:
    record.prefix = "warning: " if record.levelno == logging.WARNING else ""
    return True
