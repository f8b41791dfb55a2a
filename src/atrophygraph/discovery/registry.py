"""Every method by name, with its cost. To add one, write its module and an entry in METHODS."""

from collections.abc import Callable
from dataclasses import dataclass

lazy from numpy.random import Generator

from atrophygraph.core.errors import InputError, format_suggestion
lazy from atrophygraph.core.cohort import Cohort
lazy from atrophygraph.core.graphs import CausalGraph
lazy from atrophygraph.core.settings import DiscoverySettings
lazy from atrophygraph.discovery.baselines.dynotears import run_dynotears
lazy from atrophygraph.discovery.baselines.granger import run_granger
lazy from atrophygraph.discovery.baselines.mvpc import run_mvpc
lazy from atrophygraph.discovery.baselines.ng_em import run_ng_em
lazy from atrophygraph.discovery.baselines.pc_gce import run_pc_gce
lazy from atrophygraph.discovery.baselines.svar_fci import run_svar_fci
lazy from atrophygraph.discovery.baselines.temporal_pc import run_temporal_pc
lazy from atrophygraph.discovery.baselines.var_lingam import run_var_lingam
lazy from atrophygraph.discovery.proxy import proxy
lazy from atrophygraph.discovery.published.algorithm import run_proxy_published

MIN_SUBJECTS = 10
MAX_SUBJECTS = 200_000
MAX_REGIONS = 1_200
MAX_KERNEL_SUBJECTS = 5_000  # each kernel test holds several matrices of subjects by subjects
MAX_SECONDS = 24 * 3600

type FunctionLoader = Callable[[], Callable[..., CausalGraph]]
type CostModel = Callable[[int, int, DiscoverySettings], float]


@dataclass(frozen=True)
class Method:
    """A discovery method.

    Attributes
    ----------
    load_function : callable
        Returns the function `(cohort, settings, rng) -> CausalGraph`, and so triggers its lazy import.
    cost_model : callable
        Approximate CPU seconds for a subject count and a region count. It is a formula, so that whatever depends
        on it is the same on every machine.
    regresses_on_all : bool
        It fits every region at once without a penalty, so it needs more subjects than regions.
    missing_value_cost : float
        The multiple of the cost that is added when every pair has a missing value.
    uses_all_visits : bool
        It takes the longitudinal cohort. Any other method takes the pair view.
    """

    load_function: FunctionLoader
    cost_model: CostModel
    regresses_on_all: bool = False
    missing_value_cost: float = 0
    uses_all_visits: bool = False

    def __call__(self, cohort: Cohort, settings: DiscoverySettings, rng: Generator, **options: float) -> CausalGraph:
        cohort = cohort.to_longitudinal() if self.uses_all_visits else cohort.to_pairs()
        return self.load_function()(cohort, settings, rng, **options)


def _build_power_law(seconds: float, subject_exponent: float, region_exponent: float) -> CostModel:
    """Extrapolate the `seconds` measured for 558 subjects and 90 regions."""

    def estimate_cost(subject_count: int, region_count: int, _: DiscoverySettings) -> float:
        return 0.005 + seconds * (subject_count / 558) ** subject_exponent * (region_count / 90) ** region_exponent

    return estimate_cost


def _estimate_published_cost(subject_count: int, region_count: int, settings: DiscoverySettings) -> float:
    parameters = (10_000, 2.5, 2.5) if settings.independence_test == "kci" else (0.15, 1, 2)
    return _build_power_law(*parameters)(subject_count, region_count, settings)


def _estimate_ng_em_cost(subject_count: int, region_count: int, settings: DiscoverySettings) -> float:
    """Up to eight noise terms, NG-EM sums over every assignment of them to two Gaussians."""
    k = settings.k or 2
    if region_count * k <= 8:
        return 4e-5 * subject_count * 2 ** (region_count * k)
    return k * (0.01 + _build_power_law(0.25, 1, 2)(subject_count, region_count, settings))


METHODS: dict[str, Method] = {
    "proxy": Method(lambda: proxy, _build_power_law(0.1, 1, 2), uses_all_visits=True),
    "proxy-published": Method(lambda: run_proxy_published, _estimate_published_cost, missing_value_cost=15),
    "dynotears": Method(lambda: run_dynotears, _build_power_law(0.3, 0, 2.5)),
    "svar-fci": Method(lambda: run_svar_fci, _build_power_law(0.5, 1, 2.5), missing_value_cost=8),
    "ng-em": Method(lambda: run_ng_em, _estimate_ng_em_cost, regresses_on_all=True),
    "pc-gce": Method(lambda: run_pc_gce, _build_power_law(1, 1, 2.5)),
    "granger": Method(lambda: run_granger, _build_power_law(0.02, 1, 2), regresses_on_all=True),
    "temporal-pc": Method(lambda: run_temporal_pc, _build_power_law(0.2, 1, 2.5), missing_value_cost=6),
    "var-lingam": Method(lambda: run_var_lingam, _build_power_law(0.8, 1, 3), regresses_on_all=True),
    "mvpc": Method(lambda: run_mvpc, _build_power_law(0.2, 1, 2.5), missing_value_cost=10),
}

SERIES_ONLY = {
    "aggregated": "it models averages over consecutive blocks of time",
    "hidden-var": "it finds latent confounders from the covariances at several lags",
    "pnl": "it orients one pair of variables that are measured together, and has no use for a second visit",
}


def get_method(name: str) -> Method:
    """Return the method `name`, or raise an InputError with the reason or the nearest name."""
    if name in SERIES_ONLY:
        raise InputError(
            f"method {name!r} needs a long time series, not two visits: {SERIES_ONLY[name]}. "
            f"For paired visits choose from: {', '.join(METHODS)}."
        )
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}. {format_suggestion(name, METHODS)}")
    return METHODS[name]


def estimate_seconds(
    name: str, subject_count: int, region_count: int, settings: DiscoverySettings, missing_fraction: float = 0
) -> float:
    """Return the approximate CPU time of one run, where `missing_fraction` of the pairs have a missing value."""
    method = get_method(name)
    return method.cost_model(subject_count, region_count, settings) * (1 + method.missing_value_cost * missing_fraction)


def validate_feasibility(name: str, subject_count: int, region_count: int, settings: DiscoverySettings) -> None:
    """Raise an InputError if the sizes alone show that the method `name` cannot give an answer."""
    method, size = get_method(name), f"{subject_count:,} subjects and {region_count:,} regions"
    if region_count < 2:
        raise InputError(f"a graph needs at least 2 regions, and there are {region_count}. Check the region columns.")
    if subject_count < MIN_SUBJECTS:
        raise InputError(
            f"too few subjects: {size}. At least {MIN_SUBJECTS} subjects with two visits are needed to run at all, "
            "and some hundreds to find edges. Add subjects, or loosen the pairing settings."
        )
    if subject_count > MAX_SUBJECTS or region_count > MAX_REGIONS:
        raise InputError(
            f"{size} is past the limit of {MAX_SUBJECTS:,} subjects and {MAX_REGIONS:,} regions. "
            "Check that rows are subjects and columns are regions, or use a coarser atlas."
        )
    if method.regresses_on_all and subject_count < region_count + MIN_SUBJECTS:
        raise InputError(
            f"method {name!r} fits all regions at once, so it needs at least {region_count + MIN_SUBJECTS:,} "
            f"subjects; there are {size}. Use fewer regions, or the method 'proxy'."
        )
    uses_kernel = name == "proxy-published" and settings.independence_test == "kci"
    if uses_kernel and subject_count > MAX_KERNEL_SUBJECTS:
        raise InputError(
            f"the kernel test takes at most {MAX_KERNEL_SUBJECTS:,} subjects, and there are {subject_count:,}. "
            "Set discovery.independence_test to fisherz, or use a random subset of the cohort."
        )
    if (seconds := method.cost_model(subject_count, region_count, settings)) > MAX_SECONDS:
        fix = "Set discovery.independence_test to fisherz" if uses_kernel else "Use the method 'proxy'"
        raise InputError(
            f"method {name!r} would need about {seconds / 3600:,.0f} hours for {size}, and the limit is "
            f"{MAX_SECONDS // 3600}. {fix}, or use fewer regions."
        )
