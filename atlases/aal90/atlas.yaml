format: 2
title: AAL-90
space: MNI, drawn on one brain (Colin27)
source: >-
  aal.nii.gz and aal.nii.txt (1 mm) of Debian's mricron-data 1.2.20211006, without the cerebellum
licence: GNU General Public License
citation: >-
  Tzourio-Mazoyer N et al. (2002). Automated anatomical labeling of activations in SPM using a macroscopic
  anatomical parcellation of the MNI MRI single-subject brain. NeuroImage 15, 273-289.
image: labels.nii.gz
spaces:
  MNI152NLin2009cAsym: labels_space-MNI152NLin2009cAsym.nii.gz
  MNI152NLin6Asym: labels_space-MNI152NLin6Asym.nii.gz
spaces_source: >-
  CAT12's warped AAL3 and the displacement field between the MNI152 templates, both from the Python package
  T1Prep 0.8.1 (Apache-2.0), relabelled by tools/template_spaces.py
groupings: >-
  meta_region and the abbreviations follow Liu et al. (NeurIPS 2023); lobe is model-labelled
