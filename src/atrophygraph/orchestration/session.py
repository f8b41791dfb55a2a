"""Connect one Snakemake workflow to its plan and to the manifests of its output directory."""

import logging
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Any

from snakemake.settings.enums import RerunTrigger

from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError, format_error, format_list
from atrophygraph.core.progress import log_to_stderr
from atrophygraph.core.provenance import compute_digest
from atrophygraph.core.settings import Config
from atrophygraph.io.files import read_json, read_pickle, write_pickle, write_text
from atrophygraph.io.manifest import validate_outside_inputs
from atrophygraph.io.output_guards import validate_outside_results
from atrophygraph.orchestration import messages, paths, tasks
from atrophygraph.orchestration.execution_plan import ExecutionPlan, build_plan, resolve_demo_settings
from atrophygraph.orchestration.locking import acquire_run_lock
from atrophygraph.orchestration.output_manifest import RunOutputs, journal_writes, read_restore_token
from atrophygraph.report.provenance import redact_settings
lazy from atrophygraph.segmentation import list_output_files

STEP_COMMAND = "-m atrophygraph step"

logger = logging.getLogger(__name__)
_sessions: dict[tuple[int, Path, str], Session] = {}


def open_session(workflow: Any, config: dict[str, Any]) -> Session:
    """Return the session of `workflow`. Snakemake parses a module once per `use rule`, and it is planned only once."""
    root = Path(workflow.modifier.path_modifier.replace_prefix(f"{paths.RESULTS}/")).parent
    key = (id(workflow), root, compute_digest(config))
    if key not in _sessions:
        _sessions[key] = Session(workflow, config, root)
    return _sessions[key]


class Session:
    """One run. `root` is the output directory: the working directory, or the `prefix` of a Snakemake module."""

    def __init__(self, workflow: Any, config: dict[str, Any], root: Path) -> None:
        self.workflow, self.root = workflow, root
        self.is_module = not workflow.modifier.is_main_snakefile()
        self.is_prepared = False
        self.stop_progress, self.progress_thread = Event(), Thread()
        with _report_errors():
            if workflow.is_main_process:
                self.settings = resolve_demo_settings(self._load_settings(config))
                self.plan = self._build_plan()
            else:  # a cluster job parses the Snakefile again, and must not index the input again
                self.settings, self.plan = read_pickle(root / paths.PLAN)
            with chdir(root):
                self.restore_token = read_restore_token()

    def _load_settings(self, config: dict[str, Any]) -> Config:
        """Validate `config`. Study files are parsed again, to keep `010` as text and to resolve relative paths."""
        command_line = self.workflow.config_settings
        if config == command_line.overwrite_config:
            return load_config(*self.workflow.overwrite_configfiles, **command_line.config)
        return load_config(**config)

    def _build_plan(self) -> ExecutionPlan:
        validate_outside_inputs([self.root.absolute()], paths.list_input_paths(self.settings))
        validate_outside_results(self.root.absolute())
        is_dry_run = self.workflow.output_settings.dryrun
        self.root.mkdir(parents=True, exist_ok=True)
        with chdir(self.root):
            if not is_dry_run and acquire_run_lock():
                self._recover_from_kill()
            for file, text in ((".snakemake/.gitignore", "*\n"), (paths.METADATA_MARKER, "")):
                if not Path(file).exists():
                    write_text(Path(file), text)
            plan = build_plan(self.settings)
            if not is_dry_run:
                write_pickle(Path(paths.PLAN), (self.settings, plan))
        return plan

    def _recover_from_kill(self) -> None:
        """Clear what outlives a killed run: Snakemake's own lock, and reservations that no handler has resolved."""
        if not self.is_module:
            shutil.rmtree(".snakemake/locks", ignore_errors=True)
        RunOutputs().recover_from_kill()

    def prepare_dag(self) -> None:
        """Adjust what Snakemake sets only after parsing. The input functions of the first rules call this."""
        if self.is_prepared or not self.workflow.is_main_process:
            return
        self.is_prepared = True
        dag_settings, required = self.workflow.dag_settings, {RerunTrigger.PARAMS, RerunTrigger.INPUT}
        with _report_errors():
            if self.is_module and not required <= dag_settings.rerun_triggers:
                raise InputError("a changed setting would rerun nothing. Add params and input to --rerun-triggers.")
            if self.workflow.execution_settings and self.workflow.execution_settings.no_hooks:
                raise InputError("--no-hooks would let the workflow overwrite files that it did not write. Remove it.")
        dag_settings.rerun_triggers = frozenset({*dag_settings.rerun_triggers, *required})
        if self.is_module:  # Snakemake runs the handlers of the main Snakefile only
            for name, handler in (("_onstart", self.start), ("_onsuccess", self.finish), ("_onerror", self.fail)):
                setattr(self.workflow, name, partial(_call_handlers, handler, getattr(self.workflow, name)))

    def validate_demo_directory(self) -> None:
        """Refuse to plan the demo over the output of a real study."""
        with _report_errors(), chdir(self.root):
            if self.workflow.is_main_process and _holds_real_study():
                raise InputError(
                    f"{Path.cwd()}: holds the results of a study, and without input.path the demo would replace them. "
                    "Give the study file with --config (--configfile for snakemake), or choose another directory."
                )

    def validate_discovery(self) -> None:
        """Refuse to plan a graph where preflight found that no atlas can give one."""
        if self.plan.discovery_error:
            sys.exit(format_error(InputError(self.plan.discovery_error)))

    def start(self) -> None:
        """Validate and reserve the files of the jobs that will run."""
        jobs = [job for job in self._list_jobs() if self.workflow.dag.needrun(job)]
        files = self._list_files(jobs)
        subject_jobs = [job for job in self.plan.subject_jobs.values() if job.record in files]
        directories = {str(Path(job.record).parent) for job in subject_jobs}
        for job in subject_jobs:
            t1_paths = [*map(Path, job.t1_paths.values())]
            files.update(map(str, list_output_files(t1_paths, Path(job.record).parent, [*job.t1_paths])))
        if paths.DEMO_RECORD in files:
            directories.add(paths.DEMO_DIRECTORY)
            files.update(self.plan.demo_files)
        with _report_errors(), chdir(self.root):
            self.outputs = RunOutputs()
            self.outputs.begin(files, paths.list_input_paths(self.settings), directories)
        records = [(self.root / job.record).absolute() for job in subject_jobs]
        self.progress_thread = Thread(target=_watch_segmentation, args=(records, self.stop_progress), daemon=True)
        self.progress_thread.start()

    def finish(self) -> None:
        """Commit a successful run."""
        self._stop_progress()
        with _report_errors(), chdir(self.root):
            files = self._list_files(self._list_jobs())
            self._commit(files, is_complete=paths.REPORT in files)
            if paths.REPORT in files:
                self._remove_obsolete_intermediates()
                logger.info("%s", messages.format_results(self.plan, self.plan.atlases))

    def fail(self) -> None:
        """Keep the results of the atlases that finished, if only other atlases failed. Else restore the earlier run."""
        self._stop_progress()
        dag, jobs = self.workflow.dag, self._list_jobs()
        failed_jobs = [job for job in jobs if job in self.workflow.scheduler.failed]
        errors = messages.format_job_errors(Path(log) for job in failed_jobs for log in job.log)
        unfinished_jobs = {job for job in jobs if dag.needrun(job) and not dag.finished(job)}
        failed, unfinished = _get_atlases(failed_jobs), _get_atlases(unfinished_jobs)
        finished = [atlas for atlas in self.plan.atlases if atlas in _get_atlases(jobs) - unfinished]
        with _report_errors(), journal_writes():
            if finished and failed and None not in failed and unfinished <= {*failed, None}:
                files = self._list_files(job for job in jobs if job not in unfinished_jobs)
                self._commit_atlases(finished, files, has_report=paths.REPORT in self._list_files(jobs))
                errors += (
                    f"No complete results for {format_list(sorted(map(str, failed)))}; the other atlases finished."
                )
            else:
                with chdir(self.root):
                    if self.outputs.restore():
                        logger.info("\nThe run did not finish, so results/ still holds those of the run before.")
            logger.error("%s", errors)

    def get_report_inputs(self, atlases: Sequence[str]) -> dict[str, list[str]]:
        return {
            "measurements": [self.plan.get_measurement_file(atlas) for atlas in atlases],
            "studies": [self.plan.get_study_file(atlas) for atlas in atlases],
            "results": [
                paths.RESULT.format(atlas=atlas, method=each) for atlas in atlases for each in self.plan.methods
            ],
        }

    def _commit_atlases(self, atlases: list[str], files: set[str], *, has_report: bool) -> None:
        if has_report:  # its job needs every atlas, so Snakemake has not run it
            tasks.write_report(
                **{key: [self.root / file for file in each] for key, each in self.get_report_inputs(atlases).items()},
                recovery=[self.root / file for file in files & {paths.RECOVERY}],
                agreement=[],
                report_file=self.root / paths.REPORT,
                quality_file=self.root / paths.QUALITY_PAGE,
                provenance_file=self.root / paths.PROVENANCE,
                atlases=[self.plan.atlas_sources[atlas] for atlas in atlases],
                settings=redact_settings(self.settings),
            )
            files |= {paths.REPORT, paths.QUALITY_PAGE, paths.PROVENANCE}
        with chdir(self.root):
            self._commit(files, is_complete=True)
            if has_report:
                logger.info("%s", messages.format_results(self.plan, atlases))

    def _commit(self, files: set[str], *, is_complete: bool) -> None:
        if archive := self.outputs.commit(self.plan.compute_study_digest(), files, is_complete=is_complete):
            logger.info("The results of the earlier cohort or settings are kept in %s.", archive)

    def _remove_obsolete_intermediates(self) -> None:
        shard_files = [file for file in self.outputs.list_files() if file.startswith(f"{paths.SHARDS}/")]
        self.outputs.remove(file for file in shard_files if Path(file).parent.name not in self.plan.shards)
        for file in set(Path(paths.PLANNED_INPUT).parent.iterdir()) - set(map(Path, self.plan.list_planned_inputs())):
            file.unlink()

    def _stop_progress(self) -> None:
        self.stop_progress.set()
        self.progress_thread.join()

    def _list_jobs(self) -> list[Any]:
        """Return this session's jobs: a module shares the DAG with other rules, and with its other instances."""
        jobs = [job for job in self.workflow.dag.jobs if STEP_COMMAND in (job.rule.shellcmd or "")]
        return [job for job in jobs if Path(job.log[0]).is_relative_to(self.root / paths.LOGS)]

    def _list_files(self, jobs: Iterable[Any]) -> set[str]:
        return {str(Path(file).relative_to(self.root)) for job in jobs for file in (*job.output, *job.log)}


@contextmanager
def _report_errors() -> Iterator[None]:
    """Show the package's log, and exit with a message instead of a traceback on invalid input."""
    try:
        with log_to_stderr():
            yield
    except (InputError, OSError) as error:
        sys.exit(format_error(error))


def _watch_segmentation(records: Sequence[Path], stop: Event) -> None:
    if records:
        with log_to_stderr():
            messages.log_segmentation_progress(records, stop)


def _call_handlers(ours: Callable[[], None], theirs: Callable[[Any], None], log: Any) -> None:
    ours()
    theirs(log)


def _get_atlases(jobs: Iterable[Any]) -> set[str | None]:
    return {job.wildcards.get("atlas") for job in jobs}


def _holds_real_study() -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        if read_json(Path(paths.PROVENANCE))["settings"]["input"]["path"]:
            return True
    scans = Path(paths.SCANS)
    return scans.is_file() and not (
        Path(paths.DEMO_RECORD).exists() and paths.DEMO_DIRECTORY in scans.read_text("utf-8")
    )
