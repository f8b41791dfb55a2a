format: 2
title: Schaefer-100, 17 networks
space: MNI152NLin2009cAsym
source: >-
  Schaefer2018_100Parcels_17Networks_order (1 mm) of the Python package T1Prep 0.8.1, whose authors moved it
  into this space with CAT12
licence: MIT (the parcellation); Apache-2.0 (T1Prep)
citation: >-
  Schaefer A et al. (2018). Local-global parcellation of the human cerebral cortex from intrinsic functional
  connectivity MRI. Cerebral Cortex 28, 3095-3114.
image: labels.nii.gz
spaces:
  MNI152NLin6Asym: labels_space-MNI152NLin6Asym.nii.gz
spaces_source: the displacement field between the MNI152 templates, from T1Prep 0.8.1
groupings: meta_region and lobe by name, else by overlap with AAL-90; network is the authors'
