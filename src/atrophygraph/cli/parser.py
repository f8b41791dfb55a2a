"""The commands and their options. Each handler takes its options as keywords."""

from argparse import SUPPRESS, Action, ArgumentParser, _SubParsersAction
from collections.abc import Callable
from pathlib import Path
lazy from importlib.metadata import version

from atrophygraph.cli.commands import accuracy, graphs, images, study, workflow


class _VersionAction(Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        print(f"atrophygraph {version('atrophygraph')}")
        parser.exit()


def build_parser() -> ArgumentParser:
    description = "Find which brain regions drive atrophy in which others, from longitudinal MRI."
    parser = ArgumentParser(prog="atrophygraph", description=description)
    parser.add_argument("--version", action=_VersionAction, nargs=0, default=SUPPRESS, help="show the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_study_commands(commands)
    _add_image_commands(commands)
    _add_graph_commands(commands)
    _add_accuracy_commands(commands)
    return parser


def _add_command(commands: _SubParsersAction, name: str, handler: Callable[..., None], summary: str) -> ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
    parser.set_defaults(handler=handler)
    return parser


def _add_study_file_option(parser: ArgumentParser, help_text: str) -> None:
    parser.add_argument("--config", dest="study_file", type=Path, metavar="FILE", help=help_text)


def _add_output_directory_option(parser: ArgumentParser, help_text: str, *, required: bool = True) -> None:
    parser.add_argument("--out", dest="output_directory", type=Path, required=required, metavar="DIR", help=help_text)


def _add_output_file_option(parser: ArgumentParser, help_text: str = "default: standard output") -> None:
    parser.add_argument("--out", dest="output_file", type=Path, metavar="FILE", help=help_text)


def _add_study_commands(commands: _SubParsersAction) -> None:
    init = _add_command(commands, "init", study.init_study, "inspect an input, and write a commented study file")
    init.add_argument("input_path", type=Path, metavar="PATH", help="a directory of maps or T1 scans, or a table")
    _add_output_file_option(init, "default: study.yaml")
    init.set_defaults(output_file=Path("study.yaml"))

    check = _add_command(commands, "check", study.check_study, "validate a study, and print what is used and excluded")
    check.add_argument("path", type=Path, nargs="?", help="a study file, directory or table; default: study.yaml")
    _add_study_file_option(check, "the study file, as `run` takes it")

    run = _add_command(commands, "run", workflow.run_workflow, "run the whole workflow")
    run.epilog = "Further flags go to Snakemake, such as -n or --profile slurm; so do the targets benchmark and paper."
    _add_study_file_option(run, "the study file; without it, the synthetic demo")
    _add_output_directory_option(run, "gets results/ and private/; default: .", required=False)
    run.add_argument("-c", "--cores", default="all", metavar="N", help="default: all")
    run.set_defaults(output_directory=Path(), forwarded_arguments=[])

    step = _add_command(commands, "step", workflow.run_step, "run one job of the workflow, as Snakemake does")
    step.add_argument("task_name", metavar="TASK", help="its options follow, as in the rules")
    step.set_defaults(forwarded_arguments=[])


def _add_image_commands(commands: _SubParsersAction) -> None:
    segment = _add_command(commands, "segment", images.segment_scans, "make one subject's maps from T1 scans")
    segment.add_argument("t1_paths", type=Path, nargs="+", metavar="T1", help="files or DICOM directories")
    _add_output_directory_option(segment, "gets mwp1<name>.nii.gz for each scan")
    segment.add_argument("--mode", choices=["paired", "separate"], help="separate takes each visit on its own")
    segment.add_argument("--threads", type=int, default=1, metavar="N")

    extract = _add_command(commands, "extract", images.extract_volumes, "measure gray-matter maps, in mL per region")
    extract.add_argument("map_paths", nargs="+", metavar="MAP", help="modulated maps in MNI space")
    extract.add_argument("--atlas", default="aal90", metavar="NAME_OR_PATH", help="default: aal90")
    _add_output_file_option(extract)
    extract.add_argument("--kind", help="what the maps are, where they look unmodulated (the setting input.kind)")
    extract.add_argument("--space", help="the maps' template (the setting input.space); default: from their names")
    _add_study_file_option(extract, "a study file, for its extraction settings")

    atlas = commands.add_parser("atlas", help="list the built-in atlases, or add your own")
    actions = atlas.add_subparsers(required=True, metavar="ACTION")
    _add_command(actions, "list", images.list_atlases, "list the built-in atlases")
    add = _add_command(actions, "add", images.add_atlas, "make an atlas from a label image and its lookup table")
    add.add_argument("image", type=Path, metavar="IMAGE")
    add.add_argument("table", type=Path, metavar="TABLE")
    _add_output_directory_option(add, "a new directory; default: the image's name", required=False)
    add.add_argument("--space", default="MNI", help="the image's space; default: MNI")
    add.add_argument("--drop-unused", action="store_true", help="leave out the table's codes that the image lacks")
    for key in ("title", "source", "licence", "citation"):
        add.add_argument(f"--{key}", default="", help="recorded in atlas.yaml")


def _add_graph_commands(commands: _SubParsersAction) -> None:
    discover = _add_command(commands, "discover", graphs.discover_table, "find the graph of a table of volumes")
    series = _add_command(commands, "discover-series", graphs.discover_series, "find the graph of one long time series")
    for parser in (discover, series):
        parser.add_argument("table", type=Path, metavar="TABLE")
        _add_output_directory_option(parser, "gets edges.tsv and the other exports")
        parser.add_argument("--method", metavar="NAME", help="default: proxy")
        parser.add_argument("-k", type=int, help="steps between the visits (2: one hidden step); default: unknown")
        _add_study_file_option(parser, "a study file, for every other setting")
        parser.add_argument("--seed", type=int)
    _add_table_options(discover)
    discover.add_argument(
        "--evidence", dest="with_evidence", action="store_true", help="also resample and run the controls"
    )
    discover.add_argument(
        "--private", dest="private_directory", type=Path, metavar="DIR", help="gets the used and excluded scans"
    )

    replicate = _add_command(commands, "replicate", graphs.replicate_graph, "test a saved graph in another cohort")
    replicate.add_argument("result_directory", type=Path, metavar="RESULT_DIRECTORY", help="it holds edges.tsv")
    replicate.add_argument("table", type=Path, metavar="TABLE", help="the other cohort's volumes")
    _add_output_directory_option(replicate, "gets replication.tsv")
    _add_study_file_option(replicate, "a study file, for every other setting")
    _add_table_options(replicate)


def _add_table_options(parser: ArgumentParser) -> None:
    parser.add_argument("--metadata", type=Path, action="append", metavar="FILE", help="dates, visits or covariates")
    parser.add_argument("--atlas", metavar="NAME_OR_PATH", help="default: the built-in atlas that the names match")
    parser.add_argument("--visits", nargs=2, metavar=("BASELINE", "FOLLOWUP"), help="the setting pairing.visits")
    parser.add_argument("--ignore", action="append", metavar="COLUMN", help="the setting input.ignore")
    parser.add_argument(
        "--covariate", dest="covariates", action="append", metavar="NAME", help="a column to adjust for"
    )


def _add_accuracy_commands(commands: _SubParsersAction) -> None:
    benchmark = _add_command(commands, "benchmark", accuracy.run_benchmark, "score methods on simulated cohorts")
    benchmark.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    benchmark.add_argument("--method", dest="methods", action="append", metavar="NAME", help="default: proxy")
    benchmark.add_argument("--seeds", dest="seed_count", type=int, metavar="N", help="per scenario; default: 100")
    benchmark.add_argument("--first-seed", type=int, metavar="N")
    benchmark.add_argument("--qtim", type=Path, metavar="TABLE", help="real repeat scans, for scenarios that use them")
    _add_output_file_option(benchmark)

    power = _add_command(commands, "power", accuracy.print_power, "print the expected recall of a planned study")
    power.add_argument("--subjects", dest="subject_counts", type=int, nargs="+", required=True, metavar="N")
    power.add_argument("--months", type=float, nargs="+", required=True, metavar="MONTH", help="the visit schedule")
    effect_help = "the target's extra loss a year, in percent, per 10%% deficit of the source; default: 0.25"
    power.add_argument("--effect", dest="effects", type=float, nargs="+", default=[0.25], metavar="E", help=effect_help)
    power.add_argument("--pilot", type=Path, metavar="TABLE", help="a cohort to take the noise from")
    power.add_argument(
        "--dropout", type=float, default=SUPPRESS, help="the fraction lost at each visit after the second"
    )
    power.add_argument("--regions", dest="region_count", type=int, metavar="N", help="default: the pilot's, or 90")
    _add_study_file_option(power, "a study file, for how to read the pilot")
