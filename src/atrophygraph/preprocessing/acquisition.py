"""How each scan was acquired: field strength, software version, sequence and study phase."""

import re

import numpy as np
import pandas as pd

_ACCELERATED = re.compile(r"accel|grappa|sense|asset|ipat")
_REPEAT = re.compile(r"repeat|(?<![a-z])(?:mpr r|rpt|rep)(?![a-z])")
_CORRECTIONS = re.compile(r"gradwarp|b1 correction|n3|scaled")
_PHASE_VISIT_CODES = {
    "ADNI4": re.compile(r"4_.*|adni ?4.*"),
    "ADNI3": re.compile(r"init|y\d|adni ?3.*"),
    "ADNI2": re.compile(r"v\d\d|adni ?2.*"),
    "ADNI1": re.compile(r"m\d+|adni ?1.*"),
}


def describe_acquisitions(scans: pd.DataFrame) -> pd.DataFrame:
    """Return one row per scan with its normalized acquisition parameters. Unknown text is ""."""
    codes, descriptions = pd.factorize(scans["sequence"])
    sequences = pd.DataFrame(map(_parse_description, descriptions)).iloc[codes].reset_index(drop=True)
    tesla = np.round(scans["field_strength"].where(scans["field_strength"] > 0) * 2) / 2  # 2.89 T is 3 T
    phase = scans["phase"].str.upper().str.replace(r"[\s_-]", "", regex=True)
    preferred_tesla = np.where(phase == "ADNI1", 1.5, tesla.mode().max())
    image_ids = scans["image_id"].str.lstrip("Ii") if "image_id" in scans else pd.Series(0, scans.index)
    return sequences.assign(
        tesla=tesla,
        is_other_tesla=tesla != preferred_tesla,
        version=scans["version"].str.casefold(),
        scanner=scans["scanner"].str.casefold(),
        site=scans["site"].str.casefold(),
        phase=phase,
        image_number=pd.to_numeric(image_ids, errors="coerce").fillna(0),
    )


def get_repeat_ranks(acquisitions: pd.DataFrame) -> list[np.ndarray]:
    """Return sort keys that order the scans of one visit, most significant first; smaller is better."""
    keys = (
        acquisitions["sequence"].str.startswith("accelerated"),
        acquisitions["is_repeat"],
        -acquisitions["correction_count"],
        acquisitions["description"].str.endswith("scaled2"),
    )
    return [key.to_numpy(dtype=float) for key in keys]


def infer_phases(scans: pd.DataFrame, acquisitions: pd.DataFrame) -> np.ndarray:
    """Return the stated phases, or else those of the visit codes. `sc` and `bl` recur in every phase, and give ""."""

    def find_phase(label: str) -> str:
        return next((phase for phase, codes in _PHASE_VISIT_CODES.items() if codes.fullmatch(label.casefold())), "")

    if (acquisitions["phase"] != "").any():
        return acquisitions["phase"].to_numpy(dtype=object)
    return scans["visit"].map({label: find_phase(label) for label in set(scans["visit"])}).to_numpy(dtype=object)


def is_different(values: pd.Series | np.ndarray, baseline: np.ndarray, followup: np.ndarray) -> np.ndarray:
    """Return where `values` is known at both the `baseline` and `followup` rows, and differs."""
    column = pd.Series(values)
    codes = pd.factorize(column.mask(column == ""))[0]
    return (codes[baseline] != codes[followup]) & (codes[baseline] >= 0) & (codes[followup] >= 0)


def label_scanner_changes(acquisitions: pd.DataFrame, rows: np.ndarray, series_indices: np.ndarray) -> np.ndarray:
    """Label each of `rows` "old to new" where its scanner, else site, else sequence differs from its series' first."""
    labels = np.full(len(rows), "", dtype=object)
    for name in ("sequence", "site", "scanner"):
        values = acquisitions[name].iloc[rows].replace("", None)
        initial = values.groupby(series_indices).transform("first")
        is_changed = (values.notna() & (values != initial)).to_numpy()
        labels[is_changed] = initial.to_numpy(object)[is_changed] + " to " + values.to_numpy(object)[is_changed]
    return labels


def _parse_description(description: str) -> dict[str, object]:
    """Parse a series description. A repeat and each corrected version of a scan have the same `sequence`."""
    tokens = re.sub(r"[\W_]+", " ", description.casefold()).strip()
    compact, corrections = tokens.replace(" ", ""), _CORRECTIONS.findall(tokens)
    family = "spgr" if "spgr" in compact else "mprage" if "mpr" in compact else ""
    return {
        "description": compact,
        "sequence": f"accelerated {family}".strip() if _ACCELERATED.search(compact) else family,
        "is_repeat": bool(_REPEAT.search(tokens)),
        "corrections": "+".join(["raw", *corrections]) if compact else "",
        "correction_count": len(corrections),
    }
