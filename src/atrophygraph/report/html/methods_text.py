"""A methods paragraph and its references, written from what ran."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from atrophygraph.core.errors import format_count
from atrophygraph.report.captions import join_sentences, join_words
from atrophygraph.report.html.finding import get_method_phrase, uses_all_visits
from atrophygraph.report.inputs import AtlasResults, MethodResults, Study
from atrophygraph.report.names import get_method_title

_REFERENCES = {
    "liu": "Liu M, Sun X, Hu L, Wang Y (2023). Causal discovery from subsampled time series with proxy variables. "
    "Advances in Neural Information Processing Systems 36. arXiv:2305.05276.",
    "fdr": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach "
    "to multiple testing. Journal of the Royal Statistical Society B 57, 289-300.",
    "dynotears": "Pamfil R et al. (2020). DYNOTEARS: structure learning from time-series data. AISTATS, 1595-1605.",
    "svar-fci": "Malinsky D, Spirtes P (2018). Causal structure learning from multivariate time series in settings "
    "with unmeasured confounding. ACM SIGKDD Workshop on Causal Discovery, 23-47.",
    "ng-em": "Gong M, Zhang K, Schölkopf B, Tao D, Geiger P (2015). Discovering temporal causal relations from "
    "subsampled data. ICML, 1898-1906.",
    "pc-gce": "Assaad CK, Devijver E, Gaussier E (2022). Discovery of extended summary graphs in time series. "
    "UAI, 96-106.",
    "granger": "Granger CWJ (1969). Investigating causal relations by econometric models and cross-spectral methods. "
    "Econometrica 37, 424-438.",
    "temporal-pc": "Chu T, Glymour C (2008). Search for additive nonlinear time series causal models. "
    "Journal of Machine Learning Research 9, 967-991.",
    "var-lingam": "Hyvärinen A, Zhang K, Shimizu S, Hoyer PO (2010). Estimation of a structural vector autoregression "
    "model using non-Gaussianity. Journal of Machine Learning Research 11, 1709-1731.",
    "mvpc": "Tu R et al. (2019). Causal discovery in the presence of missing data. AISTATS.",
    "snakemake": "Mölder F et al. (2021). Sustainable data analysis with Snakemake. F1000Research 10, 33.",
}
_CONSTRAINT_BASED_METHODS = ("svar-fci", "pc-gce", "temporal-pc", "mvpc")
_PARAMETER_PHRASES = {"k": "k =", "alpha": "level", "penalty": "an L1 penalty of", "threshold": "a threshold of"}
_COVARIATE_PHRASES = {"interval_days": "the interval", "head_size": "head size", "scanner_change": "scanner change"}
_HEAD_SIZE_SENTENCES = {
    "tissue": "Each volume was divided by gray plus white matter at its visit.",
    "already removed": "The measurements were already corrected for head size.",
    "none": "Head size was not corrected.",
}
_BOUND_PHRASES = {"min": "at least", "max": "at most"}
_EVIDENCE_SENTENCES: dict[str, Callable[[Mapping[str, Any]], str]] = {
    "stability": lambda part: (
        f"Stability is the fraction of {format_count(part['resamples'], 'rerun')}, each on a random "
        f"{part['share']:.0%} of the subjects, that found an edge."
    ),
    "negative_control": lambda part: (
        f"As a negative control, discovery was repeated {_format_repeats(len(part['counts']))} with "
        + (
            "the residual slopes of a random half of the subjects reversed about their mean visit time."
            if part["scheme"] == "swap"
            else "the follow-up residuals permuted between subjects."
        )
    ),
    "onset_control": lambda part: (
        f"As a control for staggered onset, it was repeated {_format_repeats(len(part['counts']))} with the "
        "residual slopes of a random half of the subjects reversed about each region's estimated onset."
    ),
    "positive_control": lambda part: (
        f"As a positive control, {format_count(part['planted_edges'], 'edge')} "
        f"{'was' if part['planted_edges'] == 1 else 'were'} injected into the cohort's own noise, "
        f"{_format_repeats(part['plantings'])} at each effect size."
    ),
    "prediction": lambda part: (
        f"The last visit of held-out subjects was predicted by {part['folds']}-fold cross-validation, with and "
        "without the edges, which were rediscovered in each fold."
        if part["targets"]
        else ""
    ),
    "connectome": lambda part: (
        f"The graph was compared with a connectome, against {format_count(part['draws'], 'null graph')} that redraw "
        "each edge's target at a matched distance, after adjusting connectivity for degree and distance."
        if part["draws"]
        else ""
    ),
    "comparison": lambda part: (
        f"The groups {join_words(part['groups'])} were compared by {format_count(part['permutations'], 'permutation')} "
        "of subjects, corrected over edges by the largest difference."
        if part["permutations"]
        else ""
    ),
}
_LIBRARY_NAMES = {"python": "Python", "numpy": "NumPy", "scipy": "SciPy", "pandas": "pandas"}


class _Bibliography:
    """References in the order of their first citation."""

    def __init__(self) -> None:
        self.references: list[str] = []

    def cite(self, key_or_text: str) -> str:
        """Return " [n]" for a key of _REFERENCES or a full reference, and "" for an empty one."""
        if not (text := _REFERENCES.get(key_or_text, key_or_text)):
            return ""
        if text not in self.references:
            self.references.append(text)
        return f" [{self.references.index(text) + 1}]"


def compose_methods_text(study: Study) -> tuple[list[str], list[str]]:
    """Return the paragraphs, and the references that their numbers point to."""
    bibliography, atlas = _Bibliography(), study.atlases[0]
    paragraphs = [[*_describe_measurement(study, bibliography), *_describe_selection(study)]]
    for results in atlas.methods:
        algorithm = _describe_algorithm(results, study.settings["discovery"], bibliography)
        paragraphs.append([algorithm, *_describe_fit(atlas, results)])
    paragraphs.append([*_describe_aggregation(study), *_describe_evidence(study)])
    paragraphs.append([_describe_software(study.provenance, bibliography)])
    return list(filter(None, map(join_sentences, paragraphs))), bibliography.references


def _format_repeats(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _describe_regions(atlas: AtlasResults, bibliography: _Bibliography) -> str:
    regions = atlas.primary.regions
    is_extra = regions.get("is_extra_node", pd.Series(False, regions.index)).astype(bool)
    text = format_count(int((~is_extra).sum()), "region")
    if atlas.title:
        text += f" (atlas: {atlas.title}{bibliography.cite(atlas.citation)})"
    if is_extra.any():
        text += f", with {join_words([str(name) for name in regions['name'][is_extra]])} as further nodes,"
    return text


def _describe_measurement(study: Study, bibliography: _Bibliography) -> list[str]:
    kind = study.provenance["input_kind"]
    regions = join_words([_describe_regions(atlas, bibliography) for atlas in study.atlases])
    sentences = ["The data are synthetic."] if study.synthetic else []
    if kind == "table":
        measure = "thickness" if study.atlases[0].summary["measure"] == "thickness" else "measurements"
        return [*sentences, f"The {measure} of {regions} came from a table."]
    if kind == "t1":
        sentences += _describe_segmentation(study)
    integration = f"Gray-matter volume was integrated from modulated maps over {regions}"
    return [*sentences, f"{integration}, each voxel counting by its overlap with the region."]


def _describe_segmentation(study: Study) -> list[str]:
    stripping = f"skull-stripped with deepbet {study.provenance['versions'].get('deepbet', '')}".strip()
    segmentation = "corrected for bias, segmented into partial volumes, and normalized to the ICBM152 2009 template"
    if study.settings["segmentation"]["mode"] != "paired":
        return [f"Each T1-weighted scan was {stripping}, {segmentation} as a modulated gray-matter map."]
    return [
        f"Each subject's T1-weighted scans were {stripping}, corrected for scanner scale drift using the skull, and "
        f"registered to a midpoint space. Their mean was {segmentation}.",
        "Each visit's deviation from the mean was fitted as smooth volume changes of gray matter, white matter and CSF "
        "plus a displacement of the pial surface, with differences in gain, contrast and blur regressed out.",
        "Scans with a regional standard error above 0.5% were excluded.",
    ]


def _describe_filter(column: str, values: object) -> str:
    if isinstance(values, Mapping):
        bounds = [f"{word} {values[key]:g}" for key, word in _BOUND_PHRASES.items() if values.get(key) is not None]
        return f"{column} ({join_words(bounds)})"
    return f"{column} ({', '.join(values)})" if isinstance(values, list) else column


def _describe_selection(study: Study) -> list[str]:
    summary = study.atlases[0].summary
    filters = [_describe_filter(*item) for item in study.settings["pairing"]["keep"].items()]
    usage = (
        f"Of {format_count(summary['scans'], 'scan')} from {format_count(summary['people'], 'subject')}, "
        f"{summary['scans_used']:,} from {format_count(summary['subjects_used'], 'subject')} were used"
    )
    if summary["visits_per_series"]["max"] > 2:
        usage += " (a median of {median:g} and at most {max:g} visits".format_map(summary["visits_per_series"])
        followup = summary["followup_years"]
        usage += f", over a median of {followup['median']:.1f} years)" if followup else ")"
    other_atlases = [
        f"With {atlas.heading}, {format_count(atlas.summary['scans_used'], 'scan')} were used."
        for atlas in study.atlases
        if atlas.summary["scans_used"] != summary["scans_used"]
    ]
    has_pair_method = not all(uses_all_visits(study.atlases[0], each.graph) for each in study.atlases[0].methods)
    return [
        f"Subjects were selected by {join_words(filters)}." if filters else "",
        f"{usage}.",
        f"Quality checks excluded {format_count(summary['failed'], 'scan')}." if summary["failed"] else "",
        *other_atlases,
        _describe_pairs(summary) if has_pair_method else "",
        "" if summary["measure"] == "thickness" else _HEAD_SIZE_SENTENCES.get(summary["head_size"], ""),
    ]


def _describe_pairs(summary: Mapping[str, Any]) -> str:
    rule = "by their labels" if summary["paired_by"] == "label" else "by time"
    if summary["target_days"] is not None:
        rule += f", {summary['target_days']:g} ± {summary['tolerance_days']:g} days apart"
    text = (
        f"Baseline and follow-up visits were paired {rule}, giving {format_count(summary['pairs'], 'pair')} "
        f"from {format_count(summary['people_paired'], 'subject')}"
    )
    if intervals := summary["interval_days"]:
        quartiles = f"{intervals['lower_quartile']:g} to {intervals['upper_quartile']:g}"
        text += f" (median interval {intervals['median']:g} days, interquartile range {quartiles})"
    return f"{text}."


def _describe_algorithm(results: MethodResults, settings: Mapping[str, Any], bibliography: _Bibliography) -> str:
    method, details = results.graph.method, results.graph.details
    if method == "proxy":
        return _describe_proxy(details, settings, bibliography)
    tests = f"at level {settings['alpha']:g}, conditioning on up to {format_count(settings['depth'], 'variable')}"
    if method == "proxy-published":
        test_name = "kernel tests" if settings["independence_test"] == "kci" else "Fisher's z"
        algorithm = f"Algorithm 1 of the proxy-variable method{bibliography.cite('liu')}"
        return f"{algorithm} was run with {_describe_step_count(details, settings)} and {test_name} {tests}."
    citation = bibliography.cite(method) if method in _REFERENCES else ""
    parameters = [f"{phrase} {details[name]:.3g}" for name, phrase in _PARAMETER_PHRASES.items() if details.get(name)]
    options = f"tests {tests}" if method in _CONSTRAINT_BASED_METHODS else join_words(parameters)
    text = f"{get_method_title(method)}{citation} was run as implemented in atrophygraph"
    return f"{text}, with {options}." if options else f"{text}."


def _describe_step_count(details: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    if not (k := details.get("k", settings["k"])):
        return "the number of steps between the visits left unknown"
    return f"k = {k}" if settings["k"] else f"k = {k} (chosen from the data)"


def _describe_proxy(details: Mapping[str, Any], settings: Mapping[str, Any], bibliography: _Bibliography) -> str:
    opening = f"Edges were found with atrophygraph's adaptation of the proxy-variable method{bibliography.cite('liu')}."
    if details.get("regime") == "fast":
        model = (
            "As the visits were only weakly correlated, it fitted a subsampled vector autoregression to each "
            "baseline and follow-up."
        )
    else:
        model = (
            "A line was fitted to each subject's measurements in every region. The covariances of levels with slopes "
            "were modelled jointly as sparse directed edges, one onset per region and low-rank latent confounders, by "
            "generalized least squares with stepwise selection. Each edge had to pass both in that fit and in a "
            "time-reversal test that is insensitive to shared rates, staggered onset and correlated scan error."
        )
    fdr = f"a false discovery rate of {settings['fdr']:g}{bibliography.cite('fdr')}"
    return f"{opening} {model} The method ran with {_describe_step_count(details, settings)} and {fdr}."


def _describe_covariate(name: str, summary: Mapping[str, Any]) -> str:
    """Name a covariate by the input's own header, since a column that has a role may hold something else."""
    if name in _COVARIATE_PHRASES:
        return _COVARIATE_PHRASES[name]
    header = summary.get("covariate_columns", {}).get(name, name)
    return name if header.casefold() == name.casefold() else f"the column {header!r}"


def _describe_fit(atlas: AtlasResults, results: MethodResults) -> list[str]:
    details = results.graph.details
    sentences = []
    if any(uses_all_visits(atlas, each.graph) for each in atlas.methods):
        sentences.append("It used every visit." if uses_all_visits(atlas, results.graph) else "It used the pairs.")
    if covariates := details.get("covariates", details.get("adjusted_for")):
        sentences.append(
            f"It adjusted for {join_words([_describe_covariate(name, atlas.summary) for name in covariates])}."
        )
    if factor_count := details.get("common_causes"):
        sentences.append(f"It estimated {format_count(factor_count, 'latent confounder')}.")
    for noun in ("pair", "scan"):
        if outlier_count := details.get(f"failed_{noun}s"):
            sentences.append(f"It excluded {format_count(outlier_count, noun)} as outliers.")
    if imputed_count := details.get("filled_cells", 0) + details.get("failed_cells", 0):
        sentences.append(f"It imputed {format_count(imputed_count, 'missing or implausible value')}.")
    return sentences


def _describe_aggregation(study: Study) -> list[str]:
    primary = study.atlases[0].primary
    meta, sentences = primary.meta, []
    if meta.groups:
        sentences.append(f"Edges were summed over {format_count(len(meta.groups), 'meta-region')}.")
    if meta.agreement and meta.agreement.p_value is not None:
        orders = "every permutation" if meta.agreement.exact else "random permutations"
        sentences.append(
            f"Agreement with the reference order ({', '.join(meta.reference)}), which played no part in discovery, "
            f"was tested against {orders} of that order."
        )
    if primary.onset_order is not None and primary.onset_order["lead_years"].notna().any():
        sentences.append(
            "The onset of each meta-region was estimated along the axis of disease severity, as its deficit divided "
            "by its rate of loss, with simultaneous 95% intervals (delta method; Bonferroni at a nominal 3%)."
        )
    return sentences


def _describe_evidence(study: Study) -> list[str]:
    atlas = study.atlases[0]
    evidence = atlas.primary.evidence
    sentences = [describe(evidence[key]) for key, describe in _EVIDENCE_SENTENCES.items() if evidence.get(key)]
    if any(sentences) and len(atlas.methods) > 1:
        sentences.append(f"These numbers are those of {get_method_phrase(atlas.primary.graph.method)}.")
    if len(study.atlases) > 1:
        sentences.append(f"All counts and fitted values are those of {atlas.heading}.")
    return sentences


def _describe_software(provenance: Mapping[str, Any], bibliography: _Bibliography) -> str:
    versions = provenance["versions"]
    libraries = ", ".join(f"{title} {versions[name]}" for name, title in _LIBRARY_NAMES.items())
    return (
        f"The analysis used atrophygraph {versions['atrophygraph']} ({libraries}) under Snakemake "
        f"{versions['snakemake']}{bibliography.cite('snakemake')}, with seed {provenance['seed']}."
    )
