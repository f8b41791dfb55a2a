import nibabel as nib
import numpy as np
import pytest

from atrophygraph.atlas.loader import load_atlas
from atrophygraph.benchmark.simulate.demo.download import ANATOMY_FIELD_SD, SPACE, MapRenderer
from atrophygraph.benchmark.simulate.demo.roster import build_roster, resolve_demo_pairing
from atrophygraph.benchmark.simulate.demo.volumes import draw_effects
from atrophygraph.core.config import load_config
from atrophygraph.core.meta_graph import PAPER_GROUPS
from atrophygraph.extraction import compute_overlap_matrix

ATLAS = load_atlas("aal90", SPACE)


@pytest.mark.parametrize("subject_count", [20, 300])
def test_build_roster_requested_subjects_have_baseline_and_six_month_visit(subject_count):
    scans = build_roster(load_config(demo={"people": subject_count}).demo)
    assert scans.query("visit_index == 1")["subject"].nunique() == subject_count
    assert scans["path"].is_unique and scans["visit_index"].max() == 5


@pytest.mark.parametrize(("reverse", "sign"), [(False, 1), (True, -1)])
def test_draw_effects_edges_follow_requested_order(reverse, sign):
    sources, targets = np.nonzero(draw_effects(ATLAS.regions, load_config(demo={"reverse": reverse}).demo))
    ranks = ATLAS.regions["meta_region"].map({group: rank for rank, group in enumerate(PAPER_GROUPS)}).to_numpy()
    steps = ranks[targets] - ranks[sources]
    assert set(sign * steps[np.isfinite(steps)]) == {1, 2}


def test_render_gives_requested_volumes_and_full_rank_under_finer_atlas():
    renderer, rng = MapRenderer(ATLAS), np.random.default_rng(0)
    log_volumes = rng.normal(0, 0.1, (200, 90))
    files = (renderer.render(row, renderer.draw_field(rng, ANATOMY_FIELD_SD)) for row in log_volumes)
    maps = np.array([nib.Nifti1Image.from_bytes(file).get_fdata(dtype=np.float32).ravel(order="F") for file in files])
    coarse, fine = (
        np.log(compute_overlap_matrix(atlas, renderer.shape, renderer.affine) @ maps.T).T
        for atlas in (ATLAS, load_atlas("schaefer100-subcortex", SPACE))
    )
    assert np.abs(coarse - np.log(renderer.volumes) - log_volumes).max() < 0.01
    assert np.linalg.eigvalsh(np.corrcoef(fine, rowvar=False)).min() > 1e-3


@pytest.mark.parametrize(
    ("pairing", "expected"), [({}, 730), ({"pairs": "first"}, None), ({"interval_days": 365}, 365)]
)
def test_resolve_demo_pairing_only_default_gets_two_years(pairing, expected):
    assert resolve_demo_pairing(load_config(pairing=pairing).pairing).interval_days == expected
