"""Allow one run at a time in an output directory. The locks end with their process, however it ends."""

import fcntl
import logging
import os
from contextlib import suppress
from pathlib import Path

from atrophygraph.core.errors import InputError
from atrophygraph.orchestration import paths

logger = logging.getLogger(__name__)


def acquire_run_lock() -> bool:
    """Lock the working directory, and wait for the jobs of a killed run. Return False if it supports no locks."""
    Path(paths.STATE).mkdir(parents=True, exist_ok=True)
    try:
        _acquire_lock("run", fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"{Path.cwd()}: another run is using this directory. Wait for it, or use another.") from None
    except OSError:
        return False
    try:
        os.close(_acquire_lock("jobs", fcntl.LOCK_EX | fcntl.LOCK_NB))
    except BlockingIOError:
        logger.info("Waiting for the jobs of an interrupted run to end.")
        os.close(_acquire_lock("jobs", fcntl.LOCK_EX))
    return True


def acquire_job_lock() -> None:
    """Make a later run wait for this process, should its own run be killed."""
    with suppress(OSError):
        _acquire_lock("jobs", fcntl.LOCK_SH)


def _acquire_lock(name: str, operation: int) -> int:
    descriptor = os.open(Path(paths.STATE, f"{name}.lock"), os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, operation)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
