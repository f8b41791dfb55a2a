"""The interface of an image reader, and the values that it returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from atrophygraph.cohort.listing import Listing
from atrophygraph.core.settings import InputSettings, TemplateSpace


class Content(Enum):
    """What a file holds. The value completes the sentence "This is ..."."""

    MODULATED = "a modulated gray-matter map"
    UNMODULATED = "an unmodulated map, whose sums are not volumes"
    NATIVE = "a map in the subject's own space, which no template atlas fits"
    WHITE = "a white-matter map"
    T1 = "a T1 scan, not a gray-matter map"
    MP2RAGE = "an MP2RAGE scan, not a gray-matter map"
    MERGED = "a 4D stack of maps without subject IDs"
    OTHER = "not a gray-matter map of one visit"
    UNKNOWN = "an image whose name does not state its content"


class Kind(NamedTuple):
    """One way of making images. A run uses a single one."""

    content: Content
    family: str  # the prefix, such as "mwp1", or the producer; shareable
    variant: str = ""  # the group or template that the name states
    smoothing: str = ""  # the prefix or width, such as "s6"
    space: TemplateSpace = "MNI152NLin6Asym"  # the template, or the nearest one that atlases are shipped in
    nonlinear_only: bool = False  # modulated without the affine part of the Jacobian

    @property
    def label(self) -> str:
        """The kind as reports name it."""
        is_prefix = self.smoothing.startswith("s")
        return self.smoothing + self.family if is_prefix else "_".join(filter(None, (self.family, self.smoothing)))

    @property
    def name(self) -> str:
        """The kind as `input.kind` names it."""
        return "_".join(filter(None, (self.label, self.variant)))

    @property
    def head_size_removed(self) -> bool:
        """Whether the maps are independent of head size."""
        return self.nonlinear_only or self.content is Content.UNMODULATED


UNKNOWN = Kind(Content.UNKNOWN, "unknown")
T1 = Kind(Content.T1, "t1", space="MNI152NLin2009cAsym")  # the template of our own segmentation
MP2RAGE = Kind(Content.MP2RAGE, "mp2rage")
OTHER = Kind(Content.OTHER, "other")


class Identity(NamedTuple):
    """What a path states about its scan; "" or NaN where it does not."""

    subject: str = ""
    visit: str = ""
    date: str = ""
    days: float = float("nan")
    image_id: str = ""
    sequence: str = ""


class SubjectId(NamedTuple):
    """A subject ID in its study's own spelling, with the site and roster number that it encodes."""

    name: str
    site: str = ""
    number: int | None = None


type Classification = tuple[Kind, str]  # with the source name, which all images made from one scan share
type Headers = Mapping[int, Mapping[str, str]]  # by row of the scan list, then by column


@dataclass(frozen=True)
class ImageReader:
    """One producer's conventions. Every hook is optional, and returns None or nothing for other producers' files.

    `path` is relative to the input, `name` is a file name without suffix, and `directories` lead to the file.
    """

    name_prefix: str = ""  # regex for the start of a raw scan's name
    scan_id_pattern: str = ""  # regex for a table's ID that names a scan
    has_image_ids: bool = False
    preset: str = ""  # that `init` suggests where `parse_subject_id` recognises the subjects
    kinds: tuple[Kind, ...] = ()  # that `input.kind` may declare for images with uninformative names
    classify_image: Callable[[str, str], Classification | None] = lambda _name, _path: None
    is_raw_scan: Callable[[str], bool] = lambda _name: False
    parse_path: Callable[[list[str], str, bool], Identity | None] = lambda _directories, _name, _t1_is_visit: None
    complete_identity: Callable[[Identity, str], Identity] = lambda identity, _name: identity
    parse_subject_id: Callable[[str], SubjectId | None] = lambda _text: None
    is_collection: Callable[[Path, InputSettings], bool] = lambda _path, _settings: False  # an archive's list of scans
    read_headers: Callable[[Listing, pd.DataFrame], Headers] = lambda _listing, _scans: {}
    read_metadata: Callable[[Path, InputSettings], list[pd.DataFrame] | None] = lambda _path, _settings: None
    find_metadata: Callable[[Listing, pd.DataFrame, InputSettings], Iterable[tuple[Path, pd.DataFrame]]] = (
        lambda _listing, _scans, _settings: ()
    )
