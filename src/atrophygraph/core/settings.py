"""The type and range of every setting, as one frozen object per stage. Defaults live in config.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _to_list(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def _to_strings(value: Any) -> list[str]:
    return [str(item).strip() for item in _to_list(value)]


Strings = Annotated[tuple[str, ...], BeforeValidator(_to_strings)]
StringPair = Annotated[Strings, Field(min_length=2, max_length=2)]
Fraction = Annotated[float, Field(ge=0, le=1)]
SignificanceLevel = Annotated[float, Field(gt=0, le=0.5)]
RepeatCount = Annotated[int, Field(ge=0, le=100_000)]
TemplateSpace = Literal["MNI152NLin2009cAsym", "MNI152NLin6Asym", "MNIColin27"]
Seed = Annotated[int, Field(ge=0, lt=2**31)]


class Section(BaseModel):
    """A group of settings that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class InputSettings(Section):
    path: Path | None
    metadata: Annotated[tuple[Path, ...], BeforeValidator(_to_list)]
    dictionary: Path | None
    kind: str | None
    day_first: bool | None
    decimal: Literal[".", ","] | None
    sheet: str | None
    columns: dict[str, str]
    ignore: Strings
    regions: Strings
    extra_nodes: Strings
    measure: Literal["volume", "thickness"] | None
    space: TemplateSpace | None
    synthetic: bool
    # No setting: the pipeline lists here the columns that covariates, pairing.keep and evidence.compare name.
    scan_columns: Strings = Field(default=(), exclude=True)


class SegmentationSettings(Section):
    mode: Literal["paired", "separate"]


class ExtractionSettings(Section):
    max_nan_share: Fraction
    drop_missing_regions: bool


class Range(Section):
    """Inclusive bounds in `pairing.keep`."""

    min: float | None = None
    max: float | None = None

    def __str__(self) -> str:
        bounds = {"at least": self.min, "at most": self.max}
        return " and ".join(f"{relation} {bound:g}" for relation, bound in bounds.items() if bound is not None)

    @model_validator(mode="after")
    def validate_bounds(self) -> Self:
        if not str(self) or (self.min is not None and self.max is not None and self.min > self.max):
            raise ValueError("A range needs min, max or both, and min may not exceed max")
        return self


def _to_criterion(value: Any) -> Range | tuple[str, ...]:
    if not isinstance(value, Mapping | Range):
        return tuple(_to_strings(value))
    if isinstance(value, Mapping) and set(value) - {"min", "max"}:
        raise ValueError("A range takes the keys min and max, as in {min: 20}")
    return Range.model_validate(value)


class PairingSettings(Section):
    interval_days: Annotated[float, Field(gt=0)] | None
    tolerance_days: Annotated[float, Field(ge=0)] | None
    visits: StringPair | None
    pairs: Literal["all", "first", "consecutive", "per-phase"]
    keep: dict[str, Annotated[Range | tuple[str, ...], BeforeValidator(_to_criterion)]]
    head_size: Literal["covariate", "tissue", "none"]

    @model_validator(mode="before")
    @classmethod
    def resolve_pairs(cls, values: Any) -> Any:
        """Default to every visit, unless another setting describes one pair."""
        if not isinstance(values, Mapping):
            return values
        if values.get("pairs") == "all" and values.get("visits"):
            raise ValueError("pairing.visits selects two visits, and pairing.pairs is all. Remove one of them")
        describes_pair = any(values.get(name) is not None for name in ("visits", "interval_days", "tolerance_days"))
        return {**values, "pairs": values.get("pairs") or ("first" if describes_pair else "all")}


class QualitySettings(Section):
    max_failed_share: Fraction


class DiscoverySettings(Section):
    methods: Annotated[Strings, Field(min_length=1)]
    k: Annotated[int, Field(ge=1, le=50)] | None
    fdr: SignificanceLevel
    alpha: SignificanceLevel
    depth: Annotated[int, Field(ge=0, le=10)]
    independence_test: Literal["fisherz", "kci"]


class EvidenceSettings(Section):
    resamples: RepeatCount
    swaps: RepeatCount
    plantings: RepeatCount
    compare: str | None
    groups: StringPair | None
    permutations: RepeatCount
    connectome: Path | None


class AggregationSettings(Section):
    grouping: str
    reference_order: Strings


class FigureSettings(Section):
    width_mm: Annotated[float, Field(ge=80, le=1000)]
    font: str
    palette: str | tuple[str, ...]
    formats: Annotated[tuple[Literal["pdf", "svg", "png", "tiff"], ...], BeforeValidator(_to_list), Field(min_length=1)]
    dpi: Annotated[int, Field(ge=50, le=1200)]


class DemoSettings(Section):
    seed: Seed
    people: Annotated[int, Field(ge=20, le=20_000)]
    reverse: bool


class BenchmarkSettings(Section):
    seeds: Annotated[int, Field(ge=1, le=10_000)]
    paper: Literal["quick", "full"]


class Config(Section):
    preset: Literal["adni-paper"] | None
    seed: Seed
    input: InputSettings
    covariates: Strings
    atlases: Annotated[Strings, Field(min_length=1)] | None
    segmentation: SegmentationSettings
    extraction: ExtractionSettings
    pairing: PairingSettings
    quality: QualitySettings
    discovery: DiscoverySettings
    evidence: EvidenceSettings
    aggregation: AggregationSettings
    figures: FigureSettings
    demo: DemoSettings
    benchmark: BenchmarkSettings
