# Every setting, with its default. A study's own file names only what differs,
# and its relative paths start at that file. `atrophygraph init PATH` writes one.

preset: null  # adni-paper: the settings of the paper's ADNI run
seed: 0       # for resampling, the controls and every method that draws random numbers

input:
  path: null        # a directory of maps or T1 scans, or a table; null runs the synthetic demo cohort
  metadata: []      # one table or several: dates, visits, diagnosis, covariates
  dictionary: null  # ADNI's data dictionary, for the UCSF FreeSurfer tables
  kind: null        # the kind of image to use, where names do not say or a directory holds several
  day_first: null   # true or false, where dates such as 02/03/2031 could be read both ways
  decimal: null     # "." or ",", where numbers such as 1,234 could be read both ways
  sheet: null       # the worksheet, or the atlas in CAT12 or Clinica output, where there are several
  columns: {}       # role: column, where a header is not recognised, as in {subject: Code}
  ignore: []        # columns to leave out; * stands for any text
  regions: []       # the columns that are regions, where their names do not say so, as in ["vol_*"]
  extra_nodes: []   # columns that are no regions but should be nodes, as in [MMSE]
  measure: null     # volume or thickness; null: volume, or thickness where the table has nothing else
  space: null       # MNI152NLin2009cAsym, MNI152NLin6Asym or MNIColin27; null: from the maps' names or producer
  synthetic: false  # true labels every figure and the report as synthetic

# Further columns to adjust for, numeric or categorical, as in [APOE4, education].
# Age, sex, site, diagnosis and head size are adjusted for wherever the input has them.
covariates: []

# Built-in names or directories; each gets its own results.
# null: aal90 for images, and for a table the built-in atlas that matches its region names.
atlases: null

segmentation:
  mode: paired  # paired: one segmentation per subject, warped to each visit; separate: each visit on its own

extraction:
  max_nan_share: 0.05          # a scan fails when a larger fraction of any region is NaN
  drop_missing_regions: false  # true drops, for everyone, a region that the maps do not cover

pairing:
  # all: `proxy` uses every usable visit, and two-visit methods one pair per subject. first: only that pair;
  # consecutive: every pair; per-phase: one per ADNI phase. null: all, or first if one of the next three is set.
  pairs: null
  interval_days: null   # null: 183, or the cohort's usual interval where 183 fits few subjects
  tolerance_days: null  # null: a third of the interval
  visits: null          # [baseline label, follow-up label], to pair by label instead of by date
  keep: {}              # values or a range by column, as in {diagnosis: [AD, MCI], centiloid: {min: 20}}
  head_size: covariate  # covariate; tissue: divide by gray plus white matter at each visit; none

quality:
  max_failed_share: 0.1  # the run stops when a larger fraction of scans is unreadable or fails the checks

discovery:
  methods: [proxy, dynotears]
  k: null                     # steps between the visits (2: one hidden step); null: unknown
  fdr: 0.05                   # false discovery rate of `proxy`
  alpha: 0.05                 # level of each test in the other methods
  depth: 4                    # largest conditioning set
  independence_test: fisherz  # fisherz or kci, for `proxy-published`

evidence:
  resamples: 100     # resamples of subjects, for the stability columns; 0 turns them off
  swaps: 20          # reruns with visits swapped at random: the negative control
  plantings: 4       # reruns per effect size with injected edges: the positive control
  compare: null      # a column to compare groups by, such as diagnosis
  groups: null       # the two groups, as in [AD, CN]; null: the column's only two values
  permutations: 199  # for the test of group differences
  connectome: null   # a region-by-region matrix with names, to compare the graph with

aggregation:
  grouping: meta_region  # meta_region: the paper's eight; lobe: every cortical region in its lobe
  # Colours arrows and scores agreement. It never enters discovery.
  reference_order: [Hippocampus, Amygdala, Temporal, Cingulum, Insula, Frontal, Parietal, Occipital]

figures:
  width_mm: 183
  font: Arial    # falls back to a font with the same metrics where Arial is not installed
  palette: wong  # wong, a Matplotlib colormap, or a list of colours
  formats: [pdf, svg, png]
  dpi: 450

demo:
  seed: 0
  people: 558
  reverse: false  # true plants the spread against the paper's order

benchmark:
  seeds: 100   # per setting, for the `benchmark` target
  paper: quick  # quick or full: the size of the `paper` target
