import pytest
from brain_maps import write_atlas_directory
from hypothesis import given, settings
from hypothesis import strategies as st

from atrophygraph.atlas.loader import list_builtin_atlases, load_atlas, match_atlas
from atrophygraph.atlas.name_matching import abbreviate_names
from atrophygraph.core.errors import InputError

ASEG = [
    *("Left-Lateral-Ventricle", "Left-Inf-Lat-Vent", "Left-Cerebellum-White-Matter", "Left-Cerebellum-Cortex"),
    *("3rd-Ventricle", "Brain-Stem", "CSF", "Left-VentralDC", "Left-vessel", "Left-choroid-plexus", "Optic-Chiasm"),
    *("WM-hypointensities", "CC_Posterior", "BrainSegVol", "lhCortexVol", "TotalGrayVol", "MaskVol", "SurfaceHoles"),
]


def get_names(atlas):
    return load_atlas(atlas).regions["name"].tolist()


def match_atlas_name(columns, *candidates):
    match = match_atlas(columns, [load_atlas(name) for name in candidates] or None)
    return match and match.atlas.name


@pytest.mark.parametrize("atlas", list_builtin_atlases())
def test_match_atlas_any_order_and_case_same_atlas(atlas):
    columns = [f" {name.upper()} " for name in reversed(get_names(atlas))]
    match = match_atlas(columns)
    assert match.atlas.name == atlas
    assert match.regions.equals(load_atlas(atlas).regions)
    assert all(column.strip() == node.upper() for column, node in match.nodes.items())


@pytest.mark.parametrize(
    ("column", "node", "label"),
    [
        ("lh_insula_volume", "lh_insula_volume", 1035),
        ("RH_INSULA_VOLUME", "rh_insula_volume", 2035),
        ("ctx-rh-lingual", "ctx-rh-lingual", 2013),
        ("L_lingual_gmvol", "L_lingual_gmvol", 1013),
        ("lingual_R", "lingual_R", 2013),
        ("LeftEntorhinal", "LeftEntorhinal", 1006),
        ("rightcaudalmiddlefrontal", "RightCaudalMiddleFrontal", 2003),
        ("Left-Hippocampus", "Left-Hippocampus", 17),
        ("Right.Accumbens.area", "Right.Accumbens.area", 58),
        ("left-thalamus-proper", "Left-Thalamus-Proper", 10),
        ("LHIPPO ", "Lhippo", 17),
        ("Rthal", "Rthal", 49),
    ],
)
def test_match_atlas_desikan_aliases_keep_their_spelling(column, node, label):
    match = match_atlas([column, "lh_bankssts_volume"])
    assert match.nodes[column] == node
    assert match.regions.set_index("name")["label"][node] == label


@pytest.mark.parametrize(
    "columns",
    [
        ["hippocampus l", "Cingulate_Ant_R", "FRONTAL.SUP.ORB.L"],
        ["lHIP", "rACC", "lFrontal_Sup_Orb"],
        ["HIP.L", "ACG.R", "ORBsup.L"],
        ["Left Hippocampus", "Cingulum_Ant_R_volume", "Vgm_Frontal_Sup_Orb_L"],
    ],
)
def test_match_atlas_aal_aliases_take_standard_names(columns):
    match = match_atlas(columns)
    assert match.atlas.name == "aal90"
    assert [match.nodes[column] for column in columns] == ["Hippocampus_L", "Cingulum_Ant_R", "Frontal_Sup_Orb_L"]


def test_match_atlas_clinica_and_cat12_aliases_matched():
    clinica = [name.replace("OFCmed_L", "FCmed_L").replace("OFCpost_R", "CFCpost_R") for name in get_names("aal2")]
    assert list(match_atlas(["Background", *clinica]).nodes.values()) == get_names("aal2")
    cat12 = [name.replace("17Networks_LH_", "l").replace("17Networks_RH_", "r") for name in get_names("schaefer100")]
    assert list(match_atlas(cat12).nodes.values()) == get_names("schaefer100")


def test_match_atlas_subset_matched():
    assert match_atlas_name(get_names("aal90")[::9]) == "aal90"
    assert match_atlas_name(["Hippocampus_L", "Hippocampus_R", "Amygdala_L"]) == "aal90"
    assert match_atlas_name(["Left-Hippocampus", "Right-Hippocampus", "Left-Amygdala"]) == "desikan"
    assert list(match_atlas([*ASEG, *get_names("desikan")[:14]]).nodes) == get_names("desikan")[:14]
    assert len(match_atlas(get_names("aal116"), [load_atlas("aal90")]).nodes) == 90


def test_match_atlas_few_matches_none():
    others = [f"region {number}" for number in range(20)]
    assert match_atlas_name([*get_names("desikan")[:14], *others]) is None
    assert match_atlas_name(["Hippocampus_L"]) is None and match_atlas_name([]) is None
    assert match_atlas_name(get_names("desikan"), "aal90") is None
    assert match_atlas_name([f"lh_{name}_thickness" for name in ("insula", "cuneus", "lingual")]) is None


def test_match_atlas_later_aal_versions_never_the_first():
    assert match_atlas_name(get_names("aal2")[:90]) == "aal2"
    assert (
        match_atlas_name(get_names("aal2"), "aal90", "aal116") is None
        and match_atlas_name(get_names("aal90"), "aal2") is None
    )
    shared = [name for name in get_names("aal2") if not name.startswith(("Thalamus", "Cingulate_Ant"))]
    assert match_atlas_name([*shared, "Thal_AV_L", "ACC_sub_L"]) is None
    assert match_atlas_name([*shared, "ltAV", "rtAV"]) is None


def test_match_atlas_other_schaefer_size_none():
    assert match_atlas_name(get_names("schaefer400")[::2]) is None
    assert match_atlas_name([*get_names("schaefer100"), "17Networks_LH_VisCent_ExStr_5"]) is None


def test_match_atlas_region_in_two_columns_rejected():
    with pytest.raises(InputError, match="'Lhippo', 'Left-Hippocampus'"):
        match_atlas(["Lhippo", "Rhippo", "Left-Hippocampus"])


def test_abbreviate_names_common_tokens_dropped():
    assert abbreviate_names(["net7_LH_Vis_1", "net7_RH_Vis_1", "net7_LH_Default_12"]) == ["V1L", "V1R", "D12L"]
    assert abbreviate_names(["Left Precuneus", "Left Precentral", "PCC"]) == ["PreL", "PrecL", "PCC"]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=30) | st.sampled_from(get_names("aal90")), max_size=40))
def test_abbreviate_names_any_names_short_and_unique(given_names):
    short = abbreviate_names(given_names)
    assert len(set(short)) == len(given_names) and all(0 < len(word) <= 7 for word in short)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text("_-. \u00a0()", max_size=2), st.booleans(), st.text(max_size=8))
def test_match_atlas_any_delimiter_and_case_same_region(separator, upper, noise):
    column = separator.join(["rh", "insula", "volume"])
    match = match_atlas([column.upper() if upper else column, "Lhippo", "Rhippo", f"#{noise}0"])
    assert match.regions["label"].tolist() == [17, 53, 2035]


def test_match_atlas_requested_atlas_matches_by_abbreviations(tmp_path):
    table = "label,name,abbreviation\n1,Left Accumbens,lAcc\n2,Right Cingulate,rACC\n"
    atlas = load_atlas(write_atlas_directory(tmp_path / "custom", table))
    match = match_atlas(["RACC_volume", "lAcc", "lLatVen"], [atlas])
    assert match.nodes == {"lAcc": "Left Accumbens", "RACC_volume": "Right Cingulate"}


def test_match_atlas_abbreviation_beside_full_names_ignored():
    match = match_atlas([*get_names("aal90"), "TR"], [load_atlas("aal90")])
    assert list(match.nodes) == get_names("aal90")
