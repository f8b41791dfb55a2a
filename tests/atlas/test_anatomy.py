import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from atrophygraph.atlas.anatomy import Tissue, identify_muse_label, identify_structure
from atrophygraph.atlas.loader import build_named_regions, load_atlas

# Left-hemisphere names as the producers write them, by the expected (meta_region, lobe).
GRAY_NAMES = {
    ("Hippocampus", "Hippocampus"): """Lhippo; lHip; left hippocampus; Hippocampus left volume cm3; TL hippocampus L;
        lHCA1; Left CA4/Dentate Gyrus; lSub; lAmb+ParHipGy; lEnt_GM_Vol; ctx_lh_G_oc-temp_med-Parahip; aHIP-lh;
        smri_vol_scs_hpuslh; smri_vol_cdk_ehinallh; mr_y_smri__vol__aseg__hc__lh_sum; H_MUSE_Volume_48;
        Volume of grey matter in Parahippocampal Gyrus, anterior division (left) | Instance 2""",
    ("Amygdala", "Amygdala"): """Left-Amygdala; lAmy; lAMYG; Lamyg; MUSE_Volume_32; N_Amygdala-1-L; lAMY-lh;
        mr_y_smri__vol__aseg__ag__lh_sum; Volume of amygdala (left); lh_Accessory-Basal-nucleus""",
    (
        "Temporal",
        "Temporal",
    ): """lMidTemGy; lSupTemG; lPosTeLo; lTem; lh_G_temp_sup-Plan_polar_volume; lh_bankssts_volume;
        Left MTG middle temporal gyrus; Left_Middle_Temporal_Gyrus_temporooccipital_part; smri_vol_cdk_mdtmlh;
        7Networks_LH_Limbic_TempPole_1; lTempPar_2""",
    ("Cingulum", "Cingulum"): """lACC; ACC_sub_L; lAntCinGy; lCinG; lh_G&S_cingul-Mid-Ant_volume; Cingulum_Post_L;
        lh_S_pericallosal_thickness; mr_y_smri__vol__dsk__pcg__lh_sum; LeftIsthmusCingulate""",
    ("Insula", "Insula"): "lAntIns; insula anterior short gyrus L; ctx_lh_G_Ins_lg_and_S_cent_ins; Left_Insular_Cortex",
    ("Frontal", "Frontal"): """lSupFroGy; lInfFroAngGy; lPFCventmed; lh_parstriangularis_volume; lh_G_front_sup_volume;
        Sup. frontal gyrus medial segment left volume cm3; 17Networks_LH_DefaultA_PFCd_1; lh_S_orbital_med-olfact""",
    ("Parietal", "Parietal"): """lSupParLo; smri_vol_cdk_supllh; lh_S_intrapariet_and_P_trans_volume;
        Left Inferior parietal gyrus-excluding supramarginal and angular gyri""",
    ("Occipital", "Occipital"): "lMidOccGy; lLatOcLo; lh_S_oc_middle_and_Lunatus_volume; lVisCent_ExStr_1",
    ("Other", "Parietal"): "lPCu; Pre-Cuneus Left; lh_G_pariet_inf-Angular; Left_Precuneous_Cortex; smri_vol_cdk_pclh",
    ("Other", "Occipital"): "lCal+Cbr; lCun; mr_y_smri__vol__dsk__pcc__lh_sum; lh_S_oc-temp_med_and_Lingual",
    ("Other", "Temporal"): "lFusGy; lh_G_temp_sup-G_T_transv; Left_Temporal_Occipital_Fusiform_Cortex; lHES",
    ("Other", "Other"): "lAcc; smri_vol_scs_aal; ltVPL; Thal_AV_L; lCERCRU1; lSupPostCerebLVI; Left-Cerebellum-Cortex",
}
NON_NODE_NAMES = {
    Tissue.CSF: """Left-Inf-Lat-Vent; lInfLatVen; l3thVen; Lateral ventricle temporal horn R; lHip_CSF_Vol; LLatVent;
        smri_vol_scs_ltventriclelh; mr_y_smri__vol__aseg__ilv__lh_sum; MUSE_Volume_52; Left-choroid-plexus""",
    Tissue.WHITE: """wm-lh-insula; lCbrWM; lAntCerebWM; CC_Mid_Anterior; lFimbra; Cingulum (hippocampus) L; lOC;
        smri_vol_scs_cbwmatterlh; MUSE_Volume_83; WM-hypointensities; left cerebellum white matter""",
    Tissue.VESSEL: "Left-vessel; Right vessel",
    Tissue.MIXED: "Brain-Stem; bBst; lVenVen; left ventral DC; brainstem excluding substantia nigra",
    Tissue.TOTAL: """TotalGrayVol; lhCortexVol; BrainSegVol-to-eTIV; BrainSegVolNotVent; left cerebral cortex; lCbrGM;
        smri_vol_cdk_totallh; mr_y_smri__vol__dsk__lh_sum; MUSE_Volume_601; Cerebrum GM left volume cm3;
        Volume of brain, grey+white matter""",
    Tissue.HEAD_SIZE: """eTIV; EstimatedTotalIntraCranialVol; total intracranial; Intracranial Cavity (IC) volume cm3;
        smri_vol_scs_intracranialv; mr_y_smri__vol__aseg__icv_sum; MUSE_702""",
    Tissue.NON_BRAIN: "Background; ctx-lh-unknown; ctx_rh_Medial_wall",
}


def split_names(text):
    return [name.strip() for name in text.split(";")]


@pytest.mark.parametrize("groups", GRAY_NAMES, ids="-".join)
def test_identify_structure_producers_gray_names_give_groups_and_hemisphere(groups):
    for name in split_names(GRAY_NAMES[groups]):
        anatomy = identify_structure(name)
        assert anatomy and (anatomy.meta_region, anatomy.lobe, anatomy.hemisphere) == (*groups, "L"), name
        assert anatomy.is_node


@pytest.mark.parametrize("tissue", NON_NODE_NAMES)
def test_identify_structure_other_tissue_is_no_node(tissue):
    for name in split_names(NON_NODE_NAMES[tissue]):
        anatomy = identify_structure(name)
        assert anatomy and anatomy.tissue is tissue and not anatomy.is_node, name


def test_identify_structure_other_words_give_none():
    names = """insulin; bilingual; hip_circumference; lang; ACC; PAL; body_temp; MMSE_total; GM_1; cortex_12; ROI1_icv;
        visual cortex L; Sub01; PT001R; 601; Region_L_1; left; """
    assert [name for name in split_names(names) if identify_structure(name)] == []


@pytest.mark.parametrize("atlas", ["aal116", "aal2", "desikan"])
def test_identify_structure_builtin_names_give_the_atlas_groups(atlas):
    regions = load_atlas(atlas).regions
    named = build_named_regions(regions["name"])
    assert named[["meta_region", "lobe"]].equals(regions[["meta_region", "lobe"]])
    distances = ((named[["x", "y", "z"]] - regions[["x", "y", "z"]]) ** 2).sum(axis=1, skipna=False) ** 0.5
    assert (distances < 50).all() and distances.median() < 12


def test_identify_muse_label_codes_give_neuromorphometrics_hemispheres():
    expected = {47: "R", 48: "L", 75: "L", 76: "R", 116: "R", 117: "L", 35: ""}
    assert {code: identify_muse_label(code).hemisphere for code in expected} == expected
    assert identify_muse_label(110) is None


def test_build_named_regions_unknown_name_is_other_and_removes_coordinates():
    regions = build_named_regions(["lHip", "rAmy", "ROI7"])
    assert regions["meta_region"].tolist() == ["Hippocampus", "Amygdala", "Other"] and regions["x"].isna().all()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.permutations(["right", "superior frontal gyrus", "volume"]),
    st.sampled_from(["_", " ", ".", "-", ""]),
    st.sampled_from([str.upper, str.lower, str.title]),
)
def test_identify_structure_any_order_case_and_delimiter_same_result(parts, delimiter, convert_case):
    anatomy = identify_structure(convert_case(" ".join(parts)).replace(" ", delimiter))
    assert (anatomy.structure, anatomy.hemisphere) == ("superior frontal gyrus", "R")


def test_build_named_regions_coded_names_abbreviated_by_structure():
    names = ["smri_vol_scs_hpuslh", "mr_y_smri__vol__aseg__ag__lh_sum", "MUSE_Volume_47"]
    assert build_named_regions(names)["abbreviation"].tolist() == ["HipL", "AmyL", "HipR"]
