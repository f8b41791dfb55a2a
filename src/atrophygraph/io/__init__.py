"""File formats. Nothing here knows about cohorts or graphs."""
