"""Find which brain regions drive atrophy in which others, from longitudinal MRI."""

lazy from atrophygraph.api import discover, discover_cohort, discover_series, extract, pair
lazy from atrophygraph.core.errors import InputError
lazy from atrophygraph.discovery.latent import discover_latent
lazy from atrophygraph.result import Result

__all__ = [
    "InputError",
    "Result",
    "discover",
    "discover_cohort",
    "discover_latent",
    "discover_series",
    "extract",
    "pair",
]
__version__ = "0.2.0"
