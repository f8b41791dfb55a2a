"""Build a scan list from the images in a directory."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from atrophygraph.cohort.images.kinds import describe_kind, select_kind
from atrophygraph.cohort.listing import IMAGE_SUFFIX, Listing, get_stem
from atrophygraph.cohort.readers.base import MP2RAGE, OTHER, T1, UNKNOWN, Content, Identity, Kind
from atrophygraph.cohort.readers.bids import NON_RAW_DIRECTORIES
from atrophygraph.cohort.readers.generic import is_t1_a_visit
from atrophygraph.cohort.readers.registry import SCAN_NAME, classify_image, is_raw_scan, parse_path
from atrophygraph.core.error_collector import ErrorCollector
from atrophygraph.core.errors import InputError, format_list
from atrophygraph.core.exclusion_codes import ExclusionCode
from atrophygraph.core.scans import ScanIndex

MAX_IMAGES = 1_000_000
_ANALYZE_SUFFIXES = {".hdr": ".img", ".img": ".hdr", ".HDR": ".IMG", ".IMG": ".HDR"}

type ImageGroups = dict[Kind, dict[str, str]]  # for each kind, each path's source name


def group_images(paths: list[str], dicom_directories: Iterable[str]) -> ImageGroups:
    """Group images and DICOM directories by kind. A .hdr/.img pair counts once."""
    if len(paths) > MAX_IMAGES:
        raise InputError(f"the input holds more than {MAX_IMAGES:,} images. Set input.path to the scans' directory.")
    groups: ImageGroups = defaultdict(dict)
    listed = set(paths)
    for path in paths:
        if not (".hdr" in path[-7:].lower() and get_paired_file(path) in listed):
            kind, name = classify_image(path)
            groups[T1 if kind == UNKNOWN and is_raw_scan(name) else kind][path] = name
    for path in dicom_directories:
        groups[T1][path] = path.rpartition("/")[2]
    _fix_false_realignment(groups)
    # A dataset's own scans come before the originals and copies that it keeps beside them.
    copies = [path for path in groups.get(T1, {}) if path.startswith(NON_RAW_DIRECTORIES)]
    if copies and any(path.startswith("sub-") for path in groups[T1]):
        groups[OTHER] |= {path: groups[T1].pop(path) for path in copies}
    return dict(groups)


def get_paired_file(path: str) -> str | None:
    """Return the .hdr of an .img and the reverse, or None for any other file."""
    match = IMAGE_SUFFIX.search(path[-7:])
    if not match or match[0][:4] not in _ANALYZE_SUFFIXES:
        return None
    return path.removesuffix(match[0]) + _ANALYZE_SUFFIXES[match[0][:4]] + match[0][4:]


def _fix_false_realignment(groups: ImageGroups) -> None:
    """Take `mwp1rob` among `mwp1ann` and `mwp1joe` for a name that starts with r, not for a longitudinal map."""
    for kind in [kind for kind in groups if kind.family.endswith("1r")]:
        base_kind = kind._replace(family=kind.family[:-1])
        base_names = set(groups.get(base_kind, {}).values())
        is_realigned = any(name in base_names or SCAN_NAME.match(name) for name in groups[kind].values())
        if len(groups[kind]) < len(base_names) / 2 and not is_realigned:
            groups[base_kind] |= {path: f"r{name}" for path, name in groups.pop(kind).items()}


def build_image_index(scans: pd.DataFrame, named_kind: Kind, kind: Kind, notes: Iterable[str]) -> ScanIndex:
    """Build the index of `scans`, whose images are named as `named_kind` and analysed as `kind`."""
    notes = (*describe_kind(named_kind, kind), *notes)
    return ScanIndex(scans, kind.label, head_size_removed=kind.head_size_removed, notes=notes, space=kind.space)


def index_directory(listing: Listing, groups: ImageGroups, declared_kind: str | None) -> ScanIndex:
    """List the scans of the selected kind, and those that lack an image of that kind."""
    named_kind, kind = select_kind(groups, declared_kind, listing.root)
    selected = dict(sorted(groups[named_kind].items()))
    identities = _identify_images(listing, selected, t1_is_visit=False)
    if is_t1_a_visit(identities.values()):
        identities = _identify_images(listing, selected, t1_is_visit=True)
    exclusions = _find_file_exclusions(listing, identities)
    reason = "Not a T1 series" if kind == T1 else f"No {kind.label} map: only another image of this scan"
    for path, identity in _find_scans_without_kind(groups, named_kind, identities).items():
        identities[path], exclusions[path] = identity, (ExclusionCode.OTHER_KIND, reason)

    paths = list(identities)
    white_maps = _find_white_matter_maps(groups, named_kind)
    scans = pd.DataFrame(list(identities.values()), columns=list(Identity._fields))
    scans["scan"] = build_scan_names(paths)
    scans["path"] = [f"{listing.root}/{path}" for path in paths]
    scans[["exclusion_code", "reason"]] = [list(map(str, exclusions.get(path, ("", "")))) for path in paths]
    scans["white_matter_path"] = [f"{listing.root}/{white_maps[path]}" if path in white_maps else "" for path in paths]
    unused_count = sum(map(len, groups.values())) - len(paths) - len(white_maps)
    note = f"{unused_count} other images, such as other tissues and intermediate steps, were not used."
    return build_image_index(scans, named_kind, kind, [note] if unused_count else [])


def _identify_images(listing: Listing, names: dict[str, str], *, t1_is_visit: bool) -> dict[str, Identity]:
    identities = {}
    with ErrorCollector() as errors:
        for path, name in names.items():
            try:
                identities[path] = _identify_image(path, name, listing.dicom.get(path, ""), t1_is_visit)
            except InputError as error:
                errors.add(f"{listing.root}/{error}")
    return identities


def _identify_image(path: str, name: str, first_slice: str = "", t1_is_visit: bool = False) -> Identity:
    parts = path.split("/")
    if IMAGE_SUFFIX.search(parts[-1]):
        return parse_path(parts[:-1], name, t1_is_visit)
    # A DICOM directory. An archive's slice names have the image ID, which the directory may lack.
    identity = parse_path(parts, first_slice if is_raw_scan(first_slice) else "", t1_is_visit)
    return identity if identity.subject else parse_path(parts[:-1], "", t1_is_visit)  # subject/visit/series


def build_scan_names(paths: list[str]) -> list[str]:
    """Name each scan by its file, with as many parent directories as make the name unique."""
    names = [get_stem(path) or "scan" for path in paths]
    for depth in range(1, max(path.count("/") for path in paths) + 1):
        counts = Counter(names)
        if len(counts) == len(names):
            break
        names = [
            "_".join([*path.split("/")[-depth - 1 : -1], get_stem(path)]) if counts[name] > 1 else name
            for path, name in zip(paths, names, strict=True)
        ]
    seen: Counter[str] = Counter()
    for index in sorted(range(len(paths)), key=paths.__getitem__):
        seen[name := names[index]] += 1
        names[index] = name if seen[name] == 1 else f"{name}#{seen[name]}"
    return names


def _find_file_exclusions(listing: Listing, identities: dict[str, Identity]) -> dict[str, tuple[ExclusionCode, str]]:
    """Find broken links, incomplete .hdr/.img pairs and duplicates."""
    listed = set(listing.images)
    exclusions, conflicts = {}, []
    originals: dict[object, str] = {}
    # Among copies, a converted file comes before its DICOM directory, and a dated file before an undated one.
    for path in sorted(identities, key=lambda path: (path not in listed, not identities[path].date)):
        identity, (directory, _, name) = identities[path], path.rpartition("/")
        key = identity.image_id or (get_stem(name), identity[:3] if identity.subject and path in listed else directory)
        if path in listing.broken_links:
            exclusions[path] = ExclusionCode.UNREADABLE, "Unreadable image: a broken link"
        elif (paired_file := get_paired_file(path)) and paired_file not in listed:
            exclusions[path] = ExclusionCode.UNREADABLE, f"Unreadable image: {Path(paired_file).name} is missing"
        elif (original := originals.setdefault(key, path)) != path:
            exclusions[path] = ExclusionCode.DUPLICATE, f"Duplicate: the same image as {original}"
            is_copy = _is_copy(listing.root / path, listing.root / original, same_id=bool(identity.image_id))
            if identity.subject != identities[original].subject or not is_copy:
                conflicts.append(f"{original} and {path}")
    if conflicts:
        raise InputError(
            f"{listing.root}: different files claim to be the same scan: {format_list(conflicts, 3)}. Set input.path "
            "to one of these directories, or list the files to use in a sheet of subject, date and path."
        )
    return exclusions


def _is_copy(path: Path, original: Path, *, same_id: bool) -> bool:
    """Distinguish a copy from a second run of the processing, whose maps must not be mixed with the first's."""
    if path.parent == original.parent or path.name != original.name or path.is_dir():
        return same_id or path.parent == original.parent
    try:
        return _read_sample(path) == _read_sample(original)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}). Fix or remove it.") from None


def _read_sample(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(path.stat().st_size // 2)
        return file.read(1 << 16)


def _find_scans_without_kind(groups: ImageGroups, kind: Kind, identities: dict[str, Identity]) -> dict[str, Identity]:
    """Find the scans that are present only as another kind of image, so that each is listed with a reason."""
    names = set(groups[kind].values())
    covered = {identity.image_id or identity[:3] for identity in identities.values()}
    missing = {}
    for other, paths in sorted(groups.items(), key=lambda item: item[0].name):
        if other == kind or (other in (OTHER, UNKNOWN, MP2RAGE)) != (kind == T1) or other.content is Content.MERGED:
            continue
        for path, name in paths.items():
            if name not in names and (identity := _identify_image(path, name)).subject:
                key = identity.image_id or identity[:3]
                is_other_series = not path.startswith(NON_RAW_DIRECTORIES) and name.startswith("sub-")
                if is_other_series if kind == T1 else key not in covered:
                    covered.add(key)
                    missing[path] = identity
    return missing


def _find_white_matter_maps(groups: ImageGroups, kind: Kind) -> dict[str, str]:
    """Find the white-matter map of each map of `kind`: in its directory, or anywhere if the name is unique."""
    white_kind = kind._replace(content=Content.WHITE)
    white_maps = groups.get(white_kind) or groups.get(white_kind._replace(smoothing=""), {})
    adjacent = {(path.rpartition("/")[0], name): path for path, name in white_maps.items()}
    counts = Counter(white_maps.values()) + Counter(groups[kind].values())
    unique = {name: path for path, name in white_maps.items() if counts[name] == 2}
    matches = {
        path: adjacent.get((path.rpartition("/")[0], name), unique.get(name)) for path, name in groups[kind].items()
    }
    return {path: match for path, match in matches.items() if match}
