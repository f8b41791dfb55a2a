"""A cohort of visit pairs, with clinical confounders and artifacts. Sizes are in SDs of a baseline volume."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from atrophygraph.core.cohort import PairedCohort

DIAGNOSES = np.array(["CN", "MCI", "AD"])
DIAGNOSIS_FRACTIONS = (0.30, 0.48, 0.22)
LOBE_COUNT = 6
SITE_COUNT = 12


@dataclass(frozen=True)
class CohortDesign:
    """What to simulate. Regions 2i and 2i + 1 are homologues, and lobes are runs of neighboring pairs."""

    n: int = 558
    regions: int = 90
    visits: int = 2  # per subject; every two consecutive ones make a pair
    k: int = 3
    edges: int = 60
    effect: tuple[float, float] = (0.05, 0.09)  # per interval
    negative_fraction: float = 0.0  # of the edges
    hubs: int = 0  # if above 0, every edge leaves one of the first few regions
    two_way: int = 0  # this many edges also run backwards
    persistence: float = 1.0  # the self term per interval
    process: float = 0.10  # SD of true change per interval
    shared_rates: float = 0.0  # the fraction of that variance that a lobe has in common
    error: float = 0.15  # SD of measurement error
    followup_error: float = 1.0  # relative to the baseline's
    heavy_tails: bool = False  # some scans are much worse
    uneven_intervals: float = 0.0  # intervals vary by up to this fraction
    severity: int = 0  # factors that shrink some regions and speed decline in others; diagnosis follows the first
    dropout: bool = False  # sicker subjects return less often
    scanner_change: bool = False  # at a third of the sites, whose subjects differ at baseline
    head_size: float = 0.0  # its coefficient of variation; above 0, volumes are in mL and scale with it
    failed_scans: float = 0.0  # fraction of scans
    empty_cells: float = 0.0  # fraction of cells
    covariates: bool = True  # False withholds diagnosis, site, scanner change, head size and interval


def draw_dag(rng: np.random.Generator, regions: int, edges: int, hubs: int = 0) -> np.ndarray:
    """Draw a DAG with the given number of edges, as a boolean matrix in which [i, j] means i -> j."""
    order = np.arange(regions) if hubs else rng.permutation(regions)
    earlier, later = np.triu_indices(regions, 1)
    pair_indices = rng.choice(np.flatnonzero(earlier < (hubs or regions)), edges, replace=False)
    graph = np.zeros((regions, regions), bool)
    graph[order[earlier[pair_indices]], order[later[pair_indices]]] = True
    return graph


def draw_cohort(rng: np.random.Generator, design: CohortDesign) -> tuple[PairedCohort, np.ndarray]:
    """Return a cohort, and the matrix of effects per interval that generated it."""
    n, d = design.n, design.regions
    effects = _draw_effects(rng, design)
    columns: dict[str, np.ndarray] = {}
    start, decline = _draw_layered(rng, n, d, 0.2, 0.2, 0.3), np.zeros((n, d))
    if design.severity:
        columns["diagnosis"], shrinkage, decline = _draw_disease(rng, design)
        start -= shrinkage
    scanner_offsets = np.zeros((n, d))
    if design.scanner_change:
        site = rng.integers(SITE_COUNT, size=n)
        is_changed = site < SITE_COUNT // 3
        columns |= {"site": site.astype(str), "scanner_change": np.where(is_changed, "1.5T to 3T", "")}
        start += rng.normal(0, 0.4, (SITE_COUNT, d))[site] + np.outer(is_changed, rng.normal(0, 0.4, d))
        scanner_offsets = np.outer(is_changed, rng.normal(0, 0.25, d))
    relative_interval = 1 + design.uneven_intervals * rng.uniform(-1, 1, (n, 1))
    if design.uneven_intervals:
        columns["interval_days"] = 183 * relative_interval[:, 0]
    states = [start]
    for _ in range(design.visits - 1):
        states.append(_advance_state(rng, design, states[-1], effects, decline, relative_interval))
    visits = np.stack(states) + _draw_errors(rng, design)
    visits[1:] += scanner_offsets
    if design.head_size:
        head = np.exp(rng.normal(0, design.head_size, n))
        columns["head_size"] = 1500 * head
        visits = np.exp(rng.normal(1.6, 0.7, d)) * (1 + 0.1 * visits) * head[:, None]
    visits[rng.random(visits.shape) < design.empty_cells] = np.nan
    covariates = pd.DataFrame(columns if design.covariates else {}, index=range(n))
    subject_ids = np.tile(np.arange(n), design.visits - 1)
    baseline, followup = visits[:-1].reshape(-1, d), visits[1:].reshape(-1, d)
    covariates = covariates.iloc[subject_ids].reset_index(drop=True)
    return PairedCohort(baseline, followup, tuple(range(d)), subject_ids, covariates), effects


def _draw_layered(
    rng: np.random.Generator, n: int, d: int, overall: float, lobe: float, homologue: float
) -> np.ndarray:
    """Draw unit-variance values whose correlation adds up over three layers."""
    pair = np.arange(d) // 2
    pairs = pair[-1] + 1
    return (
        np.sqrt(overall) * rng.standard_normal((n, 1))
        + np.sqrt(lobe) * rng.standard_normal((n, LOBE_COUNT))[:, pair * LOBE_COUNT // pairs]
        + np.sqrt(homologue) * rng.standard_normal((n, pairs))[:, pair]
        + np.sqrt(1 - overall - lobe - homologue) * rng.standard_normal((n, d))
    )


def _draw_effects(rng: np.random.Generator, design: CohortDesign) -> np.ndarray:
    graph = draw_dag(rng, design.regions, design.edges, design.hubs)
    sources, targets = rng.permutation(np.argwhere(graph))[: design.two_way].T
    graph[targets, sources] = True
    signs = np.where(rng.random(graph.shape) < design.negative_fraction, -1, 1)
    self_terms = design.persistence - 1 + rng.uniform(-0.01, 0.01, design.regions)
    return graph * signs * rng.uniform(*design.effect, graph.shape) + np.diag(self_terms)


def _draw_disease(rng: np.random.Generator, design: CohortDesign) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each subject's diagnosis, the volume lost to disease, and the further loss per interval."""
    n, d = design.n, design.regions
    stage = rng.choice(3, size=3 * n, p=DIAGNOSIS_FRACTIONS)
    severity = stage / 2 + rng.normal(0, 0.3, 3 * n)
    is_retained = rng.random(3 * n) < 0.9 - design.dropout * 0.5 * np.clip(severity, 0, 1.5)
    stage, severity = stage[is_retained][:n], severity[is_retained][:n]
    factors = np.column_stack([severity, rng.normal(0, 0.47, (n, design.severity - 1))])
    medial, temporal = max(1, round(d * 6 / 90)), round(d * 10 / 90)
    loadings = np.r_[np.full(medial, 1.5), rng.uniform(0.8, 1.2, temporal), np.full(d - medial - temporal, 0.25)]
    patterns = np.array([loadings, *(rng.permutation(loadings) for _ in range(design.severity - 1))])
    rate_loadings = np.asarray((rng.random(patterns.shape) < 0.5) * rng.uniform(0.15, 0.25, patterns.shape))
    return DIAGNOSES[stage], factors @ patterns, factors @ rate_loadings


def _advance_state(
    rng: np.random.Generator,
    design: CohortDesign,
    state: np.ndarray,
    effects: np.ndarray,
    decline: np.ndarray,
    relative_interval: np.ndarray,
) -> np.ndarray:
    process_sd = design.process * rng.uniform(0.6, 1.4, design.regions)
    step = relative_interval / design.k
    for _ in range(design.k):
        noise = process_sd * _draw_layered(rng, design.n, design.regions, 0, design.shared_rates, 0)
        state = state + step * (state @ effects - decline) + np.sqrt(step) * noise
    return state


def _draw_errors(rng: np.random.Generator, design: CohortDesign) -> np.ndarray:
    """Draw the measurement error of every visit."""
    scans, d = (design.visits, design.n), design.regions
    errors = _draw_layered(rng, design.visits * design.n, d, 0.15, 0.075, 0.15).reshape(*scans, d)
    errors *= design.error * rng.uniform(0.6, 1.4, d)
    errors[1:] *= design.followup_error
    if design.heavy_tails:
        errors *= np.sqrt(2 / rng.chisquare(4, (*scans, 1)))  # Student's t with unit variance
    is_failed = rng.random(scans) < design.failed_scans
    errors[is_failed] += rng.normal(-1, 2, (is_failed.sum(), d))
    return errors
