"""Stage 1: from directories and tables to a list of scans. No voxel data are read here."""

from atrophygraph.cohort.find import find_scans
from atrophygraph.cohort.images.kinds import infer_map_space, validate_map_names
from atrophygraph.cohort.study import render_study_file

__all__ = ["find_scans", "infer_map_space", "render_study_file", "validate_map_names"]
