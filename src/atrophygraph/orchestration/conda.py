"""Tell the rules' conda environments where this installation came from, since the package is on no index."""

import os
from importlib import metadata

from atrophygraph.core.provenance import get_bundled_path


def export_pip_requirements() -> None:
    """Set the environment variables that workflow/envs/*.yaml pass to pip."""
    os.environ["ATROPHYGRAPH_PINS"] = get_bundled_path("envs/pins.txt").as_uri()
    os.environ["ATROPHYGRAPH_REQUIREMENT"] = _format_requirement("atrophygraph")
    os.environ["ATROPHYGRAPH_T1_REQUIREMENT"] = _format_requirement("atrophygraph[t1]")


def _format_requirement(name: str) -> str:
    if (project_file := get_bundled_path("pyproject.toml")).exists():
        return f'--editable "{name} @ {project_file.parent.as_uri()}"'
    distribution = metadata.distribution("atrophygraph")
    if (origin := distribution.origin) is None:
        return f"{name}=={distribution.version}"
    if vcs := getattr(origin, "vcs_info", None):
        return f"{name} @ {vcs.vcs}+{origin.url}@{vcs.commit_id}"
    return f"{name} @ {origin.url}"
