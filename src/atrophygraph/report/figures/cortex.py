"""Assign the vertices of the fsaverage5 cortex, which nilearn bundles, to regions, and rasterize views of it."""

import gzip
import json
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
from nibabel.gifti import GiftiImage
from PIL import Image, ImageDraw
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from atrophygraph.atlas.label_image import read_labels
from atrophygraph.atlas.loader import Atlas
from atrophygraph.core.meta_graph import OTHER
from atrophygraph.report.figures.page import ASSETS
from atrophygraph.report.inputs import MethodResults

NO_REGION = -1
_SIDES = {"L": "left", "R": "right"}
_MAX_VOXEL_DISTANCE, _MAX_CENTROID_DISTANCE = 7, 28  # mm
_MIN_DESIKAN_FRACTION = 0.8  # of the cortical regions, by name
_SUBCORTICAL = re.compile(
    r"(?<!para)(?<!para[_ -])hippocamp|amygd|thalam|caudate|putamen|pallid|accumb|cerebel|vermis", re.IGNORECASE
)
_VIEW_WIDTH = 640  # pixels


@dataclass(frozen=True)
class Hemisphere:
    """One hemisphere's mesh. `desikan` names each vertex's Desikan-Killiany region, "" on the medial wall."""

    midthickness: np.ndarray
    inflated: np.ndarray
    faces: np.ndarray
    sulcal_depth: np.ndarray
    desikan: np.ndarray


@dataclass(frozen=True)
class SurfaceView:
    """A rasterized view. For each pixel in `mask`: its triangle's `vertices`, their `weights`, and its `shading`."""

    mask: np.ndarray
    vertices: np.ndarray
    weights: np.ndarray
    shading: np.ndarray

    def sample_labels(self, vertex_labels: np.ndarray) -> np.ndarray:
        """Return an image of the label with the largest barycentric weight, and NO_REGION - 1 outside `mask`."""
        labels = vertex_labels[self.vertices]
        votes = ((labels[:, :, None] == labels[:, None, :]) * self.weights[:, None, :]).sum(axis=2)
        image = np.full(self.mask.shape, NO_REGION - 1)
        image[self.mask] = labels[np.arange(len(labels)), votes.argmax(axis=1)]
        return image


def assign_vertices(results: MethodResults, nodes: pd.DataFrame) -> tuple[dict[str, np.ndarray], str]:
    """Return each vertex's row of the anatomy table `nodes` by hemisphere, and a sentence on how it was assigned."""
    cortical = nodes[_get_cortical_mask(nodes["atlas_name"], nodes["lobe"])]
    atlas = results.atlas
    if atlas and atlas.image and atlas.in_mni_space:
        indices = dict(zip(nodes["atlas_name"], nodes.index, strict=True))
        node_of_row = np.array([indices.get(name, NO_REGION) for name in atlas.regions["name"]])
        if 2 * (node_of_row != NO_REGION).sum() > len(nodes):
            return _assign_by_image(atlas, node_of_row, nodes), "The atlas is projected onto the surface."
    desikan_names = cortical["structure"].map(_find_desikan_name)
    if len(cortical) and (desikan_names != "").mean() >= _MIN_DESIKAN_FRACTION and _are_unique(cortical, desikan_names):
        labels = {side: _assign_by_name(side, desikan_names[cortical["hemisphere"] == side]) for side in _SIDES}
        return labels, "The borders are those of the Desikan-Killiany atlas."
    located = cortical.dropna(subset=["x", "y", "z"])
    labels = {}
    for side in _SIDES:
        members = located[located["hemisphere"] == side]
        points = members[["x", "y", "z"]].to_numpy()
        labels[side] = _assign_nearest(side, points, members.index.to_numpy(), _MAX_CENTROID_DISTANCE)
    return labels, "The borders are approximate: each point takes the region with the nearest centroid."


@cache
def load_hemisphere(side: str) -> Hemisphere:
    """Load the hemisphere "L" or "R", without network access."""
    white, pial, inflated, sulcal_depth = (_read_fsaverage(name, side) for name in ("white", "pial", "infl", "sulc"))
    parcellation = _load_desikan()
    return Hemisphere(
        midthickness=(white[0] + pial[0]) / 2,
        inflated=inflated[0].astype(float),
        faces=inflated[1],
        sulcal_depth=sulcal_depth[0],
        desikan=np.array(parcellation["names"])[parcellation[side]],
    )


def _read_fsaverage(name: str, side: str) -> list[np.ndarray]:
    """Read the arrays of one of nilearn's GIFTI files. Its own loader would take seconds to import."""
    content = (files("nilearn") / f"datasets/data/fsaverage5/{name}_{_SIDES[side]}.gii.gz").read_bytes()
    return [array.data for array in GiftiImage.from_bytes(gzip.decompress(content)).darrays]


@cache
def rasterize_view(side: str, *, from_left: bool) -> SurfaceView:
    """Project the inflated hemisphere `side` along the x-axis, by the painter's algorithm."""
    mesh, sign = load_hemisphere(side), -1 if from_left else 1
    points = mesh.inflated[:, 1:] * (sign, -1)
    points = (points - points.min(axis=0)) * (_VIEW_WIDTH - 5) / np.ptp(points[:, 0]) + 2
    triangles = mesh.inflated[mesh.faces]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    front_faces = np.flatnonzero(sign * normals[:, 0] > 0)
    face_image = Image.new("I", (_VIEW_WIDTH, int(points[:, 1].max()) + 3), -1)
    canvas = ImageDraw.Draw(face_image)
    for face in front_faces[np.argsort(sign * triangles[front_faces, :, 0].mean(axis=1))].tolist():
        canvas.polygon(points[mesh.faces[face]].round().ravel().tolist(), fill=face)
    mask = np.asarray(face_image) >= 0
    vertices = mesh.faces[np.asarray(face_image)[mask]]
    weights = _compute_barycentric_weights(points[vertices], np.argwhere(mask)[:, ::-1])
    vertex_normals = np.zeros_like(mesh.inflated)
    np.add.at(vertex_normals, mesh.faces, normals[:, None])
    lighting = np.abs(vertex_normals[:, 0]) / np.linalg.norm(vertex_normals, axis=1)
    shading = (0.72 + 0.28 * lighting) * (1 - 0.07 * np.clip(mesh.sulcal_depth, 0, 1))
    return SurfaceView(mask, vertices, weights, (shading[vertices] * weights).sum(axis=1))


def _compute_barycentric_weights(triangles: np.ndarray, points: np.ndarray) -> np.ndarray:
    offsets = triangles - points[:, None]
    first, second = np.roll(offsets, -1, axis=1), np.roll(offsets, -2, axis=1)
    areas = np.abs(first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]) + 1e-12
    return areas / areas.sum(axis=1, keepdims=True)


def _get_cortical_mask(names: pd.Series, lobes: pd.Series) -> pd.Series:
    """Mark the regions that have a lobe, if any has, and no subcortical name."""
    has_lobe = lobes != OTHER
    return (has_lobe | ~has_lobe.any()) & ~names.map(lambda name: bool(_SUBCORTICAL.search(str(name))))


def _assign_by_image(atlas: Atlas, node_of_row: np.ndarray, nodes: pd.DataFrame) -> dict[str, np.ndarray]:
    """Give each vertex the nearest cortical voxel's region. Regions that were not measured keep their vertices."""
    assert atlas.image is not None
    image = read_labels(atlas.image, atlas.regions, atlas.ignored_labels)
    is_cortical = _get_cortical_mask(atlas.regions["name"], atlas.regions["lobe"]).to_numpy()[image.rows]
    voxels = np.column_stack(np.unravel_index(image.voxels[is_cortical], image.grid.shape, order="F"))
    points = voxels @ image.grid.affine[:3, :3].T + image.grid.affine[:3, 3]
    voxel_nodes = node_of_row[image.rows[is_cortical]]
    node_sides = np.append(nodes["hemisphere"].to_numpy(dtype=str), "")[voxel_nodes]
    voxel_sides = np.where(node_sides == "", np.where(points[:, 0] < 0, "L", "R"), node_sides)
    return {
        side: _assign_nearest(side, points[voxel_sides == side], voxel_nodes[voxel_sides == side], _MAX_VOXEL_DISTANCE)
        for side in _SIDES
    }


def _assign_nearest(side: str, points: np.ndarray, labels: np.ndarray, max_distance: float) -> np.ndarray:
    mesh = load_hemisphere(side)
    tree = KDTree(points, balanced_tree=False)
    _, nearest = tree.query(mesh.midthickness, distance_upper_bound=max_distance)  # len(points) where there is none
    return np.where(mesh.desikan == "", NO_REGION, _smooth_labels(np.append(labels, NO_REGION)[nearest], mesh.faces))


def _smooth_labels(labels: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Give each vertex the label that dominates its two-ring neighborhood, which removes voxel-sized speckle."""
    incidence = csr_array((np.ones(faces.size), (faces.ravel(), np.repeat(np.arange(len(faces)), 3))))
    adjacency = incidence @ incidence.T
    unique_labels, indices = np.unique(labels, return_inverse=True)
    indicators = csr_array((np.ones(len(labels)), (np.arange(len(labels)), indices)))
    return unique_labels[(adjacency @ (adjacency @ indicators)).toarray().argmax(axis=1)]


def _assign_by_name(side: str, desikan_names: pd.Series) -> np.ndarray:
    rows = {name: row for row, name in desikan_names.items() if name}
    return np.array([rows.get(name, NO_REGION) for name in load_hemisphere(side).desikan.tolist()])


def _are_unique(nodes: pd.DataFrame, desikan_names: pd.Series) -> bool:
    return not (nodes["hemisphere"] + desikan_names)[desikan_names != ""].duplicated().any()


def _find_desikan_name(structure: str) -> str:
    letters = re.sub("[^a-z]", "", structure.lower())
    return max((name for name in _load_desikan()["names"] if name in letters), key=len)


@cache
def _load_desikan() -> dict[str, list]:
    """Return `names`, starting with "" for the medial wall, and each vertex's index into them under "L" and "R"."""
    return json.loads((ASSETS / "desikan_fsaverage5.json").read_text(encoding="utf-8"))
