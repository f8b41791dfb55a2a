"""Select the one kind of image that a run uses."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from atrophygraph.cohort.readers.base import MP2RAGE, T1, UNKNOWN, Content, Kind
from atrophygraph.cohort.readers.registry import IMAGE_READERS, classify_image
from atrophygraph.core.errors import InputError, format_list, format_suggestion
from atrophygraph.core.settings import TemplateSpace

_DECLARABLE = {
    "t1": T1,
    "density": Kind(Content.UNMODULATED, "density"),
    "modulated": Kind(Content.MODULATED, "modulated"),
    **{kind.name: kind for reader in IMAGE_READERS for kind in reader.kinds},
}
_USABLE = (Content.MODULATED, Content.UNMODULATED, Content.T1)
_FIXES = {
    Content.UNMODULATED: "Use the modulated maps (mwc1*, mwp1*). To analyse density on purpose, set input.kind to "
    "density; if these maps are modulated after all, set it to modulated.",
    Content.NATIVE: "Use the normalised, modulated maps (mwc1*, mwp1*).",
    Content.T1: "Segment it first, with `atrophygraph segment`, SPM or CAT12.",
    Content.MP2RAGE: "Segment it with SPM or CAT12, or remove its background noise and set input.kind to t1.",
    Content.MERGED: "Use the *_GM_to_template_GM_mod files that were merged, or split the stack with fslsplit and "
    "list its volumes in a sheet of subject, date and path.",
}


def validate_map_names(paths: Iterable[Path | str], kind: str | None = None) -> None:
    """Reject, all at once, the `paths` whose names state that they are not modulated gray-matter maps.

    An uninformative name passes. So does an unmodulated map, if `kind` (as in `input.kind`) is given.
    """
    allowed = {Content.MODULATED, Content.UNKNOWN} | ({Content.UNMODULATED} if kind else set())
    rejected: dict[Content, list[str]] = {}
    for path in paths:
        if (content := classify_image(Path(path).as_posix())[0].content) not in allowed:
            rejected.setdefault(content, []).append(str(path))
    if rejected:
        raise InputError("\n".join(_format_rejection(content, names) for content, names in rejected.items()))


def infer_map_space(paths: Iterable[Path | str]) -> TemplateSpace:
    """Return the template that the names of the maps at `paths` imply. Raise InputError if they imply several."""
    spaces = {classify_image(Path(path).as_posix())[0].space: path for path in paths}
    if len(spaces) > 1:
        examples = format_list(f"{path} ({space})" for space, path in spaces.items())
        raise InputError(f"the maps' names imply different templates: {examples}. Extract each set, or give --space.")
    return next(iter(spaces), UNKNOWN.space)


def _format_rejection(content: Content, names: list[str]) -> str:
    opening = "by its name, this is" if len(names) == 1 else "by their names, each is"
    fix = _FIXES.get(content, "Use modulated gray-matter maps (mwc1*, mwp1*).")
    return f"{format_list(names, 3)}: {opening} {content.value}. {fix}"


def select_kind(files: Mapping[Kind, Collection[str]], declared: str | None, source: Path) -> tuple[Kind, Kind]:
    """Return the selected key of `files`, and the kind that its images are analysed as.

    Modulated maps come before T1 scans, and unsmoothed maps before their smoothed copies.
    """
    counts = Counter({kind: len(names) for kind, names in files.items()})
    if declared is not None:
        return _select_declared(counts, declared.strip(), source)
    if modulated := _filter_kinds(counts, Content.MODULATED):
        return (kind := _require_single(modulated, counts, source)), kind
    if T1 in counts:
        return T1, T1
    for content in (
        Content.UNMODULATED,
        Content.MERGED,
        Content.NATIVE,
        Content.MP2RAGE,
        Content.UNKNOWN,
        Content.WHITE,
        Content.OTHER,
    ):
        if content is Content.UNKNOWN and UNKNOWN in counts:
            return UNKNOWN, _DECLARABLE["modulated"]
        if names := [name for kind in _filter_kinds(counts, content) for name in files[kind]]:
            raise InputError(f"{source}: no usable image. {_format_rejection(content, sorted(names))}")
    raise InputError(f"{source}: lists no image.")


def _filter_kinds(kinds: Iterable[Kind], content: Content) -> list[Kind]:
    return [kind for kind in kinds if kind.content is content]


def _select_declared(counts: Counter[Kind], declared: str, source: Path) -> tuple[Kind, Kind]:
    token = declared.casefold()
    usable = [kind for kind in counts if kind.content in _USABLE]
    matches = [kind for kind in usable if token == kind.name.casefold()]
    matches = matches or [kind for kind in usable if token in (kind.label, kind.variant.casefold())]
    matches = _filter_kinds(matches, Content.MODULATED) or matches  # a variant may have unmodulated maps too
    if not matches and token in ("modulated", "density"):
        matches = _filter_kinds(counts, _DECLARABLE[token].content)
    if matches:
        return (kind := _require_single(matches, counts, source)), kind
    if token not in _DECLARABLE:
        suggestion = format_suggestion(declared, sorted({*_DECLARABLE, *(kind.name for kind in usable)}))
        raise InputError(f"{source}: input.kind is {declared!r}, which no image here is. {suggestion}")
    # `input.kind` decides where a name does not state modulation. A prefix such as wc1 does state it.
    if token != "t1" and (probability_maps := [kind for kind in usable if kind.family == "probseg"]):
        kind = _require_single(probability_maps, counts, source)
        return kind, _DECLARABLE[token]._replace(space=kind.space)
    if token == "t1" and MP2RAGE in counts:
        return MP2RAGE, T1
    if UNKNOWN in counts or set(counts) == {T1}:  # maps may keep the name of their scan
        return UNKNOWN if UNKNOWN in counts else T1, _DECLARABLE[token]
    present = _format_counts(counts, counts)
    raise InputError(f"{source}: input.kind is {declared!r}, but by their names the images are: {present}. Correct it.")


def _require_single(kinds: list[Kind], counts: Counter[Kind], source: Path) -> Kind:
    kinds = [kind for kind in kinds if not (kind.smoothing and counts[kind._replace(smoothing="")] >= counts[kind] / 2)]
    if len(kinds) > 1:
        raise InputError(
            f"{source}: holds several kinds of map, which cannot be mixed: {_format_counts(kinds, counts)}. "
            "Set input.kind to the one to use."
        )
    return kinds[0]


def _format_counts(kinds: Iterable[Kind], counts: Counter[Kind]) -> str:
    return format_list(sorted(f"{kind.name} ({counts[kind]})" for kind in kinds))


def describe_kind(named_kind: Kind, kind: Kind) -> list[str]:
    """Return shareable notes on analysing images named as `named_kind` as `kind`."""
    if kind.content is Content.T1:
        return ["The images are T1 scans, from which gray-matter maps are made."]
    if kind.content is Content.UNMODULATED:
        notes = [f"The maps ({kind.label}) are unmodulated: the results describe gray-matter density, not volume."]
    elif named_kind != kind:
        notes = [
            "The images were taken for modulated gray-matter maps, though their names do not say so. "
            "If they are T1 scans, set input.kind to t1."
        ]
    else:
        notes = [f"The images are modulated gray-matter maps ({kind.label})."]
    if named_kind.smoothing:
        notes.append("The maps are smoothed, which couples neighbouring regions: doubt an edge between neighbours.")
    return notes
