"""Measure each rule's peak memory and CPU time, beside what it requests.

    python benchmarks/rules.py [--config study.yaml]

It takes the jobs from a dry run, of the demo by default, and runs them one by one in a temporary directory.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

JOB_PATTERN = re.compile(
    r"^rule (?P<rule>\w+):\n(?:    .*\n)*?    log: (?P<log>.*)\n(?:    .*\n)*?    resources: (?P<resources>.*)\n"
    r"\s*Shell command: (?P<command>.*)",
    re.MULTILINE,
)
RSS_UNITS_PER_MB = 1024**2 if sys.platform == "darwin" else 1024


def measure_job(job: re.Match[str], directory: Path) -> dict[str, object]:
    """Run one job's shell command, and return its requests and its usage."""
    (directory / job["log"]).parent.mkdir(parents=True, exist_ok=True)
    process = subprocess.Popen(["bash", "-o", "pipefail", "-c", job["command"]], cwd=directory)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"rule {job['rule']} failed")
    requests = dict(re.findall(r"(\w+)=(\d+)", job["resources"]))
    return {
        "rule": job["rule"],
        "peak_mb": usage.ru_maxrss / RSS_UNITS_PER_MB,
        "requested_mb": int(requests["mem_mb"]),
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "requested_minutes": int(requests["runtime"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--config", metavar="FILE")
    study_file = parser.parse_args().config
    with tempfile.TemporaryDirectory() as directory:
        arguments = ["run", "--out", directory, "--cores", "1", *(["--config", study_file] if study_file else [])]
        dry_run = subprocess.check_output([sys.executable, "-m", "atrophygraph", *arguments, "-n", "-p"], text=True)
        jobs = pd.DataFrame(measure_job(job, Path(directory)) for job in JOB_PATTERN.finditer(dry_run))
    print("The largest of each rule's jobs:", jobs.groupby("rule", sort=False).max().round(1).to_string(), sep="\n")


if __name__ == "__main__":
    main()
