"""Why a scan is left out. Control flow reads the code, never the message."""

from enum import StrEnum


class ExclusionCode(StrEnum):
    """The `exclusion_code` column of a scan list, a table of map checks and `excluded.tsv`."""

    UNREADABLE = "unreadable"  # the file is absent, incomplete or damaged
    INVALID_IMAGE = "invalid_image"  # it was read, and failed a check of its header or content
    FAILED_SEGMENTATION = "failed_segmentation"
    FAILED_RATING = "failed_rating"  # the input's own quality rating
    OTHER_KIND = "other_kind"
    DUPLICATE = "duplicate"
    NO_FILE = "no_file"
    NO_SUBJECT_ID = "no_subject_id"
    EXCLUDED_IN_INPUT = "excluded_in_input"  # the input gives a reason of its own
    NO_MEASUREMENTS = "no_measurements"
    NO_WHITE_MATTER = "no_white_matter"
    POOR_OVERLAP = "poor_overlap"
    IMPLAUSIBLE_TOTAL = "implausible_total"
    IMPLAUSIBLE_CHANGE = "implausible_change"
    IDENTICAL_VISITS = "identical_visits"
    OUT_OF_ORDER = "out_of_order"
    MIXED_FIELD_STRENGTHS = "mixed_field_strengths"
    MIXED_VERSIONS = "mixed_versions"
    MIXED_PHASES = "mixed_phases"
    NOT_SELECTED = "not_selected"
    NO_DATE = "no_date"
    OTHER_VISIT = "other_visit"
    REPEAT_SCAN = "repeat_scan"
    FURTHER_VISIT = "further_visit"
    SINGLE_VISIT = "single_visit"
    INTERVAL_OUT_OF_RANGE = "interval_out_of_range"
